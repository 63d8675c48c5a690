//! Describes a Honeypot's boxes to the guest. What the owner left open is drawn once, and kept beside the host keys.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::api::additions::Additions;
use crate::api::machine::{MachineService, MachineSpec, Sudo, UserSpec};
use crate::api::{HoneypotSpec, LoginAction};
use crate::evidence::private;
use crate::wire::crypt;
use crate::wire::description::{self, Description, Machine, Service, User};

const FILE: &str = "machine.json";
const DAY: u64 = 86_400;

/// What tells one Honeypot's machine from another's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Individual {
    seed: u64,
    /// In Unix time.
    booted: u64,
}

impl Individual {
    pub fn draw() -> Self {
        let now = jiff::Timestamp::now().as_second().unsigned_abs();
        Self { seed: rand::random(), booted: now.saturating_sub(rand::random_range(20 * DAY..150 * DAY)) }
    }

    pub fn kept_in(directory: &Path) -> io::Result<Self> {
        private::keep(&directory.join(FILE), || Ok(Self::draw()))
    }

    pub fn describe(self, spec: &HoneypotSpec, Additions { sandbox, .. }: &Additions) -> Description {
        let rules = spec.ssh.iter().flat_map(|ssh| &ssh.logins).filter(|rule| rule.action == LoginAction::Accept);
        let has_account = |name: &str| name == "root" || sandbox.users.iter().any(|user| user.name == name);
        let spelled_out = rules.filter(|rule| has_account(&rule.user) && !rule.password.contains('*'));
        let mut passwords: Vec<_> = spelled_out.map(|rule| (rule.user.clone(), rule.password.clone())).collect();
        passwords.sort_by(|(a, _), (b, _)| a.cmp(b));
        passwords.dedup_by(|(a, _), (b, _)| a == b);
        passwords.iter_mut().for_each(|(user, word)| *word = crypt::hash(word.as_bytes(), (self.seed, &*user)));
        Description {
            seed: self.seed,
            machine: sandbox.machine.enabled.then(|| self.machine(spec, sandbox.machine.clone())),
            users: sandbox.users.iter().cloned().map(user).collect(),
            passwords,
            owners: sandbox.files.iter().map(|file| file.owner.clone()).collect(),
            authority: None,
        }
    }

    fn machine(self, spec: &HoneypotSpec, given: MachineSpec) -> Machine {
        let MachineSpec { cpus, cpu_model, gpu, memory, disk, kernel, services, .. } = given;
        let [few, size, room, ..] = self.seed.to_le_bytes();
        let cpus = cpus.unwrap_or((2 << (few % 3)).min(spec.sandbox.max_processes / 4).max(1));
        Machine {
            booted: self.booted,
            cpus,
            cpu_model,
            kernel,
            gpu: gpu.filter(|name| !name.eq_ignore_ascii_case("none")),
            memory: memory.map_or(u64::from(cpus) << (31 + size % 2), |memory| *memory),
            disk: disk.map_or(80 << (30 + room % 3), |disk| *disk),
            ssh_banner: spec.ssh.clone().unwrap_or_default().server_version,
            services: services.into_iter().map(service).collect(),
        }
    }
}

fn service(MachineService { name, command, user, ports }: MachineService) -> Service {
    // Owners copy names from systemctl, which prints them with this ending.
    Service { name: name.strip_suffix(".service").unwrap_or(&name).into(), command, user, ports }
}

fn user(UserSpec { name, uid, groups, home, shell, sudo }: UserSpec) -> User {
    let sudo = match sudo {
        Sudo::Password => description::Sudo::Password,
        Sudo::NoPassword => description::Sudo::NoPassword,
        Sudo::None => description::Sudo::None,
    };
    User { name, uid, groups, home, shell, sudo }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::additions::WholeSpec;

    fn described(spec: serde_json::Value) -> Description {
        let WholeSpec { released, additions } = serde_json::from_value(spec).unwrap();
        Individual::draw().describe(&released, &additions)
    }

    #[test]
    fn the_next_listener_has_the_same_machine_and_another_honeypot_has_not() {
        let [one, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let first = Individual::kept_in(one.path()).unwrap();
        assert_eq!(Individual::kept_in(one.path()).unwrap(), first);
        assert_ne!(Individual::kept_in(other.path()).unwrap(), first);
    }

    #[test]
    fn drawn_processors_leave_room_for_a_process_on_each() {
        assert_eq!(described(json!({"sandbox": {"maxProcesses": 8}})).machine.unwrap().cpus, 2);
    }

    #[test]
    fn a_gpu_called_none_is_no_card_and_a_units_ending_is_no_part_of_its_name() {
        let machine = |given| described(json!({"sandbox": {"machine": given}})).machine.unwrap();
        assert_eq!(machine(json!({"gpu": "None"})).gpu, None);
        assert_eq!(machine(json!({"gpu": "A10"})).gpu.unwrap(), "A10");
        let services = machine(json!({"services": [{"name": "nginx.service"}, {"name": "php8.2-fpm"}]})).services;
        assert_eq!(Vec::from_iter(services.iter().map(|service| &*service.name)), ["nginx", "php8.2-fpm"]);
    }

    #[test]
    fn a_box_learns_only_the_first_whole_password_of_its_own_accounts() {
        let logins = json!([
            {"user": "root", "password": "no", "action": "Refuse"},
            {"user": "root", "password": "a*"},
            {"user": "root", "password": "first"},
            {"user": "stranger", "password": "x"},
            {"user": "root", "password": "second"},
        ]);
        let passwords = described(json!({"ssh": {"logins": logins}})).passwords;
        assert!(matches!(&*passwords, [(user, hash)] if user == "root" && crypt::verify(b"first", hash)));
    }
}
