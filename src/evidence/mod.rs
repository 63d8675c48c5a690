//! The evidence store: write, recover, seal, retain, read.

pub mod format;
pub mod hash;
