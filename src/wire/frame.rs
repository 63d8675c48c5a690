//! Frames: a big-endian 32-bit length, then one message in postcard's encoding.

use bytes::{Buf, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

const HEADER: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("a frame of {size} bytes is over the limit of {limit}")]
    TooLong { size: usize, limit: usize },
    #[error("a frame is malformed: {0}")]
    Malformed(#[from] postcard::Error),
}

/// Appends one frame to `out`.
pub fn encode(message: &impl Serialize, out: &mut Vec<u8>) -> Result<(), FrameError> {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER]);
    if let Err(error) = postcard::to_io(message, &mut *out) {
        out.truncate(start);
        return Err(error.into());
    }
    let length = (out.len() - start - HEADER) as u32;
    if let Some(header) = out.get_mut(start..start + HEADER) {
        header.copy_from_slice(&length.to_be_bytes());
    }
    Ok(())
}

/// Cuts a byte stream into messages. After an error the stream is out of step, and must be dropped.
pub struct Decoder {
    buffer: BytesMut,
    limit: usize,
}

impl Decoder {
    /// For what a pod sends.
    pub fn for_reports() -> Self {
        Self { buffer: BytesMut::new(), limit: 256 * 1024 }
    }

    /// For what a listener sends, where one frame holds all the bait.
    pub fn for_orders() -> Self {
        Self { buffer: BytesMut::new(), limit: 4 * 1024 * 1024 }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// The next message, if all of it has been fed.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<Option<T>, FrameError> {
        self.take_counted(&mut 0)
    }

    /// The same, and adds the length of its frame to `count`.
    pub(crate) fn take_counted<T: DeserializeOwned>(&mut self, count: &mut u64) -> Result<Option<T>, FrameError> {
        let Some((header, rest)) = self.buffer.split_first_chunk::<HEADER>() else { return Ok(None) };
        let size = u32::from_be_bytes(*header) as usize;
        if size > self.limit {
            return Err(FrameError::TooLong { size, limit: self.limit });
        }
        let Some(body) = rest.get(..size) else { return Ok(None) };
        let message = postcard::from_bytes(body)?;
        self.buffer.advance(HEADER + size);
        *count += (HEADER + size) as u64;
        Ok(Some(message))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::wire::{Report, Stream};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn messages_survive_any_split(pieces in vec(vec(any::<u8>(), 0..300), 0..8), step in 1usize..64) {
            let sent: Vec<_> = pieces
                .into_iter()
                .map(|data| Report::Output { channel: 1, stream: Stream::Stdout, data: data.into() })
                .collect();
            let mut stream = Vec::new();
            sent.iter().for_each(|report| encode(report, &mut stream).unwrap());
            let (mut decoder, mut received) = (Decoder::for_reports(), Vec::new());
            for piece in stream.chunks(step) {
                decoder.feed(piece);
                while let Some(report) = decoder.take::<Report>().unwrap() {
                    received.push(report);
                }
            }
            prop_assert_eq!(received, sent);
        }

        #[test]
        fn a_whole_frame_of_garbage_is_never_waited_for(body in vec(any::<u8>(), 0..64)) {
            let mut decoder = Decoder::for_reports();
            decoder.feed(&(body.len() as u32).to_be_bytes());
            decoder.feed(&body);
            prop_assert!(!matches!(decoder.take::<Report>(), Ok(None)));
        }
    }

    #[test]
    fn an_oversized_frame_is_refused_by_its_header() {
        let mut decoder = Decoder::for_reports();
        decoder.feed(b"OCI runtime exec failed");
        assert!(matches!(decoder.take::<Report>(), Err(FrameError::TooLong { .. })));
    }
}
