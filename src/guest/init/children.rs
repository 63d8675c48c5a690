//! The processes that init starts, for whichever of its threads, and who awaits the end of each.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Mutex;

use rustix::process::{Pid, Signal};

use super::hold;
use crate::Locked;
use crate::guest::accounts::Account;
use crate::guest::petition::Job;
use crate::guest::sys;

#[derive(Default)]
pub struct Children(Mutex<State>);

#[derive(Default)]
struct State {
    is_halted: bool,
    is_held: bool,
    running: HashMap<u32, Kin>,
}

#[derive(Default)]
pub struct Kin {
    /// The process that seems to have started it.
    pub parent: Option<u32>,
    /// Is given its status. It runs on init's first thread, and must not wait.
    pub on_exit: Option<Box<dyn FnOnce(i32) + Send>>,
}

pub struct Streams<'a> {
    pub stdio: [BorrowedFd<'a>; 3],
    pub preamble: Option<BorrowedFd<'a>>,
}

impl<'a> Streams<'a> {
    pub fn of(stdio: [BorrowedFd<'a>; 3]) -> Self {
        Self { stdio, preamble: None }
    }
}

impl Children {
    pub fn start(&self, account: &Account, job: &Job, streams: Streams, kin: Kin) -> io::Result<u32> {
        let [argv, env] = [&job.argv, &job.env].map(|words| words.iter().map(c_string).collect::<Vec<_>>());
        let launch = sys::Launch {
            program: &c_string(&job.program),
            argv: &argv,
            env: &env,
            cwd: &c_string(&job.cwd),
            uid: account.uid,
            gid: account.gid,
            groups: &account.groups,
            stdio: streams.stdio,
            is_terminal: job.has_terminal,
            preamble: streams.preamble,
        };
        // Under the lock, so that the process is known by the time that it is reaped, and none starts after the halt.
        let mut state = self.0.locked();
        if state.is_halted {
            return Err(io::Error::other("the system is going down"));
        }
        let pid = sys::launch(&launch)?;
        state.running.insert(pid, kin);
        if state.is_held {
            hold::signal_all(Signal::STOP);
        }
        Ok(pid)
    }

    /// Starts a job whose output nobody reads.
    pub fn start_unseen(&self, account: &Account, job: &Job, input: Option<BorrowedFd>, kin: Kin) -> io::Result<u32> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        self.start(account, job, Streams::of([input.unwrap_or(null.as_fd()), null.as_fd(), null.as_fd()]), kin)
    }

    pub fn ended(&self, pid: u32, status: i32) {
        let kin = self.0.locked().running.remove(&pid);
        kin.and_then(|kin| kin.on_exit).into_iter().for_each(|on_exit| on_exit(status));
    }

    pub fn halt(&self) {
        self.0.locked().is_halted = true;
    }

    pub fn set_held(&self, is_held: bool) {
        self.0.locked().is_held = is_held;
    }

    pub fn is_running(&self, pid: u32) -> bool {
        self.0.locked().running.contains_key(&pid)
    }

    pub fn parent_of(&self, pid: u32) -> Option<u32> {
        self.0.locked().running.get(&pid)?.parent
    }

    /// The job that a tool such as `sudo` waits for.
    pub fn child_of(&self, parent: u32) -> Option<u32> {
        self.0.locked().running.iter().find_map(|(pid, kin)| (kin.parent == Some(parent)).then_some(*pid))
    }

    pub fn signal_group(&self, group: u32, signal: Signal) {
        let Some(pid) = Pid::from_raw(group as i32).filter(|pid| !pid.is_init()) else { return };
        // A child that was only just forked has no group of its own yet.
        if rustix::process::kill_process_group(pid, signal).is_err() && self.is_running(group) {
            let _ = rustix::process::kill_process(pid, signal);
        }
    }
}

/// The bytes up to the first NUL, as C would read them.
fn c_string(bytes: impl AsRef<[u8]>) -> CString {
    CString::new(bytes.as_ref().split(|&byte| byte == 0).next().unwrap_or_default()).unwrap_or_default()
}
