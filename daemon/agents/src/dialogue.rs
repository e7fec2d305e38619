//! What passes between a keeper and its worker.

use super::{Observation, Request, Response};
use serde_json::Value;

/// One worker's stdin and stdout, in its agent's words.
pub trait Dialogue {
    /// Else it reads one prompt as plain text, and is told nothing more.
    fn is_driven(&self) -> bool {
        true
    }
    fn say(&mut self, utterance: Utterance) -> Vec<Value>;
    /// Reads one line of output. None if it is not one of the agent's events.
    fn read(&mut self, line: &str) -> Option<Reading>;
}

/// The number of the assignment among prompts, where messages count from 1.
pub const ASSIGNMENT: u64 = 0;

pub enum Utterance<'a> {
    /// Which model and level would answer.
    AskSettings,
    /// The assignment, or a message for its next step.
    Prompt {
        id: u64,
        text: &'a str,
    },
    /// What it has cost so far, for an agent that does not say so with each reply.
    AskCost,
    Abort,
    Respond(&'a Request, &'a Response),
}

/// What the agent is doing, where that is no matter for the audit.
pub enum Signal {
    ToolBegan {
        id: String,
        what: String,
    },
    ToolEnded(String),
    Receipt(u64, Receipt),
    /// A prompt that begins like this has entered the conversation.
    Read(String),
    Asked(Box<Request>),
    /// The agent no longer waits for the request with this id.
    Withdrawn(Value),
}

/// What the agent does with a prompt.
#[derive(PartialEq)]
pub enum Receipt {
    Started,
    Queued,
    /// The model will never see it.
    Consumed,
    Rejected(String),
}

/// What one line of a worker's output means.
#[derive(Default)]
pub struct Reading {
    pub observations: Vec<Observation>,
    pub signals: Vec<Signal>,
    /// For its stdin.
    pub answers: Vec<Value>,
    /// It may hold a credential, or says nothing that another line does not.
    pub is_unlogged: bool,
    /// For people; empty or whole lines.
    pub transcript: String,
}

pub fn json_lines(values: &[Value]) -> Vec<u8> {
    values.iter().map(|value| format!("{value}\n")).collect::<String>().into()
}

/// A message to a worker begins with a fixed line, because an agent may take a leading `/` for a
/// command.
pub fn frame_message(id: u64, text: &str) -> String {
    format!(
        "Message {id} from the parent, about your assignment:\n<message>\n{}\n</message>\n\
         Your authority and the form of your final report stay as they were.",
        text.trim_end()
    )
}

pub fn message_id(framed: &str) -> Option<u64> {
    framed.strip_prefix("Message ")?.split_once(" from the parent")?.0.parse().ok()
}

pub(super) fn message_in(framed: &str) -> Option<&str> {
    message_id(framed).and(Some(framed.split_once("<message>")?.1.rsplit_once("</message>")?.0))
}
