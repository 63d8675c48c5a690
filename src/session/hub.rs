//! What all of one Honeypot's connections and sessions share.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::admission::Admission;
use super::alerts::Alerts;
use super::allowance::Allowance;
use super::logins::Logins;
use super::publish::Publisher;
use super::sources::SourceWatch;
use super::{Sandboxes, Session};
use crate::Locked;
use crate::api::{ListenerConfig, Warning};
use crate::event::{Body, Event, Origin, Protocol, Reason};
use crate::evidence::retention::Owner;
use crate::evidence::store::Store;
use crate::metrics::listener::ListenerMetrics;

pub struct Hub {
    pub config: Arc<ListenerConfig>,
    pub store: Arc<Store>,
    pub metrics: Arc<ListenerMetrics>,
    pub logins: Logins,
    pub alerts: Alerts,
    /// Cancelled when the listener is told to stop.
    pub stopping: CancellationToken,
    /// Connections and sessions: what a listener sees through before it stops.
    pub tasks: TaskTracker,
    pub(super) sandboxes: Arc<dyn Sandboxes>,
    pub(super) admission: Admission,
    pub(super) allowance: Allowance,
    pub(super) sources: SourceWatch,
    /// Every session that is not yet sealed.
    pub(super) sessions: Mutex<HashMap<String, Arc<Session>>>,
    /// What the running programs count for, together.
    pub(super) load: AtomicUsize,
    publisher: Publisher,
    last_seq: AtomicU64,
}

impl Hub {
    pub fn new(
        config: Arc<ListenerConfig>,
        store: Store,
        metrics: Arc<ListenerMetrics>,
        sandboxes: Arc<dyn Sandboxes>,
    ) -> Arc<Self> {
        Arc::new(Self {
            logins: Logins::load(&config.spec, &store.private()),
            admission: Admission::new(&config.spec.limits),
            publisher: Publisher::new(&config, metrics.clone()),
            alerts: Alerts::new(config.clone(), metrics.clone()),
            allowance: Allowance::new(*config.spec.evidence.size),
            sources: SourceWatch::default(),
            sessions: Mutex::default(),
            last_seq: AtomicU64::default(),
            load: AtomicUsize::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            store: Arc::new(store),
            config,
            metrics,
            sandboxes,
        })
    }

    /// Sends an event everywhere but to its session's timeline.
    pub fn publish(&self, event: &Event) {
        // The store notes a failure, which ends the sessions; standard output still gets the line.
        let journalled = super::publish::is_journalled(&event.body).then(|| self.store.journal(event).ok()).flatten();
        self.publisher.publish(event);
        self.alerts.offer(event);
        if event.origin.protocol != Protocol::None
            && journalled.is_some_and(|bytes| self.allowance.spend(event.origin.src_ip, bytes, event.time))
        {
            let bytes = self.allowance.bytes;
            let detail =
                format!("this source has added {bytes} bytes to the journal, and is refused until midnight UTC");
            let origin = Origin { connection: self.nobody().connection, ..event.origin.clone() };
            let gap = self.own_event(origin, Body::EvidenceGap { reason: Reason::Limit, detail });
            let _ = self.store.journal(&gap);
            self.publisher.publish(&gap);
        }
    }

    /// An event that is no connection's.
    fn own_event(&self, origin: Origin, body: Body) -> Event {
        Event::new(origin, self.last_seq.fetch_add(1, Ordering::Relaxed) + 1, None, body)
    }

    fn nobody(&self) -> Origin {
        Origin::none(&self.config.namespace, &self.config.name)
    }

    pub fn end_sessions(&self, reason: Reason) {
        self.sessions.locked().values().for_each(|session| session.end(reason));
    }

    /// Ends every connection and session, and returns once they are collected and sealed.
    pub async fn stop(&self) {
        self.end_sessions(Reason::Shutdown);
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub fn warnings(&self) -> Vec<Warning> {
        self.sources.warning().into_iter().chain(self.alerts.warning()).collect()
    }
}

impl Owner for Hub {
    fn removed(&self, reason: Reason, path: &str, size: u64) {
        self.publish(&self.own_event(self.nobody(), Body::EvidenceRemoved { reason, path: path.into(), size }));
    }

    fn end_session(&self, id: &str) {
        self.sessions.locked().get(id).into_iter().for_each(|session| session.end(Reason::Space));
    }
}

/// `bytes` random bytes, in hexadecimal.
pub(super) fn random_id(bytes: usize) -> String {
    hex::encode((0..bytes).map(|_| rand::random()).collect::<Vec<u8>>())
}
