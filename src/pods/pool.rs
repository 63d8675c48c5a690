//! Keeps pods warm, hands each out once, and sees that none is left behind.

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::{Api, Client, ResourceExt};
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::cluster::Cluster;
use super::lease::Lease;
use super::proof::Proof;
use super::shape::MAX_WARM_AGE;
use super::status::{self, Node};
use super::targets::Targets;
use crate::Locked;
use crate::api::{ListenerConfig, ListenerStatus, Verdict};
use crate::event::Reason;
use crate::metrics::listener::ListenerMetrics;
use crate::session::{Attachment, Link, Pod, Sandbox, Sandboxes};
use crate::wire::Host;

/// How long a visitor waits for a pod to start.
const CLAIM_PATIENCE: Duration = Duration::from_secs(60);
/// The most pods that start at once.
const STARTING: usize = 12;
/// How long after the last claim the pool keeps what it grew by.
const SHRINK_AFTER: Duration = Duration::from_secs(10);
/// How long a deleted pod counts against `sandbox.max` while it goes.
const EXIT_PATIENCE: Duration = Duration::from_secs(20);
/// Work that a visitor's first command need not compete with waits this long: a label, a replacement.
const COURTESY: Duration = Duration::from_millis(50);
/// Starts that must fail in a row before visitors are turned away. One may be bad luck.
const FAILURES: u32 = 2;

pub struct Pool {
    pub(super) config: Arc<ListenerConfig>,
    pub(super) metrics: Arc<ListenerMetrics>,
    pub(super) cluster: Cluster,
    pub(super) targets: Targets,
    pub(super) state: Mutex<State>,
    pub(super) wake: Notify,
    pub(super) stopping: CancellationToken,
    /// Starts and deletions.
    pub(super) tasks: TaskTracker,
    client: Client,
}

pub(super) struct Warm {
    pub lease: Lease,
    pub attachment: Attachment,
    pub host: Host,
    pub node: Node,
    pub born: Instant,
}

#[derive(Default)]
pub(super) struct State {
    pub proof: Proof,
    pub warm: VecDeque<Warm>,
    pub starting: usize,
    /// Pods with a visitor, by name.
    pub in_use: HashMap<String, (Node, Link)>,
    /// Every pod that has a lease or is on its way out, whether or not the watch has shown it yet.
    held: HashSet<String>,
    waiting: VecDeque<oneshot::Sender<Result<Sandbox, Reason>>>,
    /// Pods kept warm beyond `sandbox.warm`: one for each visitor who lately found none.
    extra: usize,
    last_claim: Option<Instant>,
    /// Whether pods can be started.
    health: Option<Verdict>,
    failures: u32,
    not_before: Option<Instant>,
}

impl State {
    pub fn started(&mut self) {
        (self.failures, self.not_before) = (0, None);
        self.health = Some(Verdict::good("Available", "Sandbox pods start."));
    }

    pub fn failed(&mut self, trouble: Verdict) {
        self.failures += 1;
        self.not_before = Some(Instant::now() + Duration::from_millis(250 << self.failures.min(6)));
        if self.failures >= FAILURES {
            self.obstructed(trouble);
        }
    }

    /// Keeps the first message for a cause, since the kubelet rewords it with each try.
    pub fn obstructed(&mut self, trouble: Verdict) {
        self.health = self.health.take().filter(|known| known.reason == trouble.reason).or(Some(trouble));
    }

    fn is_troubled(&self) -> bool {
        self.health.as_ref().is_some_and(|health| !health.ok)
    }

    fn refusal(&self) -> Option<Reason> {
        match self.proof.failure() {
            Some(_) => Some(Reason::NotContained),
            None => (self.is_troubled() && self.warm.is_empty()).then_some(Reason::SandboxUnavailable),
        }
    }
}

impl Pool {
    /// Returns once the namespace's pods are known. `own` are the listener pod's addresses.
    pub async fn new(
        client: Client,
        config: Arc<ListenerConfig>,
        metrics: Arc<ListenerMetrics>,
        own: &[IpAddr],
    ) -> Arc<Self> {
        let targets = Targets::new(&config, own);
        let (cluster, ()) = tokio::join!(Cluster::watch(client.clone(), &config.sandbox_namespace), targets.resolve());
        metrics.warm_wanted.set(config.spec.sandbox.warm.into());
        let (state, wake, stopping, tasks) = Default::default();
        Arc::new(Self { config, metrics, cluster, targets, state, wake, stopping, tasks, client })
    }

    /// The pods that a listener before this one left, by name. Call it before [`Pool::run`], which deletes them.
    pub fn orphans(self: &Arc<Self>) -> HashMap<String, Box<dyn Pod>> {
        let mut state = self.state.locked();
        let lease = |name: String| (name.clone(), Box::new(self.lease(&mut state, name)) as Box<dyn Pod>);
        self.cluster.pods().iter().map(|pod| pod.name_any()).map(lease).collect()
    }

    /// Runs until [`Pool::stop`].
    pub async fn run(self: Arc<Self>) {
        let tending = async {
            let mut changes = self.cluster.changes();
            loop {
                self.tend();
                tokio::select! {
                    () = self.wake.notified() => {}
                    Ok(()) = changes.changed() => {}
                    () = sleep(Duration::from_secs(1)) => {}
                }
            }
        };
        let policies = self.watch_policies(Api::namespaced(self.client.clone(), &self.config.sandbox_namespace));
        let all = async { tokio::join!(tending, policies, self.keep_probing(), self.keep_resolving()) };
        self.stopping.run_until_cancelled(all).await;
    }

    /// Starts no more pods, and deletes the warm ones.
    pub fn stop(&self) {
        self.stopping.cancel();
        self.state.locked().warm.clear();
    }

    /// Returns once the API server has taken every deletion.
    pub async fn drained(&self) {
        self.tasks.close();
        self.tasks.wait().await;
        // A pod that became warm just as the pool stopped.
        self.state.locked().warm.clear();
        self.tasks.wait().await;
    }

    pub fn report(&self, status: &mut ListenerStatus) {
        let state = self.state.locked();
        status.contained = state.proof.verdict(self.config.spec.sandbox.warm > 0);
        status.sandboxes = state.health.clone();
        status.warnings.extend(self.targets.warning());
        (status.counts.warm, status.counts.claimed) = (state.warm.len() as u32, state.in_use.len() as u32);
    }

    fn lease(self: &Arc<Self>, state: &mut State, name: String) -> Lease {
        state.held.insert(name.clone());
        Lease { pool: self.clone(), name, revoked: CancellationToken::new() }
    }

    pub(super) fn vacate(&self, name: &str) {
        self.state.locked().in_use.remove(name);
    }

    pub(super) async fn reap(self: Arc<Self>, name: String) {
        self.vacate(&name);
        self.cluster.delete(&name).await;
        let gone = self.cluster.until(&name, |pod| pod.is_none().then_some(()));
        self.stopping.run_until_cancelled(timeout(EXIT_PATIENCE, gone)).await;
        self.state.locked().held.remove(&name);
        self.wake.notify_one();
    }

    fn tend(self: &Arc<Self>) {
        let (spec, state) = (&self.config.spec.sandbox, &mut *self.state.locked());
        state.warm.retain(|warm| {
            warm.born.elapsed() < MAX_WARM_AGE
                && self.cluster.pod(&warm.lease.name).is_some_and(|pod| status::death(&pod).is_none())
        });
        self.hand_out(state);
        for stray in self.cluster.pods().iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            if !state.held.contains(&stray.name_any()) {
                drop(self.lease(state, stray.name_any()));
            }
        }

        if state.last_claim.is_none_or(|claimed| claimed.elapsed() > SHRINK_AFTER) {
            state.extra = 0;
        }
        // One pod is needed to learn whether pods start and are contained, and to learn when they are again.
        let in_doubt = !state.proof.has_ever_held() || state.proof.failure().is_some() || state.is_troubled();
        let kept = spec.warm as usize + state.extra;
        state.warm.truncate(kept + state.waiting.len());
        let wanted =
            (kept + state.waiting.len()).max(in_doubt.into()).saturating_sub(state.warm.len() + state.starting);
        let room = (spec.max as usize).saturating_sub(state.held.len()).min(STARTING.saturating_sub(state.starting));
        if state.not_before.is_none_or(|time| time <= Instant::now()) {
            for _ in 0..wanted.min(room) {
                state.starting += 1;
                let name = format!("sandbox-{}", hex::encode(rand::random::<[u8; 5]>()));
                self.tasks.spawn(self.clone().start(self.lease(state, name)));
            }
        }

        for (label, count) in
            [("starting", state.starting), ("warm", state.warm.len()), ("claimed", state.in_use.len())]
        {
            self.metrics.sandboxes.with_label_values(&[label]).set(count as i64);
        }
        self.metrics.contained.set(state.proof.verdict(spec.warm > 0).is_some_and(|verdict| verdict.ok).into());
    }

    fn hand_out(&self, state: &mut State) {
        state.warm.retain(|warm| !warm.attachment.link.lost().is_cancelled());
        state.waiting.retain(|visitor| !visitor.is_closed());
        if let Some(reason) = state.refusal() {
            state.waiting.drain(..).for_each(|visitor| drop(visitor.send(Err(reason))));
        }
        while let Some(index) = state.warm.iter().position(|warm| state.proof.is_fresh_on(&warm.node.name))
            && let Some(visitor) = state.waiting.pop_front()
            && let Some(Warm { mut lease, attachment, host, node, .. }) = state.warm.remove(index)
        {
            lease.revoked = state.proof.revoked.clone();
            state.in_use.insert(lease.name.clone(), (node, attachment.link.clone()));
            let (pool, name) = (lease.pool.clone(), lease.name.clone());
            tokio::spawn(async move {
                sleep(COURTESY).await;
                pool.wake.notify_one();
                pool.cluster.mark_claimed(&name).await;
            });
            let _ = visitor.send(Ok(Sandbox { pod: Box::new(lease), attachment, host }));
        }
    }
}

impl Sandboxes for Pool {
    fn claim(&self) -> BoxFuture<'_, Result<Sandbox, Reason>> {
        let (spec, state) = (&self.config.spec.sandbox, &mut *self.state.locked());
        let (visitor, sandbox) = oneshot::channel();
        state.waiting.retain(|visitor| !visitor.is_closed());
        if state.refusal().is_none() && state.in_use.len() + state.waiting.len() >= spec.max as usize {
            return futures::future::err(Reason::MaxSandboxes).boxed();
        }
        state.last_claim = Some(Instant::now());
        state.waiting.push_back(visitor);
        self.hand_out(state);
        if !state.waiting.is_empty() {
            state.extra = (state.extra + usize::from(spec.warm > 0)).min(spec.max as usize);
            self.wake.notify_one();
        }
        let waited = timeout(CLAIM_PATIENCE, sandbox);
        waited.map(|waited| waited.ok().and_then(Result::ok).unwrap_or(Err(Reason::SandboxUnavailable))).boxed()
    }
}
