//! Records what a visitor sends down a forwarding channel, which leads nowhere.

use std::sync::Arc;
use std::time::Duration;

use russh::server::Msg;
use russh::{Channel, ChannelMsg};
use tokio::time::{Instant, timeout_at};

use crate::event::{Body, Text};
use crate::ingress::connection::Connection;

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

/// Then closes it, as a server would that had nothing to say.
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
