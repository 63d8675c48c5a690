//! Two nodes, of which one goes wrong; and a design that changes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::memory::{LISTENER, Listener, MemoryCluster, NODE, Network};
use crate::Locked;
use crate::pods::template::Design;
use crate::sandbox::memory::MemoryWitness;
use crate::session::tests::rig::{self, Visit, until};
use crate::wire::{HOLD_LIMIT, Order};

fn hole() -> Vec<SocketAddr> {
    vec![(LISTENER.parse::<std::net::IpAddr>().unwrap(), 9091).into()]
}

fn is_claimed(witness: &MemoryWitness) -> bool {
    witness.has_got(|order| matches!(order, Order::Claim { .. }))
}

fn set_other_node(cluster: &MemoryCluster, reachable: Vec<SocketAddr>) {
    cluster.witnesses_on("other").iter().for_each(|witness| witness.0.locked().reachable = reachable.clone());
    cluster.network.locked().other_node = Some(reachable);
}

/// With a visit on `other`, and one on `node`.
async fn two_visits() -> (Arc<MemoryCluster>, Listener, [Visit; 2]) {
    let cluster = MemoryCluster::new(Network { other_node: Some(Vec::new()), ..Network::default() }, NODE);
    let listener = Listener::on(&cluster, json!({"warm": 0})).await;
    until(|| listener.reason() == "Proved" && cluster.witnesses().is_empty()).await;
    let visits = [1, 2].map(|source| listener.rig.visit(source));
    for visit in &visits {
        visit.output("echo shell").await;
    }
    assert!(["other", "node"].iter().all(|node| cluster.witnesses_on(node).iter().any(is_claimed)));
    (cluster, listener, visits)
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_open_from_the_start_is_reported_and_gets_no_visitor_until_it_closes() {
    for (warm, max) in [(0, 1), (1, 1), (4, 20)] {
        let cluster = MemoryCluster::new(Network { other_node: Some(hole()), ..Network::default() }, NODE);
        let listener = Listener::on(&cluster, json!({"warm": warm, "max": max})).await;
        until(|| listener.status().contained.is_some_and(|it| it.message.contains("pods on other nodes"))).await;
        for source in 1..6 {
            let visit = listener.rig.visit(source);
            assert_eq!(visit.output("echo shell").await, "shell\n");
            assert!(!cluster.witnesses_on("other").iter().any(is_claimed));
            visit.leave().end_reason().await;
        }
        sleep(Duration::from_secs(1300)).await;
        assert_eq!((listener.reason(), listener.status().counts.warm), ("PolicyNotEnforced".into(), warm));
        assert!(cluster.witnesses_on("other").len() <= 1);
        set_other_node(&cluster, Vec::new());
        sleep(Duration::from_secs(10)).await;
        assert_eq!(listener.reason(), "Proved");
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_opens_costs_only_its_own_sessions() {
    let (cluster, listener, [there, here]) = two_visits().await;
    set_other_node(&cluster, hole());
    assert_eq!(there.session.ended().await.as_str(), "not_contained");
    sleep(Duration::from_secs(100)).await;
    assert!(listener.status().contained.unwrap().message.starts_with("A sandbox on other reached"));
    assert_eq!(here.output("echo still").await, "still\n");
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_gone_does_not_make_up_for_one_that_is_open() {
    let (cluster, listener, [there, here]) = two_visits().await;
    there.leave().end_reason().await;
    sleep(Duration::from_secs(30)).await;
    cluster.network.locked().other_node = None;
    cluster.open(&hole());
    here.session.ended().await;
    let late = listener.rig.visit(3);
    late.output("echo shell").await;
    assert_eq!(late.record.field("sandbox.refused", "reason"), ["not_contained"]);
    assert!(!listener.status().contained.unwrap().message.contains("other nodes"));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_answers_no_probe_gets_no_proof_and_after_a_while_loses_only_its_own_sessions() {
    let (cluster, listener, [there, here]) = two_visits().await;
    let [silent, sound] = ["other", "node"].map(|node| cluster.witnesses_on(node).remove(0));
    silent.0.locked().is_mute = true;
    let since = Instant::now();
    sleep(Duration::from_secs(1)).await;
    [&silent, &sound].iter().for_each(|witness| witness.0.locked().orders.clear());
    assert_eq!(there.session.ended().await.as_str(), "not_contained");
    assert!((HOLD_LIMIT..2 * HOLD_LIMIT).contains(&since.elapsed()));
    assert_eq!([&silent, &sound].map(|witness| witness.has_got(|order| *order == Order::Proved)), [false, true]);
    assert_eq!((listener.reason(), &*listener.status().warnings[0].reason), ("Proved".into(), "NodeSilent"));
    assert_eq!(here.output("echo still").await, "still\n");
}

#[tokio::test(start_paused = true)]
async fn a_change_replaces_the_warm_pods_only_if_it_concerns_them_and_never_a_visitors() {
    let cluster = MemoryCluster::new(Network { baseline_time: Duration::from_secs(2), ..Network::default() }, NODE);
    let listener = Listener::on(&cluster, json!({"warm": 1})).await;
    let visit = listener.rig.visit(1);
    visit.output("echo shell").await;
    sleep(Duration::from_secs(100)).await;
    let change = async |spec| listener.pool.change(Design::plain(rig::config(spec), Default::default())).await;
    let before: Vec<_> = cluster.pods.locked().keys().cloned().collect();
    change(json!({"sandbox": {"warm": 3}, "limits": {"idleTimeout": "1h"}})).await;
    until(|| cluster.witnesses().len() == 4).await;
    assert!(before.iter().all(|pod| cluster.pods.locked().contains_key(pod)));

    change(json!({"sandbox": {"warm": 3, "files": [{"path": "/bait"}]}})).await;
    until(|| listener.status().counts.warm == 3).await;
    let has_bait =
        |it: &MemoryWitness| it.has_got(|order| matches!(order, Order::Prepare(setup) if setup.bait.len() == 1));
    assert!(cluster.witnesses().iter().all(|witness| has_bait(witness) != is_claimed(witness)));
    assert_eq!(visit.output("echo still").await, "still\n");
}
