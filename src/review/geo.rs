//! Looks up an address's country and network in the owner's own MMDB files.

use std::net::IpAddr;
use std::path::Path;

use maxminddb::{PathElement, Reader};
use serde::{Deserialize, Serialize};

use super::{Error, Result};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Location {
    /// The ISO code.
    pub country: Option<String>,
    pub asn: Option<u32>,
    /// Whose that autonomous system is.
    pub network: Option<String>,
}

/// Vendors ship countries and networks in separate files, so the first that knows a field gives it.
#[derive(Default)]
pub(crate) struct Atlas(Vec<Reader<Vec<u8>>>);

impl Atlas {
    pub fn add(&mut self, path: &Path) -> Result<()> {
        let bytes = std::fs::read(path)?;
        let reader = Reader::from_source(bytes);
        self.0.push(
            reader.map_err(|cause| Error::Invalid(format!("it is no MMDB file; unpack a download first ({cause})")))?,
        );
        Ok(())
    }

    /// The fields are named as by MaxMind and DB-IP, or else as by IPinfo.
    pub fn locate(&self, address: IpAddr) -> Location {
        let text = |paths: &[&[&str]]| paths.iter().find_map(|path| self.field::<String>(address, path));
        let numbered = || text(&[&["asn"]])?.trim_start_matches("AS").parse().ok();
        Location {
            country: text(&[
                &["country", "iso_code"],
                &["registered_country", "iso_code"],
                &["country_code"],
                &["country"],
            ]),
            asn: self.field(address, &["autonomous_system_number"]).or_else(numbered),
            network: text(&[&["autonomous_system_organization"], &["as_name"]]),
        }
    }

    fn field<T: serde::de::DeserializeOwned>(&self, address: IpAddr, path: &[&str]) -> Option<T> {
        let path: Vec<_> = path.iter().map(|key| PathElement::Key(key)).collect();
        self.0.iter().find_map(|file| file.lookup(address).ok()?.decode_path(&path).ok()?)
    }
}
