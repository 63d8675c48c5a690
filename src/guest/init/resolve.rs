//! Finds the file that a path leads to for a visitor's thread, however it is spelled.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;

use crate::guest::paths::{fd_path, raw};
use crate::guest::procs;
use crate::wire::Raw;

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// As many as the kernel follows.
const MAX_LINKS: u32 = 40;
const PROC_ROOT_INODE: u64 = 1;

/// What a path leads to.
pub struct Target {
    pub fd: OwnedFd,
    pub stat: Stat,
}

impl Target {
    fn new(fd: OwnedFd) -> Result<Self, Errno> {
        Ok(Self { stat: rustix::fs::fstat(&fd)?, fd })
    }

    pub fn is_file(&self) -> bool {
        FileType::from_raw_mode(self.stat.st_mode).is_file()
    }

    pub fn is_in_proc(&self) -> bool {
        rustix::fs::fstatfs(&self.fd).is_ok_and(|mount| mount.f_type == rustix::fs::PROC_SUPER_MAGIC)
    }

    /// Absolute, and free of symlinks. `None` if it is longer than the kernel tells.
    pub fn path(&self) -> Option<Raw> {
        fs::read_link(fd_path(self.fd.as_fd())).ok().map(raw)
    }
}

/// The quick way, for an absolute path. `None` if it leaves the root's mount, and so may depend on who asks.
pub fn on_root_mount(path: &[u8]) -> Option<Result<Target, Errno>> {
    match rustix::fs::openat2(CWD, path, HANDLE, Mode::empty(), ResolveFlags::NO_XDEV) {
        found @ (Ok(_) | Err(Errno::NOENT | Errno::NOTDIR)) => Some(found.and_then(Target::new)),
        Err(_) => None,
    }
}

/// An empty path means `directory` itself, which may be any descriptor. `flags` may be `NOFOLLOW`.
pub fn resolve(thread: u32, directory: i32, path: &[u8], flags: OFlags) -> Result<Target, Errno> {
    let open = |path: &str| rustix::fs::open(path, HANDLE, Mode::empty());
    // A thread that has changed user hides its root, which is seldom another than ours.
    let root = || open(&format!("/proc/{thread}/root")).or_else(|_| open("/"));
    let mut at = match path.first() {
        Some(b'/') => root(),
        _ if directory == libc::AT_FDCWD => open(&format!("/proc/{thread}/cwd")),
        _ => open(&format!("/proc/{thread}/fd/{directory}")),
    }?;
    let mut names = reversed_names(path);
    let relative = names.iter().rev().map(Vec::as_slice).collect::<Vec<_>>().join(&b'/');
    let plain = ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
    if !names.is_empty()
        && let found @ (Ok(_) | Err(Errno::NOENT | Errno::NOTDIR)) =
            rustix::fs::openat2(&at, relative, HANDLE | flags, Mode::empty(), plain)
    {
        return found.and_then(Target::new);
    }
    let mut links = 0;
    while let Some(name) = names.pop() {
        let here = Target::new(at)?;
        if name == b".." && root().and_then(Target::new).is_ok_and(|root| is_same(&root.stat, &here.stat)) {
            at = here.fd;
            continue;
        }
        let next = Target::new(rustix::fs::openat(&here.fd, &*name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?)?;
        if !FileType::from_raw_mode(next.stat.st_mode).is_symlink()
            || names.is_empty() && flags.contains(OFlags::NOFOLLOW)
        {
            at = next.fd;
            continue;
        }
        links += 1;
        let text = match (&*name, here.is_in_proc()) {
            _ if links > MAX_LINKS => return Err(Errno::LOOP),
            // A process's links lead to what it holds, whatever their text says.
            (_, true) if here.stat.st_ino != PROC_ROOT_INODE => {
                at = rustix::fs::openat(&here.fd, &*name, HANDLE, Mode::empty())?;
                continue;
            }
            // These would lead to init's own entries.
            (b"self", true) => process_of(thread).to_string().into(),
            (b"thread-self", true) => format!("{}/task/{thread}", process_of(thread)).into(),
            _ => rustix::fs::readlinkat(&next.fd, "", Vec::new())?.into_bytes(),
        };
        at = if text.starts_with(b"/") { root()? } else { here.fd };
        names.extend(reversed_names(&text));
    }
    Target::new(at)
}

/// A slash at the end asks for a directory, as `/.` does.
fn reversed_names(path: &[u8]) -> Vec<Vec<u8>> {
    let names = path.rsplit(|&byte| byte == b'/').filter(|name| !name.is_empty());
    path.ends_with(b"/").then_some(&b"."[..]).into_iter().chain(names).map(<[u8]>::to_vec).collect()
}

fn process_of(thread: u32) -> u32 {
    procs::identify(thread).map_or(thread, |process| process.pid)
}

fn is_same(one: &Stat, other: &Stat) -> bool {
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn every_spelling_of_self_leads_to_the_caller() {
        let folder = tempfile::tempdir().unwrap();
        let mut cat = Command::new("cat").current_dir(&folder).stdin(Stdio::piped()).spawn().unwrap();
        symlink("/proc/mounts", folder.path().join("link")).unwrap();
        symlink("loop", folder.path().join("loop")).unwrap();
        let find =
            |path: &str, flags| resolve(cat.id(), libc::AT_FDCWD, path.as_bytes(), flags).map(|it| it.path().unwrap());
        for path in
            ["/proc/self/mounts", "//proc/./self/../mounts", "link", "/../proc/self/cwd/link", "/dev/fd/../mounts"]
        {
            assert_eq!(find(path, OFlags::empty()), Ok(format!("/proc/{}/mounts", cat.id()).into()), "{path}");
        }
        assert!(find("link", OFlags::NOFOLLOW).unwrap().ends_with(b"/link"));
        assert_eq!(
            ["loop", "link/", "no"].map(|path| find(path, OFlags::empty()).err()),
            [Errno::LOOP, Errno::NOTDIR, Errno::NOENT].map(Some)
        );
        assert!(cat.wait().unwrap().success());
    }
}
