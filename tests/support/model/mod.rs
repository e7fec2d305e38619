//! A scripted model on loopback, for Pi, Claude Code and Codex.
//!
//! The lines of the newest prompt that begin with `@@ ` are its script, one reply each. A
//! run with the role `summary`, `verifier` or `split` takes those such as `@@summary `, from any message.
//!
//! | Line | Reply |
//! |---|---|
//! | `bash COMMAND` | a call of the shell tool; ` ;; ` parts several that are made at once |
//! | `write PATH TEXT` | a call of the tool that makes a file |
//! | `call TOOL INPUT` | a call of any tool |
//! | `function TOOL INPUT` | the same, for one of Codex's tools that takes JSON |
//! | `say TEXT` | the final answer, with `\n` for a line break |
//! | `served-by MODEL` | a final answer from another model |
//! | `http CODE` | that error |
//! | `error CODE JSON` | that error, with the `error` and the `headers` of the JSON |
//! | `parts TEXT ;; TEXT` | a partial answer and then the final one, for Codex |
//! | `flaky TEXT` | an error the first time, and then `TEXT` |
//! | `silence` | none, ever |
//! | `cut-short` | an answer that hits the output limit |
//!
//! `CHECKPOINT` stands for the first checkpoint's id that a tool has returned.

mod asked;
mod wire;

pub use asked::{conversation, text_of};

use super::{Json, Value, json};
use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
    thread,
};
use tiny_http::{Header, Request, Response, Server};
use wire::{Api, Reply};

pub struct Model {
    server: Arc<Server>,
    requests: Arc<Mutex<Vec<Value>>>,
    overrides: Arc<Mutex<Overrides>>,
}

type Director = Box<dyn FnMut(&str) -> String + Send>;

#[derive(Default)]
struct Overrides {
    unscripted: String,
    /// It gives the script for a prompt, in place of the prompt's own lines.
    director: Option<Director>,
    /// By model, the lines that come before any script.
    queued: HashMap<String, VecDeque<String>>,
}

impl Model {
    pub fn serve() -> Self {
        let model = Self {
            server: Arc::new(Server::http("127.0.0.1:0").unwrap()),
            requests: Arc::default(),
            overrides: Arc::default(),
        };
        let overrides = model.overrides.clone();
        let (server, requests) = (model.server.clone(), model.requests.clone());
        thread::spawn(move || {
            let mut unanswered = Vec::new();
            for request in server.incoming_requests() {
                answer(request, &requests, &overrides, &mut unanswered);
            }
        });
        model
    }

    /// The script for the prompts that have none.
    pub fn script(&self, lines: &str) {
        lines.clone_into(&mut self.overrides.lock().unwrap().unscripted);
    }

    pub fn direct(&self, script_for: impl FnMut(&str) -> String + Send + 'static) {
        self.overrides.lock().unwrap().director = Some(Box::new(script_for));
    }

    /// Has `model` give these replies next, whatever it is asked.
    pub fn queue(&self, model: &str, lines: &[&str]) {
        let lines = lines.iter().map(|line| line.trim_start_matches("@@ ").to_owned());
        let id = model.trim_start_matches("mock/").to_owned();
        self.overrides.lock().unwrap().queued.entry(id).or_default().extend(lines);
    }

    pub fn origin(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    pub fn url(&self) -> String {
        self.origin() + "/v1"
    }

    /// The bodies of all requests so far, each with the `credential` that it came with.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }

    pub fn last_request(&self) -> Value {
        self.requests().pop().unwrap()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

/// The line of the script that is due.
fn next_line(said: &[(&str, String)], overrides: &mut Overrides) -> String {
    let newest = said.iter().rposition(|(role, _)| *role == "user").unwrap_or_default();
    let done = said[newest..]
        .iter()
        .filter(|(role, text)| *role == "call" && text.ends_with("_0"))
        .count();
    let prompt = said.get(newest).map(|it| it.1.clone()).unwrap_or_default();
    let (script, marker) = match prompt.lines().find_map(|line| line.strip_prefix("Role: ")) {
        _ if overrides.director.is_some() => {
            (overrides.director.as_mut().unwrap()(&prompt), "@@ ".to_owned())
        }
        Some(role @ ("summary" | "verifier" | "split")) => {
            let all: String = said.iter().map(|(_, text)| format!("{text}\n")).collect();
            (all.replace("\n> ", "\n"), format!("@@{role} "))
        }
        _ => (prompt, "@@ ".to_owned()),
    };
    let script = if script.contains(&marker) { &script } else { &overrides.unscripted };
    script
        .lines()
        .filter_map(|line| line.strip_prefix(&marker))
        .nth(done)
        .unwrap_or("say Done.")
        .to_owned()
}

fn with_checkpoint(line: String, said: &[(&str, String)]) -> String {
    let mut results = said.iter().filter(|(role, _)| *role == "result");
    let id = results.find_map(|(_, text)| text.get(text.find("\"c-")? + 1..)?.get(..10));
    id.map_or(line.clone(), |id| line.replace("CHECKPOINT", id))
}

fn answer(
    mut request: Request,
    requests: &Mutex<Vec<Value>>,
    overrides: &Mutex<Overrides>,
    unanswered: &mut Vec<Request>,
) {
    let Some(api) = Api::of(request.url()) else {
        return drop(request.respond(Response::empty(404)));
    };
    let Ok(mut body) = serde_json::from_reader::<_, Value>(request.as_reader()) else { return };
    let is_credential =
        |it: &&Header| it.field.equiv("x-api-key") || it.field.equiv("authorization");
    body["credential"] =
        request.headers().iter().find(is_credential).map(|it| it.value.as_str()).into();
    let mut refusal = json!({});
    let (said, mut requests) = (conversation(&body), requests.lock().unwrap());
    let mut overrides = overrides.lock().unwrap();
    let queued = overrides.queued.get_mut(body.str("/model")).and_then(VecDeque::pop_front);
    let line = with_checkpoint(queued.unwrap_or_else(|| next_line(&said, &mut overrides)), &said);
    let (verb, rest) = line.split_once(' ').unwrap_or((&line, ""));
    let is_first_try = || requests.iter().all(|earlier| conversation(earlier) != said);
    let mut reply =
        Reply { id: requests.len(), model: body.str("/model").to_owned(), ..Reply::default() };
    let (mut status, (first, others)) = (200, rest.split_once(' ').unwrap_or((rest, "")));
    match verb {
        "bash" => reply.calls = rest.split(" ;; ").map(|command| api.shell(command)).collect(),
        "write" => reply.calls = vec![api.write(first, others)],
        "call" | "function" => {
            reply.calls = vec![(first.to_owned(), others.to_owned())];
            reply.calls_function = verb == "function";
        }
        "http" => status = rest.parse().unwrap(),
        "error" => {
            status = first.parse().unwrap();
            refusal = serde_json::from_str(others).unwrap();
        }
        "parts" => {
            let (partial, last) = rest.split_once(" ;; ").unwrap();
            reply.partial = Some(partial.to_owned());
            reply.text = last.to_owned();
        }
        "flaky" if is_first_try() => status = 503,
        "say" | "flaky" => reply.text = rest.replace("\\n", "\n"),
        "served-by" => (reply.model, reply.text) = (rest.to_owned(), "Done.".to_owned()),
        "cut-short" => (reply.text, reply.is_cut_short) = ("I was about to".to_owned(), true),
        _ => status = 400,
    }
    requests.push(body);
    if verb == "silence" {
        return unanswered.push(request);
    }
    let header = |name: &str, value: &str| Header::from_bytes(name, value).unwrap();
    let _ = request.respond(match status {
        200 => Response::from_string(api.stream(&reply))
            .with_header(header("Content-Type", "text/event-stream"))
            .with_header(header("OpenAI-Model", &reply.model)),
        _ => {
            let usual = json!({"message": format!("the script says {status}")});
            let body = json!({"type": "error", "error": refusal.get("error").unwrap_or(&usual)});
            let mut response = Response::from_string(body.to_string()).with_status_code(status);
            for (name, value) in refusal["headers"].as_object().into_iter().flatten() {
                response.add_header(header(name, value.as_str().unwrap()));
            }
            response
        }
    });
}
