//! One session's way to the simulated internet: admits its connections, and sees each through before the seal.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::allowance::Allowance;
use super::call::{Call, Io};
use super::loopback;
use super::relay::{BUFFER, relay};
use super::serve::Services;
use crate::event::{Dialler, Text};
use crate::recorder::record::Recorder;
use crate::recorder::source::EventSource;

/// A little more than the witness lets a box open, since the two see a close at different times.
const DIALLED_PER_SESSION: usize = 144;
const FORWARDED_PER_SESSION: usize = 32;
/// Of each kind, so that forwarding, which needs no pod, cannot crowd boxes out.
const PER_LISTENER: usize = 256;
/// A box may open this many whatever the listener has left.
const ASSURED: usize = 4;
const HOST_LIMIT: usize = 255;

/// The connections that may still be opened, by a session or by all.
#[derive(Clone)]
pub(super) struct Places {
    dialled: Arc<Semaphore>,
    forwarded: Arc<Semaphore>,
}

impl Places {
    fn new(dialled: usize, forwarded: usize) -> Self {
        Self { dialled: Semaphore::new(dialled).into(), forwarded: Semaphore::new(forwarded).into() }
    }

    pub fn for_listener() -> Self {
        Self::new(PER_LISTENER, PER_LISTENER)
    }

    fn take(&self, route: &Route) -> Option<OwnedSemaphorePermit> {
        let places = if let Route::Dialled(_) = route { &self.dialled } else { &self.forwarded };
        places.clone().try_acquire_owned().ok()
    }
}

/// How a connection comes.
pub(crate) enum Route {
    Dialled(Dialler),
    /// Over this SSH connection.
    Forwarded(Arc<EventSource>),
}

pub(crate) struct Uplink {
    services: Arc<Services>,
    allowance: Arc<Allowance>,
    own: Places,
    listeners: Places,
}

/// A connection that was let in. The session is not sealed until this is dropped.
pub(crate) struct Admitted {
    services: Arc<Services>,
    call: Call,
    _places: (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>),
    _task: tokio_util::task::task_tracker::TaskTrackerToken,
}

impl Uplink {
    pub(super) fn new(services: Arc<Services>, listeners: Places, recorder: Arc<Recorder>) -> Arc<Self> {
        let own = Places::new(DIALLED_PER_SESSION, FORWARDED_PER_SESSION);
        Arc::new(Self { services, allowance: Allowance::new(recorder).into(), own, listeners })
    }

    /// `None` past a bound, which the record then names.
    pub fn admit(&self, route: Route, host: &[u8], port: u16) -> Option<Admitted> {
        let (allowance, task) = (&self.allowance, self.allowance.tasks.token());
        let host = Text::clipped(host, HOST_LIMIT).lossy().to_lowercase();
        if allowance.closing.is_cancelled() || allowance.spent.is_cancelled() || !allowance.take_exchange() {
            return None;
        }
        let is_assured =
            matches!(route, Route::Dialled(_)) && self.own.dialled.available_permits() + ASSURED > DIALLED_PER_SESSION;
        let places = match (self.own.take(&route), self.listeners.take(&route)) {
            (Some(own), shared) if is_assured || shared.is_some() => (own, shared),
            _ => {
                allowance
                    .refuse("the session or the listener had too many connections open; further ones were refused");
                return None;
            }
        };
        let (source, process) = match route {
            Route::Dialled(process) => (allowance.recorder.latest_source(), Some(process)),
            Route::Forwarded(source) => allowance.take_target(&format!("{host}:{port}")).then_some((source, None))?,
        };
        let call = Call { allowance: allowance.clone(), source, host, port, process, is_tls: false, server_name: None };
        Some(Admitted { services: self.services.clone(), call, _places: places, _task: task })
    }

    /// Cancelled once the session has had its share.
    pub fn spent(&self) -> &CancellationToken {
        &self.allowance.spent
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
        tokio::join!(relay(&self.call.allowance, visitor, near, heard, |_| Ok(())), serving);
    }

    pub fn spawn(self, visitor: impl Io + 'static) {
        tokio::spawn(self.serve(visitor, || {}).in_current_span());
    }

    /// Joins a forward to a server in the box.
    pub async fn join(self, visitor: impl Io, server: impl Io, on_traffic: impl Fn() + Send) {
        loopback::join(&self.call, visitor, server, on_traffic).await;
    }
}
