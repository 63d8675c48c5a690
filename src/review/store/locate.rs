//! Finds a session by the start of its id.

use crate::evidence::read::{Place, Volume};
use crate::review::Result;
use crate::review::filter::{hex_prefix, the_one};

pub fn locate(volume: &Volume, prefix: &str) -> Result<Place> {
    let (prefix, mut found) = (hex_prefix("a session's id", prefix)?, Vec::new());
    for date in volume.dates()?.iter().rev() {
        let place = |session| Place { date: date.clone(), session };
        if prefix.len() == 16 {
            found.extend(Some(place(prefix.clone())).filter(|place| volume.holds(place)));
        } else {
            found.extend(volume.sessions(date)?.into_iter().filter(|id| id.starts_with(&prefix)).take(4).map(place));
        }
    }
    the_one(&prefix, found)
}
