//! Reads the event stream of `--mode json` and `--mode rpc`.

use super::entry::{Block, Field, Message};
use crate::agent::{Observation, Reading, ReplyEnd, Signal, indented};
use cwctl_protocol::text::excerpt;
use serde::Deserialize;

const LINE_CHARACTERS: usize = 300;
const RESULT_LINES: usize = 12;
const COMPACTION: &str = "summarising the history to make room";
/// An extension waits for the answer to these.
const DIALOGS: [&str; 4] = ["select", "confirm", "input", "editor"];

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

pub fn read(line: &str) -> Option<Reading> {
    let event: Event = line.starts_with('{').then(|| serde_json::from_str(line).ok())??;
    let message = || event.message.parse::<Message>();
    let text = |field: Field| excerpt(&field.text().unwrap_or_default(), 200);
    let mut reading = Reading::default();
    match &*event.kind.text()? {
        "agent_start" => reading.observation = Some(Observation::Working),
        "agent_settled" => {
            reading.observation = Some(Observation::Settled { aborted: event.aborted.is_true() })
        }
        "message_start" => {
            let author = message().filter(Message::is_reply).map(|reply| reply.author());
            reading.observation =
                author.filter(|it| !it.model.is_empty()).map(Observation::ReplyBegan);
        }
        "message_end" => {
            let message = message()?;
            (reading.observation, reading.transcript) =
                (message.observation(), transcribe(&message));
            reading.signal =
                message.role.is("user").then(|| Signal::Read(excerpt(&message.text(), 80)));
        }
        "tool_execution_start" => {
            let call = Block { name: event.tool_name, arguments: event.args, ..Block::default() };
            let (name, subject) = describe_call(&call);
            reading.signal = Some(Signal::ToolBegan {
                id: text(event.tool_call_id),
                what: format!("{name}: {subject}"),
            });
        }
        "tool_execution_end" => reading.signal = Some(Signal::ToolEnded(text(event.tool_call_id))),
        "auto_retry_start" => {
            let number = |field: Field| field.parse::<u64>().unwrap_or_default();
            reading.transcript =
                format!("[retry {} of {}]\n", number(event.attempt), number(event.max_attempts));
        }
        // It takes long and shows nothing meanwhile, as a tool may.
        "compaction_start" => {
            reading.transcript = format!("[{COMPACTION}]\n");
            reading.signal =
                Some(Signal::ToolBegan { id: COMPACTION.into(), what: COMPACTION.into() });
        }
        "compaction_end" => reading.signal = Some(Signal::ToolEnded(COMPACTION.into())),
        "response" => return super::rpc::read_response(line),
        "extension_ui_request" if DIALOGS.iter().any(|it| event.method.is(it)) => {
            reading.signal = Some(Signal::Question(text(event.id)));
        }
        _ => {}
    }
    Some(reading)
}

fn transcribe(message: &Message) -> String {
    let text = match message.role.text().as_deref() {
        Some("assistant") => indented(&message.text()),
        Some("toolResult") => return transcribe_result(message),
        Some("user") => {
            return crate::agent::message_in(&message.text())
                .map(|it| format!("[message]\n{}", indented(it)))
                .unwrap_or_default();
        }
        _ => return String::new(),
    };
    let mut transcript = if text.is_empty() { text } else { format!("[assistant]\n{text}") };
    transcript.extend(message.blocks().iter().filter(|it| it.is_tool_call()).map(transcribe_call));
    match message.end() {
        ReplyEnd::Error(said) => {
            transcript + &format!("[provider error] {}\n", excerpt(&said, 1000))
        }
        ReplyEnd::OutputLimit => transcript + "[cut short at the output limit]\n",
        _ => transcript,
    }
}

fn transcribe_call(call: &Block) -> String {
    let (name, subject) = describe_call(call);
    format!("[{name}] {subject}\n")
}

fn describe_call(call: &Block) -> (String, String) {
    #[derive(Default, Deserialize)]
    #[serde(default, bound(deserialize = "'de: 'a"))]
    struct Arguments<'a> {
        command: Field<'a>,
        pattern: Field<'a>,
        path: Field<'a>,
    }
    let Arguments { command, pattern, path } = call.arguments.parse().unwrap_or_default();
    let subjects: Vec<_> = [command, pattern, path].into_iter().filter_map(Field::text).collect();
    let subject = match subjects[..] {
        [] => call.arguments.json().unwrap_or_default().to_owned(),
        _ => subjects.join(" "),
    };
    let name = excerpt(&call.name.text().unwrap_or_default(), 40);
    (name, excerpt(&subject, LINE_CHARACTERS))
}

fn transcribe_result(result: &Message) -> String {
    let text = result.text();
    let mut lines = text.trim_end().lines();
    let mut transcript: String = (lines.by_ref().take(RESULT_LINES))
        .map(|line| format!("  | {}\n", line.chars().take(LINE_CHARACTERS).collect::<String>()))
        .collect();
    match lines.count() {
        0 => {}
        more => transcript += &format!("  | … {more} more lines\n"),
    }
    if result.is_error.is_true() {
        transcript += "[the tool failed]\n";
    }
    transcript
}
