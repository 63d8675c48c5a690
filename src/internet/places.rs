//! Bounds the connections that are open at once, and with them the listener's buffers.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use crate::Locked;

/// Counted apart, so that forwarding, which needs no pod, cannot crowd boxes out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Dialled,
    Forwarded,
}

/// For a session, a source and the listener. A session gets a little more than its witness lets the box open, since
/// the two see a close at different times.
const DIALLED: [usize; 3] = [144, 160, 256];
const FORWARDED: [usize; 3] = [32, 32, 160];
/// A box may open this many whatever others hold.
const ASSURED: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Holder {
    Session(String),
    Source(IpAddr),
    Listener,
}

#[derive(Default)]
pub(super) struct Places(Mutex<HashMap<(Kind, Holder), usize>>);

/// Counts until it is dropped.
pub(super) struct Place {
    places: Arc<Places>,
    keys: [(Kind, Holder); 3],
}

impl Places {
    pub fn take(self: &Arc<Self>, kind: Kind, session: &str, source: IpAddr) -> Option<Place> {
        let keys = [Holder::Session(session.into()), Holder::Source(source), Holder::Listener].map(|it| (kind, it));
        let mut counts = self.0.locked();
        let held @ [own, ..] = keys.each_ref().map(|key| counts.get(key).copied().unwrap_or(0));
        let (limits, assured) = if kind == Kind::Dialled { (DIALLED, ASSURED) } else { (FORWARDED, 0) };
        if own >= assured && held.iter().zip(limits).any(|(held, limit)| *held >= limit) {
            return None;
        }
        keys.iter().for_each(|key| *counts.entry(key.clone()).or_default() += 1);
        Some(Place { places: self.clone(), keys })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut counts = self.places.0.locked();
        for key in &self.keys {
            match counts.get_mut(key) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(counts.remove(key)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_source_leaves_room_for_others_and_every_box_has_a_few() {
        let places = Arc::new(Places::default());
        let fill = |(session, source): (&str, u8)| {
            std::iter::from_fn(|| places.take(Kind::Dialled, session, [192, 0, 2, source].into())).collect::<Vec<_>>()
        };
        let held = [("a", 1), ("b", 1), ("c", 1), ("d", 2), ("e", 3)].map(fill);
        assert_eq!(held.each_ref().map(Vec::len), [144, 16, 8, 88, 8]);
        drop(held);
        assert!(places.0.locked().is_empty());
    }
}
