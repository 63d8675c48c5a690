//! PID 1 of the box: spawns, reaps and signals for the witness, and holds the visitor's system calls for it.

mod account;
mod arrival;
mod bait;
mod bpf;
mod caller;
mod calls;
mod children;
mod cron;
mod desk;
mod disguise;
mod filter;
mod foreground;
mod furnish;
mod handover;
mod hold;
mod internet;
mod notifier;
mod prepare;
mod resolve;
mod scene;
mod shared;
mod shells;
mod sockets;
mod spawn;
mod streak;
mod syscalls;

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, io};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{DumpableBehavior, Resource, Rlimit, Signal, WaitOptions};

use self::arrival::Reception;
use self::caller::Identity;
use self::cron::Jobs;
use self::hold::{Hold, signal_all};
use self::notifier::Events;
use self::shared::Shared;
use self::shells::Shells;
use super::accounts::Account;
use super::error::Doing;
use super::link::{Call, Event, Link, Reply, Request};
use super::names::INIT_NAME;
use super::paths::{as_path, raw};
use super::poll::{is_ready, wait};
use super::procs::{self, Job};
use super::sys;
use crate::wire::{Answer, Channel, Program, Spawn, layout};

/// How long killed processes get to be gone.
const KILL_PATIENCE: Duration = Duration::from_secs(3);
/// The most processes that are listed when the visitor is stopped.
const MAX_LISTED: usize = 1024;

/// Starts again under an ordinary name, and without the cluster's variables.
pub fn rename() -> io::Result<()> {
    let kept = env::vars_os().filter(|(name, _)| name == notifier::SWITCH);
    Err(Command::new(layout::INIT).arg0(INIT_NAME).env_clear().envs(kept).exec())
}

pub fn run() -> io::Result<()> {
    // Anywhere else, `Halt` would kill a real machine's processes.
    if !rustix::process::getpid().is_init() {
        return Err(io::Error::other("init must be the first process of a container"));
    }
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::thread::set_no_new_privs(true)?;
    sys::use_one_arena();
    rustix::process::umask(0o022.into());
    // The soft limits of a login, where a container's are often enormous.
    for (resource, soft) in [(Resource::Nofile, sys::MAX_DESCRIPTORS as u64), (Resource::Core, 0)] {
        let maximum = rustix::process::getrlimit(resource).maximum;
        rustix::process::setrlimit(resource, Rlimit { current: Some(maximum.unwrap_or(soft).min(soft)), maximum })?;
    }
    let children = sys::signal_fd(&[libc::SIGCHLD])?;
    let (mut link, events) = handover::meet_witness().doing("meeting the witness")?;
    let (bait, description) = loop {
        match link.receive() {
            Ok(Request::Prepare(bait, description)) => break (bait, description),
            Ok(_) => link.send(&Reply::Halted, &[])?,
            Err(_) => return Ok(()),
        }
    };
    let shared = Arc::new(Shared::new(description.seed));
    let (events, reception, jobs) = match prepare::prepare(&shared, events, &bait, *description) {
        Ok(prepared) => prepared,
        // The box takes no visitor, and lives on so that the pod's end does not hide the cause.
        Err(error) => {
            while link.send(&Reply::Failed(error.to_string()), &[]).and_then(|()| link.receive::<Request>()).is_ok() {}
            return Ok(());
        }
    };
    let (reception, leaders, shells, dying) = (Some(reception), HashMap::new(), Shells::default(), Vec::new());
    let mut init = Init { link, events, shared, reception, jobs, account: None, leaders, shells, dying, hold: None };
    loop {
        while let Some(request) = init.link.take()? {
            init.serve(request)?;
        }
        init.confirm_deaths()?;
        let mut fds = [PollFd::new(&init.link, PollFlags::IN), PollFd::new(&children, PollFlags::IN)];
        wait(&mut fds, (!init.dying.is_empty()).then_some(Duration::from_millis(2)))?;
        let [asked, bereaved] = fds.each_ref().map(is_ready);
        if bereaved {
            let _ = rustix::io::read(&children, &mut [0; 512]);
            init.reap()?;
        }
        // Nothing may run without a witness, and the kernel kills every process of the box when init ends.
        if asked && init.link.fill().is_err() {
            return Ok(());
        }
    }
}

struct Init {
    link: Link,
    events: Events,
    shared: Arc<Shared>,
    /// `None` from the claim on.
    reception: Option<Reception>,
    jobs: Option<Jobs>,
    /// `None` before the claim and after the halt.
    account: Option<Account>,
    leaders: HashMap<u32, Channel>,
    shells: Shells,
    dying: Vec<Dying>,
    hold: Option<Hold>,
}

/// Killed processes whose end is awaited: one group, or with `None` all.
struct Dying {
    group: Option<u32>,
    deadline: Instant,
    reply: Box<dyn FnOnce(bool) -> Reply>,
}

impl Init {
    fn serve(&mut self, request: Request) -> io::Result<()> {
        let reply = match request {
            Request::Prepare(..) => return Ok(()),
            Request::Arrive(fact) => {
                self.reception.iter_mut().for_each(|reception| reception.hear(fact.clone()));
                return Ok(());
            }
            Request::Claim { user } => {
                match self.reception.take().map(|it| it.admit(&user, &self.shared)).transpose() {
                    Ok(account) => {
                        self.account = account;
                        self.events.send(&Event::Claimed, &[])?;
                        // Where calls are not held, a quick first command could otherwise get into the baseline.
                        self.shared.outbox.tell(Call::Detach(Vec::new()));
                        return Ok(());
                    }
                    Err(error) => Reply::Failed(format!("making the visitor's account: {error}")),
                }
            }
            Request::Spawn { spawn, tty } => self.spawn(&spawn, tty.as_deref())?,
            Request::HungUp { channel } => {
                self.leader(channel).into_iter().for_each(|leader| self.shells.hung_up(leader));
                return Ok(());
            }
            Request::Signal { channel, name } => {
                if let Some((leader, signal)) = self.leader(channel).zip(spawn::signal_named(&name)) {
                    self.shared.children.signal_group(leader, signal);
                }
                return Ok(());
            }
            Request::Kill { channel, leader } => match leader.or(self.leader(channel)) {
                Some(group) => {
                    self.kill(Some(group), move |gone| Reply::Killed { channel, gone });
                    return Ok(());
                }
                None => Reply::Killed { channel, gone: true },
            },
            Request::IsDirectory { id, path } => {
                let yes = self.account.as_ref().is_some_and(|account| account.home.join(as_path(&path)).is_dir());
                yes_or_no(id, yes)
            }
            Request::Foreground { id, channel, has_input } => {
                let group = self.leader(channel).and_then(foreground::group);
                let awaits_input =
                    !has_input && group.is_some_and(|it| foreground::reads_terminal(it, &self.shared.children));
                Reply::Foreground {
                    id,
                    channel,
                    is_leader: group.is_some() && group == self.leader(channel),
                    awaits_input,
                }
            }
            Request::KillForeground { id, channel } => match self.leader(channel).and_then(foreground::group) {
                Some(group) if Some(group) != self.leader(channel) => {
                    self.kill(Some(group), move |yes| yes_or_no(id, yes));
                    return Ok(());
                }
                _ => yes_or_no(id, false),
            },
            Request::Home { id } => {
                let home = self.account.as_ref().map(|account| Answer::Path(raw(account.start_directory())));
                Reply::Answer { id, answer: home.unwrap_or(Answer::No) }
            }
            Request::IsBusy { id } => yes_or_no(id, self.is_busy()),
            Request::IsUntouched { id } => {
                // A decoy that was killed may not have been reaped yet.
                self.reap()?;
                yes_or_no(id, !self.is_busy() && !self.shared.is_touched() && !arrival::was_read_of(&self.shared))
            }
            Request::Hold => {
                // In this order, or what init stops for a new child would seem to have been stopped by the visitor.
                let hold = self.hold.get_or_insert_with(Hold::begin);
                self.shared.children.set_held(true);
                hold.renew();
                return Ok(());
            }
            Request::Release => {
                self.shared.children.set_held(false);
                self.hold.take().into_iter().for_each(Hold::release);
                return Ok(());
            }
            Request::Halt => return self.halt(),
        };
        self.link.send(&reply, &[])
    }

    fn spawn(&mut self, spawn: &Spawn, tty: Option<&str>) -> io::Result<Reply> {
        let count = if tty.is_some() { 1 } else { 3 };
        let stdio = (0..count).map(|_| self.link.take_fd()).collect::<io::Result<Vec<_>>>()?;
        let account = self.account.as_ref().ok_or_else(|| io::Error::other("the box takes no commands"));
        let channel = spawn.channel;
        Ok(match account.and_then(|account| spawn::start(&self.shared, account, spawn, &stdio, tty)) {
            Ok(pid) => {
                self.leaders.insert(pid, channel);
                if tty.is_some() && spawn.program == Program::Login {
                    self.account.iter().for_each(|account| self.shells.started(pid, account));
                }
                Reply::Spawned { channel, pid }
            }
            Err(error) => Reply::SpawnFailed { channel, message: error.to_string() },
        })
    }

    fn leader(&self, channel: Channel) -> Option<u32> {
        self.leaders.iter().find_map(|(&pid, &led)| (led == channel).then_some(pid))
    }

    fn reap(&mut self) -> io::Result<()> {
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            let pid = pid.as_raw_pid() as u32;
            self.shared.forget_decoy(pid);
            self.shells.ended(pid);
            self.shared.children.ended(pid, status.as_raw());
            if let Some(channel) = self.leaders.remove(&pid) {
                self.link.send(&Reply::Exited { channel, exit: spawn::exit_of(status.as_raw()) }, &[])?;
            }
        }
        Ok(())
    }

    fn kill(&mut self, group: Option<u32>, reply: impl FnOnce(bool) -> Reply + 'static) {
        match group {
            Some(group) => self.shared.children.signal_group(group, Signal::KILL),
            None => signal_all(Signal::KILL),
        }
        self.dying.push(Dying { group, deadline: Instant::now() + KILL_PATIENCE, reply: Box::new(reply) });
    }

    /// Every process but init and the decoys.
    fn visitors(&self) -> impl Iterator<Item = u32> {
        procs::visitors().filter(|pid| self.shared.scene.get().is_none_or(|scene| scene.decoy(*pid).is_none()))
    }

    fn is_busy(&self) -> bool {
        let has_cron = self.shared.scene.get().is_some_and(|scene| scene.service("cron").is_some());
        self.visitors().filter_map(Job::of).any(|job| !job.is_zombie)
            || has_cron && self.jobs.as_ref().is_some_and(Jobs::are_scheduled)
    }

    fn halt(&mut self) -> io::Result<()> {
        (self.reception, self.account) = (None, None);
        self.shared.children.halt();
        signal_all(Signal::STOP);
        for pid in self.visitors().take(MAX_LISTED) {
            let _identity = Identity::of(pid);
            if !self.shells.ends_with_the_visit(pid)
                && let Some(process) = procs::describe(pid)
            {
                self.link.send(&Reply::Running(process), &[])?;
            }
        }
        self.kill(None, |_| Reply::Halted);
        Ok(())
    }

    fn confirm_deaths(&mut self) -> io::Result<()> {
        for dying in std::mem::take(&mut self.dying) {
            let mut living = procs::visitors().filter_map(Job::of).filter(|job| !job.is_zombie);
            let gone = !living.any(|job| dying.group.is_none_or(|group| group == job.group));
            if gone || Instant::now() > dying.deadline {
                self.link.send(&(dying.reply)(gone), &[])?;
            } else {
                self.dying.push(dying);
            }
        }
        Ok(())
    }
}

fn yes_or_no(id: u32, yes: bool) -> Reply {
    Reply::Answer { id, answer: if yes { Answer::Yes } else { Answer::No } }
}
