//! Says a file's mode and owner together with those that it had before.

use std::collections::HashMap;

use super::item::Item;
use crate::event::{Body, Capture, Node, Text, Via, for_terminal};

#[derive(Clone, Copy, PartialEq)]
pub struct Access<'a> {
    pub mode: &'a str,
    pub owner: (u32, u32),
}

impl<'a> Access<'a> {
    fn of(node: &'a Node) -> Self {
        Self { mode: &node.mode, owner: (node.uid, node.gid) }
    }

    /// As in `0644 → 0777, 0:0`. Safe on a terminal.
    pub fn since(self, before: Self) -> String {
        let pair = |old: String, new: String| if old == new { new } else { format!("{old} → {new}") };
        let owner = |Self { owner: (uid, gid), .. }| format!("{uid}:{gid}");
        let (mode, owner) = (pair(before.mode.into(), self.mode.into()), pair(owner(before), owner(self)));
        for_terminal(format!("{mode}, {owner}").as_bytes())
    }
}

/// Of each path whose mode or owner differs at the end, as it was before the visit.
pub fn baseline(items: &[Item]) -> HashMap<&Text, Access<'_>> {
    let each = items.iter().filter_map(|item| match &item.event.body {
        Body::FilePrevious { path, mode, uid, gid, baseline: true } => {
            Some((path, Access { mode, owner: (*uid, *gid) }))
        }
        _ => None,
    });
    each.collect()
}

/// Evidence without `file.previous` still has the old mode of a file that the visitor made.
pub(super) fn describe_alterations(items: &mut [Item]) {
    let mut known = HashMap::new();
    for Item { event, description, .. } in items {
        match &event.body {
            Body::FilePrevious { path, mode, uid, gid, baseline: false }
            | Body::FileCaptured(Capture { path, mode, uid: Some(uid), gid: Some(gid), via: Via::Write, .. })
            | Body::FileCreated(Node { path, mode, uid, gid, .. }) => {
                known.insert(path, Access { mode, owner: (*uid, *gid) });
            }
            Body::FileAltered(node) => {
                let now = Access::of(node);
                if let Some(before) = known.insert(&node.path, now).filter(|before| *before != now) {
                    let (path, kind) = (for_terminal(node.path.bytes()), for_terminal(node.kind.as_bytes()));
                    description.text = format!("{path}  ({kind}, {})", now.since(before));
                }
            }
            Body::FileCaptured(Capture { path, .. }) | Body::FileDeleted { path } => {
                known.remove(path);
            }
            Body::FileRenamed { path, target } => {
                known.remove(path);
                known.remove(target);
            }
            _ => {}
        }
    }
}
