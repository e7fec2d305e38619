//! A board's branch: makes it, notices that someone has moved it or added to it, and clears it away.

use crate::views::View;
use cwctl_core::job::{Job, Task};
use cwctl_git::{Git, Repo, branch, store::Span};
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result,
    text::{count, some_of},
};
use cwctl_system::faults::crash_point;
use std::collections::HashSet;

/// How much of their patches goes with the refusal of unreviewed commits.
const SHOWN_BYTES: usize = 16 << 10;

/// A shorter prefix would match other commits too easily.
const LEAST_DIGITS: usize = 7;

pub fn board_git(job: &Job, env: &Environment) -> Result<Git> {
    Git::new(job.the_board().repo.read()?, env)
}

pub fn make_branch(job: &Job, env: &Environment) -> Result<()> {
    let (git, board) = (board_git(job, env)?, job.the_board());
    // The last daemon may have died just after it had made the branch.
    if git.branch_tip(&board.branch)?.as_ref() == Some(&board.base_revision) {
        return Ok(());
    }
    branch::require_new(&git, &board.branch)?;
    branch::create(&git, &board.branch, &board.base_revision).inspect(|()| crash_point())
}

/// The branch's tip, if it has the work of all `tasks` that were integrated.
pub fn tip_with<'a>(
    git: &Git,
    job: &Job,
    tasks: impl Iterator<Item = &'a Task>,
) -> Result<ObjectId> {
    let board = job.the_board();
    let has = |tip: &ObjectId, commit: &ObjectId| git.is_ancestor(commit, tip).unwrap_or(false);
    let Some(tip) = git.branch_tip(&board.branch)? else {
        let commits = job.attempts.values().filter_map(|attempt| attempt.commit.as_ref());
        let last =
            commits.fold(&board.base_revision, |last, it| if has(it, last) { it } else { last });
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("the board's branch `{}` is gone", board.branch),
            format!(
                "`git branch {} {}` brings it back.",
                shlex::try_quote(&board.branch).unwrap_or_default(),
                last.short()
            ),
        ));
    };
    let attempts = tasks.filter_map(|task| Some((&task.id, task.attempt(job)?)));
    let lost =
        attempts.filter(|(_, it)| it.commit.as_ref().is_some_and(|commit| !has(&tip, commit)));
    let lost: Vec<_> = lost.map(|(id, attempt)| format!("{id} (run {})", attempt.run)).collect();
    if lost.is_empty() {
        return Ok(tip);
    }
    Err(Error::new(
        ErrorKind::TreeChanged,
        format!("`{}` no longer has the work of {}", board.branch, some_of(lost, 20)),
        "Put the branch back where it was, which `git reflog` knows, or `cwctl integrate` each of those runs again.",
    ))
}

/// Blocks. Refuses the commits up to `tip` that no integration made and that would be new to
/// `into`, unless `reviewed` names that very tip.
pub fn require_reviewed(
    view: &View,
    git: &Git,
    job: &Job,
    tip: &ObjectId,
    into: &str,
    reviewed: Option<&str>,
) -> Result<()> {
    if reviewed
        .is_some_and(|id| id.len() >= LEAST_DIGITS && tip.as_str().starts_with(&id.to_lowercase()))
    {
        return Ok(());
    }
    let board = job.the_board();
    let users = if into == board.branch { board.target_branch.as_deref() } else { Some(into) };
    let call = git.call("rev-list --ignore-missing --reverse --topo-order --parents").arg(tip);
    let call = call
        .arg(format!("^{}", board.base_revision))
        .args(users.map(|user| format!("^refs/heads/{user}")));
    let listed = call.arg("--").text()?;
    let (lines, mut made): (HashSet<_>, _) = (listed.lines().collect(), HashSet::new());
    for attempt in job.attempts.values() {
        let Some(commit) = &attempt.commit else { continue };
        let done = view.run(&attempt.run).ok().and_then(|run| run.status.integration.clone());
        match done.map(|done| done.before) {
            Some(before) if !lines.contains(&*format!("{commit} {before}")) => {
                let range =
                    git.call("rev-list").arg(commit).arg(format!("^{before}")).arg("--").text()?;
                made.extend(range.lines().map(str::to_owned));
            }
            _ => drop(made.insert(commit.to_string())),
        }
    }
    let commits = listed.lines().filter_map(|line| line.split(' ').next());
    let foreign: Vec<_> = commits.filter(|commit| !made.contains(*commit)).collect();
    if foreign.is_empty() {
        return Ok(());
    }
    let call = git
        .call("diff-tree --stdin --always --pretty -r --cc --stat -p --no-ext-diff --no-textconv");
    let mut shown = call.input(foreign.join("\n") + "\n").text().unwrap_or_default();
    shown.truncate(shown.floor_char_boundary(SHOWN_BYTES));
    let short = some_of(foreign.iter().map(|commit| &commit[..12]), 10);
    Err(Error::new(
            ErrorKind::UnreviewedCommits,
            format!("`{}` has {} that no accepted task made: {short}", board.branch, count(foreign.len(), "commit", "commits")),
            format!(
                "Nothing was landed. `git show` has each in full. To land them, finish again with `--reviewed {}`.",
                tip.short()
            ),
        )
        .with_output(Some(shown)))
}

/// Deletes the branch of a board whose work is in the commit `landed`, unless the user named it.
pub fn delete_landed_branch(job: &Job, landed: &ObjectId, env: &Environment) -> Result<()> {
    let (git, board) = (board_git(job, env)?, job.the_board());
    match git.branch_tip(&board.branch)? {
        Some(tip) if !board.is_branch_named && git.is_ancestor(&tip, landed)? => {
            branch::delete(&git, &board.branch, &tip)
        }
        _ => Ok(()),
    }
}

/// For a board that is being pruned. Its branch goes, unless the user named it. It is an error if the
/// branch has commits that no other has.
pub fn clear_branch(job: &Job, env: &Environment) -> Result<()> {
    let Some(board) = job.board().filter(|board| board.has_branch && !board.is_branch_named) else {
        return Ok(());
    };
    let repo: Repo = board.repo.read()?;
    if !repo.common_dir.exists() {
        return Ok(());
    }
    let git = Git::new(repo.shared(), env)?;
    let Some(tip) = git.branch_tip(&board.branch)? else { return Ok(()) };
    let call =
        git.call("rev-list -1").arg(&tip).arg(format!("^{}", board.base_revision)).arg("--not");
    let call = call.arg(format!("--exclude={}", board.branch));
    let only_here =
        call.args(["--exclude=cwctl/*", "--branches", "--tags", "--remotes", "--"]).text()?;
    let landed = board.finish.as_ref().filter(|_| board.is_finished);
    let landed_tip = landed.and_then(|finish| finish.span.read::<Span>().ok()?.end?.head);
    if only_here.is_empty() || landed_tip.as_ref() == Some(&tip) {
        return branch::delete(&git, &board.branch, &tip);
    }
    Err(Error::new(
        ErrorKind::WouldLoseWork,
        format!("`{}` has accepted work that no other branch has", board.branch),
        format!("Merge it, or delete it with `git branch -D {}`, and prune again.", board.branch),
    ))
}
