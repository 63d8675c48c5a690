//! The table of rules that tag sessions: Skep's own, and those that an owner adds.

mod rule;
mod tagger;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::rule::Rule;
pub(crate) use self::tagger::Tag;
pub(super) use self::tagger::{Compiled, Tagger};
use super::short::fingerprint;
use super::{Error, Result};
use crate::event::Event;

/// Each pattern costs a listener's memory while it reads sessions.
const PATTERNS: usize = 300;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rules(Vec<Rule>);

impl Rules {
    /// Skep's own, followed by those in `yaml`.
    pub fn with(yaml: &str) -> Result<Self> {
        let (mut rules, added) = (parse(include_str!("rules.yaml"))?, parse(yaml)?);
        if !added.is_empty() {
            let schema = schemars::schema_for!(Event).to_value();
            for rule in &added {
                rule.check(&schema).map_err(|cause| Error::Invalid(format!("the rule for {:?}: {cause}", rule.tag)))?;
            }
            let patterns = added.iter().flat_map(Rule::conditions).map(|it| it.fields.len().max(1)).sum::<usize>();
            if patterns > PATTERNS {
                return Err(Error::Invalid(format!("it has {patterns} patterns, and may have {PATTERNS}")));
            }
            Compiled::new(&added)?;
        }
        rules.extend(added);
        Ok(Self(rules))
    }

    pub(super) fn compiled(&self) -> Result<Compiled> {
        Compiled::new(&self.0)
    }

    pub(super) fn fingerprint(&self) -> i64 {
        fingerprint(&[&serde_json::to_vec(self).unwrap_or_default()])
    }

    /// Each once, in the table's order.
    pub fn tags(&self) -> Vec<&str> {
        let mut tags = Vec::new();
        for Rule { tag, .. } in &self.0 {
            tags.extend((!tags.contains(&tag.as_str())).then_some(tag.as_str()));
        }
        tags
    }

    /// Fails unless `word` is one of the tags or techniques.
    pub fn check_name(&self, word: &str) -> Result<()> {
        match self.0.iter().any(|rule| [&rule.tag].into_iter().chain(&rule.technique).any(|it| is_called(it, word))) {
            true => Ok(()),
            false => {
                Err(Error::Invalid(format!("no rule gives the tag {word:?}: choose from {}", self.tags().join(", "))))
            }
        }
    }
}

/// In any case. A technique also goes by the name of its parent.
pub(super) fn is_called(name: &str, word: &str) -> bool {
    [name].into_iter().chain(name.split('.').next()).any(|name| name.eq_ignore_ascii_case(word))
}

fn parse(yaml: &str) -> Result<Vec<Rule>> {
    let rules = serde_yaml::from_str::<Option<_>>(yaml.trim_start_matches('\u{feff}'));
    rules.map(Option::unwrap_or_default).map_err(|error| Error::Invalid(error.to_string()))
}
