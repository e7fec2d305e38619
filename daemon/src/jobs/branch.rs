//! A board's branch: makes it, notices that someone has moved it or added to it, and clears it away.

use crate::views::View;
use cwctl_core::job::{Board, Job, Task};
use cwctl_git::{Git, Repo, branch, integrate::Commits, store::Span};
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
    let repo: Repo = job.the_board().repo.read()?;
    // The checkout may have been a worktree of the user's that is gone.
    Git::new(if repo.git_dir.exists() { repo } else { repo.shared() }, env)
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
    let attempts = Vec::from_iter(tasks.filter_map(|task| Some((&task.id, task.attempt(job)?))));
    // A branch that has a commit has the one which that was made on. Most often only the tip is left to ask for.
    let built_on = attempts.iter().filter(|(_, attempt)| attempt.commit != attempt.commit_before);
    let built_on: HashSet<_> =
        built_on.filter_map(|(_, attempt)| attempt.commit_before.as_ref()).collect();
    let commits = attempts.iter().filter_map(|(_, attempt)| attempt.commit.as_ref());
    if commits.filter(|commit| !built_on.contains(commit)).all(|commit| has(&tip, commit)) {
        return Ok(tip);
    }
    let lost = attempts
        .iter()
        .filter(|(_, attempt)| attempt.commit.as_ref().is_some_and(|commit| !has(&tip, commit)));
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

/// The commits of the branch `name` that the board has merged on the way to `tip`, oldest first.
pub fn merged_from(git: &Git, job: &Job, name: &str, tip: &ObjectId) -> Vec<ObjectId> {
    let merges = job.the_board().merges.iter().filter(|merge| merge.name == name);
    let is_in = |commit: &&ObjectId| git.is_ancestor(commit, tip).unwrap_or(false);
    merges.map(|merge| &merge.tip).filter(is_in).cloned().collect()
}

/// The board's commits up to `tip`, as they are headed for the branch `into`.
pub fn commits_of<'a>(
    job: &'a Job,
    tip: &'a ObjectId,
    merged: &'a [ObjectId],
    into: &str,
) -> Commits<'a> {
    let board = job.the_board();
    let began_on_target = board.began_on_target && board.target_branch.as_deref() == Some(into);
    Commits { base: &board.base_revision, head: tip, began_on_target, merged }
}

/// The two commits whose difference is the board's own work. A finished board's branch may be gone.
pub fn span_of_branch(git: &Git, job: &Job) -> Result<[ObjectId; 2]> {
    let board = job.the_board();
    let tip = match finished_tip(board) {
        Some(tip) => tip,
        None => tip_with(git, job, std::iter::empty())?,
    };
    // What others have pushed to the branch itself is part of its work.
    let own_branch = format!("/{}", board.branch);
    let of_target = board.merges.iter().filter(|merge| !merge.name.ends_with(&own_branch));
    let mut merged = of_target.rev().map(|merge| &merge.tip);
    let base = merged.find(|commit| git.is_ancestor(commit, &tip).unwrap_or(false));
    Ok([base.unwrap_or(&board.base_revision).clone(), tip])
}

fn finished_tip(board: &Board) -> Option<ObjectId> {
    board.finish.as_ref().filter(|_| board.is_finished)?.span.read::<Span>().ok()?.end?.head
}

/// Whether `given` is the commit's id, or enough of it.
pub fn is_named_by(commit: &ObjectId, given: Option<&str>) -> bool {
    given.is_some_and(|id| {
        id.len() >= LEAST_DIGITS && commit.as_str().starts_with(&id.to_lowercase())
    })
}

/// Blocks. Refuses the commits up to `tip` that the board did not make and that would be new to `into`.
pub fn require_reviewed(
    view: &View,
    git: &Git,
    job: &Job,
    tip: &ObjectId,
    into: &str,
) -> Result<()> {
    let board = job.the_board();
    let users = if into == board.branch { board.target_branch.as_deref() } else { Some(into) };
    let call = git.call("rev-list --ignore-missing --reverse --topo-order --parents").arg(tip);
    let call = call
        .arg(format!("^{}", board.base_revision))
        .args(board.merges.iter().map(|merge| format!("^{}", merge.tip)))
        .args(users.map(|user| format!("^refs/heads/{user}")));
    let listed = call.arg("--").text()?;
    let (lines, mut made): (HashSet<_>, _) = (listed.lines().collect(), HashSet::new());
    made.extend(board.merges.iter().filter_map(|merge| Some(merge.commit.as_ref()?.to_string())));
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

/// For a board that is being cleared or pruned. Its branch goes, unless the user named it. It is an error
/// if the branch has commits that no other has, unless `discards`. Returns whether there was one to delete.
pub fn clear_branch(job: &Job, discards: bool, env: &Environment) -> Result<bool> {
    let Some(board) = job.board().filter(|board| board.has_branch && !board.is_branch_named) else {
        return Ok(false);
    };
    let repo: Repo = board.repo.read()?;
    if !repo.common_dir.exists() {
        return Ok(false);
    }
    let git = Git::new(repo.shared(), env)?;
    let Some(tip) = git.branch_tip(&board.branch)? else { return Ok(false) };
    let call =
        git.call("rev-list -1").arg(&tip).arg(format!("^{}", board.base_revision)).arg("--not");
    let call = call.arg(format!("--exclude={}", board.branch));
    let only_here =
        call.args(["--exclude=cwctl/*", "--branches", "--tags", "--remotes", "--"]).text()?;
    let has_landed = !board.can_reopen() && finished_tip(board).as_ref() == Some(&tip);
    if only_here.is_empty() || has_landed || discards {
        branch::delete(&git, &board.branch, &tip)?;
        if git.branch_tip(&board.branch)?.is_none() {
            return Ok(true);
        }
        let problem = format!("`{}` is checked out", board.branch);
        return Err(Error::new(ErrorKind::WrongState, problem, "`git worktree list` shows where."));
    }
    Err(Error::new(
        ErrorKind::WouldLoseWork,
        format!("`{}` has accepted work that no other branch has", board.branch),
        format!("Merge it, or throw it away with `{} --discard`.", job.command("clear")),
    ))
}
