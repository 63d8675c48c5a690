//! A cluster whose pods run at once, each with an in-memory witness, and a listener on it.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{BoxFuture, ready};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::Locked;
use crate::api::{ListenerStatus, ProbeTarget, names};
use crate::event::Reason;
use crate::pods::cluster::{Cluster, ClusterError};
use crate::pods::pool::Pool;
use crate::pods::targets::Surroundings;
use crate::pods::template::Design;
use crate::sandbox::memory::MemoryWitness;
use crate::sandbox::transport::Streams;
use crate::session::tests::rig::{self, Rig, until};

pub const POD: &str = "192.0.2.50";
pub const NODE: &str = "192.0.2.60";
pub const LISTENER: &str = "192.0.2.70";
/// By name, as some clusters give it.
pub const API_NAME: &str = "localhost:443";

/// What each pod finds when it starts.
#[derive(Clone, Default)]
pub struct Network {
    pub reachable: Vec<SocketAddr>,
    pub further_interfaces: Vec<(String, Vec<IpAddr>)>,
    pub baseline_time: Duration,
    /// There is a node `other` too, and its pods reach this.
    pub other_node: Option<Vec<SocketAddr>>,
}

pub struct MemoryCluster {
    pub network: Mutex<Network>,
    pub pods: Mutex<BTreeMap<String, (Arc<Pod>, MemoryWitness)>>,
    pub policies: watch::Sender<Vec<Arc<NetworkPolicy>>>,
    /// `None` once the watch has died.
    pub changed: Mutex<Option<watch::Sender<()>>>,
    advertised: String,
}

pub fn policy(name: &str, egress: Value) -> Arc<NetworkPolicy> {
    let spec = json!({"policyTypes": ["Ingress", "Egress"], "egress": egress});
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
}

impl MemoryCluster {
    pub fn new(network: Network, api_server: &str) -> Arc<Self> {
        Arc::new(Self {
            network: Mutex::new(network),
            pods: Mutex::default(),
            policies: watch::Sender::new(vec![policy(names::SANDBOX_POLICY, json!([]))]),
            changed: Mutex::new(Some(watch::Sender::new(()))),
            advertised: format!("{api_server}:6443"),
        })
    }

    pub fn witnesses(&self) -> Vec<MemoryWitness> {
        self.pods.locked().values().map(|(_, witness)| witness.clone()).collect()
    }

    /// For the pods that there are, and those to come.
    pub fn open(&self, reachable: &[SocketAddr]) {
        self.network.locked().reachable = reachable.into();
        self.witnesses().iter().for_each(|witness| witness.0.locked().reachable = reachable.into());
    }

    pub fn witnesses_on(&self, node: &str) -> Vec<MemoryWitness> {
        let is_there = |pod: &Pod| pod.spec.as_ref().unwrap().node_name.as_deref() == Some(node);
        self.pods.locked().values().filter(|(pod, _)| is_there(pod)).map(|(_, witness)| witness.clone()).collect()
    }

    /// The emptier node, `other` before `node`, unless the pod's affinity names one.
    fn schedule(&self, pod: &Pod) -> &'static str {
        let affinity = json!(pod.spec.as_ref().unwrap().affinity).to_string();
        let is_named = |node: &str| affinity.contains(&format!("[\"{node}\"]"));
        let has_other = self.network.locked().other_node.is_some();
        let nodes = ["other", "node"].into_iter().filter(|node| has_other || *node == "node");
        nodes.min_by_key(|node| (is_named(node) == affinity.contains("NotIn"), self.witnesses_on(node).len())).unwrap()
    }

    pub fn add(&self, name: String, node: &str) {
        let running = |name| json!({"name": name, "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
        let status = json!({"podIP": POD, "hostIP": NODE, "startTime": "2026-01-01T00:00:00Z", "containerStatuses": [running("witness"), running("box")]});
        let pod = json!({"metadata": {"name": name}, "spec": {"containers": [], "nodeName": node}, "status": status});
        let (witness, network) = (MemoryWitness::default(), self.network.locked().clone());
        let usual = [("lo", ["127.0.0.1", "::1"]), ("eth0", [POD, "fe80::1"])];
        let usual =
            usual.map(|(name, addresses)| (name.into(), addresses.map(|address| address.parse().unwrap()).into()));
        let mut state = witness.0.locked();
        state.reachable = network.other_node.filter(|_| node == "other").unwrap_or(network.reachable);
        state.baseline_time = network.baseline_time;
        state.interfaces = usual.into_iter().chain(network.further_interfaces).collect();
        self.pods.locked().insert(name, (serde_json::from_value(pod).unwrap(), witness.clone()));
        self.announce();
    }

    fn announce(&self) {
        self.changed.locked().iter().for_each(|changed| changed.send_replace(()));
    }
}

impl Cluster for MemoryCluster {
    fn pod(&self, name: &str) -> Option<Arc<Pod>> {
        self.pods.locked().get(name).map(|(pod, _)| pod.clone())
    }

    fn pods(&self) -> Vec<Arc<Pod>> {
        self.pods.locked().values().map(|(pod, _)| pod.clone()).collect()
    }

    fn changes(&self) -> watch::Receiver<()> {
        self.changed.locked().clone().unwrap_or_default().subscribe()
    }

    fn policies(&self) -> BoxStream<'static, Vec<Arc<NetworkPolicy>>> {
        let mut policies = self.policies.subscribe();
        policies.mark_changed();
        let next = |mut policies: watch::Receiver<Vec<_>>| async move {
            policies.changed().await.ok()?;
            let current = policies.borrow().clone();
            Some((current, policies))
        };
        futures::stream::unfold(policies, next).boxed()
    }

    fn create(&self, pod: Pod) -> BoxFuture<'_, Result<(), ClusterError>> {
        self.add(pod.name_any(), self.schedule(&pod));
        ready(Ok(())).boxed()
    }

    fn mark_claimed<'a>(&'a self, _: &'a str) -> BoxFuture<'a, ()> {
        ready(()).boxed()
    }

    fn delete<'a>(&'a self, name: &'a str) -> BoxFuture<'a, ()> {
        self.pods.locked().remove(name).into_iter().for_each(|(_, witness)| witness.break_stream());
        self.announce();
        ready(()).boxed()
    }

    fn exec<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Streams, ClusterError>> {
        ready(Ok(self.pods.locked()[name].1.streams())).boxed()
    }

    fn last_fate(&self, _: &str) -> Option<Reason> {
        None
    }

    fn advertised(&self) -> BoxFuture<'_, Vec<ProbeTarget>> {
        ready(vec![self.advertised.clone().try_into().unwrap()]).boxed()
    }
}

pub struct Listener {
    pub rig: Rig,
    pub pool: Arc<Pool>,
    pub running: tokio::task::JoinHandle<()>,
}

impl Listener {
    pub async fn on(cluster: &Arc<MemoryCluster>, sandbox: Value) -> Self {
        let (spec, api) = (json!({"sandbox": sandbox}), API_NAME.to_owned().try_into().ok());
        let surroundings = Surroundings { own: vec![LISTENER.parse().unwrap()], api, resolvers: Vec::new() };
        let design = Design::plain(rig::config(spec.clone()), Default::default());
        let pool = Pool::on(cluster.clone(), surroundings, design, rig::metrics()).await;
        let rig = Rig::on(tempfile::tempdir().unwrap().into(), spec, pool.clone(), std::io::sink());
        Self { rig, running: tokio::spawn(pool.clone().run()), pool }
    }

    pub fn status(&self) -> ListenerStatus {
        let mut status = ListenerStatus::default();
        self.pool.report(&mut status);
        status
    }

    pub fn reason(&self) -> String {
        self.status().contained.map(|verdict| verdict.reason).unwrap_or_default()
    }

    /// The first reason that `Contained` has.
    pub async fn verdict(&self) -> String {
        until(|| !self.reason().is_empty()).await;
        self.reason()
    }
}
