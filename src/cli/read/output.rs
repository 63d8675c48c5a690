//! The flags that say how an answer is printed, and how much of it.

use std::io;

use serde::Serialize;

use super::print;
use crate::review::request::Page;

const TABLE_ROWS: usize = 100;

#[derive(clap::Args)]
pub struct Output {
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Printed,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Printed {
    Text,
    Json,
}

impl Output {
    pub fn is_json(&self) -> bool {
        self.output == Printed::Json
    }

    /// Unless `asked` says otherwise, a table has its `usual` number of rows, and JSON has all.
    pub fn rows(&self, asked: Option<usize>, usual: usize) -> Option<usize> {
        asked.or((!self.is_json()).then_some(usual)).filter(|&limit| limit > 0)
    }
}

#[derive(clap::Args)]
pub struct Listed {
    /// At most this many; 0 for all [default: 100 as text, all as JSON]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    #[command(flatten)]
    pub output: Output,
}

impl Listed {
    pub fn page(&self) -> Page {
        Page { limit: self.output.rows(self.limit, TABLE_ROWS), ..Page::default() }
    }

    /// `what` is the plural of a row.
    pub fn print<T: Serialize>(
        &self,
        what: &str,
        total: usize,
        rows: impl Iterator<Item = io::Result<T>>,
        table: impl FnOnce(&[T]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        match total {
            _ if self.output.is_json() => return print::json_array(rows),
            0 => eprintln!("No {what} found."),
            _ => table(&rows.collect::<Result<Vec<_>, _>>()?)?,
        }
        if self.limit.is_none() && total > TABLE_ROWS {
            eprintln!("{TABLE_ROWS} of {total} shown; --limit 0 shows all.");
        }
        Ok(())
    }
}
