//! Moves one connection's bytes both ways, within the bounds on time and bytes. Past one, both ends see it closed.

use std::sync::Mutex;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, sleep, sleep_until};

use super::allowance::Allowance;
use super::call::Io;
use crate::Locked;
use crate::event::Reason;

pub(super) const BUFFER: usize = 64 * 1024;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const LIFETIME: Duration = Duration::from_secs(600);
/// How long what has arrived may take to be read, once the session is closing.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// `sent` and `answered` see each piece before it is passed on, and end the connection if they fail.
pub(super) async fn relay(
    allowance: &Allowance,
    visitor: impl Io,
    server: impl Io,
    sent: impl FnMut(&[u8]) -> Result<(), Reason> + Send,
    answered: impl FnMut(&[u8]) -> Result<(), Reason> + Send,
) {
    let ((from_visitor, to_visitor), (from_server, to_server)) = (tokio::io::split(visitor), tokio::io::split(server));
    let last_active = Mutex::new(Instant::now());
    let both = futures::future::try_join(
        pass(from_visitor, to_server, sent, allowance, &last_active),
        pass(from_server, to_visitor, answered, allowance, &last_active),
    );
    let idle = async {
        let deadline = || *last_active.locked() + IDLE_TIMEOUT;
        while deadline() > Instant::now() {
            sleep_until(deadline()).await;
        }
    };
    let closed = async {
        allowance.closing.cancelled().await;
        sleep(DRAIN_TIMEOUT).await;
    };
    tokio::select! {
        _ = both => {}
        () = closed => {}
        () = idle => drop(allowance.refuse("a connection was closed after 60 s of silence")),
        () = sleep(LIFETIME) => drop(allowance.refuse("a connection was closed after 10 minutes")),
    }
}

/// A reader that has gone does not end it: what the other side still sends must be read, and recorded.
async fn pass(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut see: impl FnMut(&[u8]) -> Result<(), Reason>,
    allowance: &Allowance,
    last_active: &Mutex<Instant>,
) -> Result<(), Reason> {
    let mut buffer = Vec::with_capacity(BUFFER);
    while let Ok(length @ 1..) = from.read_buf(&mut buffer).await {
        allowance.take_bytes(length).then_some(()).ok_or(Reason::Limit)?;
        see(&buffer)?;
        let _ = to.write_all(&buffer).await;
        buffer.clear();
        *last_active.locked() = Instant::now();
        tokio::task::coop::consume_budget().await;
    }
    let _ = to.shutdown().await;
    Ok(())
}
