//! One session's way to the simulated internet: admits its connections, and sees each through before the seal.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::Instrument;

use super::allowance::Allowance;
use super::call::{Call, Io};
use super::loopback;
use super::places::{Kind, Place, Places};
use super::relay::{BUFFER, relay};
use super::serve::Services;
use crate::event::{Body, Dialler, Text};
use crate::recorder::source::EventSource;

const HOST_LIMIT: usize = 255;

/// How a connection comes.
pub(crate) enum Route {
    Dialled(Dialler),
    /// Over this SSH connection.
    Forwarded(Arc<EventSource>),
}

pub(crate) struct Uplink {
    services: Arc<Services>,
    allowance: Arc<Allowance>,
    places: Arc<Places>,
}

/// A connection that was let in. The session is not sealed until this is dropped.
pub(crate) struct Admitted {
    services: Arc<Services>,
    call: Call,
    _place: Place,
    _task: TaskTrackerToken,
}

impl Uplink {
    pub(super) fn new(services: Arc<Services>, places: Arc<Places>, allowance: Allowance) -> Arc<Self> {
        Arc::new(Self { services, allowance: allowance.into(), places })
    }

    /// `None` past a bound, which the record then names.
    pub fn admit(&self, route: Route, host: &[u8], port: u16) -> Option<Admitted> {
        let (allowance, task) = (&self.allowance, self.allowance.tasks.token());
        if allowance.closing.is_cancelled() || allowance.spent.is_cancelled() || !allowance.take_exchange() {
            return None;
        }
        let (source, process) = match route {
            Route::Dialled(process) => (allowance.recorder.latest_source(), Some(process)),
            Route::Forwarded(source) => (source, None),
        };
        let host = Text::clipped(host, HOST_LIMIT).lossy().to_lowercase();
        let call = Call { allowance: allowance.clone(), source, host, port, process, is_tls: false, server_name: None };
        let place = self.places.take(call.kind(), allowance.recorder.id(), call.source_address());
        if place.is_none() {
            allowance.refuse("the session, its source or the listener had too many connections open, and refused more");
        }
        let Some(place) =
            place.filter(|_| call.kind() == Kind::Dialled || allowance.take_target(&call.target().lossy()))
        else {
            let _ = call.record(Body::NetworkAttempted { kind: "tcp".into(), target: call.target(), count: 1 });
            return None;
        };
        Some(Admitted { services: self.services.clone(), call, _place: place, _task: task })
    }

    /// Cancelled once the session has had its share.
    pub fn spent(&self) -> &CancellationToken {
        &self.allowance.spent
    }

    /// Whether the box's source or the listener has so many connections open that the box is to refuse more. Returns
    /// once that is not what it was `told`.
    pub async fn crowding(&self, told: bool) -> bool {
        self.places.crowding(self.allowance.source(), told).await
    }

    #[cfg(test)]
    pub fn take_bytes(&self, count: usize) -> bool {
        self.allowance.take_bytes(count)
    }

    /// Returns once every connection has ended, and is recorded.
    pub async fn close(&self) {
        self.allowance.closing.cancel();
        self.allowance.tasks.close();
        self.allowance.tasks.wait().await;
    }
}

impl Admitted {
    /// Has the simulated internet answer. `on_traffic` is called whenever the visitor sends.
    pub async fn serve(self, visitor: impl Io, on_traffic: impl Fn() + Send) {
        let (near, far) = tokio::io::duplex(BUFFER);
        let heard = move |_: &[u8]| {
            on_traffic();
            Ok(())
        };
        // Boxed, so that a connection that is admitted takes little room until it is served.
        let serving = Box::pin(self.services.serve(far, self.call.clone()));
        tokio::join!(relay(&self.call, visitor, near, heard, |_| Ok(())), serving);
    }

    pub fn spawn(self, visitor: impl Io + 'static) {
        tokio::spawn(self.serve(visitor, || {}).in_current_span());
    }

    /// Joins a forward to a server in the box.
    pub async fn join(self, visitor: impl Io, server: impl Io, on_traffic: impl Fn() + Send) {
        loopback::join(&self.call, visitor, server, on_traffic).await;
    }
}
