//! The part of the spec that gives the MCP server decoy tools, and lets browsers call it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct McpAdditions {
    /// Offer the terminal tool; false hides it.
    pub terminal: bool,
    /// Further tools, each with a fixed reply or a script to run.
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub tools: Vec<Tool>,
    /// The origins of web pages that may call the server, such as https://app.corp.test, where * is any text.
    #[schemars(
        length(max = 32),
        inner(length(max = 256), regex(pattern = r"^([*]|null|[a-zA-Z*][a-zA-Z0-9+.*-]*://[^/?# ]+/?)$"))
    )]
    pub allow_origins: Vec<String>,
}

impl Default for McpAdditions {
    fn default() -> Self {
        Self { terminal: true, tools: Vec::new(), allow_origins: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.run) != has(self.reply)",
    "message": "a tool needs either run or reply, and not both",
}]))]
pub(crate) struct Tool {
    /// The name that clients call it by.
    #[schemars(length(max = 128), regex(pattern = r"^[a-zA-Z0-9._-]+$"))]
    pub name: String,
    /// What a model reads to decide whether to call it.
    #[serde(default)]
    #[schemars(length(max = 16384))]
    pub description: String,
    /// What a call may give. Any other argument is recorded, and not passed on.
    #[serde(default)]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub arguments: Vec<Argument>,
    /// A shell script that runs in the session's box. Each argument is the variable of its name.
    #[schemars(length(min = 1, max = 65536))]
    pub run: Option<String>,
    /// The text that every call gets. It needs no pod.
    #[schemars(length(max = 262144))]
    pub reply: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Argument {
    /// Its name, in letters, digits and _, since the script gets it as a variable.
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-zA-Z_][a-zA-Z0-9_]*$')",
        "message": "is also a variable's name: only letters, digits and _, and no digit first",
    }, {
        "rule": "!(self in ['PATH', 'IFS', 'ENV', 'HOME', 'CDPATH', 'SHELLOPTS', 'PS4']) \
                 && !self.startsWith('BASH') && !self.startsWith('LD_')",
        "message": "the shell obeys a variable of this name, so a caller could run anything: write it in lower case",
    }]))]
    pub name: String,
    /// Its JSON type. A script gets an array or object as JSON text.
    #[serde(default, rename = "type")]
    pub type_: ArgumentType,
    /// What a model reads to fill it in.
    #[serde(default)]
    #[schemars(length(max = 4096))]
    pub description: String,
    /// Whether a call without it is an error.
    #[serde(default)]
    pub required: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ArgumentType {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
    Array,
    Object,
}
