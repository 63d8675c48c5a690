//! The namespace in which the doctor's pods run, from its making to its end.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod, Secret, Service, ServiceAccount};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::images::Images;
use crate::api::{HoneypotSpec, ListenerConfig, ProbeTarget, SandboxSpec, Verdict, names};
use crate::cli::call::{call, has_status};
use crate::pods::examine::Landmarks;

const LABEL: &str = "skep.dev/doctor";
const LANDMARK: &str = "landmark";
const POLL: Duration = Duration::from_millis(300);
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(90);
/// A namespace of this age is from a doctor that was killed.
const ABANDONED_AFTER: i64 = 600;

pub(super) struct Ward {
    pub client: Client,
    pub name: String,
}

impl Ward {
    pub fn named(client: Client) -> Self {
        Self { client, name: format!("skep-doctor-{}", crate::random_id(4)) }
    }

    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.name)
    }

    /// Returns a reference to it, for what it is to own.
    async fn create(&self, kind: fn(&()) -> ApiResource, manifest: Value) -> anyhow::Result<OwnerReference> {
        let (kind, client) = (kind(&()), self.client.clone());
        let api = match kind.kind.as_str() {
            "Namespace" => Api::<DynamicObject>::all_with(client, &kind),
            _ => Api::namespaced_with(client, &self.name, &kind),
        };
        let object = DynamicObject { types: DynamicObject::new("", &kind).types, ..serde_json::from_value(manifest)? };
        let made = call(&format!("create a {}", kind.kind), api.create(&PostParams::default(), &object)).await?;
        Ok(made.controller_owner_ref(&kind).unwrap_or_default())
    }

    /// Makes all that a sandbox needs, and a pod that stands where a listener would.
    pub async fn furnish(&self, images: &Images, sandbox: SandboxSpec) -> anyhow::Result<ListenerConfig> {
        let labels =
            json!({LABEL: "", "pod-security.kubernetes.io/enforce": "baseline", "istio-injection": "disabled"});
        self.create(ApiResource::erase::<Namespace>, json!({"metadata": {"name": self.name, "labels": labels}}))
            .await?;
        let landmark = json!({"matchLabels": {LABEL: LANDMARK}});
        let sandboxes = json!({"matchExpressions": [{"key": LABEL, "operator": "DoesNotExist"}]});
        for (name, spec) in [
            ("sandboxes", json!({"podSelector": sandboxes, "policyTypes": ["Ingress", "Egress"]})),
            (LANDMARK, json!({"podSelector": landmark, "policyTypes": ["Ingress"], "ingress": [{}]})),
        ] {
            self.create(ApiResource::erase::<NetworkPolicy>, json!({"metadata": {"name": name}, "spec": spec})).await?;
        }
        let pull_secrets: Vec<_> = images.pull_secrets.iter().map(ResourceExt::name_any).collect();
        for Secret { metadata, type_, data, .. } in &images.pull_secrets {
            self.create(
                ApiResource::erase::<Secret>,
                json!({"metadata": {"name": metadata.name}, "type": type_, "data": data}),
            )
            .await?;
        }
        let pod_owner =
            self.create(ApiResource::erase::<ConfigMap>, json!({"metadata": {"name": "sandboxes"}})).await?;
        let deadline = Instant::now() + REMOVAL_TIMEOUT;
        while call("read an account", self.api::<ServiceAccount>().get_opt("default")).await?.is_none() {
            ensure!(Instant::now() < deadline, "the cluster makes no account in a new namespace");
            sleep(POLL).await;
        }
        let labels: BTreeMap<_, _> = names::NO_SIDECAR_LABELS.into_iter().chain([(LABEL, LANDMARK)]).collect();
        let annotations = BTreeMap::from(names::NO_SIDECAR_ANNOTATIONS);
        let resources = HoneypotSpec::default().listener.resources.requirements();
        let pod = json!({
            "metadata": {"name": LANDMARK, "labels": labels, "annotations": annotations, "ownerReferences": [pod_owner]},
            "spec": {
                "restartPolicy": "Never",
                "activeDeadlineSeconds": ABANDONED_AFTER,
                "terminationGracePeriodSeconds": 1,
                "automountServiceAccountToken": false,
                "tolerations": sandbox.tolerations,
                "imagePullSecrets": pull_secrets.iter().map(|name| json!({"name": name})).collect::<Vec<_>>(),
                "containers": [{
                    "name": LANDMARK,
                    "image": images.skep,
                    "command": [names::SKEP_BINARY, "trial"],
                    "resources": resources,
                    "readinessProbe": {"tcpSocket": {"port": names::PROBE_PORT}, "periodSeconds": 1},
                }],
            },
        });
        self.create(ApiResource::erase::<Pod>, pod).await?;
        let sandbox = SandboxSpec { image: images.sandbox.clone(), hostname: "doctor".into(), ..sandbox };
        Ok(ListenerConfig {
            namespace: self.name.clone(),
            name: "doctor".into(),
            spec: HoneypotSpec { sandbox, ..HoneypotSpec::default() },
            sandbox_namespace: self.name.clone(),
            image: images.skep.clone(),
            pull_secrets,
            pod_owner,
        })
    }

    /// Once the pod that stands for the listener answers: a probe of one that does not would prove nothing.
    pub async fn landmarks(&self, resolvers: &[IpAddr], deadline: Instant) -> Result<Arc<Landmarks>, Verdict> {
        let failed = |cause| Verdict::bad("SandboxFailed", format!("A pod with Skep's image does not start: {cause}"));
        let pod = loop {
            let pod = call("read a pod", self.api::<Pod>().get(LANDMARK)).await;
            let status = pod.map_err(|error| failed(format!("{error:#}")))?.status.unwrap_or_default();
            if status.container_statuses.iter().flatten().any(|container| container.ready) {
                break status.pod_ips.into_iter().flatten().filter_map(|it| it.ip.parse().ok()).collect();
            } else if Instant::now() > deadline || status.phase.as_deref() == Some("Failed") {
                let conditions = status.conditions.into_iter().flatten();
                return Err(failed(conditions.filter_map(|it| it.message).collect::<Vec<_>>().join("; ")));
            }
            sleep(POLL).await;
        };
        let services = Api::<Service>::namespaced(self.client.clone(), "default");
        let service = call("read the API server's Service", services.get("kubernetes")).await;
        let host = service.map_err(|error| failed(format!("{error:#}")))?.spec.and_then(|spec| spec.cluster_ip);
        let api = host.map(|host| ProbeTarget { host, port: 443 });
        Ok(Arc::new(Landmarks { pod, api, resolvers: resolvers.into() }))
    }

    /// Returns once it is gone, and with it any that a killed doctor left.
    pub async fn remove(&self) -> anyhow::Result<()> {
        let (namespaces, deadline) = (Api::<Namespace>::all(self.client.clone()), Instant::now() + REMOVAL_TIMEOUT);
        loop {
            let mut left = call("list namespaces", namespaces.list(&ListParams::default().labels(LABEL))).await?.items;
            let age = |it: &Namespace| {
                it.creation_timestamp().map_or(0, |at| jiff::Timestamp::now().as_second() - at.0.as_second())
            };
            left.retain(|it| {
                it.name_any() == self.name || it.name_any().starts_with("skep-doctor-") && age(it) > ABANDONED_AFTER
            });
            let Some(first) = left.first().map(ResourceExt::name_any) else { return Ok(()) };
            ensure!(Instant::now() < deadline, "the namespace {first} is still being deleted");
            for name in left.iter().filter(|it| it.metadata.deletion_timestamp.is_none()).map(ResourceExt::name_any) {
                let deleted =
                    call(&format!("delete the namespace {name}"), namespaces.delete(&name, &DeleteParams::default()))
                        .await;
                deleted.map(drop).or_else(|error| if has_status(&error, 404) { Ok(()) } else { Err(error) })?;
            }
            sleep(POLL).await;
        }
    }
}
