//! `run.retry`: another attempt, told how the last one went.

use super::correction;
use crate::{
    run::{
        Submitter, Supervisor,
        state::{
            record::Record,
            request::{ForkRequest, Onto, Purpose, Request, Retried, Work},
        },
        submit::{
            start::{self, Examined, Origin},
            workplace,
        },
        validate,
    },
    sandbox::Policy,
};
use cwctl_git::{Git, work::squashed};
use cwctl_protocol::{
    CheckpointId, Error, ErrorKind, Result, build,
    checkpoint::Checkpoint,
    review::Retry,
    run::Start,
    status::{Sandbox, State, Status},
};
use cwctl_system::input;
use cwctl_worktree as worktree;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

impl Supervisor {
    pub async fn retry(self: &Arc<Self>, mut retry: Retry, caller: Option<i32>) -> Result<Status> {
        let sent = retry.env.take();
        let idempotency = start::idempotency(retry.idempotency_key.as_deref(), &retry)?;
        let record = self.find(retry.run.clone()).await?;
        let examine =
            move |this: &Self, submitter: &Submitter| this.examine_retry(&record, retry, submitter);
        self.status_after_launch(&self.submit(idempotency, sent, caller, examine).await?).await
    }

    pub(in crate::run) fn require_retriable(&self, record: &Arc<Record>) -> Result<()> {
        self.require_at_rest(record)?;
        let Some(done) = &record.status.integration else { return Ok(()) };
        let problem = format!("run {} is already integrated into `{}`", record.id(), done.branch);
        Err(Error::new(ErrorKind::WrongState, problem, "Start a new run for further changes."))
    }

    pub(in crate::run) fn examine_retry(
        &self,
        record: &Arc<Record>,
        retry: Retry,
        submitter: &Submitter,
    ) -> Result<Examined> {
        let (run, mut last) = (record.id(), self.request(record)?);
        if let Some(part) = last.part.as_ref().filter(|it| it.is_aside) {
            let problem = format!(
                "run {run} only serves {}, which runs it again when it is needed",
                part.workflow
            );
            return Err(Error::new(
                ErrorKind::WrongState,
                problem,
                "Resume that, or finish it again.",
            ));
        }
        if last.slot().is_none() {
            let problem =
                format!("run {run} is a {}, not a worker or a command", record.status.kind);
            return Err(Error::new(ErrorKind::WrongState, problem, "Give its command again."));
        }
        self.require_retriable(record)?;
        let setup_of =
            |request: &Request| request.worktree.as_ref().and_then(|it| it.setup.clone());
        let last_setup = setup_of(&last);
        self.follow_amendments(record, &mut last);
        let note = retry.note.as_deref().map(|note| validate::text("note", note)).transpose()?;
        let tree = last
            .worktree
            .as_ref()
            .map(|it| worktree::Record::load(&self.root, &it.info.id))
            .transpose()?;
        tree.as_ref().map(|tree| tree.require_usable(run)).transpose()?;
        let onto = retry
            .onto
            .as_deref()
            .map(|branch| onto(tree.as_ref(), branch, submitter))
            .transpose()?;
        // A worktree that was removed is not there to be looked at yet.
        let cwd = if tree.is_some() { "/".into() } else { last.cwd.clone() };
        let mut request = self.examine_again(record, &last, &retry, cwd, submitter)?;
        request.part.clone_from(&last.part);

        // Evidence that cannot be read is no reason to refuse another try.
        let view = self.view(record, false, &submitter.env).ok().flatten();
        let changes = view.and_then(|view| view.changes().ok());
        let (status, is_corrected) = (&record.status, note.is_some() || onto.is_some());
        request.keep_commits =
            last.keep_commits && !is_corrected && status.state != State::Rejected;
        if last.keep_commits && !request.keep_commits {
            request.warnings.push(squashed("an earlier attempt's must not land as they were"));
        }
        let accepted = status.verdict.as_ref().filter(|_| status.state == State::Accepted);
        request.retry = Some(Retried {
            commit_message: accepted
                .and_then(|it| it.message.clone().or(status.commit_message.clone())),
            of: run.clone(),
            attempt: record.status.attempt.max(1) + 1,
            first_prompt: last
                .retry
                .as_ref()
                .map_or(last.assignment(), |it| it.first_prompt.clone()),
            correction: correction::write(&record.status, changes.as_ref(), note),
            onto,
            // One that the last attempt was given, and did not get through, is still owed.
            sets_up_again: retry.setup.is_some()
                || record.status.checkout.is_none() && last.retry.iter().any(|it| it.sets_up_again),
        });
        request.check = match retry.check {
            Some(check) => validate::command("check", &check)?,
            None => last.check.clone(),
        };
        request.first_attempt = Some(last.first_attempt().clone());
        request.owner = request.owner.or(last.owner);
        (request.owned_files, request.sandbox, request.worktree) =
            (last.owned_files, last.sandbox, last.worktree);
        if let Some((isolated, setup)) = request.worktree.as_mut().zip(retry.setup) {
            (isolated.setup, isolated.is_own_setup) = (validate::command("setup", &setup)?, true);
        }
        if let Some(tree) = tree {
            request.rejoin(&tree, &self.root, &submitter.env)?;
            (request.cwd, request.scope) = (last.cwd, last.scope);
        }
        if setup_of(&request) != last_setup {
            request.retry.iter_mut().for_each(|retry| retry.sets_up_again = true);
        }
        match request.sandbox_kind() {
            Sandbox::Guard => workplace::require_guard()?,
            Sandbox::Workspace => Policy::default().probe()?,
            _ => {}
        }
        Ok(request.into())
    }

    /// The last request's work and options, with what the retry changes.
    fn examine_again(
        &self,
        record: &Record,
        last: &Request,
        retry: &Retry,
        cwd: PathBuf,
        submitter: &Submitter,
    ) -> Result<Request> {
        let mut start = choice(last, retry)?;
        (start.task_id, start.group, start.run_dir) =
            (Some(last.task_id.clone()), last.group.clone(), retry.run_dir.clone());
        start.timeout_seconds = retry.timeout_seconds.or(last.timeout_seconds);
        start.idle_seconds = retry.idle_seconds.or(last.idle_seconds);
        (start.grace_seconds, start.budget) =
            (Some(last.grace_seconds), retry.budget.or(last.budget));
        start.queue = retry.queue || last.queue;
        // It gets the last attempt's.
        start.sandbox = Some(Sandbox::None);
        let has_prompt = retry.prompt.is_some() || retry.prompt_file.is_some();
        let is_same_choice = [&retry.candidate, &retry.model, &retry.provider, &retry.thinking]
            .iter()
            .all(|it| it.is_none());
        let Some(fork) = last.fork() else {
            if has_prompt || !is_same_choice || retry.budget.is_some() || retry.steerable {
                return Err(Error::invalid(
                    "a command has no prompt, model or budget",
                    "Leave those out, or give a new command with `cwctl exec`.",
                ));
            }
            let cwd = input::folder("the cwd", &cwd)?;
            return Ok(self
                .examine_options(
                    &start,
                    cwd,
                    (&last.role, last.mode),
                    last.work.clone(),
                    submitter,
                )?
                .request);
        };
        start.prompt = if has_prompt { retry.prompt.clone() } else { Some(fork.prompt.clone()) };
        (start.prompt_file, start.cwd) = (retry.prompt_file.clone(), Some(cwd));
        (start.role, start.mode, start.steerable) =
            (Some(last.role.clone()), Some(last.mode), fork.steerable || retry.steerable);
        let mut request = self
            .examine_fork(start, self.origin_again(record, fork)?, Some(fork), submitter)?
            .request;
        let Work::Agent(new) = &mut request.work else { return Ok(request) };

        new.pool.clone_from(&fork.pool);
        if is_same_choice {
            (new.candidate, new.routing) = (fork.candidate.clone(), fork.routing.clone());
        }
        Ok(request)
    }

    /// The same checkpoint, unless its board has moved to another or its goal goes on.
    fn origin_again(&self, record: &Record, fork: &ForkRequest) -> Result<Origin> {
        let Some(mut handed) = fork.handed.clone() else {
            let amended = self.board_of(record).map(|it| it.checkpoint.clone());
            let (id, dir) = amended
                .map_or((fork.checkpoint_id.clone(), fork.checkpoint.clone()), |it| {
                    (it.id, it.dir)
                });
            return self.checkpoint_again(&id, &dir).map(Into::into);
        };
        let saved = record.status.session_file.clone().filter(|it| it.exists());
        handed.history = saved.filter(|_| handed.purpose == Purpose::Goal).or(handed.history);
        let checkpoint = build!(Checkpoint {
            id: fork.checkpoint_id.clone(),
            dir: fork.checkpoint.clone(),
            agent: cwctl_agents::named(&fork.requested.agent)?.names()[0].to_owned()
        });
        Ok(Origin { checkpoint, handed: Some(handed) })
    }

    /// Blocks. One that was at `dir`, and may have been moved.
    pub(in crate::run) fn checkpoint_again(
        &self,
        id: &CheckpointId,
        dir: &Path,
    ) -> Result<Checkpoint> {
        let reference = if dir.exists() { dir.to_string_lossy() } else { id.as_str().into() };
        let checkpoint = self.usable_checkpoint(Some(&reference))?;
        if checkpoint.id != *id {
            let problem = format!("{} no longer holds the checkpoint {id}", dir.display());
            return Err(Error::new(
                ErrorKind::CheckpointChanged,
                problem,
                "Put it back, or start a new run.",
            ));
        }
        Ok(checkpoint)
    }
}

/// Who does the work: the same as before, unless the retry says otherwise.
fn choice(last: &Request, retry: &Retry) -> Result<Start> {
    let (pool, before) =
        last.fork().map(|fork| (fork.pool.clone(), fork.requested.clone())).unwrap_or_default();
    let Retry { provider, model, thinking, .. } = retry.clone();
    if retry.candidate.is_some() {
        let problem =
            format!("run {} did not come from a pool, so it has no other candidate", last.id);
        let pool = pool.ok_or_else(|| Error::invalid(problem, "Pass --model provider/id."))?;
        return Ok(build!(Start {
            pool: Some(pool),
            candidate: retry.candidate.clone(),
            provider,
            model,
            thinking
        }));
    }
    let names_provider = model.as_ref().is_some_and(|model| model.contains('/'));
    Ok(build!(Start {
        agent: Some(before.agent),
        provider: provider.or(before.provider.filter(|_| !names_provider)),
        model: model.or(Some(before.model)),
        thinking: thinking.or(before.thinking),
    }))
}

fn onto(tree: Option<&worktree::Record>, branch: &str, submitter: &Submitter) -> Result<Onto> {
    validate::name("onto", branch)?;
    let tree = tree.ok_or_else(|| {
        Error::invalid(
            "`onto` needs a run in a worktree",
            "In your own checkout, merge the branch yourself.",
        )
    })?;
    let git = Git::new(tree.parent.shared(), &submitter.env)?;
    let (branch, tip) = super::integrate::existing_branch(&git, branch, Some(&tree.info))?;
    Ok(Onto { branch, tip })
}
