//! Where events go besides the volume. No visit waits for any of them.

pub(crate) mod alerts;
pub(crate) mod archive;
pub(crate) mod fanout;
pub(crate) mod lines;
