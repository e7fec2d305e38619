//! The daemon's folders depend one way.

use crate::support::*;
use std::path::Path;

/// Each may name only those in earlier rows.
const LAYERS: [&str; 10] = [
    "store socket",
    "process settings logging",
    "checkout role",
    "agent sandbox worktree",
    "checkpoint",
    "run",
    "doctor share",
    "rpc",
    "service fuzzing",
    "lib",
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.split(' ').any(|name| name == module))
}

/// The first word of each path from `crate::`, also in a list.
fn named_modules(source: &str) -> Vec<&str> {
    let mut starts = Vec::new();
    for rest in source.split("crate::").skip(1) {
        starts.push(rest);
        let mut depth = 0;
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => starts.push(rest[at + 1..].trim_start()),
                _ => {}
            }
        }
    }
    starts.iter().filter_map(|it| it.split(|it: char| !it.is_alphabetic()).next()).collect()
}

#[test]
fn no_folder_names_one_above_or_beside_it() {
    assert_eq!(named_modules("use crate::{a::{b, c}, d}; crate::e::f(g, h)"), ["", "a", "d", "e"]);
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("daemon/src");
    let files = tree(&top).into_iter().filter(|it| it.extension().is_some_and(|it| it == "rs"));
    for file in files {
        let own = file.strip_prefix(&top).unwrap().iter().next().unwrap().to_str().unwrap();
        let (own, source) = (own.trim_end_matches(".rs"), read(&file));
        assert!(layer(own).is_some(), "give `{own}` a place in LAYERS");
        for named in named_modules(&source).into_iter().filter(|it| *it != own) {
            assert!(layer(named) < layer(own), "{} names `{named}`", file.display());
        }
    }
}
