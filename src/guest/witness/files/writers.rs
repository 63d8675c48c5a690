//! The files that a visitor has open for writing, held so that they can still be read once they are deleted.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use super::tree::Node;
use crate::guest::witness::backlog::Sha256;
use crate::wire::Raw;

/// Past this the oldest is let go. An open that failed is never closed, so some entries are stale.
const MAX_WRITERS: usize = 512;

pub struct Writer {
    pub path: Raw,
    fd: Arc<OwnedFd>,
    opens: u32,
    /// Every open so far only appends.
    pub appends: bool,
    /// `Some` once the file has lost its name, with the version that was captured by then.
    pub deleted: Option<Option<(Sha256, u64)>>,
}

impl Writer {
    pub fn node(&self) -> Option<Node> {
        Node::new(self.fd.try_clone().ok()?)
    }
}

#[derive(Default)]
pub struct Writers(VecDeque<Writer>);

impl Writers {
    pub fn named(&mut self, path: &Raw) -> Option<&mut Writer> {
        self.0.iter_mut().find(|writer| writer.deleted.is_none() && writer.path == path)
    }

    /// Returns the descriptor, if the file was not held yet.
    pub fn open(&mut self, path: &Raw, node: Node, appends: bool) -> Option<Arc<OwnedFd>> {
        if let Some(writer) = self.named(path) {
            (writer.opens, writer.appends) = (writer.opens.saturating_add(1), writer.appends && appends);
            return None;
        }
        let fd = Arc::new(node.fd);
        self.0.push_back(Writer { path: path.clone(), fd: fd.clone(), opens: 1, appends, deleted: None });
        Some(fd)
    }

    pub fn take_surplus(&mut self) -> Option<Writer> {
        (self.0.len() > MAX_WRITERS).then(|| self.0.pop_front()).flatten()
    }

    /// Returns the writer if that was its last open. The event cannot say which file of that name was closed, so a
    /// deleted one is taken for it only when there is no other.
    pub fn close(&mut self, path: &Raw) -> Option<Writer> {
        let candidates = self.0.iter_mut().enumerate().filter(|(_, writer)| writer.path == path);
        let (index, writer) = candidates.min_by_key(|(_, writer)| writer.deleted.is_some())?;
        writer.opens -= 1;
        (writer.opens == 0).then(|| self.0.remove(index)).flatten()
    }

    pub fn paths(&self) -> Vec<Raw> {
        self.0.iter().filter(|writer| writer.deleted.is_none()).map(|writer| writer.path.clone()).collect()
    }

    pub fn take_all(&mut self) -> VecDeque<Writer> {
        std::mem::take(&mut self.0)
    }
}
