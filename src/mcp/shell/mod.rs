//! A shell that lasts from call to call, for a visitor who sends whole commands and gets whole answers.

pub(crate) mod call;
pub(crate) mod plain;
pub(crate) mod queue;
mod script;
mod tap;
mod terminal;
#[cfg(test)]
mod tests;
