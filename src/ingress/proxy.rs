//! Reads the PROXY header, version 1 or 2, with which a trusted balancer opens a connection.

use std::net::SocketAddr;
use std::time::Duration;

use ppp::{v1, v2};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, timeout_at};

pub(super) const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const V1_PREFIX: &[u8] = b"PROXY ";
const V1_LIMIT: usize = 107;
/// Version 2 allows 64 KiB of extensions; balancers send a few dozen bytes.
const V2_LIMIT: usize = 4096;

#[derive(Debug, PartialEq)]
pub(super) enum Opening {
    Proxied {
        source: SocketAddr,
        destination: SocketAddr,
    },
    /// The balancer speaks for itself.
    HealthCheck,
    /// Without a word.
    Left,
    /// No header: the peer is the visitor.
    Direct,
    Malformed,
}

/// For a peer that has begun to speak, or has left. Also returns what was read past the header.
pub(super) async fn read(stream: &mut (impl AsyncRead + Unpin)) -> (Opening, Vec<u8>) {
    let (deadline, mut bytes) = (Instant::now() + HEADER_TIMEOUT, Vec::with_capacity(256));
    while let Ok(Ok(1..)) = timeout_at(deadline, stream.read_buf(&mut bytes)).await {
        if let Some((opening, length)) = parse(&bytes) {
            return (opening, bytes.split_off(length));
        }
    }
    (if bytes.is_empty() { Opening::Left } else { Opening::Malformed }, bytes)
}

/// The opening and its length, or `None` while more bytes are needed.
fn parse(bytes: &[u8]) -> Option<(Opening, usize)> {
    let agrees = |prefix: &[u8]| prefix.iter().zip(bytes).all(|(expected, found)| expected == found);
    let proxied = |source: SocketAddr, destination: SocketAddr| Opening::Proxied { source, destination };
    if agrees(V1_PREFIX) {
        let Some(end) = bytes.iter().take(V1_LIMIT).position(|byte| *byte == b'\n') else {
            return (bytes.len() >= V1_LIMIT).then_some((Opening::Malformed, 0));
        };
        let line = bytes.get(..=end).filter(|line| line.is_ascii());
        let opening = match line.and_then(|line| v1::Header::try_from(line).ok()).map(|header| header.addresses) {
            Some(v1::Addresses::Tcp4(ip)) => proxied(
                (ip.source_address, ip.source_port).into(),
                (ip.destination_address, ip.destination_port).into(),
            ),
            Some(v1::Addresses::Tcp6(ip)) => proxied(
                (ip.source_address, ip.source_port).into(),
                (ip.destination_address, ip.destination_port).into(),
            ),
            Some(v1::Addresses::Unknown) => Opening::HealthCheck,
            None => Opening::Malformed,
        };
        return Some((opening, end + 1));
    }
    if !agrees(v2::PROTOCOL_PREFIX) {
        return Some((Opening::Direct, 0));
    }
    let length = 16 + usize::from(u16::from_be_bytes([*bytes.get(14)?, *bytes.get(15)?]));
    if length > V2_LIMIT {
        return Some((Opening::Malformed, 0));
    }
    let opening = match v2::Header::try_from(bytes.get(..length)?).map(|header| (header.command, header.addresses)) {
        Ok((v2::Command::Proxy, v2::Addresses::IPv4(ip))) => {
            proxied((ip.source_address, ip.source_port).into(), (ip.destination_address, ip.destination_port).into())
        }
        Ok((v2::Command::Proxy, v2::Addresses::IPv6(ip))) => {
            proxied((ip.source_address, ip.source_port).into(), (ip.destination_address, ip.destination_port).into())
        }
        Ok(_) => Opening::HealthCheck,
        Err(_) => Opening::Malformed,
    };
    Some((opening, length))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const V1: &[u8] = b"PROXY TCP4 192.0.2.1 192.0.2.2 1000 22\r\n";
    const V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\x02\x01\xc0\0\x02\x02\x03\xe8\0\x16";

    #[test]
    fn a_header_is_waited_for_until_it_is_whole() {
        for header in [V1, V2] {
            assert!((1..header.len()).all(|length| parse(&header[..length]).is_none()));
            let (source, destination) = ("192.0.2.1:1000".parse().unwrap(), "192.0.2.2:22".parse().unwrap());
            let followed = [header, b"SSH-2.0-x\r\n"].concat();
            assert_eq!(parse(&followed), Some((Opening::Proxied { source, destination }, header.len())));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_header_is_decided_within_the_limit(second: bool, at: prop::sample::Index, byte: u8, filler: u8) {
            let mut bytes = if second { V2 } else { V1 }.to_vec();
            *at.get_mut(&mut bytes) = byte;
            bytes.resize(V2_LIMIT, filler);
            prop_assert!(parse(&bytes).is_some_and(|(_, length)| length <= bytes.len()));
        }
    }
}
