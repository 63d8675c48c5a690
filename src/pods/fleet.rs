//! What the pool's tasks share: the roster under its lock, and the deletion of each pod that it retires.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::cluster::Cluster;
use super::roster::Roster;
use super::status::Site;
use super::template::Template;
use crate::Locked;
use crate::metrics::listener::ListenerMetrics;
use crate::sandbox::link::{Attachment, Link};
use crate::wire::Host;

/// How long a deleted pod counts against `sandbox.max` while it goes.
const EXIT_TIMEOUT: Duration = Duration::from_secs(20);

/// What a warm pod has ready for its visitor.
pub(super) struct Prepared {
    pub attachment: Attachment,
    pub host: Host,
    pub site: Site,
    pub image: String,
}

/// A pod that has a visitor.
pub(super) struct Visited {
    pub site: Site,
    pub link: Link,
    /// When it was last found closed.
    pub proved: Instant,
}

pub(super) struct Fleet {
    /// Replaced only under the roster's lock.
    pub template: ArcSwap<Template>,
    pub metrics: Arc<ListenerMetrics>,
    pub cluster: Arc<dyn Cluster>,
    pub visited: Mutex<HashMap<String, Visited>>,
    /// A box has failed to start, as it does in an image that has no `sh`.
    pub needs_hook: AtomicBool,
    /// For visitors who wait.
    pub changed: Notify,
    /// For the task that starts pods.
    pub wake: Notify,
    pub stopping: CancellationToken,
    /// Starts and deletions.
    pub tasks: TaskTracker,
    roster: Mutex<Roster<Prepared>>,
}

impl Fleet {
    pub fn new(template: Template, metrics: Arc<ListenerMetrics>, cluster: Arc<dyn Cluster>) -> Arc<Self> {
        let sandbox = &template.design.config.spec.sandbox;
        metrics.warm_wanted.set(sandbox.warm.into());
        Arc::new(Self {
            roster: Mutex::new(Roster::new(sandbox.warm as usize, sandbox.max as usize)),
            template: ArcSwap::from_pointee(template),
            metrics,
            cluster,
            visited: Mutex::default(),
            needs_hook: false.into(),
            changed: Notify::new(),
            wake: Notify::new(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    pub fn template(&self) -> Arc<Template> {
        self.template.load_full()
    }

    /// Works on the roster, and deletes the pods that this retires. Nobody is woken.
    pub fn with<T>(self: &Arc<Self>, work: impl FnOnce(&mut Roster<Prepared>, Instant) -> T) -> T {
        let mut roster = self.roster.locked();
        let before = roster.proof.failure().cloned();
        let outcome = work(&mut roster, Instant::now());
        match (roster.proof.failure(), before) {
            (Some(failure), before) if before.as_ref() != Some(failure) => {
                tracing::error!(reason = failure.reason, "not contained: {}", failure.message);
            }
            (None, Some(_)) => tracing::info!("contained again"),
            _ => {}
        }
        for name in roster.take_retired() {
            self.tasks.spawn(self.clone().reap(name));
        }
        outcome
    }

    /// The same, for a change that visitors or the pool's own task may be waiting for.
    pub fn update<T>(self: &Arc<Self>, work: impl FnOnce(&mut Roster<Prepared>, Instant) -> T) -> T {
        let outcome = self.with(work);
        self.changed.notify_waiters();
        self.wake.notify_one();
        outcome
    }

    async fn reap(self: Arc<Self>, name: String) {
        self.cluster.delete(&name).await;
        let gone = self.cluster.until(&name, |pod| pod.is_none().then_some(()));
        self.stopping.run_until_cancelled(timeout(EXIT_TIMEOUT, gone)).await;
        self.roster.locked().gone(&name);
        self.wake.notify_one();
    }
}
