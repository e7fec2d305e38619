//! What Codex's server asks its client.

use crate::{Request, Response, json::Object, request::Inquiry};
use serde_json::{Value, json};

const COMMAND: &str = "item/commandExecution/requestApproval";
const PATCH: &str = "item/fileChange/requestApproval";
const INPUT: &str = "item/tool/requestUserInput";
const MCP_TOOL: &str = "mcpServer/elicitation/request";

/// The `approvalPolicy` that asks for what the user's `config` says to ask for, and no more. Codex's
/// default would ask at each step out of its sandbox, which nobody has chosen for a night's work.
/// Where that sandbox `is_the_guard`, nothing may leave it.
pub fn approval_policy(config: &Value, is_the_guard: bool) -> Value {
    let own = &config["approval_policy"];
    if own == "never" {
        return own.clone();
    }
    let asks_for = |matter: &str, by_default: bool| match &own["granular"][matter] {
        Value::Bool(asks) => *asks,
        _ => by_default || own.is_string(),
    };
    json!({"granular": {
        "rules": asks_for("rules", true),
        "mcp_elicitations": asks_for("mcp_elicitations", true),
        "sandbox_approval": asks_for("sandbox_approval", false) && !is_the_guard,
        "skill_approval": false,
        "request_permissions": false,
    }})
}

/// The request for the user, or else the refusal to send at once. `patch` is the one that began last.
pub fn read(method: &str, id: Value, params: &Object, patch: &str) -> Result<Request, Value> {
    let reason = params.get("reason").words();
    let questions: Value = params.get("questions").parse().unwrap_or_default();
    let needs_no_fields =
        || params.get("requestedSchema").get("properties").object().iter().next().is_none();
    let request = match method {
        COMMAND => {
            Request::for_permission(format!("bash: {}", params.get("command").words()), &reason)
        }
        PATCH => Request::for_permission(format!("patch: {patch}"), &reason),
        INPUT => Request::of_inquiries(&Inquiry::all_in(&questions)),
        MCP_TOOL if params.get("mode").is("form") && needs_no_fields() => {
            let arguments = params.get("_meta").get("tool_params").json().unwrap_or_default();
            let call =
                format!("{}: {}", params.get("serverName").words(), params.get("message").words());
            Request::for_permission(call, arguments)
        }
        _ => {
            return Err(json!({"id": id, "error": {"code": -32601, "message": "nobody is there"}}));
        }
    };
    let details = json!({"method": method, "questions": questions});
    Ok(Request { id, details, tool: params.get("itemId").string(), ..request })
}

/// Of a message by which `request_user_input_async` asks.
pub fn in_message(item: &Object) -> Option<Request> {
    let inquiries = Inquiry::all_in(&item.get("questions").parse()?);
    (!inquiries.is_empty()).then(|| Request { is_async: true, ..Request::of_inquiries(&inquiries) })
}

pub fn respond(Request { id, details, .. }: &Request, response: &Response) -> Value {
    let decision = if *response == Response::Allow { "accept" } else { "decline" };
    let result = match details["method"].as_str() {
        Some(INPUT) => {
            let text = match response {
                Response::Text(text) => text,
                _ => "The user declined to answer.",
            };
            let asked = details["questions"].as_array().into_iter().flatten();
            let answers =
                asked.filter_map(|asked| Some((asked["id"].as_str()?, json!({"answers": [text]}))));
            json!({"answers": Value::from_iter(answers)})
        }
        Some(MCP_TOOL) => json!({"action": decision, "content": {}}),
        _ => json!({"decision": decision}),
    };
    json!({"id": id, "result": result})
}
