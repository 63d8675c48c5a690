//! Hands over a made-up file in the place of one that would tell, and says where such links lead.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::process::Stage;
use super::reply::Reply;
use super::running::{self, Running};
use crate::guest::init::caller::{Caller, Identity};
use crate::guest::init::resolve::{self, Target};
use crate::guest::init::scene::{HOSTNAME, Version, memory_file};
use crate::guest::init::syscalls::WATCHED_FD;
use crate::guest::machine::procfs;
use crate::guest::paths::fd_path;
use crate::guest::sys::{self, Placing};

/// The links of a process that are made up, with the inodes of a host's own namespaces.
const NAMESPACES: [(&str, u32); 8] = [
    ("cgroup", 4_026_531_835),
    ("pid", 4_026_531_836),
    ("pid_for_children", 4_026_531_836),
    ("user", 4_026_531_837),
    ("uts", 4_026_531_838),
    ("ipc", 4_026_531_839),
    ("net", 4_026_531_840),
    ("mnt", 4_026_531_841),
];

/// Programs that refuse a file whose descriptor is not of the inode that its path has.
const COMPARING: [&str; 4] = ["cp\n", "mv\n", "install\n", "tar\n"];
const MAX_COMPARED: usize = 16;

#[derive(Default)]
pub struct Files {
    running: Running,
    /// The threads that have such a file as [`WATCHED_FD`], with what `fstat` says of the real one. Newest first.
    compared: VecDeque<(u32, Vec<u8>)>,
}

impl Files {
    pub fn open(&mut self, stage: &Stage, caller: &Caller, directory: i32, path: u64, flags: i32) -> Option<Reply> {
        let (path, reads) = (caller.path(path)?, flags & libc::O_ACCMODE == libc::O_RDONLY);
        if flags & (libc::O_DIRECTORY | libc::O_PATH | libc::O_EXCL) != 0 || path.is_empty() {
            return None;
        }
        let original =
            |target: &Target| stage.scene.originals.get()?.get(&Version::from(&target.stat)).filter(|_| reads);
        // Most opens are of libraries and the like, and must cost little.
        if let Some(found) = path.starts_with(b"/").then(|| resolve::on_root_mount(&path)).flatten() {
            original(&found.ok()?)?;
        }
        let identity = Identity::of(caller.thread);
        let target =
            caller.resolve(directory, &path, OFlags::from_bits_retain(flags as u32) & OFlags::NOFOLLOW).ok()?;
        target.is_file().then_some(())?;
        let (original, name) = (original(&target), name_in_proc(&target));
        // What the kernel would refuse a user, it still does.
        if identity.is_some() && (original.is_some() || name.is_some()) {
            if !reads {
                return name.filter(|name| name.starts_with("sys/")).map(|_| Reply::Error(Errno::ACCESS));
            }
            // A lease on it must not make init wait.
            reopen(&target.fd, OFlags::NONBLOCK).ok()?;
        }
        let made = match original {
            Some(original) => reopen(original, OFlags::RDONLY),
            None if reads => self.read(stage, caller.thread, &name?, &target)?,
            None => write(stage, &name?, &target)?,
        };
        let Ok(fd) = made else { return Some(Reply::Error(Errno::NOMEM)) };
        let program = std::fs::read_to_string(format!("/proc/{}/comm", caller.thread)).unwrap_or_default();
        let real = COMPARING.contains(&program.as_str()).then(|| sys::stat_bytes(target.fd.as_fd()).ok()).flatten();
        let placing =
            Placing { close_on_exec: flags & libc::O_CLOEXEC != 0, number: real.is_some().then_some(WATCHED_FD) };
        real.into_iter().for_each(|real| self.compared.push_front((caller.thread, real)));
        self.compared.truncate(MAX_COMPARED);
        Some(Reply::File { fd, placing })
    }

    pub fn stat(&self, caller: &Caller, at: u64) -> Option<Reply> {
        let (_, real) = self.compared.iter().find(|(thread, _)| *thread == caller.thread)?;
        Some(Reply::Written { at, bytes: real.clone(), value: 0 })
    }

    fn read(&self, stage: &Stage, thread: u32, name: &str, target: &Target) -> Option<io::Result<OwnedFd>> {
        let scene = stage.scene;
        let content = match process_file(name) {
            Some((pid, leaf)) => stage.content(pid, leaf, || std::fs::read(fd_path(target.fd.as_fd())).ok())?,
            None if name == HOSTNAME => format!("{}\n", scene.hostname()).into(),
            None => scene.setting(name).or_else(|| running::content(scene, name).map(Into::into))?,
        };
        Some(memory_file(&content).and_then(|file| {
            let theirs = reopen(&file, OFlags::RDONLY)?;
            if let Some(name) = procfs::RUNNING.iter().find(|running| **running == name) {
                stage.shared.touch();
                self.running.keep(stage.shared, thread, name, file);
            }
            Ok(theirs)
        }))
    }
}

/// The runtime keeps `/proc/sys` read-only, which no server does. What root writes there is kept, and does nothing.
fn write(stage: &Stage, name: &str, target: &Target) -> Option<io::Result<OwnedFd>> {
    stage.shared.touch();
    let keep = |file: File| reopen(&file, OFlags::RDWR).inspect(|_| stage.scene.set(name, file));
    (name.starts_with("sys/") && target.stat.st_mode & 0o200 != 0).then(|| memory_file(b"").and_then(keep))
}

/// With an offset of its own.
fn reopen(file: impl AsFd, access: OFlags) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(fd_path(file.as_fd()), access | OFlags::CLOEXEC, Mode::empty())?)
}

fn name_in_proc(target: &Target) -> Option<String> {
    let path = target.is_in_proc().then(|| target.path()).flatten()?;
    Some(str::from_utf8(path.strip_prefix(b"/proc/")?).ok()?.into())
}

/// Parts `7/stat` or `7/task/8/stat` into the process and `stat`.
fn process_file(name: &str) -> Option<(u32, &str)> {
    let (pid, rest) = name.split_once('/')?;
    let leaf = rest.strip_prefix("task/").and_then(|rest| rest.split_once('/')).map_or(rest, |(_, leaf)| leaf);
    // A thread has a directory of its own, which is not listed.
    let is_inits = |pid: &u32| std::path::Path::new(&format!("/proc/1/task/{pid}")).exists();
    pid.parse().ok().map(|pid| (if is_inits(&pid) { 1 } else { pid }, leaf))
}

pub fn read_link(stage: &Stage, caller: &Caller, directory: i32, [path, at, room]: [u64; 3]) -> Option<Reply> {
    let path = caller.path(path)?;
    let last = str::from_utf8(path.rsplit(|&byte| byte == b'/').next()?).ok()?;
    let namespace = NAMESPACES.iter().find(|(name, _)| *name == last);
    if namespace.is_none() && !["exe", "root", "cwd"].contains(&last) || room as i32 <= 0 {
        return None;
    }
    let identity = Identity::of(caller.thread);
    let name = name_in_proc(&caller.resolve(directory, &path, OFlags::NOFOLLOW).ok()?)?;
    let (pid, leaf) = process_file(&name)?;
    let text = match (leaf, namespace) {
        (_, Some((kind, inode))) if leaf.starts_with("ns/") => {
            format!("{}:[{inode}]", kind.trim_end_matches("_for_children"))
        }
        _ if identity.is_some() => return None,
        ("exe", _) => match stage.program(pid)? {
            program if program.is_empty() => return Some(Reply::Error(Errno::NOENT)),
            program => program,
        },
        _ => stage.program(pid).map(|_| "/".into())?,
    };
    let bytes: Vec<_> = text.bytes().take(room as u32 as usize).collect();
    Some(Reply::Written { at, value: bytes.len() as i32, bytes })
}
