//! The fields of the events that the simulated internet gives.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Text;

/// The process in the box that made a connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Dialler {
    pub pid: u32,
    pub uid: u32,
    pub executable: Text,
    /// Its exact bytes, if they are not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executable_base64: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HttpRequest {
    pub method: String,
    /// As the visitor meant it, with a port only if it is not the scheme's.
    pub url: String,
    /// One `name: value` a line, credentials included.
    pub headers: Text,
    /// Of the answer.
    pub status: u16,
    /// `site`, `fetch` or `default`.
    pub answered_by: String,
    /// Of the request's body, or else of the file that was fetched. It is in `files/<sha256>`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// Of the answer's body, unless that is empty. It is in `files/<sha256>`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response_sha256: Option<String>,
    pub response_size: u64,
    /// Why the real file was not fetched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fetch_error: Option<String>,
    /// The `host:port` that was dialled.
    pub target: Text,
    /// Absent for SSH forwarding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<Dialler>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Mail {
    /// The envelope's sender.
    pub from: Text,
    /// Its exact bytes, if they are not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from_base64: Option<String>,
    /// The envelope's recipients.
    pub to: Vec<Text>,
    /// The exact bytes of each, if one is not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to_base64: Option<Vec<String>>,
    /// Of the message, which is in `files/<sha256>`. Absent if the envelope was given up without one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// The `host:port` that was dialled.
    pub target: Text,
    /// Absent for SSH forwarding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<Dialler>,
}
