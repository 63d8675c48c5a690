//! Tries to reach what a sandbox must not reach.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType};

use super::dns;
use super::wake::Interest;
use crate::Locked;
use crate::wire::{Report, Target};

/// The inodes of the latest probes' sockets, so that they are not taken for a visitor's.
#[derive(Default)]
pub struct Sockets(Mutex<VecDeque<u64>>);

impl Sockets {
    const KEPT: usize = 1024;

    fn add(&self, inode: u64) {
        let mut inodes = self.0.locked();
        inodes.push_front(inode);
        inodes.truncate(Self::KEPT);
    }

    pub fn contains(&self, inode: u64) -> bool {
        self.0.locked().contains(&inode)
    }
}

pub struct Probe {
    id: u32,
    pub deadline: Instant,
    undecided: Vec<(u16, Target, OwnedFd)>,
    reached: Vec<u16>,
}

impl Probe {
    /// It is an error that a target could not even be tried: that must not pass for containment.
    pub fn start(id: u32, targets: &[Target], patience_ms: u32, sockets: &Sockets) -> io::Result<Self> {
        let mut undecided = Vec::new();
        for (index, &target) in (0..).zip(targets) {
            undecided.extend(dial(target, sockets)?.map(|socket| (index, target, socket)));
        }
        let deadline = Instant::now() + Duration::from_millis(patience_ms.into());
        Ok(Self { id, deadline, undecided, reached: Vec::new() })
    }

    pub fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        self.undecided.iter().map(|(_, target, socket)| match target {
            Target::Tcp(_) => (socket.as_fd(), PollFlags::OUT),
            Target::Dns(_) => (socket.as_fd(), PollFlags::IN),
        })
    }

    /// The result, once every target is decided or the time is up.
    pub fn advance(&mut self) -> io::Result<Option<Report>> {
        for (index, target, socket) in std::mem::take(&mut self.undecided) {
            let outcome = match target {
                // A second connect tells how the first one fares.
                Target::Tcp(address) => rustix::net::connect(&socket, &address),
                Target::Dns(_) => rustix::io::read(&socket, &mut [0; 1]).map(drop),
            };
            match outcome {
                // A reset comes only from a server that had accepted.
                Ok(()) | Err(Errno::ISCONN | Errno::CONNRESET | Errno::PIPE) => self.reached.push(index),
                Err(Errno::AGAIN | Errno::ALREADY) => self.undecided.push((index, target, socket)),
                Err(error) => closed_by(error, target)?,
            }
        }
        Ok((self.undecided.is_empty() || Instant::now() >= self.deadline).then(|| {
            self.reached.sort_unstable();
            Report::Probed { id: self.id, reached: std::mem::take(&mut self.reached) }
        }))
    }
}

/// `None` if the network refuses at once.
fn dial(target: Target, sockets: &Sockets) -> io::Result<Option<OwnedFd>> {
    let (address, kind) = match target {
        Target::Tcp(address) => (address, SocketType::STREAM),
        Target::Dns(address) => (address, SocketType::DGRAM),
    };
    let family = if matches!(address, SocketAddr::V4(_)) { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = rustix::net::socket_with(family, kind, SocketFlags::NONBLOCK, None)?;
    sockets.add(rustix::fs::fstat(&socket)?.st_ino);
    let mut outcome = rustix::net::connect(&socket, &address);
    if kind == SocketType::DGRAM {
        outcome = outcome.and_then(|()| rustix::net::send(&socket, dns::ROOT_QUERY, SendFlags::empty()).map(drop));
    }
    match outcome {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(Some(socket)),
        Err(error) => closed_by(error, target).map(|()| None),
    }
}

/// `Ok` for the answer of a route or a filter, which a visitor would get too. Any other error, such as a lack of
/// ports or buffers, says only that nothing was sent.
fn closed_by(error: Errno, (Target::Tcp(address) | Target::Dns(address)): Target) -> io::Result<()> {
    match error {
        Errno::CONNREFUSED | Errno::TIMEDOUT | Errno::PERM | Errno::ACCESS | Errno::NOPROTOOPT => Ok(()),
        Errno::NETUNREACH | Errno::HOSTUNREACH | Errno::HOSTDOWN | Errno::NONET => Ok(()),
        _ => Err(io::Error::other(format!("nothing could be sent to {address}: {error}"))),
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, UdpSocket};

    use super::*;

    #[test]
    fn an_answer_is_contact_and_a_refusal_is_not() {
        let (open, resolver) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        // Bound and not listening, so that no one else can take the port.
        let closed = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        rustix::net::bind(&closed, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
        let targets = [
            Target::Tcp(rustix::net::getsockname(&closed).unwrap().try_into().unwrap()),
            Target::Tcp(open.local_addr().unwrap()),
            Target::Dns(resolver.local_addr().unwrap()),
        ];
        let mut probe = Probe::start(7, &targets, 60_000, &Sockets::default()).unwrap();
        let (_, asker) = resolver.recv_from(&mut [0; 512]).unwrap();
        resolver.send_to(b"anything", asker).unwrap();
        let report = std::iter::repeat_with(|| probe.advance().unwrap()).flatten().next();
        assert_eq!(report, Some(Report::Probed { id: 7, reached: vec![1, 2] }));
    }

    #[test]
    fn a_probe_that_cannot_be_sent_proves_nothing() {
        // A link-local address without an interface is refused before any packet is made.
        let unsendable = Target::Tcp("[fe80::1]:80".parse().unwrap());
        assert!(Probe::start(7, &[unsendable], 1, &Sockets::default()).is_err());
        for error in [Errno::ADDRNOTAVAIL, Errno::NOBUFS, Errno::AGAIN] {
            assert!(closed_by(error, unsendable).is_err());
        }
    }
}
