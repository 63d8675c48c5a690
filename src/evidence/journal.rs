//! The journal file that is being written, and when the next one begins.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::appender::Appender;
use crate::event::Time;

pub(super) struct Journal {
    directory: PathBuf,
    listener: String,
    /// The date, path and appender of the current file.
    current: Option<(String, PathBuf, Appender)>,
    /// A file that this listener wrote is gone, so the directory no longer shows which names it has used.
    pub has_removed: bool,
    /// A file of this size is followed by another, so that retention can remove a day in parts.
    pub part_size: u64,
}

impl Journal {
    pub fn new(directory: PathBuf, listener: &str) -> Self {
        Self { directory, listener: listener.into(), current: None, has_removed: false, part_size: u64::MAX }
    }

    pub fn append(&mut self, time: Time, line: &[u8]) -> io::Result<()> {
        let date = time.date();
        let current = self.current.take().filter(|(open, _, file)| *open == date && file.length() < self.part_size);
        let (_, _, appender) = self.current.insert(match current {
            Some(current) => current,
            None => {
                let path = self.next_path(&date)?;
                let appender = Appender::open(&path)?;
                (date, path, appender)
            }
        });
        appender.append(line)
    }

    /// A listener's later files of a day also bear the time, so that they sort in order and no name comes twice.
    fn next_path(&self, date: &str) -> io::Result<PathBuf> {
        let stem = format!("{date}.{}", self.listener);
        let mut names = std::fs::read_dir(&self.directory)?.flatten().map(|entry| entry.file_name());
        let is_later = self.has_removed || names.any(|name| name.to_string_lossy().starts_with(&stem));
        let part = if is_later { Time::now().0.strftime("_%H%M%S%6f").to_string() } else { String::new() };
        Ok(self.directory.join(format!("{stem}{part}.jsonl")))
    }

    /// Removes a journal file, even the current one, unless it has had a line since `written`. Says which.
    pub fn remove(&mut self, path: &Path, written: SystemTime) -> io::Result<bool> {
        if std::fs::metadata(path)?.modified()? != written {
            return Ok(false);
        }
        std::fs::remove_file(path)?;
        self.has_removed |= self.current.take_if(|(_, current, _)| current == path).is_some();
        Ok(true)
    }
}
