//! Copies one sealed session: its captures, files and events, and then its seal.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead};

use futures::{StreamExt, TryStreamExt, stream};

use super::uploader::Uploader;
use crate::event::Event;
use crate::evidence::bucket::Outcome;
use crate::evidence::format::{EVENTS, FILES, SEAL, SEALED, SESSIONS, Seal};
use crate::evidence::hash::{is_sha256, sha256_of};
use crate::evidence::read::{Lines, Place, Volume};
use crate::{off_worker, off_worker_if_large};

const FILES_AT_ONCE: usize = 5;
/// A session's events go to `events/` in objects of about this size.
const EVENTS_BYTES: usize = 1 << 20;

/// A file that the volume has lost is left out, and `skep verify` names it in either place.
pub(super) async fn copy(volume: &Volume, to: &Uploader, place: &Place) -> Outcome {
    let Some(seal) = open(volume, &place.file(SEAL))? else { return Ok(()) };
    let day = format!("{SESSIONS}/{}", place.date);
    to.announce(&day).await?;
    let read = || serde_json::from_reader(io::BufReader::new(&seal)).map(|seal: Seal| seal.captures);
    let captures = off_worker_if_large(seal.metadata()?.len() as usize, read).unwrap_or_default();
    let captures = stream::iter(captures).map(async |sha256| copy_capture(volume, to, sha256).await);
    captures.buffer_unordered(FILES_AT_ONCE).try_collect::<()>().await?;
    let files = stream::iter(SEALED.map(|name| place.file(name))).map(async |path| match open(volume, &path)? {
        Some(file) => to.put_file(&to.sensor.key(&path), file).await,
        None => Ok(()),
    });
    tokio::try_join!(files.buffer_unordered(FILES_AT_ONCE).try_collect::<()>(), copy_events(volume, to, place))?;
    // Retention may have taken files away meanwhile.
    if volume.is_sealed(place) {
        // A long copy outlasts its first announcement.
        to.announce(&day).await?;
        to.put_file(&to.sensor.key(&place.file(SEAL)), seal).await?;
        to.archived.add_session(&to.sensor.volume, place)?;
        to.metrics.sessions.inc();
    }
    Ok(())
}

async fn copy_capture(volume: &Volume, to: &Uploader, sha256: String) -> Outcome {
    let path = format!("{FILES}/{sha256}");
    // A damaged capture must not replace the good copy that an earlier session brought.
    if !to.has_capture(&sha256)
        && is_sha256(&sha256)
        && let Some(file) = open(volume, &path)?
        && off_worker(|| sha256_of(file.try_clone()?))? == sha256
    {
        to.put_file(&to.sensor.key(&path), file).await?;
        to.note_capture(sha256);
    }
    Ok(())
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
