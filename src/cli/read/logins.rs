//! `skep logins`: lists the credentials that were tried, refused ones included.

use super::groups::{self, Grouped};
use super::print;
use super::source::{Id, Reading};
use crate::review::question::{Narrowing, Outcome};
use crate::review::request::Row;
use crate::review::term::Kind;
use crate::review::view::{Listing, Sighting, Subject};

#[derive(clap::Args)]
#[command(mut_arg("search", |search| search.help("With this text, in any case, in the user name or the password")))]
pub struct Args {
    /// One line for each attempt, newest first, in place of one for each credential
    #[arg(long, conflicts_with_all = ["sort", "new"])]
    each: bool,
    /// Only attempts that were accepted
    #[arg(long, conflicts_with = "refused")]
    accepted: bool,
    /// Only attempts that were refused
    #[arg(long)]
    refused: bool,
    #[command(flatten)]
    grouped: Grouped,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (source, listed, narrowing, filter) = args.grouped.parts()?;
    let outcome = args.accepted.then_some(Outcome::Accepted).or(args.refused.then_some(Outcome::Refused));
    let narrowing = Narrowing { outcome, ..narrowing };
    let list = move |reading: Reading| {
        if !args.each {
            return groups::list(&reading, Kind::Credential, (&narrowing, &filter), &listed);
        }
        let progress = print::Progress::spinner("Searching");
        let Listing { heading, rows } = reading.view.sightings(Kind::Credential, &narrowing, &filter, listed.page())?;
        drop(progress);
        listed.print("attempts", heading.total, rows.into_iter().map(Ok), |rows| attempts(rows, reading.is_wide))
    };
    source.read(Id::Never, list).await
}

fn attempts(attempts: &[Row<Sighting>], is_wide: bool) -> anyhow::Result<()> {
    let rows = attempts.iter().map(|row| {
        let Sighting { time, src_ip, subject, accepted, session, .. } = &row.item;
        let user = if let Subject::Credential { username, .. } = subject { username.clone() } else { String::new() };
        let outcome = if *accepted == Some(true) { "accepted" } else { "refused" };
        let session = session.clone().unwrap_or_else(|| "-".into());
        (row.name(), [print::time(*time), src_ip.to_string(), outcome.into(), session, user, groups::secret(subject)])
    });
    print::table(["TIME (UTC)", "SOURCE", "OUTCOME", "SESSION", "USER", "PASSWORD"], rows.collect(), is_wide)
}
