//! `plan.finish`: settles the commit that is to land, and has the driver land it.

use super::{FINISH, Finish, Task, branch};
use crate::run::{
    Submitter, Supervisor,
    review::integrate::{existing_branch, place_of},
    validate,
    workflow::{Subject, Workflow},
};
use cwctl_git::{Git, integrate::Commits, snapshot::Snapshot, store::Span};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, Result, RunId, build,
    plan::{FinishPlan, Landed, Plan},
    status::{Warning, WarningKind},
    text::some_of,
};
use cwctl_system::{blocking, digest};
use std::sync::Arc;

impl Supervisor {
    pub async fn finish_plan(
        self: &Arc<Self>,
        call: FinishPlan,
        submitter: Submitter,
    ) -> Result<Plan> {
        call.into.as_deref().map(|branch| validate::name("into", branch)).transpose()?;
        self.recover_own_runs(&submitter).await?;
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
                let given = call.check.clone().filter(|it| !it.trim().is_empty());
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
                    let board = workflow.the_board_mut();
                    board.final_check = given.or(board.final_check.take());
                    board.finish = Some(Finish { seq: writer.moment().seq, ..finish });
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
        let source = branch::tip_with(&git, workflow, landed.iter().copied())?;
        let into = call.into.as_ref().or(board.target_branch.as_ref());
        let into = into.ok_or_else(|| {
            Error::invalid(
                "the board began on a detached HEAD, and has no branch to go into",
                "Name one with --into.",
            )
        })?;
        let (into, before) = existing_branch(&git, into, None)?;
        if into == board.branch && !board.is_branch_named {
            return Err(Error::invalid(
                format!("`{into}` is the board's own branch"),
                "Name the branch to land it on.",
            ));
        }
        self.require_reviewed(&git, workflow, &source, &into, call.reviewed.as_deref())?;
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
        let commits = Commits { base: &board.base_revision, head: &source, began_on_target };
        let (commit, mut warnings) = commits.merged(&git, message, &into, &before).map_err(|error| match error.kind {
            ErrorKind::Conflict => error.with_hint(format!("Nothing was changed. Check out `{}`, merge `{into}` into it, and finish again.", board.branch)),
            _ => error,
        })?;
        let check = match call.check.as_ref().or(board.final_check.as_ref()) {
            Some(check) => validate::command("check", check)?,
            None => all_checks(workflow, &landed)?,
        };
        warnings.extend(check.is_none().then(|| {
            Warning::new(
                WarningKind::NotChecked,
                "the merged tree was not checked, for lack of a check",
            )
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
