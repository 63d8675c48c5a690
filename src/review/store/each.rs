//! Answers item by item, on a disk or in a bucket.

use std::io::Write;

use crate::evidence::bucket::shelf::AT_ONCE;
use crate::evidence::read::Volume;
use crate::review::{Result, parallel};

/// Writes something for each item, in their order. A bucket, which is mostly waited for, is asked for several at once.
pub fn write_each<T: Sync>(
    volume: &Volume,
    items: &[T],
    out: &mut dyn Write,
    write: impl Fn(&T, &mut dyn Write) -> Result<()> + Sync,
) -> Result<()> {
    if volume.shelf().is_none() {
        return items.iter().try_for_each(|item| write(item, out));
    }
    let written = |item: &T| {
        let mut bytes = Vec::new();
        write(item, &mut bytes).map(|()| bytes)
    };
    let mut all = items.chunks(4 * AT_ONCE).flat_map(|items| parallel::map(items, AT_ONCE, written));
    all.try_for_each(|bytes| Ok(out.write_all(&bytes?)?))
}
