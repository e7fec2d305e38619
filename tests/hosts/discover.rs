//! What is generated from the types and the commands, and the API page that has to agree with it.

use crate::support::*;
use std::collections::BTreeMap;

fn page(name: &str) -> String {
    read(format!("{}/docs/{name}.md", env!("CARGO_MANIFEST_DIR")))
}

fn code_in(text: &str) -> Vec<&str> {
    text.split('`').skip(1).step_by(2).collect()
}

/// For each method of the page's table: whether it is marked as changing something, and its parameters.
fn documented(page: &str) -> BTreeMap<String, (bool, &str)> {
    let table = page.split("\n## Methods").nth(1).unwrap().split("\n## ").next().unwrap();
    let mut methods = BTreeMap::new();
    for row in table.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = row.split('|').collect();
        let family = code_in(cells[1])[0].split('.').next().unwrap();
        for entry in cells[1].split(',') {
            let name = code_in(entry)[0];
            let name =
                if name.starts_with('.') { format!("{family}{name}") } else { name.to_owned() };
            methods.insert(name, (entry.contains('✎'), cells[2]));
        }
    }
    methods
}

#[test]
fn the_api_page_has_every_method_parameter_and_error_and_no_other() {
    let (api, page, formats) =
        (World::new().say("schema api").run().json(), page("api"), page("formats"));
    let documented = documented(&page);
    assert_eq!(api.each("methods", "name"), Vec::from_iter(documented.keys().map(|it| json!(it))));
    let shared =
        page.split("\n## Boards and handoffs").nth(1).unwrap().split("| Of").next().unwrap();
    let params_of = |name: &str| {
        api["methods"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap()
            .each("params", "name")
    };
    for method in api["methods"].as_array().unwrap() {
        let (name, params) = (method.str("/name"), method.each("params", "name"));
        let (changes, cell) = documented[name];
        assert_eq!(method["x-changesState"], changes, "{name}");
        let elsewhere = match cell {
            _ if cell.contains("shared options") => shared,
            _ if cell.contains("request") || cell.contains("config") => &formats,
            _ if cell.contains("those") => {
                documented
                    [if name.starts_with("schedule") { "schedule.add" } else { "handoff.status" }]
                .1
            }
            _ => "",
        };
        let named: Vec<_> = code_in(cell)
            .into_iter()
            .chain(code_in(elsewhere))
            .map(|it| it.trim_end_matches('?'))
            .collect();
        params.iter().for_each(|param| {
            assert!(named.contains(&param.as_str().unwrap()), "{name} has {param}")
        });
        // A row may stand for several methods.
        let row: Vec<_> = documented
            .iter()
            .filter(|(_, it)| it.1 == cell)
            .flat_map(|(name, _)| params_of(name))
            .collect();
        for word in code_in(cell).into_iter().filter(|it| !it.starts_with('{')) {
            assert!(row.contains(&json!(word.trim_end_matches('?'))), "{name} lacks {word}");
        }
    }
    let errors = page.split("\n## Errors").nth(1).unwrap();
    for kind in
        serde_json::to_value(cwctl_client::protocol::ErrorKind::WORDS).unwrap().as_array().unwrap()
    {
        assert_has(errors, &format!("`{}`", kind.as_str().unwrap()));
    }
    for (at, _) in api.to_string().match_indices("#/components/schemas/") {
        let target = api.to_string()[at + 1..].split('"').next().unwrap().to_owned();
        assert!(api.pointer(&target).is_some(), "{target}");
    }
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let world = World::new();
    let complete = "source <(cwctl completions bash); COMP_WORDS=(cwctl plan fin); COMP_CWORD=2; _cwctl cwctl fin plan; echo $COMPREPLY";
    assert_eq!(world.shell(complete).text(), "finish\n");
    ["zsh", "fish"].iter().for_each(|shell| {
        assert_has(world.cwctl(["completions", shell]).text(), "accept-on-check")
    });
    assert_lacks(world.cwctl(["completions", "bash"]).text(), "stand-in");
    world.say("man ../man").text();
    assert_has(read(world.path("man/cwctl-start.1")), "OPTIONS]");
    assert_has(read(world.path("man/cwctl-plan-start.1")), r"\-\-accept\-on\-check");
    assert!(!world.root.exists() && !world.path("man/cwctl-stand-in.1").exists());
}
