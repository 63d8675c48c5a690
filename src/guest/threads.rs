//! Threads whose end is the end of the process.

use std::io;

/// Starts a thread that the process cannot do without: however it ends, the process does too.
pub fn spawn_vital(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().spawn(|| {
        if let Ok(Err(error)) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)) {
            eprintln!("{error}");
        }
        std::process::exit(1);
    })?;
    Ok(())
}
