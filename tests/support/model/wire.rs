//! A reply, as each agent's provider would stream it.

use crate::support::{Value, json};

const INPUT_TOKENS: u64 = 200;
const OUTPUT_TOKENS: u64 = 50;

#[derive(Clone, Copy)]
pub enum Api {
    Chat,
    Messages,
    Responses,
}

#[derive(Default)]
pub struct Reply {
    pub id: usize,
    pub model: String,
    pub text: String,
    /// A part of the answer that comes before `text`.
    pub partial: Option<String>,
    /// Each tool's name and input.
    pub calls: Vec<(String, String)>,
    pub calls_function: bool,
    pub is_cut_short: bool,
}

impl Reply {
    fn calls(&self) -> impl Iterator<Item = (usize, String, &String, &String)> {
        self.calls
            .iter()
            .enumerate()
            .map(|(at, (name, input))| (at, format!("call{}_{at}", self.id), name, input))
    }

    fn stop<'a>(&self, [answer, calls, limit]: [&'a str; 3]) -> &'a str {
        match self.calls[..] {
            _ if self.is_cut_short => limit,
            [] => answer,
            _ => calls,
        }
    }
}

impl Api {
    pub fn of(url: &str) -> Option<Self> {
        match url.split('?').next()? {
            "/v1/chat/completions" => Some(Self::Chat),
            "/v1/messages" => Some(Self::Messages),
            "/v1/responses" => Some(Self::Responses),
            _ => None,
        }
    }

    pub fn shell(self, command: &str) -> (String, String) {
        match self {
            Self::Chat => ("bash".into(), json!({"command": command}).to_string()),
            Self::Messages => ("Bash".into(), json!({"command": command}).to_string()),
            Self::Responses => (
                "exec".into(),
                format!(
                    "text(await tools.exec_command({}))",
                    json!({"cmd": command, "login": false, "yield_time_ms": 30_000})
                ),
            ),
        }
    }

    pub fn write(self, path: &str, line: &str) -> (String, String) {
        let (content, patch) = (
            format!("{line}\n"),
            format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch"),
        );
        match self {
            Self::Chat => ("write".into(), json!({"path": path, "content": content}).to_string()),
            Self::Messages => {
                ("Write".into(), json!({"file_path": path, "content": content}).to_string())
            }
            Self::Responses => {
                ("exec".into(), format!("await tools.apply_patch({})", json!(patch)))
            }
        }
    }

    pub fn stream(self, reply: &Reply) -> String {
        let named =
            |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
        match self {
            Self::Chat => format!("data: {}\n\ndata: [DONE]\n\n", chat(reply)),
            Self::Messages => messages(reply).into_iter().map(named).collect(),
            Self::Responses => responses(reply).into_iter().map(named).collect(),
        }
    }
}

fn chat(reply: &Reply) -> Value {
    let call = |(at, id, name, input)| json!({"index": at, "id": id, "type": "function", "function": {"name": name, "arguments": input}});
    let delta = match reply.calls[..] {
        [] => json!({"content": reply.text}),
        _ => json!({"tool_calls": Vec::from_iter(reply.calls().map(call))}),
    };
    let choice = json!({"index": 0, "delta": delta, "finish_reason": reply.stop(["stop", "tool_calls", "length"])});
    let usage = json!({"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS});
    json!({"id": "scripted", "model": reply.model, "choices": [choice], "usage": usage})
}

/// An answer thinks first, so that it has more than one block.
fn messages(reply: &Reply) -> Vec<Value> {
    let call = |(_, id, name, input)| {
        (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input}),
        )
    };
    let blocks = match reply.calls[..] {
        [] => vec![
            (
                json!({"type": "thinking", "thinking": "", "signature": ""}),
                json!({"type": "signature_delta", "signature": "signed"}),
            ),
            (
                json!({"type": "text", "text": ""}),
                json!({"type": "text_delta", "text": reply.text}),
            ),
        ],
        _ => reply.calls().map(call).collect(),
    };
    let message = json!({
        "id": format!("msg_{}", reply.id), "type": "message", "role": "assistant", "model": reply.model,
        "content": [], "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0},
    });
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, (start, delta)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let end = json!({"stop_reason": reply.stop(["end_turn", "tool_use", "max_tokens"])});
    events.push(
        json!({"type": "message_delta", "delta": end, "usage": {"output_tokens": OUTPUT_TOKENS}}),
    );
    events.push(json!({"type": "message_stop"}));
    events
}

fn responses(reply: &Reply) -> Vec<Value> {
    let call = |(_, id, name, input)| match reply.calls_function {
        true => {
            json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": input})
        }
        false => {
            json!({"type": "custom_tool_call", "id": format!("ctc_{id}"), "call_id": id, "name": name, "input": input})
        }
    };
    let message = |phase: &str, text: &str| {
        json!({
            "type": "message", "id": format!("msg_{}_{phase}", reply.id), "role": "assistant", "phase": phase,
            "content": [{"type": "output_text", "text": text}],
        })
    };
    let items: Vec<Value> = match reply.calls[..] {
        [] => {
            let partial = reply.partial.iter().map(|text| message("partial_answer", text));
            partial.chain([message("final_answer", &reply.text)]).collect()
        }
        _ => reply.calls().map(call).collect(),
    };
    let response = json!({
        "id": format!("resp_{}", reply.id), "model": reply.model, "incomplete_details": {"reason": "max_output_tokens"},
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS},
    });
    let end = if reply.is_cut_short { "response.incomplete" } else { "response.completed" };
    let items =
        items.into_iter().map(|item| json!({"type": "response.output_item.done", "item": item}));
    items.chain([json!({"type": end, "response": response})]).collect()
}
