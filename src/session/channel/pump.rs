//! Moves one channel's bytes between visitor and program, through its tap, and keeps `commandTimeout`.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use tokio::time::{Instant, sleep, sleep_until};

use super::hook::Hook;
use super::inbox::{Control, Inbox};
use super::piped::Piped;
use super::room::Room;
use super::scp::Scp;
use super::sftp::Sftp;
use super::tap::{Stage, Tap};
use super::terminal::TerminalTap;
use super::{Request, Sink, scp_stream};
use crate::event::{Body, Reason};
use crate::evidence::format::FrameKind;
use crate::session::{Connection, Outcome, Process, Session};
use crate::wire::{CHUNK, Exit, Order, Program, Size, Spawn, Stream};

/// What a host that is out of processes says, and the status that its SSH server gives.
const REFUSAL: &str = "sh: fork: Resource temporarily unavailable";
const REFUSAL_STATUS: u8 = 254;
/// Stands for the command where a shell without a terminal reads its commands from the input.
const LOGIN_SHELL: &str = "-sh";
/// A send that takes longer was held up by the visitor, and its time is not the command's.
const HELD_UP: Duration = Duration::from_millis(5);
/// How long output may wait to see whether it is the start of a mark.
const HOLD_LIMIT: Duration = Duration::from_millis(200);
/// After a kill, how long its last output may take: a process outside the group can hold the pipes open.
const AFTER_KILL: Duration = Duration::from_millis(500);
/// How long a program without a terminal goes on after its visitor has left. Scripts send a command and hang up
/// without waiting, and on a real host it would still run.
const LINGER: Duration = Duration::from_secs(1);

pub(super) async fn run(
    session: Arc<Session>,
    connection: Arc<Connection>,
    room: Option<Room>,
    request: Request,
    inbox: Arc<Inbox>,
    sink: impl Sink,
) {
    let in_terminal = request.terminal.is_some();
    let shell = tokio::select! {
        biased;
        () = std::future::ready(()), if room.is_none() => Err(Reason::Limit),
        shell = session.shell() => shell,
        () = abandoned(&inbox, !in_terminal) => Err(Reason::ClientClosed),
    };
    let exit = match shell {
        Ok(shell) => {
            let stage = Stage { channel: session.next_channel(), session: session.clone(), connection, shell };
            serve(stage, request, &inbox, &sink).await.ok().flatten()
        }
        Err(reason) => {
            let command = if let Program::Command(command) = &request.program { Some(&command[..]) } else { None };
            session.refused(&connection, reason, command);
            let (stream, end) = if in_terminal { (Stream::Stdout, "\r\n") } else { (Stream::Stderr, "\n") };
            inbox.hung_up.run_until_cancelled(sink.send(stream, format!("{REFUSAL}{end}").into())).await;
            Some(Exit::Code(REFUSAL_STATUS))
        }
    };
    inbox.seal();
    if !session.is_ending() {
        inbox.hung_up.run_until_cancelled(sink.finish(exit)).await;
    }
}

async fn abandoned(inbox: &Inbox, lingers: bool) {
    inbox.hung_up.cancelled().await;
    if lingers {
        sleep(LINGER).await;
    }
}

async fn serve(stage: Stage, request: Request, inbox: &Inbox, sink: &impl Sink) -> Result<Option<Exit>, Reason> {
    let Request { program, mut env, terminal } = request;
    let (hook, is_login) = (Hook::new(), program == Program::Login);
    let preamble = is_login.then(|| hook.preamble());
    let piped = terminal.is_none();
    let timed = piped && program != Program::Sftp;
    let mut tap = open(&stage, &program, terminal.as_ref(), hook).await?;
    let mut greeting = Bytes::new();
    if is_login {
        env.extend(Hook::environment(!piped));
        let lines: Vec<_> = stage.shell.host.motd.split(|byte| *byte == b'\n').collect();
        greeting = tap.output(Stream::Stdout, lines.join(if piped { &b"\n"[..] } else { b"\r\n" }).into())?;
    }
    let process = stage.shell.link.spawn(Spawn { channel: stage.channel, program, env, terminal, preamble });
    let limit = timed.then_some(*stage.session.hub.config.spec.limits.command_timeout);
    let mut pump = Pump { stage, tap, process, inbox, limit, since: Instant::now(), killed: None, input_ended: false };
    tokio::select! {
        biased;
        _ = pump.run(sink, greeting) => {}
        () = abandoned(inbox, piped) => {}
    }
    Ok(pump.finish())
}

/// Records the channel's start, and chooses its tap.
async fn open(
    stage: &Stage,
    program: &Program,
    terminal: Option<&crate::wire::Terminal>,
    hook: Hook,
) -> Result<Box<dyn Tap>, Reason> {
    let (name, text) = match program {
        Program::Login => ("shell", terminal.is_none().then(|| LOGIN_SHELL.into())),
        Program::Command(command) => ("exec", Some(command.clone().into())),
        Program::Sftp => ("sftp", None),
    };
    let (term, size) = terminal.map(|terminal| (terminal.term.clone(), terminal.size)).unzip();
    let (columns, rows) = size.map(|size| (size.columns, size.rows)).unzip();
    stage.frame(None, FrameKind::Open { program: name.into(), term: term.clone(), columns, rows })?;
    if let Some((term, Size { columns, rows })) = term.zip(size) {
        stage.connection.emit(Body::TerminalOpened { channel: stage.channel, term, columns, rows });
    }
    let command = text.map(|text| stage.command(text, stage.shell.home.clone(), false)).transpose()?;
    let transfer = if let Program::Command(command) = program { scp_stream::invocation(command) } else { None };
    let stage = stage.clone();
    Ok(match (size, command, transfer) {
        (Some(size), command, _) => Box::new(TerminalTap::new(stage, hook, size, command)),
        (None, Some(command), Some(transfer)) => Box::new(Scp::new(Piped::new(stage, command), transfer).await),
        (None, Some(command), None) => Box::new(Piped::new(stage, command)),
        (None, None, _) => Box::new(Sftp::new(stage)),
    })
}

struct Pump<'a> {
    stage: Stage,
    tap: Box<dyn Tap>,
    process: Process,
    inbox: &'a Inbox,
    limit: Option<Duration>,
    /// What the limit counts from.
    since: Instant,
    killed: Option<Instant>,
    input_ended: bool,
}

impl Pump<'_> {
    async fn run(&mut self, sink: &impl Sink, greeting: Bytes) -> Result<(), Reason> {
        let hung_up = &self.inbox.hung_up;
        let send =
            |stream, data| (hung_up.run_until_cancelled(sink.send(stream, data)).map(drop).boxed(), Instant::now());
        let mut sending: Option<(BoxFuture<'_, ()>, Instant)> = Some(send(Stream::Stdout, greeting));
        let mut last_output = Instant::now();
        loop {
            self.feed()?;
            let mut wake = None;
            if sending.is_none() {
                let Ok(deadline) = self.keep_time() else { return Ok(()) };
                let release = self.tap.holds_output().then_some(last_output + HOLD_LIMIT);
                if let Some((stream, data)) = self.process.take_output() {
                    last_output = Instant::now();
                    sending = Some(send(stream, self.tap.output(stream, data)?));
                } else if release.is_some_and(|release| release <= Instant::now() || self.process.is_over()) {
                    sending = Some(send(Stream::Stdout, self.tap.release_output()?));
                } else if self.process.is_over() && (self.killed.is_none() || self.process.killed().is_some()) {
                    return Ok(());
                }
                wake = deadline.into_iter().chain(release).min();
            }
            let session = &self.stage.session;
            tokio::select! {
                biased;
                reason = session.ended() => return Err(reason),
                Some(()) = OptionFuture::from(sending.as_mut().map(|(send, _)| send)) => {
                    let took = sending.take().map(|(_, started)| started.max(self.since).elapsed());
                    self.since += took.filter(|took| *took > HELD_UP).unwrap_or_default();
                    session.touch();
                }
                () = self.inbox.arrived.notified() => {}
                () = self.process.changed() => {}
                Some(()) = OptionFuture::from(wake.map(sleep_until)) => {}
            }
        }
    }

    /// Passes on as much of the visitor's input as the program has room for.
    fn feed(&mut self) -> Result<(), Reason> {
        let (stage, channel) = (&self.stage, self.stage.channel);
        while let Some(control) = self.inbox.take_control() {
            stage.shell.link.send(match control {
                Control::Signal(name) => Order::Signal { channel, name },
                Control::Resize(size) => {
                    stage.frame(None, FrameKind::Resize { columns: size.columns, rows: size.rows })?;
                    self.tap.resize(size);
                    Order::Resize { channel, size }
                }
            });
        }
        while let Some(data) = self.inbox.take(self.process.room()) {
            self.tap.input(&data)?;
            self.process.write(data);
            self.since = Instant::now();
        }
        if let Some(whole) = self.inbox.ending().filter(|_| !self.input_ended) {
            self.input_ended = true;
            self.tap.end_input(whole);
            stage.frame(None, FrameKind::Eof)?;
            stage.shell.link.send(Order::InputEnd { channel });
        }
        Ok(())
    }

    /// Kills the command if its time is up. Returns when to look again, or `Err` once there is nothing to wait for.
    fn keep_time(&mut self) -> Result<Option<Instant>, ()> {
        let (now, Some(limit)) = (Instant::now(), self.limit) else { return Ok(None) };
        match (self.killed, self.process.killed()) {
            (None, _) if now < self.since + limit => Ok(Some(self.since + limit)),
            // The command itself is over, and a job that it left behind holds its output open. The job lives on.
            (None, _) if self.process.exit().is_some() => Err(()),
            (None, _) => {
                self.killed = Some(now);
                self.stage.shell.link.send(Order::Kill { channel: self.stage.channel });
                Ok(None)
            }
            (Some(_), None) => Ok(None),
            (Some(_), Some(false)) => {
                self.stage.session.end(Reason::SandboxDied);
                Err(())
            }
            (Some(killed), Some(true)) => {
                let end = killed.max(self.since) + AFTER_KILL;
                if now < end || self.process.exit().is_none() { Ok((now < end).then_some(end)) } else { Err(()) }
            }
        }
    }

    /// Records what came and was never passed on, then the end.
    fn finish(mut self) -> Option<Exit> {
        self.inbox.seal();
        while self.inbox.take(CHUNK).is_some_and(|data| self.tap.input(&data).is_ok()) {}
        if let Some(whole) = self.inbox.ending() {
            self.tap.end_input(whole);
        }
        while self.process.take_output().is_some_and(|(stream, data)| self.tap.output(stream, data).is_ok()) {}
        let outcome = Outcome { exit: self.process.exit(), timed_out: self.killed.is_some() };
        self.tap.finish(&outcome);
        let _ = self.stage.frame(None, FrameKind::Close);
        outcome.exit
    }
}
