//! How many pods the visitors of the last minute call for. It is told the time, and does nothing itself.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// The rate is the higher of those over these spans: the first notices a burst, and the second outlasts a lull.
const SPANS: [Duration; 2] = [Duration::from_secs(10), MEMORY];
const MEMORY: Duration = Duration::from_secs(60);
/// The pool holds the pods for this long at that rate: a start takes about 2 s, and visitors come in clumps.
const LEAD: Duration = Duration::from_secs(6);
/// More claims than this call for more pods than `sandbox.max` can allow.
const MAX_CLAIMS: usize = 10_000;

#[derive(Default)]
pub(super) struct Demand {
    /// Oldest first.
    claims: VecDeque<Instant>,
}

impl Demand {
    pub fn note(&mut self, now: Instant) {
        while self.claims.len() >= MAX_CLAIMS || self.claims.front().is_some_and(|claim| now - *claim >= MEMORY) {
            self.claims.pop_front();
        }
        self.claims.push_back(now);
    }

    /// The pods to keep warm beyond `sandbox.warm`.
    pub fn ahead(&self, now: Instant) -> usize {
        let over = |span: Duration| {
            let claims = self.claims.len() - self.claims.partition_point(|claim| now - *claim >= span);
            claims * LEAD.as_secs() as usize / span.as_secs() as usize
        };
        SPANS.map(over).into_iter().max().unwrap_or(0)
    }

    pub fn is_over(&self, now: Instant) -> bool {
        self.claims.back().is_none_or(|claim| now - *claim >= MEMORY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_visitor_calls_for_nothing_and_a_steady_rate_outlasts_a_lull() {
        let (mut demand, start) = (Demand::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        demand.note(start);
        assert_eq!(demand.ahead(start), 0);
        (1..=60).for_each(|second| demand.note(at(second)));
        assert_eq!([60, 80, 120].map(|second| demand.ahead(at(second))), [6, 4, 0]);
        assert_eq!([119, 120].map(|second| demand.is_over(at(second))), [false, true]);
    }
}
