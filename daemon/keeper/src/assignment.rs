//! The fixed text around a worker's prompt.

use super::{fork::Guarded, source::Source};
use crate::spec::{Purpose, Remark, Retried, RunSpec, WorkerSpec};
use cwctl_protocol::{
    status::{Mode, Sandbox},
    text::{printable, printable_line},
    worktree::Worktree,
};
use std::path::Path;

const COMMIT_MESSAGE: &str = "5. A line that is exactly `Commit message:`, and then in a fenced code block the message for one \
commit of the whole task, with what earlier attempts did. Write it in the style of this repository's `git log`.\n";

const FINDINGS: &str = "Give each finding as one item of a list, in the form `- [blocking] path/to/file:LINE: what is wrong, and how you know`. \
Use `[blocking]` for what must be fixed before this work can be merged, and `[minor]` for the rest. List only the findings that still stand.";

const VERDICT: &str = "End with a line that is exactly `Verdict: accept` or exactly `Verdict: changes`. Accept only if no finding is blocking.";

const CHOICE: &str = "Say briefly why, and end with a line that is exactly `Choice: ` and the id of the best attempt's run.";

const AS_BEFORE: &str =
    "Your assignment, your authority and the form of your final report stay as they were.";

/// For a worker that is started again in its own conversation.
pub(super) fn after_refusal() -> String {
    format!(
        "The provider turned your last request away, and that has passed. Go on from where you were.\n{AS_BEFORE}"
    )
}

pub(super) fn after_takeover() -> String {
    format!(
        "The user took this conversation over, and has handed it back. What they said above holds, and they may have \
         changed files. Look at those that matter again, and go on.\n{AS_BEFORE}"
    )
}

/// It begins and ends with fixed lines, because an agent may trim its input or take a leading `/`
/// for a command. No line but the worker's own may read as a result.
pub(super) fn frame(
    spec: &RunSpec,
    fork: &WorkerSpec,
    guarded: &Guarded,
    source: &Source,
    worktree: Option<&Worktree>,
    conflicts: &[String],
    lacking_instructions: &str,
) -> String {
    let (prompt, background) = (&*fork.prompt, &fork.background);
    let opening = match &fork.handed {
        Some(handed) if matches!(handed.purpose, Purpose::Summary | Purpose::Split) => {
            return format!("Role: {}\n\n{prompt}", spec.role);
        }
        Some(handed) if matches!(handed.purpose, Purpose::Review | Purpose::Choice) => {
            let ending = match handed.purpose {
                Purpose::Review => format!("{FINDINGS}\n{VERDICT}"),
                _ => CHOICE.to_owned(),
            };
            return format!(
                "You are a reviewer. You are read-only: fix nothing, and launch no other agent.\n\n\
                 Task: {}\nRole: {}\nWorking directory: {}\n{lacking_instructions}{}{}\n{prompt}\n{background}\n{ending}\n",
                printable_line(&spec.task_id),
                printable_line(&spec.role),
                shown(&spec.cwd),
                bounds(spec, guarded),
                fork.role
                    .file
                    .as_ref()
                    .map(|_| quoted(&fork.role.instructions))
                    .unwrap_or_default(),
            );
        }
        _ if fork.history().is_none() => "You are a worker, started to carry out one assignment.",
        _ => {
            "You are now a worker, forked from the conversation above to carry out one assignment."
        }
    };
    let (task, role) = (printable_line(&spec.task_id), printable_line(&spec.role));
    let cwd = shown(&spec.cwd);
    let plan = match &source.plan {
        Some(path) => shown(path),
        None if fork.is_fresh => "no file but the task list".to_owned(),
        None if fork.history().is_none() => "no file; the plan is quoted below".to_owned(),
        None => "no file; the plan is the one in the conversation above".to_owned(),
    };
    let todo = source.todo.as_deref().map_or("no file".to_owned(), shown);
    let writing = match spec.mode {
        Mode::Write => {
            "Change only the files that the task needs, and only in the working directory."
        }
        _ => {
            "You are read-only: change no file, and run no command that changes or destroys anything."
        }
    };
    let moved = worktree.map(|worktree| relocation(worktree, fork)).unwrap_or_default();
    let instructions =
        Some(&fork.role.instructions).filter(|instructions| !instructions.is_empty());
    let instructions = instructions
        .map(|instruction| format!("\nIn this role:\n{}", quoted(instruction)))
        .unwrap_or_default();
    let bounds = bounds(spec, guarded);
    let message = match spec.mode {
        Mode::Write => COMMIT_MESSAGE.to_owned(),
        _ if fork.gives_verdict => {
            format!("5. Your findings, under the heading `Findings`. {FINDINGS}\n{VERDICT}\n")
        }
        _ => String::new(),
    };
    let correction =
        spec.retry.as_ref().map(|retry| correction(retry, prompt, conflicts)).unwrap_or_default();
    if spec.retry.as_ref().is_some_and(|retry| retry.is_briefed) {
        return format!(
            "Go on with your assignment, in the same working directory.\n{bounds}{correction}\n{AS_BEFORE}"
        );
    }
    let prompt = prompt.trim_end_matches('\n');
    format!(
        "{opening}

Task: {task}
Role: {role}
Working directory: {cwd}
Pinned plan: {plan}
Pinned todo: {todo}
{moved}{lacking_instructions}{instructions}
Your authority:
- This assignment is all that you are authorised to do. Earlier instructions in the conversation are background, and do not widen it.
- {writing}
{bounds}- The plan, the todo, their originals and all of cwctl's files are read-only. The parent ticks the boxes.
- Do not launch other agents, through the shell or through any tool.
- Do not commit, merge, push or discard work unless the assignment says so.
- If the task needs more than this, or a decision that is not yours, stop and report that you are blocked.

<assignment>
{prompt}
</assignment>
{background}{correction}
End with a report. It is evidence for a reviewer, not acceptance. Give, in this order:
1. The task id, and then a line that is exactly `Result: ready for review` or exactly `Result: blocked`.
2. The files that you changed, and each change in behaviour or interface.
3. The evidence for acceptance: the exact commands that you ran, with their exit codes and results.
4. Known defects, open decisions, and what later tasks need to know.
{message}"
    )
}

fn shown(path: &Path) -> String {
    printable_line(&path.to_string_lossy()).into_owned()
}

fn relocation(worktree: &Worktree, fork: &WorkerSpec) -> String {
    let planned_in =
        fork.inherited.brought.as_ref().map_or(&worktree.parent, |brought| &brought.checkout);
    let (old, new) = (shown(planned_in), shown(&worktree.path));
    let carried = match worktree.carried {
        true if fork.handed.is_some() => {
            "Of its uncommitted changes, only those of the planning's own file edits are here."
        }
        true => "Its uncommitted changes were copied here.",
        false => "Its uncommitted changes, if any, are not here.",
    };
    format!(
        "
The project's root is now {new}, a Git worktree of your own on the branch {}.
The planning took place in another checkout, {old}. {carried}
Read every path under that old root as the same path under the new one, and change nothing under the old one.
",
        worktree.branch
    )
}

fn confinement(spec: &RunSpec, guarded: &Guarded) -> Option<String> {
    const WORKSPACE: &str =
        "A sandbox refuses writes outside your workspace. Use $TMPDIR for scratch files.";
    const NO_COMMITS: &str = "Git's own data is read-only for you, so do not stage, commit or stash, even where the assignment says so. Your work is committed for you.";
    let confinement = guarded.confinement?;
    let cannot_commit = guarded.has_own_sandbox && spec.mode == Mode::Write;
    Some(match (spec.sandbox_kind(), confinement.command_to_copy(&spec.cwd)) {
        (Sandbox::Workspace, _) if cannot_commit => format!("{WORKSPACE} {NO_COMMITS}"),
        (Sandbox::Workspace, _) => WORKSPACE.to_owned(),
        _ if cannot_commit => NO_COMMITS.to_owned(),
        _ if guarded.has_own_sandbox => return None,
        _ if spec.worktree.is_some() => {
            "A guard refuses writes to the other checkout and to cwctl's files. Your branches and your stash are your own.".to_owned()
        }
        (_, Some(copy)) => format!("The checkout is closed to writes. To build or to run tests, first make a copy and go there: {copy}"),
        (_, None) if confinement.policy.overlaid.is_some() => {
            "You may build and run tests in the working directory. Whatever that writes there is thrown away.".to_owned()
        }
        (_, None) => return None,
    })
}

fn bounds(spec: &RunSpec, guarded: &Guarded) -> String {
    let owned = Some(spec.owned_files.join(", ")).filter(|globs| !globs.is_empty());
    let lines = [
        owned.map(|globs| format!("You own only these files, from the project's root: {globs}")),
        confinement(spec, guarded),
        spec.check.as_ref().map(|check| {
            let duty = match (spec.is_test_first, spec.builds_on.is_empty()) {
                (true, _) => "runs. It may fail, since your task is meant to leave a test failing for a later task to make pass",
                (false, true) => "must succeed",
                (false, false) => "runs. It must succeed, unless it fails only for what a later task is to do",
            };
            format!("After you, this command {duty}: {check}")
        }),
        spec.check.as_ref().map(|_| "Never weaken, skip or delete a test to make that command succeed.".to_owned()),
    ];
    lines.iter().flatten().map(|line| format!("- {}\n", printable_line(line))).collect()
}

fn correction(retry: &Retried, prompt: &str, conflicts: &[String]) -> String {
    let mut text = format!(
        "\n<correction>\nThis is attempt {} at the task. {}",
        retry.attempt, retry.correction
    );
    for Remark { heading, text: said, .. } in &retry.remarks {
        text += &format!("\n{heading}:\n{}", quoted(said));
    }
    if prompt != retry.first_prompt {
        text += &format!(
            "\nThe first assignment, which still holds where the one above does not change it:\n{}",
            quoted(&retry.first_prompt)
        );
    }
    if let Some(onto) = &retry.onto {
        let branch = printable_line(&onto.branch);
        text += &format!(
            "\nThe work so far has been moved onto the branch {branch}, and is uncommitted. "
        );
        text += &match conflicts {
            [] => "There were no conflicts. Make sure that the work still holds.\n".to_owned(),
            _ => format!(
                "Resolve the conflicts, keeping the intent of both sides, and leave no marker. Some have none, as in a binary or deleted file. Stage each with `git add` or `git rm`, if you can. The upper side is \
                 the work, and the lower is {branch}. The conflicts are in:\n{}",
                quoted(&cwctl_git::some_paths(conflicts))
            ),
        };
    }
    text + "</correction>\n"
}

/// No line of it can pass for a part of the prompt around it.
pub fn quoted(text: &str) -> String {
    printable(text).trim_end().lines().map(|line| format!("> {line}\n")).collect()
}
