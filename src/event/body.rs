//! The event types, each with its own fields.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::internet::{Dialler, HttpRequest, Mail};
use super::tripwire::{BaitUse, ToolCall};
use super::{Reason, Text};

pub(crate) fn is_false(value: &bool) -> bool {
    !value
}

macro_rules! event_types {
    ($($(#[$doc:meta])* $name:literal => $variant:ident $({ $($fields:tt)* })? $(($inner:ty))?,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "event_type")]
        pub enum Body {
            $($(#[$doc])* #[serde(rename = $name)] $variant $({ $($fields)* })? $(($inner))?,)*
            /// Written by a later release.
            #[serde(other, rename = "unknown")]
            #[schemars(skip)]
            Unknown,
        }

        /// Every `event_type`.
        pub const EVENT_TYPES: &[&str] = &[$($name),*];

        impl Body {
            pub fn event_type(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)*
                    Self::Unknown => "unknown",
                }
            }
        }
    };
}

event_types! {
    /// A visitor connected.
    "connection.opened" => ConnectionOpened {
        /// The address of the proxy that vouched for the source.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        proxy: Option<String>,
    },
    /// The connection ended, or was refused.
    "connection.closed" => ConnectionClosed {
        reason: Reason,
        duration_ms: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        detail: Option<String>,
    },
    /// The client said what it is.
    "client.identified" => ClientIdentified(Box<Client>),
    /// A key that would be accepted was offered. The client may go on to sign with it, or not.
    "login.offered" => LoginOffered(Login),
    /// Credentials were accepted.
    "login.accepted" => LoginAccepted(Login),
    /// Credentials were refused.
    "login.refused" => LoginRefused(Login),
    /// A first accepted login, or a first tool call.
    "session.opened" => SessionOpened {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        username: Option<String>,
    },
    /// A further connection joined the session.
    "session.joined" => SessionJoined {},
    /// The visitor has gone, and `sandbox.linger` keeps the pod for what they left running or scheduled.
    "session.lingering" => SessionLingering {},
    /// The session's last event.
    "session.closed" => SessionClosed {
        reason: Reason,
        duration_ms: u64,
        /// The SHA-256 of `seal.json`, in the journal's and standard output's copy.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        seal: Option<String>,
    },
    /// The session got its pod, after `duration_ms`.
    "sandbox.claimed" => SandboxClaimed { pod: String, duration_ms: u64 },
    /// The pod was given what its source had left in earlier sessions, under `sandbox.remember`.
    "sandbox.restored" => SandboxRestored {
        /// The latest of those sessions that changed anything.
        restored_from: String,
        /// The paths that were put back, or deleted again.
        paths: u64,
        /// The paths that were not, for a limit or for want of their content.
        left_out: u64,
    },
    /// The session needed a pod and got none, or a command was not run for another reason.
    "sandbox.refused" => SandboxRefused {
        reason: Reason,
        /// What would have run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        command: Option<String>,
    },
    /// A program got a terminal.
    "terminal.opened" => TerminalOpened { channel: u32, term: String, columns: u16, rows: u16 },
    /// An SSH request that is no command: `env`, `subsystem` or `signal`.
    "channel.requested" => ChannelRequested { kind: String, name: String, value: String },
    /// A command has to wait for a pod or for its turn. `command.started` or `sandbox.refused` follows.
    "command.queued" => CommandQueued { command_id: u64, command: Text },
    /// Written before the command runs; in a terminal, the keystrokes are.
    "command.started" => CommandStarted {
        /// Counts from 1 within the session.
        command_id: u64,
        command: Text,
        /// Empty where it is not known.
        cwd: Text,
        channel: u32,
        /// Read off the screen, since the shell did not report it.
        #[serde(default, skip_serializing_if = "is_false")]
        inferred: bool,
    },
    /// The command that has just started is not run. Under `sandbox.replay` it gets the answer that it always has.
    "command.replayed" => CommandReplayed {
        command_id: u64,
        /// The session in which it really ran, and which has its processes.
        replayed_from: String,
    },
    /// A command ended.
    "command.finished" => CommandFinished(Finished),
    /// One version of a file is in `files/<sha256>`.
    "file.captured" => FileCaptured(Capture),
    /// What the image held at `path`, before the visitor changed it, is in `files/<sha256>`.
    "file.original" => FileOriginal { path: Text, sha256: String, size: u64 },
    /// A directory, link or special file was made.
    "file.created" => FileCreated(Node),
    /// A mode or owner changed.
    "file.altered" => FileAltered(Node),
    /// The mode and owner that `path` had before the `file.altered` that follows, where they are known.
    "file.previous" => FilePrevious {
        path: Text,
        /// Permission bits in octal: `0755`.
        mode: String,
        uid: u32,
        gid: u32,
        /// They are those from before the visit, and belong to the path's entry in `changes.json`.
        #[serde(default, skip_serializing_if = "is_false")]
        baseline: bool,
    },
    /// `chattr` or the like was used on a file.
    "file.flagged" => FileFlagged {
        path: Text,
        /// All attributes that it was to have, such as `ia`; empty where they were cleared.
        flags: String,
        granted: bool,
    },
    /// `path` became `target`.
    "file.renamed" => FileRenamed { path: Text, target: Text },
    /// A file or directory was removed.
    "file.deleted" => FileDeleted { path: Text },
    /// The visitor took `size` bytes of a file away.
    "file.downloaded" => FileDownloaded { path: Text, size: u64, via: Via },
    /// Bait marked `alertOnRead` was read.
    "bait.read" => BaitRead { path: Text },
    /// The session's pod has these values, and no other pod has, in a file with `template`.
    "bait.placed" => BaitPlaced { path: Text, values: Vec<String> },
    /// Such a value came back, or one under `watch`.
    "bait.used" => BaitUsed(Box<BaitUse>),
    /// A program was executed.
    "process.started" => ProcessStarted(Process),
    /// A process was still running when the session ended. A terminal's login shell usually does not count.
    "process.running" => ProcessRunning(Process),
    /// `sudo`, `su`, `passwd`, `crontab` or `systemctl` was asked for something. Each typed password is one event.
    "privilege.requested" => PrivilegeRequested {
        program: String,
        /// Who asked.
        user: Text,
        /// The account to act as, or whose password or jobs are meant.
        target: Text,
        /// What was asked for.
        command: Text,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        password: Option<Text>,
        granted: bool,
    },
    /// A refused connection, datagram or lookup.
    "network.attempted" => NetworkAttempted {
        /// `tcp`, `udp` or `dns`.
        kind: String,
        target: Text,
        /// The attempts that this event stands for.
        count: u32,
    },
    /// A connection, datagram or lookup that the simulated internet took.
    "network.answered" => NetworkAnswered {
        /// `tcp`, `udp` or `dns`; `tls` where a handshake asks for another name than was dialled.
        kind: String,
        /// With the name that was looked up, in place of its made-up address.
        target: Text,
        /// The attempts that this event stands for.
        count: u32,
    },
    /// The first bytes of what was sent to the simulated internet, other than as HTTP, or forwarded into the box.
    "network.sent" => NetworkSent {
        /// `tcp`, `udp`, `tls` (as decrypted), `smtp` (the commands) or `loopback`.
        kind: String,
        target: Text,
        data: Text,
        /// Absent for SSH forwarding.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        process: Option<Dialler>,
    },
    /// An HTTP or HTTPS request to the simulated internet. Written before it is answered.
    "http.requested" => HttpRequested(Box<HttpRequest>),
    /// The fetcher is about to be asked for a URL: the visitor's, or one that a redirect led to.
    "fetch.started" => FetchStarted { url: String },
    /// A login to a mail server of the simulated internet. All are accepted.
    "mail.login" => MailLogin {
        username: Text,
        password: Text,
        target: Text,
        /// Absent for SSH forwarding.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        process: Option<Dialler>,
    },
    /// Mail was handed to such a server. None is delivered.
    "mail.sent" => MailSent(Box<Mail>),
    /// SSH forwarding was asked for. The listener dials and binds nothing.
    "forward.requested" => ForwardRequested {
        /// `direct-tcpip`, `direct-streamlocal`, `remote`, `remote-streamlocal`, `agent` or `x11`.
        kind: String,
        target: Text,
        /// The first bytes sent. With `internet`, later events have what was sent to a TCP port.
        data: Text,
        /// The `address:port` that the client says the connection came from.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        originator: Option<String>,
    },
    /// An HTTP request to the MCP port, served or refused.
    "mcp.request" => McpRequest(Box<McpRequest>),
    /// An MCP tool was called, whether or not it exists. Written before it is answered.
    "tool.called" => ToolCalled(Box<ToolCall>),
    /// Something may be missing from the record.
    "evidence.gap" => EvidenceGap { reason: Reason, detail: String },
    /// Retention removed `path`, which is relative to the volume.
    "evidence.removed" => EvidenceRemoved { reason: Reason, path: String, size: u64 },
    /// To make room, retention had to remove `path` before the archive had all of it.
    "evidence.unarchived" => EvidenceUnarchived { path: String, size: u64 },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Client {
    /// SSH: the identification line. MCP: the client's name and version.
    pub version: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hassh: Option<String>,
    #[serde(flatten)]
    pub offer: Option<Offer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_version: Option<String>,
    /// The MCP revision that the client asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protocol_version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_agent: Option<String>,
}

/// The algorithms that an SSH client offered, in its order, for its own direction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub kex_algorithms: Vec<String>,
    pub host_key_algorithms: Vec<String>,
    pub ciphers: Vec<String>,
    pub macs: Vec<String>,
    pub compressions: Vec<String>,
    pub languages: Vec<String>,
}

impl Offer {
    /// The text whose MD5 is the HASSH.
    pub fn hassh_algorithms(&self) -> String {
        [&self.kex_algorithms, &self.ciphers, &self.macs, &self.compressions].map(|list| list.join(",")).join(";")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Login {
    /// `password`, `keyboard-interactive` or `publickey`.
    pub method: String,
    pub username: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password: Option<Text>,
    /// As in `authorized_keys`: the type, a space and Base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// `SHA256:...`
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// The session that planted this credential.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planted_by: Option<String>,
    /// Set where the refusal is not for the credentials themselves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finished {
    pub command_id: u64,
    pub command: Text,
    /// 128 plus the number where a signal ended it; null where it is not known.
    pub exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    pub duration_ms: u64,
    /// In a terminal, all output counts here.
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
    pub timed_out: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub inferred: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Capture {
    pub path: Text,
    /// Of the stored bytes.
    pub sha256: String,
    /// Of the stored bytes.
    pub size: u64,
    /// Permission bits in octal: `0755`.
    pub mode: String,
    pub via: Via,
    /// A media type, told from the content.
    pub file_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gid: Option<u32>,
    /// A limit cut the content, or its upload broke off.
    #[serde(default, skip_serializing_if = "is_false")]
    pub truncated: bool,
    /// The size before the cut, as far as it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original_size: Option<u64>,
    /// The upload broke off.
    #[serde(default, skip_serializing_if = "is_false")]
    pub incomplete: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    Sftp,
    Scp,
    /// A command's piped input. `path` is `-`.
    Stdin,
    /// Written by a process in the box.
    Write,
    /// Passed over a connection to the simulated internet, or a forward into the box. `path` is its URL.
    Network,
    /// Fetched for the visitor. `path` is its URL.
    Fetch,
}

impl Via {
    /// Those by which a file comes into a box.
    pub const ALL: [Self; 4] = [Self::Sftp, Self::Scp, Self::Stdin, Self::Write];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Sftp => "sftp",
            Self::Scp => "scp",
            Self::Stdin => "stdin",
            Self::Write => "write",
            Self::Network => "network",
            Self::Fetch => "fetch",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    pub path: Text,
    /// `file`, `directory`, `symlink`, `fifo`, `socket` or `device`.
    pub kind: String,
    /// Permission bits in octal: `0755`.
    pub mode: String,
    pub uid: u32,
    pub gid: u32,
    /// What a symlink points to, or a hard link's other name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Process {
    pub pid: u32,
    pub ppid: u32,
    pub uid: u32,
    pub executable: Text,
    pub argv: Vec<Text>,
    /// A limit cut `argv`.
    #[serde(default, skip_serializing_if = "is_false")]
    pub truncated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct McpRequest {
    /// The JSON-RPC method; empty where the request had none.
    pub method: String,
    /// The parameters as JSON text, or the body where it was no JSON-RPC.
    pub params: Text,
    /// One `name: value` a line, credentials included.
    pub headers: Text,
    pub http_status: u16,
    pub http_method: String,
    /// With the query.
    pub path: String,
    /// A limit cut `params` or `headers`.
    #[serde(default, skip_serializing_if = "is_false")]
    pub truncated: bool,
}
