//! Puts reviewed work on a branch: a run's as one commit, and a board's branch as it is.

use super::{
    Git,
    committer::{Committer, without_conflict},
    land::{self, Landing},
    trees,
    work::{Committing, Work},
};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, Result, build,
    review::Integration,
    status::{Warning, WarningKind},
    text::some_of,
};
use cwctl_system::files::{self, Durability};
use jiff::Timestamp;
use std::path::Path;

/// A branch that another program keeps moving is given up on after this many merges.
const TRIES: usize = 3;

pub struct Destination<'a> {
    pub branch: &'a str,
    /// That of the branch, whose lease the caller holds.
    pub checkout: Option<&'a Path>,
    /// A file for the integration, written before the branch moves. By it an integration that is
    /// repeated after a crash finds itself done.
    pub intent: &'a Path,
    /// As in [`Landing`].
    pub discarded_file: Option<&'a Path>,
}

pub fn integrate(git: &Git, work: Work, how: &Committing, to: &Destination) -> Result<Integration> {
    for _ in 0..TRIES {
        if let Some(done) = try_integrate(git, work, how, to)? {
            return Ok(done);
        }
    }
    let problem = format!("something keeps moving or checking out the branch `{}`", to.branch);
    Err(Error::new(ErrorKind::WrongState, problem, "Nothing was changed. Try again."))
}

/// None if the branch moved meanwhile.
fn try_integrate(
    git: &Git,
    work: Work,
    how: &Committing,
    &Destination { branch, checkout, intent, discarded_file }: &Destination,
) -> Result<Option<Integration>> {
    land::require_no_rebase(&git.repo, branch)?;
    let Some(tip) = git.branch_tip(branch)? else { return Ok(None) };
    if let Ok(earlier) = files::read_json::<Integration>(intent)
        && earlier.branch == branch
        && git.is_ancestor(&earlier.commit, &tip).unwrap_or(false)
    {
        return Ok(Some(earlier));
    }
    let reviewed = work.reviewed(git, Some(&tip))?;
    let (commit, warnings) = reviewed.commit(git, how, branch, &tip)?;
    let done = build!(Integration {
        branch: branch.to_owned(),
        before: tip,
        commit,
        checkout: checkout.map(Into::into),
        time: Timestamp::now(),
        warnings,
    });
    let (from, to) = (&done.before, &done.commit);
    if from == to {
        return Ok(Some(done));
    }
    trees::publish(git, to, from)?;
    files::replace_json(intent, &done, Durability::Atomic)?;
    let landing = Landing { branch, from, to, work, reviewed: &reviewed, discarded_file };
    let has_landed = land::land(git, &landing, checkout)?;
    Ok(has_landed.then_some(done))
}

/// A line of commits that is to land as it is.
pub struct Commits<'a> {
    pub base: &'a ObjectId,
    pub head: &'a ObjectId,
    /// They began on the branch that they are headed for. If that has dropped the base since, as by
    /// an amend or a reset, a merge would bring the dropped commits back.
    pub began_on_target: bool,
    /// The commits of that branch that they have merged since, which it may have dropped too.
    pub merged: &'a [ObjectId],
}

impl Commits<'_> {
    /// Whether the branch, now at `tip`, lacks a commit of its own that these were built on.
    pub fn were_dropped_by(&self, git: &Git, tip: &ObjectId) -> Result<bool> {
        for built_on in self.merged.iter().chain([self.base]) {
            if !git.is_ancestor(built_on, tip)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The commit that `branch`, now at `tip`, would get. `name` is for the message of a merge.
    pub fn merged(
        &self,
        git: &Git,
        name: &str,
        branch: &str,
        tip: &ObjectId,
    ) -> Result<(ObjectId, Vec<Warning>)> {
        let &Self { base, head, began_on_target, merged } = self;
        if head == base || git.is_ancestor(head, tip)? {
            return Ok((tip.clone(), Vec::new()));
        }
        let committer = Committer::of(git)?;
        if began_on_target && self.were_dropped_by(git, tip)? {
            let message = format!(
                "`{branch}` no longer has commits that the board built on, so the board's commits were made again on top of it"
            );
            let warnings = [Warning::new(WarningKind::CommitsReplayed, message)].into_iter();
            let commit = committer.replay([base, head], merged, branch, tip)?;
            return Ok((commit, warnings.chain(committer.warning()).collect()));
        }
        let mut warnings =
            Vec::from_iter(commits_below_base(git, merged.last().unwrap_or(base), tip)?);
        if git.is_ancestor(tip, head)? {
            return Ok((head.clone(), warnings));
        }
        let tree = without_conflict(trees::merge_commits(git, tip, head)?, branch)?;
        warnings.extend(committer.warning());
        let commit =
            committer.commit(&tree, &[tip, head], &format!("Merge \"{name}\" into {branch}"))?;
        Ok((commit, warnings))
    }
}

fn commits_below_base(git: &Git, base: &ObjectId, tip: &ObjectId) -> Result<Option<Warning>> {
    let call = git.call("rev-list --no-commit-header --format=%h%x20%<(60,trunc)%s");
    let brought = call.arg(base).arg(format!("^{tip}")).arg("--").text()?;
    let message = format!(
        "the merge also brought what the work was based on: {}",
        some_of(brought.lines().map(str::trim_end), 5)
    );
    Ok((!brought.is_empty()).then(|| Warning::new(WarningKind::BaseMerged, message)))
}
