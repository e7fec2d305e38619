//! What a conversation holds that may be its plan.

use cwctl_protocol::session::Turn;
use std::path::Path;

/// Of one branch of a conversation.
#[derive(Default)]
pub struct Planning {
    /// Oldest first.
    pub proposals: Vec<Proposal>,
    /// The latest completed reply, unless a proposal is later.
    pub reply: Option<LastReply>,
}

/// A plan that the agent put forward in its plan mode.
pub struct Proposal {
    pub turn: Turn,
    pub text: String,
    /// The user has edited its file since, and `text` is the file's.
    pub is_edited: bool,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// It is approved, or has had no answer.
    Open,
    /// The user left the question without a word, which is also how one quits the agent there.
    Dismissed,
    /// The user asked for something else.
    TurnedDown,
    /// The agent has gone on to change files itself.
    CarriedOut,
}

pub struct LastReply {
    pub turn: Turn,
    pub text: String,
    /// How many prompts lie between the last proposal and this reply.
    pub prompts_since_proposal: usize,
    /// Its own turn changed files, so it tells of work that is done.
    pub is_report: bool,
}

impl Planning {
    /// Notes that the agent changed this file. To write Markdown is to go on planning.
    pub(super) fn note_edit(&mut self, file: &str) -> bool {
        let is_work = Path::new(file).extension().is_none_or(|ending| ending != "md");
        if let Some(last) = self.proposals.last_mut().filter(|_| is_work) {
            last.fate = Fate::CarriedOut;
        }
        is_work
    }
}
