//! In every crate, imports go one way: no files, and no top-level modules, form a circle.
//! Unit tests may import anything.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path. A module's start at the root of its crate.
type Segments = Vec<String>;
type Graph = BTreeMap<String, BTreeSet<String>>;

#[derive(Default)]
struct Module {
    file: String,
    /// Every path that it mentions, and the name that a `use` gives it, which is `*` for a glob.
    paths: Vec<(Segments, Option<String>)>,
    items: BTreeSet<String>,
}

#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn add_folder(&mut self, root: &Path, folder: &Path) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let file = path.strip_prefix(root).unwrap().to_str().unwrap();
            if path.is_dir() && file != "bin" {
                self.add_folder(root, &path);
            } else if file.ends_with(".rs") && !file.ends_with("tests.rs") {
                self.add_file(file, &fs::read_to_string(&path).unwrap());
            }
        }
    }

    fn add_file(&mut self, file: &str, text: &str) {
        let mut name = Vec::from_iter(file.trim_end_matches(".rs").split('/').map(str::to_owned));
        name.pop_if(|last| ["mod", "lib", "main"].contains(&last.as_str()));
        self.scan(file, &name, text.parse().unwrap());
    }

    fn scan(&mut self, file: &str, name: &[String], tokens: TokenStream) {
        const ITEMS: [&str; 7] = ["struct", "enum", "trait", "type", "fn", "const", "static"];
        self.0.entry(name.into()).or_default().file = file.to_owned();
        let tokens = Vec::from_iter(tokens);
        let (mut rest, mut previous) = (&tokens[..], String::new());
        while let Some(token) = rest.first() {
            let module = self.0.get_mut(name).unwrap();
            match rest {
                [TokenTree::Ident(inner), TokenTree::Group(body), ..] if previous == "mod" => {
                    if inner != "tests" {
                        self.scan(file, &[name, &[inner.to_string()]].concat(), body.stream());
                    }
                    rest = &rest[2..];
                }
                [TokenTree::Group(group), ..] => {
                    self.scan(file, name, group.stream());
                    rest = &rest[1..];
                }
                [TokenTree::Ident(word), ..] => {
                    module.items.extend(ITEMS.contains(&&*previous).then(|| word.to_string()));
                    let mut paths = Vec::new();
                    read_paths(&mut rest, Vec::new(), &mut paths);
                    // `$crate::` is resolved where a macro is used, and `pub(in ..)` imports nothing.
                    let (is_use, counts) = (previous == "use", previous != "$" && previous != "in");
                    paths.retain(|(path, _)| is_use || counts && path.len() > 1);
                    let named = |(path, alias)| (path, is_use.then_some(alias));
                    module.paths.extend(paths.into_iter().map(named));
                }
                _ => rest = &rest[1..],
            }
            previous =
                if let TokenTree::Group(_) = token { String::new() } else { token.to_string() };
        }
    }

    /// The module that defines what `path` means in `module`, past any re-exports. `depth` ends the
    /// search among globs that import each other.
    fn resolve(&self, module: &[String], path: &[String], depth: usize) -> Option<Segments> {
        let Some((first, rest)) = path.split_first() else { return Some(module.into()) };
        let own = self.0.get(module).filter(|_| depth < 16)?;
        let imports = |name: &str| {
            let named = own.paths.iter().filter(|(_, alias)| alias.as_deref() == Some(name));
            Vec::from_iter(named.map(|(path, _)| path))
        };
        let through = |start: &[String]| self.resolve(module, &[start, rest].concat(), depth + 1);
        let child = [module, std::slice::from_ref(first)].concat();
        match first.as_str() {
            "crate" => self.resolve(&[], rest, depth),
            "self" => self.resolve(module, rest, depth),
            "super" => self.resolve(module.split_last()?.1, rest, depth),
            "*" => Some(module.into()),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest, depth),
            _ if let Some(import) = imports(first).first() => through(import),
            _ if own.items.contains(first) => Some(module.into()),
            _ => imports("*").into_iter().find_map(|glob| {
                let from = self.resolve(module, glob, depth + 4)?;
                self.resolve(&from, path, depth + 4)
            }),
        }
    }

    /// Which file imports which, and the same for top-level modules.
    fn graphs(&self) -> [Graph; 2] {
        let [mut files, mut tops] = [Graph::new(), Graph::new()];
        let top = |file: &str| file.split(['/', '.']).next().unwrap().to_owned();
        for (name, module) in &self.0 {
            for target in module.paths.iter().filter_map(|(path, _)| self.resolve(name, path, 0)) {
                let (from, to) = (&module.file, &self.0[&target].file);
                files.entry(from.clone()).or_default().insert(to.clone());
                tops.entry(top(from)).or_default().insert(top(to));
            }
        }
        [files, tops]
    }

    /// The shortest circle through each node that is on one.
    fn circles(&self) -> BTreeSet<String> {
        let graphs = self.graphs();
        let circles = graphs.iter().flat_map(|graph| graph.keys().map(|node| circle(graph, node)));
        circles.flatten().collect()
    }
}

/// Reads the path or the tree of a `use` that `tokens` start with, and the name at each end of it.
fn read_paths(tokens: &mut &[TokenTree], mut path: Segments, paths: &mut Vec<(Segments, String)>) {
    loop {
        match tokens.split_off_first() {
            Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => {
                let inner = Vec::from_iter(group.stream());
                for mut branch in inner.split(|token| token.to_string() == ",") {
                    read_paths(&mut branch, path.clone(), paths);
                }
                return;
            }
            Some(token) if path.is_empty() || token.to_string() != "self" => {
                path.push(token.to_string())
            }
            Some(_) => {}
            None => return,
        }
        let is_colon = |token: &_| matches!(token, TokenTree::Punct(it) if it.as_char() == ':');
        match tokens {
            [first, second, ..] if is_colon(first) && is_colon(second) && path != ["use"] => {
                *tokens = &tokens[2..]
            }
            [TokenTree::Ident(word), alias, ..] if word == "as" => {
                return paths.push((path, alias.to_string()));
            }
            _ => return paths.push((path.clone(), path.pop().unwrap())),
        }
    }
}

fn circle(graph: &Graph, start: &str) -> Option<String> {
    let (mut ways, mut seen) = (vec![vec![start]], BTreeSet::from([start]));
    while !ways.is_empty() {
        for way in std::mem::take(&mut ways) {
            for next in graph.get(*way.last().unwrap()).into_iter().flatten() {
                if next == start && way.len() > 1 {
                    return Some(format!("{} -> {start}", way.join(" -> ")));
                }
                ways.extend(seen.insert(next).then(|| [&way[..], &[next]].concat()));
            }
        }
    }
    None
}

#[test]
fn no_crate_has_an_import_circle() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let (mut circles, mut crates) = (Vec::new(), 0);
    for entry in fs::read_dir(workspace).unwrap().map(Result::unwrap) {
        let (name, source) = (entry.file_name().into_string().unwrap(), entry.path().join("src"));
        let programs = fs::read_dir(source.join("bin")).into_iter().flatten();
        let roots = programs.map(|program| program.unwrap().path()).chain([source]);
        for root in roots.filter(|_| name.starts_with("xray-")) {
            let mut modules = Crate::default();
            modules.add_folder(&root, &root);
            circles.extend(modules.circles().iter().map(|circle| format!("{name}: {circle}")));
            crates += 1;
        }
    }
    assert!(crates > 0 && circles.is_empty(), "\n{}", circles.join("\n"));
}

#[test]
fn circles_are_found_through_re_exports_globs_parents_and_folders() {
    let first_circle = |files: &[(&str, &str)]| {
        let mut modules = Crate::default();
        files.iter().for_each(|(file, text)| modules.add_file(file, text));
        modules.circles().pop_first()
    };
    let root = ("lib.rs", "mod a; mod b; pub use a::A as Renamed; pub use b::*;");
    let a = ("a.rs", "use crate::{B, b::{self}}; pub struct A;");
    assert_eq!(first_circle(&[root, a, ("b.rs", "pub struct B;")]), None);
    let b = ("b.rs", "pub struct B(crate::Renamed);");
    let by_glob = ("a.rs", "pub struct A(Box<crate::B>);");
    assert_eq!(first_circle(&[root, by_glob, b]).unwrap(), "a -> b -> a");

    let parent = ("a/mod.rs", "mod c; struct A; fn f() { c::g() }");
    let child = ("a/c.rs", "pub fn g() { super::A; }");
    assert_eq!(first_circle(&[parent, child]).unwrap(), "a/c.rs -> a/mod.rs -> a/c.rs");

    let folder =
        [("lib.rs", ""), ("a/mod.rs", ""), ("a/c.rs", "use crate::b::B;"), ("a/d.rs", "struct D;")];
    let b = ("b.rs", "use crate::a::d::D; struct B;");
    assert_eq!(first_circle(&[&folder[..], &[b]].concat()).unwrap(), "a -> b -> a");
}
