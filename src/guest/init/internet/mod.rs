//! Leads a visitor's sockets to the witness, over loopback, and has them report the addresses that were dialled.
//!
//! init cannot reach a socket that the kernel has made for a visitor. So it makes them itself, and keeps a copy until
//! it knows what each is for. It then connects the very socket, with its options, duplicates and places in epoll sets.
//! One of which it has no copy, as after a `bind`, is replaced by a new one.

mod message;
mod pair;
pub mod trust;

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::num::NonZero;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::{fs, io};

use lru::LruCache;
use rustix::fs::OFlags;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use self::message::{Message, write_address};
use self::pair::Patience;
use super::caller::Caller;
use super::sockets::{self, Remote};
use super::syscalls::{Held, Syscall};
use crate::guest::link::Call;
use crate::guest::paths::raw;
use crate::guest::{procs, sys};
use crate::wire::{Attempt, FIRST_BYTES, Process, dns};

/// The most copies of each of the two kinds.
const COPIES: NonZero<usize> = NonZero::new(32).unwrap();
const PEERS: NonZero<usize> = NonZero::new(4096).unwrap();

/// A call's value, or its error.
pub type Outcome = Result<i32, i32>;
/// A socket's inode.
type Socket = u64;

pub struct Internet {
    /// Sockets that have been neither bound nor connected.
    unused: LruCache<Socket, OwnedFd>,
    /// UDP sockets that ask a DNS server. Resolvers check who has answered, so init receives for them.
    asking: LruCache<Socket, OwnedFd>,
    peers: LruCache<Socket, SocketAddrV4>,
    /// The pod's address.
    own: IpAddr,
    patience: Patience,
}

/// A remote call that can be answered, with all that must be read as its caller's user.
pub struct Outgoing {
    caller: Caller,
    held: Held,
    kind: Attempt,
    target: SocketAddrV4,
    socket: Socket,
    flags: OFlags,
    process: Process,
    /// Of a send.
    datagram: Option<(Message, Vec<u8>)>,
}

pub enum Plan {
    /// Nothing new is dialled. `None` leaves the call to the kernel.
    Settled(Option<Outcome>),
    Refuse,
    Dial(Box<Outgoing>),
}

impl Internet {
    pub fn new() -> Self {
        // Connecting a UDP socket only picks a route.
        let routed = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))
            .and_then(|socket| socket.connect((dns::address_of(b"", 0), dns::PORT)).and_then(|()| socket.local_addr()));
        let own = routed.map_or(Ipv4Addr::LOCALHOST.into(), |address| address.ip());
        Self {
            unused: LruCache::new(COPIES),
            asking: LruCache::new(COPIES),
            peers: LruCache::new(PEERS),
            own,
            patience: Patience::default(),
        }
    }

    /// For the calls that need no witness. Says whether it has answered.
    pub fn answer(&mut self, listener: BorrowedFd, id: u64, held: Held) -> bool {
        use Syscall::*;
        let outcome = match held.call {
            Socket => return self.make_socket(listener, id, held).is_some(),
            Recvfrom | Recvmsg if self.asking.is_empty() => None,
            Bind | Listen | Getpeername | Recvfrom | Recvmsg | Socketcall => self.look(listener, id, held),
            _ => None,
        };
        outcome.inspect(|_| sys::answer_notification(listener, id, outcome)).is_some()
    }

    fn make_socket(&mut self, listener: BorrowedFd, id: u64, held: Held) -> Option<()> {
        let (_as_its_user, [_, kind, protocol, ..]) = (Caller::open(held.thread, held.word)?, held.arguments);
        let (socket, placing) = sockets::make(libc::AF_INET as u32, kind as u32, protocol as u32).ok()?;
        let inode = rustix::fs::fstat(&socket).ok()?.st_ino;
        sys::answer_with_descriptor(listener, id, socket.as_fd(), placing);
        self.unused.put(inode, socket);
        Some(())
    }

    fn look(&mut self, listener: BorrowedFd, id: u64, held: Held) -> Option<Outcome> {
        let Some((caller, held, socket)) = inspect(held) else {
            // A copy would keep a port taken after the visitor has closed it.
            if !matches!(held.call, Syscall::Getpeername | Syscall::Recvfrom | Syscall::Recvmsg) {
                self.unused.clear();
            }
            return None;
        };
        if let Syscall::Bind | Syscall::Listen = held.call {
            self.unused.pop(&socket);
            return None;
        }
        let (peer, [_, at, length_at, ..]) = (*self.peers.get(&socket)?, held.arguments);
        if held.call == Syscall::Getpeername {
            sys::is_still_held(listener, id).then_some(())?;
            return Some(write_address(&caller, (at, length_at), peer).map(|()| 0).ok_or(libc::EFAULT));
        }
        let (copy, message) = (self.asking.get(&socket)?, Message::of(&caller, held)?);
        let waits = message.flags & libc::MSG_DONTWAIT == 0
            && rustix::fs::fcntl_getfl(copy).is_ok_and(|flags| !flags.contains(OFlags::NONBLOCK));
        if waits {
            self.patience.await_input(copy).ok()?;
        }
        sys::is_still_held(listener, id).then_some(())?;
        let (flags, mut datagram) = (RecvFlags::from_bits_retain(message.flags as u32), [0; FIRST_BYTES]);
        match rustix::net::recv(copy, &mut datagram, flags | RecvFlags::DONTWAIT) {
            Ok((length, _)) => Some(message.deliver(&caller, datagram.get(..length)?, peer).ok_or(libc::EFAULT)),
            Err(error) => (!waits).then_some(Err(error.raw_os_error())),
        }
    }

    /// The socket of a call that stays in the pod is the visitor's alone from here on.
    pub fn release(&mut self, held: Held) {
        match inspect(held) {
            Some((.., socket)) if held.call == Syscall::Connect => {
                (_, _, _) = (self.unused.pop(&socket), self.asking.pop(&socket), self.peers.pop(&socket));
            }
            Some((.., socket)) => drop(self.unused.pop(&socket)),
            None => {}
        }
    }

    pub fn plan(&mut self, &Remote { kind, target, held }: &Remote) -> Plan {
        let (Some((caller, held, socket)), SocketAddr::V4(target)) = (inspect(held), target) else {
            return Plan::Refuse;
        };
        if kind == Attempt::Tcp && held.call == Syscall::Connect && self.peers.contains(&socket) {
            return Plan::Settled(Some(Err(libc::EISCONN)));
        }
        let mut datagram = None;
        if held.call != Syscall::Connect {
            let message = Message::of(&caller, held).filter(|_| sockets::is_first_remote(&caller, held));
            let Some((data, message)) = message.and_then(|it| Some((it.first_bytes(&caller)?, it))) else {
                return Plan::Refuse;
            };
            // TCP ignores the address of a send, unless it is to connect.
            match (kind, self.peers.contains(&socket), message.flags & libc::MSG_FASTOPEN != 0) {
                (Attempt::Tcp, true, false) => return Plan::Settled(None),
                (Attempt::Tcp, true, true) => return Plan::Settled(Some(Err(libc::EISCONN))),
                (Attempt::Tcp, false, connects) if !connects || held.call == Syscall::Sendmmsg => return Plan::Refuse,
                _ => datagram = Some((message, data)),
            }
        }
        let Some((flags, process)) = open_flags(held).zip(procs::identify(held.thread)) else { return Plan::Refuse };
        let executable = raw(procs::program(held.thread));
        let (caller, process) = (caller.detached(), Process { executable, ..process });
        Plan::Dial(Box::new(Outgoing { caller, held, kind, target, socket, flags, process, datagram }))
    }

    /// Does what the call would have done. Also returns what the witness must have before the call ends.
    pub fn dial(&mut self, listener: BorrowedFd, id: u64, outgoing: Outgoing) -> io::Result<(Outcome, Handover)> {
        let Outgoing { ref caller, held, kind, target, socket, flags, ref process, ref datagram } = outgoing;
        let connected =
            |far| Some((Call::Connected { kind, target: target.into(), process: process.clone() }, Some(far)));
        let Some((message, data)) = datagram else {
            let is_unfinished = kind == Attempt::Tcp && flags.contains(OFlags::NONBLOCK);
            let far = self.connect(listener, id, &outgoing, None)?;
            return Ok((if is_unfinished { Err(libc::EINPROGRESS) } else { Ok(0) }, connected(far)));
        };
        if kind == Attempt::Tcp {
            return Ok((Ok(data.len() as i32), connected(self.connect(listener, id, &outgoing, Some(data))?)));
        }
        let handover = if target.port() != dns::PORT {
            Some((Call::Sent { target: target.into(), data: data.clone().into(), process: process.clone() }, None))
        } else if let Some(copy) = self.asking.get(&socket) {
            self.peers.put(socket, target);
            rustix::net::send(copy, data, SendFlags::DONTWAIT).map(|_| None)?
        } else {
            connected(self.connect(listener, id, &outgoing, Some(data))?)
        };
        let sent = sys::is_still_held(listener, id).then(|| message.sent(caller, held.call)).flatten();
        Ok((sent.ok_or(libc::EMSGSIZE), handover))
    }

    /// Sends `first` from the caller's socket, and returns that one's far end.
    fn connect(
        &mut self,
        listener: BorrowedFd,
        id: u64,
        outgoing: &Outgoing,
        first: Option<&[u8]>,
    ) -> io::Result<OwnedFd> {
        let &Outgoing { held, kind, target, socket, flags, .. } = outgoing;
        let near = match self.unused.pop(&socket).filter(pair::can_be_connected) {
            Some(copy) => copy,
            None => {
                let of_type = if kind == Attempt::Udp { SocketType::DGRAM } else { SocketType::STREAM };
                let new = rustix::net::socket_with(AddressFamily::INET, of_type, SocketFlags::CLOEXEC, None)?;
                rustix::fs::fcntl_setfl(&new, flags & OFlags::NONBLOCK)?;
                let (close_on_exec, number) = (flags.contains(OFlags::CLOEXEC), Some(held.arguments[0] as u32));
                sys::add_descriptor(listener, id, new.as_fd(), sys::Placing { close_on_exec, number })?;
                new
            }
        };
        let (far, socket) =
            (pair::connect(&near, kind, self.own, &mut self.patience)?, rustix::fs::fstat(&near)?.st_ino);
        first.map(|data| rustix::net::send(&near, data, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)).transpose()?;
        self.peers.put(socket, target);
        if kind == Attempt::Udp && target.port() == dns::PORT {
            self.asking.put(socket, near);
        }
        Ok(far)
    }
}

/// A call for the witness, and its descriptor.
pub type Handover = Option<(Call, Option<OwnedFd>)>;

/// A call's caller, its meaning, and the socket that it is on.
fn inspect(held: Held) -> Option<(Caller, Held, Socket)> {
    let caller = Caller::open(held.thread, held.word)?;
    let held = sockets::unpack(&caller, held).ok()?;
    let file = fs::metadata(caller.descriptor_path(held.arguments[0] as i32)).ok()?;
    file.file_type().is_socket().then(|| (caller, held, file.ino()))
}

fn open_flags(held: Held) -> Option<OFlags> {
    let info = fs::read_to_string(format!("/proc/{}/fdinfo/{}", held.thread, held.arguments[0] as i32)).ok()?;
    let octal = info.lines().find_map(|line| line.strip_prefix("flags:"))?;
    u32::from_str_radix(octal.trim(), 8).ok().map(OFlags::from_bits_retain)
}
