//! The volume as its one writer holds it: the lock, the journal, the bytes used, and whether writing works.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use super::appender::{Appender, json_line};
use super::archived::Archived;
use super::format::{FILES, FORMAT, FORMAT_FILE, INDEX, JOURNAL, PRIVATE, SEAL, SESSIONS};
use super::journal::Journal;
use super::marks::Marks;
use crate::Locked;
use crate::event::Event;

/// Under `private/`: one empty file, `<date>_<id>`, for each session that is not yet sealed and journalled.
pub(super) const OPEN: &str = "open";
/// Files are counted in whole blocks of this size.
pub(super) const BLOCK: u64 = 4096;
/// What must fit on a volume that failed, before it counts as working again.
const HEADROOM: usize = 256 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("another listener holds the evidence volume; this one waits for it to stop")]
    Locked,
    #[error("the evidence volume has format {0:?}, and this release writes format {FORMAT}: upgrade Skep")]
    Format(String),
    #[error("cannot write the evidence volume: {0}")]
    Io(#[from] io::Error),
}

pub struct Store {
    root: PathBuf,
    journal: Mutex<Journal>,
    /// The captures that each session has stored, by its directory.
    held: Mutex<HashMap<PathBuf, HashSet<u64>>>,
    used: AtomicU64,
    /// Grows with every change to `used`.
    churn: AtomicU64,
    /// The bytes of spools. They have no names, so no survey finds them.
    spooled: AtomicU64,
    failure: Mutex<Option<String>>,
    pub(super) archived: OnceLock<Arc<Archived>>,
    pub(super) marks: Marks,
    /// How many more writes work, where a test has set that.
    #[cfg(test)]
    pub(crate) writes_left: Mutex<Option<usize>>,
    _lock: File,
}

impl Store {
    /// Locks `root`, lays it out if it is new, and mends the journals' last lines.
    pub fn open(root: &Path, listener: &str) -> Result<Self, OpenError> {
        let lock = File::options().create(true).append(true).open(make_private(root)?.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::Locked,
            TryLockError::Error(error) => error.into(),
        })?;
        match fs::read_to_string(root.join(FORMAT_FILE)) {
            Ok(found) if found.trim() == FORMAT.to_string() => {}
            Ok(found) => return Err(OpenError::Format(found.trim().into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                replace(&root.join(FORMAT_FILE), format!("{FORMAT}\n").as_bytes())?;
            }
            Err(error) => return Err(error.into()),
        }
        for directory in [root.join(JOURNAL), root.join(SESSIONS), root.join(FILES), root.join(PRIVATE).join(OPEN)] {
            fs::create_dir_all(directory)?;
        }
        for journal in fs::read_dir(root.join(JOURNAL))? {
            Appender::open(&journal?.path())?;
        }
        // Readers keep their index on their own disks. A release that kept it here can make it again.
        let _ = fs::remove_dir_all(root.join(INDEX));
        Ok(Self {
            root: root.into(),
            journal: Mutex::new(Journal::new(root.join(JOURNAL), listener)),
            held: Mutex::default(),
            used: AtomicU64::default(),
            churn: AtomicU64::default(),
            spooled: AtomicU64::default(),
            failure: Mutex::default(),
            archived: OnceLock::new(),
            marks: Marks::open(root)?,
            #[cfg(test)]
            writes_left: Mutex::default(),
            _lock: lock,
        })
    }

    /// Says which archive the volume is copied to, if any, before anything is written. Returns the account of it.
    pub(crate) fn archive_to(&self, url: Option<&str>) -> Option<Arc<Archived>> {
        let Some(url) = url else {
            Archived::pause(&self.root);
            return None;
        };
        let archived = self.archived.get_or_init(|| Archived::load(&self.root, url).into());
        // A name that the bucket knows must not come again, though its file may be gone.
        self.journal.locked().has_removed |= !archived.state().journals.is_empty();
        Some(archived.clone())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The directory for the listener's own state.
    pub fn private(&self) -> PathBuf {
        self.root.join(PRIVATE)
    }

    pub fn capture_path(&self, sha256: &str) -> PathBuf {
        self.root.join(FILES).join(sha256)
    }

    /// Returns the length of the line.
    pub fn journal(&self, event: &Event) -> io::Result<u64> {
        self.journal_if(event, |_| true)
    }

    /// Adds nothing unless `admits` agrees to the line's length.
    pub(crate) fn journal_if(&self, event: &Event, admits: impl FnOnce(u64) -> bool) -> io::Result<u64> {
        let line = json_line(event)?;
        if !admits(line.len() as u64) {
            return Ok(0);
        }
        self.write(|| self.journal.locked().append(event.time, &line))?;
        self.add_used(line.len() as u64);
        Ok(line.len() as u64)
    }

    pub(super) fn limit_journal(&self, part_size: u64) {
        self.journal.locked().part_size = part_size;
    }

    pub(super) fn remove_journal(&self, path: &Path, written: SystemTime) -> io::Result<bool> {
        self.journal.locked().remove(path, written)
    }

    /// Keeps a capture from retention, which cannot know of it before the session's files name it.
    pub(super) fn hold_capture(&self, capture: &Path, session: &Path) {
        self.held.locked().entry(session.into()).or_default().insert(held_key(capture));
    }

    /// Lets go of what sealed sessions held. It must not be called between a survey and its removals.
    pub(super) fn release_captures(&self) {
        let holders: Vec<_> = self.held.locked().keys().cloned().collect();
        for sealed in holders.iter().filter(|session| session.join(SEAL).exists()) {
            self.held.locked().remove(sealed);
        }
    }

    pub(super) fn remove_session(&self, session: &Path) -> io::Result<()> {
        fs::remove_dir_all(session)?;
        self.held.locked().remove(session);
        Ok(())
    }

    /// Returns whether it was removed, which it is not while a session holds it.
    pub(super) fn remove_capture(&self, capture: &Path) -> io::Result<bool> {
        let (held, key) = (self.held.locked(), held_key(capture));
        if held.values().any(|keys| keys.contains(&key)) { Ok(false) } else { fs::remove_file(capture).map(|()| true) }
    }

    /// Makes a write, and notes its failure.
    pub(crate) fn write<T>(&self, write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        #[cfg(test)]
        if self.writes_left.locked().as_mut().is_some_and(|left| std::mem::replace(left, left.saturating_sub(1)) == 0) {
            return self.watch(Err(io::ErrorKind::StorageFull.into()));
        }
        self.watch(write())
    }

    /// Notes a failed write, so that nothing more is run until [`Store::check`] finds the volume working.
    pub fn watch<T>(&self, outcome: io::Result<T>) -> io::Result<T> {
        outcome.inspect_err(|error| {
            if self.failure.locked().replace(error.to_string()).is_none() {
                tracing::error!(%error, "cannot write evidence");
            }
        })
    }

    /// Why evidence cannot be written, if it cannot.
    pub fn failure(&self) -> Option<String> {
        self.failure.locked().clone()
    }

    /// Tries a write, so that a full or read-only volume shows before a visitor comes, and so that its recovery does.
    pub fn check(&self) {
        let size = if self.failure().is_some() { HEADROOM } else { 1 };
        let trial = || tempfile::tempfile_in(self.private()).and_then(|mut file| file.write_all(&vec![1; size]));
        if self.write(trial).is_ok() && size == HEADROOM {
            tracing::info!("evidence can be written again");
            *self.failure.locked() = None;
        }
    }

    pub fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }

    pub fn add_used(&self, bytes: u64) {
        self.correct_used(0, bytes);
    }

    /// What was counted as `counted` bytes has turned out to be `found`.
    pub(crate) fn correct_used(&self, counted: u64, found: u64) {
        self.used.update(Ordering::Relaxed, Ordering::Relaxed, |used| (used + found).saturating_sub(counted));
        self.churn.fetch_add(counted.max(found), Ordering::Relaxed);
    }

    /// Between two calls it grows by the bytes that were written, moved or removed.
    pub(super) fn churn(&self) -> u64 {
        self.churn.load(Ordering::Relaxed)
    }

    pub(crate) fn spooled(&self) -> u64 {
        self.spooled.load(Ordering::Relaxed)
    }

    pub(crate) fn set_spooled(&self, bytes: u64) {
        self.spooled.store(bytes, Ordering::Relaxed);
    }
}

/// Two captures with one key only keep each other a little longer.
fn held_key(capture: &Path) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(capture)
}

fn make_private(root: &Path) -> io::Result<PathBuf> {
    let private = root.join(PRIVATE);
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&private)?;
    Ok(private)
}

/// Writes a file so that a reader sees its old content or its new, never a part.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    fs::write(&draft, content).and_then(|()| put_in_place(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// ext4 answers a rename over a file by starting to write the new one out, which each login would pay for.
/// An exchange does not.
fn put_in_place(draft: &Path, path: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if path.ends_with(super::format::METADATA)
            && renameat_with(CWD, draft, CWD, path, RenameFlags::EXCHANGE).is_ok()
        {
            return fs::remove_file(draft);
        }
    }
    fs::rename(draft, path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_listener_is_kept_out_until_the_first_is_gone() {
        let root = tempfile::tempdir().unwrap();
        let first = Store::open(root.path(), "a").unwrap();
        assert!(matches!(Store::open(root.path(), "b"), Err(OpenError::Locked)));
        drop(first);
        assert!(Store::open(root.path(), "b").is_ok());
    }

    #[test]
    fn a_later_format_is_not_written_to() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join(FORMAT_FILE), "2\n").unwrap();
        assert!(matches!(Store::open(root.path(), "a"), Err(OpenError::Format(found)) if found == "2"));
    }
}
