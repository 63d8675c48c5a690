//! The simulated internet's own parsers. HTTP's framing is hyper's, and TLS is rustls's.

#[allow(dead_code)]
#[path = "../../src/internet/smtp/dialogue.rs"]
mod dialogue;
#[path = "../../src/internet/sniff.rs"]
mod sniff;
#[path = "../../src/internet/http/url.rs"]
mod url;

use self::dialogue::{Dialogue, RECIPIENTS, Step};

/// Nothing that comes out is larger than the lines that it came from, and a message's lines lose one dot at most.
pub fn smtp(input: &[u8]) {
    let mut dialogue = Dialogue::default();
    for line in input.split_inclusive(|byte| *byte == b'\n').flat_map(|line| line.chunks(64)) {
        match dialogue.hear(line) {
            Step::Content(piece) => assert!(line.ends_with(piece) && line.len() - piece.len() <= 1),
            Step::Login { username, password } => assert!(username.len() <= 64 && password.len() <= line.len()),
            Step::Delivered(envelope) => assert!(envelope.to.len() <= RECIPIENTS && envelope.from.len() <= 64),
            _ => {}
        }
    }
}

/// Further bytes never change which protocol it is, and a URL is one word with a scheme, a host and a path.
pub fn http(input: &[u8]) {
    let half = sniff::sniff(&input[..input.len() / 2]);
    assert!(half.is_none() || half == sniff::sniff(input));
    let mut words = input.split(|byte| *byte == b' ').skip(1);
    let (Some(Ok(target)), header, host) = (words.next().map(hyper::Uri::try_from), words.next(), words.next()) else {
        return;
    };
    let host = String::from_utf8_lossy(host.unwrap_or(b"a"));
    let meant = url::meant(&target, header, url::Dialled { host: &host, port: input.len() as u16, is_tls: false });
    let (authority, _) = meant.split_once("://").unwrap().1.split_once('/').unwrap();
    assert!(!authority.contains(['@', '?', '#']) && !meant.contains([' ', '\r', '\n']), "{meant}");
}
