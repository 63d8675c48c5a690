//! The proof, from a probe's answer to what a visitor gets.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::memory::{LISTENER, Listener, MemoryCluster, NODE, Network, policy};
use crate::Locked;
use crate::session::tests::rig::until;
use crate::wire::Order;

fn at(address: &str, port: u16) -> SocketAddr {
    (address.parse::<std::net::IpAddr>().unwrap(), port).into()
}

/// The README's first promise.
#[tokio::test(start_paused = true)]
async fn nothing_gets_out_since_no_open_pod_is_given_or_kept() {
    let hole = [at(LISTENER, 9091)];
    let cluster = MemoryCluster::new(Network { reachable: hole.into(), ..Network::default() }, NODE);
    let listener = Listener::on(&cluster, json!({})).await;
    let early = listener.rig.visit(1);
    assert!(early.output("echo shell").await.starts_with("sh: fork"));
    assert_eq!(
        (early.record.field("sandbox.refused", "reason"), listener.reason()),
        (vec![json!("not_contained")], "PolicyNotEnforced".into())
    );
    assert!(cluster.witnesses().iter().all(|witness| !witness.has_got(|order| matches!(order, Order::Claim { .. }))));

    cluster.open(&[]);
    until(|| listener.reason() == "Proved").await;
    let visit = listener.rig.visit(1);
    assert_eq!(visit.output("echo shell").await, "shell\n");
    cluster.open(&hole);
    let opened = Instant::now();
    visit.session.ended().await;
    assert!(opened.elapsed() <= Duration::from_secs(4));
    assert_eq!(visit.leave().end_reason().await, "not_contained");
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_was_probed_before_a_breach_and_is_ready_after_it_does_not_end_it() {
    let cluster = MemoryCluster::new(Network::default(), NODE);
    let listener = Listener::on(&cluster, json!({"warm": 1})).await;
    listener.verdict().await;
    cluster.network.locked().baseline_time = Duration::from_secs(8);
    let visit = listener.rig.visit(1);
    visit.output("echo shell").await;
    let is_probed = |order: &Order| matches!(order, Order::Probe { .. });
    until(|| cluster.witnesses().iter().filter(|witness| witness.has_got(is_probed)).count() == 2).await;
    cluster.open(&[at(LISTENER, 9091)]);
    visit.session.ended().await;
    for _ in 0..300 {
        assert_eq!((listener.reason(), listener.status().counts.warm), ("PolicyNotEnforced".into(), 0));
        sleep(Duration::from_millis(100)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_foreign_policy_or_a_silent_node_ends_sessions() {
    for reason in ["ForeignPolicy", "NoFreshProof"] {
        let cluster = MemoryCluster::new(Network::default(), NODE);
        let listener = Listener::on(&cluster, json!({"warm": 0})).await;
        let visit = listener.rig.visit(1);
        visit.output("echo shell").await;
        match reason {
            "ForeignPolicy" => cluster.policies.send_modify(|policies| policies.push(policy("hole", json!([{}])))),
            _ => cluster.witnesses().iter().for_each(|witness| witness.0.locked().is_mute = true),
        }
        cluster.network.locked().baseline_time = Duration::from_secs(60);
        visit.session.ended().await;
        assert_eq!((listener.reason(), visit.leave().end_reason().await), (reason.into(), json!("not_contained")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_way_out_that_kubernetes_does_not_report_is_a_failure() {
    for addresses in [&["169.254.172.2"][..], &["2001:db8::2"], &["fe80::2"], &[]] {
        let interface = ("net1".into(), addresses.iter().map(|address| address.parse().unwrap()).collect());
        let cluster = MemoryCluster::new(Network { further_interfaces: vec![interface], ..Network::default() }, NODE);
        let listener = Listener::on(&cluster, json!({})).await;
        assert_eq!(listener.verdict().await, "UnreportedNetwork", "{addresses:?}");
        sleep(Duration::from_secs(20)).await;
        assert_eq!(listener.reason(), "UnreportedNetwork");
        cluster.network.locked().further_interfaces.clear();
        sleep(Duration::from_secs(10)).await;
        assert_eq!(listener.reason(), "Proved");
    }
}

#[tokio::test(start_paused = true)]
async fn an_address_that_only_a_visitors_pod_gains_is_found() {
    let cluster = MemoryCluster::new(Network::default(), NODE);
    let listener = Listener::on(&cluster, json!({})).await;
    let visit = listener.rig.visit(1);
    visit.output("echo shell").await;
    let theirs =
        cluster.witnesses().into_iter().find(|witness| witness.has_got(|order| matches!(order, Order::Claim { .. })));
    theirs.unwrap().0.locked().interfaces[1].1.push([192, 0, 2, 51].into());
    assert_eq!(visit.session.ended().await.as_str(), "not_contained");
}

#[tokio::test(start_paused = true)]
async fn access_to_the_node_excuses_an_open_api_server_only_if_that_is_on_the_node() {
    let (elsewhere, service, kubelet) = ("192.0.2.80", at("127.0.0.1", 443), at(NODE, 10250));
    for (api_server, reachable, allowed, expected) in [
        (NODE, vec![kubelet, service, at(NODE, 6443)], true, "NodeAccessAllowed"),
        (NODE, vec![kubelet, service], false, "NodeReachable"),
        (elsewhere, vec![kubelet, service, at(NODE, 6443)], true, "NodeAccessAllowed"),
        (elsewhere, vec![kubelet, at(NODE, 6443), at(elsewhere, 6443)], true, "ApiServerReachable"),
        (elsewhere, vec![kubelet], true, "NodeAccessAllowed"),
        (elsewhere, vec![kubelet, service], true, "ApiServerReachable"),
        (elsewhere, vec![kubelet, at(elsewhere, 6443)], true, "ApiServerReachable"),
        (elsewhere, vec![service], false, "ApiServerReachable"),
    ] {
        let cluster = MemoryCluster::new(Network { reachable: reachable.clone(), ..Network::default() }, api_server);
        let listener = Listener::on(&cluster, json!({"allowNodeAccess": allowed})).await;
        assert_eq!(listener.verdict().await, expected, "{reachable:?}");
    }
}
