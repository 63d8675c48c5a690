//! The pool's state machine by itself.

use std::collections::{HashSet, VecDeque};
use std::task::Poll;
use std::time::Duration;

use proptest::prelude::*;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::api::Verdict;
use crate::pods::placement::Placement;
use crate::pods::proof::{Closed, Finding, Policies};
use crate::pods::roster::{Roster, Warm};

#[test]
fn starts_that_are_stuck_make_way_for_others() {
    let (mut roster, now, mut numbers) = (Roster::<()>::new(8, 20), Instant::now(), 0..);
    let mut plan = |second| roster.plan(now + Duration::from_secs(second), || numbers.next().unwrap().to_string());
    assert_eq!([0, 14, 15].map(|second| plan(second).len()), [5, 0, 3]);
}

#[test]
fn a_full_pool_that_has_had_trouble_starts_a_pod_to_learn_that_it_is_over() {
    let (mut roster, now) = (Roster::<()>::new(1, 20), Instant::now());
    roster.note(Finding::Policies(Policies::Sound), now);
    let name = roster.plan(now, || "a".into()).remove(0);
    let closed = Closed { node: "n".into(), verdict: Verdict::good("", ""), began: now };
    assert!(roster.started(Warm { name, node: "n".into(), born: now, payload: () }, closed, now).is_none());
    roster.obstructed(Verdict::bad("SandboxFailed", ""));
    assert_eq!(["b", "c"].map(|name| roster.plan(now, || name.into()).len()), [1, 0]);
}

#[test]
fn an_open_node_is_still_probed_while_new_pods_go_to_a_silent_one() {
    let (mut roster, now, mut numbers) = (Roster::<()>::new(1, 20), Instant::now(), 0..);
    roster.note(Finding::Policies(Policies::Sound), now);
    roster.note(Finding::Silent("silent"), now);
    roster.note(Finding::Breach("open", Verdict::bad("PolicyNotEnforced", "")), now);
    let planned = roster.plan(now, || numbers.next().unwrap().to_string());
    let places: Vec<_> = planned.iter().map(|name| roster.placement(name, now)).collect();
    assert_eq!(places, [Placement::Avoiding(vec!["open".into()]), Placement::On("open".into())]);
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
                    roster.note(Finding::Breach("n", Verdict::bad("", "")), now);
                    breached_at = Some(now);
                    prop_assert!(in_use.iter().all(|(_, revoked): &(String, CancellationToken)| revoked.is_cancelled()));
                }
                7 => tickets.pop_back().into_iter().for_each(|ticket| roster.abandon(ticket)),
                _ => in_use.pop_front().into_iter().for_each(|(name, _)| roster.spend(&name, now)),
            }
            for ticket in std::mem::take(&mut tickets) {
                match roster.redeem(ticket, now) {
                    Poll::Pending => tickets.push_back(ticket),
                    Poll::Ready(Err(_)) => roster.abandon(ticket),
                    Poll::Ready(Ok((Warm { name, payload: probed_at, .. }, revoked))) => {
                        prop_assert!(Some(probed_at) > breached_at && alive.contains(&name) && given.insert(name.clone()));
                        in_use.push_back((name, revoked));
                    }
                }
            }
            let new = roster.plan(now, || numbers.next().unwrap().to_string());
            alive.extend(new.iter().cloned());
            starting.extend(new);
            prop_assert!(alive.len() <= max);
            for name in roster.take_retired() {
                prop_assert!(alive.remove(&name) && in_use.iter().all(|(used, _)| *used != name));
                roster.gone(&name);
            }
        }
        roster.stop(now);
        starting.iter().for_each(|name| roster.failed(name, None, now));
        in_use.iter().for_each(|(name, _)| roster.spend(name, now));
        prop_assert_eq!(HashSet::from_iter(roster.take_retired()), alive);
    }
}
