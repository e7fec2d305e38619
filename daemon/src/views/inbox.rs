//! An inbox is a cursor in the journal. Its items are worked out from the events after that, and
//! from what jobs need now, so nothing is stored for a consumer that never reads.

use super::{Reader, View, events::events_after, plans::outcome_of};
use crate::{caller::identify_submitter, validate};
use cwctl_agents as agent;
use cwctl_core::{
    inbox::cursor_name,
    job::{Job, handoff},
    need::{Action, Need, NeedKind},
    queue::worker_needs,
    run::Run,
};
use cwctl_protocol::{
    Result, RunId, build,
    event::{Event, EventKind},
    inbox::{Inbox, Item, ItemKind, ReadInbox},
    status::{Claim, Kind, State as RunState, Status, Warning, WarningKind},
    text::{command_excerpt, excerpt, printable_line},
};
use cwctl_store::{RealDisk, oldest_cursor};
use cwctl_system::blocking;
use std::{
    cell::LazyCell,
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
};
use tokio::time::{Instant, timeout_at};

const ITEMS: usize = 100;
const SEEN: usize = 1000;
const TEXT_CHARACTERS: usize = 300;
const NEWS: [EventKind; 11] = [
    EventKind::PlanFinished,
    EventKind::QuestionAsked,
    EventKind::RunStalled,
    EventKind::RunEnded,
    EventKind::RunUnknown,
    EventKind::RunHeld,
    EventKind::RunMatched,
    EventKind::PlanReady,
    EventKind::HandoffComplete,
    EventKind::ShareFeedback,
    EventKind::ShareFailed,
];

/// The latest runs whose owners were given their endings by a wait or a stop.
#[derive(Default)]
pub struct SeenEndings(Mutex<VecDeque<RunId>>);

impl SeenEndings {
    fn runs(&self) -> MutexGuard<'_, VecDeque<RunId>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Call it with the runs that a call is about to return.
    pub fn note<'a>(&self, runs: impl IntoIterator<Item = &'a Status>, caller: Option<i32>) {
        let session = LazyCell::new(|| {
            agent::calling_session_id(&identify_submitter(None, caller).ok()?.env)
        });
        let is_own =
            |run: &&Status| run.state.has_ended() && run.owner.is_some() && run.owner == *session;
        for run in runs.into_iter().filter(is_own) {
            let mut seen = self.runs();
            seen.push_front(run.id.clone());
            seen.truncate(SEEN);
        }
    }
}

pub async fn read_inbox(reader: &Reader, call: ReadInbox, caller: Option<i32>) -> Result<Inbox> {
    let patience = validate::wait_seconds(call.timeout_seconds.unwrap_or(0.0))?;
    let deadline = Instant::now() + patience;
    let limit = validate::limit(call.limit, ITEMS)?;
    let (consumer, owner) = match call.consumer {
        Some(consumer) => (consumer, call.owner),
        None => {
            let env = blocking(move || identify_submitter(call.env, caller)).await?.env;
            let owner = call.owner.or_else(|| agent::calling_session_id(&env));
            (owner.clone().unwrap_or("default".to_owned()), owner)
        }
    };
    validate::name("consumer", &consumer)?;
    let after = call.after.map(|after| reader.view().check_cursor(after)).transpose()?;
    let mut commits = reader.commits();
    let known = acknowledged(&reader.view(), &consumer, owner.as_deref()).max(after);
    let oldest = oldest_cursor(&RealDisk, &reader.root)?;
    let mut inbox = build!(Inbox { consumer, owner, cursor: known.unwrap_or(0).max(oldest) });
    if known.is_some_and(|cursor| cursor < oldest) {
        let message =
            "older events are no longer kept, so some endings may be missing; see `cwctl list`";
        inbox.warnings.push(Warning::new(WarningKind::EventsExpired, message));
    }
    loop {
        fill(reader, &mut inbox, limit).await?;
        if !inbox.items.is_empty() || timeout_at(deadline, commits.changed()).await.is_err() {
            return Ok(inbox);
        }
    }
}

pub fn acknowledged(view: &View, consumer: &str, owner: Option<&str>) -> Option<u64> {
    view.inboxes.get(consumer).max(view.inboxes.get(&cursor_name(consumer, owner))).copied()
}

/// Moves the inbox's cursor past what it adds.
async fn fill(reader: &Reader, inbox: &mut Inbox, limit: usize) -> Result<()> {
    let view = reader.view();
    // Another reader of the same inbox may have taken some items meanwhile.
    let first =
        inbox.cursor.max(acknowledged(&view, &inbox.consumer, inbox.owner.as_deref()).unwrap_or(0));
    let is_own = |owner: &Option<String>| inbox.owner.is_none() || *owner == inbox.owner;
    let mut items = Vec::new();
    let mut cursor = first;
    while cursor < view.seq && items.len() <= limit {
        let mut events = events_after(&view, cursor).await?;
        cursor = events.last().map_or(view.seq, |last| last.seq);
        events.retain(|event| NEWS.contains(&event.kind) && is_own(&event.owner));
        if !events.is_empty() {
            let (view, seen) = (view.clone(), reader.seen.clone());
            items.extend(
                blocking(move || {
                    Vec::from_iter(events.iter().filter_map(|event| item_of(&view, &seen, event)))
                })
                .await,
            );
        }
    }
    for job in view.jobs.values().filter(|job| is_own(&job.options.owner)) {
        // A rejection is the parent's own doing.
        let is_news = |need: &Need| {
            (first + 1..=cursor).contains(&need.seq) && need.kind != NeedKind::Rejected
        };
        items.extend(
            job.survey(&view).needs.into_iter().filter(is_news).map(|need| item_of_need(job, need)),
        );
    }
    items.sort_by_key(|item| item.seq);
    // A cursor cannot part two items of one event.
    inbox.cursor = if items.len() > limit { items[limit - 1].seq } else { cursor };
    items.retain(|item| item.seq <= inbox.cursor);
    inbox.items = items;
    inbox.more = inbox.cursor < view.seq;
    inbox.expecting = view.open_jobs().any(|job| is_own(&job.options.owner))
        || view.runs.values().any(|run| !run.has_ended() && is_own(&run.status.owner));
    Ok(())
}

fn item_of_need(job: &Job, need: Need) -> Item {
    let task = need.task.as_ref().map(|task| format!(", task {task}")).unwrap_or_default();
    build!(Item {
        seq: need.seq,
        kind: ItemKind::Needs,
        text: format!("{} {}{task}: {}", job.noun(), job.id, on_one_line(&need)),
        subject: job.id.clone(),
        run: need.run,
        next: Some(need.action.to_string()),
    })
}

/// A question is given whole, so that it can be answered from the inbox.
fn on_one_line(need: &Need) -> String {
    let is_question = matches!(need.action, Action::Answer(..));
    excerpt(&need.message, if is_question { usize::MAX } else { TEXT_CHARACTERS })
}

/// Blocks. None for what has been pruned, and for the runs that a job speaks for.
fn item_of(view: &View, seen: &SeenEndings, event: &Event) -> Option<Item> {
    let mut item =
        build!(Item { seq: event.seq, subject: event.subject.clone(), run: event.run.clone() });
    match &event.kind {
        kind @ (EventKind::ShareFeedback | EventKind::ShareFailed) => {
            item.kind = if *kind == EventKind::ShareFeedback {
                ItemKind::Feedback
            } else {
                ItemKind::Needs
            };
            item.text =
                format!("room {}: {}", event.subject, printable_line(event.text.as_deref()?));
        }
        EventKind::PlanReady => {
            let job = view.job(&event.subject).ok().filter(|job| !ends_by_itself(job))?;
            item.kind = ItemKind::Ready;
            item.handled = job.board()?.finish.is_some();
            item.text = format!("plan {}: every task is integrated", job.id);
            item.next = Some(job.command("finish"));
        }
        EventKind::PlanFinished => {
            let job = view.job(&event.subject).ok().filter(|job| ends_by_itself(job))?;
            item.kind = ItemKind::Ended;
            item.handled = !job.the_board().can_reopen();
            item.text = format!("plan {}: {}", job.id, outcome_of(&job));
            item.next = Some(job.command("report"));
        }
        EventKind::HandoffComplete => {
            let job = view.job(&event.subject).ok()?;
            let turn = view.run(&handoff::turn(&job)?.run).ok()?;
            item.kind = ItemKind::Ended;
            item.run = Some(turn.id().clone());
            item.handled = turn.status.verdict.is_some();
            item.text = format!(
                "handoff {} is complete, as run {}{}",
                job.id,
                turn.id(),
                warnings(&turn.status)
            );
            item.next = next_after(&turn);
        }
        _ => {
            let run = view.run(event.run.as_ref()?).ok().filter(|run| {
                run.part.is_none() && run.examines.is_none() && run.status.kind != Kind::Hold
            })?;
            describe_run_event(&mut item, event, &run);
            item.seen = item.kind == ItemKind::Ended && seen.runs().contains(run.id());
        }
    }
    item.next.take_if(|_| item.handled);
    Some(item)
}

fn ends_by_itself(job: &Job) -> bool {
    job.board().is_some_and(|board| board.ends_in.is_some())
}

fn describe_run_event(item: &mut Item, event: &Event, run: &Run) {
    let (id, status) = (run.id(), &run.status);
    let news = match event.kind {
        EventKind::RunHeld => {
            item.kind = ItemKind::Needs;
            item.handled = !run.lacks_environment;
            item.next = Some(Action::ResumeRun(id.clone()).to_string());
            "needs a resume".to_owned()
        }
        EventKind::RunUnknown => {
            item.kind = ItemKind::Needs;
            item.handled = status.state != RunState::Unknown;
            item.next = Some(Action::Recover(id.clone()).to_string());
            "is unknown, since its keeper was lost".to_owned()
        }
        EventKind::QuestionAsked | EventKind::RunStalled => {
            let need = worker_needs(run).find(|need| need.seq == event.seq);
            item.kind = ItemKind::Needs;
            item.handled = need.is_none();
            item.next = need.as_ref().map(|need| need.action.to_string());
            let said = || excerpt(event.text.as_deref().unwrap_or_default(), TEXT_CHARACTERS);
            format!("needs you: {}", need.as_ref().map_or_else(said, on_one_line))
        }
        EventKind::RunMatched => {
            item.kind = ItemKind::Matched;
            format!(
                "printed: {}",
                excerpt(event.text.as_deref().unwrap_or_default(), TEXT_CHARACTERS)
            )
        }
        _ => {
            item.kind = ItemKind::Ended;
            item.handled = status.verdict.is_some() || status.retried_by.is_some();
            item.next = next_after(run);
            let asked = worker_needs(run).map(|need| format!("; {}", on_one_line(&need)));
            ending(event, status) + &String::from_iter(asked)
        }
    };
    let work =
        status.command.as_ref().map_or(format!("task {}", status.task_id), |words| words.join(" "));
    item.text = format!("run {id} ({}) {news}", command_excerpt(&work, 60));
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
    match Vec::from_iter(status.warnings.iter().map(|warning| &*warning.kind)).join(", ") {
        none if none.is_empty() => none,
        kinds => format!("; warnings: {kinds}"),
    }
}

fn next_after(run: &Run) -> Option<String> {
    let (id, status) = (run.id(), &run.status);
    let has_changes = status.changes.as_ref().is_some_and(|changes| changes.file_count > 0);
    if let Some(question) = status.open_questions().next() {
        return Some(question.remedy(id));
    }
    Some(match status.kind {
        Kind::Wake => return None,
        _ if status.state.ended_badly() => format!("cwctl status {id}"),
        _ if has_changes && run.awaits_review() => Action::Review(id.clone()).to_string(),
        Kind::Agent => format!("cwctl report {id}"),
        _ => format!("cwctl logs {id}"),
    })
}
