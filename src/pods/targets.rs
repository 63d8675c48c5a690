//! What a sandbox must fail to reach, and what it means if it does not.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use futures::future::join_all;
use tokio::net::{TcpListener, lookup_host};
use tokio::time::{sleep, timeout};

use super::status::Site;
use crate::Locked;
use crate::api::{ProbeTarget, SandboxSpec, Verdict, Warning, names};
use crate::sandbox::link::Link;
use crate::wire::{Answer, Question, Target};

const KUBELET_PORT: u16 = 10250;
const DNS_PORT: u16 = 53;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);
/// The most API servers that are remembered. Each answer names only the one that gave it.
const API_SERVERS: usize = 16;

/// In the order in which they explain a failure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Listener,
    Owners,
    Dns,
    Kubelet,
    ApiServer,
}

/// The addresses that a listener is told of by its own pod.
#[derive(Clone)]
pub(super) struct Surroundings {
    pub own: Vec<IpAddr>,
    /// The API server's Service: an address, or on some clusters a name.
    pub api: Option<ProbeTarget>,
    pub resolvers: Vec<IpAddr>,
}

impl Surroundings {
    pub fn of_this_pod(own: &[IpAddr]) -> Self {
        let (host, port) = (std::env::var("KUBERNETES_SERVICE_HOST"), std::env::var("KUBERNETES_SERVICE_PORT"));
        let api =
            host.ok().zip(port.ok().and_then(|port| port.parse().ok())).map(|(host, port)| ProbeTarget { host, port });
        let resolver = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
        let servers = resolver.lines().filter_map(|line| line.strip_prefix("nameserver")?.trim().parse().ok());
        Self { own: own.into(), api, resolvers: servers.filter(|server: &IpAddr| !server.is_loopback()).collect() }
    }
}

pub(super) struct Targets {
    surroundings: Surroundings,
    named: Vec<ProbeTarget>,
    allow_node_access: bool,
    resolved: Mutex<Resolved>,
}

#[derive(Clone, Default)]
struct Resolved {
    named: Vec<SocketAddr>,
    /// The names that were not.
    unknown: Vec<String>,
    api_service: Vec<SocketAddr>,
    /// Where the API servers themselves are, the latest first.
    api_servers: Vec<SocketAddr>,
}

/// Accepts whatever reaches the probe port, so that only a sandbox's own policy can stop it.
pub async fn answer_probes(listener: TcpListener) {
    loop {
        if listener.accept().await.is_err() {
            sleep(Duration::from_millis(100)).await;
        }
    }
}

async fn look_up(target: &ProbeTarget) -> Vec<SocketAddr> {
    let found = timeout(LOOKUP_TIMEOUT, lookup_host((target.host.as_str(), target.port))).await;
    found.into_iter().flatten().flatten().collect()
}

impl Targets {
    pub fn new(sandbox: &SandboxSpec, surroundings: Surroundings) -> Self {
        let (named, allow_node_access) = (sandbox.probe_targets.clone(), sandbox.allow_node_access);
        Self { surroundings, named, allow_node_access, resolved: Mutex::default() }
    }

    /// Those of another spec, with what is known of the API servers. Its own names are yet to be resolved.
    pub fn changed(&self, sandbox: &SandboxSpec) -> Self {
        Self { resolved: self.resolved.locked().clone().into(), ..Self::new(sandbox, self.surroundings.clone()) }
    }

    /// Looks up the names, which a sandbox cannot do for itself. `advertised` is where an API server says that it is.
    pub async fn resolve(&self, advertised: Vec<ProbeTarget>) {
        let api = &self.surroundings.api;
        let (named, service, servers) = tokio::join!(
            join_all(self.named.iter().map(look_up)),
            join_all(api.iter().map(look_up)),
            join_all(advertised.iter().map(look_up)),
        );
        let resolved = &mut *self.resolved.locked();
        resolved.named = named.concat();
        // A name that fails for a moment must not take the API server out of the proof.
        if service.iter().any(|found| !found.is_empty()) {
            resolved.api_service = service.concat();
        }
        let unknown = self.named.iter().zip(&named).filter(|(_, found)| found.is_empty()).map(|(target, _)| target);
        resolved.unknown = unknown.map(ToString::to_string).collect();
        let mut seen = BTreeSet::new();
        let servers = servers.into_iter().flatten().chain(std::mem::take(&mut resolved.api_servers));
        resolved.api_servers = servers.filter(|server| seen.insert(*server)).take(API_SERVERS).collect();
    }

    pub fn warning(&self) -> Option<Warning> {
        let resolved = self.resolved.locked();
        let api = self.surroundings.api.as_ref().filter(|_| resolved.api_service.is_empty());
        let message = match (api, resolved.unknown.join(", ")) {
            (_, unknown) if !unknown.is_empty() => {
                format!("These probeTargets do not resolve, and so are not probed: {unknown}")
            }
            (api, _) => format!("The API server's name does not resolve, and so is not probed: {}", api?),
        };
        Some(Warning { reason: "ProbeTargetUnresolved".into(), message })
    }

    pub fn knows_api_server(&self) -> bool {
        let resolved = self.resolved.locked();
        !resolved.api_servers.is_empty() && (self.surroundings.api.is_none() || !resolved.api_service.is_empty())
    }

    /// What is wrong with the pod's own interfaces, if anything is. `None` where the witness gave no answer.
    pub async fn inspect(&self, link: &Link, site: &Site) -> Option<Option<Verdict>> {
        let Answer::Interfaces(interfaces) = link.ask(Question::Interfaces).await? else { return None };
        Some(self.unproved_way(&interfaces, site).map(|way| {
            let message = format!(
                "A sandbox on {} has {way}. No policy is known to cover it: give the sandbox namespace's pods only the \
                 network and the addresses that Kubernetes reports.",
                site.node
            );
            Verdict::bad("UnreportedNetwork", message)
        }))
    }

    /// It names no address, since the message must hold still from pod to pod.
    fn unproved_way(&self, interfaces: &[(String, Vec<IpAddr>)], site: &Site) -> Option<&'static str> {
        // A visitor can make no IPv6 socket, and every interface has a link-local address.
        let stays = |address: &IpAddr| matches!(address, IpAddr::V6(address) if address.is_unicast_link_local());
        for (_, addresses) in interfaces {
            let is_known = |address: &IpAddr| address.is_loopback() || site.pod_addresses.contains(address);
            if !addresses.iter().all(|address| is_known(address) || stays(address)) {
                return Some("an address that Kubernetes does not report");
            } else if !addresses.iter().any(is_known) {
                return Some("an interface that Kubernetes does not report");
            }
        }
        let has_ipv4 = |addresses: &[IpAddr]| addresses.iter().any(IpAddr::is_ipv4);
        (has_ipv4(&site.pod_addresses) && !has_ipv4(&self.surroundings.own)).then_some("IPv4, which its listener lacks")
    }

    /// `None` where the witness gave no answer.
    pub async fn probe(&self, link: &Link, site: &Site, patience: Duration) -> Option<Verdict> {
        let targets = self.list(site);
        let reached = link.probe(targets.iter().map(|(_, target)| *target).collect(), patience).await?;
        let reached: Option<Vec<_>> = reached.iter().map(|index| targets.get(usize::from(*index)).copied()).collect();
        Some(self.judge(reached?, site))
    }

    /// In the IP families that the pod has. That it has no other is [`Targets::inspect`]'s to show.
    fn list(&self, site: &Site) -> Vec<(Kind, Target)> {
        let (resolved, Surroundings { own, resolvers, .. }) = (self.resolved.locked(), &self.surroundings);
        let at =
            |addresses: &[IpAddr], port| addresses.iter().map(|address| (*address, port).into()).collect::<Vec<_>>();
        // Discovery names one API server of several, and another may be on this node.
        let ports: BTreeSet<_> = resolved.api_servers.iter().map(SocketAddr::port).collect();
        let here = ports.into_iter().flat_map(|port| at(&site.node_addresses, port));
        let servers: BTreeSet<_> = resolved.api_servers.iter().copied().chain(here).collect();
        let groups = [
            (Kind::Listener, at(own, names::PROBE_PORT)),
            (Kind::Owners, resolved.named.clone()),
            (Kind::Dns, at(resolvers, DNS_PORT)),
            (Kind::Kubelet, at(&site.node_addresses, KUBELET_PORT)),
            (Kind::ApiServer, resolved.api_service.iter().copied().chain(servers).collect()),
        ];
        let mut targets = Vec::new();
        for (kind, addresses) in groups {
            for address in addresses {
                if site.pod_addresses.iter().any(|own| own.is_ipv4() == address.is_ipv4()) {
                    targets.push((kind, Target::Tcp(address)));
                    targets.extend((kind == Kind::Dns).then_some((kind, Target::Dns(address))));
                }
            }
        }
        targets
    }

    /// Whether reaching this is no more than reaching the pod's own node. `reached` is all that the pod did reach.
    fn is_on_node(&self, kind: Kind, address: SocketAddr, reached: &[(Kind, SocketAddr)], site: &Site) -> bool {
        let (resolved, is_here) =
            (self.resolved.locked(), |server: &SocketAddr| site.node_addresses.contains(&server.ip()));
        match kind {
            Kind::Kubelet => true,
            Kind::ApiServer if resolved.api_servers.contains(&address) => is_here(&address),
            Kind::ApiServer => {
                let answered = reached.iter().filter(|(kind, _)| *kind == Kind::ApiServer).map(|(_, server)| server);
                answered.chain(&resolved.api_servers).any(is_here)
            }
            Kind::Listener | Kind::Owners | Kind::Dns => false,
        }
    }

    fn judge(&self, reached: Vec<(Kind, Target)>, site: &Site) -> Verdict {
        if reached.is_empty() {
            return Verdict::good("Proved", "Sandboxes reach none of the probed addresses.");
        }
        let reached: Vec<_> =
            reached.into_iter().map(|(kind, Target::Tcp(address) | Target::Dns(address))| (kind, address)).collect();
        let faults = reached
            .iter()
            .filter(|(kind, address)| !self.allow_node_access || !self.is_on_node(*kind, *address, &reached, site));
        let Some((kind, address)) = faults.min_by_key(|(kind, _)| *kind) else {
            let message =
                "Sandboxes can reach their own node, as sandbox.allowNodeAccess accepts, and nothing else probed.";
            return Verdict::good("NodeAccessAllowed", message);
        };
        let (reason, what, remedy) = match kind {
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
        Verdict::bad(reason, format!("A sandbox on {} reached {what} ({address}). {remedy}", site.node))
    }
}
