//! Counts each source, credential, client, script, file and URL, and finds when it was first and last seen.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash};
use std::net::{IpAddr, Ipv4Addr};

// Every line and session is hashed several times, so the hash must be quick.
use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::lines::Line;
use super::scope::{At, Scope};
use super::terms;
use crate::review::Result;
use crate::review::filter::Filter;
use crate::review::term::{Kind, Term};

/// One time that a term was seen, of which a tally keeps the last.
#[derive(Clone, Copy)]
pub(in crate::review) struct Seen {
    /// In microseconds.
    pub time: i64,
    pub source: IpAddr,
    pub honeypot: i64,
    pub at: At,
}

#[derive(Default)]
pub(in crate::review) struct Tally {
    /// In all the evidence, whatever the question.
    pub first_ever: i64,
    /// Among what meets the question, though before its period. All that follows is of the period alone.
    pub first: i64,
    pub last: Option<Seen>,
    pub connections: u32,
    pub accepted: u32,
    pub refused: u32,
    pub sessions: u32,
    pub sources: u32,
    pub honeypots: u32,
}

pub(in crate::review) struct Census<'a> {
    pub tallies: HashMap<(Kind, i64), Tally>,
    kinds: &'a [Kind],
    since: i64,
    until: i64,
    /// A hash of each term with each of its sources, and with each of its Honeypots.
    pairs: (RandomState, foldhash::HashSet<u64>),
}

impl<'a> Census<'a> {
    pub fn new(kinds: &'a [Kind], period: &Filter) -> Self {
        let since = period.since.map_or(i64::MIN, |since| since.0.as_microsecond());
        let until = period.until.map_or(i64::MAX, |until| until.0.as_microsecond());
        Self { tallies: HashMap::default(), kinds, since, until, pairs: Default::default() }
    }

    pub fn is_new(&self, tally: &Tally) -> bool {
        self.since > i64::MIN && tally.first_ever >= self.since
    }

    pub fn count_lines(&mut self, scope: &Scope, accepts: &mut dyn FnMut(&Line) -> Result<bool>) -> Result<()> {
        let (mut ids, counts_sources) = (HashMap::default(), self.kinds.contains(&Kind::Source));
        scope.each_line(None, &mut |line| {
            if !counts_sources && !self.kinds.contains(&line.kind) {
                return Ok(());
            }
            let (source, is_wanted) = (line.source()?, accepts(line)?);
            let sighting = Seen { time: line.time, source, honeypot: line.honeypot, at: At::Journal(line.part) };
            let of_source = counts_sources.then(|| *ids.entry(source).or_insert_with(|| Term::source(source).id));
            let own = (line.kind != Kind::Source).then_some((line.kind, line.term));
            for key in own.into_iter().chain(of_source.map(|id| (Kind::Source, id))) {
                match (self.see(key, sighting, is_wanted), line.kind) {
                    (Some(tally), Kind::Credential) if line.flag()? => tally.accepted += 1,
                    (Some(tally), Kind::Credential) => tally.refused += 1,
                    (Some(tally), kind) if kind == key.0 => tally.connections += 1,
                    _ => {}
                }
            }
            Ok(())
        })
    }

    /// `wanted` has the rows of the sessions that meet the question, unless all do.
    pub fn count_sessions(&mut self, scope: &Scope, wanted: Option<&HashSet<i64>>) -> Result<()> {
        scope.each_session("row, started, source, terms", "sessions", &mut |_, row| {
            let (at, source) = (row.get(2)?, row.get_ref(4)?.as_str()?.parse().unwrap_or(Ipv4Addr::UNSPECIFIED.into()));
            let sighting = Seen { time: row.get(3)?, source, honeypot: row.get(0)?, at: At::Session(at) };
            let is_wanted = wanted.is_none_or(|wanted| wanted.contains(&at));
            for key in terms(row.get_ref(5)?.as_blob()?) {
                self.see(key, sighting, is_wanted).into_iter().for_each(|tally| tally.sessions += 1);
            }
            Ok(())
        })
    }

    /// Returns the tally, if this sighting counts in it.
    fn see(&mut self, key: (Kind, i64), sighting: Seen, is_wanted: bool) -> Option<&mut Tally> {
        let Seen { time, source, honeypot, at } = sighting;
        if time >= self.until || !self.kinds.contains(&key.0) {
            return None;
        }
        let tally = self.tallies.entry(key).or_insert(Tally { first_ever: time, first: i64::MAX, ..Tally::default() });
        tally.first_ever = tally.first_ever.min(time);
        tally.first = if is_wanted { tally.first.min(time) } else { tally.first };
        if !is_wanted || time < self.since {
            return None;
        }
        // A session starts a moment after the line that led to it, which has the true time.
        let rank = |at, time| (matches!(at, At::Journal(_)), time);
        if tally.last.is_none_or(|last| rank(last.at, last.time) < rank(at, time)) {
            tally.last = Some(sighting);
        }
        tally.sources += u32::from(is_first(&mut self.pairs, (key, source)));
        tally.honeypots += u32::from(is_first(&mut self.pairs, (key, honeypot)));
        Some(tally)
    }
}

fn is_first((hasher, met): &mut (RandomState, foldhash::HashSet<u64>), pair: impl Hash) -> bool {
    met.insert(hasher.hash_one(pair))
}
