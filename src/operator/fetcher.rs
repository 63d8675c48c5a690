//! Brings a Honeypot's fetcher about, or removes it, so that its pod is never without its policy.

use std::fmt::Debug;
use std::net::IpAddr;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::DeleteParams;
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::context::Context;
use super::desired::Fetcher;
use super::identity::Identity;
use super::problem::Problem;

/// Returns the address of its Service.
pub async fn apply(Fetcher { policy, service, deployment }: Fetcher, context: &Context) -> Result<IpAddr, Problem> {
    context.applier.apply(&policy).await?;
    let live = context.applier.apply(&service).await?;
    context.applier.apply(&deployment).await?;
    let address = live.data.pointer("/spec/clusterIP").and_then(|address| address.as_str()?.parse().ok());
    address.ok_or_else(|| Problem::stalled("FetcherUnreachable", format!("{service} has no cluster IP. Delete it.")))
}

/// Takes the next step, and says whether all is gone. The end of the Deployment brings another reconcile.
pub async fn remove(id: &Identity, context: &Context) -> Result<bool, Problem> {
    Ok(delete::<Deployment>(id, &DeleteParams::foreground(), context).await?
        && delete::<NetworkPolicy>(id, &DeleteParams::default(), context).await?
            & delete::<Service>(id, &DeleteParams::default(), context).await?)
}

/// Says whether it was gone already.
async fn delete<K>(id: &Identity, how: &DeleteParams, context: &Context) -> Result<bool, Problem>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
{
    let (api, name) = (Api::<K>::namespaced(context.client.clone(), &id.namespace), id.fetcher());
    let failed = |error| Problem::from_api(format!("{} {name}", K::kind(&())), error);
    let live = api.get_metadata_opt(&name).await.map_err(failed)?;
    // Another Honeypot may be called by the fetcher's name, and so may its Service.
    let Some(live) = live.filter(|live| live.owner_references().iter().any(|owner| owner.uid == id.uid)) else {
        return Ok(true);
    };
    if live.meta().deletion_timestamp.is_none() {
        api.delete_opt(&name, how).await.map_err(failed)?;
    }
    Ok(false)
}
