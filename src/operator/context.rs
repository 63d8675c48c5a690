//! What all reconciles and monitors share.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Client,
    core::DeserializeGuard,
    runtime::{events::Recorder, reflector::Store},
};

use super::{Settings, apply, status::Monitors};
use crate::{api::additions::WholeHoneypot, metrics::operator::OperatorMetrics};

/// A Honeypot as stored. One that cannot be read still has its metadata, and does not stop the watch.
pub type Stored = DeserializeGuard<WholeHoneypot>;

pub struct Context {
    pub client: Client,
    pub settings: Settings,
    pub honeypots: Store<Stored>,
    pub listeners: Store<Pod>,
    pub applier: Arc<apply::Applier>,
    pub monitors: Monitors,
    pub events: Recorder,
    pub metrics: OperatorMetrics,
}
