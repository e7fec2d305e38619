//! What a page is told of its subject at each change. That is chosen field by field, so nothing else gets
//! out. All of it blocks.

use super::{
    room::Room,
    scrub::without_commands,
    subject::{Choice, Shown, takes_messages},
};
use crate::views::{View, report::model_of};
use cwctl_core::job::{Job, merge_queue::last_failed_check};
use cwctl_protocol::{
    message::MessageState,
    plan::{Plan, PlanState},
    reviewer::Review,
    status::{Mode, State, Status},
    workflow::Need,
};
use serde_json::{Value, json};

/// `status` is that of the chosen run.
pub fn outline(
    view: &View,
    room: &Room,
    shown: &Shown,
    choice: &Choice,
    status: Option<&Status>,
) -> Value {
    let mut outline = match shown {
        Shown::Plan { is_taken, .. } => {
            json!({"kind": "plan", "state": if *is_taken { "taken up" } else { "proposed" }})
        }
        Shown::Run(it) => json!({"kind": "run", "state": it.state, "usage": it.usage}),
        Shown::Handoff(it) => {
            json!({"kind": "handoff", "state": it.state, "usage": it.usage, "branch": it.branch, "needs": needs(&it.attention)})
        }
        Shown::Board(plan, job) => board(view, plan, job, choice),
    };
    outline["run"] = json!(status.map(|status| run(view, room, shown.board().ok(), status)));
    (outline["subject"], outline["choice"]) = (json!(room.subject), json!(choice));
    outline["feedback"] = json!(room.feedback);
    outline["problem"] = json!(room.problem.as_deref().map(without_commands));
    outline
}

fn needs(needs: &[Need]) -> Value {
    needs
        .iter()
        .map(|need| json!({"task": need.task, "message": without_commands(&need.message).replace("your review", "review")}))
        .collect()
}

fn board(view: &View, plan: &Plan, job: &Job, choice: &Choice) -> Value {
    let tasks = plan.tasks.iter().map(|task| {
        let mut usage = task.usage.clone();
        usage += &task.review_usage;
        json!({
            "id": task.id, "title": task.title, "state": task.state, "after": task.after, "wave": task.wave,
            "usage": usage, "attempts": task.attempts,
        })
    });
    let chosen = job.tasks.iter().filter(|task| Some(&task.id) == choice.task.as_ref());
    let rivals = chosen.flat_map(|task| task.entries(job).map(move |(_, attempt)| (task, attempt)));
    let rivals = rivals.filter_map(|(task, attempt)| {
        let status = &view.run(&attempt.run).ok()?.status;
        Some(json!({
            "id": status.id, "state": status.state, "model": model_of(status), "usage": attempt.total_usage(),
            "checkPassed": attempt.check_passed, "decision": status.review.as_ref().map(|review| review.decision),
            "lines": status.changes.as_ref().map(|changes| [changes.added_lines, changes.deleted_lines]),
            "isPreferred": task.choice(job) == Some(&status.id),
        }))
    });
    let checked = match job.the_board().landing() {
        Some(landing) => landing.check_attempt(job),
        None => job.check_that_failed_finish(),
    };
    let checked = checked.and_then(|attempt| view.run(&attempt.run).ok());
    // It changes whenever the branch may have.
    let commits = plan.tasks.iter().filter(|task| task.commit.is_some()).count();
    let version = format!(
        "{commits} {} {} {}",
        job.the_board().merges.len(),
        job.the_board().landing().is_some(),
        plan.state
    );
    json!({
        "kind": "board", "title": plan.title, "state": plan.state, "usage": plan.usage, "branch": plan.branch,
        "needs": needs(&plan.attention), "activity": plan.activity, "tasks": Vec::from_iter(tasks),
        "rivals": Vec::from_iter(rivals), "review": plan.review.as_ref().map(review),
        "check": checked.map(|run| check(&run.status, "The check of the whole branch")),
        "pullRequest": plan.pull_request, "version": version,
        "landedOn": plan.landed.as_ref().filter(|_| plan.state == PlanState::Finished).map(|it| &it.branch),
        "finishesInto": plan.target_branch.as_ref().filter(|_| plan.state == PlanState::Ready && plan.ends_in.is_none()),
    })
}

fn review(review: &Review) -> Value {
    json!({"model": review.model, "decision": review.decision, "findings": review.findings, "tree": review.tree, "age": review.age()})
}

fn check(status: &Status, name: &str) -> Option<Value> {
    let check = status.check.as_ref()?;
    Some(json!({
        "name": name, "command": check.command, "passed": check.passed, "stale": check.stale,
        "run": check.run.as_ref().unwrap_or(&status.id),
        "tree": check.tree.as_ref().or(status.changes.as_ref().map(|changes| &changes.tree)),
    }))
}

fn run(view: &View, room: &Room, job: Option<&Job>, status: &Status) -> Value {
    let messages = status.messages.iter();
    let undelivered = messages
        .filter(|message| status.command.is_none() && message.state != MessageState::Delivered);
    let record = view.run(&status.id).ok();
    let failed_merged = || {
        let merged = view.run(last_failed_check(job?, record.as_ref()?)?).ok()?;
        let mut found = check(&merged.status, "The check of the merged tree")?;
        found["tree"].take();
        Some(found)
    };
    let earlier = status.retry_of.as_ref().and_then(|run| view.run(run).ok()).and_then(|run| {
        let changes = run.status.changes.as_ref()?;
        let tree = run.status.verdict.as_ref().and_then(|verdict| verdict.tree.as_ref()).unwrap_or(&changes.tree);
        Some(json!({"run": run.id(), "base": room.seal(&changes.base_tree), "tree": room.seal(tree), "note": run.status.verdict.as_ref().map(|verdict| &verdict.note)}))
    });
    // A command's every line is progress, and a worker's every tool call.
    let progress = status.command.is_none().then_some((&status.progress.tool, status.usage.turns));
    json!({
        "id": status.id,
        "firstAttempt": record.as_ref().map(|run| run.first_attempt()),
        "attempt": status.attempt,
        "state": status.state,
        "hasEnded": status.state.has_ended(),
        "version": format!("{} {progress:?}", status.seq),
        "claim": status.claim,
        "failure": status.failure.as_ref().map(|failure| without_commands(&failure.message)),
        "model": model_of(status),
        "usage": status.usage,
        "tool": status.progress.tool,
        "check": failed_merged().or_else(|| check(status, "The check")),
        "review": status.review.as_ref().map(review),
        "earlier": earlier,
        "recorded": status.changes.as_ref().map(|it| json!({"base": room.seal(&it.base_tree), "tree": room.seal(&it.tree)})),
        "hasReport": status.state.has_ended() && status.command.is_none(),
        "messages": Vec::from_iter(undelivered.map(|message| json!({"state": message.state, "preview": message.preview}))),
        "verdict": status.verdict.as_ref().map(|it| json!({"decision": it.decision, "note": it.note, "time": it.time})),
        "warnings": Vec::from_iter(status.warnings.iter().map(|warning| without_commands(&warning.message))),
        "question": status.open_questions().next(),
        "pause": status.pause.as_ref().map(|pause| json!({"message": without_commands(&pause.message), "until": pause.until})),
        "takesMessages": takes_messages(status),
        "takesVerdict": status.state.has_ended() && status.state != State::Unknown && status.integration.is_none()
            && (status.command.is_none() || status.mode == Mode::Write),
        "takesRetry": status.command.is_none(),
    })
}
