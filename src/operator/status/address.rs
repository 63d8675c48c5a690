//! Where a visitor finds a Honeypot whose way in is a port of its listener's node.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Client};

use crate::api::{Endpoint, host_and_port};

/// The node that last had the listener, and its address.
#[derive(Default)]
pub(super) struct NodeAddress(Option<(String, String)>);

impl NodeAddress {
    /// The node's public address if it has one, and otherwise the one in the cluster's network.
    pub async fn follow(&mut self, client: &Client, listener: Option<&Pod>) -> Option<()> {
        let (name, own) =
            listener.and_then(|pod| pod.spec.as_ref()?.node_name.clone().zip(pod.status.clone()?.host_ip))?;
        if self.0.as_ref().is_none_or(|(known, _)| *known != name) {
            let node = Api::<Node>::all(client.clone()).get(&name).await.ok()?;
            let public = node.status?.addresses?.into_iter().find(|address| address.type_ == "ExternalIP");
            self.0 = Some((name, public.map_or(own, |public| public.address)));
        }
        Some(())
    }

    pub fn locate(&self, endpoint: &Endpoint) -> Endpoint {
        let on_node = || Some(host_and_port(&self.0.as_ref()?.1, endpoint.node_port?.try_into().ok()?));
        Endpoint { address: on_node().unwrap_or_else(|| endpoint.address.clone()), ..endpoint.clone() }
    }
}
