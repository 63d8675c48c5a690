//! The witness's second thread, which makes the observations. A visitor's held call waits for its answer.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::attempts::Attempts;
use super::dns::Resolver;
use super::files::Files;
use super::shared::Shared;
use crate::guest::link::{Call, Event, Link};
use crate::guest::poll::{is_ready, wait};
use crate::wire::{Attempt, Gap, Observation};

/// How often files that were put off are looked at, and repeated attempts reported.
const SETTLE_INTERVAL: Duration = Duration::from_secs(1);
const REPEAT_INTERVAL: Duration = Duration::from_secs(30);

pub struct Recorder {
    shared: Arc<Shared>,
    files: Files,
    /// `None` once the box has died.
    init: Option<Link>,
    resolver: Resolver,
    attempts: Attempts,
    /// Said at the claim, so that it is part of the visit's record.
    no_seccomp: Option<String>,
    undisguised: Option<String>,
}

impl Recorder {
    pub fn new(files: Files, init: Link, resolver: Resolver, shared: Arc<Shared>) -> Self {
        Self {
            shared,
            files,
            init: Some(init),
            resolver,
            attempts: Attempts::default(),
            no_seccomp: None,
            undisguised: None,
        }
    }

    pub fn run(mut self) -> io::Result<()> {
        let (mut settled_at, mut repeated_at) = (Instant::now(), Instant::now());
        while !self.shared.collect.load(Ordering::Acquire) {
            let sources = [self.resolver.0.as_fd(), self.shared.wake_recorder.0.as_fd()].into_iter();
            let sources = sources.chain(self.files.sources()).chain(self.init.as_ref().map(AsFd::as_fd));
            let mut fds: Vec<_> = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            wait(&mut fds, self.files.is_visited().then_some(SETTLE_INTERVAL))?;
            let (queried, called) = (fds.first().is_some_and(is_ready), fds.last().is_some_and(is_ready));
            self.files.catch_up();
            if queried {
                self.resolve();
            }
            if called && self.hear_init().is_err() {
                self.init = None;
            }
            if is_due(&mut settled_at, SETTLE_INTERVAL) {
                self.files.settle();
            }
            if is_due(&mut repeated_at, REPEAT_INTERVAL) {
                self.attempts.report_repeats(&self.shared.backlog);
            }
        }
        self.resolve();
        self.attempts.finish(&self.shared.backlog);
        self.files.compare();
        self.shared.backlog.push(Observation::Collected, None);
        // Closing the event socket would end init, and the pod's status would blame the box.
        loop {
            std::thread::park();
        }
    }

    fn resolve(&mut self) {
        self.resolver.serve(|name| self.attempts.note(Attempt::Dns, name.into(), &self.shared.backlog));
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
                    self.files.begin_visit(self.no_seccomp.is_none());
                    if let Some(cause) = self.no_seccomp.take() {
                        let detail = format!("system calls cannot be held, so processes are polled: {cause}");
                        self.shared.backlog.record(Observation::Gap { cause: Gap::NoSeccomp, detail }, None);
                    }
                    if let Some(detail) = self.undisguised.take() {
                        self.shared.backlog.record(Observation::Gap { cause: Gap::Undisguised, detail }, None);
                    }
                }
                Event::Undisguised(detail) => self.undisguised = Some(detail),
                Event::NoSeccomp(cause) => self.no_seccomp = Some(cause),
                Event::Held(call) => {
                    self.note(call)?;
                    self.init.as_ref().map(|init| init.send(&(), &[])).transpose()?;
                }
            }
        }
        Ok(())
    }

    fn note(&mut self, call: Call) -> io::Result<()> {
        match call {
            Call::Detach(paths) => paths.iter().for_each(|path| self.files.detach(path)),
            // init starts the decoys.
            Call::Exec { nameless: None, .. } if !self.files.is_visited() => {}
            Call::Seen(observation) => self.shared.backlog.record(observation, None),
            Call::Exec { process, nameless } => {
                if let Some((path, init)) = nameless.zip(self.init.as_mut()) {
                    self.files.capture_nameless(path, init.take_fd()?);
                }
                self.shared.backlog.record(Observation::Executed(process), None);
            }
            Call::Attempt { kind, target } => self.attempts.note(kind, target.into(), &self.shared.backlog),
            Call::Unanswered { inode, target } => {
                if !self.shared.probe_sockets.contains(inode) {
                    self.attempts.note(Attempt::Tcp, target.into(), &self.shared.backlog);
                }
            }
            Call::Unreadable => self.shared.backlog.gap(
                Gap::Unreadable,
                "a connect or send could not be read, as after a change of user, and was refused; its address is unknown",
            ),
            Call::Create => {}
            Call::Open { path, appends } => self.files.before_open(path, appends),
            Call::Truncate { path } => self.files.before_truncate(path),
            Call::Remove { paths } => paths.into_iter().for_each(|path| self.files.before_remove(path)),
            Call::Link { source } => self.files.before_link(source),
        }
        Ok(())
    }
}

fn is_due(last: &mut Instant, interval: Duration) -> bool {
    let is_due = last.elapsed() >= interval;
    if is_due {
        *last = Instant::now();
    }
    is_due
}
