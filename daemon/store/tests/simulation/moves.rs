//! The moves of jobs. Each works from the job as it was when the move was handed out.

use crate::{
    runs, users,
    world::{Step, World},
};
use cwctl_core::{
    Command, Effect, Reply,
    job::{
        Job, Move, MoveResult, Pin, Reading, Task, TaskMove,
        handoff::{SUMMARY, VERIFIER},
    },
    run::{RunCommand, Sponsor, chore_in_the_way, require_at_rest},
};
use cwctl_protocol::{
    Error, ErrorKind, RunId,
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
        ..Task::default()
    };
    let mut tasks = Vec::from_iter((0..3).map(&mut task));
    tasks.truncate(world.rng.usize(1..=3));
    Reading { pin, tasks, ..Reading::default() }
}

fn failure(kind: ErrorKind) -> MoveResult {
    MoveResult::Failed(Error::new(kind, "it failed", "Mend it."))
}

pub fn make(world: &mut World, job: &Arc<Job>, next: Move) {
    let start = |world: &mut World, part: &str, is_aside| {
        let command =
            runs::admit(runs::for_job(world, job, part, is_aside), Sponsor::Job(job.id.clone()));
        world.steps.push(Step::ForMove(job.id.clone(), command));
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
            let task = job.tasks.iter().find(|task| task.part == part).unwrap();
            assert!(
                task.after.iter().all(|&place| job.tasks[place].is_complete(job)),
                "{part} starts too early"
            );
            return start(world, &part, false);
        }
        Move::Task { action: TaskMove::Verify(_), .. } => return start(world, VERIFIER, true),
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
            return start(world, &job.the_board().finish.as_ref().unwrap().check_part, true);
        }
        Move::Land(_) => MoveResult::Landed { check_run: None },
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
