//! What the read-only runs that serve a job have in common, and the summary of a conversation.

use super::{
    RunDraft,
    fork::{Origin, draft_fork},
};
use crate::views::View;
use cwctl_checkpoint::{HISTORY, PLAN, TODO};
use cwctl_core::{
    environment::Submitter,
    job::{Job, handoff::SUMMARY},
    lease::Scope,
};
use cwctl_keeper::{
    assignment::quoted,
    spec::{Handed, Purpose, Work},
};
use cwctl_protocol::{
    Result, build,
    checkpoint::Checkpoint,
    run::Start,
    status::{Mode, Sandbox, Selection, Status},
};
use std::path::Path;

/// A longer plan is only pointed to, if it has a file.
const INLINE_BYTES: usize = 128 << 10;

const SUMMARISE: &str = "\
Summarise the conversation above for an engineer who will carry out its plan, and who will see only \
the plan and your summary. Give the goal, each decision with its reason, what was ruled out, the \
constraints, and what was learnt of the code. Give paths from the project's root. Do not repeat the \
plan, carry any of it out or call any tool. Reply with the summary alone.
";

/// For a read-only run that serves the work, on the model `named` or else on `usual`.
pub(super) fn aside_options(
    job: &Job,
    role: &str,
    prompt: &str,
    named: Option<&String>,
    usual: &Selection,
) -> Start {
    let options = &job.options;
    let mut start = build!(Start {
        cwd: options.cwd.clone(),
        owner: options.owner.clone(),
        timeout_seconds: options.timeout_seconds,
        idle_seconds: options.idle_seconds,
        grace_seconds: options.grace_seconds,
        resume_at_reset: options.resume_at_reset,
        sandbox: options.sandbox.filter(|sandbox| *sandbox == Sandbox::None),
        task_id: Some(role.to_owned()),
        role: Some(role.to_owned()),
        mode: Some(Mode::ReadOnly),
        prompt: Some(prompt.to_owned()),
        agent: (!usual.agent.is_empty()).then(|| usual.agent.clone()),
        model: Some(named.unwrap_or(&usual.model).clone()),
    });
    if named.is_none() {
        start.provider.clone_from(&usual.provider);
        start.thinking.clone_from(&usual.thinking);
        let workers_agent = match job.handoff() {
            Some(handoff) => handoff.requested.as_ref().map(|own| &own.agent),
            None => Some(options.agent.as_ref().unwrap_or(&usual.agent)),
        };
        start.fallback = options.fallback.clone().filter(|_| workers_agent == Some(&usual.agent));
    }
    start
}

/// Has a run that examines some work go to the machine that did it, which has what it needs to build.
/// There it gets a worktree of its own, with that work's files.
pub(super) fn follow_to_machine(start: &mut Start, job: &Job, worker: &Status) {
    start.on = worker.other_machine().map(|name| vec![name.to_owned()]);
    if start.on.is_some() {
        start.setup.clone_from(&job.options.setup);
    }
}

/// A paragraph for a prompt. `file` has the same text.
pub(super) fn quoted_plan(plan: &str, file: Option<&Path>) -> String {
    match file.filter(|_| plan.len() >= INLINE_BYTES) {
        Some(file) => format!("\nRead the pinned plan first: {}\n", file.display()),
        None => format!("\nThe plan:\n{}", quoted(plan)),
    }
}

/// The checkpoint's plan and task list, for a run that has none of its conversation.
pub(super) fn without_conversation(checkpoint: Checkpoint, purpose: Purpose) -> Origin {
    let pinned = |name, digest: &Option<_>| Some((checkpoint.dir.join(name), digest.clone()?));
    let (plan, todo) =
        (pinned(PLAN, &checkpoint.plan_sha256), pinned(TODO, &checkpoint.todo_sha256));
    let handed = Handed {
        purpose,
        history: None,
        plan: plan.as_ref().map(|(file, _)| file.clone()),
        todo: todo.as_ref().map(|(file, _)| file.clone()),
        digests: plan.into_iter().chain(todo).collect(),
    };
    Origin { checkpoint, handed: Some(handed) }
}

/// A fork of the checkpoint's conversation, on the model `named` or else on `usual`.
pub(super) fn draft_summary(
    view: &View,
    job: &Job,
    checkpoint: Checkpoint,
    named: Option<&String>,
    usual: &Selection,
    submitter: &Submitter,
) -> Result<RunDraft> {
    let history = checkpoint.dir.join(HISTORY);
    let digests = Vec::from_iter(
        checkpoint.checkpoint_sha256.clone().map(|digest| (history.clone(), digest)),
    );
    let handed = Handed {
        purpose: Purpose::Summary,
        history: Some(history),
        plan: None,
        todo: None,
        digests,
    };
    let mut start = aside_options(job, SUMMARY, SUMMARISE, named, usual);
    start.group = job.board().map(|_| job.id.clone());
    let mut draft =
        draft_fork(view, start, Origin { checkpoint, handed: Some(handed) }, None, submitter)?;
    // It has no tool that writes, so whoever changes the checkout meanwhile does it no wrong.
    draft.spec.scope = Scope { path: view.root.job(&job.id).join(SUMMARY), is_git: false };
    if let Work::Agent(fork) = &mut draft.spec.work {
        fork.tools = vec!["read".to_owned()];
    }
    Ok(draft)
}
