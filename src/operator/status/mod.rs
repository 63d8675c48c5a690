//! A Honeypot's status. A small task per Honeypot joins the last reconcile with what its listener says.

mod conditions;
mod diagnose;
mod monitor;
mod poll;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use kube::{Resource, api::DynamicObject};
use serde_json::Value;
use tokio::sync::watch;

use super::{Context, Identity, Stored, problem::Problem};
use crate::{
    Locked,
    api::{Endpoint, Warning, host_and_port},
};

/// What a reconcile that got through knows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Applied {
    /// Tells the current listener from one that is being replaced.
    revision: String,
    claim: String,
    endpoints: Vec<Endpoint>,
    /// Why the Deployment cannot make its pod.
    refusal: Option<String>,
    warnings: Vec<Warning>,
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
struct Report {
    generation: Option<i64>,
    outcome: Result<Applied, Problem>,
}

/// The running monitors, by their Honeypot's UID.
#[derive(Default)]
pub struct Monitors(Mutex<HashMap<String, watch::Sender<Report>>>);

impl Monitors {
    /// Hands a reconcile's outcome to the Honeypot's monitor, which it starts if need be.
    pub(super) fn report(&self, context: &Arc<Context>, honeypot: &Stored, outcome: Result<Applied, Problem>) {
        let id = Identity::of(honeypot);
        let report = Report { generation: honeypot.meta().generation, outcome };
        let mut monitors = self.0.locked();
        monitors.retain(|_, monitor| !monitor.is_closed());
        let Some(monitor) = monitors.get(&id.uid) else {
            let (sender, reports) = watch::channel(report);
            monitors.insert(id.uid.clone(), sender);
            tokio::spawn(monitor::run(context.clone(), id, reports));
            return;
        };
        monitor.send_if_modified(|last| {
            let says_nothing = report.generation == last.generation
                && report.outcome.as_ref().is_err_and(Problem::is_hiccup)
                && last.outcome.is_ok();
            let news = !says_nothing && report != *last;
            if news {
                *last = report;
            }
            news
        });
    }
}
