//! The witness's second thread, which makes the observations. A visitor's held call waits for its answer.

use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::files::Files;
use super::network::Network;
use super::shared::Shared;
use crate::guest::link::{Call, Event, Link};
use crate::guest::poll::{is_ready, wait};
use crate::wire::{Attempt, Gap, Observation};

/// How often files that were put off are looked at, and repeated attempts reported.
const SETTLE_INTERVAL: Duration = Duration::from_secs(1);
const REPEAT_INTERVAL: Duration = Duration::from_secs(30);
/// After file events, further ones gather for this long: to wake the witness for each would slow their maker.
const GATHER_INTERVAL: Duration = Duration::from_millis(2);

pub struct Recorder {
    shared: Arc<Shared>,
    files: Files,
    /// `None` once the box has died.
    init: Option<Link>,
    network: Network,
    /// Said at the claim, so that it is part of the visit's record.
    no_seccomp: Option<String>,
    gaps: Vec<Observation>,
}

impl Recorder {
    pub fn new(files: Files, init: Link, resolver: UdpSocket, shared: Arc<Shared>) -> Self {
        let network = Network::new(resolver, shared.clone());
        Self { shared, files, init: Some(init), network, no_seccomp: None, gaps: Vec::new() }
    }

    pub fn run(mut self) -> io::Result<()> {
        let (mut settled_at, mut repeated_at) = (Instant::now(), Instant::now());
        let mut is_gathering = false;
        while !self.shared.collect.load(Ordering::Acquire) {
            let sockets = self.network.sources().count();
            let sources = self.network.sources().chain([self.shared.wake_recorder.0.as_fd()]);
            let sources = sources.chain(self.files.sources().filter(|_| !is_gathering));
            let sources = sources.chain(self.init.as_ref().map(AsFd::as_fd));
            let mut fds: Vec<_> = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            let settling = self.files.is_visited().then_some(SETTLE_INTERVAL);
            wait(&mut fds, is_gathering.then_some(GATHER_INTERVAL).or(settling))?;
            let (queried, called) = (fds.iter().take(sockets).any(is_ready), fds.last().is_some_and(is_ready));
            is_gathering = self.files.catch_up();
            if queried {
                self.network.listen();
            }
            if called && self.hear_init().is_err() {
                self.init = None;
            }
            if is_due(&mut settled_at, SETTLE_INTERVAL) {
                self.files.settle();
            }
            if is_due(&mut repeated_at, REPEAT_INTERVAL) {
                self.network.report_repeats();
            }
        }
        self.network.finish();
        self.files.compare();
        self.shared.backlog.push(Observation::Collected, None);
        // Closing the event socket would end init, and the pod's status would blame the box.
        loop {
            std::thread::park();
        }
    }

    fn hear_init(&mut self) -> io::Result<()> {
        self.init.as_mut().map(Link::fill).transpose()?;
        while let Some(event) = self.init.as_mut().map(Link::take).transpose()?.flatten() {
            // Whatever happened before this event is in the watches' queue by now.
            self.files.catch_up();
            match event {
                Event::Prepared { host, places, decoys } => {
                    let _ = self.shared.decoys.set(decoys);
                    self.files.prepare(&places);
                    let _ = self.shared.host.set(host);
                    self.shared.backlog.bell.ring();
                }
                Event::Claimed => {
                    self.files.begin_visit();
                    if let Some(cause) = self.no_seccomp.take() {
                        let detail = format!("system calls cannot be held, so processes are polled: {cause}");
                        self.shared.backlog.record(Observation::Gap { cause: Gap::NoSeccomp, detail }, None);
                    }
                    self.gaps.drain(..).for_each(|gap| self.shared.backlog.record(gap, None));
                }
                Event::Undisguised(detail) => self.gaps.push(Observation::Gap { cause: Gap::Undisguised, detail }),
                Event::Online(seed) => self.network.seed = Some(seed),
                Event::Offline(detail) => self.gaps.push(Observation::Gap { cause: Gap::NoSeccomp, detail }),
                Event::NoSeccomp(cause) => {
                    self.files.expect_no_calls();
                    self.no_seccomp = Some(cause);
                }
                Event::Held(call) => {
                    let wants_list = matches!(call, Call::ListStored);
                    let is_let_in = self.note(call)?;
                    match &self.init {
                        Some(init) if wants_list => init.send(&self.files.stored(), &[])?,
                        Some(init) => init.send(&is_let_in, &[])?,
                        None => {}
                    }
                }
            }
        }
        Ok(())
    }

    fn attached(&mut self) -> io::Result<OwnedFd> {
        self.init.as_mut().ok_or(io::ErrorKind::NotConnected)?.take_fd()
    }

    fn note(&mut self, call: Call) -> io::Result<bool> {
        match call {
            Call::Detach(paths) => paths.iter().for_each(|path| self.files.detach(path)),
            // init starts the decoys.
            Call::Exec { nameless: None, .. } if !self.files.is_visited() => {}
            Call::Seen(observation) => self.shared.backlog.record(observation, None),
            Call::Exec { process, nameless } => {
                if let Some(path) = nameless {
                    let program = self.attached()?;
                    self.files.capture_nameless(path, program);
                }
                self.shared.backlog.record(Observation::Executed(process), None);
            }
            Call::Attempt { kind, target, can_be_answered } => {
                return Ok(self.network.attempt(kind, target, can_be_answered));
            }
            Call::Connected { kind, target, process } => {
                let far = self.attached()?;
                self.network.connected(kind, target, process, far)?;
            }
            Call::Sent { target, data, process } => drop(self.network.sent(target, data, process)),
            Call::Unanswered { inode, target } => {
                if !self.shared.probe_sockets.contains(inode) {
                    self.network.refuse(Attempt::Tcp, target.into());
                }
            }
            Call::Unreadable => self.shared.backlog.gap(
                Gap::Unreadable,
                "a connect or send could not be read, as after a change of user, and was refused; its address is unknown",
            ),
            Call::Create | Call::ListStored => {}
            Call::Open { path, appends } => self.files.before_open(path, appends),
            Call::Truncate { path } => self.files.before_truncate(path),
            Call::Remove { paths } => paths.into_iter().for_each(|path| self.files.before_remove(path)),
            Call::Alter { path } => self.files.before_alter(&path),
            Call::Link { source } => self.files.before_link(source),
        }
        Ok(true)
    }
}

fn is_due(last: &mut Instant, interval: Duration) -> bool {
    let is_due = last.elapsed() >= interval;
    if is_due {
        *last = Instant::now();
    }
    is_due
}
