//! Finds the sealed sessions that the bucket lacks, and copies each: captures, files and events, and then the seal.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead};
use std::num::NonZero;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::civil::Date;
use lru::LruCache;
use tokio::time::Instant;

use super::uploader::Uploader;
use crate::event::{Event, Time};
use crate::evidence::archived::Archived;
use crate::evidence::bucket::Outcome;
use crate::evidence::format::{EVENTS, FILES, SEAL, SEALED, SESSIONS, Seal};
use crate::evidence::hash::{is_sha256, sha256_of};
use crate::evidence::read::{Lines, Place, Volume};
use crate::{Locked, off_worker, off_worker_if_large};

const SESSIONS_AT_ONCE: usize = 16;
const FILES_AT_ONCE: usize = 5;
/// A round starts no session after this, so that new ones do not wait behind a backlog.
const ROUND: Duration = Duration::from_secs(10);
/// A round gives up after this many failures. One session that always fails thus holds no other back.
const FAILURES: usize = 16;
/// A session's events go to `events/` in objects of about this size.
const EVENTS_BYTES: usize = 1 << 20;
/// A capture that comes again is put again after this long, so that it expires little before its last session does.
const CAPTURE_FRESH: Duration = Duration::from_secs(24 * 3600);
const CAPTURES_REMEMBERED: NonZero<usize> = NonZero::new(4096).unwrap();
/// How long a day that was found complete is not looked at again.
const COMPLETE_FOR: Duration = Duration::from_secs(3600);

pub(super) struct Waiting {
    pub sealed: SystemTime,
    date: Date,
    id: u64,
}

pub(super) struct Copier {
    /// When each earlier day was found to have no session that is open or waits.
    complete: Mutex<BTreeMap<String, Instant>>,
    captures: Mutex<LruCache<String, Instant>>,
}

impl Default for Copier {
    fn default() -> Self {
        let mut captures = LruCache::unbounded();
        captures.resize(CAPTURES_REMEMBERED);
        Self { complete: Mutex::default(), captures: captures.into() }
    }
}

impl Copier {
    /// The most recently sealed first.
    pub fn backlog(&self, volume: &Volume, archived: &Archived) -> io::Result<Vec<Waiting>> {
        let (mut backlog, mut complete) = (Vec::new(), self.complete.locked());
        complete.retain(|_, found| found.elapsed() < COMPLETE_FOR);
        let recent = Time(Time::now().0 - COMPLETE_FOR).date();
        for day in volume.dates().map_err(io::Error::other)? {
            let Some(date) = day.parse().ok().filter(|_| !complete.contains_key(&day)) else { continue };
            let (known, mut others) = (archived.sessions(&day), Vec::new());
            let note = |id: String| others.extend(u64::from_str_radix(&id, 16).ok().filter(|id| !known.contains(id)));
            volume.each_session(&day, note).map_err(io::Error::other)?;
            if others.is_empty() && day < recent {
                complete.insert(day, Instant::now());
            }
            for id in others {
                let seal = volume.facts(&place(date, id).file(SEAL));
                backlog.extend(seal.and_then(|seal| seal.modified().ok()).map(|sealed| Waiting { sealed, date, id }));
            }
        }
        backlog.sort_unstable_by_key(|waiting| std::cmp::Reverse(waiting.sealed));
        Ok(backlog)
    }

    /// Returns how many it saw to.
    pub async fn copy(&self, volume: &Volume, archived: &Archived, to: &Uploader, all: &[Waiting]) -> Outcome<usize> {
        let (began, failures) = (Instant::now(), Mutex::new(Vec::new()));
        let places = all.iter().map(|waiting| place(waiting.date, waiting.id));
        let places = places.take_while(|_| began.elapsed() < ROUND && failures.locked().len() < FAILURES);
        let copies = stream::iter(places).boxed().map(async |place| {
            let copied = self.copy_one(volume, archived, to, &place).await;
            failures.locked().extend(copied.err());
        });
        let count = copies.buffer_unordered(SESSIONS_AT_ONCE).count().await;
        failures.locked().pop().map_or(Ok(count), Err)
    }

    /// A file that the volume has lost is left out, and `skep verify` names it in either place.
    async fn copy_one(&self, volume: &Volume, archived: &Archived, to: &Uploader, place: &Place) -> Outcome {
        let Some(seal) = open(volume, &place.file(SEAL))? else { return Ok(()) };
        to.announce(&format!("{SESSIONS}/{}", place.date)).await?;
        let read = || serde_json::from_reader(io::BufReader::new(&seal)).map(|seal: Seal| seal.captures);
        let captures = off_worker_if_large(seal.metadata()?.len() as usize, read).unwrap_or_default();
        let captures = stream::iter(captures).map(async |sha256| self.copy_capture(volume, to, sha256).await);
        captures.buffer_unordered(FILES_AT_ONCE).try_collect::<()>().await?;
        let files = stream::iter(SEALED.map(|name| place.file(name))).map(async |path| match open(volume, &path)? {
            Some(file) => to.put_file(&to.sensor.key(&path), file).await,
            None => Ok(()),
        });
        tokio::try_join!(files.buffer_unordered(FILES_AT_ONCE).try_collect::<()>(), copy_events(volume, to, place))?;
        // Retention may have taken files away meanwhile.
        if volume.is_sealed(place) {
            to.put_file(&to.sensor.key(&place.file(SEAL)), seal).await?;
            archived.add_session(place)?;
            to.metrics.sessions.inc();
        }
        Ok(())
    }

    async fn copy_capture(&self, volume: &Volume, to: &Uploader, sha256: String) -> Outcome {
        let is_fresh = self.captures.locked().get(&sha256).is_some_and(|put| put.elapsed() < CAPTURE_FRESH);
        let path = format!("{FILES}/{sha256}");
        // A damaged capture must not replace the good copy that an earlier session brought.
        if !is_fresh
            && is_sha256(&sha256)
            && let Some(file) = open(volume, &path)?
            && off_worker(|| sha256_of(file.try_clone()?))? == sha256
        {
            to.put_file(&to.sensor.key(&path), file).await?;
            self.captures.locked().put(sha256, Instant::now());
        }
        Ok(())
    }
}

/// Puts the events that the journal lacks under their dates. The same session always gives the same objects.
async fn copy_events(volume: &Volume, to: &Uploader, place: &Place) -> Outcome {
    let Some(file) = open(volume, &place.file(EVENTS))? else { return Ok(()) };
    let size = file.metadata()?.len().min(EVENTS_BYTES as u64);
    let (_room, mut lines) = (to.room(size).await, Lines::new(io::BufReader::new(file)));
    for number in 0.. {
        let Some(days) = off_worker_if_large(size as usize, || next_events(&mut lines))? else { break };
        for (date, events) in days {
            to.put(&to.sensor.events(&date, &format!("{}.{number}", place.session)), events.into()).await?;
        }
    }
    Ok(())
}

fn next_events(lines: &mut Lines<impl BufRead>) -> io::Result<Option<BTreeMap<String, Vec<u8>>>> {
    let (start, mut days) = (lines.offset(), BTreeMap::<_, Vec<u8>>::new());
    while lines.offset() - start < EVENTS_BYTES as u64
        && let Some(line) = lines.line()?
    {
        if let Some(event) = serde_json::from_slice::<Event>(line).ok().filter(|event| !event.is_journalled()) {
            days.entry(event.time.date()).or_default().extend(line);
        }
    }
    Ok((lines.offset() > start).then_some(days))
}

fn open(volume: &Volume, path: &str) -> io::Result<Option<File>> {
    volume.file(path).map_err(io::Error::other)
}

fn place(date: Date, id: u64) -> Place {
    Place { date: date.to_string(), session: format!("{id:016x}") }
}
