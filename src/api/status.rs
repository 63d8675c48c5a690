//! What the operator reports about a Honeypot.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The types of a Honeypot's conditions.
pub mod condition {
    /// A visitor who came now would get a shell.
    pub const READY: &str = "Ready";
    /// Sandboxes were just shown to reach nothing.
    pub const CONTAINED: &str = "Contained";
    /// Evidence can be written.
    pub const RECORDING: &str = "Recording";
    /// The archive keeps up. Present only with one, and no part of Ready.
    pub(crate) const ARCHIVED: &str = "Archived";
    /// Present while the Honeypot is on its way to Ready.
    pub const RECONCILING: &str = "Reconciling";
    /// Present while it will not get there without help.
    pub const STALLED: &str = "Stalled";
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HoneypotStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,
    /// The namespace of this Honeypot's sandbox pods.
    pub sandbox_namespace: Option<String>,
    /// Where visitors reach it.
    #[serde(default)]
    pub endpoints: Vec<Endpoint>,
    /// The listener's figures, a few seconds old.
    pub counts: Option<Counts>,
    /// Ready, Contained and Recording; Archived with an archive; and Reconciling or Stalled while true.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Endpoint {
    /// ssh or mcp.
    pub protocol: String,
    /// The host:port that a visitor dials: the balancer's, else the listener's node's, else the Service's.
    pub address: String,
    /// The port on the listener's node, for a NodePort or LoadBalancer Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_port: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Counts {
    /// Pods that wait for a visitor.
    pub warm: u32,
    /// Pods that hold a session.
    pub claimed: u32,
    /// Open sessions.
    pub sessions: u32,
    /// Open connections.
    pub connections: u32,
}
