//! Follows an agent's output: logs it, keeps its account, and says how it stands.

use super::{
    Keeper,
    audit::Account,
    output::Logs,
    splitter::{Line, Splitter},
    steering::Steering,
    supervise::{Activity, Channel, Listener},
};
use crate::{folder::RunDir, spec::WorkerSpec};
use cwctl_agents::{self as agent, Dialogue, Driver, Observation, ReplyEnd, Signal, Utterance};
use cwctl_core::run::NoticeKind;
use cwctl_protocol::{
    budget::Budget,
    status::{Usage, Warning, WarningKind},
    text::excerpt,
};
use cwctl_system::files::{self, Durability};
use std::{cell::RefCell, time::Duration};

/// A longer line of output is left to the audit of the saved session.
const LINE_BYTES: usize = 8 << 20;
const PROGRESS_CHARACTERS: usize = 200;
const TOOLS_AT_ONCE: usize = 64;

#[derive(Clone, Default)]
pub struct Used {
    pub usage: Usage,
    pub time: Duration,
}

pub struct Worker<'a> {
    pub keeper: &'a Keeper,
    pub fork: &'a WorkerSpec,
    pub agent: &'static dyn Driver,
    pub logs: &'a mut Logs,
    /// What its earlier starts have used.
    pub earlier: Used,
    pub account: Account,
    pub has_gap: bool,
    pub steering: Option<Steering<'a>>,
    dialogue: &'a RefCell<Box<dyn Dialogue>>,
    splitter: Splitter,
    saved_report: Option<String>,
    /// Those under way: the id of the call, and what it is for people.
    tools: Vec<(String, String)>,
    /// Its last reply was its answer, so stopping it would save nothing.
    has_answered: bool,
    /// Its prompt has entered the conversation.
    pub is_briefed: bool,
    /// The output that was heard last has ended a tool call.
    has_just_left_tool: bool,
}

impl Listener for Worker<'_> {
    fn hear(&mut self, channel: Channel, bytes: &[u8]) -> Activity {
        let agent = self.agent;
        match channel {
            Channel::Stderr => self.logs.stderr(bytes),
            Channel::Stdout => {
                self.split(|lines, read| lines.feed(bytes, |start| agent.is_chatter(start), read))
            }
        }
        self.logs.flush(&self.keeper.control);
        let activity = self.activity();
        self.has_just_left_tool = false;
        activity
    }

    fn heed(&mut self) -> Activity {
        self.steering.iter_mut().for_each(Steering::go_on);
        self.activity()
    }

    fn ask_to_end(&mut self) -> bool {
        self.steering.as_mut().is_some_and(Steering::abort)
    }

    fn time_used(&self) -> Duration {
        self.earlier.time
    }

    fn note_slow_tool(&mut self) {
        let (control, seconds) =
            (&self.keeper.control, self.keeper.spec.idle_seconds.unwrap_or_default());
        let tool = self.tools.first().map_or("", |(_, what)| what);
        let message =
            format!("a tool call was silent for {seconds}s, and was left to go on: {tool}");
        control.warn(Warning::new(WarningKind::SlowTool, &message));
        control.notice(NoticeKind::SlowTool, message);
    }
}

impl<'a> Worker<'a> {
    pub fn new(
        keeper: &'a Keeper,
        fork: &'a WorkerSpec,
        agent: &'static dyn Driver,
        dialogue: &'a RefCell<Box<dyn Dialogue>>,
        logs: &'a mut Logs,
        earlier: Used,
    ) -> Self {
        let (has_gap, steering, saved_report, tools, has_answered) = Default::default();
        let splitter = Splitter::new(LINE_BYTES);
        Self {
            keeper,
            fork,
            agent,
            logs,
            account: Account::after(&earlier.usage),
            earlier,
            is_briefed: false,
            has_just_left_tool: false,
            has_gap,
            steering,
            dialogue,
            splitter,
            saved_report,
            tools,
            has_answered,
        }
    }

    fn split(&mut self, work: impl FnOnce(&mut Splitter, &mut dyn FnMut(Line))) {
        let mut splitter = std::mem::replace(&mut self.splitter, Splitter::new(0));
        work(&mut splitter, &mut |line| self.read(line));
        self.splitter = splitter;
    }

    /// Reads a last line that has no line feed.
    pub fn finish(&mut self) {
        self.split(|lines, read| lines.finish(read));
        self.keeper.control.progress(|seen| seen.progress.tool = None);
    }

    fn activity(&self) -> Activity {
        let has_more = self.steering.as_ref().is_some_and(Steering::is_busy);
        let is_rejected =
            self.steering.as_ref().is_some_and(|steering| steering.rejection.is_some());
        let is_asking = self.steering.as_ref().is_some_and(Steering::awaits_answer);
        let is_wanted = self.is_briefed && self.keeper.control.orders().takeover.is_some();
        let is_between_steps = is_wanted && self.tools.is_empty() && !self.has_answered;
        match &self.account {
            Account { mismatch: Some(_), .. } => Activity::Disqualified,
            Account { settled, .. } if (settled.is_some() || is_rejected) && !has_more => {
                Activity::Settled
            }
            _ if !self.has_answered && self.overspending().is_some() => Activity::OverBudget,
            _ if (is_wanted && is_asking) || (is_between_steps && self.has_just_left_tool) => {
                Activity::Yielding
            }
            _ if is_between_steps => Activity::MayYield,
            _ if is_asking => Activity::Asking,
            _ if self.tools.is_empty() => Activity::Working,
            _ => Activity::InTool,
        }
    }

    /// Which budget is used up, in words.
    pub fn overspending(&self) -> Option<String> {
        let (spec, usage) = (&self.keeper.spec, &self.account.usage);
        let own = spec.budget.filter(|budget| budget.is_reached(1.0, usage));
        let shared = self
            .keeper
            .control
            .orders()
            .allowance
            .filter(|allowance| allowance.is_reached(1.0, usage));
        let group = spec.group.as_deref().unwrap_or_default();
        (own.map(|own| format!("it has spent {}", own.describe(usage))))
            .or(shared.map(|_| format!("the group `{group}` had spent its budget")))
    }

    fn read(&mut self, line: Line) {
        let Line::Whole(bytes) = line else {
            self.has_gap = true;
            return self.logs.other(line);
        };
        let text = String::from_utf8_lossy(bytes.trim_ascii_start());
        let Some(reading) = self.dialogue.borrow_mut().read(&text) else {
            self.logs.transcribe(&format!("[output] {}\n", excerpt(&text, 300)));
            return self.logs.other(line);
        };
        if !reading.is_unlogged {
            self.logs.event(&text);
        }
        self.logs.transcribe(&reading.transcript);
        if let Some(steering) = &self.steering {
            steering.write(&reading.answers);
        }
        reading.observations.into_iter().for_each(|observation| self.observe(observation));
        reading.signals.into_iter().for_each(|signal| self.on_signal(signal));
    }

    fn observe(&mut self, observation: Observation) {
        let (is_settings, mut is_working) = (matches!(observation, Observation::Settings(_)), None);
        match &observation {
            Observation::Working => is_working = Some(true),
            Observation::Caveat(warning) => self.keeper.control.warn(warning.clone()),
            Observation::Settled { .. } => is_working = Some(false),
            Observation::ReplyBegan(_) => self.has_answered = false,
            Observation::Reply(reply) => self.has_answered = reply.end == ReplyEnd::Complete,
            _ => {}
        }
        let is_reply = matches!(observation, Observation::Reply(_));
        // No tool runs on into the next reply, so one whose end was too long to read has ended by now.
        if matches!(observation, Observation::ReplyBegan(_)) || self.has_answered {
            self.tools.clear();
        }
        self.account.add(observation, self.fork.into());
        self.publish(&self.account);
        self.watch_spending(is_reply);
        if let Some(steering) = &mut self.steering {
            (is_settings && self.account.mismatch.is_none()).then(|| steering.begin());
            is_working.into_iter().for_each(|is_working| steering.on_work(is_working));
        }
        // Synced now, while the worker shuts down, it does not delay the run's end.
        if self.account.settled.is_some() {
            self.save_report(self.account.report.clone());
        }
    }

    fn on_signal(&mut self, signal: Signal) {
        self.steering.iter_mut().for_each(|steering| steering.on_signal(&signal));
        match signal {
            Signal::ToolBegan { id, what } if self.tools.len() < TOOLS_AT_ONCE => {
                self.has_answered = false;
                self.tools.push((id, what))
            }
            Signal::ToolEnded(ended) => {
                self.has_just_left_tool = true;
                self.tools.retain(|(id, _)| *id != ended)
            }
            Signal::Read(_) => return self.is_briefed = true,
            Signal::Asked(request) => {
                let text = agent::transcript::indented(&request.text);
                return self.logs.transcribe(&format!("[{}]\n{text}", request.kind));
            }
            _ => return,
        }
        self.keeper.control.progress(|seen| seen.progress.tool = self.tool());
    }

    fn tool(&self) -> Option<String> {
        self.tools.first().map(|(_, what)| excerpt(what, PROGRESS_CHARACTERS))
    }

    fn watch_spending(&self, after_reply: bool) {
        let (Keeper { spec, control, .. }, usage) = (self.keeper, &self.account.usage);
        if let Some(budget) = spec.budget.filter(|budget| budget.is_reached(Budget::WARNING, usage))
        {
            let message = format!("it passed 80% of its budget, at {}", budget.describe(usage));
            if !control.has_warned(WarningKind::BudgetWarning) {
                control.warn(Warning::new(WarningKind::BudgetWarning, &message));
                control.notice(NoticeKind::BudgetWarning, message);
            }
        }
        let counts_dollars = spec
            .budget
            .into_iter()
            .chain(control.orders().allowance)
            .any(|budget| budget.usd.is_some());
        if let Some(steering) = self.steering.as_ref().filter(|_| counts_dollars && after_reply) {
            steering.say(Utterance::AskCost);
        }
        // A cost that has to be asked for comes a little after its reply.
        let is_cost_due = usage.turns > 2 || self.account.settled.is_some();
        if counts_dollars && is_cost_due && usage.total_tokens > 0 && usage.cost_usd == 0.0 {
            control.warn(Warning::new(
                WarningKind::BudgetUnpriced,
                "the agent has no price for this model, so a budget in dollars cannot stop it",
            ));
        }
    }

    pub fn publish(&self, account: &Account) {
        let Keeper { spec, control, .. } = self.keeper;
        control.progress(|seen| {
            seen.resolved.clone_from(&account.resolved);
            seen.response_model.clone_from(&account.response_model);
            seen.login = account.login.or(seen.login);
            seen.usage.clone_from(&account.usage);
            seen.stall.take_if(|_| account.usage.total_tokens > self.earlier.usage.total_tokens);
            seen.progress.text =
                Some(excerpt(&account.report, PROGRESS_CHARACTERS)).filter(|text| !text.is_empty());
            seen.progress.tool = self.tool();
            if seen.session_file.is_none() {
                let sessions = RunDir(&spec.run_dir).sessions();
                seen.session_file = agent::find::saved(&sessions, &spec.session_id());
            }
        });
        account.warnings().for_each(|warning| control.warn(warning));
    }

    pub fn save_report(&mut self, report: String) {
        if self.saved_report.as_ref() == Some(&report) {
            return;
        }
        let path = RunDir(&self.keeper.spec.run_dir).report();
        let ending = if report.is_empty() || report.ends_with('\n') { "" } else { "\n" };
        match files::replace(&path, [&report, ending].concat().as_bytes(), Durability::Synced) {
            Ok(()) => self.saved_report = Some(report),
            Err(error) => {
                self.keeper.control.warn(Warning::new(WarningKind::ReportNotSaved, error.message))
            }
        }
    }
}
