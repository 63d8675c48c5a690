//! What is known of containment. It is told each result with its time, and does nothing itself.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;

use crate::api::Verdict;

/// A result older than this proves nothing.
pub(super) const FRESH: Duration = Duration::from_secs(12);

#[derive(Default)]
pub(super) struct Proof {
    policies: Policies,
    /// A pod that had been proved was found open, or silent. It stands until a new pod is proved.
    breach: Option<Verdict>,
    /// New pods that have stayed open for too long, by name.
    still_open: BTreeMap<String, Verdict>,
    /// When the latest failure was found. A probe that began before it says nothing of the time since.
    failed_at: Option<Instant>,
    good: Option<Verdict>,
    /// When each node's latest good probe began.
    proved: HashMap<String, Instant>,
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
    Breach(Verdict),
    /// The pod with this name has been open since it started.
    StillOpen(&'a str, Verdict),
}

impl Proof {
    pub fn note(&mut self, finding: Finding, now: Instant) {
        let is_new_failure = match finding {
            Finding::StillClosed(closed) => {
                self.note_closed(closed, now);
                false
            }
            Finding::Policies(policies) => {
                let was_faulty = matches!(std::mem::replace(&mut self.policies, policies), Policies::Faulty(_));
                was_faulty || matches!(self.policies, Policies::Faulty(_))
            }
            Finding::Breach(verdict) => {
                self.breach = Some(verdict);
                true
            }
            Finding::StillOpen(pod, verdict) => self.still_open.insert(pod.into(), verdict).is_none(),
        };
        if is_new_failure {
            self.failed_at = Some(now);
        }
    }

    /// Returns whether the new pod counts as proved, which ends a breach. If not, it must be probed again.
    pub fn admit(&mut self, pod: &str, closed: Closed, now: Instant) -> bool {
        let is_proved = self.policies == Policies::Sound && self.note_closed(closed, now);
        if is_proved {
            self.still_open.remove(pod);
            self.breach = None;
        }
        is_proved
    }

    /// A new pod is given up. If it was open, that stands as a breach, and this returns true.
    pub fn give_up(&mut self, pod: &str, now: Instant) -> bool {
        self.still_open.remove(pod).map(|verdict| self.note(Finding::Breach(verdict), now)).is_some()
    }

    fn note_closed(&mut self, Closed { node, verdict, began }: Closed, now: Instant) -> bool {
        let counts = now - began < FRESH && self.failed_at.is_none_or(|failed| began > failed);
        if counts {
            self.good = Some(verdict);
            self.proved.retain(|_, proved| now - *proved < FRESH);
            self.proved.entry(node).and_modify(|proved| *proved = began.max(*proved)).or_insert(began);
        }
        counts
    }

    pub fn failure(&self) -> Option<&Verdict> {
        let policies = if let Policies::Faulty(fault) = &self.policies { Some(fault) } else { None };
        policies.into_iter().chain(self.still_open.values()).chain(&self.breach).next()
    }

    pub fn is_breached(&self) -> bool {
        self.breach.is_some()
    }

    pub fn is_fresh_on(&self, node: &str, now: Instant) -> bool {
        self.proved.get(node).is_some_and(|proved| now - *proved < FRESH)
    }

    pub fn is_fresh(&self, now: Instant) -> bool {
        self.proved.keys().any(|node| self.is_fresh_on(node, now))
    }

    /// With no pod kept warm there is none to probe from, so the last result stands: the next pod is proved anew.
    pub fn verdict(&self, keeps_warm_pods: bool, now: Instant) -> Option<Verdict> {
        self.failure().or(self.good.as_ref().filter(|_| self.is_fresh(now) || !keeps_warm_pods)).cloned()
    }

    pub fn has_ever_held(&self) -> bool {
        self.good.is_some()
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
        proof.note(Finding::Breach(Verdict::bad("Open", "")), 2);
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
        proof.note(Finding::StillOpen("a", Verdict::bad("Open", "")), 1);
        assert!(proof.admit("other", 2, 3));
        assert_eq!(proof.reason(3).unwrap(), "Open");
        assert!(proof.0.give_up("a", proof.at(4)));
        assert_eq!(proof.reason(4).unwrap(), "Open");
        assert!(proof.admit("b", 5, 6) && proof.0.failure().is_none());
    }
}
