//! Pods come when they are wanted, and go.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use super::memory::{Listener, MemoryCluster, NODE, Network};
use crate::Locked;
use crate::session::tests::rig::until;
use crate::wire::Exit;

fn slow_cluster() -> Arc<MemoryCluster> {
    MemoryCluster::new(Network { baseline_time: Duration::from_secs(1), ..Network::default() }, NODE)
}

/// The README's third promise.
#[tokio::test(start_paused = true)]
async fn nothing_is_left_behind_however_a_visit_ends() {
    let cluster = MemoryCluster::new(Network { baseline_time: Duration::from_secs(2), ..Network::default() }, NODE);
    cluster.add("left-by-another".into(), "node");
    let listener = Listener::on(&cluster, json!({"warm": 1})).await;
    let [impatient, leaves, cut_off, stays] = [1, 2, 3, 4].map(|source| listener.rig.visit(source));
    drop(impatient.run("echo never"));
    impatient.leave().end_reason().await;
    join_all([&leaves, &cut_off, &stays].map(|visit| visit.output("echo shell"))).await;
    let pods = [&leaves, &cut_off, &stays]
        .map(|visit| visit.record.field("sandbox.claimed", "pod")[0].as_str().unwrap().to_owned());
    assert!(pods[0] != pods[1] && pods[1] != pods[2] && pods[0] != pods[2]);

    cluster.pods.locked()[&pods[1]].1.break_stream();
    cut_off.session.ended().await;
    assert_eq!(
        [leaves.leave().end_reason().await, cut_off.leave().end_reason().await],
        ["client_closed", "stream_lost"]
    );
    until(|| cluster.pods.locked().len() == 2).await;
    assert!(cluster.pods.locked().contains_key(&pods[2]) && listener.status().counts.warm == 1);

    listener.pool.stop();
    listener.rig.hub.stop().await;
    listener.pool.drained().await;
    assert!(cluster.pods.locked().is_empty());
    assert_eq!(stays.record.end_reason().await, "shutdown");
}

#[tokio::test(start_paused = true)]
async fn the_pool_stays_within_its_max_and_shrinks_back_a_minute_after_a_burst() {
    let cluster = slow_cluster();
    let listener = Listener::on(&cluster, json!({"warm": 1, "max": 4})).await;
    listener.verdict().await;
    let visits = [1, 2, 3, 4, 5].map(|source| listener.rig.visit(source));
    let outputs = join_all(visits.iter().map(|visit| visit.output("echo shell"))).await;
    assert_eq!((outputs.iter().filter(|output| *output == "shell\n").count(), cluster.pods.locked().len()), (4, 4));
    drop(visits);
    sleep(Duration::from_secs(50)).await;
    assert_eq!(listener.status().counts.warm, 3);
    sleep(Duration::from_secs(15)).await;
    assert_eq!(cluster.pods.locked().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_pool_refills_ahead_of_a_steady_stream_so_that_a_clump_after_a_lull_waits_for_nothing() {
    let listener = Listener::on(&slow_cluster(), json!({})).await;
    for _ in 0..60 {
        sleep(Duration::from_secs(1)).await;
        listener.rig.visit(1).output("echo shell").await;
    }
    sleep(Duration::from_secs(20)).await;
    let visits = [1, 2, 3, 4, 5, 6].map(|source| listener.rig.visit(source));
    join_all(visits.iter().map(|visit| visit.output("echo shell"))).await;
    assert_eq!(visits.map(|visit| visit.record.events("command.queued").len()), [0; 6]);
}

#[tokio::test(start_paused = true)]
async fn in_a_crowd_few_pods_start_at_once_and_whoever_is_not_served_is_turned_away_at_once_and_on_record() {
    let cluster = slow_cluster();
    let listener = Listener::on(&cluster, json!({"warm": 0, "max": 100})).await;
    listener.verdict().await;
    let visits: Vec<_> = (1..=30).map(|source| listener.rig.visit(source)).collect();
    let runs: Vec<_> = visits.iter().map(|visit| visit.run("echo shell")).collect();
    sleep(Duration::from_millis(100)).await;
    let refusals: Vec<_> = visits.iter().flat_map(|visit| visit.record.events("sandbox.refused")).collect();
    assert!(refusals.iter().all(|event| event["reason"] == "crowded" && event["command"] == "echo shell"));
    assert_eq!((refusals.len(), cluster.pods.locked().len()), (10, 5));
    let exits = join_all(runs.iter().map(|run| run.exit())).await;
    assert_eq!(exits.iter().filter(|exit| **exit == Some(Exit::Code(0))).count(), 20);
}

#[tokio::test(start_paused = true)]
async fn pods_that_wait_for_a_late_policy_hold_up_no_other_start() {
    let cluster = MemoryCluster::new(Network::default(), NODE);
    cluster.open(&[format!("{NODE}:10250").parse().unwrap()]);
    let _listener = Listener::on(&cluster, json!({"warm": 12})).await;
    sleep(Duration::from_secs(2)).await;
    assert_eq!(cluster.pods.locked().len(), 12);
}

#[tokio::test(start_paused = true)]
async fn a_deletion_waits_for_visitors_who_wait_but_not_for_long() {
    let cluster = slow_cluster();
    let listener = Listener::on(&cluster, json!({"warm": 0})).await;
    let (leaves, waits) = (listener.rig.visit(1), listener.rig.visit(2));
    leaves.output("echo shell").await;
    let pod = leaves.record.field("sandbox.claimed", "pod")[0].as_str().unwrap().to_owned();
    cluster.network.locked().baseline_time = Duration::from_secs(25);
    let _run = waits.run("echo shell");
    until(|| !waits.record.events("command.queued").is_empty()).await;
    leaves.leave().end_reason().await;
    for (seconds, is_there) in [(9, true), (3, false)] {
        sleep(Duration::from_secs(seconds)).await;
        assert_eq!(cluster.pods.locked().contains_key(&pod), is_there);
    }
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_gets_a_pod_in_place_of_one_of_a_source_that_fills_the_pool() {
    let cluster = MemoryCluster::new(Network::default(), NODE);
    let listener = Listener::on(&cluster, json!({"max": 2})).await;
    let visits = [1, 1, 2].map(|source| listener.rig.visit(source));
    for visit in &visits {
        assert_eq!(visit.output("echo shell").await, "shell\n");
    }
    assert_eq!((visits.map(|visit| visit.session.is_ending()), cluster.pods.locked().len()), ([true, false, false], 2));
}

#[tokio::test(start_paused = true)]
async fn the_pool_ends_when_its_watch_does_so_that_its_supervisor_can_tell() {
    let cluster = MemoryCluster::new(Network::default(), NODE);
    let listener = Listener::on(&cluster, json!({})).await;
    listener.verdict().await;
    assert!(!listener.running.is_finished());
    *cluster.changed.locked() = None;
    until(|| listener.running.is_finished()).await;
}
