//! Chooses the service for a connection: by what the client says, and by the port where the server speaks first.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::authority::Authority;
use super::call::{Call, Io};
use super::http::Web;
use super::raw::{FirstBytes, SILENCE_TIMEOUT, put_back};
use super::smtp::{self, Opening};
use super::sniff::{Spoken, sniff};
use crate::event::Body;
use crate::wire::FIRST_BYTES;
use crate::wire::dns::{self, Query};

const SMTP_PORTS: [u16; 4] = [25, 465, 587, 2525];
const GREETINGS: [(&[u16], &str); 5] = [
    (&[21], "220 (vsFTPd 3.0.3)\r\n"),
    (&[22], "SSH-2.0-OpenSSH_9.2p1 Debian-2+deb12u3\r\n"),
    (&[23], "login: "),
    (&[110, 995], "+OK Dovecot ready.\r\n"),
    (&[143, 993], "* OK Dovecot ready.\r\n"),
];
/// On those ports, how long a client has to speak first.
const GREETING_DELAY: Duration = Duration::from_millis(500);
/// How long the rest of an opening is waited for, when its first bytes do not decide.
const OPENING_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Services {
    pub web: Arc<Web>,
    pub authority: Authority,
    pub seed: u64,
}

impl Services {
    /// Reads until the client's end, whatever becomes of the service.
    pub async fn serve(&self, mut client: impl Io, mut call: Call) {
        let mut first_bytes = FirstBytes::default();
        let unread = self.converse(Box::new(&mut client), &mut call, &mut first_bytes).await;
        call.is_tls = false;
        first_bytes.see_out(unread, client, &call).await;
    }

    /// Returns what was read of a handshake that failed.
    async fn converse(&self, mut client: Box<dyn Io + '_>, call: &mut Call, first_bytes: &mut FirstBytes) -> Vec<u8> {
        let mut opening = Opening::Greeting;
        // Round again for what TLS holds.
        let unread = loop {
            let greeting = GREETINGS.iter().find_map(|(ports, text)| ports.contains(&call.port).then_some(*text));
            let is_mail = SMTP_PORTS.contains(&call.port);
            let speaks_first = opening == Opening::Greeting && (is_mail || greeting.is_some());
            let start = read_opening(&mut client, if speaks_first { GREETING_DELAY } else { SILENCE_TIMEOUT }).await;
            let spoken = match sniff(&start) {
                Some(Spoken::Tls) if !call.is_tls => Spoken::Tls,
                _ if opening == Opening::Resumed => Spoken::Smtp,
                Some(spoken @ (Spoken::Http | Spoken::Smtp)) => spoken,
                _ if is_mail => Spoken::Smtp,
                _ if start.is_empty() && !speaks_first => break Vec::new(),
                _ => Spoken::Other,
            };
            if spoken == Spoken::Tls {
                client = match self.authority.accept(start, client, call).await {
                    Ok(inner) => inner,
                    Err(read) => return read,
                };
                continue;
            }
            let mut whole = put_back(start, &mut client);
            match spoken {
                Spoken::Http => break self.web.serve(whole, call).await,
                Spoken::Smtp => match smtp::serve(whole, call, opening).await {
                    smtp::Ending::StartTls => opening = Opening::Resumed,
                    smtp::Ending::Over(unread) => break unread,
                },
                _ => {
                    let _ = whole.write_all(greeting.unwrap_or_default().as_bytes()).await;
                    let unread = if call.port == dns::PORT { self.resolve(&mut whole, call).await } else { Vec::new() };
                    first_bytes.keep(Cursor::new(unread).chain(whole), call, SILENCE_TIMEOUT).await;
                    break Vec::new();
                }
            }
        };
        first_bytes.see_out(unread, client, call).await;
        Vec::new()
    }

    /// DNS over TCP. Returns what was read and is no query.
    async fn resolve(&self, mut client: impl Io, call: &Call) -> Vec<u8> {
        loop {
            let mut frame = Vec::new();
            let length = |frame: &[u8]| frame.first_chunk().map_or(0, |length| u16::from_be_bytes(*length).into());
            let reading = async {
                (&mut client).take(2).read_to_end(&mut frame).await?;
                (&mut client).take(length(&frame).min(FIRST_BYTES as u64)).read_to_end(&mut frame).await
            };
            let _ = timeout(SILENCE_TIMEOUT, reading).await;
            let query = frame.get(2..).and_then(Query::parse).filter(|_| call.allowance.take_exchange());
            let Some(query) = query else { return frame };
            query.loss().map(|detail| call.allowance.refuse(detail));
            let (reply, target) = (query.answer(self.seed), query.name.into());
            if call.record(Body::NetworkAnswered { kind: "dns".into(), target, count: 1 }).is_ok() {
                let _ = client.write_all(&[&(reply.len() as u16).to_be_bytes(), &*reply].concat()).await;
            }
        }
    }
}

/// Enough to tell the protocol by, or all that comes in time.
async fn read_opening(client: &mut impl Io, mut patience: Duration) -> Vec<u8> {
    let mut start = Vec::with_capacity(FIRST_BYTES);
    while sniff(&start).is_none()
        && let Ok(Ok(1..)) = timeout(patience, client.read_buf(&mut start)).await
    {
        patience = OPENING_TIMEOUT;
    }
    start
}
