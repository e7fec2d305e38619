//! What the audit learns of a worker, from its output or from its saved session.

use super::ProviderError;
use cwctl_protocol::{
    status::{Failure, Login, Usage, Warning, WarningKind},
    text::excerpt,
};

#[derive(Debug)]
pub enum Observation {
    /// The agent has work in hand.
    Working,
    /// Who would answer, before anything is spent.
    Settings(Author),
    /// How the agent is logged in. None if it is not.
    LoggedIn(Option<Login>),
    /// What the user or the keeper said. Only a saved session tells of this.
    Prompted(String),
    ReplyBegan(Author),
    Reply(Reply),
    /// The turn ended like this, in place of a reply.
    Ended(ReplyEnd),
    /// The worker cannot be what was asked for.
    Unfit(Failure),
    /// Nothing that fails the run.
    Caveat(Warning),
    /// The agent did not let this tool call through.
    Denied(String),
    /// Spending outside a reply, as on a summary.
    Spent(Usage),
    /// The agent replaced part of its history with a summary.
    Compacted,
    /// The agent will do nothing more by itself.
    Settled {
        aborted: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Author {
    /// None where the agent does not say.
    pub provider: Option<String>,
    pub model: String,
    /// None where the agent does not say.
    pub thinking: Option<String>,
    /// The level is the session's setting, which a model that cannot think ignores.
    pub thinking_is_inferred: bool,
    pub response_model: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub author: Author,
    pub end: ReplyEnd,
    pub text: String,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ReplyEnd {
    Complete,
    OutputLimit,
    Error(ProviderError),
    /// Aborted, waiting for a tool, or anything else, in the agent's own word.
    Other(String),
}

impl ReplyEnd {
    pub(super) const TOOL_USE: &str = "toolUse";

    pub(super) const UNRECORDED: &str = "none";

    /// Whether a saved reply that ends like this bears out the end that was `heard` in the output.
    /// Under load, Claude Code may save a reply before it has learnt the stop reason.
    pub fn bears_out(&self, heard: &Self) -> bool {
        self == heard || *self == Self::Other(Self::UNRECORDED.to_owned())
    }

    /// Why a reply that ended like this is no answer.
    pub(super) fn fault(&self) -> String {
        match self {
            Self::Complete => "it has no text".to_owned(),
            Self::OutputLimit => "it hit the output limit".to_owned(),
            Self::Error(_) => "it ended in an error".to_owned(),
            Self::Other(reason) if reason == Self::TOOL_USE => "it calls a tool".to_owned(),
            Self::Other(reason) => format!("its stop reason is `{reason}`"),
        }
    }
}

impl Author {
    pub(super) fn served_by(mut self, served: &str) -> Self {
        // `[1m]` is the agent's own note of a context size.
        let is_as_asked = self.model.split_once('[').is_some_and(|(name, _)| name == served);
        self.response_model =
            Some(served.to_owned()).filter(|served| !served.is_empty() && !is_as_asked);
        self
    }
}

impl Observation {
    /// One of the user's hooks gave no verdict on a tool call, and the agent let the call through.
    pub(super) fn guard_failed(said: &str) -> Self {
        let message = format!(
            "one of your PreToolUse hooks failed, so a tool call went unjudged: {}",
            excerpt(said, 300)
        );
        Self::Caveat(Warning::new(WarningKind::GuardHookFailed, message))
    }
}
