use crate::cli::{
    Context,
    files::Base,
    output::{BAD, GOOD, Output, Span},
    show,
    table::{self, Fit},
};
use cwctl_protocol::{
    Result, build,
    plan::{CompareAttempts, Comparison},
    status::{State, Status},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A task's id, such as T01; or one of its runs
    #[arg(add = crate::cli::completions::tasks_and_runs())]
    task: String,
}

pub async fn run(cx: &mut Context, Arguments { task }: Arguments) -> Result<()> {
    let reply = cx
        .daemon
        .call(&build!(CompareAttempts { task, caller_dir: Base::here().folder() }))
        .await?;
    cx.out.reply(&reply.raw, || print(cx.out, &reply.value));
    Ok(())
}

fn check(status: &Status) -> Span {
    match status.check.as_ref().map(|check| check.passed) {
        Some(Some(true)) => Span::styled("passed", GOOD),
        Some(Some(false)) => Span::styled("failed", BAD),
        Some(None) => Span::plain("not run"),
        None => Span::plain("none"),
    }
}

fn print(out: Output, comparison: &Comparison) {
    let Comparison { runs, usage, review_usage, choice, chooser, .. } = comparison;
    let columns = [
        ("RUN", Fit::Whole),
        ("STATE", Fit::Whole),
        ("CHECK", Fit::Whole),
        ("REVIEW", Fit::Cut),
        ("SIZE", Fit::Cut),
        ("COST", Fit::Whole),
        ("REVIEWS", Fit::Drop),
        ("MODEL", Fit::Cut),
        ("TIME", Fit::Drop),
    ];
    let rows = runs.iter().zip(usage).zip(review_usage).map(|((status, usage), reviews)| {
        [
            Span::plain(&status.id),
            show::run::state(status),
            check(status),
            status.review.as_ref().map_or(Span::plain(""), show::reviewer::decision),
            Span::plain(status.changes.as_ref().map(show::review::totals).unwrap_or_default()),
            Span::plain(show::run::cost(usage)),
            Span::plain(show::run::cost(reviews)),
            Span::plain(
                status.requested.as_ref().map(|model| model.qualified_model()).unwrap_or_default(),
            ),
            Span::plain(show::run::elapsed(status).unwrap_or_default()),
        ]
    });
    table::print(out, columns, rows);
    if let Some(chooser) = chooser {
        let said = choice.as_ref().map_or("named none".to_owned(), |run| format!("prefers {run}"));
        show::field(out, "reviewer", format!("{said}, in run {chooser}"));
    }
    if runs.iter().all(|run| run.state != State::Accepted) {
        show::field(
            out,
            "next",
            "cwctl diff RUN, then cwctl accept RUN, which archives the others",
        );
    }
}
