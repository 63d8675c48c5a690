//! Brings a Honeypot's fetcher about, or removes it, so that its pod is never without its policy.

use std::net::IpAddr;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::DeleteParams;

use super::context::Context;
use super::desired::Fetcher;
use super::identity::Identity;
use super::problem::Problem;
use super::remove;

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
    Ok(remove::child::<Deployment>(id, &id.fetcher(), &DeleteParams::foreground(), context).await?
        && remove::child::<NetworkPolicy>(id, &id.fetcher(), &DeleteParams::default(), context).await?
            & remove::child::<Service>(id, &id.fetcher(), &DeleteParams::default(), context).await?)
}
