//! Finds the real cause when a listener's pod is not serving.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod, PodCondition};
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::Rollout;
use crate::operator::{desired::CONFIG_ANNOTATION, problem::Problem};

/// Until a pod is this old, a claim or a mount that is not there yet is no fault.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);
/// How long a provisioner that reports no fault gets.
const PROVISIONING: SignedDuration = SignedDuration::from_secs(120);
/// How long a Service takes to lead to a pod that has become ready.
const ROUTING: SignedDuration = SignedDuration::from_secs(2);

fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == kind)
}

fn container(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.first()
}

pub fn is_running(pod: &Pod) -> bool {
    container(pod).and_then(|container| container.state.as_ref()).is_some_and(|state| state.running.is_some())
}

/// Since when the pod has been ready, if it is.
pub fn ready_since(pod: &Pod) -> Option<Timestamp> {
    condition(pod, "Ready").filter(|ready| ready.status == "True")?.last_transition_time.as_ref().map(|time| time.0)
}

/// Succeeds if `pod` runs the current spec and the Service leads to it.
pub async fn serving(client: &Client, rollout: &Rollout, pod: Option<&Pod>) -> Result<(), Problem> {
    let starting = || Problem::waiting("ListenerStarting", "The listener is starting.");
    let Some(pod) = pod else {
        return Err(rollout.refusal.as_ref().map_or_else(starting, |why| Problem::stalled("ListenerRefused", why)));
    };
    if pod.metadata.deletion_timestamp.is_some() || pod.annotations().get(CONFIG_ANNOTATION) != Some(&rollout.revision)
    {
        return Err(Problem::waiting("ListenerRolling", "The listener is sealing its sessions, and is then replaced."));
    }
    let now = Timestamp::now();
    if let Some(since) = ready_since(pod) {
        return if now.duration_since(since).abs() >= ROUTING { Ok(()) } else { Err(starting()) };
    }
    if let Some(problem) = container(pod).and_then(|container| container_problem(pod, container)) {
        return Err(problem);
    }
    if pod.creation_timestamp().is_none_or(|created| now.duration_since(created.0) < PATIENCE) {
        return Err(starting());
    }
    Err(placement_problem(client, rollout, pod).await.unwrap_or_else(starting))
}

fn container_problem(pod: &Pod, container: &ContainerStatus) -> Option<Problem> {
    let state = container.state.as_ref()?;
    let waiting = state.waiting.as_ref();
    let message = waiting.and_then(|waiting| waiting.message.as_deref()).unwrap_or_default();
    match waiting.and_then(|waiting| waiting.reason.as_deref()) {
        Some("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull") => {
            let message = format!("The listener's image {} cannot be pulled: {message}", container.image);
            return Some(Problem::stalled("ImagePullFailed", message));
        }
        Some("CreateContainerConfigError" | "CreateContainerError") => {
            return Some(Problem::stalled("ListenerFailing", message));
        }
        Some("CrashLoopBackOff") => {}
        _ => _ = state.terminated.as_ref()?,
    }
    let end = state.terminated.as_ref().or(container.last_state.as_ref()?.terminated.as_ref())?;
    // The rest of the log's tail may be events, which hold visitors' text.
    let last_words = end.message.iter().flat_map(|log| log.lines()).rev().find_map(|line| line.strip_prefix("skep: "));
    let cause = last_words.or(end.reason.as_deref()).unwrap_or_default();
    let logs = format!("kubectl -n {} logs {} --previous", pod.namespace().unwrap_or_default(), pod.name_any());
    Some(Problem::stalled(
        "ListenerFailing",
        format!("The listener ended with status {}: {cause}. See {logs}", end.exit_code),
    ))
}

async fn placement_problem(client: &Client, rollout: &Rollout, pod: &Pod) -> Option<Problem> {
    let events = Api::<Event>::namespaced(client.clone(), &pod.namespace()?);
    let Some(unscheduled) = condition(pod, "PodScheduled").filter(|scheduled| scheduled.status == "False") else {
        if is_running(pod) {
            return None;
        }
        let warning = latest(&events, &format!("involvedObject.uid={},type=Warning", pod.uid()?)).await?;
        // These two are from a stage that the pod has passed, or that the cache has yet to show.
        let reason = warning.reason.filter(|reason| reason != "FailedScheduling" && reason != "Unhealthy")?;
        return Some(Problem::stalled(reason, warning.message?));
    };
    let scheduler = unscheduled.message.clone().unwrap_or_default();
    if !scheduler.to_lowercase().contains("persistentvolumeclaim") {
        return Some(Problem::stalled("Unschedulable", format!("No node can take the listener: {scheduler}")));
    }
    let about_claim = format!("involvedObject.kind=PersistentVolumeClaim,involvedObject.name={}", rollout.claim);
    let event = latest(&events, &about_claim).await.unwrap_or_default();
    let is_young = Timestamp::now().duration_since(pod.creation_timestamp()?.0) < PROVISIONING;
    if is_young && matches!(event.reason.as_deref(), Some("Provisioning" | "ExternalProvisioning")) {
        return None;
    }
    let cause = event.message.unwrap_or(scheduler);
    Some(Problem::stalled("ClaimUnbound", format!("The claim {} has no volume: {cause}", rollout.claim)))
}

async fn latest(events: &Api<Event>, fields: &str) -> Option<Event> {
    let events = events.list(&ListParams::default().fields(fields)).await.ok()?;
    events.into_iter().max_by_key(|event| event.last_timestamp.clone())
}
