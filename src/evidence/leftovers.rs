//! What sessions left in their boxes, read back from their evidence. A visitor chose every path in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::format::{CHANGES, Change, ChangeKind, Changes, EVENTS, SEAL};
use crate::event::{Body, Event, Node, Text, Via};
use crate::wire::Raw;
use crate::wire::description::Left;

/// The longest path that the kernel takes.
const MAX_PATH: usize = 4095;
const NO_CHANGES: &str = "{\"changes\": []}\n";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Leftover {
    /// `None` for what cannot be put back: a special file, or content that was not kept whole.
    pub kind: Option<Left>,
    /// A file's capture.
    pub sha256: Option<String>,
    /// Set for an upload, which the box may have refused.
    pub uploader: Option<Raw>,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub time: i64,
}

/// By path, so a directory comes before what it holds.
#[derive(Default)]
pub(crate) struct Leftovers(pub BTreeMap<Raw, Leftover>);

/// How many bytes [`Leftovers::absorb`] would read.
pub(crate) fn cost(session: &Path) -> u64 {
    let name = if session.join(SEAL).exists() { CHANGES } else { EVENTS };
    fs::metadata(session.join(name)).map_or(0, |file| file.len())
}

/// Whether [`Leftovers::absorb`] may find anything, now or when the session has ended. It reads nothing.
pub(crate) fn may_have_any(session: &Path) -> bool {
    if session.join(SEAL).exists() { cost(session) > NO_CHANGES.len() as u64 } else { session.exists() }
}

impl Leftovers {
    /// Lays a session over the earlier ones: its final comparison, or its events so far. Says whether it had any.
    pub fn absorb(&mut self, session: &Path, user: &str) -> bool {
        let Ok(sealed) = fs::metadata(session.join(SEAL)).and_then(|seal| seal.modified()) else {
            let lines = fs::read(session.join(EVENTS)).unwrap_or_default();
            let events = serde_json::Deserializer::from_slice(&lines).into_iter().map_while(Result::ok);
            return events.filter_map(|event| self.follow(event, user)).count() > 0;
        };
        let time = jiff::Timestamp::try_from(sealed).unwrap_or_default().as_second();
        let json = fs::read(session.join(CHANGES)).unwrap_or_default();
        let Changes { changes, .. } = serde_json::from_slice(&json).unwrap_or_default();
        changes.into_iter().filter_map(|change| self.take(change, time)).count() > 0
    }

    fn take(&mut self, change: Change, time: i64) -> Option<()> {
        let Change { path, path_base64, change, kind, mode, uid, gid, target, sha256, truncated, .. } = change;
        let node = Node { path, kind, mode, uid, gid, target };
        let mut leftover = Leftover::of(&node, sha256.filter(|_| !truncated), time);
        if change == ChangeKind::Deleted {
            leftover = Leftover::nothing();
        }
        self.put(exact(&node.path, &path_base64), leftover)
    }

    fn follow(&mut self, Event { body, time, exact: bytes, .. }: Event, user: &str) -> Option<()> {
        let (time, path) = (time.0.as_second(), |path: &Text| exact(path, &bytes.path_base64));
        match body {
            Body::FileCaptured(file) if Via::ALL.contains(&file.via) => {
                let uploader = file.uid.is_none().then(|| user.to_owned().into());
                let (uid, gid) = (file.uid.unwrap_or_default(), file.gid.unwrap_or_default());
                let node = Node { path: file.path, kind: "file".into(), mode: file.mode, uid, gid, target: None };
                let leftover = Leftover::of(&node, Some(file.sha256).filter(|_| !file.truncated), time);
                self.put(path(&node.path), Leftover { uploader, ..leftover })
            }
            Body::FileCreated(node) => self.put(path(&node.path), Leftover::of(&node, None, time)),
            Body::FileAltered(node) => {
                let sha256 = self.0.get(&path(&node.path)).and_then(|known| known.sha256.clone());
                self.put(path(&node.path), Leftover::of(&node, sha256, time))
            }
            // What a rename brings is captured or listed again under its new name.
            Body::FileDeleted { path: gone } | Body::FileRenamed { path: gone, .. } => {
                let (gone, beneath) = (path(&gone), [&path(&gone), &b"/"[..]].concat());
                let within = self.0.range(Raw::from(beneath.clone())..).map(|(path, _)| path.clone());
                let within: Vec<_> = within.take_while(|path| path.starts_with(&beneath)).collect();
                within.into_iter().chain([gone]).try_for_each(|path| self.put(path, Leftover::nothing()))
            }
            _ => None,
        }
    }

    fn put(&mut self, path: Raw, leftover: Leftover) -> Option<()> {
        is_plain(&path).then(|| drop(self.0.insert(path, leftover)))
    }
}

impl Leftover {
    fn nothing() -> Self {
        Self { kind: Some(Left::Nothing), sha256: None, uploader: None, mode: 0, uid: 0, gid: 0, time: 0 }
    }

    fn of(node: &Node, sha256: Option<String>, time: i64) -> Self {
        let sha256 = sha256.filter(|name| name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let kind = match node.kind.as_str() {
            "directory" => Some(Left::Directory),
            "symlink" => node.target.as_ref().map(|target| Left::Symlink(Raw::copy_from_slice(target.bytes()))),
            "file" if sha256.is_some() => Some(Left::File),
            _ => None,
        };
        let mode = u32::from_str_radix(&node.mode, 8).unwrap_or(0) & 0o7777;
        Self {
            sha256: sha256.filter(|_| kind == Some(Left::File)),
            kind,
            uploader: None,
            mode,
            uid: node.uid,
            gid: node.gid,
            time,
        }
    }
}

fn exact(text: &Text, base64: &Option<String>) -> Raw {
    base64.as_ref().and_then(|exact| BASE64_STANDARD.decode(exact).ok()).unwrap_or_else(|| text.bytes().into()).into()
}

/// Absolute, below the root, and without a step that leads anywhere but down.
fn is_plain(path: &[u8]) -> bool {
    let is_name = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && !name.contains(&0);
    path.len() <= MAX_PATH
        && !path.starts_with(b"/proc/")
        && path.strip_prefix(b"/").is_some_and(|rest| rest.split(|byte| *byte == b'/').all(is_name))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn sealed(changes: Value) -> tempfile::TempDir {
        let session = tempfile::tempdir().unwrap();
        fs::write(session.path().join(CHANGES), json!({"changes": changes}).to_string()).unwrap();
        fs::write(session.path().join(SEAL), "{}").unwrap();
        session
    }

    fn change(path: &str, change: &str, sha256: &str) -> Value {
        json!({"path": path, "change": change, "kind": "file", "mode": "0755", "uid": 0, "gid": 0, "sha256": sha256})
    }

    #[test]
    fn a_later_session_overrides_an_earlier_one_and_a_hash_names_only_a_capture() {
        let (hash, mut leftovers) = ("a".repeat(64), Leftovers::default());
        assert!(
            leftovers
                .absorb(sealed(json!([change("/a", "added", &hash), change("/b", "added", &hash)])).path(), "root")
        );
        let later = json!([change("/a", "deleted", &hash), change("/c", "added", "../private/host_key")]);
        assert!(leftovers.absorb(sealed(later).path(), "root"));
        assert!(!leftovers.absorb(sealed(json!([])).path(), "root"));
        let kinds: Vec<_> = leftovers.0.into_values().map(|left| (left.kind, left.sha256)).collect();
        assert_eq!(kinds, [(Some(Left::Nothing), None), (Some(Left::File), Some(hash)), (None, None)]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_a_path_that_leads_straight_down_is_taken(path in "(/|\\.|\\.\\.|a|proc|\0){0,7}") {
            let mut leftovers = Leftovers::default();
            if leftovers.absorb(sealed(json!([change(&path, "deleted", "")])).path(), "root") {
                let names: Vec<_> = Path::new(&path).components().skip(1).map(|name| name.as_os_str().to_str().unwrap()).collect();
                prop_assert_eq!(format!("/{}", names.join("/")), path.clone());
                prop_assert!(!names.is_empty() && !names.contains(&"..") && !path.contains('\0'));
            }
        }
    }
}
