//! Carries out the listener's orders, through init where they concern the box.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::channel::Pipes;
use super::connections::Connections;
use super::exec::Exec;
use super::leash::Leash;
use super::limits::Limits;
use super::probe::Probe;
use super::shared::Shared;
use super::stream::Stream;
use super::wake::Interest;
use crate::Locked;
use crate::guest::interfaces;
use crate::guest::link::{Link, Reply, Request};
use crate::guest::poll::{is_ready, wait};
use crate::wire::description::{Arrival, Description};
use crate::wire::{
    Answer, Channel, EVIDENCE_CHANNEL, Ending, Exit, Gap, HOLD_LIMIT, Observation, Order, Question, Raw, Report, Spawn,
    VERSION,
};

/// How often the limits are checked during a visit.
const TICK: Duration = Duration::from_millis(50);
/// How long a visitor's processes are kept while no listener is heard from: longer than one tries to resume.
const UNATTENDED_LIMIT: Duration = HOLD_LIMIT.saturating_add(Duration::from_secs(30));
/// The most exec streams that have yet to say what they are for. The oldest goes first.
const MAX_NEWCOMERS: usize = 4;
/// How long init gets to stop the visitor before the box is given up.
const HALT_PATIENCE: Duration = Duration::from_secs(10);
/// How long the listener gets to take what a stopped visitor's connections still hold.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CHANNELS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    Halting(Instant),
    Halted(Instant),
}

pub struct Server {
    shared: Arc<Shared>,
    /// `None` once the box has died.
    init: Option<Link>,
    /// The box's `/dev/pts`.
    terminals: OwnedFd,
    limits: Limits,
    stream: Option<Stream>,
    newcomers: Vec<Exec>,
    leash: Leash,
    attended_at: Instant,
    next_tick: Instant,
    channels: BTreeMap<Channel, Pipes>,
    connections: Connections,
    probes: Vec<Probe>,
    /// For the `Prepare` that follows.
    description: Box<Description>,
    session: Option<String>,
    phase: Phase,
    owes_ready: bool,
    owes_collection: bool,
}

impl Server {
    pub fn new(init: Link, terminals: OwnedFd, limits: Limits, shared: Arc<Shared>) -> Self {
        Self {
            shared,
            init: Some(init),
            terminals,
            limits,
            stream: None,
            newcomers: Vec::new(),
            leash: Leash::default(),
            attended_at: Instant::now(),
            next_tick: Instant::now(),
            channels: BTreeMap::new(),
            connections: Connections::default(),
            probes: Vec::new(),
            description: Box::default(),
            session: None,
            phase: Phase::Running,
            owes_ready: false,
            owes_collection: false,
        }
    }

    pub fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        let has_room = self.stream.as_ref().is_some_and(Stream::has_room);
        (self.init.iter().map(|init| (init.as_fd(), PollFlags::IN)))
            .chain(self.stream.iter().flat_map(Stream::interests))
            .chain(self.newcomers.iter().flat_map(|exec| exec.interests(false)))
            .chain(self.channels.values().flat_map(move |pipes| pipes.interests(has_room)))
            .chain(self.connections.interests(has_room))
            .chain(self.probes.iter().flat_map(Probe::interests))
    }

    /// A warm pod sleeps until it is spoken to.
    pub fn timeout(&self) -> Option<Duration> {
        let tick = (self.session.is_some() || self.owes_collection).then_some(self.next_tick);
        let held = self.stream.as_ref().and_then(|stream| stream.held_until);
        let deadline = self.probes.iter().map(|probe| probe.deadline).chain(tick).chain(held).min()?;
        Some(deadline.saturating_duration_since(Instant::now()))
    }

    pub fn attach(&mut self, exec: Exec) {
        self.newcomers.insert(0, exec);
        self.newcomers.truncate(MAX_NEWCOMERS);
    }

    /// A new exec stream's first order says whether it replaces the conversation, or carries it on.
    fn hear_newcomers(&mut self) {
        for mut exec in std::mem::take(&mut self.newcomers) {
            let mut length = 0;
            match exec.fill().and_then(|()| exec.take(&mut length)) {
                Ok(None) => self.newcomers.push(exec),
                Ok(Some(Order::Resume { received })) => {
                    self.leash.forget();
                    Stream::resume(self.stream.as_mut(), exec, received);
                }
                Ok(Some(order)) => {
                    self.detach();
                    self.stream = Some(Stream::new(exec, length));
                    self.obey(order);
                }
                Err(_) => {}
            }
        }
    }

    /// Has the box held still, or let go, as its proof requires. A hold is renewed at each tick, since a program can
    /// arrange to be continued.
    fn mind_proof(&mut self, is_tick: bool) {
        if self.stream.as_ref().is_none_or(Stream::is_broken) {
            self.leash.forget();
        }
        self.leash.is_on |= self.stream.as_ref().is_some_and(|stream| stream.is_resumable);
        if self.session.is_some() && self.phase == Phase::Running {
            self.leash.request(Instant::now(), is_tick).inspect(|request| _ = self.ask(request, &[]));
        }
    }

    /// Queues what has been observed, ahead of whatever is reported next.
    pub fn hurry_evidence(&mut self) {
        if let Some(stream) = &mut self.stream {
            stream.hurry_evidence();
            // The same error ends the stream when this turn flushes.
            let _ = stream.queue_evidence(&self.shared.backlog);
        }
    }

    fn detach(&mut self) {
        (self.stream, self.owes_ready) = (None, false);
        self.channels.clear();
        self.connections.clear();
        self.probes.clear();
    }

    /// The pod is being deleted. If a visit is still on, its grace period goes to handing over the evidence.
    pub fn may_terminate(&mut self) -> bool {
        let is_needed = self.session.is_some() && self.stream.is_some() && !self.shared.backlog.is_closed();
        self.halt(Some(Ending::BoxDied));
        !is_needed
    }

    /// Does all that can be done without waiting.
    pub fn turn(&mut self) {
        if self.hear_init().is_err() {
            self.lose_box();
        }
        self.hear_newcomers();
        if self.hear_listener().is_err() {
            self.detach();
        }
        let is_tick = Instant::now() >= self.next_tick;
        if is_tick {
            self.tick();
        }
        self.accept_dialled();
        if let Phase::Halted(since) = self.phase
            && (self.connections.are_drained() || since.elapsed() > DRAIN_TIMEOUT)
            && std::mem::take(&mut self.owes_collection)
        {
            if !self.connections.are_drained() {
                self.shared.backlog.gap(Gap::Limit, "the last of what the box sent over a connection is left out");
            }
            self.shared.collect.store(true, Ordering::Release);
            self.shared.wake_recorder.ring();
        }
        if self.speak(is_tick).is_err() {
            self.detach();
        }
        self.mind_proof(is_tick);
    }

    /// With no listener, they are closed.
    fn accept_dialled(&mut self) {
        let dialled = std::mem::take(&mut *self.shared.dialled.locked());
        if let Some(stream) = &mut self.stream {
            dialled.into_iter().for_each(|dialled| self.connections.accept(dialled, stream));
        }
    }

    fn speak(&mut self, is_tick: bool) -> io::Result<()> {
        let Some(stream) = &mut self.stream else { return Ok(()) };
        if let Some(host) = self.shared.host.get().filter(|_| self.owes_ready) {
            self.owes_ready = false;
            stream.send(&Report::Ready(host.clone()));
        }
        self.probes.retain_mut(|probe| {
            let failed = |error| Some(Report::Failed { message: format!("probing: {error}") });
            probe.advance().unwrap_or_else(failed).inspect(|report| stream.send(report)).is_none()
        });
        if !stream.has_room() {
            stream.flush()?;
        }
        self.channels.retain(|_, pipes| pipes.advance(stream, is_tick));
        self.connections.advance(stream);
        stream.send_evidence(&self.shared.backlog)
    }

    fn tick(&mut self) {
        self.next_tick = Instant::now() + TICK;
        self.hurry_evidence();
        match self.phase {
            Phase::Halting(since) if since.elapsed() > HALT_PATIENCE => self.lose_box(),
            Phase::Running if self.session.is_some() => {
                let abandoned = (self.attended_at.elapsed() > UNATTENDED_LIMIT).then_some(Ending::Abandoned);
                if let Some(ending) = self.limits.breach(&self.shared).or(abandoned) {
                    self.halt(Some(ending));
                }
            }
            _ => {}
        }
    }

    fn halt(&mut self, ending: Option<Ending>) {
        if self.phase != Phase::Running {
            return;
        }
        self.phase = Phase::Halting(Instant::now());
        self.ask(&Request::Halt, &[]);
        if let Some(ending) = self.limits.out_of_memory().or(ending) {
            self.shared.backlog.push(Observation::Ended(ending), None);
            self.hurry_evidence();
        }
    }

    /// Closing init's socket ends init, if it still lives, and with it the box.
    fn lose_box(&mut self) {
        self.init = None;
        self.halt(Some(Ending::BoxDied));
        self.phase = Phase::Halted(Instant::now());
        if self.session.is_none() {
            self.fail("the box has died");
        }
        for channel in self.channels.keys().copied().collect::<Vec<_>>() {
            if self.channels.get(&channel).is_some_and(|pipes| pipes.is_being_killed) {
                self.take_reply(Reply::Killed { channel, gone: true });
            }
            self.take_reply(match self.leader(channel) {
                Some(_) => {
                    let exit = Exit::Signal { number: 9, name: "KILL".into(), core_dumped: false };
                    Reply::Exited { channel, exit }
                }
                None => Reply::SpawnFailed { channel, message: "the box has died".into() },
            });
        }
    }

    /// False if the box is dead.
    fn ask(&mut self, request: &Request, fds: &[BorrowedFd]) -> bool {
        let Some(init) = &self.init else { return false };
        // The next turn then finds the socket closed.
        init.send(request, fds).inspect_err(|_| drop(init.socket().shutdown(std::net::Shutdown::Both))).is_ok()
    }

    fn report(&mut self, report: Report) {
        if let Some(stream) = &mut self.stream {
            stream.send(&report);
        }
    }

    fn fail(&mut self, message: &str) {
        self.report(Report::Failed { message: message.into() });
    }

    fn leader(&self, channel: Channel) -> Option<u32> {
        self.channels.get(&channel)?.leader
    }

    fn with(&mut self, channel: Channel, act: impl FnOnce(&mut Pipes)) {
        if let Some(pipes) = self.channels.get_mut(&channel) {
            act(pipes);
        }
    }

    fn hear_init(&mut self) -> io::Result<()> {
        let Some(init) = &mut self.init else { return Ok(()) };
        let mut fds = [PollFd::new(init, PollFlags::IN)];
        wait(&mut fds, Some(Duration::ZERO))?;
        if fds.iter().any(is_ready) {
            init.fill()?;
        }
        while let Some(reply) = self.init.as_mut().map(Link::take).transpose()?.flatten() {
            self.take_reply(reply);
        }
        Ok(())
    }

    fn take_reply(&mut self, reply: Reply) {
        match reply {
            Reply::Failed(message) => self.fail(&message),
            Reply::Spawned { channel, pid } => self.with(channel, |pipes| pipes.leader = Some(pid)),
            Reply::SpawnFailed { channel, message } => {
                if self.channels.remove(&channel).is_some() {
                    self.report(Report::SpawnFailed { channel, message });
                }
            }
            Reply::Exited { channel, exit } => {
                if let Some(ending) = self.limits.out_of_memory() {
                    self.halt(Some(ending));
                }
                self.hurry_evidence();
                self.with(channel, |pipes| pipes.exited(exit));
            }
            Reply::Killed { channel, gone } => {
                self.with(channel, Pipes::killed);
                self.report(Report::Killed { channel, gone });
            }
            Reply::Answer { id, answer } => self.report(Report::Answer { id, answer }),
            Reply::Foreground { id, channel, is_leader, awaits_input } => match self.channels.get_mut(&channel) {
                Some(pipes) => pipes.answer_foreground(id, is_leader, awaits_input),
                None => self.no_foreground(id),
            },
            Reply::Running(process) => self.shared.backlog.push(Observation::Running(process), None),
            Reply::Halted => self.phase = Phase::Halted(Instant::now()),
        }
    }

    fn hear_listener(&mut self) -> io::Result<()> {
        self.stream.as_mut().map(Stream::fill).transpose()?;
        while let Some(order) = self.stream.as_mut().map(Stream::take).transpose()?.flatten() {
            self.obey(order);
        }
        Ok(())
    }

    fn obey(&mut self, order: Order) {
        self.attended_at = Instant::now();
        let Some(order) = self.connections.obey(order) else { return };
        match order {
            Order::Hello { acked, .. } => {
                self.shared.backlog.acknowledge(acked);
                self.report(Report::Hello { version: VERSION, session: self.session.clone() });
                self.stream.iter_mut().for_each(Stream::start_evidence);
            }
            Order::Prepare(setup) => {
                let request = Request::Prepare(setup.bait.clone(), std::mem::take(&mut self.description));
                self.owes_ready = self.phase == Phase::Running;
                if !self.owes_ready || (self.shared.setup.set(setup).is_ok() && !self.ask(&request, &[])) {
                    self.fail("the box has died");
                }
            }
            Order::Probe { id, targets, patience_ms } => {
                match Probe::start(id, &targets, patience_ms, &self.shared.probe_sockets) {
                    Ok(probe) => self.probes.push(probe),
                    Err(error) => self.fail(&format!("probing: {error}")),
                }
            }
            Order::Describe(description) => self.description = description,
            Order::Arrive(Arrival(fact)) if self.session.is_none() => drop(self.ask(&Request::Arrive(fact), &[])),
            Order::Arrive(_) => {}
            Order::Claim { session, user } => self.claim(session, user),
            Order::Spawn(spawn) => {
                let channel = spawn.channel;
                self.mind_proof(false);
                if let Err(error) = self.spawn(spawn) {
                    self.report(Report::SpawnFailed { channel, message: error.to_string() });
                }
            }
            Order::Input { channel, data } => self.with(channel, |pipes| pipes.input(data)),
            Order::InputEnd { channel } => self.with(channel, Pipes::end_input),
            Order::Credit { channel: EVIDENCE_CHANNEL, bytes } => {
                self.stream.iter_mut().for_each(|stream| stream.credit_evidence(bytes));
            }
            Order::Credit { channel, bytes } => self.with(channel, |pipes| pipes.credit(bytes)),
            Order::Resize { channel, size } => self.with(channel, |pipes| pipes.resize(size)),
            Order::Hangup { channel } => {
                self.with(channel, Pipes::hang_up);
                self.ask(&Request::HungUp { channel }, &[]);
            }
            Order::Signal { channel, name } => drop(self.ask(&Request::Signal { channel, name }, &[])),
            Order::Kill { channel } => {
                let leader = self.leader(channel);
                self.with(channel, |pipes| pipes.is_being_killed = true);
                if !self.channels.contains_key(&channel) || !self.ask(&Request::Kill { channel, leader }, &[]) {
                    self.take_reply(Reply::Killed { channel, gone: true });
                }
            }
            Order::Ask { id, question } => self.put_question(id, question),
            Order::Holds { sha256 } => self.shared.backlog.listener_holds(sha256),
            Order::Ack { seq } => self.shared.backlog.acknowledge(seq),
            Order::Collect => {
                self.owes_collection = true;
                self.halt(None);
            }
            Order::Crowded(is_crowded) => self.shared.is_crowded.store(is_crowded, Ordering::Relaxed),
            Order::Offline => self.shared.is_offline.store(true, Ordering::Relaxed),
            Order::Ping => self.report(Report::Pong),
            Order::Proved => self.leash.proved(),
            Order::Received { .. } | Order::Resume { .. } => {}
        }
    }

    fn claim(&mut self, session: String, user: Raw) {
        if self.session.is_some() {
            self.fail("the pod is claimed already");
        } else if self.shared.setup.get().is_none() {
            self.fail("the pod was claimed before it was prepared");
        } else if self.phase != Phase::Running || !self.ask(&Request::Claim { user }, &[]) {
            self.fail("the box has died");
        } else {
            self.session = Some(session);
        }
    }

    fn spawn(&mut self, spawn: Spawn) -> io::Result<()> {
        let channel = spawn.channel;
        if self.channels.len() >= MAX_CHANNELS || self.channels.contains_key(&channel) {
            return Err(io::Error::other(format!("the channel is in use, or {MAX_CHANNELS} are")));
        }
        let (pipes, theirs, tty) = Pipes::open(&spawn, self.terminals.as_fd())?;
        if !self.ask(&Request::Spawn { spawn, tty }, &theirs.iter().map(AsFd::as_fd).collect::<Vec<_>>()) {
            return Err(io::Error::other("the box has died"));
        }
        self.channels.insert(channel, pipes);
        Ok(())
    }

    fn put_question(&mut self, id: u32, question: Question) {
        let request = match question {
            Question::IsDirectory { path } => Request::IsDirectory { id, path },
            Question::Interfaces => {
                self.leash.examined(Instant::now());
                return match interfaces::list() {
                    Ok(found) => self.report(Report::Answer { id, answer: Answer::Interfaces(found) }),
                    Err(error) => self.fail(&format!("listing the network interfaces: {error}")),
                };
            }
            Question::Connect { channel, address } => {
                let begun = self.connections.connect(id, channel, address);
                return begun.unwrap_or_else(|_| self.report(Report::Answer { id, answer: Answer::No }));
            }
            Question::IsBusy => Request::IsBusy { id },
            Question::IsUntouched => Request::IsUntouched { id },
            Question::Home => Request::Home { id },
            Question::KillForeground { channel } => Request::KillForeground { id, channel },
            Question::Foreground { channel } => {
                // Looked at first: a reader that then takes the input is no longer found waiting.
                let has_input = self.channels.get(&channel).is_some_and(Pipes::has_unread_input);
                Request::Foreground { id, channel, has_input }
            }
        };
        if !self.ask(&request, &[]) {
            match request {
                Request::Foreground { .. } => self.no_foreground(id),
                _ => self.report(Report::Answer { id, answer: Answer::No }),
            }
        }
    }

    fn no_foreground(&mut self, id: u32) {
        self.report(Report::Answer { id, answer: Answer::Foreground { is_leader: false, awaits_input: false } });
    }
}
