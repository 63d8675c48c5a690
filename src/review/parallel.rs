//! Does blocking work on several things side by side.

use std::sync::Mutex;

use crate::Locked;

/// The results are in the order of the items. A panic is passed on.
pub(super) fn map<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if threads.min(items.len()) <= 1 {
        return items.iter().map(work).collect();
    }
    let (waiting, done) = (Mutex::new(items.iter().enumerate()), Mutex::new(Vec::new()));
    let next = || waiting.locked().next();
    std::thread::scope(|scope| {
        for _ in 0..threads.min(items.len()) {
            scope.spawn(|| {
                while let Some((number, item)) = next() {
                    let result = work(item);
                    done.locked().push((number, result));
                }
            });
        }
    });
    let mut done = std::mem::take(&mut *done.locked());
    done.sort_unstable_by_key(|(number, _)| *number);
    done.into_iter().map(|(_, result)| result).collect()
}
