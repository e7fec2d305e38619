//! Keepers and the other effects but moves. This is the truth that the daemon's records are held against.

use crate::world::{Step, World};
use cwctl_core::{
    Command, Effect, Order,
    checkpoint::CheckpointCommand,
    environment::is_available,
    job::reviews::is_review_part,
    lease::Scope,
    run::{
        Ending, KeeperPause, MachineWait, Notice, NoticeKind, Observed, Outcome, Receipt, Report,
        Run, RunCommand, WorktreeChange,
    },
};
use cwctl_protocol::{
    ObjectId, RunId, build,
    checkpoint::CheckpointState,
    evidence::{ChangedFile, Changes},
    pause::{Pause, PauseKind, Switch},
    question::{Question, QuestionKind},
    review::Integration,
    reviewer::{Decision, Review},
    status::{
        Claim, Failure, FailureClass, FailureKind, Kind, State as RunState, Warning, WarningKind,
    },
};
use std::sync::Arc;

pub struct Keeper {
    run: Arc<Run>,
    fate: Fate,
    observed: Observed,
    is_told_to_stop: bool,
    unread_message: Option<u64>,
    takeover: Option<u64>,
    released_pause: u64,
    /// How many questions and pauses it has had, which number both.
    waits: u64,
}

enum Fate {
    Working,
    Ended(Box<Outcome>),
    Lost { has_survivors: bool },
}

impl Keeper {
    pub fn lose_power(&mut self) {
        if !matches!(self.fate, Fate::Ended(_)) {
            self.fate = Fate::Lost { has_survivors: false };
        }
    }

    fn has_processes(&self) -> bool {
        matches!(self.fate, Fate::Working | Fate::Lost { has_survivors: true })
    }

    fn writes_in(&self, scope: &Scope) -> bool {
        self.has_processes() && self.run.lease.as_ref().is_some_and(|held| held.overlaps(scope))
    }
}

pub fn end_survivors(world: &mut World, run: u64) {
    world.keepers.get_mut(&run).into_iter().for_each(Keeper::lose_power);
}

/// A record may say that a run is over only if it is, and that it succeeded only if its keeper, or that of a
/// repeat of its check, said so.
pub fn require_truthful(world: &World, run: &Run) {
    let keeper = world.keepers.get(&run.number());
    assert!(
        !(run.is_settled() && keeper.is_some_and(Keeper::has_processes)),
        "run {} is called over while it runs",
        run.id()
    );
    if run.status.state == RunState::FinishedUnreviewed
        && run.status.started_at.is_some()
        && run.status.check.as_ref().is_none_or(|check| check.run.is_none())
        && let Some(keeper) = keeper
    {
        let has_finished =
            matches!(&keeper.fate, Fate::Ended(outcome) if outcome.ending == Ending::Finished);
        assert!(has_finished, "run {} is called finished", run.id());
    }
    assert!(
        run.status.pause.is_none()
            || matches!(run.status.state, RunState::Running | RunState::Unreachable),
        "run {} is paused, and not running",
        run.id()
    );
    assert!(
        run.status.integration.is_none() || run.status.state == RunState::Accepted,
        "run {} landed unaccepted",
        run.id()
    );
}

pub fn hear_order(world: &mut World, effect: &Effect) {
    let Effect::Order(run, order) = effect else { return };
    let Some(keeper) = world.keepers.get_mut(&run.number()) else { return };
    match order {
        Order::Stop => keeper.is_told_to_stop = true,
        Order::ReadMessages(last) => keeper.unread_message = Some(*last),
        Order::EndPause(number) => keeper.released_pause = *number,
        Order::Yield(takeover) => keeper.takeover = *takeover,
        Order::Allow(_) => {}
    }
}

fn report(world: &mut World, run: &RunId, report: Report) {
    world.steps.push(Step::Insist(Command::Run(RunCommand::Report(run.clone(), report))));
}

pub fn carry_out(world: &mut World, effect: Effect) {
    match effect {
        Effect::Launch(run) if !is_available(&run.environment) => {
            report(world, run.id(), Report::NeverLaunched)
        }
        Effect::Launch(run) if world.by_chance(30) => {
            report(world, run.id(), Report::LaunchFailed("no memory".to_owned()))
        }
        Effect::Launch(run) if run.status.other_machine().is_some() && world.by_chance(5) => {
            report(world, run.id(), Report::Undelivered)
        }
        Effect::Launch(run) => launch(world, run),
        Effect::Reattach(run) if world.keepers.contains_key(&run.number()) => {
            // The orders that were given since this effect count too.
            let run = world.state().runs.get(&run.number()).cloned().unwrap_or(run);
            let keeper = world.keepers.get_mut(&run.number()).unwrap();
            (keeper.takeover, keeper.released_pause) = (run.takeover_seq(), run.released_pause);
            world.steps.push(Step::Follow(run.id().clone()))
        }
        Effect::Reattach(run) => report(world, run.id(), Report::NeverLaunched),
        Effect::EndHook { run, .. } => world
            .steps
            .push(Step::Insist(Command::Run(RunCommand::EndHookStarted(run.id().clone())))),
        Effect::AwaitTurn(pending) => {
            let mut checkpoint = pending.checkpoint.clone();
            checkpoint.failure = world.by_chance(4).then(|| "the turn was aborted".to_owned());
            checkpoint.state = if checkpoint.failure.is_some() {
                CheckpointState::Failed
            } else {
                CheckpointState::Pinned
            };
            world.steps.push(Step::Insist(Command::Checkpoint(CheckpointCommand::Resolve(
                Arc::new(checkpoint),
            ))));
        }
        Effect::Order(..)
        | Effect::WorktreeHook { .. }
        | Effect::Move(..)
        | Effect::UpdateVault
        | Effect::ResetClock => unreachable!("these are no steps of a keeper"),
    }
}

fn launch(world: &mut World, run: Arc<Run>) {
    let id = run.id().clone();
    assert!(!world.keepers.contains_key(&id.number()), "run {id} was started twice");
    if let Some(worker) =
        run.attached_to.as_ref().and_then(|worker| world.keepers.get(&worker.number()))
    {
        let has_yielded =
            worker.observed.pause.as_ref().is_some_and(|own| own.pause.kind == PauseKind::Attached);
        assert!(
            has_yielded || !matches!(worker.fate, Fate::Working),
            "the hold {id} shares a conversation with its worker"
        );
    }
    if let Some(scope) = &run.lease {
        assert!(
            !world.keepers.values().any(|other| other.writes_in(scope)),
            "run {id} is a second writer"
        );
    }
    let observed = Observed {
        started_at: Some(world.now),
        keeper: Some(Default::default()),
        ..Observed::default()
    };
    let keeper = Keeper {
        is_told_to_stop: run.stop_requested,
        run,
        fate: Fate::Working,
        observed,
        unread_message: None,
        takeover: None,
        released_pause: 0,
        waits: 0,
    };
    world.keepers.insert(id.number(), keeper);
    world.steps.push(Step::Follow(id));
}

/// Lets a keeper do its next thing, and reports that.
pub fn follow(world: &mut World, run: RunId) {
    let mut keeper = world.keepers.remove(&run.number()).unwrap();
    if matches!(keeper.fate, Fate::Working) {
        make_progress(world, &mut keeper);
        let is_waiting = wait_or_go_on(world, &mut keeper);
        if world.by_chance(25) {
            keeper.fate = Fate::Lost { has_survivors: world.rng.bool() };
        } else if !is_waiting && world.rng.u8(..3) > 0 {
            keeper.fate = Fate::Ended(Box::new(outcome(world, &keeper)));
        }
    }
    let is_elsewhere = keeper.run.status.other_machine().is_some();
    let is_unreachable = |run: &Arc<Run>| run.status.state == RunState::Unreachable;
    if world.state().runs.get(&run.number()).is_some_and(is_unreachable) {
        report(world, &run, Report::Awaits(None));
    }
    let next = match &keeper.fate {
        _ if is_elsewhere && world.by_chance(4) => {
            world.steps.push(Step::Follow(run.clone()));
            Report::Awaits(Some(MachineWait::Unreachable("no route".to_owned())))
        }
        Fate::Working => {
            world.steps.push(Step::Follow(run.clone()));
            Report::Observed(Box::new(keeper.observed.clone()))
        }
        Fate::Ended(outcome) => Report::Ended(outcome.clone()),
        Fate::Lost { .. } => Report::Lost("it was killed".to_owned()),
    };
    report(world, &run, next);
    world.keepers.insert(run.number(), keeper);
}

fn make_progress(world: &mut World, keeper: &mut Keeper) {
    let observed = &mut keeper.observed;
    observed.number += 1;
    observed.usage.turns += 1;
    observed.usage.total_tokens += 100;
    observed.worktree.clone_from(&keeper.run.status.worktree);
    if let Some(worktree) = observed.worktree.as_mut().filter(|_| world.by_chance(6)) {
        worktree.branch = format!("branch-{}", world.rng.u8(..));
        observed
            .worktree_changes
            .extend(world.rng.choice([WorktreeChange::Created, WorktreeChange::Removed]));
    }
    if world.by_chance(10) {
        let kinds = [
            NoticeKind::Matched,
            NoticeKind::BudgetWarning,
            NoticeKind::SlowTool,
            NoticeKind::Other,
        ];
        let index = observed.notices.len() as u64;
        observed.notices.push_back(Notice {
            index,
            kind: world.rng.choice(kinds).unwrap(),
            text: String::new(),
        });
    }
    if let Some(id) = keeper.unread_message.take() {
        observed
            .receipts
            .push_back(Receipt { id, refusal: world.by_chance(3).then(|| "too late".to_owned()) });
    }
}

/// Has a worker ask, be turned away, yield, or get over one of those. Returns whether it waits.
fn wait_or_go_on(world: &mut World, keeper: &mut Keeper) -> bool {
    let (takeover, observed, waits) = (keeper.takeover, &mut keeper.observed, &mut keeper.waits);
    let mut pause = |kind| {
        *waits += 1;
        Some(KeeperPause { number: *waits, pause: build!(Pause { kind }), is_due: false, takeover })
    };
    match &mut observed.pause {
        _ if keeper.run.status.kind != Kind::Agent => {}
        Some(own) if own.takeover.is_some() && own.takeover == takeover => {}
        Some(own) if own.takeover.is_some() && takeover.is_none() => observed.pause = None,
        _ if takeover.is_some() => {
            observed.questions.clear();
            observed.pause = pause(PauseKind::Attached);
        }
        Some(own) if !own.is_due => {
            own.is_due = true;
            observed.stall = world.by_chance(3).then(|| "it gets nowhere".to_owned());
        }
        // It also goes on when it finds no daemon.
        Some(own) if own.number <= keeper.released_pause || world.by_chance(4) => {
            observed.pause = None
        }
        Some(_) => {}
        None if !observed.questions.is_empty() => {
            observed.questions.retain(|_| world.rng.u8(..4) > 0)
        }
        None => match world.rng.u8(..20) {
            0 | 1 => {
                *waits += 1;
                observed
                    .questions
                    .push(build!(Question { id: *waits, kind: QuestionKind::Permission }));
            }
            2 => observed.pause = pause(PauseKind::RateLimit),
            3 if world.rng.bool() => observed.pause = pause(PauseKind::UsageLimit),
            4 => observed.switches.push(build!(Switch { time: world.now })),
            _ => observed.stall = None,
        },
    }
    observed.pause.is_some() || (!observed.questions.is_empty() && !world.by_chance(6))
}

fn outcome(world: &mut World, keeper: &Keeper) -> Outcome {
    let ending = if keeper.is_told_to_stop {
        Ending::Stopped
    } else if world.by_chance(30) {
        Ending::TimedOut
    } else if world.by_chance(4) {
        let kinds = [
            FailureKind::Check,
            FailureKind::Check,
            FailureKind::Budget,
            FailureKind::ProviderError,
            FailureKind::Setup,
        ];
        let mut failure = Failure::new(world.rng.choice(kinds).unwrap(), "it failed");
        failure.class = (failure.kind == FailureKind::ProviderError).then_some(FailureClass::Login);
        Ending::Failed(failure)
    } else {
        Ending::Finished
    };
    let mut observed = keeper.observed.clone();
    observed.check = Some((Some(ending == Ending::Finished), None));
    let tree = ObjectId::parse(&world.rng.u8(..8).to_string().repeat(40)).unwrap();
    observed.changes =
        Some(build!(Changes { files: vec![ChangedFile::default()], file_count: 1, tree }));
    if keeper.run.part.as_ref().is_some_and(|part| is_review_part(&part.name)) {
        let decisions = [Decision::Accept, Decision::Accept, Decision::Changes, Decision::None];
        observed.review = Some(build!(Review {
            run: keeper.run.id().clone(),
            decision: world.rng.choice(decisions).unwrap()
        }));
    }
    if world.by_chance(3) {
        observed.warnings.push(Warning::new(WarningKind::NoChanges, "it changed nothing"));
    }
    let has_integrated = keeper.run.chore_of.is_some() && ending == Ending::Finished;
    let is_blocked = world.by_chance(15);
    Outcome {
        format_version: 1,
        ending,
        ended_at: world.now,
        claim: if is_blocked { Claim::Blocked } else { Claim::Ready },
        blocked_report: is_blocked.then(|| "Which one?".to_owned()),
        exit: None,
        stray_processes: 0,
        observed,
        violation: None,
        parent_change: None,
        integration: has_integrated
            .then(|| build!(Integration { commit: ObjectId::parse(&"1".repeat(40)).unwrap() })),
        refusal: None,
    }
}
