//! Keeps a listener's way to the API server open where someone else's policy denies egress, and only there.

use std::net::SocketAddr;

use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};

use super::context::Context;
use super::identity::Identity;
use super::problem::Problem;
use super::{desired, remove};

/// The Service, and the EndpointSlice, of the API servers, in the namespace `default`.
pub const API_SERVERS: &str = "kubernetes";

pub async fn ensure(id: &Identity, context: &Context) -> Result<(), Problem> {
    let policies = Api::<NetworkPolicy>::namespaced(context.client.clone(), &id.namespace);
    let policies = policies.list(&ListParams::default()).await;
    let policies = policies.map_err(|error| Problem::from_api("NetworkPolicies", error))?;
    let (own, others): (Vec<_>, Vec<_>) = policies.iter().partition(|policy| policy.name_any() == id.egress());
    if others.iter().any(|policy| desired::confines_listener(policy, id)) {
        context.applier.apply(&desired::egress(id, &api_servers(context).await?)).await?;
    } else if !own.is_empty() {
        remove::child::<NetworkPolicy>(id, &id.egress(), &DeleteParams::default(), context).await?;
    }
    Ok(())
}

/// Most plugins go by the servers' own addresses, and some by that of their Service.
async fn api_servers(context: &Context) -> Result<Vec<SocketAddr>, Problem> {
    let slice = Api::<EndpointSlice>::namespaced(context.client.clone(), "default").get(API_SERVERS).await;
    let slice = slice.map_err(|error| Problem::from_api("The API server's EndpointSlice", error))?;
    let ports = slice.ports.iter().flatten().filter_map(|port| u16::try_from(port.port?).ok());
    let hosts = || slice.endpoints.iter().flat_map(|it| &it.addresses).filter_map(|host| host.parse().ok());
    let variable = |name| std::env::var(format!("KUBERNETES_SERVICE_{name}")).ok();
    let service = || Some(SocketAddr::new(variable("HOST")?.parse().ok()?, variable("PORT")?.parse().ok()?));
    Ok(ports.flat_map(|port| hosts().map(move |host| SocketAddr::new(host, port))).chain(service()).collect())
}
