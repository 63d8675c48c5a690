//! What runs inside a sandbox pod: init in the box, the witness beside it, and an SFTP server.

mod init;
mod link;
mod procs;
mod sftp;
#[allow(unsafe_code)]
mod sys;
mod witness;

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io};

use rustix::event::{PollFd, Timespec};
use rustix::io::Errno;

use crate::wire::{Raw, layout};

/// The names that `ps` shows. The program's name chooses its part in the box, where it takes no arguments.
const INIT_NAME: &str = "/sbin/init";
const SFTP_NAME: &str = "/usr/lib/openssh/sftp-server";

pub fn main() -> ExitCode {
    let words: Vec<_> = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let outcome = match words.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        [layout::INIT, ..] => init::disguise(),
        [INIT_NAME] => init::run(),
        [SFTP_NAME] => sftp::run(),
        [_, "witness"] => witness::run(),
        [_, "install"] => witness::install(),
        [_, "attach"] => witness::attach(),
        _ => Err(io::Error::other("this program runs only inside a sandbox pod, which starts it")),
    };
    if let Err(error) = &outcome {
        eprintln!("{}: {error}", words.join(" "));
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

/// Says what was being done when a call failed.
trait Doing<T> {
    fn doing(self, what: &str) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: &str) -> io::Result<T> {
        self.map_err(|error| io::Error::other(format!("{what}: {}", error.into())))
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn raw(path: PathBuf) -> Raw {
    path.into_os_string().into_vec().into()
}

/// A path that leads to exactly what a descriptor holds, whatever has happened to its name.
fn fd_path(fd: BorrowedFd) -> String {
    format!("/proc/self/fd/{}", fd.as_raw_fd())
}

/// `poll`, for which a signal is only an early return.
fn wait(fds: &mut [PollFd], timeout: Option<Duration>) -> io::Result<()> {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    match rustix::event::poll(fds, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn is_ready(fd: &PollFd) -> bool {
    !fd.revents().is_empty()
}

/// Starts a thread that the process cannot do without: however it ends, the process does too.
fn spawn_vital(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().spawn(|| {
        if let Ok(Err(error)) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)) {
            eprintln!("{error}");
        }
        std::process::exit(1);
    })?;
    Ok(())
}
