//! Answers each request from the files. This runs inside the listener, so it streams, and keeps nothing between calls.

mod archive;
mod captures;
mod digests;
mod each;
mod events;
mod follow;
mod input;
mod list;
mod locate;
mod metadata;
mod overview;
mod script;
mod seals;
mod summary;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

pub use archive::unpack;
pub(super) use archive::{append_bytes, append_entry};
pub(super) use events::Head;
pub use events::Seen;

use self::each::write_each;
use self::locate::locate;
use super::feed::{Feed, Pick};
use super::filter::Filter;
use super::request::Request;
use super::{Error, Result, write_line};
use crate::evidence::format::{Frame, FrameKind, RECORDING};
use crate::evidence::read::{Place, Volume, is_evidence};

pub struct Store(Root);

enum Root {
    /// A listener serves it from before it is laid out.
    Mounted(PathBuf),
    Opened(Volume),
}

impl Store {
    pub(super) fn on_volume(root: PathBuf) -> Self {
        Self(Root::Mounted(root))
    }

    /// An owner's copy of a volume. It is never written to.
    pub fn copy(root: PathBuf) -> Result<Self> {
        Ok(Self::of(Volume::open(&root)?))
    }

    pub(crate) fn of(volume: Volume) -> Self {
        Self(Root::Opened(volume))
    }

    fn volume(&self) -> Result<Volume> {
        match &self.0 {
            Root::Mounted(root) => Ok(Volume::open(root)?),
            Root::Opened(volume) => Ok(volume.clone()),
        }
    }

    pub(super) fn answer(&self, request: Request, out: &mut dyn Write) -> Result<()> {
        let volume = &self.volume()?;
        answer(volume, request, &mut |filter| list::select(volume, filter), out)
    }

    pub(super) fn feed(&self, feed: Feed, out: &mut dyn Write) -> Result<()> {
        let volume = &self.volume()?;
        match feed {
            Feed::Inventory => digests::inventory(volume, out),
            Feed::Day { date } => digests::day(volume, date, out),
            Feed::Digests { date, ids, rules } => digests::digests(volume, date, &ids, &rules, out),
            Feed::Captures { prefix } => locate::captures(volume, &prefix, out),
            Feed::Journal { path, from } => {
                Ok(volume.file_from(&path, from)?.map(|mut file| io::copy(&mut file, out)).transpose().map(drop)?)
            }
            Feed::Matching { filter, among } => digests::matching(volume, &filter, &among, out),
            Feed::Picked { request, mut picks } => {
                answer(volume, request, &mut |_| Ok(std::mem::take(&mut picks)), out)
            }
        }
    }
}

fn answer(
    volume: &Volume,
    request: Request,
    select: &mut dyn FnMut(&Filter) -> Result<Vec<Pick>>,
    out: &mut dyn Write,
) -> Result<()> {
    match request {
        Request::Locate { prefix } => write_line(out, &locate(volume, &prefix)?),
        Request::File { path } => {
            let file = if is_evidence(&path) { volume.file(&path)? } else { None };
            let mut file = file.ok_or_else(|| Error::NotFound(format!("the evidence has no {path}")))?;
            Ok(io::copy(&mut file, out).map(drop)?)
        }
        Request::Sessions { filter, page } => list::write(volume, &filter, page, out),
        Request::Metadata { filter } => write_each(volume, &select(&filter)?, out, |pick, out| {
            metadata::load(volume, &pick.place())?.map_or(Ok(()), |metadata| write_line(out, &metadata))
        }),
        Request::Events { filter, types } => {
            // A session that began before a period may have events in it.
            let since = filter.since.filter(|_| filter.picks_sessions());
            events::write(volume, select(&Filter { since, ..filter.clone() })?, &filter, &types, out)
        }
        Request::Journal { types } => events::write_journal(volume, &types, out),
        Request::Excerpts { place, limit } => excerpts(volume, &place, limit, out),
        Request::Follow { cursor } => write_line(out, &follow::news(volume, cursor)?),
        Request::Overview { since } => write_line(out, &overview::build(volume, since)?),
        Request::Archive { filter } => archive::write(volume, &select(&filter)?, &filter, out),
        Request::Verify { place } => seals::write(volume, place, out),
    }
}

fn excerpts(volume: &Volume, place: &Place, limit: u64, out: &mut dyn Write) -> Result<()> {
    let Some(mut lines) = volume.lines(&place.file(RECORDING), 0)? else { return Ok(()) };
    let mut sent = HashMap::<_, u64>::new();
    while let Some(line) = lines.line()? {
        let Ok(frame) = serde_json::from_slice::<Frame>(line) else { continue };
        if let FrameKind::Stdin(data) | FrameKind::Stdout(data) | FrameKind::Stderr(data) = &frame.kind {
            let Some(command) = frame.command_id else { continue };
            let sent = sent.entry((command, matches!(frame.kind, FrameKind::Stdin(_)))).or_default();
            if *sent > limit {
                continue;
            }
            *sent += data.bytes().len() as u64;
        }
        out.write_all(line)?;
    }
    Ok(())
}
