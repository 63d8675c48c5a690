//! The only code that writes a session's evidence.
//!
//! A [`record::Recorder`] owns one session's files. [`taps`] turn a channel's bytes into its entries, and [`observe`]
//! does the same for what a witness saw. The [`ledger`] charges each source for what it puts on the volume.

pub(crate) mod budget;
pub(crate) mod capture;
pub(crate) mod command;
pub(crate) mod content;
pub(crate) mod end;
pub(crate) mod indicators;
pub(crate) mod lane;
pub(crate) mod ledger;
pub(crate) mod observe;
pub(crate) mod publisher;
pub(crate) mod record;
pub(crate) mod resume;
mod seal;
pub(crate) mod source;
pub(crate) mod spool;
pub(crate) mod tally;
pub(crate) mod taps;
pub(crate) mod transcript;
pub(crate) mod tripwires;
