//! What a reconcile tells its Honeypot's monitor.

use std::{collections::HashMap, sync::Mutex};

use kube::api::DynamicObject;
use serde_json::Value;
use tokio::sync::watch;

use crate::{
    api::{Endpoint, Warning, host_and_port},
    operator::problem::Problem,
};

/// What a reconcile that got through knows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Applied {
    /// Tells the current listener from one that is being replaced.
    pub(super) revision: String,
    pub(super) claim: String,
    pub(super) endpoints: Vec<Endpoint>,
    /// Why the Deployment cannot make its pod.
    pub(super) refusal: Option<String>,
    pub(super) warnings: Vec<Warning>,
}

impl Applied {
    pub fn new(
        revision: String,
        claim: String,
        service: &DynamicObject,
        deployment: &DynamicObject,
        warnings: Vec<Warning>,
    ) -> Self {
        let refusal = items(&deployment.data, "/status/conditions")
            .find(|condition| text(condition, "/type") == Some("ReplicaFailure"))
            .and_then(|condition| text(condition, "/message"));
        Self { revision, claim, endpoints: endpoints(&service.data), refusal: refusal.map(str::to_owned), warnings }
    }
}

fn text<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str()
}

fn items<'a>(value: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    value.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}

fn endpoints(service: &Value) -> Vec<Endpoint> {
    let hosts = ["/status/loadBalancer/ingress/0/hostname", "/status/loadBalancer/ingress/0/ip", "/spec/clusterIP"];
    let host = hosts.iter().find_map(|pointer| text(service, pointer)).unwrap_or_default();
    let endpoint = |port: &Value| {
        let number = |key: &str| port.get(key)?.as_u64()?.try_into().ok();
        Some(Endpoint {
            protocol: text(port, "/name")?.to_owned(),
            address: host_and_port(host, number("port")?),
            node_port: number("nodePort").map(i32::from),
        })
    };
    items(service, "/spec/ports").filter_map(endpoint).collect()
}

/// How the last reconcile of a generation ended.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Report {
    pub(super) generation: Option<i64>,
    pub(super) outcome: Result<Applied, Problem>,
}

/// The running monitors, by their Honeypot's UID.
#[derive(Default)]
pub struct Monitors(pub(super) Mutex<HashMap<String, watch::Sender<Report>>>);
