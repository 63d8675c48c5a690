//! `systemctl` and `journalctl`.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::client::{self, Desk, Status, fail};
use super::unit_file::UnitFile;
use crate::guest::accounts::Account;
use crate::guest::boxfs;
use crate::guest::machine::{self, DAY};
use crate::guest::petition::{Petition, Ruling, UnitAction, UnitState, UnitStatus};

const SYSTEM_DIRECTORIES: [&str; 4] =
    ["/etc/systemd/system", "/run/systemd/system", "/lib/systemd/system", "/usr/lib/systemd/system"];
/// Options whose value is the next word.
const WITH_VALUE: [&str; 8] = ["-t", "--type", "--state", "-p", "--property", "-n", "-s", "--signal"];
const DENIED: &str = "Interactive authentication required.";

struct Manager {
    desk: Desk,
    /// For `--user`.
    owner: Option<Account>,
    /// Where units are looked for. The first is where they are enabled.
    directories: Vec<PathBuf>,
    words: Vec<String>,
}

pub fn run(arguments: Vec<OsString>) -> Status {
    let words = client::words(&arguments);
    let is_value =
        |index: usize| index.checked_sub(1).and_then(|it| words.get(it)).is_some_and(|it| WITH_VALUE.contains(&&**it));
    let plain = words.iter().enumerate().filter(|(index, word)| !word.starts_with('-') && !is_value(*index));
    let mut plain = plain.map(|(_, word)| word.strip_suffix(".service").unwrap_or(word));
    let (verb, names) =
        (plain.next().unwrap_or("list-units"), Vec::from_iter(plain.map(|it| if it == "sshd" { "ssh" } else { it })));
    let owner = words.iter().any(|word| word == "--user").then(client::me).transpose()?;
    let directories = owner
        .as_ref()
        .map_or(SYSTEM_DIRECTORIES.map(Into::into).into(), |it| vec![it.home.join(".config/systemd/user")]);
    let mut manager = Manager { desk: Desk::connect()?, owner, directories, words: words.clone() };
    match verb {
        _ if manager.has("--version") => println!("systemd 252 (252.39-1~deb12u1)"),
        "list-units" | "list-unit-files" => manager.list(verb)?,
        "status" if names.is_empty() => println!("● {}\n    State: running\n   Failed: 0 units", client::hostname()),
        "show" if names.is_empty() => println!("Version=252.39-1~deb12u1\nVirtualization=kvm"),
        "is-system-running" => println!("running"),
        "get-default" => println!("multi-user.target"),
        "list-timers" | "list-sockets" | "list-jobs" => println!("0 {} listed.", verb.trim_start_matches("list-")),
        "daemon-reload" | "daemon-reexec" | "reset-failed" | "reboot" | "poweroff" if manager.may_change() => {}
        "daemon-reload" | "daemon-reexec" | "reset-failed" | "reboot" | "poweroff" => {
            return fail(1, format!("Failed to {verb}: {DENIED}"));
        }
        _ if names.is_empty() => return fail(1, "Too few arguments."),
        _ => return names.iter().try_fold(0, |worst, name| manager.act(verb, name).map(|status| status.max(worst))),
    }
    Ok(0)
}

fn full(name: &str) -> String {
    if [".timer", ".socket", ".target", ".path"].iter().any(|kind| name.ends_with(kind)) {
        name.into()
    } else {
        format!("{name}.service")
    }
}

/// The two words for a state.
fn state_words(status: Option<&UnitStatus>) -> (&'static str, &'static str) {
    match status.map(|status| status.state) {
        Some(UnitState::Running(_)) => ("active", "running"),
        Some(UnitState::Exited) => ("active", "exited"),
        Some(UnitState::Restarting) => ("activating", "auto-restart"),
        Some(UnitState::Failed) => ("failed", "failed"),
        Some(UnitState::Dead) | None => ("inactive", "dead"),
    }
}

impl Manager {
    fn has(&self, option: &str) -> bool {
        self.words.iter().any(|word| word == option)
    }

    fn may_change(&self) -> bool {
        self.owner.is_some() || client::is_root()
    }

    fn file(&self, name: &str) -> Option<UnitFile> {
        self.directories
            .iter()
            .map(|directory| directory.join(full(name)))
            .find(|path| path.is_file())
            .map(UnitFile::read)
    }

    fn statuses(&mut self) -> io::Result<Vec<UnitStatus>> {
        let Ruling::Units(all) = self.desk.ask(&Petition::Units)? else { return Ok(Vec::new()) };
        Ok(all.into_iter().filter(|status| status.owner == self.owner.as_ref().map_or(0, |owner| owner.uid)).collect())
    }

    fn links(&self, name: &str, file: &UnitFile) -> Vec<PathBuf> {
        let (targets, base) = (file.all("WantedBy").join(" "), self.directories.first().cloned().unwrap_or_default());
        targets.split_whitespace().map(|target| base.join(format!("{target}.wants")).join(full(name))).collect()
    }

    fn enablement(&self, name: &str, file: &UnitFile) -> &'static str {
        match self.links(name, file) {
            links if links.is_empty() => "static",
            links if links.iter().any(|link| link.is_symlink()) => "enabled",
            _ => "disabled",
        }
    }

    fn list(&mut self, verb: &str) -> io::Result<()> {
        let (mut statuses, is_files) = (self.statuses()?, verb == "list-unit-files");
        statuses.retain(|it| {
            is_files || it.state != UnitState::Dead && (!self.has("--failed") || it.state == UnitState::Failed)
        });
        statuses.sort_by(|a, b| a.name.cmp(&b.name));
        let rows = statuses.iter().filter_map(|status| {
            let (file, (active, sub)) = (self.file(&status.name)?, state_words(Some(status)));
            Some(match is_files {
                true => format!("{:32} {:8} enabled\n", full(&status.name), self.enablement(&status.name, &file)),
                false => format!(
                    "  {:28} loaded {active} {sub:7} {}\n",
                    full(&status.name),
                    file.last("Description").unwrap_or_default()
                ),
            })
        });
        let (head, what) = match is_files {
            true => (format!("{:32} STATE    PRESET", "UNIT FILE"), "unit files"),
            false => (format!("  {:28} LOAD   ACTIVE SUB     DESCRIPTION", "UNIT"), "loaded units"),
        };
        match rows.collect::<String>() {
            rows if self.has("--no-legend") => print!("{rows}"),
            rows => println!("{head}\n{rows}\n{} {what} listed.", rows.lines().count()),
        }
        Ok(())
    }

    fn act(&mut self, verb: &str, name: &str) -> Status {
        let (status, file) = (self.statuses()?.into_iter().find(|status| status.name == name), self.file(name));
        let (active, sub) = state_words(status.as_ref());
        let (unit, is_quiet) = (full(name), self.has("-q") || self.has("--quiet"));
        let say = |word: &str, status: u8| {
            Ok(status).inspect(|_| {
                if !is_quiet {
                    println!("{word}")
                }
            })
        };
        let pid = if let Some(UnitStatus { state: UnitState::Running(pid), .. }) = status { pid } else { 0 };
        match (verb, &file) {
            ("is-active", _) => say(active, if active == "active" { 0 } else { 3 }),
            ("is-failed", _) => say(active, u8::from(active != "failed")),
            ("show", _) => {
                let load = if file.is_some() { "loaded" } else { "not-found" };
                self.show(&format!("Id={unit}\nMainPID={pid}\nLoadState={load}\nActiveState={active}\nSubState={sub}"))
            }
            ("status", None) => fail(4, format!("Unit {unit} could not be found.")),
            ("status", Some(file)) => {
                let (mark, description) =
                    (if active == "active" { '●' } else { '○' }, file.last("Description").unwrap_or(unit.clone()));
                let since = status.filter(|_| active == "active").map(|status| since(status.since)).unwrap_or_default();
                println!("{mark} {unit} - {description}");
                println!(
                    "     Loaded: loaded ({}; {}; preset: enabled)",
                    file.path.display(),
                    self.enablement(name, file)
                );
                println!("     Active: {active} ({sub}){since}");
                if pid != 0 {
                    let name = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
                    println!("   Main PID: {pid} ({})\n     CGroup: /system.slice/{unit}", name.trim_end());
                }
                Ok(if active == "active" { 0 } else { 3 })
            }
            ("cat", None) => fail(1, format!("No files found for {unit}.")),
            ("cat", Some(file)) => say(&format!("# {}\n{}", file.path.display(), file.text.trim_end()), 0),
            ("is-enabled", None) => {
                fail(1, format!("Failed to get unit file state for {unit}: No such file or directory"))
            }
            ("is-enabled", Some(file)) => {
                say(self.enablement(name, file), u8::from(self.enablement(name, file) == "disabled"))
            }
            ("enable" | "disable" | "mask" | "unmask", _) if !self.may_change() => {
                fail(1, format!("Failed to {verb} unit: {DENIED}"))
            }
            ("enable" | "disable", None) => fail(1, format!("Failed to {verb} unit: Unit file {unit} does not exist.")),
            ("enable" | "disable", Some(file)) => {
                self.links(name, file)
                    .iter()
                    .try_for_each(|link| relink(link, (verb == "enable").then_some(&file.path)))?;
                if self.has("--now") { self.act(if verb == "enable" { "start" } else { "stop" }, name) } else { Ok(0) }
            }
            ("mask" | "unmask", _) => Ok(0),
            ("start" | "stop" | "kill" | "restart" | "reload" | "try-restart" | "reload-or-restart", _) => {
                self.control(verb, name, file)
            }
            _ => fail(1, format!("Unknown command verb {verb}.")),
        }
    }

    fn show(&self, properties: &str) -> Status {
        let asked = self.words.join(" ").replace("--property=", "-p ").replace("--property", "-p").replace(',', " ");
        let is_asked = |name| !asked.contains("-p ") || asked.split(' ').any(|word| word == name);
        for (name, value) in
            properties.lines().filter_map(|line| line.split_once('=')).filter(|(name, _)| is_asked(*name))
        {
            if self.has("--value") { println!("{value}") } else { println!("{name}={value}") }
        }
        Ok(0)
    }

    fn control(&mut self, verb: &str, name: &str, file: Option<UnitFile>) -> Status {
        let (unit, stops) = (full(name), ["stop", "kill"].contains(&verb));
        let Some(file) = file else {
            return fail(
                5,
                format!("Failed to {verb} {unit}: Unit {unit} not {}.", if stops { "loaded" } else { "found" }),
            );
        };
        let start = (!stops && unit.ends_with(".service")).then(|| UnitAction::Start(file.unit(self.owner.as_ref())));
        for action in (!["start", "reload"].contains(&verb)).then_some(UnitAction::Stop).into_iter().chain(start) {
            match self.desk.ask(&Petition::Unit { name: name.into(), is_users: self.owner.is_some(), action }) {
                Ok(Ruling::Done) => {}
                Ok(Ruling::NotFound) => {
                    return fail(1, format!("Failed to {verb} {unit}: Unit {unit} has a bad unit file setting."));
                }
                Ok(_) => return fail(1, format!("Failed to {verb} {unit}: {DENIED}")),
                Err(cause) => return fail(1, format!("Job for {unit} failed because {cause}.")),
            }
        }
        Ok(0)
    }
}

fn relink(link: &Path, to: Option<&PathBuf>) -> io::Result<()> {
    match (to, link.is_symlink()) {
        (Some(to), false) => {
            link.parent().map(fs::create_dir_all).transpose()?;
            symlink(to, link).map(|()| eprintln!("Created symlink {} → {}.", link.display(), to.display()))
        }
        (None, true) => fs::remove_file(link).map(|()| eprintln!("Removed \"{}\".", link.display())),
        _ => Ok(()),
    }
}

fn since(time: u64) -> String {
    let ago = match (machine::now() as u64).saturating_sub(time) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..DAY => format!("{}min", seconds / 60),
        seconds => format!("{} days", seconds / DAY),
    };
    format!(" since {}; {ago} ago", machine::date(time, "%a %F %T UTC"))
}

/// Shows the system's log, whatever is asked of it but a number of lines.
pub fn journalctl(arguments: Vec<OsString>) -> Status {
    let words = client::words(&arguments);
    if words.iter().any(|word| word.starts_with("--vacuum") || word == "--rotate" || word == "--flush") {
        return Ok(0);
    }
    let log = ["/var/log/syslog", "/var/log/auth.log"].map(boxfs::text).concat();
    let mut lines: Vec<_> = log.lines().filter_map(|line| line.split_once(' ')).collect();
    lines.sort_unstable();
    let count = words.iter().skip_while(|word| *word != "-n").nth(1).and_then(|count| count.parse().ok());
    for (time, text) in lines.iter().skip(lines.len().saturating_sub(count.unwrap_or(usize::MAX))) {
        writeln!(io::stdout(), "{} {text}", time.parse::<jiff::Timestamp>().unwrap_or_default().strftime("%b %d %T"))?;
    }
    if lines.is_empty() { fail(1, "No journal files were opened due to insufficient permissions.") } else { Ok(0) }
}
