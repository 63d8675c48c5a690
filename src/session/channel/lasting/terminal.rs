//! One lasting shell on its terminal: types to it, records what comes back, and tells when a command is done.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::sleep;

use super::plain::{Output, Plain};
use super::{Call, End, script};
use crate::event::{Body, Reason, Text};
use crate::evidence::format::{Data, FrameKind};
use crate::session::channel::hook::{Hook, Mark, MarkKind, Piece};
use crate::session::record::Need;
use crate::session::transcript::Lines;
use crate::session::{Command, Connection, Link, Outcome, Process, Session, Shell};
use crate::wire::{self, Answer, Channel, Exit, Order, Program, Question, Size, Spawn, Stream, WINDOW};

const TERM: &str = "dumb";
const SIZE: Size = Size { columns: 120, rows: 40 };
/// `ECHO`, as RFC 4254 numbers it.
const NO_ECHO: (u8, u32) = (53, 0);
/// How long the shell may take to start a command that it was given.
const START_PATIENCE: Duration = Duration::from_secs(15);
/// How long a command may take to stop, before its shell is killed as well.
const STOP_PATIENCE: Duration = Duration::from_secs(5);
/// The shortest and longest pauses between looks at whether the terminal is being read.
const LOOK_SOON: Duration = Duration::from_millis(25);
const LOOK_LATE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// At its prompt.
    Idle,
    /// It has been given a command, and has not started it.
    Typed,
    Running,
    Over,
}

/// Dropping it hangs the shell up.
pub(super) struct Terminal {
    session: Arc<Session>,
    link: Link,
    channel: Channel,
    process: Process,
    hook: Hook,
    phase: Phase,
    has_prompted: bool,
    untyped: Bytes,
    running: Option<Command>,
    /// The last line that `running` was fed.
    fed: Option<Command>,
    timed_out: bool,
    status: u8,
    cwd: Text,
    plain: Plain,
    /// What background jobs print between commands.
    stray: Lines,
}

impl Terminal {
    pub fn open(session: &Arc<Session>, connection: &Connection, shell: Shell) -> Result<Self, Reason> {
        let (channel, hook, Size { columns, rows }) = (session.next_channel(), Hook::new(), SIZE);
        let open = FrameKind::Open {
            program: "shell".into(),
            term: Some(TERM.into()),
            columns: Some(columns),
            rows: Some(rows),
        };
        session.frame(channel, None, open)?;
        session.record(
            &connection.voice,
            Need::Live,
            Body::TerminalOpened { channel, term: TERM.into(), columns, rows },
        )?;
        let terminal = Some(wire::Terminal { term: TERM.into(), size: SIZE, modes: vec![NO_ECHO] });
        let env = vec![("PAGER".into(), "cat".into())];
        Ok(Self {
            session: session.clone(),
            process: shell.link.spawn(Spawn { channel, program: Program::Login, env, terminal, preamble: None }),
            link: shell.link,
            channel,
            untyped: script::setup(hook.nonce()).into(),
            hook,
            phase: Phase::Idle,
            has_prompted: false,
            running: None,
            fed: None,
            timed_out: false,
            status: 0,
            cwd: shell.home,
            plain: Plain::default(),
            stray: Lines::default(),
        })
    }

    pub fn is_over(&self) -> bool {
        self.phase == Phase::Over
    }

    pub fn take_output(&mut self) -> Output {
        self.plain.take()
    }

    pub async fn call(&mut self, call: &Call) -> Result<End, Reason> {
        if self.phase == Phase::Running {
            self.feed(call)?;
        } else if call.text.trim().is_empty() {
            return Ok(End::Exited(0));
        } else {
            self.start(call)?;
            self.while_in(Phase::Typed, sleep(START_PATIENCE)).await?;
            if self.phase == Phase::Typed {
                self.timed_out = true;
                return self.kill_shell().await.map(|()| End::TimedOut { with_shell: true });
            }
        }
        let reading = is_read(self.link.clone(), self.channel);
        let interruption = async {
            tokio::select! {
                () = reading => End::AwaitsInput,
                () = sleep(call.timeout) => End::TimedOut { with_shell: false },
                () = call.cancelled.cancelled() => End::Cancelled,
            }
        };
        Ok(match self.while_in(Phase::Running, interruption).await? {
            _ if self.is_over() => End::ShellExited,
            _ if self.phase == Phase::Idle => End::Exited(self.status),
            Some(End::AwaitsInput) => End::AwaitsInput,
            Some(End::Cancelled) => self.stop().await.map(|()| End::Cancelled)?,
            _ => {
                self.timed_out = true;
                self.stop().await?;
                End::TimedOut { with_shell: self.is_over() }
            }
        })
    }

    fn start(&mut self, call: &Call) -> Result<(), Reason> {
        self.flush_stray()?;
        let (text, cwd) = (call.text.as_str().into(), self.cwd.clone());
        self.running = Some(self.session.command(&call.connection, self.channel, text, cwd, false)?);
        self.frame(FrameKind::Stdin(Data::new(format!("{}\n", call.text).as_bytes())))?;
        self.type_in(&script::run(self.hook.nonce(), &call.text, self.status));
        self.phase = Phase::Typed;
        Ok(())
    }

    /// The program may be a shell or an interpreter, so the line counts as a command too.
    fn feed(&mut self, call: &Call) -> Result<(), Reason> {
        let is_key = matches!(call.text.as_bytes(), [byte] if byte.is_ascii_control());
        let keys = if is_key || call.text.ends_with('\n') { call.text.clone() } else { format!("{}\n", call.text) };
        self.end_fed(None);
        if !is_key && !call.text.trim().is_empty() {
            let text = call.text.as_str().into();
            self.fed = Some(self.session.command(&call.connection, self.channel, text, Text::default(), true)?);
        }
        self.frame(FrameKind::Stdin(Data::new(keys.as_bytes())))?;
        self.type_in(&keys);
        Ok(())
    }

    fn type_in(&mut self, keys: &str) {
        self.untyped = [&self.untyped, keys.as_bytes()].concat().into();
    }

    /// Kills the foreground job, and has the shell give up the rest of the command.
    async fn stop(&mut self) -> Result<(), Reason> {
        self.untyped.clear();
        let (link, channel) = (self.link.clone(), self.channel);
        let mut may_be_nested = self.fed.is_some();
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
                let patience = if is_gentle { STOP_PATIENCE / 2 } else { LOOK_LATE * 2 };
                if tokio::time::timeout(patience, is_read(link.clone(), channel)).await.is_ok() {
                    break;
                }
            }
        };
        if self.during(tokio::time::timeout(STOP_PATIENCE, stopping)).await?.is_err() && self.phase == Phase::Running {
            self.kill_shell().await?;
        }
        // What still runs is a shell or the like that the visitor started, back at its own prompt.
        self.end_fed(None);
        self.timed_out = false;
        Ok(())
    }

    async fn kill_shell(&mut self) -> Result<(), Reason> {
        self.link.send(Order::Kill { channel: self.channel });
        if self.while_in(self.phase, sleep(STOP_PATIENCE)).await?.is_some() {
            self.session.end(Reason::SandboxDied);
            return Err(Reason::SandboxDied);
        }
        self.phase = Phase::Over;
        Ok(())
    }

    /// Keeps the terminal going until `event` has come.
    pub async fn during<T>(&mut self, event: impl Future<Output = T>) -> Result<T, Reason> {
        let mut event = std::pin::pin!(event);
        while !self.is_over() {
            if let Some(outcome) = self.while_in(self.phase, &mut event).await? {
                return Ok(outcome);
            }
        }
        Ok(event.await)
    }

    /// Keeps the terminal going until `event` has come or, giving `None`, it has left `phase`.
    async fn while_in<T>(&mut self, phase: Phase, event: impl Future<Output = T>) -> Result<Option<T>, Reason> {
        let mut event = std::pin::pin!(event);
        self.pump()?;
        while self.phase == phase {
            tokio::select! {
                biased;
                outcome = &mut event => return self.pump().map(|()| Some(outcome)),
                () = self.process.changed() => tokio::task::yield_now().await,
            }
            self.pump()?;
        }
        Ok(None)
    }

    /// Moves all that was there at its start, and not so much more that an endless writer keeps it.
    fn pump(&mut self) -> Result<(), Reason> {
        while let length @ 1.. = self.process.room().min(self.untyped.len()) {
            self.process.write(self.untyped.split_to(length));
        }
        let mut taken = 0;
        while taken < WINDOW as usize
            && let Some((_, data)) = self.process.take_output()
        {
            taken += data.len();
            self.hook.feed(&data);
            while let Some(piece) = self.hook.next() {
                match piece {
                    Piece::Output(output) => self.show(&output)?,
                    Piece::Mark(mark) => self.mark(mark),
                }
            }
        }
        if self.process.is_over() && !self.is_over() {
            let rest = self.hook.release();
            self.show(&rest)?;
            self.end_command(self.process.exit());
            self.phase = Phase::Over;
        }
        Ok(())
    }

    fn show(&mut self, output: &[u8]) -> Result<(), Reason> {
        // Before the first mark there is only the login's own prompt.
        if output.is_empty() || !self.has_prompted {
            return Ok(());
        }
        self.frame(FrameKind::Stdout(Data::new(output)))?;
        // Until the command starts, it may be an echo of the words around it.
        if self.phase != Phase::Typed {
            self.plain.feed(output);
        }
        match (&mut self.running, &mut self.fed) {
            (Some(running), Some(fed)) => {
                running.count(Stream::Stdout, output.len());
                fed.output(Stream::Stdout, output)
            }
            (Some(running), None) => running.output(Stream::Stdout, output),
            _ => self.stray.feed(output).map_or(Ok(()), |lines| self.session.transcribe(None, "", &lines)),
        }
    }

    fn mark(&mut self, Mark { status, cwd, kind }: Mark) {
        self.has_prompted = true;
        // A mark without a status is the prompt's text, printed by `set` or the like.
        match (self.phase, kind, status) {
            (Phase::Typed, MarkKind::Command { .. }, _) => self.phase = Phase::Running,
            (Phase::Running, MarkKind::Prompt { .. }, Some(status)) => {
                self.end_command(Some(Exit::Code(status)));
                (self.phase, self.status, self.cwd) = (Phase::Idle, status, cwd.into());
            }
            _ => {}
        }
    }

    fn end_fed(&mut self, exit: Option<Exit>) {
        self.fed
            .take()
            .into_iter()
            .for_each(|fed| fed.finish(&Outcome { exit: exit.clone(), timed_out: self.timed_out }));
    }

    fn end_command(&mut self, exit: Option<Exit>) {
        self.end_fed(exit.clone());
        if let Some(running) = self.running.take() {
            running.finish(&Outcome { exit, timed_out: self.timed_out });
        }
    }

    fn flush_stray(&mut self) -> Result<(), Reason> {
        self.stray.rest().map_or(Ok(()), |rest| self.session.transcribe(None, "", &rest))
    }

    fn frame(&self, kind: FrameKind) -> Result<(), Reason> {
        self.session.frame(self.channel, self.fed.as_ref().or(self.running.as_ref()).map(Command::id), kind)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.flush_stray();
        self.end_command(None);
        let _ = self.frame(FrameKind::Close);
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
