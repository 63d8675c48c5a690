//! Runs one program for a visitor, and records all that passes in either direction before it is passed on.

mod hook;
mod inbox;
pub mod lasting;
mod piped;
mod pump;
mod room;
mod scp;
mod scp_stream;
mod screen;
mod sftp;
mod tap;
mod terminal;
mod typed;

use std::sync::Arc;

use bytes::Bytes;

pub use inbox::Controls;
use inbox::Inbox;

use super::{Connection, Session};
use crate::wire::{Exit, Program, Raw, Stream, Terminal};

pub struct Request {
    pub program: Program,
    pub env: Vec<(Raw, Raw)>,
    pub terminal: Option<Terminal>,
}

/// The way back to the visitor.
pub trait Sink: Send + Sync + 'static {
    /// Waits while the visitor does not read.
    fn send(&self, stream: Stream, data: Bytes) -> impl Future<Output = ()> + Send;
    fn finish(&self, exit: Option<Exit>) -> impl Future<Output = ()> + Send;
}

/// Starts the program in the session's pod, claiming one if need be. Dropping the controls hangs it up.
pub fn start(session: &Arc<Session>, connection: &Arc<Connection>, request: Request, sink: impl Sink) -> Controls {
    let inbox = Arc::new(Inbox::new(session.clone()));
    session.touch();
    let room = room::Room::take(session, request.terminal.is_some());
    session.programs.spawn(pump::run(session.clone(), connection.clone(), room, request, inbox.clone(), sink));
    Controls::new(inbox)
}
