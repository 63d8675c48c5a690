//! Who may wait for a pod, judged by how fast the line has lately moved. It is told the time, and does nothing itself.
//!
//! A burst is let in whole, since it will pass. Once somebody has been turned away, visitors come faster than pods do,
//! and a long line would serve no more of them than a short one, only later.

use std::net::IpAddr;
use std::time::Duration;

use tokio::time::Instant;

/// In a burst this many may wait, however slow the line, and more for as long as they would be served in time.
const BURST: usize = 12;
const BURST_WAIT: Duration = Duration::from_secs(10);
/// In a crowd, the same. A source that has nobody waiting may wait twice as long, so that one cannot shut out all.
const CROWD: usize = 4;
const CROWD_WAIT: Duration = Duration::from_secs(2);
/// It is a crowd until nobody has been turned away for this long.
const CALM_AFTER: Duration = Duration::from_secs(10);
/// The time between two pods, until it has been measured, and the most that one stall counts for.
const USUAL_STEP: Duration = Duration::from_millis(500);
const LONGEST_STEP: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    number: u64,
    source: IpAddr,
}

pub(super) struct Line {
    waiting: Vec<Place>,
    last_number: u64,
    /// A running mean of the time between two pods, while somebody waited for both.
    step: Duration,
    /// When a pod was last given, and the last number that had joined by then.
    last_served: Option<(Instant, u64)>,
    last_refusal: Option<Instant>,
}

impl Default for Line {
    fn default() -> Self {
        Self { waiting: Vec::new(), last_number: 0, step: USUAL_STEP, last_served: None, last_refusal: None }
    }
}

impl Line {
    /// `None` turns the visitor away.
    pub fn join(&mut self, source: IpAddr, now: Instant) -> Option<Place> {
        let (count, wait) = match self.last_refusal.filter(|refusal| now - *refusal < CALM_AFTER) {
            None => (BURST, BURST_WAIT),
            Some(_) if self.waiting.iter().any(|place| place.source == source) => (CROWD, CROWD_WAIT),
            Some(_) => (2 * CROWD, 2 * CROWD_WAIT),
        };
        if self.waiting.len() >= count && self.step * self.waiting.len() as u32 >= wait {
            self.last_refusal = Some(now);
            return None;
        }
        self.last_number += 1;
        Some(*self.waiting.push_mut(Place { number: self.last_number, source }))
    }

    /// For a visitor who had to wait.
    pub fn served(&mut self, place: Place, now: Instant) {
        if let Some((last, joined)) = self.last_served.replace((now, self.last_number))
            && place.number <= joined
        {
            self.step = (self.step * 15 + LONGEST_STEP.min(now - last)) / 16;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn leave(&mut self, place: Place) {
        self.waiting.retain(|waiting| *waiting != place);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(line: &mut Line, source: u8, now: Instant) -> Vec<Place> {
        std::iter::from_fn(|| line.join([192, 0, 2, source].into(), now)).collect()
    }

    /// One that has served a long line at this pace, and has been calm since.
    fn after_steps_of(millis: u64) -> (Line, Instant) {
        let (mut line, mut now) = (Line::default(), Instant::now());
        for _ in 0..10 {
            for place in admitted(&mut line, 1, now) {
                now += Duration::from_millis(millis);
                line.served(place, now);
                line.leave(place);
            }
            now += CALM_AFTER;
        }
        (line, now)
    }

    #[test]
    fn a_burst_may_be_as_long_as_the_nodes_can_serve_in_time_and_no_shorter_than_a_dozen() {
        let burst = |millis| {
            let (mut line, now) = after_steps_of(millis);
            admitted(&mut line, 1, now).len()
        };
        assert_eq!([102, 700, 3000].map(burst), [99, 15, 12]);
    }

    #[test]
    fn in_a_crowd_the_line_is_short_and_one_source_leaves_room_for_others() {
        let (mut line, now) = after_steps_of(700);
        admitted(&mut line, 1, now).into_iter().for_each(|place| line.leave(place));
        assert_eq!([1, 2, 3, 4, 5, 6].map(|source| admitted(&mut line, source, now).len()), [4, 1, 1, 1, 1, 0]);
        assert_eq!(admitted(&mut line, 1, now + CALM_AFTER).len(), 7);
    }
}
