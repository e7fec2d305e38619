//! What `go` has chosen, as text for people.

use super::{field, plan, run, time};
use crate::cli::output::{FAINT, Output, STRONG, Span};
use cwctl_protocol::{go::Go, plan::Plan, text::excerpt};

pub fn is_yet_to_be_split(plan: &Plan, call: &Go) -> bool {
    call.split && plan.source.as_ref().is_some_and(|source| !source.is_split)
}

/// All that the user is asked to agree to.
pub fn preview(out: Output, plan: &Plan, call: &Go) {
    if !plan.title.is_empty() {
        out.spans(&[Span::styled(&plan.title, STRONG)]);
    }
    source(out, plan);
    out.line("");
    match &plan.tasks[..] {
        [] => out.line("The tasks are read when this turn ends."),
        _ if is_yet_to_be_split(plan, call) => {
            out.line("A read-only worker will write the tasks, which costs one run.")
        }
        tasks => {
            plan::waves(out, plan);
            if tasks.len() == 1 && !call.split {
                let remark =
                    "One worker gets all of it. --split has the planner make several tasks of it.";
                out.spans(&[Span::styled(remark, FAINT)]);
            }
        }
    }
    out.line("");
    plan.source.iter().for_each(|source| field(out, "agent", &source.agent));
    plan::options(out, plan);
    let target = plan.target_branch.as_deref().unwrap_or("a detached HEAD");
    let start = format!("{} at {}, in {}", target, plan.base_revision.short(), plan.cwd.display());
    field(out, "starts from", start);
    let who = match (plan.accept_on_check, &plan.reviewer) {
        (true, Some(_)) => "its check and the reviewer",
        (true, None) => "its check",
        (false, _) => "you",
    };
    match plan.ends_in {
        Some(ends_in) => {
            field(out, "review", format!("each task is accepted by {who}"));
            field(out, "ends", plan::ending(ends_in));
        }
        None => field(
            out,
            "review",
            format!("each task is accepted by {who}, and only `cwctl plan finish` lands them"),
        ),
    }
    plan.budget.iter().for_each(|budget| field(out, "budget", budget.describe(&plan.usage)));
    run::warnings(out, &plan.warnings);
}

/// The conversation, the turn and the file that the plan comes from.
pub fn source(out: Output, plan: &Plan) {
    let Some(source) = &plan.source else { return };
    if let Some(session) = &source.session {
        field(out, "session", format!("{}, {}", source.agent, session.display()));
    }
    if let Some(entry) = &source.entry {
        let what = if source.is_proposal { "the plan-mode proposal" } else { "the reply" };
        let when = source.time.map(|at| format!(" of {}", time(at))).unwrap_or_default();
        field(out, "turn", format!("{what}{when}, entry {entry}"));
    }
    for line in &source.opening {
        field(out, "", format!("│ {}", excerpt(line, 100)));
    }
    for (at, words) in source.said_after.iter().enumerate() {
        field(out, if at == 0 { "you added" } else { "" }, format!("│ {}", excerpt(words, 200)));
    }
    if let Some(file) = &source.file {
        let remark =
            if source.is_split { " (written by the planner; you can edit it)" } else { "" };
        field(out, "tasks", format!("{}{remark}", file.display()));
    }
    source
        .preflight_run
        .iter()
        .for_each(|run| field(out, "preflight", format!("passed, as run {run}")));
}
