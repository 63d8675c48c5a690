//! Takes one pod from nothing to warm: created, running, prepared, and proved to reach nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::fleet::{Fleet, Prepared};
use super::proof::{Closed, Finding};
use super::roster::Warm;
use super::shape;
use super::status::{self, Site};
use crate::api::{ListenerConfig, Verdict};
use crate::sandbox::link::Link;
use crate::wire::{Bait, Order, Setup};

/// How long a pod may take to run, its image's download included, and then to take its baseline.
const START_TIMEOUT: Duration = Duration::from_secs(600);
/// A pod that has not run by now counts as a failure, though it is still waited for.
const SLOW_START: Duration = Duration::from_secs(90);
/// A pod that the API server made and the watch has not shown by now is gone.
const WATCH_LAG: Duration = Duration::from_secs(30);
/// Every closed pod waits this out, on the path of a cold start.
const PROBE_TIMEOUT: Duration = Duration::from_millis(300);
/// How long a new pod may stay open before that is a failure: policies take a moment to reach it. It gets longer
/// while other pods are proved closed, since a failure ends their sessions.
const OPEN_GRACE: Duration = Duration::from_secs(7);
const OPEN_GRACE_AMONG_CLOSED: Duration = Duration::from_secs(30);

fn failed(cause: impl std::fmt::Display) -> Verdict {
    Verdict::bad("SandboxFailed", format!("A sandbox pod could not be started: {cause}"))
}

pub(super) async fn start(fleet: Arc<Fleet>, name: String) {
    let mut start = Start { fleet: &fleet, name: &name, born: Instant::now(), outcome: Err(None) };
    start.outcome = match fleet.stopping.run_until_cancelled(timeout(START_TIMEOUT, start.warm_up())).await {
        Some(Ok(outcome)) => outcome,
        Some(Err(_)) | None => Err(None),
    };
}

/// Has the pod deleted when it is dropped, unless the pod became warm.
struct Start<'a> {
    fleet: &'a Arc<Fleet>,
    name: &'a str,
    born: Instant,
    /// An error has the trouble to report, if there is any.
    outcome: Result<(), Option<Verdict>>,
}

impl Drop for Start<'_> {
    fn drop(&mut self) {
        let Err(trouble) = &mut self.outcome else { return };
        let trouble = trouble.take().map(|trouble| {
            tracing::warn!(pod = self.name, "{}", trouble.message);
            Verdict { message: trouble.message.replace(self.name, "…"), ..trouble }
        });
        self.fleet.update(|roster, now| roster.failed(self.name, trouble, now));
    }
}

impl Start<'_> {
    async fn warm_up(&self) -> Result<(), Option<Verdict>> {
        let Fleet { cluster, config, description, metrics, needs_hook, .. } = self.fleet.as_ref();
        let has_hook = needs_hook.load(Ordering::Relaxed);
        let pod = if has_hook { shape::hooked_sandbox_pod } else { shape::sandbox_pod }(config, self.name);
        cluster.create(pod).await.map_err(failed)?;
        let site = self.await_running(has_hook).await?;
        let (attachment, _) = cluster.attach(self.name, 0).await.map_err(failed)?;
        let link = attachment.link.clone();
        link.send(Order::Describe(description.clone().into()));
        let (host, closed) = tokio::join!(link.prepare(setup(config)), self.await_closed(&link, &site));
        let (mut closed, host) = (closed?, host.ok_or_else(|| failed(link.failure()))?);
        let payload = Prepared { attachment, host, site: site.clone() };
        let mut warm = Warm { name: self.name.into(), node: site.node.clone(), born: self.born, payload };
        while let Some(unproved) = self.fleet.update(|roster, now| roster.started(warm, closed, now)) {
            sleep(PROBE_TIMEOUT).await;
            (warm, closed) = (unproved, self.await_closed(&link, &site).await?);
        }
        metrics.sandbox_start.observe(self.born.elapsed().as_secs_f64());
        Ok(())
    }

    async fn await_running(&self, has_hook: bool) -> Result<Site, Option<Verdict>> {
        let mut seen = false;
        let running = self.fleet.cluster.until(self.name, |pod| {
            let Some(pod) = pod else {
                return (seen || self.born.elapsed() > WATCH_LAG).then(|| Err(Some(failed("it was deleted"))));
            };
            seen = true;
            if !has_hook && pod.metadata.deletion_timestamp.is_none() && status::box_has_failed(pod) {
                tracing::info!(pod = self.name, "a box did not start, so the next ones start without the image's sh");
                self.fleet.needs_hook.store(true, Ordering::Relaxed);
                return Some(Err(None));
            }
            if let Some((_, cause)) = status::death(pod) {
                return Some(Err(Some(failed(cause))));
            }
            let slow = || (self.born.elapsed() > SLOW_START).then(|| failed("it is still pending; see its Events"));
            if let Some(obstacle) = status::obstacle(pod).or_else(slow) {
                self.fleet.update(|roster, _| roster.obstructed(obstacle));
            }
            status::running_on(pod).map(Ok)
        });
        running.await
    }

    /// Probes until the pod reaches nothing.
    async fn await_closed(&self, link: &Link, site: &Site) -> Result<Closed, Verdict> {
        let (first, targets) = (Instant::now(), &self.fleet.targets);
        loop {
            let began = Instant::now();
            let (unreported, probed) =
                tokio::join!(targets.inspect(link, site), targets.probe(link, site, PROBE_TIMEOUT));
            let (unreported, probed) = unreported.zip(probed).ok_or_else(|| failed(link.failure()))?;
            let verdict = unreported.clone().unwrap_or(probed);
            if verdict.ok {
                return Ok(Closed { node: site.node.clone(), verdict, began });
            }
            let is_failure = self.fleet.update(|roster, now| {
                roster.awaits_policy(self.name, now);
                let others_hold = roster.proof.is_fresh(now) && roster.proof.failure().is_none();
                let is_failure = now - first > if others_hold { OPEN_GRACE_AMONG_CLOSED } else { OPEN_GRACE };
                if is_failure {
                    roster.note(Finding::StillOpen(self.name, verdict), now);
                }
                is_failure
            });
            // A policy may yet come, but a pod keeps its interfaces for life: only the next pod can show a cure.
            if let Some(verdict) = unreported.filter(|_| is_failure) {
                return Err(verdict);
            }
            sleep(PROBE_TIMEOUT).await;
        }
    }
}

fn setup(config: &ListenerConfig) -> Setup {
    let (sandbox, evidence) = (&config.spec.sandbox, &config.spec.evidence);
    let bait = sandbox.files.iter().map(|file| Bait {
        path: file.path.clone(),
        content: file.content.clone().into(),
        mode: file.mode.0,
        alert_on_read: file.alert_on_read,
    });
    Setup {
        max_file_size: *evidence.max_file_size,
        max_session_size: *evidence.max_session_size,
        max_processes: sandbox.max_processes,
        disk_limit: Some(*sandbox.resources.limits.ephemeral_storage),
        bait: bait.collect(),
    }
}
