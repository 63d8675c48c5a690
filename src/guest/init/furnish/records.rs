//! Writes the login records, which `w`, `last` and `lastlog` read.

use std::io;
use std::net::IpAddr;
use std::os::unix::fs::FileExt;

use crate::guest::accounts::Account;
use crate::guest::boxfs;
use crate::guest::init::scene::Scene;
use crate::guest::machine::logs::{self, Login};
use crate::guest::machine::{self, DAY};

const UTMP: &str = "/var/run/utmp";
const WTMP: &str = "/var/log/wtmp";
const AUTH_LOG: &str = "/var/log/auth.log";
/// Those that a login is noted in.
pub const OF_LOGINS: [&str; 3] = [UTMP, WTMP, AUTH_LOG];
const LASTLOG: &str = "/var/log/lastlog";

/// The boot, and the earlier logins of `admins`, whose accounts must exist.
pub fn write(scene: &Scene, admins: &[String]) -> io::Result<()> {
    let (model, mut latest) = (&scene.model, scene.model.given.booted);
    let (mut history, lastlog) = (logs::boot_records(model), boxfs::edit(LASTLOG, 0o664)?);
    boxfs::write(UTMP, &history, 0o664)?;
    for (login, end) in logs::earlier_logins(model, admins, machine::now() as u64) {
        history.extend([login.record(), login.end_record(end)].concat());
        let (record, uid) = (login.last_record(), Account::named(&login.user).map_or(0, |account| account.uid));
        lastlog.write_all_at(&record, u64::from(uid) * record.len() as u64)?;
        latest = end;
    }
    boxfs::write(WTMP, history, 0o664)?;
    [WTMP, LASTLOG].iter().for_each(|path| boxfs::backdate(path, latest));
    boxfs::edit("/var/log/btmp", 0o660)?;
    boxfs::backdate("/var/log/btmp", latest - latest % DAY);
    Ok(())
}

/// The visit is on `pts/0`, where its first terminal will be, if it has any.
pub fn note_login(scene: &Scene, user: &str, address: IpAddr, method: &'static str) -> io::Result<()> {
    let now = machine::now();
    let login = Login { user: user.into(), address, pid: scene.session().unwrap_or(1), time: now as u64, method };
    [UTMP, WTMP].iter().try_for_each(|path| boxfs::append(path, login.record(), 0o664))?;
    boxfs::append(AUTH_LOG, logs::accepted(&scene.model, &scene.hostname(), &login, now), 0o640)
}
