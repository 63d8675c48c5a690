//! The things that are counted across sessions and connections: a credential, a client, a command, a file.

use serde::{Deserialize, Serialize};

use super::filetype::Program;
use super::short::{NAME_BYTES, clip, fingerprint};
use crate::event::{Text, for_terminal};

/// The index holds these by their numbers: see `index::VERSION`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Source,
    Credential,
    Client,
    Command,
    File,
    Url,
    Script,
    /// A captured binary, or a file that starts with `#!`. These only add to a session's interest.
    Executable,
    ScriptFile,
}

impl Kind {
    /// Those that an overview ranks, in its order.
    pub const RANKED: [Self; 5] = [Self::Source, Self::Credential, Self::Client, Self::Command, Self::File];
    /// Those that can be listed, each with its name in the plural.
    pub const LISTED: [(Self, &str); 6] = [
        (Self::Source, "sources"),
        (Self::Credential, "credentials"),
        (Self::Client, "clients"),
        (Self::Script, "scripts"),
        (Self::File, "files"),
        (Self::Url, "urls"),
    ];

    pub(super) fn numbered(number: u8) -> Option<Self> {
        let others = [Self::Url, Self::Script, Self::Executable, Self::ScriptFile];
        Self::RANKED.into_iter().chain(others).nth(number.into())
    }

    /// Whether the journal has a line for each time that one was seen.
    pub fn is_journalled(self) -> bool {
        matches!(self, Self::Source | Self::Credential | Self::Client)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Term {
    pub kind: Kind,
    /// Of the kind and the whole, exact text, where `name` and `detail` may be only its start.
    pub id: i64,
    pub name: String,
    /// A credential's password or key, or a file's path.
    pub detail: String,
    /// The credential has no password. It has no key either where the attempt could not be read.
    pub is_key: bool,
    pub file: Option<Box<FileFacts>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct FileFacts {
    pub size: u64,
    pub file_type: String,
    pub truncated: bool,
    pub program: Option<Program>,
}

impl Term {
    pub fn new(kind: Kind, name: &[u8]) -> Self {
        let id = fingerprint(&[&[kind as u8], name]);
        Self { kind, id, name: spelled(name), detail: String::new(), is_key: false, file: None }
    }

    pub fn source(address: std::net::IpAddr) -> Self {
        Self::new(Kind::Source, address.to_string().as_bytes())
    }

    pub fn credential(username: &Text, password: Option<&Text>, key: Option<&str>) -> Self {
        let is_key = password.is_none();
        let secret = password.map(Text::bytes).or(key.map(str::as_bytes)).unwrap_or_default();
        let id = fingerprint(&[&[Kind::Credential as u8, is_key.into()], username.bytes(), secret]);
        Self {
            kind: Kind::Credential,
            id,
            name: spelled(username.bytes()),
            detail: spelled(secret),
            is_key,
            file: None,
        }
    }

    /// A file is the same under any path.
    pub fn file(sha256: &str, path: &Text, facts: FileFacts) -> Self {
        Self { detail: spelled(path.bytes()), file: Some(facts.into()), ..Self::new(Kind::File, sha256.as_bytes()) }
    }

    /// For one that a store has sent.
    pub fn clipped(self) -> Self {
        Self { name: spelled(self.name.as_bytes()), detail: spelled(self.detail.as_bytes()), ..self }
    }
}

pub(super) fn spelled(bytes: &[u8]) -> String {
    spelled_within(bytes, NAME_BYTES)
}

/// The start of a text. One that is not UTF-8 is spelled out, so that two which differ in a stray byte look different.
pub(super) fn spelled_within(bytes: &[u8], limit: usize) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => clip(text, limit).into(),
        Err(_) => clip(&for_terminal(bytes.get(..limit).unwrap_or(bytes)), limit).into(),
    }
}

/// A term's id, as an address or JSON has it.
pub(super) fn id_text(id: i64) -> String {
    format!("{id:016x}")
}
