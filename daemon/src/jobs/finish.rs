//! Settles the commit that a board's finish is to land, and the check that it has to pass. All of it blocks.

use super::branch::{self, board_git, commits_of};
use crate::{
    review::work::{existing_branch, place_of},
    validate,
    views::View,
};
use cwctl_core::{
    Opaque,
    job::{
        Job, Landing, Task,
        board::{TargetMerge, tasks_to_land},
    },
    lease::require_unleased,
};
use cwctl_git::{Git, snapshot::Snapshot, store::Span};
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result, build,
    plan::{EndsIn, FinishPlan, Landed},
    status::{Warning, WarningKind},
    text::some_of,
};
use cwctl_system::digest;

pub enum Drafted {
    Finish(Box<Landing>, Vec<Warning>),
    /// A task has to make this merge first.
    Conflict(TargetMerge, Error),
}

/// Where the call leaves the work. None if it is to land on a branch of the user's.
pub fn ending_of(job: &Job, call: &FinishPlan) -> Option<EndsIn> {
    let board = job.the_board();
    match call.pr {
        true => Some(EndsIn::PullRequest),
        false => board.ends_in.filter(|_| call.into.is_none()),
    }
}

pub fn draft_finish(
    view: &View,
    job: &Job,
    call: &FinishPlan,
    env: &Environment,
) -> Result<Drafted> {
    let board = job.the_board();
    let tasks = tasks_to_land(job, call.partial)?;
    let git = board_git(job, env)?;
    let source = branch::tip_with(&git, job, tasks.iter().copied())?;
    let ends_in = ending_of(job, call);
    let target = call.into.as_ref().or(board.target_branch.as_ref());
    let into = if ends_in.is_some() { Some(&board.branch) } else { target }.ok_or_else(|| {
        Error::invalid(
            "the board began on a detached HEAD, and has no branch to go into",
            "Name one with --into.",
        )
    })?;
    let (into, before) = existing_branch(&git, into, None)?;
    if into == board.branch && !board.is_branch_named && ends_in.is_none() {
        return Err(Error::invalid(
            format!("`{into}` is the board's own branch"),
            "Name the branch to land it on.",
        ));
    }
    if !branch::is_named_by(&source, call.reviewed.as_deref()) {
        branch::require_reviewed(view, &git, job, &source, &into)?;
        require_last_review(job, &source)?;
    }
    require_unleased(view, &place_of(&git, &into)?.1, None)?;
    if ends_in == Some(EndsIn::PullRequest) {
        require_nothing_dropped(&git, job, &source)?;
    }

    let message = format!("Plan {}: {}", job.id, some_of(tasks.iter().map(|task| &task.id), 8));
    let merged = branch::merged_from(&git, job, &into, &source);
    let commits = commits_of(job, &source, &merged, &into);
    let (commit, mut warnings) = match commits.merged(&git, &message, &into, &before) {
        Err(error) if error.kind != ErrorKind::Conflict => return Err(error),
        Err(error) if commits.began_on_target && commits.were_dropped_by(&git, &before)? => {
            return Err(error.with_hint(format!(
                "Nothing was changed. `{into}` no longer has commits that the work was built on. Put them back, or finish \
                 --into a branch that has them."
            )));
        }
        Err(error) => {
            return Ok(Drafted::Conflict(
                TargetMerge { name: into, tip: before, commit: None },
                error,
            ));
        }
        Ok(merged) => merged,
    };
    let check = check_of_branch(job, &tasks, call.check.as_ref())?;
    if check.is_none() {
        warnings.push(Warning::new(
            WarningKind::NotChecked,
            "the merged tree was not checked, for lack of a check",
        ));
    }
    let landed = build!(Landed { branch: into, before, commit });
    let finish = Landing {
        parts: tasks.iter().map(|task| task.part.clone()).collect(),
        ends_in,
        pull_request_base: call.into.clone().filter(|_| call.pr),
        ..landing(&git, [&board.base_revision, &source], landed, check)?
    };
    Ok(Drafted::Finish(Box::new(finish), warnings))
}

/// A finish that gives tasks up has had no such review, and the user knows that it is partial.
fn require_last_review(job: &Job, tip: &ObjectId) -> Result<()> {
    if !job.tasks.iter().all(|task| task.is_complete(job)) || !job.lacks_last_review() {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::UnreviewedCommits,
        "the reviewer has not accepted the whole branch",
        format!(
            "Nothing was landed. `{}` has its findings. To overrule it, finish again with `--reviewed {}`.",
            job.command("report"),
            tip.short()
        ),
    ))
}

/// A push would publish the commits that the user has since taken off their own branch.
fn require_nothing_dropped(git: &Git, job: &Job, source: &ObjectId) -> Result<()> {
    let Some(name) = &job.the_board().target_branch else { return Ok(()) };
    let Some(tip) = git.branch_tip(name)? else { return Ok(()) };
    let merged = branch::merged_from(git, job, name, source);
    let commits = commits_of(job, source, &merged, name);
    let call = git.call("rev-list -1").arg(commits.base).args(&merged);
    if !commits.began_on_target
        || call.args(["--not", tip.as_str(), "--remotes", "--"]).text()?.is_empty()
    {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::TreeChanged,
        format!(
            "the board's branch has commits that you have taken off `{name}`, and never pushed"
        ),
        format!(
            "Nothing was pushed. `{} --into BRANCH` lands the work without them.",
            job.command("finish")
        ),
    ))
}

/// `span` are the commits before and after the work that it brings.
pub fn landing(
    git: &Git,
    span: [&ObjectId; 2],
    landed: Landed,
    check: Option<String>,
) -> Result<Landing> {
    let (start, end) = (Snapshot::of_commit(git, span[0])?, Snapshot::of_commit(git, span[1])?);
    let tree = git.tree_of(Some(&landed.commit))?;
    Ok(Landing {
        span: Opaque::of(&Span::new(&git.repo, &start, Some(&end))),
        check_part: format!("check:{}", digest::of(format!("{tree} {check:?}"))),
        check,
        landing: landed,
        ..Landing::default()
    })
}

/// The check of a branch that has these tasks, unless one is `given` or a finish was given one.
pub fn check_of_branch(
    job: &Job,
    tasks: &[&Task],
    given: Option<&String>,
) -> Result<Option<String>> {
    match given.or(job.the_board().final_check.as_ref()) {
        Some(check) => validate::command("check", check),
        None => all_checks(job, tasks),
    }
}

/// Each distinct one, in a shell of its own, and named in the log.
fn all_checks(job: &Job, tasks: &[&Task]) -> Result<Option<String>> {
    let mut checks: Vec<&String> = Vec::new();
    // An added task has only the checks of the others.
    let of_todo = tasks.iter().filter(|task| task.cause.is_none());
    for check in of_todo.filter_map(|task| task.check.as_ref()).chain(&job.options.check) {
        checks.extend(Some(check).filter(|check| !checks.contains(check)));
    }
    let quoted = checks
        .iter()
        .map(|check| shlex::try_quote(check).unwrap_or_default())
        .collect::<Vec<_>>()
        .join(" ");
    let script = match checks[..] {
        [] => String::new(),
        [only] => only.clone(),
        _ => format!(
            r#"for check in {quoted}; do printf '$ %s\n' "$check"; /bin/sh -c "$check" || exit; done"#
        ),
    };
    validate::command("check", &script).map_err(|error| {
        error.with_hint("The tasks' checks are too many. Give one for all with --check.")
    })
}
