//! Connections and sessions, for a protocol outside this crate.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tokio::net::TcpListener;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::Locked;
use crate::event::{Body, Origin, Protocol, Reason, Text};
use crate::evidence::format::FrameKind;
use crate::ingress::accept::Socket;
use crate::ingress::connection::{self, Backlog};
use crate::recorder::budget::Budget;
use crate::recorder::command::{Command, Known};
use crate::sandbox::pod::Pod;
use crate::session::hub::Hub;
use crate::session::lifecycle::{self, Keep, Membership, Shell};
use crate::wire::Channel;

/// Runs until the hub stops. `serve` must end its connection with [`Connection::close`].
pub async fn accept<F: Future<Output = ()> + Send + 'static>(
    hub: Arc<Hub>,
    listener: TcpListener,
    protocol: Protocol,
    serve: impl Fn(Arc<Connection>, Socket) -> F + Clone + Send + 'static,
) {
    let gate = hub.gate.clone();
    let serve = move |inner, socket| serve(Arc::new(Connection { hub: hub.clone(), inner }), socket);
    crate::ingress::accept::accept(gate, listener, protocol, None, serve).await;
}

/// Starts to seal, with `reason`, each unfinished session on the volume that this listener does not hold.
/// Their pods are collected if they are among `orphans`; the other orphans are dropped, which deletes them.
pub fn recover(hub: &Arc<Hub>, reason: Reason, orphans: HashMap<String, Box<dyn Pod>>) -> io::Result<()> {
    hub.registry.recover(reason, orphans)
}

pub struct Connection {
    hub: Arc<Hub>,
    pub(super) inner: Arc<connection::Connection>,
}

impl Connection {
    /// Opens the record of a client whose requests come through this relay. Its own port is not known.
    pub fn on_behalf_of(&self, client: IpAddr) -> Option<Arc<Self>> {
        Some(Arc::new(Self { hub: self.hub.clone(), inner: self.inner.on_behalf_of(client)? }))
    }

    pub fn hub(&self) -> &Arc<Hub> {
        &self.hub
    }

    pub fn origin(&self) -> &Origin {
        self.inner.origin()
    }

    pub fn opened(&self) -> Instant {
        self.inner.opened()
    }

    /// It comes from `ignoreSources`. Nothing of it is recorded, so it never gets a session.
    pub fn is_ignored(&self) -> bool {
        self.inner.is_ignored()
    }

    /// It comes from `mcp.trustedProxies`. It is not recorded itself: see [`Connection::on_behalf_of`].
    pub fn is_relay(&self) -> bool {
        self.inner.is_relay()
    }

    /// Whether its source has used up its day's part of the journal. What it asks for next is only counted.
    pub fn is_refused(&self) -> bool {
        self.inner.is_refused()
    }

    pub fn is_in(&self, session: &Arc<Session>) -> bool {
        self.inner.is_recorded_by(&session.inner.recorder)
    }

    /// Leaves its session, if it has one. Its events wait in `backlog` from here on, with those that are nobody's yet.
    pub fn turn_to(&self, backlog: Option<&Backlog>) {
        self.inner.turn_to(backlog);
    }

    /// Records an event: in the session's timeline too, at once or when the connection gets one.
    pub fn emit(&self, body: Body) {
        self.inner.emit(body);
    }

    /// Returns when the connection must end whatever its session does.
    pub async fn dismissed(&self) -> Reason {
        self.inner.dismissed().await
    }

    /// Records the end. Only the first call counts.
    pub fn close(&self, reason: Reason, detail: Option<String>) {
        self.inner.close(reason, detail);
    }
}

pub struct Session {
    /// Running programs register here, so that their ends are recorded before the seal.
    pub programs: TaskTracker,
    hub: Arc<Hub>,
    pub(super) inner: Arc<lifecycle::Session>,
    /// Of the connections that have entered and not yet begun, by id.
    entering: Mutex<HashMap<String, Membership>>,
}

impl Hub {
    /// Joins the session of the same source and user, if `rejoinWindow` keeps one open.
    pub fn rejoin(&self, connection: &Connection, username: &str) -> Option<Arc<Session>> {
        Some(Session::new(connection, self.registry.rejoin(&connection.inner, username)?))
    }

    /// Makes the session's directory. The caller records what led to it, then calls [`Session::begin`].
    pub fn reserve(
        self: &Arc<Self>,
        connection: &Connection,
        username: &str,
        keep: Keep,
    ) -> Result<Arc<Session>, Reason> {
        Ok(Session::new(connection, self.registry.open(&connection.inner, username, keep)?))
    }
}

impl Session {
    fn new(connection: &Connection, membership: Membership) -> Arc<Self> {
        let inner = membership.session().clone();
        let entering = Mutex::new(HashMap::from([(connection.origin().connection.clone(), membership)]));
        let session = Arc::new(Self { programs: inner.tasks.clone(), hub: connection.hub.clone(), inner, entering });
        // A caller may keep no more than a `Weak` of a session that is open.
        let kept = session.clone();
        tokio::spawn(async move { kept.ended().await });
        session
    }

    /// Follows [`Hub::reserve`], [`Hub::rejoin`] or [`Session::enter`]: from here on the connection's events are
    /// the session's.
    pub fn begin(self: &Arc<Self>, connection: &Connection) {
        let membership = self.entering.locked().remove(&connection.origin().connection);
        membership.map(|membership| membership.begin(&connection.inner));
    }

    /// Counts a connection in, unless the session has ended. [`Session::begin`] must follow.
    pub fn enter(&self, connection: &Connection) -> bool {
        let id = connection.origin().connection.clone();
        self.inner.enter().map(|membership| self.entering.locked().insert(id, membership)).is_some()
    }

    pub fn id(&self) -> &str {
        self.inner.recorder.id()
    }

    pub fn hub(&self) -> &Arc<Hub> {
        &self.hub
    }

    pub fn next_channel(&self) -> Channel {
        self.inner.next_channel()
    }

    /// Restarts `idleTimeout`.
    pub fn touch(&self) {
        self.inner.touch();
    }

    /// The first reason stands.
    pub fn end(&self, reason: Reason) {
        self.inner.end(reason);
    }

    pub fn is_ending(&self) -> bool {
        self.inner.is_ending()
    }

    pub async fn ended(&self) -> Reason {
        self.inner.ended().await
    }

    /// The session's pod, claimed at the first call. The caller records a refusal, with [`Session::refused`].
    pub async fn shell(self: &Arc<Self>) -> Result<Shell, Reason> {
        self.inner.shell().await
    }

    /// Records that `command`, or a shell, was not run.
    pub fn refused(&self, connection: &Connection, reason: Reason, command: Option<&[u8]>) {
        let command = command.map(|command| String::from_utf8_lossy(command).into_owned());
        let _ = self.inner.recorder.record(
            &connection.inner.source,
            Budget::Live,
            Body::SandboxRefused { reason, command },
        );
    }

    /// Records that a command starts. It must not be run if this fails.
    pub fn command(
        self: &Arc<Self>,
        connection: &Connection,
        channel: Channel,
        command: Text,
        cwd: Text,
        inferred: bool,
    ) -> Result<Command, Reason> {
        let known = if inferred { Known::Inferred } else { Known::Reported };
        self.inner.recorder.command(&connection.inner.source, channel, command, cwd, known)
    }

    /// Adds to `recording.jsonl`. Bytes must be recorded before they are passed on.
    pub fn frame(&self, channel: Channel, command_id: Option<u64>, kind: FrameKind) -> Result<(), Reason> {
        self.inner.recorder.frame(channel, command_id, kind)
    }
}
