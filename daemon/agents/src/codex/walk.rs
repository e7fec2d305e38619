//! Goes through a thread's events once, and finds its turns, proposals and last replies. Codex keeps
//! no record of a plan being turned down.
//!
//! To decode a turn's text costs more than all else, so that is put off, and never done for most turns.

use super::{
    history::event,
    turn::{self, Said},
};
use crate::{
    Fate, LastReply, Planning, Proposal, ReplyEnd,
    json::{Field, Object},
    session::{self, Span},
};
use cwctl_protocol::{build, session::Turn};
use std::mem::take;

/// So many ended turns are held undecoded, at most.
const UNREAD_TURNS: usize = 32;

/// The turns whose text must be read, besides those that make up the planning.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    None,
    Turn(&'a str),
    /// All are read, and those whose text passes are marked.
    Matching(&'a dyn Fn(&str) -> bool),
}

pub struct Found {
    /// Only one that was read has its preview, or is marked as complete.
    pub turn: Turn,
    /// None if it is under way, or Codex died in it.
    pub end: Option<ReplyEnd>,
    pub line: u32,
    pub is_match: bool,
}

/// A turn's own part of the thread, as JSON.
#[derive(Default)]
struct Unread {
    /// Its place among those that were found.
    place: usize,
    prompt: String,
    said: Vec<String>,
    has_plan: bool,
    prompts_since_proposal: usize,
    is_report: bool,
}

pub struct Walk<'a> {
    wanted: Wanted<'a>,
    found: Vec<Found>,
    planning: Planning,
    open: Unread,
    ended: Vec<Unread>,
    /// The user's last words that have had no answer, as JSON.
    prompt: String,
    prompts_since_proposal: usize,
}

impl<'a> Walk<'a> {
    pub fn new(wanted: Wanted<'a>) -> Self {
        let (found, planning, open, ended, prompt) = Default::default();
        Self { wanted, found, planning, open, ended, prompt, prompts_since_proposal: 0 }
    }

    pub fn visit(&mut self, span: Span, line: &Object) {
        let Some(event) = event(line) else { return };
        let (id, timestamp) = (event.get("turn_id").words(), || line.get("timestamp").time());
        if event.kind() == "task_started" {
            let preview = "[not ended]".to_owned();
            let turn = build!(Turn { id: id.clone(), timestamp: timestamp(), preview });
            self.open = Unread { place: self.found.len(), ..Unread::default() };
            self.found.push(Found { turn, end: None, line: span.line, is_match: self.matches("") });
            self.prompts_since_proposal += 1;
        }
        let item = event.object("item");
        self.note_item(&item);
        let Some(found) =
            self.found.last_mut().filter(|last| last.turn.id == id && last.end.is_none())
        else {
            return;
        };
        if Said::is_part(&item) {
            self.open.said.extend(event.get("item").json().map(str::to_owned));
            self.open.has_plan |= Said::is_plan(&item);
        }
        let Some(end) = turn::ending(&event) else { return };
        let mut ended = take(&mut self.open);
        ended.prompts_since_proposal = self.prompts_since_proposal;
        if end == ReplyEnd::Complete && !ended.said.is_empty() && !ended.has_plan {
            ended.prompt = take(&mut self.prompt);
        }
        (found.turn.timestamp, found.end, found.line) = (timestamp(), Some(end), span.line);
        let is_wanted = match self.wanted {
            Wanted::None => false,
            Wanted::Turn(wanted) => wanted == id,
            Wanted::Matching(_) => true,
        };
        let is_due = is_wanted || ended.has_plan || self.ended.len() == UNREAD_TURNS;
        self.ended.push(ended);
        if is_due {
            self.read_last_turns();
        }
    }

    fn note_item(&mut self, item: &Object) {
        if item.kind() == "UserMessage" {
            item.get("content").json().unwrap_or_default().clone_into(&mut self.prompt);
            if !self.planning.proposals.is_empty() {
                self.planning.note_words(&item.get("content").prose());
            }
        }
        if item.kind() == "FileChange" && item.get("status").is("completed") {
            for (file, _) in item.get("changes").object().iter() {
                self.open.is_report |= self.planning.note_edit(file);
            }
        }
    }

    fn matches(&self, text: &str) -> bool {
        matches!(self.wanted, Wanted::Matching(passes) if passes(text))
    }

    /// Reads back from the latest turn until two are complete, since the planning holds no more replies.
    fn read_last_turns(&mut self) {
        let ended = take(&mut self.ended).into_iter().rev();
        let complete = ended.filter_map(|ended| Some((self.read(&ended)?, ended)));
        for (text, ended) in Vec::from_iter(complete.take(2)).into_iter().rev() {
            let Unread { place, prompt, prompts_since_proposal, is_report, .. } = ended;
            let turn = self.found[place].turn.clone();
            if turn.proposal {
                let (is_edited, fate, said_after) = (false, Fate::Open, Vec::new());
                self.planning.add_proposal(Proposal { turn, text, is_edited, fate, said_after });
                self.prompts_since_proposal = 0;
            } else {
                let prompt = Field::of(&prompt).prose();
                let reply = LastReply { turn, text, prompt, prompts_since_proposal, is_report };
                self.planning.add_reply(reply);
            }
        }
    }

    /// Fills in what was found of the turn. Returns its answer, if it is complete.
    fn read(&mut self, ended: &Unread) -> Option<String> {
        let mut said = Said::default();
        for item in &ended.said {
            said.add(&Field::of(item).object());
        }
        let text = said.answer();
        self.found[ended.place].is_match = self.matches(&text);
        let Found { turn, end, .. } = &mut self.found[ended.place];
        turn.complete = *end == Some(ReplyEnd::Complete) && !text.trim().is_empty();
        turn.preview = session::preview(&text, end.as_ref()?, &[]);
        turn.proposal = turn.complete && said.has_plan();
        turn.complete.then_some(text)
    }

    pub fn has_ended(&self, turn: &str) -> bool {
        self.found.last().is_some_and(|last| last.turn.id == turn && last.end.is_some())
    }

    /// The last turn is always read.
    pub fn finish(mut self) -> (Vec<Found>, Planning) {
        self.read_last_turns();
        (self.found, self.planning)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    /// `turns` has a letter for each: a reply, a plan, a blank reply or an aborted one.
    fn planning(turns: &str, wanted: Wanted) -> String {
        let mut walk = Walk::new(wanted);
        for (number, kind) in turns.chars().enumerate() {
            let said = if kind == 'p' { "Plan" } else { "AgentMessage" };
            let text = if kind == 'b' { " ".to_owned() } else { format!("said {number}") };
            for mut event in [
                json!({"type": "task_started"}),
                json!({"item": {"type": "UserMessage", "content": [{"text": format!("asked {number}")}]}}),
                json!({"item": {"type": said, "text": text}}),
                json!({"type": if kind == 'a' { "turn_aborted" } else { "task_complete" }}),
            ] {
                event["turn_id"] = number.to_string().into();
                let line = json!({"type": "event_msg", "payload": event}).to_string();
                walk.visit(Span::default(), &Object::parse(&line).unwrap());
            }
        }
        let (_, Planning { proposals, reply, previous }) = walk.finish();
        let proposals = proposals.iter().map(|it| format!("{} + {}", it.text, it.said_after.len()));
        let replies = previous.iter().chain(&reply);
        let replies = replies.map(|it| {
            format!("{}: {} + {}", it.prompt, it.turn.preview, it.prompts_since_proposal)
        });
        Vec::from_iter(proposals.chain(replies)).join(", ")
    }

    #[test]
    fn the_planning_is_the_same_however_few_turns_are_decoded() {
        let many = |kind: &str| kind.repeat(70);
        for (turns, expected) in [
            (many("r"), "asked 68: said 68 + 69, asked 69: said 69 + 70"),
            (
                format!("r{}r{}", many("b"), many("a")),
                "asked 0: said 0 + 1, asked 71: said 71 + 72",
            ),
            (format!("{}prb", many("r")), "said 70 + 2, asked 71: said 71 + 1"),
        ] {
            for wanted in [Wanted::None, Wanted::Turn("40"), Wanted::Matching(&|_| true)] {
                assert_eq!(planning(&turns, wanted), expected, "{turns}");
            }
        }
    }
}
