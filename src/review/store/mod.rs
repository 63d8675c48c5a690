//! Answers each request from the files. This runs inside the listener, so it streams, and keeps nothing between calls.

mod archive;
mod events;
mod follow;
mod index;
mod list;
mod locate;
mod matcher;
mod metadata;
mod overview;
mod seals;
mod summary;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

pub use archive::unpack;
pub use events::Seen;

use self::index::Index;
use self::locate::locate;
use super::request::Request;
use super::{Error, Result, write_line};
use crate::evidence::format::{Frame, FrameKind, RECORDING};
use crate::evidence::read::{Place, Volume, is_evidence};

/// A copy with fewer sessions is quick without an index, and so is never written to.
const INDEX_COPIES_FROM: usize = 1000;

pub struct Store {
    root: PathBuf,
    index: Index,
}

impl Store {
    pub(super) fn on_volume(root: PathBuf) -> Self {
        Self { index: Index::new(Some(&root)), root }
    }

    /// An owner's copy of a volume.
    pub fn copy(root: PathBuf) -> Result<Self> {
        let (volume, mut sessions) = (Volume::open(&root)?, 0);
        for date in volume.dates()? {
            sessions += volume.sessions(&date)?.len();
            if sessions >= INDEX_COPIES_FROM {
                return Ok(Self::on_volume(root));
            }
        }
        Ok(Self { index: Index::new(None), root })
    }

    /// Adds what is new to the index, and takes out what retention has removed.
    pub(super) fn catch_up(&self) -> Result<()> {
        let volume = Volume::open(&self.root)?;
        self.index.scan(&volume, &mut |_| Ok(()))?;
        overview::catch_up(&volume, &self.index)
    }

    pub(super) fn answer(&self, request: Request, out: &mut dyn Write) -> Result<()> {
        let (volume, index) = (&Volume::open(&self.root)?, &self.index);
        match request {
            Request::Locate { prefix } => write_line(out, &locate(volume, &prefix)?),
            Request::File { path } => {
                let file = if is_evidence(&path) { volume.file(&path)? } else { None };
                let mut file = file.ok_or_else(|| Error::NotFound(format!("the evidence has no {path}")))?;
                Ok(io::copy(&mut file, out).map(drop)?)
            }
            Request::Sessions { filter, page } => list::write(volume, index, &filter, page, out),
            Request::Metadata { filter } => list::select(volume, index, &filter)?.iter().try_for_each(|key| {
                let metadata = metadata::load(volume, &key.place())?;
                metadata.map_or(Ok(()), |metadata| write_line(out, &metadata))
            }),
            Request::Events { filter, types } => events::write(volume, index, &filter, &types, out),
            Request::Journal { types } => events::write_journal(volume, &types, out),
            Request::Excerpts { place, limit } => excerpts(volume, &place, limit, out),
            Request::Follow { cursor } => write_line(out, &follow::news(volume, cursor)?),
            Request::Overview { since } => write_line(out, &overview::build(volume, index, since)?),
            Request::Archive { filter } => archive::write(volume, index, &filter, out),
            Request::Verify { place } => seals::write(volume, place, out),
        }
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
