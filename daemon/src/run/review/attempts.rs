//! The attempts at one task: keeps their statuses true as their worktree and their work move on.

use crate::run::{
    Supervisor,
    state::{
        ledger::Writer,
        machine::Input,
        outcome::{Observed, Outcome},
        record::Record,
    },
};
use cwctl_protocol::{Error, ErrorKind, Result, RunId, worktree::Worktree};
use std::sync::Arc;

impl Supervisor {
    pub(super) fn latest_attempt(&self, run: Arc<Record>) -> Arc<Record> {
        let next = |run: &Arc<Record>| self.record(run.status.retried_by.as_ref()?).ok();
        std::iter::successors(Some(run.clone()), next).last().unwrap_or(run)
    }

    /// For a call that acts on the files as the run left them.
    pub(in crate::run) fn require_at_rest(&self, record: &Arc<Record>) -> Result<()> {
        let (run, state) = (record.id(), record.status.state);
        let refusal = |problem, hint| Err(Error::new(ErrorKind::WrongState, problem, hint));
        if !state.has_ended() {
            let hint = format!("Wait for it (`cwctl wait {run}`) or stop it (`cwctl stop {run}`).");
            return refusal(format!("run {run} is still {state}"), hint);
        }
        if !record.is_settled() {
            let hint = format!("Its worker may still be writing. See `cwctl recover {run}`.");
            return refusal(format!("run {run} is unknown"), hint);
        }
        if let Some(next) = &record.status.retried_by {
            let latest = self.latest_attempt(record.clone());
            return refusal(
                format!("run {run} was retried as {next}"),
                format!("Name the latest attempt, {}.", latest.id()),
            );
        }
        let view = self.ledger.view();
        match view
            .live
            .runs
            .values()
            .find(|it| it.chore_of.as_ref() == Some(run) && !it.is_settled())
        {
            Some(chore) => {
                let (id, state) = (chore.id(), chore.status.state);
                let words = chore.status.command.as_deref().unwrap_or_default().join(" ");
                let verb = if state.has_ended() { "recover" } else { "wait" };
                refusal(
                    format!("`{words}` is {state}, as the chore {id}"),
                    format!("See `cwctl {verb} {id}`."),
                )
            }
            None => Ok(()),
        }
    }

    /// Commits, and tells the hooks of, each change of the worktree that is not on record yet.
    pub(in crate::run) async fn hear_news(self: &Arc<Self>, run: &RunId, seen: &Observed) {
        let Some(worktree) = &seen.worktree else { return };
        let heard = self.record(run).map_or(usize::MAX, |record| record.news_heard);
        for (index, &news) in seen.news.iter().enumerate().skip(heard) {
            self.tell_other_attempts(run, worktree).await;
            self.feed(
                run,
                Input::WorktreeNews { index, news, worktree: Box::new(worktree.clone()) },
            )
            .await;
            self.notify_hook(run, news, worktree).await;
        }
    }

    /// All of this is safe to repeat, and comes before the run's end, so a crash loses none of it.
    pub(in crate::run) async fn draw_consequences(
        self: &Arc<Self>,
        run: &RunId,
        outcome: &Outcome,
    ) {
        self.hear_news(run, &outcome.observed).await;
        if let Some(worktree) = &outcome.observed.worktree {
            self.tell_other_attempts(run, worktree).await;
        }
        let chore_of = self.record(run).ok().and_then(|record| record.chore_of.clone());
        if let Some((attempt, integration)) = chore_of.zip(outcome.integration.clone()) {
            self.feed(&attempt, Input::Integrated(Box::new(integration))).await;
        }
        self.await_hooks(run).await;
    }

    async fn tell_other_attempts(self: &Arc<Self>, run: &RunId, worktree: &Worktree) {
        let Ok(record) = self.record(run) else { return };
        let Some(last) = record.serves().or(record.status.retry_of.as_ref()).cloned() else {
            return;
        };
        let worktree = worktree.clone();
        self.insist(move |this, writer| this.update_attempts(writer, &last, &worktree)).await;
    }

    /// The worktree's record knows what a lost keeper never said.
    pub(in crate::run) fn reread_worktree(
        self: &Arc<Self>,
        writer: &mut Writer,
        run: &RunId,
    ) -> Result<()> {
        let record = self.record(run)?;
        let Ok(tree) = cwctl_worktree::Record::load(&self.root, record.first_attempt()) else {
            return Ok(());
        };
        self.update_attempts(writer, record.serves().unwrap_or(run), &tree.describe())
    }

    fn update_attempts(
        self: &Arc<Self>,
        writer: &mut Writer,
        last: &RunId,
        worktree: &Worktree,
    ) -> Result<()> {
        let earlier = |run: &RunId| self.record(run).ok()?.status.retry_of.clone();
        std::iter::successors(Some(last.clone()), earlier).try_for_each(|run| {
            self.apply(writer, &run, Input::WorktreeIs(Box::new(worktree.clone())))
        })
    }
}
