//! The checks that only read: the version, the storage class, and each kubelet's configuration.

use std::collections::BTreeSet;
use std::net::IpAddr;

use futures::future::join_all;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::report::{Check, Outcome};
use crate::cli::call::call;

/// As in the chart's `kubeVersion`.
const OLDEST_MINOR: u32 = 31;
/// Above this, one box could still take most of a node's processes.
const MOST_PIDS: i64 = 16_384;

pub(super) fn version(version: &str) -> Check {
    match version.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok()) {
        Some(OLDEST_MINOR..) => Outcome::Ok.of("version", format!("Kubernetes {version}")),
        _ => Outcome::Failed
            .of("version", format!("Kubernetes {version} is too old: upgrade to 1.{OLDEST_MINOR} or later.")),
    }
}

/// It makes no claim, since a class may keep the volume of one that is deleted.
pub(super) async fn storage(client: &Client, wanted: Option<&String>) -> Check {
    let check = "storage class";
    let classes =
        match call("list storage classes", Api::<StorageClass>::all(client.clone()).list(&ListParams::default())).await
        {
            Ok(classes) => classes.items,
            Err(error) => return Outcome::Unknown.of(check, format!("{error:#}")),
        };
    let is_default = |class: &&StorageClass| {
        class.annotations().get("storageclass.kubernetes.io/is-default-class").is_some_and(|it| it == "true")
    };
    let found = classes.iter().find(|class| wanted.map_or_else(|| is_default(class), |name| class.name_any() == *name));
    let names: Vec<_> = classes.iter().map(ResourceExt::name_any).collect();
    let remedy = match names.as_slice() {
        [] => "Install a volume provisioner, or make a claim and name it in evidence.existingClaim.".into(),
        names => format!("Set evidence.storageClassName, and --storage-class here, to one of: {}.", names.join(", ")),
    };
    match (found, wanted) {
        (Some(class), _) if class.provisioner == "kubernetes.io/no-provisioner" => Outcome::Warning
            .of(check, format!("{} makes no volumes: make a PersistentVolume for each Honeypot.", class.name_any())),
        (Some(class), _) => Outcome::Ok.of(check, format!("{}, from {}", class.name_any(), class.provisioner)),
        (None, Some(name)) => Outcome::Failed.of(check, format!("There is no class {name}. {remedy}")),
        (None, None) => Outcome::Failed.of(check, format!("There is no default class. {remedy}")),
    }
}

/// Each node's kubelet's configuration.
pub(super) async fn kubelets(client: &Client, nodes: &[String]) -> anyhow::Result<Vec<Value>> {
    let config_of = async |node: &String| {
        let request = hyper::Request::get(format!("/api/v1/nodes/{node}/proxy/configz")).body(Vec::new())?;
        call("read a kubelet's configuration, which needs nodes/proxy", client.request(request)).await
    };
    join_all(nodes.iter().map(config_of)).await.into_iter().collect()
}

pub(super) fn pids_limit(nodes: &[String], kubelets: &anyhow::Result<Vec<Value>>) -> Check {
    let limit = |config: &Value| config.pointer("/kubeletconfig/podPidsLimit").and_then(Value::as_i64).unwrap_or(-1);
    match kubelets {
        Ok(configs) => judge_limits(nodes.iter().zip(configs.iter().map(limit)).collect()),
        Err(error) => Outcome::Unknown.of("podPidsLimit", format!("{error:#}")),
    }
}

/// Those that a listener would be given.
pub(super) fn resolvers(kubelets: &[Value]) -> Vec<IpAddr> {
    let lists = kubelets.iter().filter_map(|config| config.pointer("/kubeletconfig/clusterDNS")?.as_array());
    lists.flatten().filter_map(|it| it.as_str()?.parse().ok()).collect::<BTreeSet<_>>().into_iter().collect()
}

fn judge_limits(limits: Vec<(&String, i64)>) -> Check {
    let loose: Vec<_> =
        limits.iter().filter(|(_, limit)| !(1..=MOST_PIDS).contains(limit)).map(|(node, _)| node.as_str()).collect();
    if loose.is_empty() {
        let most = limits.iter().map(|(_, limit)| *limit).max().unwrap_or_default();
        return Outcome::Ok.of("podPidsLimit", format!("A pod may have {most} processes."));
    }
    let message = format!(
        "A fork bomb could use up the processes of {}. Set podPidsLimit in the kubelet's configuration, to 2048 say.",
        loose.join(", ")
    );
    Outcome::Warning.of("podPidsLimit", message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_versions_and_loose_limits_are_named() {
        let outcomes = ["v1.30.9", "v1.31.0-eks-1", "v1.34.3+k3s1"].map(|text| version(text).outcome);
        assert_eq!(outcomes, [Outcome::Failed, Outcome::Ok, Outcome::Ok]);
        let nodes = ["a", "b", "c"].map(String::from);
        let found = judge_limits(nodes.iter().zip([2048, -1, 1 << 20]).collect());
        assert!(found.outcome == Outcome::Warning && found.message.contains("of b, c."), "{found:?}");
    }
}
