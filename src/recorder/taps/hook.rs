//! The hook through which bash reports each line that it runs, and the marks that it prints to do so.
//!
//! Marks travel in the terminal's own output, which keeps them in order with it, and are taken out before the
//! visitor sees anything. They are a visitor's to forge or disable: the keystrokes and the witness are not.

use memchr::memmem;

use crate::random_id;
use crate::wire::Raw;

/// An unfinished mark that grows past this is output after all.
const MARK_LIMIT: usize = 128 * 1024;
const SEPARATOR: u8 = 0x1f;

/// Read once by a login shell, of any kind.
///
/// The hook lives in an element of `PROMPT_COMMAND` that `echo` does not print. Each prompt sets the rest up, and a trap
/// takes it down again before the line's first command. `PS0` goes only for a line that could see it, since the further
/// lines of a paste get no prompt. For a bare `set`, a function stands in that leaves the element out.
/// `history -a /dev/null` keeps the history from being saved, or every visit would change a file.
const PREAMBLE: &str = include_str!("hook.sh");
/// A login bash has no option to read a further file, but runs this before its first prompt.
const BOOTSTRAP: &str = r#"IFS= read -rd '' __rc 2>/dev/null <&9; eval "$__rc""#;

#[derive(Debug, PartialEq)]
pub(crate) struct Mark {
    /// The exit code of the command before.
    pub status: Option<u8>,
    pub cwd: Vec<u8>,
    pub kind: MarkKind,
}

#[derive(Debug, PartialEq)]
pub(crate) enum MarkKind {
    /// A prompt follows. The next line that enters the history will have this number.
    Prompt { next_number: u64 },
    /// A command starts. This is the newest entry of the history, which may be an earlier line.
    Command { entry: Option<(u64, Vec<u8>)> },
}

#[derive(Debug, PartialEq)]
pub(crate) enum Piece {
    Output(Vec<u8>),
    Mark(Mark),
}

pub(crate) struct Hook {
    nonce: String,
    opening: Vec<u8>,
    closing: Vec<u8>,
    held: Vec<u8>,
}

impl Hook {
    pub fn new() -> Self {
        let nonce = random_id(6);
        Self {
            opening: format!("\x1b]7;{nonce}").into(),
            closing: format!("{nonce}\x07").into(),
            nonce,
            held: Vec::new(),
        }
    }

    pub fn nonce(&self) -> &str {
        &self.nonce
    }

    pub fn preamble(&self) -> Raw {
        PREAMBLE.replace("NONCE", &self.nonce).into()
    }

    /// What makes a login shell read the preamble.
    pub fn environment(in_terminal: bool) -> Vec<(Raw, Raw)> {
        let variables: &[_] = match in_terminal {
            true => &[("PROMPT_COMMAND", BOOTSTRAP), ("ENV", "/dev/fd/9")],
            false => &[("BASH_ENV", "/dev/fd/9")],
        };
        variables.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect()
    }

    pub fn feed(&mut self, output: &[u8]) {
        self.held.extend_from_slice(output);
    }

    pub fn next(&mut self) -> Option<Piece> {
        let may_open = |start: &usize| self.held.get(*start..).is_some_and(|rest| self.opening.starts_with(rest));
        let tail = self.held.len().saturating_sub(self.opening.len())..self.held.len();
        let start = memmem::find(&self.held, &self.opening).or_else(|| tail.into_iter().find(may_open));
        if start != Some(0) {
            let rest = self.held.split_off(start.unwrap_or(self.held.len()));
            return Some(std::mem::replace(&mut self.held, rest))
                .filter(|output| !output.is_empty())
                .map(Piece::Output);
        }
        let body = self.held.get(self.opening.len()..)?;
        let Some(length) = memmem::find(body, &self.closing) else {
            return (self.held.len() > MARK_LIMIT).then(|| Piece::Output(self.release()));
        };
        let mark = body.get(..length).and_then(parse);
        let whole: Vec<_> = self.held.drain(..self.opening.len() + length + self.closing.len()).collect();
        Some(mark.map_or(Piece::Output(whole), Piece::Mark))
    }

    pub fn holds_output(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn release(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }
}

fn parse(body: &[u8]) -> Option<Mark> {
    // The terminal has turned each newline into two bytes.
    let lines: Vec<_> =
        body.split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect();
    let body = lines.join(&b'\n');
    let mut fields = body.splitn(4, |byte| *byte == SEPARATOR);
    let (kind, status, cwd, last) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?.trim_ascii_start());
    let digits = last.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let number = last.get(..digits).and_then(|digits| std::str::from_utf8(digits).ok()?.parse().ok());
    let kind = match kind {
        b"P" => MarkKind::Prompt { next_number: number.unwrap_or(0) },
        // After the number come a flag for an edited entry, and a space.
        b"C" => MarkKind::Command { entry: number.zip(last.get(digits + 2..).map(<[u8]>::to_vec)) },
        _ => return None,
    };
    Some(Mark { status: std::str::from_utf8(status).ok()?.parse().ok(), cwd: cwd.into(), kind })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_mark_is_taken_out_and_all_else_is_left(before in "[a\x1b\\]7;]{0,9}", after in "[a\x1b\\]7;]{0,9}", step in 1usize..40) {
            let mut hook = Hook::new();
            let stream = format!("{before}\x1b]7;{0}C\x1f7\x1f/tmp\x1f   12  a\r\nb{0}\x07{after}", hook.nonce);
            let (mut output, mut marks) = (Vec::new(), Vec::new());
            for chunk in stream.as_bytes().chunks(step) {
                hook.feed(chunk);
                while let Some(piece) = hook.next() {
                    match piece {
                        Piece::Output(bytes) => output.extend(bytes),
                        Piece::Mark(mark) => marks.push(mark),
                    }
                }
            }
            output.extend(hook.release());
            prop_assert_eq!(output, (before + &after).into_bytes());
            let kind = MarkKind::Command { entry: Some((12, b"a\nb".to_vec())) };
            prop_assert_eq!(marks, [Mark { status: Some(7), cwd: b"/tmp".to_vec(), kind }]);
        }
    }
}
