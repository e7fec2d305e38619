//! JSON Schemas as Markdown.

use super::anchor;
use crate::support::*;

/// A doc comment as one line that fits into a table.
pub fn description(schema: &Value) -> String {
    let text = schema["description"].as_str().unwrap_or_default();
    let line = Vec::from_iter(text.split_whitespace()).join(" ").replace('|', "\\|");
    // The links of doc comments lead nowhere here.
    line.replace("[`", "`").replace("`]", "`")
}

pub fn alternatives(schema: &Value) -> &[Value] {
    ["oneOf", "anyOf", "allOf"]
        .iter()
        .find_map(|key| schema[key].as_array())
        .map_or(&[], Vec::as_slice)
}

/// The name of the type that a schema refers to.
pub fn referent(schema: &Value) -> Option<&str> {
    let own = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next());
    own.or_else(|| alternatives(schema).iter().find_map(referent))
}

/// The words of an enum, each with its meaning.
pub fn words(schema: &Value) -> Vec<(&str, String)> {
    let listed = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
    let own = listed.filter_map(Value::as_str).map(|word| {
        (word, if schema["const"].is_string() { description(schema) } else { String::new() })
    });
    let all = own.chain(alternatives(schema).iter().flat_map(words));
    all.filter(|(word, _)| *word != "unrecognized").collect()
}

/// `name_type` gives the text for a type that has a name.
pub fn type_of(schema: &Value, name_type: &dyn Fn(&str) -> String) -> String {
    if let Some(name) = referent(schema) {
        name_type(name)
    } else if !words(schema).is_empty() {
        Vec::from_iter(words(schema).iter().map(|(word, _)| format!("`{word}`"))).join(", ")
    } else if schema["items"].is_object() {
        format!("list of {}", type_of(&schema["items"], name_type))
    } else if schema["additionalProperties"].is_object() {
        format!("map of {}", type_of(&schema["additionalProperties"], name_type))
    } else if !alternatives(schema).is_empty() {
        let types = alternatives(schema).iter().map(|other| type_of(other, name_type));
        Vec::from_iter(types.filter(|name| name != "null")).join(" or ")
    } else {
        schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or("any").to_owned()
    }
}

pub fn link(name: &str) -> String {
    format!("[{name}](#{})", anchor(name))
}

pub fn table(heads: &[&str], rows: impl IntoIterator<Item = String>) -> String {
    let rows = String::from_iter(rows.into_iter().map(|row| format!("| {row} |\n")));
    if rows.is_empty() {
        return rows;
    }
    format!("| {} |\n{}|\n{rows}\n", heads.join(" | "), "|---".repeat(heads.len()))
}

pub fn paragraph(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{text}\n\n") }
}
