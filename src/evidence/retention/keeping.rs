//! Bounds what an owner can keep from retention, so that there is always room to record.

use super::{capacity, percent, survey};
use crate::event::describe::size;
use crate::evidence::marks::{Change, Mark, Refusal};
use crate::evidence::read::Place;
use crate::evidence::store::Store;

/// The percentage of the capacity that kept sessions may take, with their captures.
const SHARE: u64 = 10;
const SESSIONS: usize = 1000;

/// `limit` is `evidence.size`.
pub(crate) fn mark(store: &Store, limit: u64, place: Place, change: Change) -> Result<Mark, Refusal> {
    store.marks.change(place, change, |kept| {
        if kept.len() > SESSIONS {
            return Err(Refusal::TooMuchKept(format!("{SESSIONS} sessions are kept already")));
        }
        let (bytes, most) = (survey::bytes_of(store, kept)?, percent(capacity(limit, store), SHARE));
        let excess = || format!("the kept sessions would take {}, and may take {}", size(bytes), size(most));
        if bytes > most { Err(Refusal::TooMuchKept(excess())) } else { Ok(()) }
    })
}
