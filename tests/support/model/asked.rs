//! What a request asks, in whichever API it is.

use crate::support::Value;

/// How the agents' own additions to a conversation begin.
const HARNESS: [&str; 4] =
    ["<", "# AGENTS.md", "[Your previous response", "Output token limit hit"];

pub fn text_of(message: &Value) -> String {
    words(&message["content"])
}

fn words(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

/// Each `user` and `assistant` text, the id of each `call`, and each `result`.
pub fn conversation(request: &Value) -> Vec<(&'static str, String)> {
    let mut said = Vec::new();
    for message in request.get("messages").unwrap_or(&request["input"]).as_array().unwrap() {
        let whole = std::slice::from_ref(&message["content"]);
        for part in message["content"].as_array().map_or(whole, |parts| parts) {
            let text = words(part.get("text").unwrap_or(part));
            match (message["role"].as_str().unwrap_or_default(), part["type"].as_str()) {
                (_, Some("tool_use")) => said.push(("call", words(&part["id"]))),
                (_, Some("tool_result")) => said.extend(result(&words(&part["content"]))),
                ("tool", _) => said.push(("result", text)),
                ("system", _) => said.extend(result(&text).skip(1)),
                ("user", _) if !HARNESS.iter().any(|it| text.starts_with(it)) => {
                    said.push(("user", text.trim().into()))
                }
                ("assistant", _) if !text.is_empty() => said.push(("assistant", text)),
                _ => {}
            }
        }
        let calls = message["tool_calls"].as_array().into_iter().flatten();
        said.extend(calls.map(|call| ("call", words(&call["id"]))));
        match message["type"].as_str() {
            Some("custom_tool_call" | "function_call") => {
                said.push(("call", words(&message["call_id"])))
            }
            Some("custom_tool_call_output" | "function_call_output") => {
                said.push(("result", words(&message["output"])))
            }
            _ => {}
        }
    }
    said
}

/// Claude Code adds notes to a result, and among them a message that came meanwhile.
fn result(text: &str) -> impl Iterator<Item = (&'static str, String)> + use<> {
    let own = text.split("<system-reminder>").next().unwrap().trim().to_owned();
    let message = text.split_once("while you were working:\n").map(|it| ("user", it.1.to_owned()));
    [("result", own)].into_iter().chain(message)
}
