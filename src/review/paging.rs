//! Puts the sessions that were found in the order of a list, and takes a page of them.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::feed::Pick;
use super::request::{Order, Page};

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

    /// The length of the whole list, and the page's sessions, each with how often its script was seen.
    pub fn page(self, page: Page) -> (usize, impl Iterator<Item = (Key<T>, u32)>) {
        let Self { mut keys, mut scripts } = self.oldest_first();
        scripts.remove(&0);
        let seen = move |key: &Key<T>| scripts.get(&key.script).copied().unwrap_or(0);
        keys.reverse();
        if page.order != Order::Newest {
            let mut shown = HashSet::from([0]);
            keys.retain(|key| shown.insert(key.script));
        }
        match page.order {
            Order::Newest => {}
            Order::Rarest => keys.sort_by_key(&seen),
            Order::Commonest => keys.sort_by_key(|key| Reverse(seen(key))),
        }
        let with_count = move |key| {
            let count = seen(&key);
            (key, count)
        };
        (keys.len(), keys.into_iter().skip(page.offset).take(page.limit.unwrap_or(usize::MAX)).map(with_count))
    }
}

/// A session's or a script's id as a number.
pub(super) fn number(id: Option<&str>) -> u64 {
    id.and_then(|id| u64::from_str_radix(id, 16).ok()).unwrap_or(0)
}
