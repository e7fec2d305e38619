//! Finds the proposals of plan mode.
//!
//! The model writes its plan to a file, and calls `ExitPlanMode`. Claude Code adds the file's text to
//! that call, and asks the user. The user's answer is the call's result.

use super::{
    index::{Index, Node},
    reply::{self, Blocks, PROPOSE},
    session::read_turn,
};
use crate::{Fate, LastReply, Planning, Proposal, json::Object};
use cwctl_system::input;
use std::{fs::File, io, path::Path};

/// How the result of a call begins that the user would not allow.
const REJECTED: &str = "The user doesn't want to proceed";

struct Walk<'a> {
    file: &'a File,
    index: &'a Index,
    planning: Planning,
    /// The user never saw the last proposal, so the next one replaces it.
    is_last_unseen: bool,
    is_in_plan_mode: bool,
    prompts_since_proposal: usize,
    /// The agent has changed the project's files since the last prompt.
    has_worked: bool,
    /// The node that last wrote the plan file since the last prompt.
    wrote_plan: Option<usize>,
    /// The node of the user's answer to the last proposal.
    users_answer: Option<usize>,
    /// The node of the last prompt.
    prompt: Option<usize>,
    /// The replies since the last proposal that may be answers. Only the last ones are read.
    answers: Vec<Answer>,
}

struct Answer {
    reply: usize,
    prompt: Option<usize>,
    prompts_since_proposal: usize,
    is_report: bool,
}

/// `history` is one branch, as [`Index::history`] gives it.
pub fn of(file: &File, index: &Index, history: &[usize]) -> io::Result<Planning> {
    let mut walk = Walk {
        file,
        index,
        planning: Planning::default(),
        is_last_unseen: false,
        is_in_plan_mode: false,
        prompts_since_proposal: 0,
        has_worked: false,
        wrote_plan: None,
        users_answer: None,
        prompt: None,
        answers: Vec::new(),
    };
    history.iter().try_for_each(|&node| walk.visit(node))?;
    let mut last_two = Vec::new();
    while last_two.len() < 2
        && let Some(Answer { reply, prompt, prompts_since_proposal, is_report }) =
            walk.answers.pop()
    {
        let (turn, blocks) = read_turn(file, index, reply)?;
        if turn.complete {
            let prompt = prompt.map(|node| walk.words_of(node)).transpose()?.unwrap_or_default();
            last_two.push(LastReply {
                turn,
                text: blocks.text(),
                prompt,
                prompts_since_proposal,
                is_report,
            });
        }
    }
    last_two.into_iter().rev().for_each(|reply| walk.planning.add_reply(reply));
    Ok(walk.planning)
}

impl Walk<'_> {
    /// What the user typed in this entry, as a prompt or beside their answer to a call.
    fn words_of(&self, node: usize) -> io::Result<String> {
        let line = self.index.nodes[node].span.read(self.file)?;
        Ok(Object::parse(&line).unwrap_or_default().get("message").get("content").prose())
    }

    fn visit(&mut self, at: usize) -> io::Result<()> {
        let Node { is_prompt, edited, reply, plan_mode, .. } = &self.index.nodes[at];
        self.is_in_plan_mode = plan_mode.unwrap_or(self.is_in_plan_mode);
        if *is_prompt {
            self.prompts_since_proposal += 1;
            self.has_worked = false;
            self.wrote_plan = None;
            self.prompt = Some(at);
        }
        if self.planning.proposals.last().is_some_and(|last| last.fate != Fate::CarriedOut)
            && (*is_prompt || self.users_answer == Some(at))
        {
            let words = self.words_of(at)?;
            self.planning.note_words(&words);
        }
        if let Some(path) = edited.as_ref().filter(|_| !self.index.has_failed(at)) {
            match self.index.plan_files.iter().any(|(_, plan)| plan == path) {
                true => self.wrote_plan = Some(at),
                false => self.has_worked |= self.planning.note_edit(path),
            }
        }
        let Some(reply) = reply.filter(|&reply| self.index.replies[reply].last() == Some(&at))
        else {
            return Ok(());
        };
        let has = |what: fn(&Node) -> bool| {
            self.index.replies[reply].iter().any(|&node| what(&self.index.nodes[node]))
        };
        if has(|node| node.has_call) && !has(|node| node.proposes) {
            return Ok(());
        }
        // Without a user to ask, as under `--print`, there is no such tool, and the turn just ends.
        let ends_planning = self.wrote_plan.is_some() && self.is_in_plan_mode && !self.has_worked;
        let may_propose = ends_planning || has(|node| node.proposes);
        let read = may_propose.then(|| read_turn(self.file, self.index, reply)).transpose()?;
        if let Some((turn, blocks)) =
            read.filter(|(turn, _)| turn.complete && (turn.proposal || ends_planning))
        {
            let (fate, approved) = self.read_users_answer(reply)?;
            let (text, is_edited) = self.plan_text(at, &blocks, approved)?;
            if text.trim().is_empty() {
                return Ok(());
            }
            if std::mem::replace(&mut self.is_last_unseen, fate.is_none()) {
                self.planning.proposals.pop_if(|last| last.fate == Fate::Open);
            }
            let fate = fate.unwrap_or(Fate::Open);
            self.planning.add_proposal(Proposal {
                turn,
                text,
                is_edited,
                fate,
                said_after: Vec::new(),
            });
            self.users_answer = self.result_of_proposal(reply);
            self.prompts_since_proposal = 0;
            self.wrote_plan = None;
            self.answers.clear();
        } else {
            self.answers.push(Answer {
                reply,
                prompt: self.prompt,
                prompts_since_proposal: self.prompts_since_proposal,
                is_report: self.has_worked,
            });
        }
        Ok(())
    }

    fn result_of_proposal(&self, reply: usize) -> Option<usize> {
        let call = self.index.replies[reply].iter().find(|&&it| self.index.nodes[it].proposes);
        call.and_then(|&call| self.index.nodes[call].result)
    }

    /// None if the user has given none. Also returns the plan as it was approved.
    fn read_users_answer(&self, reply: usize) -> io::Result<(Option<Fate>, Option<String>)> {
        let Some(result) = self.result_of_proposal(reply) else {
            return Ok((None, None));
        };
        let line = self.index.nodes[result].span.read(self.file)?;
        let entry = Object::parse(&line).unwrap_or_default();
        let result = reply::results(&entry).pop().unwrap_or_default();
        let said = result.get("content").prose();
        let has_words = entry.has("userFeedback") || said.contains("the user said:");
        let is_users = entry.get("toolDenialKind").is("user-rejected")
            || entry.get("permissionDecision").get("source").words().starts_with("user");
        let fate = match result.get("is_error").is_true() {
            false => Some(Fate::Open),
            true if said.starts_with(REJECTED) && !has_words => Some(Fate::Dismissed),
            true if said.starts_with(REJECTED) || is_users => Some(Fate::TurnedDown),
            true => None,
        };
        Ok((fate, entry.get("toolUseResult").get("plan").string()))
    }

    /// Also returns whether the user has edited it. One file serves all of a conversation's plans,
    /// so it holds this one only if the model has not come back to it.
    fn plan_text(
        &self,
        at: usize,
        blocks: &Blocks,
        approved: Option<String>,
    ) -> io::Result<(String, bool)> {
        let path = self.index.plan_files.iter().rfind(|(node, _)| *node < at).map(|(_, it)| it);
        // The model can write the call's input itself, so only a plan's usual place is believed.
        let is_a_plan = |file: &&String| file.ends_with(".md") && file.contains("/plans/");
        let path = blocks.plan_file.as_ref().filter(is_a_plan).or(path);
        let is_replaced = self.index.nodes[at + 1..]
            .iter()
            .any(|node| node.proposes || node.edited.is_some() && node.edited.as_ref() == path);
        let is_in_file = blocks.plan.is_none() || blocks.plan_file.is_some();
        let saved = path.filter(|_| is_in_file && !is_replaced);
        let saved = saved.and_then(|path| input::read_text("the plan", Path::new(path)).ok());
        let saved = saved.filter(|text| !text.trim().is_empty());
        let recorded = match approved.or(blocks.plan.clone()) {
            Some(text) => Some(text),
            None => self.written_plan()?,
        };
        let is_edited = saved
            .as_ref()
            .zip(blocks.plan.as_ref())
            .is_some_and(|(is, was)| is.trim() != was.trim());
        Ok((saved.or(recorded).unwrap_or_else(|| blocks.text()), is_edited))
    }

    fn written_plan(&self) -> io::Result<Option<String>> {
        let Some(node) = self.wrote_plan else { return Ok(None) };
        let line = self.index.nodes[node].span.read(self.file)?;
        let calls = reply::calls(&Object::parse(&line).unwrap_or_default());
        let edit = calls.iter().find(|call| !call.get("name").is(PROPOSE));
        Ok(edit.and_then(|call| call.get("input").get("content").string()))
    }
}
