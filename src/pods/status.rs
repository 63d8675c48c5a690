//! What a sandbox pod's status means.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

use crate::api::{Verdict, names};
use crate::event::Reason;

/// Where a pod runs, as Kubernetes reports it.
#[derive(Clone)]
pub(super) struct Site {
    pub node: String,
    pub node_addresses: Vec<IpAddr>,
    pub pod_addresses: Vec<IpAddr>,
}

pub(super) fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten())
}

/// `Some` once both containers run.
pub(super) fn running_on(pod: &Pod) -> Option<Site> {
    let status = pod.status.as_ref().filter(|status| status.pod_ip.is_some())?;
    let running =
        containers(pod).filter(|container| container.state.as_ref().is_some_and(|state| state.running.is_some()));
    let node_addresses = addresses(status.host_ips.iter().flatten().map(|host| &host.ip).chain(&status.host_ip));
    let pod_addresses = addresses(status.pod_ips.iter().flatten().map(|own| &own.ip).chain(&status.pod_ip));
    (running.count() == 2).then_some(Site {
        node: pod.spec.as_ref()?.node_name.clone()?,
        node_addresses,
        pod_addresses,
    })
}

fn addresses<'a>(texts: impl Iterator<Item = &'a String>) -> Vec<IpAddr> {
    texts.filter_map(|address| address.parse().ok()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Why a pod is not starting, though it still may.
pub(super) fn obstacle(pod: &Pod) -> Option<Verdict> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    if let Some(unscheduled) = conditions.find(|condition| condition.reason.as_deref() == Some("Unschedulable")) {
        let cause = unscheduled.message.as_deref().unwrap_or_default();
        return Some(Verdict::bad("SandboxUnschedulable", format!("No node takes a sandbox pod: {cause}")));
    }
    containers(pod).find_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let (image, cause) = (&container.image, waiting.message.as_deref().unwrap_or_default());
        match waiting.reason.as_deref()? {
            "ContainerCreating" | "PodInitializing" => None,
            reason if reason.contains("Image") => Some(Verdict::bad(
                "ImagePullFailed",
                format!(
                    "The image {image} cannot be pulled; check sandbox.image and the chart's pull secrets: {cause}"
                ),
            )),
            reason => Some(Verdict::bad("SandboxFailed", format!("A sandbox pod does not start: {reason}: {cause}"))),
        }
    })
}

/// Whether the box has ended, or the runtime could not make it.
pub(super) fn box_has_failed(pod: &Pod) -> bool {
    let mut states = containers(pod).filter(|it| it.name == names::BOX_CONTAINER).filter_map(|it| it.state.as_ref());
    states.any(|state| {
        let reason = state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
        state.terminated.is_some() || matches!(reason, Some("RunContainerError" | "CreateContainerError"))
    })
}

/// Why a pod will never serve again, as a session's reason and in the cluster's words.
pub(super) fn death(pod: &Pod) -> Option<(Reason, String)> {
    let status = pod.status.as_ref()?;
    let message = status.message.clone().unwrap_or_default();
    let ended =
        containers(pod).find_map(|container| Some((&container.name, container.state.as_ref()?.terminated.as_ref()?)));
    match (status.reason.as_deref(), ended) {
        (Some("Evicted"), _) if message.to_lowercase().contains("ephemeral") => Some((Reason::DiskLimit, message)),
        (Some(reason), _) => Some((Reason::SandboxDied, format!("{reason}: {message}"))),
        (None, Some((container, ended))) => {
            let (reason, message) =
                (ended.reason.as_deref().unwrap_or_default(), ended.message.as_deref().unwrap_or_default());
            let cause = format!("its container {container} ended with status {}: {reason} {message}", ended.exit_code);
            Some((if reason == "OOMKilled" { Reason::OutOfMemory } else { Reason::SandboxDied }, cause.trim().into()))
        }
        (None, None) => {
            pod.metadata.deletion_timestamp.as_ref().map(|_| (Reason::SandboxDied, "it was deleted".into()))
        }
    }
}

/// Why a visit cannot go on in this pod, if the cluster knows of a cause.
pub(super) fn fate(pod: &Pod) -> Option<Reason> {
    let death = death(pod).map(|(reason, _)| reason);
    let condition = |kind| pod.status.as_ref()?.conditions.iter().flatten().find(|it| it.type_ == kind);
    let disruption = condition("DisruptionTarget").filter(|it| it.status == "True").and_then(|it| it.reason.as_deref());
    // A sandbox has no probes, so only its node's silence makes it unready while it runs.
    let is_cut_off = running_on(pod).is_some()
        && condition("Ready").is_some_and(|it| it.status == "False")
        && condition("ContainersReady").is_some_and(|it| it.status == "True");
    match disruption {
        _ if matches!(death, Some(Reason::DiskLimit | Reason::OutOfMemory)) => death,
        Some("DeletionByPodGC") => Some(Reason::NodeLost),
        _ if is_cut_off => Some(Reason::NodeLost),
        Some(_) => Some(Reason::Evicted),
        None => death,
    }
}

/// Whether the pod's kubelet has yet to take it up.
pub(super) fn is_unheeded(pod: &Pod) -> bool {
    pod.status.as_ref().is_none_or(|status| status.start_time.is_none())
}

pub(super) fn witness_may_run(pod: &Pod) -> bool {
    containers(pod).any(|container| {
        container.name == names::WITNESS_CONTAINER
            && container.state.as_ref().is_some_and(|state| state.running.is_some())
    })
}
