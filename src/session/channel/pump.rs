//! Moves one channel's bytes between visitor and program, through its tap. Every protocol uses it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::Instrument;

use super::clock::{Clock, Verdict};
use super::inbox::{Control, Controls, Inbox};
use super::intake::Intake;
use super::peer::Peer;
use super::replayed::{Replayed, Venue, find_venue};
use super::sample::Sample;
use super::stand_in::StandIn;
use crate::event::Reason;
use crate::evidence::format::FrameKind;
use crate::recorder::command::{Known, Outcome};
use crate::recorder::taps::context::{ChannelContext, Placement};
use crate::recorder::taps::tap::{Tap, Target};
use crate::sandbox::process::Process;
use crate::session::lifecycle::{Session, Shell};
use crate::session::permit::Permit;
use crate::session::replay::{Key, Reply};
use crate::wire::{Answer, Exit, Order, Program, Question, Spawn, Stream, WINDOW};

/// A command that has its pod within this is recorded as started, with its directory, and never as queued.
pub(crate) const QUEUE_DELAY: Duration = Duration::from_millis(50);
/// How long output may wait to see whether it is the start of a mark.
const HOLD_TIMEOUT: Duration = Duration::from_millis(200);
/// How long a program without a terminal goes on after its visitor has left. Scripts send a command and hang up
/// without waiting, and on a real host it would still run.
const HANGUP_DELAY: Duration = Duration::from_secs(1);
/// How long a visitor has to take the refusal of a channel that no quota counts.
const BRIEF_TIMEOUT: Duration = Duration::from_secs(1);

/// The way back to the visitor.
pub trait Sink: Send + Sync + 'static {
    /// Waits while the visitor does not read.
    fn send(&self, stream: Stream, data: Bytes) -> impl Future<Output = ()> + Send;
    fn finish(&self, exit: Option<Exit>) -> impl Future<Output = ()> + Send;
}

pub(crate) struct Job {
    pub context: Arc<ChannelContext>,
    pub spawn: Spawn,
    pub tap: Box<dyn Tap>,
    pub shows_motd: bool,
    pub activity: Activity,
}

/// What restarts `idleTimeout`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Activity {
    /// Any byte in either direction.
    Traffic,
    /// Nothing that the pump sees: the protocol says when.
    Calls,
}

/// Runs the job in the session's pod, claiming one if need be. Dropping the controls hangs it up.
pub(crate) fn start(session: &Arc<Session>, job: Job, sink: impl Sink) -> Controls {
    let Job { context, spawn, tap, shows_motd, activity } = job;
    let (inbox, in_terminal) = (Inbox::new(context.clone()), spawn.terminal.is_some());
    let (pumping, permit) = (session.pumping(), session.permit_program(in_terminal));
    let intake = Intake::new(context.clone(), inbox.clone());
    let hangup_delay = if in_terminal { Duration::ZERO } else { HANGUP_DELAY };
    let pump = Pump {
        session: session.clone(),
        context,
        spawn,
        tap,
        intake,
        activity,
        hangup_delay,
        is_opened: false,
        flush: None,
        sample: None,
    };
    let running = async move {
        pump.run(permit, shows_motd, sink).await;
        drop(pumping);
    };
    tokio::spawn(running.instrument(session.span.clone()));
    Controls::new(inbox)
}

struct Pump {
    session: Arc<Session>,
    context: Arc<ChannelContext>,
    spawn: Spawn,
    tap: Box<dyn Tap>,
    intake: Intake,
    activity: Activity,
    hangup_delay: Duration,
    /// The channel's first frame is written.
    is_opened: bool,
    /// Who waits for the output so far, and the most of it that can be left. An endless writer is not waited for.
    flush: Option<(oneshot::Sender<()>, usize)>,
    sample: Option<Sample>,
}

enum Started {
    /// With what the visitor sees before the program's own output.
    Process(Process, Bytes),
    Replayed(Replayed),
}

impl Pump {
    async fn run(mut self, permit: Option<Permit>, shows_motd: bool, sink: impl Sink) {
        let (session, inbox) = (self.session.clone(), self.intake.inbox.clone());
        let mut abandoned = pin!(abandoned(&inbox, self.hangup_delay));
        let started = match permit {
            Some(_) => tokio::select! {
                biased;
                started = self.start(shows_motd) => started,
                () = &mut abandoned => Err(Reason::ClientClosed),
            },
            None => Err(Reason::Limit),
        };
        let mut sample = None;
        let exit = match started {
            Ok(Started::Process(mut process, greeting)) => {
                let is_timed = self.spawn.terminal.is_none() && self.spawn.program != Program::Sftp;
                let mut clock = Clock::new(is_timed.then_some(*session.limits().command_timeout));
                tokio::select! {
                    biased;
                    _ = self.relay(&mut process, &mut clock, &sink, greeting) => {}
                    () = abandoned => {}
                }
                self.drain(&mut process);
                sample = self.sample.take().filter(|_| process.is_over() && !inbox.has_had_input());
                drop(permit);
                self.finish(&Outcome { exit: process.exit(), timed_out: clock.killed.is_some() });
                process.exit()
            }
            Ok(Started::Replayed(mut replayed)) => {
                let _ = self.relay(&mut replayed, &mut Clock::new(None), &sink, Bytes::new()).await;
                drop(permit);
                self.finish(&Outcome { exit: replayed.exit(), timed_out: false });
                replayed.exit()
            }
            Err(reason) => {
                drop(permit);
                self.refuse(reason, &sink).await
            }
        };
        let telling = async {
            tokio::select! {
                biased;
                _ = session.ended() => {}
                () = inbox.hung_up.cancelled() => {}
                () = sink.finish(exit.clone()) => {}
            }
        };
        match (sample, &exit) {
            (Some(sample), Some(Exit::Code(status))) if !session.is_ending() => sample.conclude(*status, telling).await,
            _ => telling.await,
        }
    }

    /// Gets a pod and starts the program in it, unless its answer is known.
    async fn start(&mut self, shows_motd: bool) -> Result<Started, Reason> {
        let (session, inbox) = (self.session.clone(), self.intake.inbox.clone());
        let key = session.trial.as_ref().and_then(|_| Key::of(session.username(), &self.spawn));
        let mut finding = pin!(find_venue(&session, key, &inbox));
        let venue = match timeout(QUEUE_DELAY, &mut finding).await {
            Ok(venue) => venue?,
            Err(_) => {
                self.open()?;
                self.tap.command().map_or(Ok(()), |command| command.queue())?;
                self.receive_during(finding).await??
            }
        };
        let Shell { link, host, home } = match venue {
            Venue::Pod(shell) => shell,
            Venue::Replay(reply) => return self.replay(&reply),
        };
        let trial = session.trial.clone().filter(|trial| trial.is_alone());
        self.sample = trial.zip(key).map(|(trial, key)| Sample::begin(trial, key, link.clone(), home.clone()));
        let witness = link.clone();
        let holds = Box::new(move |sha256| witness.send(Order::Holds { sha256 }));
        self.context.place(Placement { home: home.clone(), holds });
        self.open()?;
        self.tap.command().map_or(Ok(()), |command| command.start(self.context.channel, home, Known::Reported))?;

        let question =
            self.tap.target().map(|path| link.ask(Question::IsDirectory { path: path.bytes().to_vec().into() }));
        let answer = self.receive_during(OptionFuture::from(question)).await?.flatten();
        let target = if answer == Some(Answer::Yes) { Target::Directory } else { Target::Other };
        self.context.recorder.lane.run_if(self.tap.is_slow(0), || self.tap.started(target));
        let mut greeting = Bytes::new();
        if shows_motd {
            let lines: Vec<_> = host.motd.split(|byte| *byte == b'\n').collect();
            let motd = lines.join(if self.spawn.terminal.is_some() { &b"\r\n"[..] } else { b"\n" });
            greeting = self.record(Stream::Stdout, motd.into())?;
        }
        Ok(Started::Process(link.spawn(self.spawn.clone()), greeting))
    }

    fn replay(&mut self, Reply { printed, cwd, session }: &Reply) -> Result<Started, Reason> {
        self.open()?;
        self.tap.command().map_or(Ok(()), |command| command.replay(self.context.channel, cwd.clone(), session))?;
        Ok(Started::Replayed(Replayed(printed.clone())))
    }

    fn open(&mut self) -> Result<(), Reason> {
        match std::mem::replace(&mut self.is_opened, true) {
            true => Ok(()),
            false => self.context.opened(&self.spawn.program, self.spawn.terminal.as_ref()),
        }
    }

    /// Records input while there is no program to give it to.
    async fn receive_during<T>(&mut self, event: impl Future<Output = T>) -> Result<T, Reason> {
        let mut event = pin!(event);
        loop {
            self.receive()?;
            tokio::select! {
                biased;
                outcome = &mut event => return Ok(outcome),
                reason = self.session.ended() => return Err(reason),
                () = self.intake.inbox.arrived.notified() => {}
                () = wake_at(self.intake.next_look()) => {}
            }
        }
    }

    async fn refuse(mut self, reason: Reason, sink: &impl Sink) -> Option<Exit> {
        let _ = self.open();
        match self.tap.command() {
            Some(command) => command.refuse(reason),
            None => self.context.refused(reason),
        }
        let permit = self.session.permit_stand_in();
        let mut stand_in = if permit.is_some() { StandIn::new(&self.spawn) } else { StandIn::brief(&self.spawn) };
        if !self.intake.inbox.hung_up.is_cancelled() && !self.session.is_ending() {
            let patience = if permit.is_some() { Duration::MAX } else { BRIEF_TIMEOUT };
            if permit.is_none() {
                self.session.note_unheard();
            }
            let _ = timeout(patience, self.relay(&mut stand_in, &mut Clock::new(None), sink, Bytes::new())).await;
        }
        self.finish(&Outcome::default());
        stand_in.exit()
    }

    /// Records the output that has come already. Taking it makes room for more, which is not waited for.
    fn drain(&mut self, process: &mut Process) {
        let mut left = WINDOW as usize;
        while let Some((stream, data)) = (left > 0).then(|| process.take_output()).flatten() {
            left = left.saturating_sub(data.len());
            if self.record(stream, data).is_err() {
                break;
            }
        }
    }

    /// Returns when the peer is over.
    async fn relay(
        &mut self,
        peer: &mut impl Peer,
        clock: &mut Clock,
        sink: &impl Sink,
        greeting: Bytes,
    ) -> Result<(), Reason> {
        let (session, inbox, channel) = (self.session.clone(), self.intake.inbox.clone(), self.context.channel);
        let send = |stream, data: Bytes| {
            let sending = || inbox.hung_up.run_until_cancelled(sink.send(stream, data.clone())).map(drop).boxed();
            (!data.is_empty()).then(|| (sending(), Instant::now()))
        };
        let mut sending: Option<(BoxFuture<'_, ()>, Instant)> = send(Stream::Stdout, greeting);
        let (mut last_output, mut input_ended) = (Instant::now(), false);
        loop {
            self.feed(peer, clock)?;
            if self.intake.is_drained() && !std::mem::replace(&mut input_ended, true) {
                peer.order(Order::InputEnd { channel });
                self.sample.iter_mut().for_each(Sample::input_ended);
            }
            let mut wake = self.intake.next_look();
            if sending.is_none() {
                let deadline = match clock.check(peer, channel) {
                    Verdict::Wait(deadline) => deadline,
                    Verdict::Over => return Ok(()),
                    Verdict::Unkillable => {
                        session.end(Reason::SandboxDied);
                        return Ok(());
                    }
                };
                let mut release = self.tap.holds_output().then_some(last_output + HOLD_TIMEOUT);
                let output = peer.take_output();
                let flush = self.flush.take().zip(output.as_ref());
                self.flush =
                    flush.and_then(|((waiter, left), (_, data))| Some((waiter, left.checked_sub(data.len())?)));
                if let Some((stream, data)) = output {
                    (last_output, release) = (Instant::now(), None);
                    sending = send(stream, self.record(stream, data)?);
                    wake = if sending.is_none() { Some(last_output) } else { wake };
                } else if release.is_some_and(|release| release <= Instant::now() || peer.is_over()) {
                    sending = send(Stream::Stdout, self.context.recorder.lane.run(|| self.tap.release_output())?);
                } else if peer.is_over() && (clock.killed.is_none() || peer.killed().is_some()) {
                    return Ok(());
                }
                wake = [wake, deadline, release, peer.deadline()].into_iter().flatten().min();
            }
            tokio::task::coop::consume_budget().await;
            tokio::select! {
                biased;
                reason = session.ended() => return Err(reason),
                Some(()) = OptionFuture::from(sending.as_mut().map(|(send, _)| send)) => {
                    sending.take().into_iter().for_each(|(_, began)| clock.sent(began));
                    self.touch();
                }
                () = inbox.arrived.notified() => {}
                () = peer.changed() => {}
                () = wake_at(wake) => {}
            }
        }
    }

    /// Records what has arrived, and passes on as much as the peer has room for.
    fn feed(&mut self, peer: &mut impl Peer, clock: &mut Clock) -> Result<(), Reason> {
        let channel = self.context.channel;
        while let Some(control) = self.intake.inbox.take_control() {
            match control {
                Control::DiscardInput => self.intake.discard(),
                Control::Flush(waiter) => self.flush = Some((waiter, WINDOW as usize)),
                Control::Signal(name) => {
                    self.sample = None;
                    peer.order(Order::Signal { channel, name });
                }
                Control::Resize(size) => {
                    self.context.frame(None, FrameKind::Resize { columns: size.columns, rows: size.rows })?;
                    self.context.recorder.lane.run_if(self.tap.is_slow(0), || self.tap.resize(size));
                    peer.order(Order::Resize { channel, size });
                }
            }
        }
        self.receive()?;
        while let Some(data) = self.intake.take(peer.room())? {
            peer.write(data);
            clock.since = Instant::now();
        }
        self.intake.enforce_deadline()
    }

    fn receive(&mut self) -> Result<(), Reason> {
        if self.intake.receive(self.tap.as_mut())? {
            self.touch();
        }
        Ok(())
    }

    fn touch(&self) {
        if self.activity == Activity::Traffic {
            self.session.touch();
        }
    }

    /// Returns what the visitor gets of this output.
    fn record(&mut self, stream: Stream, data: Bytes) -> Result<Bytes, Reason> {
        self.sample.iter_mut().for_each(|sample| sample.printed(stream, &data));
        self.context.recorder.lane.run_if(self.tap.is_slow(data.len()), || self.tap.output(stream, data))
    }

    fn finish(self, outcome: &Outcome) {
        let Self { context, mut tap, intake, .. } = self;
        intake.finish(tap.as_mut());
        context.recorder.lane.run_if(tap.is_slow(0), || tap.finish(outcome));
        let _ = context.frame(None, FrameKind::Close);
    }
}

async fn abandoned(inbox: &Inbox, hangup_delay: Duration) {
    inbox.hung_up.cancelled().await;
    wake_at(Some(Instant::now() + hangup_delay)).await;
}

/// Unlike a timer, this does not round a time that has come up to the next millisecond.
async fn wake_at(time: Option<Instant>) {
    match time {
        Some(time) if time <= Instant::now() => {}
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}
