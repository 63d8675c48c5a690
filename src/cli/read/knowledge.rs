//! The owner's own files that say more of the evidence: rules for tags, and MMDB files.

use std::path::PathBuf;

use anyhow::Context;

use crate::review::geo::Atlas;
use crate::review::rules::Rules;

#[derive(clap::Args)]
#[command(next_help_heading = "Triage")]
pub struct Knowledge {
    /// Tag sessions by the rules in this YAML file too
    #[arg(long, value_name = "PATH", env = "SKEP_RULES")]
    rules: Option<std::ffi::OsString>,
    /// Look up countries and networks in this MMDB file; may be given several times, or with commas
    #[arg(long, value_name = "PATH", env = "SKEP_MMDB", value_delimiter = ',', alias = "geoip")]
    mmdb: Vec<std::ffi::OsString>,
}

impl Knowledge {
    /// A variable that is set to nothing names no file.
    pub fn load(&self) -> anyhow::Result<(Rules, Atlas)> {
        let rules = match self.rules.as_ref().filter(|path| !path.is_empty()).map(PathBuf::from) {
            Some(path) => (std::fs::read_to_string(&path).map_err(Into::into).and_then(|yaml| Rules::with(&yaml)))
                .with_context(|| format!("cannot use the rules in {}", path.display()))?,
            None => Rules::with("")?,
        };
        let mut atlas = Atlas::default();
        for path in self.mmdb.iter().filter(|path| !path.is_empty()).map(PathBuf::from) {
            atlas.add(&path).with_context(|| format!("cannot use {}", path.display()))?;
        }
        Ok((rules, atlas))
    }
}
