//! russh's callbacks: each answers at once, and hands the work to the visit or its session.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use russh::keys::{Certificate, PublicKey};
use russh::server::{self, Auth, ChannelOpenHandle, Msg, PublicKeyOffer, Response, Session, VerifiedPublicKey};
use russh::{Channel, ChannelId, ChannelOpenFailure, ChannelWriteHalf, Error, Pty, Sig};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::forward::{self, Forward};
use super::sink::ChannelSink;
use super::visit::Visit;
use crate::event::{Body, Reason, Text};
use crate::internet::Route;
use crate::recorder::taps::context::ChannelContext;
use crate::session::channel::{Controls, Request, request};
use crate::wire::{Program, Raw, Size, Terminal};

/// The most channels open at once on one connection. OpenSSH allows 10 that run something.
const CHANNELS: usize = 32;
/// Linux takes no longer argument.
const COMMAND_LIMIT: usize = 128 * 1024 - 1;
/// The most variables for one channel, and the most that is kept of a name or value.
const VARIABLES: usize = 32;
const TEXT_LIMIT: usize = 1024;
/// Programs' channels count from 1 in the recording.
const NO_CHANNEL: u32 = 0;

pub(super) struct Handler {
    visit: Arc<Visit>,
    channels: HashMap<ChannelId, Slot>,
    forwards: TaskTracker,
}

enum Slot {
    Preparing(Box<Preparing>),
    Running(Controls),
}

struct Preparing {
    writer: ChannelWriteHalf<Msg>,
    env: Vec<(Raw, Raw)>,
    terminal: Option<Terminal>,
    input_ended: bool,
}

impl Handler {
    pub fn new(visit: Arc<Visit>) -> Self {
        Self { visit, channels: HashMap::new(), forwards: TaskTracker::new() }
    }

    fn has_room(&mut self) -> bool {
        // russh does not pass on a client's close of a channel that the server closed first.
        self.channels.retain(|_, slot| !matches!(slot, Slot::Running(controls) if controls.is_over()));
        self.channels.len() + self.forwards.len() < CHANNELS
            && self.visit.session().is_none_or(|session| session.has_room())
    }

    fn preparing(&mut self, id: ChannelId) -> Option<&mut Preparing> {
        if let Some(Slot::Preparing(preparing)) = self.channels.get_mut(&id) { Some(preparing) } else { None }
    }

    fn running(&self, id: ChannelId) -> Option<&Controls> {
        if let Some(Slot::Running(controls)) = self.channels.get(&id) { Some(controls) } else { None }
    }

    fn note(&self, kind: &str, name: &str, value: &str) {
        self.visit.connection.emit(Body::ChannelRequested { kind: kind.into(), name: clip(name), value: clip(value) });
    }

    /// Records input that is for no program. OpenSSH drops it too.
    fn stray(&self, data: &[u8]) {
        if let Some(session) = self.visit.session() {
            let context =
                ChannelContext::new(session.recorder.clone(), self.visit.connection.source.clone(), NO_CHANNEL);
            let _ = context.record_input(None, data);
        }
    }

    fn start(&mut self, id: ChannelId, program: Program, ssh: &mut Session) -> Result<(), Error> {
        let (slot, Some(session)) = (self.channels.remove(&id), self.visit.session()) else {
            return ssh.channel_failure(id);
        };
        let Some(Slot::Preparing(preparing)) = slot else {
            self.channels.extend(slot.map(|slot| (id, slot)));
            return ssh.channel_failure(id);
        };
        let Preparing { writer, mut env, terminal, input_ended } = *preparing;
        let origin = self.visit.connection.origin();
        let client = format!("{} {}", origin.src_ip, origin.src_port);
        env.push(("SSH_CLIENT".into(), format!("{client} {}", origin.dst_port).into()));
        env.push(("SSH_CONNECTION".into(), format!("{client} {} {}", origin.dst_ip, origin.dst_port).into()));
        let sink = ChannelSink { writer, handle: ssh.handle() };
        let controls = request::start(session, &self.visit.connection, Request { program, env, terminal }, sink);
        if input_ended {
            controls.end_input();
        }
        self.channels.insert(id, Slot::Running(controls));
        ssh.channel_success(id)
    }

    async fn forward(
        &mut self,
        (channel, reply): (Channel<Msg>, ChannelOpenHandle),
        kind: &'static str,
        target: String,
        originator: Option<String>,
    ) -> Result<(), Error> {
        let (connection, originator) = (self.visit.connection.clone(), originator.as_deref().map(clip));
        match self.visit.session().cloned().filter(|_| self.has_room()) {
            Some(session) => {
                reply.accept().await;
                session.touch();
                let listening = forward::listen(connection, channel, kind, target, originator);
                session.tasks.spawn(self.forwards.track_future(listening));
            }
            None => {
                connection.emit(forward::requested(kind, &target, &[], originator));
                reply.reject(ChannelOpenFailure::ConnectFailed).await;
            }
        }
        Ok(())
    }

    /// Records a request to listen for the visitor, and lets it seem granted.
    fn pretend(&self, kind: &str, target: &str) -> Result<bool, Error> {
        self.visit.connection.emit(forward::requested(kind, target, &[], None));
        Ok(true)
    }
}

fn clip(text: &str) -> String {
    Text::clipped(text.as_bytes(), TEXT_LIMIT).lossy().into_owned()
}

/// A terminal's size has 16 bits.
fn size(columns: u32, rows: u32) -> Size {
    Size { columns: columns.try_into().unwrap_or(u16::MAX), rows: rows.try_into().unwrap_or(u16::MAX) }
}

fn answer(ssh: &mut Session, id: ChannelId, granted: bool) -> Result<(), Error> {
    if granted { ssh.channel_success(id) } else { ssh.channel_failure(id) }
}

impl server::Handler for Handler {
    type Error = Error;

    async fn auth_none(&mut self, _: &str) -> Result<Auth, Error> {
        Ok(self.visit.refusal())
    }

    async fn auth_password(&mut self, user: &str, password: &str) -> Result<Auth, Error> {
        Ok(self.visit.try_password("password", user, password.as_bytes()).await)
    }

    async fn auth_keyboard_interactive<'a>(
        &'a mut self,
        user: &str,
        _: &str,
        response: Option<Response<'a>>,
    ) -> Result<Auth, Error> {
        let Some(password) = response.map(|mut answers| answers.next().unwrap_or_default()) else {
            let prompts = Cow::Borrowed(&[(Cow::Borrowed("Password: "), false)][..]);
            return Ok(Auth::Partial { name: "".into(), instructions: "".into(), prompts });
        };
        Ok(self.visit.try_password("keyboard-interactive", user, &password).await)
    }

    async fn auth_publickey_offered(&mut self, user: &str, offer: PublicKeyOffer<'_>) -> Result<Auth, Error> {
        Ok(self.visit.offer_key(user, offer.public_key))
    }

    async fn auth_publickey(&mut self, user: &str, key: VerifiedPublicKey<'_>) -> Result<Auth, Error> {
        Ok(self.visit.try_key(user, key.public_key))
    }

    async fn auth_openssh_certificate(&mut self, user: &str, certificate: &Certificate) -> Result<Auth, Error> {
        Ok(self.visit.try_key(user, &PublicKey::from(certificate.public_key().clone())))
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Error> {
        if !self.has_room() {
            self.note("session", "refused", Reason::Limit.as_str());
            reply.reject(ChannelOpenFailure::ConnectFailed).await;
            return Ok(());
        }
        // Everything arrives through the callbacks; a reading half that was kept and not read would stall russh.
        let (_, writer) = channel.split();
        let preparing = Preparing { writer, env: Vec::new(), terminal: None, input_ended: false };
        self.channels.insert(preparing.writer.id(), Slot::Preparing(Box::new(preparing)));
        reply.accept().await;
        Ok(())
    }

    async fn channel_close(&mut self, id: ChannelId, _: &mut Session) -> Result<(), Error> {
        self.channels.remove(&id);
        Ok(())
    }

    async fn channel_eof(&mut self, id: ChannelId, _: &mut Session) -> Result<(), Error> {
        match self.channels.get_mut(&id) {
            Some(Slot::Preparing(preparing)) => preparing.input_ended = true,
            Some(Slot::Running(controls)) => controls.end_input(),
            None => {}
        }
        Ok(())
    }

    async fn data(&mut self, id: ChannelId, data: &[u8], _: &mut Session) -> Result<(), Error> {
        match self.channels.get(&id) {
            Some(Slot::Running(controls)) => controls.input(data).await,
            Some(Slot::Preparing(_)) => self.stray(data),
            // A forwarding channel has its own reader.
            None => {}
        }
        Ok(())
    }

    async fn extended_data(&mut self, _: ChannelId, _: u32, data: &[u8], _: &mut Session) -> Result<(), Error> {
        self.stray(data);
        Ok(())
    }

    async fn pty_request(
        &mut self,
        id: ChannelId,
        term: &str,
        columns: u32,
        rows: u32,
        _: u32,
        _: u32,
        modes: &[(Pty, u32)],
        ssh: &mut Session,
    ) -> Result<(), Error> {
        let modes = modes.iter().map(|(mode, value)| (*mode as u8, *value)).filter(|(mode, _)| *mode != 0).collect();
        let terminal = Terminal { term: clip(term), size: size(columns, rows), modes };
        let granted = self.preparing(id).map(|preparing| preparing.terminal = Some(terminal)).is_some();
        answer(ssh, id, granted)
    }

    async fn window_change_request(
        &mut self,
        id: ChannelId,
        columns: u32,
        rows: u32,
        _: u32,
        _: u32,
        ssh: &mut Session,
    ) -> Result<(), Error> {
        match self.channels.get_mut(&id) {
            Some(Slot::Running(controls)) => controls.resize(size(columns, rows)),
            Some(Slot::Preparing(preparing)) => {
                preparing.terminal.iter_mut().for_each(|terminal| terminal.size = size(columns, rows));
            }
            None => {}
        }
        ssh.channel_success(id)
    }

    /// Debian's server takes the locale's variables and no others.
    async fn env_request(&mut self, id: ChannelId, name: &str, value: &str, ssh: &mut Session) -> Result<(), Error> {
        self.note("env", name, value);
        let allowed =
            (name == "LANG" || name.starts_with("LC_")) && !name.contains(['=', '\0']) && !value.contains('\0');
        let preparing = self.preparing(id).filter(|preparing| allowed && preparing.env.len() < VARIABLES);
        let granted = preparing.map(|preparing| preparing.env.push((clip(name).into(), clip(value).into()))).is_some();
        answer(ssh, id, granted)
    }

    async fn shell_request(&mut self, id: ChannelId, ssh: &mut Session) -> Result<(), Error> {
        self.start(id, Program::Login, ssh)
    }

    async fn exec_request(&mut self, id: ChannelId, command: &[u8], ssh: &mut Session) -> Result<(), Error> {
        if command.len() <= COMMAND_LIMIT {
            return self.start(id, Program::Command(Bytes::copy_from_slice(command)), ssh);
        }
        if let Some(session) = self.visit.session() {
            session.recorder.receive(&self.visit.connection.source, command.into()).refuse(Reason::Limit);
        }
        ssh.channel_failure(id)
    }

    async fn subsystem_request(&mut self, id: ChannelId, name: &str, ssh: &mut Session) -> Result<(), Error> {
        self.note("subsystem", name, "");
        if name == "sftp" { self.start(id, Program::Sftp, ssh) } else { ssh.channel_failure(id) }
    }

    async fn signal(&mut self, id: ChannelId, signal: Sig, ssh: &mut Session) -> Result<(), Error> {
        let name = if let Sig::Custom(name) = signal { clip(&name) } else { format!("{signal:?}") };
        self.note("signal", &name, "");
        answer(ssh, id, self.running(id).map(|controls| controls.signal(name)).is_some())
    }

    async fn channel_open_direct_tcpip(
        &mut self,
        channel: Channel<Msg>,
        host: &str,
        port: u32,
        originator: &str,
        originator_port: u32,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Error> {
        let originator = Some(forward::address(originator, originator_port));
        let (target, connection) = (forward::address(host, port), self.visit.connection.clone());
        let Some((uplink, session)) = self.visit.session().and_then(|it| Some((it.uplink()?, it.clone()))) else {
            return self.forward((channel, reply), "direct-tcpip", target, originator).await;
        };
        connection.emit(forward::requested("direct-tcpip", &target, &[], originator.as_deref().map(clip)));
        let admit =
            |port| Some((uplink.admit(Route::Forwarded(connection.source.clone()), host.as_bytes(), port)?, port));
        let Some((admitted, port)) =
            u16::try_from(port).ok().filter(|_| session.recorder.end.is_attended()).and_then(admit)
        else {
            reply.reject(ChannelOpenFailure::ConnectFailed).await;
            return Ok(());
        };
        session.touch();
        let (span, forward) = (session.span.clone(), Forward { session, connection, admitted, channel, reply });
        let leading = match forward::in_the_box(host) {
            Some(address) => forward.into_box(address, port).boxed(),
            None => forward.into_internet().boxed(),
        };
        tokio::spawn(leading.instrument(span));
        Ok(())
    }

    async fn channel_open_direct_streamlocal(
        &mut self,
        channel: Channel<Msg>,
        path: &str,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Error> {
        self.forward((channel, reply), "direct-streamlocal", path.into(), None).await
    }

    async fn tcpip_forward(&mut self, host: &str, port: &mut u32, _: &mut Session) -> Result<bool, Error> {
        let target = forward::address(host, *port);
        if *port == 0 {
            *port = rand::random_range(32768..61000);
        }
        self.pretend("remote", &target)
    }

    async fn cancel_tcpip_forward(&mut self, _: &str, _: u32, _: &mut Session) -> Result<bool, Error> {
        Ok(true)
    }

    async fn streamlocal_forward(&mut self, path: &str, _: &mut Session) -> Result<bool, Error> {
        self.pretend("remote-streamlocal", path)
    }

    async fn agent_request(&mut self, _: ChannelId, _: &mut Session) -> Result<bool, Error> {
        self.pretend("agent", "")
    }

    /// Refused, as on a server that lacks `xauth`.
    async fn x11_request(
        &mut self,
        id: ChannelId,
        _: bool,
        protocol: &str,
        _: &str,
        screen: u32,
        ssh: &mut Session,
    ) -> Result<(), Error> {
        self.visit.connection.emit(forward::requested("x11", &format!(":{screen}"), protocol.as_bytes(), None));
        ssh.channel_failure(id)
    }
}
