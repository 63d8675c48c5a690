//! Keeps pods warm, hands each out once, and sees that none is left behind.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::{Client, ResourceExt};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::api_server::ApiServer;
use super::cluster::Cluster;
use super::description::Individual;
use super::fleet::{Fleet, Prepared, Visited};
use super::lease::Lease;
use super::roster::{Phase, Roster, Ticket, Warm};
use super::targets::{Surroundings, Targets};
use super::template::{Design, Template};
use super::{containment, start, status};
use crate::api::additions::Additions;
use crate::api::{ListenerConfig, ListenerStatus};
use crate::event::Reason;
use crate::metrics::listener::ListenerMetrics;
use crate::sandbox::pod::{Pod, Sandbox, Sandboxes};
use crate::{Locked, random_id};

/// How long a visitor waits for a pod to start.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(60);
/// Work that a visitor's first command need not compete with waits this long: a label, a replacement.
const REFILL_DELAY: Duration = Duration::from_millis(50);
/// The longest between two looks at the pool.
const TEND_INTERVAL: Duration = Duration::from_secs(1);

pub struct Pool {
    fleet: Arc<Fleet>,
}

impl Pool {
    /// Returns once the namespace's pods are known. `own` are the listener pod's addresses.
    pub async fn new(
        client: Client,
        config: Arc<ListenerConfig>,
        metrics: Arc<ListenerMetrics>,
        own: &[IpAddr],
    ) -> Arc<Self> {
        let description = Individual::draw().describe(&config.spec, &Additions::default());
        Self::designed(Design::plain(config, description), client, metrics, own).await
    }

    pub(crate) async fn designed(
        design: Design,
        client: Client,
        metrics: Arc<ListenerMetrics>,
        own: &[IpAddr],
    ) -> Arc<Self> {
        let cluster = ApiServer::watch(client, &design.config.sandbox_namespace).await;
        Self::on(Arc::new(cluster), Surroundings::of_this_pod(own), design, metrics).await
    }

    pub(super) async fn on(
        cluster: Arc<dyn Cluster>,
        surroundings: Surroundings,
        design: Design,
        metrics: Arc<ListenerMetrics>,
    ) -> Arc<Self> {
        let targets = Targets::new(&design.config.spec.sandbox, surroundings);
        targets.resolve(cluster.advertised().await).await;
        let template = Template { design, targets, outdated: CancellationToken::new() };
        Arc::new(Self { fleet: Fleet::new(template, metrics, cluster) })
    }

    /// From its return on, no visitor gets a pod of an earlier design. Those who have one keep it.
    pub(crate) async fn change(&self, design: Design) {
        let (fleet, old, sandbox) = (&self.fleet, self.fleet.template(), &design.config.spec.sandbox);
        fleet.metrics.warm_wanted.set(sandbox.warm.into());
        fleet.update(|roster, _| roster.resize(sandbox.warm as usize, sandbox.max as usize));
        if design.is_like(&old.design) {
            return;
        }
        let targets = old.targets.changed(sandbox);
        targets.resolve(Vec::new()).await;
        fleet.update(|roster, _| {
            fleet.template.store(Template { design, targets, outdated: CancellationToken::new() }.into());
            fleet.needs_hook.store(false, Ordering::Relaxed);
            old.outdated.cancel();
            roster.start_over();
        });
    }

    /// The pods that a listener before this one left, by name. Call it before [`Pool::run`], which deletes them.
    pub fn orphans(self: &Arc<Self>) -> HashMap<String, Box<dyn Pod>> {
        let lease = |name: String| {
            let (image, revoked) = (self.fleet.template().design.config.spec.sandbox.image.clone(), Default::default());
            let lease = Lease { fleet: self.fleet.clone(), name: name.clone(), image, revoked };
            lease.vacate();
            (name, Box::new(lease) as Box<dyn Pod>)
        };
        self.fleet.cluster.pods().iter().map(|pod| pod.name_any()).map(lease).collect()
    }

    /// Runs until [`Pool::stop`], or until a part of it fails, such as its watch of the pods.
    pub async fn run(self: Arc<Self>) {
        let fleet = &self.fleet;
        let tending = async {
            let mut changes = fleet.cluster.changes();
            loop {
                let next_turn = self.tend();
                tokio::select! {
                    () = fleet.wake.notified() => {}
                    watched = changes.changed() => watched.ok()?,
                    () = sleep_until(next_turn) => {}
                }
            }
        };
        tokio::select! {
            () = fleet.stopping.cancelled() => {}
            _ = tending.map(|_: Option<()>| ()) => {}
            () = containment::watch_policies(fleet) => {}
            () = containment::keep_probing(fleet) => {}
            () = containment::keep_resolving(fleet) => {}
        }
    }

    /// Starts no more pods, and deletes the warm ones.
    pub fn stop(&self) {
        self.fleet.stopping.cancel();
        self.fleet.update(|roster, now| roster.stop(now));
    }

    /// Returns once the API server has taken every deletion.
    pub async fn drained(&self) {
        self.fleet.tasks.close();
        self.fleet.tasks.wait().await;
    }

    pub fn report(&self, status: &mut ListenerStatus) {
        status.warnings.extend(self.fleet.template().targets.warning());
        self.fleet.with(|roster, now| {
            status.warnings.extend(roster.proof.silence(now));
            (status.contained, status.sandboxes) = (roster.contained(now), roster.health.clone());
            (status.counts.warm, status.counts.claimed) =
                (roster.count(Phase::Warm) as u32, roster.count(Phase::InUse) as u32);
        });
    }

    /// Returns when it is due again.
    fn tend(&self) -> Instant {
        let (fleet, metrics) = (&self.fleet, &self.fleet.metrics);
        let (new, next_turn) = fleet.with(|roster, now| {
            retire_dead(fleet, roster);
            let pods = fleet.cluster.pods();
            pods.iter()
                .filter(|pod| pod.metadata.deletion_timestamp.is_none())
                .for_each(|pod| roster.sighted(&pod.name_any()));
            let new = roster.plan(now, || format!("sandbox-{}", random_id(5)));
            for (label, phase) in [("starting", Phase::Starting), ("warm", Phase::Warm), ("claimed", Phase::InUse)] {
                metrics.sandboxes.with_label_values(&[label]).set(roster.count(phase) as i64);
            }
            metrics.contained.set(roster.contained(now).is_some_and(|verdict| verdict.ok).into());
            (new, roster.next_turn(now).unwrap_or(now + TEND_INTERVAL))
        });
        fleet.changed.notify_waiters();
        for name in new {
            fleet.tasks.spawn(start::start(fleet.clone(), name));
        }
        next_turn
    }
}

fn retire_dead(fleet: &Fleet, roster: &mut Roster<Prepared>) {
    roster.retain_warm(|warm| {
        !warm.payload.attachment.link.lost().is_cancelled()
            && fleet.cluster.pod(&warm.name).is_some_and(|pod| status::death(&pod).is_none())
    });
}

impl Sandboxes for Pool {
    fn claim(&self) -> BoxFuture<'_, Result<Sandbox, Reason>> {
        let waiting = self.fleet.with(Roster::claim).map(|ticket| Waiting { fleet: &self.fleet, ticket });
        async { timeout(CLAIM_TIMEOUT, waiting?.sandbox()).await.unwrap_or(Err(Reason::SandboxUnavailable)) }.boxed()
    }
}

/// Keeps a place in the queue, until it is dropped.
struct Waiting<'a> {
    fleet: &'a Arc<Fleet>,
    ticket: Ticket,
}

impl Waiting<'_> {
    async fn sandbox(self) -> Result<Sandbox, Reason> {
        let mut is_first_try = true;
        loop {
            let changed = self.fleet.changed.notified();
            let redeemed = self.fleet.with(|roster, now| {
                retire_dead(self.fleet, roster);
                roster.redeem(self.ticket, now)
            });
            if let Poll::Ready((warm, revoked)) = redeemed? {
                return Ok(self.hand_out(warm, revoked));
            } else if std::mem::take(&mut is_first_try) {
                self.fleet.wake.notify_one();
            }
            changed.await;
        }
    }

    fn hand_out(&self, Warm { name, payload, .. }: Warm<Prepared>, revoked: CancellationToken) -> Sandbox {
        let (Prepared { attachment, host, site, image }, fleet) = (payload, self.fleet.clone());
        fleet
            .visited
            .locked()
            .insert(name.clone(), Visited { site, link: attachment.link.clone(), proved: Instant::now() });
        let pod = Box::new(Lease { fleet: fleet.clone(), name: name.clone(), image, revoked });
        tokio::spawn(async move {
            sleep(REFILL_DELAY).await;
            fleet.wake.notify_one();
            fleet.cluster.mark_claimed(&name).await;
        });
        Sandbox { pod, attachment, host }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.fleet.with(|roster, _| roster.abandon(self.ticket));
        self.fleet.changed.notify_waiters();
    }
}
