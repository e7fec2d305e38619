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

/// The same in `run/`. Its parts add their calls to one `Supervisor`, and those calls go both ways.
const RUN_LAYERS: [&str; 8] = [
    "submitter validate",
    "state",
    "evidence",
    "keeper",
    "tend background read submit",
    "review schedule",
    "workflow prune outside",
    "supervisor mod",
];

fn layer(layers: &[&str], module: &str) -> Option<usize> {
    layers.iter().position(|row| row.split(' ').any(|name| name == module))
}

/// The first word of each path from `origin`, also in a list.
fn named_modules<'a>(source: &'a str, origin: &str) -> Vec<&'a str> {
    let mut starts = Vec::new();
    for rest in source.split(origin).skip(1) {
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

/// `origin` is how the files below `folder` name it. In its own children that is also `super::`.
fn assert_one_way(folder: &str, origin: &str, layers: &[&str], exceptions: &[&str]) {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    for file in tree(&top).iter().filter(|it| it.extension().is_some_and(|it| it == "rs")) {
        let (path, source) = (file.strip_prefix(&top).unwrap().to_str().unwrap(), read(file));
        let module = path.trim_end_matches(".rs");
        let (own, inner) = module.split_once('/').unwrap_or((module, "mod"));
        assert!(layer(layers, own).is_some(), "give `{own}` a layer");
        let mut named = named_modules(&source, origin);
        if inner == "mod" {
            named.extend(named_modules(&source, "super::"));
        }
        for named in named.into_iter().filter(|it| *it != own) {
            let is_allowed = layer(layers, named) < layer(layers, own);
            assert!(
                is_allowed || exceptions.contains(&&*format!("{path} {named}")),
                "{path} names `{named}`"
            );
        }
    }
}

#[test]
fn no_folder_names_one_above_or_beside_it() {
    assert_eq!(
        named_modules("use crate::{a::{b, c}, d}; crate::e::f(g, h)", "crate::"),
        ["", "a", "d", "e"]
    );
    assert_one_way("daemon/src", "crate::", &LAYERS, &[]);
}

#[test]
fn no_part_of_run_names_one_above_or_beside_it() {
    let exceptions = [
        // The journal's snapshot holds all that is live, of whatever kind.
        "state/live.rs schedule",
        "state/live.rs workflow",
        // These two make the supervisor's entry for a live run.
        "submit/admit.rs supervisor",
        "tend/startup.rs supervisor",
    ];
    assert_one_way("daemon/src/run", "run::", &RUN_LAYERS, &exceptions);
}
