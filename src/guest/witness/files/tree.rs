//! The box's writable mounts, seen through init's descriptors. Nothing here follows a symlink.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::SystemTime;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;

use crate::guest::link::{Edition, Handover, Mount};
use crate::guest::paths::{as_path, fd_path};
use crate::wire::{Entry, Raw};

/// The longest path that is looked at.
pub const MAX_PATH: usize = 32 * 1024;
/// The longest that the kernel takes in one call.
const MAX_STEP: usize = 4000;

/// What `lstat` says, but for the times that a visitor can set.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    device: u64,
    pub inode: u64,
    changed_nanos: i64,
    pub size: u64,
    pub allocated: u64,
    mode: u32,
    uid: u32,
    gid: u32,
    pub links: u32,
}

impl From<Stat> for Stamp {
    fn from(stat: Stat) -> Self {
        let Edition { device, inode, changed_nanos, size } = Edition::from(&stat);
        Self {
            device,
            inode,
            changed_nanos,
            size,
            allocated: stat.st_blocks as u64 * 512,
            mode: stat.st_mode,
            uid: stat.st_uid,
            gid: stat.st_gid,
            links: stat.st_nlink as _,
        }
    }
}

impl Stamp {
    /// For a file of the image that has only been listed. It is like no real one.
    pub fn vague(kind: FileType) -> Self {
        let mode = kind.as_raw_mode();
        Self { device: 0, inode: 0, changed_nanos: 0, size: 0, allocated: 0, mode, uid: 0, gid: 0, links: 0 }
    }

    /// With the mode, owner and size of a real one, which are better to report than none.
    pub fn blurred(self) -> Self {
        Self { inode: 0, links: 0, ..self }
    }

    pub fn is_vague(&self) -> bool {
        (self.inode, self.links) == (0, 0)
    }

    pub fn is_older_than(&self, time: SystemTime) -> bool {
        time.duration_since(SystemTime::UNIX_EPOCH)
            .is_ok_and(|time| i128::from(self.changed_nanos) < time.as_nanos() as i128)
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    /// The same type, mode and owner.
    pub fn looks_like(&self, other: &Self) -> bool {
        !self.is_vague() && !other.is_vague() && (self.mode, self.uid, self.gid) == (other.mode, other.uid, other.gid)
    }

    /// The same type, and known to have had another mode or owner.
    pub fn has_other_access_than(&self, other: &Self) -> bool {
        !self.is_vague() && self.kind() == other.kind() && !self.looks_like(other)
    }

    /// Directories and special files have no content of their own, so their times do not count.
    pub fn is_unchanged_from(&self, other: &Self) -> bool {
        let has_content = self.kind().is_file() || self.kind().is_symlink();
        let version = |stamp: &Self| (stamp.inode, stamp.changed_nanos, stamp.size);
        self.looks_like(other) && (!has_content || version(self) == version(other))
    }

    pub fn edition(&self) -> Edition {
        Edition { device: self.device, inode: self.inode, changed_nanos: self.changed_nanos, size: self.size }
    }

    pub fn entry(&self, path: Raw) -> Entry {
        Entry { path, mode: self.mode, uid: self.uid, gid: self.gid, size: self.size, link: None }
    }
}

/// Something in the box, held without being opened: a FIFO or a device never notices.
pub struct Node {
    pub fd: OwnedFd,
    pub stamp: Stamp,
}

impl Node {
    pub fn new(fd: OwnedFd) -> Option<Self> {
        Some(Self { stamp: rustix::fs::fstat(&fd).ok()?.into(), fd })
    }

    pub fn entry(&self, path: Raw) -> Entry {
        let target = self.stamp.kind().is_symlink().then(|| rustix::fs::readlinkat(&self.fd, "", Vec::new()).ok());
        Entry { link: target.flatten().map(|target| target.into_bytes().into()), ..self.stamp.entry(path) }
    }

    /// Opens a regular file, without waiting for a lease on it.
    pub fn read(&self) -> Option<File> {
        let open = || rustix::fs::open(fd_path(self.fd.as_fd()), OFlags::NONBLOCK, Mode::empty()).ok();
        self.stamp.kind().is_file().then(open).flatten().map(File::from)
    }
}

pub struct Tree {
    /// Longest path first.
    mounts: Vec<(Mount, OwnedFd)>,
    boundaries: HashSet<Raw>,
}

impl Tree {
    pub fn new(handover: Handover, mut next_fd: impl FnMut() -> io::Result<OwnedFd>) -> io::Result<Self> {
        let mounts = handover.mounts.into_iter().map(|mount| Ok((mount, next_fd()?)));
        let mut mounts = mounts.collect::<io::Result<Vec<_>>>()?;
        mounts.sort_by_key(|(mount, _)| std::cmp::Reverse(mount.path.len()));
        Ok(Self { mounts, boundaries: handover.boundaries.into_iter().collect() })
    }

    pub fn roots(&self) -> Vec<Raw> {
        self.mounts.iter().rev().map(|(mount, _)| mount.path.clone()).collect()
    }

    /// Removes a mount point, and so what is mounted on it and beneath. Within the box that would be refused as busy;
    /// from another mount namespace the kernel allows it, and asks for no privilege.
    pub fn detach(&mut self, path: &Raw) -> Option<()> {
        let (place, name) = (as_path(path), as_path(path).file_name()?);
        let parent = self.find(place.parent()?.as_os_str().as_encoded_bytes()).filter(|_| self.is_boundary(path))?;
        let remove = |flags| rustix::fs::unlinkat(&parent.fd, name, flags);
        remove(AtFlags::empty()).or_else(|_| remove(AtFlags::REMOVEDIR)).ok()?;
        self.mounts.retain(|(mount, _)| !as_path(&mount.path).starts_with(place));
        self.boundaries.retain(|boundary| !as_path(boundary).starts_with(place));
        Some(())
    }

    pub fn is_boundary(&self, path: &[u8]) -> bool {
        self.boundaries.contains(path)
    }

    pub fn is_on_disk(&self, path: &[u8]) -> bool {
        self.locate(path).is_some_and(|(mount, ..)| !mount.in_memory)
    }

    /// The mount that holds a path, and the rest of the path.
    fn locate<'a>(&self, path: &'a [u8]) -> Option<(&Mount, BorrowedFd<'_>, &'a [u8])> {
        self.mounts.iter().find_map(|(mount, fd)| {
            let rest = path.strip_prefix(mount.path.strip_suffix(b"/").unwrap_or(&mount.path))?;
            Some((mount, fd.as_fd(), if rest.is_empty() { rest } else { rest.strip_prefix(b"/")? }))
        })
    }

    pub fn find(&self, path: &[u8]) -> Option<Node> {
        let (_, root, mut rest) = self.locate(path)?;
        let mut reached: Option<OwnedFd> = None;
        while !rest.is_empty() {
            let end = rest.get(..MAX_STEP).and_then(|head| head.iter().rposition(|&byte| byte == b'/'));
            let (step, after) = rest.split_at(end.unwrap_or(rest.len()));
            reached = Some(descend(reached.as_ref().map_or(root, AsFd::as_fd), step).ok()?);
            rest = after.get(1..).unwrap_or_default();
        }
        Node::new(reached.or_else(|| root.try_clone_to_owned().ok())?)
    }
}

fn descend(from: BorrowedFd, path: &[u8]) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW;
    let within = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    match rustix::fs::openat2(from, path, flags, Mode::empty(), within) {
        // Before Linux 5.6, or under an older seccomp profile.
        Err(Errno::NOSYS | Errno::PERM) => {
            let mut names = path.split(|&byte| byte == b'/').filter(|&name| name != b"..");
            names.try_fold(from.try_clone_to_owned()?, |at, name| {
                Ok(rustix::fs::openat(at, name, flags, Mode::empty())?)
            })
        }
        opened => Ok(opened?),
    }
}

/// Adds a name to a directory's path.
pub fn push_name(path: &mut Vec<u8>, name: &[u8]) {
    if !path.is_empty() && !path.ends_with(b"/") {
        path.push(b'/');
    }
    path.extend_from_slice(name);
}
