//! `run.integrate`: checks that the work is still what was accepted, and has a chore commit it.

use super::{chores, verdict};
use crate::run::{
    Submitter, Supervisor,
    state::{
        record::Record,
        request::{Integrating, Request, Task},
    },
    validate,
};
use cwctl_git::{Git, Repo, Scope, some_paths, store::Span, trees, work::Work};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, Result,
    input::suggest,
    review::Integrate,
    status::{Mode, State, Status},
    worktree::Worktree,
};
use cwctl_worktree as worktree;
use std::{path::PathBuf, sync::Arc};

impl Supervisor {
    pub async fn integrate(
        self: &Arc<Self>,
        call: Integrate,
        submitter: Submitter,
    ) -> Result<Status> {
        call.into.as_deref().map(|branch| validate::name("into", branch)).transpose()?;
        call.message.as_deref().map(|text| validate::text("message", text)).transpose()?;
        self.recover_own_runs(&submitter).await?;
        let record = self.find(call.run.clone()).await?;
        let examine = move |this: &Self, record: &Arc<Record>, submitter: &Submitter| {
            this.examine_integration(record, &call, submitter)
        };
        self.do_chore(record, submitter, examine).await
    }

    fn examine_integration(
        &self,
        record: &Arc<Record>,
        call: &Integrate,
        submitter: &Submitter,
    ) -> Result<Option<Request>> {
        let (run, status) = (record.id(), &record.status);
        let mut span = self.accepted_work(record, submitter)?;
        let tree = status
            .worktree
            .as_ref()
            .map(|it| worktree::Record::load(&self.root, &it.id))
            .transpose()?;
        // Merges follow the attributes of the user's checkout, not those that a worker wrote.
        span.repo = tree.as_ref().map_or(span.repo, |tree| tree.parent.clone());
        if !span.repo.git_dir.exists() {
            span.repo = Repo::shared(&span.repo);
        }
        let git = Git::new(span.repo.clone(), &submitter.env)?;
        let usual = tree.as_ref().map_or(&span.start.branch, |tree| &tree.info.target_branch);
        let of_board = self.integration_branch(record, call.into.as_deref())?;
        let branch = of_board.as_ref().or(call.into.as_ref()).or(usual.as_ref()).ok_or_else(|| {
            let problem = format!(
                "run {run} started from a detached HEAD, so it has no branch of its own to go into"
            );
            Error::invalid(problem, "Name one with --into.")
        })?;
        // A handoff's branch is the user's to push, and any other is only the run's scratch space.
        let scratch =
            status.worktree.as_ref().filter(|_| tree.as_ref().is_none_or(|it| !it.is_handed));
        let (branch, tip) = existing_branch(&git, branch, scratch)?;
        if let Some(done) = status.integration.as_ref().filter(|done| done.branch == branch)
            && git.is_ancestor(&done.commit, &tip).unwrap_or(false)
        {
            return Ok(None);
        }
        let (checkout, scope) = place_of(&git, &branch)?;
        let verdict = status.verdict.clone().unwrap_or_default();
        let message =
            match call.message.clone().or(verdict.message).or(status.commit_message.clone()) {
                Some(message) => message,
                None => self.request(record)?.default_commit_message(),
            };
        let work = Work { start: &span.start, end: span.end.as_ref().unwrap_or(&span.start) };
        let (kept, warning) = self.kept_commits(record, &self.store(record).open(&git)?, work)?;
        let is_own_branch = tree
            .as_ref()
            .is_some_and(|it| checkout.as_ref() == Some(&it.info.path) && it.info.branch == branch);
        let is_in_place = tree.is_none();
        let remedy = match tree {
            Some(_) => {
                let onto = shlex::try_quote(&branch).unwrap_or_default();
                format!(
                    "`cwctl retry {run} --onto {onto}` has a worker resolve it, for a new review."
                )
            }
            None => "The work is in your checkout: commit and merge it with Git.".to_owned(),
        };
        let task = Task::Integrate(Box::new(Integrating {
            span,
            branch,
            checkout,
            message,
            remedy,
            keeps_commits: kept.is_some(),
            skips_hooks: verdict.no_verify,
            is_in_place,
            is_own_branch,
            warnings: Vec::from_iter(warning),
        }));
        Ok(Some(chores::request(record, scope, task)))
    }

    fn accepted_work(&self, record: &Arc<Record>, submitter: &Submitter) -> Result<Span> {
        let (run, status) = (record.id(), &record.status);
        self.require_at_rest(record)?;
        let wrong_state = |problem, hint| Error::new(ErrorKind::WrongState, problem, hint);
        let review = format!("Review it with `cwctl diff {run}`, then `cwctl accept {run}`.");
        let verdict = status.verdict.as_ref().filter(|_| status.state == State::Accepted);
        let verdict = verdict.ok_or_else(|| {
            wrong_state(format!("run {run} is {}, not accepted", status.state), review.clone())
        })?;
        if verdict.tree.is_none() || (status.mode == Mode::ReadOnly && status.worktree.is_none()) {
            let hint = "Only a writer's work in a Git checkout can be integrated.".to_owned();
            return Err(wrong_state(format!("run {run} has nothing to integrate"), hint));
        }
        let changed = |what: String| {
            Error::new(
                ErrorKind::TreeChanged,
                format!("run {run} has changed since it was accepted: {what}"),
                &review,
            )
        };
        let span = self.store(record).load(&verdict::span_name(run))?;
        let is_accepted = |span: &Span| {
            span.end.as_ref().is_some_and(|it| {
                (Some(&it.tree), &it.head) == (verdict.tree.as_ref(), &verdict.head)
            })
        };
        let span = span
            .filter(is_accepted)
            .ok_or_else(|| changed("its record is not the verdict's".to_owned()))?;
        let Some(worktree) = &status.worktree else { return Ok(span) };
        self.require_unleased(&Scope { path: worktree.path.clone(), is_git: true }, run)?;
        if let Some((now, accepted)) =
            self.view(record, false, &submitter.env)?.zip(span.end.as_ref())
        {
            let files = trees::changed_paths(&now.git, &accepted.tree, &now.end.tree)?;
            let landed = worktree::Record::load(&self.root, &worktree.id)?.landed;
            let has_moved =
                now.end.head != accepted.head && (landed.is_none() || now.end.head != landed);
            if !files.is_empty() || has_moved {
                return Err(changed(if files.is_empty() {
                    "its HEAD has moved".to_owned()
                } else {
                    some_paths(files)
                }));
            }
        }
        Ok(span)
    }
}

/// Where a branch is checked out, and the lease that moving it takes.
pub fn place_of(git: &Git, branch: &str) -> Result<(Option<PathBuf>, Scope)> {
    let checkout = git.checkout_of(branch)?.filter(|top| top.exists());
    let of_ref =
        || Scope { path: git.repo.common_dir.join("refs/heads").join(branch), is_git: true };
    let scope = checkout.as_deref().map_or_else(of_ref, Scope::of);
    Ok((checkout, scope))
}

/// A local branch's short name, and its tip.
pub fn existing_branch(
    git: &Git,
    branch: &str,
    worktree: Option<&Worktree>,
) -> Result<(String, ObjectId)> {
    let branch = branch.strip_prefix("refs/heads/").unwrap_or(branch);
    if worktree.is_some_and(|it| it.branch == branch) {
        return Err(Error::invalid(format!("`{branch}` is the run's own branch"), "Name another."));
    }
    if let Some(tip) = git.branch_tip(branch)? {
        return Ok((branch.to_owned(), tip));
    }
    let known = cwctl_git::branch::all(git)?;
    let hint = suggest(branch, known.lines())
        .unwrap_or_else(|| "Name a local branch, or make it with `git branch`.".to_owned());
    Err(Error::new(ErrorKind::NotFound, format!("there is no branch `{branch}`"), hint))
}
