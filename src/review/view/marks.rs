//! Reads the marks of all of a view's stores, and changes one where it can be changed.

use serde::Serialize;

use super::{Narrowing, View};
use crate::evidence::format::MARKS;
use crate::evidence::marks::{self, Change, Mark, Marked};
use crate::evidence::read::Place;
use crate::review::feed::{Digested, Feed};
use crate::review::paging::number;
use crate::review::request::Request;
use crate::review::rules::Tag;
use crate::review::{Error, Result};

#[derive(Serialize)]
pub(crate) struct Annotations {
    pub tags: Vec<Tag>,
    #[serde(flatten)]
    pub marked: Marked,
}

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

    /// One session's tags and mark, straight from its store, so that no index has to be filled for it. A listener of an
    /// earlier release gives no tags.
    pub fn annotations(&self, place: &Place) -> Result<Annotations> {
        let (date, ids) = (place.date.parse().unwrap_or_default(), vec![number(Some(&place.session))]);
        let mut tags = Vec::new();
        match self.home_of(&place.session)?.0.client.fed(Feed::Digests { date, ids, rules: self.rules.clone() }) {
            Err(Error::NotFound(_)) => {}
            lines => {
                for line in lines? {
                    if let Digested::Session(digest) = line? {
                        tags = digest.conduct.tags;
                    }
                }
            }
        }
        Ok(Annotations { tags, marked: self.marks()?.get(&place.session).into() })
    }

    /// Without a change, it only fails if one could not be made, and says why.
    pub fn mark(&self, prefix: &str, change: Option<Change>) -> Result<Option<Mark>> {
        let (member, place) = self.home_of(prefix)?;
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
