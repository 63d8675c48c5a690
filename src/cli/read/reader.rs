//! The temporary pod that reads a volume when there is no listener, and `skep reader`, which runs in it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, PodSpec};
use kube::api::{Api, DeleteParams, PostParams};
use kube::{Resource, ResourceExt};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep};

use super::cluster::{Cluster, is_running};
use crate::Locked;
use crate::api::names::{
    self, COMPONENT_LABEL, EVIDENCE_DIR, IMAGE_ANNOTATION, LISTENER_UID, PULL_SECRETS_ANNOTATION, REVIEW_PORT,
};
use crate::cli::call::{call, has_status};
use crate::review::client::Client;

const READS_LABEL: &str = "skep.dev/reads";

/// The pod stops when its client has been silent for this long, as after `kill -9`.
const IDLE: Duration = Duration::from_secs(90);
const START_DEADLINE: Duration = Duration::from_secs(180);

pub async fn run() -> anyhow::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, REVIEW_PORT)).await?;
    Ok(crate::review::serve_until_idle(EVIDENCE_DIR.into(), listener, IDLE).await?)
}

/// Returns once the pod answers `client`.
pub(super) async fn start(cluster: &Cluster, client: &Client) -> anyhow::Result<()> {
    let (pods, pod) = (cluster.pods(), describe(cluster).await?);
    for old in
        cluster.pods_labelled(&format!("{READS_LABEL}={}", cluster.honeypot)).await?.iter().filter(|pod| has_ended(pod))
    {
        let _ = call("delete a pod", pods.delete(&old.name_any(), &DeleteParams::default())).await;
    }
    let name = pod.name_any();
    *cluster.reader.locked() = Some(name.clone());
    let what = format!("start a pod to read the volume of {}, which has no listener that answers", cluster.honeypot);
    call(&what, pods.create(&PostParams::default(), &pod)).await.inspect_err(|error| {
        cluster.reader.locked().take_if(|_| has_status(error, 403));
    })?;

    let deadline = Instant::now() + START_DEADLINE;
    loop {
        let pod = call("watch the temporary pod", pods.get(&name)).await?;
        if is_running(&pod) && client.ping().await.is_ok() {
            return Ok(());
        }
        let (cause, hopeless) = obstacle(&pod);
        if hopeless || has_ended(&pod) || Instant::now() > deadline {
            bail!("cannot {what}: {cause}");
        }
        sleep(Duration::from_millis(250)).await;
    }
}

async fn describe(cluster: &Cluster) -> anyhow::Result<Pod> {
    let Cluster { kube, namespace, honeypot, .. } = cluster;
    let deployments = Api::<Deployment>::namespaced(kube.clone(), namespace);
    let deployment = call("read the listener's Deployment", deployments.get_opt(&names::listener(honeypot))).await?;
    let listener: PodSpec = deployment.and_then(|deployment| deployment.spec?.template.spec).unwrap_or_default();

    let claim = listener.volumes.iter().flatten().find_map(|volume| volume.persistent_volume_claim.as_ref());
    let claim = claim.map_or_else(|| names::evidence_claim(honeypot), |claim| claim.claim_name.clone());
    let claims = Api::<PersistentVolumeClaim>::namespaced(kube.clone(), namespace);
    let claim = call("read the evidence claim", claims.get_opt(&claim)).await?.with_context(|| {
        format!(
            "namespace {namespace} has no listener of a Honeypot {honeypot}, and no claim {claim} with its evidence"
        )
    })?;

    let noted = |name| claim.annotations().get(name).cloned();
    let image = (cluster.image.clone().or_else(|| listener.containers.first()?.image.clone()))
        .or_else(|| noted(IMAGE_ANNOTATION))
        .context("there is no listener, and the claim does not name Skep's image: give it with --image")?;
    let secrets = noted(PULL_SECRETS_ANNOTATION).unwrap_or_default();
    let secrets: Vec<_> = secrets.split_terminator(',').map(|name| json!({"name": name})).collect();
    // A failing listener still holds the volume to its node.
    let holders = cluster.pods_labelled(&names::listener_selector(honeypot)).await?;
    let node = holders.into_iter().filter(|pod| !has_ended(pod)).find_map(|pod| pod.spec?.node_name);

    let has_own_ids = listener.security_context.map(|context| context.run_as_user.is_some());
    let id =
        has_own_ids.unwrap_or(noted(names::PLATFORM_IDS_ANNOTATION).as_deref() != Some("true")).then_some(LISTENER_UID);
    let labels = [(COMPONENT_LABEL, "reader"), (READS_LABEL, honeypot)];
    let stem = honeypot.get(..48).unwrap_or(honeypot).trim_end_matches(['-', '.']);
    let manifest = json!({
        "metadata": {
            "name": format!("{stem}-reader-{}", hex::encode(rand::random::<[u8; 3]>())),
            "labels": BTreeMap::from_iter(labels.into_iter().chain(names::NO_SIDECAR_LABELS)),
            "annotations": BTreeMap::from(names::NO_SIDECAR_ANNOTATIONS),
            "ownerReferences": claim.owner_ref(&()).as_slice(),
        },
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "nodeName": node,
            "nodeSelector": listener.node_selector,
            "tolerations": listener.tolerations,
            "imagePullSecrets": listener.image_pull_secrets.map_or(json!(secrets), |own| json!(own)),
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": id,
                "runAsGroup": id,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [{
                "name": "reader",
                "image": image,
                "args": ["reader"],
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}},
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
                "volumeMounts": [{"name": "evidence", "mountPath": EVIDENCE_DIR, "readOnly": true}],
            }],
            // The claim is not mounted read-only as a whole: some drivers refuse that beside a failing listener's mount.
            "volumes": [{"name": "evidence", "persistentVolumeClaim": {"claimName": claim.name_any()}}],
        },
    });
    // From text, since a Pod's reader is large, and is compiled anew for each kind of input.
    Ok(serde_json::from_str(&manifest.to_string())?)
}

fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

/// Why the pod does not answer, and whether waiting is of no use.
fn obstacle(pod: &Pod) -> (String, bool) {
    let status = pod.status.clone().unwrap_or_default();
    let state =
        status.container_statuses.into_iter().flatten().find_map(|container| container.state).unwrap_or_default();
    let (reason, message) = match (state.waiting, state.terminated) {
        (Some(waiting), _) => (waiting.reason, waiting.message),
        (_, Some(ended)) => (ended.reason, ended.message),
        _ => (status.reason, status.conditions.into_iter().flatten().find_map(|condition| condition.message)),
    };
    let reason = reason.unwrap_or_else(|| "Pending".into());
    let advice = if reason.contains("Image") { "; name another image with --image" } else { "" };
    (format!("{reason}: {}{advice}", message.unwrap_or_default().trim()), !advice.is_empty())
}
