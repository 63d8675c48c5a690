//! Format 1: where each thing lies on the volume, and the documents of a session.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::{Origin, Reason, Text, Time, is_false};

pub const FORMAT: u32 = 1;

pub const FORMAT_FILE: &str = "FORMAT";
/// Holds `<date>.<listener>.jsonl`.
pub const JOURNAL: &str = "journal";
/// Holds `<date>/<id>/`.
pub const SESSIONS: &str = "sessions";
/// Holds `<sha256>`.
pub const FILES: &str = "files";
/// The listener's own state, host keys among it. It is no evidence, and is never served or exported.
pub const PRIVATE: &str = "private";
/// Where the first release kept its index. A listener deletes it.
pub const INDEX: &str = "index";

/// At the root: the Honeypot's labels, so that an export can put them on its events.
pub(crate) const LABELS: &str = "labels.json";
/// At the root: the analysts' marks, a line each.
pub(crate) const MARKS: &str = "marks.jsonl";
/// At the root: the addresses that no block list may hold.
pub(crate) const EXEMPT: &str = "exempt.json";
/// What lies at the root beside `FORMAT`. Each may change, and is absent until there is something to say.
pub(crate) const SIDE_FILES: [&str; 3] = [LABELS, MARKS, EXEMPT];

pub const METADATA: &str = "metadata.json";
pub const EVENTS: &str = "events.jsonl";
pub const TRANSCRIPT: &str = "transcript.txt";
pub const RECORDING: &str = "recording.jsonl";
pub const CHANGES: &str = "changes.json";
/// Written last: a session without it is open, or awaits recovery.
pub const SEAL: &str = "seal.json";
/// What a seal covers in the session's directory.
pub const SEALED: [&str; 5] = [METADATA, EVENTS, TRANSCRIPT, RECORDING, CHANGES];

pub fn session_dir(root: &Path, metadata: &Metadata) -> PathBuf {
    root.join(SESSIONS).join(metadata.started.date()).join(&metadata.session)
}

/// `metadata.json`. It is written when a session opens and when it gets a pod, and is complete once sealed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metadata {
    pub format: u32,
    /// 16 hexadecimal digits.
    pub session: String,
    /// The first connection.
    #[serde(flatten)]
    pub origin: Origin,
    /// The account that commands ran as.
    pub username: String,
    #[serde(default)]
    pub client_version: Option<String>,
    #[serde(default)]
    pub hassh: Option<String>,
    pub started: Time,
    #[serde(default)]
    pub ended: Option<Time>,
    #[serde(default)]
    pub end_reason: Option<Reason>,
    /// Null where the visitor never ran anything.
    #[serde(default)]
    pub pod: Option<String>,
    #[serde(default)]
    pub image: Option<String>,
    #[serde(default)]
    pub image_digest: Option<String>,
    #[serde(default)]
    pub counts: Counts,
    #[serde(default)]
    pub indicators: Indicators,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Counts {
    pub connections: u64,
    pub commands: u64,
    /// `file.captured` events.
    pub files: u64,
    /// Entries of `changes.json`.
    pub changes: u64,
    pub processes: u64,
    pub network_attempts: u64,
    pub bait_reads: u64,
}

/// Gathered from commands, captured scripts and blocked attempts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Indicators {
    pub urls: BTreeSet<String>,
    /// IPv4 and IPv6 addresses.
    pub addresses: BTreeSet<String>,
    pub domains: BTreeSet<String>,
    /// Public keys, each as its type, a space and Base64.
    pub keys: BTreeSet<String>,
    /// The SHA-256 of each captured file.
    pub hashes: BTreeSet<String>,
}

/// A line of `recording.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Frame {
    pub time: Time,
    pub channel: u32,
    /// The command that was running, if it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command_id: Option<u64>,
    #[serde(flatten)]
    pub kind: FrameKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FrameKind {
    /// The channel's first frame. A terminal's has its size.
    Open {
        /// `shell`, `exec` or `sftp`.
        program: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        term: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        columns: Option<u16>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rows: Option<u16>,
    },
    Stdin(Data),
    Stdout(Data),
    Stderr(Data),
    Resize {
        columns: u16,
        rows: u16,
    },
    /// Input that is stored as `files/<sha256>`, not here.
    Capture {
        sha256: String,
        size: u64,
    },
    /// The visitor closed the input.
    Eof,
    Close,
    /// Written by a later release.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// Bytes on a channel. One of the fields is present.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Data {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    data: Option<String>,
    /// Where the bytes are not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    data_base64: Option<String>,
}

impl Data {
    pub fn new(bytes: &[u8]) -> Self {
        match std::str::from_utf8(bytes) {
            Ok(text) => Self { data: Some(text.into()), data_base64: None },
            Err(_) => Self { data: None, data_base64: Some(BASE64_STANDARD.encode(bytes)) },
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        match (&self.data_base64, &self.data) {
            (Some(encoded), _) => BASE64_STANDARD.decode(encoded).unwrap_or_default(),
            (None, text) => text.clone().unwrap_or_default().into_bytes(),
        }
    }
}

/// `changes.json`: the box at the end, compared with the box before the visitor came.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    pub changes: Vec<Change>,
    /// The comparison was cut short; an `evidence.gap` event says why.
    #[serde(default, skip_serializing_if = "is_false")]
    pub incomplete: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub path: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path_base64: Option<String>,
    pub change: ChangeKind,
    /// `file`, `directory`, `symlink`, `fifo`, `socket` or `device`.
    pub kind: String,
    pub mode: String,
    pub uid: u32,
    pub gid: u32,
    /// What a symlink points to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Text>,
    /// Of the stored bytes; null where none are stored.
    #[serde(default)]
    pub sha256: Option<String>,
    /// Of the stored bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_type: Option<String>,
    /// A limit cut the content, perhaps to nothing.
    #[serde(default, skip_serializing_if = "is_false")]
    pub truncated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original_size: Option<u64>,
    /// For a modified text file, a unified diff against the image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

/// `seal.json`. Its own SHA-256 is the `seal` of `session.closed`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Seal {
    pub format: u32,
    pub session: String,
    /// The SHA-256 of each other file in the session's directory, by name.
    pub files: BTreeMap<String, String>,
    /// The SHA-256, and so the name, of each captured file that the session refers to.
    pub captures: BTreeSet<String>,
}
