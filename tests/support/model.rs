//! A scripted model on loopback that speaks the chat completions API.
//!
//! The lines of the newest prompt that begin with `@@ ` are its script, one reply each. A
//! handoff's summariser and verifier take those with `@@summary ` or `@@verifier `, from any message.
//!
//! | Line | Reply |
//! |---|---|
//! | `bash COMMAND` | a call of the shell tool |
//! | `call TOOL JSON` | a call of any tool |
//! | `say TEXT` | the final answer, with `\n` for a line break |
//! | `served-by MODEL` | a final answer from another model |
//! | `http CODE` | that error |
//! | `flaky TEXT` | an error the first time, and then `TEXT` |
//! | `silence` | none, ever |
//! | `cut-short` | an answer that hits the output limit |

use super::{Value, json};
use std::{
    sync::{Arc, Mutex},
    thread,
};
use tiny_http::{Header, Request, Response, Server};

pub struct Model {
    server: Arc<Server>,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Model {
    pub fn serve() -> Self {
        let model = Self {
            server: Arc::new(Server::http("127.0.0.1:0").unwrap()),
            requests: Arc::default(),
        };
        let (server, requests) = (model.server.clone(), model.requests.clone());
        thread::spawn(move || {
            let mut unanswered = Vec::new();
            server
                .incoming_requests()
                .for_each(|request| answer(request, &requests, &mut unanswered))
        });
        model
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.server.server_addr())
    }

    /// The bodies of all requests so far.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

pub fn text_of(message: &Value) -> String {
    match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

fn answer(mut request: Request, requests: &Mutex<Vec<Value>>, unanswered: &mut Vec<Request>) {
    let Ok(body) = serde_json::from_reader::<_, Value>(request.as_reader()) else { return };
    let is_repeat =
        requests.lock().unwrap().iter().any(|earlier| earlier["messages"] == body["messages"]);
    requests.lock().unwrap().push(body.clone());
    let messages = body["messages"].as_array().unwrap();
    let newest = messages.iter().rposition(|message| message["role"] == "user").unwrap();
    let done = messages[newest..].iter().filter(|message| message["role"] == "tool").count();
    let prompt = text_of(&messages[newest]);
    let (script, marker) = match prompt.lines().find_map(|line| line.strip_prefix("Role: ")) {
        Some(role @ ("summary" | "verifier")) => (
            messages.iter().map(|it| text_of(it) + "\n").collect::<String>().replace("\n> ", "\n"),
            format!("@@{role} "),
        ),
        _ => (prompt, "@@ ".to_owned()),
    };
    let line = script
        .lines()
        .filter_map(|line| line.strip_prefix(&marker))
        .nth(done)
        .unwrap_or("say Done.");
    let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));

    let error = |code: u16| {
        let error = json!({"error": {"message": format!("the script says {code}")}});
        Response::from_string(error.to_string()).with_status_code(code)
    };
    let stream = |model: &Value, delta: Value, finish: &str| {
        let usage = json!({"prompt_tokens": 200, "completion_tokens": 50, "total_tokens": 250});
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
        let chunk = json!({"id": "scripted", "model": model, "choices": [choice], "usage": usage});
        Response::from_string(format!("data: {chunk}\n\ndata: [DONE]\n\n"))
            .with_header(Header::from_bytes("Content-Type", "text/event-stream").unwrap())
    };
    if verb == "silence" {
        return unanswered.push(request);
    }
    let _ = request.respond(match verb {
        "bash" | "call" => {
            let command = json!({"command": rest}).to_string();
            let (name, arguments) = rest.split_once(' ').filter(|_| verb == "call").unwrap_or(("bash", &command));
            let function = json!({"name": name, "arguments": arguments});
            let call = json!({"index": 0, "id": format!("call{}", messages.len()), "type": "function", "function": function});
            stream(&body["model"], json!({"tool_calls": [call]}), "tool_calls")
        }
        "http" => error(rest.parse().unwrap()),
        "flaky" if !is_repeat => error(503),
        "say" | "flaky" => stream(&body["model"], json!({"content": rest.replace("\\n", "\n")}), "stop"),
        "served-by" => stream(&rest.into(), json!({"content": "Done."}), "stop"),
        "cut-short" => stream(&body["model"], json!({"content": "I was about to"}), "length"),
        _ => error(400),
    });
}
