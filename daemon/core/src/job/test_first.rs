//! Work that is meant to leave a test failing.
//!
//! Such work is accepted and then **parked**: it stays off the board's branch. The tasks after it start
//! on the branch with all parked work stacked on it, and the first of them that passes the check lands
//! with that work in one commit.

use super::{Attempt, Job, Task};
use cwctl_protocol::status::{Claim, FailureKind};
use std::borrow::Cow;

impl Task {
    fn is_followed(&self, job: &Job) -> bool {
        let is_after =
            |other: &Task| other.after.iter().any(|&place| job.tasks[place].part == self.part);
        job.tasks.iter().any(|other| !other.is_complete(job) && is_after(other))
    }

    fn begins_stack(&self, job: &Job, attempt: &Attempt) -> bool {
        (self.is_test_first || attempt.left_test_failing) && self.is_followed(job)
    }

    pub fn is_parked(&self, job: &Job) -> bool {
        self.winner(job).is_some_and(|(part, attempt)| {
            let has_failed = attempt.check_passed == Some(false);
            attempt.commit.is_none()
                && job.trouble(&part).is_none()
                && match attempt.is_stacked {
                    true => has_failed || attempt.is_reader,
                    false => has_failed && self.begins_stack(job, attempt),
                }
        })
    }

    /// Whether this attempt has failed its check, and to accept it would put that failure on the branch.
    pub fn would_land_failing(&self, job: &Job, attempt: &Attempt) -> bool {
        let is_meant_to = self.is_test_first || self.begins_stack(job, attempt);
        attempt.check_passed == Some(false) && !is_meant_to && !attempt.is_stacked
    }

    pub fn follows_parked_work(&self, job: &Job) -> bool {
        self.after.iter().any(|&place| job.tasks[place].is_parked(job))
    }

    /// Whether this failed attempt goes to the gates as if it had finished. On a stack, the worker has
    /// first seen the failure in a retry, and left the files as they were.
    pub(super) fn may_leave_failing(&self, job: &Job, attempt: &Attempt) -> bool {
        let has_only_failed_check = attempt.failure_kind() == Some(FailureKind::Check)
            && attempt.check_passed == Some(false)
            && attempt.claim == Claim::Ready;
        let may_pass_it =
            |other: &Task| other.part != self.part && is_to_build_on_stack(job, other);
        let passes_stack_on = || {
            attempt.is_stacked
                && attempt.is_idle
                && (self.is_followed(job) || job.tasks.iter().any(may_pass_it))
        };
        has_only_failed_check && (self.begins_stack(job, attempt) || passes_stack_on())
    }
}

fn is_to_build_on_stack(job: &Job, task: &Task) -> bool {
    task.follows_parked_work(job) && !task.is_complete(job) && !task.is_parked(job)
}

/// All parked work, lowest first.
fn stack(job: &Job) -> Vec<(&Task, &Attempt)> {
    let parked = job.tasks.iter().filter(|task| task.is_parked(job));
    let mut stack = Vec::from_iter(parked.filter_map(|task| Some((task, task.attempt(job)?))));
    stack.sort_by_key(|(task, attempt)| (task.wave, attempt.run.number()));
    stack
}

/// The parked work that a task starts on and lands with, lowest first.
pub fn beneath<'a>(job: &'a Job, task: &Task) -> Vec<(&'a Task, &'a Attempt)> {
    // Parked work that did not fit on the stack is moved onto it, though it follows none of it.
    let belongs_on_stack = |(part, attempt): (Cow<str>, &Attempt)| {
        attempt.check_passed == Some(false) && (attempt.is_stacked || job.trouble(&part).is_some())
    };
    if !task.is_parked(job)
        && !task.follows_parked_work(job)
        && !task.entries(job).any(belongs_on_stack)
    {
        return Vec::new();
    }
    let lower = stack(job).into_iter().take_while(|(other, _)| other.part != task.part);
    lower.filter(|(other, _)| other.wave <= task.wave).collect()
}

/// Whether parked work has to stay off the branch. When no task is left to make it pass, the top of
/// the stack tries to land with the rest, and a failure goes back to its worker.
pub fn stays_parked(job: &Job, task: &Task) -> bool {
    task.is_parked(job)
        && (job.tasks.iter().any(|other| is_to_build_on_stack(job, other))
            || stack(job).last().is_some_and(|(top, _)| top.part != task.part))
}
