//! One call of the shell, and its reply.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::plain::Output;
use crate::ingress::connection::Connection;

pub(crate) struct Call {
    pub connection: Arc<Connection>,
    /// A command or, while one waits for input, its next line.
    pub text: String,
    pub timeout: Duration,
    pub cancelled: CancellationToken,
}

impl Call {
    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// A single control character is typed alone.
    pub fn is_key(&self) -> bool {
        matches!(self.text.as_bytes(), [byte] if byte.is_ascii_control())
    }
}

pub struct Reply {
    /// All that the terminal has shown since the last reply.
    pub output: Output,
    pub end: End,
}

/// Why a call returned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Exited(u8),
    /// The command runs on, and the next call feeds it.
    AwaitsInput,
    /// `with_shell`: the command could not be stopped any other way, so the next call starts a new shell.
    TimedOut {
        with_shell: bool,
    },
    Cancelled,
    ShellExited,
    /// Nothing was run.
    Refused,
    SessionEnded,
}

impl From<End> for Reply {
    fn from(end: End) -> Self {
        Self { output: Output::default(), end }
    }
}
