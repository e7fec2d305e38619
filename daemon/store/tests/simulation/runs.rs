//! New runs, as calls and moves draft them.

use crate::world::World;
use cwctl_core::{
    Command,
    job::{Job, test_first::beneath},
    lease::Scope,
    queue::{Place, Slot},
    run::{Examination, NewRun, Run, RunCommand, STATUS_FORMAT, Sponsor},
    schedule::{Firing, ScheduleCommand},
};
use cwctl_protocol::{
    RunId, build,
    evidence::CheckResult,
    message::Message,
    status::{Kind, Mode, State as RunState, Status},
    worktree::Worktree,
};

pub const MACHINE_SLOTS: usize = 2;

pub fn plain(world: &mut World, kind: Kind) -> NewRun {
    let slot = match kind {
        Kind::Agent => Some(Slot::Agent { provider: format!("provider-{}", world.rng.u8(..2)) }),
        Kind::Command => Some(Slot::Command),
        _ => None,
    };
    let checkout = Scope::checkout(format!("/checkout-{}", world.rng.u8(..3)).as_ref());
    let run = Run {
        format_version: STATUS_FORMAT,
        status: build!(Status {
            state: RunState::Queued,
            kind,
            mode: Mode::Write,
            steerable: true,
            run_dir: "/runs".into()
        }),
        lease: (slot.is_some() && world.rng.bool()).then_some(checkout),
        pool: if slot.is_some() && world.by_chance(5) { pool() } else { Vec::new() },
        slot,
        environment: Some(world.environment()),
        has_end_hook: world.rng.u8(..6) == 0,
        ..Run::default()
    };
    NewRun {
        run,
        waits_for_lease: world.rng.bool(),
        wake_text: (kind == Kind::Wake).then(|| "Wake up".to_owned()),
        answer: None,
    }
}

fn pool() -> Vec<Place> {
    ["big", "small"]
        .map(|name| Place { machine: name.to_owned(), slots: Some(MACHINE_SLOTS) })
        .into()
}

pub fn for_job(world: &mut World, job: &Job, part: &str, is_aside: bool) -> NewRun {
    let mut new = plain(world, Kind::Agent);
    let run = &mut new.run;
    run.part = Some(job.part(part, is_aside));
    run.lease = Some(Scope::checkout(format!("/worktrees/{}/{part}", job.id).as_ref()));
    run.environment.clone_from(&job.environment);
    run.status.group = Some(job.id.clone());
    run.status.part_of = Some(job.id.clone());
    run.status.worktree = Some(Worktree::default());
    run.status.check = Some(CheckResult::default());
    if let Some(task) = job.task_with_part(part) {
        run.builds_on = beneath(job, task).iter().map(|(_, parked)| parked.run.clone()).collect();
    }
    new
}

pub fn retry(world: &mut World, last: &Run) -> NewRun {
    let mut new = plain(world, last.status.kind);
    let Status { id, group, part_of, worktree, check, .. } = last.status.clone();
    let run = &mut new.run;
    run.part.clone_from(&last.part);
    run.builds_on.clone_from(&last.builds_on);
    run.first_attempt = Some(last.first_attempt().clone());
    run.status.retry_of = Some(id);
    run.status.group = group;
    run.status.part_of = part_of;
    run.status.worktree = worktree;
    run.status.check = check;
    new
}

/// Answers a question of a worker that waits, or else starts the attempt that goes on with the answer.
pub fn answer(world: &mut World, run: &Run, question: u64) -> Command {
    if !run.has_ended() {
        let message = Box::new(build!(Message { id: run.posted_messages() + 1 }));
        return Command::Run(RunCommand::Answer { run: run.id().clone(), question, message });
    }
    let mut new = retry(world, run);
    new.run.is_answer = true;
    new.answer = Some((question, "yes".to_owned()));
    admit(new, Sponsor::Caller)
}

/// The hold that opens the conversation of a worker which has yielded.
pub fn attachment(world: &mut World, worker: &Run) -> Command {
    let mut new = plain(world, Kind::Hold);
    new.run.attached_to = Some(worker.id().clone());
    admit(new, Sponsor::Caller)
}

/// The run that repeats an attempt's check.
pub fn recheck(world: &mut World, attempt: &Run) -> Command {
    let mut new = plain(world, Kind::Command);
    new.run.examines = Some(Examination::Check(attempt.id().clone()));
    new.run.status.check = Some(CheckResult::default());
    admit(new, Sponsor::Caller)
}

/// The chore that integrates an attempt.
pub fn chore(world: &mut World, attempt: &Run) -> Command {
    let mut new = plain(world, Kind::Chore);
    new.run.chore_of = Some(attempt.id().clone());
    new.run.has_end_hook = false;
    let job =
        attempt.part.as_ref().and_then(|part| Some((world.state().jobs.get(&part.job)?, part)));
    if let Some((job, task)) =
        job.and_then(|(job, part)| Some((job, job.task_with_part(&part.name)?)))
    {
        new.run.builds_on =
            beneath(job, task).iter().map(|(_, parked)| parked.run.clone()).collect();
    }
    admit(new, Sponsor::Chore { seen: world.state().seq })
}

pub fn admit(new: NewRun, sponsor: Sponsor) -> Command {
    Command::Run(RunCommand::Admit(Box::new(new), sponsor))
}

/// A run gets its number only at its admission.
pub fn numbered(command: &Command, number: u64) -> Command {
    let mut command = command.clone();
    if let Command::Run(RunCommand::Admit(new, _) | RunCommand::Readmit { new, .. })
    | Command::Schedule(_, ScheduleCommand::Fire { firing: Firing::Start(new), .. }) =
        &mut command
    {
        new.run.status.id = RunId::new(number, "bcd");
    }
    command
}
