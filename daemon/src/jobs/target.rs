//! Sees whether a board's target branch has moved, and merges it. All of it blocks.

use super::{
    branch::{self, board_git, commits_of},
    finish::{check_of_branch, landing},
};
use cwctl_core::job::{Job, Look, board::TargetMerge};
use cwctl_git::{committer::Committer, trees};
use cwctl_protocol::{Environment, ObjectId, Result, build, plan::Landed};

/// A branch's name for people, and its tip.
pub type Target = (String, ObjectId);

/// None if the branch is gone.
pub fn local_target(job: &Job, env: &Environment) -> Result<Option<Target>> {
    let Some(name) = job.the_board().target_branch.clone() else { return Ok(None) };
    Ok(board_git(job, env)?.branch_tip(&name)?.map(|tip| (name, tip)))
}

pub fn look(job: &Job, (name, target): Target, env: &Environment) -> Result<Look> {
    let (git, board) = (board_git(job, env)?, job.the_board());
    let tasks =
        Vec::from_iter(job.tasks.iter().filter(|task| !task.is_ticked && task.is_complete(job)));
    if target == board.base_revision || tasks.is_empty() {
        return Ok(Look::Level);
    }
    let Some(tip) = git.branch_tip(&board.branch)? else { return Ok(Look::Level) };
    if git.is_ancestor(&target, &tip)? {
        return Ok(Look::Level);
    }
    // A merge would bring back what the user has taken off their branch. The finish makes the commits again.
    let merged = branch::merged_from(&git, job, &name, &tip);
    if board.target_branch.as_ref() == Some(&name)
        && commits_of(job, &tip, &merged, &name).were_dropped_by(&git, &target)?
    {
        return Ok(Look::Level);
    }
    let mut merge = TargetMerge { name, tip: target.clone(), commit: None };
    let commit = if git.is_ancestor(&tip, &target)? {
        target
    } else {
        let merged = trees::merge_commits(&git, &target, &tip)?;
        if !merged.conflicts.is_empty() {
            return Ok(Look::Conflicts(merge));
        }
        // The target is the first parent, so that its own line stays the first once the board has landed.
        let message = format!("Merge {} and plan {}", merge.name, job.id);
        Committer::of(&git)?.commit(&merged.tree, &[&target, &tip], &message)?
    };
    merge.commit = Some(commit.clone());
    let landed = build!(Landed {
        branch: board.branch.clone(),
        before: tip.clone(),
        commit: commit.clone()
    });
    let landing = landing(&git, [&tip, &commit], landed, check_of_branch(job, &tasks, None)?)?;
    Ok(Look::Merges(merge, Box::new(landing)))
}
