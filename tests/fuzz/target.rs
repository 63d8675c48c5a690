//! libFuzzer's entry to the parsers that Skep wrote itself. `tests/fuzz/run` builds and runs it.
#![no_main]
#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing, reason = "a panic is how a fault is reported")]

use std::sync::LazyLock;

use skep::event;
use skep::wire::{Decoder, Order, Report};

// These are private to their modules, and need nothing of them.
#[allow(dead_code)]
#[path = "../../src/wire/dns.rs"]
mod dns;
mod internet;
#[allow(dead_code)]
#[path = "../../src/ssh/opening.rs"]
mod opening;
mod recovery;
#[path = "../../src/recorder/taps/scp_stream.rs"]
mod scp_stream;
#[allow(dead_code)]
#[path = "../../src/guest/sftp/packet.rs"]
mod sftp_packet;
#[allow(dead_code)]
#[path = "../../src/recorder/taps/sftp_stream.rs"]
mod sftp_stream;

/// What those modules know as `crate::wire`.
mod wire {
    pub use skep::wire::*;
    pub(crate) mod dns {
        pub use crate::dns::*;
    }
}

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
    Ok("frames") => frames,
    Ok("kexinit") => kexinit,
    Ok("scp") => scp,
    Ok("sftp-tap") => sftp_tap,
    Ok("sftp-server") => sftp_server,
    Ok("dns") => query,
    Ok("smtp") => internet::smtp,
    Ok("http") => internet::http,
    Ok("recovery") => recovery::recover,
    _ => panic!("FUZZ_TARGET must be frames, kexinit, scp, sftp-tap, sftp-server, dns, smtp, http or recovery"),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

/// Whatever is decoded comes back the same once it is encoded again.
fn frames(input: &[u8]) {
    fn check<T: serde::Serialize + serde::de::DeserializeOwned + PartialEq>(mut decoder: Decoder, input: &[u8]) {
        decoder.feed(input);
        while let Ok(Some(message)) = decoder.take::<T>() {
            let (mut frame, mut again) = (Vec::new(), Decoder::for_orders());
            wire::encode(&message, &mut frame).unwrap();
            again.feed(&frame);
            assert!(again.take().unwrap() == Some(message));
        }
    }
    let framed = [&(input.len() as u32).to_be_bytes(), input].concat();
    for stream in [input, &framed] {
        check::<Report>(Decoder::for_reports(), stream);
        check::<Order>(Decoder::for_orders(), stream);
    }
}

/// Further bytes never change a decision.
fn kexinit(input: &[u8]) {
    let (half, whole) = (opening::parse(&input[..input.len() / 2]), opening::parse(input));
    assert!(matches!(half, opening::Opening::Partial(_)) || half == whole);
}

/// Every byte comes out once, and a file has the size that was announced.
fn scp(input: &[u8]) {
    use scp_stream::Piece;
    scp_stream::invocation(input);
    let (mut stream, mut seen, mut content) = (scp_stream::ScpStream::default(), Vec::new(), 0);
    for mut data in input.split_inclusive(|byte| byte % 16 == 3) {
        if data.starts_with(&[0xfe]) {
            stream.refused();
        }
        while let Some(piece) = stream.next(&mut data) {
            let (Piece::Control(bytes) | Piece::Content(bytes) | Piece::Garbage(bytes)) = piece;
            seen.extend_from_slice(bytes);
            content += if matches!(piece, Piece::Content(_)) { bytes.len() as u64 } else { 0 };
            if let Some(header) = stream.take_finished() {
                assert_eq!(std::mem::take(&mut content), header.size);
            }
        }
    }
    stream.take_unfinished();
    assert_eq!(seen, input);
}

/// Every byte comes out once, a packet at a time, and no more than a packet is ever held.
fn sftp_tap(input: &[u8]) {
    let (mut packets, mut seen) = (sftp_stream::Packets::default(), Vec::new());
    for data in input.split_inclusive(|byte| byte % 16 == 3) {
        packets.feed(data);
        while let Some((raw, packet)) = packets.next() {
            seen.extend_from_slice(&raw);
            let Some(mut packet) = packet else { continue };
            assert_eq!((packet.kind, &packet.id.to_be_bytes()[..]), (raw[4], &raw[5..9]));
            let name = packet.name().unwrap_or_default();
            let data = match packet.kind {
                sftp_stream::kind::WRITE => packet.u64().and_then(|_| packet.string()),
                sftp_stream::kind::OPEN => packet.u32().and_then(|_| packet.permissions()).and(None),
                _ => packet.permissions().and(None),
            };
            assert!(9 + name.len() + data.unwrap_or_default().len() <= raw.len());
        }
        assert!(packets.rest().len() < 4 + sftp_stream::PACKET_LIMIT);
    }
    assert_eq!([&seen, packets.rest()].concat(), input);
}

/// The box's server reads fields in any order, here one that the packet's id chooses, and each is the next bytes of
/// the packet. What it then does with files is left out, since that would happen on this machine.
fn sftp_server(mut input: &[u8]) {
    let mut packet = Vec::new();
    while sftp_packet::read(&mut input, &mut packet).unwrap_or(false) {
        assert!(packet.len() <= sftp_packet::MAX_PACKET);
        let mut fields = sftp_packet::Fields(&packet);
        let (Ok(_), Ok(id)) = (fields.u8(), fields.u32()) else { continue };
        for choice in id.to_be_bytes() {
            let before = fields.0;
            let encoded = match choice % 4 {
                0 => fields.u32().map(|number| number.to_be_bytes().to_vec()),
                1 => fields.u64().map(|number| number.to_be_bytes().to_vec()),
                2 => fields.string().map(|string| [&(string.len() as u32).to_be_bytes(), string].concat()),
                _ => fields.attributes().map(|_| before[..before.len() - fields.0.len()].to_vec()),
            };
            assert!(encoded.map_or(before.ends_with(fields.0), |encoded| [&encoded, fields.0].concat() == before));
        }
    }
}

/// A reply is little longer than its query, and is never itself answered.
fn query(input: &[u8]) {
    let Some(query) = dns::Query::parse(input) else { return };
    for reply in [query.denial(), query.answer(1)] {
        assert!(query.name.len() <= 255 && reply.len() <= input.len() + 16 && dns::Query::parse(&reply).is_none());
    }
}
