//! The type of a visitor's bytes.

/// Bytes that a visitor may have chosen: a path, an argument, a command, data.
pub type Raw = bytes::Bytes;
