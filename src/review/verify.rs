//! Checks the seals against the files, against the journal, and against a copy of the listener's log.

use std::collections::{BTreeMap, HashSet};
use std::io::BufRead;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Result;
use super::client::Client;
use super::filter::hex_prefix;
use super::request::{Fault, Problem, Request, Verdict};
use crate::event::{Body, Event, Time, ecs, ocsf};
use crate::evidence::bucket::layout::Progress;
use crate::evidence::bucket::shelf::Shelf;
use crate::evidence::format::{SEAL, SESSIONS};
use crate::evidence::read::{Lines, Place};

/// The seal that each session was given, as `session.closed` told it.
#[derive(Clone, Default)]
pub struct Seals(BTreeMap<String, Told>);

#[derive(Clone)]
struct Told {
    seal: String,
    /// The day on which the session began.
    date: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// Sealed, and as sealed.
    pub intact: usize,
    /// Not sealed yet.
    pub open: usize,
    /// How many seals the log had too.
    pub in_log: usize,
    pub damaged: Vec<Verdict>,
}

impl Seals {
    /// From lines of a listener's standard output in any `logFormat`, which may have anything before their JSON.
    pub fn from_log(log: impl BufRead) -> Result<Self> {
        let (mut lines, mut seals) = (Lines::new(log.chain(&b"\n"[..])), Self::default());
        while let Some(line) = lines.line()? {
            let json = memchr::memchr(b'{', line).and_then(|start| line.get(start..)).unwrap_or_default();
            let Ok(line) = serde_json::from_slice::<Value>(json) else { continue };
            match CowrieSeal::deserialize(&line) {
                Ok(it) => seals.add(it.skep_session, it.seal, it.timestamp, it.session_duration_ms),
                Err(_) => {
                    let own = [ecs::OWN, ocsf::OWN].iter().find_map(|pointer| line.pointer(pointer));
                    Event::deserialize(own.unwrap_or(&line)).into_iter().for_each(|event| seals.note(event));
                }
            }
        }
        Ok(seals)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn note(&mut self, event: Event) {
        if let (Body::SessionClosed { seal: Some(seal), duration_ms, .. }, Some(session)) = (event.body, event.session)
        {
            self.add(session, seal, event.time, duration_ms);
        }
    }

    fn add(&mut self, session: String, seal: String, ended: Time, duration_ms: u64) {
        let began = ended.0.checked_sub(std::time::Duration::from_millis(duration_ms));
        self.0.insert(session, Told { seal, date: began.map_or(ended, Time).date() });
    }
}

#[derive(Deserialize)]
struct CowrieSeal {
    skep_session: String,
    seal: String,
    timestamp: Time,
    session_duration_ms: u64,
}

/// `progress` gets the sessions done, and their total.
pub fn verify(client: &Client, id: Option<&str>, log: Seals, progress: &dyn Fn(usize, usize)) -> Result<Report> {
    verify_kept(client, None, id, log, progress)
}

/// `shelf` is where the client's store lies, if that is in a bucket.
pub(crate) fn verify_kept(
    client: &Client,
    shelf: Option<&Shelf>,
    id: Option<&str>,
    log: Seals,
    progress: &dyn Fn(usize, usize),
) -> Result<Report> {
    let mut journal = Seals::default();
    for event in client.each(Request::Journal { types: vec!["session.closed".into()] })? {
        journal.note(event?);
    }
    // After the journal and before the sessions, so that it covers every one that lags behind its line.
    let progress_file = shelf.map(Shelf::progress).transpose()?.map(Option::unwrap_or_default);
    let archive = progress_file.as_ref();
    let now = Time::now();
    let is_coming = |session: &str, date: &str| archive.is_some_and(|archive| archive.promises(session, date, now));
    let mut told = [journal.0, log.0];
    let mut place = None;
    if let Some(id) = id {
        let prefix = hex_prefix("a session's id", id)?;
        told.iter_mut().for_each(|seals| seals.retain(|session, _| session.starts_with(&prefix)));
        place = Some(client.locate(id)?);
    }

    let mut report = Report::default();
    let (total, verdicts) = client.counted::<Verdict>(Request::Verify { place })?;
    for (done, verdict) in verdicts.enumerate() {
        let mut verdict = verdict?;
        let [journal, log] = told.each_mut().map(|seals| seals.remove(&verdict.session));
        report.in_log += usize::from(log.is_some());
        let differs = |told: &Told| match &verdict.seal {
            Some(seal) => *seal != told.seal,
            None => !is_coming(&verdict.session, &told.date),
        };
        if let Some(told) = journal.into_iter().chain(log).find(differs) {
            let path = Place { date: told.date, session: verdict.session.clone() }.file(SEAL);
            verdict.problems.retain(|problem| !problem.path.ends_with(SEAL));
            let problem = if verdict.seal.is_some() { Fault::Altered } else { Fault::Missing };
            verdict.problems.push(Problem { path, problem });
        }
        match (verdict.problems.is_empty(), &verdict.seal) {
            (true, Some(_)) => report.intact += 1,
            (true, None) => report.open += 1,
            (false, _) => report.damaged.push(verdict),
        }
        progress(done + 1, total);
    }

    // Asked last, since retention goes on meanwhile. A log may be older than the whole store, so only the journal counts.
    let [unseen, _] = told;
    let is_unsealed = |verdict: &Verdict| archive.is_some() && verdict.seal.is_none();
    let is_explained = unseen.is_empty() && !report.damaged.iter().any(is_unsealed);
    let removed = if is_explained { HashSet::new() } else { removed(client, archive)? };
    // Retention took it while it was being copied.
    report.damaged.retain(|verdict| !(is_unsealed(verdict) && removed.contains(&verdict.session)));
    for (session, Told { date, .. }) in unseen {
        if removed.contains(&session) || removed.contains(&date) {
        } else if is_coming(&session, &date) {
            report.open += 1;
        } else {
            let path = Place { date, session: session.clone() }.dir();
            report.damaged.push(Verdict {
                session,
                seal: None,
                problems: vec![Problem { path, problem: Fault::Missing }],
            });
        }
    }
    Ok(report)
}

/// The sessions and dates that retention has removed. Of an archive, only those that it never had.
fn removed(client: &Client, archive: Option<&Progress>) -> Result<HashSet<String>> {
    let mut removed = HashSet::new();
    let types = vec!["evidence.removed".into(), "evidence.unarchived".into()];
    for event in client.each::<Event>(Request::Journal { types })? {
        let Event { time, body, .. } = event?;
        let path = match body {
            Body::EvidenceUnarchived { path, .. } => path,
            Body::EvidenceRemoved { path, .. } if archive.is_none_or(|archive| Some(time) < archive.since) => path,
            _ => continue,
        };
        if path.starts_with(SESSIONS) {
            removed.extend(path.trim_end_matches('/').rsplit('/').next().map(String::from));
        }
    }
    Ok(removed)
}
