//! The released items of `skep::session`.

use std::collections::HashMap;
use std::fmt::{Debug, Display};
use std::io::{self, Cursor};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use skep::session::channel::{self, lasting};
use skep::session::{
    self, Admitted, Attachment, Backlog, Command, Connection, Hub, Identity, Keep, Link, LinkError, Outcome, Pod,
    Process, Sandbox, Sandboxes, Session, Shell, Socket, Witnessed,
};
use skep::{api, event, evidence, metrics, wire};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, Join};
use tokio::net::TcpListener;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::send;

structs! {
    Outcome { exit: Option<wire::Exit>, timed_out: bool };
    Hub {
        config: Arc<api::ListenerConfig>, store: Arc<evidence::store::Store>,
        metrics: Arc<metrics::listener::ListenerMetrics>, stopping: CancellationToken, tasks: TaskTracker,
    } and ..;
    Session { programs: TaskTracker } and ..;
    Shell { link: Link, host: wire::Host, home: event::Text };
    Admitted { planted_by: Option<String> };
    Attachment { link: Link, witnessed: mpsc::Receiver<Witnessed> };
    Identity { name: String, image: String, image_digest: Option<String> };
    Sandbox { pod: Box<dyn Pod>, attachment: Attachment, host: wire::Host };
    channel::Request { program: wire::Program, env: Vec<(wire::Raw, wire::Raw)>, terminal: Option<wire::Terminal> };
    lasting::Output { text: String, truncated: bool };
    lasting::Call { connection: Arc<Connection>, text: String, timeout: Duration, cancelled: CancellationToken };
    lasting::Reply { output: lasting::Output, end: lasting::End };
}

enums! {
    Keep { WhileConnected, UntilIdle }
    LinkError { Ended, Silent, Io(io::Error), Frame(wire::FrameError), Protocol(&'static str), Failed(String) }
    Witnessed { Content(Bytes), Observed { seq: u64, micros: i64, observation: wire::Observation } }
    lasting::End {
        Exited(u8), AwaitsInput,
        TimedOut { with_shell: bool },
        Cancelled, ShellExited, Refused, SessionEnded,
    }
}

implements! {
    Command;
    Outcome: Clone, Debug, Default;
    Backlog: Clone, Default;
    Connection;
    Hub: evidence::retention::Owner;
    Keep: Clone, Copy, PartialEq;
    Session;
    Shell: Clone;
    Link: Clone;
    LinkError: Debug, Display, From<io::Error>, From<wire::FrameError>, std::error::Error;
    Witnessed;
    Admitted: Debug, PartialEq;
    Process;
    Attachment;
    Identity;
    Sandbox;
    channel::Controls;
    channel::Request;
    lasting::Output: Debug, Default, PartialEq;
    lasting::Call;
    lasting::Reply: From<lasting::End>;
    lasting::End: Clone, Copy, Debug, PartialEq;
    lasting::LastingShell: Clone;
}

signatures! {
    Command::id: fn(&Command) -> u64;
    Command::count: fn(&mut Command, wire::Stream, usize);
    Command::output: fn(&mut Command, wire::Stream, &[u8]) -> Result<(), event::Reason>;
    Command::input: fn(&mut Command, &[u8]) -> Result<(), event::Reason>;
    Command::finish: fn(Command, &Outcome);
    Connection::on_behalf_of: fn(&Connection, IpAddr) -> Option<Arc<Connection>>;
    Connection::hub: fn(&Connection) -> &Arc<Hub>;
    Connection::origin: fn(&Connection) -> &event::Origin;
    Connection::opened: fn(&Connection) -> tokio::time::Instant;
    Connection::is_ignored: fn(&Connection) -> bool;
    Connection::is_relay: fn(&Connection) -> bool;
    Connection::is_refused: fn(&Connection) -> bool;
    Connection::is_in: fn(&Connection, &Arc<Session>) -> bool;
    Connection::turn_to: fn(&Connection, Option<&Backlog>);
    Connection::emit: fn(&Connection, event::Body);
    Connection::close: fn(&Connection, event::Reason, Option<String>);
    Hub::new: fn(
        Arc<api::ListenerConfig>, evidence::store::Store, Arc<metrics::listener::ListenerMetrics>, Arc<dyn Sandboxes>,
    ) -> Arc<Hub>;
    Hub::publish: fn(&Hub, &event::Event);
    Hub::end_sessions: fn(&Hub, event::Reason);
    Hub::warnings: fn(&Hub) -> Vec<api::Warning>;
    Hub::rejoin: fn(&Hub, &Connection, &str) -> Option<Arc<Session>>;
    Hub::reserve: fn(&Arc<Hub>, &Connection, &str, Keep) -> Result<Arc<Session>, event::Reason>;
    Session::command:
        fn(&Arc<Session>, &Connection, wire::Channel, event::Text, event::Text, bool) -> Result<Command, event::Reason>;
    Session::begin: fn(&Arc<Session>, &Connection);
    Session::enter: fn(&Session, &Connection) -> bool;
    Session::id: fn(&Session) -> &str;
    Session::hub: fn(&Session) -> &Arc<Hub>;
    Session::next_channel: fn(&Session) -> wire::Channel;
    Session::touch: fn(&Session);
    Session::end: fn(&Session, event::Reason);
    Session::is_ending: fn(&Session) -> bool;
    Session::refused: fn(&Session, &Connection, event::Reason, Option<&[u8]>);
    Session::frame: fn(&Session, wire::Channel, Option<u64>, evidence::format::FrameKind) -> Result<(), event::Reason>;
    Link::send: fn(&Link, wire::Order);
    Link::lost: fn(&Link) -> &CancellationToken;
    Link::failure: fn(&Link) -> String;
    Link::spawn: fn(&Link, wire::Spawn) -> Process;
    Process::take_output: fn(&mut Process) -> Option<(wire::Stream, Bytes)>;
    Process::room: fn(&Process) -> usize;
    Process::write: fn(&Process, Bytes);
    Process::exit: fn(&Process) -> Option<wire::Exit>;
    Process::is_over: fn(&Process) -> bool;
    Process::killed: fn(&Process) -> Option<bool>;
    session::recover: fn(&Arc<Hub>, event::Reason, HashMap<String, Box<dyn Pod>>) -> io::Result<()>;
    channel::Controls::is_over: fn(&channel::Controls) -> bool;
    channel::Controls::end_input: fn(&channel::Controls);
    channel::Controls::resize: fn(&channel::Controls, wire::Size);
    channel::Controls::signal: fn(&channel::Controls, String);
    lasting::Output::truncate: fn(&mut lasting::Output, usize);
    lasting::LastingShell::new: fn(&Arc<Session>) -> lasting::LastingShell;
}

async_signatures! {
    Connection::dismissed: fn(this: &Connection) -> event::Reason;
    Hub::stop: fn(this: &Hub);
    Session::ended: fn(this: &Session) -> event::Reason;
    Session::shell: fn(this: &Arc<Session>) -> Result<Shell, event::Reason>;
    Link::prepare: fn(this: &Link, setup: wire::Setup) -> Option<wire::Host>;
    Link::probe: fn(this: &Link, targets: Vec<wire::Target>, patience: Duration) -> Option<Vec<u16>>;
    Link::ask: fn(this: &Link, question: wire::Question) -> Option<wire::Answer>;
    Process::changed: fn(this: &Process);
    channel::Controls::input: fn(this: &channel::Controls, data: &[u8]);
}

async fn accept<F: Future<Output = ()> + Send + 'static>(
    hub: Arc<Hub>,
    listener: TcpListener,
    protocol: event::Protocol,
    serve: impl Fn(Arc<Connection>, Socket) -> F + Clone + Send + 'static,
) {
    session::accept::<F>(hub, listener, protocol, serve).await
}

async fn link_open(
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
    acked: u64,
) -> Result<(Attachment, Option<String>), LinkError> {
    send(Link::open(input, output, acked)).await
}

fn start(
    session: &Arc<Session>,
    connection: &Arc<Connection>,
    request: channel::Request,
    sink: impl channel::Sink,
) -> channel::Controls {
    channel::start(session, connection, request, sink)
}

fn lasting_shell_call(
    this: &lasting::LastingShell,
    call: lasting::Call,
) -> impl Future<Output = lasting::Reply> + Send + use<> {
    lasting::LastingShell::call(this, call)
}

/// The future of `accept` can be spawned if `serve` is also `Sync`.
fn accept_is_send(hub: Arc<Hub>, listener: TcpListener, protocol: event::Protocol) -> impl Future<Output = ()> + Send {
    session::accept(hub, listener, protocol, |_, _| async {})
}

/// The alias holds tokio's `Chain`, which has no public name.
fn socket(read_ahead: Cursor<Vec<u8>>, reader: OwnedReadHalf, writer: OwnedWriteHalf) -> Socket {
    let socket: Join<_, OwnedWriteHalf> = tokio::io::join(read_ahead.chain(reader), writer);
    socket
}

/// The type of `hub.logins` has no public name.
async fn hub_logins(hub: &Hub, address: IpAddr, text: &str, password: &[u8]) {
    fn shared(_: &(impl Send + Sync + Unpin)) {}
    shared(&hub.logins);
    has_type!(send(hub.logins.password(address, text, password)).await, Option<Admitted>);
    has_type!(hub.logins.key(text, text), Option<Admitted>);
    has_type!(hub.logins.save(), io::Result<()>);
}

/// Neither the type of `hub.alerts` nor its error has a public name.
async fn hub_alerts(hub: &Hub) -> Result<(), impl std::error::Error + From<io::Error> + Send + Sync + Unpin + use<>> {
    fn shared(_: &(impl Send + Sync + Unpin)) {}
    shared(&hub.alerts);
    has_type!(send(hub.alerts.deliver()).await, ());
    has_type!(send(hub.alerts.drained()).await, ());
    send(hub.alerts.test()).await
}

/// Implements each trait with only the released methods.
struct Dummy;

impl Sandboxes for Dummy {
    fn claim(&self) -> BoxFuture<'_, Result<Sandbox, event::Reason>> {
        unimplemented!()
    }
}

impl Pod for Dummy {
    fn identity(&self) -> Identity {
        unimplemented!()
    }
    fn revoked(&self) -> CancellationToken {
        unimplemented!()
    }
    fn vacate(&self) {}
    fn reattach(&self, _: u64) -> BoxFuture<'_, Option<Attachment>> {
        unimplemented!()
    }
    fn cause_of_death(&self) -> BoxFuture<'_, Option<event::Reason>> {
        unimplemented!()
    }
}

impl channel::Sink for Dummy {
    async fn send(&self, _: wire::Stream, _: Bytes) {}
    async fn finish(&self, _: Option<wire::Exit>) {}
}

implements! {
    Box<dyn Sandboxes>;
    Box<dyn Pod>;
}

async fn sink(
    this: impl channel::Sink,
    stream: wire::Stream,
    data: Bytes,
    exit: Option<wire::Exit>,
) -> impl Send + Sync + 'static {
    has_type!(send(this.send(stream, data)).await, ());
    has_type!(send(this.finish(exit)).await, ());
    this
}
