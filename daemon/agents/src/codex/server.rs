//! The dialogue with `codex app-server`.

use super::{
    command::{self, CONFIG, HOOKS, MODELS, call},
    errors, hooks, requests,
    resumption::{QUESTIONS, Resumption},
    turn::{self, Said},
};
use crate::{
    ASSIGNMENT, Author, Dialogue, Fork, Observation, Reading, Receipt, ReplyEnd, Signal, Utterance,
    json::Object, transcript::Call,
};
use cwctl_protocol::{
    session::Model,
    status::{Failure, FailureClass, FailureKind, Warning, WarningKind},
    text::excerpt,
};
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const RESUME: &str = "resume";

#[derive(Default)]
pub struct Server {
    thread: String,
    /// None once the thread is being resumed.
    resumption: Option<Resumption>,
    models: Vec<Model>,
    /// The worker's, in which Codex words a time.
    time_zone: Option<TimeZone>,
    /// When the usage limit that is used up ends.
    resets_at: Option<Timestamp>,
    author: Author,
    said: Said,
    /// The commands that have not ended, by id. Codex lets the model go on beside a slow one.
    unfinished: BTreeMap<String, String>,
    /// The changes of the patch that began last. A request to approve it does not repeat them.
    patch: String,
    is_planning: bool,
    is_working: bool,
    completed_turn: String,
    /// The thread's sum, which is told again and again.
    total_usage: String,
}

impl Dialogue for Server {
    fn say(&mut self, utterance: Utterance) -> Vec<Value> {
        match utterance {
            Utterance::AskSettings => self
                .resumption
                .as_ref()
                .map(|resumption| resumption.requests.clone())
                .unwrap_or_default(),
            // In the middle of a turn, this steers it.
            Utterance::Prompt { id, text } => {
                let mut params =
                    json!({"threadId": self.thread, "input": [{"type": "text", "text": text}]});
                // A fork of a conversation in Plan mode would only plan again.
                if std::mem::take(&mut self.is_planning) {
                    let settings = json!({"model": self.author.model, "reasoning_effort": self.author.thinking});
                    params["collaborationMode"] = json!({"mode": "default", "settings": settings});
                }
                vec![call(id, "turn/start", params)]
            }
            // With no id, it means whichever turn is under way.
            Utterance::Abort => vec![call(
                "abort",
                "turn/interrupt",
                json!({"threadId": self.thread, "turnId": ""}),
            )],
            Utterance::AskCost => Vec::new(),
            Utterance::Respond(request, response) => vec![requests::respond(request, response)],
        }
    }

    fn read(&mut self, line: &str) -> Option<Reading> {
        let (message, mut reading) = (Object::parse(line)?, Reading::default());
        match (message.get("method").text(), message.get("id").parse::<Value>()) {
            (Some(method), None) => {
                self.on_notification(&method, &message.get("params").object(), &mut reading)
            }
            (Some(method), Some(id)) => {
                match requests::read(&method, id, &message.get("params").object(), &self.patch) {
                    Ok(request) => reading.signals.push(Signal::Asked(Box::new(request))),
                    Err(refusal) => reading.answers.push(refusal),
                }
            }
            (None, Some(id)) => self.on_response(&id, &message, &mut reading),
            (None, None) => return None,
        }
        Some(reading)
    }
}

impl Server {
    pub fn new(fork: &Fork) -> Self {
        let named_zone = fork.env.get("TZ").and_then(|name| TimeZone::get(name.to_str()?).ok());
        Self {
            thread: fork.session_id.clone(),
            resumption: Some(Resumption::new(fork)),
            time_zone: named_zone,
            ..Self::default()
        }
    }

    fn on_response(&mut self, id: &Value, response: &Object, reading: &mut Reading) {
        let result = response.get("result");
        let refusal = response.has("error").then(|| {
            Receipt::Rejected(excerpt(&response.get("error").get("message").words(), 500))
        });
        let data = response.get("error").get("data").object();
        if data.kind() == "modelProviderNotConfigured" {
            let message = format!(
                "Codex's settings have no provider `{}`; `cwctl catalog` has the exact names",
                excerpt(&data.get("modelProvider").words(), 80)
            );
            reading
                .observations
                .push(Observation::Unfit(Failure::new(FailureKind::ModelMismatch, message)));
        }
        // The settings may hold keys.
        reading.is_unlogged = !id.is_u64() && refusal.is_none();
        match (id.as_u64(), id.as_str(), refusal) {
            (Some(id), _, refusal) => {
                let is_over = result.get("turn").get("id").is(&self.completed_turn);
                let receipt =
                    refusal.unwrap_or(if is_over { Receipt::Queued } else { Receipt::Started });
                reading.signals.push(Signal::Receipt(id, receipt));
            }
            // Without these answers, the user's restrictions would not be known.
            (_, Some(CONFIG | HOOKS | RESUME | "hello"), Some(refusal)) => {
                reading.signals.push(Signal::Receipt(ASSIGNMENT, refusal))
            }
            (_, Some(RESUME), _) => self.on_resumed(&result.object(), reading),
            (_, Some(question), _) if QUESTIONS.contains(&question) => {
                self.on_answer(question, result.parse().unwrap_or_default(), reading)
            }
            _ => {}
        }
    }

    fn on_answer(&mut self, question: &str, result: Value, reading: &mut Reading) {
        if question == MODELS {
            self.models = command::models(&result);
        }
        if let Some(resumption) = &mut self.resumption {
            resumption.note_answer(question, result);
        }
        if let Some(resumption) = self.resumption.take_if(|resumption| resumption.has_all_answers())
        {
            let (parameters, observations) = resumption.finish();
            reading.observations.extend(observations);
            reading.answers.push(call(RESUME, "thread/resume", parameters));
        }
    }

    fn on_resumed(&mut self, thread: &Object, reading: &mut Reading) {
        self.is_planning = thread.get("collaborationMode").get("mode").is("plan");
        let (model, thinking) =
            (thread.get("model").words(), thread.get("reasoningEffort").string());
        // Codex would send any level, and the provider would do with it what it likes.
        let levels = self
            .models
            .iter()
            .find(|known| known.model == model)
            .map(|model| &model.thinking_levels);
        let unlisted = format!(
            "Codex does not list the model `{model}`, so neither it nor its level could be checked first"
        );
        reading.observations.extend(
            levels
                .is_none()
                .then(|| Observation::Caveat(Warning::new(WarningKind::AgentWarning, unlisted))),
        );
        if let Some((level, levels)) =
            thinking.as_ref().zip(levels).filter(|(it, all)| !all.is_empty() && !all.contains(it))
        {
            let message =
                format!("{model} has no thinking level {level}, only {}", levels.join(", "));
            reading
                .observations
                .push(Observation::Unfit(Failure::new(FailureKind::ThinkingMismatch, message)));
        }
        self.author = Author {
            provider: thread.get("modelProvider").string(),
            model,
            thinking,
            ..Author::default()
        };
        reading.observations.push(Observation::Settings(self.author.clone()));
    }

    fn on_notification(&mut self, method: &str, params: &Object, reading: &mut Reading) {
        reading.is_unlogged = method.starts_with("account/");
        if params.get("threadId").text().is_some_and(|id| id != self.thread) {
            return;
        }
        match method {
            "turn/started" => {
                self.is_working = true;
                reading.observations.push(Observation::Working);
            }
            "turn/completed" => self.on_completed(&params.get("turn").object(), reading),
            "item/started" => self.on_started(&params.get("item").object(), reading),
            "item/completed" => self.on_item(&params.get("item").object(), reading),
            "serverRequest/resolved" => {
                reading.signals.extend(params.get("requestId").parse().map(Signal::Withdrawn))
            }
            "account/rateLimits/updated" => {
                self.resets_at = errors::reset_of_limits(params.get("rateLimits"))
            }
            "hook/completed" => {
                let hook = params.get("run").object();
                if hook.get("eventName").is(hooks::GUARD_EVENT) && hook.get("status").is("failed") {
                    let entries = hook.get("entries").objects();
                    let said: String =
                        entries.iter().map(|entry| entry.get("text").words()).collect();
                    reading.observations.push(Observation::guard_failed(&said));
                }
            }
            "model/rerouted" => {
                self.author = self.author.clone().served_by(&params.get("toModel").words());
                reading.observations.push(Observation::ReplyBegan(self.author.clone()));
            }
            // The first tells of the parent's last request.
            "thread/tokenUsage/updated" => {
                let usage = params.get("tokenUsage").object();
                let total = usage.get("total").json().unwrap_or_default();
                if std::mem::replace(&mut self.total_usage, total.to_owned()) != total
                    && self.is_working
                {
                    reading.observations.push(turn::spent(usage.get("last")));
                }
            }
            "error" if params.get("willRetry").is_true() => {
                reading.transcript = format!(
                    "[retry] {}\n",
                    excerpt(&params.get("error").get("message").words(), 300)
                );
            }
            _ => {}
        }
    }

    fn on_item(&mut self, item: &Object, reading: &mut Reading) {
        if let Some(request) = requests::in_message(item) {
            reading.signals.push(Signal::Asked(Box::new(request)));
        } else if let Some(text) = self.said.add(item) {
            reading.said(text);
            reading.observations.push(turn::reply(text, turn::end_of_message(item), &self.author));
        }
        match &*item.kind() {
            "userMessage" => {
                reading.prompted(&item.get("content").prose());
                reading.observations.push(Observation::ReplyBegan(self.author.clone()));
            }
            "contextCompaction" => {
                reading.compaction_ended();
                reading.observations.push(Observation::Compacted);
            }
            _ if tool_call(item).is_some() => {
                reading.tool_said(
                    &item.get("aggregatedOutput").words(),
                    item.get("status").is("failed"),
                );
                reading.tool_ended(item.get("id"));
                self.unfinished.remove(&item.get("id").words());
            }
            _ => {}
        }
    }

    fn on_completed(&mut self, completed: &Object, reading: &mut Reading) {
        let status = completed.get("status").words();
        let mut end = errors::end(completed.get("error")).unwrap_or(match &*status {
            "completed" => ReplyEnd::Complete,
            other => ReplyEnd::Other(other.to_owned()),
        });
        if let ReplyEnd::Error(error) = &mut end
            && error.class == Some(FailureClass::UsageLimit)
        {
            let zone = self.time_zone.clone().unwrap_or_else(TimeZone::system);
            let in_words = || errors::reset_in_words(&error.said, &zone);
            error.resets_at = self.resets_at.or_else(in_words);
        }
        reading.ended(&end);
        if let Some((_, call)) = self.unfinished.pop_first().filter(|_| end == ReplyEnd::Complete) {
            let message =
                format!("the worker answered without waiting for a command to end: {call}");
            reading
                .observations
                .push(Observation::Caveat(Warning::new(WarningKind::ToolUnfinished, message)));
        }
        (self.is_working, self.completed_turn) = (false, completed.get("id").words());
        let settled = Observation::Settled { aborted: status == "interrupted" };
        reading.observations.extend([self.said.conclude(end, &self.author), settled]);
    }

    fn on_started(&mut self, item: &Object, reading: &mut Reading) {
        if item.kind() == "contextCompaction" {
            reading.compaction_began();
        } else if let Some(call) = tool_call(item) {
            if let Some(changes) = item.get("changes").json() {
                changes.clone_into(&mut self.patch);
            }
            reading.called(&call);
            reading.tool_began(item.get("id"), &call);
            self.unfinished.insert(item.get("id").words(), call.to_string());
        }
    }
}

fn tool_call(item: &Object) -> Option<Call> {
    let paths = || {
        Vec::from_iter(
            item.get("changes").objects().iter().map(|object| object.get("path").words()),
        )
    };
    Some(match &*item.kind() {
        "commandExecution" => Call::new("bash", &item.get("command").words()),
        "fileChange" => Call::new("patch", &paths().join(" ")),
        "webSearch" => Call::new("search", &item.get("query").words()),
        "mcpToolCall" | "dynamicToolCall" => Call::of(item.get("tool"), item.get("arguments")),
        _ => return None,
    })
}
