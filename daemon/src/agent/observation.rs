//! What the audit learns of a worker, from its output or from its saved session.

use cwctl_protocol::status::{Failure, Usage, Warning};
use regex::Regex;
use std::sync::LazyLock;

#[derive(Debug)]
pub enum Observation {
    /// The agent has work in hand.
    Working,
    /// Who would answer, before anything is spent.
    Settings(Author),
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
    Error(String),
    /// Aborted, waiting for a tool, or anything else, in the agent's own word.
    Other(String),
}

impl ReplyEnd {
    pub(super) const TOOL_USE: &str = "toolUse";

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
    /// Another of the maker's own models is a substitute. Any other name may be a proxy's or a
    /// snapshot's for the same one.
    pub(super) fn served_by(mut self, served: &str) -> Self {
        if plain_name(&self.model).zip(plain_name(served)).is_some_and(|(asked, got)| asked != got)
        {
            served.clone_into(&mut self.model);
        }
        // `[1m]` is the agent's own note of a context size.
        let is_as_asked = self.model.split_once('[').is_some_and(|(name, _)| name == served);
        self.response_model = Some(served.to_owned()).filter(|it| !it.is_empty() && !is_as_asked);
        self
    }
}

/// Without a cloud's prefix, a date or a revision. None unless it is a Claude or a GPT.
fn plain_name(model: &str) -> Option<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let suffixes = r"(?:-0|-latest|-[0-9]{8}|-[0-9]{4}-[0-9]{2}-[0-9]{2}|-v[0-9]+)*";
        Regex::new(&format!(r"((?:claude|gpt)-[a-z0-9-]+?){suffixes}(?:[\[@:].*)?$"))
            .expect("the pattern is fixed")
    });
    Some(NAME.captures(&model.to_lowercase().replace('.', "-"))?[1].to_owned())
}

/// Whether an error says that the provider will turn every other run away too.
pub fn is_login_failure(said: &str) -> bool {
    const PHRASES: [&str; 14] = [
        "unauthorized",
        "unauthenticated",
        "authentication",
        "api key",
        "api_key",
        "x-api-key",
        "oauth",
        "/login",
        "not logged in",
        "token expired",
        "token has expired",
        "insufficient_quota",
        "credit balance",
        "usage limit",
    ];
    let said = said.to_lowercase();
    let status = said
        .split(|it: char| !it.is_ascii_alphanumeric())
        .take(6)
        .find(|it| it.len() == 3 && it.parse::<u16>().is_ok());
    matches!(status, Some("401" | "402" | "403"))
        || PHRASES.iter().any(|phrase| said.contains(phrase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_or_a_proxys_name_is_no_substitute() {
        for (asked, served, is_substitute) in [
            ("claude-haiku-4-5", "claude-haiku-4-5-20251001", false),
            ("claude-sonnet-4-0", "claude-sonnet-4-20250514", false),
            ("claude-sonnet-4-6[1m]", "claude-sonnet-4-6", false),
            ("us.anthropic.claude-opus-4-1-20250805-v1:0", "claude-opus-4-1-20250805", false),
            ("claude-opus-4-1@20250805", "anthropic/claude-opus-4.1", false),
            ("claude-sonnet-4-6", "local-coder", false),
            ("gpt-5.5", "gpt-5.5-2026-04-23", false),
            ("claude-opus-4-1", "claude-opus-4-20250514", true),
            ("claude-sonnet-4-6", "claude-haiku-4-5", true),
            ("gpt-5.5", "gpt-5.5-mini", true),
        ] {
            let author = Author { model: asked.into(), ..Author::default() }.served_by(served);
            assert_eq!(author.model != asked, is_substitute, "{asked} {served}");
        }
    }
}
