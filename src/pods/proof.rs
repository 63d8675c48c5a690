//! What is known of containment at this moment.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::api::Verdict;

/// A result older than this proves nothing.
pub(super) const FRESH: Duration = Duration::from_secs(12);

#[derive(Default)]
pub(super) struct Proof {
    /// The sandbox namespace's NetworkPolicies: `None` until they are known, and then what is wrong with them.
    pub policies: Option<Option<Verdict>>,
    /// A pod that had been proved was found open, or silent. It stands until a new pod is proved.
    pub breach: Option<Verdict>,
    /// New pods that have stayed open for too long, by name.
    pub still_open: BTreeMap<String, Verdict>,
    /// Cancelled, and replaced, at each failure.
    pub revoked: CancellationToken,
    good: Option<Verdict>,
    proved: HashMap<String, Instant>,
}

impl Proof {
    pub fn failure(&self) -> Option<&Verdict> {
        self.policies.iter().flatten().chain(self.still_open.values()).chain(&self.breach).next()
    }

    pub fn note_good(&mut self, node: &str, verdict: Verdict) {
        self.good = Some(verdict);
        self.proved.retain(|_, proved| proved.elapsed() < FRESH);
        self.proved.insert(node.into(), Instant::now());
    }

    pub fn is_fresh_on(&self, node: &str) -> bool {
        self.proved.get(node).is_some_and(|proved| proved.elapsed() < FRESH)
    }

    pub fn is_fresh(&self) -> bool {
        self.proved.values().any(|proved| proved.elapsed() < FRESH)
    }

    /// With no pod kept warm there is none to probe from, so the last result stands: the next pod is proved anew.
    pub fn verdict(&self, keeps_warm_pods: bool) -> Option<Verdict> {
        self.failure().or(self.good.as_ref().filter(|_| self.is_fresh() || !keeps_warm_pods)).cloned()
    }

    pub fn has_ever_held(&self) -> bool {
        self.good.is_some()
    }
}
