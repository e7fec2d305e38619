//! What users ask for. Each call is drafted from the state as it is now, and arrives some time later.

use crate::{
    keepers, moves, runs,
    world::{Step, World},
};
use cwctl_core::{
    Command, Opaque, Record,
    checkpoint::{CheckpointCommand, PendingCheckpoint},
    group::GroupCommand,
    inbox::InboxCommand,
    job::{
        Amendment, Board, Handoff, Job, JobCommand, JobKind, Landing, Pin, Policy, Repeats,
        Resumption, board::tasks_to_land, handoff::only_task,
    },
    lifecycle::LifecycleCommand,
    queue::QueueCommand,
    run::{Idempotency, Run, RunCommand, Sponsor, require_at_rest},
    schedule::{Firing, ScheduleCommand, StoredSchedule},
};
use cwctl_protocol::{
    CheckpointId, Error, ErrorKind,
    budget::Budget,
    build,
    checkpoint::{Checkpoint, CheckpointState},
    event::{Event, EventKind},
    handoff::{Context, Step as HandoffStep},
    message::Message,
    plan::EndsIn,
    queue::SetLimits,
    review::Verdict,
    reviewer::Reviewer,
    run::Start,
    schedule::Schedule,
    status::{Kind, State as RunState},
};
use cwctl_system::digest;
use jiff::tz::TimeZone;
use std::sync::Arc;

pub fn act(world: &mut World) {
    let command = match world.rng.u8(..100) {
        0..12 => Some(start_run(world)),
        12..38 => some_run(world).and_then(|run| act_on_run(world, &run)),
        38..46 => (world.state().open_jobs().count() < 3).then(|| open_job(world)),
        46..70 => some_job(world)
            .and_then(|job| Some(Command::Job(job.id.clone(), act_on_job(world, &job)?))),
        70..77 => act_on_schedule(world),
        77..89 => Some(act_on_daemon(world)),
        89.. if world.is_archiving() => None,
        89..94 => return prune(world),
        94.. => return world.steps.push(Step::Store(world.state().archivable())),
    };
    world.steps.extend(command.map(Step::Call));
}

/// Mostly a recent one.
fn some_run(world: &mut World) -> Option<Arc<Run>> {
    let back = if world.rng.bool() { world.rng.u64(..3) } else { world.rng.u64(..15) };
    world.archive.run(world.state(), world.state().last_run.checked_sub(back)?)
}

/// Mostly an open one.
fn some_job(world: &mut World) -> Option<Arc<Job>> {
    let jobs = match world.by_chance(8) {
        true => world.archive.jobs(world.state()),
        false => world.state().open_jobs().cloned().collect(),
    };
    world.rng.choice(jobs)
}

fn some_group(world: &mut World) -> String {
    format!("group-{}", world.rng.u8(..3))
}

fn some_budget(world: &mut World) -> Option<Budget> {
    world.rng.bool().then(|| build!(Budget { tokens: Some(world.rng.u64(200..2000)) }))
}

/// One that is pending, or else a new one that is pinned.
fn some_checkpoint(world: &mut World) -> Pin {
    let pending = world.state().pending_checkpoints.keys().next().cloned();
    Pin { id: pending.unwrap_or_else(|| new_checkpoint_id(world)), dir: "/checkpoints/one".into() }
}

fn new_checkpoint_id(world: &mut World) -> CheckpointId {
    CheckpointId::new(&letters(world))
}

fn letters(world: &mut World) -> String {
    (0..6)
        .map(|_| {
            world.rng.choice("bcdfghjkmnpqrstvwxz".as_bytes()).map_or('b', |&letter| letter.into())
        })
        .collect()
}

fn start_run(world: &mut World) -> Command {
    let kind = world
        .rng
        .choice([Kind::Agent, Kind::Agent, Kind::Command, Kind::Command, Kind::Wake])
        .unwrap();
    let mut new = runs::plain(world, kind);
    new.run.status.group = (kind != Kind::Wake && world.rng.bool()).then(|| some_group(world));
    new.run.status.checkpoint = (kind == Kind::Agent).then(|| some_checkpoint(world).id);
    let key = digest::of([world.rng.u8(..4)]);
    new.run.idempotency = world.by_chance(4).then(|| Idempotency { request: key.clone(), key });
    if world.by_chance(20) && new.run.lease.is_none() {
        new.run.environment = None;
        new.run.idempotency = None;
        new.run.status.group = None;
        return Command::Run(RunCommand::Readmit { new: Box::new(new), awaits_checkpoint: false });
    }
    runs::admit(new, Sponsor::Caller)
}

pub fn verdict(world: &World, run: &Run, decision: RunState, by_job: Option<String>) -> Command {
    let verdict = Box::new(build!(Verdict { decision, time: world.now }));
    Command::Run(RunCommand::Judge {
        run: run.id().clone(),
        verdict,
        changes: None,
        seen: world.state().seq,
        by_job,
    })
}

fn act_on_run(world: &mut World, run: &Run) -> Option<Command> {
    let id = run.id().clone();
    let is_aside = run.part.as_ref().is_some_and(|part| part.is_aside);
    let command = match (run.status.state, world.rng.u8(..6)) {
        (RunState::Unknown, choice) => {
            keepers::end_survivors(world, run.number());
            if choice == 0 {
                RunCommand::ReleaseLease(id)
            } else {
                RunCommand::Recovered { run: id, ended: 1, worktree: None }
            }
        }
        _ if world.by_chance(40) => RunCommand::EventLost(id, EventKind::RunRejected),
        _ if run.is_settled() && run.awaits_review() && world.by_chance(10) => {
            return Some(runs::recheck(world, run));
        }
        _ if run.is_ready_for_takeover() && !world.by_chance(4) => {
            return Some(runs::attachment(world, run));
        }
        _ if run.takeover.is_some() && world.by_chance(3) => RunCommand::CancelTakeover(id),
        // It may have been answered already.
        (_, 0..4) if !run.status.questions.is_empty() => {
            return Some(runs::answer(world, run, run.status.questions.last()?.id));
        }
        (RunState::Running, 5) if run.status.kind == Kind::Agent => RunCommand::AskForTakeover(id),
        _ if run.lacks_environment || (run.pause.is_some() && world.by_chance(4)) => {
            RunCommand::Resume(id, world.environment())
        }
        (RunState::Queued | RunState::Running, 0 | 1) => RunCommand::Stop(id),
        (RunState::Queued | RunState::Running, _) | (_, 0) => {
            RunCommand::Send(id, Box::new(build!(Message { id: run.posted_messages() + 1 })))
        }
        (RunState::Accepted, 1..4) => {
            return require_at_rest(world.state(), run).ok().map(|()| runs::chore(world, run));
        }
        (_, 1..4) => return Some(verdict(world, run, RunState::Accepted, None)),
        (_, 4) => return Some(verdict(world, run, RunState::Rejected, None)),
        _ if run.awaits_review() && !is_aside => {
            return Some(runs::admit(runs::retry(world, run), Sponsor::Caller));
        }
        _ => return None,
    };
    Some(Command::Run(command))
}

fn open_job(world: &mut World) -> Command {
    let (checkpoint, letters) = (some_checkpoint(world), letters(world));
    let options =
        Arc::new(build!(Start { budget: some_budget(world).filter(|_| world.rng.bool()) }));
    let job =
        Job { checkpoint: checkpoint.clone(), options, created_at: world.now, ..Job::default() };
    let mut job = if world.rng.bool() {
        let board = Board {
            branch: letters.clone(),
            unread: Some(checkpoint),
            follows_target: world.rng.bool(),
            ends_in: world.by_chance(3).then_some(EndsIn::PullRequest),
            ..Board::default()
        };
        let policy = if world.by_chance(4) {
            Policy::attended(None)
        } else {
            Policy::unattended(2, Some(2))
        };
        Job { id: format!("p-{letters}"), kind: JobKind::Board(Box::new(board)), policy, ..job }
    } else {
        let context = if world.by_chance(4) { Context::Summary } else { Context::Current };
        let handoff = Handoff { step: HandoffStep::Requested, context, ..Handoff::default() };
        let policy = if world.by_chance(3) {
            Policy::direct()
        } else {
            Policy::goal(world.rng.u32(1..5), world.rng.bool(), world.rng.bool())
        };
        Job {
            id: format!("h-{letters}"),
            kind: JobKind::Handoff(Box::new(handoff)),
            tasks: only_task(),
            policy,
            ..job
        }
    };
    if world.by_chance(3) {
        job.policy.set_reviewer(build!(Reviewer { rounds: world.rng.u32(1..4) }));
    }
    let (id, environment) = (job.id.clone(), world.environment());
    Command::Job(
        id,
        JobCommand::Open { job: Box::new(job), environment, repeats: Repeats::default() },
    )
}

fn act_on_job(world: &mut World, job: &Job) -> Option<JobCommand> {
    let environment = world.environment();
    let landable = job
        .board()
        .filter(|board| board.finish.is_none())
        .and_then(|_| tasks_to_land(job, world.rng.bool()).ok());
    Some(match (world.rng.u8(..12), landable) {
        (0, _) => JobCommand::Pause,
        (1, _) => JobCommand::Stop,
        (2, _) => JobCommand::Rejoin(environment),
        (3, _) if job.board().is_some() => {
            let pin = some_checkpoint(world);
            let amendment = match world.state().pending_checkpoints.contains_key(&pin.id) {
                true => Amendment { unread: Some(pin), ..Amendment::default() },
                false => {
                    Amendment { reading: Some(moves::reading(world, pin)), ..Amendment::default() }
                }
            };
            JobCommand::Amend(Box::new(amendment), environment)
        }
        (4, _) if job.board().is_some() => {
            let run = job
                .attempts
                .values()
                .find(|attempt| attempt.state == RunState::Accepted)?
                .run
                .clone();
            JobCommand::IntegrationFailed {
                run,
                error: Error::new(ErrorKind::Conflict, "it conflicts", ""),
            }
        }
        (_, Some(tasks)) => {
            let parts = tasks.iter().map(|task| task.part.clone()).collect();
            let check = world.rng.bool().then(|| "true".to_owned());
            let finish = Box::new(Landing {
                parts,
                check,
                check_part: "check".to_owned(),
                ..Landing::default()
            });
            JobCommand::Finish {
                finish,
                check: None,
                warnings: Vec::new(),
                environment,
                seen: world.state().seq,
            }
        }
        _ => {
            let max_turns = (job.policy.continues && world.rng.bool()).then(|| world.rng.u32(2..8));
            let resumes_at_reset = world.by_chance(6);
            JobCommand::Resume(
                Resumption { max_turns, resumes_at_reset, ..<_>::default() },
                environment,
            )
        }
    })
}

fn act_on_schedule(world: &mut World) -> Option<Command> {
    let (id, zone, seen) = ("s-bcdfgh".to_owned(), TimeZone::UTC, world.state().seq);
    let Some(stored) = world.state().schedules.get(&id).cloned() else {
        let schedule = build!(Schedule { id: id.clone(), cron: Some("* * * * *".to_owned()) });
        let mut new = StoredSchedule {
            schedule,
            environment: Some(world.environment()),
            ..StoredSchedule::default()
        };
        new.plan_next_fire(&zone, world.now);
        return Some(Command::Schedule(id, ScheduleCommand::Add(Box::new(new))));
    };
    let firing = match world.rng.u8(..4) {
        _ if stored.is_held_up(world.state()) => Firing::Skipped,
        0 => Firing::Missed,
        1 => Firing::Refused(Error::new(ErrorKind::NotFound, "its folder is gone", "")),
        _ => Firing::Start(Box::new(runs::plain(world, Kind::Command))),
    };
    let command = match world.rng.u8(..12) {
        0 => ScheduleCommand::Pause,
        1 | 2 => ScheduleCommand::Resume { environment: world.environment(), zone },
        3 => ScheduleCommand::Remove,
        4 => ScheduleCommand::Prune { seen },
        5 => ScheduleCommand::Replace { edited: Box::new(StoredSchedule::clone(&stored)), seen },
        _ => ScheduleCommand::Fire { firing, zone, seen },
    };
    Some(Command::Schedule(id, command))
}

fn act_on_daemon(world: &mut World) -> Command {
    let event = |kind| Box::new(build!(Event { kind, subject: "room".to_owned() }));
    match world.rng.u8(..20) {
        0 if world.by_chance(3) => Command::Lifecycle(LifecycleCommand::Close),
        0..3 => {
            let providers = [("provider-0".to_owned(), world.rng.bool().then_some(1))].into();
            let (agents, commands) = (Some(world.rng.usize(1..4)), Some(world.rng.usize(1..3)));
            Command::Queue(QueueCommand::SetLimits(build!(SetLimits {
                agents,
                commands,
                providers
            })))
        }
        3 => Command::Queue(QueueCommand::Relax),
        4..8 => Command::Queue(QueueCommand::ResumeAll {
            group: None,
            environment: world.environment(),
        }),
        8..11 => {
            let name = some_job(world)
                .filter(|_| world.rng.bool())
                .map_or_else(|| some_group(world), |job| job.id.clone());
            let size = world.by_chance(4).then(|| world.rng.usize(..4));
            Command::Group(name, GroupCommand::Set { budget: Some(some_budget(world)), size })
        }
        11 => Command::Group(some_group(world), GroupCommand::Stop),
        12 => Command::Inbox(InboxCommand::Acknowledge {
            consumer: "host".to_owned(),
            owner: None,
            cursor: world.state().seq,
            oldest: 0,
        }),
        13 => Command::Inbox(InboxCommand::Announce(event(EventKind::ShareFeedback))),
        14 => Command::Inbox(InboxCommand::Deposit(
            event(EventKind::ShareOpened),
            Some(world.environment()),
        )),
        15 => Command::Inbox(InboxCommand::Deposit(event(EventKind::ShareClosed), None)),
        _ => {
            let id = new_checkpoint_id(world);
            let checkpoint = build!(Checkpoint {
                dir: format!("/checkpoints/{id}").into(),
                id,
                state: CheckpointState::Pending
            });
            Command::Checkpoint(CheckpointCommand::Await(Arc::new(PendingCheckpoint {
                checkpoint,
                turn: Opaque::default(),
            })))
        }
    }
}

/// Takes one record that the daemon's own prune would take. That stores it in the archive first.
fn prune(world: &mut World) {
    let (state, archive) = (world.state().clone(), world.archive.clone());
    let is_gone = |number| archive.run(&state, number).is_none();
    let is_free = |run: &Arc<Run>| {
        let job = run.part.as_ref().and_then(|part| state.jobs.get(&part.job));
        let is_in_use = state
            .runs
            .values()
            .any(|other| !other.is_settled() && other.serves() == Some(run.id()));
        run.is_settled()
            && !run.end_hook_is_due
            && !is_in_use
            && job.is_none_or(|job| job.is_closed)
    };
    let (record, command) = match world.rng.u8(..4) {
        0 => {
            let is_empty = |job: &Arc<Job>| {
                job.is_closed && job.attempts.values().all(|attempt| is_gone(attempt.run.number()))
            };
            let Some(job) = archive.jobs(&state).into_iter().find(is_empty) else { return };
            (
                Record::Job(job.clone()),
                Command::Job(job.id.clone(), JobCommand::Prune { seen: state.seq }),
            )
        }
        1 => {
            let mut groups = archive.groups(&state).into_iter();
            let Some((name, group)) = groups.find(|(_, group)| {
                !group.members.runs.is_empty()
                    && group.members.runs.iter().all(|run| is_gone(run.number()))
            }) else {
                return;
            };
            (
                Record::Group(name.clone(), group),
                Command::Group(name, GroupCommand::Prune { seen: state.seq }),
            )
        }
        _ => {
            let Some(run) = some_run(world).filter(is_free) else { return };
            (Record::Run(run.clone()), Command::Run(RunCommand::Prune(run.id().clone())))
        }
    };
    if world.store(&[record]) {
        let _ = world.execute(&command);
    }
}
