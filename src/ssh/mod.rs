//! The SSH server: russh under Skep's own accept loop, deadlines and limits.

mod auth;
mod config;
mod forward;
mod handler;
mod host_keys;
mod opening;
mod serve;
mod sink;
mod tap;
mod visit;

use std::sync::Arc;

use russh::keys::PrivateKey;
use tokio::net::TcpListener;

pub use host_keys::{HostKeyError, host_keys};

use self::visit::Server;
use crate::api::SshSpec;
use crate::event::Protocol;
use crate::ingress::accept::accept;
use crate::session::Hub;

/// Runs until the hub stops.
pub async fn serve(hub: Arc<Hub>, listener: TcpListener, spec: &SshSpec, keys: Vec<PrivateKey>) {
    let server = Arc::new(Server {
        config: Arc::new(config::server(spec, keys)),
        login_timeout: *hub.config.spec.limits.login_timeout,
        logins: hub.logins.clone(),
        registry: hub.registry.clone(),
    });
    let serve = move |connection, socket| serve::serve(server.clone(), connection, socket);
    accept(hub.gate.clone(), listener, Protocol::Ssh, serve).await;
}
