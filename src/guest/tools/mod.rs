//! Stand-ins for the programs that cannot work in a box. They run as the visitor, and ask init for the rest.

mod client;
mod crontab;
mod hardware;
mod hostname;
mod iptables;
mod passwd;
mod ping;
mod prompt;
mod relay;
mod su;
mod sudo;
mod systemctl;
mod unit_file;

use std::ffi::OsString;
use std::process::ExitCode;

use self::client::Status;
use super::sys;

#[derive(Clone, Copy)]
pub enum Need {
    Always,
    Machine,
    Nvidia,
}

pub struct Tool {
    /// Where it goes if the image lacks it.
    pub path: &'static str,
    pub mode: u32,
    pub need: Need,
    run: fn(Vec<OsString>) -> Status,
}

impl Tool {
    const fn new(path: &'static str, mode: u32, need: Need, run: fn(Vec<OsString>) -> Status) -> Self {
        Self { path, mode, need, run }
    }

    pub fn name(&self) -> &'static str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// The setuid bits are for looks: the kernel ignores them here.
pub const TOOLS: [Tool; 16] = [
    Tool::new("/usr/bin/sudo", 0o4755, Need::Always, sudo::run),
    Tool::new("/usr/bin/su", 0o4755, Need::Always, su::run),
    Tool::new("/usr/bin/passwd", 0o4755, Need::Always, passwd::run),
    Tool::new("/usr/bin/crontab", 0o2755, Need::Always, crontab::run),
    Tool::new("/usr/bin/systemctl", 0o755, Need::Machine, systemctl::run),
    Tool::new("/usr/bin/journalctl", 0o755, Need::Machine, systemctl::journalctl),
    Tool::new("/usr/bin/systemd-detect-virt", 0o755, Need::Machine, hardware::detect_virt),
    Tool::new("/usr/bin/hostname", 0o755, Need::Machine, hostname::run),
    Tool::new("/usr/bin/hostnamectl", 0o755, Need::Machine, hostname::hostnamectl),
    Tool::new("/usr/bin/ping", 0o755, Need::Machine, ping::run),
    Tool::new("/usr/bin/lspci", 0o755, Need::Machine, hardware::lspci),
    Tool::new("/usr/bin/dmesg", 0o755, Need::Machine, hardware::dmesg),
    Tool::new("/usr/sbin/dmidecode", 0o755, Need::Machine, hardware::dmidecode),
    Tool::new("/usr/sbin/iptables", 0o755, Need::Machine, iptables::run),
    Tool::new("/usr/sbin/iptables-save", 0o755, Need::Machine, iptables::save),
    Tool::new("/usr/bin/nvidia-smi", 0o755, Need::Nvidia, hardware::nvidia_smi),
];

/// A name that is no tool's is a decoy's program, which does nothing.
pub fn run(name: &str, arguments: Vec<OsString>) -> ExitCode {
    sys::end_on_closed_pipe();
    let status = TOOLS.iter().find(|tool| tool.name() == name).map_or(Ok(0), |tool| (tool.run)(arguments));
    ExitCode::from(status.unwrap_or_else(|error| {
        let message = error.to_string();
        eprintln!("{name}: {}", message.split(" (os error").next().unwrap_or_default());
        1
    }))
}
