//! Takes in what a keeper reports. All of it is safe to hear twice.

use super::{
    Ending, Examination, KeeperPause, MachineWait, Observed, Outcome, Report, Run, apply,
    machine::Input,
};
use crate::{Decided, Effect, environment::is_available, queue, transaction::Transaction};
use cwctl_protocol::{
    RunId,
    message::MessageState,
    status::{State as RunState, Status, WarningKind},
    worktree::Worktree,
};

pub(super) fn hear(tx: &mut Transaction, id: &RunId, report: &Report) -> Decided<()> {
    let Some(run) = tx.find_run(id)?.filter(|run| !run.has_ended() && !run.is_held()) else {
        return Ok(());
    };
    match report {
        Report::Observed(observed) if observed.number < run.reports_heard => Ok(()),
        Report::Observed(observed) => hear_observed(tx, id, observed),
        Report::Awaits(wait) => {
            apply(tx, id, Input::MachineWaitChanged(wait.clone()))?;
            let overdue = wait.as_ref().filter(|wait| matches!(wait, MachineWait::Overdue(_)));
            if overdue.is_some() || matches!(run.awaits_machine, Some(MachineWait::Overdue(_))) {
                apply(tx, id, Input::StallChanged(overdue.map(|wait| wait.message().to_owned())))?;
            }
            Ok(())
        }
        Report::Ended(outcome) => hear_outcome(tx, &run, outcome),
        Report::Lost(cause) => apply(tx, id, Input::KeeperLost(cause.clone())),
        // A keeper that has spoken may have started something, whatever has become of its files.
        Report::LaunchFailed(_) | Report::NeverLaunched | Report::Undelivered
            if run.status.keeper.is_some() =>
        {
            apply(
                tx,
                id,
                Input::KeeperLost("its keeper is gone, and recorded no outcome".to_owned()),
            )
        }
        Report::LaunchFailed(cause) => apply(tx, id, Input::LaunchFailed(cause.clone())),
        Report::Undelivered => apply(tx, id, Input::Displaced),
        Report::NeverLaunched if is_available(&run.environment) && !run.stop_requested => {
            tx.due.groups.extend(run.status.group.clone());
            tx.effect(Effect::Launch(run));
            Ok(())
        }
        Report::NeverLaunched => apply(tx, id, Input::EnvironmentLost),
    }
}

fn hear_observed(tx: &mut Transaction, id: &RunId, observed: &Observed) -> Decided<()> {
    apply(tx, id, Input::Observed(Box::new(observed.clone())))?;
    let run = tx.run(id)?;
    if let Some(worktree) = &observed.worktree {
        for &change in observed.worktree_changes.iter().skip(run.worktree_changes_heard) {
            update_other_attempts(tx, &run, worktree)?;
            let worktree = Box::new(worktree.clone());
            apply(tx, id, Input::WorktreeChanged(change, worktree.clone()))?;
            if let Some(attempt) = tx.find_run(run.chore_of.as_ref().unwrap_or(id))? {
                tx.effect(Effect::WorktreeHook { run: run.clone(), attempt, change, worktree });
            }
        }
    }
    for notice in observed.notices.iter().filter(|notice| notice.index >= run.notices_heard) {
        apply(tx, id, Input::Noticed(notice.clone()))?;
    }
    let pending =
        || run.status.messages.iter().filter(|message| message.state == MessageState::Pending);
    for receipt in
        observed.receipts.iter().filter(|receipt| pending().any(|message| message.id == receipt.id))
    {
        apply(tx, id, Input::MessageSettled(receipt.clone()))?;
    }
    hear_waits(tx, &run, observed)
}

/// Takes in what the worker waits for.
fn hear_waits(tx: &mut Transaction, run: &Run, observed: &Observed) -> Decided<()> {
    let id = run.id();
    for open in run.status.open_questions() {
        if observed.questions.iter().all(|awaited| awaited.id != open.id) {
            apply(tx, id, Input::Withdrawn(open.id))?;
        }
    }
    for question in &observed.questions {
        apply(tx, id, Input::Asked(Box::new(question.clone())))?;
    }
    for switch in observed.switches.iter().filter(|switch| !run.status.switches.contains(switch)) {
        apply(tx, id, Input::Switched(Box::new(switch.clone())))?;
    }
    if run.pause != observed.pause {
        let is_new =
            |new: &&KeeperPause| run.pause.as_ref().is_none_or(|last| last.number != new.number);
        if let Some(new) = observed.pause.as_ref().filter(is_new) {
            queue::ease_off(tx, run, &new.pause)?;
        }
        apply(tx, id, Input::PauseChanged(observed.pause.clone().map(Box::new)))?;
    }
    if run.stall.is_some() != observed.stall.is_some() {
        apply(tx, id, Input::StallChanged(observed.stall.clone()))?;
    }
    Ok(())
}

fn hear_outcome(tx: &mut Transaction, run: &Run, outcome: &Outcome) -> Decided<()> {
    // The run may have started and ended with no daemon there to see it.
    hear_observed(tx, run.id(), &outcome.observed)?;
    if let Some(worktree) = &outcome.observed.worktree {
        update_other_attempts(tx, run, worktree)?;
    }
    if let (Some(attempt), Some(integration)) = (&run.chore_of, &outcome.integration) {
        for landed in run.builds_on.iter().chain([attempt]) {
            apply(tx, landed, Input::Integrated(Box::new(integration.clone())))?;
        }
    }
    let restored =
        outcome.observed.warnings.iter().find(|warning| warning.kind == WarningKind::WorkRestored);
    if let Some((attempt, warning)) = run.chore_of.as_ref().zip(restored) {
        apply(tx, attempt, Input::WorkRestored(warning.clone()))?;
    }
    if let Ending::Failed(failure) = &outcome.ending
        && failure.holds_queue()
    {
        queue::hold_for_provider(tx, run, failure)?;
    }
    apply(tx, run.id(), Input::Ended(Box::new(outcome.clone())))?;
    pass_on_examination(tx, &tx.run(run.id())?.status, run.examines.as_ref())
}

/// Gives an attempt the result of the run that has reviewed it or repeated its check.
fn pass_on_examination(
    tx: &mut Transaction,
    ended: &Status,
    examines: Option<&Examination>,
) -> Decided<()> {
    match (examines, ended.review.clone()) {
        (
            Some(check @ (Examination::Check(attempt) | Examination::CheckForVerdict(attempt))),
            _,
        ) => {
            let is_for_verdict = matches!(check, Examination::CheckForVerdict(_));
            apply(tx, attempt, Input::Rechecked { repeat: Box::new(ended.clone()), is_for_verdict })
        }
        (Some(Examination::Review(attempt, tree)), Some(mut review))
            if ended.state == RunState::FinishedUnreviewed =>
        {
            review.tree.clone_from(tree);
            apply(tx, attempt, Input::Reviewed(Box::new(review)))
        }
        (Some(Examination::Review(..) | Examination::MergedCheck(_)) | None, _) => Ok(()),
    }
}

/// All attempts at a task share one worktree, and the status of each shows it as it is now.
fn update_other_attempts(tx: &mut Transaction, run: &Run, worktree: &Worktree) -> Decided<()> {
    match run.serves().or(run.status.retry_of.as_ref()) {
        Some(latest) => update_attempts(tx, latest, worktree),
        None => Ok(()),
    }
}

/// Updates the attempt `latest` and all before it.
pub(super) fn update_attempts(
    tx: &mut Transaction,
    latest: &RunId,
    worktree: &Worktree,
) -> Decided<()> {
    let mut next = Some(latest.clone());
    while let Some(attempt) = next {
        apply(tx, &attempt, Input::WorktreeUpdated(Box::new(worktree.clone())))?;
        next = tx.find_run(&attempt)?.and_then(|run| run.status.retry_of.clone());
    }
    Ok(())
}
