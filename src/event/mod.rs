//! Events: the lines of the journal, of each session's timeline and of standard output.

mod body;
pub mod cowrie;
pub(crate) mod describe;
pub(crate) mod ecs;
mod internet;
mod line;
pub(crate) mod ocsf;
mod reason;
mod reference;
mod text;
mod time;
mod tripwire;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use body::*;
pub use internet::{Dialler, HttpRequest, Mail};
pub(crate) use line::capped_line_marked;
pub use line::{STDOUT_LINE_LIMIT, capped_line, inert};
pub use reason::Reason;
pub use reference::reference;
pub use text::{Text, for_terminal};
pub use time::Time;
pub use tripwire::{BaitUse, ToolCall};

/// One thing that happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub time: Time,
    #[serde(flatten)]
    pub body: Body,
    #[serde(flatten)]
    pub origin: Origin,
    /// Counts from 1 within the connection.
    pub seq: u64,
    /// The session's id, once there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The witness's number for what it saw, on events that come from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness_seq: Option<u64>,
    #[serde(flatten)]
    pub exact: Exact,
}

impl Event {
    pub fn new(origin: Origin, seq: u64, session: Option<String>, body: Body) -> Self {
        Self { time: Time::now(), exact: Exact::of(&body), body, origin, seq, session, witness_seq: None }
    }

    /// The journal has what concerns connections, where each session begins and ends, and what has no session to be in.
    pub(crate) fn is_journalled(&self) -> bool {
        matches!(self.body, Body::ToolCalled(_) if self.session.is_none())
            || matches!(
                self.body,
                Body::ConnectionOpened { .. }
                    | Body::ConnectionClosed { .. }
                    | Body::ClientIdentified(_)
                    | Body::LoginOffered(_)
                    | Body::LoginAccepted(_)
                    | Body::LoginRefused(_)
                    | Body::SessionOpened { .. }
                    | Body::SessionJoined {}
                    | Body::SessionClosed { .. }
                    | Body::SandboxRefused { .. }
                    | Body::ForwardRequested { .. }
                    | Body::McpRequest(_)
                    | Body::BaitUsed(_)
                    | Body::EvidenceRemoved { .. }
                    | Body::EvidenceUnarchived { .. }
            )
    }
}

/// The connection that an event belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub namespace: String,
    pub honeypot: String,
    pub protocol: Protocol,
    /// 12 hexadecimal digits.
    pub connection: String,
    pub src_ip: IpAddr,
    pub src_port: u16,
    pub dst_ip: IpAddr,
    pub dst_port: u16,
}

impl Origin {
    /// For what the store itself does: every field is present, as on any event, and zero.
    pub fn none(namespace: &str, honeypot: &str) -> Self {
        Self {
            namespace: namespace.into(),
            honeypot: honeypot.into(),
            protocol: Protocol::None,
            connection: "0".repeat(12),
            src_ip: Ipv4Addr::UNSPECIFIED.into(),
            src_port: 0,
            dst_ip: Ipv4Addr::UNSPECIFIED.into(),
            dst_port: 0,
        }
    }

    /// The Honeypot, as `namespace/name`.
    pub(crate) fn sensor(&self) -> String {
        format!("{}/{}", self.namespace, self.honeypot)
    }
}

/// The address that limits apply to. One IPv6 host commonly has a whole /64.
pub fn source_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Ssh,
    Mcp,
    /// The event is about the store, not a visitor.
    None,
}

impl Protocol {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ssh => "ssh",
            Self::Mcp => "mcp",
            Self::None => "none",
        }
    }
}

macro_rules! exact_fields {
    ($($field:ident)*) => {
        /// The exact bytes, in Base64, of each field that is not UTF-8.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub struct Exact {
            $(#[serde(default, skip_serializing_if = "Option::is_none")] pub $field: Option<String>,)*
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pub argv_base64: Option<Vec<String>>,
        }
    };
}

exact_fields! {
    version_base64 username_base64 password_base64 command_base64 cwd_base64 path_base64 target_base64 data_base64
    executable_base64 params_base64 headers_base64
}

impl Exact {
    fn of(body: &Body) -> Self {
        let mut exact = Self::default();
        match body {
            Body::ClientIdentified(client) => exact.version_base64 = client.version.exact(),
            Body::LoginOffered(login) | Body::LoginAccepted(login) | Body::LoginRefused(login) => {
                exact.username_base64 = login.username.exact();
                exact.password_base64 = login.password.as_ref().and_then(Text::exact);
            }
            Body::CommandStarted { command, cwd, .. } => {
                exact.command_base64 = command.exact();
                exact.cwd_base64 = cwd.exact();
            }
            Body::CommandQueued { command, .. } => exact.command_base64 = command.exact(),
            Body::CommandFinished(finished) => exact.command_base64 = finished.command.exact(),
            Body::FileCaptured(Capture { path, .. })
            | Body::FileOriginal { path, .. }
            | Body::FileDeleted { path }
            | Body::FileFlagged { path, .. }
            | Body::FileDownloaded { path, .. }
            | Body::BaitRead { path } => exact.path_base64 = path.exact(),
            Body::FileRenamed { path, target } => {
                exact.path_base64 = path.exact();
                exact.target_base64 = target.exact();
            }
            Body::FileCreated(node) | Body::FileAltered(node) => {
                exact.path_base64 = node.path.exact();
                exact.target_base64 = node.target.as_ref().and_then(Text::exact);
            }
            Body::ProcessStarted(process) | Body::ProcessRunning(process) => {
                exact.executable_base64 = process.executable.exact();
                exact.argv_base64 = Text::all_exact(&process.argv);
            }
            Body::PrivilegeRequested { target, command, password, .. } => {
                (exact.target_base64, exact.command_base64) = (target.exact(), command.exact());
                exact.password_base64 = password.as_ref().and_then(Text::exact);
            }
            Body::NetworkAttempted { target, .. } | Body::NetworkAnswered { target, .. } => {
                exact.target_base64 = target.exact();
            }
            Body::HttpRequested(request) => {
                (exact.target_base64, exact.headers_base64) = (request.target.exact(), request.headers.exact());
            }
            Body::MailLogin { username, password, .. } => {
                (exact.username_base64, exact.password_base64) = (username.exact(), password.exact());
            }
            Body::ForwardRequested { target, data, .. } | Body::NetworkSent { target, data, .. } => {
                exact.target_base64 = target.exact();
                exact.data_base64 = data.exact();
            }
            Body::McpRequest(request) => {
                exact.params_base64 = request.params.exact();
                exact.headers_base64 = request.headers.exact();
            }
            _ => {}
        }
        exact
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_path_gives_one_line_from_which_its_bytes_come_back(path in prop::collection::vec(any::<u8>(), 0..40)) {
            let event = Event::new(Origin::none("n", "h"), 1, None, Body::FileDeleted { path: path.clone().into() });
            let line = serde_json::to_string(&event).unwrap();
            prop_assert!(!line.contains('\n'));
            let read: Event = serde_json::from_str(&line).unwrap();
            let Body::FileDeleted { path: lossy } = &read.body else { panic!("{line}") };
            let exact = read.exact.path_base64.map(|encoded| BASE64_STANDARD.decode(encoded).unwrap());
            prop_assert_eq!(exact.unwrap_or_else(|| lossy.bytes().to_vec()), path);
        }
    }

    #[test]
    fn an_event_of_a_later_release_is_read_as_unknown() {
        let event = Event::new(Origin::none("n", "h"), 1, None, Body::BaitRead { path: "/x".into() });
        let line = serde_json::to_string(&event).unwrap().replace("bait.read", "bait.eaten");
        assert_eq!(serde_json::from_str::<Event>(&line).unwrap().body, Body::Unknown);
    }
}
