//! Checks the import rule: a module imports only from lower layers, and few hold a Kubernetes client.

use std::{collections::BTreeSet, fs, io, path::Path};

use regex::Regex;

const LAYERS: &[&[&str]] = &[
    &["api", "event", "metrics", "wire"],
    &["evidence"],
    &["outputs", "recorder", "sandbox"],
    &["auth", "ingress", "internet"],
    &["session"],
    &["guest", "mcp", "operator", "pods", "review", "ssh"],
    &["cli", "released"],
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|modules| modules.contains(&module))
}

/// The code of a file, or of every file in a folder, without comments.
fn code(path: &Path) -> io::Result<String> {
    if path.is_dir() {
        return fs::read_dir(path)?.map(|entry| code(&entry?.path())).collect();
    }
    // A test of the guest may put the listener's real code on its other side.
    if path.extension().is_none_or(|extension| extension != "rs") || path.ends_with("witness/stream/tests.rs") {
        return Ok(String::new());
    }
    // `session` keeps the paths that it was released with, and uses nothing that they lead to.
    let is_code = |line: &&str| !line.trim_start().starts_with("//") && !line.starts_with("pub use crate::released::");
    Ok(fs::read_to_string(path)?.split_inclusive('\n').filter(is_code).collect())
}

/// The name and code of each of the library's top-level modules.
fn modules() -> io::Result<Vec<(String, String)>> {
    let mut modules = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if name != "lib" && name != "bin" {
            modules.push((name, code(&path)?));
        }
    }
    Ok(modules)
}

/// The names that follow `crate::`, also within its braces.
fn imports(code: &str) -> BTreeSet<String> {
    let name = |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let mut names = BTreeSet::new();
    for (start, prefix) in code.match_indices("crate::") {
        let path = &code[start + prefix.len()..];
        names.insert(name(path));
        let mut depth = 0;
        for (at, character) in path.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => _ = names.insert(name(&path[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name: &String| layer(name).is_some());
    names
}

#[test]
fn grouped_imports_are_seen() {
    let found = imports("use crate::{Locked, api::{cli, x},\n ssh::Y}; fn f() { crate::wire::g(mcp) }");
    assert_eq!(Vec::from_iter(found), ["api", "ssh", "wire"]);
}

#[test]
fn a_module_imports_only_from_lower_layers() {
    for (module, code) in modules().unwrap() {
        assert!(layer(&module).is_some(), "{module} is in no layer");
        for import in imports(&code).into_iter().filter(|import| *import != module) {
            assert!(layer(&import) < layer(&module), "{module} imports {import}");
            assert!(module != "guest" || import == "wire", "guest imports {import}");
        }
    }
}

#[test]
fn only_the_outer_modules_know_kubernetes() {
    let (any, client) = (Regex::new(r"\b(kube|k8s_openapi)::").unwrap(), Regex::new(r"\b(Api|Client)\b").unwrap());
    for (module, code) in modules().unwrap() {
        match module.as_str() {
            "cli" | "operator" | "pods" => {}
            "api" => assert!(!client.is_match(&code), "api holds a client"),
            _ => assert!(!any.is_match(&code), "{module} uses Kubernetes types"),
        }
    }
}

#[test]
fn only_the_recorder_writes_a_sessions_evidence() {
    let writes = Regex::new(r"\b(SessionWriter|Draft|Appender)\b|\.journal\(").unwrap();
    for (module, code) in modules().unwrap() {
        assert!(["evidence", "recorder"].contains(&module.as_str()) || !writes.is_match(&code), "{module} writes");
    }
}

#[test]
fn only_the_wiring_and_each_protocols_entry_know_the_hub() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let allowed = ["hub.rs", "mod.rs", "tests"];
    for module in ["session", "ssh", "mcp", "pods"] {
        for entry in fs::read_dir(source.join(module)).unwrap().map(Result::unwrap) {
            let is_allowed = allowed.iter().any(|name| entry.file_name() == *name);
            assert!(is_allowed || !code(&entry.path()).unwrap().contains("Hub"), "{:?} uses the hub", entry.path());
        }
    }
}
