//! What a box is to be like: its machine and its accounts, and what a visitor who returns finds in it.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::Raw;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// Decides whatever is made up, so that all pods of one Honeypot agree.
    pub(crate) seed: u64,
    pub(crate) machine: Option<Machine>,
    pub(crate) users: Vec<User>,
    /// Users, each with the hash of the password that the owner's rules spell out.
    pub(crate) passwords: Vec<(String, String)>,
    /// For each file of the bait, `user` or `user:group`.
    pub(crate) owners: Vec<Option<String>>,
    /// Given where the box has a simulated internet.
    pub(crate) authority: Option<Authority>,
}

/// The CA of the simulated internet, without its key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Authority {
    /// Its common name, which is all of its subject: letters, digits and single spaces.
    pub name: String,
    pub pem: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Machine {
    /// In Unix time.
    pub booted: u64,
    pub cpus: u32,
    /// `None` leaves it to the guest, which knows the architecture and the image.
    pub cpu_model: Option<String>,
    pub kernel: Option<String>,
    pub gpu: Option<String>,
    pub memory: u64,
    pub disk: u64,
    pub ssh_banner: String,
    pub services: Vec<Service>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Service {
    pub name: String,
    pub command: Option<String>,
    pub user: Option<String>,
    pub ports: Option<Vec<u16>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct User {
    pub name: String,
    pub uid: Option<u32>,
    pub groups: Vec<String>,
    pub home: Option<String>,
    pub shell: Option<String>,
    pub sudo: Sudo,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Sudo {
    Password,
    NoPassword,
    #[default]
    None,
}

/// What is known of the visitor who is about to claim the box.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival(pub(crate) Fact);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Fact {
    Login {
        address: IpAddr,
        /// `None` for a key, and over MCP.
        password: Option<Raw>,
    },
    /// An earlier visit had this account.
    Account(Raw),
    /// An earlier visit left this at `path`, at a time in Unix seconds. A visitor chose all of it.
    Left {
        /// The user who sent it, where no witness has seen it arrive. It is put back only if they could do that.
        uploader: Option<Raw>,
        path: Raw,
        kind: Left,
        mode: u32,
        uid: u32,
        gid: u32,
        time: i64,
    },
    /// A piece of the file that was named last.
    Content(Raw),
    /// Of the login's password.
    Hash(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Left {
    Nothing,
    Directory,
    File,
    Symlink(Raw),
}
