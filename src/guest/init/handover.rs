//! init's first steps: tidies what the runtime left, and gives the witness its view of the box.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use rustix::fs::{Mode, OFlags};

use crate::guest::error::Doing;
use crate::guest::link::{HANDOVER_SOCKET, Handover, Link, Mount};
use crate::guest::paths::as_path;
use crate::wire::{Raw, layout};

/// Where the kernel counts this container's out-of-memory kills, in cgroup v2 and v1.
const OOM_COUNTERS: [&str; 2] = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];
/// Filesystems that hold no content of a visitor's.
const KERNEL_FILESYSTEMS: [&[u8]; 6] = [b"proc", b"sysfs", b"cgroup", b"cgroup2", b"devpts", b"mqueue"];

/// Returns the sockets for requests and for events.
pub fn meet_witness() -> io::Result<(Link, Link)> {
    tidy();
    let link = Link::connect(&format!("{}/{HANDOVER_SOCKET}", layout::SHARED_DIR))?;
    let (events, theirs) = UnixStream::pair()?;
    let handover = survey(&fs::read("/proc/self/mountinfo")?);
    // A dead container's mounts come apart, so each needs a descriptor of its own.
    let mut fds = vec![OwnedFd::from(theirs)];
    for path in [&b"/proc"[..], b"/dev/pts"].into_iter().chain(handover.mounts.iter().map(|mount| &*mount.path)) {
        let opened = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        fds.push(opened.doing(&format!("opening {}", as_path(path).display()))?);
    }
    fds.extend(OOM_COUNTERS.iter().find_map(|path| File::open(path).ok()).map(OwnedFd::from));
    link.send(&handover, &fds.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    Ok((link, Link::new(events)))
}

/// Makes the kubelet's files look like a server's. The box works without this, so a failure is let pass.
fn tidy() {
    let system = rustix::system::uname();
    let hosts = format!(
        "127.0.0.1\tlocalhost\n127.0.1.1\t{}\n\n::1\tlocalhost ip6-localhost ip6-loopback\n\
         ff02::1\tip6-allnodes\nff02::2\tip6-allrouters\n",
        system.nodename().to_string_lossy()
    );
    let _ = fs::write("/etc/hosts", hosts);
    let _ = fs::set_permissions("/tmp", Permissions::from_mode(0o1777));
}

fn survey(mountinfo: &[u8]) -> Handover {
    let mut handover = Handover { mounts: Vec::new(), boundaries: Vec::new() };
    for line in mountinfo.split(|&byte| byte == b'\n') {
        let mut fields = line.split(|&byte| byte == b' ');
        let (Some(path), Some(options)) = (fields.nth(4).map(unescape), fields.next()) else { continue };
        let kind = fields.skip_while(|&field| field != b"-").nth(1);
        // A later mount at the same place hides the earlier one.
        handover.mounts.retain(|mount| mount.path != path);
        // What is mounted within /proc only masks it.
        let is_kernels = kind.is_some_and(|kind| KERNEL_FILESYSTEMS.contains(&kind)) || path.starts_with(b"/proc/");
        if options.starts_with(b"rw") && !is_kernels {
            handover.mounts.push(Mount { path: path.clone(), in_memory: kind == Some(b"tmpfs") });
        }
        handover.boundaries.push(path);
    }
    handover
}

/// Undoes the kernel's `\040` for a space, and its like.
fn unescape(mut field: &[u8]) -> Raw {
    let mut path = Vec::new();
    while let Some((&first, rest)) = field.split_first() {
        let escape = rest.split_at_checked(3).filter(|_| first == b'\\');
        let escape =
            escape.and_then(|(code, rest)| Some((u8::from_str_radix(str::from_utf8(code).ok()?, 8).ok()?, rest)));
        let byte;
        (byte, field) = escape.unwrap_or((first, rest));
        path.push(byte);
    }
    path.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_writable_mounts_with_content_are_handed_over() {
        let handover = survey(
            b"1 0 0:1 / / rw,relatime master:1 - overlay overlay rw\n\
              2 1 0:2 / /proc/kcore rw - tmpfs tmpfs rw\n\
              3 1 0:3 / /run/initramfs ro - tmpfs tmpfs rw\n\
              4 1 8:1 /x /my\\040data rw - ext4 /dev/sda rw\n\
              5 4 0:5 / /my\\040data rw - tmpfs tmpfs rw\n",
        );
        let mounts: Vec<_> = handover.mounts.iter().map(|mount| (&*mount.path, mount.in_memory)).collect();
        assert_eq!(mounts, [(&b"/"[..], false), (b"/my data", true)]);
        assert_eq!(handover.boundaries.len(), 5);
    }
}
