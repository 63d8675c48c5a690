//! Removes what a Honeypot leaves, in an order that loses no evidence and never uncovers a pod.

use std::time::Duration;

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Namespace, Pod},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{
    apply::is_ours,
    context::{Context, Stored},
    desired::SANDBOX_LABEL,
    fetcher,
    identity::Identity,
    problem::Problem,
};
use crate::api::names;

const FINALIZER: &str = "skep.dev/sandboxes";
/// Says how to free a Honeypot once no operator is left to say so in its status.
const HELP_ANNOTATION: &str = "skep.dev/if-deletion-hangs";
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const SWEEP_STEP: Duration = Duration::from_secs(5);

pub async fn add_finalizer(honeypot: &Stored, context: &Context) -> Result<(), Problem> {
    if honeypot.finalizers().iter().any(|finalizer| finalizer == FINALIZER) {
        return Ok(());
    }
    let id = Identity::of(honeypot);
    let (Identity { namespace, name, .. }, sandboxes) = (&id, id.sandbox_namespace());
    let help = format!(
        "Deleting waits for the Skep operator. If that is uninstalled, install it again, or run: \
         kubectl -n {namespace} delete deployment {} --cascade=foreground; \
         kubectl -n {sandboxes} delete pods --all; kubectl delete namespace {sandboxes}; \
         kubectl -n {namespace} patch honeypot {name} --type=merge -p '{}'",
        names::listener(name),
        json!({"metadata": {"finalizers": null}}),
    );
    let finalizers = honeypot.finalizers().iter().map(String::as_str).chain([FINALIZER]).collect();
    set_finalizers(honeypot, context, finalizers, json!(help)).await
}

async fn set_finalizers(
    honeypot: &Stored,
    context: &Context,
    finalizers: Vec<&str>,
    help: Value,
) -> Result<(), Problem> {
    let id = Identity::of(honeypot);
    let patch = json!({"metadata": {
        "resourceVersion": honeypot.meta().resource_version,
        "finalizers": finalizers,
        "annotations": {HELP_ANNOTATION: help},
    }});
    let api = Api::<Stored>::namespaced(context.client.clone(), &id.namespace);
    let patched = api.patch(&id.name, &PatchParams::default(), &Patch::Merge(patch)).await;
    patched.map(drop).map_err(|error| Problem::from_api(format!("Honeypot {}", id.name), error))
}

/// Takes the next step in deleting a Honeypot. Until the last, it fails with what it is waiting for.
pub async fn finalize(honeypot: &Stored, context: &Context) -> Result<(), Problem> {
    let others: Vec<_> = honeypot.finalizers().iter().map(String::as_str).filter(|name| *name != FINALIZER).collect();
    if others.len() == honeypot.finalizers().len() {
        return Ok(());
    }
    let id = Identity::of(honeypot);
    drain_listener(&id, context).await?;
    let has_no_fetcher = fetcher::remove(&id, context).await?;
    remove_sandboxes(&id.sandbox_namespace(), context).await?;
    if !has_no_fetcher {
        return Err(deleting(format!("Waiting for the fetcher to go. See: kubectl -n {} get pods", id.namespace)));
    }
    set_finalizers(honeypot, context, others, Value::Null).await
}

fn deleting(message: String) -> Problem {
    Problem::waiting("Deleting", message)
}

async fn drain_listener(id: &Identity, context: &Context) -> Result<(), Problem> {
    let name = names::listener(&id.name);
    let failed = |error| Problem::from_api(format!("Deployment {name}"), error);
    let deployments = Api::<Deployment>::namespaced(context.client.clone(), &id.namespace);
    let live = deployments.get_metadata_opt(&name).await.map_err(failed)?;
    if live.is_some_and(|live| is_ours(live.meta(), Some(&id.name))) {
        deployments.delete_opt(&name, &DeleteParams::background()).await.map_err(failed)?;
    }
    let listeners = ListParams::default().labels(&names::listener_selector(&id.name));
    let pods = Api::<Pod>::namespaced(context.client.clone(), &id.namespace);
    match pods.list_metadata(&listeners).await.map_err(failed)?.items.first() {
        None => Ok(()),
        Some(pod) => Err(deleting(format!(
            "Waiting for the listener to seal its sessions. If its node is gone: kubectl -n {} delete pod {} --force",
            id.namespace,
            pod.name_any()
        ))),
    }
}

/// Deletes every pod in a sandbox namespace, and says whether there was any.
pub async fn delete_pods(namespace: &str, context: &Context) -> Result<bool, Problem> {
    let failed = |error| Problem::from_api(format!("Pods in {namespace}"), error);
    let pods = Api::<Pod>::namespaced(context.client.clone(), namespace);
    if pods.list_metadata(&ListParams::default().limit(1)).await.map_err(failed)?.items.is_empty() {
        return Ok(false);
    }
    // A grace period of zero would drop the pod from the API before its processes have ended.
    pods.delete_collection(&DeleteParams::default().grace_period(1), &ListParams::default()).await.map_err(failed)?;
    Ok(true)
}

/// Pods go first, since older clusters may drop a namespace's policy before its pods.
async fn remove_sandboxes(name: &str, context: &Context) -> Result<(), Problem> {
    let failed = |error| Problem::from_api(format!("Namespace {name}"), error);
    let namespaces = Api::<Namespace>::all(context.client.clone());
    let Some(namespace) = namespaces.get_metadata_opt(name).await.map_err(failed)? else { return Ok(()) };
    if delete_pods(name, context).await? {
        let remedy = format!("If their node is gone: kubectl -n {name} delete pods --all --force");
        return Err(deleting(format!("Waiting for the sandbox pods to end. {remedy}")));
    }
    if namespace.meta().deletion_timestamp.is_none() {
        namespaces.delete_opt(name, &DeleteParams::default()).await.map_err(failed)?;
    }
    Err(deleting(format!(
        "Waiting for the sandbox namespace to go. To see what holds it: kubectl describe namespace {name}"
    )))
}

/// Keeps removing the sandbox namespaces of Honeypots whose finalizer was taken off by hand.
pub async fn sweep(context: &Context) {
    let _ = context.honeypots.wait_until_ready().await;
    loop {
        let unfinished = sweep_once(context).await.unwrap_or_else(|error| {
            tracing::warn!("looking for abandoned sandbox namespaces: {error}");
            false
        });
        tokio::time::sleep(if unfinished { SWEEP_STEP } else { SWEEP_INTERVAL }).await;
    }
}

/// Says whether a removal is under way.
async fn sweep_once(context: &Context) -> kube::Result<bool> {
    let mut unfinished = false;
    let sandboxes = ListParams::default().labels(SANDBOX_LABEL);
    for namespace in Api::<Namespace>::all(context.client.clone()).list_metadata(&sandboxes).await? {
        let label = |key| namespace.labels().get(key).cloned().unwrap_or_default();
        let id = Identity {
            namespace: label(names::NAMESPACE_LABEL),
            name: label(names::HONEYPOT_LABEL),
            uid: label(SANDBOX_LABEL),
        };
        let is_it = |honeypot: &Stored| Identity::of(honeypot) == id;
        if id.sandbox_namespace() != namespace.name_any() || context.honeypots.find(is_it).is_some() {
            continue;
        }
        // The cache may lag, and holds only this operator's share of the Honeypots.
        let live = Api::<Stored>::namespaced(context.client.clone(), &id.namespace).get_opt(&id.name).await?;
        if !live.as_ref().is_some_and(is_it)
            && let Err(step) = remove_sandboxes(&id.sandbox_namespace(), context).await
        {
            tracing::info!(honeypot = %id, "removing an abandoned sandbox namespace: {}", step.message);
            unfinished = true;
        }
    }
    Ok(unfinished)
}
