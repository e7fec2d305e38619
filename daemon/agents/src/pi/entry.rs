//! The few fields of Pi's entries and messages that matter here. The rest is skipped unread.

use crate::{Author, Observation, ProviderError, Reply, ReplyEnd, json::Field};
use cwctl_protocol::{build, status::Usage};
use serde::Deserialize;

/// One line of a session file.
#[derive(Default, Deserialize)]
#[serde(
    rename_all = "camelCase",
    default,
    bound(deserialize = "'de: 'a, M: Deserialize<'de> + Default")
)]
pub struct Entry<'a, M = Field<'a>> {
    #[serde(rename = "type")]
    pub kind: Field<'a>,
    pub id: Field<'a>,
    pub parent_id: Field<'a>,
    pub timestamp: Field<'a>,
    pub version: Field<'a>,
    pub cwd: Field<'a>,
    pub target_id: Field<'a>,
    pub thinking_level: Field<'a>,
    pub usage: Field<'a>,
    message: M,
}

/// What places an entry in its tree and its turn. An entry of the usual shape is read so in one pass.
pub type Outline<'a> = Entry<'a, Option<Message<'a, Vec<Block<'a>>>>>;

impl<'a> Outline<'a> {
    pub fn read(line: &'a str) -> serde_json::Result<Self> {
        if line.starts_with('{')
            && let Ok(outline) = serde_json::from_str(line)
        {
            return Ok(outline);
        }
        Entry::parse(line).map(|entry| entry.outline())
    }
}

impl<'a> Entry<'a> {
    pub fn parse(line: &'a str) -> serde_json::Result<Self> {
        if !line.starts_with('{') {
            return Err(serde::de::Error::custom("expected a JSON object"));
        }
        serde_json::from_str(line)
    }

    pub fn outline(&self) -> Outline<'a> {
        let message = self.message().map(|message| Message {
            role: message.role,
            stop_reason: message.stop_reason,
            content: message.blocks(),
            ..Message::default()
        });
        let Self { kind, id, parent_id, .. } = *self;
        Outline { kind, id, parent_id, message, ..Outline::default() }
    }

    pub fn message(&self) -> Option<Message<'a>> {
        self.kind.is("message").then(|| self.message.parse())?
    }
}

#[derive(Default, Deserialize)]
#[serde(
    rename_all = "camelCase",
    default,
    bound(deserialize = "'de: 'a, C: Deserialize<'de> + Default")
)]
pub struct Message<'a, C = Field<'a>> {
    pub role: Field<'a>,
    pub stop_reason: Field<'a>,
    pub is_error: Field<'a>,
    pub tool_call_id: Field<'a>,
    content: C,
    provider: Field<'a>,
    model: Field<'a>,
    response_model: Field<'a>,
    thinking_level: Field<'a>,
    error_message: Field<'a>,
    usage: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Block<'a> {
    #[serde(rename = "type")]
    pub kind: Field<'a>,
    pub id: Field<'a>,
    pub text: Field<'a>,
    pub name: Field<'a>,
    pub arguments: Field<'a>,
}

impl Block<'_> {
    pub fn is_tool_call(&self) -> bool {
        self.kind.is("toolCall")
    }

    pub fn has_text(&self) -> bool {
        // A text is not copied just to learn that it is not blank.
        let opens_with_word = |json: &str| {
            json.len() > 4096
                || json
                    .strip_prefix('"')
                    .is_some_and(|text| text.starts_with(char::is_alphanumeric))
        };
        self.kind.is("text")
            && (self.text.json().is_some_and(opens_with_word)
                || self.text.text().is_some_and(|text| !text.trim().is_empty()))
    }
}

impl<'a> Message<'a> {
    pub fn is_reply(&self) -> bool {
        self.role.is("assistant")
    }

    pub fn blocks(&self) -> Vec<Block<'a>> {
        match self.content.json() {
            Some(json) if json.starts_with('"') => {
                let kind = serde_json::from_str(r#""text""#).unwrap_or_default();
                vec![Block { kind, text: self.content, ..Block::default() }]
            }
            _ => self.content.parse().unwrap_or_default(),
        }
    }

    pub fn text(&self) -> String {
        let blocks = self.blocks();
        let texts = blocks.iter().filter(|block| block.kind.is("text"));
        texts.filter_map(|block| block.text.text()).collect::<Vec<_>>().join("\n")
    }

    pub fn end(&self) -> ReplyEnd {
        match self.stop_reason.text().as_deref() {
            Some("stop") if self.blocks().iter().any(Block::is_tool_call) => {
                ReplyEnd::Other(ReplyEnd::TOOL_USE.to_owned())
            }
            Some("stop") => ReplyEnd::Complete,
            Some("length") => ReplyEnd::OutputLimit,
            Some("error") => ReplyEnd::Error(ProviderError::from_words(self.error_message.words())),
            other => ReplyEnd::Other(other.unwrap_or("none").to_owned()),
        }
    }

    pub fn author(&self) -> Author {
        Author {
            provider: Some(self.provider.words()),
            model: self.model.string().unwrap_or_default(),
            thinking: self.thinking_level.string(),
            thinking_is_inferred: false,
            response_model: self.response_model.string(),
        }
    }

    /// A reply, or what a tool spent on a model of its own.
    pub fn observation(&self) -> Option<Observation> {
        if !self.is_reply() {
            return usage(self.usage).map(Observation::Spent);
        }
        let mut usage = usage(self.usage).unwrap_or_default();
        // Pi also records a request that was stopped before anything came back.
        usage.turns = u64::from(usage.total_tokens > 0 || !self.stop_reason.is("aborted"));
        let reply = Reply { author: self.author(), end: self.end(), text: self.text(), usage };
        Some(Observation::Reply(reply))
    }
}

pub fn usage(field: Field) -> Option<Usage> {
    let said: serde_json::Value = field.parse()?;
    let tokens = |name: &str| said[name].as_f64().unwrap_or_default() as u64;
    Some(build!(Usage {
        input_tokens: tokens("input"),
        output_tokens: tokens("output"),
        cache_read_tokens: tokens("cacheRead"),
        cache_write_tokens: tokens("cacheWrite"),
        total_tokens: tokens("totalTokens"),
        cost_usd: said["cost"]["total"].as_f64().unwrap_or_default(),
    }))
}

/// What an entry means for the turn that it is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Prompt,
    /// A reply that ended well, with text and no tool call.
    Answer,
    Calls(u16),
    ToolResult,
    /// A reply that is empty, failed, aborted or cut short.
    BrokenReply,
    Other,
}

impl Part {
    pub fn of(entry: &Outline) -> Self {
        let Some(message) = entry.message.as_ref().filter(|_| entry.kind.is("message")) else {
            let is_prompt = entry.kind.is("custom_message") || entry.kind.is("branch_summary");
            return if is_prompt { Self::Prompt } else { Self::Other };
        };
        match message.role.text().as_deref() {
            Some("assistant") => Self::of_reply(message),
            Some("toolResult") => Self::ToolResult,
            Some("user" | "custom") => Self::Prompt,
            _ => Self::Other,
        }
    }

    fn of_reply(message: &Message<Vec<Block>>) -> Self {
        let blocks = &message.content;
        let calls = blocks.iter().filter(|block| block.is_tool_call()).count();
        match message.stop_reason.text().as_deref() {
            Some("stop" | "toolUse") if calls > 0 => {
                Self::Calls(calls.try_into().unwrap_or(u16::MAX))
            }
            Some("stop") if blocks.iter().any(Block::has_text) => Self::Answer,
            _ => Self::BrokenReply,
        }
    }

    pub fn is_reply(self) -> bool {
        matches!(self, Self::Answer | Self::Calls(_) | Self::BrokenReply)
    }

    /// The unanswered tool calls of this turn, given those before this entry. Pi closes the calls
    /// of earlier turns itself, and drops those of broken replies, when it replays a history.
    pub fn open_calls(self, before: u16) -> u16 {
        match self {
            Self::Prompt => 0,
            Self::Calls(calls) => before.saturating_add(calls),
            Self::ToolResult => before.saturating_sub(1),
            _ => before,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_of_any_shape_is_read_as_it_would_be_field_by_field() {
        let reply =
            |content| format!(r#"{{"role":"assistant","stopReason":"stop","content":{content}}}"#);
        for (kind, message, part) in [
            ("message", reply(r#"[{"type":"text","text":"Half \ud83d"}]"#), Part::Answer),
            ("message", reply(r#""Plain \ud83d""#), Part::Answer),
            ("message", reply(r#"[{"type":"toolCall"},{"type":"toolCall"}]"#), Part::Calls(2)),
            ("message", reply("[7]"), Part::BrokenReply),
            ("message", reply("null"), Part::BrokenReply),
            ("message", r#"{"role":"user","role":"user"}"#.to_owned(), Part::Other),
            ("message", "7".to_owned(), Part::Other),
            ("custom", reply(r#"[{"type":"text","text":"Not a turn"}]"#), Part::Other),
        ] {
            let line = format!(r#"{{"message":{message},"type":"{kind}","id":"a"}}"#);
            for outline in [Outline::read(&line).unwrap(), Entry::parse(&line).unwrap().outline()] {
                assert_eq!((Part::of(&outline), &*outline.id.words()), (part, "a"), "{line}");
            }
        }
    }
}
