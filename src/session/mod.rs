//! The registry of sessions, each one's lifecycle, and the pump that runs its programs: the same for every protocol.
//!
//! A protocol takes each [`Connection`] from [`accept`], opens a [`Session`] on it, and runs programs through
//! [`channel`]. The pods behind them come from whatever implements [`Sandboxes`].

mod accounts;
pub mod channel;
mod conclusion;
pub(crate) mod context;
pub(crate) mod hub;
pub(crate) mod lifecycle;
mod line;
mod linger;
mod permit;
pub(crate) mod registry;
mod replay;
mod returns;
mod slots;
#[cfg(test)]
pub(crate) mod tests;
mod witness;

pub use hub::Hub;
pub use lifecycle::{Keep, Shell};

pub use crate::auth::logins::Admitted;
pub use crate::ingress::accept::Socket;
pub use crate::ingress::connection::Backlog;
pub use crate::recorder::command::{Command, Outcome};
pub use crate::released::session::{Connection, Session, accept, recover};
pub use crate::sandbox::link::{Attachment, Link, LinkError, Witnessed};
pub use crate::sandbox::pod::{Identity, Pod, Sandbox, Sandboxes};
pub use crate::sandbox::process::Process;
