//! Merges the journal and the sessions' timelines into one stream, in order of time.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs::File;
use std::hash::{BuildHasher, Hash, RandomState};
use std::io::{BufReader, Write};

use serde::Deserialize;

use super::summary::sent_texts;
use crate::event::{Event, Time};
use crate::evidence::format::EVENTS;
use crate::evidence::read::{Lines, Volume};
use crate::review::Result;
use crate::review::feed::Pick;
use crate::review::filter::Filter;
use crate::review::matcher::Matcher;

/// The listener needs its descriptors for visitors. Past this many, order gives way.
const OPEN_AT_ONCE: usize = 256;
/// In microseconds: how long a session's own `session.closed` waits for the journal's, which is late, but has the seal.
const SEALING: i64 = 30_000_000;

/// What places an event. Lines are passed on as they are, so that the fields of a later release survive.
#[derive(Deserialize)]
pub(in crate::review) struct Head {
    pub time: Time,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub honeypot: String,
    pub event_type: String,
    pub connection: String,
    pub seq: u64,
    pub session: Option<String>,
}

/// Tells the second copy of an event from the first, as long as they come near each other.
#[derive(Default)]
pub struct Seen {
    hasher: RandomState,
    recent: HashSet<u64>,
    older: HashSet<u64>,
}

impl Seen {
    pub fn is_new(&mut self, time: Time, connection: &str, seq: u64, event_type: &str) -> bool {
        // The store's own events all have one connection, and each listener counts them afresh.
        let own = connection.bytes().all(|digit| digit == b'0').then_some(time);
        self.is_first(&(own, connection, seq, event_type))
    }

    pub(in crate::review) fn is_first(&mut self, name: &impl Hash) -> bool {
        let hash = self.hasher.hash_one(name);
        if self.recent.len() >= 50_000 {
            self.older = std::mem::take(&mut self.recent);
        }
        !self.older.contains(&hash) && self.recent.insert(hash)
    }
}

struct Source {
    lines: Lines<BufReader<File>>,
    head: Head,
    line: Vec<u8>,
}

/// The open files, by the time of their next event. The journal wins a tie.
struct Merge<'a> {
    types: &'a [String],
    /// What a line of the journal must meet, in a search.
    search: Option<Matcher<'a>>,
    open: BTreeMap<(i64, bool, usize), Source>,
}

impl Merge<'_> {
    fn advance(&mut self, mut lines: Lines<BufReader<File>>, is_session: bool, number: usize) -> Result<()> {
        while let Some(line) = lines.line()? {
            let is_found = |search: &Matcher| {
                let event = serde_json::from_slice::<Event>(line);
                event.is_ok_and(|it| search.accepts_event(it.time, &it.origin, &sent_texts(it.body)))
            };
            if let Some(head) =
                wanted(line, self.types).filter(|_| is_session || self.search.as_ref().is_none_or(is_found))
            {
                let (line, key) = (line.to_vec(), (head.time.0.as_microsecond(), is_session, number));
                self.open.insert(key, Source { lines, head, line });
                break;
            }
        }
        Ok(())
    }
}

fn wanted(line: &[u8], types: &[String]) -> Option<Head> {
    let any = |test: &dyn Fn(&String) -> bool| types.is_empty() || types.iter().any(test);
    any(&|name| memchr::memmem::find(line, name.as_bytes()).is_some()).then_some(())?;
    serde_json::from_slice::<Head>(line).ok().filter(|head| any(&|name| *name == head.event_type))
}

/// For a period, every event in it. For any other filter, the whole timelines of the sessions that meet it, and
/// for a search also the logins and requests in the journal that do.
pub fn write(
    volume: &Volume,
    mut picks: Vec<Pick>,
    filter: &Filter,
    types: &[String],
    out: &mut dyn Write,
) -> Result<()> {
    let period = !filter.picks_sessions();
    picks.sort_unstable_by_key(|Pick(.., first)| *first);
    let mut keys = picks.iter().map(|pick| (pick.2, true, pick.place().file(EVENTS))).peekable();

    let search = Some(Matcher::new(filter)?).filter(Matcher::searches_journal);
    // No journal has captures, and in a bucket each is many objects.
    let is_of_journal = (period || search.is_some()) && types != ["file.captured"];
    let mut journals = if is_of_journal { volume.journals()? } else { Vec::new() };
    journals.retain(|(date, _)| filter.since.is_none_or(|since| *date >= since.date()));
    let midnight = |date: &str| format!("{date}T00:00Z").parse().map_or(0, jiff::Timestamp::as_microsecond);
    let mut journals = journals.into_iter().map(|(date, path)| (midnight(&date), false, path)).peekable();

    let (mut merge, mut seen, mut opened) = (Merge { types, search, open: BTreeMap::new() }, Seen::default(), 0);
    let mut ends = VecDeque::<(Head, Vec<u8>)>::new();
    let mut emit = |head: &Head, line: &[u8]| {
        let due = !period || filter.covers(head.time);
        if due && seen.is_new(head.time, &head.connection, head.seq, &head.event_type) {
            out.write_all(line)
        } else {
            Ok(())
        }
    };
    loop {
        let next = merge.open.first_key_value().map_or(i64::MAX, |((time, ..), _)| *time);
        let session_due = keys.peek().map_or(i64::MAX, |(start, ..)| *start);
        if merge.open.len() < OPEN_AT_ONCE
            && let Some((_, is_session, path)) = (journals.next_if(|(start, ..)| *start <= next.min(session_due)))
                .or_else(|| keys.next_if(|(start, ..)| *start <= next))
        {
            opened += 1;
            volume.lines(&path, 0)?.map_or(Ok(()), |lines| merge.advance(lines, is_session, opened))?;
            continue;
        }
        while let Some((head, line)) = ends.pop_front_if(|(head, _)| head.time.0.as_microsecond() + SEALING < next) {
            emit(&head, &line)?;
        }
        let Some(((_, is_session, number), Source { lines, head, line })) = merge.open.pop_first() else {
            return Ok(());
        };
        match period && is_session && head.event_type == "session.closed" {
            true => ends.push_back((head, line)),
            false => emit(&head, &line)?,
        }
        merge.advance(lines, is_session, number)?;
    }
}

pub fn write_journal(volume: &Volume, types: &[String], out: &mut dyn Write) -> Result<()> {
    for (_, path) in volume.journals()? {
        let Some(mut lines) = volume.lines(&path, 0)? else { continue };
        while let Some(line) = lines.line()? {
            if wanted(line, types).is_some() {
                out.write_all(line)?;
            }
        }
    }
    Ok(())
}
