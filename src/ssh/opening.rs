//! Reads a client's first words, its version line and KEXINIT, which russh keeps to itself.

use bytes::Buf;

use crate::event::{Client, Offer, Text};

/// RFC 4253's limit for the version line.
const LINE_LIMIT: usize = 255;
/// The most of a packet before login. OpenSSH's KEXINIT is under 2 KiB.
pub(super) const PACKET_LIMIT: usize = 16 * 1024;
const KEXINIT: u8 = 20;
const COOKIE: usize = 16;

#[derive(Debug, PartialEq)]
pub(super) enum Opening {
    /// More is needed. The version may be known already.
    Partial(Option<Client>),
    Identified(Client),
    /// Not SSH.
    Garbage,
}

pub(super) fn parse(bytes: &[u8]) -> Opening {
    let is_ssh = b"SSH-".iter().zip(bytes).all(|(expected, found)| expected == found);
    let (line, packets) = match bytes.iter().take(LINE_LIMIT).position(|byte| *byte == b'\n') {
        Some(end) if is_ssh => bytes.split_at(end + 1),
        None if is_ssh && bytes.len() < LINE_LIMIT => return Opening::Partial(None),
        _ => return Opening::Garbage,
    };
    let client = Client { version: Text::from(line.trim_ascii_end()), ..Client::default() };
    let Some((length, rest)) = packets.split_first_chunk() else { return Opening::Partial(Some(client)) };
    let length = u32::from_be_bytes(*length) as usize;
    match rest.get(..length) {
        None if length <= PACKET_LIMIT => Opening::Partial(Some(client)),
        packet => {
            let offer = packet.and_then(offer);
            let hassh = offer.as_ref().map(|offer| format!("{:x}", md5::compute(offer.hassh_algorithms())));
            Opening::Identified(Client { hassh, offer, ..client })
        }
    }
}

fn offer(packet: &[u8]) -> Option<Offer> {
    let [_padding, KEXINIT, rest @ ..] = packet else { return None };
    let mut rest = rest.get(COOKIE..)?;
    let mut list = || {
        let length = rest.try_get_u32().ok()? as usize;
        let names = String::from_utf8_lossy(rest.split_off(..length)?);
        Some(if names.is_empty() { Vec::new() } else { names.split(',').map(String::from).collect() })
    };
    let (kex_algorithms, host_key_algorithms) = (list()?, list()?);
    // Each of the rest comes twice: first for the client's own direction.
    let mut pair = || list().zip(list()).map(|(own, _)| own);
    let (ciphers, macs, compressions, languages) = (pair()?, pair()?, pair()?, pair()?);
    Some(Offer { kex_algorithms, host_key_algorithms, ciphers, macs, compressions, languages })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn opening() -> Vec<u8> {
        let mut packet = [&[4, KEXINIT][..], &[0; COOKIE]].concat();
        for list in ["k1,k2", "h", "c", "other", "m", "other", "none", "other", "", ""] {
            packet.extend([&(list.len() as u32).to_be_bytes()[..], list.as_bytes()].concat());
        }
        [b"SSH-2.0-x y\r\n", &(packet.len() as u32).to_be_bytes()[..], &packet].concat()
    }

    #[test]
    fn the_hassh_is_of_the_clients_own_direction_and_waits_for_the_whole_packet() {
        let bytes = opening();
        assert!((0..bytes.len()).all(|length| matches!(parse(&bytes[..length]), Opening::Partial(_))));
        let Opening::Identified(client) = parse(&bytes) else { panic!("not identified") };
        assert_eq!(client.version, "SSH-2.0-x y".into());
        assert_eq!(client.hassh, Some(format!("{:x}", md5::compute("k1,k2;c;m;none"))));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_opening_is_decided_within_the_limits(at: prop::sample::Index, byte: u8, filler: u8) {
            let mut bytes = opening();
            *at.get_mut(&mut bytes) = byte;
            bytes.resize(LINE_LIMIT + 4 + PACKET_LIMIT, filler);
            prop_assert!(!matches!(parse(&bytes), Opening::Partial(_)));
        }
    }
}
