//! Tables, JSON, colour and progress. A pipe gets no colour and no progress.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::sync::LazyLock;
use std::time::Duration;

use console::{Style, StyledObject, Term, measure_text_width, truncate_str};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::event::{Time, for_terminal, inert};
use crate::evidence::marks::Marked;
use crate::review::describe::Tone;

pub fn stdout() -> BufWriter<StdoutLock<'static>> {
    BufWriter::new(io::stdout().lock())
}

pub fn colour() -> bool {
    console::colors_enabled() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub fn styled<T>(style: Style, text: T) -> StyledObject<T> {
    style.force_styling(colour()).apply_to(text)
}

pub fn toned<T>(tone: Tone, text: T) -> StyledObject<T> {
    let style = match tone {
        Tone::Quiet => Style::new().dim(),
        Tone::Plain => Style::new(),
        Tone::Command => Style::new().bold(),
        Tone::File => Style::new().cyan(),
        Tone::Alarm => Style::new().red(),
    };
    styled(style, text)
}

pub fn safe(text: &str) -> String {
    for_terminal(text.as_bytes())
}

pub fn time(time: Time) -> String {
    time.0.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// `None` where nothing is marked.
pub fn mark(Marked { reviewed, kept, note }: &Marked) -> Option<String> {
    let note = (!note.is_empty()).then(|| format!("\"{note}\""));
    let parts: Vec<_> =
        [reviewed.then_some("reviewed"), kept.then_some("kept"), note.as_deref()].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

pub fn json(out: &mut dyn Write, value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(out, "{}", inert(serde_json::to_string(value)?))?)
}

/// An array with an item a line, written as the items come.
pub fn json_array<T: Serialize>(items: impl Iterator<Item = io::Result<T>>) -> anyhow::Result<()> {
    let mut out = stdout();
    write!(out, "[")?;
    for (index, item) in items.enumerate() {
        write!(out, "{}\n{}", if index == 0 { "" } else { "," }, inert(serde_json::to_string(&item?)?))?;
    }
    writeln!(out, "\n]")?;
    Ok(out.flush()?)
}

/// Escapes every cell. On a terminal, the last column is cut to fit. Each row comes with its Honeypot, which gets the
/// second column where the list `is_wide`, or has more than one.
pub fn table<'a, R: AsRef<[String]>>(
    header: impl IntoIterator<Item = &'a str>,
    rows: Vec<(String, R)>,
    is_wide: bool,
) -> anyhow::Result<()> {
    const WIDEST: usize = 64;
    let is_wide = is_wide || rows.windows(2).any(|pair| matches!(pair, [(one, _), (next, _)] if one != next));
    let cells = |honeypot: &str, row: &[String]| {
        let mut cells: Vec<_> = row.iter().map(|cell| safe(cell)).collect();
        cells.splice(1..1, is_wide.then(|| safe(honeypot)));
        cells
    };
    let header = cells("HONEYPOT", &Vec::from_iter(header.into_iter().map(String::from)));
    let rows: Vec<_> = rows.iter().map(|(honeypot, row)| cells(honeypot, row.as_ref())).collect();
    let mut widths = vec![0; header.len()];
    for row in rows.iter().chain([&header]) {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = measure_text_width(cell).clamp(*width, WIDEST));
    }
    let screen = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
    let line = |row: &[String]| {
        let Some((last, cells)) = row.split_last() else { return String::new() };
        let cells = cells.iter().zip(&widths).map(|(cell, &width)| {
            let cell = if measure_text_width(cell) > width { truncate_str(cell, width, "…") } else { cell.into() };
            format!("{cell}{:1$}", "", width.saturating_sub(measure_text_width(&cell)) + 2)
        });
        let start: String = cells.collect();
        let room = screen.map_or(usize::MAX, |columns| columns.saturating_sub(measure_text_width(&start)).max(24));
        format!("{start}{}", truncate_str(last, room, "…")).trim_end().into()
    };
    let mut out = stdout();
    writeln!(out, "{}", toned(Tone::Quiet, line(&header)))?;
    rows.iter().try_for_each(|row| writeln!(out, "{}", line(row)))?;
    Ok(out.flush()?)
}

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// On standard error, clear of any progress. The message must be safe on a terminal.
pub fn warn(message: &str) {
    BARS.suspend(|| eprintln!("skep: {message}"));
}

/// Drawn on standard error if that is a terminal, and wiped when dropped.
pub struct Progress(pub ProgressBar);

impl Progress {
    pub fn spinner(message: &'static str) -> Self {
        Self::new(message, "{spinner} {msg}")
    }

    pub fn bytes(message: &'static str) -> Self {
        Self::new(message, "{spinner} {msg} {binary_bytes}")
    }

    pub fn count(message: &'static str) -> Self {
        Self::new(message, "{msg} {bar:30} {pos}/{len}")
    }

    fn new(message: &'static str, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = BARS.add(ProgressBar::new(0)).with_style(style).with_message(message);
        let bar = bar.with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(120));
        Self(bar)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        BARS.remove(&self.0);
    }
}
