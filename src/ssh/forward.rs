//! Forwarding channels: led to the simulated internet or into the box, and otherwise only listened to.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use russh::server::{ChannelOpenHandle, Msg};
use russh::{Channel, ChannelMsg, ChannelOpenFailure, ChannelReadHalf, ChannelWriteHalf};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout_at};
use tokio_util::io::StreamReader;

use crate::event::{Body, Text};
use crate::ingress::connection::Connection;
use crate::internet::Admitted;
use crate::sandbox::socket::Socket;
use crate::session::lifecycle::Session;

const DATA_LIMIT: usize = 4096;
/// How long the first bytes are waited for, and then those that follow them.
const FIRST_BYTES: Duration = Duration::from_secs(2);
const FURTHER_BYTES: Duration = Duration::from_millis(200);

pub(super) fn address(host: &str, port: u32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub(super) fn requested(kind: &str, target: &str, data: &[u8], originator: Option<String>) -> Body {
    let (target, data) = (Text::clipped(target.as_bytes(), DATA_LIMIT), Text::clipped(data, DATA_LIMIT));
    Body::ForwardRequested { kind: kind.into(), target, data, originator }
}

/// The address in the box that a client means by this host, if it means the server itself.
pub(super) fn in_the_box(host: &str) -> Option<Ipv4Addr> {
    match host.trim_matches(['[', ']']).parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(IpAddr::V4(address)) if address.is_loopback() => Some(address),
        Ok(address) => (address.is_loopback() || address.is_unspecified()).then_some(Ipv4Addr::LOCALHOST),
        Err(_) => host.trim_end_matches('.').eq_ignore_ascii_case("localhost").then_some(Ipv4Addr::LOCALHOST),
    }
}

/// A forward that the session's uplink has let in.
pub(super) struct Forward {
    pub session: Arc<Session>,
    pub connection: Arc<Connection>,
    pub admitted: Admitted,
    pub channel: Channel<Msg>,
    pub reply: ChannelOpenHandle,
}

impl Forward {
    pub async fn into_internet(self) {
        self.reply.accept().await;
        let (reader, writer) = self.channel.split();
        self.admitted.serve(as_stream(reader, &writer), || self.session.touch()).await;
        let _ = writer.close().await;
    }

    /// This takes a pod.
    pub async fn into_box(self, address: Ipv4Addr, port: u16) {
        let Self { session, connection, admitted, channel, reply } = self;
        let server = match session.shell().await {
            Ok(shell) => Socket::connect(&shell.link, session.next_channel(), (address, port).into()).await,
            Err(reason) => {
                connection.emit(Body::SandboxRefused { reason, command: None });
                None
            }
        };
        let Some(server) = server else { return reply.reject(ChannelOpenFailure::ConnectFailed).await };
        reply.accept().await;
        let (reader, writer) = channel.split();
        admitted.join(as_stream(reader, &writer), server, || session.touch()).await;
        let _ = writer.close().await;
    }
}

/// russh's own stream takes an empty packet for the end.
fn as_stream(reader: ChannelReadHalf, writer: &ChannelWriteHalf<Msg>) -> impl AsyncRead + AsyncWrite + Unpin {
    let packets = stream::unfold(reader, async |mut reader| {
        loop {
            match reader.wait().await? {
                ChannelMsg::Data { data } => return Some((io::Result::Ok(data), reader)),
                ChannelMsg::Eof | ChannelMsg::Close => return None,
                _ => {}
            }
        }
    });
    tokio::io::join(StreamReader::new(Box::pin(packets)), Box::pin(writer.make_writer()))
}

/// Records the first bytes, and then closes it, as a server would that had nothing to say.
pub(super) async fn listen(
    connection: Arc<Connection>,
    channel: Channel<Msg>,
    kind: &'static str,
    target: String,
    originator: Option<String>,
) {
    let (mut reader, writer) = channel.split();
    let (mut first, mut deadline) = (Vec::new(), Instant::now() + FIRST_BYTES);
    while first.len() < DATA_LIMIT {
        match timeout_at(deadline, reader.wait()).await {
            Ok(Some(ChannelMsg::Data { data })) => {
                first.extend_from_slice(&data);
                deadline = deadline.min(Instant::now() + FURTHER_BYTES);
            }
            Ok(Some(ChannelMsg::Eof | ChannelMsg::Close) | None) | Err(_) => break,
            Ok(Some(_)) => {}
        }
    }
    drop(reader);
    connection.emit(requested(kind, &target, &first, originator));
    let _ = writer.eof().await;
    let _ = writer.close().await;
}
