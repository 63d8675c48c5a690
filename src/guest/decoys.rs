//! The processes that only seem to be services. They run under the filter, as a visitor's do, and know no secret.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Gid, Uid};

use super::accounts::Account;
use super::link::Link;
use super::machine::services::{Decoy, Role};
use super::poll::{is_ready, wait};
use super::sys;

/// How long a client gets to speak, where it speaks first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// Reads the decoys from its input, each with the number of process ids to skip before it. Answers with their ids.
pub fn run() -> io::Result<()> {
    let mut init = Link::new(io::stdin().as_fd().try_clone_to_owned()?.into());
    let mut pids = Vec::new();
    for (skipped, decoy) in init.receive::<Vec<(u32, Decoy)>>()? {
        let ports: Vec<_> = decoy.addresses.iter().filter_map(|address| TcpListener::bind(address).ok()).collect();
        sys::skip_pids(skipped);
        match sys::fork()? {
            Some(pid) => pids.push(pid),
            None => {
                drop(init);
                return live(&decoy, &ports);
            }
        }
    }
    init.send(&pids, &[])
}

fn live(decoy: &Decoy, ports: &[TcpListener]) -> io::Result<()> {
    rustix::thread::set_name(&CString::new(decoy.name.as_str())?)?;
    rustix::process::setsid()?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null).and(rustix::stdio::dup2_stdout(&null)).and(rustix::stdio::dup2_stderr(&null))?;
    drop(null);
    sys::signal_fd(if decoy.role == Role::KernelThread { &[libc::SIGHUP, libc::SIGTERM] } else { &[libc::SIGHUP] })?;
    if let Some(account) = Some(&decoy.user).filter(|user| *user != "root").and_then(|user| Account::named(user)) {
        rustix::thread::set_thread_gid(Gid::from_raw(account.gid))?;
        rustix::thread::set_thread_uid(Uid::from_raw(account.uid))?;
    }
    loop {
        let mut fds: Vec<_> = ports.iter().map(|port| PollFd::new(port, PollFlags::IN)).collect();
        wait(&mut fds, None)?;
        ports.iter().zip(&fds).filter(|(_, fd)| is_ready(fd)).for_each(|(port, _)| drop(greet(port, &decoy.greeting)));
    }
}

fn greet(port: &TcpListener, greeting: &str) -> io::Result<()> {
    let (mut client, from) = port.accept()?;
    // No policy keeps a node from its own pods.
    if !from.ip().is_loopback() && from.ip() != client.local_addr()?.ip() {
        return Ok(());
    }
    client.set_read_timeout(Some(REQUEST_TIMEOUT))?;
    client.write_all(greeting.as_bytes())?;
    // A close with unread input would reset the connection.
    client.read(&mut [0; 4096]).map(drop)
}
