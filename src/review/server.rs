//! Answers requests over HTTP, on a loopback port that only a port-forward reaches.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;

use super::pipe::Pipe;
use super::store::Store;
use super::{Error, Result};

pub(super) const ASK: &str = "/v1/ask";
pub(super) const FEED: &str = "/v1/feed";
pub(super) const PING: &str = "/v1/ping";

/// Each answer holds a thread until its reader has taken the last byte.
const ANSWERS_AT_ONCE: usize = 6;
const PATIENCE: Duration = Duration::from_secs(30);
/// Room for the picks of half a million sessions.
const REQUEST_BYTES: usize = 32 << 20;

struct Server {
    store: Store,
    turns: Arc<Semaphore>,
    asked: Notify,
}

/// Serves the store at `root`.
pub async fn serve(root: PathBuf, listener: TcpListener, further: Router) -> io::Result<()> {
    Server::new(root).run(listener, further).await
}

/// Serves the store at `root` until no client has been heard from for `idle`.
pub async fn serve_until_idle(root: PathBuf, listener: TcpListener, idle: Duration) -> io::Result<()> {
    let server = Server::new(root);
    tokio::select! {
        outcome = server.clone().run(listener, Router::new()) => outcome,
        () = async { while timeout(idle, server.asked.notified()).await.is_ok() {} } => Ok(()),
    }
}

impl Server {
    fn new(root: PathBuf) -> Arc<Self> {
        let turns = Arc::new(Semaphore::new(ANSWERS_AT_ONCE));
        Arc::new(Self { store: Store::on_volume(root), turns, asked: Notify::new() })
    }

    async fn run(self: Arc<Self>, listener: TcpListener, further: Router) -> io::Result<()> {
        let ping = async |State(server): State<Arc<Self>>| server.asked.notify_one();
        let ask = post(|State(server), body| respond(server, body, Store::answer));
        let feed =
            post(|State(server), body| respond(server, body, Store::feed)).layer(DefaultBodyLimit::max(REQUEST_BYTES));
        let routes = Router::new().route(ASK, ask).route(FEED, feed).route(PING, post(ping));
        let routes = routes.with_state(self).merge(further);
        axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).await
    }
}

async fn respond<T: DeserializeOwned + Send + 'static>(
    server: Arc<Server>,
    body: Bytes,
    answer: fn(&Store, T, &mut dyn Write) -> Result<()>,
) -> Response {
    server.asked.notify_one();
    let Ok(request) = serde_json::from_slice(&body) else {
        let version = env!("CARGO_PKG_VERSION");
        return Error::Invalid(format!("Skep {version} in the cluster does not know this request")).into_response();
    };
    let Ok(Ok(turn)) = timeout(PATIENCE, server.turns.clone().acquire_owned()).await else {
        return Error::Remote(format!("{ANSWERS_AT_ONCE} other readers are at work: try again")).into_response();
    };
    let pipe = Pipe::spawn(&Handle::current(), move |out| {
        let _turn = turn;
        answer(&server.store, request, out)
    });
    pipe.into_response().await
}
