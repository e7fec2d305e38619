//! `cwctl plan amend --from-pr`: shows other people's words, and makes tasks of them only after a yes.

use super::submit;
use crate::cli::{
    Context, Exit, ask,
    output::{Output, STRONG, Span},
    show,
};
use cwctl_protocol::{
    Result,
    plan::{AmendPlan, PlanState},
    pull_request::{Feedback, FeedbackKind},
};

pub async fn run(cx: &mut Context, mut call: AmendPlan) -> Result<Exit> {
    let out = cx.out;
    loop {
        let reply = submit::through_restart(cx, &call).await?;
        let (plan, feedback) = (&reply.value, reply.value.feedback.clone().unwrap_or_default());
        let is_unseen = plan.state == PlanState::DryRun;
        out.reply(&reply.raw, || match is_unseen {
            true => print(out, &feedback, call.seen.is_some()),
            false if feedback.items.is_empty() => {
                out.line("The pull request has no failed check and no open comment that is not a task already.")
            }
            false => show::plan::whole(out, plan),
        });
        if !is_unseen || call.dry_run {
            return Ok(Exit::Done);
        }
        let tasks = show::count(feedback.items.len(), "task", "tasks");
        if out.is_json || !ask::is_possible() {
            let command =
                format!("cwctl plan amend {} --from-pr --seen {}", plan.id, feedback.digest);
            out.note(&format!(
                "Nothing was changed. Once the user has read this, `{command}` makes {tasks} of it."
            ));
            return Ok(Exit::NeedsAttention);
        }
        if !ask::confirm(&format!("Give these words to workers, as {tasks}?")) {
            out.line("Nothing was changed.");
            return Ok(Exit::Done);
        }
        call.seen = Some(feedback.digest);
    }
}

fn print(out: Output, feedback: &Feedback, has_changed: bool) {
    if has_changed {
        out.warn("the pull request has changed since you read it");
    }
    for item in &feedback.items {
        let what = if item.kind == FeedbackKind::Check { "Failed check" } else { "Comment" };
        out.spans(&[Span::styled(format!("{what}: {}", item.subject), STRONG)]);
        out.text(&String::from_iter(item.text.lines().map(|line| format!("│ {line}\n"))));
        out.line("");
    }
}
