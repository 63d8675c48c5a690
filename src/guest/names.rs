//! The names under which this program runs in the box.

/// The names that `ps` shows. The program's name chooses its part in the box, where it takes no arguments.
pub const INIT_NAME: &str = "/sbin/init";
pub const SFTP_NAME: &str = "/usr/lib/openssh/sftp-server";
pub const DECOYS_NAME: &str = "(sd-exec)";
/// A copy of this program. Each tool is a script that names it as its interpreter, with the tool's name after it.
pub const HELPER: &str = "/usr/lib/systemd/systemd-executor";
