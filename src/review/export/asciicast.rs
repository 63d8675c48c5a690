//! A session as an asciicast, version 2. It holds the emulator's screen, so that playing it is as safe as `replay`.

use std::io::Write;

use serde_json::json;

use crate::evidence::read::Place;
use crate::review::client::Client;
use crate::review::terminal::paint::Painter;
use crate::review::terminal::play::{Moment, play};
use crate::review::{Error, Result, write_line};

pub fn write(client: &Client, place: &Place, out: &mut dyn Write) -> Result<()> {
    let (mut painter, mut begun, mut last) = (Painter::new(true), None, 0);
    play(client, place, None, &mut |Moment { time, update, .. }| {
        let size = update.size;
        if begun.is_none() {
            let (timestamp, title) = (time.0.as_second(), &place.session);
            let (width, height) = (size.columns, size.rows);
            write_line(
                out,
                &json!({"version": 2, "width": width, "height": height, "timestamp": timestamp, "title": title}),
            )?;
        }
        let (start, shown) = begun.get_or_insert((time, size));
        last = time.millis_since(*start).max(last);
        let seconds = last as f64 / 1000.0;
        if std::mem::replace(shown, size) != size {
            write_line(out, &json!([seconds, "r", format!("{}x{}", size.columns, size.rows)]))?;
        }
        write_line(out, &json!([seconds, "o", painter.paint(&update, size)]))
    })?;
    begun.map(drop).ok_or_else(|| Error::NotFound(format!("session {} ran nothing to replay", place.session)))
}
