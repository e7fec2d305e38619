//! Waits for runs to end, woken by commits.

use crate::run::{
    Supervisor,
    state::{record::Record, slots},
    validate,
};
use cwctl_protocol::{
    Error, ErrorKind, Result, build, limits,
    run::{Attention, Wait, Waited},
};
use cwctl_system::blocking;
use std::sync::Arc;
use tokio::time::{Instant, timeout_at};

/// A wait, as far as it says when it is over.
#[derive(Clone, Copy)]
struct Until {
    all: bool,
    matches: bool,
    after: u64,
    deadline: Instant,
}

impl Supervisor {
    pub async fn wait(self: &Arc<Self>, wait: Wait) -> Result<Waited> {
        let seconds = wait.timeout_seconds.unwrap_or(Wait::DEFAULT_SECONDS);
        let deadline =
            Instant::now() + validate::seconds("timeoutSeconds", seconds, limits::WAIT_SECONDS)?;
        let until = Until {
            all: wait.all,
            matches: wait.matches,
            after: self.check_cursor(wait.after.unwrap_or(0))?,
            deadline,
        };
        let Some(name) = wait.group else {
            return self.wait_for_runs(self.find_all(wait.runs).await?, until).await;
        };
        let (this, group) = (self.clone(), name.clone());
        let roll = blocking(move || this.group(&group)).await?;
        if wait.runs.is_empty() {
            if roll.roll.runs.is_empty() && roll.terms.size.is_none() {
                return Err(Error::new(
                    ErrorKind::NotFound,
                    format!("the group `{name}` has no member"),
                    "Start its runs first, or give it a --size.",
                ));
            }
            return self.wait_for_group(name, until).await;
        }
        let runs = self.find_all(wait.runs).await?;
        if let Some(stranger) = runs.iter().find(|run| run.status.group.as_ref() != Some(&name)) {
            let problem = format!("run {} is not a member of the group `{name}`", stranger.id());
            return Err(Error::new(
                ErrorKind::NotFound,
                problem,
                "`cwctl list --group` shows its members.",
            ));
        }
        self.wait_for_runs(runs, until).await
    }

    async fn wait_for_runs(&self, mut runs: Vec<Arc<Record>>, until: Until) -> Result<Waited> {
        let (mut commits, mut has_expired) = (self.ledger.commits(), false);
        loop {
            // Only what is at or before the cursor counts, so the next wait misses nothing.
            let cursor = self.seq();
            for run in runs.iter_mut().filter(|run| !run.is_settled()) {
                *run = self.record(run.id())?;
            }
            let (ended, pending) = split(&runs, until.after, cursor);
            let attention = self.attention(&runs, until, cursor);
            let is_over =
                pending.is_empty() || !attention.is_empty() || (!until.all && !ended.is_empty());
            if is_over || has_expired {
                // One that ended early in the wait may have had its verdict since.
                let latest = |run: &Arc<Record>| {
                    self.record(run.id()).ok().filter(|_| run.is_settled()).unwrap_or(run.clone())
                };
                let runs = ended.into_iter().map(|run| latest(run).status.clone()).collect();
                let pending = pending.into_iter().map(|run| run.status.clone()).collect();
                return Ok(build!(Waited { waiting: !is_over, runs, pending, attention, cursor }));
            }
            has_expired = timeout_at(until.deadline, commits.changed()).await.is_err();
        }
    }

    /// Members may join meanwhile. Those that have ended are read only once, at the end.
    async fn wait_for_group(self: &Arc<Self>, name: String, until: Until) -> Result<Waited> {
        let (mut commits, mut has_expired) = (self.ledger.commits(), false);
        let is_over = loop {
            let (is_over, going, cursor) = {
                let view = self.ledger.view();
                // One that is not live is complete, or has had no member yet.
                let group = view.live.groups.get(&name);
                let numbers = group.into_iter().flat_map(|it| &it.roll.going);
                let going: Vec<_> =
                    numbers.filter_map(|number| view.live.runs.get(number)).cloned().collect();
                (
                    group.map(|it| {
                        it.is_complete() || (!until.all && it.roll.last_end > until.after)
                    }),
                    going,
                    view.seq,
                )
            };
            let is_over = is_over
                .map_or_else(|| self.group(&name).map(|it| it.is_complete()), Ok)?
                || !self.attention(&going, until, cursor).is_empty();
            if is_over || has_expired {
                break is_over;
            }
            has_expired = timeout_at(until.deadline, commits.changed()).await.is_err();
        };
        let this = self.clone();
        blocking(move || {
            let (mut cursor, group) = (this.seq(), this.group(&name)?);
            let members = this.members(&group);
            let (mut ended, pending) = split(&members, until.after, cursor);
            if ended.len() > limits::PAGE_ITEMS {
                ended.truncate(limits::PAGE_ITEMS);
                cursor = ended.last().and_then(|run| run.ended_seq).unwrap_or(cursor);
            }
            let page = |runs: Vec<&Arc<Record>>| {
                runs.iter().take(limits::PAGE_ITEMS).map(|it| it.status.clone()).collect()
            };
            let (attention, group) = (
                this.attention(&members, until, cursor),
                Some(Self::describe_group(&name, &group, &members)),
            );
            Ok(build!(Waited {
                waiting: !is_over,
                runs: page(ended),
                pending: page(pending),
                attention,
                cursor,
                group
            }))
        })
        .await
    }

    fn attention(&self, runs: &[Arc<Record>], until: Until, cursor: u64) -> Vec<Attention> {
        let mut attention =
            slots::needing_attention(&self.ledger.view().live, runs.iter().map(Arc::as_ref));
        let has_matched = |run: &&Arc<Record>| {
            until.matches && (until.after + 1..=cursor).contains(&run.matched_seq)
        };
        attention.extend(runs.iter().filter(has_matched).take(limits::PAGE_ITEMS).map(|run| {
            let message = run.status.last_match.clone().unwrap_or_default();
            build!(Attention { run: run.id().clone(), kind: "matched".to_owned(), message })
        }));
        attention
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

/// Those that ended between the two cursors, in that order, and those that had not ended by the second.
fn split(runs: &[Arc<Record>], after: u64, cursor: u64) -> (Vec<&Arc<Record>>, Vec<&Arc<Record>>) {
    let (mut ended, pending): (Vec<_>, Vec<_>) =
        runs.iter().partition(|run| run.ended_seq.is_some_and(|seq| seq <= cursor));
    ended.retain(|run| run.ended_seq > Some(after));
    ended.sort_by_key(|run| run.ended_seq);
    (ended, pending)
}
