//! The released items of `skep::mcp`.

use std::sync::Arc;

use skep::{api, mcp, session};
use tokio::net::TcpListener;

async_signatures! {
    mcp::serve: fn(hub: Arc<session::Hub>, listener: TcpListener, spec: api::McpSpec);
}
