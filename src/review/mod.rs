//! The reading side: queries, exports and the web page.
//!
//! `store` runs beside the files and answers a `request` with a stream of bytes, in bounded memory. `server` puts
//! that on a loopback port, and `client` reaches either. A `view` joins several stores, and finds and
//! counts their sessions in the reader's own `index`. What is costly or only for show runs behind the client.

pub(crate) mod capture;
pub mod client;
pub mod describe;
pub mod export;
mod feed;
mod filetype;
pub mod filter;
pub(crate) mod geo;
mod index;
mod interest;
mod matcher;
mod paging;
mod parallel;
mod pipe;
pub(crate) mod question;
pub mod request;
pub(crate) mod rules;
mod server;
mod short;
pub mod store;
pub(crate) mod term;
pub mod terminal;
pub mod timeline;
mod totals;
pub mod verify;
pub(crate) mod view;
pub mod web;

use std::io::{self, Write};

pub use server::{serve, serve_until_idle};

use crate::evidence::read;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    /// The other end of a port-forward failed, or is out of reach.
    #[error("{0}")]
    Remote(String),
    #[error(transparent)]
    Read(#[from] read::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Io(error.into())
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

fn write_line(out: &mut dyn Write, value: &impl serde::Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(out.write_all(&line)?)
}
