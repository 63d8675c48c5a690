//! Lifecycle, limits and recording, the same for every protocol.
//!
//! A protocol takes each [`Connection`] from [`accept`], opens a [`Session`] on it, and runs programs through
//! [`channel`]. The pods behind them come from whatever implements [`Sandboxes`].

mod accept;
mod admission;
mod alerts;
mod allowance;
mod capture;
pub mod channel;
mod command;
mod connection;
mod hub;
mod indicators;
mod lifecycle;
mod link;
mod logins;
mod observe;
mod planted;
mod process;
mod proxy;
mod publish;
mod record;
mod recovery;
mod sandbox;
mod sources;
mod tally;
mod transcript;
mod witness;

pub use accept::{Socket, accept};
pub use command::{Command, Outcome};
pub use connection::{Backlog, Connection};
pub use hub::Hub;
pub use lifecycle::{Keep, Session, Shell};
pub use link::{Link, LinkError, Witnessed};
pub use logins::Admitted;
pub use process::Process;
pub use recovery::recover;
pub use sandbox::{Attachment, Identity, Pod, Sandbox, Sandboxes};
