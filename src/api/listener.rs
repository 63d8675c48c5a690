//! What the operator tells a listener, and what the listener answers.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};

use super::{Counts, HoneypotSpec};

/// The file behind `skep listener --config`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenerConfig {
    /// The Honeypot's namespace.
    pub namespace: String,
    /// The Honeypot's name.
    pub name: String,
    /// The spec, in which `sandbox.image` and `sandbox.hostname` are never empty.
    pub spec: HoneypotSpec,
    pub sandbox_namespace: String,
    /// Skep's own image, which the witness runs.
    pub image: String,
    /// Names of pull secrets in the sandbox namespace.
    pub pull_secrets: Vec<String>,
    /// The controlling owner of every sandbox pod.
    pub pod_owner: OwnerReference,
}

/// The listener's answer at `/status`. A verdict is `None` until it is known, and Ready needs all three to be good.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ListenerStatus {
    /// Whether sandboxes reach nothing.
    pub contained: Option<Verdict>,
    /// Whether evidence can be written.
    pub recording: Option<Verdict>,
    /// Whether sandbox pods can be started.
    pub sandboxes: Option<Verdict>,
    /// Each becomes an Event when its reason first appears.
    pub warnings: Vec<Warning>,
    pub counts: Counts,
}

/// Becomes a condition. `reason` is one CamelCase word; `message` gives the cause and the remedy, and holds
/// still while they do, since each change is a write to the API server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub ok: bool,
    pub reason: String,
    pub message: String,
}

impl Verdict {
    pub fn good(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { ok: true, reason: reason.into(), message: message.into() }
    }

    pub fn bad(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { ok: false, ..Self::good(reason, message) }
    }
}

/// Something the owner should know that does not stop the Honeypot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub reason: String,
    pub message: String,
}
