//! The commands and responses of `--mode rpc`.

use crate::{Author, Observation, Reading, Receipt, Signal, Utterance, json::Field};
use cwctl_protocol::text::excerpt;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Response<'a> {
    id: Field<'a>,
    command: Field<'a>,
    success: Field<'a>,
    error: Field<'a>,
    data: Field<'a>,
}

pub fn say(utterance: Utterance) -> Vec<Value> {
    match utterance {
        Utterance::AskCost => Vec::new(),
        Utterance::AskSettings => vec![json!({"type": "get_state"})],
        // Unlike `steer`, this also wakes an agent that has just settled.
        Utterance::Prompt { id, text } => {
            vec![
                json!({"type": "prompt", "id": id.to_string(), "message": text, "streamingBehavior": "steer"}),
            ]
        }
        // An abort alone would go on with the messages that are queued.
        Utterance::Abort => vec![json!({"type": "clear_queue"}), json!({"type": "abort"})],
        Utterance::Respond(request, response) => vec![super::dialogs::respond(request, response)],
    }
}

pub fn read_response(line: &str) -> Option<Reading> {
    let response: Response = serde_json::from_str(line).ok()?;
    let data: Value = response.data.parse().unwrap_or_default();
    let mut reading = Reading::default();
    if response.command.is("get_state") {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        reading.observations.push(Observation::Settings(Author {
            provider: text(&data["model"]["provider"]).or(Some(String::new())),
            model: text(&data["model"]["id"]).unwrap_or("no model".to_owned()),
            thinking: text(&data["thinkingLevel"]),
            ..Author::default()
        }));
        // A model's description may hold the headers that authorise it.
        reading.is_unlogged = true;
    } else if response.command.is("prompt") {
        let receipt = match data["disposition"].as_str() {
            _ if !response.success.is_true() => {
                Receipt::Rejected(excerpt(&response.error.text().unwrap_or_default(), 500))
            }
            Some("handled") => Receipt::Consumed,
            Some("queued") => Receipt::Queued,
            _ => Receipt::Started,
        };
        let id = response.id.text().and_then(|id| id.parse().ok());
        reading.signals.extend(id.map(|id| Signal::Receipt(id, receipt)));
    }
    Some(reading)
}
