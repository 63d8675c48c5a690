//! Events as CSV in which no cell can be a formula.

use std::io::{self, Write};

use serde_json::Value;

use crate::event::{Event, Text, for_terminal};
use crate::review::Result;
use crate::review::describe::describe;

/// Fields of the events. A last column, `description`, says the rest.
const COLUMNS: [&str; 20] = [
    "time",
    "event_type",
    "namespace",
    "honeypot",
    "protocol",
    "connection",
    "session",
    "src_ip",
    "src_port",
    "dst_ip",
    "dst_port",
    "username",
    "password",
    "command",
    "exit_code",
    "path",
    "sha256",
    "size",
    "target",
    "reason",
];

pub fn write(events: impl Iterator<Item = io::Result<Event>>, out: &mut dyn Write) -> Result<()> {
    // Where the separator is a semicolon, an unquoted cell could be split into a formula.
    let mut csv = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out);
    csv.write_record(COLUMNS.iter().chain([&"description"])).map_err(unwrapped)?;
    for event in events {
        let event = event?.with_exact_bytes();
        let fields = serde_json::to_value(&event)?;
        let cells = COLUMNS.iter().map(|column| match fields.get(column) {
            Some(Value::String(text)) => {
                let mut text = Text::from(text.as_str());
                text.restore(fields.get(format!("{column}_base64")).and_then(Value::as_str));
                cell(text.bytes())
            }
            Some(Value::Null) | None => String::new(),
            Some(other) => cell(other.to_string()),
        });
        csv.write_record(cells.chain([cell(describe(&event).text)])).map_err(unwrapped)?;
    }
    Ok(csv.flush()?)
}

/// The one way in which a visitor's text may reach a spreadsheet.
fn cell(text: impl AsRef<[u8]>) -> String {
    let text = for_terminal(text.as_ref());
    match text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        true => format!("'{text}"),
        false => text,
    }
}

/// Keeps a closed pipe recognisable.
fn unwrapped(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_becomes_text() {
        assert_eq!(["=1+1", "  @A1", "\t=1", "a=1"].map(cell), ["'=1+1", "'  @A1", "\\t=1", "a=1"]);
    }
}
