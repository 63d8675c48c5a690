//! Accepts TCP connections, learns who is behind each, and hands those within the limits to a protocol.

use std::io::Cursor;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::Either;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Chain, Join};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tracing::Instrument;

use super::connection::Connection;
use super::gate::Gate;
use super::proxy::{self, Opening};
use crate::event::{Protocol, Reason};

/// The most sockets whose source is not yet known. Further ones wait in the kernel's backlog.
const UNDECIDED: usize = 1024;
/// A balancer that has said nothing by now may be holding its header until the client speaks.
const LATE: Duration = Duration::from_secs(1);
/// Those that are waited for after that, until `loginTimeout`. Further ones are closed.
static LATE_HEADERS: Semaphore = Semaphore::const_new(1024);

/// What a protocol says first, for a client that waits to be spoken to.
pub(crate) type Greeting = Arc<dyn Fn() -> String + Send + Sync>;

/// The visitor's bytes, from after any PROXY header.
pub type Socket = Join<Chain<Cursor<Vec<u8>>, OwnedReadHalf>, OwnedWriteHalf>;

/// Runs until the listener stops. `serve` must end its connection with [`Connection::close`]. Without a `greeting`, a
/// balancer that is silent for long is taken for the visitor.
pub(crate) async fn accept<F: Future<Output = ()> + Send + 'static>(
    gate: Arc<Gate>,
    listener: TcpListener,
    protocol: Protocol,
    greeting: Option<Greeting>,
    serve: impl Fn(Arc<Connection>, Socket) -> F + Clone + Send + 'static,
) {
    let undecided = Arc::new(Semaphore::new(UNDECIDED));
    let accepting = async {
        while let Ok(permit) = undecided.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let (shared, serve, greeting) = (gate.clone(), serve.clone(), greeting.clone());
                    gate.tasks.spawn(async move {
                        if let Some((connection, socket)) =
                            greet(shared, stream, peer, protocol, greeting, permit).await
                        {
                            let span = connection.span();
                            Box::pin(serve(connection, socket)).instrument(span).await;
                        }
                    });
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    gate.stopping.run_until_cancelled(accepting).await;
}

async fn greet(
    gate: Arc<Gate>,
    mut stream: TcpStream,
    peer: std::net::SocketAddr,
    protocol: Protocol,
    greeting: Option<Greeting>,
    undecided: OwnedSemaphorePermit,
) -> Option<(Arc<Connection>, Socket)> {
    // These fail only for a socket that is already dead, which the protocol finds out.
    let _ = stream.set_nodelay(true);
    let mut local = stream.local_addr().unwrap_or(peer);
    // The port that the visitor dialled is the Service's, not this pod's.
    let config = gate.config.load_full();
    local.set_port(match (protocol, &config.spec.ssh, &config.spec.mcp) {
        (Protocol::Ssh, Some(ssh), _) => ssh.service_port(),
        (Protocol::Mcp, _, Some(mcp)) => mcp.port,
        _ => local.port(),
    });
    let mut has_header = config.spec.service.proxy_protocol_from.contains(peer.ip().to_canonical());
    let patience = if greeting.is_some() { LATE } else { proxy::HEADER_TIMEOUT };
    let is_late = has_header && timeout(patience, stream.peek(&mut [0])).await.is_err();
    has_header &= !is_late || greeting.is_some();
    let greeting = greeting.filter(|_| is_late).map(|greeting| greeting());
    let is_told_something = greeting.as_ref().is_some_and(|greeting| !greeting.is_empty());
    let _permit = match &greeting {
        None => Either::Left(undecided),
        Some(greeting) => {
            drop(undecided);
            let awaited = await_late_header(&mut stream, greeting, *config.spec.limits.login_timeout);
            match gate.stopping.run_until_cancelled(awaited).await.unwrap_or(Err(Reason::Shutdown)) {
                Ok(permit) => Either::Right(permit),
                Err(reason) => {
                    Connection::open(gate, protocol, peer, local, None)?.close(reason, None);
                    return None;
                }
            }
        }
    };
    let (opening, rest) = if has_header { proxy::read(&mut stream).await } else { (Opening::Direct, Vec::new()) };
    let connection = match opening {
        // It has had the banner, and so may have been a scanner.
        Opening::Left if is_told_something => {
            Connection::open(gate, protocol, peer, local, None)?.close(Reason::ClientClosed, None);
            return None;
        }
        Opening::HealthCheck | Opening::Left => {
            gate.count_ignored("health_check");
            return None;
        }
        Opening::Proxied { source, destination } => {
            Connection::open(gate, protocol, source, destination, Some(peer.ip()))?
        }
        Opening::Direct => Connection::open(gate, protocol, peer, local, None)?,
        Opening::Malformed => {
            Connection::open(gate, protocol, peer, local, None)?.close(Reason::ProxyHeader, None);
            return None;
        }
    };
    connection.was_greeted.store(is_told_something, Ordering::Relaxed);
    let (read, write) = stream.into_split();
    Some((connection, tokio::io::join(Cursor::new(rest).chain(read), write)))
}

/// Speaks first, and returns once the peer has too, or has left.
async fn await_late_header(
    stream: &mut TcpStream,
    greeting: &str,
    patience: Duration,
) -> Result<SemaphorePermit<'static>, Reason> {
    let permit = LATE_HEADERS.try_acquire().or(Err(Reason::ProxyHeader))?;
    let speaking = async {
        stream.write_all(greeting.as_bytes()).await?;
        stream.peek(&mut [0]).await
    };
    timeout(patience, speaking).await.map(|_| permit).or(Err(Reason::LoginTimeout))
}
