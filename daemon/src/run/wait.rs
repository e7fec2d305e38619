//! Waits for runs to end, woken by commits.

use super::{Supervisor, record::Record, validate};
use cwctl_protocol::{
    Error, ErrorKind, Result, build, limits,
    run::{Wait, Waited},
};
use std::sync::Arc;
use tokio::time::{Instant, timeout_at};

impl Supervisor {
    pub async fn wait(self: &Arc<Self>, wait: Wait) -> Result<Waited> {
        let seconds = wait.timeout_seconds.unwrap_or(Wait::DEFAULT_SECONDS);
        let deadline =
            Instant::now() + validate::seconds("timeoutSeconds", seconds, limits::WAIT_SECONDS)?;
        let after = self.check_cursor(wait.after.unwrap_or(0))?;
        let mut runs = self.find_all(wait.runs).await?;
        let mut commits = self.ledger.commits();
        let mut has_expired = false;
        loop {
            // Only what is at or before the cursor counts, so the next wait misses nothing.
            let cursor = self.seq();
            let has_ended = |run: &Record| run.ended_seq.is_some_and(|seq| seq <= cursor);
            for run in runs.iter_mut().filter(|run| !run.is_settled()) {
                *run = self.record(run.id())?;
            }
            let (mut ended, pending): (Vec<_>, Vec<_>) =
                runs.iter().partition(|run| has_ended(run));
            ended.retain(|run| run.ended_seq > Some(after));
            let attention: Vec<_> = pending.iter().filter_map(|run| run.attention()).collect();
            let is_over =
                pending.is_empty() || !attention.is_empty() || (!wait.all && !ended.is_empty());
            if is_over || has_expired {
                ended.sort_by_key(|run| run.ended_seq);
                // One that ended early in the wait may have had its verdict since.
                let latest = |run: &Arc<Record>| match run.is_settled() {
                    true => self.record(run.id()).unwrap_or(run.clone()).status.clone(),
                    false => run.status.clone(),
                };
                let statuses = |runs: Vec<&Arc<Record>>| runs.into_iter().map(latest).collect();
                let (runs, pending) = (statuses(ended), statuses(pending));
                return Ok(build!(Waited { waiting: !is_over, runs, pending, attention, cursor }));
            }
            has_expired = timeout_at(deadline, commits.changed()).await.is_err();
        }
    }

    async fn find_all(self: &Arc<Self>, references: Vec<String>) -> Result<Vec<Arc<Record>>> {
        if references.is_empty() {
            return Err(Error::invalid(
                "no run was named",
                "Name one or more. `cwctl list` shows them.",
            ));
        }
        if references.len() > limits::PAGE_ITEMS {
            let problem = format!("one wait takes at most {} runs", limits::PAGE_ITEMS);
            return Err(Error::new(ErrorKind::Limit, problem, "Subscribe to events instead."));
        }
        let mut runs = std::collections::BTreeMap::new();
        for reference in references {
            let run = self.find(reference).await?;
            runs.insert(run.id().number(), run);
        }
        Ok(runs.into_values().collect())
    }
}
