//! Bounds the connections that are open at once, and with them the listener's buffers.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::Locked;
use crate::wire::ASSURED_CONNECTIONS;

/// Counted apart, so that forwarding, which needs no pod, cannot crowd boxes out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Dialled,
    Forwarded,
}

/// With this many of a source's or of all, boxes are told to refuse further connections themselves.
const CROWD_OF_SOURCE: usize = 160;
const CROWD_OF_LISTENER: usize = 256;
/// A crowd lasts until it is this much smaller, so that boxes are not told of each close.
const THINNING: usize = 32;
/// For a session, a source and the listener. Each leaves room for what boxes let through before they hear of a close or
/// a crowd. One source stays too small to keep up the listener's crowd alone.
const DIALLED: [usize; 3] = [144, CROWD_OF_SOURCE + 32, CROWD_OF_LISTENER + 64];
const FORWARDED: [usize; 3] = [32, 32, 160];

#[derive(Clone, PartialEq, Eq, Hash)]
enum Holder {
    Session(String),
    Source(IpAddr),
    Listener,
}

#[derive(Default)]
pub(super) struct Places {
    counts: Mutex<HashMap<(Kind, Holder), Count>>,
    /// A crowd has formed, or has gone.
    crossed: Notify,
}

#[derive(Default)]
struct Count {
    open: usize,
    is_crowd: bool,
}

/// Counts until it is dropped.
pub(super) struct Place {
    places: Arc<Places>,
    keys: [(Kind, Holder); 3],
}

impl Places {
    pub fn take(self: &Arc<Self>, kind: Kind, session: &str, source: IpAddr) -> Option<Place> {
        let keys = [Holder::Session(session.into()), Holder::Source(source), Holder::Listener].map(|it| (kind, it));
        let mut counts = self.counts.locked();
        let held @ [own, ..] = keys.each_ref().map(|key| counts.get(key).map_or(0, |count| count.open));
        let (limits, assured) = if kind == Kind::Dialled { (DIALLED, ASSURED_CONNECTIONS) } else { (FORWARDED, 0) };
        if own >= assured && held.iter().zip(limits).any(|(held, limit)| *held >= limit) {
            return None;
        }
        for key in &keys {
            let count = counts.entry(key.clone()).or_default();
            count.open += 1;
            self.announce(key, count);
        }
        Some(Place { places: self.clone(), keys })
    }

    /// Whether the boxes of `source` are in a crowd, once that is not what they were `told`.
    pub async fn crowding(&self, source: IpAddr, told: bool) -> bool {
        loop {
            let crossed = self.crossed.notified();
            let is_crowd = |holder| self.counts.locked().get(&(Kind::Dialled, holder)).is_some_and(|it| it.is_crowd);
            let is_crowded = is_crowd(Holder::Source(source)) || is_crowd(Holder::Listener);
            if is_crowded != told {
                return is_crowded;
            }
            crossed.await;
        }
    }

    fn announce(&self, key: &(Kind, Holder), count: &mut Count) {
        let crowd = match key {
            (Kind::Dialled, Holder::Source(_)) => CROWD_OF_SOURCE,
            (Kind::Dialled, Holder::Listener) => CROWD_OF_LISTENER,
            _ => return,
        };
        let is_crowd = if count.is_crowd { count.open > crowd - THINNING } else { count.open >= crowd };
        if std::mem::replace(&mut count.is_crowd, is_crowd) != is_crowd {
            self.crossed.notify_waiters();
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut counts = self.places.counts.locked();
        for key in &self.keys {
            match counts.get_mut(key).filter(|count| count.open > 1) {
                Some(count) => {
                    count.open -= 1;
                    self.places.announce(key, count);
                }
                None => drop(counts.remove(key)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::Poll;

    use futures::poll;

    use super::*;

    #[test]
    fn one_source_leaves_room_for_others_and_every_box_has_a_few() {
        let places = Arc::new(Places::default());
        let fill = |(session, source): (&str, u8)| {
            std::iter::from_fn(|| places.take(Kind::Dialled, session, [192, 0, 2, source].into())).collect::<Vec<_>>()
        };
        let held = [("a", 1), ("b", 1), ("c", 1), ("d", 2), ("e", 3)].map(fill);
        assert_eq!(held.each_ref().map(Vec::len), [144, 48, 8, 120, 8]);
        drop(held);
        assert!(places.counts.locked().is_empty());
    }

    #[tokio::test]
    async fn the_five_boxes_of_one_source_do_not_keep_others_in_a_crowd() {
        let places = Arc::new(Places::default());
        let fill = |session, source: u8| {
            std::iter::from_fn(|| places.take(Kind::Dialled, session, [192, 0, 2, source].into())).collect::<Vec<_>>()
        };
        let _held = ["a", "b", "c", "d", "e"].map(|session| fill(session, 1));
        drop(fill("f", 2));
        assert_eq!(poll!(Box::pin(places.crowding([192, 0, 2, 2].into(), true))), Poll::Ready(false));
    }

    #[tokio::test(start_paused = true)]
    async fn boxes_hear_when_a_crowd_forms_and_when_it_has_gone() {
        let places = Arc::new(Places::default());
        let open = |session: &str, source: u8, count| {
            let take = |_| places.take(Kind::Dialled, session, [192, 0, 2, source].into()).unwrap();
            (0..count).map(take).collect::<Vec<_>>()
        };
        let news = |source: u8, told| Box::pin(places.crowding([192, 0, 2, source].into(), told));
        let (mut first, mut second, _most) = (news(1, false), news(2, false), open("a", 1, 128));
        let _more = open("b", 1, 31);
        assert!(poll!(&mut first).is_pending() && poll!(&mut second).is_pending());
        let _last = open("b", 1, 1);
        assert!(poll!(&mut first) == Poll::Ready(true) && poll!(&mut second).is_pending());
        let mut others = open("c", 3, 96);
        assert_eq!(poll!(&mut second), Poll::Ready(true));
        let mut second = news(2, true);
        others.truncate(65);
        assert!(poll!(&mut second).is_pending());
        others.pop();
        assert!(poll!(&mut second) == Poll::Ready(false) && poll!(news(1, true)).is_pending());
    }
}
