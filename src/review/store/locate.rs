//! Finds a session by the start of its id.

use crate::evidence::read::{Place, Volume};
use crate::review::filter::hex_prefix;
use crate::review::{Error, Result};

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
    if found.len() > 1 {
        let ids: Vec<_> = found.iter().take(4).map(|place| place.session.as_str()).collect();
        return Err(Error::Invalid(format!("more than one session starts with {prefix}: {}", ids.join(", "))));
    }
    found.pop().ok_or_else(|| Error::NotFound(format!("no session starts with {prefix}")))
}
