//! Reads the marks of all of a view's stores, and changes one where it can be changed.

use super::{Narrowing, View};
use crate::evidence::format::MARKS;
use crate::evidence::marks::{self, Change, Mark};
use crate::review::request::Request;
use crate::review::{Error, Result};

impl View {
    /// They are few and may change at any time, so the index does not hold them.
    pub(super) fn marks(&self) -> Result<marks::All> {
        let files = self.members.each(|_, member| match member.client.bytes(Request::File { path: MARKS.into() }) {
            Err(Error::NotFound(_)) => Ok(marks::All::new()),
            file => Ok(marks::read(file?)?),
        })?;
        let mut all = marks::All::new();
        files.into_iter().for_each(|(_, file)| marks::join(&mut all, file.into_values()));
        Ok(all)
    }

    /// None, unless the question picks by them.
    pub(super) fn marks_for(&self, narrowing: &Narrowing) -> Result<marks::All> {
        if narrowing.unreviewed || narrowing.kept { self.marks() } else { Ok(marks::All::new()) }
    }

    /// Without a change, it only fails if one could not be made, and says why.
    pub fn mark(&self, prefix: &str, change: Option<Change>) -> Result<Option<Mark>> {
        let (member, place) = match self.members.only().filter(|only| !only.is_archive()) {
            Some(only) => (only, only.client.locate(prefix)?),
            None => self.find(prefix)?,
        };
        let read_only = |why: &str| Err(Error::Invalid(format!("{} is read-only: {why}", member.label)));
        match (member.is_archive(), &member.honeypot) {
            (true, _) => read_only("only a Honeypot's listener writes marks, and a bucket has a copy of them"),
            (false, None) => read_only("a copy is never written to; name the Honeypot to mark its sessions"),
            (false, Some(_)) => match member.client.mark(change.map(|change| (place, change))) {
                Err(Error::NotFound(_)) => read_only("it has no running listener, or one of an earlier release"),
                marked => marked,
            },
        }
    }
}
