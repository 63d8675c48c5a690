//! Holds the box's processes still, and lets them go on, in an order in which no shell sees its job stop.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use crate::guest::procs::{self, Job};

/// How long parents are waited for in all. Then the rest are stopped at once.
const ORDERLY_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Hold {
    /// The visitor's own stopped jobs, which stay so.
    were_stopped: HashSet<u32>,
}

impl Hold {
    pub fn begin() -> Self {
        let (generations, deadline) = (generations(), Instant::now() + ORDERLY_TIMEOUT);
        let were_stopped =
            generations.iter().flatten().filter(|(_, job)| job.is_stopped).map(|(pid, _)| *pid).collect();
        for generation in generations {
            generation.iter().for_each(|(pid, _)| signal(*pid, Signal::STOP));
            let runs = |(pid, _): &(u32, Job)| Job::of(*pid).is_some_and(|job| !job.is_stopped && !job.is_zombie);
            while Instant::now() < deadline && generation.iter().any(runs) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        Self { were_stopped }
    }

    pub fn renew(&self) {
        signal_all(Signal::STOP);
    }

    pub fn release(self) {
        let youngest_first = generations().into_iter().rev().flatten().map(|(pid, _)| pid);
        youngest_first.filter(|pid| !self.were_stopped.contains(pid)).for_each(|pid| signal(pid, Signal::CONT));
    }
}

/// Every process but init: those without a parent among them, then their children, and so on.
fn generations() -> Vec<Vec<(u32, Job)>> {
    let mut rest: HashMap<_, _> = procs::visitors().filter_map(|pid| Some((pid, Job::of(pid)?))).collect();
    let next = || {
        let pids: HashSet<_> = rest.keys().copied().collect();
        Some(rest.extract_if(|_, job| !pids.contains(&job.parent)).collect::<Vec<_>>()).filter(|it| !it.is_empty())
    };
    std::iter::from_fn(next).collect()
}

fn signal(pid: u32, signal: Signal) {
    let _ = Pid::from_raw(pid as i32).map(|pid| rustix::process::kill_process(pid, signal));
}

/// `kill(-1)`: every process but init, and none can fork its way out.
pub fn signal_all(signal: Signal) {
    let _ = rustix::process::kill_process_group(Pid::INIT, signal);
}
