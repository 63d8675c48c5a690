//! The policy that lets a listener reach what it cannot work without, for a namespace that denies egress.

use std::net::SocketAddr;

use ipnet::IpNet;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::core::{Selector, SelectorExt};
use serde_json::json;

use super::{Child, cluster_dns_rule, owner, pod_labels, selector};
use crate::api::{Honeypot, names};
use crate::operator::identity::Identity;

/// Whether this policy takes the listener's egress away, but for what policies allow.
pub fn confines_listener(policy: &NetworkPolicy, id: &Identity) -> bool {
    policy.spec.as_ref().is_some_and(|spec| {
        let selects = Selector::try_from(spec.pod_selector.clone().unwrap_or_default());
        spec.policy_types.iter().flatten().any(|kind| kind == "Egress")
            && selects.is_ok_and(|selects| selects.matches(&pod_labels(id, names::LISTENER_COMPONENT)))
    })
}

/// It must not exist elsewhere: by itself it would cut the listener off from its webhook.
pub fn egress(id: &Identity, api_servers: &[SocketAddr]) -> Child {
    let rule = |peer, port: u16| json!({"to": [peer], "ports": [{"protocol": "TCP", "port": port}]});
    let fetcher = json!({"podSelector": {"matchLabels": selector(id, names::FETCHER_COMPONENT)}});
    let servers = api_servers.iter().map(|it| rule(json!({"ipBlock": {"cidr": IpNet::from(it.ip())}}), it.port()));
    let rules: Vec<_> = servers.chain([cluster_dns_rule(), rule(fetcher, names::FETCHER_PORT)]).collect();
    let listener = json!({"matchLabels": selector(id, names::LISTENER_COMPONENT)});
    let body = json!({"spec": {"podSelector": listener, "policyTypes": ["Egress"], "egress": rules}});
    Child::new::<NetworkPolicy>(id, Some(&id.namespace), &id.egress(), body)
        .owned_by(owner::<Honeypot>(&id.name, &id.uid, true))
}
