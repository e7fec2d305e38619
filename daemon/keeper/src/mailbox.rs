//! Takes the messages that the daemon has stored, each once and in order.

use super::Keeper;
use cwctl_agents::Response;
use cwctl_system::files;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// `message-N.json`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredMessage {
    pub format_version: u32,
    /// With an answer, what goes with that. It may be empty.
    pub text: String,
    pub eof: bool,
    #[serde(default)]
    pub time: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<StoredAnswer>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredAnswer {
    pub question: u64,
    /// The text of the question.
    pub asked: String,
    pub response: Response,
}

impl StoredAnswer {
    /// For a reader who has not seen the question.
    pub fn describe(&self) -> String {
        let answer = match &self.response {
            Response::Text(text) => text,
            Response::Allow => "Allowed, for that one call.",
            Response::Deny => "Denied.",
        };
        format!("Question: {}\nAnswer: {answer}", self.asked)
    }
}

#[derive(Default)]
pub(crate) struct Mailbox {
    taken: u64,
    /// Those that were taken, and have no receipt yet.
    unsettled: BTreeSet<u64>,
    /// Those that a worker had not read when it was ended.
    returned: BTreeSet<u64>,
}

impl Mailbox {
    /// The next one, with its number.
    pub fn take(&mut self, keeper: &Keeper) -> Option<(u64, StoredMessage)> {
        loop {
            let id = self.returned.pop_first().or_else(|| {
                let has_more = self.taken < keeper.control.orders().messages;
                self.taken += u64::from(has_more);
                has_more.then_some(self.taken)
            })?;
            match files::read_json(&keeper.state().message(id)) {
                Ok(message) => return Some((id, message)),
                Err(error) => keeper.control.receipt(id, Some(error.message)),
            }
        }
    }

    /// The agent has it, and has not put it into the conversation yet.
    pub fn await_receipt(&mut self, id: u64) {
        self.unsettled.insert(id);
    }

    pub fn settle(&mut self, keeper: &Keeper, id: u64, refusal: Option<String>) {
        self.unsettled.remove(&id);
        keeper.control.receipt(id, refusal);
    }

    /// For a worker that is started again.
    pub fn return_unread(&mut self) {
        self.returned.append(&mut self.unsettled);
    }
}
