//! The namespace in which a Honeypot's sandbox pods run, and the fences around it.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    core::v1::{ConfigMap, Namespace, ResourceQuota, Secret},
    networking::v1::NetworkPolicy,
    rbac::v1::RoleBinding,
};
use serde_json::json;

use super::{Child, pull_secret};
use crate::{
    api::{SandboxSpec, names},
    operator::{Settings, identity::Identity, validate::Valid},
};

/// On a sandbox namespace: its Honeypot's UID. The chart's admission policy selects by it.
pub const SANDBOX_LABEL: &str = "skep.dev/sandbox";
/// The one ClusterRole that the operator may bind.
const LISTENER_ROLE: &str = "skep-listener";
pub(super) const POD_OWNER: &str = "sandboxes";

/// In the order of applying: the listener gets its rights only once the fences stand.
pub struct Sandboxes {
    pub namespace: Child,
    pub policy: Child,
    pub quota: Child,
    /// Owns the pods, since some network plugins skip a pod that has no owner.
    pub pod_owner: Child,
    pub pull_secrets: Vec<Child>,
    pub rights: Child,
}

pub fn sandboxes(Valid { id, spec, .. }: &Valid, settings: &Settings, pull_secrets: &[Secret]) -> Sandboxes {
    let name = id.sandbox_namespace();
    let inside = Some(name.as_str());
    // Pods that are being collected or are terminating count too, while their replacements start.
    let pods = (2 * spec.sandbox.max + 4).to_string();
    let hard = json!({"count/pods": pods, "services": "0", "persistentvolumeclaims": "0"});
    Sandboxes {
        namespace: Child {
            annotations: admitted(&spec.sandbox, settings),
            ..Child::new::<Namespace>(id, None, &name, json!({}))
        }
        .labelled([(SANDBOX_LABEL, id.uid.as_str()), ("pod-security.kubernetes.io/enforce", "baseline")])
        .labelled([("istio-injection", "disabled")]),
        policy: deny_all(id),
        quota: Child::new::<ResourceQuota>(id, inside, "sandboxes", json!({"spec": {"hard": hard}})),
        pod_owner: Child::new::<ConfigMap>(id, inside, POD_OWNER, json!({})),
        pull_secrets: pull_secrets.iter().map(|original| pull_secret(id, &name, original)).collect(),
        rights: rights(id),
    }
}

pub fn rights(id: &Identity) -> Child {
    let rights = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": LISTENER_ROLE},
        "subjects": [{"kind": "ServiceAccount", "namespace": id.namespace, "name": names::listener(&id.name)}],
    });
    Child::new::<RoleBinding>(id, Some(&id.sandbox_namespace()), "listener", rights)
}

pub fn deny_all(id: &Identity) -> Child {
    let body = json!({"spec": {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}});
    Child::new::<NetworkPolicy>(id, Some(&id.sandbox_namespace()), names::SANDBOX_POLICY, body)
}

/// What the chart's admission policy holds this Honeypot's pods to, beyond the shape that all sandboxes have.
fn admitted(sandbox: &SandboxSpec, settings: &Settings) -> BTreeMap<String, String> {
    let terms: Vec<_> = sandbox.node_selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
    [
        (names::IMAGE_ANNOTATION, settings.image.clone()),
        ("skep.dev/sandbox-image", sandbox.image.clone()),
        ("skep.dev/runtime-class", sandbox.runtime_class_name.clone().unwrap_or_default()),
        ("skep.dev/host-users", sandbox.host_users.unwrap_or(true).to_string()),
        ("skep.dev/node-selector", terms.join(",")),
    ]
    .map(|(key, value)| (key.to_owned(), value))
    .into()
}
