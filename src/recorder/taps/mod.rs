//! Turns the bytes of each kind of channel into frames, transcript lines, commands and captures.

pub(crate) mod context;
pub(crate) mod hook;
pub(crate) mod piped;
pub(crate) mod scp;
pub(crate) mod scp_stream;
mod screen;
pub(crate) mod sftp;
pub(crate) mod sftp_stream;
pub(crate) mod tap;
pub(crate) mod terminal;
mod typed;
