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

use arc_swap::ArcSwap;
use russh::keys::PrivateKey;
use tokio::net::TcpListener;

pub use host_keys::{HostKeyError, host_keys};

use self::visit::Server;
use crate::api::{Limits, SshSpec};
use crate::event::Protocol;
use crate::ingress::accept::accept;
use crate::session::Hub;

/// Runs until the hub stops.
pub async fn serve(hub: Arc<Hub>, listener: TcpListener, spec: &SshSpec, keys: Vec<PrivateKey>) {
    let build = |spec: &SshSpec, limits: &Limits| {
        let server = Server {
            config: Arc::new(config::server(spec, keys.clone())),
            login_timeout: *limits.login_timeout,
            logins: hub.logins.clone(),
            registry: hub.registry.clone(),
        };
        Arc::new((Arc::new(server), format!("{}\r\n", spec.server_version)))
    };
    let current = Arc::new(ArcSwap::new(build(spec, &hub.config.spec.limits)));
    let (greeter, server) = (current.clone(), current.clone());
    let greeting = Arc::new(move || greeter.load().1.clone());
    let serve = move |connection, socket| serve::serve(server.load().0.clone(), connection, socket);
    tokio::select! {
        () = accept(hub.gate.clone(), listener, Protocol::Ssh, Some(greeting), serve) => {}
        () = hub.at_each_change(|spec| spec.ssh.iter().for_each(|ssh| current.store(build(ssh, &spec.limits)))) => {}
    }
}
