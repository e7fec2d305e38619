//! Accepted work goes onto a board's branch one piece at a time, each checked as the branch would have it.

use super::{
    Attempt, Cause, Job, Task, TaskMove,
    gates::Latest,
    task::{Aside, Call},
    test_first::stays_parked,
};
use crate::need::{Action, NeedKind};
use cwctl_protocol::{
    ErrorKind,
    status::{FailureKind, State as RunState},
};

const PREFIX: &str = "merged:";

/// The part of the merged checks of the attempts that have `part`.
pub fn part_for(part: &str) -> String {
    format!("{PREFIX}{part}")
}

/// One command that passes if each of these does. One that another already holds is left out.
pub fn all_of<'a>(checks: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let enclosed = |check: &str| format!("({check}\n)");
    let mut all: Option<String> = None;
    let mut is_enclosed = false;
    for check in checks {
        let holds = |outer: &str, inner: &str| outer == inner || outer.contains(&enclosed(inner));
        all = Some(match all {
            Some(all) if holds(&all, check) => all,
            Some(all) if !holds(check, &all) => {
                let first = if is_enclosed { all } else { enclosed(&all) };
                is_enclosed = true;
                format!("{first} && {}", enclosed(check))
            }
            Some(_) | None => {
                is_enclosed = false;
                check.to_owned()
            }
        });
    }
    all
}

/// The latest check of this attempt's work on the merged tree, since it was accepted.
pub fn merged_check<'a>(job: &'a Job, part: &str, attempt: &Attempt) -> Option<&'a Attempt> {
    let check = job.attempts.get(&part_for(part))?;
    (check.examines.as_ref() == Some(&attempt.run) && check.seq > attempt.seq).then_some(check)
}

/// The same, if it has failed.
pub fn failed_merged_check<'a>(job: &'a Job, part: &str, attempt: &Attempt) -> Option<&'a Attempt> {
    merged_check(job, part, attempt)
        .filter(|check| check.failure_kind() == Some(FailureKind::Check))
}

/// The run in which this one's work failed the check on the merged tree.
pub fn last_failed_check<'a>(
    job: &'a Job,
    run: &crate::run::Run,
) -> Option<&'a cwctl_protocol::RunId> {
    let check = job.attempts.get(&part_for(&run.part.as_ref()?.name))?;
    // A rejection since then changes nothing of that.
    (check.examines.as_ref() == Some(run.id()) && check.check_passed == Some(false))
        .then_some(&check.run)
}

/// Whether another verdict or a retry has made this check of no use.
pub(super) fn is_overtaken(job: &Job, part: &str, check: &Attempt) -> bool {
    let checked = part.strip_prefix(PREFIX).and_then(|part| job.attempts.get(part));
    checked.is_some_and(|attempt| {
        check.examines.as_ref() != Some(&attempt.run)
            || attempt.state != RunState::Accepted
            || attempt.commit.is_some()
    })
}

/// Who has the next turn at the branch.
#[derive(Clone, Copy)]
pub enum Turn<'a> {
    Free,
    /// The board is catching up with its target.
    Target,
    Task(&'a Task),
}

impl Turn<'_> {
    pub fn keeps_out(self, task: &Task) -> bool {
        match self {
            Self::Free => false,
            Self::Target => true,
            Self::Task(first) => first.part != task.part,
        }
    }
}

/// Anything else that landed now would undo a check that is under way, or a merge that is being resolved.
pub fn turn(job: &Job) -> Turn<'_> {
    if job.board().is_some_and(|board| board.catch_up.is_some()) {
        return Turn::Target;
    }
    let is_checked = |task: &&Task| {
        task.winner(job).is_some_and(|(part, attempt)| {
            attempt.commit.is_none()
                && job.trouble(&part).is_none()
                // What it was built on may have been redone since, and has to land first.
                && (!attempt.is_stacked || task.is_free(job))
                && merged_check(job, &part, attempt).is_some_and(|check| !check.state.ended_badly())
        })
    };
    job.tasks
        .iter()
        .find(is_checked)
        .or_else(|| merge_under_way(job))
        .map_or(Turn::Free, Turn::Task)
}

fn merge_under_way(job: &Job) -> Option<&Task> {
    job.board().filter(|board| !board.merges.is_empty())?;
    job.tasks.iter().find(|task| {
        matches!(task.cause, Some(Cause::Target { .. }))
            && !task.is_complete(job)
            && task.attempt(job).is_none_or(|attempt| attempt.state != RunState::Rejected)
    })
}

/// Whether a task that began now would lack what the board is merging from its target.
pub(super) fn awaits_target(job: &Job, task: &Task) -> bool {
    job.board().is_some_and(|board| board.catch_up.is_some())
        || merge_under_way(job).is_some_and(|merge| merge.part != task.part)
}

/// What keeps a task's accepted work off the branch for longer than a check takes.
pub fn why_waiting(job: &Job, task: &Task) -> Option<String> {
    if stays_parked(job, task) {
        return Some("leaves a test failing, and waits for the task that makes it pass".to_owned());
    }
    if task.attempt(job)?.is_stacked && !task.is_free(job) {
        return Some("waits for the work that it was built on".to_owned());
    }
    match turn(job) {
        Turn::Task(first)
            if first.part != task.part && matches!(first.cause, Some(Cause::Target { .. })) =>
        {
            Some(format!("waits for the task {}", first.id))
        }
        Turn::Free | Turn::Target | Turn::Task(_) => None,
    }
}

impl Latest<'_> {
    /// For work that is accepted on a board.
    pub(super) fn in_merge_queue(&self) -> Call {
        let Self { job, task, part, attempt, .. } = *self;
        if why_waiting(job, task).is_some() {
            return Call::Patience;
        }
        if let Some(check) = failed_merged_check(job, part, attempt) {
            let message = format!("it fails the check once it is merged: {}", check.ending());
            let kind = NeedKind::MoveFailed(ErrorKind::CheckFailed);
            let mut need = attempt.need(kind, message, Action::Retry(attempt.run.clone()));
            need.seq = check.seq;
            return self.retry_on_branch().unwrap_or(Call::User(need));
        }
        let check = merged_check(job, part, attempt);
        match check.map(|check| Aside::of(job, check, "the check of its merged tree")) {
            Some(Aside::Going) => Call::Patience,
            Some(Aside::Needs(need)) => Call::User(*need),
            _ if turn(job).keeps_out(task) => Call::Patience,
            _ => self.make(TaskMove::Integrate(attempt.run.clone())),
        }
    }

    /// None if the task has no try left.
    pub(super) fn retry_on_branch(&self) -> Option<Call> {
        let retry = TaskMove::Retry { run: self.attempt.run.clone(), onto_branch: true };
        (self.attempt.tries() < self.job.policy.attempts).then(|| self.make(retry))
    }
}

#[cfg(test)]
mod tests {
    use super::all_of;

    #[test]
    fn checks_are_joined_once_each() {
        assert_eq!(all_of([]), None);
        assert_eq!(all_of(["a # why", "a # why"]).unwrap(), "a # why");
        let both = all_of(["a", "b", "a"]).unwrap();
        assert_eq!(both, "(a\n) && (b\n)");
        assert_eq!(all_of(["b", &both, "a"]).unwrap(), both);
        assert_eq!(all_of(["a", "b", "c"]).unwrap(), "(a\n) && (b\n) && (c\n)");
    }
}
