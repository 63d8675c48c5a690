//! The SSH server: russh under Skep's own accept loop, deadlines and limits.

mod auth;
mod config;
mod forward;
mod handler;
mod host_keys;
mod opening;
mod sink;
mod tap;
mod visit;

use std::sync::Arc;

use russh::keys::PrivateKey;
use tokio::net::TcpListener;

pub use host_keys::{HostKeyError, host_keys};

use crate::api::SshSpec;
use crate::event::Protocol;
use crate::session::{self, Hub};

/// Runs until the hub stops.
pub async fn serve(hub: Arc<Hub>, listener: TcpListener, spec: &SshSpec, keys: Vec<PrivateKey>) {
    let config = Arc::new(config::server(spec, keys));
    session::accept(hub, listener, Protocol::Ssh, move |connection, socket| {
        visit::serve(config.clone(), connection, socket)
    })
    .await;
}
