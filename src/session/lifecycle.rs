//! A session from its opening to its seal: who is in it, when it gets its pod, and why it ends.

use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connection::Voice;
use super::hub::random_id;
use super::record::{Need, Recorder};
use super::{Connection, Hub, Link, Sandbox, witness};
use crate::Locked;
use crate::event::{Body, Origin, Reason, Text, Time, source_of};
use crate::evidence::format::{FORMAT, Metadata};
use crate::evidence::writer::SessionWriter;
use crate::wire::{Answer, Channel, Host, Order, Question};

/// How long the seal waits for connections and programs to record their own ends.
const LAST_WORDS: Duration = Duration::from_secs(3);

/// What keeps a session open, besides its timeouts.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    /// A connection, or the `rejoinWindow` after the last one.
    WhileConnected,
    /// Nothing: connections come and go.
    UntilIdle,
}

/// A session's pod, ready to run programs.
#[derive(Clone)]
pub struct Shell {
    pub link: Link,
    pub host: Host,
    /// Where programs start.
    pub home: Text,
}

pub struct Session {
    pub(super) hub: Arc<Hub>,
    pub(super) recorder: Mutex<Recorder>,
    /// Running programs register here, so that their ends are recorded before the seal.
    pub programs: TaskTracker,
    /// What those programs count for.
    pub(super) load: AtomicUsize,
    /// Their input that waits on disk.
    pub(super) spooled: AtomicU64,
    pub(super) input_taken: Notify,
    /// A connection or a program has gone.
    pub(super) company_changed: Notify,
    id: String,
    first: Origin,
    username: String,
    keep: Keep,
    state: Mutex<State>,
    ended: CancellationToken,
    claimed: tokio::sync::Mutex<Option<Claimed>>,
    last_channel: AtomicU32,
}

struct State {
    /// The latest connection's, for what happens in the box.
    voice: Arc<Voice>,
    connections: usize,
    /// When and why the last connection left.
    left: Option<(Instant, Reason)>,
    active: Instant,
    end: Option<Reason>,
}

struct Claimed {
    link: Link,
    host: Host,
    home: Option<Text>,
    witness: JoinHandle<()>,
}

impl Hub {
    /// Joins the session of the same source and user, if `rejoinWindow` keeps one open.
    pub fn rejoin(&self, connection: &Connection, username: &str) -> Option<Arc<Session>> {
        if self.config.spec.limits.rejoin_window.is_zero() {
            return None;
        }
        let theirs = |session: &&Arc<Session>| {
            session.keep == Keep::WhileConnected
                && session.first.src_ip == connection.origin().src_ip
                && session.username == username
        };
        let candidates: Vec<_> = self.sessions.locked().values().filter(theirs).cloned().collect();
        candidates.into_iter().find(|session| session.enter(connection))
    }

    /// Makes the session's directory. The caller records what led to it, then calls [`Session::begin`].
    pub fn reserve(
        self: &Arc<Self>,
        connection: &Connection,
        username: &str,
        keep: Keep,
    ) -> Result<Arc<Session>, Reason> {
        let origin = connection.origin();
        let mut sessions = self.sessions.locked();
        let from_source = |session: &&Arc<Session>| source_of(session.first.src_ip) == source_of(origin.src_ip);
        let held = sessions.values().filter(from_source).filter(|session| !session.is_ending()).count();
        if self.stopping.is_cancelled() {
            return Err(Reason::Shutdown);
        } else if connection.is_ignored() || self.store.failure().is_some() {
            return Err(Reason::NotRecording);
        } else if held >= self.config.spec.limits.max_sessions_per_source as usize {
            return Err(Reason::MaxSessionsPerSource);
        } else if sessions.len() >= 2 * self.config.spec.limits.max_connections as usize {
            // Only sessions that outlast their connections can come to this.
            return Err(Reason::MaxConnections);
        }
        let metadata = Metadata {
            format: FORMAT,
            session: random_id(8),
            origin: origin.clone(),
            username: username.into(),
            client_version: None,
            hassh: None,
            started: Time::now(),
            ended: None,
            end_reason: None,
            pod: None,
            image: None,
            image_digest: None,
            counts: Default::default(),
            indicators: Default::default(),
        };
        let writer = SessionWriter::create(self.store.clone(), &metadata).map_err(|_| Reason::NotRecording)?;
        let session = Session::new(self, connection.voice.clone(), Recorder::new(self, writer, metadata), keep);
        session.enter(connection);
        sessions.insert(session.id.clone(), session.clone());
        self.metrics.sessions_open.inc();
        self.tasks.spawn(session.clone().live());
        Ok(session)
    }
}

impl Session {
    pub(super) fn new(hub: &Arc<Hub>, voice: Arc<Voice>, recorder: Recorder, keep: Keep) -> Arc<Self> {
        let Metadata { session, origin, username, .. } = recorder.tally.metadata.clone();
        Arc::new(Self {
            hub: hub.clone(),
            recorder: Mutex::new(recorder),
            programs: TaskTracker::new(),
            load: AtomicUsize::default(),
            spooled: AtomicU64::default(),
            input_taken: Notify::new(),
            id: session,
            first: origin,
            username,
            keep,
            state: Mutex::new(State { voice, connections: 0, left: None, active: Instant::now(), end: None }),
            company_changed: Notify::new(),
            ended: CancellationToken::new(),
            claimed: Default::default(),
            last_channel: AtomicU32::default(),
        })
    }

    /// Follows [`Hub::reserve`], [`Hub::rejoin`] or [`Session::enter`]: from here on the connection's events are
    /// the session's.
    pub fn begin(self: &Arc<Self>, connection: &Connection) {
        connection.attach(self);
        if connection.origin().connection == self.first.connection && self.recorder.locked().tally.is_new() {
            connection.emit(Body::SessionOpened { username: Some(self.username.clone()) });
        } else {
            connection.emit(Body::SessionJoined {});
        }
    }

    /// Counts a connection in, unless the session has ended. [`Session::begin`] must follow.
    pub fn enter(&self, connection: &Connection) -> bool {
        let mut state = self.state.locked();
        if state.end.is_none() {
            state.connections += 1;
            (state.left, state.voice) = (None, connection.voice.clone());
            if self.keep == Keep::WhileConnected {
                state.active = Instant::now();
            }
        }
        state.end.is_none()
    }

    pub(super) fn leave(&self, reason: Reason) {
        let mut state = self.state.locked();
        state.connections -= 1;
        if state.connections == 0 && self.keep == Keep::WhileConnected {
            state.left = Some((Instant::now(), reason));
            if self.afterlife().is_zero() {
                state.end.get_or_insert(reason);
                self.ended.cancel();
            }
        }
        self.company_changed.notify_one();
    }

    /// How long the session outlasts its last connection. Programs end by themselves soon after they are hung up.
    fn afterlife(&self) -> Duration {
        let programs = if self.load.load(Ordering::Relaxed) > 0 { LAST_WORDS } else { Duration::ZERO };
        programs.max(*self.hub.config.spec.limits.rejoin_window)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn hub(&self) -> &Arc<Hub> {
        &self.hub
    }

    pub(super) fn voice(&self) -> Arc<Voice> {
        self.state.locked().voice.clone()
    }

    pub fn next_channel(&self) -> Channel {
        self.last_channel.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Restarts `idleTimeout`.
    pub fn touch(&self) {
        self.state.locked().active = Instant::now();
    }

    /// The first reason stands.
    pub fn end(&self, reason: Reason) {
        self.state.locked().end.get_or_insert(reason);
        self.ended.cancel();
    }

    /// Replaces a reason that was only the first sign of what happened.
    pub(super) fn refine_end(&self, first_sign: Reason, cause: Reason) {
        self.state.locked().end.iter_mut().filter(|end| **end == first_sign).for_each(|end| *end = cause);
    }

    pub fn is_ending(&self) -> bool {
        self.ended.is_cancelled()
    }

    pub async fn ended(&self) -> Reason {
        self.ended.cancelled().await;
        self.state.locked().end.unwrap_or(Reason::Shutdown)
    }

    /// The session's pod, claimed at the first call. The caller records a refusal, with [`Session::refused`].
    pub async fn shell(self: &Arc<Self>) -> Result<Shell, Reason> {
        let claiming = async {
            let mut slot = self.claimed.lock().await;
            let claimed = match &mut *slot {
                Some(claimed) => claimed,
                none => {
                    let asked = Instant::now();
                    none.insert(self.take(self.hub.sandboxes.claim().await?, asked.elapsed())?)
                }
            };
            let home = match &mut claimed.home {
                Some(home) => home,
                none => match claimed.link.ask(Question::Home).await {
                    Some(Answer::Path(home)) => none.insert(home.into()),
                    _ => return Err(Reason::StreamLost),
                },
            };
            Ok(Shell { link: claimed.link.clone(), host: claimed.host.clone(), home: home.clone() })
        };
        tokio::select! {
            biased;
            reason = self.ended() => Err(reason),
            shell = claiming => shell,
        }
    }

    /// Records that `command`, or a shell, was not run.
    pub fn refused(&self, connection: &Connection, reason: Reason, command: Option<&[u8]>) {
        let command = command.map(|command| String::from_utf8_lossy(command).into_owned());
        let _ = self.record(&connection.voice, Need::Live, Body::SandboxRefused { reason, command });
    }

    fn take(self: &Arc<Self>, sandbox: Sandbox, waited: Duration) -> Result<Claimed, Reason> {
        let Sandbox { pod, attachment, host } = sandbox;
        self.hub.metrics.sandbox_wait.observe(waited.as_secs_f64());
        let identity = pod.identity();
        let event = Body::SandboxClaimed { pod: identity.name.clone(), duration_ms: waited.as_millis() as u64 };
        self.record(&self.voice(), Need::Live, event)?;
        self.note_pod(identity)?;
        let link = attachment.link.clone();
        link.send(Order::Claim { session: self.id.clone(), user: self.username.clone().into() });
        let witness = tokio::spawn(witness::follow(self.clone(), pod, attachment));
        Ok(Claimed { link, host, home: None, witness })
    }

    async fn live(self: Arc<Self>) {
        let started = Instant::now();
        while let Some(deadline) = self.enforce_deadlines(started) {
            tokio::select! {
                () = self.ended.cancelled() => {}
                () = self.company_changed.notified() => {}
                () = sleep_until(deadline) => {}
            }
        }
        self.programs.close();
        let last_words = async {
            self.programs.wait().await;
            while self.keep == Keep::WhileConnected && self.state.locked().connections > 0 {
                self.company_changed.notified().await;
            }
        };
        let _ = timeout(LAST_WORDS, last_words).await;
        if let Some(claimed) = self.claimed.lock().await.take()
            && let Err(error) = claimed.witness.await
        {
            self.gap(Reason::NotCollected, error.to_string());
        }
        self.seal().await;
    }

    /// Ends the session if a deadline has passed, or else returns the next one.
    fn enforce_deadlines(&self, started: Instant) -> Option<Instant> {
        let limits = &self.hub.config.spec.limits;
        let mut state = self.state.locked();
        let waiting = match state.left {
            Some((left, reason)) => (left + self.afterlife(), reason),
            None => (state.active + *limits.idle_timeout, Reason::IdleTimeout),
        };
        let whole = (started + *limits.session_timeout, Reason::SessionTimeout);
        let (deadline, reason) = std::cmp::min_by_key(whole, waiting, |(deadline, _)| *deadline);
        if deadline <= Instant::now() {
            state.end.get_or_insert(reason);
            self.ended.cancel();
        }
        state.end.is_none().then_some(deadline)
    }
}
