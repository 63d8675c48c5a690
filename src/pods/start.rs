//! Takes one pod from nothing to warm: created, running, prepared, and proved to reach nothing.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::lease::Lease;
use super::pool::Warm;
use super::status::{self, Node};
use super::{Pool, shape};
use crate::Locked;
use crate::api::Verdict;
use crate::session::Link;
use crate::wire::{Bait, Setup};

/// How long a pod may take to run, its image's download included, and then to take its baseline.
const START_PATIENCE: Duration = Duration::from_secs(600);
/// A pod that has not run by now counts as a failure, though it is still waited for.
const SLOW_START: Duration = Duration::from_secs(90);
/// A pod that the API server made and the watch has not shown by now is gone.
const WATCH_LAG: Duration = Duration::from_secs(30);
/// Every closed pod waits this out, on the path of a cold start.
const PROBE_PATIENCE: Duration = Duration::from_millis(300);
/// How long a new pod may stay open before that is a failure: policies take a moment to reach it. It gets longer
/// while other pods are proved closed, since a failure ends their sessions.
const OPEN_GRACE: Duration = Duration::from_secs(7);
const OPEN_GRACE_AMONG_CLOSED: Duration = Duration::from_secs(30);

fn failed(cause: impl std::fmt::Display) -> Verdict {
    Verdict::bad("SandboxFailed", format!("A sandbox pod could not be started: {cause}"))
}

impl Pool {
    pub(super) async fn start(self: Arc<Self>, lease: Lease) {
        let (name, began) = (lease.name.clone(), Instant::now());
        let started = self.stopping.run_until_cancelled(timeout(START_PATIENCE, self.warm_up(lease, began))).await;
        let mut state = self.state.locked();
        state.starting -= 1;
        let was_open = state.proof.still_open.remove(&name);
        match started {
            Some(Ok(Ok((warm, verdict)))) => {
                self.metrics.sandbox_start.observe(began.elapsed().as_secs_f64());
                state.proof.note_good(&warm.node.name, verdict);
                state.proof.breach = None;
                state.started();
                state.warm.push_back(warm);
            }
            // Its successor must be proved closed before the failure is over.
            Some(_) if was_open.is_some() => state.proof.breach = was_open,
            Some(Ok(Err(trouble))) => {
                tracing::warn!(pod = name, "{}", trouble.message);
                state.failed(Verdict { message: trouble.message.replace(&name, "…"), ..trouble });
            }
            Some(Err(_)) | None => {}
        }
        self.wake.notify_one();
    }

    async fn warm_up(&self, lease: Lease, born: Instant) -> Result<(Warm, Verdict), Verdict> {
        self.cluster.create(&shape::sandbox_pod(&self.config, &lease.name)).await.map_err(failed)?;
        let node = self.await_running(&lease.name, born).await?;
        let (attachment, _) = self.cluster.attach(&lease.name, 0).await.map_err(failed)?;
        let link = &attachment.link;
        match tokio::join!(link.prepare(self.setup()), self.prove(&lease.name, link, &node)) {
            (Some(host), Some(verdict)) => Ok((Warm { lease, attachment, host, node, born }, verdict)),
            _ => Err(failed(link.failure())),
        }
    }

    async fn await_running(&self, name: &str, created: Instant) -> Result<Node, Verdict> {
        let mut seen = false;
        let running = self.cluster.until(name, |pod| {
            let Some(pod) = pod else {
                return (seen || created.elapsed() > WATCH_LAG).then(|| Err(failed("it was deleted")));
            };
            seen = true;
            if let Some((_, cause)) = status::death(pod) {
                return Some(Err(failed(cause)));
            }
            let slow = || (created.elapsed() > SLOW_START).then(|| failed("it is still pending; see its Events"));
            if let Some(obstacle) = status::obstacle(pod).or_else(slow) {
                self.state.locked().obstructed(obstacle);
                self.wake.notify_one();
            }
            status::running_on(pod).map(Ok)
        });
        running.await
    }

    /// Probes until the pod is closed and its namespace's policies are as they should be.
    async fn prove(&self, name: &str, link: &Link, node: &Node) -> Option<Verdict> {
        let began = Instant::now();
        loop {
            let verdict = self.targets.probe(link, node, PROBE_PATIENCE).await?;
            let (policies_hold, grace) = {
                let proof = &self.state.locked().proof;
                let grace =
                    if proof.is_fresh() && proof.failure().is_none() { OPEN_GRACE_AMONG_CLOSED } else { OPEN_GRACE };
                (proof.policies == Some(None), grace)
            };
            if verdict.ok && policies_hold {
                return Some(verdict);
            } else if !verdict.ok && began.elapsed() > grace {
                self.update_proof(|proof| drop(proof.still_open.insert(name.into(), verdict)));
            }
            sleep(PROBE_PATIENCE).await;
        }
    }

    fn setup(&self) -> Setup {
        let (sandbox, evidence) = (&self.config.spec.sandbox, &self.config.spec.evidence);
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
}
