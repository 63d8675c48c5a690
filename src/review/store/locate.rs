//! Finds a session by the start of its id, and a capture by the start of its hash.

use std::io::Write;

use crate::evidence::format::FILES;
use crate::evidence::hash::is_sha256;
use crate::evidence::read::{Place, Volume};
use crate::review::filter::{hex_prefix, the_one};
use crate::review::{Result, write_line};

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

pub fn captures(volume: &Volume, prefix: &str, out: &mut dyn Write) -> Result<()> {
    let mut found = Vec::new();
    volume.each_name(FILES, |name| {
        found.extend((found.len() < 4 && is_sha256(&name) && name.starts_with(prefix)).then_some(name));
    })?;
    found.iter().try_for_each(|name| write_line(out, name))
}
