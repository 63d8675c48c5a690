//! Every session that is not yet sealed: opens them within the limits, finds them, and sees each through.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::conclusion::Conclusion;
use super::context::SessionContext;
use super::lifecycle::{Keep, Membership, Session};
use super::witness::Collection;
use crate::event::{Reason, Time, source_of};
use crate::evidence::rebuild;
use crate::ingress::connection::Connection;
use crate::recorder::end::EndSignal;
use crate::recorder::record::{Recorder, RecorderContext};
use crate::sandbox::pod::Pod;
use crate::{Locked, random_id};

pub(crate) struct Registry {
    sessions: Arc<SessionContext>,
    recorders: Arc<RecorderContext>,
    stopping: CancellationToken,
    tasks: TaskTracker,
    entries: Mutex<HashMap<String, Entry>>,
}

/// Made before the session's directory, and kept until its seal is in the journal.
struct Entry {
    /// `None` for one that is only being recovered.
    source: Option<IpAddr>,
    end: EndSignal,
    session: Option<Arc<Session>>,
}

/// Keeps an entry, until it is dropped.
struct Registration {
    registry: Arc<Registry>,
    id: String,
}

impl Registry {
    pub fn new(
        sessions: SessionContext,
        recorders: RecorderContext,
        stopping: CancellationToken,
        tasks: TaskTracker,
    ) -> Self {
        Self { sessions: sessions.into(), recorders: recorders.into(), stopping, tasks, entries: Mutex::default() }
    }

    /// Joins the session of the same source and user, if `rejoinWindow` keeps one open.
    pub fn rejoin(&self, connection: &Connection, username: &str) -> Option<Membership> {
        if self.sessions.terms.load().limits.rejoin_window.is_zero() {
            return None;
        }
        let entries = self.entries.locked();
        let sessions = entries.values().filter_map(|entry| entry.session.as_ref());
        sessions.filter(|session| session.awaits(connection.origin().src_ip, username)).find_map(Session::enter)
    }

    /// Makes a session and its directory. The caller records what led to it, and then begins the membership.
    pub fn open(self: &Arc<Self>, connection: &Connection, username: &str, keep: Keep) -> Result<Membership, Reason> {
        if connection.is_ignored() {
            return Err(Reason::NotRecording);
        }
        let (origin, end) = (connection.origin(), EndSignal::default());
        let registration = self.admit(source_of(origin.src_ip), end.clone())?;
        let metadata = rebuild::initial(registration.id.clone(), origin.clone(), username.into(), Time::now());
        let recorder = Recorder::create(&self.recorders, metadata, connection.source.clone(), end)
            .map_err(|_| Reason::NotRecording)?;
        let (session, membership) = Session::open(self.sessions.clone(), recorder, origin.src_ip, username, keep);
        self.entries.locked().entry(registration.id.clone()).and_modify(|entry| entry.session = Some(session.clone()));
        let span = session.span.clone();
        let seeing_through = async move {
            let collection = session.live().await;
            Box::pin(registration.registry.conclusion().conclude(&session.recorder, collection)).await;
            drop(registration);
        };
        self.tasks.spawn(seeing_through.instrument(span));
        Ok(membership)
    }

    fn admit(self: &Arc<Self>, source: IpAddr, end: EndSignal) -> Result<Registration, Reason> {
        let terms = self.sessions.terms.load();
        let (limits, mut entries) = (&terms.limits, self.entries.locked());
        let held = entries.values().filter(|entry| entry.source == Some(source) && entry.end.is_attended()).count();
        if self.stopping.is_cancelled() {
            Err(Reason::Shutdown)
        } else if self.recorders.store.failure().is_some() {
            Err(Reason::NotRecording)
        } else if self.recorders.ledger.is_spent(source, Time::now()) {
            Err(Reason::Limit)
        } else if held >= limits.max_sessions_per_source as usize {
            Err(Reason::MaxSessionsPerSource)
        } else if entries.len() >= 2 * limits.max_connections as usize {
            // Only sessions that outlast their connections can come to this.
            Err(Reason::MaxConnections)
        } else {
            Ok(self.register(&mut entries, random_id(8), Entry { source: Some(source), end, session: None }))
        }
    }

    fn register(self: &Arc<Self>, entries: &mut HashMap<String, Entry>, id: String, entry: Entry) -> Registration {
        entries.insert(id.clone(), entry);
        self.sessions.metrics.sessions_open.inc();
        Registration { registry: self.clone(), id }
    }

    /// Starts to seal, with `reason`, each unfinished session on the volume that is not registered.
    /// Their pods are collected if they are among `orphans`; the other orphans are dropped, which deletes them.
    pub fn recover(self: &Arc<Self>, reason: Reason, mut orphans: HashMap<String, Box<dyn Pod>>) -> io::Result<()> {
        for unfinished in self.recorders.store.unfinished()? {
            let mut entries = self.entries.locked();
            // One that is not registered may have been finished since it was listed.
            if entries.contains_key(&unfinished.id) || !unfinished.remains() {
                continue;
            }
            let entry = Entry { source: None, end: EndSignal::default(), session: None };
            let registration = self.register(&mut entries, unfinished.id.clone(), entry);
            drop(entries);
            let pod = unfinished.metadata().ok().flatten().and_then(|metadata| orphans.remove(&metadata.pod?));
            let span = Session::span_of(&unfinished.id);
            let recovering = async move {
                registration.registry.conclusion().recover(unfinished, reason, Collection::owed_by(pod)).await;
                drop(registration);
            };
            self.tasks.spawn(recovering.instrument(span));
        }
        Ok(())
    }

    fn conclusion(&self) -> Conclusion<'_> {
        Conclusion { recorders: &self.recorders, logins: &self.sessions.logins, stopping: &self.stopping }
    }

    pub fn end(&self, id: &str, reason: Reason) {
        self.entries.locked().get(id).into_iter().for_each(|entry| entry.end.end(reason));
    }

    pub fn end_all(&self, reason: Reason) {
        self.entries.locked().values().for_each(|entry| entry.end.end(reason));
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let entry = self.registry.entries.locked().remove(&self.id);
        // If its task has panicked, nothing else would end it.
        entry.into_iter().for_each(|entry| entry.end.end(Reason::Interrupted));
        self.registry.sessions.metrics.sessions_open.dec();
    }
}
