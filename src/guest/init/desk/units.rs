//! Starts, stops and restarts units: the decoys, and those that a visitor has written.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::process::Signal;

use crate::Locked;
use crate::guest::accounts::Account;
use crate::guest::init::children::Kin;
use crate::guest::init::scene::Scene;
use crate::guest::init::shared::Shared;
use crate::guest::machine;
use crate::guest::machine::services::{self, Role};
use crate::guest::petition::{Restart, Ruling, Unit, UnitAction, UnitState, UnitStatus};

/// The most units of a visitor's that are known at once. Each that runs has a thread.
const MAX_UNITS: usize = 32;
const MAX_NAME: usize = 255;
/// As in systemd: a unit that starts more often than this within that has failed.
const START_BURST: usize = 5;
const START_INTERVAL: Duration = Duration::from_secs(10);
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// A unit's owner and name.
type Key = (u32, String);

pub struct Units {
    shared: Arc<Shared>,
    known: Mutex<BTreeMap<Key, Arc<Mutex<Run>>>>,
}

/// One start of a unit, with its restarts.
struct Run {
    state: UnitState,
    since: u64,
    /// The process group of its latest step.
    group: Option<u32>,
    is_stopped: bool,
}

impl Units {
    pub fn new(shared: Arc<Shared>) -> Arc<Self> {
        Arc::new(Self { shared, known: Mutex::default() })
    }

    pub fn list(&self, scene: &Scene) -> Vec<UnitStatus> {
        let decoys =
            services::decoys(&scene.model).into_iter().filter(|decoy| decoy.role == Role::Service).map(|decoy| {
                let pid = scene.service(&decoy.unit);
                let since =
                    pid.and_then(|pid| scene.decoy(pid)).map_or(machine::now(), |running| running.started) as u64;
                UnitStatus { name: decoy.unit, owner: 0, state: pid.map_or(UnitState::Dead, UnitState::Running), since }
            });
        let known = self.known.locked().clone().into_iter().map(|((owner, name), run)| {
            let run = run.locked();
            UnitStatus { name, owner, state: run.state, since: run.since }
        });
        decoys.chain(known).collect()
    }

    pub fn act(
        self: &Arc<Self>,
        scene: &Scene,
        owner: Account,
        name: String,
        action: UnitAction,
    ) -> io::Result<Ruling> {
        let decoy = services::decoys(&scene.model).into_iter().find(|decoy| owner.uid == 0 && decoy.unit == name);
        match (action, decoy.filter(|decoy| decoy.role == Role::Service)) {
            (UnitAction::Start(_), Some(decoy)) if scene.service(&name).is_none() => {
                scene.restart(&self.shared.children, decoy)?
            }
            (UnitAction::Start(_), Some(_)) => {}
            (UnitAction::Start(Some(unit)), None) if name.len() <= MAX_NAME => return self.start(owner, name, unit),
            (UnitAction::Start(_), None) => return Ok(Ruling::NotFound),
            (UnitAction::Stop, Some(_)) => {
                scene.service(&name).into_iter().for_each(|pid| self.end(pid, || scene.decoy(pid).is_some()))
            }
            (UnitAction::Stop, None) => {
                let Some(run) = self.known.locked().remove(&(owner.uid, name)) else { return Ok(Ruling::Done) };
                run.locked().is_stopped = true;
                let group = run.locked().group;
                group.into_iter().for_each(|group| self.end(group, || self.shared.children.is_running(group)));
            }
        }
        Ok(Ruling::Done)
    }

    fn end(&self, group: u32, lives: impl Fn() -> bool) {
        let asked = Instant::now();
        self.shared.children.signal_group(group, Signal::TERM);
        while lives() && asked.elapsed() < STOP_TIMEOUT {
            thread::sleep(Duration::from_millis(5));
        }
        self.shared.children.signal_group(group, Signal::KILL);
    }

    fn start(self: &Arc<Self>, owner: Account, name: String, unit: Unit) -> io::Result<Ruling> {
        let key = (owner.uid, name);
        let Some(account) = unit.user.as_deref().filter(|_| owner.uid == 0).map_or(Some(owner), Account::named) else {
            return Ok(Ruling::Failed("its user does not exist".into()));
        };
        let run = Arc::new(Mutex::new(Run { state: UnitState::Restarting, since: 0, group: None, is_stopped: false }));
        {
            let mut known = self.known.locked();
            if known.get(&key).is_some_and(|run| !matches!(run.locked().state, UnitState::Dead | UnitState::Failed)) {
                return Ok(Ruling::Done);
            }
            // A stopped unit's thread may still be waiting, and so it is the threads that are counted.
            if Arc::strong_count(self) > MAX_UNITS || known.len() >= MAX_UNITS && !known.contains_key(&key) {
                return Ok(Ruling::Failed("too many units".into()));
            }
            known.insert(key, run.clone());
        }
        let (units, (tell, outcome)) = (self.clone(), mpsc::sync_channel(1));
        thread::Builder::new().spawn(move || units.supervise(&account, &unit, &run, &tell))?;
        Ok(if outcome.recv() == Ok(true) {
            Ruling::Done
        } else {
            Ruling::Failed("the control process exited with error code".into())
        })
    }

    /// `tell` hears whether the first start has worked.
    fn supervise(&self, account: &Account, unit: &Unit, run: &Mutex<Run>, tell: &mpsc::SyncSender<bool>) {
        let mut starts = Vec::new();
        loop {
            starts.retain(|start: &Instant| start.elapsed() < START_INTERVAL);
            starts.push(Instant::now());
            let succeeded = starts.len() <= START_BURST && self.run_steps(account, unit, run, tell);
            let restarts = unit.restart == Restart::Always || unit.restart == Restart::OnFailure && !succeeded;
            let state = match succeeded {
                true if unit.remains => UnitState::Exited,
                _ if restarts && starts.len() <= START_BURST && !run.locked().is_stopped => UnitState::Restarting,
                true => UnitState::Dead,
                false => UnitState::Failed,
            };
            run.locked().state = state;
            let _ = tell.try_send(succeeded);
            if state != UnitState::Restarting {
                return;
            }
            thread::sleep(Duration::from_millis(unit.restart_millis));
        }
    }

    fn run_steps(&self, account: &Account, unit: &Unit, run: &Mutex<Run>, tell: &mpsc::SyncSender<bool>) -> bool {
        unit.steps.iter().enumerate().all(|(index, (job, may_fail))| {
            let (report, status) = mpsc::channel();
            let kin = Kin { parent: None, on_exit: Some(Box::new(move |status| _ = report.send(status))) };
            {
                let mut run = run.locked();
                let started =
                    (!run.is_stopped).then(|| self.shared.children.start_unseen(account, job, None, kin).ok());
                let Some(pid) = started.flatten() else { return false };
                (run.state, run.since, run.group) = (UnitState::Running(pid), machine::now() as u64, Some(pid));
            }
            if index + 1 == unit.steps.len() && !unit.is_awaited {
                let _ = tell.try_send(true);
            }
            status.recv() == Ok(0) || *may_fail
        })
    }
}
