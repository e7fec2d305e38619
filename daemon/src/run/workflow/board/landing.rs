//! The moves of a finish: check, land, tick, clear. Each is safe to repeat after a crash.

use super::{Finish, todo::Pinned};
use crate::run::{
    Submitter, Supervisor,
    review::{
        chores,
        integrate::{existing_branch, place_of},
    },
    state::{record::Record, request},
    submit::start::Examined,
    workflow::{Driving, Workflow},
};
use cwctl_git::{Git, branch};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, Result, build,
    exec::Exec,
    plan::Landed,
    status::{FailureKind, Isolation, Sandbox, State, Warning, WarningKind},
    worktree::Remove,
};
use std::{path::PathBuf, sync::Arc};

impl Driving {
    fn finish(&self) -> Result<&Finish> {
        let finish = self.workflow.the_board().finish.as_ref();
        finish
            .ok_or_else(|| Error::new(ErrorKind::WrongState, "the board is not being finished", ""))
    }

    pub(super) fn examine_check(&self) -> Result<Examined> {
        let finish = self.finish()?;
        let (commit, check) = (&finish.landing.commit, finish.check.clone());
        let mut examined =
            self.runs.examine_check_of(&self.workflow, "finish", commit, check, &self.submitter)?;
        examined.request.part = self.workflow.part(&finish.check_part, true);
        Ok(examined)
    }

    pub(super) async fn land(&self) -> Result<()> {
        let finish = self.finish()?.clone();
        let check = finish.check_attempt(&self.workflow);
        if let Some(failed) = check.filter(|it| it.state != State::FinishedUnreviewed) {
            let (run, branch) = (&failed.run, &self.workflow.the_board().branch);
            return Err(match failed.failure_kind() {
                Some(FailureKind::Check) => Error::new(
                    ErrorKind::CheckFailed,
                    format!("the merged tree did not pass: {}", failed.ending()),
                    format!(
                        "Nothing was landed. See `cwctl logs {run} --stream check`. Amend the plan with a task that mends it, or commit a fix on `{branch}`, and finish again."
                    ),
                ),
                _ => Error::new(
                    ErrorKind::WrongState,
                    format!("the merged tree was not checked: {}", failed.ending()),
                    format!("Nothing was landed. See `cwctl status {run}`, and finish again."),
                ),
            });
        }
        let check_run = check.map(|it| it.run.clone());
        let runs =
            finish.parts.iter().filter_map(|it| self.workflow.attempts.get(it)).map(|it| &it.run);
        let of = check_run.iter().chain(runs).find_map(|run| self.runs.record(run).ok());
        let of = of.ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                "the board's runs were all pruned",
                "Give a --check, or merge its branch with Git.",
            )
        })?;
        let examine = move |_: &Supervisor, of: &Arc<Record>, submitter: &Submitter| {
            let (git, Landed { branch, before, commit, .. }) =
                (Git::new(finish.span.repo.clone(), &submitter.env)?, finish.landing.clone());
            if git.is_ancestor(&commit, &existing_branch(&git, &branch, None)?.1)? {
                return Ok(None);
            }
            let (checkout, scope) = place_of(&git, &branch)?;
            let task = request::Task::Land {
                span: Box::new(finish.span.clone()),
                branch,
                checkout,
                from: before,
                to: commit,
            };
            Ok(Some(chores::request(of, scope, task)))
        };
        self.runs.do_chore(of, Submitter::clone(&self.submitter), examine).await?;
        self.commit("landed", move |workflow| {
            let finish = workflow.the_board_mut().finish.iter_mut();
            finish.for_each(|it| (it.has_landed, it.landing.check_run) = (true, check_run.clone()));
            Ok(())
        })
        .await
    }

    /// The work has landed, so what fails here is only a warning.
    pub(super) async fn clear(&self) -> Result<()> {
        let (ticked, mut warnings) = match self.blocking(Self::tick).await {
            Ok((todo, warning)) => (todo, Vec::from_iter(warning)),
            Err(error) => {
                let message = format!(
                    "no box was ticked: {error}; a later board from that file will leave these tasks out"
                );
                (None, vec![Warning::new(WarningKind::NotTicked, message)])
            }
        };
        let id = self.workflow.id.clone();
        let is_ours = move |run: &Record| run.status.part_of.as_ref() == Some(&id);
        self.runs.discard_scratch_worktrees(Submitter::clone(&self.submitter), is_ours).await;
        for attempt in self.workflow.attempts.values().filter(|it| it.has_worktree) {
            let call = build!(Remove { run: attempt.run.to_string() });
            if let Err(error) =
                self.runs.remove_worktree(call, Submitter::clone(&self.submitter)).await
            {
                warnings.push(Warning::new(
                    WarningKind::WorktreeKept,
                    format!("the worktree of run {} stays: {error}. {}", attempt.run, error.hint),
                ));
            }
        }
        let deleted = self.blocking(Self::delete_branch).await;
        warnings.extend(
            deleted.err().map(|error| Warning::new(WarningKind::BranchKept, error.message)),
        );
        self.commit("changed", move |workflow| {
            workflow.warn(warnings);
            let board = workflow.the_board_mut();
            board.finish.iter_mut().for_each(|it| it.landing.ticked = ticked.clone());
            board.is_finished = true;
            Ok(())
        })
        .await
    }

    fn tick(&self) -> Result<(Option<PathBuf>, Option<Warning>)> {
        let (board, pin) = (self.workflow.the_board(), &self.workflow.checkpoint);
        let checkpoint = self.runs.checkpoint_again(&pin.id, &pin.dir)?;
        Pinned::of(board, &checkpoint)?.tick(&self.finish()?.parts)
    }

    fn delete_branch(&self) -> Result<()> {
        let (git, board, finish) = (self.git()?, self.workflow.the_board(), self.finish()?);
        match git.branch_tip(&board.branch)? {
            Some(tip)
                if !board.is_branch_named && git.is_ancestor(&tip, &finish.landing.commit)? =>
            {
                branch::delete(&git, &board.branch, &tip)
            }
            _ => Ok(()),
        }
    }
}

impl Supervisor {
    /// Blocks. A run that does nothing in a new worktree of `commit`, but for the board's setup and
    /// `check`. What a run's check leaves in ignored files does not keep its worktree.
    pub(super) fn examine_check_of(
        &self,
        workflow: &Workflow,
        name: &str,
        commit: &ObjectId,
        check: Option<String>,
        submitter: &Submitter,
    ) -> Result<Examined> {
        let mut start = workflow.start(name);
        (start.isolation, start.base) = (Some(Isolation::Worktree), Some(commit.to_string()));
        // The check runs what workers wrote.
        start.sandbox.get_or_insert(Sandbox::Guard);
        (start.check, start.group, start.idle_seconds) = (check, None, None);
        let exec = build!(Exec { command: vec![":".to_owned()], shell: true, close_stdin: true })
            .with_options(start);
        let mut examined = self.examine_exec(&exec, submitter)?;
        examined.request.warnings.clear();
        Ok(examined)
    }
}
