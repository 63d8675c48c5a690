//! What a visitor asks to run, and the tap that records that kind of program.

use std::sync::Arc;

use super::inbox::Controls;
use super::pump::{self, Activity, Job, Sink};
use crate::ingress::connection::Connection;
use crate::recorder::taps::hook::Hook;
use crate::recorder::taps::piped::Piped;
use crate::recorder::taps::scp::Scp;
use crate::recorder::taps::scp_stream;
use crate::recorder::taps::sftp::Sftp;
use crate::recorder::taps::tap::Tap;
use crate::recorder::taps::terminal::TerminalTap;
use crate::session::lifecycle::Session;
use crate::wire::{Program, Raw, Spawn, Terminal};

/// Stands for the command where a shell without a terminal reads its commands from the input.
const LOGIN_SHELL: &str = "-sh";

pub struct Request {
    pub program: Program,
    pub env: Vec<(Raw, Raw)>,
    pub terminal: Option<Terminal>,
}

/// Starts the program in the session's pod, claiming one if need be. Dropping the controls hangs it up.
pub(crate) fn start(session: &Arc<Session>, connection: &Connection, request: Request, sink: impl Sink) -> Controls {
    let Request { program, mut env, terminal } = request;
    let (context, hook, is_login) = (session.new_channel(connection), Hook::new(), program == Program::Login);
    let preamble = is_login.then(|| hook.preamble());
    if is_login {
        env.extend(Hook::environment(terminal.is_some()));
    }
    let (text, transfer) = match &program {
        Program::Login => (terminal.is_none().then(|| LOGIN_SHELL.into()), None),
        Program::Command(command) => (Some(command.clone().into()), scp_stream::invocation(command)),
        Program::Sftp => (None, None),
    };
    let (command, own) = (text.map(|text| context.receive(text)), context.clone());
    let tap: Box<dyn Tap> = match (&terminal, command, transfer) {
        (Some(terminal), command, _) => Box::new(TerminalTap::new(own, hook, terminal.size, command)),
        (None, Some(command), Some(transfer)) => Box::new(Scp::new(Piped::new(own, command), transfer)),
        (None, Some(command), None) => Box::new(Piped::new(own, command)),
        (None, None, _) => Box::new(Sftp::new(own)),
    };
    let spawn = Spawn { channel: context.channel, program, env, terminal, preamble };
    session.touch();
    pump::start(session, Job { context, spawn, tap, shows_motd: is_login, activity: Activity::Traffic }, sink)
}
