//! Takes the queries that wait on a socket.

use std::io;
use std::net::UdpSocket;

use crate::wire::dns::{self, Query};
use crate::wire::{FIRST_BYTES_READ, layout};

/// Asks for the root's name servers, which any resolver answers somehow.
pub const ROOT_QUERY: &[u8] = b"\x5a\x17\x01\x00\x00\x01\0\0\0\0\0\0\0\0\x02\0\x01";
/// The most queries answered before the recorder sees to other things.
const BATCH: usize = 64;

/// The socket of the pod's own resolver.
pub fn bind() -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind((layout::RESOLVER, dns::PORT))?;
    socket.set_nonblocking(true).map(|()| socket)
}

/// `reply` is given each datagram, and returns what is to be sent back.
pub fn serve(socket: &UdpSocket, mut reply: impl FnMut(Result<Query, &[u8]>) -> Option<Vec<u8>>) {
    let mut packet = [0; FIRST_BYTES_READ];
    for _ in 0..BATCH {
        let Ok((length, asker)) = socket.recv_from(&mut packet) else { return };
        let packet = packet.get(..length).unwrap_or_default();
        if let Some(reply) = reply(Query::parse(packet).ok_or(packet)) {
            let _ = socket.send_to(&reply, asker);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_probes_query_is_well_formed() {
        assert_eq!(Query::parse(ROOT_QUERY).unwrap().name, b".");
    }
}
