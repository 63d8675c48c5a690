//! How fast the nodes take pods, as learnt from how long starts last. It is told the time, and does nothing itself.
//!
//! A start mostly waits, so a few at once cost no time. Past what the nodes can take they only slow each other, and
//! every visitor who has a pod.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// The fewest and the most pods that may start at once. The fewest keep two cores busy.
const NARROWEST: f64 = 5.0;
const WIDEST: f64 = 48.0;
/// The window settles where a start takes this many times as long as the quickest.
const SLOWDOWN: f64 = 2.5;
/// How many starts the quickest is taken from, and what stands for it until there is one.
const REMEMBERED: usize = 256;
const USUAL_START: Duration = Duration::from_secs(1);

pub(super) struct Pace {
    window: f64,
    /// Newest first.
    starts: VecDeque<Duration>,
    next_refill: Option<Instant>,
    next_deletion: Option<Instant>,
}

impl Default for Pace {
    fn default() -> Self {
        Self { window: NARROWEST, starts: VecDeque::new(), next_refill: None, next_deletion: None }
    }
}

impl Pace {
    /// The most pods that may be starting.
    pub fn window(&self) -> usize {
        self.window as usize
    }

    /// A start no longer loads the nodes. `starting` counts it too.
    pub fn started(&mut self, took: Duration, starting: usize) {
        self.starts.push_front(took);
        self.starts.truncate(REMEMBERED);
        if took > self.quickest().mul_f64(SLOWDOWN) {
            self.window = NARROWEST.max(self.window - 0.5);
        } else if starting >= self.window() && self.starts.len() > NARROWEST as usize {
            self.window = WIDEST.min(self.window + 0.25);
        }
    }

    fn quickest(&self) -> Duration {
        self.starts.iter().min().copied().unwrap_or(USUAL_START)
    }

    /// The time between two pods when the window is kept full. One slow start, as with a download, must not set it.
    fn interval(&self) -> Duration {
        self.quickest().min(2 * USUAL_START).mul_f64(SLOWDOWN / self.window)
    }

    /// Whether a pod that nobody waits for may start now, and so not on the heels of the last.
    pub fn may_refill(&self, now: Instant) -> bool {
        self.next_refill.is_none_or(|next| next <= now)
    }

    pub fn may_delete(&self, now: Instant) -> bool {
        self.next_deletion.is_none_or(|next| next <= now)
    }

    pub fn starting(&mut self, now: Instant) {
        self.next_refill = Some(now + self.interval());
    }

    /// Deletions may come twice as fast as starts, so that those which were put off catch up.
    pub fn deleting(&mut self, now: Instant) {
        self.next_deletion = Some(now + self.interval() / 2);
    }

    /// When something that must wait now no longer has to.
    pub fn next_turn(&self, now: Instant) -> Option<Instant> {
        [self.next_refill, self.next_deletion].into_iter().flatten().filter(|next| *next > now).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The window after a long rush, on nodes where a start takes a second unless more than `capacity` run at once.
    fn settled(pace: &mut Pace, capacity: usize) -> usize {
        pace.started(Duration::from_secs(1), 1);
        for _ in 0..200 {
            let window = pace.window();
            pace.started(Duration::from_secs_f64(1f64.max(window as f64 / capacity as f64)), window);
        }
        pace.window()
    }

    #[test]
    fn the_window_follows_what_the_nodes_can_take() {
        let mut pace = Pace::default();
        let [small, large, middling, small_again] = [1, 100, 8, 1].map(|capacity| settled(&mut pace, capacity));
        assert_eq!((small, large, small_again), (5, 48, 5));
        assert!((19..=21).contains(&middling), "{middling}");
    }

    #[test]
    fn a_window_that_is_not_used_does_not_grow() {
        let mut pace = Pace::default();
        (0..100).for_each(|_| pace.started(Duration::from_secs(1), 2));
        assert_eq!(pace.window(), 5);
    }
}
