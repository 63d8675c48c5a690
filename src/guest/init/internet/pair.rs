//! Connects a socket over loopback to a far end that has no port open afterwards.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::guest::poll::wait;
use crate::wire::Attempt;

/// A loopback handshake takes microseconds, unless the visitor has set their socket up to fail.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(1);

/// Returns the far end. `own` is the address that `near` is to have, as it would on its way out of the pod.
pub fn connect(near: &OwnedFd, kind: Attempt, own: IpAddr) -> io::Result<OwnedFd> {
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
    let began = Instant::now();
    while let Some(left) = ACCEPT_TIMEOUT.checked_sub(began.elapsed()) {
        wait(&mut [PollFd::new(&listener, PollFlags::IN)], Some(left))?;
        // Another of the visitor's processes may have found the port.
        if let Some((far, _)) = listener.accept().ok().filter(|(_, peer)| *peer == address) {
            return Ok(far.into());
        }
    }
    Err(Errno::TIMEDOUT.into())
}
