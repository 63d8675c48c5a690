//! One run of a command: what makes two of them the same command, and what makes their answers the same.

use std::time::Duration;

use ring::digest::{Context, SHA256};

use crate::event::Text;
use crate::recorder::taps::scp_stream;
use crate::wire::{Program, Spawn, Stream};

/// The most output, of both streams together, that an answer may have.
const MAX_OUTPUT: usize = 8 * 1024;
/// They hold the visitor's address and port. What depends on them differs between two sources.
const OWN_VARIABLES: [&str; 2] = ["SSH_CLIENT", "SSH_CONNECTION"];

/// The hash of a user, a command and the variables that the client has set.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::session) struct Key([u8; 32]);

impl Key {
    /// `None` for what is never replayed. That is also a command that names the visitor's address, since two sources
    /// may share the part that it prints.
    pub fn of(user: &str, spawn: &Spawn) -> Option<Self> {
        let Spawn { program: Program::Command(command), terminal: None, env, .. } = spawn else { return None };
        let names = |variable: &&str| memchr::memmem::find(command, variable.as_bytes()).is_some();
        if scp_stream::invocation(command).is_some() || OWN_VARIABLES.iter().any(names) {
            return None;
        }
        let variables = env.iter().filter(|(name, _)| OWN_VARIABLES.iter().all(|own| name != own));
        let variables = variables.flat_map(|(name, value)| [&**name, value]);
        Some(Self::of_parts([user.as_bytes(), command].into_iter().chain(variables)))
    }

    pub(super) fn of_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hash = Context::new(&SHA256);
        for part in parts {
            hash.update(&part.len().to_le_bytes());
            hash.update(part);
        }
        Self(hash.finish().as_ref().try_into().unwrap_or_default())
    }
}

#[derive(Clone, Default)]
pub(in crate::session) struct Printed {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub status: u8,
}

impl Printed {
    /// Returns whether it was short enough to be kept.
    pub fn add(&mut self, stream: Stream, data: &[u8]) -> bool {
        let fits = self.stdout.len() + self.stderr.len() + data.len() <= MAX_OUTPUT;
        if fits {
            if stream == Stream::Stdout { &mut self.stdout } else { &mut self.stderr }.extend_from_slice(data);
        }
        fits
    }

    pub(super) fn digest(&self) -> [u8; 32] {
        Key::of_parts([&self.stdout[..], &self.stderr, &[self.status]]).0
    }
}

/// The first command of a fresh pod, which ran alone and had no input.
pub(in crate::session) struct Run {
    pub key: Key,
    pub printed: Printed,
    pub cwd: Text,
    /// Since the Unix epoch.
    pub began: Duration,
    pub ended: Duration,
    pub had_end_of_input: bool,
}

/// What a visitor is given in the place of a run.
pub(in crate::session) struct Reply {
    pub printed: Printed,
    pub cwd: Text,
    /// In which it really ran.
    pub session: String,
}
