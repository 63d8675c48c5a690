//! Reads what a visitor sent to their programs, from the start of a recording.

use std::collections::BTreeMap;

use crate::event::Time;
use crate::evidence::format::{Frame, FrameKind, RECORDING};
use crate::evidence::read::{Place, Volume};
use crate::review::Result;

const RECORDING_READ: u64 = 1 << 20;
/// A person is taken to type if this many keys come one at a time, each some milliseconds after the last. A program
/// sends whole lines, or keys as fast as it can.
const KEYS: usize = 6;
const KEY_GAP: u64 = 30;

#[derive(Default)]
pub struct Input {
    /// Without it, every script that is piped into `sh` would look the same.
    pub piped: String,
    pub is_typed_by_hand: bool,
}

#[derive(Default)]
struct Channel {
    /// Of a terminal: when its last input came.
    terminal: Option<Time>,
    bytes: Vec<u8>,
}

/// `with_typed` counts a terminal's input as piped too, as where no pod ran it, and so it gave no commands.
pub fn read(volume: &Volume, place: &Place, with_typed: bool) -> Result<Input> {
    let Some(mut lines) = volume.lines(&place.file(RECORDING), 0)? else { return Ok(Input::default()) };
    let (mut channels, mut keys) = (BTreeMap::<u32, Channel>::new(), 0);
    while lines.offset() < RECORDING_READ
        && let Some(Frame { time, channel, kind, .. }) = lines.parsed()?
    {
        match (kind, channels.get_mut(&channel)) {
            (FrameKind::Open { columns, .. }, _) => {
                channels.entry(channel).or_default().terminal = columns.map(|_| time)
            }
            (FrameKind::Stdin(data), Some(Channel { terminal, bytes })) => {
                let data = data.bytes();
                if let Some(last) = terminal {
                    keys += usize::from(is_one_key(&data) && time.millis_since(*last) >= KEY_GAP);
                    *last = time;
                }
                if terminal.is_none() || with_typed {
                    bytes.extend(data);
                }
            }
            _ => {}
        }
    }
    let texts = channels.values().filter(|channel| !channel.bytes.contains(&0));
    let piped = texts.map(|channel| String::from_utf8_lossy(&channel.bytes)).collect();
    Ok(Input { piped, is_typed_by_hand: keys >= KEYS })
}

/// A character, or an arrow. Enter does not count, since some programs send it by itself after each line.
fn is_one_key(data: &[u8]) -> bool {
    matches!(data, [0x1b, _, _]) || !matches!(data, b"\r" | b"\n") && String::from_utf8_lossy(data).chars().count() == 1
}
