//! One store, as it is read into the index.

use rusqlite::Connection;

use super::Index;
use crate::review::client::Client;
use crate::review::rules::Rules;
use crate::review::short::{clip, fingerprint};

/// A namespace, a slash and a name.
const HONEYPOT_BYTES: usize = 127;

/// Is told of days and journal files that have to be read.
pub(crate) trait Watcher: Send + Sync {
    fn found(&self, _parts: usize) {}
    fn read(&self, _sessions: usize) {}
    fn finished(&self, _parts: usize) {}
}

pub(in crate::review) struct Intake<'a> {
    pub index: &'a Index,
    pub store: i64,
    pub client: &'a Client,
    /// Where it is known whose store this is, its evidence cannot claim to be another's.
    pub honeypot: Option<&'a str>,
    pub rules: &'a Rules,
    pub watcher: &'a dyn Watcher,
}

impl Intake<'_> {
    /// The number of the Honeypot that evidence belongs to, which says that it is `claimed`'s.
    pub(super) fn honeypot(&self, sql: &Connection, claimed: &str) -> rusqlite::Result<i64> {
        let name = clip(self.honeypot.unwrap_or(claimed), HONEYPOT_BYTES);
        let id = fingerprint(&[name.as_bytes()]);
        sql.prepare_cached("INSERT OR IGNORE INTO honeypots VALUES (?, ?, ?)")?.execute((self.store, id, name))?;
        Ok(id)
    }
}
