use crate::cli::{
    Context,
    output::Span,
    show,
    table::{self, Fit},
};
use cwctl_protocol::{Result, build, run::List};

#[derive(clap::Args)]
pub struct Arguments {
    /// How many to list [default: 50]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only runs older than this one
    #[arg(long, value_name = "RUN")]
    before: Option<String>,
    /// Only runs that are queued, running or unknown
    #[arg(long)]
    active: bool,
    /// Also the daemon's own integrations and removals
    #[arg(long)]
    chores: bool,
}

pub async fn run(
    cx: &mut Context,
    Arguments { limit, before, active, chores }: Arguments,
) -> Result<()> {
    let (reply, out) =
        (cx.daemon.call(&build!(List { limit, before, active, chores })).await?, cx.out);
    let page = &reply.value;
    out.reply(&reply.raw, || {
        if page.runs.is_empty() {
            return out.line(if active { "No active runs." } else { "No runs." });
        }
        let columns = [
            ("RUN", Fit::Whole),
            ("TASK", Fit::Cut),
            ("STATE", Fit::Whole),
            ("RESULT", Fit::Cut),
            ("TIME", Fit::Drop),
            ("COST", Fit::Drop),
            ("MODEL", Fit::Drop),
        ];
        let rows = page.runs.iter().map(|status| {
            [
                Span::plain(&status.id),
                Span::plain(&status.task_id),
                show::run::state(status),
                show::run::result(status),
                Span::plain(show::run::elapsed(status).unwrap_or_default()),
                Span::plain(show::run::cost(&status.usage)),
                Span::plain(
                    status.requested.as_ref().map(|it| it.qualified_model()).unwrap_or_default(),
                ),
            ]
        });
        table::print(out, columns, rows);
        if let Some(next) = &page.next {
            out.note(&format!(
                "Older runs: cwctl list{} --before {next}",
                if active {
                    " --active"
                } else if chores {
                    " --chores"
                } else {
                    ""
                }
            ));
        }
    });
    Ok(())
}
