use crate::cli::{
    Context, Exit,
    flags::Spending,
    output::Span,
    show,
    table::{self, Fit},
};
use cwctl_protocol::{
    Result, build,
    group::{GetGroup, Group, ListGroups, SetGroup, StopGroup},
    limits,
    run::List,
    status::{State, Status},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the groups, newest first
    List,
    /// Show a group, with a line for each member
    #[command(visible_alias = "status")]
    Show {
        /// The group
        name: String,
    },
    /// Give a group a budget or a size, before or after its runs start
    Set {
        /// The group
        name: String,
        /// The group is not complete with fewer members than this; 0 for any number
        #[arg(long, value_name = "N")]
        size: Option<usize>,
        #[command(flatten)]
        spending: Spending,
    },
}

pub async fn run(cx: &mut Context, command: Command) -> Result<()> {
    match command {
        Command::List => list(cx).await,
        Command::Show { name } => {
            let reply = cx.daemon.call(&build!(GetGroup { group: name })).await?;
            cx.out.reply(&reply.raw, || ());
            print_members(cx, &reply.value).await
        }
        Command::Set { name, size, spending } => {
            let known = cx.daemon.call(&build!(GetGroup { group: name.clone() })).await;
            // A new limit in dollars must not take the one in tokens away.
            let before = known.ok().and_then(|it| it.value.budget);
            let budget = (spending != Spending::default())
                .then(|| spending.over(before))
                .transpose()?
                .flatten();
            let reply = cx.daemon.call(&build!(SetGroup { group: name, size, budget })).await?;
            cx.out.reply(&reply.raw, || show::group::summary(cx.out, &reply.value));
            Ok(())
        }
    }
}

pub async fn stop(cx: &mut Context, name: String) -> Result<Exit> {
    let reply = cx.daemon.persist(None, || build!(StopGroup { group: name.clone() })).await?;
    cx.out.reply(&reply.raw, || ());
    print_members(cx, &reply.value).await?;
    let has_unknown = [State::Unknown, State::Unreachable]
        .iter()
        .any(|state| reply.value.states.contains_key(state.as_str()));
    Ok(if has_unknown { Exit::NeedsAttention } else { Exit::Done })
}

async fn print_members(cx: &mut Context, group: &Group) -> Result<()> {
    if cx.out.is_json {
        return Ok(());
    }
    let call = build!(List { group: Some(group.name.clone()), limit: Some(limits::PAGE_ITEMS) });
    let page = cx.daemon.call(&call).await?.value;
    if !page.runs.is_empty() {
        show::runs::table(cx.out, page.runs.iter().rev());
    }
    show::group::summary(cx.out, &recounted(group, &page.runs));
    if let Some(next) = page.next {
        cx.out.note(&format!(
            "Older runs: cwctl list --group {} --before {next}",
            show::quoted(&group.name)
        ));
    }
    Ok(())
}

/// The rows are a moment later than the group, and must not contradict its counts.
fn recounted(group: &Group, rows: &[Status]) -> Group {
    let (members, mut group) = (rows.iter().filter(|it| it.retried_by.is_none()), group.clone());
    if members.clone().count() == group.members {
        group.states.clear();
        members.for_each(|it| *group.states.entry(it.state.to_string()).or_default() += 1);
    }
    group
}

async fn list(cx: &mut Context) -> Result<()> {
    let (reply, out) = (cx.daemon.call(&ListGroups::default()).await?, cx.out);
    out.reply(&reply.raw, || {
        if reply.value.groups.is_empty() {
            return out.line("No groups. A run joins one with --group.");
        }
        let columns = [
            ("GROUP", Fit::Whole),
            ("STATE", Fit::Whole),
            ("MEMBERS", Fit::Cut),
            ("COST", Fit::Drop),
            ("BUDGET", Fit::Drop),
        ];
        let rows = reply.value.groups.iter().map(|group| {
            [
                Span::plain(&group.name),
                show::group::state(group),
                Span::plain(show::group::members(group)),
                Span::plain(show::run::cost(&group.usage)),
                Span::plain(group.budget.unwrap_or_default()),
            ]
        });
        table::print(out, columns, rows);
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counts_follow_the_rows_if_those_are_all_the_members() {
        let group = build!(Group { members: 2, states: [("queued".to_owned(), 2)].into() });
        let rows = [State::Failed, State::Running].map(|state| build!(Status { state }));
        assert_eq!(show::group::members(&recounted(&group, &rows)), "1 failed, 1 running");
        assert_eq!(show::group::members(&recounted(&group, &rows[..1])), "2 queued");
    }
}
