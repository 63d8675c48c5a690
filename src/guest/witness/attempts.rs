//! Folds a visitor's connections and lookups, so that a scan or a retry loop gives a bounded record.

use std::collections::HashMap;

use super::backlog::Backlog;
use crate::wire::{Attempt, Gap, Observation, Raw};

/// The most different targets of each kind.
const MAX_TARGETS: usize = 1024;

pub struct Attempts {
    observation: fn(Attempt, Raw, u32) -> Observation,
    /// How often each target was tried since it was last reported.
    repeats: HashMap<Attempt, HashMap<Raw, u32>>,
    past_limit: u64,
}

impl Attempts {
    pub fn refused() -> Self {
        Self::new(|kind, target, count| Observation::Attempted { kind, target, count })
    }

    pub fn answered() -> Self {
        Self::new(|kind, target, count| Observation::Answered { kind, target, count })
    }

    fn new(observation: fn(Attempt, Raw, u32) -> Observation) -> Self {
        Self { observation, repeats: HashMap::new(), past_limit: 0 }
    }

    pub fn has_room_for(&self, kind: Attempt, target: &Raw) -> bool {
        self.repeats.get(&kind).is_none_or(|targets| targets.len() < MAX_TARGETS || targets.contains_key(target))
    }

    /// A new target is reported at once.
    pub fn note(&mut self, kind: Attempt, target: Raw, backlog: &Backlog) {
        let targets = self.repeats.entry(kind).or_default();
        if let Some(count) = targets.get_mut(&target) {
            *count = count.saturating_add(1);
        } else if targets.len() < MAX_TARGETS {
            targets.insert(target.clone(), 0);
            backlog.record((self.observation)(kind, target, 1), None);
        } else {
            self.past_limit += 1;
            backlog.gap(Gap::Limit, "more than 1024 network targets of one kind; further ones are only counted");
        }
    }

    pub fn report_repeats(&mut self, backlog: &Backlog) {
        for (&kind, targets) in &mut self.repeats {
            for (target, count) in targets.iter_mut().filter(|(_, count)| **count > 0) {
                backlog.record((self.observation)(kind, target.clone(), std::mem::take(count)), None);
            }
        }
    }

    pub fn finish(&mut self, backlog: &Backlog) {
        self.report_repeats(backlog);
        if self.past_limit > 0 {
            let detail = format!("{} network attempts went to targets past the limit", self.past_limit);
            backlog.record(Observation::Gap { cause: Gap::Limit, detail }, None);
        }
    }
}
