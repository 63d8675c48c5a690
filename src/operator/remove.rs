//! Deletes a child that a Honeypot no longer needs, and never another's object of that name.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use kube::api::DeleteParams;
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::context::Context;
use super::identity::Identity;
use super::problem::Problem;

/// Says whether it was gone already.
pub async fn child<K>(id: &Identity, name: &str, how: &DeleteParams, context: &Context) -> Result<bool, Problem>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
{
    let api = Api::<K>::namespaced(context.client.clone(), &id.namespace);
    let failed = |error| Problem::from_api(format!("{} {name}", K::kind(&())), error);
    let live = api.get_metadata_opt(name).await.map_err(failed)?;
    // Another Honeypot may be called by this name, and so may its Service.
    let Some(live) = live.filter(|live| live.owner_references().iter().any(|owner| owner.uid == id.uid)) else {
        return Ok(true);
    };
    if live.meta().deletion_timestamp.is_none() {
        api.delete_opt(name, how).await.map_err(failed)?;
    }
    Ok(false)
}
