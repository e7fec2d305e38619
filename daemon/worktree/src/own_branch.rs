//! Lands work on the very branch that its worktree is on, which a handoff named.

use super::Worktree;
use cwctl_git::{
    Git, trees,
    work::{Committing, Work},
};
use cwctl_protocol::{Result, build, review::Integration};
use jiff::Timestamp;

/// The reviewed commit takes the place of the worker's own, unless some of those were pushed.
/// The files stay as they are. `git` is in the user's checkout, whose config applies.
pub fn land_on_own_branch(
    worktree: &mut Worktree,
    git: &Git,
    work: Work,
    how: &Committing,
) -> Result<Integration> {
    let (branch, base) =
        (worktree.record.info.branch.clone(), work.start.head.clone().unwrap_or_default());
    let tip = worktree.shared.branch_tip(&branch)?.unwrap_or_default();
    let count = |more: &[&str]| {
        git.call("rev-list --count").arg(&tip).arg(format!("^{base}")).args(more).arg("--").text()
    };
    let is_pushed = count(&[])? != count(&["--not", "--remotes"])?;
    let before = if is_pushed { tip.clone() } else { base };
    let (commit, warnings) =
        work.reviewed(git, Some(&before))?.commit(git, how, &branch, &before)?;
    trees::publish(git, &commit, &before)?;
    worktree.record.landed = Some(commit.clone());
    worktree.save()?;
    let own = worktree.git()?.without_store();
    own.call("update-ref -m")
        .arg("cwctl: integrate")
        .arg(worktree.branch_ref())
        .args([&commit, &tip])
        .run()?;
    own.call("reset --quiet --mixed").run()?;
    let checkout = Some(worktree.record.info.path.clone());
    Ok(build!(Integration { branch, before, commit, checkout, time: Timestamp::now(), warnings }))
}
