//! Brings the index up to date with one store, by reading only the days and journal files whose stamps have changed.

use std::collections::HashMap;

use jiff::civil::Date;

use super::intake::Intake;
use super::{journal, sessions};
use crate::evidence::format::{JOURNAL, SESSIONS};
use crate::evidence::read::{is_date, is_evidence};
use crate::review::feed::{Feed, Stamped};
use crate::review::{Error, Result};

/// Days and journal files of one store.
const PARTS: usize = 200_000;
/// No file system has a longer name in such a folder.
const PATH_BYTES: usize = 300;

impl Intake<'_> {
    pub fn update(&self) -> Result<()> {
        let known = "SELECT path, id, stamp, EXISTS (SELECT 1 FROM sessions WHERE part = parts.id AND settled = 0)
                     FROM parts WHERE store = ?";
        let known =
            self.index.rows(known, [self.store], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?, row.get(3)?))));
        let mut known: HashMap<String, (i64, Option<i64>, bool)> = known?.into_iter().collect();
        let mut due = Vec::new();
        for (count, part) in self.client.fed::<Stamped>(Feed::Inventory)?.enumerate() {
            let Stamped { name, stamp } = part?;
            if count >= PARTS {
                return Err(Error::Remote(format!("it has over {PARTS} days and journal files")));
            }
            if name.len() > PATH_BYTES {
                continue;
            }
            match known.remove(&name) {
                Some((_, last, false)) if stamp.is_some() && last == stamp => {}
                last => due.push((name, stamp, last.is_some_and(|(_, last, _)| stamp.is_some() && last == stamp))),
            }
        }
        for (part, ..) in known.into_values() {
            self.index.write(|sql| sql.execute("DELETE FROM parts WHERE id = ?", [part]))?;
        }

        let total = due.len();
        self.watcher.found(total);
        for (done, (path, stamp, is_same)) in due.into_iter().enumerate() {
            self.read(&path, stamp, is_same).inspect_err(|_| self.watcher.finished(total - done))?;
            self.watcher.finished(1);
        }
        Ok(())
    }

    /// A day that `is_same` has the sessions that it had, and some of them are open.
    fn read(&self, path: &str, stamp: Option<i64>, is_same: bool) -> Result<()> {
        let add = "INSERT INTO parts (store, path) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET path = ?2 RETURNING id";
        let part = || self.index.write(|sql| sql.query_row(add, (self.store, path), |row| row.get::<_, i64>(0)));
        let is_whole = match path.split_once('/') {
            Some((SESSIONS, date)) if is_date(date) => {
                sessions::update(self, part()?, date.parse::<Date>().unwrap_or_default(), is_same)?
            }
            Some((JOURNAL, _)) if is_evidence(path) => journal::update(self, part()?, path).map(|()| true)?,
            _ => return Ok(()),
        };
        let note = "UPDATE parts SET stamp = ?3 WHERE store = ?1 AND path = ?2 AND stamp IS NOT ?3";
        self.index.write(|sql| sql.execute(note, (self.store, path, stamp.filter(|_| is_whole)))).map(drop)
    }
}
