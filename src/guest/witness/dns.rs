//! The pod's resolver, which notes each name and says that it does not exist.

use std::io;
use std::net::UdpSocket;

use crate::wire::layout;

/// Asks for the root's name servers, which any resolver answers somehow.
pub const ROOT_QUERY: &[u8] = b"\x5a\x17\x01\x00\x00\x01\0\0\0\0\0\0\0\0\x02\0\x01";
const MAX_NAME: usize = 255;
/// The most queries answered before the recorder sees to other things.
const BATCH: usize = 64;

pub struct Resolver(pub UdpSocket);

impl Resolver {
    pub fn bind() -> io::Result<Self> {
        let socket = UdpSocket::bind((layout::RESOLVER, 53))?;
        socket.set_nonblocking(true)?;
        Ok(Self(socket))
    }

    /// Answers the queries that wait, each once `note` has had its name.
    pub fn serve(&self, mut note: impl FnMut(Vec<u8>)) {
        let mut packet = [0; 512];
        for _ in 0..BATCH {
            let Ok((length, asker)) = self.0.recv_from(&mut packet) else { return };
            if let Some((name, reply)) = packet.get(..length).and_then(deny) {
                note(name);
                let _ = self.0.send_to(&reply, asker);
            }
        }
    }
}

/// The name that a query asks for, and the reply. `None` for what is no query.
pub(super) fn deny(packet: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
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
    // A response with the query's opcode and recursion bit, recursion available, and NXDOMAIN.
    let header = [id_high, id_low, 0x80 | flags & 0x79, 0x83, 0, 1, 0, 0, 0, 0, 0, 0];
    let reply = [&header, question.get(..name_length + 4)?].concat();
    Some((if labels.is_empty() { b".".to_vec() } else { labels.join(&b'.') }, reply))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_probes_query_is_well_formed() {
        assert_eq!(deny(ROOT_QUERY).unwrap().0, b".");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_name_is_read_exactly_and_denied(id: [u8; 2], labels in vec(vec(any::<u8>(), 1..64), 1..4), cut in 1usize..19) {
            let mut query = [&id[..], b"\x01\0\0\x01\0\0\0\0\0\0"].concat();
            labels.iter().for_each(|label| query.extend([&[label.len() as u8], &label[..]].concat()));
            query.extend(b"\0\0\x01\0\x01");
            let (name, reply) = deny(&[&query[..], b"options"].concat()).unwrap();
            prop_assert_eq!(name, labels.join(&b'.'));
            prop_assert_eq!((&reply[..2], reply[3] & 15, &reply[12..]), (&id[..], 3, &query[12..]));
            prop_assert!(deny(&reply).is_none(), "a reply is never answered");
            prop_assert!(deny(&query[..query.len() - cut]).is_none());
        }

        #[test]
        fn garbage_gets_no_more_than_it_sent(body in vec(prop_oneof![0u8..6, any::<u8>()], 0..500)) {
            let packet = [&ROOT_QUERY[..12], &body].concat();
            if let Some((name, reply)) = deny(&packet) {
                prop_assert!(name.len() <= MAX_NAME && reply.len() <= packet.len());
            }
        }
    }
}
