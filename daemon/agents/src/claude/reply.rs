//! A reply, which comes as one entry for each of its blocks.

use super::errors::ErrorCodes;
use crate::{
    Author, Observation, Reply, ReplyEnd,
    json::{Field, Object},
};
use cwctl_protocol::{build, status::Usage};

/// The model of a message that Claude Code made up itself.
const SYNTHETIC: &str = "<synthetic>";

/// The field that holds most of an entry.
pub const BULK: &[&str] = &["message"];

/// The tool by which plan mode proposes its plan.
pub const PROPOSE: &str = "ExitPlanMode";

#[derive(Default)]
pub struct Blocks {
    pub id: String,
    /// Empty if Claude Code made it up.
    pub served: String,
    pub texts: Vec<String>,
    pub tools: Vec<String>,
    /// The text in its proposal, and the file that Claude Code took that from.
    pub plan: Option<String>,
    pub plan_file: Option<String>,
    pub stop_reason: Option<String>,
    /// An error that stands in for a reply.
    error: Option<ErrorCodes>,
    usage: Usage,
}

impl Blocks {
    /// Takes in an entry, or the event that has its message.
    pub fn add(&mut self, entry: &Object) {
        let message = entry.object("message");
        self.id = message.get("id").words();
        self.served =
            message.get("model").string().filter(|name| name != SYNTHETIC).unwrap_or_default();
        for block in message.get("content").objects() {
            match &*block.kind() {
                "text" => self.texts.push(block.get("text").words()),
                "tool_use" => self.tools.push(block.get("name").words()),
                _ => {}
            }
            if block.get("name").is(PROPOSE) {
                let input = block.get("input").object();
                self.plan = input.get("plan").string().filter(|plan| !plan.trim().is_empty());
                self.plan_file = input.get("planFilePath").string();
            }
        }
        if entry.has("error") || entry.get("isApiErrorMessage").is_true() {
            self.error = Some(ErrorCodes::of(entry));
        }
        self.update(message.get("stop_reason"), message.get("usage"));
    }

    /// Counts only grow, and a later one may leave out what has not changed.
    pub fn update(&mut self, stop_reason: Field, usage: Field) {
        self.stop_reason = stop_reason.string().or(self.stop_reason.take());
        let (said, own) = (usage.object(), &mut self.usage);
        for (count, name) in [
            (&mut own.input_tokens, "input_tokens"),
            (&mut own.output_tokens, "output_tokens"),
            (&mut own.cache_read_tokens, "cache_read_input_tokens"),
            (&mut own.cache_write_tokens, "cache_creation_input_tokens"),
        ] {
            *count = said.get(name).count().max(*count);
        }
    }

    pub fn text(&self) -> String {
        self.texts.join("\n")
    }

    pub fn end(&self) -> ReplyEnd {
        match (&self.error, self.stop_reason.as_deref()) {
            (Some(codes), _) => codes.end(self.text()),
            (None, Some("max_tokens")) => ReplyEnd::OutputLimit,
            _ if self.served.is_empty() => ReplyEnd::Other("not from the model".to_owned()),
            _ if !self.tools.is_empty() => ReplyEnd::Other(ReplyEnd::TOOL_USE.to_owned()),
            (_, Some("end_turn" | "stop_sequence")) => ReplyEnd::Complete,
            (_, other) => ReplyEnd::Other(other.unwrap_or(ReplyEnd::UNRECORDED).to_owned()),
        }
    }

    pub fn is_answer(&self) -> bool {
        self.end() == ReplyEnd::Complete && !self.text().trim().is_empty()
    }

    pub fn is_proposal(&self) -> bool {
        self.end() == ReplyEnd::Other(ReplyEnd::TOOL_USE.to_owned())
            && self.tools.iter().any(|tool| tool == PROPOSE)
    }

    /// `asked` is who was to write it.
    pub fn observation(&self, asked: &Author) -> Option<Observation> {
        if self.error.is_some() || self.served.is_empty() {
            return self.error.as_ref().map(|_| Observation::Ended(self.end()));
        }
        let mut usage = self.usage.clone();
        let counts = [
            usage.input_tokens,
            usage.output_tokens,
            usage.cache_read_tokens,
            usage.cache_write_tokens,
        ];
        (usage.turns, usage.total_tokens) = (1, counts.into_iter().fold(0, u64::saturating_add));
        let author = asked.clone().served_by(&self.served);
        Some(Observation::Reply(Reply { author, end: self.end(), text: self.text(), usage }))
    }
}

/// Claude Code gives only the sum so far.
#[derive(Default)]
pub struct Cost(f64);

impl Cost {
    pub fn rise_to(&mut self, sum: Field) -> Option<Observation> {
        let sum = sum.parse().filter(|&total: &f64| total > self.0)?;
        Some(Observation::Spent(build!(Usage {
            cost_usd: sum - std::mem::replace(&mut self.0, sum)
        })))
    }
}

/// The results of tools that a user's entry holds.
fn blocks_of_kind<'a>(entry: &Object<'a>, kind: &str) -> Vec<Object<'a>> {
    if !entry.get("message").mentions(kind) {
        return Vec::new();
    }
    let mut blocks = entry.object("message").get("content").objects();
    blocks.retain(|block| block.kind() == kind);
    blocks
}

pub fn results<'a>(entry: &Object<'a>) -> Vec<Object<'a>> {
    blocks_of_kind(entry, "tool_result")
}

pub fn calls<'a>(entry: &Object<'a>) -> Vec<Object<'a>> {
    blocks_of_kind(entry, "tool_use")
}

/// Whether this entry of the user's is Claude Code's note that they broke the turn off.
pub fn is_interruption(entry: &Object) -> bool {
    const NOTE: &str = "[Request interrupted";
    let message = entry.get("message");
    message.mentions(NOTE) && message.get("content").prose().starts_with(NOTE)
}

/// Else it is a subagent's, or no entry at all.
pub fn is_in_conversation(line: &Object) -> bool {
    line.has("uuid") && !line.get("isSidechain").is_true()
}
