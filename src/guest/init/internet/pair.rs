//! Connects a socket over loopback to a far end that has no port open afterwards.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::guest::poll::{is_ready, wait};
use crate::wire::Attempt;

/// The witness and loopback answer at once, unless the visitor has set their socket up to fail.
const LONGEST_WAIT: Duration = Duration::from_millis(250);
const SHORTEST_WAIT: Duration = Duration::from_millis(2);

/// How long the notifier may still wait in vain, in all, while every other held call waits for it.
pub struct Patience(Duration);

impl Patience {
    pub const WHOLE: Self = Self(Duration::from_secs(2));

    /// Says whether the socket has become readable.
    pub fn await_input(&mut self, socket: impl AsFd) -> io::Result<bool> {
        let (mut fds, limit) = ([PollFd::new(&socket, PollFlags::IN)], self.0.clamp(SHORTEST_WAIT, LONGEST_WAIT));
        wait(&mut fds, Some(limit))?;
        let is_readable = fds.iter().any(is_ready);
        if !is_readable {
            self.0 = self.0.saturating_sub(limit);
        }
        Ok(is_readable)
    }
}

/// One that is bound to a device would send even its loopback packets there.
pub fn can_be_connected(socket: &OwnedFd) -> bool {
    getsockopt(socket, sockopt::BindToDevice).is_ok_and(|device| device.is_empty())
}

/// Returns the far end. `own` is the address that `near` is to have, as it would on its way out of the pod.
pub fn connect(near: &OwnedFd, kind: Attempt, own: IpAddr, patience: &mut Patience) -> io::Result<OwnedFd> {
    rustix::net::bind(near, &SocketAddr::new(own, 0))?;
    let address = SocketAddr::try_from(rustix::net::getsockname(near)?)?;
    if kind == Attempt::Udp {
        let far = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        far.connect(address)?;
        rustix::net::connect(near, &far.local_addr()?)?;
        return Ok(far.into());
    }
    let (listener, flags) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, rustix::fs::fcntl_getfl(near)?);
    listener.set_nonblocking(true)?;
    rustix::fs::fcntl_setfl(near, flags | OFlags::NONBLOCK)?;
    let begun = rustix::net::connect(near, &listener.local_addr()?);
    rustix::fs::fcntl_setfl(near, flags)?;
    begun.or_else(|error| if error == Errno::INPROGRESS { Ok(()) } else { Err(error) })?;
    patience.await_input(&listener)?;
    // Another of the visitor's processes may have found the port.
    let waiting = std::iter::from_fn(|| listener.accept().ok()).take(8).find(|(_, peer)| *peer == address);
    waiting.map(|(far, _)| far.into()).ok_or(Errno::TIMEDOUT.into())
}
