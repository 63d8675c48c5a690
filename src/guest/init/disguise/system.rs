//! The results of the calls that describe the machine without a file.

use std::collections::HashMap;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::reply::Reply;
use crate::guest::init::caller::{Caller, Identity};
use crate::guest::init::scene::Scene;
use crate::guest::machine::storage::{Mount, Space};
use crate::guest::machine::{self, cpu, memory};
use crate::guest::paths::as_path;
use crate::guest::procs;

/// The most threads whose choice of processors is remembered, and how far up a process's ancestors are asked.
const MAX_AFFINITIES: usize = 1024;
const MAX_ANCESTORS: usize = 8;

/// Little-endian numbers, each of its own width.
fn pack(numbers: impl IntoIterator<Item = (u64, usize)>) -> Vec<u8> {
    numbers.into_iter().flat_map(|(number, width)| number.to_le_bytes().into_iter().take(width)).collect()
}

pub fn uname(scene: &Scene, at: u64) -> Reply {
    let fields = Scene::uname(Some(scene)).into_iter().chain([b"(none)".into()]);
    let bytes = fields.flat_map(|field| field.into_iter().take(64).chain(std::iter::repeat(0)).take(65)).collect();
    Reply::Written { at, bytes, value: 0 }
}

pub fn sysinfo(scene: &Scene, word: usize, at: u64) -> Reply {
    let now = machine::now();
    let (usage, unit) = (memory::usage(&scene.model, now), if word == 8 { 1 } else { 4096 });
    let sizes = [usage.total, usage.free, usage.shared, usage.buffers, 0, 0].map(|size| size * 1024 / unit);
    let first =
        [scene.model.uptime(now).ceil() as u64].into_iter().chain(cpu::load(now).map(|load| (load * 65_536.0) as u64));
    // Each shell asks this as it starts, and to list the processes would take longer than all of its other calls.
    let longs = first.chain(sizes).chain([scene.decoys() as u64 + 3, 0, 0]);
    let mut bytes = pack(longs.map(|long| (long, word)).chain([(unit, 4)]));
    bytes.resize(if word == 8 { 112 } else { 64 }, 0);
    Reply::Written { at, bytes, value: 0 }
}

/// `width` is that of the counts.
pub fn statfs(scene: &Scene, caller: &Caller, directory: i32, path: &[u8], at: u64, width: usize) -> Option<Reply> {
    let _identity = Identity::of(caller.thread);
    let target = caller.resolve(directory, path, OFlags::empty()).ok().filter(|it| !it.is_in_proc())?;
    let (real, place) = (rustix::fs::fstatfs(&target.fd).ok()?, target.path()?);
    let mount = Mount::of(as_path(&place))?;
    let used = if real.f_type == libc::TMPFS_MAGIC { real.f_blocks - real.f_bfree } else { 310 };
    let Space { blocks, free, available, inodes, free_inodes } = mount.space(&scene.model, machine::now(), used);
    let (word, flags) = (caller.word, libc::ST_RELATIME | 0x20);
    let counts = [blocks, free, available, inodes, free_inodes].map(|count| (count, width));
    let rest = [255, 4096, flags, 0, 0, 0, 0].map(|number| (number, word));
    let bytes = pack(
        [(mount.magic, word), (4096, word)]
            .into_iter()
            .chain(counts)
            .chain([(scene.model.roll(mount.path), 8)])
            .chain(rest),
    );
    Some(Reply::Written { at, bytes, value: 0 })
}

/// The processors that threads have asked for. The real ones are never narrowed: they are other ones.
#[derive(Default)]
pub struct Affinities(HashMap<u32, Vec<u32>>);

impl Affinities {
    pub fn of(&self, scene: &Scene, thread: u32) -> Vec<u32> {
        let up = |thread: &u32| procs::identify(*thread).map(|it| if it.pid == *thread { it.ppid } else { it.pid });
        let line = std::iter::successors(Some(thread).filter(|_| !self.0.is_empty()), up);
        let chosen = line.take(MAX_ANCESTORS).find_map(|thread| self.0.get(&thread).cloned());
        chosen.unwrap_or_else(|| (0..scene.model.given.cpus).collect())
    }

    /// `None` if there is no such thread, which the kernel will say.
    fn whose(caller: &Caller, thread: u64) -> Option<u32> {
        if thread as u32 == 0 {
            Some(caller.thread)
        } else {
            Some(thread as u32).filter(|thread| procs::exists(*thread))
        }
    }

    pub fn get(&self, scene: &Scene, caller: &Caller, [thread, room, at]: [u64; 3]) -> Option<Reply> {
        let (room, cpus) = (room as u32 as usize, scene.model.given.cpus as usize);
        if room * 8 < cpus || room % caller.word != 0 {
            return Some(Reply::Error(Errno::INVAL));
        }
        let mut bytes = vec![0u8; (cpus.div_ceil(64) * 8).min(room)];
        for cpu in self.of(scene, Self::whose(caller, thread)?) {
            *bytes.get_mut(cpu as usize / 8)? |= 1 << (cpu % 8);
        }
        Some(Reply::Written { at, value: bytes.len() as i32, bytes })
    }

    pub fn set(&mut self, scene: &Scene, caller: &Caller, [thread, length, at]: [u64; 3]) -> Option<Reply> {
        let is_set = |cpu: &u32| {
            let byte = Some(u64::from(cpu / 8)).filter(|byte| *byte < length);
            byte.and_then(|byte| caller.bytes(at.wrapping_add(byte))).is_some_and(|[bits]| bits >> (cpu % 8) & 1 == 1)
        };
        let (thread, chosen) =
            (Self::whose(caller, thread)?, Vec::from_iter((0..scene.model.given.cpus).filter(is_set)));
        if chosen.is_empty() {
            return Some(Reply::Error(Errno::INVAL));
        }
        self.0.retain(|thread, _| procs::exists(*thread));
        if self.0.len() < MAX_AFFINITIES {
            self.0.insert(thread, chosen);
        }
        Some(Reply::Value(0))
    }
}
