//! The `Honeypot` resource, and the contract between the operator and its listeners.

pub(crate) mod additions;
pub(crate) mod archive;
pub(crate) mod bait;
mod crd;
pub(crate) mod destinations;
pub(crate) mod internet;
mod listener;
pub(crate) mod machine;
pub mod names;
mod network;
pub(crate) mod pattern;
mod protocols;
mod reference;
mod sandbox;
mod spec;
mod status;
pub(crate) mod tools;
mod units;

pub use crd::crd;
pub use listener::{ListenerConfig, ListenerStatus, Verdict, Warning};
pub use network::{Cidrs, ProbeTarget, host_and_port};
pub use protocols::{AcceptKeys, LoginAction, LoginRule, McpSpec, SshSpec};
pub use reference::reference;
pub use sandbox::{Amounts, BaitFile, SandboxLimits, SandboxResources, SandboxSpec};
pub use spec::{
    AlertsSpec, EvidenceSpec, Honeypot, HoneypotSpec, Limits, ListenerResources, ListenerSpec, LogFormat, ServiceSpec,
    ServiceType,
};
pub use status::{Counts, Endpoint, HoneypotStatus, condition};
pub use units::{Cpu, Mode, Size, Span, ValueError};
