//! DNS as a box meets it: a query's name, and the reply that denies it or gives it a made-up address.

use std::net::Ipv4Addr;

pub const PORT: u16 = 53;
const MAX_NAME: usize = 255;
/// Room for what resolvers put behind a question: EDNS, with a cookie.
const OPTIONS: usize = 64;
/// 198.18.0.0/15, which is set aside for tests and leads nowhere.
const RANGE: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);
const HOST_BITS: u32 = 17;
const A: u16 = 1;
const MX: u16 = 15;
const AAAA: u16 = 28;
const NO_SUCH_NAME: u8 = 3;
/// Stands for the question's name.
const POINTER: [u8; 2] = [0xc0, 12];

pub struct Query<'a> {
    pub packet: &'a [u8],
    pub name: Vec<u8>,
    id: [u8; 2],
    flags: u8,
    kind: u16,
    question: &'a [u8],
}

impl<'a> Query<'a> {
    /// `None` for what is no query.
    pub fn parse(packet: &'a [u8]) -> Option<Self> {
        let (&[id_high, id_low, flags, _, count_high, count_low, ..], question) = packet.split_first_chunk::<12>()?;
        if flags & 0x80 != 0 || [count_high, count_low] == [0, 0] {
            return None;
        }
        let (mut labels, mut rest) = (Vec::new(), question);
        // A first question has nothing to point back at, so a length over 63 is malformed.
        while let length @ 1.. = *rest.split_off_first().filter(|&&length| length < 64)? {
            labels.push(rest.split_off(..usize::from(length))?);
        }
        let name_length = Some(question.len() - rest.len()).filter(|&length| length <= MAX_NAME)?;
        Some(Self {
            packet,
            name: if labels.is_empty() { b".".to_vec() } else { labels.join(&b'.') },
            id: [id_high, id_low],
            flags,
            kind: u16::from_be_bytes(*rest.first_chunk()?),
            question: question.get(..name_length + 4)?,
        })
    }

    pub fn is_for_ipv6(&self) -> bool {
        self.kind == AAAA
    }

    /// What the record must say if the query holds more than a question and its options.
    pub fn loss(&self) -> Option<&'static str> {
        let behind = self.packet.len() - 12 - self.question.len();
        (behind > OPTIONS).then_some("a DNS query had over 64 bytes behind its question; only its name is kept")
    }

    pub fn denial(&self) -> Vec<u8> {
        self.reply(NO_SUCH_NAME, None)
    }

    /// Every name has one address, takes its own mail, and has no other record.
    pub fn answer(&self, seed: u64) -> Vec<u8> {
        let data = match self.kind {
            A => Some(address_of(&self.name, seed).octets().to_vec()),
            MX => Some([10u16.to_be_bytes(), POINTER].concat()),
            _ => None,
        };
        self.reply(0, data)
    }

    fn reply(&self, code: u8, data: Option<Vec<u8>>) -> Vec<u8> {
        // A response with the query's opcode and recursion bit, and with recursion available.
        let flags = [0x80 | self.flags & 0x79, 0x80 | code];
        let mut reply = [&self.id, &flags, &[0, 1, 0, data.is_some().into(), 0, 0, 0, 0][..], self.question].concat();
        if let Some(data) = data {
            let (class, seconds, length) = (1u16, 300u32, data.len() as u16);
            reply.extend([POINTER, self.kind.to_be_bytes(), class.to_be_bytes()].as_flattened());
            reply.extend([&seconds.to_be_bytes()[..], &length.to_be_bytes(), &data].concat());
        }
        reply
    }
}

/// The same for all pods of one Honeypot, and never one that looks like a network's or a broadcast's.
pub fn address_of(name: &[u8], seed: u64) -> Ipv4Addr {
    let digest =
        ring::digest::digest(&ring::digest::SHA256, &[&seed.to_be_bytes(), &*name.to_ascii_lowercase()].concat());
    let [high, middle, low] = digest.as_ref().first_chunk().copied().unwrap_or_default();
    Ipv4Addr::from_bits(RANGE.to_bits() | u32::from_be_bytes([0, high & 1, middle, 1 + low % 254]))
}

pub fn is_made_up(address: Ipv4Addr) -> bool {
    address.to_bits() >> HOST_BITS == RANGE.to_bits() >> HOST_BITS
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn query(id: [u8; 2], labels: &[Vec<u8>], kind: u16) -> Vec<u8> {
        let mut query = [&id[..], b"\x01\0\0\x01\0\0\0\0\0\0"].concat();
        labels.iter().for_each(|label| query.extend([&[label.len() as u8], &label[..]].concat()));
        [&query, &[0][..], &kind.to_be_bytes(), b"\0\x01"].concat()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_name_is_read_exactly_and_denied(id: [u8; 2], labels in vec(vec(any::<u8>(), 1..64), 1..4), cut in 1usize..19) {
            let query = query(id, &labels, A);
            let packet = [&query[..], b"options"].concat();
            let parsed = Query::parse(&packet).unwrap();
            let reply = parsed.denial();
            prop_assert_eq!(parsed.name, labels.join(&b'.'));
            prop_assert_eq!((&reply[..2], reply[3] & 15, &reply[12..]), (&id[..], 3, &query[12..]));
            prop_assert!(Query::parse(&reply).is_none(), "a reply is never answered");
            prop_assert!(Query::parse(&query[..query.len() - cut]).is_none());
        }

        #[test]
        fn any_name_has_one_address_in_the_range_however_it_is_spelled(name in "[a-z]{1,20}", seed: u64) {
            let reply = |name: &str, kind| Query::parse(&query([1, 2], &[name.into()], kind)).unwrap().answer(seed);
            let address = |name: &str| Ipv4Addr::from(*reply(name, A).last_chunk::<4>().unwrap());
            prop_assert_eq!(address(&name), address(&name.to_uppercase()));
            prop_assert!(matches!(address(&name).octets(), [198, 18 | 19, _, 1..=254]) && is_made_up(address(&name)));
            prop_assert_eq!((reply(&name, AAAA)[3] & 15, reply(&name, AAAA)[7]), (0, 0), "it exists, without IPv6");
        }

        #[test]
        fn garbage_gets_little_more_than_it_sent(body in vec(prop_oneof![0u8..6, any::<u8>()], 0..500)) {
            let packet = [&query([0, 0], &[], A)[..12], &body].concat();
            if let Some(query) = Query::parse(&packet) {
                prop_assert!(query.name.len() <= MAX_NAME && query.answer(0).len() <= packet.len() + 16);
            }
        }
    }
}
