//! The reference of the settings and of the other files that users write, from their schemas.

use super::{assert_current, schema::*};
use crate::support::*;

const OPENING: &str = "\
A file that you write may be UTF-8, or UTF-16 with a byte order mark, with any line endings. An unknown field is an error that
names it. `cwctl schema NAME` prints the JSON Schema of each file, for an editor or a validator.

";

/// Each file's name for `cwctl schema`, its heading and what it is.
const FILES: [[&str; 3]; 5] = [
    [
        "settings",
        "Settings",
        "`config.toml` is in `~/.config/cwctl`, or in `$CWCTL_ROOT` if that is set. `$XDG_CONFIG_HOME` counts, and on macOS the folder is `~/Library/Application Support/cwctl`. The file is read at each submission, and `cwctl doctor` checks it.",
    ],
    ["request", "Start request", "This is the JSON file that `cwctl start` takes."],
    ["checkpoint", "Checkpoint config", "This is the JSON file that `cwctl checkpoint` takes."],
    ["pool", "Pool", "This is the JSON file that `--pool` takes."],
    ["role", "Role", "This is the YAML front matter of `roles/NAME.md` beside the settings."],
];

/// A row for each field, and for each field of its tables.
fn rows(file: &Value, schema: &Value, prefix: &str) -> Vec<String> {
    fn inline(file: &Value, name: &str) -> String {
        type_of(&file["$defs"][name], &|name| inline(file, name))
    }
    let table_in = |schema: &Value| {
        Some(&file["$defs"][referent(schema)?]).filter(|named| named["properties"].is_object())
    };
    let mut all = Vec::new();
    for (name, field) in schema["properties"].as_object().unwrap() {
        let key = format!("{prefix}{name}");
        let inner =
            [(field, "."), (&field["additionalProperties"], ".NAME."), (&field["items"], "[].")];
        let inner = inner.iter().find_map(|(schema, joint)| Some((table_in(schema)?, joint)));
        let (kind, meaning) = (type_of(field, &|name| inline(file, name)), description(field));
        if inner.is_none() || !meaning.is_empty() {
            all.push(format!("`{key}` | {kind} | {meaning}"));
        }
        // A project's settings are the others again.
        if let Some((table, joint)) = inner.filter(|_| key != "projects") {
            all.extend(rows(file, table, &format!("{key}{joint}")));
        }
    }
    all
}

#[test]
fn the_reference_of_the_files_is_their_schemas() {
    let (world, mut page) = (World::new(), OPENING.to_owned());
    for [name, title, about] in FILES {
        let file = world.cwctl(["schema", name]).run().json();
        let fields = table(&["Field", "Type", "Meaning"], rows(&file, &file, ""));
        page += &format!("## {title}\n\n{about}\n\n{fields}");
    }
    assert_current("settings", "Settings and other files", &page);
}
