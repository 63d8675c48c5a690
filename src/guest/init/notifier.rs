//! init's second thread: takes each held call to the disguise and the witness, or polls where none can be held.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use rustix::event::{PollFd, PollFlags};
use rustix::process::Resource;
use serde::de::DeserializeOwned;

use super::caller::Identity;
use super::calls::{self, Verdict};
use super::disguise::Disguise;
use super::filter::{self, Purpose};
use super::internet::{Internet, Outcome, Plan};
use super::shared::Shared;
use super::sockets::{self, Remote};
use super::streak::Streak;
use super::syscalls::{self, Held, Syscall};
use crate::Locked;
use crate::guest::error::Doing;
use crate::guest::link::{self, Call, Event, Link};
use crate::guest::poll::{is_ready, wait};
use crate::guest::threads::spawn_vital;
use crate::guest::{procs, sys};

/// In an image that sets this variable to `off` no call is held, for runtimes on which that misbehaves.
pub const SWITCH: &str = "SKEP_SECCOMP";
/// How often processes are listed when calls are not held.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const ROUNDS_PER_SOCKET_POLL: u32 = 10;
/// How long the arguments of an exec that could not be read beforehand are waited for.
const EXEC_TIMEOUT: Duration = Duration::from_millis(50);

/// More than a visitor can make init hold, by tools that wait, by files that are made up and by sockets.
const NEEDED_DESCRIPTORS: u64 = 1000;

/// The sending side of the event socket, which both threads use.
#[derive(Clone)]
pub struct Events(Arc<Mutex<UnixStream>>);

impl Events {
    pub fn send(&self, event: &Event, fds: &[BorrowedFd]) -> io::Result<()> {
        link::send(&self.0.locked(), event, fds)
    }
}

/// Confines all of the box, starts the thread, and then has the calling one's calls held, and so all its children's.
/// Also returns why no call can be answered, if none can. After an error the box must take no visitor.
pub fn start(shared: Arc<Shared>, link: Link, wanted: Purpose) -> io::Result<(Events, Option<String>)> {
    let confine = |mut program: Vec<_>| {
        sys::install_filter(&mut program).doing("the runtime takes no seccomp filter, so the box cannot be confined")
    };
    confine(filter::confining())?;
    let events = Events(Arc::new(Mutex::new(link.socket().try_clone()?)));
    let (give, take) = mpsc::channel();
    let (disguise, queue, connections) = (Disguise::new(shared.clone()), VecDeque::new(), HashSet::new());
    // Only from 5.9 can init hand over a file.
    let unable = require_linux([5, 9]).err();
    let purpose = if unable.is_none() { wanted } else { Purpose::default() };
    let internet = purpose.internet.then(Internet::new);
    let streak = Streak::default();
    let notifier = Notifier { link, events: events.clone(), shared, disguise, internet, streak, queue, connections };
    spawn_vital(move || match take.recv().map_err(io::Error::other)? {
        Ok(listener) => notifier.serve(listener),
        Err(cause) => notifier.poll(cause),
    })?;
    let listener = hold_calls(purpose);
    let unable = listener.as_ref().err().or(unable.as_ref()).map(io::Error::to_string);
    let confined = if listener.is_ok() { Ok(()) } else { confine(filter::unattended()) };
    give.send(listener).map_err(io::Error::other)?;
    confined.map(|()| (events, unable))
}

fn hold_calls(purpose: Purpose) -> io::Result<OwnedFd> {
    if env::var_os(SWITCH).is_some_and(|value| value == "off") {
        return Err(io::Error::other(format!("the image sets {SWITCH}=off")));
    }
    // Linux 5.0 to 5.4 can hold a call, but cannot let it go on.
    require_linux([5, 5])?;
    sys::install_holding_filter(&mut filter::holding(purpose))
}

fn require_linux(least @ [major, minor]: [u32; 2]) -> io::Result<()> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let version = release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok());
    if version.lt(least) {
        Err(io::Error::other(format!("Linux {release} is older than {major}.{minor}")))
    } else {
        Ok(())
    }
}

/// Root in the box can lower init's limits. Without descriptors it would see nothing, so the box must end instead.
fn ensure_sight() -> io::Result<()> {
    match rustix::process::getrlimit(Resource::Nofile).current {
        Some(limit @ ..NEEDED_DESCRIPTORS) => {
            Err(io::Error::other(format!("init's limit on open files was lowered to {limit}")))
        }
        _ => Ok(()),
    }
}

struct Notifier {
    link: Link,
    events: Events,
    shared: Arc<Shared>,
    disguise: Disguise,
    internet: Option<Internet>,
    streak: Streak,
    /// At most one call for each thread in the box.
    queue: VecDeque<libc::seccomp_notif>,
    /// The unanswered connections that have been reported, by inode.
    connections: HashSet<u64>,
}

impl Notifier {
    fn serve(mut self, listener: OwnedFd) -> io::Result<()> {
        let listener = listener.as_fd();
        loop {
            let Some(call) = self.queue.pop_front().or_else(|| self.receive(listener)) else { continue };
            ensure_sight()?;
            self.shared.clone().outbox.empty(|call| self.tell(call, None, Some(listener)))?;
            let verdict = match syscalls::identify(&call) {
                Some(held) if call.pid != 1 && !self.streak.covers(held) => match self.judge(listener, call.id, held) {
                    Some(verdict) => verdict,
                    None => continue,
                },
                _ => Verdict::Pass,
            };
            let mut result = None;
            match verdict {
                Verdict::Pass => {}
                Verdict::Hold(held, _) if self.disguise.forbids(&held) => result = Some(Err(libc::EPERM)),
                Verdict::Hold(held, fd) => self.tell(held, fd, Some(listener))?,
                Verdict::Refuse(held, error) => {
                    self.tell(held, None, Some(listener))?;
                    result = Some(Err(error));
                }
                Verdict::MakeSocket(wanted) => {
                    let made = wanted.provide(listener, call.id);
                    result = Some(made.map_err(|error| error.raw_os_error().unwrap_or(libc::EFAULT)));
                }
                Verdict::Local(held) => self.internet.iter_mut().for_each(|internet| internet.release(held)),
                Verdict::Remote(remote) => result = self.divert(listener, call.id, &remote)?,
                Verdict::FollowExec => {
                    self.follow_exec(listener, &call)?;
                    continue;
                }
            }
            sys::answer_notification(listener, call.id, result);
        }
    }

    /// Picks a call up. One that only looks is answered here, and never waits for the witness.
    fn receive(&mut self, listener: BorrowedFd) -> Option<libc::seccomp_notif> {
        let call = sys::receive_notification(listener).ok()?;
        let Some(held) = syscalls::identify(&call).filter(Held::only_looks) else { return Some(call) };
        let is_answered = call.pid != 1
            && (self.internet.as_mut().is_some_and(|internet| internet.answer(listener, call.id, held))
                || self.disguise.answer(listener, call.id, held));
        if !is_answered {
            sys::answer_notification(listener, call.id, None);
        }
        None
    }

    /// `None` if the disguise has answered.
    fn judge(&mut self, listener: BorrowedFd, id: u64, held: Held) -> Option<Verdict> {
        match held.call {
            Syscall::Mkdir => Some(Verdict::Pass),
            Syscall::Ioctl => Some(self.disguise.set_flags(held)),
            // These write, and so only a setting is the disguise's. The path need not be resolved twice.
            Syscall::Open | Syscall::Openat | Syscall::Creat => Some(calls::judge(held)).filter(|verdict| {
                !matches!(verdict, Verdict::Hold(Call::Open { path: Some(path), .. }, _)
                    if path.starts_with(b"/proc/sys/") && self.disguise.answer(listener, id, held))
            }),
            _ if self.disguise.answer(listener, id, held) => None,
            _ => Some(calls::judge(held)),
        }
    }

    /// Refuses a call that would leave the pod, or has the simulated internet take it.
    fn divert(&mut self, listener: BorrowedFd, id: u64, remote: &Remote) -> io::Result<Option<Outcome>> {
        let outgoing = match self.internet.as_mut().map_or(Plan::Refuse, |internet| internet.plan(remote)) {
            Plan::Settled(outcome) => return Ok(outcome),
            Plan::Refuse => None,
            Plan::Dial(outgoing) => Some(outgoing),
        };
        let attempt = |can_be_answered| Call::Attempt { kind: remote.kind, target: remote.target, can_be_answered };
        let is_let_in: bool = self.ask(attempt(outgoing.is_some()), None, Some(listener))?;
        let dialling = outgoing.filter(|_| is_let_in).zip(self.internet.as_mut());
        let Some(Ok((outcome, handover))) = dialling.map(|(outgoing, internet)| internet.dial(listener, id, *outgoing))
        else {
            is_let_in.then(|| self.tell(attempt(false), None, Some(listener))).transpose()?;
            return Ok(Some(Err(remote.refusal())));
        };
        handover.map(|(call, fd)| self.tell(call, fd, Some(listener))).transpose()?;
        Ok(Some(outcome))
    }

    fn tell(&mut self, call: Call, fd: Option<OwnedFd>, listener: Option<BorrowedFd>) -> io::Result<()> {
        let wants_list = self.streak.note(&call);
        self.ask::<bool>(call, fd, listener)?;
        // An attribute is checked by the file's path.
        if wants_list && !self.disguise.has_attributes() {
            let stored = self.ask(Call::ListStored, None, listener)?;
            self.streak.learn(stored);
        }
        Ok(())
    }

    /// Tells the witness, and waits for its answer.
    fn ask<T: DeserializeOwned>(
        &mut self,
        call: Call,
        fd: Option<OwnedFd>,
        listener: Option<BorrowedFd>,
    ) -> io::Result<T> {
        self.events.send(&Event::Held(call), fd.as_ref().map(AsFd::as_fd).as_slice())?;
        // A signal can fail a call with EINTR until it is picked up, so pick the others up meanwhile.
        while let Some(listener) = listener {
            let mut fds = [PollFd::new(&self.link, PollFlags::IN), PollFd::new(&listener, PollFlags::IN)];
            wait(&mut fds, None)?;
            let [answered, called] = fds.each_ref().map(is_ready);
            if called {
                let next = self.receive(listener);
                self.queue.extend(next);
            }
            if answered {
                break;
            }
        }
        self.link.receive()
    }

    fn follow_exec(&mut self, listener: BorrowedFd, call: &libc::seccomp_notif) -> io::Result<()> {
        let (before, deadline) = (procs::command_line(call.pid), Instant::now() + EXEC_TIMEOUT);
        sys::answer_notification(listener, call.id, None);
        while Instant::now() < deadline && procs::Job::of(call.pid).is_some_and(|job| !job.is_zombie) {
            let now = procs::command_line(call.pid);
            if !now.is_empty() && now != before {
                return self.report_running(call.pid, Some(listener));
            }
            thread::sleep(Duration::from_micros(20));
        }
        Ok(())
    }

    fn report_running(&mut self, pid: u32, listener: Option<BorrowedFd>) -> io::Result<()> {
        let identity = Identity::of(pid);
        let process = procs::describe(pid);
        drop(identity);
        process.map_or(Ok(()), |process| self.tell(Call::Exec { process, nameless: None }, None, listener))
    }

    fn report_connections(&mut self) -> io::Result<()> {
        let reported = std::mem::take(&mut self.connections);
        for (inode, target) in procs::unanswered_connections() {
            self.connections.insert(inode);
            if !reported.contains(&inode) && !sockets::is_local(target.ip()) {
                self.tell(Call::Unanswered { inode, target: target.to_string() }, None, None)?;
            }
        }
        Ok(())
    }

    fn poll(mut self, cause: io::Error) -> io::Result<()> {
        self.events.send(&Event::NoSeccomp(cause.to_string()), &[])?;
        let hasher = RandomState::new();
        let own = hasher.hash_one(procs::command_line(1));
        let (mut seen, mut round) = (HashMap::new(), 0u32);
        loop {
            ensure_sight()?;
            self.shared.clone().outbox.empty(|call| self.tell(call, None, None))?;
            let now: HashMap<_, _> =
                procs::visitors().map(|pid| (pid, hasher.hash_one(procs::command_line(pid)))).collect();
            for (&pid, line) in &now {
                if *line != own && seen.get(&pid) != Some(line) {
                    self.report_running(pid, None)?;
                }
            }
            seen = now;
            // Reading the table of sockets goes through all of the node's, which takes milliseconds.
            if round % ROUNDS_PER_SOCKET_POLL == 0 && !seen.is_empty() {
                self.report_connections()?;
            }
            round = round.wrapping_add(1);
            thread::sleep(POLL_INTERVAL);
        }
    }
}
