//! The fetcher's children, which exist only with `internet.fetch`.

use ipnet::IpNet;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use serde_json::{Value, json};

use super::{
    Child, cluster_dns_rule, owner, pod_metadata, pull_secret_name, restricted_container, restricted_pod, selector,
};
use crate::api::internet::FetchSpec;
use crate::api::{Honeypot, names};
use crate::internet::fetch::addresses::PUBLIC;
use crate::operator::identity::Identity;
use crate::operator::{Settings, validate::Valid};

/// In the order of applying.
pub struct Fetcher {
    pub policy: Child,
    pub service: Child,
    pub deployment: Child,
}

pub fn fetcher(valid @ Valid { id, additions, .. }: &Valid, settings: &Settings) -> Option<Fetcher> {
    let spec = additions.internet.as_ref()?.fetch.as_ref()?;
    let (here, name) = (Some(id.namespace.as_str()), id.fetcher());
    let honeypot = || owner::<Honeypot>(&id.name, &id.uid, true);
    let (own, port) = (selector(id, names::FETCHER_COMPONENT), names::FETCHER_PORT);
    let service = json!({"spec": {"selector": own, "ports": [{"name": "fetch", "protocol": "TCP", "port": port}]}});
    let deployment = json!({"spec": {
        "replicas": 1,
        // No pod with an earlier `allow` stays in service.
        "strategy": {"type": "Recreate"},
        "revisionHistoryLimit": 1,
        "selector": {"matchLabels": own},
        "template": {"metadata": pod_metadata(id, names::FETCHER_COMPONENT, &[]), "spec": pod(valid, spec, settings)},
    }});
    Some(Fetcher {
        policy: Child::new::<NetworkPolicy>(id, here, &name, policy(id, spec)).owned_by(honeypot()),
        service: Child::new::<Service>(id, here, &name, service).owned_by(honeypot()),
        deployment: Child::new::<Deployment>(id, here, &name, deployment).owned_by(honeypot()),
    })
}

/// Says what the fetcher's own check says, so that either alone suffices.
fn policy(id: &Identity, spec: &FetchSpec) -> Value {
    let block = |range: &IpNet| json!({"ipBlock": {"cidr": range}});
    let public = PUBLIC.iter().map(|(range, reserved)| json!({"ipBlock": {"cidr": range, "except": reserved}}));
    let infrastructure: Vec<_> = spec.infrastructure.iter().map(block).collect();
    json!({"spec": {
        "podSelector": {"matchLabels": selector(id, names::FETCHER_COMPONENT)},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{
            "from": [{"podSelector": {"matchLabels": selector(id, names::LISTENER_COMPONENT)}}],
            "ports": [{"protocol": "TCP", "port": names::FETCHER_PORT}],
        }],
        "egress": [
            {"to": public.chain(spec.allow.iter().map(block)).collect::<Vec<_>>(), "ports": [{"protocol": "TCP"}]},
            cluster_dns_rule(),
            // A rule with no peers would admit all.
            (!infrastructure.is_empty()).then(|| json!({"to": infrastructure})),
        ],
    }})
}

fn pod(Valid { spec: honeypot, platform, .. }: &Valid, spec: &FetchSpec, settings: &Settings) -> Value {
    let mut command = vec![names::SKEP_BINARY.into(), "fetcher".into(), format!("--timeout={}", spec.timeout)];
    command.extend(spec.allow.iter().map(|range| format!("--allow={range}")));
    command.extend(spec.proxy_secret.as_ref().map(|_| format!("--proxy-file={}/url", names::PROXY_DIR)));
    let pull_secrets: Vec<_> =
        settings.pull_secrets.iter().map(|name| json!({"name": pull_secret_name(name)})).collect();
    let probe = json!({"httpGet": {"path": "/healthz", "port": names::FETCHER_PORT}, "timeoutSeconds": 5});
    let proxy = spec.proxy_secret.as_ref();
    json!({
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 5,
        "nodeSelector": Some(&honeypot.listener.node_selector).filter(|terms| !terms.is_empty()),
        "tolerations": Some(&honeypot.listener.tolerations).filter(|tolerations| !tolerations.is_empty()),
        "imagePullSecrets": Some(pull_secrets).filter(|secrets| !secrets.is_empty()),
        "priorityClassName": platform.listener_priority_class,
        "securityContext": restricted_pod(platform),
        "containers": [{
            "name": names::FETCHER_COMPONENT,
            "image": settings.image,
            "command": command,
            "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"memory": "128Mi"}},
            "livenessProbe": probe,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": restricted_container(),
            "volumeMounts": proxy.map(|_| [json!({"name": "proxy", "mountPath": names::PROXY_DIR})]),
        }],
        "volumes": proxy.map(|secret| {
            // Without the Secret it still starts, fetches nothing, and says why in each session's record.
            let items = json!([{"key": "url", "path": "url"}]);
            [json!({"name": "proxy", "secret": {"secretName": secret, "items": items, "optional": true}})]
        }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operator::validate::tests::{checked, settings};

    fn built(name: &str, internet: Value) -> Option<Fetcher> {
        fetcher(&checked(name, json!({"ssh": {}, "internet": internet})).unwrap(), &settings())
    }

    #[test]
    fn there_is_none_unless_it_is_asked_for_and_it_holds_no_token_and_no_volume() {
        assert!(built("a", json!({})).is_none() && built("a", Value::Null).is_none());
        let fetcher = built(&"a".repeat(63), json!({"fetch": {}})).unwrap();
        let pod = &fetcher.deployment.manifest()["spec"]["template"]["spec"];
        assert!(pod["automountServiceAccountToken"] == false && pod.get("volumes").is_none());
        assert!(fetcher.service.name.len() <= 63);
    }

    #[test]
    fn every_rule_of_its_policy_names_its_peers() {
        let spec = built("a", json!({"fetch": {"allow": ["10.200.0.3"]}})).unwrap().policy.manifest()["spec"].take();
        let [fetching, dns] = spec["egress"].as_array().unwrap().as_slice() else { panic!("{spec}") };
        assert!(fetching["to"][0]["ipBlock"]["except"].as_array().unwrap().contains(&json!("169.254.0.0/16")));
        assert_eq!(fetching["to"][2], json!({"ipBlock": {"cidr": "10.200.0.3/32"}}));
        assert!(dns["to"][0]["podSelector"].is_object());
    }
}
