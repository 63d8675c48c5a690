//! The MCP honeypot: one terminal tool over streamable HTTP, with no authentication.

mod clients;
mod endpoint;
mod exchange;
mod forwarded;
mod http;
mod methods;
mod rpc;
mod tool;

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::clients::Clients;
use crate::api::McpSpec;
use crate::event::Protocol;
use crate::session::{self, Hub};

/// The bytes that all large requests together may hold in memory, and all large answers.
const REQUEST_MEMORY: usize = 32 * 1024 * 1024;
const ANSWER_MEMORY: usize = 32 * 1024 * 1024;

struct Server {
    hub: Arc<Hub>,
    spec: McpSpec,
    clients: Clients,
    request_memory: Arc<Semaphore>,
    answer_memory: Arc<Semaphore>,
}

/// Runs until the hub stops.
pub async fn serve(hub: Arc<Hub>, listener: TcpListener, spec: McpSpec) {
    let server = Arc::new(Server {
        clients: Clients::new(*hub.config.spec.limits.session_timeout),
        hub: hub.clone(),
        spec,
        request_memory: Arc::new(Semaphore::new(REQUEST_MEMORY)),
        answer_memory: Arc::new(Semaphore::new(ANSWER_MEMORY)),
    });
    let serve = move |connection, socket| http::serve(server.clone(), connection, socket);
    session::accept(hub, listener, Protocol::Mcp, serve).await;
}
