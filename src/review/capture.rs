//! A captured file, made safe to read: as text, as hex, or as the strings in it.

use std::io::{Read, Seek};

use super::client::Client;
use super::describe;
use super::filetype::{HEAD_BYTES, Program};
use super::{Error, Result};
use crate::evidence::hash::is_sha256;
use crate::recorder::capture::{is_text, media_type};

/// The rest of a larger file is only to be had by fetching it.
pub(crate) const READ_BYTES: u64 = 64 << 20;
const SHORTEST_STRING: usize = 4;

pub(crate) struct Capture {
    pub sha256: String,
    pub size: u64,
    /// Up to [`READ_BYTES`].
    pub bytes: Vec<u8>,
}

impl Capture {
    /// The one whose hash starts so, checked against that hash.
    pub fn open(client: &Client, prefix: &str) -> Result<Self> {
        let sha256 = match client.view() {
            Some(view) if !is_sha256(prefix) => view.find_capture(prefix)?,
            _ => prefix.into(),
        };
        let (mut copy, mut bytes) = (checked(client, &sha256)?, Vec::new());
        copy.by_ref().take(READ_BYTES).read_to_end(&mut bytes)?;
        Ok(Self { sha256, size: copy.metadata()?.len(), bytes })
    }

    fn head(&self) -> &[u8] {
        self.bytes.get(..HEAD_BYTES as usize).unwrap_or(&self.bytes)
    }

    /// A script with a binary at its end is text too.
    pub fn is_text(&self) -> bool {
        self.bytes.starts_with(b"#!") || is_text(self.head())
    }

    pub fn file_type(&self) -> &'static str {
        media_type(self.head())
    }

    pub fn program(&self) -> Option<Program> {
        Program::of(self.head())
    }

    /// Lines of at most `length` bytes from `offset` on, and where the next such part starts.
    pub fn text(&self, offset: usize, length: usize) -> (Vec<String>, usize) {
        let mut part = self.part(offset, length);
        if offset + part.len() < self.bytes.len() {
            part = memchr::memrchr(b'\n', part).and_then(|end| part.get(..=end)).unwrap_or(part);
        }
        (describe::lines(part), offset + part.len())
    }

    /// The same, in the manner of `xxd`.
    pub fn hex(&self, offset: usize, length: usize) -> (Vec<String>, usize) {
        let part = self.part(offset, length);
        let line = |(row, bytes): (usize, &[u8])| {
            let digits = bytes.chunks(2).map(hex::encode).collect::<Vec<_>>().join(" ");
            let letters: String =
                bytes.iter().map(|byte| if is_printable(byte) { char::from(*byte) } else { '.' }).collect();
            format!("{:08x}: {digits:39}  {letters}", offset + row * 16)
        };
        (part.chunks(16).enumerate().map(line).collect(), offset + part.len())
    }

    /// The same, for the runs of printable ASCII. It passes over any number of other bytes.
    pub fn strings(&self, offset: usize, length: usize) -> (Vec<String>, usize) {
        let (mut found, mut end, mut room) = (Vec::new(), offset, length);
        for run in self.part(offset, usize::MAX).chunk_by(|one, next| is_printable(one) == is_printable(next)) {
            let is_string = run.len() >= SHORTEST_STRING && run.first().is_some_and(is_printable);
            if is_string && run.len() > room && !found.is_empty() {
                break;
            }
            let run = if is_string { run.get(..room).unwrap_or(run) } else { run };
            end += run.len();
            if is_string {
                found.push(String::from_utf8_lossy(run).into_owned());
                room -= run.len();
                if room == 0 {
                    break;
                }
            }
        }
        (found, end)
    }

    fn part(&self, offset: usize, length: usize) -> &[u8] {
        let rest = self.bytes.get(offset..).unwrap_or_default();
        rest.get(..length).unwrap_or(rest)
    }
}

/// A copy that has no name on the disk, at its start.
pub(super) fn checked(client: &Client, sha256: &str) -> Result<std::fs::File> {
    if !is_sha256(sha256) {
        return Err(Error::Invalid("a captured file is named by its SHA-256".into()));
    }
    let mut copy = tempfile::tempfile()?;
    if !client.capture(sha256, &copy)? {
        return Err(Error::Remote("the stored file does not have that hash: run skep verify".into()));
    }
    copy.rewind()?;
    Ok(copy)
}

fn is_printable(byte: &u8) -> bool {
    (b' '..=b'~').contains(byte)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    type Way = fn(&Capture, usize, usize) -> (Vec<String>, usize);

    fn capture(bytes: &[u8]) -> Capture {
        Capture { sha256: String::new(), size: bytes.len() as u64, bytes: bytes.into() }
    }

    fn all(capture: &Capture, way: Way, length: usize) -> Vec<String> {
        let (mut lines, mut offset) = (Vec::new(), 0);
        while offset < capture.bytes.len() {
            let (more, next) = way(capture, offset, length);
            assert!(next > offset);
            (lines, offset) = ([lines, more].concat(), next);
        }
        lines
    }

    #[test]
    fn a_binary_gives_its_bytes_and_its_strings() {
        let file = capture(b"\x7fELF\0\0ab\0http://c2.test/\xff");
        assert_eq!(file.hex(16, 16).0, ["00000010: 6332 2e74 6573 742f ff                   c2.test/."]);
        assert_eq!(all(&file, Capture::strings, 99), ["http://c2.test/"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn parts_add_up_to_the_whole_and_hold_no_control(bytes in prop::collection::vec(any::<u8>(), 0..300), rows in 1..5usize) {
            let file = capture(&bytes);
            prop_assert_eq!(all(&file, Capture::hex, rows * 16), file.hex(0, usize::MAX).0);
            prop_assert_eq!(all(&file, Capture::strings, rows * 300), file.strings(0, usize::MAX).0);
            for way in [Capture::text as Way, Capture::hex, Capture::strings] {
                prop_assert!(!all(&file, way, rows * 4).concat().replace('\t', "").contains(char::is_control));
            }
        }
    }
}
