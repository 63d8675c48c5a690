//! The CustomResourceDefinition: the derived schema, with the rules and columns that span its parts.

use kube::CustomResourceExt;
use kube::core::schema::{OptionalEnum, OptionalIntOrString, StructuralSchemaRewriter};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::additions::Additions;
use super::units::FORM_KEY;
use super::{Honeypot, condition};

/// The fields that name a Secret or a claim.
const NAMES_OF_OBJECTS: [&str; 8] = [
    "ssh.hostKeySecret",
    "ssh.loginsSecret",
    "alerts.webhookSecret",
    "alerts.proxySecret",
    "alerts.destinations[].secret",
    "internet.fetch.proxySecret",
    "evidence.existingClaim",
    "evidence.archive.secret",
];

/// A field, a rule and its message. The field's pattern refuses these too, but answers only with a regular expression.
const USUAL_SLIPS: [(&str, &str, &str); 4] = [
    ("sandbox.users[].home", "self.startsWith('/')", "must be an absolute path, such as /srv/deploy"),
    ("sandbox.users[].shell", "self.startsWith('/')", "must be an absolute path, such as /bin/bash"),
    ("mcp.tools[].name", "!self.contains(' ')", "must hold only letters, digits and . _ -"),
    (
        "mcp.allowOrigins[]",
        "self in ['*', 'null'] || self.matches('://[^/?#]+/?$')",
        "must be * or an origin, with a scheme and no path, such as https://app.corp.test",
    ),
];

/// The CRD, as it is installed. `event_types` are those that an alert can be asked for.
pub fn crd(event_types: &[&str]) -> Value {
    let mut crd = json!(Honeypot::crd());
    if let Some(spec) = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec") {
        add_fields(spec, &additions());
    }
    let mut set = |parent: &str, key: &str, value: Value| {
        if let Some(Value::Object(parent)) = crd.pointer_mut(&format!("/spec/versions/0{parent}")) {
            parent.insert(key.to_owned(), value);
        }
    };
    set("", "additionalPrinterColumns", columns());
    set("/schema/openAPIV3Schema", "x-kubernetes-validations", name_rules());
    set("/schema/openAPIV3Schema/properties/spec", "x-kubernetes-validations", spec_rules());
    let field = |path: &str| {
        format!("/schema/openAPIV3Schema/properties/spec.{path}").replace('.', "/properties/").replace("[]", "/items")
    };
    for events in ["alerts.events[]", "alerts.destinations[].events[]"] {
        set(&field(events), "enum", json!(event_types));
    }
    for name in NAMES_OF_OBJECTS {
        set(&field(name), "x-kubernetes-validations", object_name_rules());
    }
    for (path, rule, message) in USUAL_SLIPS {
        set(&field(path), "x-kubernetes-validations", json!([{"rule": rule, "message": message}]));
    }
    for (path, rules) in rules_across_additions() {
        set(&field(path), "x-kubernetes-validations", rules);
    }
    if let Some(schema) = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema") {
        tidy(schema);
    }
    crd
}

fn additions() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    let settings = settings.with_transform(StructuralSchemaRewriter).with_transform(OptionalEnum);
    json!(settings.with_transform(OptionalIntOrString).into_generator().into_root_schema_for::<Additions>())
}

/// Gives `schema` the fields that only `more` has, at any depth.
fn add_fields(schema: &mut Value, more: &Value) {
    if let Some((items, more)) = schema.get_mut("items").zip(more.get("items")) {
        add_fields(items, more);
    }
    if let (Some(Value::Object(fields)), Some(Value::Object(more))) =
        (schema.get_mut("properties"), more.get("properties"))
    {
        for (name, added) in more {
            fields.entry(name).and_modify(|field| add_fields(field, added)).or_insert_with(|| added.clone());
        }
    }
}

fn name_rules() -> Value {
    json!([{
        "rule": "size(self.metadata.name) <= 63 && self.metadata.name.matches('^[a-z][a-z0-9-]*$')",
        "message": "the name is also a Service's: at most 63 characters, starting with a letter, and without dots",
    }])
}

fn object_name_rules() -> Value {
    json!([{
        "rule": "self.matches('^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$')",
        "message": "must be the name of an object in this namespace, in lower-case letters, digits, - and . ; \
                    a URL or a key goes into a Secret, as in: kubectl create secret generic NAME --from-literal=url=URL",
    }])
}

/// For objects that have both released fields and later ones.
fn rules_across_additions() -> [(&'static str, Value); 3] {
    let logins = json!([{
        "rule": "!has(self.loginsSecret) || size(self.logins) == 0 || size(self.logins) == 1 \
                 && self.logins[0].user == '*' && self.logins[0].password == '*' && self.logins[0].action == 'Accept'",
        "message": "loginsSecret takes the place of logins: move these rules into the Secret",
    }]);
    let tools = json!([{
        "rule": "!self.?terminal.orValue(true) || !has(self.tools) || self.tools.all(it, it.name != self.toolName)",
        "message": "a tool has the name of the terminal tool: change toolName, or set terminal: false",
    }]);
    let content = json!([{
        "rule": "(self.?content.orValue('') != '' ? 1 : 0) + (has(self.secretKeyRef) ? 1 : 0) \
                 + (has(self.configMapKeyRef) ? 1 : 0) <= 1",
        "message": "give only one of content, secretKeyRef and configMapKeyRef",
    }]);
    [("ssh", logins), ("mcp", tools), ("sandbox.files[]", content)]
}

fn spec_rules() -> Value {
    json!([
        {
            "rule": "has(self.ssh) || has(self.mcp)",
            "message": "at least one of ssh and mcp is needed; `ssh: {}` takes every default",
        },
        {
            "rule": "self.service.type != 'LoadBalancer' || !has(self.ssh) || has(self.ssh.port)",
            "message": "ssh.port must be given with a LoadBalancer, since some would take port 22 of the nodes themselves",
        },
        {
            "rule": "!has(self.ssh) || !has(self.mcp) || self.ssh.?port.orValue(22) != self.mcp.port",
            "message": "ssh.port and mcp.port must differ",
        },
        {
            "rule": "self.service.type != 'ClusterIP' || !self.?ssh.?nodePort.hasValue() && !self.?mcp.?nodePort.hasValue()",
            "message": "nodePort needs service.type NodePort or LoadBalancer",
        },
        {
            "rule": "self.sandbox.machine.?cpus.orValue(1) < self.sandbox.maxProcesses",
            "message": "sandbox.maxProcesses must be above machine.cpus, since programs start a process for each processor",
        },
    ])
}

fn columns() -> Value {
    // The API server stores no priority of 0, so one that is written out would show as drift.
    let column = |name: &str, kind: &str, path: &str, priority: u8| match priority {
        0 => json!({"name": name, "type": kind, "jsonPath": path}),
        _ => json!({"name": name, "type": kind, "jsonPath": path, "priority": priority}),
    };
    let of_condition = |kind: &str, field: &str| format!(".status.conditions[?(@.type==\"{kind}\")].{field}");
    let address = |protocol: &str| format!(".status.endpoints[?(@.protocol==\"{protocol}\")].address");
    json!([
        column("Ready", "string", &of_condition(condition::READY, "status"), 0),
        column("Contained", "string", &of_condition(condition::CONTAINED, "status"), 0),
        column("Reason", "string", &of_condition(condition::READY, "reason"), 0),
        column("SSH", "string", &address("ssh"), 0),
        column("MCP", "string", &address("mcp"), 0),
        column("Sessions", "integer", ".status.counts.sessions", 0),
        column("Warm", "integer", ".status.counts.warm", 1),
        column("Sandboxes", "string", ".status.sandboxNamespace", 1),
        column("Message", "string", &of_condition(condition::READY, "message"), 1),
        column("Age", "date", ".metadata.creationTimestamp", 0),
    ])
}

/// Brings a derived schema to what Kubernetes expects.
fn tidy(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    // An empty YAML value then counts as not given.
    schema.remove("nullable");
    if schema.get("format").and_then(Value::as_str).is_some_and(|format| format.starts_with("uint")) {
        schema.remove("format");
    }
    match schema.get_mut("default") {
        Some(Value::Null) => drop(schema.remove("default")),
        // The API server fills it in from the defaults of its fields.
        Some(Value::Object(fields)) => fields.clear(),
        _ => {}
    }
    let form = schema.contains_key("x-kubernetes-int-or-string").then(|| schema.remove(FORM_KEY)).flatten();
    if let Some(Value::String(text)) = schema.get_mut("description") {
        let form = form.as_ref().and_then(Value::as_str).unwrap_or_default();
        *text = text.split_whitespace().chain(form.split_whitespace()).collect::<Vec<_>>().join(" ");
    }
    if let Some(items) = schema.get_mut("items") {
        tidy(items);
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(tidy);
    }
}
