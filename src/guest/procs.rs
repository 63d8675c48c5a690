//! Reads the box's processes from `/proc`, as init sees it.

use std::fs::{self, File};
use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use rustix::process::Signal;

use super::names::HELPER;
use super::paths::raw;
use crate::wire::{Process, Raw};

/// The most that is kept of one argument list, in bytes and in arguments.
pub const MAX_ARGV_BYTES: usize = 32 * 1024;
pub const MAX_ARGS: usize = 1024;

pub fn exists(thread: u32) -> bool {
    std::path::Path::new(&format!("/proc/{thread}")).exists()
}

/// The numbers that name entries of a directory such as `/proc`, `/proc/1/task` or `/proc/1/fd`.
pub fn numbers_in(directory: &str) -> Vec<u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Every process but init.
pub fn visitors() -> impl Iterator<Item = u32> {
    numbers_in("/proc").into_iter().filter(|&pid| pid != 1)
}

/// The fields of `/proc/PID/stat` that job control needs.
#[derive(Debug, PartialEq)]
pub struct Job {
    pub is_zombie: bool,
    pub is_stopped: bool,
    pub parent: u32,
    pub group: u32,
    pub terminal: u64,
    pub foreground: Option<u32>,
}

impl Job {
    pub fn of(pid: u32) -> Option<Self> {
        Self::parse(&fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    fn parse(stat: &[u8]) -> Option<Self> {
        // The program's name comes first, in brackets, and may hold anything.
        let mut fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace();
        let state = fields.next()?;
        Some(Self {
            is_zombie: state == "Z",
            is_stopped: state == "T",
            parent: fields.next()?.parse().ok()?,
            group: fields.next()?.parse().ok()?,
            terminal: fields.nth(1)?.parse().ok()?,
            foreground: fields.next()?.parse().ok(),
        })
    }
}

/// The process that a thread belongs to, without its program and arguments.
pub fn identify(thread: u32) -> Option<Process> {
    let mut status = [0; 512];
    let length = File::open(format!("/proc/{thread}/status")).ok()?.read(&mut status).ok()?;
    let status = String::from_utf8_lossy(status.get(..length)?);
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
    Some(Process {
        pid: field("Tgid:")?,
        ppid: field("PPid:")?,
        uid: field("Uid:")?,
        executable: Raw::new(),
        argv: Vec::new(),
        truncated: false,
    })
}

/// The start of a process's argument list. It is empty for a zombie, and for a moment during an exec.
pub fn command_line(pid: u32) -> Vec<u8> {
    let mut line = Vec::new();
    if let Ok(file) = File::open(format!("/proc/{pid}/cmdline")) {
        let _ = file.take(MAX_ARGV_BYTES as u64 + 1).read_to_end(&mut line);
    }
    line
}

/// The argument list of one of the box's tools, less what the kernel put before it. `None` for any other.
pub fn as_typed(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(HELPER.as_bytes())?
        .strip_prefix(b"\0")?
        .splitn(2, |&byte| byte == 0)
        .nth(1)
        .filter(|rest| !rest.is_empty())
}

/// Empty unless it is read under the process's own file identity.
pub fn program(pid: u32) -> PathBuf {
    fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default()
}

pub fn ignores(pid: u32, signal: Signal) -> bool {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let mask = |line: &str| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok();
    String::from_utf8_lossy(&status).lines().find_map(mask).is_some_and(|mask| mask >> (signal.as_raw() - 1) & 1 == 1)
}

/// A running process, with its [`program`].
pub fn describe(pid: u32) -> Option<Process> {
    let (line, executable) = (command_line(pid), raw(program(pid)));
    // Any program can give itself a tool's name.
    let line = as_typed(&line).filter(|_| executable == HELPER).unwrap_or(&line);
    let kept = line.get(..line.len().min(MAX_ARGV_BYTES)).filter(|kept| !kept.is_empty())?;
    let mut words = kept.strip_suffix(b"\0").unwrap_or(kept).split(|&byte| byte == 0).map(Raw::copy_from_slice);
    let argv = words.by_ref().take(MAX_ARGS).collect();
    let truncated = line.len() > MAX_ARGV_BYTES || words.next().is_some();
    Some(Process { executable, argv, truncated, ..identify(pid)? })
}

/// The pod's TCP connections that have had no answer yet, as each socket's inode and its target.
pub fn unanswered_connections() -> Vec<(u64, SocketAddr)> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| fs::read_to_string(path).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(parse_unanswered).collect()
}

fn parse_unanswered(line: &str) -> Option<(u64, SocketAddr)> {
    const SYN_SENT: &str = "02";
    let mut fields = line.split_whitespace();
    let (address, port) = fields.nth(2)?.split_once(':').filter(|_| fields.next() == Some(SYN_SENT))?;
    // The address is printed as 32-bit words in the machine's byte order.
    let words = address.as_bytes().chunks(8).map(|word| u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok());
    let bytes: Vec<_> = words.flatten().flat_map(u32::to_ne_bytes).collect();
    let ip = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from)).ok()?;
    Some((fields.nth(5)?.parse().ok()?, SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_connections_that_still_wait_are_listed() {
        let line = |target, state| parse_unanswered(&format!("0: 0:0 {target}:0050 {state} 0:0 0:0 0 0 0 77 1"));
        assert_eq!(line("010200C0", "02"), Some((77, "192.0.2.1:80".parse().unwrap())));
        assert_eq!(line("B80D0120000000000000000001000000", "02"), Some((77, "[2001:db8::1]:80".parse().unwrap())));
        assert_eq!(line("010200C0", "01"), None);
    }

    #[test]
    fn a_programs_name_cannot_forge_its_state() {
        let job = Job::parse(b"7 (x) Z 1 1 1 0) S 1 40 41 34816 -1 0");
        assert_eq!(
            job,
            Some(Job { is_zombie: false, is_stopped: false, parent: 1, group: 40, terminal: 34816, foreground: None })
        );
    }
}
