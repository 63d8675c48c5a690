//! Why something ended, was refused, is missing or was removed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! reasons {
    ($($variant:ident $name:literal $meaning:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum Reason {
            $(#[doc = $meaning] #[serde(rename = $name)] $variant,)*
            /// Written by a later release.
            #[serde(other, rename = "unknown")]
            Unknown,
        }

        impl Reason {
            /// Each reason with its meaning.
            pub const ALL: &[(Self, &str)] = &[$((Self::$variant, $meaning)),*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Unknown => "unknown",
                }
            }
        }
    };
}

reasons! {
    ClientClosed "client_closed" "The visitor left.",
    ConnectionLost "connection_lost" "The connection broke.",
    ProtocolError "protocol_error" "The client did not speak the protocol.",
    NegotiationFailed "negotiation_failed" "Client and server share no algorithm.",
    InvalidEncoding "invalid_encoding" "A user name, password or other text was not UTF-8.",
    RepeatedServiceRequest "repeated_service_request" "The client asked for the login service again.",
    ProxyHeader "proxy_header" "A trusted proxy sent a malformed PROXY header, or too many of its connections were waiting for theirs.",
    TooManyAttempts "too_many_attempts" "Too many logins were refused on one connection.",
    LoginTimeout "login_timeout" "`loginTimeout` passed.",
    IdleTimeout "idle_timeout" "`idleTimeout` passed.",
    SessionTimeout "session_timeout" "`sessionTimeout` passed.",
    MaxConnections "max_connections" "`maxConnections` was reached.",
    MaxConnectionsPerSource "max_connections_per_source" "`maxConnectionsPerSource` was reached.",
    MaxSessionsPerSource "max_sessions_per_source" "`maxSessionsPerSource` was reached.",
    MaxSandboxes "max_sandboxes" "`sandbox.max` was reached.",
    MaxSessionSize "max_session_size" "`maxSessionSize` was reached.",
    MaxProcesses "max_processes" "`maxProcesses` was passed.",
    DiskLimit "disk_limit" "The box nearly filled its ephemeral storage.",
    OutOfMemory "out_of_memory" "The box ran out of memory.",
    SandboxDied "sandbox_died" "The box or its pod was killed.",
    SandboxUnavailable "sandbox_unavailable" "No pod could be started; the Honeypot's conditions say why.",
    StreamLost "stream_lost" "The stream to the pod broke, and could not be resumed in time.",
    NotContained "not_contained" "Containment could not be proved.",
    NotRecording "not_recording" "The evidence volume took no more.",
    Shutdown "shutdown" "The listener was stopped.",
    Interrupted "interrupted" "The listener died, and the next one sealed the session.",
    WatchOverflow "watch_overflow" "File watches overflowed, and the witness rescanned.",
    NoSeccomp "no_seccomp" "The runtime has no seccomp notification, so processes were polled.",
    Limit "limit" "A limit on count, depth or size cut the record.",
    NotCollected "not_collected" "The final comparison could not be finished.",
    Expired "expired" "Older than `retention`.",
    Space "space" "Removed, or ended, to keep the volume from filling.",
    Displaced "displaced" "It made room for another pod: it only lingered, or the pool was full and its source had the most.",
    Unreadable "unreadable" "A process that init may not read tried to connect or send, and was refused.",
    Undisguised "undisguised" "The disguise was off, in whole or in part, so the visitor could see the node.",
    Crowded "crowded" "So many visitors waited for a pod that this one could not have had one in time.",
    Damaged "damaged" "Neither the session's metadata nor any of its events can be read.",
    Evicted "evicted" "Kubernetes took the pod away, as when its node is drained.",
    NodeLost "node_lost" "The pod's node stopped answering, or was removed.",
}

impl std::fmt::Display for Reason {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.as_str())
    }
}
