//! What a listener's sessions share.

use std::sync::Arc;
use std::time::Duration;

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

/// What all of a listener's sessions are given.
pub(crate) struct SessionContext {
    pub(super) limits: Limits,
    pub(super) metrics: Arc<ListenerMetrics>,
    pub(super) logins: Arc<Logins>,
    pub(super) returns: Arc<Returns>,
    pub(super) internet: Option<Arc<Internet>>,
    pub(super) accounts: Accounts,
    pub(super) linger: Duration,
    pub(super) replays: Option<Arc<Replays>>,
    pub(super) slots: Arc<Slots>,
    pub(super) quota: Quota,
}

impl SessionContext {
    pub fn new(
        limits: Limits,
        metrics: Arc<ListenerMetrics>,
        logins: Arc<Logins>,
        returns: Arc<Returns>,
        World { seed, internet }: World,
        spec: &SandboxAdditions,
        sandboxes: Arc<dyn Sandboxes>,
    ) -> Self {
        Self {
            limits,
            metrics,
            logins,
            returns,
            internet,
            accounts: Accounts::new(seed),
            linger: *spec.linger,
            replays: spec.replay.then(|| Replays::new().into()),
            slots: Slots::new(sandboxes),
            quota: Quota::for_listener(),
        }
    }
}
