//! Ports, paths, labels and object names on which the operator, the listener and the command line agree.

/// Ports of the listener's pod. The Service maps the spec's ports to the first two.
pub const SSH_PORT: u16 = 2222;
pub const MCP_PORT: u16 = 5000;
/// Serves `/metrics`, `/healthz`, `/readyz` and `/status`.
pub const METRICS_PORT: u16 = 9090;
/// Admits sandboxes, so that only their own policy keeps them from it.
pub const PROBE_PORT: u16 = 9091;
/// Bound to loopback only, and reached by port-forward.
pub const REVIEW_PORT: u16 = 9092;
/// On that port: a POST has the listener post a test alert to each destination.
pub const ALERT_TEST_PATH: &str = "/v1/alert-test";
/// On that port: a POST changes a session's mark.
pub(crate) const MARK_PATH: &str = "/v1/mark";

/// The fetcher's port, and the path to which a listener posts a URL.
pub(crate) const FETCHER_PORT: u16 = 9093;
pub(crate) const FETCH_PATH: &str = "/fetch";

pub const CONFIG_DIR: &str = "/etc/skep/config";
pub const CONFIG_FILE: &str = "listener.json";
pub const EVIDENCE_DIR: &str = "/var/lib/skep";
/// Holds a file for each key of `ssh.hostKeySecret`, if that is set.
pub const HOST_KEY_DIR: &str = "/etc/skep/host-keys";
/// Holds the key `url` of `alerts.webhookSecret`, if that is set. The kubelet keeps it current.
pub const WEBHOOK_DIR: &str = "/etc/skep/webhook";
pub const WEBHOOK_URL_FILE: &str = "/etc/skep/webhook/url";

/// Holds a folder for the Secret of each of `alerts.destinations`.
pub(crate) const DESTINATIONS_DIR: &str = "/etc/skep/destinations";
/// Holds the keys that files of the bait refer to.
pub(crate) const BAIT_DIR: &str = "/etc/skep/bait";
/// Holds the key [`LOGINS_KEY`] of `ssh.loginsSecret`, if that is set.
pub(crate) const LOGINS_DIR: &str = "/etc/skep/logins";
/// Holds the keys of `evidence.archive.secret`.
pub(crate) const ARCHIVE_DIR: &str = "/etc/skep/archive";
pub(crate) const LOGINS_KEY: &str = "logins";

/// In the fetcher's pod: holds the key `url` of `internet.fetch.proxySecret`, if that is set.
pub(crate) const PROXY_DIR: &str = "/etc/skep/proxy";

pub const POD_NAME_ENV: &str = "POD_NAME";
/// One address for each IP family, separated by commas.
pub const POD_IP_ENV: &str = "POD_IP";

/// Where the binaries are in Skep's image, whose entrypoint is the first.
pub const SKEP_BINARY: &str = "/skep";
pub const GUEST_BINARY: &str = "/skep-guest";
/// The listener's user and group, which own the evidence.
pub const LISTENER_UID: i64 = 65532;
/// How long a stopped listener has to collect and seal its sessions.
pub const LISTENER_GRACE_SECONDS: i64 = 90;

pub const LISTENER_CONTAINER: &str = "listener";
pub const BOX_CONTAINER: &str = "box";
pub const WITNESS_CONTAINER: &str = "witness";

/// The Honeypot's name, on all its children.
pub const HONEYPOT_LABEL: &str = "skep.dev/honeypot";
/// The Honeypot's namespace, on the children that the operator makes.
pub const NAMESPACE_LABEL: &str = "skep.dev/namespace";
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
pub const LISTENER_COMPONENT: &str = "listener";
pub(crate) const FETCHER_COMPONENT: &str = "fetcher";
pub(crate) const TRIAL_COMPONENT: &str = "trial";
/// On sandbox pods: [`STATE_WARM`] or [`STATE_CLAIMED`].
pub const STATE_LABEL: &str = "skep.dev/state";
pub const STATE_WARM: &str = "warm";
pub const STATE_CLAIMED: &str = "claimed";

/// On the evidence claim, so that it can be read once the Honeypot is gone: Skep's image, and its pull secrets.
pub const IMAGE_ANNOTATION: &str = "skep.dev/image";
pub const PULL_SECRETS_ANNOTATION: &str = "skep.dev/pull-secrets";

/// On each pod that Skep makes. A mesh's sidecar would hide visitors' addresses, and give a sandbox a way out.
pub(crate) const NO_SIDECAR_LABELS: [(&str, &str); 3] = [
    ("sidecar.istio.io/inject", "false"),
    ("istio.io/dataplane-mode", "none"),
    ("kuma.io/sidecar-injection", "disabled"),
];
pub(crate) const NO_SIDECAR_ANNOTATIONS: [(&str, &str); 2] =
    [("linkerd.io/inject", "disabled"), ("consul.hashicorp.com/connect-inject", "false")];
/// On the evidence claim, where the platform assigns user ids.
pub(crate) const PLATFORM_IDS_ANNOTATION: &str = "skep.dev/platform-user-ids";

/// The ConfigMap of a sandbox namespace from which its listener takes changes.
pub(crate) const LIVE_CONFIG: &str = "listener";
/// The deny-all NetworkPolicy of a sandbox namespace. Any other there is foreign.
pub const SANDBOX_POLICY: &str = "deny-all";

/// Selects a Honeypot's listener pods, in the Honeypot's namespace.
pub fn listener_selector(honeypot: &str) -> String {
    format!("{HONEYPOT_LABEL}={honeypot},{COMPONENT_LABEL}={LISTENER_COMPONENT}")
}

/// The name of the listener's Deployment, ConfigMap, ServiceAccount and NetworkPolicy.
pub fn listener(honeypot: &str) -> String {
    format!("{honeypot}-listener")
}

/// The claim that holds the evidence, unless `evidence.existingClaim` names another.
pub fn evidence_claim(honeypot: &str) -> String {
    format!("{honeypot}-evidence")
}
