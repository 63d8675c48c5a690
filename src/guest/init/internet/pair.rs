//! Connects a socket over loopback to a far end that has no port open afterwards.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::sys::socket::{getsockopt, sockopt};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::guest::poll::{is_ready, wait};
use crate::wire::Attempt;

/// The witness and loopback answer at once, unless the visitor has set their socket up to fail.
const LONGEST_WAIT: Duration = Duration::from_millis(250);
const SHORTEST_WAIT: Duration = Duration::from_millis(2);
/// After a wait in vain, waits are short for this long, since every other held call waits too.
const IMPATIENCE: Duration = Duration::from_secs(2);

/// When the notifier last waited long, and in vain.
#[derive(Default)]
pub struct Patience(Option<Instant>);

impl Patience {
    /// Says whether the socket has become readable.
    pub fn await_input(&mut self, socket: impl AsFd) -> io::Result<bool> {
        let (mut fds, allowed) = ([PollFd::new(&socket, PollFlags::IN)], self.allowed(Instant::now()));
        wait(&mut fds, Some(allowed))?;
        let is_readable = fds.iter().any(is_ready);
        if allowed == LONGEST_WAIT && !is_readable {
            self.0 = Some(Instant::now());
        }
        Ok(is_readable)
    }

    fn allowed(&self, now: Instant) -> Duration {
        if self.0.is_none_or(|since| now - since > IMPATIENCE) { LONGEST_WAIT } else { SHORTEST_WAIT }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wait_in_vain_shortens_the_next_and_only_for_a_while() {
        let (socket, mut patience) = (UdpSocket::bind("127.0.0.1:0").unwrap(), Patience::default());
        socket.send_to(b"x", socket.local_addr().unwrap()).unwrap();
        assert!(patience.await_input(&socket).unwrap() && patience.allowed(Instant::now()) == LONGEST_WAIT);
        socket.recv(&mut [0]).unwrap();
        assert!(!patience.await_input(&socket).unwrap());
        let allowed = [1, 3].map(|seconds| patience.allowed(patience.0.unwrap() + Duration::from_secs(seconds)));
        assert_eq!(allowed, [SHORTEST_WAIT, LONGEST_WAIT]);
    }
}
