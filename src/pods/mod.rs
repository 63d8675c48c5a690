//! Sandboxes as pods.

pub mod shape;
