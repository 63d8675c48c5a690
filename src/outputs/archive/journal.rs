//! Copies what each journal file has gained, as pieces of whole lines that never overlap.

use std::io;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use serde::Deserialize;
use tokio::time::Instant;

use super::uploader::Uploader;
use crate::event::Time;
use crate::evidence::archived::{Archived, Copied};
use crate::evidence::bucket::Outcome;
use crate::evidence::bucket::layout::piece;
use crate::evidence::read::Volume;
use crate::off_worker;

const PIECE_BYTES: u64 = 2 << 20;
/// A round starts no piece after this, so that new lines do not wait behind a backlog.
const ROUND: Duration = Duration::from_secs(20);

/// A journal file of which the bucket lacks the end.
pub(super) struct Unsent {
    date: String,
    path: String,
    length: u64,
    pub bytes: u64,
    /// The time of its first line that waits.
    pub since: SystemTime,
}

/// The most recently written first.
pub(super) fn backlog(volume: &Volume, archived: &Archived) -> io::Result<Vec<Unsent>> {
    #[derive(Deserialize)]
    struct Line {
        time: Time,
    }
    let (copied, mut backlog) = (archived.state().journals, Vec::new());
    for (date, path) in volume.journals().map_err(io::Error::other)? {
        let done = copied.get(&path).map_or(0, |copied| copied.done);
        let Some(file) = volume.facts(&path).filter(|file| file.len() > done) else { continue };
        let (length, written) = (file.len(), file.modified()?);
        let lines = volume.lines(&path, done).map_err(io::Error::other)?;
        let first = lines.map(|mut lines| lines.parsed::<Line>()).transpose()?.flatten();
        let since = first.map_or(written, |line| line.time.0.into());
        backlog.push((written, Unsent { date, path, length, bytes: length - done, since }));
    }
    backlog.sort_by_key(|(written, _)| std::cmp::Reverse(*written));
    Ok(backlog.into_iter().map(|(_, unsent)| unsent).collect())
}

/// Returns whether it got to the end.
pub(super) async fn copy(volume: &Volume, to: &Uploader, backlog: &[Unsent]) -> Outcome<bool> {
    let began = Instant::now();
    for Unsent { date, path, length, .. } in backlog {
        loop {
            let Copied { done, next } = to.archived.state().journals.get(path).copied().unwrap_or_default();
            let limit = if next > done { next } else { (*length).min(done + PIECE_BYTES) };
            if limit <= done {
                break;
            } else if began.elapsed() > ROUND {
                return Ok(false);
            }
            to.announce(path).await?;
            let _room = to.room(limit - done).await;
            let content = off_worker(|| read(volume, path, done, limit))?;
            let end = done + content.len() as u64;
            let note = |copied| to.note(|it| it.journals.extend([(path.clone(), copied)]));
            if content.is_empty() {
                break;
            }
            note(Copied { done, next: end })?;
            let name = path.rsplit('/').next().unwrap_or_default().trim_end_matches(".jsonl");
            to.put(&to.sensor.events(date, &format!("{name}.{done:012}")), content.clone()).await?;
            to.put(&to.sensor.key(&piece(path, end)), content).await?;
            // A slow piece outlasts its first announcement.
            to.announce(path).await?;
            note(Copied { done: end, next: end })?;
        }
    }
    Ok(true)
}

/// The whole lines that start from `start` and before `limit`.
fn read(volume: &Volume, path: &str, start: u64, limit: u64) -> io::Result<Bytes> {
    let Some(mut lines) = volume.lines(path, start).map_err(io::Error::other)? else { return Ok(Bytes::new()) };
    let mut content = Vec::with_capacity((limit - start) as usize);
    while lines.offset() < limit
        && let Some(line) = lines.line()?
    {
        content.extend(line);
    }
    Ok(content.into())
}
