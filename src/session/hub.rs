//! What all of one Honeypot's connections and sessions share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::admission::Admission;
use super::logins::Logins;
use super::publish::Publisher;
use super::sources::SourceWatch;
use super::{Sandboxes, Session};
use crate::Locked;
use crate::api::{ListenerConfig, Warning};
use crate::event::{Event, Reason};
use crate::evidence::store::Store;
use crate::metrics::listener::ListenerMetrics;

pub struct Hub {
    pub config: Arc<ListenerConfig>,
    pub store: Arc<Store>,
    pub metrics: Arc<ListenerMetrics>,
    pub logins: Logins,
    /// Cancelled when the listener is told to stop.
    pub stopping: CancellationToken,
    /// Connections and sessions: what a listener sees through before it stops.
    pub tasks: TaskTracker,
    pub(super) sandboxes: Arc<dyn Sandboxes>,
    pub(super) admission: Admission,
    pub(super) sources: SourceWatch,
    /// Every session that is not yet sealed.
    pub(super) sessions: Mutex<HashMap<String, Arc<Session>>>,
    publisher: Publisher,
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
            sources: SourceWatch::default(),
            sessions: Mutex::default(),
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
        if super::publish::is_journalled(&event.body) {
            // The store notes a failure, which ends the sessions; standard output still gets the line.
            let _ = self.store.journal(event);
        }
        self.publisher.publish(event);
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
        self.sources.warning().into_iter().collect()
    }
}

/// `bytes` random bytes, in hexadecimal.
pub(super) fn random_id(bytes: usize) -> String {
    hex::encode((0..bytes).map(|_| rand::random()).collect::<Vec<u8>>())
}
