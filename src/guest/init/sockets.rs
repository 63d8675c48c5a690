//! Works out where a held connect or send leads, and makes sockets for 32-bit programs.

use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType};

use super::caller::Caller;
use super::syscalls::{Held, Syscall, socketcall};
use crate::guest::sys;
use crate::wire::Attempt;

/// The most messages that the kernel takes of one `sendmmsg`.
const MAX_MESSAGES: u32 = 1024;

/// init cannot tell where a call leads.
#[derive(Debug, PartialEq)]
pub struct Unreadable;

/// A connect or send to an address outside the pod.
pub struct Remote {
    pub kind: Attempt,
    pub target: SocketAddr,
    pub held: Held,
}

impl Remote {
    pub fn refusal(&self) -> i32 {
        if self.kind == Attempt::Udp { libc::ENETUNREACH } else { libc::ECONNREFUSED }
    }
}

/// The call that a `socketcall` stands for. Any other stands for itself.
pub fn unpack(
    caller: &Caller,
    held @ Held { call, arguments: [number, array, ..], .. }: Held,
) -> Result<Held, Unreadable> {
    if call != Syscall::Socketcall {
        return Ok(held);
    }
    let ((call, count), mut arguments) = (socketcall::meaning(number as u32).ok_or(Unreadable)?, [0; 6]);
    for (index, argument) in arguments.iter_mut().enumerate().take(count) {
        *argument = caller.word(array, index).ok_or(Unreadable)?;
    }
    Ok(Held { call, arguments, ..held })
}

/// The first address outside the pod that the call names.
pub fn remote_target(
    caller: &Caller,
    call: Syscall,
    [_, b, c, _, e, f]: [u64; 6],
) -> Result<Option<SocketAddr>, Unreadable> {
    // A message header starts with its address and that one's length, and is eight words long in an array.
    let in_header = |index: u32| caller.word(b, 8 * index as usize).zip(caller.word(b, 8 * index as usize + 1));
    let count = if call == Syscall::Sendmmsg { MAX_MESSAGES.min(c as u32) } else { 1 };
    for index in 0..count {
        let (address, length) = match call {
            Syscall::Connect => (b, c),
            Syscall::Sendto => (e, f),
            _ => in_header(index).ok_or(Unreadable)?,
        };
        let target = if length as u32 == 0 { None } else { ip_address(caller, call, address)? };
        if target.is_some_and(|target| !is_local(target.ip())) {
            return Ok(target);
        }
    }
    Ok(None)
}

/// Of several messages, a later one may be the remote one.
pub fn is_first_remote(caller: &Caller, Held { call, arguments: [a, b, c, d, e, f], .. }: Held) -> bool {
    let count = if call == Syscall::Sendmmsg { 1 } else { c };
    remote_target(caller, call, [a, b, count, d, e, f]).is_ok_and(|target| target.is_some())
}

/// `None` for a `sockaddr` that is absent, or of another family.
fn ip_address(caller: &Caller, call: Syscall, at: u64) -> Result<Option<SocketAddr>, Unreadable> {
    if at == 0 {
        return Ok(None);
    }
    let field = |offset: u64| at.checked_add(offset).ok_or(Unreadable);
    let ip = match i32::from(u16::from_le_bytes(caller.bytes(at).ok_or(Unreadable)?)) {
        // UDP sends to an address without a family, while a connect to one only disconnects.
        libc::AF_UNSPEC if call == Syscall::Connect => return Ok(None),
        libc::AF_INET | libc::AF_UNSPEC => caller.bytes::<4>(field(4)?).map(IpAddr::from),
        libc::AF_INET6 => caller.bytes::<16>(field(8)?).map(|ip| IpAddr::from(ip).to_canonical()),
        _ => return Ok(None),
    };
    let port = caller.bytes(field(2)?).map(u16::from_be_bytes);
    Ok(Some(ip.zip(port).ok_or(Unreadable)?.into()))
}

pub fn is_local(ip: IpAddr) -> bool {
    // Binding works for the pod's own addresses, and for those of many receivers.
    let for_many = ip.is_multicast() || matches!(ip, IpAddr::V4(ip) if ip.octets().ends_with(&[255]));
    ip.is_loopback() || ip.is_unspecified() || (!for_many && UdpSocket::bind((ip, 0)).is_ok())
}

/// What is recorded of an attempt on the caller's `socket`.
pub fn kind(caller: &Caller, socket: i32) -> Attempt {
    let mut protocol = [0; 32];
    let _ = rustix::fs::getxattr(caller.descriptor_path(socket), "system.sockprotoname", &mut protocol);
    if protocol.starts_with(b"UDP") { Attempt::Udp } else { Attempt::Tcp }
}

/// A `socketcall` for a socket, or for a pair of them.
pub struct Wanted {
    pub caller: Caller,
    pub family: u32,
    pub kind: u32,
    pub protocol: u32,
    /// Where a pair's descriptors go.
    pub pair_at: Option<u64>,
}

impl Wanted {
    /// Makes it under init's own filter, and puts it in the caller. Returns the call's result.
    pub fn provide(self, listener: BorrowedFd, id: u64) -> io::Result<i32> {
        let give = |fd: OwnedFd, placing| sys::add_descriptor(listener, id, fd.as_fd(), placing);
        let Some(at) = self.pair_at else {
            return make(self.family, self.kind, self.protocol).and_then(|(socket, placing)| give(socket, placing));
        };
        let ((one, other), placing) = make_with(rustix::net::socketpair, self.family, self.kind, self.protocol)?;
        let numbers = [give(one, placing)?, give(other, placing)?];
        self.caller.write(at, numbers.map(i32::to_le_bytes).as_flattened()).map(|()| 0)
    }
}

/// A socket from the arguments of a visitor's call, and how it is to be put in their process.
pub fn make(family: u32, kind: u32, protocol: u32) -> io::Result<(OwnedFd, sys::Placing)> {
    make_with(rustix::net::socket_with, family, kind, protocol)
}

fn make_with<T>(
    call: fn(AddressFamily, SocketType, SocketFlags, Option<Protocol>) -> rustix::io::Result<T>,
    family: u32,
    kind: u32,
    protocol: u32,
) -> io::Result<(T, sys::Placing)> {
    let family = AddressFamily::from_raw(family.try_into().unwrap_or(u16::MAX));
    let (flags, protocol) =
        (SocketFlags::from_bits_retain(kind & !0xf), protocol.try_into().ok().map(Protocol::from_raw));
    // init's own copy must not reach a program that it starts meanwhile.
    let made = call(family, SocketType::from_raw(kind & 0xf), flags | SocketFlags::CLOEXEC, protocol)?;
    Ok((made, sys::Placing { close_on_exec: flags.contains(SocketFlags::CLOEXEC), number: None }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads this process's own memory, as init would a visitor's.
    fn target(call: Syscall, at: u64) -> Result<Option<SocketAddr>, Unreadable> {
        remote_target(&Caller::open(std::process::id(), 8).unwrap(), call, [0, at, 2, 0, at, 16])
    }

    fn sockaddr(family: i32, ip: [u8; 4]) -> Vec<u8> {
        [&(family as u16).to_le_bytes()[..], &80u16.to_be_bytes(), &ip].concat()
    }

    #[test]
    fn a_remote_address_is_found_in_each_form_that_the_kernel_takes() {
        let remote = Ok(Some("192.0.2.1:80".parse().unwrap()));
        let [inet, unspecified] = [libc::AF_INET, libc::AF_UNSPEC].map(|family| sockaddr(family, [192, 0, 2, 1]));
        let local = sockaddr(libc::AF_INET, [127, 0, 0, 1]);
        assert_eq!(target(Syscall::Connect, inet.as_ptr() as u64), remote);
        assert_eq!(target(Syscall::Sendto, unspecified.as_ptr() as u64), remote);
        assert_eq!(target(Syscall::Connect, unspecified.as_ptr() as u64), Ok(None));
        assert_eq!(target(Syscall::Connect, local.as_ptr() as u64), Ok(None));
        let headers = [&local, &inet].map(|address| [address.as_ptr() as u64, 16, 0, 0, 0, 0, 0, 0]);
        assert_eq!(target(Syscall::Sendmsg, std::hint::black_box(&headers).as_ptr() as u64), Ok(None));
        assert_eq!(target(Syscall::Sendmmsg, headers.as_ptr() as u64), remote);
    }

    #[test]
    fn an_address_that_cannot_be_read_is_not_taken_for_a_local_one() {
        for call in [Syscall::Connect, Syscall::Sendto, Syscall::Sendmsg, Syscall::Sendmmsg] {
            assert_eq!(target(call, 8), Err(Unreadable));
        }
        let without_length = [8u64, 0];
        assert_eq!(target(Syscall::Sendmsg, std::hint::black_box(&without_length).as_ptr() as u64), Ok(None));
    }
}
