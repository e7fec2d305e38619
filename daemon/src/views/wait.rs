//! Waits for runs to end, woken by commits.

use super::{
    Reader, View,
    groups::{describe_group, find_group, latest_members},
    runs::find_run,
};
use crate::validate;
use cwctl_core::{
    queue::{held_needs, worker_needs},
    run::Run,
};
use cwctl_protocol::{
    Error, ErrorKind, Result, build, limits,
    run::{Attention, Wait, Waited},
};
use cwctl_system::blocking;
use std::{collections::BTreeMap, sync::Arc};
use tokio::time::{Instant, timeout_at};

/// A wait, as far as it says when it is over.
#[derive(Clone, Copy)]
struct Until {
    all: bool,
    matches: bool,
    after: u64,
    deadline: Instant,
}

pub async fn wait(reader: &Reader, call: Wait) -> Result<Waited> {
    let seconds = call.timeout_seconds.unwrap_or(Wait::DEFAULT_SECONDS);
    let deadline = Instant::now() + validate::wait_seconds(seconds)?;
    let after = reader.view().check_cursor(call.after.unwrap_or(0))?;
    let until = Until { all: call.all, matches: call.matches, after, deadline };
    let Some(name) = call.group else {
        return wait_for_runs(reader, find_all(reader, call.runs).await?, until).await;
    };
    let wanted = name.clone();
    let group = reader.blocking(move |view| find_group(view, &wanted)).await?;
    if call.runs.is_empty() {
        if group.members.runs.is_empty() && group.terms.size.is_none() {
            let problem = format!("the group `{name}` has no member");
            return Err(Error::new(
                ErrorKind::NotFound,
                problem,
                "Start its runs first, or give it a --size.",
            ));
        }
        return wait_for_group(reader, name, until).await;
    }
    let runs = find_all(reader, call.runs).await?;
    if let Some(stranger) = runs.iter().find(|run| run.status.group.as_ref() != Some(&name)) {
        let problem = format!("run {} is not a member of the group `{name}`", stranger.id());
        return Err(Error::new(
            ErrorKind::NotFound,
            problem,
            "`cwctl list --group` shows its members.",
        ));
    }
    wait_for_runs(reader, runs, until).await
}

async fn wait_for_runs(reader: &Reader, mut runs: Vec<Arc<Run>>, until: Until) -> Result<Waited> {
    let mut commits = reader.commits();
    let mut has_expired = false;
    loop {
        let view = reader.view();
        for run in runs.iter_mut().filter(|run| !run.is_settled()) {
            *run = view.run(run.id())?;
        }
        let (ended, pending) = split(&runs, until.after, view.seq);
        let attention = attention(&view, &runs, until, view.seq);
        let is_over =
            pending.is_empty() || !attention.is_empty() || (!until.all && !ended.is_empty());
        if is_over || has_expired {
            // A run that ended early in the wait may have had its verdict since.
            let latest = |run: &Arc<Run>| view.run(run.id()).unwrap_or(run.clone()).status.clone();
            let runs = ended.into_iter().map(latest).collect();
            let pending = pending.into_iter().map(|run| run.status.clone()).collect();
            return Ok(build!(Waited {
                waiting: !is_over,
                runs,
                pending,
                attention,
                cursor: view.seq
            }));
        }
        drop(view);
        has_expired = timeout_at(until.deadline, commits.changed()).await.is_err();
    }
}

/// Members may join meanwhile. Those that have ended are read only once, at the end.
async fn wait_for_group(reader: &Reader, name: String, until: Until) -> Result<Waited> {
    let look = |view: &View| {
        let group = find_group(view, &name)?;
        let going = Vec::from_iter(
            group.members.going.iter().filter_map(|number| view.runs.get(number)).cloned(),
        );
        let has_news = !until.all && group.members.last_end > until.after;
        let is_over =
            group.is_complete() || has_news || !attention(view, &going, until, view.seq).is_empty();
        Ok(is_over.then(|| view.clone()))
    };
    let (view, is_over) = match timeout_at(until.deadline, reader.when(look)).await {
        Ok(view) => (view?, true),
        Err(_) => (reader.view(), false),
    };
    blocking(move || {
        let group = find_group(&view, &name)?;
        let members = latest_members(&view, &group);
        let mut cursor = view.seq;
        let (mut ended, pending) = split(&members, until.after, cursor);
        if ended.len() > limits::PAGE_ITEMS {
            ended.truncate(limits::PAGE_ITEMS);
            cursor = ended.last().and_then(|run| run.ended_seq).unwrap_or(cursor);
        }
        let page = |runs: Vec<&Arc<Run>>| {
            runs.iter().take(limits::PAGE_ITEMS).map(|run| run.status.clone()).collect()
        };
        Ok(build!(Waited {
            waiting: !is_over,
            runs: page(ended),
            pending: page(pending),
            attention: attention(&view, &members, until, cursor),
            cursor,
            group: Some(describe_group(&name, &group, &members)),
        }))
    })
    .await
}

/// The needs of these runs, and the lines of theirs that the wait has asked for.
fn attention(view: &View, runs: &[Arc<Run>], until: Until, cursor: u64) -> Vec<Attention> {
    let running = runs.iter().filter(|run| !run.has_ended());
    let of_running =
        running.flat_map(|run| worker_needs(run)).filter(|need| need.seq > until.after);
    let needs = held_needs(view, runs.iter().map(Arc::as_ref)).into_iter();
    let needs = needs.chain(of_running.take(limits::PAGE_ITEMS)).map(|need| {
        let (kind, remedy) = (need.kind.as_str().to_owned(), Some(need.action.to_string()));
        build!(Attention { run: need.run.unwrap_or_default(), kind, message: need.message, remedy })
    });
    let has_matched =
        |run: &&Arc<Run>| until.matches && (until.after + 1..=cursor).contains(&run.matched_seq);
    let matches = runs.iter().filter(has_matched).take(limits::PAGE_ITEMS).map(|run| {
        let message = run.status.last_match.clone().unwrap_or_default();
        build!(Attention { run: run.id().clone(), kind: "matched".to_owned(), message })
    });
    needs.chain(matches).collect()
}

async fn find_all(reader: &Reader, references: Vec<String>) -> Result<Vec<Arc<Run>>> {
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
    let mut runs = BTreeMap::new();
    for reference in references {
        let run = find_run(reader, reference).await?;
        runs.insert(run.number(), run);
    }
    Ok(runs.into_values().collect())
}

/// Those that ended between the two cursors, in that order, and those that had not ended by the second.
fn split(runs: &[Arc<Run>], after: u64, cursor: u64) -> (Vec<&Arc<Run>>, Vec<&Arc<Run>>) {
    let (mut ended, pending): (Vec<_>, Vec<_>) =
        runs.iter().partition(|run| run.ended_seq.is_some_and(|seq| seq <= cursor));
    ended.retain(|run| run.ended_seq > Some(after));
    ended.sort_by_key(|run| run.ended_seq);
    (ended, pending)
}
