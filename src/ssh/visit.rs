//! What is known of one SSH connection, from its first byte to the reason for its end.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use russh::server::Config;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::config::{MAX_ATTEMPTS, is_costly, methods};
use super::opening::{self, Opening};
use crate::Locked;
use crate::auth::logins::Logins;
use crate::event::{Body, Client, Login, Reason, Text, for_terminal};
use crate::ingress::connection::Connection;
use crate::session::lifecycle::Session;
use crate::session::registry::Registry;

/// After a refused login paramiko asks for the login service again, russh says nothing, and both would wait for
/// ever. The request is encrypted, so it shows only as bytes that get no answer. Any other client is given longer,
/// since its bytes may be a keepalive while someone types.
const PARAMIKO_TIMEOUT: Duration = Duration::from_millis(500);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);
/// How much of what is not SSH is kept.
const GARBAGE_KEPT: usize = 256;

/// What all of the SSH port's connections are given.
pub(super) struct Server {
    pub config: Arc<Config>,
    pub login_timeout: Duration,
    pub logins: Arc<Logins>,
    pub registry: Arc<Registry>,
}

pub(super) struct Visit {
    pub server: Arc<Server>,
    pub connection: Arc<Connection>,
    session: OnceLock<Arc<Session>>,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// The client's first bytes, until they are understood.
    opening: Option<Vec<u8>>,
    client_version: String,
    is_costly: bool,
    refusals: usize,
    /// Keys that would have done, and that the client only asked about.
    offers: usize,
    /// When bytes last came that neither an answer nor a login attempt has followed.
    unanswered: Option<Instant>,
}

impl Visit {
    pub fn new(server: Arc<Server>, connection: Arc<Connection>) -> Arc<Self> {
        let state = Mutex::new(State { opening: Some(Vec::new()), ..State::default() });
        Arc::new(Self { server, connection, session: OnceLock::new(), state, changed: Notify::new() })
    }

    /// Whether a key exchange that takes milliseconds or more may be under way.
    pub fn has_costly_handshake(&self) -> bool {
        self.session().is_none() && self.state.locked().is_costly
    }

    pub fn methods(&self) -> russh::MethodSet {
        methods(&self.state.locked().client_version)
    }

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

    /// Returns whether one more key may be told that it would do. russh counts no such answer as an attempt.
    pub fn count_offer(&self) -> bool {
        let mut state = self.state.locked();
        state.offers += 1;
        state.offers <= MAX_ATTEMPTS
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
                (state.opening, state.client_version) = (None, client.version.lossy().into_owned());
                state.is_costly = client.offer.as_ref().is_some_and(|offer| is_costly(&self.server.config, offer));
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
    pub async fn overdue(&self) -> Reason {
        let login = (self.connection.opened() + self.server.login_timeout, Reason::LoginTimeout);
        loop {
            if let Some(session) = self.session() {
                return session.unattended().await;
            }
            let stuck = {
                let state = self.state.locked();
                let timeout =
                    if state.client_version.contains("paramiko") { PARAMIKO_TIMEOUT } else { SILENCE_TIMEOUT };
                state.unanswered.map(|since| (since + timeout, Reason::RepeatedServiceRequest))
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

    pub fn explain(&self, ending: Result<(), russh::Error>) -> (Reason, Option<String>) {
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

    pub fn close(&self, reason: Reason, mut detail: Option<String>) {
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
