//! Has the record say when a client's TLS held bytes that rustls never gave out.

use std::io;
use std::sync::Arc;

use tokio_util::io::InspectReader;

use super::allowance::Allowance;
use super::call::Io;

const LOST: &str = "a client refused or broke TLS; what it sent with that is not kept decrypted";

/// rustls keeps to itself what it has read along with a fault, even what it has decrypted.
pub(super) fn note_fault(allowance: &Allowance, error: &io::Error) {
    if error.kind() == io::ErrorKind::InvalidData {
        allowance.refuse(LOST);
    }
}

/// Goes under rustls, whose error is the same for a close within a record and for the common one without notice.
pub(super) fn watch<T: Io>(allowance: Arc<Allowance>, client: T) -> impl Io {
    let mut watch = Watch { allowance, position: Position::default() };
    InspectReader::new(client, move |data| watch.see(data))
}

struct Watch {
    allowance: Arc<Allowance>,
    position: Position,
}

impl Watch {
    fn see(&mut self, data: &[u8]) {
        self.position.pass(data);
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if !self.position.is_between_records() {
            self.allowance.refuse(LOST);
        }
    }
}

/// Where a stream of records stands.
#[derive(Default)]
struct Position {
    /// As much of a header as has come: type, version and length.
    header: Vec<u8>,
    /// What is still to come of a record's content.
    left: usize,
}

impl Position {
    fn pass(&mut self, mut data: &[u8]) {
        loop {
            let content = self.left.min(data.len());
            (self.left, data) = (self.left - content, data.split_at(content).1);
            let Some(&byte) = data.split_off_first() else { return };
            self.header.push(byte);
            if let [_, _, _, high, low] = *self.header {
                self.left = u16::from_be_bytes([high, low]).into();
                self.header.clear();
            }
        }
    }

    fn is_between_records(&self) -> bool {
        self.left == 0 && self.header.is_empty()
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
        fn the_ends_of_records_are_found_however_the_stream_is_cut(lengths in vec(0u16..600, 1..5), piece in 1usize..40) {
            let (mut stream, mut ends) = (Vec::new(), Vec::new());
            for length in lengths {
                stream.extend([&[23, 3, 3][..], &length.to_be_bytes(), &vec![1; length.into()]].concat());
                ends.push(stream.len());
            }
            let (mut position, mut passed) = (Position::default(), 0);
            for data in stream.chunks(piece) {
                position.pass(data);
                passed += data.len();
                prop_assert_eq!(position.is_between_records(), ends.contains(&passed));
            }
        }
    }
}
