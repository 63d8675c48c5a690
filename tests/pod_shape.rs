//! Checks the sandbox pod, which is the security boundary, and that the chart's admission policy agrees with it.

// Lets clippy treat the helpers as test code.
#![cfg(test)]

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, PodSpec, VolumeMount};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use regex::Regex;
use serde_json::{Value, json};
use skep::api::{ListenerConfig, Span};
use skep::pods::shape::{MAX_WARM_AGE, sandbox_pod};
use skep::wire::layout;

const ADMISSION_POLICY: &str = include_str!("../charts/skep/templates/admission.yaml");

/// What the baseline Pod Security level lets a container add.
const BASELINE_CAPABILITIES: &[&str] = &[
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

const DEFAULT_POD: &str = r#"
apiVersion: v1
kind: Pod
metadata:
  name: sandbox-1
  namespace: demo-sandboxes
  labels: {skep.dev/honeypot: demo, skep.dev/state: warm}
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: sandboxes, uid: owner-uid, controller: true}]
spec:
  containers:
    - name: witness
      image: registry.test/skep:1
      command: [/skep-guest, witness]
      resources:
        requests: {cpu: 10m, memory: 16Mi, ephemeral-storage: 1Mi}
        limits: {cpu: "1", memory: 256Mi, ephemeral-storage: 96Mi}
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL], add: [DAC_OVERRIDE, NET_BIND_SERVICE, SETUID]}
      volumeMounts:
        - {name: run, mountPath: /run/initramfs}
        - {name: spool, mountPath: /spool}
      terminationMessagePolicy: FallbackToLogsOnError
    - name: box
      image: registry.test/box:2
      command:
        - sh
        - -c
        - until [ -x /run/initramfs/init ]; do sleep 0.02 2>/dev/null || sleep 1; done; exec /run/initramfs/init
      workingDir: /
      resources:
        requests: {cpu: 10m, memory: 32Mi, ephemeral-storage: 16Mi}
        limits: {cpu: 500m, memory: 256Mi, ephemeral-storage: 1Gi}
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
          add: [AUDIT_WRITE, CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, NET_BIND_SERVICE, SETGID, SETUID, SYS_CHROOT]
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: run, mountPath: /run/initramfs, readOnly: true}
  volumes:
    - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 128Mi}}
    - {name: run, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
    - {name: spool, emptyDir: {}}
  hostname: web-01
  restartPolicy: Never
  activeDeadlineSeconds: 7800
  terminationGracePeriodSeconds: 2
  automountServiceAccountToken: false
  enableServiceLinks: false
  dnsPolicy: None
  dnsConfig: {nameservers: [127.0.0.53]}
  securityContext:
    seccompProfile: {type: RuntimeDefault}
    sysctls: [{name: net.ipv4.ping_group_range, value: 1 0}]
  imagePullSecrets: []
  nodeSelector: {}
  tolerations: []
"#;

/// A spec of defaults, with what the operator fills in.
fn default_config() -> ListenerConfig {
    let mut config = ListenerConfig {
        namespace: "decoys".into(),
        name: "demo".into(),
        sandbox_namespace: "demo-sandboxes".into(),
        image: "registry.test/skep:1".into(),
        pod_owner: OwnerReference {
            api_version: "v1".into(),
            kind: "ConfigMap".into(),
            name: "sandboxes".into(),
            uid: "owner-uid".into(),
            controller: Some(true),
            block_owner_deletion: None,
        },
        ..Default::default()
    };
    config.spec.sandbox.image = "registry.test/box:2".into();
    config.spec.sandbox.hostname = "web-01".into();
    config
}

/// The default config with one field of `spec.sandbox` set, as an owner would write it.
fn with_sandbox(field: &str, value: &Value) -> ListenerConfig {
    let mut config = json!(default_config());
    config["spec"]["sandbox"][field] = value.clone();
    serde_json::from_value(config).unwrap()
}

fn manifest(config: &ListenerConfig) -> Value {
    json!(sandbox_pod(config, "sandbox-1"))
}

fn pod_spec(config: &ListenerConfig) -> PodSpec {
    sandbox_pod(config, "sandbox-1").spec.unwrap()
}

/// Compares as YAML, so that a failure shows only the lines that differ.
#[track_caller]
fn assert_manifest(config: &ListenerConfig, mut expected: Value) {
    let mut found = manifest(config);
    found.sort_all_objects();
    expected.sort_all_objects();
    let [expected, found] = [expected, found].map(|pod| serde_yaml::to_string(&pod).unwrap());
    let diff = similar::TextDiff::from_lines(&expected, &found);
    assert!(found == expected, "the pod differs:\n{}", diff.unified_diff().header("expected", "found"));
}

/// The field of `spec.sandbox` becomes the pod's field of the same name, and nothing else changes.
#[track_caller]
fn assert_passed_on(field: &str, value: Value) {
    let mut expected = manifest(&default_config());
    expected["spec"][field] = value.clone();
    assert_manifest(&with_sandbox(field, &value), expected);
}

fn mounts(container: &str) -> Vec<VolumeMount> {
    let mut containers = pod_spec(&default_config()).containers.into_iter();
    containers.find(|found| found.name == container).unwrap().volume_mounts.unwrap()
}

/// The box's mounts of the volume that the witness has at `path`.
fn box_mounts_of(path: &str) -> Vec<VolumeMount> {
    let volume = mounts("witness").into_iter().find(|mount| mount.mount_path == path).unwrap().name;
    mounts("box").into_iter().filter(|mount| mount.name == volume).collect()
}

fn added_capabilities() -> BTreeSet<String> {
    let PodSpec { containers, init_containers, .. } = pod_spec(&default_config());
    let added = |container: Container| container.security_context?.capabilities?.add;
    containers.into_iter().chain(init_containers.unwrap_or_default()).filter_map(added).flatten().collect()
}

/// The quoted strings in the one part of the admission policy that matches `pattern`.
fn admitted(pattern: &str) -> Vec<String> {
    let parts: Vec<_> = Regex::new(pattern).unwrap().find_iter(ADMISSION_POLICY).collect();
    assert_eq!(parts.len(), 1, "admission.yaml must match {pattern} once");
    parts[0].as_str().split('\'').skip(1).step_by(2).map(str::to_owned).collect()
}

fn deadline(session_timeout: Span) -> Duration {
    let mut config = default_config();
    config.spec.limits.session_timeout = session_timeout;
    Duration::from_secs(pod_spec(&config).active_deadline_seconds.unwrap().try_into().unwrap())
}

#[test]
fn a_default_config_gives_exactly_this_pod() {
    assert_manifest(&default_config(), serde_yaml::from_str(DEFAULT_POD).unwrap());
}

#[test]
fn the_runtime_class_reaches_the_pod_and_changes_nothing_else() {
    assert_passed_on("runtimeClassName", json!("gvisor"));
}

#[test]
fn host_users_reaches_the_pod_and_changes_nothing_else() {
    assert_passed_on("hostUsers", json!(false));
    assert_passed_on("hostUsers", json!(true));
}

#[test]
fn the_node_selector_reaches_the_pod_and_changes_nothing_else() {
    assert_passed_on("nodeSelector", json!({"pool": "decoys", "kubernetes.io/arch": "arm64"}));
}

#[test]
fn tolerations_reach_the_pod_and_change_nothing_else() {
    let dedicated = json!({"key": "pool", "operator": "Equal", "value": "decoys", "effect": "NoSchedule"});
    let spot = json!({"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30});
    assert_passed_on("tolerations", json!([dedicated, spot]));
}

#[test]
fn resources_reach_the_box_and_change_nothing_else_but_the_size_of_tmp() {
    let resources = json!({
        "limits": {"cpu": "2", "memory": "1Gi", "ephemeral-storage": "3Gi"},
        "requests": {"cpu": "250m", "memory": "100Mi", "ephemeral-storage": "200Mi"},
    });
    let mut expected = manifest(&default_config());
    expected["spec"]["containers"][1]["resources"] = resources.clone();
    expected["spec"]["volumes"][0]["emptyDir"]["sizeLimit"] = json!("512Mi");
    assert_manifest(&with_sandbox("resources", &resources), expected);
}

#[test]
fn pull_secrets_reach_the_pod_and_change_nothing_else() {
    let config = ListenerConfig { pull_secrets: vec!["first".into(), "second".into()], ..default_config() };
    let mut expected = manifest(&default_config());
    expected["spec"]["imagePullSecrets"] = json!([{"name": "first"}, {"name": "second"}]);
    assert_manifest(&config, expected);
}

#[test]
fn every_added_capability_is_allowed_at_the_baseline_level() {
    let added = added_capabilities();
    assert!(!added.is_empty());
    for capability in added {
        assert!(BASELINE_CAPABILITIES.contains(&capability.as_str()), "the baseline level refuses {capability}");
    }
}

#[test]
fn the_admission_policy_allows_exactly_the_capabilities_that_the_pod_adds() {
    let allowed = admitted(r"\?add\.orValue\(\[\]\)\.all\(name, name in \[[^\]]*\]");
    assert_eq!(BTreeSet::from_iter(allowed), added_capabilities());
}

#[test]
fn the_admission_policy_names_the_containers_in_their_order() {
    let names: Vec<_> = pod_spec(&default_config()).containers.into_iter().map(|container| container.name).collect();
    assert_eq!(admitted(r"containers\.map\(c, c\.name\) == \[[^\]]*\]"), names);
}

#[test]
fn the_admission_policy_demands_the_one_sysctl_that_the_pod_sets() {
    let sysctls = pod_spec(&default_config()).security_context.unwrap().sysctls.unwrap();
    let set: Vec<_> = sysctls.into_iter().flat_map(|sysctl| [sysctl.name, sysctl.value]).collect();
    assert_eq!(admitted(r"\.exists\(s, s\.name == '[^']*' && s\.value == '[^']*'\)"), set);
}

#[test]
fn the_box_cannot_write_the_shared_volume() {
    let read_only: Vec<_> = box_mounts_of(layout::SHARED_DIR).iter().map(|mount| mount.read_only).collect();
    assert_eq!(read_only, [Some(true)]);
}

#[test]
fn the_box_does_not_mount_the_spool() {
    assert_eq!(box_mounts_of(layout::SPOOL_DIR), []);
}

#[test]
fn the_deadline_outlasts_the_oldest_warm_pod_and_a_whole_session() {
    for session in [1, 3600, 30 * 86_400].map(Span::seconds) {
        assert!(deadline(session) > MAX_WARM_AGE + *session, "a session of {session} would be cut short");
    }
}

#[test]
fn the_deadline_never_passes_the_most_that_kubernetes_accepts() {
    assert_eq!(deadline(Span::seconds(u64::MAX)).as_secs(), i32::MAX as u64);
}
