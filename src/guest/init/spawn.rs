//! Starts a visitor's program as OpenSSH would, and names how it ended.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::fchown;

use rustix::process::Signal;

use super::account::Account;
use crate::guest::names::SFTP_NAME;
use crate::guest::sys;
use crate::wire::{Exit, Program, Spawn};

const ROOT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const USER_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/games";
const TTY_GROUP: u32 = 5;

/// Linux's signals from 1 on, as SSH writes them.
const SIGNALS: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM",
    "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO",
    "PWR", "SYS",
];

/// `stdio` is a terminal or three pipes. Returns the process.
pub fn start(account: &Account, spawn: &Spawn, stdio: &[OwnedFd], tty: Option<&str>) -> io::Result<u32> {
    let shell = account.shell.as_str();
    let shell_name = shell.rsplit('/').next().unwrap_or(shell);
    let (program, argv) = match &spawn.program {
        Program::Login => (shell, vec![c_string(format!("-{shell_name}"))]),
        Program::Command(command) => (shell, vec![c_string(shell_name), c_string("-c"), c_string(command)]),
        // This binary no longer has a name in the box.
        Program::Sftp => ("/proc/self/exe", vec![c_string(SFTP_NAME)]),
    };
    let preamble = spawn.preamble.as_deref().map(filled_pipe).transpose()?;
    // The user must own these to open them again, as /dev/stdin or /dev/fd/9.
    for fd in stdio.iter().chain(&preamble) {
        fchown(fd, Some(account.uid), Some(if tty.is_some() { TTY_GROUP } else { account.gid }))?;
    }
    let stdio = match stdio {
        [terminal] => [terminal; 3],
        [input, output, errors] => [input, output, errors],
        _ => return Err(io::Error::other("a program needs a terminal or three pipes")),
    };
    let cwd = account.start_directory();
    sys::launch(&sys::Launch {
        program: &c_string(program),
        argv: &argv,
        env: &environment(account, spawn, tty),
        cwd: &c_string(cwd.as_os_str().as_bytes()),
        uid: account.uid,
        gid: account.gid,
        groups: &account.groups,
        stdio: stdio.map(AsFd::as_fd),
        is_terminal: tty.is_some(),
        preamble: preamble.as_ref().map(AsFd::as_fd),
    })
}

fn environment(account: &Account, spawn: &Spawn, tty: Option<&str>) -> Vec<CString> {
    let mut variables = BTreeMap::<&[u8], &[u8]>::from([
        (&b"USER"[..], account.name.as_bytes()),
        (b"LOGNAME", account.name.as_bytes()),
        (b"HOME", account.home.as_os_str().as_bytes()),
        (b"SHELL", account.shell.as_bytes()),
        (b"PATH", if account.uid == 0 { ROOT_PATH } else { USER_PATH }.as_bytes()),
    ]);
    if let Some((terminal, tty)) = spawn.terminal.as_ref().zip(tty) {
        variables.insert(b"SSH_TTY", tty.as_bytes());
        if !terminal.term.is_empty() {
            variables.insert(b"TERM", terminal.term.as_bytes());
        }
    }
    let added = spawn.env.iter().map(|(name, value)| (&**name, &**value));
    variables.extend(added.filter(|(name, _)| !name.is_empty() && !name.contains(&b'=') && !name.contains(&0)));
    variables.into_iter().map(|(name, value)| c_string([name, value].join(&b'='))).collect()
}

/// The bytes up to the first NUL, as C would read them.
fn c_string(bytes: impl AsRef<[u8]>) -> CString {
    CString::new(bytes.as_ref().split(|&byte| byte == 0).next().unwrap_or_default()).unwrap_or_default()
}

fn filled_pipe(content: &[u8]) -> io::Result<OwnedFd> {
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
