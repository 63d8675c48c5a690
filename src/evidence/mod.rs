//! The evidence store: write, recover, seal, retain, read.

pub mod appender;
pub(crate) mod archived;
pub(crate) mod bucket;
pub mod draft;
pub(crate) mod exempt;
pub mod format;
pub mod hash;
mod journal;
pub(crate) mod leftovers;
pub(crate) mod marks;
pub(crate) mod private;
pub mod read;
pub(crate) mod rebuild;
pub mod retention;
pub mod store;
pub mod writer;
