//! The reference page for events, written from the types.

use std::fmt::Write;

use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::{Body, Reason};

const INTRODUCTION: &str = "\
# Events

Written by `deploy/generate`; do not edit. [Evidence](evidence.md) has the fields that all events share, and
[schema/event.json](schema/event.json) each field's type and meaning. A field in parentheses is not always there.
Later releases may add types, fields and reasons.
";

pub fn reference() -> String {
    let generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    let schema = generator.into_root_schema_for::<Body>();
    let mut page = format!("{INTRODUCTION}\n| `event_type` | Meaning | Own fields |\n|---|---|---|\n");
    for variant in schema.get("oneOf").and_then(Value::as_array).into_iter().flatten() {
        let text = |pointer| variant.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let required = variant.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
        let names = variant.get("properties").and_then(Value::as_object).into_iter().flat_map(|fields| fields.keys());
        let (always, sometimes): (Vec<_>, Vec<_>) =
            names.filter(|name| *name != "event_type").partition(|name| required.contains(&name.as_str().into()));
        let fields =
            always.iter().map(|name| format!("`{name}`")).chain(sometimes.iter().map(|name| format!("(`{name}`)")));
        let (name, meaning) = (text("/properties/event_type/const"), text("/description"));
        let _ = writeln!(page, "| `{name}` | {meaning} | {} |", fields.collect::<Vec<_>>().join(", "));
    }
    page.push_str("\n## Reasons\n\n| `reason` | Meaning |\n|---|---|\n");
    for (reason, meaning) in Reason::ALL {
        let _ = writeln!(page, "| `{reason}` | {meaning} |");
    }
    page
}
