//! The released items of `skep::ssh`.

use std::fmt::{Debug, Display};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use russh::keys::PrivateKey;
use skep::ssh::{self, HostKeyError};
use skep::{api, session};
use tokio::net::TcpListener;

enums! {
    HostKeyError {
        Io { path: PathBuf, source: io::Error },
        Unreadable { path: PathBuf, source: russh::keys::Error },
        EmptySecret, Generate(russh::keys::ssh_key::Error),
    }
}

implements! {
    HostKeyError: Debug, Display, From<russh::keys::ssh_key::Error>, std::error::Error;
}

signatures! {
    ssh::host_keys: fn(Option<&Path>, &Path) -> Result<Vec<PrivateKey>, HostKeyError>;
}

async_signatures! {
    ssh::serve: fn(hub: Arc<session::Hub>, listener: TcpListener, spec: &api::SshSpec, keys: Vec<PrivateKey>);
}
