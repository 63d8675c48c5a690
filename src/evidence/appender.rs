//! A file that grows by whole lines, whatever happens to the disk or the process.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

pub struct Appender {
    file: File,
    length: u64,
}

impl Appender {
    /// Opens or creates `path`, and cuts off a last line that a crash left unfinished.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        let found = file.metadata()?.len();
        let length = end_of_last_line(&mut file, found)?;
        if length < found {
            file.set_len(length)?;
        }
        Ok(Self { file, length })
    }

    /// Writes all of `lines` or, as far as the disk allows, none of them.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        self.file.write_all(lines).inspect_err(|_| drop(self.file.set_len(self.length)))?;
        self.length += lines.len() as u64;
        Ok(())
    }

    pub fn length(&self) -> u64 {
        self.length
    }
}

fn end_of_last_line(file: &mut File, mut end: u64) -> io::Result<u64> {
    while end > 0 {
        let start = end.saturating_sub(8192);
        let mut block = vec![0; (end - start) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut block)?;
        if let Some(newline) = memchr::memrchr(b'\n', &block) {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

/// `value` as one line of JSON.
pub fn json_line(value: &impl serde::Serialize) -> io::Result<Vec<u8>> {
    let mut line = Vec::with_capacity(512);
    serde_json::to_writer(&mut line, value)?;
    line.push(b'\n');
    Ok(line)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_crash_at_any_byte_loses_only_the_torn_line(
            lengths in prop::collection::vec(0usize..20_000, 1..5), cut: prop::sample::Index,
        ) {
            let whole: String = lengths.iter().map(|length| "x".repeat(*length) + "\n").collect();
            let torn = &whole[..cut.index(whole.len() + 1)];
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, torn).unwrap();
            Appender::open(file.path()).unwrap().append(b"next\n").unwrap();
            let kept: String = torn.split_inclusive('\n').filter(|line| line.ends_with('\n')).collect();
            prop_assert_eq!(std::fs::read_to_string(&file).unwrap(), kept + "next\n");
        }
    }
}
