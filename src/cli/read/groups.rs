//! Prints lists that have a row for each source, credential, client, script, file or URL.

use super::filters::Visitors;
use super::source::{Reading, Source};
use super::{Listed, print};
use crate::review::describe::size;
use crate::review::filter::Filter;
use crate::review::geo::Location;
use crate::review::question::{Narrowing, Sort};
use crate::review::request::Row;
use crate::review::term::Kind;
use crate::review::view::{Group, Listing, Subject};

/// The flags of a list of what the journal knows of every visitor.
#[derive(clap::Args)]
pub struct Grouped {
    /// The order
    #[arg(long, default_value = "count")]
    sort: By,
    #[command(flatten)]
    listed: Listed,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    filters: Visitors,
}

impl Grouped {
    pub fn parts(self) -> anyhow::Result<(Source, Listed, Narrowing, Filter)> {
        let (narrowing, filter) = self.filters.question()?;
        Ok((self.source, self.listed, Narrowing { sort: Some(self.sort.into()), ..narrowing }, filter))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    /// The most counted first
    Count,
    /// The most recent to be first seen
    Newest,
    /// The most recent to be last seen
    Latest,
}

impl From<By> for Sort {
    fn from(by: By) -> Self {
        match by {
            By::Count => Self::Count,
            By::Newest => Self::Newest,
            By::Latest => Self::Latest,
        }
    }
}

pub fn list(
    reading: &Reading,
    kind: Kind,
    (narrowing, filter): (&Narrowing, &Filter),
    listed: &Listed,
) -> anyhow::Result<()> {
    let progress = print::Progress::spinner("Searching");
    let lists = reading.view.groups(&[kind], narrowing, filter, listed.page())?;
    drop(progress);
    let what = Kind::LISTED.into_iter().find_map(|(each, name)| (each == kind).then_some(name)).unwrap_or_default();
    lists.into_iter().try_for_each(|Listing { heading, rows }| {
        listed.print(what, heading.total, rows.into_iter().map(Ok), |rows| table(rows, reading.is_wide))
    })
}

/// The rows are all of one kind. One that spans Honeypots names the latest, and counts the others.
pub fn table(groups: &[Row<Group>], is_wide: bool) -> anyhow::Result<()> {
    let is_located = groups.iter().any(|row| place(&row.item.location).is_some());
    let header = groups.first().map(|row| columns(&row.item, is_located)).unwrap_or_default();
    let rows = groups.iter().map(|row| {
        let cells = columns(&row.item, is_located).into_iter().map(|(_, cell)| cell).collect::<Vec<_>>();
        (with_others(row.name(), row.item.honeypots), cells)
    });
    print::table(header.iter().map(|(title, _)| *title), rows.collect(), is_wide)
}

fn columns(group: &Group, is_located: bool) -> Vec<(&'static str, String)> {
    let logins = group.logins.unwrap_or_default();
    let connections = ("CONNECTIONS", group.connections.map_or("-".into(), |count| count.to_string()));
    let (accepted, refused) = (("ACCEPTED", logins.accepted.to_string()), ("REFUSED", logins.refused.to_string()));
    let from = ("LAST FROM", with_others(group.src_ip.to_string(), group.sources));
    let (before, after) = match &group.subject {
        Subject::Source {} => {
            let network = is_located.then(|| ("COUNTRY AND NETWORK", place(&group.location).unwrap_or_default()));
            (vec![("SOURCE", group.src_ip.to_string()), connections, accepted, refused], Vec::from_iter(network))
        }
        Subject::Credential { username, .. } => {
            (vec![("USER", username.clone()), ("PASSWORD", secret(&group.subject)), accepted, refused], vec![from])
        }
        Subject::Client { client_version } => (vec![("CLIENT", client_version.clone()), connections], vec![from]),
        Subject::Script { script, ran } => (vec![("SCRIPT", script.clone())], vec![("RAN", ran.clone())]),
        Subject::Url { url } => (vec![from], vec![("URL", url.clone())]),
        Subject::File(file) => {
            let bytes = ("SIZE", size(file.size) + if file.truncated { " (cut)" } else { "" });
            let kind = ("TYPE", file.description.clone().unwrap_or_else(|| file.file_type.clone()));
            let names: Vec<_> = file.names.iter().map(|name| name.path.as_str()).collect();
            let names = with_others(names.join(", "), (file.name_count + 1 - names.len()) as u32);
            (vec![("SHA256", file.sha256.chars().take(16).collect()), bytes, kind], vec![("NAMES", names)])
        }
    };
    let (first, last) = (print::time(group.first_seen), print::time(group.last_seen));
    [before, vec![("SESSIONS", group.sessions.to_string()), ("FIRST SEEN (UTC)", first), ("LAST SEEN", last)], after]
        .concat()
}

/// A credential's password, or its key.
pub fn secret(subject: &Subject) -> String {
    match subject {
        Subject::Credential { password: Some(password), .. } if !password.is_empty() => password.clone(),
        Subject::Credential { fingerprint: Some(key), .. } => format!("(key {key})"),
        Subject::Credential { password: Some(_), .. } => "(empty)".into(),
        _ => "(none)".into(),
    }
}

fn with_others(one: String, count: u32) -> String {
    if count > 1 { format!("{one} +{}", count - 1) } else { one }
}

fn place(Location { country, asn, network }: &Location) -> Option<String> {
    let parts: Vec<_> =
        [country.clone(), asn.map(|asn| format!("AS{asn}")), network.clone()].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(" "))
}
