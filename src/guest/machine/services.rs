//! The processes that the machine seems to run.

use std::net::{Ipv4Addr, SocketAddrV4};

use serde::{Deserialize, Serialize};

use super::Model;
use crate::wire::description::Service;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    KernelThread,
    Service,
    /// The sshd that serves this visit.
    Session,
}

/// A process that does nothing but be seen, and greet on its ports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decoy {
    pub role: Role,
    pub unit: String,
    pub description: String,
    /// What `/proc/PID/comm` holds.
    pub name: String,
    pub program: String,
    pub command: String,
    pub user: String,
    pub addresses: Vec<SocketAddrV4>,
    pub greeting: String,
    /// Its resident memory, in KiB.
    pub size: u64,
}

/// Unit, description, program, command, user, port and size.
type Row = (&'static str, &'static str, &'static str, &'static str, &'static str, Option<u16>, u64);

#[rustfmt::skip]
const SYSTEMS: [Row; 8] = [
    ("systemd-journald", "Journal Service", "/lib/systemd/systemd-journald", "", "root", None, 38_412),
    ("systemd-udevd", "Rule-based Manager for Device Events and Files", "/lib/systemd/systemd-udevd", "", "root", None, 6_124),
    ("cron", "Regular background program processing daemon", "/usr/sbin/cron", "/usr/sbin/cron -f", "root", None, 2_648),
    ("dbus", "D-Bus System Message Bus", "/usr/bin/dbus-daemon",
        "/usr/bin/dbus-daemon --system --address=systemd: --nofork --nopidfile --systemd-activation --syslog-only", "messagebus", None, 4_932),
    ("rsyslog", "System Logging Service", "/usr/sbin/rsyslogd", "/usr/sbin/rsyslogd -n -iNONE", "root", None, 6_316),
    ("systemd-logind", "User Login Management", "/lib/systemd/systemd-logind", "", "root", None, 7_804),
    ("getty@tty1", "Getty on tty1", "/sbin/agetty", "/sbin/agetty -o -p -- \\u --noclear - linux", "root", None, 1_016),
    ("ssh", "OpenBSD Secure Shell server", "/usr/sbin/sshd", "sshd: /usr/sbin/sshd -D [listener] 0 of 10-100 startups", "root", Some(22), 9_348),
];
#[rustfmt::skip]
const KNOWN: [Row; 7] = [
    ("nginx", "A high performance web server and a reverse proxy server", "/usr/sbin/nginx",
        "nginx: master process /usr/sbin/nginx -g daemon on; master_process on;", "root", Some(80), 5_212),
    ("apache2", "The Apache HTTP Server", "/usr/sbin/apache2", "/usr/sbin/apache2 -k start", "root", Some(80), 7_604),
    ("mysql", "MySQL Community Server", "/usr/sbin/mysqld", "", "mysql", Some(3306), 88_140),
    ("mariadb", "MariaDB database server", "/usr/sbin/mariadbd", "", "mysql", Some(3306), 84_776),
    ("postgresql", "PostgreSQL RDBMS", "/usr/lib/postgresql/15/bin/postgres",
        "/usr/lib/postgresql/15/bin/postgres -D /var/lib/postgresql/15/main", "postgres", Some(5432), 29_708),
    ("redis", "Advanced key-value store", "/usr/bin/redis-server", "/usr/bin/redis-server 127.0.0.1:6379", "redis", Some(6379), 13_460),
    ("postfix", "Postfix Mail Transport Agent", "/usr/lib/postfix/sbin/master", "/usr/lib/postfix/sbin/master -w", "root", Some(25), 4_688),
];
/// Each is a real process, so there are far fewer than a kernel has.
const KERNEL_THREADS: [&str; 12] = [
    "kthreadd",
    "rcu_gp",
    "kworker/0:0H",
    "ksoftirqd/0",
    "rcu_preempt",
    "migration/0",
    "kdevtmpfs",
    "kauditd",
    "kcompactd0",
    "kswapd0",
    "scsi_eh_0",
    "jbd2/sda1-8",
];
const LOCAL_PORTS: [u16; 4] = [25, 3306, 5432, 6379];

/// In the order of their start.
pub fn decoys(model: &Model) -> Vec<Decoy> {
    let plain = |role, name: &str| Decoy { role, name: name.into(), ..decoy(model, &Service::default()) };
    let is_replaced = |row: &&Row| model.given.services.iter().any(|service| service.name == row.0);
    let systems =
        SYSTEMS.iter().filter(|row| !is_replaced(row)).map(|row| Service { name: row.0.into(), ..Service::default() });
    let services = systems.chain(model.given.services.iter().cloned()).map(|service| decoy(model, &service));
    let session = Decoy { program: "/usr/sbin/sshd".into(), size: 10_936, ..plain(Role::Session, "sshd") };
    let threads =
        KERNEL_THREADS.map(|name| Decoy { command: String::new(), size: 0, ..plain(Role::KernelThread, name) });
    threads.into_iter().chain(services).chain([session]).collect()
}

fn decoy(model: &Model, Service { name: unit, command, user, ports }: &Service) -> Decoy {
    let row = SYSTEMS.iter().chain(&KNOWN).find(|row| row.0 == unit);
    let (_, description, program, usual, owner, port, size) = *row.unwrap_or(&("", "", "", "", "root", None, 21_480));
    let named = command.as_deref().and_then(|command| command.split(' ').next()).filter(|word| word.starts_with('/'));
    let or = |text: &str, other: &str| if text.is_empty() { other.to_owned() } else { text.to_owned() };
    let program = or(named.unwrap_or(program), &format!("/usr/sbin/{unit}"));
    let address = |port| {
        SocketAddrV4::new(if LOCAL_PORTS.contains(&port) { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED }, port)
    };
    let forbidden = |server| {
        format!("HTTP/1.1 403 Forbidden\r\nServer: {server}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
    };
    Decoy {
        role: Role::Service,
        unit: unit.clone(),
        description: or(description, unit),
        name: program.rsplit('/').next().unwrap_or_default().chars().take(15).collect(),
        command: command.clone().unwrap_or(or(usual, &program)),
        program,
        user: user.clone().unwrap_or(owner.into()),
        addresses: ports.clone().unwrap_or(Vec::from_iter(port)).into_iter().map(address).collect(),
        greeting: match unit.as_str() {
            "ssh" => format!("{}\r\n", model.given.ssh_banner),
            "nginx" => forbidden("nginx"),
            "apache2" => forbidden("Apache"),
            "redis" => "-NOAUTH Authentication required.\r\n".into(),
            "postfix" => "220 localhost ESMTP Postfix\r\n".into(),
            _ => String::new(),
        },
        size: size.min(model.given.memory / 1024 / 40),
    }
}
