//! The clock, and what follows it.

use std::time::SystemTime;

pub const DAY: u64 = 86_400;
/// KiB a second that the disk reads and writes.
pub const READ_RATE: f64 = 1.9;
pub const WRITE_RATE: f64 = 23.4;

/// The Unix time.
pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// A Unix time in UTC, as `strftime` writes it.
pub fn date(time: u64, format: &str) -> String {
    jiff::Timestamp::from_second(time as i64).unwrap_or_default().strftime(format).to_string()
}

/// Drifts between 0 and 1, and back within about `period` seconds.
pub fn drift(now: f64, period: f64) -> f64 {
    let angle = now / period * std::f64::consts::TAU;
    (2.0 + angle.sin() + (angle * 0.37).sin()) / 4.0
}
