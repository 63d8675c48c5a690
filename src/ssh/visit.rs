//! One SSH connection from its first byte to the reason for its end.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use russh::server::Config;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::config::MAX_ATTEMPTS;
use super::handler::Handler;
use super::opening::{self, Opening};
use super::tap::Tap;
use crate::Locked;
use crate::event::{Body, Client, Login, Reason, Text, for_terminal};
use crate::session::{Connection, Session, Socket};

/// After a refused login paramiko asks for the login service again, russh says nothing, and both would wait for
/// ever. The request is encrypted, so it shows only as bytes that get no answer. Any other client is given longer,
/// since its bytes may be a keepalive while someone types.
const PARAMIKO_PATIENCE: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(10);
/// How much of what is not SSH is kept.
const GARBAGE_KEPT: usize = 256;

pub(super) struct Visit {
    pub connection: Arc<Connection>,
    session: OnceLock<Arc<Session>>,
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    /// The client's first bytes, until they are understood.
    opening: Option<Vec<u8>>,
    is_paramiko: bool,
    refusals: usize,
    /// When bytes last came that neither an answer nor a login attempt has followed.
    unanswered: Option<Instant>,
}

pub(super) async fn serve(config: Arc<Config>, connection: Arc<Connection>, socket: Socket) {
    let state = Mutex::new(State { opening: Some(Vec::new()), is_paramiko: false, refusals: 0, unanswered: None });
    let visit = Arc::new(Visit { connection, session: OnceLock::new(), state, changed: Notify::new() });
    let speaking = async {
        let (tap, handler) = (Tap::new(socket, visit.clone()), Handler::new(visit.clone()));
        let (_, running) = Box::pin(russh::server::start_stream(config, tap, handler)).await?;
        Box::pin(running).await
    };
    let (reason, detail) = tokio::select! {
        biased;
        reason = visit.connection.dismissed() => (reason, None),
        reason = visit.overdue() => (reason, None),
        ending = speaking => visit.explain(ending),
    };
    visit.close(reason, detail);
}

impl Visit {
    pub fn session(&self) -> Option<&Arc<Session>> {
        self.session.get()
    }

    pub fn logged_in(&self, session: Arc<Session>) {
        let _ = self.session.set(session);
        self.changed.notify_one();
    }

    pub fn refused(&self, login: Login) {
        self.state.locked().refusals += 1;
        self.connection.emit(Body::LoginRefused(login));
    }

    /// Takes the bytes that russh is about to read.
    pub fn heard(&self, bytes: &[u8]) -> io::Result<()> {
        if self.session().is_some() {
            return Ok(());
        }
        let mut state = self.state.locked();
        if state.refusals > 0 {
            state.unanswered = Some(Instant::now());
            self.changed.notify_one();
        }
        let Some(first) = &mut state.opening else { return Ok(()) };
        first.extend_from_slice(bytes);
        match opening::parse(first) {
            Opening::Partial(_) => {}
            Opening::Garbage => return Err(io::Error::new(ErrorKind::InvalidData, "not SSH")),
            Opening::Identified(client) => {
                (state.opening, state.is_paramiko) = (None, client.version.lossy().contains("paramiko"));
                self.identified(client);
            }
        }
        Ok(())
    }

    /// What the client last sent is being dealt with.
    pub fn answered(&self) {
        self.state.locked().unanswered = None;
    }

    fn identified(&self, client: Client) {
        self.connection.emit(Body::ClientIdentified(Box::new(client)));
    }

    /// Returns when the login has taken too long, or the session has ended.
    async fn overdue(&self) -> Reason {
        let login =
            (self.connection.opened() + *self.connection.hub().config.spec.limits.login_timeout, Reason::LoginTimeout);
        loop {
            if let Some(session) = self.session() {
                return session.ended().await;
            }
            let stuck = {
                let state = self.state.locked();
                let patience = if state.is_paramiko { PARAMIKO_PATIENCE } else { PATIENCE };
                state.unanswered.map(|since| (since + patience, Reason::RepeatedServiceRequest))
            };
            let (deadline, reason) = stuck.filter(|(deadline, _)| *deadline < login.0).unwrap_or(login);
            if deadline <= Instant::now() {
                return reason;
            }
            tokio::select! {
                () = self.changed.notified() => {}
                () = sleep_until(deadline) => {}
            }
        }
    }

    fn explain(&self, ending: Result<(), russh::Error>) -> (Reason, Option<String>) {
        use russh::Error;
        use russh::keys::ssh_encoding::Error as Encoding;
        let reason = match &ending {
            _ if self.state.locked().refusals >= MAX_ATTEMPTS && self.session().is_none() => Reason::TooManyAttempts,
            Ok(()) | Err(Error::Disconnect) => Reason::ClientClosed,
            Err(Error::IO(error)) if error.kind() == ErrorKind::UnexpectedEof => Reason::ClientClosed,
            Err(Error::IO(error)) if error.kind() != ErrorKind::InvalidData => Reason::ConnectionLost,
            Err(Error::NoCommonAlgo { kind, .. }) => {
                return (Reason::NegotiationFailed, Some(format!("no common algorithm: {kind:?}")));
            }
            Err(Error::Utf8(_) | Error::SshEncoding(Encoding::CharacterEncoding)) => Reason::InvalidEncoding,
            Err(_) => Reason::ProtocolError,
        };
        let detail = ending.err().filter(|_| reason == Reason::ProtocolError);
        (reason, detail.map(|error| for_terminal(Text::clipped(error.to_string().as_bytes(), GARBAGE_KEPT).bytes())))
    }

    fn close(&self, reason: Reason, mut detail: Option<String>) {
        let first = self.state.locked().opening.take().unwrap_or_default();
        match opening::parse(&first) {
            Opening::Partial(Some(client)) | Opening::Identified(client) => self.identified(client),
            _ if first.is_empty() => {}
            _ => detail = Some(format!("began with: {}", for_terminal(Text::clipped(&first, GARBAGE_KEPT).bytes()))),
        }
        // russh ends such an attempt, or never lets it begin, before its user or password can be read.
        if matches!(reason, Reason::InvalidEncoding | Reason::RepeatedServiceRequest) && self.session().is_none() {
            self.refused(Login { method: "unknown".into(), reason: Some(reason), ..Login::default() });
        }
        self.connection.close(reason, detail);
    }
}
