//! Drives one lasting shell: types each call to it, waits for the command, and stops one that takes too long.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::call::{Call, End};
use super::plain::Output;
use super::script;
use super::tap::{Phase, ShellTap};
use crate::event::Reason;
use crate::ingress::connection::Connection;
use crate::off_worker_if_large;
use crate::recorder::command::Command;
use crate::recorder::taps::hook::Hook;
use crate::sandbox::link::Link;
use crate::session::channel::Controls;
use crate::session::channel::pump::{self, Activity, Job, Sink};
use crate::session::lifecycle::{Session, Shell};
use crate::wire::{self, Answer, Channel, Exit, Order, Program, Question, Size, Spawn, Stream};

const TERM: &str = "dumb";
const SIZE: Size = Size { columns: 120, rows: 40 };
/// `ECHO`, as RFC 4254 numbers it.
const NO_ECHO: (u8, u32) = (53, 0);
/// How long the shell may take to start a command that it was given.
const START_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a command may take to stop, before its shell is killed as well.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// The shortest and longest pauses between looks at whether the terminal is being read.
const LOOK_SOON: Duration = Duration::from_millis(25);
const LOOK_LATE: Duration = Duration::from_millis(200);

/// Dropping it hangs the shell up.
pub(super) struct Terminal {
    session: Arc<Session>,
    link: Link,
    channel: Channel,
    nonce: String,
    controls: Controls,
    tap: ShellTap,
    phase: watch::Receiver<Phase>,
}

/// The tap keeps the output for the call's reply.
struct NoSink;

impl Sink for NoSink {
    async fn send(&self, _: Stream, _: Bytes) {}
    async fn finish(&self, _: Option<Exit>) {}
}

impl Terminal {
    pub async fn open(session: &Arc<Session>, connection: &Connection) -> Result<Self, Reason> {
        let Shell { link, home, .. } = session.shell().await?;
        let (context, hook) = (session.new_channel(connection), Hook::new());
        let (channel, nonce) = (context.channel, hook.nonce().to_owned());
        let tap = ShellTap::new(context.clone(), hook, home);
        let spawn = Spawn {
            channel,
            program: Program::Login,
            env: vec![("PAGER".into(), "cat".into())],
            terminal: Some(wire::Terminal { term: TERM.into(), size: SIZE, modes: vec![NO_ECHO] }),
            preamble: None,
        };
        let phase = tap.state().phase.subscribe();
        let job = Job { context, spawn, tap: Box::new(tap.clone()), shows_motd: false, activity: Activity::Calls };
        let controls = pump::start(session, job, NoSink);
        controls.put(script::setup(&nonce).as_bytes());
        let terminal = Self { session: session.clone(), link, channel, nonce, controls, tap, phase };
        terminal.while_in(Phase::Opening, std::future::pending::<()>()).await;
        if terminal.is_over() { Err(session.recorder.end.reason().unwrap_or(Reason::Limit)) } else { Ok(terminal) }
    }

    fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    pub fn is_over(&self) -> bool {
        self.phase() == Phase::Over
    }

    pub fn take_output(&self) -> Output {
        let mut plain = std::mem::take(&mut self.tap.state().plain);
        off_worker_if_large(plain.size(), || plain.take())
    }

    pub async fn call(&self, call: &Call, command: Option<Command>) -> Result<End, Reason> {
        if let Some(end) = off_worker_if_large(call.text.len(), || self.type_in(call, command))? {
            return Ok(end);
        }
        self.while_in(Phase::Typed, sleep(START_TIMEOUT)).await;
        if self.phase() == Phase::Typed {
            self.tap.state().timed_out = true;
            return self.kill_shell().await.map(|()| End::TimedOut { with_shell: true });
        }
        let interruption = async {
            tokio::select! {
                () = is_read(self.link.clone(), self.channel) => End::AwaitsInput,
                () = sleep(call.timeout) => End::TimedOut { with_shell: false },
                () = call.cancelled.cancelled() => End::Cancelled,
            }
        };
        Ok(match self.while_in(Phase::Running, interruption).await {
            _ if self.is_over() => End::ShellExited,
            _ if self.phase() == Phase::Idle => End::Exited(self.tap.state().status),
            Some(End::AwaitsInput) => End::AwaitsInput,
            Some(End::Cancelled) => self.stop().await.map(|()| End::Cancelled)?,
            _ => {
                self.tap.state().timed_out = true;
                self.stop().await?;
                End::TimedOut { with_shell: self.is_over() }
            }
        })
    }

    /// Gives the call to the shell, or to the program that runs. `Some` if there is nothing to wait for.
    fn type_in(&self, call: &Call, command: Option<Command>) -> Result<Option<End>, Reason> {
        let (mut state, text) = (self.tap.state(), call.text.as_str());
        let keys = match self.phase() {
            Phase::Over => return Ok(Some(End::ShellExited)),
            Phase::Running => {
                let keys = if call.is_key() || text.ends_with('\n') { text.into() } else { format!("{text}\n") };
                state.feed(command, &keys)?;
                keys
            }
            _ if call.is_blank() => return Ok(Some(End::Exited(0))),
            _ => {
                let receive = || self.session.recorder.receive(&call.connection.source, text.into());
                state.start(command.unwrap_or_else(receive), text)?;
                script::run(&self.nonce, text, state.status)
            }
        };
        self.controls.put(keys.as_bytes());
        Ok(None)
    }

    /// Kills the foreground job, and has the shell give up the rest of the command.
    async fn stop(&self) -> Result<(), Reason> {
        self.controls.discard_input();
        let (link, channel) = (&self.link, self.channel);
        let mut may_be_nested = self.tap.state().was_fed();
        let stopping = async {
            loop {
                // The shell itself is told first, or it would go on to the next job of a list or a loop. But a fed
                // line may be a job of another shell, and nothing to this one.
                let is_gentle = std::mem::take(&mut may_be_nested);
                if !is_gentle {
                    link.send(Order::Signal { channel, name: "INT".into() });
                }
                link.ask(Question::KillForeground { channel }).await;
                // The next round would kill that other shell, if it were still on its way to the prompt.
                let wait = if is_gentle { STOP_TIMEOUT / 2 } else { LOOK_LATE * 2 };
                if timeout(wait, is_read(link.clone(), channel)).await.is_ok() {
                    break;
                }
            }
        };
        let has_stopped = timeout(STOP_TIMEOUT, stopping).await.is_ok();
        self.controls.flush().await;
        if !has_stopped && self.phase() == Phase::Running {
            self.kill_shell().await?;
        }
        // What still runs is a shell or the like that the visitor started, back at its own prompt.
        let mut state = self.tap.state();
        state.end_fed(None);
        state.timed_out = false;
        Ok(())
    }

    async fn kill_shell(&self) -> Result<(), Reason> {
        self.link.send(Order::Kill { channel: self.channel });
        if timeout(STOP_TIMEOUT, self.phase.clone().wait_for(|phase| *phase == Phase::Over)).await.is_err() {
            self.session.end(Reason::SandboxDied);
            return Err(Reason::SandboxDied);
        }
        Ok(())
    }

    /// Waits until the shell has left `phase` or, giving `Some`, until `event` has come and the output before it is seen.
    async fn while_in<T>(&self, phase: Phase, event: impl Future<Output = T>) -> Option<T> {
        let mut phases = self.phase.clone();
        let outcome = tokio::select! {
            biased;
            _ = phases.wait_for(|now| *now != phase) => return None,
            outcome = event => outcome,
        };
        self.controls.flush().await;
        Some(outcome)
    }
}

/// Returns once the terminal's foreground job waits for input, and still does a moment later.
async fn is_read(link: Link, channel: Channel) {
    let (mut pause, mut was_read) = (LOOK_SOON, false);
    loop {
        sleep(pause).await;
        let answer = link.ask(Question::Foreground { channel }).await;
        let is_read = matches!(answer, Some(Answer::Foreground { awaits_input: true, .. }));
        if is_read && was_read {
            return;
        }
        (pause, was_read) = (if is_read { LOOK_SOON } else { LOOK_LATE.min(pause * 2) }, is_read);
    }
}
