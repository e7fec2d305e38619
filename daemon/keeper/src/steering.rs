//! The conversation with a worker that is driven over its stdin.

use super::{
    Keeper,
    inlet::Inlet,
    mailbox::{Mailbox, StoredMessage},
    questions::Questions,
};
use cwctl_agents::{
    ASSIGNMENT, Dialogue, Receipt, Request, Response, Signal, Utterance, frame_message, json_lines,
    message_id,
};
use std::cell::RefCell;

/// What outlasts one start of the worker.
#[derive(Default)]
pub struct Correspondence {
    pub mailbox: Mailbox,
    pub questions: Questions,
}

pub struct Steering<'a> {
    keeper: &'a Keeper,
    dialogue: &'a RefCell<Box<dyn Dialogue>>,
    inlet: Inlet,
    mailbox: &'a mut Mailbox,
    questions: &'a mut Questions,
    may_ask: bool,
    /// Held back until the model and the level are seen to be right.
    assignment: Option<String>,
    /// Prompts of which the agent has not said yet what it will do with them.
    unanswered: usize,
    is_working: bool,
    has_begun: bool,
    /// Why the agent would not take the assignment.
    pub rejection: Option<String>,
}

impl<'a> Steering<'a> {
    pub fn open(
        keeper: &'a Keeper,
        dialogue: &'a RefCell<Box<dyn Dialogue>>,
        inlet: Inlet,
        assignment: String,
        Correspondence { mailbox, questions }: &'a mut Correspondence,
        may_ask: bool,
    ) -> Self {
        mailbox.return_unread();
        let this = Self {
            keeper,
            dialogue,
            inlet,
            mailbox,
            questions,
            may_ask,
            assignment: Some(assignment),
            unanswered: 0,
            is_working: false,
            has_begun: false,
            rejection: None,
        };
        this.say(Utterance::AskSettings);
        this
    }

    pub fn say(&self, utterance: Utterance) -> bool {
        self.write(&self.dialogue.borrow_mut().say(utterance))
    }

    pub fn write(&self, lines: &[serde_json::Value]) -> bool {
        lines.is_empty() || self.inlet.write(json_lines(lines), None)
    }

    fn respond(&self, request: &Request, response: &Response) {
        self.say(Utterance::Respond(request, response));
    }

    fn prompt(&mut self, id: u64, text: &str) -> bool {
        let is_sent = self.say(Utterance::Prompt { id, text });
        self.unanswered += usize::from(is_sent);
        is_sent
    }

    pub fn begin(&mut self) {
        if let Some(assignment) = self.assignment.take() {
            self.prompt(ASSIGNMENT, &assignment);
        }
    }

    pub fn on_work(&mut self, is_working: bool) {
        (self.is_working, self.has_begun) = (is_working, true);
        if !is_working {
            self.questions.close(&self.keeper.control, |_, request| !request.is_async);
        }
        self.go_on();
    }

    pub fn on_signal(&mut self, signal: &Signal) {
        let control = &self.keeper.control;
        match signal {
            Signal::Asked(request) if self.may_ask && !self.questions.is_full() => {
                self.questions.open(Request::clone(request), control);
            }
            Signal::Asked(request) if !request.is_async => self.respond(request, &Response::Deny),
            Signal::Withdrawn(id) => {
                drop(self.questions.close(control, |_, request| request.id == *id))
            }
            Signal::ToolEnded(id) => {
                self.questions.close(control, |_, request| request.tool.as_ref() == Some(id));
            }
            Signal::Read(text) => message_id(text)
                .into_iter()
                .for_each(|id| self.mailbox.settle(self.keeper, id, None)),
            Signal::Receipt(id, receipt) => {
                self.unanswered = self.unanswered.saturating_sub(1);
                let refusal = match receipt {
                    Receipt::Rejected(said) => Some(said.clone()),
                    Receipt::Consumed => {
                        Some("an extension of the agent's took it in place of the model".to_owned())
                    }
                    Receipt::Started | Receipt::Queued => None,
                };
                self.is_working |= *receipt == Receipt::Started;
                match (*id, refusal) {
                    (ASSIGNMENT, refusal) => (self.rejection, self.assignment) = (refusal, None),
                    (id, refusal @ Some(_)) => self.mailbox.settle(self.keeper, id, refusal),
                    _ => {}
                }
                self.go_on();
            }
            _ => {}
        }
    }

    /// Passes messages on, and lets the agent exit once it has nothing left to do.
    pub fn go_on(&mut self) {
        while self.has_begun
            && self.inlet.is_open()
            && let Some((id, message)) = self.mailbox.take(self.keeper)
        {
            self.deliver(id, message);
        }
        if self.assignment.is_none() && !self.is_busy() {
            self.inlet.close();
        }
    }

    fn deliver(&mut self, id: u64, StoredMessage { mut text, answer, .. }: StoredMessage) {
        if let Some(answer) = answer {
            match self
                .questions
                .close(&self.keeper.control, |open, _| open == answer.question)
                .pop()
            {
                Some(request) if !request.is_async => self.respond(&request, &answer.response),
                // The worker never waited, or stopped waiting while the answer was on its way.
                _ => text = format!("{}\n{text}", answer.describe()),
            }
        }
        if text.is_empty() {
            return self.mailbox.settle(self.keeper, id, None);
        }
        self.mailbox.await_receipt(id);
        self.prompt(id, &frame_message(id, &text));
    }

    pub fn awaits_answer(&self) -> bool {
        self.questions.hold_worker_up()
    }

    /// Whether more is to come, whatever the agent last said.
    pub fn is_busy(&self) -> bool {
        self.is_working || self.unanswered > 0
    }

    /// Whether it was asked.
    pub fn abort(&mut self) -> bool {
        let is_asked = self.assignment.take().is_none() && self.say(Utterance::Abort);
        // Pi's abort waits for an open dialog.
        for request in self.questions.close(&self.keeper.control, |_, request| !request.is_async) {
            self.respond(&request, &Response::Deny);
        }
        self.inlet.close();
        is_asked
    }
}
