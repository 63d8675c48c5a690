//! Looks up an address's country and network in the owner's own MMDB files.

use std::net::IpAddr;
use std::path::Path;

use maxminddb::{PathElement, Reader};
use serde::{Deserialize, Serialize};
use serde_json::Value;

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
        let text = |paths: &[&[&str]]| paths.iter().find_map(|path| self.field(address, path));
        let asn = text(&[&["autonomous_system_number"], &["asn"]]);
        Location {
            country: text(&[
                &["country", "iso_code"],
                &["registered_country", "iso_code"],
                &["country_code"],
                &["country"],
            ]),
            asn: asn.and_then(|asn| asn.trim_start_matches("AS").parse().ok()),
            network: text(&[&["autonomous_system_organization"], &["as_name"]]),
        }
    }

    /// A number may have any width.
    fn field(&self, address: IpAddr, path: &[&str]) -> Option<String> {
        let path: Vec<_> = path.iter().map(|key| PathElement::Key(key)).collect();
        self.0.iter().find_map(|file| match file.lookup(address).ok()?.decode_path(&path).ok()?? {
            Value::String(text) => Some(text),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        })
    }
}
