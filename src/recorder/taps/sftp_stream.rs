//! Reads as much of SFTP as it takes to follow files: the framing, and the fields that say what goes where.

use bytes::{Buf, Bytes, BytesMut};

/// OpenSSH's own limit, with room for the headers.
pub(crate) const PACKET_LIMIT: usize = 257 * 1024;
const PATH_LIMIT: usize = 4096;

/// The types of packets.
pub(crate) mod kind {
    pub const INIT: u8 = 1;
    pub const VERSION: u8 = 2;
    pub const OPEN: u8 = 3;
    pub const CLOSE: u8 = 4;
    pub const READ: u8 = 5;
    pub const WRITE: u8 = 6;
    pub const LSTAT: u8 = 7;
    pub const SETSTAT: u8 = 9;
    pub const FSETSTAT: u8 = 10;
    pub const OPENDIR: u8 = 11;
    pub const REMOVE: u8 = 13;
    pub const MKDIR: u8 = 14;
    pub const RMDIR: u8 = 15;
    pub const REALPATH: u8 = 16;
    pub const STAT: u8 = 17;
    pub const RENAME: u8 = 18;
    pub const STATUS: u8 = 101;
    pub const HANDLE: u8 = 102;
    pub const DATA: u8 = 103;
    pub const NAME: u8 = 104;
    pub const ATTRIBUTES: u8 = 105;
}

/// The flags of an open.
pub(crate) mod flag {
    pub const WRITE: u32 = 0x02;
    pub const APPEND: u32 = 0x04;
    pub const CREATE: u32 = 0x08;
}

/// Cuts one direction of a channel into packets.
#[derive(Default)]
pub(crate) struct Packets {
    buffer: BytesMut,
    /// The framing broke. From then on, whatever comes is handed out as it is.
    lost: bool,
}

impl Packets {
    pub fn feed(&mut self, data: &[u8]) {
        self.buffer.extend_from_slice(data);
    }

    /// The next packet as it came, with its length in front, and its fields if it has any.
    pub fn next(&mut self) -> Option<(Bytes, Option<Packet>)> {
        let length = self.buffer.first_chunk().map(|length| u32::from_be_bytes(*length) as usize);
        self.lost |= length > Some(PACKET_LIMIT);
        let length = if self.lost { self.buffer.len() } else { length? + 4 };
        let raw = (1..=self.buffer.len()).contains(&length).then(|| self.buffer.split_to(length).freeze())?;
        let packet = if self.lost { None } else { Packet::parse(raw.slice(4..)) };
        Some((raw, packet))
    }

    /// The start of a packet that never ended.
    pub fn rest(&self) -> &[u8] {
        &self.buffer
    }
}

/// Each method takes the next field.
pub(crate) struct Packet {
    pub kind: u8,
    pub id: u32,
    fields: Bytes,
}

impl Packet {
    fn parse(mut fields: Bytes) -> Option<Self> {
        Some(Self { kind: fields.try_get_u8().ok()?, id: fields.try_get_u32().ok()?, fields })
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.fields.try_get_u32().ok()
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.fields.try_get_u64().ok()
    }

    pub fn string(&mut self) -> Option<Bytes> {
        let length = self.u32()? as usize;
        (length <= self.fields.len()).then(|| self.fields.split_to(length))
    }

    /// A path or a handle. It is a copy, so that keeping it does not keep the whole buffer.
    pub fn name(&mut self) -> Option<Bytes> {
        self.string().filter(|name| name.len() <= PATH_LIMIT).map(|name| Bytes::copy_from_slice(&name))
    }

    /// From a set of attributes, in which the size and the owners come first if they are there.
    pub fn permissions(&mut self) -> Option<u32> {
        let present = self.u32().filter(|present| present & 4 != 0)?;
        for _ in 0..(present & 3).count_ones() {
            self.u64()?;
        }
        self.u32()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_byte_comes_out_once_however_the_stream_is_split(
            bodies in vec(vec(any::<u8>(), 0..20), 0..5), garbage in vec(any::<u8>(), 0..9), step in 1usize..30,
        ) {
            let framed = bodies.iter().flat_map(|body| [&(body.len() as u32).to_be_bytes(), &body[..]].concat());
            let stream: Vec<_> = framed.chain(garbage).collect();
            let (mut packets, mut seen, mut kinds) = (Packets::default(), Vec::new(), Vec::new());
            for piece in stream.chunks(step) {
                packets.feed(piece);
                while let Some((raw, packet)) = packets.next() {
                    seen.extend(raw);
                    kinds.push(packet.map(|packet| packet.kind));
                }
            }
            prop_assert_eq!([&seen, packets.rest()].concat(), stream);
            let expected: Vec<_> = bodies.iter().map(|body| (body.len() >= 5).then(|| body[0])).collect();
            prop_assert_eq!(&kinds[..bodies.len()], expected);
        }
    }
}
