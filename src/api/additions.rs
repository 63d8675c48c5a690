//! The fields of the spec that came after the first release.
//!
//! A field added to a released struct would break each program that builds one. So these structs are read from the
//! same JSON as the released ones, and their schema is merged into the CRD's.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::archive::EvidenceAdditions;
use super::bait::BaitAdditions;
use super::destinations::AlertsAdditions;
use super::internet::InternetSpec;
use super::machine::{MachineSpec, UserSpec};
use super::tools::McpAdditions;
use super::{Honeypot, HoneypotSpec, HoneypotStatus, ListenerConfig, ListenerStatus, Span, Verdict};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Additions {
    pub ssh: SshAdditions,
    pub mcp: McpAdditions,
    pub sandbox: SandboxAdditions,
    pub evidence: EvidenceAdditions,
    pub alerts: AlertsAdditions,
    /// An internet that goes nowhere: names resolve, and Skep answers every connection; `internet: {}` takes every
    /// default. If not given, nothing resolves and every connection is refused.
    pub internet: Option<InternetSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct SshAdditions {
    /// Once a password has worked for a source and user, refuse all others, except those that a visitor set in a box.
    pub one_password_per_source: bool,
    /// In place of logins: a Secret whose key `logins` holds that list, in YAML.
    #[schemars(length(min = 1, max = 253))]
    pub logins_secret: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct SandboxAdditions {
    /// The machine that the box passes for. What is not given fits the image, and stays the same for this Honeypot.
    pub machine: MachineSpec,
    /// Accounts that are there before a visitor comes. ssh.logins says who may log in.
    #[schemars(length(max = 64), extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["name"],
        "x-kubernetes-validations" = [{
            "rule": "self.all(a, !has(a.uid) || self.exists_one(b, has(b.uid) && b.uid == a.uid))",
            "message": "two users have the same uid",
        }],
    ))]
    pub users: Vec<UserSpec>,
    /// A source that returns within this time finds its files again, in a new pod.
    pub remember: Span,
    /// How long a pod is kept for a visitor who has left a process running or a job scheduled.
    pub linger: Span,
    /// Answer a command from memory, without a pod, once it has given the same output in several pods and changed nothing.
    pub replay: bool,
    /// Added to sandbox pods, as gVisor needs. A key that contains cni or network is refused.
    pub annotations: BTreeMap<String, String>,
    /// In the order of the released `files`.
    pub files: Vec<BaitAdditions>,
}

/// A Honeypot with all of its spec.
#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = Honeypot)]
pub(crate) struct WholeHoneypot {
    pub metadata: ObjectMeta,
    pub spec: WholeSpec,
    pub status: Option<HoneypotStatus>,
}

#[derive(Clone, Debug)]
pub(crate) struct WholeSpec {
    pub released: HoneypotSpec,
    pub additions: Additions,
}

impl<'de> Deserialize<'de> for WholeSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = serde_json::Value::deserialize(deserializer)?;
        Ok(Self {
            released: HoneypotSpec::deserialize(&json).map_err(de::Error::custom)?,
            additions: Additions::deserialize(&json).map_err(de::Error::custom)?,
        })
    }
}

/// All that the file behind `skep listener --config` holds.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WholeConfig {
    #[serde(flatten)]
    pub released: ListenerConfig,
    #[serde(default)]
    pub additions: Additions,
    /// The fetcher's Service, where there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fetcher: Option<IpAddr>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox_priority_class: Option<String>,
    /// The Honeypot's.
    #[serde(default)]
    pub generation: Option<i64>,
    /// The Honeypot's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Stands for all that only a new listener can change.
    #[serde(default)]
    pub revision: String,
}

impl WholeConfig {
    /// What a listener reads only at its start, beside what its pod is made of.
    pub fn fixed_part(&self) -> serde_json::Value {
        let ListenerConfig { spec, sandbox_namespace, pod_owner, .. } = &self.released;
        let fetch = self.additions.internet.as_ref().and_then(|internet| internet.fetch.as_ref());
        serde_json::json!([spec.evidence, sandbox_namespace, pod_owner, fetch, self.fetcher, self.additions.evidence])
    }
}

/// All of a listener's answer at `/status`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct WholeStatus {
    #[serde(flatten)]
    pub released: ListenerStatus,
    /// Of the spec that it runs.
    #[serde(default)]
    pub generation: Option<i64>,
    /// Whether the archive keeps up, once there is one and it has been tried.
    #[serde(default)]
    pub archived: Option<Verdict>,
}
