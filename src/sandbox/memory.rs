//! A witness and a pool that live in memory, for tests. The witness speaks the real wire, and runs nothing.
//!
//! It knows the commands `echo TEXT`, `cat`, `write PATH TEXT`, `session` (prints its id) and `daemon` (leaves
//! something running), and a lasting shell's script. Any other program reads nothing, and never ends by itself.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::link::{Attachment, Link};
use super::pod::{Identity, Pod, Sandbox, Sandboxes};
use super::transport::Streams;
use crate::Locked;
use crate::event::Reason;
use crate::wire::*;

/// Is shown each order as it reaches a witness.
pub(crate) type OrderWatch = Arc<dyn Fn(&Order) + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct MemoryWitness(pub Arc<Mutex<WitnessState>>);

#[derive(Default)]
pub(crate) struct WitnessState {
    /// All that it was told, in order.
    pub orders: Vec<Order>,
    /// What its probes reach.
    pub reachable: Vec<SocketAddr>,
    pub interfaces: Vec<(String, Vec<IpAddr>)>,
    /// How long its baseline takes.
    pub baseline_time: Duration,
    /// It answers no probe.
    pub is_mute: bool,
    /// What the box has died of, which it says at the collection.
    pub ending: Option<Ending>,
    /// The visitor has left something running.
    pub is_busy: bool,
    pub on_order: Option<OrderWatch>,
    session: Option<String>,
    programs: HashMap<Channel, Program>,
    /// What is not yet acknowledged, with its number and content.
    backlog: VecDeque<(u64, Observation, Option<Bytes>)>,
    last_seq: u64,
    is_collected: bool,
    reports: Option<mpsc::UnboundedSender<Report>>,
}

impl MemoryWitness {
    /// Opens a stream, in place of any earlier one.
    pub async fn attach(&self, acked: u64) -> (Attachment, Option<String>) {
        Link::over(self.streams(), acked, None).await.unwrap()
    }

    pub fn streams(&self) -> Streams {
        let ((ours, theirs), (reports, mut queued)) = (tokio::io::duplex(1 << 20), mpsc::unbounded_channel());
        let ((mut input, mut output), witness) = (tokio::io::split(theirs), self.clone());
        self.0.locked().reports = Some(reports);
        tokio::spawn(async move {
            while let Some(report) = queued.recv().await {
                let mut frame = Vec::new();
                encode(&report, &mut frame).unwrap();
                let _ = output.write_all(&frame).await;
            }
            output.shutdown().await
        });
        tokio::spawn(async move {
            let (mut decoder, mut buffer) = (Decoder::for_orders(), vec![0; CHUNK]);
            while let Ok(length @ 1..) = input.read(&mut buffer).await {
                decoder.feed(&buffer[..length]);
                while let Some(order) = decoder.take().unwrap() {
                    witness.0.locked().obey(order);
                }
            }
        });
        let (input, output) = tokio::io::split(ours);
        Streams::new(input, output)
    }

    pub fn break_stream(&self) {
        self.0.locked().reports = None;
    }

    pub fn has_got(&self, is_it: impl Fn(&Order) -> bool) -> bool {
        self.0.locked().orders.iter().any(is_it)
    }
}

impl WitnessState {
    pub fn report(&self, report: Report) {
        self.reports.iter().for_each(|reports| drop(reports.send(report.clone())));
    }

    pub fn write(&mut self, path: &str, content: &str) {
        let entry = Entry {
            path: path.to_owned().into(),
            mode: 0o100_644,
            uid: 0,
            gid: 0,
            size: content.len() as u64,
            link: None,
        };
        self.observe(Observation::Written { entry, content: Content::Attached }, Some(content.to_owned().into()));
    }

    pub fn observe(&mut self, observation: Observation, content: Option<Bytes>) {
        self.last_seq += 1;
        self.backlog.push_back((self.last_seq, observation, content));
        self.send_backlog(self.backlog.len() - 1);
    }

    fn send_backlog(&self, from: usize) {
        for (seq, observation, content) in self.backlog.iter().skip(from).cloned() {
            content.into_iter().for_each(|data| self.report(Report::Content { data }));
            self.report(Report::Observed { seq, micros: 0, observation });
        }
    }

    fn print(&self, channel: Channel, data: impl Into<Bytes>) {
        self.report(Report::Output { channel, stream: Stream::Stdout, data: data.into() });
    }

    fn exit(&mut self, channel: Channel, exit: Exit) {
        self.programs.remove(&channel);
        self.report(Report::OutputEnd { channel });
        self.report(Report::Exited { channel, exit });
    }

    fn is_cat(&self, channel: Channel) -> bool {
        self.programs.get(&channel) == Some(&Program::Command("cat".into()))
    }

    fn obey(&mut self, order: Order) {
        self.on_order.iter().for_each(|watch| watch(&order));
        self.orders.push(order.clone());
        match order {
            Order::Hello { acked, .. } => {
                self.backlog.retain(|(seq, ..)| *seq > acked);
                self.report(Report::Hello { version: VERSION, session: self.session.clone() });
                self.send_backlog(0);
            }
            Order::Ack { seq: acked } => self.backlog.retain(|(seq, ..)| *seq > acked),
            Order::Prepare(_) => {
                let ready = |reports: mpsc::UnboundedSender<_>| drop(reports.send(Report::Ready(Host::default())));
                let reports = self.reports.clone();
                tokio::spawn(sleep(self.baseline_time).map(move |()| reports.map(ready)));
            }
            Order::Probe { id, targets, .. } if !self.is_mute => {
                let is_reached =
                    |(Target::Tcp(address) | Target::Dns(address)): &Target| self.reachable.contains(address);
                let reached = (0..).zip(&targets).filter_map(|(index, target)| is_reached(target).then_some(index));
                self.report(Report::Probed { id, reached: reached.collect() });
            }
            Order::Claim { session, .. } => self.session = Some(session),
            Order::Spawn(Spawn { channel, program, .. }) => self.spawn(channel, program),
            Order::Input { channel, data } if self.is_cat(channel) => {
                self.report(Report::Credit { channel, bytes: data.len() as u32 });
                self.print(channel, data);
            }
            Order::Input { channel, data } if self.programs.get(&channel) == Some(&Program::Login) => {
                self.play_shell(channel, &data)
            }
            Order::InputEnd { channel } if self.is_cat(channel) => self.exit(channel, Exit::Code(0)),
            Order::Kill { channel } => {
                self.report(Report::Killed { channel, gone: true });
                self.exit(channel, Exit::Signal { number: 9, name: "KILL".into(), core_dumped: false });
            }
            Order::Ask { id, question } => {
                let answer = match question {
                    Question::Home => Answer::Path("/root".into()),
                    Question::Interfaces => Answer::Interfaces(self.interfaces.clone()),
                    Question::IsDirectory { path } if path == "/tmp" => Answer::Yes,
                    Question::IsBusy if self.is_busy => Answer::Yes,
                    Question::IsUntouched if !self.is_busy => Answer::Yes,
                    _ => Answer::No,
                };
                self.report(Report::Answer { id, answer });
            }
            Order::Collect if !std::mem::replace(&mut self.is_collected, true) => {
                self.ending.into_iter().for_each(|ending| self.observe(Observation::Ended(ending), None));
                self.observe(Observation::Collected, None);
            }
            Order::Ping | Order::Received { .. } => self.report(Report::Pong),
            Order::Resume { .. } => self.report(Report::Failed { message: "it resumes nothing".into() }),
            _ => {}
        }
    }

    fn spawn(&mut self, channel: Channel, program: Program) {
        let command = if let Program::Command(command) = &program {
            String::from_utf8_lossy(command).into_owned()
        } else {
            String::new()
        };
        match command.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["echo", text] => self.print(channel, format!("{text}\n")),
            ["session"] => self.print(channel, self.session.clone().unwrap_or_default()),
            ["daemon"] => self.is_busy = true,
            ["write", path, text] => self.write(path, text),
            _ => return drop(self.programs.insert(channel, program)),
        }
        self.exit(channel, Exit::Code(0));
    }

    /// Prints each mark that the script would, with `ran` before the last. A command with `sleep` in it never ends.
    fn play_shell(&self, channel: Channel, typed: &[u8]) {
        self.report(Report::Credit { channel, bytes: typed.len() as u32 });
        let typed = String::from_utf8_lossy(typed);
        for (nonce, kind) in typed.split(r"\033]7;").skip(1).filter_map(|mark| mark.get(..12).zip(mark.get(12..13))) {
            let mark = format!("\x1b]7;{nonce}{kind}\x1f0\x1f/root\x1f{nonce}\x07");
            match kind {
                "C" => self.print(channel, mark + "ran\r\n"),
                _ if typed.contains("sleep") => {}
                _ => self.print(channel, mark),
            }
        }
    }
}

pub(crate) struct MemoryPool {
    max: usize,
    /// Claims wait while this is set.
    pub is_cold: AtomicBool,
    /// Every pod that was handed out.
    pub pods: Mutex<Vec<Arc<MemoryPod>>>,
    pub on_order: Mutex<Option<OrderWatch>>,
}

#[derive(Default)]
pub(crate) struct MemoryPod {
    pub name: String,
    pub witness: MemoryWitness,
    pub is_vacated: AtomicBool,
    pub is_deleted: AtomicBool,
}

impl MemoryPool {
    pub fn new(max: usize) -> Arc<Self> {
        Arc::new(Self { max, is_cold: false.into(), pods: Mutex::default(), on_order: Mutex::default() })
    }

    pub fn pod(&self, index: usize) -> Arc<MemoryPod> {
        self.pods.locked()[index].clone()
    }
}

impl Sandboxes for MemoryPool {
    fn claim(&self) -> BoxFuture<'_, Result<Sandbox, Reason>> {
        Box::pin(async {
            while self.is_cold.load(Ordering::SeqCst) {
                sleep(Duration::from_millis(10)).await;
            }
            let pod = {
                let mut pods = self.pods.locked();
                if pods.iter().filter(|pod| !pod.is_vacated.load(Ordering::SeqCst)).count() >= self.max {
                    return Err(Reason::MaxSandboxes);
                }
                let pod = Arc::new(MemoryPod { name: format!("pod-{}", pods.len()), ..MemoryPod::default() });
                pods.push_mut(pod).clone()
            };
            pod.witness.0.locked().on_order = self.on_order.locked().clone();
            let lease = Box::new(MemoryLease(pod.clone()));
            Ok(Sandbox { attachment: pod.witness.attach(0).await.0, pod: lease, host: Host::default() })
        })
    }
}

pub(crate) struct MemoryLease(pub Arc<MemoryPod>);

impl Pod for MemoryLease {
    fn identity(&self) -> Identity {
        Identity { name: self.0.name.clone(), image: "image".into(), image_digest: None }
    }

    fn revoked(&self) -> CancellationToken {
        CancellationToken::new()
    }

    fn vacate(&self) {
        self.0.is_vacated.store(true, Ordering::SeqCst);
    }

    fn reattach(&self, acked: u64) -> BoxFuture<'_, Option<Attachment>> {
        self.0.witness.attach(acked).map(|(attachment, session)| session.map(|_| attachment)).boxed()
    }

    fn cause_of_death(&self) -> BoxFuture<'_, Option<Reason>> {
        Box::pin(async { None })
    }
}

impl Drop for MemoryLease {
    fn drop(&mut self) {
        self.vacate();
        self.0.is_deleted.store(true, Ordering::SeqCst);
    }
}
