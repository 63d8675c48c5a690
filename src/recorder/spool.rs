//! Input that is on record, and that its program has not yet taken: first in memory, then in a file without a name.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;

use super::record::Recorder;
use crate::event::Reason;

/// The witness holds a window's worth besides.
const MEMORY_LIMIT: usize = 64 * 1024;

pub(crate) struct Spool {
    recorder: Arc<Recorder>,
    source: IpAddr,
    memory: VecDeque<Bytes>,
    in_memory: usize,
    /// Comes after `memory`.
    file: Option<File>,
    read: u64,
    /// All of it is charged to the source until the file has been read to its end.
    written: u64,
}

impl Spool {
    pub fn new(recorder: Arc<Recorder>, source: IpAddr) -> Self {
        Self { recorder, source, memory: VecDeque::new(), in_memory: 0, file: None, read: 0, written: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.in_memory == 0 && self.written == 0
    }

    pub fn is_on_disk(&self) -> bool {
        self.written > 0
    }

    pub fn has_memory(&self) -> bool {
        self.in_memory < MEMORY_LIMIT && !self.is_on_disk()
    }

    /// Adds to the memory while it has room, and then to the file. Gives `data` back if the ledger has no room for it.
    pub fn push(&mut self, data: Bytes) -> Result<Option<Bytes>, Reason> {
        let (context, length) = (&self.recorder.context, data.len() as u64);
        if self.has_memory() {
            self.in_memory += data.len();
            // Keystrokes are joined, or each would cost more than its bytes.
            match self.memory.back_mut().filter(|last| last.len() + data.len() <= 1024) {
                Some(last) => *last = [&last[..], &data].concat().into(),
                None => self.memory.push_back(data),
            }
            return Ok(None);
        } else if !context.ledger.charge_spool(self.source, length) {
            return Ok(Some(data));
        }
        let offset = self.written;
        self.written += length;
        let written = self.recorder.lane.run(|| {
            context.store.write(|| {
                let file = match &mut self.file {
                    Some(file) => file,
                    none => none.insert(tempfile::tempfile_in(context.store.private())?),
                };
                file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(&data))
            })
        });
        self.checked(written).map(|()| None)
    }

    /// Up to `most` bytes.
    pub fn pop(&mut self, most: usize) -> Result<Option<Bytes>, Reason> {
        if most == 0 {
            return Ok(None);
        }
        if let Some(first) = self.memory.front_mut() {
            let data = first.split_to(most.min(first.len()));
            self.memory.pop_front_if(|first| first.is_empty());
            self.in_memory -= data.len();
            return Ok(Some(data));
        }
        let Some(file) = &mut self.file else { return Ok(None) };
        let mut data = vec![0; (self.written - self.read).min(most as u64) as usize];
        let read =
            self.recorder.lane.run(|| file.seek(SeekFrom::Start(self.read)).and_then(|_| file.read_exact(&mut data)));
        self.checked(self.recorder.context.store.watch(read))?;
        self.read += data.len() as u64;
        if self.read == self.written {
            self.clear();
        }
        Ok(Some(data.into()))
    }

    pub fn clear(&mut self) {
        (self.memory, self.in_memory, self.read) = (VecDeque::new(), 0, 0);
        if let written @ 1.. = std::mem::take(&mut self.written) {
            // Closing it frees its blocks, which takes a while.
            crate::off_worker(|| self.file = None);
            self.recorder.context.ledger.refund_spool(self.source, written);
        }
    }

    fn checked(&self, outcome: io::Result<()>) -> Result<(), Reason> {
        outcome.map_err(|_| Reason::NotRecording).inspect_err(|reason| self.recorder.end.end(*reason))
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.clear();
    }
}
