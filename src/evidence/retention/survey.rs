//! Takes stock of the volume: what can be removed, whose it is, and what it costs.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirEntry, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::time::SystemTime;

use serde::Deserialize;

use crate::event::{Time, source_of};
use crate::evidence::format::{
    CHANGES, EVENTS, FILES, INDEX, JOURNAL, MARKS, METADATA, PRIVATE, RECORDING, SEAL, SESSIONS, TRANSCRIPT,
};
use crate::evidence::store::{BLOCK, Store};
use crate::evidence::writer::CHANGES_DRAFT;

/// Bytes, then inodes.
pub(super) type Cost = [u64; 2];
pub(super) const BYTES: usize = 0;

/// A session, a journal file, or a capture that nothing refers to.
pub(super) struct Item {
    pub kind: Kind,
    /// Relative to the volume.
    pub path: Box<str>,
    /// When it was last written.
    pub time: SystemTime,
    /// Without its captures.
    pub cost: Cost,
    /// Places in [`Survey::captures`].
    pub captures: Box<[u32]>,
    /// There is an archive, and it lacks this.
    pub is_unarchived: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A bare one holds nothing that the journal lacks: its visitor logged in, and sent no command or file.
    Session {
        source: IpAddr,
        is_open: bool,
        is_bare: bool,
    },
    Journal,
    Stray,
}

pub(super) struct Captured {
    pub hash: [u8; 32],
    pub bytes: u64,
    pub users: u32,
}

#[derive(Default)]
pub(super) struct Survey {
    /// Oldest first.
    pub items: Vec<Item>,
    /// In order of their hashes.
    pub captures: Vec<Captured>,
    /// Of all that is Skep's. Other files on the volume only lessen the free space.
    pub total: Cost,
}

impl Survey {
    /// Fails if it cannot tell what some session refers to, since no capture is then safe to remove.
    pub fn take(store: &Store) -> io::Result<Self> {
        let (root, mut survey) = (store.root(), Self::default());
        for entry in entries(root)?
            .filter(|entry| [JOURNAL, PRIVATE, INDEX, MARKS].iter().any(|name| entry.file_name() == *name))
        {
            survey.total = add(survey.total, measure(&entry));
        }
        // Captures come first: one that is stored later is then no candidate.
        for entry in entries(&root.join(FILES))? {
            let cost @ [bytes, _] = measure(&entry);
            survey.total = add(survey.total, cost);
            survey.captures.extend(hash(&entry.file_name().to_string_lossy()).map(|hash| Captured {
                hash,
                bytes,
                users: 0,
            }));
        }
        survey.captures.sort_unstable_by_key(|capture| capture.hash);
        let archived = store.archived.get();
        for day in entries(&root.join(SESSIONS))? {
            let copied = archived.map(|archived| archived.sessions(&name(&day)));
            for session in entries(&day.path())? {
                let id = u64::from_str_radix(&name(&session), 16).ok();
                let is_unarchived = copied.as_ref().zip(id).is_some_and(|(copied, id)| !copied.contains(&id));
                survey.add_session(store, &name(&day), &session, is_unarchived)?;
            }
        }
        for entry in entries(&root.join(JOURNAL))? {
            // The time comes first: a file that grows after it is not removed.
            let (path, time) = (format!("{JOURNAL}/{}", name(&entry)), modified(&entry.path()));
            let (cost, length) = (measure(&entry), entry.metadata().map_or(0, |file| file.len()));
            let is_unarchived = archived.is_some_and(|archived| !archived.has_journal(&path, length));
            survey.items.push(Item {
                kind: Kind::Journal,
                path: path.into(),
                time,
                cost,
                captures: [].into(),
                is_unarchived,
            });
        }
        for capture in survey.captures.iter().filter(|capture| capture.users == 0) {
            let path = capture.path();
            let (time, cost) = (modified(&root.join(&path)), [capture.bytes, 1]);
            survey.items.push(Item {
                kind: Kind::Stray,
                path: path.into(),
                time,
                cost,
                captures: [].into(),
                is_unarchived: false,
            });
        }
        survey.items.sort_unstable_by(|one, other| (one.time, &one.path).cmp(&(other.time, &other.path)));
        Ok(survey)
    }

    fn add_session(&mut self, store: &Store, date: &str, entry: &DirEntry, is_unarchived: bool) -> io::Result<()> {
        #[derive(Deserialize)]
        struct Summary {
            src_ip: IpAddr,
            ended: Option<Time>,
            pod: Option<String>,
        }
        let (id, directory, cost) = (name(entry), entry.path(), measure(entry));
        self.total = add(self.total, cost);
        let is_open = store.is_open(date, &id)?;
        let summary =
            fs::read(directory.join(METADATA)).ok().and_then(|json| serde_json::from_slice::<Summary>(&json).ok());
        let is_empty = |name: &&str| fs::metadata(directory.join(name)).is_ok_and(|file| file.len() == 0);
        let ran_nothing = summary.as_ref().is_some_and(|summary| summary.pod.is_none())
            && [TRANSCRIPT, RECORDING].iter().all(is_empty);
        // An event has its source under the same name.
        let summary = summary.or_else(|| {
            let events = BufReader::new(File::open(directory.join(EVENTS)).ok()?);
            serde_json::Deserializer::from_reader(events).into_iter().next()?.ok()
        });
        let source = summary.as_ref().map_or(Ipv4Addr::UNSPECIFIED.into(), |summary| source_of(summary.src_ip));
        let time =
            summary.and_then(|summary| summary.ended).map_or_else(|| modified(&directory), |ended| ended.0.into());
        let place = |hash: &[u8; 32]| self.captures.binary_search_by_key(hash, |capture| capture.hash).ok();
        let mut captures: Vec<_> = references(&directory)?.iter().filter_map(place).map(|place| place as u32).collect();
        captures.sort_unstable();
        captures.dedup();
        for place in &captures {
            self.captures.get_mut(*place as usize).into_iter().for_each(|capture| capture.users += 1);
        }
        let is_bare = ran_nothing && captures.is_empty();
        let (kind, path) = (Kind::Session { source, is_open, is_bare }, format!("{SESSIONS}/{date}/{id}").into());
        self.items.push(Item { kind, path, time, cost, captures: captures.into(), is_unarchived });
        Ok(())
    }

    /// What each item costs in one measure, with its part of each capture that it shares.
    pub fn weights(&self, measure: usize) -> Vec<u64> {
        let part = |place: &u32| {
            let capture = self.captures.get(*place as usize)?;
            Some(of([capture.bytes, 1], measure) as f64 / f64::from(capture.users.max(1)))
        };
        let weigh = |item: &Item| of(item.cost, measure) + item.captures.iter().filter_map(part).sum::<f64>() as u64;
        self.items.iter().map(weigh).collect()
    }

    /// The places of each source's sessions, oldest first.
    pub fn by_source(&self) -> HashMap<IpAddr, Vec<usize>> {
        let mut sources = HashMap::<_, Vec<_>>::new();
        for (place, item) in self.items.iter().enumerate() {
            if let Kind::Session { source, .. } = item.kind {
                sources.entry(source).or_default().push(place);
            }
        }
        sources
    }
}

impl Captured {
    pub fn path(&self) -> String {
        format!("{FILES}/{}", hex::encode(self.hash))
    }
}

/// What these sessions take, with each of their captures once.
pub(super) fn bytes_of(store: &Store, sessions: &[&str]) -> io::Result<u64> {
    let (mut bytes, mut captures) = (0, HashSet::new());
    for directory in sessions.iter().map(|session| store.root().join(session)) {
        bytes += entries(&directory)?.map(|entry| of(measure(&entry), BYTES)).sum::<u64>();
        captures.extend(references(&directory)?);
    }
    let files = captures.iter().filter_map(|hash| fs::metadata(store.capture_path(&hex::encode(hash))).ok());
    Ok(bytes + files.map(|file| file.len().next_multiple_of(BLOCK)).sum::<u64>())
}

pub(super) fn of(cost: Cost, measure: usize) -> u64 {
    cost.get(measure).copied().unwrap_or(0)
}

fn add([bytes, inodes]: Cost, [more_bytes, more_inodes]: Cost) -> Cost {
    [bytes + more_bytes, inodes + more_inodes]
}

/// The captures in the session's seal or, where it has no sound one, in what it has recorded.
fn references(directory: &Path) -> io::Result<Vec<[u8; 32]>> {
    #[derive(Deserialize)]
    struct Sealed {
        captures: Vec<String>,
    }
    let seal = present(fs::read(directory.join(SEAL)))?;
    if let Some(Sealed { captures }) = seal.and_then(|json| serde_json::from_slice(&json).ok()) {
        return Ok(captures.iter().filter_map(|name| hash(name)).collect());
    }
    let (field, mut found) = (memchr::memmem::Finder::new("\"sha256\":\""), Vec::new());
    // The draft comes before the document that replaces it.
    for name in [EVENTS, CHANGES_DRAFT, CHANGES] {
        for line in
            present(File::open(directory.join(name)))?.into_iter().flat_map(|file| BufReader::new(file).split(b'\n'))
        {
            let line = line?;
            let value = field.find(&line).and_then(|start| line.get(start + field.needle().len()..)?.get(..64));
            found.extend(value.and_then(|value| hash(std::str::from_utf8(value).ok()?)));
        }
    }
    Ok(found)
}

fn hash(name: &str) -> Option<[u8; 32]> {
    hex::decode(name).ok()?.try_into().ok()
}

/// In whole blocks, as most filesystems store it. Links are not followed.
fn measure(entry: &DirEntry) -> Cost {
    if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
        return entries(&entry.path()).into_iter().flatten().map(|entry| measure(&entry)).fold([BLOCK, 1], add);
    }
    [entry.metadata().map_or(0, |file| file.len().next_multiple_of(BLOCK)), 1]
}

fn entries(directory: &Path) -> io::Result<impl Iterator<Item = DirEntry> + use<>> {
    Ok(present(fs::read_dir(directory))?.into_iter().flatten().flatten())
}

fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

fn name(entry: &DirEntry) -> String {
    entry.file_name().to_string_lossy().into_owned()
}

fn modified(path: &Path) -> SystemTime {
    fs::metadata(path).and_then(|file| file.modified()).unwrap_or_else(|_| SystemTime::now())
}
