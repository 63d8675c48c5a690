//! A mail server that records logins, envelopes and messages, and delivers nothing.

mod dialogue;

use std::borrow::Cow;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use self::dialogue::{Dialogue, Envelope, Step};
use super::call::{Call, Io};
use crate::event::{Body, Mail, Reason, Text, Via, for_terminal};
use crate::recorder::content::{Arrival, Content};
use crate::wire::FIRST_BYTES;
use crate::{INLINE_BYTES, random_id};

/// A longer line is taken in pieces.
const LINE_LIMIT: u64 = 2048;
/// A line of a message counts for this many bytes beside its own, since short ones take as long to read.
const LINE_COST: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Opening {
    Greeting,
    /// After STARTTLS the client speaks first.
    Resumed,
}

pub(super) enum Ending {
    StartTls,
    /// With what was read and not used.
    Over(Vec<u8>),
}

struct Server<'a> {
    call: &'a Call,
    name: String,
    /// The first bytes of all that is no message.
    commands: Vec<u8>,
    message: Content,
    /// Lines of the message that are yet to be written.
    unwritten: Vec<u8>,
}

pub(super) async fn serve(client: impl Io, call: &Call, opening: Opening) -> Ending {
    let (name, message) = (for_terminal(call.host.as_bytes()), Content::new(call.recorder(), Via::Network));
    let mut server = Server { call, name, commands: Vec::new(), message, unwritten: Vec::new() };
    let (mut client, mut dialogue, mut line) = (BufReader::new(client), Dialogue::default(), Vec::new());
    if opening == Opening::Greeting {
        let _ = client.write_all(format!("220 {} ESMTP Postfix\r\n", server.name).as_bytes()).await;
    }
    let mut starts_tls = false;
    loop {
        // TLS that is closed without notice ends in an error, and what came before it still counts.
        let _ = (&mut client).take(LINE_LIMIT).read_until(b'\n', &mut line).await;
        if line.is_empty() {
            break;
        }
        let step = dialogue.hear(&line);
        let is_content = matches!(step, Step::Content(_));
        let is_in_bounds = if is_content { call.allowance.take_bytes(LINE_COST) } else { server.note_command(&line) };
        // What a client has sent behind STARTTLS would be lost, so the command is then refused.
        starts_tls =
            step == Step::StartTls && opening == Opening::Greeting && !call.is_tls && client.buffer().is_empty();
        let is_last = !is_in_bounds || starts_tls || step == Step::Quit;
        let abandoned = dialogue.take_abandoned().map(|envelope| server.mail(envelope, Arrival::BrokenOff));
        let Ok(reply) = abandoned.transpose().and_then(|_| server.reply(step, starts_tls)) else { break };
        if !reply.is_empty() {
            let _ = client.write_all(reply.as_bytes()).await;
            let _ = client.flush().await;
        }
        if is_last {
            break;
        }
        line.clear();
    }
    dialogue.finish().map(|envelope| server.mail(envelope, Arrival::BrokenOff));
    if !server.commands.is_empty() {
        let _ = call.sent("smtp", &server.commands);
    }
    if starts_tls { Ending::StartTls } else { Ending::Over(client.buffer().into()) }
}

impl Server<'_> {
    /// Says whether the session may send more.
    fn note_command(&mut self, line: &[u8]) -> bool {
        let room = FIRST_BYTES - self.commands.len();
        self.commands.extend(line.iter().take(room));
        if line.len() > room {
            self.call
                .allowance
                .refuse("past 4096 bytes of commands, only logins and mail are kept of an SMTP dialogue");
        }
        self.call.allowance.take_exchange()
    }

    /// Fails if the connection is to end.
    fn reply(&mut self, step: Step, starts_tls: bool) -> Result<Cow<'static, str>, Reason> {
        let (call, name) = (self.call, &self.name);
        Ok(match step {
            Step::Reply(reply) => reply.into(),
            Step::Hello { is_extended: false } => format!("250 {name}\r\n").into(),
            Step::Hello { is_extended: true } => {
                let tls = if call.is_tls { "" } else { "250-STARTTLS\r\n" };
                format!("250-{name}\r\n250-PIPELINING\r\n250-SIZE\r\n{tls}250-AUTH PLAIN LOGIN\r\n250 8BITMIME\r\n")
                    .into()
            }
            Step::Login { username, password } => {
                let (target, process) = (call.target(), call.process.clone());
                call.record(Body::MailLogin { username: username.into(), password: password.into(), target, process })?;
                "235 2.7.0 Authentication successful\r\n".into()
            }
            Step::TooManyRecipients => {
                call.allowance.refuse("a message had more than 100 recipients; further ones were refused");
                "452 4.5.3 Error: too many recipients\r\n".into()
            }
            Step::StartTls if starts_tls => "220 2.0.0 Ready to start TLS\r\n".into(),
            Step::StartTls => "454 4.7.0 TLS not available due to local problem\r\n".into(),
            Step::Content(piece) => {
                self.unwritten.extend(piece);
                if self.unwritten.len() > 8 * INLINE_BYTES {
                    self.message.append(&std::mem::take(&mut self.unwritten))?;
                }
                "".into()
            }
            Step::Delivered(envelope) => {
                self.mail(envelope, Arrival::Whole)?;
                format!("250 2.0.0 Ok: queued as {}\r\n", random_id(5).to_uppercase()).into()
            }
            Step::Quit => "221 2.0.0 Bye\r\n".into(),
        })
    }

    fn mail(&mut self, Envelope { from, to }: Envelope, arrival: Arrival) -> Result<(), Reason> {
        let (call, target) = (self.call, self.call.target());
        let mut message = std::mem::replace(&mut self.message, Content::new(call.recorder(), Via::Network));
        let _ = message.append(&std::mem::take(&mut self.unwritten));
        let capture = message.finish(format!("smtp://{}", target.lossy()).into(), arrival);
        let (from, to): (Text, Vec<Text>) = (from.into(), to.into_iter().map(Text::from).collect());
        let (from_base64, to_base64) = (from.exact(), Text::all_exact(&to));
        let sha256 = capture.as_ref().map(|it| it.sha256.clone());
        let mail = Mail { from, from_base64, to, to_base64, sha256, target, process: call.process.clone() };
        let recorded = call.record(Body::MailSent(mail.into()));
        call.captured(capture);
        recorded
    }
}
