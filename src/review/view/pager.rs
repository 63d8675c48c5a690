//! Takes a page of a list. A browser's later pages keep the order that its first had, whatever has come since, so that
//! it meets each row once.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZero;
use std::sync::{Arc, Mutex};

use lru::LruCache;
use serde::Serialize;

use crate::Locked;
use crate::review::request::Page;

/// Each takes eight bytes a row.
const HELD: NonZero<usize> = NonZero::new(16).unwrap();

/// What is said of a list before its rows.
#[derive(Serialize)]
pub(crate) struct Heading {
    pub total: usize,
    #[serde(flatten)]
    held: Option<Held>,
}

#[derive(Serialize)]
struct Held {
    snapshot: String,
    /// The rows that the list had then, and those that it has gained since.
    extent: usize,
    arrived: usize,
}

pub(super) struct Pager(Mutex<LruCache<String, Arc<[u64]>>>);

impl Default for Pager {
    fn default() -> Self {
        Self(LruCache::new(HELD).into())
    }
}

impl Pager {
    /// An order that is no longer held is replaced by today's, under another name.
    pub fn page<T>(
        &self,
        rows: Vec<T>,
        id: impl Fn(&T) -> u64,
        page: Page,
        snapshot: Option<&str>,
    ) -> (Heading, Vec<T>) {
        let (total, limit) = (rows.len(), page.limit.unwrap_or(usize::MAX));
        let known = snapshot.and_then(|name| Some((name.to_owned(), self.0.locked().get(name)?.clone())));
        let order =
            known.or_else(|| (snapshot.is_some() && total > limit).then(|| self.hold(rows.iter().map(&id).collect())));
        let Some((snapshot, order)) = order else {
            return (Heading { total, held: None }, rows.into_iter().skip(page.offset).take(limit).collect());
        };
        let all: HashSet<_> = order.iter().collect();
        let arrived = rows.iter().filter(|row| !all.contains(&id(row))).count();
        let places: HashMap<_, _> = order.iter().copied().zip(0..).skip(page.offset).take(limit).collect();
        let mut rows: Vec<_> = rows.into_iter().filter(|row| places.contains_key(&id(row))).collect();
        rows.sort_by_key(|row| places.get(&id(row)).copied().unwrap_or(0usize));
        (Heading { total, held: Some(Held { snapshot, extent: order.len(), arrived }) }, rows)
    }

    fn hold(&self, order: Arc<[u64]>) -> (String, Arc<[u64]>) {
        let mut hasher = DefaultHasher::new();
        order.hash(&mut hasher);
        let name = format!("{:x}", hasher.finish());
        self.0.locked().put(name.clone(), order.clone());
        (name, order)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn pages_give_each_lasting_row_once_however_the_list_changes_between_them(
            lists in prop::collection::vec(Just(Vec::from_iter(0..12u64)).prop_shuffle(), 3),
            (gone, new) in (0..12u64, 100..200u64),
        ) {
            let (pager, mut snapshot, mut met) = (Pager::default(), String::new(), Vec::new());
            for (number, mut rows) in lists.clone().into_iter().enumerate() {
                if number > 0 {
                    rows.retain(|row| *row != gone);
                    rows.insert(0, new);
                }
                let page = Page { offset: number * 4, limit: Some(4), ..Page::default() };
                let (heading, rows) = pager.page(rows, |row| *row, page, Some(&snapshot));
                let held = heading.held.unwrap();
                prop_assert_eq!(held.arrived, number.min(1));
                (snapshot, met) = (held.snapshot, [met, rows].concat());
            }
            let lasting = lists[0].iter().enumerate().filter(|(place, row)| *place < 4 || **row != gone);
            prop_assert_eq!(met, Vec::from_iter(lasting.map(|(_, row)| *row)));
        }
    }
}
