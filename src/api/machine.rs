//! The part of the spec that says what machine a box passes for, and who has an account on it.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::Size;

const ACCOUNT: &str = r"^[a-zA-Z_][a-zA-Z0-9_.-]*$";
const LINE: &str = r"^[!-~][ -~]*$";
const PATH: &str = r"^(/[a-zA-Z0-9_+@-][a-zA-Z0-9_.+@-]*)+/?$";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct MachineSpec {
    /// With false, visitors see the node's kernel, processors, memory and mounts.
    pub enabled: bool,
    /// The number of processors. What the box may really use is in resources.
    #[schemars(range(min = 1, max = 512))]
    pub cpus: Option<u32>,
    /// The processors' model name, as in /proc/cpuinfo.
    #[schemars(length(max = 64), regex(pattern = LINE))]
    pub cpu_model: Option<String>,
    /// A graphics card, as lspci names it: NVIDIA Corporation GA102GL [A10]. No card if not given.
    #[schemars(length(max = 128), regex(pattern = LINE))]
    pub gpu: Option<String>,
    /// The memory that is installed, from 128Mi to 64Ti.
    #[schemars(schema_with = "memory")]
    pub memory: Option<Size>,
    /// The size of the disk, from 2Gi to 1024Ti.
    #[schemars(schema_with = "disk")]
    pub disk: Option<Size>,
    /// The kernel's release, as uname -r prints it.
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^([3-9]|[1-9][0-9])[.][0-9]+[.][0-9]+[a-zA-Z0-9._+~-]*$')",
        "message": "must be a release of Linux 3 or later as uname -r prints it, such as 6.1.0-28-amd64",
    }]))]
    pub kernel: Option<String>,
    /// What seems to run, beside sshd, cron and the system's own.
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub services: Vec<MachineService>,
}

impl Default for MachineSpec {
    fn default() -> Self {
        Self {
            enabled: true,
            cpus: None,
            cpu_model: None,
            gpu: None,
            memory: None,
            disk: None,
            kernel: None,
            services: Vec::new(),
        }
    }
}

fn memory(generator: &mut SchemaGenerator) -> Schema {
    Size::between(generator, "128Mi", "64Ti")
}

fn disk(generator: &mut SchemaGenerator) -> Schema {
    Size::between(generator, "2Gi", "1024Ti")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct MachineService {
    /// Its name for systemctl. nginx, apache2, mysql, mariadb, postgresql, redis and postfix need nothing more.
    #[schemars(length(max = 64), regex(pattern = ACCOUNT))]
    pub name: String,
    /// Its line in ps; /usr/sbin/NAME if not given.
    #[schemars(length(max = 256), regex(pattern = LINE))]
    pub command: Option<String>,
    /// Whose process it is; root's if not given. An account that the image lacks is made.
    #[schemars(length(max = 32), regex(pattern = ACCOUNT))]
    pub user: Option<String>,
    /// The TCP ports on which it listens, within the box.
    #[schemars(length(max = 8), inner(range(min = 1)))]
    pub ports: Option<Vec<u16>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.uid) || (self.uid == 0) == (self.name == 'root')",
    "message": "root has the uid 0, and nobody else",
}]))]
pub(crate) struct UserSpec {
    /// The account's name. One that the image has is changed to fit.
    #[schemars(length(max = 32), regex(pattern = ACCOUNT))]
    pub name: String,
    /// The user id; the first free one from 1000 if not given.
    #[schemars(range(max = 65533))]
    pub uid: Option<u32>,
    /// Further groups. Those that the image lacks are made.
    #[serde(default)]
    #[schemars(length(max = 16), inner(length(max = 32), regex(pattern = ACCOUNT)))]
    pub groups: Vec<String>,
    /// The home directory; /home/NAME if not given.
    #[schemars(length(max = 256), regex(pattern = PATH))]
    pub home: Option<String>,
    /// The login shell; the image's bash, or else its sh, if not given.
    #[schemars(length(max = 256), regex(pattern = PATH))]
    pub shell: Option<String>,
    /// Whether sudo asks this user for a password. With None, they may not use it.
    #[serde(default)]
    pub sudo: Sudo,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Sudo {
    #[default]
    Password,
    NoPassword,
    None,
}
