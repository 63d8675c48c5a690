//! What a session needs of a sandbox: the traits, the link to a witness, and the processes behind it.

pub(crate) mod link;
#[cfg(test)]
pub(crate) mod memory;
mod pipe;
pub(crate) mod pod;
pub(crate) mod process;
pub(crate) mod socket;
pub(crate) mod transport;
