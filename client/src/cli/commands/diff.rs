use super::run::Run;
use crate::cli::{Context, files, pager::Pager, show};
use cwctl_protocol::{
    Call, Result, build,
    evidence::{Diff, GetDiff},
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: Run,
    /// Only the commits and the names of the files
    #[arg(long)]
    stat: bool,
    /// For a run without a worktree: its checkout as it is now, not as the run left it
    #[arg(long)]
    current: bool,
    /// Go on where the page with this cursor ended
    #[arg(long)]
    cursor: Option<String>,
}

pub async fn run(
    cx: &mut Context,
    Arguments { run, stat, current, cursor }: Arguments,
) -> Result<()> {
    let run = run.settled(cx).await?;
    let page = |cursor| {
        build!(GetDiff { run: run.clone(), stat, current, cursor, env: files::environment() })
    };
    print_pages(cx, cursor, page).await
}

/// `page` is the call for the page at a cursor.
pub async fn print_pages<C: Call<Reply = Diff>>(
    cx: &mut Context,
    mut cursor: Option<String>,
    page: impl Fn(Option<String>) -> C,
) -> Result<()> {
    let (out, mut pager) = (cx.out, None);
    loop {
        let reply = cx.daemon.call(&page(cursor.clone())).await?;
        let diff = &reply.value;
        out.reply(&reply.raw, || {
            if !diff.patch.is_empty() {
                pager = pager.take().or_else(Pager::start);
            }
            match pager {
                // A pager would draw over what goes to stderr.
                Some(_) => show::run::warnings(out, &diff.warnings),
                None => out.warnings(&diff.warnings),
            }
            if cursor.is_none() {
                show::review::summary(out, diff);
                (!diff.patch.is_empty()).then(|| out.line(""));
            }
            out.patch(&diff.patch);
        });
        cursor = reply.value.cursor;
        if cursor.is_none() || out.is_json || out.is_closed() {
            return Ok(());
        }
    }
}
