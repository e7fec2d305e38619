//! Makes a board's moves on its tasks.

use super::{
    Task,
    survey::{Action, Move},
    todo::{Pinned, ReadAs},
};
use crate::run::{
    Submitter, Supervisor,
    keeper::assignment::quoted,
    state::{folder::RunDir, record::Record, request::Work},
    submit::start::Examined,
    workflow::{Driving, Trouble, Workflow},
};
use cwctl_git::{Git, branch};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build,
    checkpoint::Checkpoint,
    review::{Accept, Integrate, Retry},
    status::{State, Status, WarningKind},
    text::printable_line,
};
use cwctl_system::{capped_log, faults::crash_point};
use std::sync::Arc;

/// For each prerequisite's report, and for all of them.
const REPORT_BYTES: u64 = 8 << 10;
const ALL_REPORTS_BYTES: u64 = 64 << 10;

impl Driving {
    pub async fn make_on_board(&self, step: Move) -> Result<()> {
        match step {
            Move::MakeBranch => {
                self.blocking(Self::make_branch).await?;
                self.commit("changed", |it| {
                    it.the_board_mut().has_branch = true;
                    Ok(())
                })
                .await
            }
            Move::Read(pin) => {
                let read = move |this: &Self| {
                    let checkpoint = this.runs.checkpoint_again(&pin.id, &pin.dir)?;
                    require_wanted(&checkpoint)?;
                    this.runs.read_tasks(&this.workflow, &checkpoint, ReadAs::List, &this.submitter)
                };
                let reading = self.blocking(read).await?;
                self.commit("amended", |it| {
                    it.adopt(reading);
                    Ok(())
                })
                .await
            }
            Move::Task { part, action, .. } => self.act(part, action).await,
            Move::Check(_) => self.admit(Self::examine_check).await,
            Move::Land(_) => self.land().await,
            Move::Clear => self.clear().await,
        }
    }

    pub(super) fn git(&self) -> Result<Git> {
        Git::new(self.workflow.the_board().repo.clone(), &self.submitter.env)
    }

    fn make_branch(&self) -> Result<()> {
        let (git, board) = (self.git()?, self.workflow.the_board());
        // The last daemon may have died just after it.
        if git.branch_tip(&board.branch)?.as_ref() == Some(&board.base_revision) {
            return Ok(());
        }
        branch::require_new(&git, &board.branch)?;
        branch::create(&git, &board.branch, &board.base_revision).inspect(|()| crash_point())
    }

    async fn act(&self, part: String, action: Action) -> Result<()> {
        match action {
            Action::Start => self.admit(move |this| this.examine_task(&part)).await,
            Action::Retry { run, onto_branch } => {
                let onto = onto_branch.then(|| self.workflow.the_board().branch.clone());
                // The runs of a board that was stopped may have been pruned.
                self.admit(move |this| match this.runs.record(&run) {
                    Ok(last) => {
                        this.runs.examine_retry(&last, build!(Retry { onto }), &this.submitter)
                    }
                    Err(_) => this.examine_task(&part),
                })
                .await
            }
            Action::Accept { run, tree } => {
                let note = Some("accepted on its check by its board".to_owned());
                let call = build!(Accept {
                    run: run.to_string(),
                    tree: tree.map(|it| it.to_string()),
                    note
                });
                self.runs
                    .judge(
                        State::Accepted,
                        call,
                        self.submitter.env.clone(),
                        Some(State::FinishedUnreviewed),
                    )
                    .await
                    .map(drop)
            }
            Action::Integrate(run) => self
                .runs
                .integrate(
                    build!(Integrate { run: run.to_string() }),
                    Submitter::clone(&self.submitter),
                )
                .await
                .map(drop),
        }
    }

    fn examine_task(&self, part: &str) -> Result<Examined> {
        let (workflow, board) = (&self.workflow, self.workflow.the_board());
        let checkpoint =
            self.runs.checkpoint_again(&workflow.checkpoint.id, &workflow.checkpoint.dir)?;
        let gone = || {
            Error::new(
                ErrorKind::CheckpointChanged,
                "the pinned todo no longer has the task",
                "Pin it again, and amend the board.",
            )
        };
        let task = board.tasks.iter().find(|it| it.part == part).ok_or_else(gone)?;
        let todo = Pinned::of(board, &checkpoint)?;
        todo.require_open(task)?;
        super::branch::tip_with(&self.git()?, workflow, board.tasks.iter())?;
        let mut paragraphs = todo.assignment(task)?;
        paragraphs.extend(workflow.options.prompt.as_deref());
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        let mut start = task.start(workflow);
        start.prompt = Some(paragraphs.join("\n\n")).filter(|it| !it.is_empty()).or(start.prompt);
        let background = todo.context(task)? + &self.prerequisites_of(task);
        start.base = Some(format!("refs/heads/{}", board.branch));
        let mut examined =
            self.runs.examine_fork(start, checkpoint.into(), None, &self.submitter)?;
        let request = &mut examined.request;
        request.part = workflow.part(part, false);
        // The board has said it once.
        request.warnings.retain(|it| it.kind != WarningKind::NotCarried);
        if let Work::Agent(fork) = &mut request.work {
            fork.background = background;
        }
        Ok(examined)
    }

    fn prerequisites_of(&self, task: &Task) -> String {
        let mut text = String::new();
        let bytes = REPORT_BYTES.min(ALL_REPORTS_BYTES / task.after.len().max(1) as u64);
        for before in task.after.iter().map(|&it| &self.workflow.the_board().tasks[it]) {
            let Some(attempt) = before.attempt(&self.workflow).filter(|_| !before.is_ticked) else {
                continue;
            };
            let name = printable_line(&format!("{} ({})", before.id, before.title)).into_owned();
            text += &format!(
                "\nThe prerequisite {name} was accepted, and its work is in your worktree.\n"
            );
            let Ok(record) = self.runs.record(&attempt.run) else { continue };
            let report = capped_log::tail(&RunDir(&record.status.run_dir).report(), bytes).ok();
            let note = record.status.verdict.as_ref().and_then(|it| it.note.clone());
            for (heading, body) in [("Its report", report), ("Its reviewer's note", note)] {
                text.extend(body.map(|body| format!("{heading}:\n{}", quoted(&body))));
            }
        }
        text
    }
}

/// For a turn that ended after its board was started, so that nobody has seen how.
fn require_wanted(checkpoint: &Checkpoint) -> Result<()> {
    let is_refusal = |kind: &WarningKind| {
        [WarningKind::ProposalTurnedDown, WarningKind::ProposalDismissed].contains(kind)
    };
    match checkpoint.warnings.iter().find(|warning| is_refusal(&warning.kind)) {
        Some(refusal) => Err(Error::new(
            ErrorKind::WrongState,
            refusal.message.clone(),
            "Stop the board, or amend it with another checkpoint.",
        )),
        None => Ok(()),
    }
}

impl Supervisor {
    /// Blocks. The unfinished board on which this run is an attempt at a task.
    pub(in crate::run) fn board_of(&self, record: &Record) -> Option<Arc<Workflow>> {
        let part = record.part.as_ref()?;
        let workflow = self.workflow(&part.workflow).ok()?;
        let board = workflow.board()?;
        (!board.is_finished && board.tasks.iter().any(|it| it.part == part.name))
            .then_some(workflow)
    }

    /// Blocks. Where a board's task has to go.
    pub(in crate::run) fn integration_branch(
        &self,
        record: &Record,
        wanted: Option<&str>,
    ) -> Result<Option<String>> {
        let Some(workflow) = self.board_of(record) else {
            // What a finished board left behind follows the rest, since the board's branch is gone.
            let workflow = record.part.as_ref().and_then(|it| self.workflow(&it.workflow).ok());
            let finish = workflow.as_ref().and_then(|it| it.board()?.finish.as_ref());
            return Ok(finish
                .filter(|it| it.has_landed && wanted.is_none())
                .map(|it| it.landing.branch.clone()));
        };
        let (board, run, id) = (workflow.the_board(), record.id(), &workflow.id);
        let problem = match wanted.map(|it| it.strip_prefix("refs/heads/").unwrap_or(it)) {
            Some(other) if other != board.branch => {
                format!("run {run} is a task of the board {id}, and goes into `{}`", board.branch)
            }
            _ if board.finish.is_some() => format!("the board {id} is being finished"),
            _ => return Ok(Some(board.branch.clone())),
        };
        Err(Error::new(
            ErrorKind::WrongState,
            problem,
            format!("`{} --into BRANCH` lands all that is integrated.", workflow.command("finish")),
        ))
    }

    /// For a run that was just accepted. Its board's driver does it, unless that is at rest.
    pub(in crate::run) async fn integrate_if_on_board(
        self: &Arc<Self>,
        status: Status,
        submitter: Submitter,
    ) -> Result<Status> {
        let (run, record) = (&status.id, self.record(&status.id)?);
        let Some((workflow, part)) = self.board_of(&record).zip(record.part.clone()) else {
            return Ok(status);
        };
        let workflow = self.settled(&workflow).await?.workflow;
        let explain =
            |error: Error| error.at(format_args!("run {run} is accepted, but not integrated"));
        let now = self.record(run)?.status.clone();
        if now.integration.is_some() || now.retried_by.is_some() {
            return Ok(now);
        }
        if let Some(trouble) = workflow.trouble(&part.name) {
            return Err(explain(trouble.error.clone()));
        }
        let integrated =
            self.integrate(build!(Integrate { run: run.to_string() }), submitter).await;
        if let Err(error) = integrated.clone() {
            self.file_trouble(&workflow.id, part.name, run.clone(), error).await?;
        }
        integrated.map_err(explain)
    }

    async fn file_trouble(
        self: &Arc<Self>,
        id: &str,
        part: String,
        run: RunId,
        error: Error,
    ) -> Result<()> {
        self.change_workflow(id, "attention", move |_, writer, workflow| {
            if workflow.attempts.get(&part).is_some_and(|it| it.run == run) {
                workflow.troubles.insert(part, Trouble { error, seq: writer.moment().seq });
            }
            Ok(())
        })
        .await
        .map(drop)
    }
}
