//! The Honeypot's spec. Doc comments here become the CRD's descriptions and the reference page.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ResourceRequirements, Toleration};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Amounts, Cidrs, Cpu, HoneypotStatus, McpSpec, SandboxSpec, Size, Span, SshSpec, names};

/// What visitors meet, and what is kept of their visits.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "skep.dev", version = "v1alpha1", kind = "Honeypot", namespaced, shortname = "hp")]
#[kube(status = "HoneypotStatus", doc = "A decoy that gives each visitor a real shell in a pod that reaches nothing.")]
#[serde(rename_all = "camelCase", default)]
pub struct HoneypotSpec {
    /// Listen for SSH; `ssh: {}` takes every default. At least one of ssh and mcp is needed.
    pub ssh: Option<SshSpec>,
    /// Offer a terminal, or tools of your own, to AI agents over MCP; `mcp: {}` takes every default.
    pub mcp: Option<McpSpec>,
    /// The Service through which visitors come.
    pub service: ServiceSpec,
    /// CIDRs of your own monitors, whose connections are only counted. Matched after PROXY decoding.
    pub ignore_sources: Cidrs,
    /// The pod that faces visitors and records them.
    pub listener: ListenerSpec,
    /// The pods in which visitors' commands run.
    pub sandbox: SandboxSpec,
    /// Bounds on a visitor's time and connections.
    pub limits: Limits,
    /// Where evidence is kept, and how much.
    pub evidence: EvidenceSpec,
    /// Which events are posted, and where.
    pub alerts: AlertsSpec,
}

impl HoneypotSpec {
    /// The claim that holds the evidence of the Honeypot called `name`.
    pub fn evidence_claim(&self, name: &str) -> String {
        self.evidence.existing_claim.clone().unwrap_or_else(|| names::evidence_claim(name))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.type) || self.type == 'LoadBalancer' \
             || !has(self.loadBalancerClass) && size(self.loadBalancerSourceRanges) == 0",
    "message": "loadBalancerClass and loadBalancerSourceRanges need type: LoadBalancer",
}]))]
pub struct ServiceSpec {
    /// NodePort and LoadBalancer get externalTrafficPolicy: Local, which keeps a visitor's address.
    #[serde(rename = "type")]
    pub type_: ServiceType,
    /// Added to the Service.
    pub annotations: BTreeMap<String, String>,
    /// Added to the Service.
    pub labels: BTreeMap<String, String>,
    /// Passed on to the Service.
    pub load_balancer_class: Option<String>,
    /// Passed on to the Service.
    pub load_balancer_source_ranges: Cidrs,
    /// CIDRs of balancers whose PROXY v1 or v2 header is believed.
    pub proxy_protocol_from: Cidrs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ListenerSpec {
    /// What the listener may use.
    pub resources: ListenerResources,
    /// Passed on to the listener's pod.
    pub node_selector: BTreeMap<String, String>,
    /// Passed on to the listener's pod.
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ListenerResources {
    /// The most that it may use; 512Mi of memory if not given.
    pub limits: Amounts,
    /// What the scheduler sets aside; 10m of CPU and 32Mi of memory if not given.
    pub requests: Amounts,
}

impl ListenerResources {
    /// The resources of the listener's container. A default gives way to whatever is given.
    pub fn requirements(&self) -> ResourceRequirements {
        let memory = Some(Size::mebibytes(512)).max(self.requests.memory);
        let limits = self.limits.or(Amounts { memory, ..Amounts::default() });
        let small = Amounts { cpu: Some(Cpu(10)), memory: Some(Size::mebibytes(32)), ephemeral_storage: None };
        self.requests.or(small.within(limits)).up_to(limits)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Limits {
    /// How long a command without a terminal may run, from its start or the visitor's last input.
    #[schemars(schema_with = "Span::above_zero")]
    pub command_timeout: Span,
    /// How long a connection may take to log in.
    #[schemars(schema_with = "Span::above_zero")]
    pub login_timeout: Span,
    /// How long a session may be silent.
    #[schemars(schema_with = "Span::above_zero")]
    pub idle_timeout: Span,
    /// How long a session may last.
    #[schemars(schema_with = "Span::above_zero")]
    pub session_timeout: Span,
    /// The same source and user rejoin their session, and its pod, if they come back within this.
    pub rejoin_window: Span,
    /// The most open connections.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_connections: u32,
    /// The most open connections from one source.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_connections_per_source: u32,
    /// The most open sessions from one source.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_sessions_per_source: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            command_timeout: Span::seconds(30),
            login_timeout: Span::seconds(120),
            idle_timeout: Span::seconds(300),
            session_timeout: Span::seconds(3600),
            rejoin_window: Span::seconds(0),
            max_connections: 5000,
            max_connections_per_source: 100,
            max_sessions_per_source: 5,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.existingClaim) || !has(self.storageClassName)",
    "message": "storageClassName has no effect on an existingClaim: give only one of them",
}]))]
pub struct EvidenceSpec {
    /// The size of the claim. The oldest evidence is removed to stay below it, whatever the volume's real size.
    pub size: Size,
    /// The storage class of a new claim; the cluster's default if not given.
    pub storage_class_name: Option<String>,
    /// A claim of your own, in place of `<name>-evidence`.
    #[schemars(length(min = 1, max = 253))]
    pub existing_claim: Option<String>,
    /// How long evidence is kept.
    #[schemars(schema_with = "Span::above_zero")]
    pub retention: Span,
    /// A captured file is cut at this size, and marked.
    pub max_file_size: Size,
    /// A session whose evidence reaches this size is ended.
    pub max_session_size: Size,
    /// The form of the events on the listener's standard output.
    pub log_format: LogFormat,
}

impl Default for EvidenceSpec {
    fn default() -> Self {
        Self {
            size: Size::mebibytes(5 * 1024),
            storage_class_name: None,
            existing_claim: None,
            retention: Span::seconds(30 * 86_400),
            max_file_size: Size::mebibytes(32),
            max_session_size: Size::mebibytes(128),
            log_format: LogFormat::Skep,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LogFormat {
    Skep,
    Cowrie,
    None,
    Ecs,
    Ocsf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AlertsSpec {
    /// A Secret whose key `url` gets alerts in the format Json. For any other format, use destinations.
    #[schemars(length(min = 1, max = 253))]
    pub webhook_secret: Option<String>,
    /// The event types that are posted, wherever a destination names none of its own.
    #[schemars(length(max = 64))]
    pub events: Vec<String>,
    /// CIDRs whose visits are recorded, but raise no alert.
    pub except_sources: Cidrs,
    /// The least time between alerts for one source, event type, and bait file, user or tool.
    pub cooldown: Span,
}

impl AlertsSpec {
    /// `events`. The API server has written the first release's default into its Honeypots, and that stands for today's.
    pub(crate) fn chosen_events(&self) -> Vec<String> {
        if self.events == ["session.opened", "bait.read"] { Self::default().events } else { self.events.clone() }
    }
}

impl Default for AlertsSpec {
    fn default() -> Self {
        Self {
            webhook_secret: None,
            events: vec!["session.opened".into(), "bait.read".into(), "bait.used".into()],
            except_sources: Cidrs::default(),
            cooldown: Span::seconds(600),
        }
    }
}
