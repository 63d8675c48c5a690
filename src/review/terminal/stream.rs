//! Parses one channel's output, and remembers what it must get back after another channel has had the screen.

use avt::Parser;
use avt::ansi::Function;

#[derive(Default)]
pub(super) struct Stream {
    parser: Parser,
    /// The start of a character whose end has not come yet.
    partial: Vec<u8>,
    /// The latest choice of each character set, and of the one in use.
    charsets: [Option<Function<'static>>; 3],
    margins: Option<Function<'static>>,
    /// It was on the alternate screen when it was interrupted.
    pub is_full_screen: bool,
}

impl Stream {
    pub fn parse(&mut self, bytes: &[u8]) -> Vec<Function<'static>> {
        self.partial.extend(bytes);
        let unfinished = self.partial.utf8_chunks().last().map(|chunk| chunk.invalid()).unwrap_or_default();
        let whole = self.partial.len() - unfinished.len();
        let text = String::from_utf8_lossy(self.partial.drain(..whole).as_slice()).into_owned();
        let functions: Vec<_> = self.parser.feed(&text).map(Function::into_owned).collect();
        for function in &functions {
            let [first, second, shift] = &mut self.charsets;
            match function {
                Function::Gzd4(_) => *first = Some(function.clone()),
                Function::G1d4(_) => *second = Some(function.clone()),
                Function::So | Function::Si => *shift = Some(function.clone()),
                Function::Decstbm(..) => self.margins = Some(function.clone()),
                Function::Ris | Function::Decstr => (self.charsets, self.margins) = Default::default(),
                _ => {}
            }
        }
        functions
    }

    /// Margins move the cursor home, so they come back only on a screen that is the channel's own.
    pub fn settings(&self) -> Vec<Function<'static>> {
        self.charsets.iter().flatten().chain(self.margins.iter().filter(|_| self.is_full_screen)).cloned().collect()
    }
}
