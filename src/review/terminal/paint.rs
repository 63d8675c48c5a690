//! Draws an emulated screen on a real one, below what is there, with escape codes of our own.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::Size;
use super::screen::{Span, Update};

pub struct Painter {
    colour: bool,
    /// The line that the real cursor is on, and the lowest that it has been on.
    line: usize,
    lowest: usize,
}

impl Painter {
    pub fn new(colour: bool) -> Self {
        Self { colour, line: 0, lowest: 0 }
    }

    /// What does not fit in `window` is cut off at the right, and scrolls away at the top.
    pub fn paint(&mut self, update: &Update, window: Size) -> String {
        let mut out = String::new();
        for (line, spans) in &update.lines {
            if !self.go(*line, window, &mut out) {
                continue;
            }
            out.push_str("\x1b[K");
            let mut room = window.columns;
            for Span { text, look } in spans {
                let text = console::truncate_str(text, room, "");
                room = room.saturating_sub(console::measure_text_width(&text));
                let _ = match self.colour && !look.is_empty() {
                    true => write!(out, "\x1b[{look}m{text}\x1b[m"),
                    false => out.write_str(&text),
                };
            }
        }
        let (line, column) = update.cursor;
        if self.go(line, window, &mut out) && column > 0 {
            let _ = write!(out, "\x1b[{column}C");
        }
        out
    }

    /// Moves below all that was drawn.
    pub fn leave(&self) -> String {
        format!("\r{}", "\n".repeat(self.lowest - self.line + 1))
    }

    /// To the start of a line, unless that has scrolled out of reach.
    fn go(&mut self, line: usize, window: Size, out: &mut String) -> bool {
        if line + window.rows <= self.lowest {
            return false;
        }
        let _ = match line.checked_sub(self.line) {
            Some(down) => write!(out, "\r{}", "\n".repeat(down)),
            None => write!(out, "\r\x1b[{}A", self.line - line),
        };
        (self.line, self.lowest) = (line, self.lowest.max(line));
        true
    }
}

/// For a pipe: each line once, as it was when it scrolled away or the session ended.
#[derive(Default)]
pub struct Printer {
    lines: BTreeMap<usize, String>,
    next: usize,
}

impl Printer {
    pub fn print(&mut self, update: &Update) -> String {
        for (line, spans) in &update.lines {
            self.lines.insert(*line, spans.iter().map(|span| span.text.as_str()).collect());
        }
        self.take(update.top)
    }

    pub fn finish(mut self) -> String {
        let last = self.lines.iter().rfind(|(_, text)| !text.is_empty()).map_or(0, |(line, _)| line + 1);
        self.take(last)
    }

    fn take(&mut self, end: usize) -> String {
        let text = (self.next..end).map(|line| self.lines.remove(&line).unwrap_or_default() + "\n").collect();
        self.next = self.next.max(end);
        text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::screen::Screen;
    use super::*;

    const PIECES: [&str; 16] = [
        "word ",
        "界",
        "\r\n",
        "\r",
        "\x08",
        "\x1b[31m",
        "\x1b[2A",
        "\x1b[2J",
        "\x1b[3;7H",
        "\x1b[?1049h",
        "\x1b[?1049l",
        "\x1b]52;c;aGk=\x07",
        "\x1b[6n",
        "\x1bP$q\x1b\\",
        "\u{9b}c",
        "\x1b",
    ];

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_owner_sees_the_visitors_screen_and_gets_only_our_codes(
            frames in prop::collection::vec(prop::collection::vec(prop::sample::select(&PIECES[..]), 0..8), 1..8),
        ) {
            let size = Size::new(12, 4);
            let (mut screen, mut painter, mut printer) = (Screen::new(size).unwrap(), Painter::new(true), Printer::default());
            let (mut painted, mut printed) = (String::new(), String::new());
            for frame in frames {
                screen.feed(frame.concat().as_bytes());
                let update = screen.update();
                painted += &painter.paint(&update, size);
                printed += &printer.print(&update);
            }
            printed += &printer.finish();
            let ours = regex::Regex::new(r"\x1b\[[0-9;]*[ACKm]|\r|\n").unwrap();
            prop_assert!(!ours.replace_all(&painted, "").contains(char::is_control));

            let mut owner = avt::Terminal::with_scrollback(size.columns, size.rows, None).unwrap();
            owner.feed(painted.as_str());
            let seen: String = owner.screen().all_rows().map(|row| row.text().trim_end().to_owned() + "\n").collect();
            let printed: String = printed.lines().map(|line| line.trim_end().to_owned() + "\n").collect();
            prop_assert_eq!(seen.trim_end(), printed.trim_end());
        }
    }
}
