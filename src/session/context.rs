//! What a listener's sessions share.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

use super::accounts::Accounts;
use super::permit::Quota;
use super::replay::Replays;
use super::returns::Returns;
use super::slots::Slots;
use crate::api::Limits;
use crate::api::additions::SandboxAdditions;
use crate::auth::logins::Logins;
use crate::internet::Internet;
use crate::metrics::listener::ListenerMetrics;
use crate::sandbox::pod::Sandboxes;

/// What all of a Honeypot's boxes have in common.
#[derive(Clone, Default)]
pub(crate) struct World {
    /// The machine's.
    pub seed: u64,
    pub internet: Option<Arc<Internet>>,
}

/// What the spec says of sessions. Each keeps those under which it was opened.
pub(crate) struct Terms {
    pub(super) limits: Limits,
    pub(super) internet: Option<Arc<Internet>>,
    pub(super) linger: Duration,
    /// These two are learnt from pods, and so are learnt anew after a change.
    pub(super) accounts: Accounts,
    pub(super) replays: Option<Arc<Replays>>,
}

impl Terms {
    pub fn new(limits: Limits, World { seed, internet }: World, spec: &SandboxAdditions) -> Arc<Self> {
        let replays = spec.replay.then(|| Replays::new().into());
        Arc::new(Self { limits, internet, linger: *spec.linger, accounts: Accounts::new(seed), replays })
    }
}

/// What all of a listener's sessions are given.
pub(crate) struct SessionContext {
    pub(super) terms: Arc<ArcSwap<Terms>>,
    pub(super) metrics: Arc<ListenerMetrics>,
    pub(super) logins: Arc<Logins>,
    pub(super) returns: Arc<Returns>,
    pub(super) slots: Arc<Slots>,
    pub(super) quota: Quota,
}

impl SessionContext {
    pub fn new(
        terms: Arc<ArcSwap<Terms>>,
        metrics: Arc<ListenerMetrics>,
        logins: Arc<Logins>,
        returns: Arc<Returns>,
        sandboxes: Arc<dyn Sandboxes>,
    ) -> Self {
        Self { terms, metrics, logins, returns, slots: Slots::new(sandboxes), quota: Quota::for_listener() }
    }
}
