// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Within a crate, the files that use each other form no circle.

use qedr_test_rules::sources;
use std::collections::{BTreeMap, BTreeSet};
use syn::{visit::Visit, UseTree};

type Module = Vec<String>;

/// Each path that a file imports or spells out.
#[derive(Default)]
struct Paths {
    used: Vec<Vec<String>>,
    prefix: Vec<String>,
}

impl Visit<'_> for Paths {
    fn visit_use_tree(&mut self, tree: &UseTree) {
        let name = match tree {
            UseTree::Path(path) => Some(&path.ident),
            UseTree::Name(name) => Some(&name.ident),
            UseTree::Rename(rename) => Some(&rename.ident),
            UseTree::Glob(_) | UseTree::Group(_) => None,
        };
        let depth = self.prefix.len();
        self.prefix.extend(name.map(ToString::to_string));
        if !matches!(tree, UseTree::Path(_) | UseTree::Group(_)) {
            self.used.push(self.prefix.clone());
        }
        syn::visit::visit_use_tree(self, tree);
        self.prefix.truncate(depth);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.used.push(
                path.segments
                    .iter()
                    .map(|it| it.ident.to_string())
                    .collect(),
            );
        }
        syn::visit::visit_path(self, path);
    }
}

/// The file that `path`, as written in `from`, leads into. `None` for another crate.
fn resolve(modules: &BTreeMap<Module, String>, from: &Module, path: &[String]) -> Option<Module> {
    let mut module = from.clone();
    for (index, name) in path.iter().enumerate() {
        match name.as_str() {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            _ if modules.contains_key(&[&module[..], &path[index..=index]].concat()) => {
                module.push(name.clone())
            }
            _ => break,
        }
    }
    (module != *from).then_some(module)
}

/// The files that are in a circle, or use one.
fn circles(modules: &BTreeMap<Module, String>) -> Vec<String> {
    let mut uses = BTreeMap::new();
    for (module, text) in modules {
        let mut paths = Paths::default();
        paths.visit_file(&syn::parse_file(text).unwrap());
        let targets = paths
            .used
            .iter()
            .filter_map(|path| resolve(modules, module, path));
        uses.insert(module, targets.collect::<BTreeSet<_>>());
    }
    while let Some(&leaf) = uses
        .keys()
        .find(|&module| uses[module].iter().all(|it| !uses.contains_key(it)))
    {
        uses.remove(leaf);
    }
    uses.keys().map(|module| module.join("::")).collect()
}

#[track_caller]
fn has_no_circle(folder: &str, root: &str) {
    let files = sources().into_iter().filter_map(|source| {
        let name = source.path.strip_prefix(folder)?.strip_suffix(".rs")?;
        let module = name
            .split('/')
            .filter(|_| name != root)
            .map(String::from)
            .collect();
        Some((module, source.text))
    });
    let modules: BTreeMap<Module, _> = files.collect();
    assert!(
        modules.len() > 1 && modules.contains_key(&Module::new()),
        "{folder} is no crate"
    );
    assert_eq!(
        circles(&modules),
        [""; 0],
        "these modules of {folder} are in a circle, or use one"
    );
}

#[test]
fn the_driver_has_no_circle() {
    has_no_circle("drivers/infiniband/hw/qedr_rs/", "qedr_rs");
}

#[test]
fn the_qed_abstraction_has_no_circle() {
    has_no_circle("rust/qed/", "lib");
}

#[test]
fn a_circle_is_found() {
    let files = [
        ("a", "use crate::{b::{self, c::C}};"),
        ("b", "mod c;"),
        ("b/c", "fn f() { super::super::a::g() }"),
    ];
    let modules =
        files.map(|(name, text)| (name.split('/').map(String::from).collect(), text.into()));
    assert_eq!(circles(&modules.into()), ["a", "b::c"]);
}
