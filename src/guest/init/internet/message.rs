//! The datagram and the address that a held send or receive has in its caller's memory.

use std::net::SocketAddrV4;

use crate::guest::init::caller::Caller;
use crate::guest::init::syscalls::{Held, Syscall};
use crate::wire::FIRST_BYTES_READ;

/// The most pieces that the kernel takes for one message.
const MAX_PIECES: u64 = 1024;
/// The words of a `msghdr`, after which an `mmsghdr` has the length that was sent.
const NAME_LENGTH: u64 = 1;
const PIECES: usize = 2;
const PIECE_COUNT: usize = 3;
const CONTROL_LENGTH: u64 = 5;
const FLAGS: u64 = 6;
const SENT_LENGTH: u64 = 7;

/// Of a `sendmmsg`, only the first.
pub struct Message {
    /// Each piece's address and length.
    pieces: Vec<(u64, u64)>,
    pub flags: i32,
    /// Where the peer's address is, and where that one's length.
    name: (u64, u64),
    header: Option<u64>,
}

impl Message {
    pub fn of(caller: &Caller, Held { call, arguments: [_, b, c, d, e, f], .. }: Held) -> Option<Self> {
        if let Syscall::Sendto | Syscall::Recvfrom = call {
            return Some(Self { pieces: vec![(b, c)], flags: d as i32, name: (e, f), header: None });
        }
        let (array, count) = (caller.word(b, PIECES)?, caller.word(b, PIECE_COUNT)?.min(MAX_PIECES) as usize);
        let pieces = (0..count).map(|index| caller.word(array, 2 * index).zip(caller.word(array, 2 * index + 1)));
        Some(Self {
            pieces: pieces.collect::<Option<_>>()?,
            flags: if call == Syscall::Sendmmsg { d } else { c } as i32,
            name: (caller.word(b, 0)?, b.checked_add(NAME_LENGTH * caller.word as u64)?),
            header: Some(b),
        })
    }

    fn length(&self) -> u64 {
        self.pieces.iter().fold(0, |sum, (_, length)| length.saturating_add(sum))
    }

    pub fn first_bytes(&self, caller: &Caller) -> Option<Vec<u8>> {
        let mut data = Vec::new();
        for &(address, length) in &self.pieces {
            data.extend(caller.read(address, length.min((FIRST_BYTES_READ - data.len()) as u64) as usize)?);
        }
        Some(data)
    }

    /// The result of a send that took all of it.
    pub fn sent(&self, caller: &Caller, call: Syscall) -> Option<i32> {
        let length = i32::try_from(self.length()).ok()?;
        if call != Syscall::Sendmmsg {
            return Some(length);
        }
        self.set(caller, SENT_LENGTH, &length.to_le_bytes()).map(|()| 1)
    }

    /// Hands a datagram over, and returns the result of the receive.
    pub fn deliver(&self, caller: &Caller, datagram: &[u8], sender: SocketAddrV4) -> Option<i32> {
        let mut rest = datagram;
        for &(address, length) in &self.pieces {
            caller.write(address, rest.split_off(..length.min(rest.len() as u64) as usize)?).ok()?;
        }
        if self.name.0 != 0 {
            write_address(caller, self.name, sender)?;
        }
        if self.header.is_some() {
            self.set(caller, CONTROL_LENGTH, &vec![0; caller.word])?;
            self.set(caller, FLAGS, &if rest.is_empty() { 0 } else { libc::MSG_TRUNC }.to_le_bytes())?;
        }
        Some((datagram.len() - if self.flags & libc::MSG_TRUNC == 0 { rest.len() } else { 0 }) as i32)
    }

    fn set(&self, caller: &Caller, word: u64, value: &[u8]) -> Option<()> {
        caller.write(self.header?.checked_add(word * caller.word as u64)?, value).ok()
    }
}

/// As the kernel does: as much as there is room for, and the whole length.
pub fn write_address(caller: &Caller, (at, length_at): (u64, u64), address: SocketAddrV4) -> Option<()> {
    let family = (libc::AF_INET as u16).to_le_bytes();
    let mut bytes = [&family[..], &address.port().to_be_bytes(), &address.ip().octets(), &[0; 8]].concat();
    let whole = bytes.len() as u32;
    bytes.truncate(u32::from_le_bytes(caller.bytes(length_at)?) as usize);
    caller.write(at, &bytes).and_then(|()| caller.write(length_at, &whole.to_le_bytes())).ok()
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    /// On this process's own memory, as init would on a visitor's.
    #[test]
    fn a_datagram_is_spread_over_the_pieces_and_gathered_from_them() {
        let (mut first, mut second, mut name) = ([0u8; 2], [0u8; 3], [0u8; 8]);
        let pieces = [first.as_mut_ptr() as u64, 2, second.as_mut_ptr() as u64, 3];
        let mut header = [name.as_mut_ptr() as u64, 4, black_box(&pieces).as_ptr() as u64, 2, 0, 9, 0];
        let (thread, arguments) = (std::process::id(), [0, black_box(&mut header).as_mut_ptr() as u64, 0, 0, 0, 0]);
        let caller = Caller::open(thread, 8).unwrap();
        let message = Message::of(&caller, Held { thread, word: 8, call: Syscall::Recvmsg, arguments }).unwrap();
        assert_eq!(message.deliver(&caller, b"abcdefg", "192.0.2.1:53".parse().unwrap()), Some(5));
        assert_eq!(message.first_bytes(&caller).unwrap(), b"abcde");
        assert_eq!(*black_box(&name), [2, 0, 0, 53, 0, 0, 0, 0], "no more than there is room for");
        assert_eq!([1, 5, 6].map(|word| black_box(&header)[word]), [16, 0, libc::MSG_TRUNC as u64]);
    }
}
