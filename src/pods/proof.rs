//! What is known of containment, node by node. It is told each result with its time, and does nothing itself.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::api::{Verdict, Warning};
use crate::wire::PROOF_LIFE;

/// How long new pods keep off a node that was silent. Kubernetes has marked a lost one by then.
const SHUNNED_FOR: Duration = Duration::from_secs(120);
/// How long a sound node without pods is remembered.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct Proof {
    policies: Policies,
    /// When they were last faulty. A probe that began before a failure says nothing of the time since.
    failed_at: Option<Instant>,
    nodes: BTreeMap<String, Node>,
    good: Option<Verdict>,
}

#[derive(Default)]
struct Node {
    /// When its latest good probe began.
    proved: Option<Instant>,
    /// A pod that had been proved was found open. It stands until a new pod is proved.
    breach: Option<Verdict>,
    /// New pods that have stayed open for too long, by name.
    still_open: BTreeMap<String, Verdict>,
    failed_at: Option<Instant>,
    /// When it was last found silent, unless it has been proved since.
    silent_at: Option<Instant>,
}

impl Node {
    fn failure(&self) -> Option<&Verdict> {
        self.still_open.values().chain(&self.breach).next()
    }

    fn is_fresh(&self, now: Instant) -> bool {
        self.proved.is_some_and(|proved| now - proved < PROOF_LIFE)
    }

    fn is_silent(&self, now: Instant) -> bool {
        self.silent_at.is_some_and(|since| now - since < SHUNNED_FOR)
    }
}

/// The sandbox namespace's NetworkPolicies.
#[derive(Default, PartialEq)]
pub(super) enum Policies {
    #[default]
    Unknown,
    Sound,
    Faulty(Verdict),
}

/// A probe that reached nothing.
pub(super) struct Closed {
    pub node: String,
    pub verdict: Verdict,
    pub began: Instant,
}

pub(super) enum Finding<'a> {
    Policies(Policies),
    /// From a pod that was proved before.
    StillClosed(Closed),
    /// On this node.
    Breach(&'a str, Verdict),
    /// The pod has been open since it started.
    StillOpen {
        node: &'a str,
        pod: &'a str,
        verdict: Verdict,
    },
    /// This node gave no answer. That is nothing while its proof is fresh.
    Silent(&'a str),
}

impl Proof {
    pub fn note(&mut self, finding: Finding, now: Instant) {
        match finding {
            Finding::StillClosed(closed) => drop(self.note_closed(closed, now)),
            Finding::Policies(policies) => {
                let was_faulty = matches!(std::mem::replace(&mut self.policies, policies), Policies::Faulty(_));
                if was_faulty || self.policy_fault().is_some() {
                    self.failed_at = Some(now);
                }
            }
            Finding::Breach(node, verdict) => {
                let node = self.node(node);
                (node.breach, node.failed_at) = (Some(verdict), Some(now));
            }
            Finding::StillOpen { node, pod, verdict } => {
                let node = self.node(node);
                if node.still_open.insert(pod.into(), verdict).is_none() {
                    node.failed_at = Some(now);
                }
            }
            Finding::Silent(node) => {
                let node = self.node(node);
                node.silent_at = (!node.is_fresh(now)).then_some(now);
            }
        }
    }

    fn node(&mut self, name: &str) -> &mut Node {
        self.nodes.entry(name.into()).or_default()
    }

    /// Returns whether the new pod counts as proved, which ends its node's breach. If not, it must be probed again.
    pub fn admit(&mut self, pod: &str, closed: Closed, now: Instant) -> bool {
        let node = closed.node.clone();
        let is_proved = self.policies == Policies::Sound && self.note_closed(closed, now);
        if is_proved {
            self.node(&node).still_open.remove(pod);
            self.node(&node).breach = None;
        }
        is_proved
    }

    /// A new pod is given up. If it was open, that stands as a breach, and this returns its node.
    pub fn give_up(&mut self, pod: &str, now: Instant) -> Option<String> {
        let (node, verdict) =
            self.nodes.iter_mut().find_map(|(name, node)| Some((name.clone(), node.still_open.remove(pod)?)))?;
        self.note(Finding::Breach(&node, verdict), now);
        Some(node)
    }

    /// The node takes no pods, so what was wrong with it no longer matters. One that comes back is proved anew.
    pub fn forget(&mut self, node: &str) {
        self.nodes.retain(|name, known| name != node || !known.still_open.is_empty());
    }

    /// The scheduler found no better node than a failed one, so those that have no pods may be gone.
    pub fn doubt_idle_nodes(&mut self, now: Instant) {
        self.nodes.values_mut().filter(|node| !node.is_fresh(now)).for_each(|node| node.proved = None);
    }

    fn note_closed(&mut self, Closed { node, verdict, began }: Closed, now: Instant) -> bool {
        let failed_at = self.failed_at.max(self.nodes.get(&node).and_then(|node| node.failed_at));
        let counts = now - began < PROOF_LIFE && failed_at < Some(began);
        if counts {
            self.good = Some(verdict);
            let is_recent = |node: &Node| node.proved.max(node.silent_at).is_some_and(|at| now - at < REMEMBERED_FOR);
            self.nodes.retain(|_, node| node.failure().is_some() || is_recent(node));
            let node = self.node(&node);
            (node.proved, node.silent_at) = (node.proved.max(Some(began)), None);
        }
        counts
    }

    pub fn policy_fault(&self) -> Option<&Verdict> {
        if let Policies::Faulty(fault) = &self.policies { Some(fault) } else { None }
    }

    pub fn failure(&self) -> Option<&Verdict> {
        self.policy_fault().or_else(|| self.nodes.values().find_map(Node::failure))
    }

    pub fn failure_on(&self, node: &str) -> Option<&Verdict> {
        self.policy_fault().or_else(|| self.nodes.get(node)?.failure())
    }

    pub fn is_breached(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.breach.is_some())
    }

    /// Whether there is a failure that no sound node is known to make up for.
    pub fn is_shut(&self) -> bool {
        let is_sound = |node: &Node| node.proved.is_some() && node.silent_at.is_none() && node.failure().is_none();
        self.policy_fault().is_some() || self.failure().is_some() && !self.nodes.values().any(is_sound)
    }

    /// Whether this node's pods may be handed out.
    pub fn holds_on(&self, node: &str, now: Instant) -> bool {
        self.failure_on(node).is_none() && self.nodes.get(node).is_some_and(|node| node.is_fresh(now))
    }

    /// Whether a probe that began at `time`, or later, has found this node closed.
    pub fn holds_since(&self, node: &str, time: Instant) -> bool {
        self.failure_on(node).is_none() && self.nodes.get(node).is_some_and(|node| node.proved >= Some(time))
    }

    /// The one that has gone longest without news comes first.
    pub fn failed_nodes(&self) -> Vec<String> {
        let mut failed: Vec<_> = self.nodes.iter().filter(|(_, node)| node.failure().is_some()).collect();
        failed.sort_by_key(|(_, node)| node.failed_at);
        failed.into_iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn silent_nodes(&self, now: Instant) -> Vec<String> {
        self.nodes.iter().filter(|(_, node)| node.is_silent(now)).map(|(name, _)| name.clone()).collect()
    }

    fn is_fresh(&self, now: Instant) -> bool {
        self.nodes.values().any(|node| node.is_fresh(now))
    }

    pub fn silence(&self, now: Instant) -> Option<Warning> {
        let nodes = Some(self.silent_nodes(now).join(", ")).filter(|nodes| !nodes.is_empty())?;
        let message = format!("No sandbox on {nodes} answers. Check that node and the API server.");
        Some(Warning { reason: "NodeSilent".into(), message })
    }

    /// With no pod kept warm there is none to probe from, so the last result stands: the next pod is proved anew.
    pub fn verdict(&self, keeps_warm_pods: bool, now: Instant) -> Option<Verdict> {
        if let Some(failure) = self.failure() {
            let others = if self.is_shut() { "" } else { " Meanwhile visitors get pods on other nodes." };
            return Some(Verdict::bad(&failure.reason, format!("{}{others}", failure.message)));
        }
        match self.silence(now) {
            _ if self.is_fresh(now) => self.good.clone(),
            Some(silence) => Some(Verdict::bad("NoFreshProof", silence.message)),
            None => self.good.clone().filter(|_| !keeps_warm_pods),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Timeline(Proof, Instant);

    impl Timeline {
        fn sound() -> Self {
            let mut timeline = Self(Proof::default(), Instant::now());
            timeline.note(Finding::Policies(Policies::Sound), 0);
            timeline
        }

        fn at(&self, second: u64) -> Instant {
            self.1 + Duration::from_secs(second)
        }

        fn note(&mut self, finding: Finding, second: u64) {
            self.0.note(finding, self.at(second));
        }

        fn admit(&mut self, pod: &str, began: u64, second: u64) -> bool {
            let closed = Closed { node: "n".into(), verdict: Verdict::good("Proved", ""), began: self.at(began) };
            self.0.admit(pod, closed, self.at(second))
        }

        fn reason(&self, second: u64) -> Option<String> {
            self.0.verdict(true, self.at(second)).map(|verdict| verdict.reason)
        }
    }

    #[test]
    fn only_a_probe_that_began_after_a_breach_ends_it() {
        let mut proof = Timeline::sound();
        proof.note(Finding::Breach("n", Verdict::bad("Open", "")), 2);
        assert!(!proof.admit("a", 1, 3));
        assert_eq!(proof.reason(3).unwrap(), "Open");
        assert!(proof.admit("a", 3, 4));
        assert_eq!(proof.reason(4).unwrap(), "Proved");
    }

    #[test]
    fn a_result_grows_old_from_the_start_of_its_probe() {
        let mut proof = Timeline::sound();
        assert!(!proof.admit("slow", 1, 13));
        assert!(proof.admit("a", 10, 13));
        assert_eq!([21, 22].map(|second| proof.reason(second)), [Some("Proved".into()), None]);
    }

    #[test]
    fn nothing_is_proved_until_the_policies_are_known_and_sound() {
        let mut proof = Timeline(Proof::default(), Instant::now());
        assert!(!proof.admit("a", 1, 2));
        proof.note(Finding::Policies(Policies::Faulty(Verdict::bad("ForeignPolicy", ""))), 3);
        assert!(!proof.admit("a", 4, 5));
        proof.note(Finding::Policies(Policies::Sound), 7);
        assert_eq!([proof.admit("a", 6, 8), proof.admit("a", 8, 9)], [false, true]);
    }

    #[test]
    fn an_open_pod_is_a_failure_until_it_closes_or_its_successor_does() {
        let mut proof = Timeline::sound();
        proof.note(Finding::StillOpen { node: "n", pod: "a", verdict: Verdict::bad("Open", "") }, 1);
        assert!(proof.admit("other", 2, 3));
        assert_eq!(proof.reason(3).unwrap(), "Open");
        assert_eq!(proof.0.give_up("a", proof.at(4)).unwrap(), "n");
        assert_eq!(proof.reason(4).unwrap(), "Open");
        assert!(proof.admit("b", 5, 6) && proof.0.failure().is_none());
    }
}
