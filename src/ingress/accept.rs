//! Accepts TCP connections, learns who is behind each, and hands those within the limits to a protocol.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, Chain, Join};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::Instrument;

use super::connection::Connection;
use super::gate::Gate;
use super::proxy::{self, Opening};
use crate::event::{Protocol, Reason};

/// The most sockets whose source is not yet known. Further ones wait in the kernel's backlog.
const UNDECIDED: usize = 1024;

/// The visitor's bytes, from after any PROXY header.
pub type Socket = Join<Chain<Cursor<Vec<u8>>, OwnedReadHalf>, OwnedWriteHalf>;

/// Runs until the listener stops. `serve` must end its connection with [`Connection::close`].
pub(crate) async fn accept<F: Future<Output = ()> + Send + 'static>(
    gate: Arc<Gate>,
    listener: TcpListener,
    protocol: Protocol,
    serve: impl Fn(Arc<Connection>, Socket) -> F + Clone + Send + 'static,
) {
    let undecided = Arc::new(Semaphore::new(UNDECIDED));
    let accepting = async {
        while let Ok(permit) = undecided.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let (shared, serve) = (gate.clone(), serve.clone());
                    gate.tasks.spawn(async move {
                        if let Some((connection, socket)) = greet(shared, stream, peer, protocol, permit).await {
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
    _undecided: OwnedSemaphorePermit,
) -> Option<(Arc<Connection>, Socket)> {
    // These fail only for a socket that is already dead, which the protocol finds out.
    let _ = stream.set_nodelay(true);
    let mut local = stream.local_addr().unwrap_or(peer);
    // The port that the visitor dialled is the Service's, not this pod's.
    local.set_port(match (protocol, &gate.config.spec.ssh, &gate.config.spec.mcp) {
        (Protocol::Ssh, Some(ssh), _) => ssh.service_port(),
        (Protocol::Mcp, _, Some(mcp)) => mcp.port,
        _ => local.port(),
    });
    let (opening, rest) = match gate.config.spec.service.proxy_protocol_from.contains(peer.ip().to_canonical()) {
        true => proxy::read(&mut stream).await,
        false => (Opening::Direct, Vec::new()),
    };
    let connection = match opening {
        Opening::HealthCheck => {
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
    let (read, write) = stream.into_split();
    Some((connection, tokio::io::join(Cursor::new(rest).chain(read), write)))
}
