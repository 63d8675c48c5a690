//! Turns a terminal's output into plain text of a bounded size.

const LIMIT: usize = 5 * 1024 * 1024;

#[derive(Debug, Default, PartialEq)]
pub struct Output {
    pub text: String,
    /// There was more.
    pub truncated: bool,
}

impl Output {
    pub fn truncate(&mut self, limit: usize) {
        self.truncated |= self.text.len() > limit;
        self.text.truncate(self.text.floor_char_boundary(limit));
        self.text.shrink_to_fit();
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Text,
    /// What comes next, unless it ends the line, overwrites the line.
    Returned,
    Escape,
    /// After an escape and an intermediate byte, as in `ESC ( B`.
    Intermediate,
    /// After `ESC [`.
    Control,
    /// A title or the like. The end of the line also ends it, so that a stray one cannot swallow all that follows.
    String,
}

#[derive(Default)]
pub(super) struct Plain {
    state: State,
    text: Vec<u8>,
    line_start: usize,
    truncated: bool,
}

impl Plain {
    pub fn feed(&mut self, output: &[u8]) {
        for &byte in output {
            if self.truncated {
                return;
            }
            self.state = match (self.state, byte) {
                (_, b'\n') => {
                    self.push(byte);
                    self.line_start = self.text.len();
                    State::Text
                }
                (_, 0x1b) => State::Escape,
                (State::Escape, b'[') => State::Control,
                (State::Escape, b']' | b'P' | b'X' | b'^' | b'_') => State::String,
                (State::Escape | State::Intermediate, b' '..=b'/') => State::Intermediate,
                (State::Escape | State::Intermediate, _) | (State::Control, b'@'..) | (State::String, 0x07) => {
                    State::Text
                }
                (state @ (State::Control | State::String), _) => state,
                (_, b'\r') => State::Returned,
                (state, 0x08) => {
                    let is_continuation = |byte: u8| byte & 0xc0 == 0x80;
                    while self.text.len() > self.line_start && self.text.pop().is_some_and(is_continuation) {}
                    state
                }
                (state, _) if byte.is_ascii_control() && byte != b'\t' => state,
                (state, _) => {
                    if state == State::Returned {
                        self.text.truncate(self.line_start);
                    }
                    self.push(byte);
                    State::Text
                }
            };
        }
    }

    fn push(&mut self, byte: u8) {
        if self.text.len() < LIMIT { self.text.push(byte) } else { self.truncated = true }
    }

    pub fn size(&self) -> usize {
        self.text.len()
    }

    pub fn take(&mut self) -> Output {
        let Self { text, truncated, .. } = std::mem::take(self);
        let text = String::from_utf8(text).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        let mut output = Output { text, truncated };
        output.text.retain(|character| !matches!(character, '\u{80}'..='\u{9f}'));
        output.truncate(LIMIT);
        output
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn plain<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Output {
        let mut plain = Plain::default();
        pieces.into_iter().for_each(|piece| plain.feed(piece));
        plain.take()
    }

    #[test]
    fn text_is_left_as_the_screen_would_show_it() {
        let output = "\x1b]0;title\x07\x1b[1;31mred\x1b(B\x1b[m\r\n 10%\r100%\r\r\nä\x08a\tb\x1b]8;;\x1b\\";
        assert_eq!(plain(output.as_bytes().chunks(1)).text, "red\n100%\na\tb");
    }

    #[test]
    fn bytes_that_are_no_text_do_not_grow_past_the_limit() {
        let output = plain([&vec![0xff; LIMIT / 2][..]]);
        assert!(output.truncated && output.text.len() <= LIMIT);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_control_is_left_however_the_output_is_cut(bytes: Vec<u8>, step in 1usize..9) {
            let whole = plain([&bytes[..]]);
            prop_assert!(whole.text.chars().all(|character| !character.is_control() || "\n\t".contains(character)));
            prop_assert_eq!(whole, plain(bytes.chunks(step)));
        }
    }
}
