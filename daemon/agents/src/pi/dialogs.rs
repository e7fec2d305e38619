//! The dialogs with which an extension asks the user. Pi has no such tool or permission of its own.

use crate::{
    Request, Response,
    json::Object,
    request::{numbered, whole_call},
};
use cwctl_protocol::question::QuestionKind;
use serde_json::{Value, json};

/// An extension waits for the answer to these.
pub const METHODS: [&str; 4] = ["select", "confirm", "input", "editor"];
/// A dialog in a call of one of these comes from a guard.
const BUILT_IN_TOOLS: [&str; 7] = ["bash", "edit", "find", "grep", "ls", "read", "write"];
const AGREEING: [&str; 4] = ["yes", "allow", "approve", "ok"];
const REFUSING: [&str; 5] = ["no", "deny", "block", "reject", "cancel"];

/// The tool call that began last.
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub input: Value,
}

/// The first choice that opens with one of the words.
fn choice_among<'a>(choices: &'a [String], words: &[&str]) -> Option<&'a String> {
    choices.iter().find(|choice| {
        let first =
            choice.split(|letter: char| !letter.is_alphabetic()).find(|word| !word.is_empty());
        words.contains(&&*first.unwrap_or_default().to_lowercase())
    })
}

pub fn request(dialog: &Object, call: &ToolCall) -> Request {
    let words =
        ["title", "message", "prefill"].into_iter().filter_map(|name| dialog.get(name).string());
    let text = Vec::from_iter(words).join("\n");
    let mut choices: Vec<String> = dialog.get("options").parse().unwrap_or_default();
    let (yes, no) = (choice_among(&choices, &AGREEING), choice_among(&choices, &REFUSING));
    let is_confirm = dialog.get("method").is("confirm");
    let details = json!({"isConfirm": is_confirm, "yes": yes, "no": no});
    let request = if is_confirm || BUILT_IN_TOOLS.contains(&&*call.name) {
        // With more choices, one that agrees may do so for good.
        if yes.is_some() && choices.len() <= 2 {
            choices.clear();
        }
        Request::for_permission(whole_call(&call.name, &call.input), &text)
    } else {
        Request { kind: QuestionKind::Question, text, ..Request::default() }
    };
    Request {
        id: dialog.get("id").words().into(),
        details,
        tool: Some(call.id.clone()),
        text: request.text + &numbered(&choices),
        needs_choice: !choices.is_empty(),
        choices,
        ..request
    }
}

pub fn respond(Request { id, details, .. }: &Request, response: &Response) -> Value {
    let value = match response {
        Response::Text(text) => &json!(text),
        Response::Allow => &details["yes"],
        Response::Deny => &details["no"],
    };
    let (field, value) = match value {
        _ if details["isConfirm"] == true => ("confirmed", json!(*response == Response::Allow)),
        Value::Null => ("cancelled", json!(true)),
        chosen => ("value", chosen.clone()),
    };
    json!({"type": "extension_ui_response", "id": id, field: value})
}

pub fn dismiss(id: String) -> Value {
    respond(&Request { id: id.into(), ..Request::default() }, &Response::Deny)
}
