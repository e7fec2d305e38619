//! The requests that a worker waits for, as the daemon is told of them.

use super::control::Control;
use cwctl_agents::Request;
use cwctl_protocol::{build, limits, question::Question, text::excerpt};
use jiff::Timestamp;
use std::collections::BTreeMap;

/// A worker that asks more at once is refused.
const MOST_OPEN: usize = 16;
const MOST_CHOICES: usize = 50;

#[derive(Default)]
pub struct Questions {
    /// How many the run has asked.
    asked: u64,
    open: BTreeMap<u64, Request>,
}

/// The text of a question, within its limit.
pub fn bounded(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(limits::QUESTION_BYTES)];
    match text.len() - kept.len() {
        0 => kept.trim().to_owned(),
        more => format!("{kept}\n… and {more} more bytes, which `cwctl logs` shows"),
    }
}

impl Questions {
    pub fn hold_worker_up(&self) -> bool {
        self.open.values().any(|request| !request.is_async)
    }

    pub fn is_full(&self) -> bool {
        self.open.len() >= MOST_OPEN
    }

    pub fn open(&mut self, request: Request, control: &Control) {
        self.asked += 1;
        let choices = request.choices.iter().take(MOST_CHOICES);
        let question = build!(Question {
            id: self.asked,
            kind: request.kind,
            text: bounded(&request.text),
            choices: choices
                .map(|choice| if choice.len() > 500 {
                    excerpt(choice, 500)
                } else {
                    choice.clone()
                })
                .collect(),
            needs_choice: request.needs_choice,
            is_async: request.is_async,
            time: Timestamp::now(),
        });
        self.open.insert(self.asked, request);
        control.observe(|seen| seen.questions.push(question));
    }

    /// Takes out the requests that are over, and returns them.
    pub fn close(
        &mut self,
        control: &Control,
        is_over: impl Fn(u64, &Request) -> bool,
    ) -> Vec<Request> {
        let closed = Vec::from_iter(self.open.extract_if(.., |id, request| is_over(*id, request)));
        if !closed.is_empty() {
            control.observe(|seen| {
                seen.questions.retain(|question| self.open.contains_key(&question.id))
            });
        }
        closed.into_iter().map(|(_, request)| request).collect()
    }
}
