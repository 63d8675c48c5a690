//! Replays. A visitor's bytes go into an emulator, and only its characters and colours come out.

pub(crate) mod binary;
pub mod paint;
pub mod play;
pub mod screen;
mod stream;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

impl Size {
    /// For sessions without a terminal.
    pub const PLAIN: Self = Self { columns: 100, rows: 24 };

    /// Bounded, since a visitor chooses it. Clients without a screen send zero.
    pub fn new(columns: u16, rows: u16) -> Self {
        let bound = |asked: u16, plain, most| if asked == 0 { plain } else { usize::from(asked).clamp(2, most) };
        Self { columns: bound(columns, 80, 400), rows: bound(rows, 24, 150) }
    }
}
