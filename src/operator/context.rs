//! What all reconciles and monitors share.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Client, ResourceExt,
    core::DeserializeGuard,
    runtime::{events::Recorder, reflector::Store},
};

use super::{Platform, Settings, apply, identity::Identity, status::Monitors};
use crate::{
    api::{additions::WholeHoneypot, names},
    metrics::operator::OperatorMetrics,
};

/// A Honeypot as stored. One that cannot be read still has its metadata, and does not stop the watch.
pub type Stored = DeserializeGuard<WholeHoneypot>;

pub struct Context {
    pub client: Client,
    pub settings: Settings,
    pub platform: Platform,
    pub honeypots: Store<Stored>,
    /// And the pods that try listeners out.
    pub listeners: Store<Pod>,
    pub applier: Arc<apply::Applier>,
    pub monitors: Monitors,
    pub events: Recorder,
    pub metrics: OperatorMetrics,
}

impl Context {
    pub fn pods(&self, id: &Identity, component: &str) -> Vec<Arc<Pod>> {
        self.listeners.state_filter(|pod| {
            let has = |label, value: &str| pod.labels().get(label).is_some_and(|found| found == value);
            pod.metadata.namespace.as_ref() == Some(&id.namespace)
                && has(names::HONEYPOT_LABEL, &id.name)
                && has(names::COMPONENT_LABEL, component)
        })
    }
}
