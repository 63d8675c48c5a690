//! Keeps the first bytes of what is sent in a protocol that Skep does not speak.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, timeout, timeout_at};

use super::call::Call;
use crate::wire::FIRST_BYTES;

/// A client that waits for an answer gets none, and a script must go on before its command is out of time.
pub(super) const SILENCE_TIMEOUT: Duration = Duration::from_secs(15);
/// What comes within this is one event.
const BURST: Duration = Duration::from_millis(200);
const EVENTS: usize = 8;

/// Returns when the client has finished, or fallen silent.
pub(super) async fn keep_first_bytes(mut client: impl AsyncRead + Unpin, call: &Call) {
    let (mut room, mut burst) = (FIRST_BYTES, Vec::new());
    for _ in 0..EVENTS {
        let mut limited = (&mut client).take(room as u64);
        let Ok(Ok(1..)) = timeout(SILENCE_TIMEOUT, limited.read_buf(&mut burst)).await else { return };
        let end = Instant::now() + BURST;
        while let Ok(Ok(1..)) = timeout_at(end, limited.read_buf(&mut burst)).await {}
        room -= burst.len();
        if call.sent(if call.is_tls { "tls" } else { "tcp" }, &std::mem::take(&mut burst)).is_err() || room == 0 {
            break;
        }
    }
    let mut rest = [0; FIRST_BYTES];
    while let Ok(Ok(1..)) = timeout(SILENCE_TIMEOUT, client.read(&mut rest)).await {
        call.allowance.refuse("only the first 4096 bytes are kept of a connection in an unknown protocol");
    }
}
