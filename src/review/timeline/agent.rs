//! What an MCP visitor's requests say about them: their user agents, and the credentials that they offered.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde::Serialize;

use super::item::Item;
use crate::event::{Body, Text, for_terminal};

const MOST: usize = 16;
const VALUE_BYTES: usize = 2048;
/// A header with one of these in its name is taken for a credential.
const SECRET_WORDS: [&str; 9] = ["auth", "cookie", "credential", "jwt", "key", "pass", "secret", "signature", "token"];

/// Each text is there once, and is safe on a terminal.
#[derive(Debug, Default, Serialize)]
pub struct Agent {
    pub user_agents: Vec<String>,
    /// A header as `name: value`, and a parameter of the query as `?name=value`.
    pub credentials: Vec<String>,
    /// There were more.
    pub clipped: bool,
}

impl Agent {
    pub(super) fn of(items: &[Item]) -> Self {
        let mut agent = Self::default();
        for item in items {
            if let Body::McpRequest(request) = &item.event.body {
                request.headers.bytes().split(|byte| *byte == b'\n').for_each(|line| agent.read_header(line));
                agent.read_query(request.path.split_once('?').unwrap_or_default().1);
            }
        }
        agent
    }

    fn read_header(&mut self, line: &[u8]) {
        let mut parts = line.splitn(2, |byte| *byte == b':');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default()).to_ascii_lowercase();
        let value = parts.next().unwrap_or_default().trim_ascii();
        if name == "user-agent" {
            self.clipped |= !add(&mut self.user_agents, value);
        } else if SECRET_WORDS.iter().any(|word| name.contains(word)) {
            let basic = value.split_at_checked(6).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"basic "));
            let login = basic.and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded).ok());
            let login = login.map(|login| [&b" ("[..], &login, b")"].concat()).unwrap_or_default();
            self.clipped |= !add(&mut self.credentials, &[line, &login].concat());
        }
    }

    /// The protocol puts only its session's id there, so anything else may be a token, whatever its name.
    fn read_query(&mut self, query: &str) {
        let is_ours = |pair: &str| matches!(pair.split_once('='), Some(("sessionId" | "session_id", _)));
        for pair in query.split('&').filter(|pair| !pair.is_empty() && !is_ours(pair)) {
            let text: Vec<u8> = [b'?'].into_iter().chain(percent_decode_str(pair)).collect();
            self.clipped |= !add(&mut self.credentials, &text);
        }
    }
}

/// Returns whether the list has it now.
fn add(list: &mut Vec<String>, value: &[u8]) -> bool {
    let text =
        for_terminal(Text::clipped(value, VALUE_BYTES).bytes()) + if value.len() > VALUE_BYTES { "…" } else { "" };
    let is_new = !list.contains(&text);
    let fits = !is_new || list.len() < MOST;
    list.extend((is_new && fits).then_some(text));
    fits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_decoded_listed_once_and_bounded() {
        let mut agent = Agent::default();
        for line in ["authorization: Basic bWU6cHc=", "accept: */*", "x-api-key: \x1b", "x-api-key: \x1b"] {
            agent.read_header(line.as_bytes());
        }
        agent.read_query("sessionId=1&t=a%20b");
        assert_eq!(agent.credentials, ["authorization: Basic bWU6cHc= (me:pw)", "x-api-key: \\x1b", "?t=a b"]);
        (0..100).for_each(|number| agent.read_query(&format!("{number}={}", "x".repeat(10_000))));
        assert!(agent.clipped && agent.credentials.concat().len() < MOST * VALUE_BYTES);
    }
}
