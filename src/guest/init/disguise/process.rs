//! What `/proc/PID` says of a process: its age, its parent, its cgroup and its mounts, and for a decoy its name.

use std::sync::Arc;

use rustix::time::ClockId;

use super::system::Affinities;
use crate::guest::init::scene::{Running, Scene};
use crate::guest::init::shared::Shared;
use crate::guest::machine::services::{Decoy, Role};
use crate::guest::machine::{self, cpu, storage};
use crate::guest::names::INIT_NAME;
use crate::guest::procs;

const ALL_CAPABILITIES: &str = "000001ffffffffff";

pub struct Stage<'a> {
    pub scene: &'a Scene,
    pub shared: &'a Arc<Shared>,
    pub affinities: &'a Affinities,
}

/// What init or a decoy seems to be.
struct Persona {
    role: Role,
    command: String,
    program: String,
    cgroup: Option<String>,
    parent: u32,
    /// In Unix time.
    started: f64,
    /// Resident, in KiB.
    size: u64,
}

impl Stage<'_> {
    fn persona(&self, pid: u32) -> Option<Persona> {
        if pid == 1 {
            let (command, program, cgroup) =
                (INIT_NAME.into(), "/usr/lib/systemd/systemd".into(), Some("/init.scope".into()));
            let started = self.scene.model.given.booted as f64;
            return Some(Persona { role: Role::Service, command, program, cgroup, parent: 0, started, size: 12_648 });
        }
        let Running { decoy: Decoy { role, unit, command, program, size, .. }, started } = self.scene.decoy(pid)?;
        let persona = Persona {
            role,
            command,
            program,
            cgroup: Some(format!("/system.slice/{unit}.service")),
            parent: 1,
            started,
            size,
        };
        Some(match role {
            Role::Service => persona,
            Role::KernelThread => {
                let first = self.scene.find_decoy(|decoy| decoy.role == role).filter(|first| *first != pid);
                Persona { program: String::new(), cgroup: Some("/".into()), parent: first.unwrap_or(0), ..persona }
            }
            Role::Session => {
                let (visitor, parent) = (self.shared.visitor.get()?, self.scene.service("ssh").unwrap_or(1));
                let command = format!("sshd: {}@pts/0", visitor.name);
                Persona { command, cgroup: None, parent, started: visitor.arrived - 0.2, ..persona }
            }
        })
    }

    /// The file that init or a decoy seems to run. A kernel thread's is empty.
    pub fn program(&self, pid: u32) -> Option<String> {
        self.persona(pid).map(|persona| persona.program)
    }

    /// `None` leaves the file as it is. `real` reads it.
    pub fn content(&self, pid: u32, leaf: &str, real: impl FnOnce() -> Option<Vec<u8>>) -> Option<Vec<u8>> {
        let (model, persona) = (&self.scene.model, self.persona(pid));
        let (cgroup, uid) =
            (persona.as_ref().and_then(|it| it.cgroup.clone()), self.shared.visitor.get().map_or(0, |it| it.uid));
        let session = 100 + model.uptime(self.shared.visitor.get().map_or(0.0, |it| it.arrived)) as u64 / 600;
        let text = match (leaf, &persona) {
            ("mounts", _) => storage::mounts(model),
            ("mountinfo", _) => storage::mountinfo(model),
            ("mountstats", _) => storage::mountstats(),
            ("cgroup", _) => {
                format!("0::{}\n", cgroup.unwrap_or(format!("/user.slice/user-{uid}.slice/session-{session}.scope")))
            }
            ("loginuid", _) => cgroup.map_or(uid, |_| u32::MAX).to_string(),
            ("cpuset", _) => "/\n".into(),
            ("attr/current" | "attr/apparmor/current", _) => "unconfined\n".into(),
            ("oom_score_adj" | "oom_adj", _) => "0\n".into(),
            ("uid_map" | "gid_map", _) => format!("{:10} {:10} {:10}\n", 0, 0, u32::MAX),
            ("sched", _) => String::from_utf8_lossy(&real()?).lines().take(2).map(|line| format!("{line}\n")).collect(),
            ("environ", Some(_)) if pid == 1 => {
                format!("HOME=/\0TERM=linux\0BOOT_IMAGE=/boot/vmlinuz-{}\0", model.kernel.release)
            }
            ("cmdline", Some(it)) if it.command.starts_with('/') => it.command.replace(' ', "\0") + "\0",
            ("cmdline", Some(it)) => it.command.clone(),
            ("cmdline", None) => return procs::as_typed(&real()?).map(<[u8]>::to_vec),
            ("statm", Some(it)) => {
                format!("{} {} {} 0 0 {} 0\n", mapped(it.size) / 4, it.size / 4, it.size / 6, it.size / 12)
            }
            ("stat", _) => return self.stat(pid, persona.as_ref(), &real()?),
            ("status", _) => return Some(self.status(pid, persona.as_ref(), &real()?)),
            _ => return None,
        };
        Some(text.into())
    }

    fn parent(&self, pid: u32, persona: Option<&Persona>) -> Option<u32> {
        persona.map(|persona| persona.parent).or_else(|| self.shared.children.parent_of(pid))
    }

    fn stat(&self, pid: u32, persona: Option<&Persona>, real: &[u8]) -> Option<Vec<u8>> {
        // The program's name comes first, in brackets, and may hold anything.
        let (name, rest) = real.split_at(real.iter().rposition(|&byte| byte == b')')? + 1);
        let (model, now, clock) = (&self.scene.model, machine::now(), rustix::time::clock_gettime(ClockId::Boottime));
        let ahead = model.uptime(now) - clock.tv_sec as f64 - clock.tv_nsec as f64 / 1e9;
        let ticks = |seconds: f64| (seconds * 100.0) as u64;
        // Fields are numbered as in proc(5).
        let made_up = |number, real: u64| match (number, persona) {
            (4, _) => self.parent(pid, persona).map(u64::from),
            (22, None) => Some(ticks(real as f64 / 100.0 + ahead)),
            (39, _) => Some(real % u64::from(model.given.cpus)),
            (_, None) => None,
            (9, Some(it)) if it.role == Role::KernelThread => Some(0x0020_8040),
            (14 | 15, Some(it)) => Some(ticks((now - it.started) * (model.roll(pid) % 40) as f64 / 1e6)),
            (20, _) => Some(1),
            (22, Some(it)) => Some(ticks(it.started - model.given.booted as f64)),
            (23, Some(it)) => Some(mapped(it.size) * 1024),
            (24, Some(it)) => Some(it.size / 4),
            (16 | 17 | 26..=30 | 45..=51, _) => Some(0),
            _ => None,
        };
        let fields = str::from_utf8(rest).ok()?.split_whitespace().zip(3..).map(|(field, number)| {
            field.parse().ok().and_then(|real| made_up(number, real)).map_or(format!(" {field}"), |it| format!(" {it}"))
        });
        Some([name, fields.collect::<String>().as_bytes(), b"\n"].concat())
    }

    fn status(&self, pid: u32, persona: Option<&Persona>, real: &[u8]) -> Vec<u8> {
        let cpus = self.affinities.of(self.scene, pid);
        let made_up = |name: &str, real: &str| match (name, persona) {
            ("PPid", _) => self.parent(pid, persona).map(|parent| parent.to_string()),
            ("Seccomp" | "Seccomp_filters" | "NoNewPrivs" | "Mems_allowed_list", _) => Some("0".into()),
            ("CapBnd" | "CapPrm" | "CapEff", _) if real.contains(|digit| digit != '0') => Some(ALL_CAPABILITIES.into()),
            ("Cpus_allowed", _) => Some(cpu::mask(&cpus, self.scene.model.given.cpus)),
            ("Cpus_allowed_list", _) => Some(cpu::list(cpus.iter().copied())),
            ("Threads", Some(_)) => Some("1".into()),
            ("VmPeak" | "VmSize", Some(it)) => Some(format!("{:8} kB", mapped(it.size))),
            ("VmHWM" | "VmRSS", Some(it)) => Some(format!("{:8} kB", it.size)),
            _ => None,
        };
        let lines = real.split_inclusive(|&byte| byte == b'\n').map(|line| {
            let field = str::from_utf8(line).ok().and_then(|line| line.trim_end().split_once(":\t"));
            field
                .and_then(|(name, real)| Some(format!("{name}:\t{}\n", made_up(name, real)?).into()))
                .unwrap_or(line.to_vec())
        });
        lines.flatten().collect()
    }
}

/// The size of the mappings of a process with this much resident, in KiB.
fn mapped(resident: u64) -> u64 {
    resident / 4 * 4 * 3
}
