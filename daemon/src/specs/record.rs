//! The first record of a run, as far as it follows from its spec.

use crate::machines::pool::places;
use cwctl_core::{
    environment::EnvironmentRef,
    lease::Scope,
    run::{NewRun, Run, STATUS_FORMAT},
};
use cwctl_keeper::spec::{RunSpec, Work};
use cwctl_protocol::{
    build,
    evidence::CheckResult,
    status::{Claim, Kind, State as RunState, Status},
    text::excerpt,
};

pub fn new_run(spec: &RunSpec, environment: Option<EnvironmentRef>) -> NewRun {
    let watches = match &spec.worktree {
        Some(isolated) => spec.chore().is_none().then(|| Scope::checkout(&isolated.parent_scope)),
        None => (spec.fork().is_some() && !spec.takes_lease()).then(|| spec.scope.clone()),
    };
    let answer = spec.retry.as_ref().and_then(|retry| retry.answer.clone());
    let pool = spec.placement.as_ref().map(places).unwrap_or_default();
    let mut status = first_status(spec);
    if let [only] = &pool[..] {
        status.machine = Some(only.machine.clone());
    }
    let run = Run {
        format_version: STATUS_FORMAT,
        status,
        lease: spec.takes_lease().then(|| spec.scope.clone()),
        slot: spec.slot(),
        pool,
        watches,
        environment,
        idempotency: spec.idempotency.clone(),
        first_attempt: spec.first_attempt.clone(),
        chore_of: spec.chore().map(|chore| chore.of.clone()),
        attached_to: spec.attached_to.clone(),
        part: spec.part.clone(),
        examines: spec.examines.clone(),
        builds_on: spec.builds_on.clone(),
        is_answer: answer.is_some(),
        has_end_hook: spec.hooks.commands.end.is_some()
            && spec.kind() != Kind::Chore
            && spec.examines.is_none(),
        ..Run::default()
    };
    let wake_text = match &spec.work {
        Work::Wake { text } => Some(text.clone()),
        _ => None,
    };
    NewRun { run, waits_for_lease: spec.queue, wake_text, answer }
}

fn first_status(spec: &RunSpec) -> Status {
    let mut status = build!(Status {
        format_version: STATUS_FORMAT,
        id: spec.id.clone(),
        state: RunState::Queued,
        claim: Claim::None,
        warnings: spec.warnings.clone(),
        task_id: spec.task_id.clone(),
        role: spec.role.clone(),
        mode: spec.mode,
        run_dir: spec.run_dir.clone(),
        cwd: spec.cwd.clone(),
        owner: spec.owner.clone(),
        kind: spec.kind(),
        worktree: spec.worktree.as_ref().map(|worktree| worktree.info.clone()),
        check: spec.check.clone().map(|command| build!(CheckResult { command })),
        sandbox: spec.sandbox_kind(),
        attempt: spec.retry.as_ref().map_or(1, |retry| retry.attempt),
        retry_of: spec.retry.as_ref().map(|retry| retry.of.clone()),
        timeout_seconds: spec.timeout_seconds,
        idle_seconds: spec.idle_seconds,
        budget: spec.budget,
        group: spec.group.clone(),
        schedule: spec.schedule.clone(),
        part_of: spec.part.as_ref().map(|part| part.job.clone()),
        created_at: spec.created_at,
    });
    match &spec.work {
        Work::Agent(fork) => {
            status.checkpoint = Some(fork.checkpoint_id.clone());
            status.candidate.clone_from(&fork.candidate);
            status.requested = Some(fork.requested.clone());
            status.session_id = Some(spec.session_id());
            // Only the keeper there knows whether another machine's agent takes messages.
            status.steerable = fork.steerable || !spec.may_stay();
            status.fallback.clone_from(&fork.at_limits.fallback);
            status.resume_at_reset = fork.at_limits.resumes_at_reset;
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
