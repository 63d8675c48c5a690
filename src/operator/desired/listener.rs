//! The children in the Honeypot's own namespace: the listener, its Service and its volume.

use std::net::IpAddr;

use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Namespace, PersistentVolumeClaim, Secret, Service, ServiceAccount},
        networking::v1::NetworkPolicy,
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use serde_json::{Value, json};

use super::{
    Child, owner, pod_labels, pull_secret, pull_secret_name, restricted_container, sandboxes::POD_OWNER, selector,
};
use crate::{
    api::{Honeypot, HoneypotSpec, ListenerConfig, ServiceType, additions::WholeConfig, names},
    operator::{
        Settings,
        identity::{Identity, fingerprint},
        validate::Valid,
    },
};

/// On a listener's pod: the fingerprint of its configuration, so that a change replaces it.
pub const CONFIG_ANNOTATION: &str = "skep.dev/config";

/// In the order of applying.
pub struct Listener {
    pub service: Child,
    /// Has no owner, so that evidence outlives the Honeypot. Absent if the spec names an existing claim.
    pub claim: Option<Child>,
    pub account: Child,
    pub policy: Child,
    pub pull_secrets: Vec<Child>,
    pub config: Child,
    pub deployment: Child,
    /// The value of [`CONFIG_ANNOTATION`].
    pub revision: String,
}

/// The two UIDs are those that the API server gave to the sandbox namespace and to the pods' owner in it, as is
/// the address of the fetcher's Service.
pub fn listener(
    Valid { id, spec, additions }: &Valid,
    settings: &Settings,
    pull_secrets: &[Secret],
    namespace_uid: &str,
    pod_owner_uid: &str,
    fetcher: Option<IpAddr>,
) -> Listener {
    let config = ListenerConfig {
        namespace: id.namespace.clone(),
        name: id.name.clone(),
        spec: spec.clone(),
        sandbox_namespace: id.sandbox_namespace(),
        image: settings.image.clone(),
        pull_secrets: settings.pull_secrets.iter().map(|name| pull_secret_name(name)).collect(),
        pod_owner: OwnerReference {
            api_version: "v1".into(),
            kind: "ConfigMap".into(),
            name: POD_OWNER.into(),
            uid: pod_owner_uid.into(),
            controller: Some(true),
            block_owner_deletion: None,
        },
    };
    let text = format!("{:#}", json!(WholeConfig { released: config.clone(), additions: additions.clone(), fetcher }));
    let revision = fingerprint(&text);
    let (here, name) = (Some(id.namespace.as_str()), names::listener(&id.name));
    let honeypot = || owner::<Honeypot>(&id.name, &id.uid, true);

    Listener {
        service: Child {
            annotations: spec.service.annotations.clone(),
            ..Child::new::<Service>(id, here, &id.name, service(id, spec))
                .labelled(&spec.service.labels)
                .owned_by(honeypot())
        },
        claim: spec.evidence.existing_claim.is_none().then(|| Child {
            annotations: [
                (names::IMAGE_ANNOTATION.into(), config.image.clone()),
                (names::PULL_SECRETS_ANNOTATION.into(), config.pull_secrets.join(",")),
            ]
            .into(),
            ..Child::new::<PersistentVolumeClaim>(id, here, &names::evidence_claim(&id.name), claim(spec))
        }),
        // Foreground deletion takes a Honeypot's dependents at once, and the listener needs its token to the last.
        account: Child::new::<ServiceAccount>(id, here, &name, json!({})).owned_by(owner::<Namespace>(
            &config.sandbox_namespace,
            namespace_uid,
            true,
        )),
        policy: Child::new::<NetworkPolicy>(id, here, &name, policy(id, spec)).owned_by(honeypot()),
        pull_secrets: pull_secrets.iter().map(|original| pull_secret(id, &id.namespace, original)).collect(),
        config: Child::new::<ConfigMap>(id, here, &name, json!({"data": {names::CONFIG_FILE: text}}))
            .owned_by(honeypot()),
        deployment: Child::new::<Deployment>(id, here, &name, deployment(id, &config, &revision)).owned_by(honeypot()),
        revision,
    }
}

/// The pod's ports, by name.
fn ports(spec: &HoneypotSpec) -> impl Iterator<Item = (&'static str, u16)> {
    let ssh = spec.ssh.as_ref().map(|_| ("ssh", names::SSH_PORT));
    let mcp = spec.mcp.as_ref().map(|_| ("mcp", names::MCP_PORT));
    ssh.into_iter().chain(mcp).chain([("metrics", names::METRICS_PORT), ("probe", names::PROBE_PORT)])
}

fn service(id: &Identity, spec: &HoneypotSpec) -> Value {
    let port = |name: &str, port: u16, node_port: Option<u16>| json!({"name": name, "protocol": "TCP", "port": port, "targetPort": name, "nodePort": node_port});
    let service = &spec.service;
    json!({"spec": {
        "type": service.type_,
        "selector": selector(id, names::LISTENER_COMPONENT),
        "ports": [
            spec.ssh.as_ref().map(|ssh| port("ssh", ssh.service_port(), ssh.node_port)),
            spec.mcp.as_ref().map(|mcp| port("mcp", mcp.port, mcp.node_port)),
        ],
        "ipFamilyPolicy": "PreferDualStack",
        "externalTrafficPolicy": (service.type_ != ServiceType::ClusterIP).then_some("Local"),
        "loadBalancerClass": service.load_balancer_class,
        "loadBalancerSourceRanges": Some(&service.load_balancer_source_ranges).filter(|ranges| !ranges.is_empty()),
    }})
}

fn claim(spec: &HoneypotSpec) -> Value {
    json!({"spec": {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": spec.evidence.storage_class_name,
        "resources": {"requests": {"storage": spec.evidence.size}},
    }})
}

/// Opens the listener's ports even in a namespace that denies by default. The probe port names no peers: a plugin
/// that is slow to learn of a new sandbox would otherwise refuse it here, and make an open pod look closed.
fn policy(id: &Identity, spec: &HoneypotSpec) -> Value {
    let ports: Vec<_> = ports(spec).map(|(_, port)| json!({"protocol": "TCP", "port": port})).collect();
    json!({"spec": {
        "podSelector": {"matchLabels": selector(id, names::LISTENER_COMPONENT)},
        "policyTypes": ["Ingress"],
        "ingress": [{"ports": ports}],
    }})
}

fn deployment(id: &Identity, config: &ListenerConfig, revision: &str) -> Value {
    let labels = pod_labels(id, names::LISTENER_COMPONENT);
    let annotations = json!({
        CONFIG_ANNOTATION: revision,
        "prometheus.io/scrape": "true",
        "prometheus.io/port": names::METRICS_PORT.to_string(),
    });
    json!({"spec": {
        "replicas": 1,
        "strategy": {"type": "Recreate"},
        "revisionHistoryLimit": 1,
        "selector": {"matchLabels": selector(id, names::LISTENER_COMPONENT)},
        "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod(config)},
    }})
}

fn pod(config: &ListenerConfig) -> Value {
    let ListenerConfig { name, spec, .. } = config;
    let host_keys = spec.ssh.as_ref().and_then(|ssh| ssh.host_key_secret.as_ref());
    let webhook = spec.alerts.webhook_secret.as_ref();
    let mount = |name: &str, path: &str| json!({"name": name, "mountPath": path});
    let from_field = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let probe = |path: &str, period: u32| {
        let get = json!({"path": path, "port": "metrics"});
        json!({"httpGet": get, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": 6})
    };
    let ports: Vec<_> = ports(spec).map(|(name, port)| json!({"name": name, "containerPort": port})).collect();
    let pull_secrets: Vec<_> = config.pull_secrets.iter().map(|name| json!({"name": name})).collect();
    json!({
        "serviceAccountName": names::listener(name),
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": names::LISTENER_GRACE_SECONDS,
        "nodeSelector": Some(&spec.listener.node_selector).filter(|terms| !terms.is_empty()),
        "tolerations": Some(&spec.listener.tolerations).filter(|tolerations| !tolerations.is_empty()),
        "imagePullSecrets": Some(pull_secrets).filter(|secrets| !secrets.is_empty()),
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": names::LISTENER_UID,
            "runAsGroup": names::LISTENER_UID,
            "fsGroup": names::LISTENER_UID,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [{
            "name": names::LISTENER_CONTAINER,
            "image": config.image,
            "command": [names::SKEP_BINARY, "listener", "--config", format!("{}/{}", names::CONFIG_DIR, names::CONFIG_FILE)],
            "env": [
                from_field(names::POD_NAME_ENV, "metadata.name"),
                from_field(names::POD_IP_ENV, "status.podIPs"),
                // glibc makes up to eight for each of the node's cores, and each keeps the most that it ever held.
                {"name": "MALLOC_ARENA_MAX", "value": "2"},
            ],
            "ports": ports,
            "resources": spec.listener.resources.requirements(),
            "readinessProbe": probe("/readyz", 2),
            "livenessProbe": probe("/healthz", 20),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": restricted_container(),
            "volumeMounts": [
                mount("config", names::CONFIG_DIR),
                mount("evidence", names::EVIDENCE_DIR),
                host_keys.map(|_| mount("host-keys", names::HOST_KEY_DIR)),
                webhook.map(|_| mount("webhook", names::WEBHOOK_DIR)),
            ],
        }],
        "volumes": [
            {"name": "config", "configMap": {"name": names::listener(name)}},
            {"name": "evidence", "persistentVolumeClaim": {"claimName": spec.evidence_claim(name)}},
            host_keys.map(|secret| json!({"name": "host-keys", "secret": {"secretName": secret, "defaultMode": 0o440}})),
            webhook.map(|secret| json!({
                "name": "webhook",
                "secret": {"secretName": secret, "defaultMode": 0o440, "items": [{"key": "url", "path": "url"}]},
            })),
        ],
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operator::validate::tests::{checked, settings};

    fn built(spec: Value) -> Listener {
        listener(&checked("demo", spec).unwrap(), &settings(), &[], "1", "2", None)
    }

    #[test]
    fn the_listener_reads_back_the_spec_that_it_was_built_from() {
        let spec = json!({
            "ssh": {"logins": [{"user": "root", "password": "0123"}]},
            "limits": {"idleTimeout": "1h30m"},
            "ignoreSources": ["192.0.2.7"],
            "sandbox": {"files": [{"path": "/a", "mode": 0o600, "owner": "b"}], "probeTargets": ["[::1]:80"]},
        });
        let manifest = built(spec.clone()).config.manifest();
        let config: WholeConfig = serde_json::from_str(manifest["data"]["listener.json"].as_str().unwrap()).unwrap();
        assert_eq!(config.released.spec, checked("demo", spec).unwrap().spec);
        assert_eq!(config.additions.sandbox.files[0].owner.as_deref(), Some("b"));
    }

    #[test]
    fn the_service_has_only_the_visitors_ports_and_keeps_its_own_labels() {
        let service = json!({"type": "NodePort", "labels": {"skep.dev/honeypot": "other", "team": "blue"}});
        let manifest = built(json!({"mcp": {"port": 80}, "service": service})).service.manifest();
        assert_eq!(
            manifest["spec"]["ports"],
            json!([{"name": "mcp", "protocol": "TCP", "port": 80, "targetPort": "mcp"}])
        );
        assert_eq!(manifest["spec"]["externalTrafficPolicy"], "Local");
        assert_eq!(manifest["metadata"]["labels"]["skep.dev/honeypot"], "demo");
        assert_eq!(manifest["metadata"]["labels"]["team"], "blue");
    }
}
