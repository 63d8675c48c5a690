//! Which alerts wait to be posted, and in what order: the cooldown, the bound, and bait first.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::message;
use crate::event::{Body, Event, source_of};

const QUEUE_LIMIT: usize = 256;
/// The most cooldowns that are remembered. Past it, the older half is forgotten.
const COOLDOWN_LIMIT: usize = 16_384;

pub(super) struct Alert {
    pub body: Bytes,
    pub attempts: u32,
    is_bait: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Loss {
    Suppressed,
    Dropped,
}

impl Loss {
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Suppressed => "suppressed",
            Self::Dropped => "dropped",
        }
    }
}

pub(super) struct Queue {
    pub cooldown: Duration,
    last_alerts: HashMap<(IpAddr, &'static str), Instant>,
    /// Bait, then the rest, each oldest first.
    waiting: VecDeque<Alert>,
    is_posting: bool,
}

impl Queue {
    pub fn new(cooldown: Duration) -> Self {
        Self { cooldown, last_alerts: HashMap::new(), waiting: VecDeque::new(), is_posting: false }
    }

    /// Says what became of this alert, or of the one that it pushed out, if either is lost.
    pub fn offer(&mut self, event: &Event, now: Instant) -> Option<Loss> {
        let key = (source_of(event.origin.src_ip), event.body.event_type());
        if self.last_alerts.get(&key).is_some_and(|last| now < *last + self.cooldown) {
            return Some(Loss::Suppressed);
        }
        let is_bait = matches!(event.body, Body::BaitRead { .. });
        let is_full = self.waiting.len() >= QUEUE_LIMIT;
        if is_full && self.waiting.pop_back_if(|last| is_bait && !last.is_bait).is_none() {
            return Some(Loss::Dropped);
        }
        let place = if is_bait { self.bait() } else { self.waiting.len() };
        self.waiting.insert(place, Alert { body: message::alert(event), attempts: 0, is_bait });
        if self.last_alerts.len() >= COOLDOWN_LIMIT {
            let mut times: Vec<_> = self.last_alerts.values().copied().collect();
            let middle = *times.select_nth_unstable(COOLDOWN_LIMIT / 2).1;
            self.last_alerts.retain(|_, last| *last > middle);
        }
        self.last_alerts.insert(key, now);
        is_full.then_some(Loss::Dropped)
    }

    pub fn take(&mut self) -> Option<Alert> {
        self.is_posting = !self.waiting.is_empty();
        self.waiting.pop_front()
    }

    pub fn put_back(&mut self, alert: Alert) {
        self.waiting.insert(if alert.is_bait { 0 } else { self.bait() }, alert);
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && !self.is_posting
    }

    fn bait(&self) -> usize {
        self.waiting.partition_point(|alert| alert.is_bait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Origin;

    fn event(source: u32, body: Body) -> Event {
        Event::new(Origin { src_ip: IpAddr::V4(source.into()), ..Origin::none("n", "h") }, 1, None, body)
    }

    fn opened(source: u32) -> Event {
        event(source, Body::SessionOpened { username: None })
    }

    fn bait(source: u32) -> Event {
        event(source, Body::BaitRead { path: "/a".into() })
    }

    #[test]
    fn the_cooldown_is_for_each_source_and_type() {
        let (mut queue, now) = (Queue::new(Duration::from_secs(60)), Instant::now());
        let losses = [(opened(1), 0), (opened(1), 59), (opened(2), 59), (bait(1), 59), (opened(1), 60)]
            .map(|(event, seconds)| queue.offer(&event, now + Duration::from_secs(seconds)));
        assert_eq!(losses, [None, Some(Loss::Suppressed), None, None, None]);
    }

    #[test]
    fn bait_enters_a_full_queue_and_overtakes_an_alert_that_is_being_retried() {
        let (mut queue, now) = (Queue::new(Duration::from_secs(60)), Instant::now());
        (0..QUEUE_LIMIT as u32).for_each(|source| assert_eq!(queue.offer(&opened(source), now), None));
        assert_eq!(queue.offer(&opened(9999), now), Some(Loss::Dropped));
        assert_eq!(queue.offer(&bait(1), now), Some(Loss::Dropped));
        assert_eq!(queue.waiting.len(), QUEUE_LIMIT);
        assert!(queue.take().unwrap().is_bait);
        let retried = queue.take().unwrap();
        queue.offer(&bait(2), now);
        queue.put_back(retried);
        assert!(queue.take().unwrap().is_bait);
        assert_eq!(queue.offer(&opened(9999), now), None, "an alert that was dropped starts no cooldown");
    }
}
