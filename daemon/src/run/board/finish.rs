//! `plan.finish`: merge, check, land, tick, clear. Each step is safe to repeat after a crash.

use super::{FINISH, Finish, Task};
use crate::{
    blocking,
    checkout::{Git, branch, integrate::Work, snapshot::Snapshot, store::Span},
    checkpoint::checklist::{Checklist, Item},
    run::{
        Submitter, Supervisor, chores,
        integrate::{existing_branch, place_of},
        record::Record,
        request,
        start::Examined,
        validate,
        workflow::{Driving, Subject, Workflow},
    },
    store::{digest, faults::crash_point, files, input},
};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, Result, RunId, build,
    exec::Exec,
    input::decode,
    plan::{FinishPlan, Landed, Plan},
    status::{FailureKind, Isolation, State, Warning},
    text::some_of,
    worktree::Remove,
};
use jiff::Timestamp;
use std::{path::Path, sync::Arc};

impl Supervisor {
    pub async fn finish_plan(
        self: &Arc<Self>,
        call: FinishPlan,
        submitter: Submitter,
    ) -> Result<Plan> {
        call.into.as_deref().map(|branch| validate::name("into", branch)).transpose()?;
        let workflow =
            self.named(Subject::plan(call.plan.clone(), call.caller_dir.clone())).await?;
        let now = match &workflow.the_board().finish {
            Some(Finish { landing, .. })
                if call.into.as_ref().is_some_and(|it| *it != landing.branch) =>
            {
                let problem = format!(
                    "the board {} has gone, or is going, into `{}`",
                    workflow.id, landing.branch
                );
                return Err(Error::new(
                    ErrorKind::WrongState,
                    problem,
                    "Merge that branch with Git.",
                ));
            }
            Some(_) => self.rejoin_workflow(&workflow, submitter).await?,
            None => {
                let (this, seen, asking) = (self.clone(), workflow.clone(), submitter.clone());
                let (finish, warnings) =
                    blocking(move || this.examine_finish(&seen, &call, &asking)).await?;
                let changed_at = workflow.changed_at;
                self.change_workflow(&workflow.id, "changed", move |this, writer, workflow| {
                    if workflow.the_board().finish.is_some() {
                        return Ok(());
                    }
                    if workflow.the_board().tasks.iter().any(|it| {
                        it.is_complete(workflow)
                            != (it.is_ticked || finish.parts.contains(&it.part))
                    }) || (workflow.changed_at != changed_at
                        && workflow.going().next().is_some())
                    {
                        return Err(Error::new(
                            ErrorKind::WrongState,
                            "the board changed meanwhile",
                            "Finish it again.",
                        ));
                    }
                    this.entrust(workflow, submitter);
                    workflow.troubles.remove(FINISH);
                    workflow.warn(warnings);
                    workflow.the_board_mut().finish =
                        Some(Finish { seq: writer.moment().seq, ..finish });
                    Ok(())
                })
                .await?
            }
        };
        let is_over = |it: &Workflow| it.the_board().is_finished || it.the_board().finish.is_none();
        let now = self
            .workflow_when(&now.workflow, |now| {
                now.standing.next.is_none()
                    && (is_over(&now.workflow) || !now.standing.needs.is_empty())
            })
            .await?;
        match now.workflow.trouble(FINISH) {
            Some(trouble) => Err(trouble.error.clone()),
            None if now.workflow.the_board().is_finished => Ok(self.describe_plan(&now)),
            None => Err(Error::new(
                ErrorKind::WrongState,
                "the finish was stopped or held up",
                format!("See `{}`.", workflow.command("status")),
            )),
        }
    }

    fn examine_finish(
        &self,
        workflow: &Workflow,
        call: &FinishPlan,
        submitter: &Submitter,
    ) -> Result<(Finish, Vec<Warning>)> {
        let board = workflow.the_board();
        let landed = landed_tasks(workflow, call.partial)?;
        let git = Git::new(board.repo.clone(), &submitter.env)?;
        let (_, source) = existing_branch(&git, &board.branch, None)?;
        for task in &landed {
            let commit = task.attempt(workflow).and_then(|it| it.commit.as_ref());
            if !commit.is_some_and(|it| git.is_ancestor(it, &source).unwrap_or(false)) {
                let problem = format!("`{}` no longer has the work of {}", board.branch, task.id);
                return Err(Error::new(
                    ErrorKind::TreeChanged,
                    problem,
                    "Put the branch back where it was; `git reflog` knows.",
                ));
            }
        }
        let into = call.into.as_ref().or(board.target_branch.as_ref());
        let into = into.ok_or_else(|| {
            Error::invalid(
                "the board began on a detached HEAD, and has no branch to go into",
                "Name one with --into.",
            )
        })?;
        let (into, before) = existing_branch(&git, into, None)?;
        if into == board.branch {
            return Err(Error::invalid(
                format!("`{into}` is the board's own branch"),
                "Name the branch to land it on.",
            ));
        }
        self.require_unleased(&place_of(&git, &into)?.1, &RunId::default())?;
        let at = |commit: &ObjectId| {
            git.tree_of(Some(commit)).map(|tree| Snapshot {
                head: Some(commit.clone()),
                tree,
                ..Snapshot::default()
            })
        };
        let (start, end) = (at(&board.base_revision)?, at(&source)?);
        let message =
            &format!("Plan {}: {}", workflow.id, some_of(landed.iter().map(|it| &it.id), 8));
        let began_on_target = board.began_on_target && board.target_branch.as_ref() == Some(&into);
        let work =
            Work { start: &start, end: &end, message, time: Timestamp::now(), began_on_target };
        let (commit, merged) = work.merged(&git, &into, &before).map_err(|error| match error.kind {
            ErrorKind::Conflict => error.with_hint(format!("Nothing was changed. Check out `{}`, merge `{into}` into it, and finish again.", board.branch)),
            _ => error,
        })?;
        let check = match &call.check {
            Some(check) => validate::command("check", check)?,
            None => all_checks(workflow, &landed)?,
        };
        let mut warnings = merged.warnings;
        warnings.extend(check.is_none().then(|| {
            Warning::new("not-checked", "the merged tree was not checked, for lack of a check")
        }));
        let check_part =
            format!("check:{}", digest::of(format!("{} {check:?}", git.tree_of(Some(&commit))?)));
        let (landing, span) = (
            build!(Landed { branch: into, before, commit }),
            Span::new(&git.repo, &start, Some(&end)),
        );
        let parts = landed.iter().map(|it| it.part.clone()).collect();
        Ok((
            Finish { seq: 0, landing, span, parts, check, check_part, has_landed: false },
            warnings,
        ))
    }
}

fn landed_tasks(workflow: &Workflow, is_partial: bool) -> Result<Vec<&Task>> {
    let (board, id) = (workflow.the_board(), &workflow.id);
    let (complete, open): (Vec<_>, Vec<_>) =
        board.tasks.iter().filter(|it| !it.is_ticked).partition(|it| it.is_complete(workflow));
    let named = open.iter().map(|it| format!("{} ({})", it.id, board.task_state(workflow, it)));
    let (problem, hint) = if !is_partial && !open.is_empty() {
        (
            format!("not every task is integrated: {}", some_of(named, 10)),
            format!(
                "See `{}`. --partial lands the others, and gives these up.",
                workflow.command("status")
            ),
        )
    } else if let Some(going) = workflow.going().next() {
        (
            format!("run {} is still going", going.run),
            format!("Wait for it, or `{}` first.", workflow.command("stop")),
        )
    } else if complete.is_empty() {
        (
            format!("the board {id} has integrated nothing"),
            format!("`{}` ends it.", workflow.command("stop")),
        )
    } else {
        return Ok(complete);
    };
    Err(Error::new(ErrorKind::WrongState, problem, hint))
}

/// Each distinct one, in a shell of its own, and named in the log.
fn all_checks(workflow: &Workflow, tasks: &[&Task]) -> Result<Option<String>> {
    let mut checks: Vec<&String> = Vec::new();
    for check in tasks.iter().filter_map(|it| it.check.as_ref()).chain(&workflow.options.check) {
        checks.extend(Some(check).filter(|it| !checks.contains(it)));
    }
    let quoted = checks
        .iter()
        .map(|it| shlex::try_quote(it).unwrap_or_default())
        .collect::<Vec<_>>()
        .join(" ");
    let script = match checks[..] {
        [] => String::new(),
        [only] => only.clone(),
        _ => format!(
            r#"for check in {quoted}; do printf '$ %s\n' "$check"; /bin/sh -c "$check" || exit; done"#
        ),
    };
    validate::command("check", &script).map_err(|it| {
        it.with_hint("The tasks' checks are too many. Give one for all with --check.")
    })
}

impl Driving {
    fn finish(&self) -> Result<&Finish> {
        let finish = self.workflow.the_board().finish.as_ref();
        finish
            .ok_or_else(|| Error::new(ErrorKind::WrongState, "the board is not being finished", ""))
    }

    /// As a run's check, whose ignored leavings do not keep its worktree.
    pub(super) fn examine_check(&self) -> Result<Examined> {
        let (finish, mut start) = (self.finish()?, self.workflow.start("finish"));
        (start.isolation, start.base) =
            (Some(Isolation::Worktree), Some(finish.landing.commit.to_string()));
        (start.check, start.group, start.idle_seconds) = (finish.check.clone(), None, None);
        let exec = build!(Exec { command: vec![":".to_owned()], shell: true, close_stdin: true })
            .with_options(start);
        let mut examined = self.runs.examine_exec(&exec, &self.submitter)?;
        examined.request.warnings.clear();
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
                (None, vec![Warning::new("not-ticked", format!("no box was ticked: {error}"))])
            }
        };
        for attempt in self.workflow.attempts.values().filter(|it| it.has_worktree) {
            let call = build!(Remove { run: attempt.run.to_string() });
            if let Err(error) =
                self.runs.remove_worktree(call, Submitter::clone(&self.submitter)).await
            {
                warnings.push(Warning::new(
                    "worktree-kept",
                    format!("the worktree of run {} stays: {error}. {}", attempt.run, error.hint),
                ));
            }
        }
        let deleted = self.blocking(Self::delete_branch).await;
        warnings.extend(deleted.err().map(|error| Warning::new("branch-kept", error.message)));
        self.commit("changed", move |workflow| {
            workflow.warn(warnings);
            let board = workflow.the_board_mut();
            board.finish.iter_mut().for_each(|it| it.landing.ticked = ticked.clone());
            board.is_finished = true;
            Ok(())
        })
        .await
    }

    /// In the todo as it is now, for the tasks that still read as they did.
    fn tick(&self) -> Result<(Option<std::path::PathBuf>, Option<Warning>)> {
        let (workflow, finish) = (&self.workflow, self.finish()?);
        let Some(todo) =
            self.runs.checkpoint_again(&workflow.checkpoint.id, &workflow.checkpoint.dir)?.todo
        else {
            return Ok((None, None));
        };
        let bytes = input::read("the todo", &todo)?;
        let list = Checklist::read(&decode(&bytes)?, false).map_err(|it| it.at(todo.display()))?;
        let text = String::from_utf8(bytes)
            .map_err(|_| Error::invalid(format!("{} is not UTF-8", todo.display()), ""))?;
        let landed = workflow
            .the_board()
            .tasks
            .iter()
            .filter(|it| it.line > 0 && finish.parts.contains(&it.part));
        let definitions: Vec<_> = list.items.iter().map(Item::definition).collect();
        let (mut lines, mut changed) = (Vec::new(), Vec::new());
        for task in landed {
            let alike =
                list.items.iter().zip(&definitions).filter(|(_, it)| **it == task.definition);
            match alike.min_by_key(|(item, _)| item.id != task.id) {
                Some((item, _)) => lines.push(item.line),
                None => changed.push(&task.id),
            }
        }
        let ticked = list.tick(&text, |item| lines.contains(&item.line));
        if ticked != text {
            rewrite(&todo, &ticked)?;
        }
        let message = format!(
            "{} no longer has these as they were carried out, so they are not ticked: {}",
            todo.display(),
            some_of(&changed, 10)
        );
        Ok((
            Some(todo).filter(|_| !lines.is_empty()),
            (!changed.is_empty()).then(|| Warning::new("not-ticked", message)),
        ))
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

/// Over the old text, which it all but equals. That keeps its links, owner and mode.
fn rewrite(path: &Path, text: &str) -> Result<()> {
    let write = |mut file: std::fs::File| {
        std::io::Write::write_all(&mut file, text.as_bytes())?;
        file.set_len(text.len() as u64)?;
        files::sync_file(&file).inspect(|()| crash_point())
    };
    std::fs::File::options()
        .write(true)
        .open(path)
        .and_then(write)
        .map_err(|cause| Error::io("write", path, &cause))
}
