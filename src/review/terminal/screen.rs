//! An emulated screen that reports which lines have changed.

use std::collections::VecDeque;

use avt::{Color, Observation, Observer, Pen, Row, ScreenKind, Terminal};
use serde::Serialize;

use super::Size;
use super::stream::Stream;
use crate::event::for_terminal;

/// Bytes fed at once. A few of them can repeat a character 65,535 times, and the emulator trims only between feeds.
const PIECE: usize = 128;
/// The most lines that scroll by between two updates. Older ones are dropped.
const SCROLLED_LIMIT: usize = 20_000;
/// A soft reset, and the two things that it leaves: newline mode and tab stops.
const RESET: &str = "\x1b[!p\x1b[20l\x1b[?5W";

/// Characters of one look.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Span {
    /// Safe on a terminal.
    pub text: String,
    /// The parameters of the SGR sequence that gives the look, made from the emulator's own state.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub look: String,
}

/// Lines count from the first that the screen ever showed, so those that have scrolled away keep their number.
#[derive(Clone, Debug, Serialize)]
pub struct Update {
    #[serde(flatten)]
    pub size: Size,
    /// The first visible line.
    pub top: usize,
    pub lines: Vec<(usize, Vec<Span>)>,
    /// Line and column.
    pub cursor: (usize, usize),
    pub cursor_visible: bool,
}

pub struct Screen {
    terminal: Terminal,
    stream: Stream,
    scrolled: VecDeque<Row>,
    /// The visible lines, as last reported.
    shown: Vec<Vec<Span>>,
    top: usize,
}

struct Scrolled<'a>(&'a mut VecDeque<Row>);

impl Observer for Scrolled<'_> {
    type Output = ();

    fn evicted(&mut self, _: &mut Observation<'_>, row: &Row) {
        if self.0.len() == SCROLLED_LIMIT {
            self.0.pop_front();
        }
        self.0.push_back(row.clone());
    }

    fn end(&mut self, _: &mut Observation<'_>) {}
}

impl Screen {
    /// `None` for a size of zero.
    pub fn new(size: Size) -> Option<Self> {
        let terminal = Terminal::new(size.columns, size.rows).ok()?;
        Some(Self { terminal, stream: Stream::default(), scrolled: VecDeque::new(), shown: Vec::new(), top: 0 })
    }

    pub fn resize(&mut self, size: Size) {
        self.terminal.resize_with(size.columns, size.rows, Scrolled(&mut self.scrolled));
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(PIECE) {
            self.terminal.execute_with(self.stream.parse(piece), Scrolled(&mut self.scrolled));
        }
    }

    pub(super) fn size(&self) -> Size {
        let (columns, rows) = self.terminal.size();
        Size { columns, rows }
    }

    pub(super) fn is_full_screen(&self) -> bool {
        self.terminal.active_screen_kind() == ScreenKind::Alternate
    }

    /// Undoes all that the output so far has set, and keeps its text. Returns what it needs in order to go on later.
    pub(super) fn release(&mut self) -> Stream {
        let mut stream = std::mem::take(&mut self.stream);
        stream.is_full_screen = self.is_full_screen();
        // What stands on the alternate screen would go with it.
        let rows = self.terminal.screen().visible_rows().filter(|_| stream.is_full_screen);
        let kept: Vec<_> = rows.map(|row| row.text().trim_end().to_owned()).filter(|row| !row.is_empty()).collect();
        if stream.is_full_screen {
            self.control("\x1b[?1049l");
        }
        self.control(RESET);
        let cursor = self.terminal.cursor();
        let rows = self.terminal.screen().visible_rows().enumerate().skip(cursor.row + usize::from(cursor.col > 0));
        if let Some((last, _)) = rows.filter(|(_, row)| row.chars().any(|character| character != ' ')).last() {
            self.control(&format!("\x1b[{}H\n", last + 1));
        }
        for row in kept {
            self.control(&format!("{}{row}\r\n", if self.at_line_start() { "" } else { "\r\n" }));
        }
        stream
    }

    /// Goes on with output that was released.
    pub(super) fn resume(&mut self, stream: Stream) {
        if stream.is_full_screen {
            self.control("\x1b[?1049h");
        }
        self.terminal.execute_with(stream.settings(), Scrolled(&mut self.scrolled));
        self.stream = stream;
    }

    /// Goes through the emulator's own parser, which no visitor's bytes have left in the middle of a sequence.
    fn control(&mut self, codes: &str) {
        self.terminal.feed_with(codes, Scrolled(&mut self.scrolled));
    }

    pub fn at_line_start(&self) -> bool {
        self.terminal.cursor().col == 0
    }

    /// What has changed since the last call.
    pub fn update(&mut self) -> Update {
        let mut all: Vec<_> = self.scrolled.iter().chain(self.terminal.screen().visible_rows()).map(spans).collect();
        let before = |index: usize| self.shown.get(index).map(Vec::as_slice).unwrap_or_default();
        let lines = (0..all.len().max(self.shown.len())).filter_map(|index| {
            let line = all.get(index).map(Vec::as_slice).unwrap_or_default();
            (line != before(index)).then(|| (self.top + index, line.to_vec()))
        });
        let lines = lines.collect();
        self.top += self.scrolled.len();
        self.shown = all.split_off(self.scrolled.len());
        self.scrolled.clear();
        let (size, cursor) = (self.size(), self.terminal.cursor());
        Update {
            size,
            top: self.top,
            lines,
            cursor: (self.top + cursor.row, cursor.col),
            cursor_visible: cursor.visible,
        }
    }
}

/// The lines that `bytes` leave on a screen and above it, with wrapped ones joined.
pub fn text(bytes: &[u8], size: Size) -> Vec<String> {
    let Some(mut screen) = Screen::new(size) else { return Vec::new() };
    screen.feed(bytes);
    let (mut lines, mut line) = (Vec::new(), String::new());
    for row in screen.scrolled.iter().chain(screen.terminal.screen().visible_rows()) {
        line.extend(row.chars());
        if !row.wraps_to_next() {
            lines.push(for_terminal(std::mem::take(&mut line).trim_end().as_bytes()));
        }
    }
    lines.truncate(lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1));
    lines.into_iter().skip_while(String::is_empty).collect()
}

fn spans(row: &Row) -> Vec<Span> {
    let used = row.cells().iter().rposition(|cell| cell.char() != ' ' || !cell.pen().is_default());
    let cells = used.and_then(|last| row.cells().get(..=last)).unwrap_or_default();
    let spans = cells.chunk_by(|a, b| a.pen() == b.pen()).map(|run| {
        let text: String = run.iter().filter(|cell| cell.width() > 0).map(|cell| cell.char()).collect();
        Span { text: for_terminal(text.as_bytes()), look: run.first().map(|cell| look(cell.pen())).unwrap_or_default() }
    });
    spans.collect()
}

fn look(pen: &Pen) -> String {
    let colour = |layer: u8, colour| match colour {
        Color::Indexed(index) => format!("{layer};5;{index}"),
        Color::RGB(rgb) => format!("{layer};2;{};{};{}", rgb.r, rgb.g, rgb.b),
    };
    let styles = [
        (pen.is_bold(), 1),
        (pen.is_faint(), 2),
        (pen.is_italic(), 3),
        (pen.is_underline(), 4),
        (pen.is_inverse(), 7),
        (pen.is_strikethrough(), 9),
    ];
    let styles = styles.into_iter().filter(|(on, _)| *on).map(|(_, code)| code.to_string());
    let colours = [pen.foreground().map(|c| colour(38, c)), pen.background().map(|c| colour(48, c))];
    styles.chain(colours.into_iter().flatten()).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_what_the_screen_showed() {
        let output = "50%\r100%\r\n\x1b]0;title\x07\x1b[31mäbcdefgh\x1b[m\r\n\x1b[?1049hvim\x1b[?1049l1\r\n2\r\n";
        assert_eq!(text(output.as_bytes(), Size::new(5, 2)), ["100%", "äbcdefgh", "1", "2"]);
    }

    #[test]
    fn a_character_may_be_split_between_frames() {
        let mut screen = Screen::new(Size::PLAIN).unwrap();
        "界".as_bytes().chunks(1).for_each(|byte| screen.feed(byte));
        assert_eq!(screen.update().lines, [(0, vec![Span { text: "界".into(), look: String::new() }])]);
    }
}
