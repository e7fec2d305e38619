//! A board, as text for people.

use super::{count, field, reviewer, run, spending, time};
use crate::cli::{
    output::{BAD, FAINT, GOOD, NOTABLE, Output, STRONG, Span},
    table::{self, Fit},
};
use cwctl_protocol::{
    machine::LOCAL,
    plan::{Cleared, DetachedPlan, EndsIn, Plan, PlanState, Task, TaskState},
    text::{excerpt, some_of},
};

pub fn state(plan: &Plan) -> Span {
    match plan.state {
        state @ PlanState::Stopped => Span::styled(state, BAD),
        state if !plan.attention.is_empty() => {
            Span::styled(format!("{state} (needs you)"), NOTABLE)
        }
        state @ (PlanState::Ready | PlanState::Finished) => Span::styled(state, GOOD),
        state => Span::plain(state),
    }
}

pub fn task_state(state: TaskState) -> Span {
    use TaskState::*;
    match state {
        Integrated => Span::styled(state, GOOD),
        Done | Waiting => Span::styled(state, FAINT),
        Review | Blocked | Conflict | Unreachable => Span::styled(state, NOTABLE),
        Failed | Stopped | Unknown | Rejected => Span::styled(state, BAD),
        _ => Span::plain(state),
    }
}

pub fn progress(plan: &Plan) -> String {
    let complete =
        plan.tasks.iter().filter(|it| matches!(it.state, TaskState::Done | TaskState::Integrated));
    format!("{} of {}", complete.count(), count(plan.tasks.len(), "task", "tasks"))
}

pub fn whole(out: Output, plan: &Plan) {
    if plan.state == PlanState::DryRun {
        return reading(out, plan);
    }
    let progress = if plan.tasks.is_empty() {
        "its task list is not read yet".to_owned()
    } else {
        progress(plan)
    };
    out.spans(&[
        Span::styled(&plan.id, STRONG),
        Span::plain("  "),
        state(plan),
        Span::plain(format!("  {progress}  ")),
        Span::plain(excerpt(&plan.title, 60)),
    ]);
    if !plan.tasks.is_empty() {
        tasks(out, &plan.tasks);
    }
    match &plan.landed {
        Some(landed) => {
            let (before, commit) = (landed.before.short(), landed.commit.short());
            match landed.branch == plan.branch {
                true => field(out, "branch", format!("{}, at {commit}", plan.branch)),
                false => field(
                    out,
                    "landed",
                    format!("on {}, which moved from {before} to {commit}", landed.branch),
                ),
            }
            landed.check_run.iter().for_each(|run| field(out, "checked", format!("by run {run}")));
            if let Some(todo) = &landed.ticked {
                let remark =
                    if todo.starts_with(&plan.cwd) { ", and left uncommitted" } else { "" };
                field(out, "ticked", format!("{}{remark}", todo.display()));
            }
        }
        None => {
            field(out, "branch", format!("{}, from {}", plan.branch, plan.base_revision.short()))
        }
    }
    plan.pull_request.iter().for_each(|address| field(out, "PR", address));
    if plan.state != PlanState::Finished {
        options(out, plan);
        plan.ends_in.iter().for_each(|&ends_in| field(out, "ends", ending(ends_in)));
    }
    if plan.accept_on_check {
        let gates = if plan.reviewer.is_some() { "the check and a review" } else { "the check" };
        field(
            out,
            "accepts",
            format!("on {gates}, with {} for each task", count(plan.retries, "retry", "retries")),
        );
    }
    plan.review.iter().for_each(|review| reviewer::review(out, review));
    plan.activity.iter().for_each(|line| field(out, "now", line));
    for task in &plan.tasks {
        task.pause.iter().for_each(|pause| run::pause(out, &format!("{} ", task.id), pause));
    }
    spending(out, &plan.usage, plan.budget);
    reviewer::spending(out, &plan.review_usage);
    run::warnings(out, &plan.warnings);
    for need in &plan.attention {
        super::paragraph(out, need.task.as_deref().unwrap_or("attention"), &need.message);
        field(out, "next", &need.remedy);
    }
    plan.next_action
        .iter()
        .filter(|_| plan.attention.is_empty())
        .for_each(|next| field(out, "next", next));
}

/// For a waiter who leaves what it was woken for until later.
pub fn further_wait(out: Output, plan: &Plan) {
    let is_going = plan.tasks.iter().any(|it| {
        matches!(
            it.state,
            TaskState::Queued | TaskState::Running | TaskState::Unreachable | TaskState::Reviewing
        )
    });
    if is_going && !plan.attention.is_empty() {
        field(out, "or", format!("cwctl plan wait {} --after {}", plan.id, plan.cursor));
    }
}

fn tasks(out: Output, tasks: &[Task]) {
    let columns = [
        ("TASK", Fit::Whole),
        ("STATE", Fit::Whole),
        ("RUN", Fit::Whole),
        ("TRIES", Fit::Drop),
        ("COST", Fit::Drop),
        ("AFTER", Fit::Cut),
        ("TITLE", Fit::Cut),
    ];
    let rows = tasks.iter().map(|task| {
        [
            Span::plain(&task.id),
            task_state(task.state),
            Span::plain(match (&task.run, &task.machine) {
                (Some(run), Some(machine)) => format!("{run} on {machine}"),
                (run, _) => run.clone().unwrap_or_default().to_string(),
            }),
            Span::plain(if task.attempts > 0 { task.attempts.to_string() } else { String::new() }),
            Span::plain(run::cost(&task.usage)),
            Span::plain(excerpt(&task.after.join(" "), 40)),
            Span::plain(&task.title),
        ]
    });
    table::print(out, columns, rows);
}

/// What each task is started with.
pub fn options(out: Output, plan: &Plan) {
    if let Some(model) = &plan.model {
        let level = plan.thinking.as_ref().map(|it| format!(", thinking {it}")).unwrap_or_default();
        field(out, "model", format!("{model}{level}"));
    }
    let on = plan.on.join(", ");
    match &plan.detached_to {
        Some(name) => field(
            out,
            "on",
            format!("{name}, whose own daemon has the board and whose own agent login pays"),
        ),
        None if plan.on.iter().any(|name| name != LOCAL) => {
            field(out, "on", format!("{on}, with each machine's own agent login"))
        }
        None => {}
    }
    plan.reviewer.iter().for_each(|terms| reviewer::terms(out, terms));
    plan.fallback.iter().for_each(|model| field(out, "fallback", model));
    plan.resume_at_reset.then(|| field(out, "at a limit", "waits for the reset"));
    plan.setup.iter().for_each(|setup| field(out, "setup", setup));
    match &plan.check {
        Some(check) => field(out, "check", check),
        None if plan.tasks.iter().any(|task| task.check.is_some()) => {}
        None if plan.state == PlanState::DryRun => field(
            out,
            "check",
            "none; --check COMMAND gives one, and so does `check` in the settings",
        ),
        None => {}
    }
}

fn reading(out: Output, plan: &Plan) {
    waves(out, plan);
    options(out, plan);
    run::warnings(out, &plan.warnings);
    out.line(if plan.id.is_empty() { "Nothing was started." } else { "Nothing was changed." });
}

/// How the task list was read.
pub fn waves(out: Output, plan: &Plan) {
    let (complete, mut open): (Vec<_>, Vec<_>) = plan
        .tasks
        .iter()
        .partition(|it| matches!(it.state, TaskState::Done | TaskState::Integrated));
    open.sort_by_key(|task| task.wave);
    let waves =
        open.chunk_by(|one, other| one.wave == other.wave).enumerate().map(|(at, tasks)| {
            let together = if tasks.len() > 1 { ", side by side" } else { "" };
            (format!("Wave {}{together}", at + 1), tasks)
        });
    for (heading, tasks) in (!complete.is_empty())
        .then(|| ("Done already".to_owned(), &complete[..]))
        .into_iter()
        .chain(waves)
    {
        out.spans(&[Span::styled(heading, STRONG)]);
        for task in tasks {
            let place = if task.line > 0 {
                format!("line {}", task.line)
            } else {
                "not in the task list".to_owned()
            };
            out.spans(&[
                Span::plain(format!("  {}  {}  ", task.id, task.title)),
                Span::styled(format!("({place})"), FAINT),
            ]);
            let listed = |items: &[String]| Some(items.join(", ")).filter(|it| !it.is_empty());
            let kept = task.run.as_ref().map(|run| format!("{run}, {}", task.state));
            let details = [
                ("after", listed(&task.after)),
                ("role", task.role.clone()),
                ("candidate", task.candidate.clone()),
                (if task.models.len() > 1 { "attempts" } else { "model" }, listed(&task.models)),
                (
                    "test first",
                    task.test_first.then(|| "it lands with the task that makes it pass".to_owned()),
                ),
                ("files", listed(&task.owned_files)),
                ("check", task.check.clone().filter(|own| Some(own) != plan.check.as_ref())),
                ("keeps", kept),
            ];
            for (name, value) in details.into_iter().filter(|_| task.state != TaskState::Done) {
                value.into_iter().for_each(|value| {
                    out.spans(&[Span::styled(format!("      {name}: "), FAINT), Span::plain(value)])
                });
            }
        }
    }
}

pub fn ending(ends_in: EndsIn) -> &'static str {
    match ends_in {
        EndsIn::PullRequest => "by pushing its branch and opening a draft pull request",
        _ => "on a branch of its own, and pushes nothing",
    }
}

pub fn cleared(out: Output, cleared: &Cleared) {
    let Cleared { id, removed, archived, deleted_branch, warnings, .. } = cleared;
    if removed.is_empty() && archived.is_empty() && deleted_branch.is_none() && warnings.is_empty()
    {
        return out.line(format!("The board {id} has nothing to clear."));
    }
    if !removed.is_empty() {
        field(out, "removed", format!("the worktrees of {}", some_of(removed, 10)));
    }
    for run in archived {
        field(
            out,
            "archived",
            format!("the work of {run}; cwctl worktree restore {run} brings it back"),
        );
    }
    deleted_branch.iter().for_each(|branch| field(out, "deleted", format!("the branch {branch}")));
    run::warnings(out, warnings);
}

pub fn list(out: Output, plans: &[Plan]) {
    if plans.is_empty() {
        return out.line("No boards. `cwctl go` starts one.");
    }
    let columns = [
        ("BOARD", Fit::Whole),
        ("STATE", Fit::Whole),
        ("DONE", Fit::Whole),
        ("COST", Fit::Drop),
        ("CREATED", Fit::Drop),
        ("TITLE", Fit::Cut),
        ("FOLDER", Fit::Cut),
    ];
    let rows = plans.iter().map(|plan| {
        [
            Span::plain(&plan.id),
            state(plan),
            Span::plain(progress(plan)),
            Span::plain(run::cost(&plan.usage)),
            Span::plain(time(plan.created_at)),
            Span::plain(excerpt(&plan.title, 40)),
            Span::plain(plan.cwd.display()),
        ]
    });
    table::print(out, columns, rows);
}

pub fn detached(out: Output, boards: &[DetachedPlan]) {
    for DetachedPlan { id, machine, .. } in boards {
        out.line(format!("{id} is on {machine}. `cwctl plan status {id}` asks there."));
    }
}
