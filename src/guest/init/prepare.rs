//! Turns a container into the box that the owner describes, before the baseline is closed.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::account::{self, Registrar};
use super::arrival::Reception;
use super::cron::Jobs;
use super::filter::Purpose;
use super::notifier::{self, Events};
use super::scene::Scene;
use super::shared::Shared;
use super::{bait, cron, desk, furnish, internet};
use crate::guest::error::Doing;
use crate::guest::link::{Event, Link};
use crate::guest::machine::{Model, services};
use crate::guest::{accounts, boxfs};
use crate::wire::description::Description;
use crate::wire::{Bait, Host};

const MAX_MOTD: usize = 16 * 1024;

pub fn prepare(
    shared: &Arc<Shared>,
    events: Link,
    bait: &[Bait],
    description: Description,
) -> io::Result<(Events, Reception, Option<Jobs>)> {
    let Description { seed, machine, mut users, passwords, owners, authority } = description;
    let purpose = Purpose { disguise: machine.is_some(), internet: authority.is_some() };
    let (events, unable) = notifier::start(shared.clone(), events, purpose)?;
    let scene = match (machine, &unable) {
        (Some(_), Some(cause)) => {
            events.send(&Event::Undisguised(format!("the disguise is off, so the node shows: {cause}")), &[])?;
            None
        }
        (machine, _) => machine
            .map(|it| shared.scene.get_or_init(|| Scene::new(Model::new(it, seed, &boxfs::text("/etc/os-release"))))),
    };
    let admins: Vec<_> = users.iter().map(|user| user.name.clone()).chain(["root".into()]).collect();
    let mut registrar = Registrar::new(scene.map(|scene| scene.model.installed()))?;
    furnish::tools::install(scene).doing("installing sudo and its like")?;
    if let Some(scene) = scene
        && let Some(detail) = furnish::machine(scene, &shared.outbox, &admins).doing("furnishing the machine")?
    {
        events.send(&Event::Undisguised(detail), &[])?;
    }

    // After the furniture, so that the owner's files stand. Before the accounts, since one may be /etc/passwd.
    let places = bait::place(bait, &mut registrar.planted)?;
    // After the bait, which may be a bundle.
    match (authority, unable) {
        (None, _) => {}
        (Some(_), Some(cause)) => events.send(&Event::Offline(format!("the box has no internet: {cause}")), &[])?,
        (Some(authority), None) => {
            let changed = internet::trust::install(&authority).doing("installing the simulated internet's CA")?;
            changed.iter().flat_map(|path| path.ancestors().take(2)).for_each(|it| boxfs::backdate(it, registrar.made));
            events.send(&Event::Online(seed), &[])?;
        }
    }
    account::provide_sudoers()?;
    // A uid that is asked for must not have been given away.
    users.sort_by_key(|user| user.uid.is_none());
    for user in &users {
        registrar.declare(user).doing(&format!("making the user {}", user.name))?;
    }
    for name in users.iter().map(|user| user.name.as_str()).chain(["root"]) {
        let given = passwords.iter().find(|(user, _)| user == name).map(|(_, hash)| hash.clone());
        if given.is_some() || !accounts::hash_of(name).is_some_and(|hash| hash.starts_with('$')) {
            accounts::set_hash(name, &given.unwrap_or_else(|| shared.unknown_hash(name)), registrar.made)?;
        }
    }
    let plan = scene.map(|scene| services::decoys(&scene.model)).unwrap_or_default();
    plan.iter().try_for_each(|decoy| registrar.declare_system(&decoy.user))?;
    for (file, owner) in bait.iter().zip(owners).filter_map(|(file, owner)| Some((file, owner?))) {
        bait::give(file, &owner).doing(&format!("placing the bait {}", file.path))?;
        registrar.planted.retain(|path| path != Path::new(&file.path));
    }

    let (mut decoys, mut jobs) = (Vec::new(), None);
    if let Some(scene) = scene {
        furnish::records::write(scene, &admins).doing("writing the login records")?;
        decoys = scene.boot(&shared.children, plan).doing("starting the services")?;
        jobs = Some(cron::start(shared.clone())?);
    }
    desk::open(shared.clone())?;
    registrar.backdate();
    events.send(&Event::Prepared { host: Host { motd: motd(scene).into() }, places, decoys }, &[])?;
    Ok((events, Reception::new(registrar), jobs))
}

/// What OpenSSH prints before a login shell. Debian's starts with a line from a script, which is not run here.
fn motd(scene: Option<&Scene>) -> Vec<u8> {
    let mut motd = Vec::new();
    if Path::new("/etc/update-motd.d/10-uname").exists() {
        motd = Scene::uname(scene).join(&b' ');
        motd.push(b'\n');
    }
    motd.extend(boxfs::bytes("/etc/motd").unwrap_or_default());
    motd.truncate(MAX_MOTD);
    motd
}
