//! Reads the sender's side of scp's old protocol, and the command that starts it.

const LINE_LIMIT: usize = 8192;
const DEPTH_LIMIT: usize = 64;
/// The most that the names of the entered directories come to: the longest path that Linux takes.
const PATH_LIMIT: usize = 4096;

#[derive(Debug, PartialEq)]
pub(crate) struct Invocation {
    /// `-t`: the visitor sends. Otherwise `-f`: the box does.
    pub upload: bool,
    pub path: Vec<u8>,
}

/// Recognises `scp FLAGS PATH` and nothing more: with any other shell syntax it is a command like any other.
pub(crate) fn invocation(command: &[u8]) -> Option<Invocation> {
    let (mut words, mut quote, mut bytes) = (vec![Vec::new()], None, command.iter().copied());
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (None, b' ') => words.push(Vec::new()),
            (None, b'\'' | b'"') => quote = Some(byte),
            (Some(opening), _) if opening == byte => quote = None,
            (None, b'\\') => words.last_mut()?.push(bytes.next()?),
            (None, b';' | b'&' | b'|' | b'<' | b'>' | b'(' | b'\n') | (None | Some(b'"'), b'$' | b'`') => return None,
            _ => words.last_mut()?.push(byte),
        }
    }
    words.retain(|word| !word.is_empty());
    let [program, flags @ .., path] = words.as_slice() else { return None };
    let has = |letter| flags.iter().any(|flag| flag.contains(&letter));
    let is_scp = program == b"scp" || program.ends_with(b"/scp");
    (is_scp && flags.iter().all(|flag| flag.starts_with(b"-")) && has(b't') != has(b'f'))
        .then(|| Invocation { upload: has(b't'), path: path.clone() })
}

#[derive(Debug, PartialEq)]
pub(crate) enum Piece<'a> {
    /// Protocol bytes.
    Control(&'a [u8]),
    Content(&'a [u8]),
    /// Not the protocol. All that follows is this too.
    Garbage(&'a [u8]),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Header {
    /// The directories that were entered, then the file's own name.
    pub names: Vec<Vec<u8>>,
    pub mode: u32,
    pub size: u64,
}

#[derive(Default)]
pub(crate) struct ScpStream {
    line: Vec<u8>,
    directories: Vec<Vec<u8>>,
    /// The file that is being sent, and how much of it is still to come.
    file: Option<(Header, u64)>,
    /// The last message entered a directory.
    entered: bool,
    lost: bool,
}

impl ScpStream {
    /// Takes the next piece off the front of `data`. Call [`ScpStream::take_finished`] after each.
    pub fn next<'a>(&mut self, data: &mut &'a [u8]) -> Option<Piece<'a>> {
        let first = *data.first()?;
        if self.lost {
            return Some(Piece::Garbage(std::mem::take(data)));
        }
        if let Some((_, left)) = &mut self.file {
            let content = data.split_off(..(*left).min(data.len() as u64) as usize)?;
            *left -= content.len() as u64;
            return Some(Piece::Content(content));
        }
        if self.line.is_empty() && first == 0 {
            return data.split_off(..1).map(Piece::Control);
        }
        let part = data.split_off(..memchr::memchr(b'\n', data).map_or(data.len(), |end| end + 1))?;
        self.line.extend_from_slice(part);
        if part.ends_with(b"\n") {
            let line = std::mem::take(&mut self.line);
            self.lost = line.len() > LINE_LIMIT || self.message(line.trim_ascii_end()).is_none();
        }
        self.lost |= self.line.len() > LINE_LIMIT;
        Some(if self.lost { Piece::Garbage(part) } else { Piece::Control(part) })
    }

    /// The file whose last byte has just come.
    pub fn take_finished(&mut self) -> Option<Header> {
        self.file.take_if(|(_, left)| *left == 0).map(|(header, _)| header)
    }

    /// The file that is under way.
    pub fn take_unfinished(&mut self) -> Option<Header> {
        self.file.take().map(|(header, _)| header)
    }

    /// The receiver refused the last message, so the sender skips that file or directory.
    pub fn refused(&mut self) {
        if self.file.take_if(|(header, left)| header.size == *left).is_none() && std::mem::take(&mut self.entered) {
            self.directories.pop();
        }
    }

    fn message(&mut self, line: &[u8]) -> Option<()> {
        let (kind, rest) = line.split_first()?;
        self.entered = *kind == b'D';
        match kind {
            b'T' | 1 | 2 => {}
            b'E' => drop(self.directories.pop()),
            b'C' | b'D' => {
                let mut fields = rest.splitn(3, |byte| *byte == b' ');
                let mode = u32::from_str_radix(std::str::from_utf8(fields.next()?).ok()?, 8).ok()?;
                let size = std::str::from_utf8(fields.next()?).ok()?.parse().ok()?;
                let name = fields.next().filter(|_| self.directories.len() < DEPTH_LIMIT)?.to_vec();
                if self.entered && self.directories.iter().map(Vec::len).sum::<usize>() + name.len() > PATH_LIMIT {
                    return None;
                } else if self.entered {
                    self.directories.push(name);
                } else {
                    let names = self.directories.iter().cloned().chain([name]).collect();
                    self.file = Some((Header { names, mode, size }, size));
                }
            }
            _ => return None,
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// Each file with its content, and how many bytes came out in all.
    fn read(stream: &[u8], step: usize) -> (Vec<(Header, Vec<u8>)>, usize) {
        let (mut parser, mut files, mut content, mut seen) = (ScpStream::default(), Vec::new(), Vec::new(), 0);
        for mut data in stream.chunks(step) {
            while let Some(piece) = parser.next(&mut data) {
                let (Piece::Control(bytes) | Piece::Content(bytes) | Piece::Garbage(bytes)) = piece;
                seen += bytes.len();
                if matches!(piece, Piece::Content(_)) {
                    content.extend_from_slice(bytes);
                }
                files.extend(parser.take_finished().map(|header| (header, std::mem::take(&mut content))));
            }
        }
        (files, seen)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn files_come_out_whole_however_the_stream_is_split(contents in vec(vec(any::<u8>(), 0..40), 1..4), step in 1usize..50) {
            let (mut stream, mut expected) = (b"D0755 0 a dir\n".to_vec(), Vec::new());
            for content in contents {
                stream.extend([format!("T1 0 1 0\nC0640 {} f\n", content.len()).as_bytes(), &content, b"\0"].concat());
                let names = vec![b"a dir".to_vec(), b"f".to_vec()];
                expected.push((Header { names, mode: 0o640, size: content.len() as u64 }, content));
            }
            prop_assert_eq!(read(&stream, step).0, expected);
        }

        #[test]
        fn every_byte_of_any_stream_is_accounted_for(stream in "([CDET]0[0-9]{0,3} [0-9]{1,2} .?\n|.|\n|\0){0,20}", step in 1usize..50) {
            prop_assert_eq!(read(stream.as_bytes(), step).1, stream.len());
        }
    }

    #[test]
    fn directories_that_no_path_could_name_are_not_the_protocol() {
        let stream = |depth| format!("D0755 0 {}\n", "d".repeat(1500)).repeat(depth) + "C0644 1 f\nx\0";
        assert_eq!([2, 3].map(|depth| read(stream(depth).as_bytes(), 50).0.len()), [1, 0]);
    }

    #[test]
    fn only_a_bare_scp_is_taken_for_a_transfer() {
        let expected = Invocation { upload: true, path: b"/tmp/a b".to_vec() };
        assert_eq!(invocation(b"scp -v -rt -- '/tmp/a b'"), Some(expected));
        for command in ["scp -t /tmp; sh", "scp -t $(sh)", "scp a b", "sh -t x", "scp -t"] {
            assert_eq!(invocation(command.as_bytes()), None, "{command}");
        }
    }
}
