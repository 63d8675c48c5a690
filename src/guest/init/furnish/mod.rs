//! Gives the box the files of a server that has been in use. All of it goes into the baseline.

pub mod records;
pub mod tools;

use std::collections::HashSet;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use super::scene::Scene;
use super::shared::Outbox;
use crate::guest::boxfs;
use crate::guest::link::Call;
use crate::guest::machine::services::{self, Decoy, Role};
use crate::guest::machine::sysfs::{self, Interface, Item};
use crate::guest::machine::{self, Model, logs, storage};
use crate::wire::layout;

/// Files that the kubelet mounts, and that a server has as plain ones.
const KUBELETS: [&str; 3] = ["/etc/hosts", "/etc/hostname", "/etc/resolv.conf"];
const TELLTALES: [&str; 4] = ["/dev/termination-log", "/.dockerenv", "/run/.containerenv", "/run/secrets"];
const SSHD_CONFIG: &str = "Include /etc/ssh/sshd_config.d/*.conf\nPermitRootLogin yes\nPasswordAuthentication yes\n\
    KbdInteractiveAuthentication no\nUsePAM yes\nX11Forwarding yes\nPrintMotd no\nAcceptEnv LANG LC_*\n\
    Subsystem\tsftp\t/usr/lib/openssh/sftp-server\n";

/// Returns what is left of the node, if the runtime would not let it go.
pub fn machine(scene: &Scene, outbox: &Outbox, admins: &[String]) -> io::Result<Option<String>> {
    let (model, now) = (&scene.model, machine::now());
    let (booted, installed) = (model.given.booted, model.installed());
    let (kept, interfaces) = (KUBELETS.map(boxfs::text), interfaces());
    let mounts = KUBELETS.into_iter().chain(TELLTALES).chain(["/sys", layout::SHARED_DIR]);
    outbox.tell(Call::Detach(mounts.map(Into::into).collect()));
    for (path, text) in KUBELETS.into_iter().zip(kept) {
        boxfs::write(path, text, 0o644)?;
        boxfs::backdate(path, installed);
    }
    TELLTALES.iter().for_each(|path| drop(fs::remove_file(path).or_else(|_| fs::remove_dir(path))));

    let mut services = services::decoys(model);
    services.retain(|decoy| decoy.role == Role::Service);
    let still_mounted = Path::new("/sys/devices").exists();
    if !still_mounted {
        let units: Vec<_> = services.iter().map(|service| service.unit.clone()).collect();
        write_sysfs(sysfs::tree(model, &interfaces, &units, now), booted)?;
    }
    system_files(model)?;
    services.iter().try_for_each(|service| unit_files(service, installed))?;
    for (name, text, time) in
        logs::files(model, &scene.hostname(), &logs::earlier_logins(model, admins, now as u64), now as u64)
    {
        let path = Path::new("/var/log").join(name);
        boxfs::write(&path, text, 0o640)?;
        boxfs::backdate(&path, time);
    }
    for path in ["/run/systemd/system", "/run/sshd", layout::SHARED_DIR] {
        fs::create_dir_all(path)?;
    }
    for (directory, time) in
        [("/dev", booted), ("/run", booted), ("/", installed), ("/usr", installed), ("/var", installed)]
    {
        // The directories of an image are all as old as its build.
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| time == booted || entry.file_type().is_ok_and(|kind| !kind.is_file())) {
            boxfs::backdate(entry.path(), time + model.roll(entry.file_name()) % 9);
        }
    }
    ["/dev", "/run", "/sys"].iter().for_each(|path| boxfs::backdate(path, booted + 4));
    ["/tmp", "/var/log"].iter().for_each(|path| boxfs::backdate(path, now as u64 - now as u64 % machine::DAY));
    Ok(still_mounted.then(|| "the disguise is off in part: the runtime keeps the node's /sys mounted".into()))
}

fn interfaces() -> Vec<Interface> {
    let describe = |entry: fs::DirEntry| {
        let read = |name| boxfs::text(entry.path().join(name)).trim_end().to_owned();
        Interface { name: entry.file_name().to_string_lossy().into_owned(), address: read("address"), mtu: read("mtu") }
    };
    let all = fs::read_dir("/sys/class/net").into_iter().flatten().flatten().map(describe);
    all.filter(|interface| !interface.mtu.is_empty()).collect()
}

fn write_sysfs(tree: Vec<(String, Item)>, booted: u64) -> io::Result<()> {
    let mut directories = HashSet::new();
    for (name, item) in tree {
        let path = Path::new("/sys").join(name);
        path.parent().filter(|it| directories.insert(it.to_path_buf())).map(fs::create_dir_all).transpose()?;
        match item {
            Item::Link(target) => symlink(target, &path)?,
            Item::File(text) => fs::write(&path, text)?,
        }
        boxfs::backdate(path, booted + 1);
    }
    directories.into_iter().for_each(|path| boxfs::backdate(path, booted + 1));
    Ok(())
}

/// Makes a file that the image lacks, or has empty. A `size` beyond its text takes no room.
fn provide(path: &str, text: &str, mode: u32, size: u64, time: u64) -> io::Result<()> {
    if fs::symlink_metadata(path).is_ok_and(|there| there.len() > 0) {
        return Ok(());
    }
    boxfs::write(path, text, mode)?.set_len(size.max(text.len() as u64))?;
    Path::new(path).ancestors().take(2).for_each(|path| boxfs::backdate(path, time));
    Ok(())
}

fn system_files(model: &Model) -> io::Result<()> {
    let (release, installed) = (&model.kernel.release, model.installed());
    let fstab = format!(
        "# /etc/fstab: static file system information.\nUUID={} / ext4 errors=remount-ro 0 1\n",
        model.uuid("root")
    );
    for (path, text) in [("/etc/machine-id", format!("{}\n", model.uuid("machine").simple())), ("/etc/fstab", fstab)] {
        boxfs::write(path, text, 0o644)?;
        boxfs::backdate(path, installed);
    }
    provide("/etc/ssh/sshd_config", SSHD_CONFIG, 0o644, 0, installed)?;
    provide(&format!("/lib/modules/{release}/modules.dep"), "kernel/fs/ext4/ext4.ko:\n", 0o644, 0, installed)?;
    for (name, size) in [("vmlinuz", 8_100_000), ("initrd.img", 30_200_000), ("config", 259_000), ("System.map", 83)] {
        provide(&format!("/boot/{name}-{release}"), "", 0o644, size + model.roll(name) % (size / 50), installed)?;
    }
    ["/dev/sda", storage::PARTITION].iter().try_for_each(|path| provide(path, "", 0o660, 0, model.given.booted))?;
    let _ = symlink("../proc/self/mounts", "/etc/mtab");
    boxfs::backdate("/etc/mtab", installed);
    Ok(())
}

fn unit_files(Decoy { unit, description, program, .. }: &Decoy, time: u64) -> io::Result<()> {
    let (file, wanted) =
        (format!("/lib/systemd/system/{unit}.service"), Path::new("/etc/systemd/system/multi-user.target.wants"));
    let text = format!(
        "[Unit]\nDescription={description}\n\n[Service]\nExecStart={program}\n\n[Install]\nWantedBy=multi-user.target\n"
    );
    provide(&file, &text, 0o644, 0, time)?;
    fs::create_dir_all(wanted)?;
    let link = wanted.join(format!("{unit}.service"));
    let _ = symlink(file, &link);
    link.ancestors().take(3).for_each(|path| boxfs::backdate(path, time));
    Ok(())
}
