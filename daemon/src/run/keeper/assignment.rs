//! The fixed text around a worker's prompt.

use super::source::Source;
use crate::run::state::request::{ForkRequest, Purpose, Request, Retried};
use cwctl_protocol::{
    status::Mode,
    text::{printable, printable_line},
    worktree::Worktree,
};
use std::path::Path;

/// It begins and ends with fixed lines, because an agent may trim its input or take a leading `/`
/// for a command. No line but the worker's own may read as a result.
pub(super) fn frame(
    request: &Request,
    fork: &ForkRequest,
    source: &Source,
    worktree: Option<&Worktree>,
    conflicts: &[String],
) -> String {
    let (prompt, background) = (&*fork.prompt, &fork.background);
    let opening = match &fork.handed {
        Some(handed) if matches!(handed.purpose, Purpose::Summary | Purpose::Split) => {
            return format!("Role: {}\n\n{prompt}", request.role);
        }
        _ if fork.history().is_none() => "You are a worker, started to carry out one assignment.",
        _ => {
            "You are now a worker, forked from the conversation above to carry out one assignment."
        }
    };
    let (task, role) = (printable_line(&request.task_id), printable_line(&request.role));
    let cwd = shown(&request.cwd);
    let plan = match &source.plan {
        Some(path) => shown(path),
        None if fork.is_fresh => "no file but the todo".to_owned(),
        None => "no file; the plan is the one in the conversation above".to_owned(),
    };
    let todo = source.todo.as_deref().map_or("no file".to_owned(), shown);
    let writing = match request.mode {
        Mode::Write => {
            "Change only the files that the task needs, and only in the working directory."
        }
        _ => {
            "You are read-only: change no file, and run no command that changes or destroys anything."
        }
    };
    let moved = worktree.map(|it| relocation(it, fork.handed.is_some())).unwrap_or_default();
    let instructions = Some(&fork.role.instructions).filter(|it| !it.is_empty());
    let instructions =
        instructions.map(|it| format!("\nIn this role:\n{}", quoted(it))).unwrap_or_default();
    let bounds = bounds(request);
    let correction =
        request.retry.as_ref().map(|it| correction(it, prompt, conflicts)).unwrap_or_default();
    let prompt = prompt.trim_end_matches('\n');
    format!(
        "{opening}

Task: {task}
Role: {role}
Working directory: {cwd}
Pinned plan: {plan}
Pinned todo: {todo}
{moved}{instructions}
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
"
    )
}

fn shown(path: &Path) -> String {
    printable_line(&path.to_string_lossy()).into_owned()
}

fn relocation(worktree: &Worktree, is_handed: bool) -> String {
    let (old, new) = (shown(&worktree.parent), shown(&worktree.path));
    let carried = match worktree.carried {
        true if is_handed => {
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

fn bounds(request: &Request) -> String {
    let owned = Some(request.owned_files.join(", ")).filter(|globs| !globs.is_empty());
    let lines = [
        owned.map(|globs| format!("You own only these files, from the project's root: {globs}")),
        request.sandbox.as_ref().map(|_| {
            "A sandbox refuses writes outside your workspace. Use $TMPDIR for scratch files. Git may complain of packed-refs.lock, and commits work regardless."
                .to_owned()
        }),
        request
            .check
            .as_ref()
            .map(|check| format!("After you, this command must succeed: {check}")),
    ];
    lines.iter().flatten().map(|line| format!("- {}\n", printable_line(line))).collect()
}

fn correction(retry: &Retried, prompt: &str, conflicts: &[String]) -> String {
    let mut text = format!(
        "\n<correction>\nThis is attempt {} at the task. {}",
        retry.attempt, retry.correction
    );
    if prompt != retry.first_prompt {
        text += &format!(
            "\nThe first assignment, which still holds where the one above does not change it:\n{}",
            quoted(&retry.first_prompt)
        );
    }
    if let Some(onto) = &retry.onto {
        let branch = printable_line(&onto.branch);
        text += &format!(
            "\nThe work so far has been committed, and the branch {branch} merged into it. "
        );
        text += &match conflicts {
            [] => "There were no conflicts. Make sure that the work still holds.\n".to_owned(),
            _ => format!(
                "Resolve the conflicts, keeping the intent of both sides, and leave no marker. Some have none, as in a binary or deleted file. Stage each with `git add` or `git rm`. The upper side is \
                 the work, and the lower is {branch}. Do not abort the merge. The conflicts are in:\n{}",
                quoted(&crate::checkout::some_paths(conflicts))
            ),
        };
    }
    text + "</correction>\n"
}

/// No line of it can pass for a part of the prompt around it.
pub fn quoted(text: &str) -> String {
    printable(text).trim_end().lines().map(|line| format!("> {line}\n")).collect()
}
