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
use super::placement::Placement;
use super::proof::{Closed, Finding, Proof};
use super::scouts::Scouts;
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
    /// Whether pods can be started.
    pub health: Option<Verdict>,
    wanted: usize,
    max: usize,
    /// Every pod from before it is created until it is gone, whether or not the watch has shown it yet.
    held: HashMap<String, Phase>,
    /// The pods that are starting and are not stuck, each with when it began.
    under_way: Vec<(String, Instant)>,
    scouts: Scouts,
    warm: VecDeque<Warm<T>>,
    /// The node of each pod that has a visitor, and what is cancelled if its proof fails.
    visited: HashMap<String, (String, CancellationToken)>,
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
            health: None,
            wanted,
            max,
            held: HashMap::new(),
            under_way: Vec::new(),
            scouts: Scouts::default(),
            warm: VecDeque::new(),
            visited: HashMap::new(),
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

    /// Pods that have a visitor stay, however many they are.
    pub fn resize(&mut self, wanted: usize, max: usize) {
        (self.wanted, self.max) = (wanted, max);
    }

    /// Pods are made differently from now on, so the warm ones go, and what was known of starting them.
    pub fn start_over(&mut self) {
        self.retain_warm(|_| false);
        (self.health, self.failures, self.not_before) = (None, 0, None);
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

    /// Hands out a pod, once there are enough for those before this ticket too. The token is cancelled if its proof fails.
    pub fn redeem(&mut self, ticket: Ticket, now: Instant) -> Poll<Result<(Warm<T>, CancellationToken), Reason>> {
        self.refusal()?;
        let place = self.waiting.iter().position(|waiting| *waiting == ticket);
        let index = place.and_then(|place| self.ready(now).nth(place));
        let Some(warm) = index.and_then(|index| self.warm.remove(index)) else { return Poll::Pending };
        self.abandon(ticket);
        self.held.insert(warm.name.clone(), Phase::InUse);
        let revoked = CancellationToken::new();
        self.visited.insert(warm.name.clone(), (warm.node.clone(), revoked.clone()));
        Poll::Ready(Ok((warm, revoked)))
    }

    pub fn abandon(&mut self, ticket: Ticket) {
        self.waiting.retain(|waiting| *waiting != ticket);
    }

    /// The places of the warm pods that may be handed out.
    fn ready(&self, now: Instant) -> impl Iterator<Item = usize> {
        let places = self.warm.iter().enumerate();
        places.filter_map(move |(place, warm)| self.proof.holds_on(&warm.node, now).then_some(place))
    }

    fn refusal(&self) -> Result<(), Reason> {
        if self.proof.is_shut() {
            Err(Reason::NotContained)
        } else if self.is_troubled() && self.warm.is_empty() {
            Err(Reason::SandboxUnavailable)
        } else {
            Ok(())
        }
    }

    // Pods.

    /// The pods to start now. `name` makes up a name for each.
    pub fn plan(&mut self, now: Instant, mut name: impl FnMut() -> String) -> Vec<String> {
        self.retain_warm(|warm| now - warm.born < MAX_WARM_AGE);
        self.shed_surplus(now);
        self.release_spent(now);
        if self.is_stopped || self.not_before.is_some_and(|time| now < time) {
            return Vec::new();
        }
        // One pod is needed to learn whether pods start and are contained, and to learn when they are again.
        let is_unanswered = self.contained(now).is_some_and(|verdict| !verdict.ok) && self.proof.failure().is_none();
        let in_doubt = self.health.as_ref().is_none_or(|health| !health.ok) || self.proof.is_shut() || is_unanswered;
        let (starting, is_idle) = (self.count(Phase::Starting) - self.scouts.len(), self.demand.is_over(now));
        let lacking = |needed: usize| needed.saturating_sub(self.warm.len() + starting);
        let ahead = if self.wanted > 0 { self.wanted + self.demand.ahead(now) } else { 0 };
        // With visitors about, the pods that nobody waits for start one by one.
        let urgent = lacking((self.waiting.len() + if is_idle { ahead } else { 0 }).max(in_doubt.into()));
        // A full pool would otherwise never learn that the trouble is over.
        let urgent = urgent.max((self.is_troubled() && starting == 0).into());
        let refill = lacking(self.waiting.len() + ahead).min(self.pace.may_refill(now).into());
        self.make_way(now, |_, since| now - since >= STUCK_AFTER);
        let room = (self.max + self.scouts.len()).saturating_sub(self.held.len());
        let room = room.min(self.pace.window().saturating_sub(self.under_way.len()));
        let mut names: Vec<_> = std::iter::repeat_with(&mut name).take(urgent.max(refill).min(room)).collect();
        for name in &names {
            self.held.insert(name.clone(), Phase::Starting);
            self.under_way.push((name.clone(), now));
            self.pace.starting(now);
        }
        // While other nodes take the pods, none would come by itself to one that has failed.
        let has_other_hope = self.proof.policy_fault().is_none() && !self.proof.silent_nodes(now).is_empty();
        for node in if self.proof.is_shut() && !has_other_hope { Vec::new() } else { self.proof.failed_nodes() } {
            if self.scouts.is_needed_on(&node, now) {
                let scout = names.push_mut(name());
                self.held.insert(scout.clone(), Phase::Starting);
                self.scouts.post(scout, &node);
            }
        }
        names
    }

    /// Where a pod that was just planned is to go.
    pub fn placement(&self, name: &str, now: Instant) -> Placement {
        // With no sound node left, a silent one is a better hope than an open one.
        let silent = if self.proof.is_shut() { Vec::new() } else { self.proof.silent_nodes(now) };
        let shunned = [self.proof.failed_nodes(), silent].concat();
        match self.scouts.node_of(name) {
            Some(node) => Placement::On(node.clone()),
            None if shunned.is_empty() => Placement::Spread,
            None => Placement::Avoiding(shunned),
        }
    }

    /// Whether a new pod that is open on a failed node is to wait there. If not, another may find a better node.
    pub fn stays_on(&mut self, name: &str, node: &String, placement: &Placement, now: Instant) -> bool {
        if self.scouts.is_needed_on(node, now) {
            self.scouts.post(name, node);
        }
        if placement.avoids(node) {
            self.proof.doubt_idle_nodes(now);
        }
        self.scouts.node_of(name).is_some() || placement.avoids(node)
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
                || self.proof.is_shut();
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
        self.scouts.relieve(&warm.name);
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
        let was_scout = self.scouts.give_up(name, now);
        if let Some(node) = self.proof.give_up(name, now) {
            self.retain_warm(|warm| warm.node != node);
            self.revoke(|_, its| its == node);
        } else if let Some(trouble) = trouble.filter(|_| !was_scout || self.proof.is_shut()) {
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

    /// Where the proof then fails, every sandbox is taken away. A node that is silent loses only its warm ones.
    pub fn note(&mut self, finding: Finding, now: Instant) {
        let was_sound: HashSet<_> = self
            .warm
            .iter()
            .map(|warm| warm.node.clone())
            .filter(|node| self.proof.failure_on(node).is_none())
            .collect();
        self.proof.note(finding, now);
        let (proof, silent) = (&self.proof, self.proof.silent_nodes(now));
        // While one new pod stays open, those that were proved beside it wait unused, not replaced over and over.
        let has_just_failed = |node| was_sound.contains(node) && proof.failure_on(node).is_some();
        let gone: HashSet<_> = (self.warm.iter().map(|warm| &warm.node))
            .filter(|node| has_just_failed(*node) || proof.is_breached(node) || silent.contains(node))
            .cloned()
            .collect();
        self.retain_warm(|warm| !gone.contains(&warm.node));
        self.revoke(|_, node| self.proof.failure_on(node).is_some());
    }

    /// Ends the visits that `chooses`, by their pod and its node.
    pub fn revoke(&self, chooses: impl Fn(&str, &str) -> bool) {
        self.visited.iter().filter(|(pod, (node, _))| chooses(pod, node)).for_each(|(_, (_, token))| token.cancel());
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
        self.visited.remove(name);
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
