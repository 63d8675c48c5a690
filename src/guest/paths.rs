//! Makes paths of bytes and descriptors, and bytes of paths.

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::wire::Raw;

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn raw(path: PathBuf) -> Raw {
    path.into_os_string().into_vec().into()
}

/// A path that leads to exactly what a descriptor holds, whatever has happened to its name.
pub fn fd_path(fd: BorrowedFd) -> String {
    format!("/proc/self/fd/{}", fd.as_raw_fd())
}
