//! The encoding of SFTP version 3: requests in, replies out.

use std::fs::Metadata;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;

/// The longest packet in either direction, as in OpenSSH.
pub const MAX_PACKET: usize = 256 * 1024;

const SIZE: u32 = 1;
const OWNER: u32 = 2;
const PERMISSIONS: u32 = 4;
const TIMES: u32 = 8;

/// Reads one packet into `packet`. False at the end of input.
pub fn read(input: &mut impl Read, packet: &mut Vec<u8>) -> io::Result<bool> {
    let mut length = [0; 4];
    let whole = input.read_exact(&mut length).and_then(|()| {
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_PACKET {
            return Err(io::Error::other("bad message"));
        }
        packet.resize(length, 0);
        input.read_exact(packet)
    });
    match whole {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        other => other.map(|()| true),
    }
}

/// The fields of a request that are still unread.
pub struct Fields<'a>(pub &'a [u8]);

/// The attributes that a request wants set.
#[derive(Debug, Default, PartialEq)]
pub struct Attributes {
    pub size: Option<u64>,
    pub owner: Option<(u32, u32)>,
    pub permissions: Option<u32>,
    /// Of access and of modification.
    pub times: Option<(u32, u32)>,
}

impl<'a> Fields<'a> {
    fn take(&mut self, count: usize) -> io::Result<&'a [u8]> {
        self.0.split_off(..count).ok_or(io::ErrorKind::InvalidInput.into())
    }

    fn number(&mut self, width: usize) -> io::Result<u64> {
        Ok(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn u8(&mut self) -> io::Result<u8> {
        Ok(self.number(1)? as u8)
    }

    pub fn u32(&mut self) -> io::Result<u32> {
        Ok(self.number(4)? as u32)
    }

    pub fn u64(&mut self) -> io::Result<u64> {
        self.number(8)
    }

    pub fn string(&mut self) -> io::Result<&'a [u8]> {
        let length = self.u32()?;
        self.take(length as usize)
    }

    fn pair(&mut self) -> io::Result<(u32, u32)> {
        Ok((self.u32()?, self.u32()?))
    }

    /// Attributes always come last, so their extensions are left unread.
    pub fn attributes(&mut self) -> io::Result<Attributes> {
        let flags = self.u32()?;
        Ok(Attributes {
            size: (flags & SIZE != 0).then(|| self.u64()).transpose()?,
            owner: (flags & OWNER != 0).then(|| self.pair()).transpose()?,
            permissions: (flags & PERMISSIONS != 0).then(|| self.u32()).transpose()?,
            times: (flags & TIMES != 0).then(|| self.pair()).transpose()?,
        })
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Version = 2,
    Status = 101,
    Handle = 102,
    Data = 103,
    Name = 104,
    Attributes = 105,
    Extended = 201,
}

/// A reply that is being put together.
pub struct Reply(Vec<u8>);

impl Reply {
    pub fn new(kind: Kind, id: u32) -> Self {
        Self(vec![0, 0, 0, 0, kind as u8]).u32(id)
    }

    /// The status that OpenSSH gives for an outcome.
    pub fn status(id: u32, outcome: io::Result<()>) -> Self {
        use io::ErrorKind::*;
        let (code, text) = match outcome.map_err(|error| (error.kind(), error.raw_os_error())) {
            Ok(()) => (0, "Success"),
            Err((UnexpectedEof, _)) => (1, "End of file"),
            Err((NotFound | NotADirectory, _) | (_, Some(libc::EBADF | libc::ELOOP))) => (2, "No such file"),
            Err((PermissionDenied, _)) => (3, "Permission denied"),
            Err((InvalidInput | InvalidFilename, _)) => (5, "Bad message"),
            Err((Unsupported, _)) => (8, "Operation unsupported"),
            Err(_) => (4, "Failure"),
        };
        Self::new(Kind::Status, id).u32(code).string(text).string("")
    }

    pub fn u32(mut self, number: u32) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    pub fn u64(mut self, number: u64) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    pub fn string(self, string: impl AsRef<[u8]>) -> Self {
        let mut reply = self.u32(string.as_ref().len() as u32);
        reply.0.extend_from_slice(string.as_ref());
        reply
    }

    pub fn attributes(self, file: &Metadata) -> Self {
        let reply = self.u32(SIZE | OWNER | PERMISSIONS | TIMES).u64(file.size());
        [file.uid(), file.gid(), file.mode(), file.atime() as u32, file.mtime() as u32]
            .into_iter()
            .fold(reply, Self::u32)
    }

    pub fn finish(mut self) -> Vec<u8> {
        let length = self.0.len() as u32 - 4;
        self.0.splice(..4, length.to_be_bytes());
        self.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_written_is_read_back_and_any_cut_is_noticed(
            id: u32, name in vec(any::<u8>(), 0..64), size: u64, mode: u32, cut in 1usize..20,
        ) {
            let stream = Reply::new(Kind::Name, id).string(&name).u32(SIZE | PERMISSIONS).u64(size).u32(mode).finish();
            let mut packet = Vec::new();
            prop_assert!(read(&mut &stream[..], &mut packet).unwrap());
            let parse = |bytes| {
                let mut fields = Fields(bytes);
                io::Result::Ok((fields.u8()?, fields.u32()?, fields.string()?, fields.attributes()?))
            };
            let attributes = Attributes { size: Some(size), permissions: Some(mode), ..Default::default() };
            prop_assert_eq!(parse(&packet).unwrap(), (104, id, &name[..], attributes));
            prop_assert!(parse(&packet[..packet.len() - cut]).is_err());
            prop_assert!(!read(&mut &stream[..stream.len() - cut], &mut Vec::new()).unwrap());
        }

        #[test]
        fn garbage_never_takes_more_than_a_packet_of_memory(stream in vec(any::<u8>(), 0..64)) {
            let mut packet = Vec::new();
            let _ = read(&mut &stream[..], &mut packet);
            prop_assert!(packet.len() <= MAX_PACKET);
            prop_assert!(Fields(&stream).string().map_or(true, |string| string.len() + 4 <= stream.len()));
        }
    }
}
