//! The addresses that are fit to block: those that really connected, and are not the owner's own.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use super::{Narrowing, View};
use crate::evidence::exempt::Exempt;
use crate::evidence::format::EXEMPT;
use crate::ingress::sources::is_private;
use crate::review::Result;
use crate::review::filter::Filter;
use crate::review::matcher::Matcher;
use crate::review::term::Kind;

impl View {
    pub(in crate::review) fn blocklist(&self, narrowing: &Narrowing, filter: &Filter) -> Result<BTreeSet<IpAddr>> {
        let matcher = Matcher::new(filter)?;
        let (mut addresses, proxies, vouched_for) = self.current(narrowing, |scope| {
            let (census, _) = self.census(scope, &[Kind::Source], narrowing, filter)?;
            let tallies = census.tallies.values().filter(|tally| !narrowing.new || census.is_new(tally));
            let mut addresses: BTreeSet<_> = tallies.filter_map(|tally| Some(tally.last?.source)).collect();
            // A search finds an address by itself, as a list of sources does, or by its sessions, as other exports do.
            if filter.search.is_some() {
                let keys = self.search(scope, narrowing, &matcher, &self.marks_for(narrowing)?)?.keys;
                let found =
                    keys.iter().map(|key| Ok(scope.summary(key.at.row)?.0.src_ip)).collect::<Result<HashSet<_>>>()?;
                addresses
                    .retain(|it| found.contains(it) || matcher.finds_any(&[it.to_string().as_bytes()], || Some(*it)));
            }
            let mut vouched_for = HashSet::new();
            scope.each_line(None, &mut |line| {
                vouched_for.extend((line.kind == Kind::Source && line.flag()?).then_some(line.source()?));
                Ok(())
            })?;
            Ok((addresses, scope.proxies()?, vouched_for))
        })?;

        let mut exempt = Exempt::default();
        self.members.each(|_, member| member.client.side_file(EXEMPT))?.into_iter().for_each(|(_, it)| exempt.add(it));
        let is_own = |it: &IpAddr| proxies.contains(it) || exempt.covers(*it, vouched_for.contains(it));
        addresses.retain(|it| !(it.is_unspecified() || it.is_loopback() || is_own(it)));
        if let Some(address) = addresses.iter().find(|address| is_private(**address)) {
            self.members.observer.warn(&format!(
                "the list has private addresses, such as {address}: check that none is a node, or a balancer that hides its visitors"
            ));
        }
        Ok(addresses)
    }
}
