//! Keeps proving that sandboxes reach nothing, and takes them all away when that fails.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, ResourceExt};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::Pool;
use super::cluster::RETRY;
use super::proof::{FRESH, Proof};
use super::status::Node;
use crate::Locked;
use crate::api::{Verdict, names};
use crate::session::Link;

const ROUND: Duration = Duration::from_secs(4);
const PATIENCE: Duration = Duration::from_millis(600);
/// How long one witness has to answer, before the next on its node is asked.
const ANSWER_PATIENCE: Duration = Duration::from_secs(3);
/// The most pods asked on one node in one round.
const TRIED: usize = 3;
const RESOLVE_EVERY: Duration = Duration::from_secs(60);

impl Pool {
    /// Changes what is known. If it then amounts to a failure, every sandbox is taken away.
    pub(super) fn update_proof(&self, update: impl FnOnce(&mut Proof)) {
        let mut state = self.state.locked();
        let before = state.proof.failure().cloned();
        update(&mut state.proof);
        if let Some(failure) = state.proof.failure() {
            let is_new = before.as_ref() != Some(failure);
            if is_new {
                tracing::error!(reason = failure.reason, "not contained: {}", failure.message);
            }
            // While one node's new pods stay open, those proved on others wait unused, not replaced over and over.
            if is_new || state.proof.breach.is_some() {
                state.warm.clear();
            }
            std::mem::take(&mut state.proof.revoked).cancel();
        } else if before.is_some() {
            tracing::info!("contained again");
        }
        self.wake.notify_one();
    }

    pub(super) async fn keep_probing(&self) {
        let mut rounds = interval(ROUND);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            rounds.tick().await;
            join_all(self.witnesses_by_node().into_values().map(|(node, links)| self.probe_node(node, links))).await;
        }
    }

    pub(super) async fn keep_resolving(&self) {
        loop {
            sleep(RESOLVE_EVERY).await;
            self.targets.resolve().await;
        }
    }

    /// Warm pods come first: a visitor could see a probe from their own pod in its table of sockets.
    fn witnesses_by_node(&self) -> HashMap<String, (Node, Vec<Link>)> {
        let state = self.state.locked();
        let warm = state.warm.iter().map(|warm| (&warm.node, &warm.attachment.link));
        let mut nodes = HashMap::<String, (Node, Vec<Link>)>::new();
        for (node, link) in warm.chain(state.in_use.values().map(|(node, link)| (node, link))) {
            nodes.entry(node.name.clone()).or_insert_with(|| (node.clone(), Vec::new())).1.push(link.clone());
        }
        nodes
    }

    async fn probe_node(&self, node: Node, links: Vec<Link>) {
        for link in links.iter().filter(|link| !link.lost().is_cancelled()).take(TRIED) {
            match timeout(ANSWER_PATIENCE, self.targets.probe(link, &node, PATIENCE)).await {
                Ok(Some(verdict)) if verdict.ok => {
                    return self.update_proof(|proof| proof.note_good(&node.name, verdict));
                }
                Ok(Some(verdict)) => return self.update_proof(|proof| proof.breach = Some(verdict)),
                Ok(None) | Err(_) => {}
            }
        }
        // A stream that broke has ended its session, or lost its warm pod, already.
        if links.iter().any(|link| !link.lost().is_cancelled()) && !self.state.locked().proof.is_fresh_on(&node.name) {
            let message = format!(
                "No sandbox on {} has answered a probe for {FRESH:?}. Check that node and the API server.",
                node.name
            );
            self.update_proof(|proof| proof.breach = Some(Verdict::bad("NoFreshProof", message)));
        }
    }

    pub(super) async fn watch_policies(&self, api: Api<NetworkPolicy>) {
        let (policies, writer) = reflector::store();
        let mut events = watcher(api, watcher::Config::default()).reflect(writer).boxed();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
                Ok(_) => {
                    let fault = fault_in(&policies.state(), &self.config.sandbox_namespace);
                    self.update_proof(|proof| proof.policies = Some(fault));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot watch the sandboxes' NetworkPolicies");
                    sleep(RETRY).await;
                }
            }
        }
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
