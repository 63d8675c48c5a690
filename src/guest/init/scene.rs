//! The machine as it stands in this box: its model, and what has been started or set since.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use rustix::fs::{MemfdFlags, Stat};

use super::children::{Children, Kin, Streams};
use crate::Locked;
use crate::guest::accounts::Account;
use crate::guest::interfaces;
use crate::guest::link::Link;
use crate::guest::machine::services::{Decoy, Role};
use crate::guest::machine::{self, Model};
use crate::guest::names::{DECOYS_NAME, HELPER};
use crate::guest::petition::Job;

pub const HOSTNAME: &str = "sys/kernel/hostname";
/// The most files of `/proc/sys` that keep what was written to them, and the most that each gives back.
const MAX_SETTINGS: usize = 64;
const MAX_SETTING: usize = 4096;
const START_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Scene {
    pub model: Model,
    /// The pod's.
    pub address: Option<IpAddr>,
    /// For each of our tools, what a reader of its file gets.
    pub originals: OnceLock<HashMap<Version, OwnedFd>>,
    hostname: Vec<u8>,
    architecture: Vec<u8>,
    decoys: Mutex<HashMap<u32, Running>>,
    settings: Mutex<HashMap<String, File>>,
}

#[derive(Clone)]
pub struct Running {
    pub decoy: Decoy,
    /// In Unix time.
    pub started: f64,
}

/// A file, for as long as nobody writes to it.
#[derive(PartialEq, Eq, Hash)]
pub struct Version(u64, i64, i64);

impl From<&Stat> for Version {
    fn from(stat: &Stat) -> Self {
        Self(stat.st_ino, stat.st_mtime, stat.st_mtime_nsec as i64)
    }
}

/// A file in memory.
pub fn memory_file(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("", MemfdFlags::CLOEXEC)?);
    file.write_all(content).map(|()| file)
}

impl Scene {
    pub fn new(model: Model) -> Self {
        let [_, hostname, _, _, architecture] = Self::uname(None);
        let (originals, decoys, settings) = (OnceLock::new(), Mutex::default(), Mutex::default());
        Self { model, address: interfaces::own_address(), originals, hostname, architecture, decoys, settings }
    }

    /// The fields of `uname`, which are the real ones without a scene.
    pub fn uname(scene: Option<&Self>) -> [Vec<u8>; 5] {
        let Some(scene) = scene else {
            let real = rustix::system::uname();
            return [real.sysname(), real.nodename(), real.release(), real.version(), real.machine()]
                .map(|it| it.to_bytes().into());
        };
        let kernel = scene.model.kernel.clone();
        [
            "Linux".into(),
            scene.hostname().into(),
            kernel.release.into(),
            kernel.version.into(),
            scene.architecture.clone(),
        ]
    }

    pub fn hostname(&self) -> String {
        String::from_utf8_lossy(self.setting(HOSTNAME).as_ref().unwrap_or(&self.hostname).trim_ascii_end()).into_owned()
    }

    /// What was last written to a file of `/proc`.
    pub fn setting(&self, name: &str) -> Option<Vec<u8>> {
        let mut value = vec![0; MAX_SETTING];
        let length = self.settings.locked().get(name)?.read_at(&mut value, 0).ok().filter(|length| *length > 0)?;
        value.truncate(length);
        Some(value)
    }

    /// From now on the setting is what `file` holds.
    pub fn set(&self, name: &str, file: File) {
        let mut settings = self.settings.locked();
        if settings.len() < MAX_SETTINGS || settings.contains_key(name) || name == HOSTNAME {
            settings.insert(name.into(), file);
        }
    }

    pub fn decoy(&self, pid: u32) -> Option<Running> {
        self.decoys.locked().get(&pid).cloned()
    }

    pub fn decoys(&self) -> usize {
        self.decoys.locked().len()
    }

    /// The first that fits.
    pub fn find_decoy(&self, fits: impl Fn(&Decoy) -> bool) -> Option<u32> {
        self.decoys.locked().iter().filter(|(_, running)| fits(&running.decoy)).map(|(pid, _)| *pid).min()
    }

    pub fn service(&self, unit: &str) -> Option<u32> {
        self.find_decoy(|decoy| decoy.unit == unit)
    }

    pub fn session(&self) -> Option<u32> {
        self.find_decoy(|decoy| decoy.role == Role::Session)
    }

    /// Returns whether it was one.
    pub fn forget_decoy(&self, pid: u32) -> bool {
        self.decoys.locked().remove(&pid).is_some()
    }

    /// Starts the decoys as if at the boot, with gaps between their process ids.
    pub fn boot(&self, children: &Children, decoys: Vec<Decoy>) -> io::Result<Vec<u32>> {
        rustix::thread::set_name(c"systemd")?;
        let gap = |decoy: &Decoy| match decoy.role {
            Role::KernelThread => self.model.roll(&decoy.name) % 9,
            _ if decoy.unit == "systemd-journald" => 150,
            Role::Service => self.model.roll(&decoy.unit) % 40,
            Role::Session => 300,
        };
        let plan = decoys.into_iter().map(|decoy| (gap(&decoy) as u32, decoy)).collect();
        self.start(children, plan, |pid| self.model.given.booted as f64 + f64::from(pid) / 70.0)
    }

    /// The program that starts it is in the box, and by now may be the visitor's. It could pass one of their processes
    /// off as the service, whose start and doings are recorded all the same.
    pub fn restart(&self, children: &Children, decoy: Decoy) -> io::Result<()> {
        self.start(children, vec![(0, decoy)], |_| machine::now()).map(drop)
    }

    fn start(
        &self,
        children: &Children,
        plan: Vec<(u32, Decoy)>,
        started: impl Fn(u32) -> f64,
    ) -> io::Result<Vec<u32>> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(START_TIMEOUT))?;
        let job = Job { program: HELPER.into(), argv: vec![DECOYS_NAME.into()], cwd: "/".into(), ..Job::default() };
        children.start(&Account::default(), &job, Streams::of([theirs.as_fd(); 3]), Kin::default())?;
        drop(theirs);
        let mut link = Link::untrusted(ours);
        link.send(&plan, &[])?;
        let pids: Vec<u32> = link.receive()?;
        let running = pids.iter().zip(plan).map(|(pid, (_, decoy))| (*pid, Running { decoy, started: started(*pid) }));
        self.decoys.locked().extend(running);
        Ok(pids)
    }
}
