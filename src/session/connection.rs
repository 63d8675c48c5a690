//! One visitor's connection: its place within the limits, and its events until and after it has a session.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::admission::Place;
use super::hub::random_id;
use super::record::Need;
use super::{Hub, Session};
use crate::Locked;
use crate::event::{Body, Event, Origin, Protocol, Reason, Time};
use crate::evidence::appender::json_line;

/// The most of a connection's events that wait in memory for a session's timeline. The journal has them all.
const BACKLOG_LIMIT: usize = 16 * 1024;

/// Stamps events as one connection's. A session goes on using it after the connection has gone.
pub(super) struct Voice {
    pub origin: Origin,
    seq: AtomicU64,
}

impl Voice {
    pub fn new(origin: Origin, last_seq: u64) -> Arc<Self> {
        Arc::new(Self { origin, seq: last_seq.into() })
    }

    pub fn event(&self, session: Option<&str>, body: Body) -> Event {
        Event::new(self.origin.clone(), self.seq.fetch_add(1, Ordering::Relaxed) + 1, session.map(Into::into), body)
    }
}

/// Events that wait for a session's timeline, for a visitor who comes on one connection after another.
#[derive(Clone, Default)]
pub struct Backlog(Arc<Mutex<Vec<u8>>>);

pub struct Connection {
    pub(super) hub: Arc<Hub>,
    pub(super) voice: Arc<Voice>,
    opened: Instant,
    ignored: bool,
    relay: bool,
    pushed_out: CancellationToken,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    place: Option<Place>,
    session: Option<Arc<Session>>,
    backlog: Backlog,
    /// The backlog is that of the visitor whom the connection serves for now.
    backlog_is_lent: bool,
    closed: bool,
}

impl Connection {
    /// Records the connection. One that is over a limit is recorded as closed too, and not returned.
    pub(super) fn open(
        hub: Arc<Hub>,
        protocol: Protocol,
        source: SocketAddr,
        destination: SocketAddr,
        proxy: Option<IpAddr>,
    ) -> Option<Arc<Self>> {
        let origin = Origin {
            namespace: hub.config.namespace.clone(),
            honeypot: hub.config.name.clone(),
            protocol,
            connection: random_id(6),
            src_ip: source.ip().to_canonical(),
            src_port: source.port(),
            dst_ip: destination.ip().to_canonical(),
            dst_port: destination.port(),
        };
        let proxies =
            hub.config.spec.mcp.as_ref().filter(|_| protocol == Protocol::Mcp).map(|mcp| &mcp.trusted_proxies);
        let relay = proxies.is_some_and(|proxies| proxies.contains(origin.src_ip));
        Self::admit(hub, origin, proxy, relay)
    }

    /// Opens the record of a client whose requests come through this relay. Its own port is not known.
    pub fn on_behalf_of(&self, client: IpAddr) -> Option<Arc<Self>> {
        let origin =
            Origin { connection: random_id(6), src_ip: client.to_canonical(), src_port: 0, ..self.origin().clone() };
        Self::admit(self.hub.clone(), origin, Some(self.origin().src_ip), false)
    }

    fn admit(hub: Arc<Hub>, origin: Origin, proxy: Option<IpAddr>, relay: bool) -> Option<Arc<Self>> {
        let ignored = relay || hub.config.spec.ignore_sources.contains(origin.src_ip);
        if ignored && !relay {
            hub.metrics.connections_ignored.with_label_values(&["ignored_source"]).inc();
        }
        if !ignored && is_refused(&hub, origin.src_ip) {
            return None;
        }
        hub.metrics.connections_open.inc();
        let pushed_out = CancellationToken::new();
        let place = match relay {
            true => hub.admission.admit_relay(origin.src_ip),
            false => hub.admission.admit(origin.src_ip, pushed_out.clone()),
        };
        let state = Mutex::new(State { place: place.ok(), ..State::default() });
        let connection =
            Self { hub, voice: Voice::new(origin, 0), opened: Instant::now(), ignored, relay, pushed_out, state };
        connection.emit(Body::ConnectionOpened { proxy: proxy.map(|proxy| proxy.to_canonical().to_string()) });
        place.inspect_err(|reason| connection.close(*reason, None)).ok()?;
        Some(Arc::new(connection))
    }

    pub fn hub(&self) -> &Arc<Hub> {
        &self.hub
    }

    pub fn origin(&self) -> &Origin {
        &self.voice.origin
    }

    pub fn opened(&self) -> Instant {
        self.opened
    }

    /// It comes from `ignoreSources`. Nothing of it is recorded, so it never gets a session.
    pub fn is_ignored(&self) -> bool {
        self.ignored
    }

    /// It comes from `mcp.trustedProxies`. It is not recorded itself: see [`Connection::on_behalf_of`].
    pub fn is_relay(&self) -> bool {
        self.relay
    }

    /// Whether its source has used up its day's part of the journal. What it asks for next is only counted.
    pub fn is_refused(&self) -> bool {
        is_refused(&self.hub, self.origin().src_ip)
    }

    pub fn is_in(&self, session: &Arc<Session>) -> bool {
        self.state.locked().session.as_ref().is_some_and(|own| Arc::ptr_eq(own, session))
    }

    /// Leaves its session, if it has one. Its events wait in `backlog` from here on, with those that are nobody's yet.
    pub fn turn_to(&self, backlog: Option<&Backlog>) {
        let mut state = self.state.locked();
        if let Some(former) = state.session.take() {
            former.leave(Reason::ClientClosed);
        }
        let former = std::mem::replace(&mut state.backlog, backlog.cloned().unwrap_or_default());
        if !std::mem::replace(&mut state.backlog_is_lent, backlog.is_some()) {
            state.backlog.add(&former.take(), false);
        }
    }

    /// Records an event: in the session's timeline too, at once or when the connection gets one.
    pub fn emit(&self, body: Body) {
        if self.ignored {
            return;
        }
        if let Body::ClientIdentified(client) = &body {
            self.hub.sources.note(self.origin().src_ip, &client.version);
        }
        let state = self.state.locked();
        if let Some(session) = &state.session {
            let need = if matches!(body, Body::ConnectionClosed { .. }) { Need::Closing } else { Need::Live };
            // A failure has ended the session, which ends this connection.
            let _ = session.record(&self.voice, need, body);
            return;
        }
        let event = self.voice.event(None, body);
        self.hub.publish(&event);
        if let Ok(line) = json_line(&event) {
            state.backlog.add(&line, matches!(event.body, Body::LoginAccepted(_)));
        }
    }

    /// Makes this one of the session's connections, and copies its events so far into the timeline.
    pub(super) fn attach(&self, session: &Arc<Session>) {
        let mut state = self.state.locked();
        if let Some(place) = state.place {
            self.hub.admission.protect(place);
        }
        if let Some(former) = state.session.replace(session.clone()) {
            former.leave(Reason::ClientClosed);
        }
        session.adopt(&state.backlog.take());
    }

    /// Returns when the connection must end whatever its session does.
    pub async fn dismissed(&self) -> Reason {
        tokio::select! {
            () = self.pushed_out.cancelled() => Reason::MaxConnections,
            () = self.hub.stopping.cancelled() => Reason::Shutdown,
        }
    }

    /// Records the end. Only the first call counts.
    pub fn close(&self, reason: Reason, detail: Option<String>) {
        if std::mem::replace(&mut self.state.locked().closed, true) {
            return;
        }
        self.emit(Body::ConnectionClosed { reason, duration_ms: self.opened.elapsed().as_millis() as u64, detail });
        self.hub.metrics.connections_open.dec();
        let mut state = self.state.locked();
        if let Some(place) = state.place.take() {
            self.hub.admission.release(place);
        }
        // It keeps the session, for what its channels still have to record.
        if let Some(session) = &state.session {
            session.leave(reason);
        }
    }
}

fn is_refused(hub: &Hub, source: IpAddr) -> bool {
    let is_spent = hub.allowance.is_spent(source, Time::now());
    hub.metrics.connections_ignored.with_label_values(&["over_allowance"]).inc_by(is_spent.into());
    is_spent
}

impl Backlog {
    fn add(&self, lines: &[u8], past_limit: bool) {
        let mut held = self.0.locked();
        if past_limit || held.len() + lines.len() <= BACKLOG_LIMIT {
            held.reserve_exact(lines.len());
            held.extend(lines);
        }
    }

    fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.locked())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close(Reason::ConnectionLost, None);
    }
}
