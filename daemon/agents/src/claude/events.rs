//! The dialogue of `--input-format stream-json` and `--output-format stream-json`.

use super::{
    command, hooks, login,
    reply::{self, Blocks, Cost},
    requests,
};
use crate::{
    ASSIGNMENT, Author, Dialogue, Fork, Observation, ProviderError, Reading, Receipt, ReplyEnd,
    Signal, Utterance, json::Object, store_files::worker_id, transcript::Call,
};
use cwctl_protocol::text::excerpt;
use cwctl_system::digest;
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Events {
    /// Sets the ids of its prompts apart from those of every other start.
    name: String,
    granted_servers: Vec<String>,
    asked: Author,
    /// The reply that is coming in, and whether it has been reported.
    reply: Blocks,
    is_reported: bool,
    /// The prompts that have not entered the conversation yet, by their entry's id.
    unread: BTreeMap<String, u64>,
    cost: Cost,
    /// An error of this turn has been reported.
    has_failed: bool,
}

/// Its id is its kind.
pub fn request(kind: &str) -> Value {
    json!({"type": "control_request", "request_id": kind, "request": {"subtype": kind}})
}

impl Dialogue for Events {
    fn say(&mut self, utterance: Utterance) -> Vec<Value> {
        vec![match utterance {
            // Its answer leads to the question for the settings.
            Utterance::AskSettings => request("initialize"),
            Utterance::AskCost => request("get_usage"),
            Utterance::Prompt { id, text } => {
                let uuid = worker_id(&digest::of(format!("{} {id}", self.name)));
                self.unread.insert(uuid.clone(), id);
                // Without `client_composed`, it would expand `@file` and run `/command`.
                json!({"type": "user", "uuid": uuid, "client_composed": true, "message": {"role": "user", "content": text}})
            }
            Utterance::Abort => {
                let mut interrupt = request("interrupt");
                interrupt["request"]["cancel_queued"] = true.into();
                interrupt
            }
            Utterance::Respond(request, response) => requests::respond(request, response),
        }]
    }

    fn read(&mut self, line: &str) -> Option<Reading> {
        let (event, mut reading) = (Object::parse(line)?, Reading::default());
        match (&*event.get("type").text()?, &*event.get("subtype").words()) {
            // That is a subagent's, which a role may have been granted.
            _ if event.has("parent_tool_use_id") => {}
            ("control_response", _) => {
                self.on_response(&event.get("response").object(), &mut reading)
            }
            ("control_request", _) => match requests::read(&event) {
                Ok(request) => reading.signals.push(Signal::Asked(Box::new(request))),
                Err(refusal) => reading.answers.push(refusal),
            },
            ("control_cancel_request", _) => {
                reading.signals.push(Signal::Withdrawn(event.get("request_id").words().into()))
            }
            ("stream_event", _) => self.on_stream(&event.get("event").object(), &mut reading),
            ("assistant", _) => self.on_block(&event, &mut reading),
            ("user", _) => self.on_user(&event, &mut reading),
            ("result", _) => self.on_result(&event, &mut reading),
            ("system", "hook_response") => reading.observations.extend(hooks::failed_guard(&event)),
            ("system", "api_retry") => {
                reading.retried(event.get("attempt"), event.get("max_retries"))
            }
            ("system", "status") if event.get("status").is("compacting") => {
                reading.compaction_began()
            }
            ("system", "compact_boundary") => {
                reading.compaction_ended();
                reading.observations.push(Observation::Compacted);
            }
            _ => {}
        }
        Some(reading)
    }
}

impl Events {
    pub fn new(fork: &Fork) -> Self {
        Self {
            name: format!("{} {}", fork.session_id, fork.restarts),
            granted_servers: fork.inherited.mcp_servers.clone(),
            is_reported: true,
            ..Self::default()
        }
    }

    fn on_response(&mut self, response: &Object, reading: &mut Reading) {
        // The settings may hold keys.
        reading.is_unlogged = true;
        let answer = response.get("response").object();
        reading.observations.extend(self.cost.rise_to(answer.get("session").get("total_cost_usd")));
        if response.get("request_id").is("initialize") {
            let account = answer.get("account").parse::<Value>();
            reading
                .observations
                .extend(account.map(|account| Observation::LoggedIn(login::of_account(&account))));
            reading.answers.push(request("get_settings"));
        }
        if !response.get("request_id").is("get_settings") {
            return;
        }
        let unserved =
            hooks::guard_without_server(&answer.get("effective").object(), &self.granted_servers);
        reading.observations.extend(unserved.map(Observation::Unfit));
        let applied = answer.get("applied").object();
        let Some(model) = applied.get("model").string() else {
            let said = format!(
                "it does not say which model would answer: {}",
                excerpt(&response.get("error").words(), 300)
            );
            return reading.signals.push(Signal::Receipt(ASSIGNMENT, Receipt::Rejected(said)));
        };
        self.asked = Author {
            provider: applied.get("apiProvider").text().map(|name| command::provider(&name)),
            model,
            thinking: applied.get("effort").string().or(Some(command::OFF.to_owned())),
            ..Author::default()
        };
        reading.observations.push(Observation::Settings(self.asked.clone()));
    }

    /// Only these say how a reply ended, and what it took.
    fn on_stream(&mut self, event: &Object, reading: &mut Reading) {
        match &*event.kind() {
            "message_start" => self.begin(event, reading),
            "message_delta" => {
                self.reply.update(event.get("delta").get("stop_reason"), event.get("usage"));
                self.report(reading);
            }
            _ => reading.is_unlogged = true,
        }
    }

    fn begin(&mut self, event: &Object, reading: &mut Reading) {
        self.report(reading);
        (self.reply, self.is_reported) = (Blocks::default(), false);
        self.reply.add(event);
        if !self.reply.served.is_empty() {
            reading
                .observations
                .push(Observation::ReplyBegan(self.asked.clone().served_by(&self.reply.served)));
        }
    }

    fn report(&mut self, reading: &mut Reading) {
        if let Some(observation) = self.reply.observation(&self.asked).filter(|_| !self.is_reported)
        {
            self.has_failed = matches!(observation, Observation::Ended(_));
            reading.ended(&self.reply.end());
            reading.observations.push(observation);
        }
        self.is_reported = true;
    }

    fn on_block(&mut self, event: &Object, reading: &mut Reading) {
        let message = event.get("message").object();
        // An error, or a reply that was not streamed, comes with no start.
        match message.get("id").is(&self.reply.id) {
            true => self.reply.add(event),
            false => self.begin(event, reading),
        }
        if !self.reply.served.is_empty() {
            reading.said(&message.get("content").prose());
        }
        for block in reply::calls(event) {
            let call = Call::of(block.get("name"), block.get("input"));
            reading.called(&call);
            reading.tool_began(block.get("id"), &call);
        }
    }

    fn on_user(&mut self, event: &Object, reading: &mut Reading) {
        for result in reply::results(event) {
            reading.tool_said(&result.get("content").prose(), result.get("is_error").is_true());
            reading.tool_ended(result.get("tool_use_id"));
        }
        if let Some(id) = self.unread.remove(&event.get("uuid").words()) {
            reading.prompted(&event.get("message").get("content").prose());
            reading.observations.push(Observation::Working);
            reading.signals.push(Signal::Receipt(id, Receipt::Started));
        }
    }

    fn on_result(&mut self, event: &Object, reading: &mut Reading) {
        self.report(reading);
        for denial in event.get("permission_denials").objects() {
            let call = Call::of(denial.get("tool_name"), denial.get("tool_input"));
            reading.observations.push(Observation::Denied(call.to_string()));
        }
        reading.observations.extend(self.cost.rise_to(event.get("total_cost_usd")));
        let reason = event.get("terminal_reason").words();
        let aborted = reason.starts_with("aborted");
        let said = event
            .get("result")
            .string()
            .or(event.get("errors").json().map(Into::into))
            .unwrap_or_default();
        // Its `subtype` says "success" of errors too.
        if !aborted
            && !self.has_failed
            && (event.get("is_error").is_true() || reason != "completed")
        {
            let end = if event.get("is_error").is_true() {
                ReplyEnd::Error(ProviderError::from_words(said.clone()))
            } else {
                ReplyEnd::Other(reason)
            };
            reading.ended(&end);
            reading.observations.push(Observation::Ended(end));
        }
        if self.unread.values().any(|&id| id == ASSIGNMENT) {
            reading
                .signals
                .push(Signal::Receipt(ASSIGNMENT, Receipt::Rejected(excerpt(&said, 500))));
        }
        reading.observations.push(Observation::Settled { aborted });
    }
}
