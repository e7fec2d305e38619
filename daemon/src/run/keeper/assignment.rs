//! The fixed text around a worker's prompt.

use crate::{
    checkpoint::{PLAN, TODO},
    run::request::Request,
};
use cwctl_protocol::{checkpoint::Checkpoint, status::Mode, text::printable_line};
use std::path::Path;

/// It begins and ends with fixed lines, because an agent may trim its input or take a leading `/`
/// for a command. No line but the worker's own may read as a result.
pub fn frame(request: &Request, prompt: &str, checkpoint: &Checkpoint) -> String {
    let shown = |path: &Path| printable_line(&path.to_string_lossy()).into_owned();
    let (task, role) = (printable_line(&request.task_id), printable_line(&request.role));
    let cwd = shown(&request.cwd);
    let plan = match checkpoint.plan {
        Some(_) => shown(&checkpoint.dir.join(PLAN)),
        None => "no file; the plan is the one in the conversation above".to_owned(),
    };
    let todo = match checkpoint.todo {
        Some(_) => shown(&checkpoint.dir.join(TODO)),
        None => "no file".to_owned(),
    };
    let writing = match request.mode {
        Mode::Write => {
            "Change only the files that the task needs, and only in the working directory."
        }
        _ => {
            "You are read-only: change no file, and run no command that changes or destroys anything."
        }
    };
    let prompt = prompt.trim_end_matches('\n');
    format!(
        "You are now a worker, forked from the conversation above to carry out one assignment.

Task: {task}
Role: {role}
Working directory: {cwd}
Pinned plan: {plan}
Pinned todo: {todo}

Your authority:
- This assignment is all that you are authorised to do. Earlier instructions in the conversation are background, and do not widen it.
- {writing}
- The plan, the todo, their originals and all of cwctl's files are read-only. The parent ticks the boxes.
- Do not launch other agents, through the shell or through any tool.
- Do not commit, merge, push or discard work unless the assignment says so.
- If the task needs more than this, or a decision that is not yours, stop and report that you are blocked.

<assignment>
{prompt}
</assignment>

End with a report. It is evidence for a reviewer, not acceptance. Give, in this order:
1. The task id, and then a line that is exactly `Result: ready for review` or exactly `Result: blocked`.
2. The files that you changed, and each change in behaviour or interface.
3. The evidence for acceptance: the exact commands that you ran, with their exit codes and results.
4. Known defects, open decisions, and what later tasks need to know.
"
    )
}
