//! What Claude Code asks its host before a tool call.

use crate::{
    Request, Response,
    json::Object,
    request::{Inquiry, whole_call},
};
use serde_json::{Value, json};

pub const ASK_TOOL: &str = "AskUserQuestion";
/// The reasons that are the user's own: an `ask` rule, or a hook's verdict. For any other, the call
/// lies outside what the worker was granted.
const USERS_REASONS: [&str; 2] = ["rule", "hook"];

/// The request for the user, or else the refusal to send at once.
pub fn read(event: &Object) -> Result<Request, Value> {
    let (id, asked) = (Value::from(event.get("request_id").words()), event.get("request").object());
    if !asked.get("subtype").is("can_use_tool") {
        let refusal = json!({"subtype": "error", "request_id": id, "error": "nobody is there"});
        return Err(json!({"type": "control_response", "response": refusal}));
    }
    let (tool, input) =
        (asked.get("tool_name").words(), asked.get("input").parse().unwrap_or(json!({})));
    let reason = asked.get("decision_reason").words();
    let request = if tool == ASK_TOOL {
        Request::of_inquiries(&Inquiry::all_in(&input["questions"]))
    } else if USERS_REASONS.iter().any(|own| asked.get("decision_reason_type").is(own)) {
        Request::for_permission(whole_call(&tool, &input), &reason)
    } else {
        return Err(deny(&id, &format!("A worker is not permitted this call. {reason}")));
    };
    Ok(Request { id, details: input, tool: asked.get("tool_use_id").string(), ..request })
}

pub fn respond(Request { id, details, .. }: &Request, response: &Response) -> Value {
    let mut input = details.clone();
    match response {
        Response::Deny => {
            return deny(
                id,
                "The user declined. Go on without it, or report that you are blocked.",
            );
        }
        Response::Allow => {}
        Response::Text(text) => {
            let inquiries = Inquiry::all_in(&details["questions"]);
            input["answers"] =
                inquiries.into_iter().map(|inquiry| (inquiry.text, text.clone())).collect();
        }
    }
    decide(id, json!({"behavior": "allow", "updatedInput": input}))
}

fn deny(id: &Value, message: &str) -> Value {
    decide(id, json!({"behavior": "deny", "message": message}))
}

fn decide(id: &Value, decision: Value) -> Value {
    let response = json!({"subtype": "success", "request_id": id, "response": decision});
    json!({"type": "control_response", "response": response})
}
