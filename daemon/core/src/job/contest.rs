//! Competing attempts at one task. Each has a part of its own, and goes through the gates by itself.

use super::{
    Attempt, Job, Move, Task, TaskMove,
    gates::Latest,
    reviews,
    task::{Aside, Call},
};
use crate::{
    State,
    need::{Action, Need, NeedKind},
};
use cwctl_protocol::{Error, ErrorKind, Result, RunId, status::State as RunState, text::count};
use std::borrow::Cow;

impl Task {
    pub fn is_contested(&self) -> bool {
        self.workers.len() > 1
    }

    /// One for each competing attempt. The first is the task's own.
    pub fn parts(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let others =
            (2..=self.workers.len()).map(|number| format!("{number}#{}", self.part).into());
        [Cow::from(&self.part)].into_iter().chain(others)
    }

    pub fn has_part(&self, part: &str) -> bool {
        self.parts().any(|own| own == part)
    }

    /// The latest run of each competing attempt that has begun, with its part.
    pub fn entries<'a>(&self, job: &'a Job) -> impl Iterator<Item = (Cow<'_, str>, &'a Attempt)> {
        self.parts().filter_map(|part| job.attempts.get(&*part).map(|attempt| (part, attempt)))
    }

    /// The attempt that is accepted.
    pub fn winner<'a>(&self, job: &'a Job) -> Option<(Cow<'_, str>, &'a Attempt)> {
        self.entries(job).find(|(_, attempt)| attempt.state == RunState::Accepted)
    }

    /// The winner, or its retry. A task that was decided is not contested again when the winner meets a conflict.
    pub fn chosen<'a>(&self, job: &'a Job) -> Option<(Cow<'_, str>, &'a Attempt)> {
        let retries = || self.entries(job).filter(|(_, attempt)| attempt.was_accepted);
        self.winner(job).or_else(|| retries().max_by_key(|(_, attempt)| attempt.run.number()))
    }

    /// The part of the run in which the reviewer chooses among the attempts.
    pub fn choice_part(&self) -> Option<String> {
        self.is_contested().then(|| reviews::part_for(&format!("choice#{}", self.part)))
    }

    /// The attempt that the reviewer chose, when it last compared them.
    pub fn choice<'a>(&self, job: &'a Job) -> Option<&'a RunId> {
        job.attempts.get(&self.choice_part()?)?.opinion.as_ref()?.choice.as_ref()
    }

    /// The attempts that have lost to an accepted one.
    pub fn losers<'a>(&self, job: &'a Job) -> Vec<(Cow<'_, str>, &'a Attempt)> {
        let Some((won, _)) = self.is_contested().then(|| self.winner(job)).flatten() else {
            return Vec::new();
        };
        self.entries(job).filter(|(part, _)| *part != won).collect()
    }
}

/// Lower for the attempt that better stands for its task.
pub(super) fn rank(attempt: &Attempt) -> impl Ord + use<> {
    let stage = match attempt.state {
        RunState::Accepted => 0,
        _ if attempt.was_accepted => 1,
        RunState::Running | RunState::Unreachable => 2,
        RunState::Queued => 3,
        RunState::Unknown => 4,
        RunState::FinishedUnreviewed => 5,
        _ => 6,
    };
    let findings = attempt.opinion.as_ref().map(|opinion| (opinion.blocking, opinion.minor));
    (stage, !attempt.is_approved(), attempt.files == 0, findings, attempt.lines)
}

/// The next loser whose worktree is to be archived. One that cannot be stays as it is.
pub(super) fn next_to_archive(job: &Job, task: &Task) -> Option<Move> {
    let is_read = |part: &str| {
        job.attempts.get(&reviews::part_for(part)).is_some_and(|review| !review.state.has_ended())
    };
    let is_due = |(part, attempt): &(Cow<str>, &Attempt)| {
        let is_settled = attempt.state.has_ended() && attempt.state != RunState::Unknown;
        is_settled && attempt.has_worktree && job.trouble(part).is_none() && !is_read(part)
    };
    let (part, attempt) = task.losers(job).into_iter().find(is_due)?;
    let action = TaskMove::Archive(attempt.run.clone());
    Some(Move::Task { part: part.into_owned(), seq: attempt.seq, action })
}

/// For a contested task that has no winner yet.
pub(super) fn calls_for(job: &Job, state: &State, task: &Task) -> Call {
    let (mut passed, mut retries, mut needs) = (Vec::new(), Vec::new(), Vec::new());
    let mut is_busy = false;
    let parts = Vec::from_iter(task.parts());
    for part in &parts {
        let Some(attempt) = job.attempts.get(&**part) else { return task.start(job, part) };
        let latest = Latest { job, state, task, part, attempt };
        match latest.calls_for() {
            Call::Passed | Call::Done => passed.push(latest),
            Call::Patience => is_busy = true,
            retry @ Call::Move(Move::Task { action: TaskMove::Retry { .. }, .. }) => {
                retries.push((attempt, retry))
            }
            call @ Call::Move(_) => return call,
            Call::User(need) => needs.push((attempt, need)),
        }
    }
    let is_urgent = |need: &Need| matches!(need.kind, NeedKind::Unknown | NeedKind::LoginFailed);
    if let Some((_, need)) = needs.iter().find(|(_, need)| is_urgent(need)) {
        return Call::User(need.clone());
    }
    if is_busy {
        return Call::Patience;
    }
    let runs = task.entries(job).map(|(_, attempt)| attempt).chain(task.reviews(job));
    let seq = runs.map(|attempt| attempt.seq).max().unwrap_or_default();
    if !passed.is_empty() {
        passed.sort_by_key(|latest| rank(latest.attempt));
        return choose(job, task, &passed, seq);
    }
    // Only the most promising is paid for again, until it has had all its tries.
    if let Some((_, retry)) = retries.into_iter().min_by_key(|(attempt, _)| rank(attempt)) {
        return retry;
    }
    let best = needs.into_iter().min_by_key(|(attempt, _)| rank(attempt));
    best.map_or(Call::Patience, |(_, need)| {
        let message = format!(
            "none of its {} attempts has passed; of the best, {}",
            parts.len(),
            need.message
        );
        Call::User(Need { message, seq: seq.max(need.seq), ..need })
    })
}

/// `passed` has the best first, which is taken if no reviewer names another.
fn choose(job: &Job, task: &Task, passed: &[Latest], mut seq: u64) -> Call {
    let mut chosen = None;
    if let Some(part) =
        task.choice_part().filter(|_| job.policy.reviewer.is_some() && passed.len() > 1)
    {
        let runs = Vec::from_iter(passed.iter().map(|latest| latest.attempt.run.clone()));
        let is_of_these =
            |choice: &&Attempt| runs.iter().all(|run| run.number() < choice.run.number());
        let choice = job.attempts.get(&part).filter(is_of_these);
        match choice.map(|choice| (choice, Aside::of(job, choice, "the choice among its attempts")))
        {
            None | Some((_, Aside::ToBeRepeated)) => {
                return Call::Move(Move::Task {
                    part: task.part.clone(),
                    seq,
                    action: TaskMove::Choose(runs),
                });
            }
            Some((_, Aside::Going)) => return Call::Patience,
            Some((_, Aside::Needs(need))) if need.kind == NeedKind::Unknown => {
                return Call::User(*need);
            }
            // Each has been accepted by the reviewer already, so a failure here holds nothing up.
            Some((choice, Aside::Finished | Aside::Needs(_))) => seq = seq.max(choice.seq),
        }
        chosen = passed.iter().find(|latest| Some(&latest.attempt.run) == task.choice(job));
    }
    let best = chosen.unwrap_or(&passed[0]);
    if !job.policy.waits_for_person() {
        return best.after_gates();
    }
    let mut message = format!(
        "{} of its {} your review",
        passed.len(),
        count(task.workers.len(), "attempt", "attempts")
            + if passed.len() == 1 { " awaits" } else { " await" },
    );
    message
        .extend(chosen.map(|chosen| format!(", and its reviewer prefers {}", chosen.attempt.run)));
    Call::User(Need {
        seq,
        ..best.attempt.need(NeedKind::Review, message, Action::Compare(task.id.clone()))
    })
}

/// Only one of a task's attempts can be accepted.
pub(crate) fn require_no_winner(job: &Job, part: &str) -> Result<()> {
    let Some(task) = job.task_with_part(part) else { return Ok(()) };
    let Some((_, winner)) = task.winner(job).filter(|(won, _)| won != part) else { return Ok(()) };
    Err(Error::new(
        ErrorKind::WrongState,
        format!("run {} is accepted for {} already", winner.run, task.id),
        "A task takes one of its attempts. Add a task for any further change.",
    ))
}
