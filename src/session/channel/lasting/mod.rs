//! A shell that lasts from call to call, for a visitor who sends whole commands and gets whole answers.

mod plain;
mod script;
mod terminal;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

pub use plain::Output;
use terminal::Terminal;

use crate::event::Reason;
use crate::session::{Connection, Session};

/// The most calls that wait their turn.
const QUEUE: usize = 16;

pub struct Call {
    pub connection: Arc<Connection>,
    /// A command or, while one waits for input, its next line.
    pub text: String,
    pub timeout: Duration,
    pub cancelled: CancellationToken,
}

pub struct Reply {
    /// All that the terminal has shown since the last reply.
    pub output: Output,
    pub end: End,
}

/// Why a call returned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Exited(u8),
    /// The command runs on, and the next call feeds it.
    AwaitsInput,
    /// `with_shell`: the command could not be stopped any other way, so the next call starts a new shell.
    TimedOut {
        with_shell: bool,
    },
    Cancelled,
    ShellExited,
    /// Nothing was run.
    Refused,
    SessionEnded,
}

impl From<End> for Reply {
    fn from(end: End) -> Self {
        Self { output: Output::default(), end }
    }
}

/// Runs calls one at a time, in the order in which they came. It claims the pod at the first that runs anything.
#[derive(Clone)]
pub struct LastingShell {
    calls: mpsc::Sender<(Call, oneshot::Sender<Reply>)>,
}

impl LastingShell {
    pub fn new(session: &Arc<Session>) -> Self {
        let (calls, queued) = mpsc::channel(QUEUE);
        session.programs.spawn(run(session.clone(), queued));
        Self { calls }
    }

    /// Takes its place in the queue at once, not when the future is first polled.
    pub fn call(&self, call: Call) -> impl Future<Output = Reply> + use<> {
        let (reply, replied) = oneshot::channel();
        let is_full = matches!(self.calls.try_send((call, reply)), Err(mpsc::error::TrySendError::Full(_)));
        async move { replied.await.unwrap_or_else(|_| if is_full { End::Refused } else { End::SessionEnded }.into()) }
    }
}

async fn run(session: Arc<Session>, mut calls: mpsc::Receiver<(Call, oneshot::Sender<Reply>)>) {
    let mut terminal: Option<Terminal> = None;
    let serving = async {
        loop {
            let next = match &mut terminal {
                Some(terminal) => terminal.during(calls.recv()).await?,
                None => calls.recv().await,
            };
            let Some((call, reply)) = next else { return Ok::<_, Reason>(()) };
            let answer = tokio::select! {
                answer = serve(&session, &mut terminal, &call) => answer?,
                never = keep_awake(&session) => never,
            };
            session.touch();
            let _ = reply.send(answer);
        }
    };
    tokio::select! {
        biased;
        _ = serving => {}
        _ = session.ended() => {}
    }
}

async fn serve(session: &Arc<Session>, slot: &mut Option<Terminal>, call: &Call) -> Result<Reply, Reason> {
    if session.is_ending() {
        return Ok(End::SessionEnded.into());
    } else if call.cancelled.is_cancelled() {
        return Ok(End::Cancelled.into());
    }
    let terminal = match slot.take().filter(|terminal| !terminal.is_over()) {
        Some(terminal) => slot.insert(terminal),
        None if call.text.trim().is_empty() => return Ok(End::Exited(0).into()),
        None => match call.cancelled.run_until_cancelled(session.shell()).await.unwrap_or(Err(Reason::ClientClosed)) {
            Ok(shell) => slot.insert(Terminal::open(session, &call.connection, shell)?),
            Err(reason) => {
                session.refused(&call.connection, reason, Some(call.text.as_bytes()));
                return Ok(End::Refused.into());
            }
        },
    };
    let end = terminal.call(call).await?;
    Ok(Reply { output: terminal.take_output(), end })
}

/// A session is not idle while a call runs.
async fn keep_awake(session: &Session) -> Reply {
    loop {
        session.touch();
        sleep(*session.hub.config.spec.limits.idle_timeout / 2).await;
    }
}
