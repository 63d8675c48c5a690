//! The reference page, written from the CRD.

use std::fmt::Write;

use serde_json::Value;

use super::units::FORM_LEAD;

const INTRODUCTION: &str = r#"# The Honeypot resource

<!-- Written by deploy/generate; do not edit. -->

`honeypots.skep.dev/v1alpha1` is namespaced, and its short name is `hp`. This is a whole Honeypot, and
[deploy/examples](../deploy/examples) has more:

```yaml
apiVersion: skep.dev/v1alpha1
kind: Honeypot
metadata: {name: demo}
spec: {ssh: {}}
```

A bad value is refused at `kubectl apply`, with its cause. Most changes need no restart; [a few](changes.md) do. Turn a
part on with `{}`, as in `internet: {}`: a key with no value counts as absent. The README defines
[the terms](../README.md#terms).

| Kind of value | Written as |
|---|---|
| Duration | `250ms`, `90s`, `1h30m`, `30d` |
| Size | `32Mi`, `1.5Gi`, `1G` (a thousand million bytes) |
| Cores | `500m`, `2`, `"0.5"` |
| Mode | `"0644"` or `0644`; a bare `644` is refused, since YAML reads it as decimal |
| CIDR | `10.0.0.0/8`, `2001:db8::/32`, or one address |
"#;

/// Kubernetes's own types, which its documentation describes.
const FOREIGN: [&str; 2] = ["tolerations", "conditions"];

pub fn reference(crd: &Value) -> String {
    let part = |name: &str| crd.pointer(&format!("/spec/versions/0/schema/openAPIV3Schema/properties/{name}"));
    let mut page = INTRODUCTION.to_owned();
    let sections = part("spec").into_iter().flat_map(fields).map(|(name, schema)| (format!("spec.{name}"), schema));
    for (path, schema) in sections.chain(part("status").map(|schema| ("status".to_owned(), schema))) {
        let _ = write!(page, "\n## {path}\n\n{}\n", description(schema));
        if fields(schema).next().is_some() {
            page.push_str("\n| Field | Default | Meaning |\n|---|---|---|\n");
            rows(&mut page, "", schema);
        }
    }
    page
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

fn description(schema: &Value) -> String {
    let text = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    // The page's introduction has the forms.
    let text = text.split(FORM_LEAD).next().unwrap_or(text).trim_end().replace('*', r"\*");
    let choices = schema.get("items").unwrap_or(schema).get("enum").and_then(Value::as_array);
    let choices: Vec<_> = choices.into_iter().flatten().map(code).collect();
    match &*choices {
        [] => text,
        _ if choices.iter().any(|choice| choice == "`session.opened`") => format!("{text} From: [Events](events.md)."),
        _ => format!("{text} From: {}.", choices.join(", ")),
    }
}

fn code(value: &Value) -> String {
    match value {
        Value::String(text) if text.is_empty() => String::new(),
        Value::Array(items) if items.is_empty() => String::new(),
        Value::Null | Value::Object(_) => String::new(),
        Value::String(text) => format!("`{text}`"),
        other => format!("`{other}`"),
    }
}

fn rows(page: &mut String, prefix: &str, schema: &Value) {
    for (name, field) in fields(schema) {
        let default = field.get("default").map(code).unwrap_or_default();
        let _ = writeln!(page, "| `{prefix}{name}` | {default} | {} |", description(field));
        match field.get("items") {
            _ if FOREIGN.contains(&name.as_str()) => {}
            Some(items) => rows(page, &format!("{prefix}{name}[]."), items),
            None => rows(page, &format!("{prefix}{name}."), field),
        }
    }
}
