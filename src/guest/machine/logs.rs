//! What the machine's logs and login records hold. Each entry is drawn from its own hour, and so stays put.

use std::net::{IpAddr, Ipv4Addr};

use super::{DAY, IS_X86, Model, cpu, date, memory, procfs, storage};

const HOUR: u64 = 3600;
/// In microseconds, which is how the lines of a log are timed.
const SECOND: u64 = 1_000_000;

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub address: IpAddr,
    pub pid: u32,
    pub time: u64,
    pub method: &'static str,
}

/// Seconds since the boot, and what the kernel said.
pub fn boot(model: &Model) -> Vec<(f64, String)> {
    let (cpus, total, sectors) = (model.given.cpus, memory::usage(model, 0.0).total, storage::sectors(model));
    vec![
        (0.0, model.kernel.banner()),
        (0.0, format!("Command line: {}", procfs::command_line(model))),
        (0.0, "DMI: QEMU Standard PC (i440FX + PIIX, 1996), BIOS 1.16.2-1 04/01/2014".into()),
        (0.0, "Hypervisor detected: KVM".into()),
        (0.000_011, format!("tsc: Detected {:.3} MHz processor", cpu::megahertz(model))),
        (0.061_842, format!("Memory: {total}K/{}K available", model.given.memory / 1024)),
        (0.214_307, format!("smpboot: CPU0: {}", cpu::name(model))),
        (0.238_915, format!("smp: Brought up 1 node, {cpus} CPUs")),
        (1.104_266, format!("sd 2:0:0:0: [sda] {sectors} 512-byte logical blocks")),
        (1.109_731, " sda: sda1".into()),
        (1.523_018, "EXT4-fs (sda1): mounted filesystem with ordered data mode. Quota mode: none.".into()),
        (1.871_455, "systemd[1]: Detected virtualization kvm.".into()),
        (2.240_193, "EXT4-fs (sda1): re-mounted. Quota mode: none.".into()),
    ]
}

/// The logins of `users` in the last 30 days, each with its end.
pub fn earlier_logins(model: &Model, users: &[String], now: u64) -> Vec<(Login, u64)> {
    let [a, b, c, ..] = model.roll("admin").to_le_bytes();
    let login = |day: u64| {
        let roll = Some(model.roll(("login", day))).filter(|roll| roll % 5 < 2)? / 5;
        let (time, user) = (day * DAY + 7 * HOUR + roll % (10 * HOUR), users.get(roll as usize % users.len().max(1))?);
        let address = Ipv4Addr::new(10, a % 32, b, c % 200 + 10 + (roll % 2) as u8).into();
        let login = Login { user: user.clone(), address, pid: pid(model, time), time, method: "publickey" };
        Some((login, time + 90 + roll % 2900)).filter(|(_, end)| time > model.given.booted && *end < now)
    };
    ((now / DAY).saturating_sub(30)..=now / DAY).filter_map(login).collect()
}

fn pid(model: &Model, time: u64) -> u32 {
    1000 + (model.uptime(time as f64) * 0.43) as u32 % 4_000_000
}

/// Some microsecond of the second `time`.
fn moment(model: &Model, time: u64, what: &str) -> u64 {
    time * SECOND + model.roll((time, what)) % SECOND
}

fn line(host: &str, moment: u64, text: &str) -> (u64, String) {
    (moment, format!("{}.{:06}+00:00 {host} {text}\n", date(moment / SECOND, "%FT%T"), moment % SECOND))
}

fn opening(model: &Model, host: &str, login: &Login, opened: u64) -> [(u64, String); 2] {
    let Login { user, address, pid, time, method } = login;
    let (port, accepted) = (32_768 + model.roll(time) % 28_000, opened - 1500 - model.roll(opened) % 3000);
    [
        line(host, accepted, &format!("sshd[{pid}]: Accepted {method} for {user} from {address} port {port} ssh2")),
        line(host, opened, &format!("sshd[{pid}]: pam_unix(sshd:session): session opened for user {user} by (uid=0)")),
    ]
}

/// What `auth.log` gains at a login that has just taken place.
pub fn accepted(model: &Model, host: &str, login: &Login, now: f64) -> String {
    opening(model, host, login, (now * SECOND as f64) as u64).map(|(_, line)| line).concat()
}

/// Each file of `/var/log`, with its text and the time of its last line.
pub fn files(model: &Model, host: &str, logins: &[(Login, u64)], now: u64) -> Vec<(&'static str, String, u64)> {
    let since = (now - now % DAY).saturating_sub(2 * DAY);
    let at = |time, text: &str| line(host, moment(model, time, text), text);
    let (mut system, mut auth) = (Vec::new(), Vec::new());
    for time in (since..now).step_by(600).map(|time| time + 301) {
        let job = match time % HOUR {
            901 => (time + 120, "cd / && run-parts --report /etc/cron.hourly"),
            _ => (time, "command -v debian-sa1 > /dev/null && debian-sa1 1 1"),
        };
        let cron = format!("CRON[{}]:", pid(model, job.0));
        system.push(at(job.0, &format!("{cron} (root) CMD ({})", job.1)));
        auth.push(at(job.0, &format!("{cron} pam_unix(cron:session): session opened for user root(uid=0) by (uid=0)")));
        auth.push(at(job.0 + 1, &format!("{cron} pam_unix(cron:session): session closed for user root")));
    }
    for day in (since..=now).step_by(DAY as usize) {
        system.push(at(day, "systemd[1]: Starting logrotate.service - Rotate log files..."));
        system.push(at(day + 1, "systemd[1]: Finished logrotate.service - Rotate log files."));
        auth.push(at(day, "systemd-logind: Watching system buttons on /dev/input/event0 (Power Button)"));
    }
    for (login @ Login { user, pid, .. }, end) in logins.iter().filter(|(login, _)| login.time > since) {
        auth.extend(opening(model, host, login, moment(model, login.time, "login")));
        auth.push(at(*end, &format!("sshd[{pid}]: pam_unix(sshd:session): session closed for user {user}")));
    }
    // The logger starts late, and takes what the kernel has said so far in one go.
    let mut taken = moment(model, model.given.booted + 3, "kernel");
    let kernel = |(after, text): (f64, String)| {
        taken += 3 + model.roll(&text) % 40;
        line(host, taken, &format!("kernel: [{after:12.6}] {text}"))
    };
    let file = |(name, mut lines): (&'static str, Vec<(u64, String)>)| {
        lines.retain(|(moment, _)| *moment < now * SECOND);
        lines.sort_by_key(|(moment, _)| *moment);
        let written = lines.last().map_or(now, |(moment, _)| moment / SECOND);
        (name, lines.iter().map(|(_, line)| line.as_str()).collect(), written)
    };
    [("syslog", system), ("auth.log", auth), ("kern.log", boot(model).into_iter().map(kernel).collect())]
        .map(file)
        .into()
}

/// Times have 32 bits in these records on amd64, and 64 elsewhere.
fn wide(number: u64) -> Vec<u8> {
    number.to_le_bytes().into_iter().take(if IS_X86 { 4 } else { 8 }).collect()
}

fn field(text: &str, length: usize) -> Vec<u8> {
    text.bytes().chain(std::iter::repeat(0)).take(length).collect()
}

fn record(kind: i16, pid: u32, [line, id, user, host]: [&str; 4], time: u64) -> Vec<u8> {
    let head = [i32::from(kind).to_le_bytes(), pid.to_le_bytes()].concat();
    let names = [field(line, 32), field(id, 4), field(user, 32), field(host, 256), field("", 4)].concat();
    let address = match host.parse() {
        Ok(IpAddr::V4(address)) => address.octets().to_vec(),
        Ok(IpAddr::V6(address)) => address.octets().to_vec(),
        Err(_) => Vec::new(),
    };
    let mut record = [head, names, wide(0), wide(time), wide(0), address].concat();
    record.resize(size_of::<libc::utmpx>(), 0);
    record
}

/// The first entries of `utmp` and `wtmp`.
pub fn boot_records(model: &Model) -> Vec<u8> {
    let (release, time) = (model.kernel.release.as_str(), model.given.booted);
    let level = record(libc::RUN_LVL, b'5'.into(), ["~", "~~", "runlevel", release], time + 9);
    [record(libc::BOOT_TIME, 0, ["~", "~~", "reboot", release], time), level].concat()
}

impl Login {
    pub fn record(&self) -> Vec<u8> {
        record(libc::USER_PROCESS, self.pid, ["pts/0", "ts/0", &self.user, &self.address.to_string()], self.time)
    }

    pub fn end_record(&self, time: u64) -> Vec<u8> {
        record(libc::DEAD_PROCESS, self.pid, ["pts/0", "", "", ""], time)
    }

    /// The user's entry in `lastlog`.
    pub fn last_record(&self) -> Vec<u8> {
        [wide(self.time), field("pts/0", 32), field(&self.address.to_string(), 256)].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guest::machine::example;

    #[test]
    fn a_later_pod_has_the_same_past_and_nothing_from_the_future() {
        let (model, now) = (example(2, 1 << 32, 1 << 36), 1_790_000_000);
        let auth = |now| files(&model, "h", &earlier_logins(&model, &["a".into()], now), now).remove(1);
        let ((_, earlier, written), (_, later, _)) = (auth(now), auth(now + 1800));
        assert!(later.starts_with(&earlier) && later != earlier && (now - 900..=now).contains(&written));
        let due = now - now % 3600 + 301;
        assert_eq!([due, due + 1].map(|now| auth(now).2), [due - 599, due], "as cron writes its two lines");
    }

    #[test]
    fn the_lines_of_a_log_are_in_the_order_of_their_times() {
        let model = example(2, 1 << 32, 1 << 36);
        for now in (0..10).map(|step| 1_790_000_000 + step * 3 * DAY) {
            for (name, text, _) in files(&model, "h", &earlier_logins(&model, &["a".into()], now), now) {
                assert!(text.lines().map(|line| &line[..26]).is_sorted(), "{name} at {now}");
            }
        }
    }

    #[test]
    fn a_visitors_own_login_is_not_logged_in_the_future() {
        let (model, time) = (example(2, 1 << 32, 1 << 36), 1_790_000_000);
        let login = Login { user: "a".into(), address: Ipv4Addr::LOCALHOST.into(), pid: 9, time, method: "password" };
        let text = accepted(&model, "h", &login, time as f64 + 0.015_625);
        let times: Vec<_> = text.lines().map(|line| &line[..26]).collect();
        assert!(times[0] < times[1], "{text}");
        assert_eq!(times[1], "2026-09-21T14:13:20.015625");
    }
}
