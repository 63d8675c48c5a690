//! What init and the witness say to each other: the wire's frames over Unix sockets, with descriptors attached.
//!
//! There are two sockets. On one, the witness makes [`Request`]s and init gives [`Reply`]s; it is never held up. On
//! the other, init sends [`Event`]s and the witness answers each [`Call`] when the visitor may go on: with
//! `false` where it refuses a [`Call::Attempt`].

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::fs::Stat;
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::wire::description::{Description, Fact};
use crate::wire::{Answer, Attempt, Bait, Channel, Decoder, Exit, Host, Observation, Process, Raw, Spawn, encode};

/// The socket at which the witness awaits init, in the shared volume. It shows in `/proc/net/unix`.
pub const HANDOVER_SOCKET: &str = "private";
/// The most descriptors on one message.
pub const MAX_FDS: usize = 64;

/// init's first message. It carries the event socket, `/proc`, `/dev/pts`, each of `mounts`, and last the cgroup's
/// count of out-of-memory kills, if there is one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Handover {
    pub mounts: Vec<Mount>,
    /// Every mount point, writable or not.
    pub boundaries: Vec<Raw>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Mount {
    pub path: Raw,
    pub in_memory: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered by [`Event::Prepared`].
    Prepare(Vec<Bait>, Box<Description>),
    Arrive(Fact),
    /// Answered by [`Event::Claimed`].
    Claim {
        user: Raw,
    },
    /// Carries a terminal, whose name is `tty`, or else three pipes.
    Spawn {
        spawn: Spawn,
        tty: Option<String>,
    },
    /// The witness has closed its ends of the channel.
    HungUp {
        channel: Channel,
    },
    Signal {
        channel: Channel,
        name: String,
    },
    /// `leader` names the group even if the program itself has ended.
    Kill {
        channel: Channel,
        leader: Option<u32>,
    },
    IsDirectory {
        id: u32,
        path: Raw,
    },
    Foreground {
        id: u32,
        channel: Channel,
        has_input: bool,
    },
    KillForeground {
        id: u32,
        channel: Channel,
    },
    Home {
        id: u32,
    },
    IsBusy {
        id: u32,
    },
    IsUntouched {
        id: u32,
    },
    /// Stops every process, and each that starts, until `Release`.
    Hold,
    Release,
    /// Lists and kills every process, and spawns no more.
    Halt,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Failed(String),
    Spawned { channel: Channel, pid: u32 },
    SpawnFailed { channel: Channel, message: String },
    Exited { channel: Channel, exit: Exit },
    Killed { channel: Channel, gone: bool },
    Answer { id: u32, answer: Answer },
    Foreground { id: u32, channel: Channel, is_leader: bool, awaits_input: bool },
    Running(Process),
    Halted,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// `places` holds each bait's path without symlinks.
    Prepared {
        host: Host,
        places: Vec<Raw>,
        /// The processes that are no visitor's.
        decoys: Vec<u32>,
    },
    /// The account is made, so every later change is the visitor's.
    Claimed,
    /// Why calls cannot be held.
    NoSeccomp(String),
    /// Why the box is not the machine that was described.
    Undisguised(String),
    /// init can lead connections to the simulated internet, whose addresses follow from this seed.
    Online(u64),
    /// Why it cannot, although the box was to have one.
    Offline(String),
    Held(Call),
}

/// A visitor's system call, which waits for the witness. A path is `None` where init could not learn it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Call {
    /// If the program has no name in any directory, `nameless` is its description and its descriptor is attached.
    Exec {
        process: Process,
        nameless: Option<Raw>,
    },
    /// A connect or send to an address outside the pod. Unless it `can_be_answered`, it is refused.
    Attempt {
        kind: Attempt,
        target: SocketAddr,
        can_be_answered: bool,
    },
    /// Follows an attempt that was let in. The far end of the visitor's socket is attached.
    Connected {
        kind: Attempt,
        target: SocketAddr,
        process: Process,
    },
    /// Follows an attempt that was let in, and was a datagram with an address.
    Sent {
        target: SocketAddr,
        data: Raw,
        process: Process,
    },
    /// A connect or send that was refused since init could not read it.
    Unreadable,
    /// A TCP connection that was found among the pod's sockets, where the witness's probes are too.
    Unanswered {
        inode: u64,
        target: String,
    },
    /// Makes a file that is not there yet.
    Create,
    Open {
        path: Option<Raw>,
        appends: bool,
    },
    Truncate {
        path: Option<Raw>,
    },
    /// Deletes, renames or replaces these.
    Remove {
        paths: Vec<Option<Raw>>,
    },
    Link {
        source: Option<Raw>,
    },
    /// Changes a mode or an owner.
    Alter {
        path: Raw,
    },
    /// Something that init has seen whole.
    Seen(Observation),
    /// No call of a visitor's: init wants these mounts gone, before there is a visitor.
    Detach(Vec<Raw>),
    /// No call either. It is answered with the [`Edition`] of each file that could be deleted now with nothing lost.
    ListStored,
}

/// A file, until its content, its mode or one of its names changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Edition {
    pub device: u64,
    pub inode: u64,
    pub changed_nanos: i64,
    pub size: u64,
}

impl From<&Stat> for Edition {
    fn from(stat: &Stat) -> Self {
        let changed_nanos = stat.st_ctime.wrapping_mul(1_000_000_000).wrapping_add(stat.st_ctime_nsec as i64);
        Self { device: stat.st_dev, inode: stat.st_ino, changed_nanos, size: stat.st_size as u64 }
    }
}

pub struct Link {
    socket: UnixStream,
    decoder: Decoder,
    fds: VecDeque<OwnedFd>,
    /// The most descriptors that may wait to be taken.
    max_fds: usize,
}

impl Link {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, decoder: Decoder::for_orders(), fds: VecDeque::new(), max_fds: usize::MAX }
    }

    /// To a visitor's process, which must not fill this one's memory or its table of descriptors.
    pub fn untrusted(socket: UnixStream) -> Self {
        Self { decoder: Decoder::for_reports(), max_fds: 3, ..Self::new(socket) }
    }

    /// Connects to a socket that the witness may be just about to bind.
    pub fn connect(path: &str) -> io::Result<Self> {
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            match UnixStream::connect(path) {
                Ok(socket) => return Ok(Self::new(socket)),
                Err(error) if Instant::now() > deadline => return Err(error),
                Err(_) => std::thread::sleep(Duration::from_millis(5)),
            }
        }
    }

    pub fn socket(&self) -> &UnixStream {
        &self.socket
    }

    pub fn send(&self, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
        send(&self.socket, message, fds)
    }

    /// Reads once, waiting if there is nothing. It is an error that the other side has gone.
    pub fn fill(&mut self) -> io::Result<()> {
        let mut bytes = [0; 8192];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
        let room = rustix::cmsg_space!(ScmRights(MAX_FDS.min(self.max_fds)));
        let mut attached = RecvAncillaryBuffer::new(space.split_at_mut(room).0);
        let received = retry_on_intr(|| {
            let buffers = &mut [IoSliceMut::new(&mut bytes)];
            rustix::net::recvmsg(&self.socket, buffers, &mut attached, RecvFlags::CMSG_CLOEXEC)
        })?;
        for message in attached.drain() {
            if let RecvAncillaryMessage::ScmRights(fds) = message {
                self.fds.extend(fds);
            }
        }
        if received.bytes == 0 || self.fds.len() > self.max_fds {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.decoder.feed(bytes.get(..received.bytes).unwrap_or_default());
        Ok(())
    }

    /// The next message among those already read.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        self.decoder.take().map_err(io::Error::other)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            if let Some(message) = self.take()? {
                return Ok(message);
            }
            self.fill()?;
        }
    }

    /// The next descriptor of the message last taken.
    pub fn take_fd(&mut self) -> io::Result<OwnedFd> {
        self.fds.pop_front().ok_or_else(|| io::Error::other("a message came without its descriptor"))
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Without descriptors this is a plain write, which the seccomp filter does not hold.
pub fn send(mut socket: &UnixStream, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
    let mut frame = Vec::new();
    encode(message, &mut frame).map_err(io::Error::other)?;
    let mut sent = 0;
    if !fds.is_empty() {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        if !attached.push(SendAncillaryMessage::ScmRights(fds)) {
            return Err(io::Error::other(format!("{} descriptors are over the limit of {MAX_FDS}", fds.len())));
        }
        let buffers = [IoSlice::new(&frame)];
        sent = retry_on_intr(|| rustix::net::sendmsg(socket, &buffers, &mut attached, SendFlags::NOSIGNAL))?;
    }
    socket.write_all(frame.get(sent..).unwrap_or_default())
}
