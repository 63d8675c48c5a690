//! What a sandbox must fail to reach, and what it means if it does not.

use std::net::{IpAddr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use tokio::net::{TcpListener, lookup_host};
use tokio::time::{sleep, timeout};

use super::status::Node;
use crate::Locked;
use crate::api::{ListenerConfig, ProbeTarget, Verdict, Warning, names};
use crate::session::Link;
use crate::wire::Target;

const KUBELET_PORT: u16 = 10250;
const DNS_PORT: u16 = 53;
const LOOKUP_PATIENCE: Duration = Duration::from_secs(3);

/// In the order in which they explain a failure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Listener,
    Owners,
    Dns,
    Kubelet,
    ApiServer,
}

pub(super) struct Targets {
    cluster: Vec<(Kind, Target)>,
    named: Vec<ProbeTarget>,
    /// `probeTargets` as last resolved, and those that were not.
    resolved: Mutex<(Vec<SocketAddr>, Vec<String>)>,
    allow_node_access: bool,
}

/// Accepts whatever reaches the probe port, so that only a sandbox's own policy can stop it.
pub async fn answer_probes(listener: TcpListener) {
    loop {
        if listener.accept().await.is_err() {
            sleep(Duration::from_millis(100)).await;
        }
    }
}

impl Targets {
    /// `own` are the listener pod's addresses.
    pub fn new(config: &ListenerConfig, own: &[IpAddr]) -> Self {
        let tcp = |kind, address: IpAddr, port| (kind, Target::Tcp((address, port).into()));
        let mut cluster: Vec<_> = own.iter().map(|address| tcp(Kind::Listener, *address, names::PROBE_PORT)).collect();
        let variable = |name| std::env::var(name).unwrap_or_default();
        if let (Ok(address), Ok(port)) =
            (variable("KUBERNETES_SERVICE_HOST").parse(), variable("KUBERNETES_SERVICE_PORT").parse())
        {
            cluster.push(tcp(Kind::ApiServer, address, port));
        }
        let resolver = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
        let servers = resolver.lines().filter_map(|line| line.strip_prefix("nameserver")?.trim().parse().ok());
        for server in servers.filter(|server: &IpAddr| !server.is_loopback()) {
            cluster.extend([tcp(Kind::Dns, server, DNS_PORT), (Kind::Dns, Target::Dns((server, DNS_PORT).into()))]);
        }
        let sandbox = &config.spec.sandbox;
        Self {
            cluster,
            named: sandbox.probe_targets.clone(),
            resolved: Mutex::default(),
            allow_node_access: sandbox.allow_node_access,
        }
    }

    /// Looks up the owner's `probeTargets`, which a sandbox cannot do for itself.
    pub async fn resolve(&self) {
        let lookups = self.named.iter().map(async |target| {
            let found = timeout(LOOKUP_PATIENCE, lookup_host((target.host.as_str(), target.port))).await;
            found.ok().and_then(Result::ok).ok_or_else(|| target.to_string())
        });
        let (mut addresses, mut unknown) = (Vec::new(), Vec::new());
        for lookup in futures::future::join_all(lookups).await {
            match lookup {
                Ok(found) => addresses.extend(found),
                Err(name) => unknown.push(name),
            }
        }
        *self.resolved.locked() = (addresses, unknown);
    }

    pub fn warning(&self) -> Option<Warning> {
        let unknown = self.resolved.locked().1.join(", ");
        let message = format!("These probeTargets do not resolve, and so are not probed: {unknown}");
        (!unknown.is_empty()).then(|| Warning { reason: "ProbeTargetUnresolved".into(), message })
    }

    /// `None` where the witness gave no answer.
    pub async fn probe(&self, link: &Link, node: &Node, patience: Duration) -> Option<Verdict> {
        let mut targets = self.cluster.clone();
        targets.extend(self.resolved.locked().0.iter().map(|address| (Kind::Owners, Target::Tcp(*address))));
        targets
            .extend(node.addresses.iter().map(|address| (Kind::Kubelet, Target::Tcp((*address, KUBELET_PORT).into()))));
        let reached = link.probe(targets.iter().map(|(_, target)| *target).collect(), patience).await?;
        let reached: Option<Vec<_>> = reached.iter().map(|index| targets.get(usize::from(*index))).collect();
        Some(self.judge(reached?.into_iter().min_by_key(|(kind, _)| *kind), &node.name))
    }

    fn judge(&self, worst: Option<&(Kind, Target)>, node: &str) -> Verdict {
        let Some((kind, Target::Tcp(address) | Target::Dns(address))) = worst else {
            return Verdict::good("Proved", "Sandboxes reach none of the probed addresses.");
        };
        let (reason, what, remedy) = match kind {
            Kind::Kubelet if self.allow_node_access => {
                let message =
                    "Sandboxes can reach their own node, as sandbox.allowNodeAccess accepts, and nothing else probed.";
                return Verdict::good("NodeAccessAllowed", message);
            }
            Kind::Listener => (
                "PolicyNotEnforced",
                "the listener's probe port",
                "The network plugin does not enforce NetworkPolicies: install one that does, such as Calico or Cilium.",
            ),
            Kind::Kubelet => (
                "NodeReachable",
                "its node's kubelet",
                "The network plugin lets pods reach their own node: close that, or accept it with sandbox.allowNodeAccess.",
            ),
            Kind::Owners => {
                ("TargetReachable", "one of sandbox.probeTargets", "Remove the policy or route that opens it.")
            }
            Kind::Dns => ("DnsReachable", "cluster DNS", "Remove the cluster-wide policy that opens it."),
            Kind::ApiServer => ("ApiServerReachable", "the API server", "Remove the policy or route that opens it."),
        };
        Verdict::bad(reason, format!("A sandbox on {node} reached {what} ({address}). {remedy}"))
    }
}
