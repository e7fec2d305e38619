//! Clears what cwctl's own runs leave when their keeper is lost.

use crate::run::{Submitter, Supervisor, state::record::Record};
use cwctl_protocol::{
    Result, build,
    recover::{Recover, Recovery},
    status::{Kind, State},
    worktree::Remove,
};
use cwctl_system::blocking;
use cwctl_worktree::Worktree;
use std::sync::Arc;

/// A preflight, or the check of a finish. Its worktree holds nobody's work.
fn is_scratch(record: &Record) -> bool {
    record.status.kind == Kind::Command && record.part.as_ref().is_some_and(|part| part.is_aside)
}

impl Supervisor {
    /// `submitter` is for Git. Without one, the next run in the worktree puts it in order.
    pub async fn recover_and_clear(
        self: &Arc<Self>,
        call: Recover,
        submitter: Option<Submitter>,
    ) -> Result<Recovery> {
        let mut recovery = self.recover(call).await?;
        let Some(submitter) = submitter.filter(|_| recovery.killed) else { return Ok(recovery) };
        let record = self.record(&recovery.status.id)?;
        let (this, lost, env) = (self.clone(), record.clone(), submitter.env.clone());
        blocking(move || {
            let Ok(mut worktree) = Worktree::open(&this.root, lost.first_attempt(), &env) else {
                return;
            };
            let scope = cwctl_git::Scope { path: worktree.record.info.path.clone(), is_git: true };
            if this.require_unleased(&scope, lost.id()).is_ok() {
                // If this fails, the commits stay in the private repository for the next try.
                let _ = worktree.take_back();
            }
        })
        .await;
        self.discard_scratch_worktrees(submitter, move |it| it.id() == record.id()).await;
        recovery.status = self.record(&recovery.status.id)?.status.clone();
        Ok(recovery)
    }

    /// Chores and scratch runs are safe to repeat, so the command that repeats one ends what is left
    /// of it, and needs no `recover` first.
    pub(in crate::run) async fn recover_own_runs(
        self: &Arc<Self>,
        submitter: &Submitter,
    ) -> Result<()> {
        let is_own = |it: &&Arc<Record>| {
            it.status.state == State::Unknown && (it.status.kind == Kind::Chore || is_scratch(it))
        };
        let lost: Vec<_> = self
            .ledger
            .view()
            .live
            .runs
            .values()
            .filter(is_own)
            .map(|it| it.id().to_string())
            .collect();
        for run in lost {
            Box::pin(
                self.recover_and_clear(
                    build!(Recover { run, kill: true }),
                    Some(submitter.clone()),
                ),
            )
            .await?;
        }
        Ok(())
    }

    /// One that cannot go stays in `worktree list`.
    pub(in crate::run) async fn discard_scratch_worktrees(
        self: &Arc<Self>,
        submitter: Submitter,
        is_wanted: impl Fn(&Record) -> bool + Send + 'static,
    ) {
        let this = self.clone();
        let runs = blocking(move || {
            let kept = this.worktree_records().filter(cwctl_worktree::Record::holds_anything);
            let runs = kept.filter_map(|tree| this.record(&tree.last_run).ok());
            Vec::from_iter(runs.filter(|run| is_scratch(run) && run.is_settled() && is_wanted(run)))
        });
        for run in runs.await {
            let call = build!(Remove { run: run.id().to_string(), discard: true });
            let _ = self.remove_worktree(call, submitter.clone()).await;
        }
    }
}
