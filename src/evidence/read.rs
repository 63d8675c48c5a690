//! Reads a store, on a disk or in a bucket, that may be written to or trimmed at the same time.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::bucket::shelf::Shelf;
use super::format::{FILES, FORMAT, FORMAT_FILE, JOURNAL, SEAL, SEALED, SESSIONS, SIDE_FILES};
use super::hash::is_sha256;

/// No writer makes a longer line, so one is damage, and is passed over.
const LINE_LIMIT: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not Skep's evidence: it has no FORMAT file")]
    NoStore(PathBuf),
    #[error("the evidence has format {0:?}, and this release reads format {FORMAT}: use a newer skep")]
    Format(String),
    #[error("{0:?} is no part of the evidence")]
    NotEvidence(String),
    #[error("cannot read {path}: {cause}")]
    Io { path: String, cause: io::Error },
}

/// Where a session lies.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Place {
    pub date: String,
    pub session: String,
}

impl Place {
    pub(crate) fn of(date: jiff::civil::Date, id: u64) -> Self {
        Self { date: date.to_string(), session: format!("{id:016x}") }
    }

    pub fn dir(&self) -> String {
        format!("{SESSIONS}/{}/{}", self.date, self.session)
    }

    pub fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.dir())
    }
}

/// Paths are relative to the volume, with `/` on every system. What is not there is `None` or empty, never an error.
#[derive(Clone, Debug)]
pub struct Volume {
    root: PathBuf,
    /// Where there is one, `root` is only its name.
    shelf: Option<Arc<AssertUnwindSafe<Shelf>>>,
}

impl Volume {
    pub fn open(root: &Path) -> Result<Self, Error> {
        Self { root: root.into(), shelf: None }.checked()
    }

    pub(crate) fn shelved(shelf: Shelf) -> Result<Self, Error> {
        Self { root: shelf.store.as_ref().into(), shelf: Some(Arc::new(AssertUnwindSafe(shelf))) }.checked()
    }

    pub(crate) fn shelf(&self) -> Option<&Shelf> {
        self.shelf.as_ref().map(|shelf| &shelf.0)
    }

    fn checked(self) -> Result<Self, Error> {
        let file = self.file(FORMAT_FILE)?.ok_or_else(|| Error::NoStore(self.root.clone()))?;
        let mut format = Vec::new();
        file.take(32).read_to_end(&mut format).map_err(at(FORMAT_FILE))?;
        match String::from_utf8_lossy(&format).trim() {
            number if number.parse() == Ok(FORMAT) => Ok(self),
            other => Err(Error::Format(other.into())),
        }
    }

    /// Oldest first.
    pub fn dates(&self) -> Result<Vec<String>, Error> {
        self.names(SESSIONS, is_date)
    }

    pub fn sessions(&self, date: &str) -> Result<Vec<String>, Error> {
        self.names(&format!("{SESSIONS}/{date}"), is_session_id)
    }

    /// Each journal file's date and path, oldest first.
    pub fn journals(&self) -> Result<Vec<(String, String)>, Error> {
        let names = self.names(JOURNAL, is_journal)?;
        Ok(names.iter().map(|name| (name.chars().take(10).collect(), format!("{JOURNAL}/{name}"))).collect())
    }

    pub fn each_session(&self, date: &str, mut visit: impl FnMut(String)) -> Result<(), Error> {
        self.each_name(&format!("{SESSIONS}/{date}"), |name| {
            if is_session_id(&name) {
                visit(name);
            }
        })
    }

    /// Visits what is in a directory, in no order.
    pub fn each_name(&self, dir: &str, mut visit: impl FnMut(String)) -> Result<(), Error> {
        if let Some(shelf) = self.shelf() {
            return shelf.names(dir).map(|names| names.into_iter().for_each(visit)).map_err(at(dir));
        }
        for entry in present(fs::read_dir(self.root.join(dir))).map_err(at(dir))?.into_iter().flatten() {
            if let Some(entry) = present(entry).map_err(at(dir))? {
                visit(entry.file_name().into_string().unwrap_or_else(|name| name.to_string_lossy().into()));
            }
        }
        Ok(())
    }

    fn names(&self, dir: &str, keep: fn(&str) -> bool) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        self.each_name(dir, |name| names.extend(keep(&name).then_some(name)))?;
        names.sort_unstable();
        Ok(names)
    }

    /// Opens a file of the format, and nothing else: no link, and nothing private.
    pub fn file(&self, path: &str) -> Result<Option<File>, Error> {
        self.file_from(path, 0)
    }

    /// What lies before `offset` may be missing from it.
    pub(crate) fn file_from(&self, path: &str, offset: u64) -> Result<Option<File>, Error> {
        if !is_evidence(path) {
            return Err(Error::NotEvidence(path.into()));
        }
        let full = self.root.join(path);
        let mut file = match self.shelf() {
            Some(shelf) => shelf.file(path, offset).map_err(at(path))?,
            None => match present(fs::symlink_metadata(&full)).map_err(at(path))? {
                Some(metadata) if metadata.is_file() => present(File::open(full)).map_err(at(path))?,
                _ => None,
            },
        };
        file.iter_mut()
            .filter(|_| offset > 0)
            .try_for_each(|it| it.seek(SeekFrom::Start(offset)).map(drop))
            .map_err(at(path))?;
        Ok(file)
    }

    /// The size and times of what is on a disk.
    pub(crate) fn facts(&self, path: &str) -> Option<fs::Metadata> {
        self.shelf.is_none().then(|| fs::symlink_metadata(self.root.join(path)).ok())?
    }

    pub fn is_sealed(&self, place: &Place) -> bool {
        self.has_seal(place).unwrap_or(false)
    }

    /// A bucket that fails is not taken for one that lacks the seal.
    pub(crate) fn has_seal(&self, place: &Place) -> Result<bool, Error> {
        let path = place.file(SEAL);
        self.shelf().map_or_else(|| Ok(self.root.join(&path).is_file()), |shelf| shelf.has(&path).map_err(at(&path)))
    }

    /// Where a bucket fails, the read that follows says so.
    pub fn holds(&self, place: &Place) -> bool {
        match self.shelf() {
            Some(shelf) => !shelf.names(&place.dir()).is_ok_and(|names| names.is_empty()),
            None => self.root.join(place.dir()).is_dir(),
        }
    }

    /// A JSON file; `None` also where it is damaged.
    pub fn document<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        Ok(self.file(path)?.and_then(|file| serde_json::from_reader(BufReader::new(file)).ok()))
    }

    pub fn lines(&self, path: &str, offset: u64) -> Result<Option<Lines<BufReader<File>>>, Error> {
        Ok(self.file_from(path, offset)?.map(|file| Lines { offset, ..Lines::new(BufReader::new(file)) }))
    }
}

/// The whole lines of a JSON Lines file. A last line without its newline is still being written, or torn.
pub struct Lines<R> {
    reader: R,
    line: Vec<u8>,
    offset: u64,
    ended: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, line: Vec::new(), offset: 0, ended: false }
    }

    /// Where the next line starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// With its newline.
    pub fn line(&mut self) -> io::Result<Option<&[u8]>> {
        let mut passed = 0;
        while !self.ended {
            self.line.clear();
            let length = self.reader.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut self.line)? as u64;
            if self.line.ends_with(b"\n") {
                self.offset += passed + length;
                if std::mem::take(&mut passed) == 0 {
                    return Ok(Some(&self.line));
                }
            } else {
                passed += length;
                self.ended = length < LINE_LIMIT;
            }
        }
        Ok(None)
    }

    /// The next line that is a `T`. Finding damage is left to the seals.
    pub fn parsed<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        while let Some(line) = self.line()? {
            if let Ok(value) = serde_json::from_slice(line) {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }
}

/// Whether the format has a file at this path.
pub fn is_evidence(path: &str) -> bool {
    match path.split('/').collect::<Vec<_>>()[..] {
        [name] => name == FORMAT_FILE || SIDE_FILES.contains(&name),
        [JOURNAL, name] => is_journal(name),
        [FILES, name] => is_sha256(name),
        [SESSIONS, date, id, name] => is_date(date) && is_session_id(id) && (name == SEAL || SEALED.contains(&name)),
        _ => false,
    }
}

pub(crate) fn is_session_id(name: &str) -> bool {
    name.len() == 16 && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

pub(crate) fn is_date(name: &str) -> bool {
    name.len() == 10 && name.parse::<jiff::civil::Date>().is_ok()
}

fn is_journal(name: &str) -> bool {
    name.get(..10).is_some_and(is_date)
        && name.ends_with(".jsonl")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

fn at(path: &str) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { path: path.into(), cause }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_file_cut_anywhere_gives_its_whole_lines(numbers in prop::collection::vec(any::<u32>(), 0..9), cut in 0..99usize) {
            let mut text: String = numbers.iter().map(|number| format!("{number}\n")).collect();
            text.truncate(cut);
            let mut lines = Lines::new(text.as_bytes());
            let read: Vec<u32> = std::iter::from_fn(|| lines.parsed().unwrap()).collect();
            prop_assert_eq!(&read[..], &numbers[..text.matches('\n').count()]);
            prop_assert_eq!(lines.offset(), text.rfind('\n').map_or(0, |end| end as u64 + 1));
        }
    }

    #[test]
    fn damaged_and_endless_lines_are_passed_over() {
        let text = format!("1\n{{\"a\n{}\n2\n", "3".repeat(LINE_LIMIT as usize + 1));
        let mut lines = Lines::new(text.as_bytes());
        assert_eq!(std::iter::from_fn(|| lines.parsed().unwrap()).collect::<Vec<u8>>(), [1, 2]);
        assert_eq!(lines.offset(), text.len() as u64);
    }

    #[test]
    fn only_the_formats_own_paths_can_be_opened() {
        assert!(is_evidence("sessions/2026-01-31/0123456789abcdef/seal.json"));
        for path in ["private/host_key", "/FORMAT", "files/../private/a", "journal/2026-01-31\\..\\a.jsonl", "index/a"]
        {
            assert!(!is_evidence(path), "{path}");
        }
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let root = tempfile::tempdir().unwrap();
        assert!(matches!(Volume::open(root.path()), Err(Error::NoStore(_))));
        fs::write(root.path().join(FORMAT_FILE), "2\n").unwrap();
        assert!(Volume::open(root.path()).unwrap_err().to_string().contains("format \"2\""));
    }
}
