//! Asks for a password, without echo, and reads no byte past it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex};

use crate::wire::Raw;

const MAX_LENGTH: usize = 1024;

/// On the standard streams, as PAM does. `None` at the end of the input.
pub fn ask(prompt: &str) -> io::Result<Option<Raw>> {
    converse(io::stdin().as_fd(), io::stderr(), prompt)
}

/// On the controlling terminal, which it is an error to lack.
pub fn ask_terminal(prompt: &str) -> io::Result<Option<Raw>> {
    let terminal = File::options().read(true).write(true).open("/dev/tty")?;
    converse(terminal.as_fd(), &terminal, prompt)
}

fn converse(input: BorrowedFd, mut output: impl Write, prompt: &str) -> io::Result<Option<Raw>> {
    let before = termios::tcgetattr(input).ok();
    let interrupt = before.as_ref().map(|before| before.special_codes[SpecialCodeIndex::VINTR]);
    if let Some((mut quiet, interrupt)) = before.clone().zip(interrupt) {
        // The key that would interrupt ends the line instead, so that the echo is always put back.
        quiet.local_modes -= LocalModes::ECHO | LocalModes::ISIG;
        quiet.special_codes[SpecialCodeIndex::VEOL] = interrupt;
        termios::tcsetattr(input, OptionalActions::Drain, &quiet)?;
    }
    output.write_all(prompt.as_bytes())?;
    let (mut line, mut byte) = (Vec::new(), [0]);
    let last = loop {
        match (rustix::io::read(input, &mut byte), byte) {
            (Ok(1), [last]) if last == b'\n' || Some(last) == interrupt => break Some(last),
            (Ok(1), [byte]) => line.extend((line.len() < MAX_LENGTH).then_some(byte)),
            _ => break None,
        }
    };
    if let Some(before) = before {
        termios::tcsetattr(input, OptionalActions::Drain, &before)?;
        output.write_all(b"\n")?;
    }
    Ok(Some(line).filter(|line| last == Some(b'\n') || last.is_none() && !line.is_empty()).map(Into::into))
}
