//! Follows one Honeypot for as long as it exists: polls its listener, writes what changed, and reaps orphaned pods.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{
        events::{Event, EventType},
        reflector::ObjectRef,
    },
};
use serde_json::json;
use tokio::{sync::watch, time::timeout};

use super::{
    address::NodeAddress,
    conditions::{conditions, one_line, one_word},
    diagnose,
    poll::Poller,
    remount::Remounts,
    report::{Applied, Report},
};
use crate::{
    api::{HoneypotStatus, Warning, additions::WholeStatus, condition, names},
    operator::{
        context::{Context, Stored},
        identity::Identity,
        problem::Problem,
        teardown,
    },
};

const POLL: Duration = Duration::from_secs(2);
/// While a Honeypot is new or was just changed, someone is probably waiting for it.
const EAGER_POLL: Duration = Duration::from_millis(400);
const EAGER_FOR: Duration = Duration::from_secs(10);
/// How long a listener's answer stands when it misses a poll.
const ANSWER_LIFETIME: Duration = Duration::from_secs(7);
/// The least time between writes in which only the counts differ.
const COUNTS_INTERVAL: Duration = Duration::from_secs(5);
/// How long a listener may take to follow a change before the status says so.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(10);
const ROUND_DEADLINE: Duration = Duration::from_secs(15);
const MAX_WARNINGS: usize = 16;

/// Starts the monitor again if it panics: a status that stood still could go on saying `Contained`.
pub async fn supervise(context: Arc<Context>, id: Identity, reports: watch::Receiver<Report>) {
    while let Err(error) = tokio::spawn(run(context.clone(), id.clone(), reports.clone())).await {
        tracing::error!(%error, honeypot = %id, "a Honeypot's monitor failed");
        tokio::time::sleep(POLL).await;
    }
}

async fn run(context: Arc<Context>, id: Identity, mut reports: watch::Receiver<Report>) {
    let _ = context.listeners.wait_until_ready().await;
    let key = ObjectRef::new(&id.name).within(&id.namespace);
    let now = Instant::now();
    let mut monitor = Monitor {
        context: &context,
        id: &id,
        poller: Poller::new(),
        answer: None,
        written: None,
        written_at: now,
        listener_seen: now,
        warned: HashSet::new(),
        behind_since: None,
        applied: None,
        address: NodeAddress::default(),
        remounts: Remounts::default(),
    };
    let mut changed_at = now;
    while let Some(honeypot) = context.honeypots.get(&key).filter(|honeypot| Identity::of(&**honeypot) == id) {
        let report = reports.borrow_and_update().clone();
        if timeout(ROUND_DEADLINE, monitor.round(&honeypot, report)).await.is_err() {
            tracing::warn!(honeypot = %id, "the API server did not answer in time");
        }
        let pause = if changed_at.elapsed() < EAGER_FOR { EAGER_POLL } else { POLL };
        if timeout(pause, reports.changed()).await.is_ok() {
            changed_at = Instant::now();
        }
    }
    context.metrics.forget(&id.namespace, &id.name);
}

struct Answer {
    pod_uid: Option<String>,
    at: Instant,
    status: WholeStatus,
}

struct Monitor<'a> {
    context: &'a Context,
    id: &'a Identity,
    poller: Poller,
    answer: Option<Answer>,
    /// Stands in for the stored status of a Honeypot that cannot be read.
    written: Option<HoneypotStatus>,
    written_at: Instant,
    listener_seen: Instant,
    /// The reasons of the warnings that stand, and were published.
    warned: HashSet<String>,
    /// Since when the listener has run an earlier generation of the spec.
    behind_since: Option<Instant>,
    /// Of the last spec that was applied. Its listener may move while a later one is held back.
    applied: Option<Applied>,
    address: NodeAddress,
    remounts: Remounts,
}

impl Monitor<'_> {
    async fn round(&mut self, honeypot: &Stored, Report { mut generation, outcome }: Report) {
        let (client, pod) = (&self.context.client, self.listener_pod());
        let whole = self.ask(pod.as_deref()).await;
        let archived = whole.as_ref().and_then(|it| it.archived.clone());
        let (running, answer) = whole.map(|it| (it.generation, it.released)).unzip();
        let mut serving = match &outcome {
            Ok(applied) => diagnose::serving(client, &applied.rollout, pod.as_deref()).await,
            Err(problem) => Err(problem.clone()),
        };
        // While a change is on its way to the listener, the status goes on describing the generation that it runs.
        let behind = running.flatten().filter(|running| serving.is_ok() && Some(*running) < generation);
        self.behind_since = behind.map(|_| self.behind_since.unwrap_or_else(Instant::now));
        if self.behind_since.is_some_and(|since| since.elapsed() > CHANGE_TIMEOUT) {
            serving = Err(Problem::waiting("ListenerBehind", "The listener has not taken the change. See its log."));
        } else if behind.is_some() {
            generation = behind;
        }

        let stored = honeypot.0.as_ref().map_or(&self.written, |honeypot| &honeypot.status).clone().unwrap_or_default();
        self.applied = outcome.clone().ok().or(self.applied.take());
        let endpoints = match &self.applied {
            Some(applied) if !applied.has_balancer && applied.endpoints.iter().any(|it| it.node_port.is_some()) => {
                self.address.follow(client, pod.as_deref()).await;
                applied.endpoints.iter().map(|endpoint| self.address.locate(endpoint)).collect()
            }
            Some(applied) => applied.endpoints.clone(),
            None => stored.endpoints.clone(),
        };
        let status = HoneypotStatus {
            observed_generation: generation,
            sandbox_namespace: Some(self.id.sandbox_namespace()),
            endpoints,
            counts: answer.as_ref().map(|answer| answer.counts),
            conditions: conditions(
                &stored.conditions,
                generation,
                serving,
                answer.as_ref(),
                archived.as_ref(),
                Timestamp::now(),
            ),
        };
        let ready = status.conditions.iter().any(|c| c.type_ == condition::READY && c.status == "True");
        self.context.metrics.observe(&self.id.namespace, &self.id.name, ready, answer.is_some());
        self.write(honeypot, &stored, status).await;

        if answer.is_some() || pod.as_deref().and_then(diagnose::ready_since).is_some() {
            self.listener_seen = Instant::now();
        } else if self.listener_seen.elapsed() > self.context.settings.orphan_grace {
            self.reap(honeypot).await;
        }
        self.remounts.tend(client, pod.as_deref(), answer.as_ref()).await;
        let from_listener = answer.into_iter().flat_map(|answer| answer.warnings);
        self.warn(honeypot, outcome.into_iter().flat_map(|applied| applied.warnings).chain(from_listener).collect())
            .await;
    }

    /// The newest listener pod, unless an older one still runs and it does not.
    fn listener_pod(&self) -> Option<Arc<Pod>> {
        let pods = self.context.pods(self.id, names::LISTENER_COMPONENT);
        pods.into_iter().max_by_key(|pod| (diagnose::is_running(pod), pod.creation_timestamp()))
    }

    async fn ask(&mut self, pod: Option<&Pod>) -> Option<WholeStatus> {
        let pod = pod.filter(|pod| diagnose::is_running(pod))?;
        match self.poller.ask(pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?).await {
            Ok(status) => self.answer = Some(Answer { pod_uid: pod.uid(), at: Instant::now(), status }),
            Err(error) => tracing::debug!(honeypot = %self.id, "the listener does not answer: {error}"),
        }
        let answer = self.answer.as_ref()?;
        (answer.pod_uid == pod.uid() && answer.at.elapsed() < ANSWER_LIFETIME).then(|| answer.status.clone())
    }

    async fn write(&mut self, honeypot: &Stored, stored: &HoneypotStatus, status: HoneypotStatus) {
        let only_counts = HoneypotStatus { counts: stored.counts, ..status.clone() } == *stored;
        if status == *stored || only_counts && self.written_at.elapsed() < COUNTS_INTERVAL {
            return;
        }
        // The version makes a write from a stale cache, or beside a second operator's, fail. The next round mends it.
        let patch = json!({"metadata": {"resourceVersion": honeypot.meta().resource_version}, "status": status});
        let api = Api::<Stored>::namespaced(self.context.client.clone(), &self.id.namespace);
        match api.patch_status(&self.id.name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Ok(_) => self.written_at = Instant::now(),
            Err(kube::Error::Api(refusal)) if refusal.is_conflict() || refusal.is_not_found() => return,
            Err(error) => return tracing::warn!(honeypot = %self.id, "writing the status: {error}"),
        }
        let mut told = HashSet::new();
        for new in &status.conditions {
            let type_ = match (new.type_.as_str(), new.status.as_str()) {
                (condition::READY, "True") => EventType::Normal,
                (condition::STALLED, _) | (condition::CONTAINED | condition::RECORDING, "False") => EventType::Warning,
                _ => continue,
            };
            let known = stored.conditions.iter().any(|old| (&old.type_, &old.reason) == (&new.type_, &new.reason));
            if !known && told.insert(&new.reason) {
                self.publish(honeypot, type_, &new.reason, &new.message).await;
            }
        }
        self.written = Some(status);
    }

    async fn warn(&mut self, honeypot: &Stored, mut warnings: Vec<Warning>) {
        warnings.truncate(MAX_WARNINGS);
        for Warning { reason, message } in &warnings {
            if !self.warned.contains(reason) {
                self.publish(honeypot, EventType::Warning, reason, message).await;
            }
        }
        self.warned = warnings.into_iter().map(|warning| warning.reason).collect();
    }

    /// Visitors' processes must not run on with nobody watching, even at the price of their files.
    async fn reap(&mut self, honeypot: &Stored) {
        match teardown::delete_pods(&self.id.sandbox_namespace(), self.context).await {
            Err(problem) => return tracing::warn!(honeypot = %self.id, "{}", problem.message),
            Ok(false) => {}
            Ok(true) => {
                let message = "No listener came back, so the sandbox pods were deleted without being collected.";
                self.publish(honeypot, EventType::Warning, "SandboxesReaped", message).await;
            }
        }
        self.listener_seen = Instant::now();
    }

    async fn publish(&self, honeypot: &Stored, type_: EventType, reason: &str, message: &str) {
        let (reason, note) = (one_word(reason), one_line(message));
        tracing::info!(honeypot = %self.id, "{reason}: {note}");
        let event = Event { type_, reason, note: Some(note), action: "Reconcile".into(), secondary: None };
        if let Err(error) = self.context.events.publish(&event, &honeypot.object_ref(&())).await {
            tracing::debug!(honeypot = %self.id, "publishing an Event: {error}");
        }
    }
}
