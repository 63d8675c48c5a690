//! The way in: accepting, PROXY headers, admission, and each connection's record.

pub(crate) mod accept;
mod admission;
pub(crate) mod connection;
pub(crate) mod gate;
mod proxy;
pub(crate) mod sources;
