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
use crate::pods::cluster::{Cluster, ClusterError};
use crate::pods::pool::Pool;
use crate::pods::targets::Surroundings;
use crate::sandbox::link::Attachment;
use crate::sandbox::memory::MemoryWitness;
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
}

pub struct MemoryCluster {
    pub network: Mutex<Network>,
    pub pods: Mutex<BTreeMap<String, (Arc<Pod>, MemoryWitness)>>,
    pub policies: watch::Sender<Vec<Arc<NetworkPolicy>>>,
    /// `None` once the watch has died.
    pub changed: Mutex<Option<watch::Sender<()>>>,
    advertised: String,
}

pub fn policy(name: &str) -> Arc<NetworkPolicy> {
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": {"policyTypes": ["Egress"]}})).unwrap()
}

impl MemoryCluster {
    pub fn new(network: Network, api_server: &str) -> Arc<Self> {
        Arc::new(Self {
            network: Mutex::new(network),
            pods: Mutex::default(),
            policies: watch::Sender::new(vec![policy(names::SANDBOX_POLICY)]),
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

    pub fn add(&self, name: String) {
        let running = |name| json!({"name": name, "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
        let status = json!({"podIP": POD, "hostIP": NODE, "containerStatuses": [running("witness"), running("box")]});
        let pod = json!({"metadata": {"name": name}, "spec": {"containers": [], "nodeName": "node"}, "status": status});
        let (witness, network) = (MemoryWitness::default(), self.network.locked().clone());
        let usual = [("lo", ["127.0.0.1", "::1"]), ("eth0", [POD, "fe80::1"])];
        let usual =
            usual.map(|(name, addresses)| (name.into(), addresses.map(|address| address.parse().unwrap()).into()));
        let mut state = witness.0.locked();
        (state.reachable, state.baseline_time) = (network.reachable, network.baseline_time);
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
        self.add(pod.name_any());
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

    fn attach<'a>(
        &'a self,
        name: &'a str,
        acked: u64,
    ) -> BoxFuture<'a, Result<(Attachment, Option<String>), ClusterError>> {
        let witness = self.pods.locked()[name].1.clone();
        async move { Ok(witness.attach(acked).await) }.boxed()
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
        let pool =
            Pool::on(cluster.clone(), surroundings, Default::default(), rig::config(spec.clone()), rig::metrics())
                .await;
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
