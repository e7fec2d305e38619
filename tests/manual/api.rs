//! The reference of the API, from the daemon's OpenRPC document.

use super::{assert_current, schema::*};
use crate::support::*;
use cwctl_client::protocol::ErrorKind;

const OPENING: &str = "\
[Scripts and programs](../programs.md) explains the socket, and `cwctl schema api` prints all of this as an OpenRPC document.
Besides the [methods](#methods) and the [types](#types), it has the kinds of [errors](#errorkind), [failures](#failurekind),
[warnings](#warningkind) and [events](#eventkind).

Parameters are optional unless they are marked, and paths are absolute. Three parameters mean the same everywhere:

- `run` is a run's id, number or folder, or the id of a task on the board of the calling process's working directory.
- `env` is the environment for the work. Without it, the daemon reads the one that the connecting process started with.
- `callerDir` is the caller's folder, which decides the default session, board or handoff.

A method that changes something finishes even if you hang up, and is refused from inside a worker.

";

fn method(method: &Value) -> String {
    let (name, about) = (method.str("/name"), description(method));
    assert!(!about.is_empty(), "{name} has no doc comment");
    let changes = if method["x-changesState"] == true { " It changes something." } else { "" };
    let result = type_of(&method["result"]["schema"], &link);
    let rows = method["params"].as_array().unwrap().iter().map(|parameter| {
        let (name, schema) = (parameter.str("/name"), &parameter["schema"]);
        let mark = if parameter["required"] == true { " (required)" } else { "" };
        format!("`{name}`{mark} | {} | {}", type_of(schema, &link), description(schema))
    });
    let parameters = table(&["Parameter", "Type", "Meaning"], rows);
    format!("### {name}\n\n{about}{changes} Result: {result}.\n\n{parameters}")
}

fn named_type((name, schema): (&String, &Value)) -> String {
    let fields = schema["properties"].as_object().into_iter().flatten();
    let fields = fields.map(|(name, field)| {
        format!("`{name}` | {} | {}", type_of(field, &link), description(field))
    });
    let words = words(schema).into_iter();
    let body = if name == "ErrorKind" {
        let rows = words.map(|(word, meaning)| {
            let kind: ErrorKind = serde_json::from_value(json!(word)).unwrap();
            format!("`{word}` | {} | {meaning}", kind.exit_code())
        });
        table(&["Word", "Exit code", "Meaning"], rows)
    } else {
        table(&["Field", "Type", "Meaning"], fields)
            + &table(
                &["Word", "Meaning"],
                words.map(|(word, meaning)| format!("`{word}` | {meaning}")),
            )
    };
    let body =
        if body.is_empty() { format!("Type: {}.\n\n", type_of(schema, &link)) } else { body };
    format!("### {name}\n\n{}{body}", paragraph(&description(schema)))
}

#[test]
fn the_reference_of_the_api_is_the_daemons_own_description() {
    let api = World::new().say("schema api").run().json();
    let methods = String::from_iter(api["methods"].as_array().unwrap().iter().map(method));
    let types = api["components"]["schemas"].as_object().unwrap();
    let types = String::from_iter(types.iter().map(named_type));
    assert_current("api", "API", &format!("{OPENING}## Methods\n\n{methods}## Types\n\n{types}"));
}
