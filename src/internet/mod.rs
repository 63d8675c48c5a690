//! An internet that goes nowhere: the services that answer a visitor's connections, from a box or forwarded over SSH.
//!
//! Nothing here dials an address that a visitor has named, but for [`fetch::fetcher`], which has a pod of its own.

mod allowance;
mod authority;
mod call;
mod commons;
pub(crate) mod fetch;
mod http;
mod loopback;
mod places;
mod raw;
mod relay;
mod serve;
mod smtp;
mod sniff;
mod tls_loss;
mod uplink;

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use self::allowance::Allowance;
use self::authority::Authority;
use self::commons::Commons;
use self::fetch::Fetching;
use self::http::{Sites, Web};
use self::places::Places;
use self::serve::Services;
pub(crate) use self::uplink::{Admitted, Route, Uplink};
use crate::api::internet::{InternetSpec, Site};
use crate::recorder::record::Recorder;
use crate::wire::description;

/// One Honeypot's.
pub(crate) struct Internet {
    services: Arc<Services>,
    places: Arc<Places>,
    commons: Arc<Commons>,
}

/// What the spec does not say.
pub(crate) struct Surroundings<'a> {
    /// Where the CA and the last hour's fetches are kept.
    pub private: &'a Path,
    /// The boxes' own, so that a name has one address however it is asked for.
    pub seed: u64,
    pub fetcher: Option<SocketAddr>,
    pub max_file_size: u64,
}

impl Internet {
    pub fn new(
        spec: &InternetSpec,
        Surroundings { private, seed, fetcher, max_file_size }: Surroundings,
    ) -> io::Result<Self> {
        let fetching = spec.fetch.clone().zip(fetcher);
        let fetching = fetching.map(|(spec, at)| Fetching::new(spec, at, max_file_size, private)).transpose()?;
        let services = Services {
            web: Arc::new(Web { sites: Arc::new(Sites::new(&spec.sites)).into(), fetching }),
            authority: Authority::kept_in(private)?,
            seed,
        };
        Ok(Self { services: services.into(), places: Arc::default(), commons: Commons::new().into() })
    }

    /// For open sessions too.
    pub fn change_sites(&self, sites: &[Site]) {
        self.services.web.sites.store(Sites::new(sites).into());
    }

    /// What a box is to trust.
    pub fn authority(&self) -> description::Authority {
        self.services.authority.public()
    }

    pub fn uplink(&self, recorder: Arc<Recorder>) -> Arc<Uplink> {
        Uplink::new(self.services.clone(), self.places.clone(), Allowance::new(recorder, self.commons.clone()))
    }

    pub fn fetching(&self) -> Option<&Fetching> {
        self.services.web.fetching.as_ref()
    }
}
