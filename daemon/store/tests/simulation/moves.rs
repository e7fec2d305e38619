//! The moves of jobs. Each works from the job as it was when the move was handed out.

use crate::{
    runs, users,
    world::{Step, World},
};
use cwctl_core::{
    Command, Effect, Reply,
    job::{
        Job, Landing, Look, Move, MoveResult, Pin, Reading, Task, TaskMove, Worker,
        board::{TargetMerge, summary_part},
        handoff::{SUMMARY, VERIFIER},
        merge_queue::{self, merged_check},
        reviews,
    },
    run::{Examination, RunCommand, Sponsor, chore_in_the_way, require_at_rest},
};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, RunId,
    handoff::{Context, Step as HandoffStep},
    status::State as RunState,
};
use cwctl_store::Rejection;
use std::sync::Arc;

/// One to three tasks, of which each may come after the one before it.
pub fn reading(world: &mut World, pin: Pin) -> Reading {
    let mut task = |place: usize| Task {
        id: format!("T{place}"),
        title: format!("T{place}"),
        definition: cwctl_system::digest::of([place as u8, u8::from(world.by_chance(5))]),
        after: Vec::from_iter(place.checked_sub(1).filter(|_| world.rng.bool())),
        line: place + 1,
        is_test_first: world.by_chance(4),
        needs_summary: world.by_chance(10),
        workers: vec![Worker::default(); if world.by_chance(6) { 2 } else { 0 }],
        ..Task::default()
    };
    let mut tasks = Vec::from_iter((0..3).map(&mut task));
    tasks.truncate(world.rng.usize(1..=3));
    Reading { pin, tasks, ..Reading::default() }
}

fn failure(kind: ErrorKind) -> MoveResult {
    MoveResult::Failed(Error::new(kind, "it failed", "Fix it."))
}

pub fn make(world: &mut World, job: &Arc<Job>, next: Move) {
    let examine = |world: &mut World, part: &str, is_aside, examines| {
        let mut new = runs::for_job(world, job, part, is_aside);
        new.run.examines = examines;
        let command = runs::admit(new, Sponsor::Job(job.id.clone()));
        world.steps.push(Step::ForMove(job.id.clone(), command));
    };
    let start = |world: &mut World, part: &str, is_aside| examine(world, part, is_aside, None);
    let landing = |world: &mut World| Landing {
        check: world.rng.bool().then(|| "true".to_owned()),
        check_part: format!("check:{}", world.rng.u8(..4)),
        ..Landing::default()
    };
    let result = match next {
        _ if world.by_chance(40) => failure(ErrorKind::Git),
        Move::MakeBranch => MoveResult::BranchMade,
        Move::ReadTasks(pin) => MoveResult::TasksRead(Box::new(reading(world, pin))),
        Move::Prepare(HandoffStep::ForkSaved) if lacks_summary(job) => {
            return start(world, SUMMARY, true);
        }
        Move::Prepare(step) => {
            let mut prepared = Job::clone(job);
            prepared.the_handoff_mut().step = step;
            MoveResult::Prepared(Box::new(prepared))
        }
        Move::Task { part, action: TaskMove::Start, .. } => {
            let mut before =
                job.task_with_part(&part).unwrap().after.iter().map(|&place| &job.tasks[place]);
            assert!(
                before.all(|task| task.is_complete(job) || task.is_parked(job)),
                "{part} starts too early"
            );
            return start(world, &part, false);
        }
        Move::Task { action: TaskMove::Verify(_), .. } => return start(world, VERIFIER, true),
        Move::Task { action: TaskMove::Summarise, .. } => {
            return start(world, &summary_part(job), true);
        }
        Move::Task { part, action: TaskMove::Review(run), .. } => {
            let examines = Examination::Review(run, job.attempts[&part].tree.clone());
            return examine(world, &reviews::part_for(&part), true, Some(examines));
        }
        Move::Task { part, action: TaskMove::Choose(_), .. } => {
            return start(world, &job.task_with_part(&part).unwrap().choice_part().unwrap(), true);
        }
        // No worktree is simulated, so each stays as one that cannot be archived.
        Move::Task { action: TaskMove::Archive(_), .. } => failure(ErrorKind::Git),
        Move::Task { part, action: TaskMove::Integrate(run), .. }
            if merged_check(job, &part, &job.attempts[&part]).is_none() && world.by_chance(3) =>
        {
            return examine(
                world,
                &merge_queue::part_for(&part),
                true,
                Some(Examination::MergedCheck(run)),
            );
        }
        Move::AddTask(_) => unreachable!("the core adds a task itself"),
        Move::ReviewBranch(_) => return start(world, reviews::LAST_REVIEW, true),
        Move::LookAtTarget(_) => {
            let merge =
                TargetMerge { name: "main".to_owned(), tip: ObjectId::default(), commit: None };
            MoveResult::Looked(match world.rng.u8(..8) {
                0 => Look::Conflicts(merge),
                1 | 2 => Look::Merges(merge, Box::new(landing(world))),
                _ => Look::Level,
            })
        }
        Move::Finish => {
            assert!(!job.lacks_last_review(), "{} ends unreviewed", job.id);
            let finish = Landing { ends_in: job.the_board().ends_in, ..landing(world) };
            MoveResult::FinishBegun(Box::new(finish), Vec::new())
        }
        Move::Task { ref action, ref part, .. } => {
            let (TaskMove::Retry { run, .. }
            | TaskMove::Accept { run, .. }
            | TaskMove::Integrate(run)) = action
            else {
                unreachable!()
            };
            let Some(run) = world.archive.run(world.state(), run.number()) else {
                return match action {
                    TaskMove::Retry { .. } => start(world, part, false),
                    _ => world.end_move(job.id.clone(), failure(ErrorKind::NotFound)),
                };
            };
            let command = match action {
                TaskMove::Retry { .. } => {
                    runs::admit(runs::retry(world, &run), Sponsor::Job(job.id.clone()))
                }
                TaskMove::Accept { .. } => {
                    let is_reviewed =
                        job.policy.reviewer.is_none() || job.attempts[part].is_approved();
                    assert!(is_reviewed, "run {} is accepted unreviewed", run.id());
                    users::verdict(world, &run, RunState::Accepted, Some(job.id.clone()))
                }
                _ if chore_in_the_way(world.state(), run.id(), None).is_some() => {
                    return world.steps.push(Step::Effect(Effect::Move(job.clone(), next)));
                }
                _ if run.status.state != RunState::Accepted
                    || require_at_rest(world.state(), &run).is_err() =>
                {
                    return world.end_move(job.id.clone(), failure(ErrorKind::WrongState));
                }
                _ => runs::chore(world, &run),
            };
            return world.steps.push(Step::ForMove(job.id.clone(), command));
        }
        Move::CheckMerged(_) => {
            return start(world, &job.the_board().landing().unwrap().check_part, true);
        }
        Move::Land(_) => {
            MoveResult::Landed { check_run: None, pull_request: None, warnings: Vec::new() }
        }
        Move::Clear => MoveResult::Cleared { ticked: None, warnings: Vec::new() },
    };
    world.end_move(job.id.clone(), result);
}

fn lacks_summary(job: &Job) -> bool {
    let is_written = job
        .attempts
        .get(SUMMARY)
        .is_some_and(|summary| summary.state == RunState::FinishedUnreviewed);
    job.the_handoff().context == Context::Summary && !is_written
}

pub fn send(world: &mut World, job: String, command: &Command) {
    let result = match (world.execute(command), command) {
        (Ok(Reply::Run(chore)), Command::Run(RunCommand::Admit(_, Sponsor::Chore { .. }))) => {
            return world.steps.push(Step::AwaitChore { job, chore });
        }
        (Ok(_), _) => MoveResult::Made,
        (Err(Rejection::Stale), _) => MoveResult::Stale,
        (Err(rejection), _) => MoveResult::Failed(rejection.into()),
    };
    world.end_move(job, result);
}

pub fn await_chore(world: &mut World, job: String, chore: RunId) {
    match world.archive.run(world.state(), chore.number()).map(|chore| chore.status.state) {
        Some(RunState::Queued | RunState::Running) => {
            world.steps.push(Step::AwaitChore { job, chore })
        }
        Some(RunState::FinishedUnreviewed) => world.end_move(job, MoveResult::Made),
        _ => world.end_move(job, failure(ErrorKind::Conflict)),
    }
}
