//! An SFTP server for images that have none: version 3 with OpenSSH's extensions, run as the visitor.

mod listing;
mod packet;

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt, chown, lchown, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Dir, OFlags, StatVfs, Timespec, Timestamps};

use self::listing::Names;
use self::packet::{Attributes, Fields, Kind, MAX_PACKET, Reply};
use super::paths::{as_path, fd_path};

/// The most data in one read or write, which leaves room for the rest of its packet.
const MAX_DATA: usize = MAX_PACKET - 1024;
const MAX_HANDLES: u32 = 1000;
const ENTRIES_PER_REPLY: usize = 100;
const EXTENSIONS: [(&str, &str); 9] = [
    ("posix-rename@openssh.com", "1"),
    ("statvfs@openssh.com", "2"),
    ("fstatvfs@openssh.com", "2"),
    ("hardlink@openssh.com", "1"),
    ("fsync@openssh.com", "1"),
    ("lsetstat@openssh.com", "1"),
    ("limits@openssh.com", "1"),
    ("expand-path@openssh.com", "1"),
    ("users-groups-by-id@openssh.com", "1"),
];

/// The types of requests.
mod request {
    pub const INIT: u8 = 1;
    pub const OPEN: u8 = 3;
    pub const CLOSE: u8 = 4;
    pub const READ: u8 = 5;
    pub const WRITE: u8 = 6;
    pub const LSTAT: u8 = 7;
    pub const FSTAT: u8 = 8;
    pub const SETSTAT: u8 = 9;
    pub const FSETSTAT: u8 = 10;
    pub const OPENDIR: u8 = 11;
    pub const READDIR: u8 = 12;
    pub const REMOVE: u8 = 13;
    pub const MKDIR: u8 = 14;
    pub const RMDIR: u8 = 15;
    pub const REALPATH: u8 = 16;
    pub const STAT: u8 = 17;
    pub const RENAME: u8 = 18;
    pub const READLINK: u8 = 19;
    pub const SYMLINK: u8 = 20;
    pub const EXTENDED: u8 = 200;
}

pub fn run() -> io::Result<()> {
    rustix::thread::set_name(c"sftp-server")?;
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    serve(io::stdin().lock(), output)
}

fn serve(input: impl Read, output: impl Write) -> io::Result<()> {
    let (mut input, mut output) = (BufReader::with_capacity(64 * 1024, input), BufWriter::new(output));
    let (mut server, mut packet) = (Server::default(), Vec::new());
    while packet::read(&mut input, &mut packet)? {
        let mut fields = Fields(&packet);
        let (kind, id) = (fields.u8()?, fields.u32()?);
        let reply = server.answer(kind, id, &mut fields).unwrap_or_else(|error| Reply::status(id, Err(error)));
        output.write_all(&reply.finish())?;
        // Replies go out together only while the next request is there in full.
        if Fields(input.buffer()).string().is_err() {
            output.flush()?;
        }
    }
    output.flush()
}

enum Handle {
    File(File),
    Directory(Dir, PathBuf),
}

#[derive(Default)]
struct Server {
    handles: BTreeMap<u32, Handle>,
}

impl Server {
    fn answer(&mut self, kind: u8, id: u32, fields: &mut Fields) -> io::Result<Reply> {
        let attributes = |file: fs::Metadata| Reply::new(Kind::Attributes, id).attributes(&file);
        let outcome = match kind {
            request::INIT => {
                let version = Reply::new(Kind::Version, 3);
                return Ok(EXTENSIONS.iter().fold(version, |reply, (name, value)| reply.string(name).string(value)));
            }
            request::OPEN => {
                return self.keep(id, Handle::File(open(path(fields)?, fields.u32()?, fields.attributes()?)?));
            }
            request::OPENDIR => {
                let path = path(fields)?;
                let directory = rustix::fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, 0.into())?;
                return self.keep(id, Handle::Directory(Dir::new(directory)?, path.to_owned()));
            }
            request::READ => return read(id, self.file(fields)?, fields.u64()?, fields.u32()?),
            request::READDIR => return self.list(id, fields),
            request::STAT => return path(fields)?.metadata().map(attributes),
            request::LSTAT => return path(fields)?.symlink_metadata().map(attributes),
            request::FSTAT => return self.file(fields)?.metadata().map(attributes),
            request::REALPATH => return Ok(name(id, &real_path(path(fields)?)?)),
            request::READLINK => return Ok(name(id, &path(fields)?.read_link()?)),
            request::EXTENDED => return self.extension(id, fields),
            request::CLOSE => self.handles.remove(&handle(fields)?).map(drop).ok_or(ErrorKind::NotFound.into()),
            request::WRITE => {
                let (mut file, offset, data) = (self.file(fields)?, fields.u64()?, fields.string()?);
                match file.write_all_at(data, offset) {
                    Err(error) if error.kind() == ErrorKind::NotSeekable => file.write_all(data),
                    written => written,
                }
            }
            request::SETSTAT => set(path(fields)?, &fields.attributes()?, AtFlags::empty()),
            request::FSETSTAT => {
                let (file, mut attributes) = (self.file(fields)?, fields.attributes()?);
                attributes.size.take().map(|size| file.set_len(size)).transpose()?;
                set(Path::new(&fd_path(file.as_fd())), &attributes, AtFlags::empty())
            }
            request::REMOVE => fs::remove_file(path(fields)?),
            request::RMDIR => fs::remove_dir(path(fields)?),
            request::MKDIR => {
                let (path, mode) = (path(fields)?, fields.attributes()?.permissions.unwrap_or(0o777));
                DirBuilder::new().mode(mode & 0o7777).create(path)
            }
            request::RENAME => match (path(fields)?, path(fields)?) {
                (_, to) if to.symlink_metadata().is_ok() => Err(ErrorKind::AlreadyExists.into()),
                (from, to) => fs::rename(from, to),
            },
            // The target comes first, as in OpenSSH and unlike the draft.
            request::SYMLINK => symlink(path(fields)?, path(fields)?),
            _ => Err(ErrorKind::Unsupported.into()),
        };
        Ok(Reply::status(id, outcome))
    }

    fn extension(&mut self, id: u32, fields: &mut Fields) -> io::Result<Reply> {
        let numbers = |numbers: &[u64]| numbers.iter().copied().fold(Reply::new(Kind::Extended, id), Reply::u64);
        let outcome = match fields.string()?.strip_suffix(b"@openssh.com").unwrap_or_default() {
            b"posix-rename" => fs::rename(path(fields)?, path(fields)?),
            b"hardlink" => fs::hard_link(path(fields)?, path(fields)?),
            b"fsync" => self.file(fields)?.sync_all(),
            b"lsetstat" => set(path(fields)?, &fields.attributes()?, AtFlags::SYMLINK_NOFOLLOW),
            b"statvfs" => return Ok(numbers(&usage(rustix::fs::statvfs(path(fields)?)?))),
            b"fstatvfs" => return Ok(numbers(&usage(rustix::fs::fstatvfs(self.file(fields)?)?))),
            b"limits" => {
                return Ok(numbers(&[MAX_PACKET as u64, MAX_DATA as u64, MAX_DATA as u64, MAX_HANDLES.into()]));
            }
            b"expand-path" => return Ok(name(id, &real_path(&expand_home(fields.string()?)?)?)),
            b"users-groups-by-id" => {
                let (users, groups) =
                    (names(&Names::users(), fields.string()?), names(&Names::groups(), fields.string()?));
                return Ok(Reply::new(Kind::Extended, id).string(users).string(groups));
            }
            _ => Err(ErrorKind::Unsupported.into()),
        };
        Ok(Reply::status(id, outcome))
    }

    fn keep(&mut self, id: u32, handle: Handle) -> io::Result<Reply> {
        let free = (0..MAX_HANDLES).find(|number| !self.handles.contains_key(number)).ok_or(ErrorKind::Other)?;
        self.handles.insert(free, handle);
        Ok(Reply::new(Kind::Handle, id).string(free.to_be_bytes()))
    }

    fn file(&self, fields: &mut Fields) -> io::Result<&File> {
        match self.handles.get(&handle(fields)?) {
            Some(Handle::File(file)) => Ok(file),
            _ => Err(ErrorKind::Other.into()),
        }
    }

    fn list(&mut self, id: u32, fields: &mut Fields) -> io::Result<Reply> {
        let Some(Handle::Directory(directory, path)) = self.handles.get_mut(&handle(fields)?) else {
            return Err(ErrorKind::Other.into());
        };
        let described = directory.map_while(Result::ok).filter_map(|entry| {
            let name = entry.file_name().to_bytes().to_vec();
            Some((path.join(as_path(&name)).symlink_metadata().ok()?, name))
        });
        let entries: Vec<_> = described.take(ENTRIES_PER_REPLY).collect();
        if entries.is_empty() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let (users, groups) = (Names::users(), Names::groups());
        Ok(entries.iter().fold(Reply::new(Kind::Name, id).u32(entries.len() as u32), |reply, (file, name)| {
            reply.string(name).string(listing::long_name(name, file, &users, &groups)).attributes(file)
        }))
    }
}

fn path<'a>(fields: &mut Fields<'a>) -> io::Result<&'a Path> {
    fields.string().map(as_path)
}

fn handle(fields: &mut Fields) -> io::Result<u32> {
    Ok(fields.string()?.try_into().map_or(u32::MAX, u32::from_be_bytes))
}

fn name(id: u32, path: &Path) -> Reply {
    let path = path.as_os_str().as_bytes();
    Reply::new(Kind::Name, id).u32(1).string(path).string(path).u32(0)
}

/// The name for each id of a list, as a list of strings.
fn names(table: &Names, ids: &[u8]) -> Vec<u8> {
    let found = ids.as_chunks().0.iter().take(1024).map(|&id| table.name(u32::from_be_bytes(id)).unwrap_or_default());
    found.flat_map(|name| (name.len() as u32).to_be_bytes().into_iter().chain(name.bytes())).collect()
}

fn open(path: &Path, wanted: u32, attributes: Attributes) -> io::Result<File> {
    let access = match wanted & 3 {
        3 => OFlags::RDWR,
        2 => OFlags::WRONLY,
        _ => OFlags::RDONLY,
    };
    let options = [(4, OFlags::APPEND), (8, OFlags::CREATE), (16, OFlags::TRUNC), (32, OFlags::EXCL)];
    let flags = options.into_iter().filter(|(bit, _)| wanted & bit != 0).fold(access, |flags, (_, flag)| flags | flag);
    Ok(rustix::fs::open(path, flags, (attributes.permissions.unwrap_or(0o666) & 0o7777).into())?.into())
}

fn read(id: u32, file: &File, offset: u64, length: u32) -> io::Result<Reply> {
    let mut data = vec![0; MAX_DATA.min(length as usize)];
    let read = file.read_at(&mut data, offset)?;
    if read == 0 && length > 0 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    data.truncate(read);
    Ok(Reply::new(Kind::Data, id).string(data))
}

fn set(path: &Path, attributes: &Attributes, flags: AtFlags) -> io::Result<()> {
    let follows = flags.is_empty();
    if !follows && (attributes.size.is_some() || (attributes.permissions.is_some() && path.is_symlink())) {
        return Err(ErrorKind::Other.into());
    }
    if let Some(size) = attributes.size {
        File::options().write(true).open(path)?.set_len(size)?;
    }
    if let Some(mode) = attributes.permissions {
        fs::set_permissions(path, Permissions::from_mode(mode & 0o7777))?;
    }
    if let Some((accessed, modified)) = attributes.times {
        let time = |seconds: u32| Timespec { tv_sec: seconds.into(), tv_nsec: 0 };
        let times = Timestamps { last_access: time(accessed), last_modification: time(modified) };
        rustix::fs::utimensat(CWD, path, &times, flags)?;
    }
    match attributes.owner {
        Some((uid, gid)) if follows => chown(path, Some(uid), Some(gid)),
        Some((uid, gid)) => lchown(path, Some(uid), Some(gid)),
        None => Ok(()),
    }
}

/// Like `realpath`, but the last component need not exist: clients ask before they upload.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    let path = Path::new(".").join(path);
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == ErrorKind::NotFound => {
            Ok(parent.canonicalize()?.join(name))
        }
        (resolved, _) => resolved,
    }
}

fn expand_home(path: &[u8]) -> io::Result<PathBuf> {
    let Some(path) = path.strip_prefix(b"~") else { return Ok(as_path(path).to_owned()) };
    let (user, rest) = path.split_at(path.iter().position(|&byte| byte == b'/').unwrap_or(path.len()));
    let users = Names::users();
    // The server starts in the user's home, and never leaves it.
    let home = if user.is_empty() { Some(".") } else { users.home(&String::from_utf8_lossy(user)) };
    Ok(as_path(&[home.ok_or(ErrorKind::NotFound)?.as_bytes(), rest].concat()).to_owned())
}

fn usage(volume: StatVfs) -> [u64; 11] {
    let StatVfs { f_bsize, f_frsize, f_blocks, f_bfree, f_bavail, f_files, f_ffree, f_favail, f_fsid, .. } = volume;
    // The two lowest flags, read-only and no-setuid, are the same in SFTP.
    let flags = volume.f_flag.bits() & 3;
    [f_bsize, f_frsize, f_blocks, f_bfree, f_bavail, f_files, f_ffree, f_favail, f_fsid, flags, volume.f_namemax]
}
