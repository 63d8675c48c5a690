//! The figures of an overview, whether an index or the files themselves are counted.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use serde::Deserialize;

use super::request::{Bucket, Overview, Ranked};
use super::term::{Kind, Term};
use crate::event::{Protocol, Text, Time};

/// The lines of each ranking.
pub(super) const SHOWN: usize = 8;
const BARS: i64 = 96;
const BUCKET_MINUTES: [i64; 9] = [1, 5, 15, 30, 60, 120, 360, 720, 1440];
const MINUTE: i64 = 60_000_000;

/// What is counted of a journal's line.
#[derive(Deserialize)]
pub(super) struct Line {
    pub time: Time,
    pub namespace: String,
    pub honeypot: String,
    pub connection: String,
    pub seq: u64,
    pub event_type: String,
    pub protocol: Protocol,
    pub src_ip: IpAddr,
    pub session: Option<String>,
    pub proxy: Option<String>,
    #[serde(default)]
    username: Text,
    username_base64: Option<String>,
    password: Option<Text>,
    password_base64: Option<String>,
    fingerprint: Option<String>,
    #[serde(default)]
    version: Text,
    version_base64: Option<String>,
}

impl Line {
    pub fn term(&self) -> Option<Term> {
        let exactly = |text: &Text, exact: &Option<String>| {
            let mut text = text.clone();
            text.restore(exact.as_deref());
            text
        };
        match self.event_type.as_str() {
            "connection.opened" => Some(Term::source(self.src_ip)),
            "client.identified" => Some(Term::new(Kind::Client, exactly(&self.version, &self.version_base64).bytes())),
            "login.accepted" | "login.refused" => {
                let username = exactly(&self.username, &self.username_base64);
                let password = self.password.as_ref().map(|password| exactly(password, &self.password_base64));
                Some(Term::credential(&username, password.as_ref(), self.fingerprint.as_deref()))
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
    until: Option<Time>,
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
    pub fn new(since: Option<Time>, until: Option<Time>) -> Self {
        Self { since, until, old_scripts: HashSet::from([0]), ..Self::default() }
    }

    fn is_late(&self, microsecond: i64) -> bool {
        self.until.is_some_and(|until| microsecond >= until.0.as_microsecond())
    }

    fn covers(&self, microsecond: i64) -> bool {
        self.since.is_none_or(|since| microsecond >= since.0.as_microsecond()) && !self.is_late(microsecond)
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
            self.old_scripts.extend((!self.is_late(visit.started)).then_some(visit.script));
            return false;
        }
        self.scripts.insert(visit.script);
        *self.sessions.entry(visit.started.div_euclid(MINUTE)).or_default() += 1;
        self.open += u64::from(!visit.is_sealed);
        self.captures = self.captures.saturating_add(visit.captures);
        self.bait_reads = self.bait_reads.saturating_add(visit.bait_reads);
        true
    }

    /// `rankings` are in the order of [`Kind::RANKED`].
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

    /// A bucket's width in minutes, and the buckets: to the period's end, or without `since` from the first event to the last.
    fn activity(&self) -> (i64, Vec<Bucket>) {
        let Self { connections, sessions, since, until, .. } = self;
        let minute = |time: Time| time.0.as_microsecond().div_euclid(MINUTE);
        let minutes = || connections.keys().chain(sessions.keys()).copied();
        let end = since.map(|_| until.map_or(Time::now(), |until| until.min(Time::now())));
        let Some(last) = minutes().chain(end.map(minute)).max() else { return (1, Vec::new()) };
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
