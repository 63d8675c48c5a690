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
    pub fn new(origin: Origin, seq: u64, session: Option<String>, mut body: Body) -> Self {
        Self { time: Time::now(), exact: Exact::of(&mut body), body, origin, seq, session, witness_seq: None }
    }

    /// Gives an event that was read from JSON the visitor's own bytes back. Its JSON stays the same.
    pub(crate) fn with_exact_bytes(mut self) -> Self {
        self.exact.pair_with(&mut self.body, |text, encoded| text.restore(encoded.as_deref()));
        let dialler = match &mut self.body {
            Body::ProcessStarted(process) | Body::ProcessRunning(process) => {
                Text::restore_all(&mut process.argv, self.exact.argv_base64.as_deref());
                None
            }
            Body::MailSent(mail) => {
                mail.from.restore(mail.from_base64.as_deref());
                Text::restore_all(&mut mail.to, mail.to_base64.as_deref());
                mail.process.as_mut()
            }
            Body::HttpRequested(request) => request.process.as_mut(),
            Body::NetworkSent { process, .. } | Body::MailLogin { process, .. } => process.as_mut(),
            _ => None,
        };
        if let Some(Dialler { executable, executable_base64, .. }) = dialler {
            executable.restore(executable_base64.as_deref());
        }
        self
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
    fn of(body: &mut Body) -> Self {
        let mut exact = Self::default();
        exact.pair_with(body, |text, encoded| *encoded = text.exact());
        if let Body::ProcessStarted(process) | Body::ProcessRunning(process) = body {
            exact.argv_base64 = Text::all_exact(&process.argv);
        }
        exact
    }

    /// Calls `each` with every single text of the body, and the field for its exact bytes.
    fn pair_with(&mut self, body: &mut Body, each: impl Fn(&mut Text, &mut Option<String>)) {
        match body {
            Body::ClientIdentified(client) => each(&mut client.version, &mut self.version_base64),
            Body::LoginOffered(login) | Body::LoginAccepted(login) | Body::LoginRefused(login) => {
                each(&mut login.username, &mut self.username_base64);
                login.password.iter_mut().for_each(|password| each(password, &mut self.password_base64));
            }
            Body::CommandStarted { command, cwd, .. } => {
                each(command, &mut self.command_base64);
                each(cwd, &mut self.cwd_base64);
            }
            Body::CommandQueued { command, .. } | Body::CommandFinished(Finished { command, .. }) => {
                each(command, &mut self.command_base64);
            }
            Body::FileCaptured(Capture { path, .. })
            | Body::FileOriginal { path, .. }
            | Body::FilePrevious { path, .. }
            | Body::FileDeleted { path }
            | Body::FileFlagged { path, .. }
            | Body::FileDownloaded { path, .. }
            | Body::BaitRead { path } => each(path, &mut self.path_base64),
            Body::FileRenamed { path, target } => {
                each(path, &mut self.path_base64);
                each(target, &mut self.target_base64);
            }
            Body::FileCreated(node) | Body::FileAltered(node) => {
                each(&mut node.path, &mut self.path_base64);
                node.target.iter_mut().for_each(|target| each(target, &mut self.target_base64));
            }
            Body::ProcessStarted(process) | Body::ProcessRunning(process) => {
                each(&mut process.executable, &mut self.executable_base64);
            }
            Body::PrivilegeRequested { target, command, password, .. } => {
                each(target, &mut self.target_base64);
                each(command, &mut self.command_base64);
                password.iter_mut().for_each(|password| each(password, &mut self.password_base64));
            }
            Body::NetworkAttempted { target, .. } | Body::NetworkAnswered { target, .. } => {
                each(target, &mut self.target_base64);
            }
            Body::HttpRequested(request) => {
                each(&mut request.target, &mut self.target_base64);
                each(&mut request.headers, &mut self.headers_base64);
            }
            Body::MailLogin { username, password, .. } => {
                each(username, &mut self.username_base64);
                each(password, &mut self.password_base64);
            }
            Body::ForwardRequested { target, data, .. } | Body::NetworkSent { target, data, .. } => {
                each(target, &mut self.target_base64);
                each(data, &mut self.data_base64);
            }
            Body::McpRequest(request) => {
                each(&mut request.params, &mut self.params_base64);
                each(&mut request.headers, &mut self.headers_base64);
            }
            _ => {}
        }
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
    fn a_read_event_gets_its_exact_bytes_back() {
        let odd = |byte: u8| Text::from(vec![b'a', byte]);
        let process = Process {
            pid: 2,
            ppid: 1,
            uid: 0,
            executable: odd(0xfd),
            argv: vec!["a".into(), odd(0xfc)],
            truncated: false,
        };
        let dialler = Dialler { pid: 2, uid: 0, executable: odd(0xfb), executable_base64: odd(0xfb).exact() };
        for body in [
            Body::FileRenamed { path: odd(0xff), target: odd(0xfe) },
            Body::ProcessStarted(process),
            Body::MailLogin { username: odd(0xff), password: odd(0xfe), target: "a".into(), process: Some(dialler) },
        ] {
            let line = serde_json::to_string(&Event::new(Origin::none("n", "h"), 1, None, body.clone())).unwrap();
            let restored = serde_json::from_str::<Event>(&line).unwrap().with_exact_bytes();
            assert_eq!((&restored.body, serde_json::to_string(&restored).unwrap()), (&body, line));
        }
    }

    #[test]
    fn an_event_of_a_later_release_is_read_as_unknown() {
        let event = Event::new(Origin::none("n", "h"), 1, None, Body::BaitRead { path: "/x".into() });
        let line = serde_json::to_string(&event).unwrap().replace("bait.read", "bait.eaten");
        assert_eq!(serde_json::from_str::<Event>(&line).unwrap().body, Body::Unknown);
    }
}
