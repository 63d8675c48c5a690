//! Keeps the text of output that is partly binary. Spelled out, the rest would fill screens and say nothing.

use std::ops::Range;

use crate::review::describe;

/// This many bytes of text in a row end a stretch of binary.
const TEXT_RUN: usize = 10;
/// A shorter stretch is kept.
const LEAST: usize = 32;

/// The bytes, with a line that gives its size in place of each long stretch of binary.
pub fn abridged(bytes: &[u8]) -> Vec<u8> {
    let (mut text, mut done) = (Vec::new(), 0);
    for stretch in stretches(bytes) {
        text.extend(bytes.get(done..stretch.start).unwrap_or_default());
        let start = if text.last().is_none_or(|byte| *byte == b'\n') { "" } else { "\r\n" };
        text.extend(format!("{start}[{} of binary data]\r\n", describe::size(stretch.len() as u64)).bytes());
        done = stretch.end;
    }
    text.extend(bytes.get(done..).unwrap_or_default());
    text
}

/// Those bytes as lines that are safe on a terminal.
pub fn lines(bytes: &[u8]) -> Vec<String> {
    describe::lines(&abridged(bytes))
}

fn stretches(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    struct Stretch {
        range: Range<usize>,
        odd: usize,
        has_control: bool,
    }
    let (mut all, mut at) = (Vec::<Stretch>::new(), 0);
    for chunk in bytes.utf8_chunks() {
        let valid = chunk.valid().bytes().map(|byte| (is_stray_control(byte), is_stray_control(byte)));
        for (is_odd, is_control) in valid.chain(chunk.invalid().iter().map(|_| (true, false))) {
            match all.last_mut().filter(|last| at - last.range.end < TEXT_RUN) {
                _ if !is_odd => {}
                Some(last) => {
                    (last.range.end, last.odd) = (at + 1, last.odd + 1);
                    last.has_control |= is_control;
                }
                None => {
                    all.pop_if(|last| last.range.len() < LEAST);
                    all.push(Stretch { range: at..at + 1, odd: 1, has_control: is_control });
                }
            }
            at += 1;
        }
    }
    // Text in another encoding has no controls, and names with a NUL between them have few.
    let is_binary = |it: &Stretch| it.range.len() >= LEAST && it.has_control && 3 * it.odd > it.range.len();
    all.into_iter().filter(is_binary).map(|stretch| stretch.range)
}

/// One that no program sends to a terminal on purpose.
fn is_stray_control(byte: u8) -> bool {
    matches!(byte, 0..=6 | 0x10..=0x1a | 0x1c..=0x1f | 0x7f)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_around_and_between_binary_is_kept() {
        let binary = b"\0\xff\x01a\n\x1b]\x02".repeat(128);
        let bytes = [&b"before"[..], &binary, b"uid=0(root)\n", &binary, b"after\n"].concat();
        let note = "[1.00 KiB of binary data]";
        assert_eq!(lines(&bytes), ["before", note, "uid=0(root)", note, "after"]);
    }

    #[test]
    fn a_few_odd_bytes_names_with_nuls_and_other_encodings_are_kept() {
        for bytes in
            [[&b"text ".repeat(200)[..], b"\0\xff\xfe"].concat(), b"./name\0".repeat(200), b"\xc4\xe3\xba".repeat(200)]
        {
            assert_eq!(abridged(&bytes), bytes);
        }
    }
}
