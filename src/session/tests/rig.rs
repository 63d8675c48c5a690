//! A listener without ports, a visitor without a protocol, and ways to read what they leave.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::Locked;
use crate::api::ListenerConfig;
use crate::api::additions::Additions;
use crate::event::Protocol;
use crate::evidence::store::Store;
use crate::ingress::connection::Connection;
use crate::internet::{Internet, Surroundings};
use crate::metrics::listener::ListenerMetrics;
use crate::outputs::lines::LineQueue;
use crate::sandbox::memory::MemoryPool;
use crate::sandbox::pod::Sandboxes;
use crate::session::channel::{Controls, Request, Sink, request};
use crate::session::context::World;
use crate::session::hub::Hub;
use crate::session::lifecycle::{Keep, Session};
use crate::wire::{Exit, Program, Size, Stream, Terminal};

pub(crate) fn config(spec: Value) -> Arc<ListenerConfig> {
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "o", "uid": "u"});
    let config = json!({
        "namespace": "n", "name": "h", "spec": spec, "sandboxNamespace": "s", "image": "i", "pullSecrets": [],
        "podOwner": owner,
    });
    serde_json::from_value(config).unwrap()
}

pub(crate) fn metrics() -> Arc<ListenerMetrics> {
    ListenerMetrics::new("h", &[]).unwrap().into()
}

/// Waits for a condition, for ten minutes of the runtime's time at most.
pub(crate) async fn until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(600);
    while !holds() {
        assert!(Instant::now() < deadline, "the condition never held");
        sleep(Duration::from_millis(20)).await;
    }
}

pub(crate) struct Rig {
    pub hub: Arc<Hub>,
    pub root: Arc<tempfile::TempDir>,
}

impl Rig {
    pub fn new(spec: Value, max_pods: usize) -> (Self, Arc<MemoryPool>) {
        let pool = MemoryPool::new(max_pods);
        (Self::on(tempfile::tempdir().unwrap().into(), spec, pool.clone(), std::io::sink()), pool)
    }

    pub fn on(
        root: Arc<tempfile::TempDir>,
        spec: Value,
        sandboxes: Arc<dyn Sandboxes>,
        stdout: impl std::io::Write + Send + 'static,
    ) -> Self {
        let store = Store::open(root.path(), "l").unwrap();
        let additions: Additions = serde_json::from_value(spec.clone()).unwrap();
        let surroundings = Surroundings { private: &store.private(), seed: 1, fetcher: None, max_file_size: 1 << 20 };
        let internet = additions.internet.as_ref().map(|spec| Internet::new(spec, surroundings).unwrap().into());
        Self {
            hub: Hub::printing_to(
                LineQueue::start(stdout),
                config(spec),
                &additions,
                World { seed: 1, internet },
                store,
                metrics(),
                sandboxes,
            ),
            root,
        }
    }

    pub fn connect(&self, source: u8) -> Option<Arc<Connection>> {
        let (from, to) = (([192, 0, 2, source], 1000).into(), ([192, 0, 2, 200], 22).into());
        Connection::open(self.hub.gate.clone(), Protocol::Ssh, from, to, None)
    }

    pub fn try_visit(&self, source: u8, keep: Keep) -> Option<Visit> {
        let connection = self.connect(source)?;
        let session = self.hub.registry.open(&connection, "root", keep).ok()?.begin(&connection);
        let days = fs::read_dir(self.root.path().join("sessions")).unwrap();
        let directory = days.map(|day| day.unwrap().path().join(session.recorder.id())).find(|path| path.exists())?;
        Some(Visit { connection, session, record: Record(directory) })
    }

    pub fn visit(&self, source: u8) -> Visit {
        self.try_visit(source, Keep::WhileConnected).unwrap()
    }

    /// Lets this many more writes work, or with `None` all.
    pub fn fail_disk_after(&self, writes: Option<usize>) {
        *self.hub.store.writes_left.locked() = writes;
    }

    pub fn mend_disk(&self) {
        self.fail_disk_after(None);
        self.hub.store.check();
    }

    /// Waits until every session is sealed, and its seal in the journal.
    pub async fn settled(&self) {
        until(|| self.hub.metrics.sessions_open.get() == 0).await;
        assert!(self.hub.store.unfinished().unwrap().is_empty());
    }

    pub fn journalled(&self, event_type: &str) -> Vec<Value> {
        let files = fs::read_dir(self.root.path().join("journal")).unwrap();
        files.flat_map(|file| lines(&file.unwrap().path(), "event_type", event_type)).collect()
    }

    pub fn capture(&self, event: &Value) -> Vec<u8> {
        fs::read(self.hub.store.capture_path(event["sha256"].as_str().unwrap())).unwrap()
    }
}

/// The lines of a JSON Lines file in which `field` starts with `prefix`.
fn lines(path: &Path, field: &str, prefix: &str) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap();
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let values = whole.map(|line| serde_json::from_str::<Value>(line).unwrap());
    values.filter(|value| value[field].as_str().unwrap().starts_with(prefix)).collect()
}

/// A session's directory.
#[derive(Clone)]
pub(crate) struct Record(pub PathBuf);

impl Record {
    pub fn events(&self, prefix: &str) -> Vec<Value> {
        lines(&self.0.join("events.jsonl"), "event_type", prefix)
    }

    /// One field of each event whose type starts with `prefix`.
    pub fn field(&self, prefix: &str, name: &str) -> Vec<Value> {
        self.events(prefix).into_iter().map(|event| event[name].clone()).collect()
    }

    /// The text of the recording's frames of one type.
    pub fn recorded(&self, kind: &str) -> String {
        let frames = lines(&self.0.join("recording.jsonl"), "type", kind);
        frames.iter().filter_map(|frame| frame["data"].as_str()).collect()
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap()
    }

    /// Waits for the seal, and returns why the session ended.
    pub async fn end_reason(&self) -> Value {
        until(|| self.0.join("seal.json").exists()).await;
        serde_json::from_str::<Value>(&self.text("metadata.json")).unwrap()["end_reason"].take()
    }
}

pub(crate) struct Visit {
    pub connection: Arc<Connection>,
    pub session: Arc<Session>,
    pub record: Record,
}

impl Visit {
    pub fn start(&self, program: Program, terminal: Option<Terminal>) -> Run {
        let seen = Seen::default();
        let request = Request { program, env: Vec::new(), terminal };
        Run { controls: request::start(&self.session, &self.connection, request, seen.clone()), seen }
    }

    pub fn run(&self, command: &str) -> Run {
        self.start(Program::Command(command.to_owned().into()), None)
    }

    pub fn run_in_terminal(&self, program: Program) -> Run {
        self.start(
            program,
            Some(Terminal { term: "xterm".into(), size: Size { columns: 80, rows: 24 }, modes: vec![] }),
        )
    }

    /// What a command prints.
    pub async fn output(&self, command: &str) -> String {
        let run = self.run(command);
        run.controls.end_input();
        run.exit().await;
        String::from_utf8(run.printed()).unwrap()
    }

    pub fn leave(self) -> Record {
        self.connection.close(crate::event::Reason::ClientClosed, None);
        self.record
    }
}

pub(crate) struct Run {
    pub controls: Controls,
    seen: Seen,
}

impl Run {
    pub fn printed(&self) -> Vec<u8> {
        self.seen.printed.locked().clone()
    }

    pub async fn exit(&self) -> Option<Exit> {
        until(|| self.controls.is_over()).await;
        self.seen.exit.locked().clone()
    }
}

#[derive(Clone, Default)]
struct Seen {
    printed: Arc<Mutex<Vec<u8>>>,
    exit: Arc<Mutex<Option<Exit>>>,
}

impl Sink for Seen {
    async fn send(&self, _: Stream, data: Bytes) {
        self.printed.locked().extend(data);
    }

    async fn finish(&self, exit: Option<Exit>) {
        *self.exit.locked() = exit;
    }
}
