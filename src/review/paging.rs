//! Puts the sessions that were found in the order of a list.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::feed::Pick;
use super::request::Order;

/// What sorts and groups a session. `at` is whatever else finds it again.
#[derive(Clone, Copy)]
pub(super) struct Key<T> {
    pub pick: Pick,
    /// In microseconds.
    pub started: i64,
    /// Zero where nothing ran.
    pub script: u64,
    pub at: T,
}

pub(super) struct Found<T> {
    pub keys: Vec<Key<T>>,
    /// How many sessions ran each script, whether they were found or not.
    pub scripts: HashMap<u64, u32>,
}

impl<T> Default for Found<T> {
    fn default() -> Self {
        Self { keys: Vec::new(), scripts: HashMap::new() }
    }
}

impl<T> Found<T> {
    pub fn oldest_first(mut self) -> Self {
        self.keys.sort_unstable_by_key(|key| (key.started, key.pick.1));
        self
    }

    /// Newest first, unless `order` or `interest` says otherwise. `interest` is also given how often the script was seen.
    pub fn listed(self, order: Order, interest: Option<fn(&T, u32) -> u32>) -> Vec<Entry<T>> {
        let Self { keys, mut scripts } = self.oldest_first();
        scripts.remove(&0);
        let mut matching = HashMap::<_, u32>::new();
        keys.iter().filter(|_| order != Order::Newest).for_each(|key| *matching.entry(key.script).or_default() += 1);
        let count = |counts: &HashMap<u64, u32>, script| counts.get(&script).copied().unwrap_or(0);
        let entry =
            |key: Key<T>| Entry { seen: count(&scripts, key.script), matching: count(&matching, key.script), key };
        let mut entries: Vec<_> = keys.into_iter().rev().map(entry).collect();
        match (interest, order) {
            (Some(interest), _) => entries.sort_by_cached_key(|entry| Reverse(interest(&entry.key.at, entry.seen))),
            (None, Order::Newest) => {}
            (None, Order::Rarest) => entries.sort_by_key(|entry| entry.seen),
            (None, Order::Commonest) => entries.sort_by_key(|entry| Reverse(entry.seen)),
        }
        if order != Order::Newest {
            let mut shown = HashSet::from([0]);
            entries.retain(|entry| shown.insert(entry.key.script));
        }
        entries
    }
}

pub(super) struct Entry<T> {
    pub key: Key<T>,
    /// How many sessions ran its script: all that are stored and, in a list of scripts, those that were found.
    pub seen: u32,
    pub matching: u32,
}

/// A session's or a script's id as a number.
pub(super) fn number(id: Option<&str>) -> u64 {
    id.and_then(|id| u64::from_str_radix(id, 16).ok()).unwrap_or(0)
}
