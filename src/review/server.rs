//! Answers requests over HTTP, on a loopback port that only a port-forward reaches.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use bytes::Bytes;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};

use super::Error;
use super::pipe::Pipe;
use super::store::Store;

pub(super) const ASK: &str = "/v1/ask";
pub(super) const PING: &str = "/v1/ping";

/// Each answer holds a thread until its reader has taken the last byte.
const ANSWERS_AT_ONCE: usize = 6;
const PATIENCE: Duration = Duration::from_secs(30);
const INDEX_EVERY: Duration = Duration::from_secs(300);

struct Server {
    store: Store,
    turns: Arc<Semaphore>,
    asked: Notify,
}

/// Serves the store at `root`, and keeps its index close to current, so that no reader has much to catch up on.
pub async fn serve(root: PathBuf, listener: TcpListener, further: Router) -> io::Result<()> {
    let server = Server::new(root);
    let indexing = async {
        loop {
            sleep(INDEX_EVERY).await;
            let server = server.clone();
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || server.store.catch_up()).await {
                tracing::warn!(%error, "cannot index the evidence");
            }
        }
    };
    tokio::select! {
        outcome = server.clone().run(listener, further) => outcome,
        never = indexing => never,
    }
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
        let routes = Router::new().route(ASK, post(ask)).route(PING, post(ping)).with_state(self).merge(further);
        axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).await
    }
}

async fn ask(State(server): State<Arc<Server>>, body: Bytes) -> Response {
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
        server.store.answer(request, out)
    });
    pipe.into_response().await
}
