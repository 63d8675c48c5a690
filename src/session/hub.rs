//! Wires one Honeypot's parts together. Each is given what it uses, and none holds the hub.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::context::{SessionContext, Terms, World};
use super::registry::Registry;
use super::returns::Returns;
use crate::api::additions::Additions;
use crate::api::{HoneypotSpec, ListenerConfig, Warning};
use crate::auth::logins::Logins;
use crate::event::{Event, Origin, Reason};
use crate::evidence::format::LABELS;
use crate::evidence::private;
use crate::evidence::retention::{Accountant, Owner, Removal};
use crate::evidence::store::Store;
use crate::ingress::gate::Gate;
use crate::internet::fetch::Fetching;
use crate::metrics::listener::ListenerMetrics;
use crate::outputs::alerts::Alerts;
use crate::outputs::fanout::Fanout;
use crate::outputs::lines::{LineQueue, STDOUT};
use crate::recorder::ledger::Ledger;
use crate::recorder::publisher::Publisher;
use crate::recorder::record::RecorderContext;
use crate::recorder::tripwires::Tripwires;
use crate::sandbox::pod::Sandboxes;

/// How long a listener that stops waits for its last lines to be read.
const STDOUT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Hub {
    /// As it was at the start.
    pub config: Arc<ListenerConfig>,
    pub store: Arc<Store>,
    pub metrics: Arc<ListenerMetrics>,
    pub logins: Arc<Logins>,
    pub alerts: Arc<Alerts>,
    /// Cancelled when the listener is told to stop.
    pub stopping: CancellationToken,
    /// Connections and sessions: what a listener sees through before it stops.
    pub tasks: TaskTracker,
    pub(crate) gate: Arc<Gate>,
    pub(crate) registry: Arc<Registry>,
    returns: Arc<Returns>,
    tripwires: Arc<Tripwires>,
    fanout: Arc<Fanout>,
    terms: Arc<ArcSwap<Terms>>,
    /// The configuration of the last change, if there has been one.
    changed: watch::Sender<Option<Arc<ListenerConfig>>>,
    /// Stored before `changed` is sent.
    additions: ArcSwap<Additions>,
    publisher: Arc<Publisher>,
    stdout: Arc<LineQueue>,
}

impl Hub {
    pub fn new(
        config: Arc<ListenerConfig>,
        store: Store,
        metrics: Arc<ListenerMetrics>,
        sandboxes: Arc<dyn Sandboxes>,
    ) -> Arc<Self> {
        Self::printing_to(STDOUT.clone(), config, &Additions::default(), World::default(), store, metrics, sandboxes)
    }

    pub(crate) fn printing_to(
        stdout: Arc<LineQueue>,
        config: Arc<ListenerConfig>,
        additions: &Additions,
        world: World,
        store: Store,
        metrics: Arc<ListenerMetrics>,
        sandboxes: Arc<dyn Sandboxes>,
    ) -> Arc<Self> {
        let (store, evidence) = (Arc::new(store), &config.spec.evidence);
        let (stopping, tasks) = (CancellationToken::new(), TaskTracker::new());
        let logins = Arc::new(Logins::load(&config.spec, &additions.ssh, &store.private()));
        let returns = Arc::new(Returns::load(store.clone(), &config.spec, *additions.sandbox.remember));
        let alerts = Arc::new(Alerts::new(config.clone(), &additions.alerts, metrics.clone()));
        let tripwires =
            Arc::new(Tripwires::load(&store.private(), &config.spec.sandbox.files, &additions.sandbox.files));
        let fanout = Arc::new(Fanout::new(&config, stdout.clone(), metrics.clone(), alerts.clone()));
        let ledger = Arc::new(Ledger::new(store.clone(), *evidence.size));
        let (nobody, outputs) = (Origin::none(&config.namespace, &config.name), fanout.clone());
        let publisher =
            Arc::new(Publisher::new(store.clone(), ledger.clone(), nobody, move |event| outputs.publish(event)));
        let recorders = RecorderContext {
            store: store.clone(),
            ledger,
            publisher: publisher.clone(),
            tripwires: tripwires.clone(),
            max_file_size: *evidence.max_file_size,
            max_session_size: *evidence.max_session_size,
        };
        let terms = Arc::new(ArcSwap::new(Terms::new(config.spec.limits.clone(), world, &additions.sandbox)));
        let sessions = SessionContext::new(terms.clone(), metrics.clone(), logins.clone(), returns.clone(), sandboxes);
        let gate = Arc::new(Gate::new(config.clone(), metrics.clone(), &recorders, stopping.clone(), tasks.clone()));
        let registry = Arc::new(Registry::new(sessions, recorders, stopping.clone(), tasks.clone()));
        Arc::new(Self {
            config,
            store,
            metrics,
            logins,
            alerts,
            stopping,
            tasks,
            gate,
            registry,
            returns,
            tripwires,
            fanout,
            terms,
            changed: watch::Sender::new(None),
            additions: ArcSwap::from_pointee(additions.clone()),
            publisher,
            stdout,
        })
    }

    /// Takes a configuration that has the same fixed part.
    pub(crate) fn change(&self, config: Arc<ListenerConfig>, additions: &Additions, world: World) {
        self.terms.store(Terms::new(config.spec.limits.clone(), world, &additions.sandbox));
        self.logins.change(&config.spec, &additions.ssh);
        self.returns.change(&config.spec, *additions.sandbox.remember);
        self.tripwires.change(&config.spec.sandbox.files, &additions.sandbox.files);
        self.alerts.change(config.clone(), &additions.alerts);
        self.gate.change(config.clone());
        self.additions.store(additions.clone().into());
        self.changed.send_replace(Some(config));
    }

    pub(crate) fn additions(&self) -> Arc<Additions> {
        self.additions.load_full()
    }

    /// Puts the Honeypot's labels on what goes out from here on, and on the volume for exports.
    pub(crate) fn label(&self, labels: &BTreeMap<String, String>) -> std::io::Result<()> {
        self.fanout.label(labels.clone());
        private::mirror(&self.store.root().join(LABELS), labels)
    }

    /// For a protocol's own part of the spec. Never returns.
    pub(crate) async fn at_each_change(&self, take: impl Fn(&HoneypotSpec)) {
        let mut changes = self.changed.subscribe();
        changes.mark_changed();
        while changes.changed().await.is_ok() {
            changes.borrow_and_update().iter().for_each(|config| take(&config.spec));
        }
    }

    /// Sends an event everywhere but to its session's timeline.
    pub fn publish(&self, event: &Event) {
        self.publisher.publish(event);
    }

    pub fn end_sessions(&self, reason: Reason) {
        self.registry.end_all(reason);
    }

    /// Ends every connection and session, and returns once they are collected and sealed.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.end_sessions(Reason::Shutdown);
        self.tasks.close();
        self.tasks.wait().await;
        let stdout = self.stdout.clone();
        let _ = tokio::task::spawn_blocking(move || stdout.drain(STDOUT_TIMEOUT)).await;
    }

    /// Writes down what is remembered of visitors, so that it outlasts the listener.
    pub(crate) fn save(&self) -> std::io::Result<()> {
        self.logins
            .save()
            .and(self.returns.save())
            .and(self.tripwires.save())
            .and(self.with_fetching(Fetching::save).unwrap_or(Ok(())))
    }

    fn with_fetching<T>(&self, work: impl FnOnce(&Fetching) -> T) -> Option<T> {
        self.terms.load().internet.as_ref()?.fetching().map(work)
    }

    pub fn warnings(&self) -> Vec<Warning> {
        self.gate
            .warning()
            .into_iter()
            .chain(self.alerts.warning())
            .chain(self.with_fetching(Fetching::warning).flatten())
            .collect()
    }
}

impl Accountant for Hub {
    fn removed(&self, removal: Removal) {
        self.publisher.removed(removal);
    }

    fn end_session(&self, id: &str) {
        self.registry.end(id, Reason::Space);
    }
}

impl Owner for Hub {
    fn removed(&self, reason: Reason, path: &str, size: u64) {
        Accountant::removed(self, Removal { reason, path, size, source: None, is_unarchived: false });
    }

    fn end_session(&self, id: &str) {
        Accountant::end_session(self, id);
    }
}
