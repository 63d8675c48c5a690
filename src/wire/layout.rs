//! What a sandbox pod's shape and the guest inside it must agree on. A visitor can see some of these names.

use std::net::Ipv4Addr;

/// The guest, in the witness's image.
pub const GUEST: &str = "/skep-guest";
/// A volume in both containers, through which init's binary and its descriptors pass. Empty once they have.
pub const SHARED_DIR: &str = "/run/initramfs";
/// The box's command.
pub const INIT: &str = "/run/initramfs/init";
/// The witness's own volume, for its socket and its backlog.
pub const SPOOL_DIR: &str = "/spool";
/// The backlog on disk at which the visitor is made to wait. One more file may come on top of it.
pub const SPOOL_LIMIT: u64 = 32 * 1024 * 1024;
/// Where the witness answers DNS. It is systemd-resolved's usual address.
pub const RESOLVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);
