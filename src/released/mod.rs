//! The types of `skep::session` as they were released, on top of the parts that have taken their place.
//!
//! They hold the hub, and leave the order of calls to their caller. Nothing in Skep itself uses them.

pub(crate) mod channel;
pub(crate) mod session;
