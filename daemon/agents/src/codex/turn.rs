//! What a turn has said. The saved session and the server tell of it in much the same words.

use super::errors;
use crate::{
    Author, Observation, Reply, ReplyEnd,
    json::{Field, Object},
};
use cwctl_protocol::{build, status::Usage};

const PARTIAL: &str = "partial_answer";

#[derive(Default)]
pub struct Said {
    message: String,
    /// The latest message is a part of the answer, which a later one goes on from.
    is_partial: bool,
    /// The parts of the answer before the latest message.
    earlier_parts: String,
    /// A turn in Plan mode may have this, and no message.
    plan: Option<String>,
}

impl Said {
    /// Whether [`Self::add`] would take this item.
    pub fn is_part(item: &Object) -> bool {
        ["agentMessage", "AgentMessage"].contains(&&*item.kind()) || Self::is_plan(item)
    }

    pub fn is_plan(item: &Object) -> bool {
        ["plan", "Plan"].contains(&&*item.kind())
    }

    /// Returns an item's text, if it is one that the model said.
    pub fn add(&mut self, item: &Object) -> Option<&str> {
        let text = || {
            item.get("text").string().unwrap_or_else(|| {
                item.get("content")
                    .objects()
                    .iter()
                    .map(|object| object.get("text").words())
                    .collect()
            })
        };
        if Self::is_plan(item) {
            return Some(self.plan.insert(text()));
        }
        if !Self::is_part(item) {
            return None;
        }
        if std::mem::replace(&mut self.is_partial, item.get("phase").is(PARTIAL)) {
            self.earlier_parts += &format!("{}\n\n", self.message);
        }
        self.message = text();
        Some(&self.message)
    }

    pub fn has_plan(&self) -> bool {
        self.plan.is_some()
    }

    pub fn answer(&self) -> String {
        self.plan.clone().unwrap_or_else(|| format!("{}{}", self.earlier_parts, self.message))
    }

    /// Ends the turn.
    pub fn conclude(&mut self, end: ReplyEnd, author: &Author) -> Observation {
        let said = std::mem::take(self);
        match end {
            ReplyEnd::Complete => reply(&said.answer(), end, author),
            _ => Observation::Ended(end),
        }
    }
}

/// Its tokens are told of apart.
pub fn reply(text: &str, end: ReplyEnd, author: &Author) -> Observation {
    Observation::Reply(Reply {
        author: author.clone(),
        end,
        text: text.to_owned(),
        usage: Usage::default(),
    })
}

/// How a message ends, until its turn does.
pub fn end_of_message(item: &Object) -> ReplyEnd {
    match item.get("phase").string() {
        Some(phase) if phase == "commentary" || phase == PARTIAL => ReplyEnd::Other(phase),
        _ => ReplyEnd::Complete,
    }
}

/// Some if this event of the saved session ends its turn.
pub fn ending(event: &Object) -> Option<ReplyEnd> {
    match &*event.kind() {
        "task_complete" => Some(errors::end(event.get("error")).unwrap_or(ReplyEnd::Complete)),
        "turn_aborted" => Some(ReplyEnd::Other("aborted".to_owned())),
        _ => None,
    }
}

/// One request's tokens. Codex counts those of the cache as input too, and gives no cost.
pub fn spent(usage: Field) -> Observation {
    let usage = usage.object();
    let count = |wanted: &str| {
        let found =
            usage.iter().find(|(name, _)| name.replace('_', "").eq_ignore_ascii_case(wanted));
        found.map_or(0, |(_, it)| it.count())
    };
    let (read, written) = (count("cachedInputTokens"), count("cacheWriteInputTokens"));
    Observation::Spent(build!(Usage {
        turns: 1,
        input_tokens: count("inputTokens").saturating_sub(read).saturating_sub(written),
        output_tokens: count("outputTokens"),
        cache_read_tokens: read,
        cache_write_tokens: written,
        total_tokens: count("totalTokens"),
    }))
}
