//! A session's metadata, rebuilt from its events where the file is damaged.

use super::captures;
use crate::event::Event;
use crate::evidence::format::{CHANGES, Changes, EVENTS, METADATA, Metadata};
use crate::evidence::read::{Place, Volume};
use crate::evidence::rebuild;
use crate::recorder::tally::Tally;
use crate::review::Result;

/// `None` for a session that is gone, or whose directory has only just been made.
pub fn load(volume: &Volume, place: &Place) -> Result<Option<Metadata>> {
    if let Some(metadata) = volume.document(&place.file(METADATA))? {
        return Ok(Some(metadata));
    }
    let events = || -> Result<_> {
        let mut lines = volume.lines(&place.file(EVENTS), 0)?;
        Ok(std::iter::from_fn(move || lines.as_mut()?.parsed::<Event>().ok()?))
    };
    if events()?.next().is_none() && volume.file(&place.file(METADATA))?.is_none() && !volume.is_sealed(place) {
        return Ok(None);
    }
    let capture = |sha256: &str, limit| captures::start(volume, sha256, limit);
    let mut tally = Tally::new(rebuild::metadata(&place.date, &place.session, events()?));
    events()?.for_each(|event| tally.absorb(&event, capture));
    let changes = volume.document::<Changes>(&place.file(CHANGES))?.unwrap_or_default().changes;
    changes.iter().for_each(|change| tally.absorb_change(change));
    Ok(Some(tally.metadata))
}
