//! The released items of `skep::api`.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::net::IpAddr;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use k8s_openapi::api::core::v1::{ResourceRequirements, Toleration};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, OwnerReference};
use kube::core::object::{HasSpec, HasStatus};
use kube::{CustomResourceExt, Resource};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use skep::api::{
    self, AcceptKeys, AlertsSpec, Amounts, BaitFile, Cidrs, Counts, Cpu, Endpoint, EvidenceSpec, Honeypot,
    HoneypotSpec, HoneypotStatus, Limits, ListenerConfig, ListenerResources, ListenerSpec, ListenerStatus, LogFormat,
    LoginAction, LoginRule, McpSpec, Mode, ProbeTarget, SandboxLimits, SandboxResources, SandboxSpec, ServiceSpec,
    ServiceType, Size, Span, SshSpec, ValueError, Verdict, Warning, condition, names,
};

use crate::Data;

structs! {
    ListenerConfig {
        namespace: String, name: String, spec: HoneypotSpec, sandbox_namespace: String, image: String,
        pull_secrets: Vec<String>, pod_owner: OwnerReference,
    };
    ListenerStatus {
        contained: Option<Verdict>, recording: Option<Verdict>, sandboxes: Option<Verdict>, warnings: Vec<Warning>,
        counts: Counts,
    };
    Verdict { ok: bool, reason: String, message: String };
    Warning { reason: String, message: String };
    ProbeTarget { host: String, port: u16 };
    LoginRule { user: String, password: String, action: LoginAction };
    McpSpec {
        port: u16, node_port: Option<u16>, path: String, server_name: String, tool_name: String,
        tool_description: String, instructions: Option<String>, trusted_proxies: Cidrs,
    };
    SshSpec {
        port: Option<u16>, node_port: Option<u16>, server_version: String, logins: Vec<LoginRule>, accept_after: u32,
        accept_keys: AcceptKeys, host_key_secret: Option<String>,
    };
    Amounts { cpu: Option<Cpu>, memory: Option<Size>, ephemeral_storage: Option<Size> };
    BaitFile { path: String, content: String, mode: Mode, alert_on_read: bool };
    SandboxLimits { cpu: Cpu, memory: Size, ephemeral_storage: Size };
    SandboxResources { limits: SandboxLimits, requests: Amounts };
    SandboxSpec {
        image: String, hostname: String, resources: SandboxResources, max_processes: u32, warm: u32, max: u32,
        allow_node_access: bool, probe_targets: Vec<ProbeTarget>, files: Vec<BaitFile>,
        runtime_class_name: Option<String>, host_users: Option<bool>, node_selector: BTreeMap<String, String>,
        tolerations: Vec<Toleration>,
    };
    AlertsSpec { webhook_secret: Option<String>, events: Vec<String>, except_sources: Cidrs, cooldown: Span };
    EvidenceSpec {
        size: Size, storage_class_name: Option<String>, existing_claim: Option<String>, retention: Span,
        max_file_size: Size, max_session_size: Size, log_format: LogFormat,
    };
    Honeypot { metadata: ObjectMeta, spec: HoneypotSpec, status: Option<HoneypotStatus> };
    HoneypotSpec {
        ssh: Option<SshSpec>, mcp: Option<McpSpec>, service: ServiceSpec, ignore_sources: Cidrs, listener: ListenerSpec,
        sandbox: SandboxSpec, limits: Limits, evidence: EvidenceSpec, alerts: AlertsSpec,
    };
    Limits {
        command_timeout: Span, login_timeout: Span, idle_timeout: Span, session_timeout: Span, rejoin_window: Span,
        max_connections: u32, max_connections_per_source: u32, max_sessions_per_source: u32,
    };
    ListenerResources { limits: Amounts, requests: Amounts };
    ListenerSpec {
        resources: ListenerResources, node_selector: BTreeMap<String, String>, tolerations: Vec<Toleration>,
    };
    ServiceSpec {
        type_: ServiceType, annotations: BTreeMap<String, String>, labels: BTreeMap<String, String>,
        load_balancer_class: Option<String>, load_balancer_source_ranges: Cidrs, proxy_protocol_from: Cidrs,
    };
    Counts { warm: u32, claimed: u32, sessions: u32, connections: u32 };
    Endpoint { protocol: String, address: String, node_port: Option<i32> };
    HoneypotStatus {
        observed_generation: Option<i64>, sandbox_namespace: Option<String>, endpoints: Vec<Endpoint>,
        counts: Option<Counts>, conditions: Vec<Condition>,
    };
}

enums! {
    AcceptKeys { Planted, Any, None }
    LoginAction { Accept, Refuse }
    LogFormat { Skep, Cowrie, None }
    ServiceType { ClusterIP, NodePort, LoadBalancer }
}

implements! {
    ListenerConfig: Data, Default;
    ListenerStatus: Data, Default, Eq;
    Verdict: Data, Eq;
    Warning: Data, Eq;
    Cidrs: Data, Default, Deref<Target = [IpNet]>, Eq, JsonSchema, TryFrom<Vec<String>, Error = ValueError>;
    ProbeTarget: Data, Display, Eq, Into<String>, JsonSchema, TryFrom<String, Error = ValueError>;
    AcceptKeys: Data, Copy, Eq, JsonSchema;
    LoginAction: Data, Copy, Eq, JsonSchema;
    LoginRule: Data, Default, JsonSchema;
    McpSpec: Data, Default, JsonSchema;
    SshSpec: Data, Default, JsonSchema;
    Amounts: Data, Copy, Default, From<SandboxLimits>, JsonSchema;
    BaitFile: Data, JsonSchema;
    SandboxLimits: Data, Copy, Default, JsonSchema;
    SandboxResources: Data, Default, JsonSchema;
    SandboxSpec: Data, Default, JsonSchema;
    AlertsSpec: Data, Default, JsonSchema;
    EvidenceSpec: Data, Default, JsonSchema;
    Honeypot: Clone, CustomResourceExt, Debug, DeserializeOwned, HasSpec<Spec = HoneypotSpec>,
        HasStatus<Status = HoneypotStatus>, JsonSchema,
        Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>, Serialize;
    HoneypotSpec: Data, Default, JsonSchema;
    Limits: Data, Default, JsonSchema;
    ListenerResources: Data, Default, JsonSchema;
    ListenerSpec: Data, Default, JsonSchema;
    LogFormat: Data, Copy, Eq, JsonSchema;
    ServiceSpec: Data, Default, JsonSchema;
    ServiceType: Data, Copy, Default, Eq, JsonSchema;
    Counts: Data, Copy, Default, Eq, JsonSchema;
    Endpoint: Data, Eq, JsonSchema;
    HoneypotStatus: Data, Default, JsonSchema;
    Cpu: Data, Copy, Default, Deref<Target = u64>, Display, Eq, FromStr<Err = ValueError>, JsonSchema, Ord, PartialOrd;
    Mode: Data, Copy, Deref<Target = u32>, Display, Eq, FromStr<Err = ValueError>, JsonSchema;
    Size: Data, Copy, Default, Deref<Target = u64>, Display, Eq, FromStr<Err = ValueError>, JsonSchema, Ord, PartialOrd;
    Span: Data, Copy, Default, Deref<Target = Duration>, Display, Eq, FromStr<Err = ValueError>, JsonSchema, Ord,
        PartialOrd;
    ValueError: Debug, Display, Eq, PartialEq, std::error::Error;
}

signatures! {
    api::crd: fn(&[&str]) -> Value;
    Cidrs: fn(Vec<IpNet>) -> Cidrs;
    Cidrs::contains: fn(&Cidrs, IpAddr) -> bool;
    api::host_and_port: fn(&str, u16) -> String;
    SshSpec::service_port: fn(&SshSpec) -> u16;
    api::reference: fn(&Value) -> String;
    Amounts::within: fn(Amounts, Amounts) -> Amounts;
    SandboxResources::requirements: fn(&SandboxResources) -> ResourceRequirements;
    Honeypot::new: fn(&str, HoneypotSpec) -> Honeypot;
    HoneypotSpec::evidence_claim: fn(&HoneypotSpec, &str) -> String;
    ListenerResources::requirements: fn(&ListenerResources) -> ResourceRequirements;
    Cpu: fn(u64) -> Cpu;
    Cpu::quantity: fn(Cpu) -> Quantity;
    Mode: fn(u32) -> Mode;
    Size: fn(u64) -> Size;
    Size::mebibytes: fn(u64) -> Size;
    Size::quantity: fn(Size) -> Quantity;
    Span: fn(Duration) -> Span;
    Span::seconds: fn(u64) -> Span;
    names::LISTENER_GRACE_SECONDS: i64;
    names::listener_selector: fn(&str) -> String;
    names::listener: fn(&str) -> String;
    names::evidence_claim: fn(&str) -> String;
}

fn verdict_good(reason: impl Into<String>, message: impl Into<String>) -> Verdict {
    Verdict::good(reason, message)
}

fn verdict_bad(reason: impl Into<String>, message: impl Into<String>) -> Verdict {
    Verdict::bad(reason, message)
}

/// These two are `const fn`.
const _: (Size, Span) = (Size::mebibytes(1), Span::seconds(1));

#[test]
fn the_resource_keeps_its_group_version_and_names() {
    assert_eq!(Honeypot::api_version(&()), "skep.dev/v1alpha1");
    assert_eq!(Honeypot::kind(&()), "Honeypot");
    assert_eq!(Honeypot::plural(&()), "honeypots");
    assert_eq!(Honeypot::shortnames(), ["hp"]);
}

#[test]
fn children_keep_their_names() {
    assert_eq!(names::listener("demo"), "demo-listener");
    assert_eq!(names::evidence_claim("demo"), "demo-evidence");
    assert_eq!(names::listener_selector("demo"), "skep.dev/honeypot=demo,app.kubernetes.io/component=listener");
}

#[test]
fn ports_paths_labels_and_conditions_keep_their_values() {
    assert_constants! {
        condition::READY: &str = "Ready";
        condition::CONTAINED: &str = "Contained";
        condition::RECORDING: &str = "Recording";
        condition::RECONCILING: &str = "Reconciling";
        condition::STALLED: &str = "Stalled";
        names::SSH_PORT: u16 = 2222;
        names::MCP_PORT: u16 = 5000;
        names::METRICS_PORT: u16 = 9090;
        names::PROBE_PORT: u16 = 9091;
        names::REVIEW_PORT: u16 = 9092;
        names::ALERT_TEST_PATH: &str = "/v1/alert-test";
        names::CONFIG_DIR: &str = "/etc/skep/config";
        names::CONFIG_FILE: &str = "listener.json";
        names::EVIDENCE_DIR: &str = "/var/lib/skep";
        names::HOST_KEY_DIR: &str = "/etc/skep/host-keys";
        names::WEBHOOK_DIR: &str = "/etc/skep/webhook";
        names::WEBHOOK_URL_FILE: &str = "/etc/skep/webhook/url";
        names::POD_NAME_ENV: &str = "POD_NAME";
        names::POD_IP_ENV: &str = "POD_IP";
        names::SKEP_BINARY: &str = "/skep";
        names::GUEST_BINARY: &str = "/skep-guest";
        names::LISTENER_UID: i64 = 65532;
        names::LISTENER_CONTAINER: &str = "listener";
        names::BOX_CONTAINER: &str = "box";
        names::WITNESS_CONTAINER: &str = "witness";
        names::HONEYPOT_LABEL: &str = "skep.dev/honeypot";
        names::NAMESPACE_LABEL: &str = "skep.dev/namespace";
        names::COMPONENT_LABEL: &str = "app.kubernetes.io/component";
        names::LISTENER_COMPONENT: &str = "listener";
        names::STATE_LABEL: &str = "skep.dev/state";
        names::STATE_WARM: &str = "warm";
        names::STATE_CLAIMED: &str = "claimed";
        names::IMAGE_ANNOTATION: &str = "skep.dev/image";
        names::PULL_SECRETS_ANNOTATION: &str = "skep.dev/pull-secrets";
        names::SANDBOX_POLICY: &str = "deny-all";
    }
}
