//! The reader's index of all the stores that it reads: one SQLite file on its own disk. The stores stay the truth, so
//! to lose it costs only time.

pub(super) mod census;
pub(super) mod intake;
mod journal;
pub(super) mod lines;
pub(super) mod overview;
pub(super) mod scope;
pub(super) mod search;
mod sessions;
mod update;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, TransactionBehavior};

use super::term::Kind;
use super::{Error, Result};
use crate::Locked;
use crate::event::Protocol;

/// Raise it when the tables change, or what is put in them.
pub(super) const VERSION: u32 = 3;
/// A number in the file's header that SQLite leaves to its user.
const BIRTHMARK: &str = "user_version";
/// Another reader may be writing.
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);
/// A store that is not read for this many days is forgotten.
const DAYS_KEPT: i64 = 30;

/// Tells the index's own faults from those of a store.
#[derive(Debug, thiserror::Error)]
#[error("the index fails: {0}")]
struct Fault(rusqlite::Error);

impl Fault {
    fn of(error: &Error) -> Option<&rusqlite::Error> {
        let Error::Io(error) = error else { return None };
        error.get_ref()?.downcast_ref::<Self>().map(|fault| &fault.0)
    }
}

/// In place of a `From`, which would make rusqlite a part of Skep's public face.
trait Indexed<T> {
    fn indexed(self) -> Result<T>;
}

impl<T> Indexed<T> for rusqlite::Result<T> {
    fn indexed(self) -> Result<T> {
        self.map_err(|error| io::Error::other(Fault(error)).into())
    }
}

pub(super) fn is_fault(error: &Error) -> bool {
    Fault::of(error).is_some()
}

/// Whether the file holds what Skep never wrote.
pub(super) fn is_damage(error: &Error) -> bool {
    Fault::of(error).is_some_and(|error| match error.sqlite_error_code() {
        Some(code) => [ErrorCode::DatabaseCorrupt, ErrorCode::NotADatabase, ErrorCode::Unknown].contains(&code),
        None => true,
    })
}

pub(super) fn file_name(version: u32) -> String {
    format!("index-{version}.sqlite")
}

/// The folder that holds the index.
pub(super) struct Home(PathBuf);

impl Home {
    pub fn at(dir: &Path) -> Result<Self> {
        let home = Self(dir.into());
        // These hold passwords too, and nothing else would ever forget them.
        (1..VERSION).for_each(|earlier| home.delete_version(earlier));
        match home.open().and_then(|index| index.forget_unused()) {
            Err(error) if is_damage(&error) => home.delete(),
            other => other?,
        }
        Ok(home)
    }

    pub(super) fn open(&self) -> Result<Index> {
        // SQLite does not wait for another connection that is laying the file out.
        static OPENING: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let (_alone, path) = (OPENING.locked(), self.0.join(file_name(VERSION)));
        let mut options = fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        // Only its owner may enter a folder that this makes, since the index holds passwords.
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.0)?;
        // Closing a file that SQLite has open would drop its locks, so only a new one is opened.
        drop(options.write(true).create_new(true).open(&path));
        let turn = fs::File::create(self.0.join("lock"))?;
        turn.lock()?;
        let open = || {
            let sql = Connection::open(&path)?;
            sql.busy_timeout(BUSY_TIMEOUT)?;
            sql.execute_batch(
                "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                 PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;",
            )?;
            sql.execute_batch(include_str!("schema.sql"))?;
            if sql.pragma_query_value(None, BIRTHMARK, |row| row.get(0)) == Ok(0) {
                sql.pragma_update(None, BIRTHMARK, rand::random_range(1..i32::MAX))?;
            }
            Ok(Index { sql })
        };
        open().indexed()
    }

    pub(super) fn delete(&self) {
        self.delete_version(VERSION);
    }

    fn delete_version(&self, version: u32) {
        for ending in ["", "-wal", "-shm"] {
            let _ = fs::remove_file(self.0.join(file_name(version) + ending));
        }
    }
}

/// One thread's connection.
pub(super) struct Index {
    sql: Connection,
}

impl Index {
    /// No store is waited for meanwhile, since other readers wait for this.
    fn write<T>(&self, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.sql, TransactionBehavior::Immediate).indexed()?;
        change(&transaction).and_then(|value| transaction.commit().map(|()| value)).indexed()
    }

    fn rows<T>(
        &self,
        query: &str,
        values: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.sql.prepare_cached(query).and_then(|mut query| query.query_map(values, read)?.collect()).indexed()
    }

    /// Tells this file from one that has taken its place.
    pub fn birthmark(&self) -> Result<i32> {
        self.sql.pragma_query_value(None, BIRTHMARK, |row| row.get(0)).indexed()
    }

    /// The number of the store at `address`, as tagged by the rules with this fingerprint. Commands with and without an
    /// owner's rules may take turns, so it is held for two sets of rules.
    pub fn store(&self, address: &str, rules: i64) -> Result<i64> {
        let (known, values) =
            ("SELECT id FROM stores WHERE address = ? AND rules = ? AND used = ?", (address, rules, today()));
        let known = self.sql.query_row(known, values, |row| row.get(0)).optional().indexed()?;
        let add = |sql: &Connection| {
            let others =
                "SELECT id FROM stores WHERE address = ? AND rules != ? ORDER BY used DESC, id DESC LIMIT -1 OFFSET 1";
            sql.execute(&format!("DELETE FROM stores WHERE id IN ({others})"), (address, rules))?;
            let add = "INSERT INTO stores VALUES (NULL, ?1, ?2, ?3) ON CONFLICT DO UPDATE SET used = ?3 RETURNING id";
            sql.query_row(add, values, |row| row.get(0))
        };
        known.map_or_else(|| self.write(add), Ok)
    }

    fn forget_unused(&self) -> Result<()> {
        for store in
            self.rows("SELECT id FROM stores WHERE used < ?", [today() - DAYS_KEPT], |row| row.get::<_, i64>(0))?
        {
            self.write(|sql| sql.execute("DELETE FROM stores WHERE id = ?", [store]))?;
        }
        Ok(())
    }
}

fn today() -> i64 {
    jiff::Timestamp::now().as_second() / 86_400
}

fn decode<T: serde::de::DeserializeOwned>(row: &rusqlite::Row, column: usize) -> rusqlite::Result<T> {
    postcard::from_bytes(row.get_ref(column)?.as_blob()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Blob, error.into()))
}

/// The kinds and ids in a session's column `terms`.
fn terms(blob: &[u8]) -> impl Iterator<Item = (Kind, i64)> {
    blob.as_chunks::<9>().0.iter().filter_map(|[kind, id @ ..]| Some((Kind::numbered(*kind)?, i64::from_le_bytes(*id))))
}

fn protocol(row: &rusqlite::Row, column: usize) -> rusqlite::Result<Protocol> {
    let name = row.get_ref(column)?.as_str()?;
    Ok([Protocol::Ssh, Protocol::Mcp].into_iter().find(|it| it.as_str() == name).unwrap_or(Protocol::None))
}
