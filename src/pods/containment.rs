//! Keeps proving that sandboxes reach nothing, and takes them all away when that fails.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::fleet::Fleet;
use super::proof::{Closed, FRESH, Finding, Policies};
use super::status::Site;
use crate::Locked;
use crate::api::{Verdict, names};
use crate::sandbox::link::Link;

const ROUND: Duration = Duration::from_secs(4);
const PROBE_TIMEOUT: Duration = Duration::from_millis(600);
/// How long one witness has to answer, before the next on its node is asked.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
/// The most pods that probe on one node in one round.
const TRIED: usize = 3;
const RESOLVE_EVERY: Duration = Duration::from_secs(60);

pub(super) async fn keep_probing(fleet: &Arc<Fleet>) {
    let mut rounds = interval(ROUND);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        rounds.tick().await;
        // Warm pods come first: a visitor could see a probe from their own pod in its table of sockets.
        let mut witnesses: Vec<_> = fleet.with(|roster, _| {
            roster.warm().map(|warm| (warm.payload.site.clone(), warm.payload.attachment.link.clone())).collect()
        });
        witnesses.extend(fleet.visited.locked().values().cloned());
        let mut nodes = HashMap::<_, Vec<_>>::new();
        witnesses.iter().for_each(|witness| nodes.entry(&witness.0.node).or_default().push(witness));
        tokio::join!(
            join_all(nodes.iter().map(|(node, witnesses)| probe_node(fleet, node, witnesses))),
            join_all(witnesses.iter().map(|(site, link)| inspect_pod(fleet, site, link))),
        );
    }
}

pub(super) async fn keep_resolving(fleet: &Fleet) {
    loop {
        sleep(if fleet.targets.knows_api_server() { RESOLVE_EVERY } else { ROUND }).await;
        fleet.targets.resolve(fleet.cluster.advertised().await).await;
    }
}

pub(super) async fn watch_policies(fleet: &Arc<Fleet>) {
    let mut policies = fleet.cluster.policies();
    while let Some(policies) = policies.next().await {
        let found = fault_in(&policies, &fleet.config.sandbox_namespace).map_or(Policies::Sound, Policies::Faulty);
        note(fleet, Finding::Policies(found));
    }
}

fn note(fleet: &Arc<Fleet>, finding: Finding) {
    fleet.update(|roster, now| roster.note(finding, now));
}

/// A node's pods share its policies, but each has interfaces of its own.
async fn inspect_pod(fleet: &Arc<Fleet>, site: &Site, link: &Link) {
    if let Ok(Some(Some(verdict))) = timeout(ANSWER_TIMEOUT, fleet.targets.inspect(link, site)).await {
        note(fleet, Finding::Breach(verdict));
    }
}

async fn probe_node(fleet: &Arc<Fleet>, node: &str, witnesses: &[&(Site, Link)]) {
    // A stream that broke has ended its session, or lost its warm pod, already.
    let attached = || witnesses.iter().filter(|(_, link)| !link.lost().is_cancelled());
    for (site, link) in attached().take(TRIED) {
        let began = Instant::now();
        match timeout(ANSWER_TIMEOUT, fleet.targets.probe(link, site, PROBE_TIMEOUT)).await {
            Ok(Some(verdict)) if verdict.ok => {
                return note(fleet, Finding::StillClosed(Closed { node: node.into(), verdict, began }));
            }
            Ok(Some(verdict)) => return note(fleet, Finding::Breach(verdict)),
            Ok(None) | Err(_) => {}
        }
    }
    if attached().next().is_some() && !fleet.with(|roster, now| roster.proof.is_fresh_on(node, now)) {
        let message =
            format!("No sandbox on {node} has answered a probe for {FRESH:?}. Check that node and the API server.");
        note(fleet, Finding::Breach(Verdict::bad("NoFreshProof", message)));
    }
}

fn fault_in(policies: &[Arc<NetworkPolicy>], namespace: &str) -> Option<Verdict> {
    let governs_egress = |policy: &&Arc<NetworkPolicy>| {
        policy.spec.iter().flat_map(|spec| spec.policy_types.iter().flatten()).any(|kind| kind == "Egress")
    };
    let mut found: BTreeMap<_, _> =
        policies.iter().filter(governs_egress).map(|policy| (policy.name_any(), policy)).collect();
    let own = found.remove(names::SANDBOX_POLICY).and_then(|policy| policy.spec.as_ref());
    if let Some(name) = found.keys().next() {
        let message = format!(
            "The NetworkPolicy {name} governs the sandboxes' egress, and could open it. Remove it: \
             kubectl delete networkpolicy {name} --namespace {namespace}"
        );
        return Some(Verdict::bad("ForeignPolicy", message));
    }
    let closes_all = own.is_some_and(|spec| {
        spec.egress.iter().all(Vec::is_empty)
            && spec.pod_selector.iter().all(|selector| *selector == Default::default())
    });
    let message = format!(
        "The NetworkPolicy {} in {namespace} is missing or changed; the operator restores it.",
        names::SANDBOX_POLICY
    );
    (!closes_all).then(|| Verdict::bad("PolicyChanged", message))
}
