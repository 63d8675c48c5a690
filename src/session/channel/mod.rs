//! Runs one program for a visitor. Input is recorded on arrival, and output before it is passed on.

mod clock;
mod inbox;
mod intake;
mod peer;
pub(crate) mod pump;
mod replayed;
pub(crate) mod request;
mod sample;
mod stand_in;

pub use inbox::Controls;
pub use pump::Sink;
pub use request::Request;

pub use crate::released::channel::{lasting, start};
