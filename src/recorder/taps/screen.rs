//! The visitor's screen, emulated, so that lines can be read as they looked and not as they were drawn.

use std::time::{Duration, Instant};

use avt::{ScreenKind, Terminal};

use crate::wire::Size;

/// A larger terminal is emulated at this size; the program and the recording get the true one.
const COLUMNS: u16 = 500;
const ROWS: u16 = 100;
/// Keeps the start of a line that wraps past the top.
const SCROLLBACK: usize = 64;
/// The most time that one piece of output may take. A few bytes can ask an emulator for a great deal of work.
const DRAW_LIMIT: Duration = Duration::from_millis(250);

/// The default one draws nothing, and takes no memory.
#[derive(Default)]
pub(super) struct Screen {
    terminal: Option<Terminal>,
    /// The start of a character whose other bytes are still to come.
    partial: Vec<u8>,
    spent: Duration,
}

impl Screen {
    pub fn new(size: Size) -> Self {
        let (columns, rows) = bounded(size);
        let terminal = Terminal::with_scrollback(columns, rows, Some(SCROLLBACK)).ok();
        Self { terminal, partial: Vec::new(), spent: Duration::ZERO }
    }

    pub fn resize(&mut self, size: Size) {
        let (columns, rows) = bounded(size);
        self.terminal.iter_mut().for_each(|terminal| terminal.resize(columns, rows));
    }

    /// Starts the allowance of time anew.
    pub fn begin_piece(&mut self) {
        self.spent = Duration::ZERO;
    }

    /// Whether the allowance is used up, so that the rest of this piece is not drawn.
    pub fn is_behind(&self) -> bool {
        self.spent > DRAW_LIMIT
    }

    pub fn draw(&mut self, output: &[u8]) {
        let Some(terminal) = &mut self.terminal else { return };
        let mut bytes = std::mem::take(&mut self.partial);
        bytes.extend_from_slice(output);
        if let Some(cut) = bytes.utf8_chunks().last().map(|chunk| chunk.invalid())
            && std::str::from_utf8(cut).is_err_and(|error| error.error_len().is_none())
        {
            self.partial = bytes.split_off(bytes.len() - cut.len());
        }
        // One escape sequence at a time, since the emulator trims its history only between calls.
        for part in String::from_utf8_lossy(&bytes).split_inclusive(['\x1b', '\u{9b}']) {
            if self.spent <= DRAW_LIMIT {
                let started = Instant::now();
                terminal.feed(part);
                self.spent += started.elapsed();
            }
        }
    }

    /// An editor or pager has the screen.
    pub fn is_full_screen(&self) -> bool {
        self.terminal.as_ref().is_some_and(|terminal| terminal.active_screen_kind() == ScreenKind::Alternate)
    }

    /// The line under the cursor, with the rows that it wraps over, and without blanks at its end.
    pub fn line(&self) -> String {
        let line =
            self.terminal.as_ref().and_then(|terminal| terminal.screen().line_at(terminal.cursor_position().row));
        let mut text: String = line.into_iter().flat_map(avt::Line::rows).flat_map(avt::Row::chars).collect();
        text.truncate(text.trim_end().len());
        text
    }
}

fn bounded(Size { columns, rows }: Size) -> (usize, usize) {
    let or = |given: u16, usual: u16| if given == 0 { usual } else { given };
    (or(columns, 80).clamp(2, COLUMNS).into(), or(rows, 24).min(ROWS).into())
}
