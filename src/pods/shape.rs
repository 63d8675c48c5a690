//! The sandbox pod: a visitor's `box`, and the `witness` beside it.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{
    Capabilities, Container, EmptyDirVolumeSource, ExecAction, Lifecycle, LifecycleHandler, LocalObjectReference, Pod,
    PodDNSConfig, PodSecurityContext, PodSpec, ResourceRequirements, SeccompProfile, SecurityContext, Sysctl, Volume,
    VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::api::{Cpu, ListenerConfig, Size, names};
use crate::wire::layout;

/// Run in the witness's container, it hands its standard input and output to the witness, and waits.
pub const ATTACH_COMMAND: [&str; 2] = [layout::GUEST, "attach"];
/// A warm pod older than this must be replaced: its deadline would no longer leave room for a whole session.
pub const MAX_WARM_AGE: Duration = Duration::from_secs(3600);
/// Time for starting and for collecting, also by the next listener.
const DEADLINE_SLACK: Duration = Duration::from_secs(600);

/// What a root shell needs. Without `SYS_PTRACE` init cannot be traced, and without `NET_RAW` there is no ICMP.
const BOX_CAPABILITIES: &[&str] = &[
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "NET_BIND_SERVICE",
    "SETGID",
    "SETUID",
    "SYS_CHROOT",
];
/// To read any file, to serve port 53, and to count its inotify watches against a user of its own.
const WITNESS_CAPABILITIES: &[&str] = &["DAC_OVERRIDE", "NET_BIND_SERVICE", "SETUID"];

pub fn sandbox_pod(config: &ListenerConfig, name: &str) -> Pod {
    let sandbox = &config.spec.sandbox;
    let deadline = (MAX_WARM_AGE + DEADLINE_SLACK).saturating_add(*config.spec.limits.session_timeout);
    let pull_secrets = config.pull_secrets.iter().map(|name| LocalObjectReference { name: name.clone() });
    let metadata = ObjectMeta {
        name: Some(name.to_owned()),
        namespace: Some(config.sandbox_namespace.clone()),
        labels: Some(BTreeMap::from([
            (names::HONEYPOT_LABEL.to_owned(), config.name.clone()),
            (names::STATE_LABEL.to_owned(), names::STATE_WARM.to_owned()),
        ])),
        owner_references: Some(vec![config.pod_owner.clone()]),
        ..Default::default()
    };
    let spec = PodSpec {
        containers: vec![witness(config), visitors_box(config)],
        volumes: Some(vec![
            // Files there count as the box's memory, so a full /tmp must leave room to run.
            scratch("tmp", Some(Size(*sandbox.resources.limits.memory / 2))),
            scratch("run", Some(Size::mebibytes(64))),
            scratch("spool", None),
        ]),
        hostname: Some(sandbox.hostname.clone()),
        restart_policy: Some("Never".into()),
        active_deadline_seconds: Some(deadline.as_secs().min(i32::MAX as u64) as i64),
        termination_grace_period_seconds: Some(2),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        dns_policy: Some("None".into()),
        dns_config: Some(PodDNSConfig { nameservers: Some(vec![layout::RESOLVER.to_string()]), ..Default::default() }),
        security_context: Some(PodSecurityContext {
            seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), ..Default::default() }),
            // An empty range: no ping sockets, whose packets a NetworkPolicy need not stop.
            sysctls: Some(vec![Sysctl { name: "net.ipv4.ping_group_range".into(), value: "1 0".into() }]),
            ..Default::default()
        }),
        image_pull_secrets: Some(pull_secrets.collect()),
        runtime_class_name: sandbox.runtime_class_name.clone(),
        host_users: sandbox.host_users,
        node_selector: Some(sandbox.node_selector.clone()),
        tolerations: Some(sandbox.tolerations.clone()),
        ..Default::default()
    };
    Pod { metadata, spec: Some(spec), status: None }
}

/// The same for an image that has no `sh`. The kubelet starts the containers in order, and waits for the first one's
/// hook. That costs a twentieth of a pod, where an init container would add a second to its start.
pub(super) fn hooked_sandbox_pod(config: &ListenerConfig, name: &str) -> Pod {
    let mut pod = sandbox_pod(config, name);
    if let Some([witness, visitors_box]) = pod.spec.as_mut().map(|spec| spec.containers.as_mut_slice()) {
        let exec = Some(ExecAction { command: strings(&[layout::GUEST, "installed"]) });
        let post_start = Some(LifecycleHandler { exec, ..Default::default() });
        witness.lifecycle = Some(Lifecycle { post_start, ..Default::default() });
        visitors_box.command = strings(&[layout::INIT]);
    }
    pod
}

fn witness(config: &ListenerConfig) -> Container {
    let amounts = |cpu: Cpu, memory: Size, disk: Size| {
        let quantities =
            [("cpu", cpu.quantity()), ("memory", memory.quantity()), ("ephemeral-storage", disk.quantity())];
        Some(quantities.into_iter().map(|(name, quantity)| (name.to_owned(), quantity)).collect())
    };
    let spool = Size(config.spec.evidence.max_file_size.saturating_add(2 * layout::SPOOL_LIMIT));
    Container {
        name: names::WITNESS_CONTAINER.into(),
        image: Some(config.image.clone()),
        command: strings(&[layout::GUEST, "witness"]),
        resources: Some(ResourceRequirements {
            requests: amounts(Cpu(10), Size::mebibytes(16), Size::mebibytes(1)),
            limits: amounts(Cpu(1000), Size::mebibytes(256), spool),
            ..Default::default()
        }),
        security_context: Some(SecurityContext {
            read_only_root_filesystem: Some(true),
            ..confined_root(WITNESS_CAPABILITIES)
        }),
        volume_mounts: Some(vec![mount("run", layout::SHARED_DIR), mount("spool", layout::SPOOL_DIR)]),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Default::default()
    }
}

fn visitors_box(config: &ListenerConfig) -> Container {
    // The witness puts init in place, nearly always before the box has started.
    let script = format!("until [ -x {0} ]; do sleep 0.02 2>/dev/null || sleep 1; done; exec {0}", layout::INIT);
    Container {
        name: names::BOX_CONTAINER.into(),
        image: Some(config.spec.sandbox.image.clone()),
        command: strings(&["sh", "-c", &script]),
        working_dir: Some("/".into()),
        resources: Some(config.spec.sandbox.resources.requirements()),
        security_context: Some(confined_root(BOX_CAPABILITIES)),
        volume_mounts: Some(vec![
            mount("tmp", "/tmp"),
            VolumeMount { read_only: Some(true), ..mount("run", layout::SHARED_DIR) },
        ]),
        ..Default::default()
    }
}

/// Root whatever user the image names, with these capabilities and no way to more.
fn confined_root(capabilities: &[&str]) -> SecurityContext {
    SecurityContext {
        run_as_user: Some(0),
        run_as_group: Some(0),
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { drop: strings(&["ALL"]), add: strings(capabilities) }),
        ..Default::default()
    }
}

/// An empty volume: a tmpfs of the given size, or else on the node's disk.
fn scratch(name: &str, memory: Option<Size>) -> Volume {
    let mut source = EmptyDirVolumeSource::default();
    if let Some(size) = memory {
        source.medium = Some("Memory".into());
        source.size_limit = Some(size.quantity());
    }
    Volume { name: name.into(), empty_dir: Some(source), ..Default::default() }
}

fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { name: volume.into(), mount_path: path.into(), ..Default::default() }
}

fn strings(words: &[&str]) -> Option<Vec<String>> {
    Some(words.iter().map(|&word| word.to_owned()).collect())
}
