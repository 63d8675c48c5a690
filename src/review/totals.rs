//! The figures of an overview, whether an index or the files themselves are counted.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;

use super::feed::{Kind, Term};
use super::request::{Bucket, Overview, Ranked};
use crate::event::Time;

/// The lines of each ranking.
pub(super) const SHOWN: usize = 8;
const BARS: i64 = 96;
const BUCKET_MINUTES: [i64; 9] = [1, 5, 15, 30, 60, 120, 360, 720, 1440];
const MINUTE: i64 = 60_000_000;

/// What an overview needs of a journal's line.
#[derive(Deserialize)]
pub(super) struct Line {
    pub time: Time,
    pub namespace: String,
    pub honeypot: String,
    pub connection: String,
    pub seq: u64,
    event_type: String,
    src_ip: String,
    username: Option<String>,
    password: Option<String>,
    fingerprint: Option<String>,
    version: Option<String>,
}

impl Line {
    pub fn term(&self) -> Option<Term> {
        fn text(field: &Option<String>) -> &str {
            field.as_deref().unwrap_or_default()
        }
        match self.event_type.as_str() {
            "connection.opened" => Some(Term::new(Kind::Source, &self.src_ip, "")),
            "client.identified" => Some(Term::new(Kind::Client, text(&self.version), "")),
            "login.accepted" | "login.refused" => {
                let secret = self.password.as_deref().unwrap_or(text(&self.fingerprint));
                Some(Term::new(Kind::Credential, text(&self.username), secret))
            }
            _ => None,
        }
    }
}

/// What an overview needs of a session.
pub(super) struct Visit {
    /// In microseconds.
    pub started: i64,
    pub script: u64,
    pub is_sealed: bool,
    pub captures: u64,
    pub bait_reads: u64,
}

#[derive(Default)]
pub(super) struct Totals {
    since: Option<Time>,
    /// By minute since 1970.
    connections: BTreeMap<i64, u64>,
    sessions: BTreeMap<i64, u64>,
    scripts: HashSet<u64>,
    old_scripts: HashSet<u64>,
    logins: u64,
    open: u64,
    captures: u64,
    bait_reads: u64,
}

impl Totals {
    pub fn new(since: Option<Time>) -> Self {
        Self { since, old_scripts: HashSet::from([0]), ..Self::default() }
    }

    fn covers(&self, microsecond: i64) -> bool {
        self.since.is_none_or(|since| microsecond >= since.0.as_microsecond())
    }

    /// Counts a journal's line. Returns whether it is in the period.
    pub fn line(&mut self, microsecond: i64, kind: Kind) -> bool {
        let is_covered = self.covers(microsecond);
        match kind {
            Kind::Source if is_covered => *self.connections.entry(microsecond.div_euclid(MINUTE)).or_default() += 1,
            Kind::Credential if is_covered => self.logins += 1,
            _ => {}
        }
        is_covered
    }

    /// Returns whether it is in the period.
    pub fn visit(&mut self, visit: Visit) -> bool {
        if !self.covers(visit.started) {
            self.old_scripts.insert(visit.script);
            return false;
        }
        self.scripts.insert(visit.script);
        *self.sessions.entry(visit.started.div_euclid(MINUTE)).or_default() += 1;
        self.open += u64::from(!visit.is_sealed);
        self.captures = self.captures.saturating_add(visit.captures);
        self.bait_reads = self.bait_reads.saturating_add(visit.bait_reads);
        true
    }

    /// `rankings` are in the order of [`Kind::ALL`].
    pub fn overview(self, rankings: [Vec<Ranked>; 5]) -> Overview {
        let (width, activity) = self.activity();
        let [sources, credentials, clients, commands, files] = rankings.map(|mut ranking| {
            ranking.sort_by(|a, b| (b.count, &a.name, &a.detail).cmp(&(a.count, &b.name, &b.detail)));
            ranking
        });
        Overview {
            connections: self.connections.values().sum(),
            logins: self.logins,
            sessions: self.sessions.values().sum(),
            open: self.open,
            new_scripts: self.scripts.difference(&self.old_scripts).count() as u64,
            captures: self.captures,
            bait_reads: self.bait_reads,
            bucket_seconds: width * 60,
            activity,
            sources,
            credentials,
            clients,
            commands,
            files,
        }
    }

    /// A bucket's width in minutes, and the buckets: up to now, or without `since` from the first event to the last.
    fn activity(&self) -> (i64, Vec<Bucket>) {
        let Self { connections, sessions, since, .. } = self;
        let minute = |time: Time| time.0.as_microsecond().div_euclid(MINUTE);
        let minutes = || connections.keys().chain(sessions.keys()).copied();
        let Some(last) = minutes().chain(since.map(|_| minute(Time::now()))).max() else { return (1, Vec::new()) };
        let first = since.map(minute).or_else(|| minutes().min()).unwrap_or(last).min(last - 29);
        let needed = (last - first) / (BARS + 1) + 1;
        let width = BUCKET_MINUTES.into_iter().find(|width| *width >= needed).unwrap_or((needed / 1440 + 1) * 1440);
        let buckets = (first.div_euclid(width)..=last.div_euclid(width)).map(|number| {
            let sum =
                |counts: &BTreeMap<i64, u64>| counts.range(number * width..(number + 1) * width).map(|(_, n)| n).sum();
            Bucket { start: number * width * 60, connections: sum(connections), sessions: sum(sessions) }
        });
        (width, buckets.collect())
    }
}

/// Counts terms by their ids. `T` is whatever gives a term's name again.
pub(super) struct Ranking<T>(pub std::collections::HashMap<i64, (u64, T)>);

impl<T> Default for Ranking<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<T> Ranking<T> {
    pub fn add(&mut self, id: i64, name: T) {
        self.0.entry(id).or_insert((0, name)).0 += 1;
    }

    /// Takes out the most counted, and forgets the rest.
    pub fn take_top(&mut self, count: usize) -> Vec<(i64, (u64, T))> {
        let mut all: Vec<_> = self.0.drain().collect();
        all.sort_unstable_by_key(|(id, (count, _))| (std::cmp::Reverse(*count), *id));
        all.truncate(count);
        all
    }
}
