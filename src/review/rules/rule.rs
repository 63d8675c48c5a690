//! One rule as it is written, and the check that it can match.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::EVENT_TYPES;

const MOST_INTEREST: u32 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule, with a tag and a list under `when`")]
pub struct Rule {
    pub tag: String,
    /// In MITRE ATT&CK.
    #[serde(default)]
    pub technique: Option<String>,
    #[serde(default = "default_interest")]
    pub interest: u32,
    /// If there are any, an earlier event must have met one of these.
    #[serde(default)]
    pub after: Vec<Condition>,
    /// The first event that meets one of these earns the tag.
    pub when: Vec<Condition>,
}

fn default_interest() -> u32 {
    10
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(expecting = "an event, and a pattern for each field that must match")]
pub struct Condition {
    pub event: Types,
    /// A pattern for each field.
    #[serde(flatten)]
    pub fields: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "`event` must be an event type, or a list of them")]
pub enum Types {
    One(String),
    Several(Vec<String>),
}

impl Types {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}

impl Rule {
    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.after.iter().chain(&self.when)
    }

    /// A rule with a slip in it would never match, and nothing would say so.
    pub fn check(&self, schema: &Value) -> Result<(), String> {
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
