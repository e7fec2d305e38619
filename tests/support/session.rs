//! Writes Pi sessions.

use super::{Value, json};
use std::path::Path;

/// Later than any file's time, so that no plan seems modified after its turn.
const TIME: &str = "2099-01-01T00:00:00.000Z";

#[derive(Clone)]
pub struct Session {
    pub lines: Vec<String>,
    leaf: Value,
}

impl Session {
    pub fn new(cwd: &Path) -> Self {
        let header =
            json!({"type": "session", "version": 3, "id": "parent", "timestamp": TIME, "cwd": cwd});
        Self { lines: vec![header.to_string()], leaf: Value::Null }
    }

    /// A question, and the turn `plan` that answers it.
    pub fn planned(cwd: &Path) -> Self {
        Self::new(cwd).user("ask", "Plan it.").answer("plan", "The plan.")
    }

    /// The next entry is a child of this one.
    pub fn from(self, parent: &str) -> Self {
        Self { leaf: parent.into(), ..self }
    }

    pub fn entry(mut self, id: &str, mut fields: Value) -> Self {
        fields["id"] = id.into();
        fields["parentId"] = std::mem::replace(&mut self.leaf, id.into());
        if fields["timestamp"].is_null() {
            fields["timestamp"] = TIME.into();
        }
        self.line(&fields.to_string())
    }

    pub fn line(mut self, line: &str) -> Self {
        self.lines.push(line.to_owned());
        self
    }

    pub fn message(self, id: &str, mut message: Value) -> Self {
        message["timestamp"] = 0.into();
        self.entry(id, json!({"type": "message", "message": message}))
    }

    pub fn user(self, id: &str, text: &str) -> Self {
        self.message(id, json!({"role": "user", "content": text}))
    }

    pub fn reply(self, id: &str, stop_reason: &str, content: Value) -> Self {
        let cost = json!({"input": 7, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 7});
        let usage = json!({"input": 900, "output": 0, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 900, "cost": cost});
        self.message(
            id,
            json!({
                "role": "assistant", "content": content, "stopReason": stop_reason, "usage": usage,
                "api": "openai-completions", "provider": "mock", "model": "planner",
            }),
        )
    }

    pub fn answer(self, id: &str, text: &str) -> Self {
        self.reply(id, "stop", text_block(text))
    }

    pub fn call(self, id: &str) -> Self {
        self.reply(id, "toolUse", tool_call(id))
    }

    pub fn result(self, id: &str, call: &str, text: &str) -> Self {
        let result = json!({"role": "toolResult", "toolCallId": call, "toolName": "bash", "content": text_block(text), "isError": false});
        self.message(id, result)
    }

    pub fn text(&self) -> String {
        self.lines.iter().flat_map(|line| [line, "\n"]).collect()
    }
}

pub fn text_block(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

pub fn tool_call(id: &str) -> Value {
    json!([{"type": "toolCall", "id": id, "name": "bash", "arguments": {"command": "true"}}])
}
