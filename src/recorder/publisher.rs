//! Puts an event in the journal, at its source's cost, and hands it to whatever else wants it.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use super::ledger::Ledger;
use super::source::EventSource;
use crate::event::{Body, Event, Origin, Protocol, Reason};
use crate::evidence::retention::Removal;
use crate::evidence::store::Store;

pub(crate) struct Publisher {
    store: Arc<Store>,
    ledger: Arc<Ledger>,
    /// For events that are no connection's.
    own: Arc<EventSource>,
    outputs: Box<dyn Fn(&Event) + Send + Sync>,
}

impl Publisher {
    /// `outputs` must never wait.
    pub fn new(
        store: Arc<Store>,
        ledger: Arc<Ledger>,
        nobody: Origin,
        outputs: impl Fn(&Event) + Send + Sync + 'static,
    ) -> Self {
        Self { store, ledger, own: EventSource::new(nobody, 0), outputs: Box::new(outputs) }
    }

    /// Sends an event everywhere but to its session's timeline. A source that has used up its allowance adds nothing
    /// more to the journal but the ends of what it had open.
    pub fn publish(&self, event: &Event) {
        let source = (event.origin.protocol != Protocol::None).then_some(event.origin.src_ip);
        let is_owed = matches!(event.body, Body::ConnectionClosed { .. } | Body::SessionClosed { .. });
        let is_allowed = is_owed || !source.is_some_and(|source| self.ledger.is_spent(source, event.time));
        // The store notes a failure, which ends the sessions; standard output still gets the line.
        let bytes = (is_journalled(&event.body) && is_allowed).then(|| self.store.journal(event).ok()).flatten();
        (self.outputs)(event);
        if let Some((source, bytes)) = source.zip(bytes) {
            self.charge(source, bytes, event);
        }
    }

    /// For an event that is tried again until the journal has it, and must reach the outputs only once.
    pub(super) fn publish_surely(&self, event: &Event) -> io::Result<()> {
        let bytes = self.store.journal(event)?;
        (self.outputs)(event);
        self.charge(event.origin.src_ip, bytes, event);
        Ok(())
    }

    /// A session can hold any number of files, so a source pays for the lines that say they made room.
    pub fn removed(&self, Removal { reason, path, size, source }: Removal) {
        let event = self.own.event(None, Body::EvidenceRemoved { reason, path: path.into(), size });
        let bytes = self.store.journal(&event).ok();
        (self.outputs)(&event);
        if let Some((source, bytes)) = source.zip(bytes).filter(|_| reason == Reason::Space) {
            self.charge(source, bytes, &event);
        }
    }

    fn charge(&self, source: IpAddr, bytes: u64, cause: &Event) {
        if self.ledger.charge_journal(source, bytes, cause.time) {
            let bytes = self.ledger.allowance;
            let detail =
                format!("this source has added {bytes} bytes to the journal, and is refused until midnight UTC");
            let mut gap = self.own.event(None, Body::EvidenceGap { reason: Reason::Limit, detail });
            gap.origin = Origin { connection: gap.origin.connection, src_ip: source, ..cause.origin.clone() };
            let _ = self.store.journal(&gap);
            (self.outputs)(&gap);
        }
    }
}

/// The journal has what concerns connections, and where each session begins and ends.
pub(super) fn is_journalled(body: &Body) -> bool {
    matches!(
        body,
        Body::ConnectionOpened { .. }
            | Body::ConnectionClosed { .. }
            | Body::ClientIdentified(_)
            | Body::LoginOffered(_)
            | Body::LoginAccepted(_)
            | Body::LoginRefused(_)
            | Body::SessionOpened { .. }
            | Body::SessionJoined {}
            | Body::SessionClosed { .. }
            | Body::SandboxRefused { .. }
            | Body::ForwardRequested { .. }
            | Body::McpRequest(_)
            | Body::EvidenceRemoved { .. }
    )
}
