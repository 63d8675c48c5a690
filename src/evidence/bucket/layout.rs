//! Where each thing lies under an archive's prefix. `docs/archive.md` shows it.

use std::collections::{BTreeMap, BTreeSet};

use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::event::Time;

/// Holds `<namespace>/<honeypot>/<volume>/`, each laid out as the volume is, but for its journal.
pub(crate) const STORES: &str = "stores";
/// Holds `date=<date>/`, with each event once, for query engines.
pub(crate) const EVENTS: &str = "events";
/// In a store: its [`Progress`].
pub(crate) const PROGRESS: &str = "progress.json";
const PROMISE_HOLDS: jiff::SignedDuration = jiff::SignedDuration::from_mins(10);

/// Names one volume's copy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sensor {
    pub namespace: String,
    pub honeypot: String,
    /// Drawn once for the volume, so that the same name in another cluster, or made anew, does not clash.
    pub volume: String,
}

impl Sensor {
    /// The Honeypot's, as `namespace/name`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.namespace, self.honeypot)
    }

    pub fn store(&self) -> Path {
        Path::from_iter([STORES, &self.namespace, &self.honeypot, &self.volume])
    }

    /// `path` is relative to the volume.
    pub fn key(&self, path: &str) -> Path {
        under(&self.store(), path)
    }

    pub fn events(&self, date: &str, name: &str) -> Path {
        let Self { namespace, honeypot, volume } = self;
        Path::from(format!("{EVENTS}/date={date}/{namespace}_{honeypot}_{volume}/{name}.jsonl"))
    }
}

/// The store's own name stays as the bucket has it, whatever its letters.
pub(crate) fn under(store: &Path, path: &str) -> Path {
    path.split('/').fold(store.clone(), Path::join)
}

/// An object cannot grow, so a journal file is a folder of pieces. Each is named for the offset at which it ends.
pub(crate) fn piece(journal: &str, end: u64) -> String {
    format!("{journal}/{end:012}")
}

/// Tells a reader what it need not list again, and what is still to come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// When copying began. What retention removed before then was never to be archived.
    pub since: Option<Time>,
    /// For a day's sessions or a journal file, by its path: null while it may be growing, and otherwise a word that
    /// differs from the last. One that is not named has long been complete.
    pub stamps: BTreeMap<String, Option<String>>,
    /// The sealed sessions that the journal may tell of before they have come: their ids or, if many, their days.
    pub waiting: BTreeSet<String>,
    /// When the listener last said so, unless none waits.
    pub waiting_at: Option<Time>,
}

impl Progress {
    /// What a listener has long stopped speaking of will not come.
    pub fn promises(&self, session: &str, date: &str, now: Time) -> bool {
        self.waiting_at.is_some_and(|at| now.0.duration_since(at.0).abs() < PROMISE_HOLDS)
            && (self.waiting.contains(session) || self.waiting.contains(date))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_to_come_only_while_its_listener_says_so() {
        let now = Time::now();
        let progress = Progress { waiting: ["a".into()].into(), waiting_at: Some(now), ..Progress::default() };
        assert!(progress.promises("a", "day", now) && !progress.promises("b", "day", now));
        assert!(!progress.promises("a", "day", Time(now.0 + PROMISE_HOLDS)));
    }
}
