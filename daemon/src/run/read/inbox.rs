//! An inbox is a cursor in the journal. Its items are worked out from the events after that, and
//! from what boards and handoffs need now, so nothing is stored for a consumer that never reads.

use crate::{
    run::{
        Submitter, Supervisor,
        state::{live::Change, record::Record},
        validate,
    },
    store::journal,
};
use cwctl_agents as agent;
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    event::Event,
    inbox::{Acknowledge, Acknowledged, Inbox, Item, ItemKind, ReadInbox},
    limits,
    status::{Claim, Kind, State, Status, Warning, WarningKind},
    text::{command_excerpt, excerpt, printable_line},
};
use cwctl_system::blocking;
use std::{
    cell::LazyCell,
    sync::{Arc, PoisonError},
};
use tokio::time::{Instant, timeout_at};

const CONSUMERS: usize = 10_000;
const ITEMS: usize = 100;
const SEEN: usize = 1000;
const TEXT_CHARACTERS: usize = 300;
const NEWS: [&str; 8] = [
    "run.ended",
    "run.unknown",
    "run.held",
    "run.matched",
    "plan.ready",
    "handoff.complete",
    "share.feedback",
    "share.failed",
];

impl Supervisor {
    pub async fn read_inbox(
        self: &Arc<Self>,
        call: ReadInbox,
        caller: Option<i32>,
    ) -> Result<Inbox> {
        let patience = validate::seconds(
            "timeoutSeconds",
            call.timeout_seconds.unwrap_or(0.0),
            limits::WAIT_SECONDS,
        )?;
        let (deadline, limit) = (Instant::now() + patience, validate::limit(call.limit, ITEMS)?);
        let (consumer, owner) = match call.consumer {
            Some(consumer) => (consumer, call.owner),
            None => {
                let env = blocking(move || Submitter::identify(call.env, caller)).await?.env;
                let owner = call.owner.or_else(|| agent::calling_session_id(&env));
                (owner.clone().unwrap_or("default".to_owned()), owner)
            }
        };
        validate::name("consumer", &consumer)?;
        let after = call.after.map(|it| self.check_cursor(it)).transpose()?;
        let mut commits = self.ledger.commits();
        let known = self.acknowledged(&consumer, owner.as_deref()).max(after);
        let oldest = journal::oldest_cursor(&self.root.journal())?;
        let mut inbox = build!(Inbox { consumer, owner, cursor: known.unwrap_or(0).max(oldest) });
        if known.is_some_and(|it| it < oldest) {
            let message =
                "older events are no longer kept, so some endings may be missing; see `cwctl list`";
            inbox.warnings.push(Warning::new(WarningKind::EventsExpired, message));
        }
        loop {
            // Another reader of the same inbox may have taken them meanwhile.
            let acknowledged = self.acknowledged(&inbox.consumer, inbox.owner.as_deref());
            inbox.cursor = inbox.cursor.max(acknowledged.unwrap_or(0));
            self.fill(&mut inbox, limit).await?;
            if !inbox.items.is_empty() || timeout_at(deadline, commits.changed()).await.is_err() {
                return Ok(inbox);
            }
        }
    }

    fn acknowledged(&self, consumer: &str, owner: Option<&str>) -> Option<u64> {
        let inboxes = &self.ledger.view().live.inboxes;
        inboxes.get(consumer).max(inboxes.get(&place(consumer, owner))).copied()
    }

    /// Call it with the runs that a wait or a stop is about to return.
    pub fn note_seen<'a>(&self, runs: impl IntoIterator<Item = &'a Status>, caller: Option<i32>) {
        let session = LazyCell::new(|| {
            agent::calling_session_id(&Submitter::identify(None, caller).ok()?.env)
        });
        let is_own =
            |run: &&Status| run.state.has_ended() && run.owner.is_some() && run.owner == *session;
        for run in runs.into_iter().filter(is_own) {
            let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
            seen.push_front(run.id.clone());
            seen.truncate(SEEN);
        }
    }

    /// Moves the inbox's cursor past what it adds.
    async fn fill(self: &Arc<Self>, inbox: &mut Inbox, limit: usize) -> Result<()> {
        let (first, last) = (inbox.cursor, self.seq());
        let is_own = |owner: &Option<String>| inbox.owner.is_none() || *owner == inbox.owner;
        let (mut items, mut cursor) = (Vec::new(), first);
        while cursor < last && items.len() <= limit {
            let mut events = self.events_after(cursor).await?;
            events.retain(|it| it.seq <= last);
            cursor = events.last().map_or(last, |it| it.seq);
            events.retain(|it| NEWS.contains(&&*it.kind) && is_own(&it.owner));
            if !events.is_empty() {
                let this = self.clone();
                items.extend(
                    blocking(move || {
                        Vec::from_iter(events.iter().filter_map(|it| this.item_of(it)))
                    })
                    .await,
                );
            }
        }
        let mut open = Vec::from_iter(self.ledger.view().live.workflows.values().cloned());
        open.retain(|it| is_own(&it.options.owner));
        for workflow in open {
            // A rejection is the parent's own doing.
            let needs = self.snapshot(&workflow).standing.needs.into_iter();
            items.extend(
                needs
                    .filter(|it| (first + 1..=cursor).contains(&it.seq) && it.kind != "rejected")
                    .map(|need| {
                        let task = need.task.map(|it| format!(", task {it}")).unwrap_or_default();
                        build!(Item {
                            seq: need.seq,
                            kind: ItemKind::Needs,
                            text: format!(
                                "{} {}{task}: {}",
                                workflow.noun(),
                                workflow.id,
                                excerpt(&need.message, TEXT_CHARACTERS)
                            ),
                            subject: workflow.id.clone(),
                            run: need.run,
                            next: Some(need.remedy),
                        })
                    }),
            );
        }
        items.sort_by_key(|item| item.seq);
        // A cursor cannot part two items of one event.
        inbox.cursor =
            items.get(limit - 1).filter(|_| items.len() > limit).map_or(cursor, |it| it.seq);
        items.retain(|item| item.seq <= inbox.cursor);
        (inbox.items, inbox.more) = (items, inbox.cursor < last);
        Ok(())
    }

    /// Blocks. None for what has been pruned, and for the runs that a board or a handoff speaks for.
    fn item_of(&self, event: &Event) -> Option<Item> {
        let mut item = build!(Item {
            seq: event.seq,
            subject: event.subject.clone(),
            run: event.run.clone(),
            kind: ItemKind::Ended
        });
        if let Some(news) = event.kind.strip_prefix("share.") {
            item.kind = if news == "feedback" { ItemKind::Feedback } else { ItemKind::Needs };
            item.text =
                format!("room {}: {}", event.subject, printable_line(event.text.as_deref()?));
            return Some(item);
        }
        let Some(run) = &event.run else { return self.of_workflow(item) };
        let record =
            self.record(run).ok().filter(|it| it.part.is_none() && it.status.kind != Kind::Hold)?;
        let status = &record.status;
        let (news, next) = match &*event.kind {
            "run.held" => {
                (item.kind, item.handled) = (ItemKind::Needs, !record.lacks_environment);
                ("needs a resume".to_owned(), Some(format!("cwctl resume {run}")))
            }
            "run.matched" => {
                item.kind = ItemKind::Matched;
                (
                    format!(
                        "printed: {}",
                        excerpt(event.text.as_deref().unwrap_or_default(), TEXT_CHARACTERS)
                    ),
                    None,
                )
            }
            "run.unknown" => {
                (item.kind, item.handled) = (ItemKind::Needs, status.state != State::Unknown);
                (
                    "is unknown, since its keeper was lost".to_owned(),
                    Some(format!("cwctl recover {run}")),
                )
            }
            _ => {
                item.handled = status.verdict.is_some() || status.retried_by.is_some();
                item.seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner).contains(run);
                (ending(event, status), next_after(&record))
            }
        };
        let work =
            status.command.as_ref().map_or(format!("task {}", status.task_id), |it| it.join(" "));
        (item.text, item.next) = (
            format!("run {run} ({}) {news}", command_excerpt(&work, 60)),
            next.filter(|_| !item.handled),
        );
        Some(item)
    }

    fn of_workflow(&self, mut item: Item) -> Option<Item> {
        let workflow = self.workflow(&item.subject).ok()?;
        match workflow.board() {
            Some(board) => {
                (item.kind, item.handled) = (ItemKind::Ready, board.finish.is_some());
                item.text = format!("plan {}: every task is integrated", workflow.id);
                item.next = Some(workflow.command("finish"));
            }
            None => {
                let turn = self.record(workflow.latest_turn()?).ok()?;
                (item.run, item.handled) = (Some(turn.id().clone()), turn.status.verdict.is_some());
                item.text = format!(
                    "handoff {} is complete, as run {}{}",
                    workflow.id,
                    turn.id(),
                    warnings(&turn.status)
                );
                item.next = next_after(&turn);
            }
        }
        item.next.take_if(|_| item.handled);
        Some(item)
    }

    pub async fn acknowledge(
        self: &Arc<Self>,
        Acknowledge { consumer, owner, cursor, .. }: Acknowledge,
    ) -> Result<Acknowledged> {
        validate::name("consumer", &consumer)?;
        owner.iter().try_for_each(|it| validate::name("owner", it))?;
        self.check_cursor(cursor)?;
        let place = place(&consumer, owner.as_deref());
        self.write(move |this, writer| {
            let oldest = journal::oldest_cursor(&this.root.journal())?;
            let view = this.ledger.view();
            let known = view.live.inboxes.get(&place).copied();
            if known.is_none()
                && view.live.inboxes.values().filter(|&&it| it >= oldest).count() >= CONSUMERS
            {
                return Err(Error::new(
                    ErrorKind::Limit,
                    format!("there are {CONSUMERS} consumers"),
                    "Use the same name each time.",
                ));
            }
            drop(view);
            if known < Some(cursor) {
                let change = Change::Acknowledged { consumer: place, cursor, oldest };
                writer.commit("inbox.acknowledged", &consumer, Event::default(), change)?;
            }
            Ok(build!(Acknowledged { consumer, cursor: cursor.max(known.unwrap_or(0)) }))
        })
        .await
    }
}

/// Where a cursor is kept. One that passed over others' items must not stand for them.
fn place(consumer: &str, owner: Option<&str>) -> String {
    owner.filter(|it| *it != consumer).map_or(consumer.to_owned(), |it| format!("{consumer}\n{it}"))
}

/// As it was at the event, whatever verdict has come since.
fn ending(event: &Event, status: &Status) -> String {
    let state = event.state.unwrap_or(status.state);
    let detail = match (&event.failure, event.claim) {
        (Some(failure), _) => {
            format!(" ({}): {}", failure.kind, excerpt(&failure.message, TEXT_CHARACTERS))
        }
        (_, Some(claim @ (Claim::Ready | Claim::Blocked))) => format!(", and claims to be {claim}"),
        _ if status.kind == Kind::Wake => {
            return format!(
                "wakes you: {}",
                excerpt(status.progress.text.as_deref().unwrap_or_default(), TEXT_CHARACTERS)
            );
        }
        _ => String::new(),
    };
    format!("ended as {state}{detail}{}", warnings(status))
}

fn warnings(status: &Status) -> String {
    match Vec::from_iter(status.warnings.iter().map(|it| &*it.kind)).join(", ") {
        none if none.is_empty() => none,
        kinds => format!("; warnings: {kinds}"),
    }
}

fn next_after(record: &Record) -> Option<String> {
    let (status, run) = (&record.status, record.id());
    let has_changes = status.changes.as_ref().is_some_and(|it| it.file_count > 0);
    Some(match status.kind {
        Kind::Wake => return None,
        _ if status.state.ended_badly() => format!("cwctl status {run}"),
        _ if has_changes && record.awaits_review() => {
            format!("cwctl diff {run}, then accept or reject it")
        }
        Kind::Agent => format!("cwctl report {run}"),
        _ => format!("cwctl logs {run}"),
    })
}
