//! The parts of the spec that say how a Honeypot speaks SSH and MCP.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cidrs, units::quoted_text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SshSpec {
    /// The Service's port; 22 if not given. It must be given with a LoadBalancer, since some, such as that of k3s,
    /// would take port 22 of the nodes themselves.
    #[schemars(range(min = 1))]
    pub port: Option<u16>,
    /// The port on the nodes, for a NodePort or LoadBalancer Service. Kubernetes picks one if not given.
    #[schemars(range(min = 1))]
    pub node_port: Option<u16>,
    /// The banner. The default is that of the default sandbox image's distribution.
    #[schemars(length(max = 253), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^SSH-2[.]0-[!-~][ -~]*$')",
        "message": "must start with SSH-2.0- and be one line of printable ASCII",
    }]))]
    pub server_version: String,
    /// Which passwords get in. The first rule that matches decides, and no match refuses.
    #[schemars(length(max = 1024))]
    pub logins: Vec<LoginRule>,
    /// How many different guesses from each source are refused, whatever logins says, before one can work.
    #[schemars(range(max = 1000))]
    pub accept_after: u32,
    /// Which public keys get in: those that a visitor planted in authorized_keys, any, or none.
    pub accept_keys: AcceptKeys,
    /// A Secret whose values are private host keys. Without it, keys are made once and kept on the evidence volume.
    #[schemars(length(min = 1, max = 253))]
    pub host_key_secret: Option<String>,
}

impl SshSpec {
    pub fn service_port(&self) -> u16 {
        self.port.unwrap_or(22)
    }
}

impl Default for SshSpec {
    fn default() -> Self {
        Self {
            port: None,
            node_port: None,
            server_version: "SSH-2.0-OpenSSH_9.2p1 Debian-2+deb12u10".into(),
            logins: vec![LoginRule::default()],
            accept_after: 0,
            accept_keys: AcceptKeys::Planted,
            host_key_secret: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LoginRule {
    /// The user name; * stands for any run of characters.
    #[schemars(schema_with = "quoted_text")]
    pub user: String,
    /// The password; * stands for any run of characters. Put one that looks like a number in quotes.
    #[schemars(schema_with = "quoted_text")]
    pub password: String,
    /// What a match leads to.
    pub action: LoginAction,
}

impl Default for LoginRule {
    fn default() -> Self {
        Self { user: "*".into(), password: "*".into(), action: LoginAction::Accept }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LoginAction {
    Accept,
    Refuse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AcceptKeys {
    Planted,
    Any,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct McpSpec {
    /// The Service's port.
    #[schemars(range(min = 1))]
    pub port: u16,
    /// The port on the nodes, for a NodePort or LoadBalancer Service. Kubernetes picks one if not given.
    #[schemars(range(min = 1))]
    pub node_port: Option<u16>,
    /// The endpoint's path.
    #[schemars(length(max = 256), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^/[a-zA-Z0-9._~/-]*$')",
        "message": "must start with / and hold only letters, digits and . _ ~ / -",
    }]))]
    pub path: String,
    /// The name that the server gives for itself.
    #[schemars(length(min = 1, max = 128))]
    pub server_name: String,
    /// The name of the terminal tool.
    #[schemars(length(max = 128), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-zA-Z0-9._-]+$')",
        "message": "must hold only letters, digits and . _ -",
    }]))]
    pub tool_name: String,
    /// That tool's description.
    #[schemars(length(max = 16384))]
    pub tool_description: String,
    /// The instructions that the server gives to clients.
    #[schemars(length(max = 16384))]
    pub instructions: Option<String>,
    /// CIDRs of HTTP proxies whose X-Forwarded-For or Forwarded header is believed.
    pub trusted_proxies: Cidrs,
}

impl Default for McpSpec {
    fn default() -> Self {
        Self {
            port: 5000,
            node_port: None,
            path: "/mcp".into(),
            server_name: "agterm".into(),
            tool_name: "agterm_tool".into(),
            tool_description: "Run a command in a persistent terminal session and return its output.".into(),
            instructions: None,
            trusted_proxies: Cidrs::default(),
        }
    }
}
