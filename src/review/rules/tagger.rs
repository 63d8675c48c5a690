//! Applies the rules to one session's events, in their order.

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rule::{Condition, Rule};
use crate::event::describe::describe;
use crate::event::{Event, Time};
use crate::review::short::{NAME_BYTES, clip};
use crate::review::{Error, Result};

/// What `{run}` stands for: where a shell starts a command, and what may stand before the program's name.
const RUN: &str = r#"(?:^|[;&|(`{\n]|\b(?:then|do|else)\s|sh\s+-\w*c\s+["']?)\s*(?:(?:sudo(?:\s+-\S+)*|nohup|exec|(?:\S*/)?busybox)\s+)*(?:(?:/usr)?/s?bin/)?"#;
/// Of one pattern, compiled, and of what it may build up while it is used.
const PATTERN_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tag {
    pub tag: String,
    pub technique: Option<String>,
    pub interest: u32,
    /// The one that earned it.
    pub event: Cause,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cause {
    pub time: Time,
    pub event_type: String,
    pub connection: String,
    pub seq: u64,
    /// Safe on a terminal.
    pub text: String,
}

struct Test {
    types: Vec<String>,
    fields: Vec<(String, Regex)>,
}

impl Test {
    fn new(Condition { event, fields }: &Condition) -> Result<Self, String> {
        let compile = |(field, pattern): (&String, &Value)| {
            let pattern = match pattern {
                Value::String(pattern) => pattern.replace("{run}", RUN),
                Value::Bool(_) | Value::Number(_) => format!("^{pattern}$"),
                _ => return Err(format!("{field} needs one pattern; write `a|b` for a choice")),
            };
            let mut regex = RegexBuilder::new(&pattern);
            regex.unicode(false).dot_matches_new_line(true).size_limit(PATTERN_BYTES).dfa_size_limit(PATTERN_BYTES);
            regex.build().map(|regex| (field.clone(), regex)).map_err(|error| format!("{field}: {error}"))
        };
        Ok(Self { types: event.all().into(), fields: fields.iter().map(compile).collect::<Result<_, _>>()? })
    }

    fn is_for(&self, event_type: &str) -> bool {
        self.types.iter().any(|name| name == event_type)
    }

    fn matches(&self, event: &Value) -> bool {
        self.fields
            .iter()
            .all(|(field, pattern)| event.get(field).is_some_and(|it| pattern.is_match(text(it).as_bytes())))
    }
}

/// A list's items are joined by spaces.
fn text(value: &Value) -> std::borrow::Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(" ").into(),
        other => other.to_string().into(),
    }
}

struct Ready {
    rule: Rule,
    after: Vec<Test>,
    when: Vec<Test>,
}

#[derive(Default)]
pub(in crate::review) struct Compiled(Vec<Ready>);

impl Compiled {
    pub(super) fn new(rules: &[Rule]) -> Result<Self> {
        let ready = |rule: &Rule| {
            let tests = |conditions: &[Condition]| {
                let tests = conditions.iter().map(Test::new).collect::<Result<_, _>>();
                tests.map_err(|cause| Error::Invalid(format!("the rule for {:?}: {cause}", rule.tag)))
            };
            Ok(Ready { after: tests(&rule.after)?, when: tests(&rule.when)?, rule: rule.clone() })
        };
        rules.iter().map(ready).collect::<Result<_>>().map(Self)
    }

    pub fn tagger(&self) -> Tagger<'_> {
        Tagger { waiting: self.0.iter().map(|ready| (ready, ready.after.is_empty())).collect(), tags: Vec::new() }
    }
}

pub(in crate::review) struct Tagger<'a> {
    /// The rules whose tag is not yet earned, each with whether its `after` is met.
    waiting: Vec<(&'a Ready, bool)>,
    pub tags: Vec<Tag>,
}

impl Tagger<'_> {
    /// A script that was piped into a shell is matched as if it had been that shell's command.
    pub fn see_piped(&mut self, shell: &Event, script: &str) {
        let mut event = serde_json::json!(shell);
        event.as_object_mut().map(|fields| fields.insert("command".into(), script.replace('\r', "\n").into()));
        self.see(shell.body.event_type(), event.to_string().as_bytes());
    }

    /// The line is parsed only if a rule waits for an event of its type.
    pub fn see(&mut self, event_type: &str, line: &[u8]) {
        let (parsed, earned) =
            (std::cell::LazyCell::new(|| serde_json::from_slice(line).unwrap_or_default()), self.tags.len());
        for (Ready { rule, after, when }, is_armed) in &mut self.waiting {
            let tests = if *is_armed { when } else { after };
            if tests.iter().any(|test| test.is_for(event_type) && test.matches(&parsed))
                && std::mem::replace(is_armed, true)
                && self.tags.iter().all(|tag| tag.tag != rule.tag)
            {
                let Rule { tag, technique, interest, .. } = rule.clone();
                self.tags.extend(cause(&parsed).map(|event| Tag { tag, technique, interest, event }));
            }
        }
        if self.tags.len() > earned {
            self.waiting.retain(|(ready, _)| self.tags.iter().all(|tag| tag.tag != ready.rule.tag));
        }
    }
}

fn cause(event: &Value) -> Option<Cause> {
    let event = Event::deserialize(event).ok()?.with_exact_bytes();
    let (text, connection) = (describe(&event).text, clip(&event.origin.connection, NAME_BYTES).into());
    let (event_type, text) = (event.body.event_type().into(), clip(&text, NAME_BYTES).into());
    Some(Cause { time: event.time, event_type, connection, seq: event.seq, text })
}
