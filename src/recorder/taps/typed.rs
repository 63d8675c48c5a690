//! Finds command lines without the shell's help, by matching what was typed with what the screen then showed.

use std::collections::VecDeque;

/// The most lines that wait for their echo, and the longest one whose keys are kept.
const WAITING: usize = 256;
const LINE_LIMIT: usize = 4096;
const PROMPT_ENDS: [char; 4] = ['$', '#', '>', '%'];
const PASTE_MARKS: [&str; 2] = ["\x1b[200~", "\x1b[201~"];

#[derive(Default)]
struct Line {
    keys: String,
    /// Cursor keys, completion or the like were used, so only the screen knows the result.
    edited: bool,
    /// What the screen's line held at the first key.
    prompt: String,
    /// Sent before the program could have asked for it, so it may never be echoed after a prompt.
    ahead: bool,
}

/// A line that was typed at a prompt.
#[derive(Debug, PartialEq)]
pub(super) struct Entered {
    /// Lines before it that were typed ahead into a shell, which ran them unechoed.
    pub earlier: Vec<String>,
    pub text: String,
    /// The prompt was that for the rest of a command.
    pub continues: bool,
}

#[derive(Default)]
pub(super) struct Typed {
    waiting: VecDeque<Line>,
    current: Option<Line>,
    /// A prompt has appeared that no typed line explains: some shell is reading what was typed ahead.
    stray_prompt: bool,
}

impl Typed {
    /// `shown` gives the screen's current line; `ready` says whether the program has printed anything yet.
    pub fn keys(&mut self, keys: &[u8], shown: impl Fn() -> String, ready: bool) {
        let keys =
            PASTE_MARKS.iter().fold(String::from_utf8_lossy(keys).into_owned(), |keys, mark| keys.replace(mark, ""));
        for key in keys.chars() {
            let ahead = !ready || !self.waiting.is_empty();
            let prompt = || if ahead { String::new() } else { shown() };
            let line = self.current.get_or_insert_with(|| Line { prompt: prompt(), ahead, ..Line::default() });
            match key {
                '\r' | '\n' => {
                    let line = self.current.take().filter(|line| line.edited || !line.keys.trim().is_empty());
                    self.waiting.extend(line.filter(|_| self.waiting.len() < WAITING));
                }
                '\x03' | '\x1a' => self.current = None,
                '\x04' if line.keys.is_empty() => self.current = None,
                '\x08' | '\x7f' => drop(line.keys.pop()),
                _ if key.is_control() || line.keys.len() >= LINE_LIMIT => line.edited = true,
                _ => line.keys.push(key),
            }
        }
    }

    /// Keys that went to an editor are no command.
    pub fn forget_current(&mut self) {
        self.current = None;
    }

    /// Takes a line that the screen has just finished, and says whether it is a typed line's echo after a prompt.
    pub fn shown(&mut self, shown: &str) -> Option<Entered> {
        let echoes = |line: &Line| {
            let prompt = shown.strip_suffix(line.keys.trim())?;
            (!line.edited && prompt.ends_with(' ') && prompt.trim_end().ends_with(PROMPT_ENDS)).then_some(prompt.len())
        };
        let exact = self.waiting.iter().enumerate().find_map(|(index, line)| Some((index, echoes(line)?)));
        let front = self.waiting.front_mut()?;
        let known = front.prompt.ends_with(PROMPT_ENDS) && shown.starts_with(&front.prompt);
        let loose = if known { Some(front.prompt.len()) } else { prompt_length(shown) };
        let Some((index, length)) = exact.or(loose.filter(|_| front.edited || !front.ahead).map(|length| (0, length)))
        else {
            if !front.ahead && (front.edited || !shown.ends_with(front.keys.trim())) {
                // Not echoed: a password, most likely.
                self.waiting.pop_front();
            } else {
                front.ahead = true;
            }
            return None;
        };
        let earlier = self.take_earlier(index);
        self.waiting.pop_front();
        let (prompt, text) = shown.split_at_checked(length)?;
        Some(Entered { earlier, text: text.trim().into(), continues: prompt.trim() == ">" })
    }

    /// Takes a line, finished or not, that is known not to come from the hooked shell.
    pub fn glimpse(&mut self, shown: &str) {
        self.stray_prompt |=
            !self.waiting.is_empty() && shown.split(' ').next().is_some_and(|word| word.ends_with(['$', '#']));
    }

    /// The shell itself has reported `command`, so the typed lines in it need no echo.
    pub fn reported(&mut self, command: &str) -> Vec<String> {
        let within = |line: &Line| !line.edited && command.contains(line.keys.trim());
        let earlier = self.waiting.iter().position(within).map(|index| self.take_earlier(index));
        while self.waiting.pop_front_if(|line| within(line)).is_some() {}
        earlier.unwrap_or_default()
    }

    /// Takes all that was typed, for a terminal on which nothing ran.
    pub fn unechoed(&mut self) -> Vec<String> {
        self.waiting.drain(..).chain(self.current.take()).map(|line| line.keys).collect()
    }

    /// What was typed ahead into a shell and never seen again.
    pub fn rest(&mut self) -> Vec<String> {
        self.take_earlier(self.waiting.len())
    }

    fn take_earlier(&mut self, count: usize) -> Vec<String> {
        let were_run = count > 0 && std::mem::take(&mut self.stray_prompt);
        let earlier = self.waiting.drain(..count).filter(|line| were_run && !line.edited);
        earlier.map(|line| line.keys.trim().into()).collect()
    }
}

fn prompt_length(shown: &str) -> Option<usize> {
    let ends = shown.match_indices(PROMPT_ENDS).map(|(index, _)| index + 1);
    ends.take_while(|end| *end < 200).find(|end| shown.as_bytes().get(*end) == Some(&b' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn typing(keys: &str, prompt: &str) -> Typed {
        let mut typed = Typed::default();
        typed.keys(keys.as_bytes(), || prompt.into(), true);
        typed
    }

    #[test]
    fn an_edited_line_is_read_from_the_screen() {
        let entered = typing("ec\t a > b\r", "~ #").shown("~ # echo a > b").unwrap();
        assert_eq!(entered.text, "echo a > b");
    }

    #[test]
    fn a_password_and_a_files_content_are_no_commands() {
        let mut typed = typing("secret\r", "Password:");
        assert_eq!(typed.shown("Password:"), None);
        typed.keys(b"some text\r", String::new, true);
        assert_eq!(typed.shown("some text"), None);
        assert!(typed.rest().is_empty());
    }

    #[test]
    fn lines_typed_ahead_into_another_shell_come_before_the_next_echoed_one() {
        let mut typed = typing("sh\nid\nexit\nw\n", "$");
        assert_eq!(typed.shown("$ sh").unwrap().text, "sh");
        typed.glimpse("# uid=0(root)");
        let expected = Entered { earlier: vec!["id".into(), "exit".into()], text: "w".into(), continues: false };
        assert_eq!(typed.shown("$ w"), Some(expected));
    }
}
