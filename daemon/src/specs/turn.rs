//! The runs of a handoff, and what each is told. They start from the handoff's own files, so that its
//! checkpoint may go.

use super::{
    RunDraft,
    aside::{aside_options, draft_summary, quoted_plan},
    correction,
    fork::Origin,
    pool,
    task::join_job,
};
use crate::{
    specs::{
        fork::draft_fork,
        retry::{draft_retry, saved_session},
    },
    views::{View, checkpoints::pinned_checkpoint, handoffs::SUMMARY_FILE},
};
use cwctl_checkpoint::{HISTORY, PLAN, TODO};
use cwctl_core::{
    Opaque,
    environment::Submitter,
    job::{
        Job,
        handoff::{self, SUMMARY, TURN, VERIFIER},
    },
};
use cwctl_keeper::{
    assignment::quoted,
    folder::RunDir,
    spec::{Handed, Purpose, Work},
};
use cwctl_protocol::{
    Result, RunId, Sha256, build,
    checkpoint::Checkpoint,
    handoff::{Context, Location},
    review::Retry,
    run::Start,
    status::{Isolation, Selection, State as RunState},
    text::{excerpt, printable_line},
};
use cwctl_system::{capped_log, input};
use cwctl_worktree::{self as worktree, reserve::Reservation};
use std::path::PathBuf;

const REPORT_BYTES: u64 = 16 << 10;

const VERIFY: &str = "\
Decide whether the plan has been carried out in full in the working directory. Another worker says \
so: trust none of that, but read the files and run what changes nothing. Give the result `ready for \
review` only if every part is done and works. Else give the result `blocked`, and list what is missing \
or wrong, since that list is the other worker's next assignment.";

/// The folder, among a handoff's files, with the edits that its worktree gets.
pub const RESTORED: &str = "restored";

fn turn_options(job: &Job, prompt: String) -> Result<Start> {
    let mut start = job.options_for(TURN);
    start.isolation =
        (job.the_handoff().location == Location::Worktree).then_some(Isolation::Worktree);
    start.prompt = Some(prompt);
    // The call has refused a checkout that was held. Later on, nobody is there to try again.
    start.queue = true;
    pool::fill_in_candidate(&mut start)?;
    Ok(start)
}

/// Checks all that a handoff's runs will be asked, before it has any files of its own.
pub fn try_a_turn(
    view: &View,
    job: &Job,
    checkpoint: &Checkpoint,
    submitter: &Submitter,
) -> Result<RunDraft> {
    let origin = |history| {
        let handed = Handed {
            purpose: Purpose::Direct,
            history,
            plan: None,
            todo: None,
            digests: Vec::new(),
        };
        Origin { checkpoint: checkpoint.clone(), handed: Some(handed) }
    };
    let handoff = job.the_handoff();
    let history = (handoff.context == Context::Current).then(|| checkpoint.dir.join(HISTORY));
    let turn =
        draft_fork(view, turn_options(job, TURN.to_owned())?, origin(history), None, submitter)?;
    let worker = turn.spec.fork().map(|fork| fork.requested.clone()).unwrap_or_default();
    for (field, model, usual) in [
        ("summaryModel", &handoff.summary_model, &Selection::default()),
        ("verifierModel", &handoff.verifier_model, &worker),
    ] {
        if let Some(model) = model {
            let start = aside_options(job, VERIFIER, field, Some(model), usual);
            draft_fork(view, start, origin(None), None, submitter)
                .map_err(|error| error.at(field))?;
        }
    }
    Ok(turn)
}

/// The runs of one handoff, for one submitter.
pub struct HandoffRuns<'a> {
    pub view: &'a View,
    pub job: &'a Job,
    pub submitter: &'a Submitter,
}

impl HandoffRuns<'_> {
    fn file(&self, name: &str) -> PathBuf {
        self.view.root.job(&self.job.id).join(name)
    }

    fn read(&self, name: &str) -> Result<String> {
        input::read_text("the handoff's file", &self.file(name))
    }

    /// Only a turn gets the conversation.
    pub(super) fn origin(&self, purpose: Purpose, is_turn: bool) -> Origin {
        let (handoff, pin) = (self.job.the_handoff(), &self.job.checkpoint);
        let mut digests = Vec::new();
        let mut pinned = |name, digest: Option<&Sha256>| {
            digests.push((self.file(name), digest?.clone()));
            Some(self.file(name))
        };
        let history = pinned(HISTORY, handoff.history_sha256.as_ref().filter(|_| is_turn));
        let plan = pinned(PLAN, handoff.plan_sha256.as_ref());
        let todo = pinned(TODO, handoff.todo_sha256.as_ref());
        Origin {
            checkpoint: build!(Checkpoint {
                id: pin.id.clone(),
                dir: pin.dir.clone(),
                agent: handoff.agent.clone()
            }),
            handed: Some(Handed { purpose, history, plan, todo, digests }),
        }
    }

    fn draft(
        &self,
        start: Start,
        purpose: Purpose,
        part: &str,
        background: String,
    ) -> Result<RunDraft> {
        let origin = self.origin(purpose, part == TURN);
        let mut draft = draft_fork(self.view, start, origin, None, self.submitter)?;
        join_job(&mut draft.spec, self.job.part(part, part != TURN), background);
        Ok(draft)
    }

    pub(super) fn plan_text(&self) -> Result<String> {
        Ok(quoted_plan(&self.read(PLAN)?, Some(&self.file(PLAN))))
    }

    /// What a turn is told that has not had one before it.
    fn briefing(&self) -> Result<String> {
        let context = self.job.the_handoff().context;
        let mut text = "\nThe plan is approved, and all of it is yours to carry out.\n".to_owned();
        if context == Context::Summary {
            text += &format!(
                "\nA summary of the conversation that led to it:\n{}",
                quoted(&self.read(SUMMARY_FILE)?)
            );
        }
        if context != Context::Current {
            text += &self.plan_text()?;
        }
        Ok(text)
    }

    fn note(&self) -> String {
        match &self.job.the_handoff().note {
            Some((turn, note)) if *turn > handoff::turns(self.job) => {
                format!("\nFrom the parent:\n{}", quoted(note))
            }
            _ => String::new(),
        }
    }

    fn report_of(&self, run: &RunId) -> Result<String> {
        let report = RunDir(&self.view.run(run)?.status.run_dir).report();
        Ok(quoted(&capped_log::tail(&report, REPORT_BYTES).unwrap_or_default()))
    }

    pub fn first_turn(&self) -> Result<RunDraft> {
        let (handoff, plan) = (self.job.the_handoff(), self.read(PLAN)?);
        let title = plan
            .lines()
            .map(|line| line.trim_start_matches(['#', ' ']))
            .find(|line| !line.trim().is_empty());
        let mut prompt =
            format!("Implement \"{}\"", printable_line(&excerpt(title.unwrap_or("the plan"), 50)));
        if let Some(more) = &self.job.options.prompt {
            prompt += &format!("\n\n{more}");
        }
        let tree = handoff.worktree.as_ref().map(Opaque::read::<worktree::Record>).transpose()?;
        let mut start = turn_options(self.job, prompt)?;
        start.base = tree.as_ref().map(|tree| tree.info.base_revision.to_string());
        let purpose = if self.job.is_direct() { Purpose::Direct } else { Purpose::Goal };
        let mut draft = self.draft(start, purpose, TURN, self.briefing()? + &self.note())?;
        if let Some(tree) = tree {
            let copy = |(place, path): (usize, &PathBuf)| {
                (path.clone(), self.file(RESTORED).join(place.to_string()))
            };
            let copies = Vec::from_iter(handoff.restored.iter().enumerate().map(copy));
            draft.reservation =
                Some(Reservation::handed(&self.view.root, tree, &copies, &self.submitter.env)?);
        }
        Ok(draft)
    }

    /// A retry, which also tells the worker of the check and of any verdict.
    pub fn next_turn(&self, last: &RunId) -> Result<RunDraft> {
        let last = self.view.run(last)?;
        let continues = self.job.is_direct() && saved_session(&last).is_some();
        let mut draft = draft_retry(
            self.view,
            &last,
            build!(Retry { continues, queue: true }),
            self.submitter,
        )?;
        let has_read_briefing = last.status.usage.turns > 0
            && last.status.session_file.as_ref().is_some_and(|file| file.exists());
        let mut text = match has_read_briefing {
            true => "\nThe plan is not done yet. Go on with it.\n".to_owned(),
            false => self.briefing()?,
        };
        if let Some(verifier) = self.job.attempts.get(VERIFIER)
            && verifier.state == RunState::FinishedUnreviewed
            && verifier.run.number() > last.number()
        {
            text +=
                &format!("\nAn independent verifier found:\n{}", self.report_of(&verifier.run)?);
        }
        if let Work::Agent(fork) = &mut draft.spec.work {
            fork.background = text + &self.note();
        }
        Ok(draft)
    }

    /// It has none of the conversation, so that it shares none of the worker's beliefs.
    pub fn verifier(&self, turn: &RunId) -> Result<RunDraft> {
        let (job, handoff, status) =
            (self.job, self.job.the_handoff(), &self.view.run(turn)?.status);
        let usual = handoff.requested.clone().unwrap_or_default();
        let mut start =
            aside_options(job, VERIFIER, VERIFY, handoff.verifier_model.as_ref(), &usual);
        start.cwd = Some(status.cwd.clone());
        super::aside::follow_to_machine(&mut start, job, status);
        start.group = Some(job.id.clone());
        start.sandbox = job.options.sandbox;
        start.writable.clone_from(&job.options.writable);
        let mut text = self.plan_text()?;
        if let Some(prompt) = &job.options.prompt {
            text += &format!("\nThe worker was also told:\n{}", quoted(prompt));
        }
        if let Some(changes) = &status.changes {
            text += &format!("\nWhat it changed:\n{}", quoted(&correction::summary(changes)));
        }
        text += &format!("\nWhat it says:\n{}", self.report_of(turn)?);
        self.draft(start, Purpose::Verifier, VERIFIER, text)
    }

    /// `usual` is the model for a handoff that names none for its summary.
    pub fn summary(&self, usual: &Selection) -> Result<RunDraft> {
        let checkpoint = pinned_checkpoint(self.view, &self.job.checkpoint)?;
        let named = self.job.the_handoff().summary_model.as_ref();
        let mut draft =
            draft_summary(self.view, self.job, checkpoint, named, usual, self.submitter)?;
        join_job(&mut draft.spec, self.job.part(SUMMARY, true), String::new());
        Ok(draft)
    }
}
