//! One session's directory, from its creation, or its recovery after a crash, to its seal.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::appender::Appender;
use super::draft::Draft;
use super::format::*;
use super::hash::{sha256, sha256_of_file};
use super::rebuild;
use super::store::{BLOCK, OPEN, Store, replace};
use crate::event::{Event, Via};

/// The final comparison as it arrives, a change a line.
pub(super) const CHANGES_DRAFT: &str = "changes.part";
/// The most captures of one session that are forced to disk before its seal. The kernel writes the rest in time.
const SYNCED_CAPTURES: usize = 64;

#[derive(Clone, Copy)]
pub enum Log {
    Events,
    Transcript,
    Recording,
    Changes,
}

pub struct SessionWriter {
    store: Arc<Store>,
    directory: PathBuf,
    events: Appender,
    transcript: Appender,
    recording: Appender,
    changes: Option<Appender>,
    drafts: u64,
}

/// A session that a listener began and did not see through.
#[derive(Clone)]
pub struct Unfinished {
    pub id: String,
    date: String,
    directory: PathBuf,
    marker: PathBuf,
}

impl SessionWriter {
    pub fn create(store: Arc<Store>, metadata: &Metadata) -> io::Result<Self> {
        let directory = session_dir(store.root(), metadata);
        let writer = store.write(|| {
            File::create(marker(&store, metadata))?;
            fs::create_dir_all(&directory)?;
            Self::open(store.clone(), directory)
        })?;
        writer.write_metadata(metadata)?;
        // The directory, and the last block of each file.
        store.add_used((SEALED.len() as u64 + 2) * BLOCK);
        Ok(writer)
    }

    fn open(store: Arc<Store>, directory: PathBuf) -> io::Result<Self> {
        let open = |name| Appender::open(&directory.join(name));
        let changes = directory.join(CHANGES_DRAFT).exists().then(|| open(CHANGES_DRAFT)).transpose()?;
        let (events, transcript, recording) = (open(EVENTS)?, open(TRANSCRIPT)?, open(RECORDING)?);
        Ok(Self { store, directory, events, transcript, recording, changes, drafts: 0 })
    }

    /// The bytes in the session's own files.
    pub fn length(&self) -> u64 {
        [&self.events, &self.transcript, &self.recording].into_iter().chain(&self.changes).map(Appender::length).sum()
    }

    pub fn append(&mut self, log: Log, lines: &[u8]) -> io::Result<()> {
        let appender = match (log, &mut self.changes) {
            (Log::Events, _) => &mut self.events,
            (Log::Transcript, _) => &mut self.transcript,
            (Log::Recording, _) => &mut self.recording,
            (Log::Changes, Some(changes)) => changes,
            (Log::Changes, none) => {
                none.insert(self.store.write(|| Appender::open(&self.directory.join(CHANGES_DRAFT)))?)
            }
        };
        self.store.write(|| appender.append(lines))?;
        self.store.add_used(lines.len() as u64);
        Ok(())
    }

    pub fn write_metadata(&self, metadata: &Metadata) -> io::Result<()> {
        self.store.write(|| replace(&self.directory.join(METADATA), &pretty(metadata)?))
    }

    pub fn draft(&mut self, via: Via) -> io::Result<Draft> {
        self.drafts += 1;
        self.store.write(|| Draft::create(self.directory.join(format!("{}.{}", self.drafts, via.as_str()))))
    }

    /// Clears out what a crash left half written, and hands back piped input, of which there is no other copy.
    pub fn take_abandoned_input(&self) -> io::Result<Vec<Draft>> {
        let uploads = self.take_abandoned_uploads()?.into_iter();
        Ok(uploads.filter_map(|(via, draft)| (via == Via::Stdin).then_some(draft)).collect())
    }

    /// The same, for all that a visitor sent: it may never have reached a box.
    pub(crate) fn take_abandoned_uploads(&self) -> io::Result<Vec<(Via, Draft)>> {
        let mut uploads = Vec::new();
        for entry in fs::read_dir(&self.directory)? {
            let path = entry?.path();
            let is_by = |via: &Via| path.extension().is_some_and(|extension| extension == via.as_str());
            if let Some(via) = [Via::Stdin, Via::Scp, Via::Sftp, Via::Network, Via::Fetch].into_iter().find(is_by) {
                uploads.push((via, Draft::adopt(path)?));
            } else if !SEALED.iter().chain([&CHANGES_DRAFT]).any(|name| path.ends_with(name)) {
                fs::remove_file(path)?;
            }
        }
        Ok(uploads)
    }

    /// What has been written so far. A line that is not understood is passed over, and stays.
    pub fn read<T: serde::de::DeserializeOwned>(&self, log: Log) -> impl Iterator<Item = T> + use<T> {
        let name = match log {
            Log::Events => EVENTS,
            Log::Transcript => TRANSCRIPT,
            Log::Recording => RECORDING,
            Log::Changes => CHANGES_DRAFT,
        };
        lines(&self.directory.join(name)).filter_map(|line| serde_json::from_slice(&line).ok())
    }

    /// Writes the last documents, and returns the seal's own hash.
    pub fn seal(self, metadata: &Metadata, captures: BTreeSet<String>, incomplete: bool) -> io::Result<String> {
        self.write_metadata(metadata)?;
        self.store.write(|| self.write_changes(incomplete))?;
        self.store.write(|| self.write_seal(metadata, captures))
    }

    fn write_changes(&self, mut incomplete: bool) -> io::Result<()> {
        let changes = lines(&self.directory.join(CHANGES_DRAFT));
        // One damaged line would make the whole document unreadable.
        let changes = changes.filter(|line| {
            let intact = serde_json::from_slice::<Change>(line).is_ok();
            incomplete |= !intact;
            intact
        });
        let mut out = BufWriter::new(File::create(self.directory.join(CHANGES))?);
        out.write_all(b"{\"changes\": [")?;
        for (index, line) in changes.enumerate() {
            out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
            out.write_all(&line)?;
        }
        out.write_all(if incomplete { b"], \"incomplete\": true}\n" } else { b"]}\n" })?;
        out.flush()
    }

    fn write_seal(&self, metadata: &Metadata, captures: BTreeSet<String>) -> io::Result<String> {
        let mut files = BTreeMap::new();
        for name in SEALED {
            files.insert(name.to_owned(), sha256_of_file(&self.directory.join(name))?);
        }
        // Most sessions are a bare login, which the journal has too: not worth waiting for the disk.
        if metadata.pod.is_some() || metadata.counts.commands > 0 {
            let captured = captures.iter().take(SYNCED_CAPTURES).map(|name| self.store.capture_path(name));
            for path in SEALED.iter().map(|name| self.directory.join(name)).chain(captured) {
                File::open(path).and_then(|file| file.sync_data()).unwrap_or_else(|error| {
                    tracing::warn!(%error, session = metadata.session, "cannot force a file to disk");
                });
            }
        }
        let seal = pretty(&Seal { format: FORMAT, session: metadata.session.clone(), files, captures })?;
        replace(&self.directory.join(SEAL), &seal)?;
        self.store.add_used(seal.len() as u64);
        if self.changes.is_some() {
            fs::remove_file(self.directory.join(CHANGES_DRAFT))?;
        }
        Ok(sha256(&seal))
    }
}

impl Store {
    /// Marks a session as seen through: sealed, and its seal in the journal.
    pub fn finish(&self, metadata: &Metadata) -> io::Result<()> {
        self.write(|| fs::remove_file(marker(self, metadata)))
    }

    pub(super) fn is_open(&self, date: &str, id: &str) -> io::Result<bool> {
        self.private().join(OPEN).join(format!("{date}_{id}")).try_exists()
    }

    /// The sessions that are open now, or were when a listener died.
    pub fn unfinished(&self) -> io::Result<Vec<Unfinished>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(self.private().join(OPEN))? {
            let entry = entry?;
            if let Some((date, id)) = entry.file_name().to_string_lossy().split_once('_') {
                let directory = self.root().join(SESSIONS).join(date).join(id);
                found.push(Unfinished { id: id.into(), date: date.into(), directory, marker: entry.path() });
            }
        }
        Ok(found)
    }
}

/// How far an unfinished session had come.
pub enum Resumed {
    /// Nothing is left to do.
    Done,
    /// Sealed, but the journal lacks this `session.closed`, to which the seal's hash must be added.
    Unjournalled {
        metadata: Box<Metadata>,
        closed: Box<Event>,
        seal: String,
    },
    Unsealed {
        metadata: Box<Metadata>,
        writer: Box<SessionWriter>,
    },
}

impl Unfinished {
    pub(crate) fn of(store: &Store, metadata: &Metadata) -> Self {
        let (id, date) = (metadata.session.clone(), metadata.started.date());
        Self { id, date, directory: session_dir(store.root(), metadata), marker: marker(store, metadata) }
    }

    /// Whether it has still not been seen through.
    pub(crate) fn remains(&self) -> bool {
        self.marker.exists()
    }

    /// Rebuilt from the events if it is damaged. `None` where the session never began.
    pub(crate) fn metadata(&self) -> io::Result<Option<Metadata>> {
        let mut events =
            lines(&self.directory.join(EVENTS)).filter_map(|line| serde_json::from_slice(&line).ok()).peekable();
        let stored = match fs::read(self.directory.join(METADATA)) {
            Ok(json) => serde_json::from_slice(&json).ok(),
            // Metadata comes before the first event.
            Err(error) if error.kind() == io::ErrorKind::NotFound && events.peek().is_none() => return Ok(None),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        Ok(Some(stored.unwrap_or_else(|| rebuild::metadata(&self.date, &self.id, events))))
    }

    pub fn resume(self, store: &Arc<Store>) -> io::Result<Resumed> {
        let Some(metadata) = self.metadata()?.map(Box::new) else {
            let _ = fs::remove_dir_all(&self.directory);
            return fs::remove_file(self.marker).map(|()| Resumed::Done);
        };
        if !self.directory.join(SEAL).exists() {
            let writer = Box::new(SessionWriter::open(store.clone(), self.directory)?);
            return Ok(Resumed::Unsealed { metadata, writer });
        }
        let _ = fs::remove_file(self.directory.join(CHANGES_DRAFT));
        let seal = sha256_of_file(&self.directory.join(SEAL))?;
        let closed: Box<Event> =
            serde_json::from_slice(&lines(&self.directory.join(EVENTS)).last().unwrap_or_default())
                .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        if journal_holds(store, &closed.time.date(), &seal)? {
            return fs::remove_file(self.marker).map(|()| Resumed::Done);
        }
        Ok(Resumed::Unjournalled { metadata, closed, seal })
    }
}

fn journal_holds(store: &Store, date: &str, text: &str) -> io::Result<bool> {
    for entry in fs::read_dir(store.root().join(JOURNAL))? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(date)
            && lines(&entry.path()).any(|line| memchr::memmem::find(&line, text.as_bytes()).is_some())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn marker(store: &Store, metadata: &Metadata) -> PathBuf {
    store.private().join(OPEN).join(format!("{}_{}", metadata.started.date(), metadata.session))
}

fn lines(path: &Path) -> impl Iterator<Item = Vec<u8>> + use<> {
    File::open(path).into_iter().flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok))
}

fn pretty(document: &impl serde::Serialize) -> io::Result<Vec<u8>> {
    let mut json = serde_json::to_vec_pretty(document)?;
    json.push(b'\n');
    Ok(json)
}
