//! Tells the terminals' login shells, which end with the visit, from what a visitor has left running.
//!
//! A hang-up and the halt come within a moment of each other, so whether such a shell is still there is chance.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::guest::accounts::Account;
use crate::guest::procs;

/// A shell that outlasts its hang-up by this was made to stay.
const HANGUP_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Shells(HashMap<u32, Shell>);

struct Shell {
    program: PathBuf,
    command_line: String,
    hung_up: Option<Instant>,
}

impl Shells {
    pub fn started(&mut self, pid: u32, account: &Account) {
        if let Ok(program) = fs::canonicalize(&account.shell) {
            self.0.insert(pid, Shell { program, command_line: account.login_shell_name() + "\0", hung_up: None });
        }
    }

    pub fn hung_up(&mut self, pid: u32) {
        self.0.entry(pid).and_modify(|shell| _ = shell.hung_up.get_or_insert_with(Instant::now));
    }

    pub fn ended(&mut self, pid: u32) {
        self.0.remove(&pid);
    }

    /// Needs the process's own file identity.
    pub fn ends_with_the_visit(&self, pid: u32) -> bool {
        self.0.get(&pid).is_some_and(|shell| {
            shell.hung_up.is_none_or(|since| since.elapsed() < HANGUP_PATIENCE)
                && procs::program(pid) == shell.program
                && procs::command_line(pid) == shell.command_line.as_bytes()
                && !procs::ignores(pid, Signal::HUP)
        })
    }
}
