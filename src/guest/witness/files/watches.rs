//! inotify watches on the box's directories, and the paths that their events name.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::process::Uid;

use super::tree::{MAX_PATH, push_name};
use crate::guest::paths::fd_path;
use crate::wire::Raw;

/// Each costs about a kilobyte of the witness's memory, in the kernel.
const MAX_WATCHES: usize = 65_536;

pub type Watch = i32;

pub struct Event {
    pub watch: Watch,
    pub flags: ReadFlags,
    pub cookie: u32,
    name: Option<Vec<u8>>,
}

/// An instance whose watches count against a user of its own: root's allowance is the whole node's, and the
/// kubelet needs it.
pub fn instance() -> io::Result<OwnedFd> {
    let random = RandomState::new().hash_one(());
    // A user namespace maps only the lowest 65,536.
    let users = [1_000_000_000 + random % 1_000_000_000, 20_000 + random % 40_000].map(|uid| Uid::from_raw(uid as u32));
    users.into_iter().find(|&uid| rustix::thread::set_thread_res_uid(None, uid, None).is_ok());
    let instance = inotify::init(CreateFlags::NONBLOCK);
    rustix::thread::set_thread_res_uid(None, Uid::ROOT, None)?;
    Ok(instance?)
}

/// The events that are queued now, and not those that a busy visitor adds meanwhile.
pub fn queued(instance: &OwnedFd) -> Vec<Event> {
    let mut left = rustix::io::ioctl_fionread(instance).unwrap_or(0);
    let mut buffer = [MaybeUninit::uninit(); 8192];
    let (mut reader, mut events) = (inotify::Reader::new(instance, &mut buffer), Vec::new());
    while (left > 0 || !reader.is_buffer_empty())
        && let Ok(event) = reader.next()
    {
        let name = event.file_name().map(|name| name.to_bytes().to_vec());
        left = left.saturating_sub(16 + name.as_ref().map_or(0, |name| (name.len() as u64 + 1).next_multiple_of(16)));
        events.push(Event { watch: event.wd(), flags: event.events(), cookie: event.cookie(), name });
    }
    events
}

pub struct Watches {
    /// `None` if the node would give no instance.
    pub instance: Option<OwnedFd>,
    /// Each directory's parent and name, so that one rename moves all beneath it. A mount has its whole path.
    places: HashMap<Watch, (Option<Watch>, Box<[u8]>)>,
    /// Some directory could not be watched.
    pub ran_out: bool,
}

impl Watches {
    pub fn new() -> Self {
        Self { instance: instance().ok(), places: HashMap::new(), ran_out: false }
    }

    /// Writes are not watched: there may be millions, and closing the file tells as much.
    pub fn add(&mut self, fd: BorrowedFd, parent: Option<Watch>, name: &[u8]) -> Option<Watch> {
        let flags = WatchFlags::CREATE | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB | WatchFlags::MOVE;
        let instance = self.instance.as_ref().filter(|_| self.places.len() < MAX_WATCHES);
        let watch = instance.and_then(|it| inotify::add_watch(it, fd_path(fd), flags | WatchFlags::DELETE).ok());
        self.ran_out |= watch.is_none();
        self.places.insert(watch?, (parent, name.into()));
        watch
    }

    pub fn remove(&mut self, watch: Watch) {
        self.places.remove(&watch);
    }

    pub fn path(&self, event: &Event) -> Option<Raw> {
        let mut names: Vec<&[u8]> = event.name.as_deref().into_iter().collect();
        let (mut next, mut length) = (Some(event.watch), 0);
        while let Some(watch) = next {
            let (parent, name) = self.places.get(&watch).filter(|_| length <= MAX_PATH)?;
            names.push(name);
            (next, length) = (*parent, length + name.len() + 1);
        }
        let mut path = Vec::with_capacity(length + event.name.as_ref().map_or(0, Vec::len));
        names.iter().rev().for_each(|name| push_name(&mut path, name));
        (path.len() <= MAX_PATH).then(|| path.into())
    }
}
