//! The first record of a run. Part of the state machine.

use super::{
    machine::{self, Moment, Step},
    outcome::{Ending, Outcome},
    record::{Record, Token},
    request::{Request, Work},
    slots::Full,
};
use cwctl_git::Scope;
use cwctl_protocol::{
    RunId, build,
    evidence::CheckResult,
    status::{Claim, Kind, State, Status, Warning},
    text::excerpt,
};
use cwctl_system::files::FORMAT_VERSION;
use jiff::Timestamp;

/// What keeps a new run from starting at once.
#[derive(Default)]
pub struct Obstacles {
    pub awaits_checkpoint: bool,
    pub lease_is_taken: bool,
    pub lacks_environment: bool,
    pub full: Option<Full>,
    /// Where its environment is kept meanwhile.
    pub environment: Option<Token>,
}

impl Obstacles {
    pub fn any(&self) -> bool {
        self.awaits_checkpoint
            || self.lease_is_taken
            || self.lacks_environment
            || self.full.is_some()
    }
}

pub fn admit(request: &Request, obstacles: Obstacles, moment: Moment) -> Step {
    let status = first_status(request);
    let (lease, slot) = (request.takes_lease().then(|| request.scope.clone()), request.slot());
    let watches = match &request.worktree {
        Some(isolated) => request
            .chore()
            .is_none()
            .then(|| Scope { path: isolated.parent_scope.clone(), is_git: true }),
        None => request.fork().filter(|_| lease.is_none()).map(|_| request.scope.clone()),
    };
    let mut record = Record {
        format_version: FORMAT_VERSION,
        awaits: status.checkpoint.clone().filter(|_| obstacles.awaits_checkpoint),
        // Whatever else it waits for, it takes its slot last.
        awaits_slot: obstacles
            .full
            .or(slot.as_ref().filter(|_| obstacles.any()).map(|it| it.usual_limit())),
        wants_lease: lease.clone().filter(|_| obstacles.lease_is_taken),
        lease: lease.filter(|_| !obstacles.lease_is_taken),
        lacks_environment: obstacles.lacks_environment,
        environment: obstacles.environment,
        status,
        slot,
        watches,
        idempotency: request.idempotency.clone(),
        first_attempt: request.first_attempt.clone(),
        chore_of: request.chore().map(|chore| chore.of.clone()),
        attached_to: request.attached_to.clone(),
        part: request.part.clone(),
        has_end_hook: request.hooks.commands.end.is_some() && request.kind() != Kind::Chore,
        ..Record::default()
    };
    if let Work::Wake { text } = &request.work {
        let event = machine::end(&mut record, Ending::Finished, moment);
        return Step { text: Some(text.clone()), ..machine::conclude(record, event, None, moment) };
    }
    let effect = machine::launch_unless_held(&mut record);
    machine::conclude(record, Some("run.queued"), effect, moment)
}

fn first_status(request: &Request) -> Status {
    let mut status = build!(Status {
        format_version: FORMAT_VERSION,
        id: request.id.clone(),
        state: State::Queued,
        claim: Claim::None,
        warnings: request.warnings.clone(),
        task_id: request.task_id.clone(),
        role: request.role.clone(),
        mode: request.mode,
        run_dir: request.run_dir.clone(),
        cwd: request.cwd.clone(),
        owner: request.owner.clone(),
        kind: request.kind(),
        worktree: request.worktree.as_ref().map(|it| it.info.clone()),
        check: request.check.clone().map(|command| build!(CheckResult { command })),
        sandbox: request.sandbox_kind(),
        attempt: request.retry.as_ref().map_or(1, |retry| retry.attempt),
        retry_of: request.retry.as_ref().map(|retry| retry.of.clone()),
        timeout_seconds: request.timeout_seconds,
        idle_seconds: request.idle_seconds,
        budget: request.budget,
        group: request.group.clone(),
        schedule: request.schedule.clone(),
        part_of: request.part.as_ref().map(|it| it.workflow.clone()),
        created_at: request.created_at,
    });
    match &request.work {
        Work::Agent(fork) => {
            status.checkpoint = Some(fork.checkpoint_id.clone());
            status.candidate.clone_from(&fork.candidate);
            status.requested = Some(fork.requested.clone());
            status.session_id = Some(request.session_id());
            status.steerable = fork.steerable;
        }
        Work::Hold { command } => status.command = Some(command.clone()),
        Work::Command(run) => {
            (status.command, status.steerable) = (Some(run.command.clone()), !run.close_stdin)
        }
        Work::Wake { text } => status.progress.text = Some(excerpt(text, 200)),
        Work::Chore(chore) => status.command = Some(chore.words()),
    }
    status
}

/// For a run whose every line in the journal was damaged. Its keeper's files will tell the rest.
pub fn readmit(request: &Request, awaits_checkpoint: bool, moment: Moment) -> Step {
    let mut step = admit(request, Obstacles { awaits_checkpoint, ..Obstacles::default() }, moment);
    let cause = "the journal had lost this run, and it was rebuilt from its request";
    step.record.status.warnings.push(Warning::new(machine::DAMAGED, cause));
    Step { effect: None, ..step }
}

/// What can still be said of a settled run whose archived record is damaged.
pub fn reconstruct(
    number: u64,
    request: Option<&Request>,
    outcome: Option<Outcome>,
    cause: String,
) -> Record {
    let moment = Moment { time: Timestamp::UNIX_EPOCH, seq: 1 };
    let nameless = || {
        let status = build!(Status {
            format_version: FORMAT_VERSION,
            id: RunId::new(number, "damaged"),
            claim: Claim::None
        });
        Record { format_version: FORMAT_VERSION, status, ..Record::default() }
    };
    let mut run = request
        .map_or_else(nameless, |request| admit(request, Obstacles::default(), moment).record);
    run.lease = None;
    match outcome {
        Some(outcome) => drop(machine::finish(&mut run, outcome, moment)),
        None => drop(machine::lose(&mut run, moment)),
    }
    run.status.warnings.push(Warning::new(machine::DAMAGED, cause));
    (run.slot, run.end_hook_is_due) = (None, false);
    machine::conclude(run, None, None, moment).record
}
