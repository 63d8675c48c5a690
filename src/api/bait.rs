//! What a file of `sandbox.files` has gained: an owner, content from elsewhere, and values that report back.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct BaitAdditions {
    /// Its owner, as user or user:group, from sandbox.users or the image. The owner of its directory if not given.
    #[schemars(length(max = 65), regex(pattern = r"^[a-zA-Z0-9_][a-zA-Z0-9_.-]*(:[a-zA-Z0-9_][a-zA-Z0-9_.-]*)?$"))]
    pub owner: Option<String>,
    /// In place of content: a key of a Secret in this namespace. It may be binary.
    pub secret_key_ref: Option<KeyRef>,
    /// In place of content: a key of a ConfigMap in this namespace. It may be binary.
    pub config_map_key_ref: Option<KeyRef>,
    /// Give each pod values of its own for the placeholders password, token, aws_key_id and aws_secret, each written
    /// in double braces. One that comes back gives bait.used.
    pub template: bool,
    /// Fixed values of this file that give bait.used when they come back.
    #[schemars(length(max = 16), inner(length(min = 4, max = 1024)))]
    pub watch: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub(crate) struct KeyRef {
    /// The object's name.
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub name: String,
    /// The key, which with kubectl's --from-file is the file's name.
    #[schemars(length(max = 253), regex(pattern = r"^[.]?[a-zA-Z0-9_-][a-zA-Z0-9_.-]*$"))]
    pub key: String,
}

/// Where a file's content is kept, if not in the spec.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Keeper<'a> {
    Secret(&'a KeyRef),
    ConfigMap(&'a KeyRef),
}

impl BaitAdditions {
    pub fn keeper(&self) -> Option<Keeper<'_>> {
        self.secret_key_ref.as_ref().map(Keeper::Secret).or(self.config_map_key_ref.as_ref().map(Keeper::ConfigMap))
    }

    pub fn reports_back(&self) -> bool {
        self.template || !self.watch.is_empty()
    }
}

impl<'a> Keeper<'a> {
    /// The kind, as a volume's source spells it, and the key.
    pub fn parts(self) -> (&'static str, &'a KeyRef) {
        match self {
            Self::Secret(key) => ("secret", key),
            Self::ConfigMap(key) => ("configMap", key),
        }
    }

    /// Where the listener finds it, below [`super::names::BAIT_DIR`].
    pub fn path(self) -> String {
        let (kind, KeyRef { name, key }) = self.parts();
        format!("{kind}/{name}/{key}")
    }
}

impl fmt::Display for Keeper<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, KeyRef { name, key }) = self.parts();
        write!(formatter, "the key {key} of {kind} {name}")
    }
}
