//! An alert's JSON, and its line for a chat, in which a visitor's text can neither mention nor link.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::api::ListenerConfig;
use crate::event::{Body, Event, Finished, Text, capped_line, for_terminal};

/// The most characters of a visitor's text in the line.
const QUOTE_LIMIT: usize = 200;

/// The event lies a level down, since chat servers obey `username` and `channel` at the top.
pub(super) fn alert(event: &Event) -> Bytes {
    let origin = &event.origin;
    let detail = detail(&event.body).map(|text| format!(": `{}`", for_chat(&text))).unwrap_or_default();
    let session = event.session.as_ref().map(|id| format!(", session {id}")).unwrap_or_default();
    let (event_type, protocol) = (event.body.event_type(), origin.protocol.as_str());
    let text = format!(
        "Honeypot {}/{}: `{event_type}` from {} over {protocol}{session}{detail}",
        origin.namespace, origin.honeypot, origin.src_ip
    );
    let capped = capped_line(event).ok().and_then(|line| serde_json::from_str::<Value>(&line).ok());
    json!({"text": text, "event_type": event_type, "event": capped}).to_string().into()
}

pub(super) fn test(config: &ListenerConfig) -> Bytes {
    let text = format!("Honeypot {}/{}: this is a test of its alerts", config.namespace, config.name);
    json!({"text": text, "event_type": "alert.test"}).to_string().into()
}

/// A password is left to the event: it may be a real one, and a channel has many readers.
fn detail(body: &Body) -> Option<Text> {
    let text = match body {
        Body::ClientIdentified(client) => client.version.clone(),
        Body::LoginOffered(login) | Body::LoginAccepted(login) | Body::LoginRefused(login) => login.username.clone(),
        Body::SessionOpened { username } => username.clone()?.into(),
        Body::ConnectionClosed { reason, .. } | Body::SessionClosed { reason, .. } => reason.as_str().into(),
        Body::CommandQueued { command, .. }
        | Body::CommandStarted { command, .. }
        | Body::CommandFinished(Finished { command, .. }) => command.clone(),
        Body::FileCaptured(capture) => capture.path.clone(),
        Body::FileDeleted { path } | Body::FileFlagged { path, .. } | Body::BaitRead { path } => path.clone(),
        Body::ProcessStarted(process) => process.argv.iter().map(Text::bytes).collect::<Vec<_>>().join(&b' ').into(),
        Body::NetworkAttempted { target, .. }
        | Body::NetworkAnswered { target, .. }
        | Body::NetworkSent { target, .. }
        | Body::MailLogin { target, .. }
        | Body::ForwardRequested { target, .. } => target.clone(),
        Body::HttpRequested(request) => format!("{} {}", request.method, request.url).into(),
        Body::FetchStarted { url } => url.as_str().into(),
        Body::MailSent(mail) => mail.target.clone(),
        Body::PrivilegeRequested { program, .. } => program.as_str().into(),
        Body::McpRequest(request) => request.method.as_str().into(),
        _ => return None,
    };
    Some(text).filter(|text| !text.bytes().is_empty())
}

/// For use between backticks. Slack links addresses even there, and reads `<...>` before it looks at them.
fn for_chat(text: &Text) -> String {
    let line = for_terminal(Text::clipped(text.bytes(), 4 * QUOTE_LIMIT + 1).bytes());
    let (mut characters, mut safe) = (line.chars().peekable(), String::new());
    let mut before = ' ';
    for _ in 0..QUOTE_LIMIT {
        let Some(character) = characters.next() else { break };
        let after = characters.peek().copied().unwrap_or(' ');
        match character {
            '`' => safe.push('\''),
            '<' => safe.push('‹'),
            '>' => safe.push('›'),
            '@' => safe.push_str("[at]"),
            '.' if !" /.".contains(before) && after.is_alphanumeric() => safe.push_str("[.]"),
            ':' if after != ' ' => safe.push_str("[:]"),
            _ => safe.push(character),
        }
        before = character;
    }
    safe.extend(characters.next().map(|_| '…'));
    safe
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn mentions_and_links_are_defused_and_paths_stay_readable() {
        let safe = for_chat(&"`<!channel> @here [a](http://a.example) /root/.aws/key\n".into());
        assert_eq!(safe, r"'‹!channel› [at]here [a](http[:]//a[.]example) /root/.aws/key\n");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_leaves_its_quotes(text in "([`<>@:/.w\n]|\\PC){0,400}") {
            let safe = for_chat(&text.into());
            prop_assert!(!safe.contains(['`', '<', '>', '@', '\n']) && !safe.contains("://") && !safe.contains("w.w"));
            prop_assert!(safe.chars().count() <= 4 * QUOTE_LIMIT + 1);
        }
    }
}
