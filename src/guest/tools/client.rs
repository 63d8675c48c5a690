//! What every tool needs: its connection to init, its user, and its arguments as text.

use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;

use crate::guest::accounts::Account;
use crate::guest::link::Link;
use crate::guest::machine::Model;
use crate::guest::petition::{self, Petition, Ruling};

/// A tool's status. An error is printed after the tool's name.
pub type Status = Result<u8, Box<dyn std::error::Error>>;

pub struct Desk(pub Link);

impl Desk {
    pub fn connect() -> io::Result<Self> {
        UnixStream::connect_addr(&petition::address()?).map(Link::new).map(Self)
    }

    pub fn tell(&self, petition: &Petition, fds: &[BorrowedFd]) -> io::Result<()> {
        self.0.send(petition, fds)
    }

    pub fn hear(&mut self) -> io::Result<Ruling> {
        match self.0.receive().map_err(|_| io::Error::from_raw_os_error(libc::EAGAIN))? {
            Ruling::Failed(cause) => Err(io::Error::other(cause)),
            ruling => Ok(ruling),
        }
    }

    pub fn ask(&mut self, petition: &Petition) -> io::Result<Ruling> {
        self.tell(petition, &[]).and_then(|()| self.hear())
    }
}

pub fn model() -> io::Result<Model> {
    match Desk::connect()?.ask(&Petition::Machine)? {
        Ruling::Machine(model) => Ok(*model),
        _ => Err(io::Error::from_raw_os_error(libc::ENODEV)),
    }
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn me() -> io::Result<Account> {
    let missing = || io::Error::other("you do not exist in the passwd database");
    Account::with_id(rustix::process::geteuid().as_raw()).ok_or_else(missing)
}

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn words(arguments: &[OsString]) -> Vec<String> {
    arguments.iter().map(|word| word.to_string_lossy().into_owned()).collect()
}

/// Prints a message that does not start with the tool's name.
pub fn fail(status: u8, message: impl std::fmt::Display) -> Status {
    eprintln!("{message}");
    Ok(status)
}
