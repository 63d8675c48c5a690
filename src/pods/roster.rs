//! The pool as a state machine: which pods there are, who waits for one, and which to start and delete.
//!
//! It is told the time, and does nothing itself. `T` is what goes with a warm pod to its visitor.

use std::collections::{HashMap, HashSet, VecDeque};
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::demand::Demand;
use super::pace::Pace;
use super::proof::{Closed, Finding, Proof};
use super::shape::MAX_WARM_AGE;
use crate::api::Verdict;
use crate::event::Reason;

/// The longest that a deletion is put off for the sake of visitors who wait.
const DELETION_DELAY: Duration = Duration::from_secs(10);
/// A start that has taken this long is stuck, as on a download or a bad node, and holds up no other.
const STUCK_AFTER: Duration = Duration::from_secs(15);
/// Starts that must fail in a row before visitors are turned away. One may be bad luck.
const FAILURES: u32 = 2;

/// A visitor's place in the queue.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Ticket(u64);

pub(super) struct Warm<T> {
    pub name: String,
    pub node: String,
    pub born: Instant,
    pub payload: T,
}

pub(super) struct Roster<T> {
    pub proof: Proof,
    /// Cancelled, and replaced, at each failure of the proof.
    pub revoked: CancellationToken,
    /// Whether pods can be started.
    pub health: Option<Verdict>,
    wanted: usize,
    max: usize,
    /// Every pod from before it is created until it is gone, whether or not the watch has shown it yet.
    held: HashMap<String, Phase>,
    /// The pods that are starting and are not stuck, each with when it began.
    under_way: Vec<(String, Instant)>,
    warm: VecDeque<Warm<T>>,
    /// Pods that no visitor runs in any more and that wait their turn to be deleted, each with when that began.
    spent: VecDeque<(String, Instant)>,
    /// Pods to delete, that have not yet been taken for that.
    retired: Vec<String>,
    waiting: VecDeque<Ticket>,
    last_ticket: u64,
    demand: Demand,
    pace: Pace,
    failures: u32,
    not_before: Option<Instant>,
    is_stopped: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Starting,
    Warm,
    InUse,
    /// Its visit is over, and it is kept for its evidence.
    Vacated,
    Spent,
    Leaving,
}

impl<T> Roster<T> {
    pub fn new(wanted: usize, max: usize) -> Self {
        Self {
            proof: Proof::default(),
            revoked: CancellationToken::new(),
            health: None,
            wanted,
            max,
            held: HashMap::new(),
            under_way: Vec::new(),
            warm: VecDeque::new(),
            spent: VecDeque::new(),
            retired: Vec::new(),
            waiting: VecDeque::new(),
            last_ticket: 0,
            demand: Demand::default(),
            pace: Pace::default(),
            failures: 0,
            not_before: None,
            is_stopped: false,
        }
    }

    pub fn count(&self, phase: Phase) -> usize {
        self.held.values().filter(|held| **held == phase).count()
    }

    pub fn warm(&self) -> impl Iterator<Item = &Warm<T>> {
        self.warm.iter()
    }

    pub fn contained(&self, now: Instant) -> Option<Verdict> {
        self.proof.verdict(self.wanted > 0, now)
    }

    // Visitors.

    pub fn claim(&mut self, now: Instant) -> Result<Ticket, Reason> {
        self.refusal()?;
        if self.count(Phase::InUse) + self.waiting.len() >= self.max {
            return Err(Reason::MaxSandboxes);
        }
        self.demand.note(now);
        self.last_ticket += 1;
        self.waiting.push_back(Ticket(self.last_ticket));
        Ok(Ticket(self.last_ticket))
    }

    /// Hands out a pod, once there are enough for those before this ticket too.
    pub fn redeem(&mut self, ticket: Ticket, now: Instant) -> Poll<Result<Warm<T>, Reason>> {
        self.refusal()?;
        let place = self.waiting.iter().position(|waiting| *waiting == ticket);
        let index = place.and_then(|place| self.ready(now).nth(place));
        let Some(warm) = index.and_then(|index| self.warm.remove(index)) else { return Poll::Pending };
        self.abandon(ticket);
        self.held.insert(warm.name.clone(), Phase::InUse);
        Poll::Ready(Ok(warm))
    }

    pub fn abandon(&mut self, ticket: Ticket) {
        self.waiting.retain(|waiting| *waiting != ticket);
    }

    /// The places of the warm pods that may be handed out.
    fn ready(&self, now: Instant) -> impl Iterator<Item = usize> {
        let places = self.warm.iter().enumerate();
        places.filter_map(move |(place, warm)| self.proof.is_fresh_on(&warm.node, now).then_some(place))
    }

    fn refusal(&self) -> Result<(), Reason> {
        match self.proof.failure() {
            Some(_) => Err(Reason::NotContained),
            None if self.is_troubled() && self.warm.is_empty() => Err(Reason::SandboxUnavailable),
            None => Ok(()),
        }
    }

    // Pods.

    /// The pods to start now. `name` makes up a name for each.
    pub fn plan(&mut self, now: Instant, name: impl FnMut() -> String) -> Vec<String> {
        self.retain_warm(|warm| now - warm.born < MAX_WARM_AGE);
        self.shed_surplus(now);
        self.release_spent(now);
        if self.is_stopped || self.not_before.is_some_and(|time| now < time) {
            return Vec::new();
        }
        // One pod is needed to learn whether pods start and are contained, and to learn when they are again.
        let in_doubt = !self.proof.has_ever_held() || self.proof.failure().is_some() || self.is_troubled();
        let (starting, is_idle) = (self.count(Phase::Starting), self.demand.is_over(now));
        let lacking = |needed: usize| needed.saturating_sub(self.warm.len() + starting);
        let ahead = if self.wanted > 0 { self.wanted + self.demand.ahead(now) } else { 0 };
        // With visitors about, the pods that nobody waits for start one by one.
        let urgent = lacking((self.waiting.len() + if is_idle { ahead } else { 0 }).max(in_doubt.into()));
        let refill = lacking(self.waiting.len() + ahead).min(self.pace.may_refill(now).into());
        self.make_way(now, |_, since| now - since >= STUCK_AFTER);
        let room =
            self.max.saturating_sub(self.held.len()).min(self.pace.window().saturating_sub(self.under_way.len()));
        let names: Vec<_> = std::iter::repeat_with(name).take(urgent.max(refill).min(room)).collect();
        for name in &names {
            self.held.insert(name.clone(), Phase::Starting);
            self.under_way.push((name.clone(), now));
            self.pace.starting(now);
        }
        names
    }

    /// When [`Roster::plan`] may have more to do, though nothing has changed.
    pub fn next_turn(&self, now: Instant) -> Option<Instant> {
        self.pace.next_turn(now)
    }

    fn shed_surplus(&mut self, now: Instant) {
        while self.warm.len() > self.wanted + self.waiting.len()
            && (self.wanted == 0 || self.demand.is_over(now))
            && let Some(warm) = self.warm.pop_back()
        {
            self.spend(&warm.name, now);
        }
    }

    /// A deletion takes the node about half as much as a start, so it waits while visitors do, if there is room.
    fn release_spent(&mut self, now: Instant) {
        while let Some((name, since)) = self.spent.front().cloned() {
            let staying = self.held.len() - self.count(Phase::Leaving);
            let is_pressing = now - since >= DELETION_DELAY
                || staying + self.pace.window() >= self.max
                || self.is_stopped
                || self.proof.failure().is_some();
            if !(is_pressing || self.waiting.is_empty() && self.pace.may_delete(now)) {
                return;
            }
            self.spent.pop_front();
            self.pace.deleting(now);
            self.retire(&name);
        }
    }

    /// A pod runs, and its policy has yet to close it. That takes the node nothing, and so holds up no other start.
    pub fn awaits_policy(&mut self, name: &str, now: Instant) {
        self.make_way(now, |starting, _| starting == name);
    }

    /// These starts no longer load the nodes, and the pace learns how long they did.
    fn make_way(&mut self, now: Instant, is_over: impl Fn(&str, Instant) -> bool) {
        self.under_way.retain(|(name, _)| self.held.get(name) == Some(&Phase::Starting));
        let starting = self.under_way.len();
        for (_, since) in self.under_way.extract_if(.., |(name, since)| is_over(name, *since)) {
            self.pace.started(now - since, starting);
        }
    }

    /// Takes a pod in as warm, or gives it back if its probe no longer counts.
    pub fn started(&mut self, warm: Warm<T>, closed: Closed, now: Instant) -> Option<Warm<T>> {
        if !self.proof.admit(&warm.name, closed, now) {
            return Some(warm);
        }
        self.make_way(now, |starting, _| starting == warm.name);
        (self.failures, self.not_before) = (0, None);
        self.health = Some(Verdict::good("Available", "Sandbox pods start."));
        self.held.insert(warm.name.clone(), Phase::Warm);
        self.warm.push_back(warm);
        if self.is_stopped {
            self.stop(now);
        }
        None
    }

    /// A pod that was starting will not become warm.
    pub fn failed(&mut self, name: &str, trouble: Option<Verdict>, now: Instant) {
        self.retire(name);
        if self.proof.give_up(name, now) {
            self.revoke(true);
        } else if let Some(trouble) = trouble {
            self.failures += 1;
            self.not_before = Some(now + Duration::from_millis(250 << self.failures.min(6)));
            if self.failures >= FAILURES {
                self.obstructed(trouble);
            }
        }
    }

    /// Keeps the first message for a cause, since the kubelet rewords it with each try.
    pub fn obstructed(&mut self, trouble: Verdict) {
        self.health = self.health.take().filter(|known| known.reason == trouble.reason).or(Some(trouble));
    }

    fn is_troubled(&self) -> bool {
        self.health.as_ref().is_some_and(|health| !health.ok)
    }

    /// If the proof then fails, every sandbox is taken away.
    pub fn note(&mut self, finding: Finding, now: Instant) {
        let before = self.proof.failure().cloned();
        self.proof.note(finding, now);
        if let Some(failure) = self.proof.failure() {
            // While one node's new pods stay open, those proved on others wait unused, not replaced over and over.
            self.revoke(before.as_ref() != Some(failure) || self.proof.is_breached());
        }
    }

    fn revoke(&mut self, also_warm: bool) {
        self.retain_warm(|_| !also_warm);
        std::mem::take(&mut self.revoked).cancel();
    }

    pub fn retain_warm(&mut self, mut keep: impl FnMut(&Warm<T>) -> bool) {
        let gone: HashSet<_> = self.warm.iter().filter(|warm| !keep(warm)).map(|warm| warm.name.clone()).collect();
        gone.iter().for_each(|name| self.retire(name));
    }

    /// Holds a pod that an earlier listener left, or whose visit is over.
    pub fn vacate(&mut self, name: &str) {
        self.held.insert(name.into(), Phase::Vacated);
    }

    /// Has a pod deleted that the cluster shows, unless it is held.
    pub fn sighted(&mut self, name: &str) {
        if !self.held.contains_key(name) {
            self.retire(name);
        }
    }

    /// Has a pod deleted in its turn.
    pub fn spend(&mut self, name: &str, now: Instant) {
        self.held.insert(name.into(), Phase::Spent);
        self.spent.push_back((name.into(), now));
        self.release_spent(now);
    }

    fn retire(&mut self, name: &str) {
        self.warm.retain(|warm| warm.name != name);
        if self.held.insert(name.into(), Phase::Leaving) != Some(Phase::Leaving) {
            self.retired.push(name.into());
        }
    }

    pub fn take_retired(&mut self) -> Vec<String> {
        std::mem::take(&mut self.retired)
    }

    pub fn gone(&mut self, name: &str) {
        self.held.remove(name);
    }

    /// Starts no more pods, and keeps none warm.
    pub fn stop(&mut self, now: Instant) {
        self.is_stopped = true;
        self.retain_warm(|_| false);
        self.release_spent(now);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::pods::proof::Policies;

    #[test]
    fn starts_that_are_stuck_make_way_for_others() {
        let (mut roster, now, mut numbers) = (Roster::<()>::new(8, 20), Instant::now(), 0..);
        let mut plan = |second| roster.plan(now + Duration::from_secs(second), || numbers.next().unwrap().to_string());
        assert_eq!([0, 14, 15].map(|second| plan(second).len()), [5, 0, 3]);
    }

    #[test]
    fn a_late_policy_does_not_hide_that_the_node_is_full() {
        let (mut roster, mut now, mut numbers) = (Roster::<()>::new(500, 500), Instant::now(), 0..);
        roster.note(Finding::Policies(Policies::Sound), now);
        // The first pod runs after one second and the others after three. Each is closed six seconds later.
        for round in 0..20 {
            let (born, names) = (now, roster.plan(now, || numbers.next().unwrap().to_string()));
            assert_eq!(names.len(), 5, "round {round}");
            for (place, name) in names.iter().enumerate() {
                roster.awaits_policy(name, born + Duration::from_secs(if round + place == 0 { 1 } else { 3 }));
            }
            now += Duration::from_secs(9);
            for name in names {
                let closed = Closed { node: "n".into(), verdict: Verdict::good("", ""), began: now };
                assert!(roster.started(Warm { name, node: "n".into(), born, payload: () }, closed, now).is_none());
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_happens_no_pod_is_given_twice_or_unproved_or_forgotten(
            wanted in 0usize..3, max in 1usize..12, steps in prop::collection::vec((0u8..10, 0u64..3000), 0..120),
        ) {
            let (mut roster, mut now, mut numbers) = (Roster::<Instant>::new(wanted, max), Instant::now(), 0..);
            roster.note(Finding::Policies(Policies::Sound), now);
            let (mut starting, mut tickets, mut in_use) = (VecDeque::new(), VecDeque::new(), VecDeque::new());
            let (mut alive, mut given, mut breached_at) = (HashSet::new(), HashSet::new(), None);
            for (step, millis) in steps {
                let began = now;
                now += Duration::from_millis(millis);
                match step {
                    0 | 1 => tickets.extend(roster.claim(now)),
                    2..=4 => if let Some(name) = starting.pop_front() {
                        let closed = Closed { node: "n".into(), verdict: Verdict::good("", ""), began };
                        let warm = Warm { name, node: "n".into(), born: now, payload: began };
                        starting.extend(roster.started(warm, closed, now).map(|warm| warm.name));
                    },
                    5 => starting.pop_front().into_iter().for_each(|name| roster.failed(&name, Some(Verdict::bad("", "")), now)),
                    6 => {
                        let revoked = roster.revoked.clone();
                        roster.note(Finding::Breach(Verdict::bad("", "")), now);
                        breached_at = Some(now);
                        prop_assert!(revoked.is_cancelled());
                    }
                    7 => tickets.pop_back().into_iter().for_each(|ticket| roster.abandon(ticket)),
                    _ => in_use.pop_front().into_iter().for_each(|name: String| roster.spend(&name, now)),
                }
                for ticket in std::mem::take(&mut tickets) {
                    match roster.redeem(ticket, now) {
                        Poll::Pending => tickets.push_back(ticket),
                        Poll::Ready(Err(_)) => roster.abandon(ticket),
                        Poll::Ready(Ok(Warm { name, payload: probed_at, .. })) => {
                            prop_assert!(Some(probed_at) > breached_at && alive.contains(&name) && given.insert(name.clone()));
                            in_use.push_back(name);
                        }
                    }
                }
                let new = roster.plan(now, || numbers.next().unwrap().to_string());
                alive.extend(new.iter().cloned());
                starting.extend(new);
                prop_assert!(alive.len() <= max);
                for name in roster.take_retired() {
                    prop_assert!(alive.remove(&name) && !in_use.contains(&name));
                    roster.gone(&name);
                }
            }
            roster.stop(now);
            starting.iter().for_each(|name| roster.failed(name, None, now));
            in_use.iter().for_each(|name| roster.spend(name, now));
            prop_assert_eq!(HashSet::from_iter(roster.take_retired()), alive);
        }
    }
}
