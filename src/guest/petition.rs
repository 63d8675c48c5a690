//! What the tools in the box ask of init, and what it answers. A tool is the visitor's: init believes none of it.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::machine::Model;
use crate::wire::Raw;

/// It has no file, so no visitor can delete it.
pub fn address() -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name("/org/freedesktop/systemd1/notify")
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Petition {
    /// With a job, it carries the three standard streams.
    Become(Becoming),
    /// For the job that runs.
    Signal(i32),
    /// `sudo -k`.
    Forget,
    /// `sudo -l`, once `Become` has been granted.
    Rules,
    /// Checks `old`, and then makes the change, if there is one.
    Password {
        target: String,
        old: Option<Raw>,
        change: Option<PasswordChange>,
    },
    Crontab {
        target: String,
        action: CrontabAction,
    },
    Unit {
        name: String,
        is_users: bool,
        action: UnitAction,
    },
    Units,
    Machine,
    SetHostname(String),
    /// Gets the firewall's rules, having set them first if any are given.
    Firewall(Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Gate {
    Sudo,
    Su,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Becoming {
    pub gate: Gate,
    pub target: String,
    pub group: Option<String>,
    pub password: Option<Raw>,
    /// Nobody is there to be asked for a password.
    pub is_last_try: bool,
    pub job: Option<Job>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub program: Raw,
    pub argv: Vec<Raw>,
    /// Each as `NAME=value`.
    pub env: Vec<Raw>,
    pub cwd: Raw,
    /// Its standard output is a terminal that it is to control.
    pub has_terminal: bool,
    /// It goes on when the tool has ended.
    pub is_detached: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum PasswordChange {
    To(Raw),
    /// What was typed, and then not typed again.
    Mistyped(Vec<Raw>),
    Delete,
    Lock,
    Unlock,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum CrontabAction {
    List,
    Install(Raw),
    Remove,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum UnitAction {
    /// `None` for a service of the machine's own.
    Start(Option<Unit>),
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Unit {
    pub user: Option<String>,
    /// In their order, each with whether it may fail. The last is the service itself.
    pub steps: Vec<(Job, bool)>,
    /// It counts as running once its last step has succeeded.
    pub remains: bool,
    /// The start is over only when the last step is.
    pub is_awaited: bool,
    pub restart: Restart,
    pub restart_millis: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Restart {
    Never,
    OnFailure,
    Always,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnitStatus {
    pub name: String,
    /// Whose it is; 0 for the system's.
    pub owner: u32,
    pub state: UnitState,
    /// In Unix time.
    pub since: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum UnitState {
    Running(u32),
    Exited,
    Restarting,
    Failed,
    Dead,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Ruling {
    Done,
    NeedsPassword,
    WrongPassword,
    /// No rule names the user; or one does, but not for this.
    NotListed,
    Refused,
    NotFound,
    Failed(String),
    /// `Exited` follows.
    Started,
    /// The job's status, as `wait` gives it.
    Exited(i32),
    Text(Raw),
    Units(Vec<UnitStatus>),
    Machine(Box<Model>),
}
