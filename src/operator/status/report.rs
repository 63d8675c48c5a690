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
    pub(super) rollout: Rollout,
    pub(super) endpoints: Vec<Endpoint>,
    pub(super) has_balancer: bool,
    pub(super) warnings: Vec<Warning>,
}

/// What is expected of a Deployment's pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rollout {
    /// Tells the current pod from one that is being replaced.
    pub(super) revision: String,
    pub(super) claim: String,
    /// Why the Deployment cannot make it.
    pub(super) refusal: Option<String>,
}

impl Applied {
    pub fn new(rollout: Rollout, service: &DynamicObject, warnings: Vec<Warning>) -> Self {
        Self { rollout, endpoints: endpoints(&service.data), has_balancer: balancer(&service.data).is_some(), warnings }
    }
}

impl Rollout {
    pub fn of(revision: String, claim: String, deployment: &DynamicObject) -> Self {
        let refusal = items(&deployment.data, "/status/conditions")
            .find(|condition| text(condition, "/type") == Some("ReplicaFailure"))
            .and_then(|condition| text(condition, "/message"));
        Self { revision, claim, refusal: refusal.map(str::to_owned) }
    }
}

fn text<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str()
}

fn items<'a>(value: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    value.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}

fn balancer(service: &Value) -> Option<&str> {
    ["hostname", "ip"].iter().find_map(|key| text(service, &format!("/status/loadBalancer/ingress/0/{key}")))
}

fn endpoints(service: &Value) -> Vec<Endpoint> {
    let host = balancer(service).or_else(|| text(service, "/spec/clusterIP")).unwrap_or_default();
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
