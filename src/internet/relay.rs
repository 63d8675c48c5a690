//! Moves one connection's bytes both ways, within the bounds on time and bytes. Past one, both ends see it closed.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::TryFutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::allowance::Allowance;
use super::call::{Call, Io};
use super::places::Kind;
use crate::Locked;
use crate::event::Reason;
use crate::recorder::content::Arrival;

pub(super) const BUFFER: usize = 32 * 1024;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const LIFETIME: Duration = Duration::from_secs(600);
/// russh cannot slow one channel without stalling its whole connection, so a forward's server may not take long.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long what has arrived may take to be read, once the session is closing.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// Says whether both sides came to their own end. `sent` and `answered` see each piece before it is passed on, and end
/// the connection if they fail.
pub(super) async fn relay(
    call: &Call,
    visitor: impl Io,
    server: impl Io,
    sent: impl FnMut(&[u8]) -> Result<(), Reason> + Send,
    answered: impl FnMut(&[u8]) -> Result<(), Reason> + Send,
) -> Arrival {
    let ((from_visitor, to_visitor), (from_server, to_server)) = (tokio::io::split(visitor), tokio::io::split(server));
    let (allowance, last_active, is_heard_out) = (&*call.allowance, Mutex::new(Instant::now()), AtomicBool::new(false));
    let meter = Meter { allowance, last_active: &last_active };
    let patience = if call.kind() == Kind::Forwarded { STALL_TIMEOUT } else { LIFETIME };
    let both = futures::future::try_join(
        meter
            .pass(from_visitor, to_server, sent, patience)
            .inspect_ok(|()| is_heard_out.store(true, Ordering::Relaxed)),
        meter.pass(from_server, to_visitor, answered, LIFETIME),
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
    let cut = tokio::select! {
        passed = both => return passed.map_or(Arrival::BrokenOff, |_| Arrival::Whole),
        () = closed => "a connection was still open after the session's end, and what was on its way is left out",
        () = idle => "a connection was closed after 60 s in which nothing passed",
        () = sleep(LIFETIME) => "a connection was closed after 10 minutes",
    };
    if !is_heard_out.load(Ordering::Relaxed) {
        allowance.refuse(cut);
    }
    Arrival::BrokenOff
}

struct Meter<'a> {
    allowance: &'a Allowance,
    last_active: &'a Mutex<Instant>,
}

impl Meter<'_> {
    /// A reader that has gone does not end it: what the other side still sends must be read, and recorded.
    async fn pass(
        &self,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
        mut see: impl FnMut(&[u8]) -> Result<(), Reason>,
        patience: Duration,
    ) -> Result<(), Reason> {
        let mut buffer = Vec::with_capacity(BUFFER);
        while let Ok(length @ 1..) = from.read_buf(&mut buffer).await {
            self.allowance.take_bytes(length).then_some(()).ok_or(Reason::Limit)?;
            see(&buffer)?;
            if timeout(patience, to.write_all(&buffer)).await.is_err() {
                self.allowance.refuse("a forward was closed, since its server took nothing for 5 s");
                return Err(Reason::Limit);
            }
            buffer.clear();
            *self.last_active.locked() = Instant::now();
            tokio::task::coop::consume_budget().await;
        }
        let _ = to.shutdown().await;
        Ok(())
    }
}
