//! Decides who may act as whom, checks passwords, and has each request recorded before it is granted.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::sudoers::{Sudoers, Verdict};
use crate::Locked;
use crate::guest::accounts::{self, Account};
use crate::guest::init::shared::Shared;
use crate::guest::link::Call;
use crate::guest::petition::{Becoming, Gate, PasswordChange, Ruling};
use crate::guest::{machine, procs};
use crate::wire::{Observation, Raw, crypt};

/// As Debian's PAM and sudo have them.
const FAILURE_DELAY: Duration = Duration::from_secs(2);
const TICKET_LIFE: Duration = Duration::from_secs(15 * 60);
const PLAIN_VARIABLES: [&str; 5] = ["TERM=", "LANG=", "USER=", "LOGNAME=", "SUDO_"];
const MAX_TICKETS: usize = 64;
/// The most that an event keeps of a name or password, and of a command.
const MAX_WORD: usize = 1024;
const MAX_COMMAND: usize = 32 * 1024;

pub struct Authority {
    shared: Arc<Shared>,
    /// Where `sudo` has had its password, and when. Oldest first.
    tickets: Mutex<VecDeque<(Place, Instant)>>,
    /// One hash at a time: it may take 16 MiB.
    hashing: Mutex<()>,
}

/// A user at a terminal, or else beneath one parent.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    uid: u32,
    terminal: u64,
    parent: u32,
}

pub struct Client<'a> {
    authority: &'a Authority,
    pub account: Account,
    pub pid: u32,
    /// A request that has been asked for its password, and is recorded as refused if none comes.
    unanswered: Option<Observation>,
    /// Has been let through, on this connection.
    is_known: bool,
}

impl Authority {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, tickets: Mutex::default(), hashing: Mutex::default() }
    }

    pub fn client(&self, uid: u32, pid: u32) -> Client<'_> {
        let account =
            Account::with_id(uid).unwrap_or(Account { name: format!("#{uid}"), uid, gid: uid, ..Account::default() });
        Client { authority: self, account, pid, unanswered: None, is_known: false }
    }

    /// Where nobody has set a password, the visitor's own serves: for their account, and for root if they may `sudo`.
    fn is_password_of(&self, account: &Account, password: &Raw) -> bool {
        let hash = accounts::hash_of(&account.name).unwrap_or("!".into());
        let Some(visitor) = self.shared.visitor.get().filter(|_| hash == self.shared.unknown_hash(&account.name))
        else {
            let _turn = self.hashing.locked();
            return hash.is_empty() || crypt::verify(password, &hash);
        };
        let may_sudo = || {
            Account::named(&visitor.name)
                .is_some_and(|it| Sudoers::read().judge(&it, account, Some(b"/bin/sh")).allows())
        };
        (account.name == visitor.name || account.uid == 0 && may_sudo())
            && !password.is_empty()
            && visitor.password.get_or_init(|| password.clone()) == password
    }
}

impl Client<'_> {
    fn request(&self, program: &str, target: &str, command: Raw, password: Option<&Raw>, granted: bool) -> Observation {
        let cut = |text: &[u8], limit: usize| Raw::copy_from_slice(text.get(..limit).unwrap_or(text));
        Observation::Privilege {
            program: program.into(),
            user: cut(self.account.name.as_bytes(), MAX_WORD),
            target: cut(target.as_bytes(), MAX_WORD),
            command: cut(&command, MAX_COMMAND),
            password: password.map(|password| cut(password, MAX_WORD)),
            granted,
        }
    }

    pub fn record(&self, program: &str, target: &str, command: impl Into<Raw>, password: Option<&Raw>, granted: bool) {
        self.authority.shared.outbox.tell(Call::Seen(self.request(program, target, command.into(), password, granted)));
    }

    fn place(&self) -> Place {
        let terminal = procs::Job::of(self.pid).map_or(0, |job| job.terminal);
        let parent = procs::identify(self.pid).filter(|_| terminal == 0).map_or(0, |process| process.ppid);
        Place { uid: self.account.uid, terminal, parent }
    }

    pub fn forget(&self) -> Ruling {
        let place = self.place();
        self.authority.tickets.locked().retain(|(held, _)| *held != place);
        Ruling::Done
    }

    pub fn rules(&self) -> Ruling {
        if self.is_known { Ruling::Text(Sudoers::read().list(&self.account).into()) } else { Ruling::Refused }
    }

    /// `whose` password is needed, if anyone's.
    fn check(&self, whose: Option<&Account>, password: Option<&Raw>) -> Result<(), Ruling> {
        match (whose, password) {
            (None, _) => Ok(()),
            (Some(_), None) => Err(Ruling::NeedsPassword),
            (Some(account), Some(password)) if self.authority.is_password_of(account, password) => Ok(()),
            _ => Err(Ruling::WrongPassword),
        }
    }

    /// Records what came of a request, unless a password may yet follow.
    fn conclude<T>(&mut self, request: Observation, outcome: &Result<T, Ruling>, is_last_try: bool) {
        (self.unanswered, self.is_known) = (None, outcome.is_ok());
        match outcome {
            Err(Ruling::NeedsPassword) if !is_last_try => self.unanswered = Some(request),
            _ => self.authority.shared.outbox.tell(Call::Seen(request)),
        }
        if matches!(outcome, Err(Ruling::WrongPassword)) {
            thread::sleep(FAILURE_DELAY);
        }
    }

    /// The account that a job may run as. Under a rule for certain programs, the job keeps only plain variables.
    pub fn become_other(&mut self, becoming: &mut Becoming) -> Result<Account, Ruling> {
        let may_do_all = |target: Account| Sudoers::read().judge(&self.account, &target, Some(b"/bin/sh")).allows();
        if becoming.gate == Gate::Sudo
            && self.account.uid != 0
            && !Account::named(&becoming.target).is_some_and(may_do_all)
        {
            becoming.group = None;
            if let Some(job) = &mut becoming.job {
                job.env.retain(|variable| PLAIN_VARIABLES.iter().any(|start| variable.starts_with(start.as_bytes())));
                job.env.push(format!("PATH={}", accounts::ROOT_PATH).into());
            }
        }
        let becoming = &*becoming;
        let Becoming { gate, target, password, job, is_last_try, .. } = becoming;
        let outcome = Account::named(target).ok_or(Ruling::NotFound).and_then(|account| match gate {
            Gate::Sudo => self.sudo(account, becoming),
            Gate::Su => self.check((self.account.uid != 0).then_some(&account), password.as_ref()).map(|()| account),
        });
        let command = job.as_ref().map(|job| job.argv.join(&b' ')).unwrap_or_default();
        let program = if *gate == Gate::Sudo { "sudo" } else { "su" };
        let request = self.request(program, target, command.into(), password.as_ref(), outcome.is_ok());
        self.conclude(request, &outcome, *is_last_try);
        outcome
    }

    fn sudo(&self, mut target: Account, Becoming { group, password, job, .. }: &Becoming) -> Result<Account, Ruling> {
        let verdict = Sudoers::read().judge(&self.account, &target, job.as_ref().map(|job| &*job.program));
        let (place, tickets) = (self.place(), &self.authority.tickets);
        let has_ticket = tickets.locked().iter().any(|(held, since)| *held == place && since.elapsed() < TICKET_LIFE);
        let is_free = has_ticket || verdict == Verdict::Free || self.account.uid == 0;
        self.check((!is_free).then_some(&self.account), password.as_ref())?;
        match verdict {
            _ if self.account.uid == 0 => {}
            Verdict::NotListed => return Err(Ruling::NotListed),
            Verdict::Forbidden => return Err(Ruling::Refused),
            Verdict::Free => {}
            Verdict::WithPassword => {
                let mut tickets = tickets.locked();
                tickets.retain(|(held, _)| *held != place);
                tickets.push_back((place, Instant::now()));
                let surplus = tickets.len().saturating_sub(MAX_TICKETS);
                tickets.drain(..surplus);
            }
        }
        if let Some(group) = group {
            target.gid = accounts::group_id(group).ok_or(Ruling::NotFound)?;
        }
        Ok(target)
    }

    pub fn change_password(
        &mut self,
        target: &str,
        old: Option<Raw>,
        change: Option<PasswordChange>,
    ) -> io::Result<Ruling> {
        let (is_root, account) = (self.account.uid == 0, Account::named(target));
        let is_for_root =
            matches!(change, Some(PasswordChange::Delete | PasswordChange::Lock | PasswordChange::Unlock));
        let outcome = account.ok_or(Ruling::NotFound).and_then(|account| match is_root {
            true => Ok(()),
            false if account.uid != self.account.uid || is_for_root => Err(Ruling::Refused),
            false => self.check(Some(&account).filter(|_| !self.is_known), old.as_ref()),
        });
        if outcome.is_err() || old.is_some() {
            let request = self.request("passwd", target, "current password".into(), old.as_ref(), outcome.is_ok());
            self.conclude(request, &outcome, !matches!(outcome, Err(Ruling::NeedsPassword)));
        }
        let (Ok(()), Some(change)) = (&outcome, change) else { return Ok(outcome.err().unwrap_or(Ruling::Done)) };
        let (hash, now) = (accounts::hash_of(target).unwrap_or_default(), machine::now());
        let (words, typed, hash) = match change {
            PasswordChange::To(new) => ("new password", Some(new.clone()), crypt::hash(&new, now.to_bits())),
            PasswordChange::Delete => ("delete", None, String::new()),
            PasswordChange::Lock => ("lock", None, format!("!{}", hash.trim_start_matches('!'))),
            PasswordChange::Unlock => ("unlock", None, hash.trim_start_matches('!').into()),
            PasswordChange::Mistyped(typed) => {
                typed.iter().take(2).for_each(|new| self.record("passwd", target, "new password", Some(new), false));
                return Ok(Ruling::Refused);
            }
        };
        self.record("passwd", target, words, typed.as_ref(), true);
        accounts::set_hash(target, &hash, now as u64).map(|()| Ruling::Done)
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        self.unanswered.take().into_iter().for_each(|request| self.authority.shared.outbox.tell(Call::Seen(request)));
    }
}
