//! Reads files for the backlog: each content once, and within the limits on a file and on a session.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ring::digest::{Context, SHA256};

use super::bait::BaitWatch;
use super::tree::Node;
use crate::guest::witness::backlog::{Body, Sha256};
use crate::guest::witness::shared::Shared;
use crate::wire::{CHUNK, Content, Gap, Raw, layout};

/// The most hashes remembered. Past it, a content may be sent twice.
const MAX_SENT: usize = 200_000;
/// How many times `maxSessionSize` of large files is read once the visit is over. No call can be held by then, and
/// links or sparse files would otherwise let a visitor keep the comparison from ending.
const FINAL_READS: u64 = 4;
/// The largest text file whose original is kept for a diff, and how much of those may wait for a change.
const MAX_ORIGINAL: u64 = 1024 * 1024;
const ORIGINALS_BYTES: usize = 4 * 1024 * 1024;
const ORIGINALS_COUNT: usize = 256;

/// A file that has been hashed, and not yet copied if it is large.
pub struct Reading {
    pub sha256: Sha256,
    source: Source,
}

enum Source {
    Small(Raw),
    Large(File),
}

pub struct Contents {
    shared: Arc<Shared>,
    pub bait: BaitWatch,
    sent: HashSet<Sha256>,
    sent_bytes: u64,
    finally_read: u64,
    /// Oldest first. Most are of files that are only deleted, and are never sent.
    originals: VecDeque<(Raw, Raw, Sha256)>,
}

impl Contents {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            bait: BaitWatch::default(),
            sent: HashSet::new(),
            sent_bytes: 0,
            finally_read: 0,
            originals: VecDeque::new(),
        }
    }

    fn max_file_size(&self) -> u64 {
        self.shared.setup.get().map_or(0, |setup| setup.max_file_size)
    }

    pub fn read(&mut self, node: &Node) -> Option<Reading> {
        let (file, limit) = (node.read()?, self.max_file_size());
        let is_large = node.stamp.size.min(limit) > CHUNK as u64;
        if is_large && self.shared.collect.load(Ordering::Acquire) {
            if self.finally_read > self.shared.setup.get()?.max_session_size.saturating_mul(FINAL_READS) {
                self.shared.backlog.gap(Gap::Limit, "too many large files were left to read at the end");
                return None;
            }
            self.finally_read += node.stamp.size.min(limit);
        }
        self.bait.unnoticed(node, &self.shared.backlog, || {
            if is_large {
                let (sha256, _) = copy(&file, limit, io::sink()).ok()?;
                return Some(Reading { sha256, source: Source::Large(file) });
            }
            // If it has grown since, an event for that is on its way.
            let mut bytes = Vec::with_capacity(node.stamp.size.min(limit) as usize);
            let (sha256, _) = copy(&file, node.stamp.size.min(limit), &mut bytes).ok()?;
            Some(Reading { sha256, source: Source::Small(bytes.into()) })
        })
    }

    /// How the listener gets this content.
    pub fn attach(&mut self, node: &Node, reading: Option<Reading>) -> (Content, Option<Body>) {
        match reading {
            None => {
                self.shared.backlog.gap(Gap::Limit, "a file was not read");
                (Content::Absent, None)
            }
            Some(Reading { sha256, .. }) if self.is_known(&sha256) => (Content::Known(sha256), None),
            Some(_) if !self.has_room() => (Content::Absent, None),
            Some(Reading { sha256, source: Source::Small(bytes) }) => self.send(sha256, Body::Memory(bytes)),
            Some(Reading { source: Source::Large(mut file), .. }) => {
                let limit = self.max_file_size();
                let spooled = self.bait.unnoticed(node, &self.shared.backlog, || {
                    let spool = file.rewind().and_then(|()| tempfile::tempfile_in(layout::SPOOL_DIR))?;
                    copy(&file, limit, &spool).map(|(sha256, length)| (spool, sha256, length))
                });
                match spooled {
                    Ok((file, sha256, length)) => self.send(sha256, Body::Spooled { file, length, sha256 }),
                    Err(_) => self.attach(node, None),
                }
            }
        }
    }

    pub fn is_known(&self, sha256: &Sha256) -> bool {
        self.sent.contains(sha256) || self.shared.backlog.is_held(sha256)
    }

    fn has_room(&self) -> bool {
        let has_room = self.shared.setup.get().is_some_and(|setup| self.sent_bytes < setup.max_session_size);
        if !has_room {
            self.shared
                .backlog
                .gap(Gap::Limit, "captured files have reached maxSessionSize; further ones have no content");
        }
        has_room
    }

    fn send(&mut self, sha256: Sha256, body: Body) -> (Content, Option<Body>) {
        if self.sent.len() < MAX_SENT {
            self.sent.insert(sha256);
        }
        self.sent_bytes += body.len();
        (Content::Attached, Some(body))
    }

    /// Sets a text file's content aside, and returns its hash.
    pub fn keep_original(&mut self, path: &Raw, node: &Node) -> Option<Sha256> {
        if node.stamp.size > MAX_ORIGINAL.min(self.max_file_size()) {
            return None;
        }
        let (file, mut bytes) = (node.read()?, Vec::with_capacity(node.stamp.size as usize));
        let (sha256, _) =
            self.bait.unnoticed(node, &self.shared.backlog, || copy(&file, node.stamp.size, &mut bytes)).ok()?;
        if !bytes.contains(&0) {
            self.originals.retain(|(kept, ..)| kept != path);
            self.originals.push_back((path.clone(), bytes.into(), sha256));
        }
        while self.originals.len() > ORIGINALS_COUNT
            || self.originals.iter().map(|(_, bytes, _)| bytes.len()).sum::<usize>() > ORIGINALS_BYTES
        {
            self.originals.pop_front();
        }
        Some(sha256)
    }

    pub fn take_original(&mut self, path: &Raw) -> Option<(Content, Option<Body>)> {
        let (_, bytes, sha256) = self.originals.remove(self.originals.iter().position(|(kept, ..)| kept == path)?)?;
        // Neither side takes an original for a capture: a later copy of the file is sent in its own right.
        Some(if self.is_known(&sha256) {
            (Content::Known(sha256), None)
        } else {
            (Content::Attached, Some(Body::Memory(bytes)))
        })
    }
}

/// Returns the hash and the length of what was copied.
fn copy(file: &File, limit: u64, to: impl Write) -> io::Result<(Sha256, u64)> {
    let mut hashing = Hashing { context: Context::new(&SHA256), to };
    let length =
        io::copy(&mut io::BufReader::with_capacity(limit.min(CHUNK as u64) as usize, file.take(limit)), &mut hashing)?;
    Ok((hashing.context.finish().as_ref().try_into().map_err(io::Error::other)?, length))
}

struct Hashing<W> {
    context: Context,
    to: W,
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.context.update(bytes);
        self.to.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}
