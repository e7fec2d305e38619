//! Reads the event stream of `--mode json`.

use super::entry::{Block, Field, Message};
use crate::agent::{Observation, Reading, ReplyEnd, indented};
use cwctl_protocol::text::excerpt;
use serde::Deserialize;

const LINE_CHARACTERS: usize = 300;
const RESULT_LINES: usize = 12;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: Field<'a>,
    message: Field<'a>,
    aborted: Field<'a>,
    attempt: Field<'a>,
    max_attempts: Field<'a>,
}

/// In some builds each update repeats all that came before it, which has filled disks.
pub fn is_chatter(line_start: &[u8]) -> bool {
    let kind = line_start.strip_prefix(br#"{"type":"#).unwrap_or_default().trim_ascii_start();
    kind.starts_with(br#""message_update""#) || kind.starts_with(br#""tool_execution_update""#)
}

pub fn read(line: &str) -> Option<Reading> {
    let event: Event = line.starts_with('{').then(|| serde_json::from_str(line).ok())??;
    let message = || event.message.parse::<Message>();
    let (observation, transcript) = match &*event.kind.text()? {
        "agent_start" => (Some(Observation::Working), String::new()),
        "agent_settled" => {
            (Some(Observation::Settled { aborted: event.aborted.is_true() }), String::new())
        }
        "message_start" => {
            let author = message().filter(Message::is_reply).map(|reply| reply.author());
            (author.filter(|it| !it.model.is_empty()).map(Observation::ReplyBegan), String::new())
        }
        "message_end" => {
            let message = message()?;
            (message.observation(), transcribe(&message))
        }
        "auto_retry_start" => {
            let number = |field: Field| field.parse::<u64>().unwrap_or_default();
            (None, format!("[retry {} of {}]\n", number(event.attempt), number(event.max_attempts)))
        }
        "compaction_start" => (None, "[summarising the history to make room]\n".to_owned()),
        _ => return Some(Reading::default()),
    };
    Some(Reading { observation, transcript })
}

fn transcribe(message: &Message) -> String {
    let text = match message.role.text().as_deref() {
        Some("assistant") => indented(&message.text()),
        Some("toolResult") => return transcribe_result(message),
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
    format!("[{name}] {}\n", excerpt(&subject, LINE_CHARACTERS))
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
