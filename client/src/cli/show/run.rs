//! A run's status, as text for people.

use super::{
    count, duration, field,
    next::{needs_resume, next_step},
    review, styled_field, time,
};
use crate::cli::output::{BAD, GOOD, NOTABLE, Output, STRONG, Span};
use cwctl_protocol::status::{
    CHECK_ROLE, Checkout, Claim, FailureKind, HeldFor, Kind, Phase, Sandbox, Selection, State,
    Status, Usage, Warning,
};
use cwctl_protocol::{
    message::{Message, MessageState},
    pause::{Pause, PauseKind},
    question::QuestionKind,
    reviewer::Review,
    text::{command_excerpt, dollars, excerpt},
};
use jiff::Timestamp;
use std::path::Path;

const RECENT_MESSAGES: usize = 3;
const HEADING_CHARACTERS: usize = 100;

pub fn state(status: &Status) -> Span {
    match status.state {
        State::Queued if needs_resume(status) => Span::styled("queued (needs resume)", NOTABLE),
        State::Queued if status.held_for == Some(HeldFor::Checkpoint) => {
            Span::styled("queued (held)", NOTABLE)
        }
        State::Running if status.pause.is_some() => {
            let kind = status.pause.as_ref().map(|pause| pause.kind).unwrap_or_default();
            Span::styled(format!("running (paused: {kind})"), NOTABLE)
        }
        State::Running if matches!(status.phase, Some(Phase::Setup | Phase::Check)) => {
            Span::plain(format!("running ({})", status.phase.unwrap_or_default()))
        }
        state if status.phase == Some(Phase::Stopping) => {
            Span::styled(format!("{state} (stopping)"), NOTABLE)
        }
        state @ State::Unreachable => Span::styled(state, NOTABLE),
        state @ State::FinishedUnreviewed if status.claim == Claim::Blocked => {
            Span::styled(state, NOTABLE)
        }
        state @ (State::FinishedUnreviewed | State::Accepted) => Span::styled(state, GOOD),
        state if state.has_ended() => Span::styled(state, BAD),
        state => Span::plain(state),
    }
}

/// The failure's kind or the worker's claim, or else what the run waits for or is doing.
pub fn result(status: &Status) -> Span {
    if let Some(question) =
        status.open_questions().find(|question| question.kind != QuestionKind::Blocked)
    {
        return Span::styled(format!("asks: {}", excerpt(&question.text, 50)), NOTABLE);
    } else if let Some(until) = status.pause.as_ref().and_then(|pause| pause.until) {
        return Span::styled(format!("waits until {}", time(until)), NOTABLE);
    }
    match (&status.failure, status.claim) {
        (None, _) if status.kind == Kind::Chore => {
            Span::plain(super::command(status.command.as_deref().unwrap_or_default()))
        }
        _ if status.integration.is_some() => Span::styled("integrated", GOOD),
        _ if status.retried_by.is_some() => Span::plain("retried"),
        (None, _) if is_passed_check(status) => Span::styled("passed; needs no verdict", GOOD),
        (Some(failure), _) => match status.exit {
            Some(exit) if failure.kind == FailureKind::ExitStatus => Span::styled(exit, BAD),
            _ => Span::styled(failure.kind, BAD),
        },
        (_, Claim::Blocked) => Span::styled("claims blocked", NOTABLE),
        _ if status.review.is_some() => {
            status.review.as_ref().map_or(Span::plain(""), super::reviewer::decision)
        }
        (_, Claim::Ready) => Span::plain("claims ready"),
        _ => Span::plain(match (status.held_for, &status.progress) {
            (Some(need), _) => format!("waits for: {need}"),
            (_, progress) => {
                excerpt(progress.tool.as_ref().or(progress.text.as_ref()).map_or("", |it| it), 50)
            }
        }),
    }
}

/// Whether it was started only to check other work, and that check has passed.
fn is_passed_check(status: &Status) -> bool {
    (status.kind, status.state) == (Kind::Command, State::FinishedUnreviewed)
        && status.role == CHECK_ROLE
}

fn own_review(status: &Status) -> Option<&Review> {
    status.review.as_ref().filter(|review| review.run == status.id)
}

pub fn elapsed(status: &Status) -> Option<String> {
    let end = status.ended_at.or_else(|| (!status.state.has_ended()).then(Timestamp::now))?;
    Some(duration(status.started_at?, end))
}

pub fn cost(usage: &Usage) -> String {
    match usage.cost_usd {
        _ if usage.turns == 0 => String::new(),
        0.0 if usage.total_tokens > 0 => "unpriced".to_owned(),
        cost => dollars(cost),
    }
}

/// None before the model's first reply.
pub fn spent(usage: &Usage) -> Option<String> {
    let turns = count(usage.turns, "turn", "turns");
    (usage.turns > 0).then(|| format!("{turns}, {} tokens, {}", usage.total_tokens, cost(usage)))
}

/// The words of a command that was given no name. Its task is then its first word, and `sh` says little.
pub fn unnamed_command(status: &Status) -> Option<String> {
    let gave_name = |text: &str| {
        text.split_whitespace()
            .next()
            .is_some_and(|word| Path::new(word).ends_with(&status.task_id))
    };
    match status.command.as_deref()? {
        [program, arguments @ ..] if gave_name(program) => {
            Some(format!("{} {}", program.rsplit('/').next()?, super::command(arguments)))
        }
        [shell, _, script] if shell == "/bin/sh" && gave_name(script) => Some(script.clone()),
        _ => None,
    }
}

pub fn heading(out: Output, status: &Status) {
    let task = Span::plain(match &status.command {
        Some(command) => {
            let is_named = status.kind == Kind::Command && unnamed_command(status).is_none();
            let name = if is_named { format!(" {}", status.task_id) } else { String::new() };
            let words = command_excerpt(&super::command(command), HEADING_CHARACTERS);
            format!("  {}{name}: {words}", status.kind)
        }
        None if status.kind == Kind::Wake => {
            format!("  wake: {}", status.progress.text.as_deref().unwrap_or_default())
        }
        None => {
            let attempt = (status.attempt > 1).then(|| format!(", attempt {}", status.attempt));
            format!(
                "  task {} ({}, {}{})",
                status.task_id,
                status.role,
                status.mode,
                attempt.unwrap_or_default()
            )
        }
    });
    out.spans(&[Span::styled(&status.id, STRONG), Span::plain("  "), state(status), task]);
}

/// What someone who waited for the run needs to know.
pub fn summary(out: Output, status: &Status) {
    outline(out, status);
    next_step(out, status);
}

pub fn whole(out: Output, status: &Status) {
    outline(out, status);
    field(out, "cwd", status.cwd.display());
    let command = status.command.as_deref().map(super::command);
    let check = status.check.as_ref().filter(|it| it.passed.is_none() && !status.state.has_ended());
    let sandbox = match status.sandbox {
        Sandbox::Guard => Some("guard"),
        Sandbox::Workspace => Some("workspace"),
        _ => None,
    };
    let details = [
        ("command", command.filter(|it| command_excerpt(it, HEADING_CHARACTERS).ends_with('…'))),
        ("check", check.map(|it| it.command.clone())),
        ("at start", status.checkout.as_ref().map(checkout)),
        ("fallback", status.fallback.as_ref().map(Selection::qualified_model)),
        ("at a limit", status.resume_at_reset.then(|| "waits for the reset".to_owned())),
        ("sandbox", sandbox.map(str::to_owned)),
        ("retry of", status.retry_of.as_ref().map(ToString::to_string)),
        ("lease", status.lease.as_ref().map(|path| path.display().to_string())),
        ("part of", status.part_of.clone()),
        ("group", status.group.clone().filter(|it| Some(it) != status.part_of.as_ref())),
        ("schedule", status.schedule.clone()),
        ("checkpoint", status.checkpoint.as_ref().map(ToString::to_string)),
        ("owner", status.owner.clone()),
        ("created", Some(time(status.created_at))),
        ("timeout", status.timeout_seconds.map(|seconds| format!("{seconds}s"))),
        ("idle limit", status.idle_seconds.map(|seconds| format!("{seconds}s"))),
        ("budget", status.budget.map(|budget| budget.describe(&status.usage))),
        (
            "worker",
            status.worker.as_ref().map(|worker| match status.exit {
                Some(exit) => format!("process {}, ended with {exit}", worker.pid),
                None => format!("process {}", worker.pid),
            }),
        ),
        ("folder", Some(status.run_dir.display().to_string())),
    ];
    for (name, value) in details {
        value.into_iter().for_each(|value| field(out, name, value));
    }
    next_step(out, status);
}

fn outline(out: Output, status: &Status) {
    heading(out, status);
    match (status.other_machine(), status.kind) {
        (Some(name), Kind::Agent) => {
            field(out, "machine", format!("{name}, with that machine's own agent login"))
        }
        _ => status.machine.iter().for_each(|name| field(out, "machine", name)),
    }
    if let Some(held) = &status.held {
        let label = if status.state == State::Unreachable { "link" } else { "held" };
        styled_field(out, label, Span::styled(held, NOTABLE));
    }
    waits(out, status);
    if status.state == State::Accepted {
        review::earlier_ending(out, status);
    } else if let Some(failure) = &status.failure {
        styled_field(
            out,
            "failure",
            Span::styled(format!("{}: {}", failure.kind, failure.message), BAD),
        );
        let was_repeated = status.check.as_ref().is_some_and(|check| check.run.is_some());
        review::quote(out, failure.output.as_deref().filter(|_| !was_repeated));
    }
    if let (State::TimedOut, Some(seconds)) = (status.state, status.timeout_seconds) {
        styled_field(out, "ended", Span::styled(format!("by its timeout of {seconds}s"), BAD));
    }
    match status.claim {
        Claim::Ready => field(out, "claim", "ready for review"),
        Claim::Blocked => styled_field(out, "claim", Span::styled("blocked", NOTABLE)),
        _ if status.state == State::FinishedUnreviewed
            && status.kind == Kind::Agent
            && own_review(status).is_none() =>
        {
            field(out, "claim", "none: the report has no result line")
        }
        _ => {}
    }
    let (requested, resolved) =
        (status.requested.as_ref().map(model), status.resolved.as_ref().map(model));
    let is_mismatch =
        status.requested.as_ref().zip(status.resolved.as_ref()).is_some_and(|(asked, got)| {
            asked.model != got.model
                || asked.provider.as_ref().is_some_and(|it| Some(it) != got.provider.as_ref())
                || asked
                    .thinking
                    .as_ref()
                    .zip(got.thinking.as_ref())
                    .is_some_and(|(asked, got)| asked != got)
        });
    match (requested, resolved) {
        (Some(asked), Some(got)) if is_mismatch => {
            field(out, "model", format!("{got}; asked for {asked}"))
        }
        (_, Some(got)) => field(out, "model", got),
        (Some(asked), None) => field(out, "asked for", asked),
        (None, None) => {}
    }
    status.login.into_iter().for_each(|login| field(out, "login", login));
    let used: Vec<_> = spent(&status.usage).into_iter().chain(elapsed(status)).collect();
    if !used.is_empty() {
        field(out, "used", used.join(", "));
    }
    activity(out, status);
    review::outline(out, status);
    warnings(out, &status.warnings);
}

/// A wait for an answer is shown as its question.
pub fn pause(out: Output, whose: &str, Pause { kind, message, until, .. }: &Pause) {
    let text = match *until {
        _ if *kind == PauseKind::Question => return,
        Some(until) if until > Timestamp::now() => {
            format!("until {} ({kind}): {message}", time(until))
        }
        Some(_) => format!("until a slot is free ({kind}): {message}"),
        None => message.clone(),
    };
    styled_field(out, "paused", Span::styled(format!("{whose}{text}"), NOTABLE));
}

/// Its pause, and its open questions.
fn waits(out: Output, status: &Status) {
    status.pause.iter().for_each(|own| pause(out, "", own));
    for question in status.open_questions() {
        super::paragraph(out, &format!("question {}", question.id), &question.describe());
    }
}

pub fn progress(out: Output, status: &Status) {
    if !status.state.has_ended() {
        status.progress.tool.iter().for_each(|tool| field(out, "tool", tool));
        status.progress.text.iter().for_each(|text| field(out, "latest", text));
    }
}

fn activity(out: Output, status: &Status) {
    progress(out, status);
    status.last_match.iter().for_each(|line| field(out, "matched", line));
    // One that did not arrive is never hidden by later ones.
    let older = status.messages.len().saturating_sub(RECENT_MESSAGES);
    let shown = status
        .messages
        .iter()
        .enumerate()
        .filter(|(at, it)| *at >= older || it.state != MessageState::Delivered);
    shown.for_each(|(_, it)| message(out, it));
}

pub fn message(out: Output, Message { id, state, reason, preview, .. }: &Message) {
    let reason = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let style = match state {
        MessageState::Delivered | MessageState::Pending => Default::default(),
        _ => NOTABLE,
    };
    let preview =
        if preview.is_empty() { String::new() } else { format!(": {}", excerpt(preview, 80)) };
    styled_field(out, "message", Span::styled(format!("{id} {state}{reason}{preview}"), style));
}

pub fn warnings(out: Output, warnings: &[Warning]) {
    for warning in warnings {
        styled_field(out, "warning", Span::styled(&warning.message, NOTABLE));
    }
}

pub fn model(selection: &Selection) -> String {
    let thinking = selection.thinking.as_ref().map(|level| format!(", thinking {level}"));
    format!(
        "{} on {}{}",
        selection.qualified_model(),
        selection.agent,
        thinking.unwrap_or_default()
    )
}

fn checkout(checkout: &Checkout) -> String {
    let branch = checkout.branch.as_deref().unwrap_or("detached HEAD");
    let revision =
        checkout.revision.as_deref().map_or("no commit", |id| id.get(..12).unwrap_or(id));
    let dirty = match checkout.dirty_paths {
        0 => "clean".to_owned(),
        paths => count(paths as u64, "uncommitted path", "uncommitted paths"),
    };
    format!("{branch} at {revision}, {dirty}")
}
