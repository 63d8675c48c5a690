//! The table of rules that tag sessions: Skep's own, and those that an owner adds.

mod tagger;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::tagger::Tag;
pub(super) use self::tagger::{Compiled, Tagger};
use super::feed::fingerprint;
use super::{Error, Result};
use crate::event::{EVENT_TYPES, Event};

/// Each pattern costs a listener's memory while it reads sessions.
const PATTERNS: usize = 300;
const MOST_INTEREST: u32 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule, with a tag and a list under `when`")]
struct Rule {
    tag: String,
    /// In MITRE ATT&CK.
    #[serde(default)]
    technique: Option<String>,
    #[serde(default = "default_interest")]
    interest: u32,
    /// If there are any, an earlier event must have met one of these.
    #[serde(default)]
    after: Vec<Condition>,
    /// The first event that meets one of these earns the tag.
    when: Vec<Condition>,
}

fn default_interest() -> u32 {
    10
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(expecting = "an event, and a pattern for each field that must match")]
struct Condition {
    event: Types,
    /// A pattern for each field.
    #[serde(flatten)]
    fields: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "`event` must be an event type, or a list of them")]
enum Types {
    One(String),
    Several(Vec<String>),
}

impl Types {
    fn all(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}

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
            Compiled::new(&Self(added.clone()))?;
        }
        rules.extend(added);
        Ok(Self(rules))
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

impl Rule {
    fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.after.iter().chain(&self.when)
    }

    /// A rule with a slip in it would never match, and nothing would say so.
    fn check(&self, schema: &Value) -> Result<(), String> {
        let is_word = |text: &str, marks: &[u8]| {
            (1..=40).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_alphanumeric() || marks.contains(&it))
        };
        if !is_word(&self.tag, b"-_") {
            return Err("a tag has up to 40 letters, digits, - and _".into());
        }
        if self.technique.as_ref().is_some_and(|technique| !is_word(technique, b".")) {
            return Err("a technique is an id, such as T1496 or T1098.004".into());
        }
        if self.interest > MOST_INTEREST {
            return Err(format!("interest may be {MOST_INTEREST} at most"));
        }
        if self.when.is_empty() || self.conditions().any(|condition| condition.event.all().is_empty()) {
            return Err("it needs an event under `when`".into());
        }
        self.conditions().try_for_each(|condition| condition.check(schema))
    }
}

impl Condition {
    fn check(&self, schema: &Value) -> Result<(), String> {
        for name in self.event.all() {
            if !EVENT_TYPES.contains(&name.as_str()) {
                return Err(format!("no event is called {name:?}: choose from {}", EVENT_TYPES.join(", ")));
            }
            let known = fields_of(name, schema);
            if let Some(field) = self.fields.keys().find(|field| !known.contains(&field.as_str())) {
                return Err(format!("{name} has no field {field:?}: choose from {}", known.join(", ")));
            }
        }
        Ok(())
    }
}

fn fields_of<'a>(event_type: &str, schema: &'a Value) -> Vec<&'a str> {
    let mut kinds = schema.get("oneOf").and_then(Value::as_array).into_iter().flatten();
    let own = kinds.find(|kind| kind.pointer("/properties/event_type/const").is_some_and(|name| name == event_type));
    let shared = own.and_then(|own| schema.pointer(own.get("$ref")?.as_str()?.strip_prefix('#')?));
    let shapes = [own, shared, Some(schema)].into_iter().flatten();
    let names = shapes.filter_map(|shape| shape.get("properties")?.as_object()).flat_map(|fields| fields.keys());
    names.map(String::as_str).filter(|name| *name != "event_type" && !name.ends_with("_base64")).collect()
}
