//! A mail server's side of SMTP, line by line. It accepts every login, sender and recipient.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

pub const RECIPIENTS: usize = 100;
const OK: &str = "250 2.0.0 Ok\r\n";
const ASK_USERNAME: &str = "334 VXNlcm5hbWU6\r\n";
const ASK_PASSWORD: &str = "334 UGFzc3dvcmQ6\r\n";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Envelope {
    pub from: Vec<u8>,
    pub to: Vec<Vec<u8>>,
}

/// What a line comes to.
#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    Reply(&'static str),
    Hello {
        is_extended: bool,
    },
    Login {
        username: Vec<u8>,
        password: Vec<u8>,
    },
    TooManyRecipients,
    StartTls,
    /// A piece of the message.
    Content(&'a [u8]),
    /// The message is complete.
    Delivered(Envelope),
    Quit,
}

#[derive(Default)]
pub struct Dialogue {
    expected: Expected,
    envelope: Option<Envelope>,
    abandoned: Option<Envelope>,
}

#[derive(Default)]
enum Expected {
    #[default]
    Command,
    Plain,
    Username,
    Password(Vec<u8>),
    Content {
        is_mid_line: bool,
    },
}

impl Dialogue {
    /// Takes a line with its ending, or a piece of one that is too long.
    pub fn hear<'a>(&mut self, line: &'a [u8]) -> Step<'a> {
        match std::mem::take(&mut self.expected) {
            Expected::Command => self.command(line.trim_ascii()),
            Expected::Plain => plain(line),
            Expected::Username => self.expect(Expected::Password(decoded(line)), ASK_PASSWORD),
            Expected::Password(username) => Step::Login { username, password: decoded(line) },
            Expected::Content { is_mid_line: false } if matches!(line, b".\r\n" | b".\n") => {
                Step::Delivered(self.envelope.take().unwrap_or_default())
            }
            Expected::Content { is_mid_line } => {
                self.expected = Expected::Content { is_mid_line: !line.ends_with(b"\n") };
                Step::Content(line.strip_prefix(b".").filter(|_| !is_mid_line).unwrap_or(line))
            }
        }
    }

    /// An envelope that the last line has given up.
    pub fn take_abandoned(&mut self) -> Option<Envelope> {
        self.abandoned.take()
    }

    /// The envelope that is still open.
    pub fn finish(self) -> Option<Envelope> {
        self.envelope
    }

    fn command(&mut self, line: &[u8]) -> Step<'static> {
        let (verb, rest) = first_word(line);
        match (&*verb.to_ascii_uppercase(), &mut self.envelope) {
            (verb @ (b"EHLO" | b"HELO"), _) => {
                self.abandoned = self.envelope.take();
                Step::Hello { is_extended: verb == b"EHLO" }
            }
            (b"AUTH", _) => self.authenticate(rest),
            (b"MAIL", envelope) => {
                self.abandoned = envelope.replace(Envelope { from: address(rest), to: Vec::new() });
                Step::Reply("250 2.1.0 Ok\r\n")
            }
            (b"RCPT" | b"DATA", None) => Step::Reply("503 5.5.1 Error: need MAIL command\r\n"),
            (b"RCPT", Some(envelope)) if envelope.to.len() == RECIPIENTS => Step::TooManyRecipients,
            (b"RCPT", Some(envelope)) => {
                envelope.to.push(address(rest));
                Step::Reply("250 2.1.5 Ok\r\n")
            }
            (b"DATA", Some(_)) => {
                self.expect(Expected::Content { is_mid_line: false }, "354 End data with <CR><LF>.<CR><LF>\r\n")
            }
            (b"RSET", envelope) => {
                self.abandoned = envelope.take();
                Step::Reply(OK)
            }
            (b"NOOP", _) => Step::Reply(OK),
            (b"VRFY", _) => Step::Reply("252 2.0.0 Ok\r\n"),
            (b"STARTTLS", _) => Step::StartTls,
            (b"QUIT", _) => Step::Quit,
            _ => Step::Reply("502 5.5.2 Error: command not recognized\r\n"),
        }
    }

    fn authenticate(&mut self, words: &[u8]) -> Step<'static> {
        let (mechanism, first) = first_word(words);
        match (&*mechanism.to_ascii_uppercase(), first) {
            (b"PLAIN", b"") => self.expect(Expected::Plain, "334 \r\n"),
            (b"PLAIN", _) => plain(first),
            (b"LOGIN", b"") => self.expect(Expected::Username, ASK_USERNAME),
            (b"LOGIN", _) => self.expect(Expected::Password(decoded(first)), ASK_PASSWORD),
            _ => Step::Reply("535 5.7.8 Error: authentication failed: Invalid authentication mechanism\r\n"),
        }
    }

    fn expect(&mut self, next: Expected, reply: &'static str) -> Step<'static> {
        self.expected = next;
        Step::Reply(reply)
    }
}

fn first_word(line: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
    (word, rest.trim_ascii())
}

/// What is no Base64 is kept as it came.
fn decoded(line: &[u8]) -> Vec<u8> {
    BASE64_STANDARD.decode(line.trim_ascii()).unwrap_or_else(|_| line.trim_ascii().into())
}

fn plain(line: &[u8]) -> Step<'static> {
    let all = decoded(line);
    let mut fields = all.rsplitn(3, |byte| *byte == 0).map(<[u8]>::to_vec);
    let password = fields.next().unwrap_or_default();
    Step::Login { username: fields.next().unwrap_or_default(), password }
}

/// From `FROM:<a@b> SIZE=1` or `to: a@b`.
fn address(words: &[u8]) -> Vec<u8> {
    let path = words.splitn(2, |byte| *byte == b':').last().unwrap_or_default().trim_ascii();
    match path.strip_prefix(b"<") {
        Some(bracketed) => bracketed.split(|byte| *byte == b'>').next().unwrap_or_default().into(),
        None => first_word(path).0.into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn last(lines: &[&'static str]) -> Step<'static> {
        let mut dialogue = Dialogue::default();
        lines.iter().map(|line| dialogue.hear(line.as_bytes())).fold(Step::Quit, |_, step| step)
    }

    #[test]
    fn a_login_is_read_in_each_form() {
        let forms: [&[_]; 4] = [
            &["AUTH PLAIN AHUAcA=="],
            &["auth plain", "AHUAcA==\r\n"],
            &["AUTH LOGIN dQ==", "cA=="],
            &["AUTH LOGIN", "dQ==", "cA=="],
        ];
        for lines in forms {
            assert_eq!(last(lines), Step::Login { username: "u".into(), password: "p".into() }, "{lines:?}");
        }
    }

    #[test]
    fn an_envelope_is_read_with_brackets_or_without() {
        let lines = ["MAIL FROM:<a@b.test> SIZE=9\r\n", "rcpt to: c@d.test\n", "RCPT TO:<>", "DATA\r\n", ".\r\n"];
        let envelope = Envelope { from: "a@b.test".into(), to: vec!["c@d.test".into(), "".into()] };
        assert_eq!(last(&lines), Step::Delivered(envelope));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_message_comes_out_as_it_went_in_wherever_its_lines_are_cut(message in "([.a]{0,9}\r\n){0,6}", most in 3usize..9) {
            let (mut dialogue, mut seen) = (Dialogue::default(), Vec::new());
            let _ = (dialogue.hear(b"MAIL FROM:<>"), dialogue.hear(b"DATA"));
            for line in message.split_inclusive('\n') {
                let stuffed = if line.starts_with('.') { format!(".{line}") } else { line.into() };
                for piece in stuffed.as_bytes().chunks(most) {
                    let Step::Content(content) = dialogue.hear(piece) else { panic!("{piece:?}") };
                    seen.extend_from_slice(content);
                }
            }
            prop_assert_eq!(seen, message.as_bytes());
            prop_assert!(matches!(dialogue.hear(b".\r\n"), Step::Delivered(_)));
        }
    }
}
