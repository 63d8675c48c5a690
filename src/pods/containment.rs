//! Keeps proving, node by node, that sandboxes reach nothing, and tells each witness so.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::fleet::Fleet;
use super::policies::fault_in;
use super::proof::{Closed, Finding, Policies};
use super::status::Site;
use super::targets::Targets;
use crate::Locked;
use crate::sandbox::link::Link;
use crate::wire::{HOLD_LIMIT, Order};

const ROUND: Duration = Duration::from_secs(4);
const PROBE_TIMEOUT: Duration = Duration::from_millis(600);
/// How long one witness has to answer, before the next on its node is asked.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
/// The most pods that probe on one node in one round.
const TRIED: usize = 3;
const RESOLVE_EVERY: Duration = Duration::from_secs(60);

/// A pod's name, where it runs, and the way to its witness.
type Witness = (String, Site, Link);

/// Each node has rounds of its own, so that a silent one holds up no other's proof.
pub(super) async fn keep_probing(fleet: &Arc<Fleet>) {
    let (mut rounds, mut running, mut busy) = (interval(ROUND), FuturesUnordered::new(), HashSet::new());
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = rounds.tick() => {
                let idle = witnesses(fleet).into_iter().filter(|(node, _)| busy.insert(node.clone()));
                running.extend(idle.map(|(node, witnesses)| prove_node(fleet, node, witnesses)));
            }
            Some(node) = running.next() => drop(busy.remove(&node)),
        }
    }
}

/// By node. Warm pods come first: a visitor could see a probe from their own pod in its table of sockets.
fn witnesses(fleet: &Arc<Fleet>) -> HashMap<String, Vec<Witness>> {
    let mut all: Vec<_> = fleet.with(|roster, _| {
        let warm = roster.warm();
        warm.map(|it| (it.name.clone(), it.payload.site.clone(), it.payload.attachment.link.clone())).collect()
    });
    all.extend(fleet.visited.locked().iter().map(|(name, it)| (name.clone(), it.site.clone(), it.link.clone())));
    // A stream that is lost has ended its session, or lost its warm pod, already.
    all.retain(|(.., link)| !link.lost().is_cancelled());
    let mut nodes = HashMap::<_, Vec<_>>::new();
    all.into_iter().for_each(|witness| nodes.entry(witness.1.node.clone()).or_default().push(witness));
    nodes
}

pub(super) async fn keep_resolving(fleet: &Fleet) {
    loop {
        sleep(if fleet.template().targets.knows_api_server() { RESOLVE_EVERY } else { ROUND }).await;
        let advertised = fleet.cluster.advertised().await;
        fleet.template().targets.resolve(advertised).await;
    }
}

pub(super) async fn watch_policies(fleet: &Arc<Fleet>) {
    let (mut policies, namespace) =
        (fleet.cluster.policies(), fleet.template().design.config.sandbox_namespace.clone());
    while let Some(policies) = policies.next().await {
        note(fleet, Finding::Policies(fault_in(&policies, &namespace).map_or(Policies::Sound, Policies::Faulty)));
    }
}

fn note(fleet: &Arc<Fleet>, finding: Finding) {
    fleet.update(|roster, now| roster.note(finding, now));
}

/// One round. Returns the node.
async fn prove_node(fleet: &Arc<Fleet>, node: String, mut witnesses: Vec<Witness>) -> String {
    let (template, began) = (fleet.template(), Instant::now());
    witnesses.retain(|(.., link)| !link.is_interrupted());
    let ((), inspected) = tokio::join!(
        probe_node(fleet, &template.targets, &node, &witnesses),
        join_all(witnesses.iter().map(|witness| inspect_pod(fleet, &template.targets, witness))),
    );
    let is_closed = fleet.with(|roster, _| roster.proof.holds_since(&node, began));
    for ((name, _, link), is_sound) in witnesses.iter().zip(inspected) {
        let is_proved = is_closed && is_sound;
        if is_proved {
            link.send(Order::Proved);
        }
        let unproved_for = fleet.visited.locked().get_mut(name).map(|visited| {
            visited.proved = if is_proved { began } else { visited.proved };
            visited.proved.elapsed()
        });
        // One whose stream is broken ends by that, if it lasts.
        if unproved_for.is_some_and(|time| time > HOLD_LIMIT + ROUND) && !link.is_interrupted() {
            fleet.with(|roster, _| roster.revoke(|pod, _| pod == name));
        }
    }
    node
}

/// A node's pods share its policies, but each has interfaces of its own. Returns whether they are in order.
async fn inspect_pod(fleet: &Arc<Fleet>, targets: &Targets, (_, site, link): &Witness) -> bool {
    let Ok(Some(fault)) = timeout(ANSWER_TIMEOUT, targets.inspect(link, site)).await else { return false };
    fault.map(|verdict| note(fleet, Finding::Breach(&site.node, verdict))).is_none()
}

async fn probe_node(fleet: &Arc<Fleet>, targets: &Targets, node: &str, witnesses: &[Witness]) {
    for (_, site, link) in witnesses.iter().take(TRIED) {
        let began = Instant::now();
        match timeout(ANSWER_TIMEOUT, targets.probe(link, site, PROBE_TIMEOUT)).await {
            Ok(Some(verdict)) if verdict.ok => {
                return note(fleet, Finding::StillClosed(Closed { node: node.into(), verdict, began }));
            }
            Ok(Some(verdict)) => return note(fleet, Finding::Breach(node, verdict)),
            Ok(None) | Err(_) => {}
        }
    }
    note(fleet, Finding::Silent(node));
}
