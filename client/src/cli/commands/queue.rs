//! The limits on runs at once, and the runs that they hold.

use crate::cli::{
    Context, Exit,
    files::{self, Base},
    output::{Output, Span},
    show::{self, count, time},
    table::{self, Fit},
};
use cwctl_protocol::{
    Result, build,
    queue::{GetQueue, Lowered, Occupancy, Queue, ResumeAll, Resumed, SetLimits},
    run::Resume,
};
use std::collections::BTreeSet;

#[derive(clap::Args)]
pub struct Arguments {
    /// Let this many workers run at once [at first: 4]
    #[arg(long, value_name = "N", value_parser = limit, allow_negative_numbers = true)]
    agents: Option<usize>,
    /// Let this many commands run at once [at first: 64]
    #[arg(long, value_name = "N", value_parser = limit, allow_negative_numbers = true)]
    commands: Option<usize>,
    /// A lower limit for one provider's workers; NAME=none takes it away; repeat for more
    #[arg(long, value_name = "NAME=N", value_parser = provider_limit)]
    provider: Vec<(String, Option<usize>)>,
}

fn limit(text: &str) -> Result<usize, &'static str> {
    text.parse().map_err(|_| "expected a whole number, such as 8")
}

fn provider_limit(text: &str) -> Result<(String, Option<usize>), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(name, limit)| {
        Some((name.to_owned(), if limit == "none" { None } else { Some(limit.parse().ok()?) }))
    });
    parsed.ok_or("expected a provider and its limit, such as anthropic=2 or anthropic=none")
}

pub async fn run(
    cx: &mut Context,
    Arguments { agents, commands, provider }: Arguments,
) -> Result<()> {
    let reply = match agents.or(commands).is_none() && provider.is_empty() {
        true => cx.daemon.call(&GetQueue::default()).await?,
        false => {
            let providers = provider.into_iter().collect();
            cx.daemon.call(&build!(SetLimits { agents, commands, providers })).await?
        }
    };
    cx.out.reply(&reply.raw, || print(cx.out, &reply.value));
    Ok(())
}

fn print(out: Output, queue: &Queue) {
    let row = |name: &str, Occupancy { running, queued, .. }, limit: Option<&usize>| {
        let limit = limit.map(ToString::to_string).unwrap_or_default();
        [Span::plain(name), Span::plain(running), Span::plain(queued), Span::plain(limit)]
    };
    let names: BTreeSet<_> = queue.providers.keys().chain(queue.limits.providers.keys()).collect();
    let providers = names.into_iter().map(|name| {
        let occupancy = queue.providers.get(name).copied().unwrap_or_default();
        row(&format!("  {name}"), occupancy, queue.limits.providers.get(name))
    });
    let rows =
        [row("agents", queue.agents, Some(&queue.limits.agents))].into_iter().chain(providers);
    let rows = rows.chain([row("commands", queue.commands, Some(&queue.limits.commands))]);
    let columns = ["KIND", "RUNNING", "QUEUED", "LIMIT"].map(|title| (title, Fit::Whole));
    table::print(out, columns, rows);
    for (name, Lowered { limit, until, .. }) in &queue.limits.lowered {
        out.line(format!(
            "{name} has turned workers away, so its limit is {limit} until {}.",
            time(*until)
        ));
    }
    if queue.agents.paused > 0 {
        let runs =
            count(queue.agents.paused, "run is paused, and takes", "runs are paused, and take");
        out.line(format!("{runs} no slot."));
    }
    if queue.awaiting_resume > 0 {
        let runs = count(queue.awaiting_resume, "run is", "runs are");
        out.warn(&format!(
            "{runs} held until `cwctl resume --all`; `cwctl list --active` says why"
        ));
    }
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct ResumeArguments {
    /// A run's id or folder
    #[arg(add = crate::cli::completions::tasks_and_runs())]
    run: Option<String>,
    /// Every run, schedule, board and handoff that waits for an environment
    #[arg(long)]
    all: bool,
    /// Every such run of this group
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
}

pub async fn resume(
    cx: &mut Context,
    ResumeArguments { run, group, .. }: ResumeArguments,
) -> Result<Exit> {
    let (out, env) = (cx.out, files::environment());
    if let Some(run) = run {
        let reply = cx.daemon.call(&build!(Resume { run: Base::here().run(&run), env })).await?;
        out.reply(&reply.raw, || show::run::summary(out, &reply.value));
        return Ok(Exit::after_launch(&reply.value));
    }
    let reply = cx.daemon.call(&build!(ResumeAll { group, env })).await?;
    out.reply(&reply.raw, || {
        let Resumed { runs, schedules, plans, .. } = reply.value;
        let kinds =
            [(runs, "run", "runs"), (schedules, "schedule", "schedules"), (plans, "plan", "plans")];
        let resumed: Vec<_> = kinds
            .iter()
            .filter(|it| it.0 > 0)
            .map(|&(number, one, many)| count(number, one, many))
            .collect();
        out.line(match resumed.is_empty() {
            true => "Nothing waits for a resume.".to_owned(),
            false => format!("Resumed {}.", resumed.join(" and ")),
        })
    });
    Ok(Exit::Done)
}
