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
    /// The completed reply before that one, unless a proposal lies between them.
    pub previous: Option<LastReply>,
}

/// A plan that the agent put forward in its plan mode.
pub struct Proposal {
    pub turn: Turn,
    pub text: String,
    /// The user has edited its file since, and `text` is the file's.
    pub is_edited: bool,
    pub fate: Fate,
    /// What the user has said since, with their answer to it or later.
    pub said_after: Vec<String>,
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
    /// The user's last words before it.
    pub prompt: String,
    /// How many prompts lie between the last proposal and this reply.
    pub prompts_since_proposal: usize,
    /// Its own turn changed files, so it tells of work that is done.
    pub is_report: bool,
}

impl Planning {
    pub(super) fn add_reply(&mut self, reply: LastReply) {
        self.previous = self.reply.replace(reply);
    }

    pub(super) fn add_proposal(&mut self, proposal: Proposal) {
        self.proposals.push(proposal);
        self.reply = None;
        self.previous = None;
    }

    /// An agent records its own commands and notices as prompts too, in tags such as `<command-name>`.
    pub(super) fn note_words(&mut self, words: &str) {
        let words = words.trim();
        let is_notice = words.starts_with('<') && words.ends_with('>');
        if let Some(last) = self.proposals.last_mut().filter(|_| !words.is_empty() && !is_notice) {
            last.said_after.push(words.to_owned());
        }
    }

    /// Notes that the agent changed this file. To write Markdown is to go on planning.
    pub(super) fn note_edit(&mut self, file: &str) -> bool {
        let is_work = Path::new(file).extension().is_none_or(|ending| ending != "md");
        if let Some(last) = self.proposals.last_mut().filter(|_| is_work) {
            last.fate = Fate::CarriedOut;
        }
        is_work
    }
}
