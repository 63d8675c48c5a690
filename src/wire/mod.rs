//! The protocol between a listener and a pod's witness, spoken over one exec stream.
//!
//! The listener opens with [`Order::Hello`], and may send further orders without waiting for answers: the witness
//! takes them in order. Channel data and captured content are paced by credit, so neither side ever has to stop
//! reading the stream. The listener trusts nothing that it reads here.
//!
//! A listener may collect from the pods of the release before it, so variants are only ever appended.

pub(crate) mod crypt;
pub(crate) mod description;
pub(crate) mod dns;
mod frame;
pub mod layout;
mod observation;
pub(crate) mod outbox;
mod raw;

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use frame::{Decoder, FrameError, encode};
pub use observation::*;
pub use raw::Raw;

/// Changes when the two sides can no longer understand each other.
pub const VERSION: u32 = 1;
/// The most data that one frame carries.
pub const CHUNK: usize = 64 * 1024;
/// The credit that each direction of each channel starts with.
pub const WINDOW: u32 = 256 * 1024;
/// A box may have this many connections open, whatever others hold.
pub(crate) const ASSURED_CONNECTIONS: usize = 8;
/// The channel whose credit paces [`Report::Content`]. Its credit starts anew with each stream.
pub const EVIDENCE_CHANNEL: Channel = 0;

/// How long a probe's result proves anything.
pub(crate) const PROOF_LIFE: Duration = Duration::from_secs(12);
/// How long a session waits, with its box held still, for a stream or a proof.
pub(crate) const HOLD_LIMIT: Duration = Duration::from_secs(60);

/// The most that is kept of what a visitor sends in a datagram, or in no protocol that Skep speaks.
pub(crate) const FIRST_BYTES: usize = 4096;
/// One more than is kept, so that the record can say when there were more.
pub(crate) const FIRST_BYTES_READ: usize = FIRST_BYTES + 1;
/// The witness numbers the box's connections from here.
pub(crate) const FIRST_DIALLED: Channel = 1 << 31;

/// Names one program's streams, or one connection. The listener counts from 1, and never reuses a number.
pub type Channel = u32;

/// From the listener to the witness.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Replaces any earlier stream, whose channels are hung up. Observations after `acked` are sent (again).
    Hello {
        version: u32,
        acked: u64,
    },
    /// Places the bait, takes the baseline and starts watching. Answered by `Ready`; takes effect once.
    Prepare(Setup),
    /// Tries all targets at once, from outside the seccomp filter. Answered by `Probed`, and holds up no other order.
    Probe {
        id: u32,
        targets: Vec<Target>,
        patience_ms: u32,
    },
    /// Gives the pod to a session, and `user` an account that is not counted as the visitor's change.
    /// Accepted once, ever; a second claim gets `Failed`. Nothing is spawned before a claim.
    Claim {
        session: String,
        user: Raw,
    },
    /// Answered only by `SpawnFailed`: each report costs a trip through the API server.
    Spawn(Spawn),
    Input {
        channel: Channel,
        data: Raw,
    },
    /// Closes a pipe once its input is written. Means nothing on a terminal.
    InputEnd {
        channel: Channel,
    },
    Credit {
        channel: Channel,
        bytes: u32,
    },
    Resize {
        channel: Channel,
        size: Size,
    },
    /// Signals the channel's process group. `name` is as SSH writes it: `TERM`.
    Signal {
        channel: Channel,
        name: String,
    },
    /// Kills the channel's process group. Answered by `Killed` once it is gone, and then by the usual end.
    Kill {
        channel: Channel,
    },
    /// Closes the channel's pipes or terminal, as when a client leaves. `Exited` still follows when the program ends.
    Hangup {
        channel: Channel,
    },
    /// Answered by `Answer` with the same id.
    Ask {
        id: u32,
        question: Question,
    },
    /// The listener has stored content with this hash, as from an upload, so the witness need not send it.
    Holds {
        sha256: [u8; 32],
    },
    /// Observations up to `seq` are stored, and the witness may forget them.
    Ack {
        seq: u64,
    },
    /// Lists and kills the visitor's processes, compares, and ends with [`Observation::Collected`].
    /// Takes effect once, and works after the box has died.
    Collect,
    Ping,
    /// Says what `Prepare`, which must follow, is to make of the box.
    Describe(Box<description::Description>),
    /// Comes before `Claim`, and means nothing after it.
    Arrive(description::Arrival),
    /// The session has had its share of the simulated internet: refuse every further connection.
    Offline,
    /// While this is true, the listener has so many connections that the box may have only a few open.
    Crowded(bool),
    /// The listener has this many bytes of reports. Answered by `Received`.
    ///
    /// From the first on, the witness keeps its channels when the stream breaks, and holds the box still whenever it
    /// lacks a fresh `Proved`.
    Received {
        bytes: u64,
    },
    /// Opens a stream, in place of `Hello`, that goes on where the last one broke. Answered by `Resumed` or `Failed`.
    /// Neither it nor its answer counts among the bytes.
    Resume {
        received: u64,
    },
    /// The pod was shown to be closed when it was last asked for its `Interfaces`. The witness counts from that
    /// question, so an order that was held up on its way proves no more than it did.
    Proved,
}

/// From the witness to the listener.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    /// `session` is the one that claimed this pod, if any has.
    Hello {
        version: u32,
        session: Option<String>,
    },
    Ready(Host),
    /// `reached` holds indices into the probe's targets. A refusal is no contact: some plugins reject, not drop.
    Probed {
        id: u32,
        reached: Vec<u16>,
    },
    /// An order could not be carried out, and the pod is of no further use.
    Failed {
        message: String,
    },
    SpawnFailed {
        channel: Channel,
        message: String,
    },
    Output {
        channel: Channel,
        stream: Stream,
        data: Raw,
    },
    /// No more output: every writer has closed the pipes, or the terminal's program has ended and it is drained.
    OutputEnd {
        channel: Channel,
    },
    /// Before or after `OutputEnd`. The channel is over once both have come.
    Exited {
        channel: Channel,
        exit: Exit,
    },
    /// Input was written to the program, or dropped since it no longer reads.
    Credit {
        channel: Channel,
        bytes: u32,
    },
    /// `gone` is false if a process of the group outlived the wait.
    Killed {
        channel: Channel,
        gone: bool,
    },
    Answer {
        id: u32,
        answer: Answer,
    },
    /// A piece of the content of the next observation.
    Content {
        data: Raw,
    },
    /// `seq` counts from 1. `micros` is the Unix time at which it happened.
    Observed {
        seq: u64,
        micros: i64,
        observation: Observation,
    },
    Pong,
    /// `process` has connected to the simulated internet. `host` is the name that it looked up, or else the address.
    ///
    /// What it sends is the channel's output. `InputEnd` shuts the other direction, and `Hangup` closes the socket
    /// once its input is written. No `Exited` comes.
    Dialled {
        channel: Channel,
        host: Raw,
        port: u16,
        process: Process,
    },
    /// The witness has this many bytes of orders.
    Received {
        bytes: u64,
    },
    Resumed {
        received: u64,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub max_file_size: u64,
    pub max_session_size: u64,
    pub max_processes: u32,
    /// The box's ephemeral storage limit, which the visitor must be stopped short of.
    pub disk_limit: Option<u64>,
    pub bait: Vec<Bait>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bait {
    pub path: String,
    pub content: Raw,
    pub mode: u32,
    pub alert_on_read: bool,
}

/// What a login shows of the image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    /// What the image's SSH server would print before a login shell, with `\n` line ends.
    pub motd: Raw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    Tcp(SocketAddr),
    /// Sends a query over UDP; any reply is contact.
    Dns(SocketAddr),
}

/// Starts a program as the claimed user, in their home, in a session of its own, with OpenSSH's login environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spawn {
    pub channel: Channel,
    pub program: Program,
    /// Added to `HOME`, `USER`, `LOGNAME`, `SHELL`, `PATH` and, on a terminal, `TERM` and `SSH_TTY`.
    pub env: Vec<(Raw, Raw)>,
    pub terminal: Option<Terminal>,
    /// At most 16 KiB, readable on descriptor 9 and as `/dev/fd/9`: a pipe that the user owns, with no writer left.
    pub preamble: Option<Raw>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Program {
    /// The user's shell as a login shell: `-bash`.
    Login,
    /// `bash -c COMMAND`, with the user's shell. At most 128 KiB.
    Command(Raw),
    /// The guest's own SFTP server.
    Sftp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terminal {
    pub term: String,
    pub size: Size,
    /// Opcodes and values of RFC 4254, section 8.
    pub modes: Vec<(u8, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(u8),
    /// `name` is as SSH writes it: `KILL`.
    Signal {
        number: u8,
        name: String,
        core_dumped: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Question {
    /// Is this path, absolute or relative to the user's home, a directory in the box? Answered by `Yes` or `No`.
    IsDirectory { path: Raw },
    /// Answered by `Foreground`, after all output that the terminal held when it was asked.
    Foreground { channel: Channel },
    /// Kills a terminal's foreground group unless that is the channel's own program. `Yes` once it is gone, else `No`.
    KillForeground { channel: Channel },
    /// Where will the claimed user's programs start? Answered by `Path`.
    Home,
    /// Which of the pod's network interfaces are up? Answered by `Interfaces`, by the witness itself.
    Interfaces,
    /// Connects to a TCP port of the box's loopback. After `Yes` the channel is like that of a [`Report::Dialled`].
    Connect { channel: Channel, address: SocketAddr },
    /// Has the visitor a process that runs, or a job that is scheduled? Answered by `Yes` or `No`.
    IsBusy,
    /// Is the box as the visitor found it, files apart, and have they read no file that runs with the clock or
    /// tells of their login? Answered by `Yes` or `No`.
    IsUntouched,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Yes,
    No,
    Foreground {
        /// The foreground group is the channel's own program, not a job of it.
        is_leader: bool,
        /// A process of that group is blocked waiting for the terminal's input, and no input is pending.
        awaits_input: bool,
    },
    Path(Raw),
    /// Each interface's name and addresses, loopback's among them.
    Interfaces(Vec<(String, Vec<IpAddr>)>),
}
