//! Checks that no two files of the library import each other.
//!
//! A file imports the file that defines what it names. A `mod` line, a re-export and test code import nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::{fs, path::Path};

use regex::Regex;
use syn::{Attribute, Ident, Item, UseTree, Visibility, visit, visit::Visit};

/// A path such as `crate::wire::Raw`, in segments.
type Names = Vec<String>;
type Modules = BTreeMap<Names, Module>;

#[derive(Default)]
struct Module {
    file: String,
    /// Each child module, with its items if it is inline.
    children: Vec<(String, Option<Vec<Item>>)>,
    defined: BTreeSet<String>,
    /// What each name that a `use` brings in stands for.
    aliases: BTreeMap<String, Names>,
    reexported_globs: Vec<Names>,
    mentioned: BTreeSet<Names>,
    /// The text inside macros and attributes, which syn does not parse.
    tokens: String,
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree, reexport: bool) {
        let with = |name: &Ident| [prefix, &[name.to_string()]].concat();
        let (path, alias) = match tree {
            UseTree::Path(path) => return self.add_use(&with(&path.ident), &path.tree, reexport),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use(prefix, tree, reexport)),
            UseTree::Glob(_) if reexport => return self.reexported_globs.push(prefix.to_vec()),
            UseTree::Glob(_) => (prefix.to_vec(), None),
            UseTree::Name(name) if name.ident == "self" => (prefix.to_vec(), prefix.last().cloned()),
            UseTree::Name(name) => (with(&name.ident), Some(name.ident.to_string())),
            UseTree::Rename(name) => (with(&name.ident), Some(name.rename.to_string())),
        };
        self.aliases.extend(alias.map(|alias| (alias, path.clone())));
        self.mentioned.extend((!reexport).then_some(path));
    }
}

fn is_test(attributes: &[Attribute]) -> bool {
    attributes.contains(&syn::parse_quote!(#[cfg(test)]))
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(it) => (&it.attrs, Some(&it.ident)),
            Item::Enum(it) => (&it.attrs, Some(&it.ident)),
            Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
            Item::Static(it) => (&it.attrs, Some(&it.ident)),
            Item::Struct(it) => (&it.attrs, Some(&it.ident)),
            Item::Trait(it) => (&it.attrs, Some(&it.ident)),
            Item::Type(it) => (&it.attrs, Some(&it.ident)),
            Item::Impl(it) => (&it.attrs, None),
            Item::Macro(it) => (&it.attrs, None),
            Item::Mod(it) => (&it.attrs, None),
            Item::Use(it) => (&it.attrs, None),
            _ => return,
        };
        if is_test(attributes) {
            return;
        }
        self.defined.extend(name.map(Ident::to_string));
        match item {
            Item::Mod(it) => self.children.push((it.ident.to_string(), it.content.clone().map(|(_, items)| items))),
            Item::Use(it) => self.add_use(&[], &it.tree, it.vis != Visibility::Inherited),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !is_test(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentioned.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.tokens += &format!("{}\n", call.tokens);
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.tokens += &format!("{}\n", list.tokens);
    }

    // `pub(super)` names a module without importing it.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

/// Reads a library's modules, from `lib.rs` down.
fn load(src: &Path) -> anyhow::Result<Modules> {
    let (paths, types) = (Regex::new(r"\w+( ?:: ?\w+)+")?, Regex::new(r"\b(?:struct|enum) (\w+)")?);
    let (mut modules, mut queue) = (Modules::new(), vec![(Names::new(), "lib.rs".to_owned(), None)]);
    while let Some((at, file, inline)) = queue.pop() {
        let items = match inline {
            Some(items) => items,
            None => syn::parse_file(&fs::read_to_string(src.join(&file))?)?.items,
        };
        let mut module = Module { file, ..Module::default() };
        items.iter().for_each(|item| module.visit_item(item));
        let split = |path: regex::Match| path.as_str().split("::").map(|name| name.trim().to_owned()).collect();
        module.mentioned.extend(paths.find_iter(&module.tokens).map(split));
        module.defined.extend(types.captures_iter(&module.tokens).map(|found| found[1].to_owned()));
        for (name, inline) in module.children.drain(..) {
            let child = [&at[..], &[name]].concat();
            let file = match child.join("/") {
                _ if inline.is_some() => module.file.clone(),
                stem if src.join(&stem).join("mod.rs").exists() => stem + "/mod.rs",
                stem => stem + ".rs",
            };
            queue.push((child, file, inline));
        }
        modules.insert(at, module);
    }
    Ok(modules)
}

/// The module that defines `path` as seen from `at`, or else the one where the trail ends, as for another crate's item.
fn resolve(modules: &Modules, at: &[String], path: &[String]) -> Result<Names, Names> {
    let (Some(module), [name, rest @ ..]) = (modules.get(at), path) else { return Ok(at.to_vec()) };
    let child = [at, std::slice::from_ref(name)].concat();
    let via = |prefix: &[String], rest| resolve(modules, at, &[prefix, rest].concat());
    // In `use anyhow::anyhow`, the first name is not the alias.
    let alias = module.aliases.get(name).filter(|target| rest.is_empty() || target.first() != Some(name));
    match (name.as_str(), alias) {
        ("crate", _) => resolve(modules, &[], rest),
        ("self", _) => resolve(modules, at, rest),
        ("super", _) => resolve(modules, at.split_last().map_or(at, |(_, parent)| parent), rest),
        // A function may share a module's name, and only the module can have more after it.
        _ if modules.contains_key(&child) && !rest.is_empty() => resolve(modules, &child, rest),
        _ if module.defined.contains(name) => Ok(at.to_vec()),
        (_, Some(target)) if target != path => via(target, rest),
        _ if modules.contains_key(&child) => Ok(child),
        _ => module.reexported_globs.iter().find_map(|glob| via(glob, path).ok()).ok_or_else(|| at.to_vec()),
    }
}

fn mutual_imports(src: &Path) -> anyhow::Result<Vec<String>> {
    let modules = load(src)?;
    let mut imports = BTreeSet::new();
    for (at, module) in &modules {
        // A lone name that is also a child module's is a variable.
        let is_variable = |path: &[String]| path.len() == 1 && modules.contains_key(&[at, path].concat());
        for path in module.mentioned.iter().filter(|path| !is_variable(path)) {
            let (Ok(target) | Err(target)) = resolve(&modules, at, path);
            imports.extend(modules.get(&target).map(|target| (&module.file, &target.file)));
        }
    }
    let mutual = imports.iter().filter(|&&(a, b)| a < b && imports.contains(&(b, a)));
    Ok(mutual.map(|(a, b)| format!("{a} <-> {b}")).collect())
}

#[test]
fn a_pair_is_found_through_reexports_but_not_through_tests() {
    let src = tempfile::tempdir().unwrap();
    for (file, code) in [
        ("lib.rs", "mod a; mod b; mod c; #[cfg(test)] mod absent; pub use a::A; pub(crate) use b::*; struct Root;"),
        ("a.rs", "use crate::{B, Root, c::C}; pub struct A;"),
        ("b.rs", "pub struct B; fn f() { dbg!(super::A); }"),
        ("c.rs", "pub struct C; #[cfg(test)] use crate::A;"),
    ] {
        fs::write(src.path().join(file), code).unwrap();
    }
    assert_eq!(mutual_imports(src.path()).unwrap(), ["a.rs <-> b.rs"]);
}

#[test]
fn no_two_files_import_each_other() {
    let pairs = mutual_imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap();
    assert!(pairs.is_empty(), "move what one file needs of the other into a third:\n{}", pairs.join("\n"));
}
