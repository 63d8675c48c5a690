//! Sums a session up from its files.

use serde::Deserialize;

use super::captures::{self, Captures, Insight, is_upload};
use super::script::Script;
use super::{input, metadata};
use crate::event::{Body, Capture, Event, Text, Time, Via};
use crate::evidence::format::{Counts, EVENTS};
use crate::evidence::read::{Place, Volume};
use crate::recorder::tally::SEARCHED;
use crate::recorder::tripwires::readings;
use crate::review::Result;
use crate::review::feed::{Conduct, Digest, Texts};
use crate::review::matcher::Part;
use crate::review::request::{NamedFile, Summary};
use crate::review::rules::{Compiled, Tagger};
use crate::review::short::{FIELD_BYTES, clip};
use crate::review::term::{FileFacts, Kind, Term, spelled_within};

/// The bytes that a summary keeps of each of: commands, input, files, indicators.
const ROOM: usize = 4096;

/// Saves parsing the events that say nothing here, which can be most of them.
fn is_telling(event_type: &str) -> bool {
    let is_of = |start| event_type.starts_with(start);
    ["login.", "client.", "bait.", "network.", "mail.", "tool."].into_iter().any(is_of)
        || ["command.started", "sandbox.refused", "file.captured"].contains(&event_type)
        || event_type.contains(".request")
}

/// [`study`], without rules.
pub fn summarise(volume: &Volume, place: &Place, see: &mut dyn FnMut(Part)) -> Result<Option<Digest>> {
    study(volume, place, &Compiled::default(), see)
}

/// `None` if the metadata is gone or not yet written. `see` gets all that can be searched for or counted, unclipped, and
/// the digest has none of it.
pub fn study(volume: &Volume, place: &Place, rules: &Compiled, see: &mut dyn FnMut(Part)) -> Result<Option<Digest>> {
    // Asked first: a session that is sealed while it is read must not be taken for complete.
    let sealed = volume.has_seal(place)?;
    // In a bucket, a session counts only once its seal is there.
    if !sealed && volume.shelf().is_some() {
        return Ok(None);
    }
    let Some(metadata) = metadata::load(volume, place)? else { return Ok(None) };
    let summary = Summary {
        session: place.session.clone(),
        protocol: metadata.origin.protocol,
        src_ip: metadata.origin.src_ip,
        src_port: metadata.origin.src_port,
        username: clip(&metadata.username, FIELD_BYTES).into(),
        password: None,
        client_version: metadata.client_version.as_deref().map(|version| clip(version, FIELD_BYTES).into()),
        started: metadata.started,
        ended: metadata.ended,
        end_reason: metadata.end_reason,
        sealed,
        counts: Counts::default(),
        script: None,
        commands: Vec::new(),
        input: String::new(),
        files: Vec::new(),
        indicators: Vec::new(),
        clipped: false,
    };
    let mut reader = Reader {
        summary,
        see,
        script: Script::default(),
        captures: Captures::new(volume),
        tagger: rules.tagger(),
        commands: Room::default(),
        files: Room::default(),
        first: None,
        was_refused: false,
        shell: None,
    };
    if let Some(mut lines) = volume.lines(&place.file(EVENTS), 0)? {
        while let Some(line) = lines.line()? {
            reader.line(line);
        }
    }

    let Reader { mut summary, see, mut script, mut tagger, first, was_refused, shell, .. } = reader;
    let mut is_typed_by_hand = false;
    if summary.counts.commands > 0 || was_refused {
        let input = input::read(volume, place, metadata.pod.is_none())?;
        see(Part::Input(&input.piped));
        script.add(&input.piped);
        summary.input = Room::default().take(&input.piped, &mut summary.clipped).unwrap_or_default();
        is_typed_by_hand = input.is_typed_by_hand;
        shell.filter(|_| !input.piped.is_empty()).into_iter().for_each(|shell| tagger.see_piped(&shell, &input.piped));
    }
    let (found, mut room) = (&metadata.indicators, Room::default());
    found.urls.iter().for_each(|url| see(Part::Term(&Term::new(Kind::Url, url.as_bytes()))));
    for indicator in found.urls.iter().chain(&found.addresses).chain(&found.domains) {
        see(Part::Other(indicator));
        summary.indicators.extend(room.take(indicator, &mut summary.clipped));
    }
    summary.script = script.id();
    if sealed {
        summary.counts = metadata.counts;
    }
    see(Part::Source(summary.src_ip));
    let fields = [&summary.session, &summary.username].into_iter();
    fields.chain(&summary.password).chain(&summary.client_version).for_each(|text| see(Part::Other(text)));
    let (honeypot, first) = (metadata.origin.sensor(), first.unwrap_or(metadata.started));
    let conduct = Conduct { tags: tagger.tags, is_typed_by_hand };
    Ok(Some(Digest { summary, honeypot, first, texts: Texts::default(), conduct }))
}

struct Reader<'a> {
    summary: Summary,
    see: &'a mut dyn FnMut(Part),
    script: Script,
    captures: Captures<'a>,
    tagger: Tagger<'a>,
    commands: Room,
    files: Room,
    /// The time of the first event.
    first: Option<Time>,
    was_refused: bool,
    /// The first command that takes its input for a script.
    shell: Option<Event>,
}

impl Reader<'_> {
    fn line(&mut self, line: &[u8]) {
        #[derive(Deserialize)]
        struct Typed<'a> {
            event_type: &'a str,
        }
        let Ok(Typed { event_type }) = serde_json::from_slice(line) else { return };
        self.tagger.see(event_type, line);
        if (self.first.is_none() || is_telling(event_type))
            && let Ok(event) = serde_json::from_slice::<Event>(line)
        {
            self.first.get_or_insert(event.time);
            if self.shell.is_none() && starts_a_shell(&event.body) {
                self.shell = Some(event.clone());
            }
            self.event(event.with_exact_bytes().body);
        }
    }

    fn event(&mut self, body: Body) {
        let Self { summary, see, .. } = self;
        match body {
            Body::CommandStarted { command, .. } => {
                summary.counts.commands += 1;
                self.command(&command);
            }
            Body::SandboxRefused { command, .. } => {
                self.was_refused = true;
                command.into_iter().for_each(|command| self.command(&command.into()));
            }
            Body::ClientIdentified(client) => {
                see(Part::Term(&Term::new(Kind::Client, client.version.bytes())));
            }
            Body::LoginAccepted(login) => {
                see(Part::Term(&Term::credential(
                    &login.username,
                    login.password.as_ref(),
                    login.fingerprint.as_deref(),
                )));
                let kept = login.password.as_ref().map(|password| clip(&password.lossy(), FIELD_BYTES).into());
                summary.password = summary.password.take().or(kept);
                self.sent(Body::LoginAccepted(login));
            }
            Body::ToolCalled(call) if call.outcome != "terminal" => {
                readings(call.arguments.as_bytes())
                    .skip(1)
                    .for_each(|text| see(Part::Other(&String::from_utf8_lossy(&text))));
                self.command(&format!("{} {}", call.tool, call.arguments).into());
            }
            Body::FileCaptured(capture) => self.capture(capture),
            Body::BaitRead { .. } => summary.counts.bait_reads += 1,
            Body::NetworkAttempted { count, .. } | Body::NetworkAnswered { count, .. } => {
                summary.counts.network_attempts += u64::from(count);
            }
            other => self.sent(other),
        }
    }

    fn sent(&mut self, body: Body) {
        if let Body::HttpRequested(request) = &body {
            (self.see)(Part::Term(&Term::new(Kind::Url, request.url.as_bytes())));
        }
        for text in sent_texts(body) {
            readings(text.bytes()).for_each(|text| (self.see)(Part::Other(&String::from_utf8_lossy(&text))));
        }
    }

    fn command(&mut self, command: &Text) {
        let text = command.lossy();
        (self.see)(Part::Command(&text));
        (self.see)(Part::Term(&Term::new(Kind::Command, command.bytes())));
        self.script.add(&text);
        self.summary.commands.extend(self.commands.take(&text, &mut self.summary.clipped));
    }

    fn capture(&mut self, capture: Capture) {
        let Self { summary, see, captures, .. } = self;
        let Insight { program, text_id, has_zip } = captures.look(&capture);
        let path = spelled_within(capture.path.bytes(), usize::MAX);
        summary.counts.files += 1;
        see(Part::File { sha256: &capture.sha256, path: &path });
        let content_id = text_id.as_ref().unwrap_or(&capture.sha256);
        if is_upload(&capture) {
            self.script.upload(if has_zip { content_id } else { &capture.sha256 });
        }
        // What is sent out is the box's own, as often as not.
        if capture.via == Via::Network {
            see(Part::Body(&|| captures::start(captures.volume, &capture.sha256, SEARCHED)));
        } else if let Some(program) = &program {
            let kind = if program.architecture.is_some() { Kind::Executable } else { Kind::ScriptFile };
            see(Part::Term(&Term::new(kind, content_id.as_bytes())));
        }
        let file_type = clip(&capture.file_type, FIELD_BYTES).into();
        let facts = FileFacts { size: capture.size, file_type, truncated: capture.truncated, program };
        see(Part::Term(&Term::file(&capture.sha256, &capture.path, facts)));
        self.files.spend(capture.sha256.len());
        let path = self.files.take(&path, &mut summary.clipped);
        summary.files.extend(path.map(|path| NamedFile { sha256: capture.sha256.clone(), path }));
    }
}

/// With no command, or with one that ends in a shell's name and its flags.
fn starts_a_shell(body: &Body) -> bool {
    let command = match body {
        Body::CommandStarted { command, .. } => command.lossy(),
        Body::SandboxRefused { command, .. } => command.as_deref().unwrap_or_default().into(),
        _ => return false,
    };
    let program =
        command.split_whitespace().rfind(|word| !word.starts_with('-')).and_then(|path| path.rsplit('/').next());
    program.is_none_or(|name| ["sh", "bash", "dash", "ash"].contains(&name))
}

/// The credentials and requests of a visitor's, and the values that their bait had.
pub(super) fn sent_texts(body: Body) -> Vec<Text> {
    match body {
        Body::HttpRequested(request) => vec![request.url.into(), request.headers],
        Body::McpRequest(request) => vec![request.path.into(), request.headers, request.params],
        Body::LoginAccepted(login) | Body::LoginRefused(login) => {
            [login.username].into_iter().chain(login.password).collect()
        }
        Body::ToolCalled(call) => vec![call.tool.into(), call.arguments.into()],
        Body::PrivilegeRequested { password, .. } => password.into_iter().collect(),
        Body::BaitPlaced { values, .. } => values.into_iter().map(Text::from).collect(),
        Body::BaitUsed(used) => [used.value].into_iter().chain(used.read_by).map(Text::from).collect(),
        Body::NetworkSent { data, .. } => vec![data],
        Body::MailLogin { username, password, .. } => vec![username, password],
        Body::MailSent(mail) => [vec![mail.from], mail.to].concat(),
        _ => Vec::new(),
    }
}

#[derive(Default)]
struct Room {
    used: usize,
}

impl Room {
    fn spend(&mut self, bytes: usize) {
        self.used += bytes;
    }

    fn take(&mut self, text: &str, clipped: &mut bool) -> Option<String> {
        let left = ROOM.saturating_sub(self.used);
        self.spend(text.len() + 8);
        *clipped |= left == 0 || text.len() > left;
        (left > 0).then(|| clip(text, left).into())
    }
}
