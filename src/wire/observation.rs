//! What a witness saw. It keeps each observation until the listener has stored it.

use serde::{Deserialize, Serialize};

use super::Raw;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Observation {
    Executed(Process),
    /// `count` attempts that were refused since this target was last reported. `target` is `address:port` or a name.
    Attempted {
        kind: Attempt,
        target: Raw,
        count: u32,
    },
    /// One version of a regular file.
    Written {
        entry: Entry,
        content: Content,
    },
    /// What the image held at `path` before the visitor first changed it. Sent for text files, for the diff.
    Original {
        path: Raw,
        content: Content,
    },
    /// A directory, symlink, hard link or special file was made.
    Created(Entry),
    /// A mode or an owner changed.
    Altered(Entry),
    Renamed {
        from: Raw,
        to: Raw,
    },
    Deleted {
        path: Raw,
    },
    BaitRead {
        path: Raw,
    },
    /// Something may have been missed.
    Gap {
        cause: Gap,
        detail: String,
    },
    /// The visitor's processes are dead or killed. The listener collects next.
    Ended(Ending),
    /// Still running when collection began.
    Running(Process),
    /// One line of the final comparison. For a deletion, `entry` is the baseline's.
    Differs {
        change: Difference,
        entry: Entry,
        content: Content,
    },
    /// The last observation.
    Collected,
    /// `user` asked to act as `target`, or to change what is theirs. Each password that was typed is one request.
    Privilege {
        program: String,
        user: Raw,
        target: Raw,
        command: Raw,
        password: Option<Raw>,
        granted: bool,
    },
    /// A file was to get these attributes, in the letters of `chattr`.
    Flagged {
        path: Raw,
        flags: String,
        granted: bool,
    },
    /// As `Attempted`, for those that the simulated internet took. `target` has the name that was looked up, if any.
    Answered {
        kind: Attempt,
        target: Raw,
        count: u32,
    },
    /// The start of a datagram to the simulated internet. `process` has no arguments.
    Sent {
        target: Raw,
        data: Raw,
        process: Process,
    },
    /// The mode and owner from before the `Altered` that follows, or with `is_baseline` before the `Differs`.
    Previous {
        entry: Entry,
        is_baseline: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub ppid: u32,
    pub uid: u32,
    pub executable: Raw,
    pub argv: Vec<Raw>,
    /// A limit cut `argv`.
    pub truncated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Attempt {
    Tcp,
    Udp,
    Dns,
}

/// A directory entry, as `lstat` describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Absolute, as the visitor sees it.
    pub path: Raw,
    /// With the file type's bits.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    /// The whole size, also where the content was cut.
    pub size: u64,
    /// A symlink's target, or the other name of a new hard link.
    pub link: Option<Raw>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    /// Not a regular file, unreadable, or past a limit.
    Absent,
    /// The `Content` reports since the last observation: the file's first `max_file_size` bytes, perhaps none.
    Attached,
    /// The same bytes as an earlier observation's, or as the listener said that it holds.
    Known([u8; 32]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Difference {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Gap {
    /// Watches ran out or their queue overflowed; a rescan follows.
    WatchOverflow,
    /// The runtime has no seccomp notification, so processes are polled.
    NoSeccomp,
    /// A stated limit on count, depth or size cut what is reported.
    Limit,
    /// A call that init could not read was refused, and so its address is not known.
    Unreadable,
    /// The box does not pass for the machine that was described.
    Undisguised,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    ProcessLimit,
    DiskLimit,
    /// init is gone. The pod's status may say why.
    BoxDied,
    /// The kernel killed a process of the box for want of memory.
    OutOfMemory,
    /// The stream was lost, and no listener came back in time.
    Abandoned,
}
