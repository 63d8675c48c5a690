//! Puts an event in the journal, at its source's cost, and hands it to whatever else wants it.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use super::ledger::{Charge, Ledger};
use super::source::EventSource;
use crate::event::{Body, Event, Origin, Protocol, Reason};
use crate::evidence::format::FILES;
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
        match event.is_journalled() {
            true => self.journal(event, source, is_owed),
            false => (self.outputs)(event),
        }
    }

    /// For an event that is tried again until the journal has it, and must reach the outputs only once.
    pub(super) fn publish_surely(&self, event: &Event) -> io::Result<()> {
        let bytes = self.store.journal(event)?;
        (self.outputs)(event);
        let source = event.origin.src_ip;
        if self.ledger.charge_journal(source, bytes, event.time, true) == Charge::Last {
            self.announce_spent(source, event);
        }
        Ok(())
    }

    /// A session can hold any number of files, so a source pays for the lines that say they made room.
    pub fn removed(&self, Removal { reason, path, size, source, is_unarchived }: Removal) {
        let is_owed = !path.starts_with(FILES);
        let event = self.own.event(None, Body::EvidenceRemoved { reason, path: path.into(), size });
        let source = source.filter(|_| reason == Reason::Space);
        self.journal(&event, source, is_owed);
        if is_unarchived {
            self.journal(&self.own.event(None, Body::EvidenceUnarchived { path: path.into(), size }), source, true);
        }
    }

    /// The line is paid for before it is written, so that however many come at once, only one passes the allowance.
    fn journal(&self, event: &Event, source: Option<IpAddr>, is_owed: bool) {
        let mut charge = Charge::Paid;
        // The store notes a failure, which ends the sessions; standard output still gets the line.
        let _ = self.store.journal_if(event, |bytes| {
            charge = source.map_or(charge, |source| self.ledger.charge_journal(source, bytes, event.time, is_owed));
            charge != Charge::Refused
        });
        (self.outputs)(event);
        if let Some(source) = source.filter(|_| charge == Charge::Last) {
            self.announce_spent(source, event);
        }
    }

    fn announce_spent(&self, source: IpAddr, cause: &Event) {
        let bytes = self.ledger.allowance;
        let detail = format!("this source has added {bytes} bytes to the journal, and is refused until midnight UTC");
        let mut gap = self.own.event(None, Body::EvidenceGap { reason: Reason::Limit, detail });
        gap.origin = Origin { connection: gap.origin.connection, src_ip: source, ..cause.origin.clone() };
        let _ = self.store.journal(&gap);
        (self.outputs)(&gap);
    }
}
