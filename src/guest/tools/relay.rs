//! Stands between a visitor and the job that init runs for them, which is no child of theirs.
//!
//! At a terminal the job gets one of its own, as under Debian's `use_pty`, since a terminal serves only one session.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, Termios};

use super::client::Desk;
use crate::guest::petition::{Becoming, Petition, Ruling};
use crate::guest::poll::{is_ready, wait};
use crate::guest::sys;

const FORWARDED: [i32; 7] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGWINCH];
/// A job that ends sooner leaves the lines that were typed ahead to the shell.
const INPUT_DELAY: Duration = Duration::from_millis(200);
/// The most that is passed on after the job has ended, from what it left running.
const LAST_READS: usize = 64;

struct Terminal {
    master: OwnedFd,
    slave: OwnedFd,
    /// The visitor's own, to be put back.
    settings: Termios,
}

impl Terminal {
    /// `None` unless the visitor is at a terminal, in the foreground.
    fn open() -> Option<Self> {
        let (input, flags) = (io::stdin(), OpenptFlags::RDWR | OpenptFlags::NOCTTY);
        (termios::isatty(io::stdout()) && termios::tcgetpgrp(&input) == Ok(rustix::process::getpgrp())).then_some(())?;
        let (master, settings) = (pty::openpt(flags).ok()?, termios::tcgetattr(&input).ok()?);
        let slave = pty::unlockpt(&master).and_then(|()| pty::ioctl_tiocgptpeer(&master, flags)).ok()?;
        termios::tcsetattr(&slave, OptionalActions::Now, &settings)
            .and(rustix::io::ioctl_fionbio(&master, true))
            .ok()?;
        Some(Self { master, slave, settings }).inspect(Self::resize)
    }

    fn resize(&self) {
        let _ = termios::tcgetwinsize(io::stdin()).and_then(|size| termios::tcsetwinsize(&self.master, size));
    }

    /// Says whether there was anything.
    fn show(&self) -> bool {
        let mut buffer = [0; 16 * 1024];
        let length = rustix::io::read(&self.master, &mut buffer).unwrap_or(0);
        let mut output = io::stdout();
        length > 0
            && io::Write::write_all(&mut output, buffer.split_at(length).0).and(io::Write::flush(&mut output)).is_ok()
    }
}

/// Makes the petition, and if a job starts, returns when that has ended.
pub fn petition(desk: &mut Desk, mut becoming: Becoming) -> io::Result<Ruling> {
    let Some(job) = &mut becoming.job else { return desk.ask(&Petition::Become(becoming)) };
    let (terminal, own) =
        (if job.is_detached { None } else { Terminal::open() }, (io::stdin(), io::stdout(), io::stderr()));
    job.has_terminal = terminal.is_some();
    let slave = terminal.as_ref().map(|terminal| terminal.slave.as_fd());
    let stdio =
        [own.0.as_fd(), own.1.as_fd(), own.2.as_fd()].map(|fd| slave.filter(|_| termios::isatty(fd)).unwrap_or(fd));
    desk.tell(&Petition::Become(becoming), &stdio)?;
    match desk.hear()? {
        Ruling::Started => {}
        other => return Ok(other),
    }
    if let Some(mut raw) = terminal.as_ref().map(|terminal| terminal.settings.clone()) {
        raw.make_raw();
        termios::tcsetattr(&own.0, OptionalActions::Drain, &raw)?;
    }
    let ruling = follow(desk, terminal.as_ref(), own.0.as_fd());
    if let Some(terminal) = terminal {
        (0..LAST_READS).all(|_| terminal.show());
        let _ = termios::tcsetattr(&own.0, OptionalActions::Drain, &terminal.settings);
    }
    ruling
}

fn follow(desk: &mut Desk, terminal: Option<&Terminal>, input: BorrowedFd) -> io::Result<Ruling> {
    let signals = sys::signal_fd(&Vec::from_iter(FORWARDED.into_iter().filter(|signal| !sys::is_ignored(*signal))))?;
    let (began, mut typed) = (Instant::now(), Vec::new());
    loop {
        match desk.0.take()? {
            Some(Ruling::Failed(cause)) => return Err(io::Error::other(cause)),
            Some(ruling) => return Ok(ruling),
            None => {}
        }
        let delay = INPUT_DELAY.checked_sub(began.elapsed());
        let mut fds = vec![PollFd::new(&desk.0, PollFlags::IN), PollFd::new(&signals, PollFlags::IN)];
        if let Some(Terminal { master, .. }) = terminal {
            fds.push(PollFd::new(
                master,
                if typed.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT },
            ));
            fds.extend((typed.is_empty() && delay.is_none()).then(|| PollFd::new(&input, PollFlags::IN)));
        }
        wait(&mut fds, delay)?;
        let [ruled, signalled, has_keys] = [0, 1, 3].map(|index| fds.get(index).is_some_and(is_ready));
        let mut info = [0; 128];
        if signalled && rustix::io::read(&signals, &mut info).is_ok() {
            let [signal, ..] = info.map(i32::from);
            match terminal {
                Some(terminal) if signal == libc::SIGWINCH => terminal.resize(),
                _ => desk.tell(&Petition::Signal(signal), &[])?,
            }
        }
        if let Some(terminal) = terminal {
            typed.reserve(4096);
            if has_keys && !matches!(rustix::io::read(input, rustix::buffer::spare_capacity(&mut typed)), Ok(1..)) {
                return Ok(Ruling::Exited(libc::SIGHUP));
            }
            typed.drain(..rustix::io::write(&terminal.master, &typed).unwrap_or(0));
            terminal.show();
        }
        if ruled {
            desk.0.fill()?;
        }
    }
}

/// As a shell reports it.
pub fn code(status: i32) -> u8 {
    (if libc::WIFSIGNALED(status) { 128 + libc::WTERMSIG(status) } else { libc::WEXITSTATUS(status) }) as u8
}
