//! Reads what has been written since a cursor. The reader holds the cursor, so it outlasts a listener.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::locate::locate;
use crate::event::{Body, Event, Time};
use crate::evidence::format::EVENTS;
use crate::evidence::read::{Place, Volume};
use crate::review::Result;
use crate::review::request::{Cursor, News};

/// The bytes that one answer reads from the journal, and again from the sessions.
const BUDGET: u64 = 256 * 1024;

pub fn news(volume: &Volume, cursor: Option<Cursor>) -> Result<News> {
    let Some(Cursor { journals: before, mut sessions }) = cursor else {
        return Ok(News { events: Vec::new(), cursor: now(volume)? });
    };
    let (mut events, mut journals, mut budget) = (Vec::new(), BTreeMap::new(), BUDGET);
    for path in growing(volume)? {
        let mut offset = before.get(&path).copied().unwrap_or(0);
        read(volume, &path, &mut offset, &mut budget, &mut events)?;
        journals.insert(path, offset);
    }
    let is_readable = |event: &&Event| match volume.shelf() {
        Some(_) => matches!(event.body, Body::SessionClosed { .. }),
        None => matches!(event.body, Body::SessionOpened { .. }),
    };
    for event in events.iter().filter(is_readable) {
        let Some(id) = event.session.as_ref().filter(|id| sessions.iter().all(|(place, _)| place.session != **id))
        else {
            continue;
        };
        // The journal may name a session before its directory is there.
        let place = locate(volume, id).unwrap_or_else(|_| Place { date: event.time.date(), session: id.clone() });
        sessions.push((place, 0));
    }

    let (mut open, mut budget) = (Vec::new(), BUDGET);
    for (place, mut offset) in sessions {
        let over = volume.is_sealed(&place) || offset > 0 && !volume.holds(&place);
        read(volume, &place.file(EVENTS), &mut offset, &mut budget, &mut events)?;
        if !over || budget == 0 {
            open.push((place, offset));
        }
    }
    // Another session goes first next time, so that a flood in one does not hide the rest.
    if budget == 0 && !open.is_empty() {
        open.rotate_left(1);
    }
    events.sort_by_key(|event| event.time);
    Ok(News { events, cursor: Cursor { journals, sessions: open } })
}

fn read(volume: &Volume, path: &str, offset: &mut u64, budget: &mut u64, events: &mut Vec<Event>) -> Result<()> {
    // Retention may have rewritten the file, shorter.
    if volume.shelf().is_none() {
        *offset = length(volume, path)?.min(*offset);
    }
    let Some(mut lines) = volume.lines(path, *offset)? else { return Ok(()) };
    while lines.offset() - *offset < *budget
        && let Some(event) = lines.parsed()?
    {
        events.push(event);
    }
    *budget = budget.saturating_sub(lines.offset() - *offset);
    *offset = lines.offset();
    Ok(())
}

fn now(volume: &Volume) -> Result<Cursor> {
    let mut cursor = Cursor::default();
    for path in growing(volume)? {
        cursor.journals.insert(path.clone(), length(volume, &path)?);
    }
    // A bucket has no open sessions.
    for date in if volume.shelf().is_none() { volume.dates()? } else { Vec::new() } {
        let mut open = Vec::new();
        volume.each_session(&date, |session| {
            open.extend(Some(Place { date: date.clone(), session }).filter(|place| !volume.is_sealed(place)));
        })?;
        for place in open {
            cursor.sessions.push((place.clone(), length(volume, &place.file(EVENTS))?));
        }
    }
    Ok(cursor)
}

/// The journal files that may gain lines. In a bucket each costs a request, so only the last two days' count.
fn growing(volume: &Volume) -> Result<impl Iterator<Item = String>> {
    let first = volume.shelf().map(|_| Time(Time::now().0 - SignedDuration::from_hours(24)).date());
    Ok(volume.journals()?.into_iter().filter(move |(date, _)| Some(date) >= first.as_ref()).map(|(_, path)| path))
}

fn length(volume: &Volume, path: &str) -> Result<u64> {
    if let Some(shelf) = volume.shelf() {
        return Ok(shelf.journal_length(path)?);
    }
    Ok(volume.file(path)?.map(|file| file.metadata()).transpose()?.map_or(0, |metadata| metadata.len()))
}
