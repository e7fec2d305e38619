//! Reads the event stream of `--mode json` and `--mode rpc`.

use super::{
    dialogs::{self, ToolCall},
    entry::Message,
    rpc,
};
use crate::{
    Dialogue, Observation, Reading, Signal, Utterance,
    json::{Field, Object},
    transcript::Call,
};
use cwctl_protocol::text::excerpt;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: Field<'a>,
    message: Field<'a>,
    aborted: Field<'a>,
    attempt: Field<'a>,
    max_attempts: Field<'a>,
    tool_call_id: Field<'a>,
    tool_name: Field<'a>,
    args: Field<'a>,
    id: Field<'a>,
    method: Field<'a>,
}

/// In some builds each update repeats all that came before it, which has filled disks.
pub fn is_chatter(line_start: &[u8]) -> bool {
    let kind = line_start.strip_prefix(br#"{"type":"#).unwrap_or_default().trim_ascii_start();
    kind.starts_with(br#""message_update""#) || kind.starts_with(br#""tool_execution_update""#)
}

pub struct Events {
    pub is_rpc: bool,
    /// Set while a reply's tools run.
    pub call: Option<ToolCall>,
}

impl Dialogue for Events {
    fn is_driven(&self) -> bool {
        self.is_rpc
    }

    fn say(&mut self, utterance: Utterance) -> Vec<serde_json::Value> {
        rpc::say(utterance)
    }

    fn read(&mut self, line: &str) -> Option<Reading> {
        let event: Event = line.starts_with('{').then(|| serde_json::from_str(line).ok())??;
        let message = || event.message.parse::<Message>();
        let mut reading = Reading::default();
        match &*event.kind.text()? {
            "agent_start" => reading.observations.push(Observation::Working),
            "agent_settled" => {
                reading.observations.push(Observation::Settled { aborted: event.aborted.is_true() })
            }
            "message_start" => {
                let author = message().filter(Message::is_reply).map(|reply| reply.author());
                reading.observations.extend(
                    author.filter(|author| !author.model.is_empty()).map(Observation::ReplyBegan),
                );
            }
            "message_end" => take_in(&message()?, &mut reading),
            "turn_end" => self.call = None,
            "tool_execution_start" => {
                self.call = Some(ToolCall {
                    id: excerpt(&event.tool_call_id.words(), 200),
                    name: event.tool_name.words(),
                    input: event.args.parse().unwrap_or_default(),
                });
                reading.tool_began(event.tool_call_id, &Call::of(event.tool_name, event.args))
            }
            "tool_execution_end" => reading.tool_ended(event.tool_call_id),
            "auto_retry_start" => reading.retried(event.attempt, event.max_attempts),
            "compaction_start" => reading.compaction_began(),
            "compaction_end" => reading.compaction_ended(),
            "response" => return rpc::read_response(line),
            "extension_ui_request"
                if dialogs::METHODS.iter().any(|dialog| event.method.is(dialog)) =>
            {
                match &self.call {
                    Some(call) => {
                        let request = dialogs::request(&Object::parse(line)?, call);
                        reading.signals.push(Signal::Asked(Box::new(request)));
                    }
                    // An extension's greeting is no question of the worker's.
                    None => reading.answers.push(dialogs::dismiss(event.id.words())),
                }
            }
            _ => {}
        }
        Some(reading)
    }
}

fn take_in(message: &Message, reading: &mut Reading) {
    reading.observations.extend(message.observation());
    match message.role.text().as_deref() {
        Some("user") => reading.prompted(&message.text()),
        Some("toolResult") => reading.tool_said(&message.text(), message.is_error.is_true()),
        Some("assistant") => {
            reading.said(&message.text());
            for call in message.blocks().iter().filter(|block| block.is_tool_call()) {
                reading.called(&Call::of(call.name, call.arguments));
            }
            reading.ended(&message.end());
        }
        _ => {}
    }
}
