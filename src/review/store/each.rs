//! Answers item by item, on a disk or in a bucket.

use std::io::{self, BufWriter, Seek, Write};

use crate::evidence::bucket::shelf::AT_ONCE;
use crate::evidence::read::Volume;
use crate::review::{Result, parallel};

/// A longer answer waits for its turn in a temporary file.
const IN_MEMORY: usize = 64 * 1024;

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
        let mut answer = BufWriter::new(tempfile::spooled_tempfile(IN_MEMORY));
        write(item, &mut answer)?;
        answer.rewind()?;
        Result::<_>::Ok(answer.into_parts().0)
    };
    let mut all = items.chunks(4 * AT_ONCE).flat_map(|items| parallel::map(items, AT_ONCE, written));
    all.try_for_each(|answer| Ok(io::copy(&mut answer?, out).map(drop)?))
}
