//! Starts a visitor's program as OpenSSH would, and names how it ended.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::fchown;

use rustix::process::Signal;

use super::children::{Kin, Streams};
use super::scene::Scene;
use super::shared::Shared;
use crate::guest::accounts::Account;
use crate::guest::names::SFTP_NAME;
use crate::guest::paths::raw;
use crate::guest::petition::Job;
use crate::wire::{Exit, Program, Raw, Spawn};

const TTY_GROUP: u32 = 5;

/// Linux's signals from 1 on, as SSH writes them.
const SIGNALS: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM",
    "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO",
    "PWR", "SYS",
];

/// `stdio` is a terminal or three pipes. Returns the process.
pub fn start(
    shared: &Shared,
    account: &Account,
    spawn: &Spawn,
    stdio: &[OwnedFd],
    tty: Option<&str>,
) -> io::Result<u32> {
    let (shell, scene) = (account.shell.as_str(), shared.scene.get());
    let (program, argv) = match &spawn.program {
        Program::Login => (shell, vec![account.login_shell_name().into()]),
        Program::Command(command) => (shell, vec![account.shell_name().into(), "-c".into(), command.clone()]),
        // This binary no longer has a name in the box.
        Program::Sftp => ("/proc/self/exe", vec![SFTP_NAME.into()]),
    };
    let preamble = spawn.preamble.as_deref().map(filled_pipe).transpose()?;
    // The user must own these to open them again, as /dev/stdin or /dev/fd/9. gVisor lets nobody give a pipe away.
    for fd in stdio.iter().chain(&preamble) {
        let _ = fchown(fd, Some(account.uid), Some(if tty.is_some() { TTY_GROUP } else { account.gid }));
    }
    let stdio = match stdio {
        [terminal] => [terminal; 3],
        [input, output, errors] => [input, output, errors],
        _ => return Err(io::Error::other("a program needs a terminal or three pipes")),
    };
    let (env, cwd) = (environment(account, spawn, tty, scene), raw(account.start_directory()));
    let job = Job { program: program.to_owned().into(), argv, env, cwd, has_terminal: tty.is_some(), ..Job::default() };
    let streams = Streams { stdio: stdio.map(AsFd::as_fd), preamble: preamble.as_ref().map(AsFd::as_fd) };
    shared.children.start(account, &job, streams, Kin { parent: scene.and_then(Scene::session), on_exit: None })
}

fn environment(account: &Account, spawn: &Spawn, tty: Option<&str>, scene: Option<&Scene>) -> Vec<Raw> {
    let usual = account.variables();
    let mut variables = BTreeMap::from_iter(usual.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())));
    if let Some((terminal, tty)) = spawn.terminal.as_ref().zip(tty) {
        variables.insert(b"SSH_TTY", tty.as_bytes());
        if !terminal.term.is_empty() {
            variables.insert(b"TERM", terminal.term.as_bytes());
        }
    }
    let added = spawn.env.iter().map(|(name, value)| (&**name, &**value));
    variables.extend(added.filter(|(name, _)| !name.is_empty() && !name.contains(&b'=') && !name.contains(&0)));
    // The listener's address would not be the one that the box has.
    let client = variables.get(&b"SSH_CLIENT"[..]).and_then(|client| str::from_utf8(client).ok()?.rsplit_once(' '));
    let connection =
        client.zip(scene.and_then(|it| it.address)).map(|((from, port), to)| format!("{from} {to} {port}"));
    variables.extend(connection.as_ref().map(|connection| (&b"SSH_CONNECTION"[..], connection.as_bytes())));
    variables.into_iter().map(|(name, value)| [name, value].join(&b'=').into()).collect()
}

pub fn filled_pipe(content: &[u8]) -> io::Result<OwnedFd> {
    let (reader, mut writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&writer, true)?;
    writer.write_all(content)?;
    Ok(reader.into())
}

pub fn signal_named(name: &str) -> Option<Signal> {
    Signal::from_named_raw(SIGNALS.iter().position(|&known| known == name)? as i32 + 1)
}

pub fn exit_of(status: i32) -> Exit {
    if !libc::WIFSIGNALED(status) {
        return Exit::Code(libc::WEXITSTATUS(status) as u8);
    }
    let number = libc::WTERMSIG(status) as u8;
    let name = SIGNALS.get(usize::from(number) - 1).unwrap_or(&"SIG@openssh.com");
    Exit::Signal { number, name: (*name).into(), core_dumped: libc::WCOREDUMP(status) }
}
