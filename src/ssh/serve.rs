//! Runs russh for one connection, until it or one of Skep's own deadlines ends it.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::handler::Handler;
use super::tap::Tap;
use super::visit::{Server, Visit};
use crate::event::Reason;
use crate::ingress::accept::Socket;
use crate::ingress::connection::Connection;
use crate::off_worker;

/// A connection that once keeps its worker for this long, as by a costly rekeying, is kept off the workers from then on.
const SLOW_POLL: Duration = Duration::from_millis(20);

pub(super) async fn serve(server: Arc<Server>, connection: Arc<Connection>, socket: Socket) {
    let visit = Visit::new(server, connection);
    let speaking = async {
        let (tap, handler) = (Tap::new(socket, visit.clone()), Handler::new(visit.clone()));
        let (_, running) = Box::pin(russh::server::start_stream(visit.server.config.clone(), tap, handler)).await?;
        let (mut running, mut was_slow) = (Box::pin(running), false);
        // russh does its arithmetic while it is polled.
        let paced = poll_fn(|context| {
            if was_slow || visit.has_costly_handshake() {
                return off_worker(|| running.as_mut().poll(context));
            }
            let (began, polled) = (Instant::now(), running.as_mut().poll(context));
            was_slow = began.elapsed() > SLOW_POLL;
            polled
        });
        paced.await
    };
    let (reason, detail) = tokio::select! {
        biased;
        reason = visit.connection.dismissed() => (reason, None),
        () = visit.connection.refused() => (Reason::Limit, None),
        reason = visit.overdue() => (reason, None),
        ending = speaking => visit.explain(ending),
    };
    visit.close(reason, detail);
}
