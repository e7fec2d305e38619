use crate::cli::{Context, show};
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
    /// Only the runs of this group
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
}

pub async fn run(
    cx: &mut Context,
    Arguments { limit, before, active, chores, group }: Arguments,
) -> Result<()> {
    let (reply, out) = (
        cx.daemon
            .call(&build!(List { limit, before, active, chores, group: group.clone() }))
            .await?,
        cx.out,
    );
    let page = &reply.value;
    out.reply(&reply.raw, || {
        if page.runs.is_empty() {
            return out.line(if active { "No active runs." } else { "No runs." });
        }
        show::runs::table(out, &page.runs);
        if let Some(next) = &page.next {
            let filters = [
                active.then(|| " --active".to_owned()),
                chores.then(|| " --chores".to_owned()),
                group.map(|name| format!(" --group {}", show::quoted(&name))),
            ];
            let filters: String = filters.into_iter().flatten().collect();
            out.note(&format!("Older runs: cwctl list{filters} --before {next}"));
        }
    });
    Ok(())
}
