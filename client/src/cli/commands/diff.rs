use super::run::Run;
use crate::cli::{Context, files, show};
use cwctl_protocol::{Result, build, evidence::GetDiff};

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
    let out = cx.out;
    let mut call = build!(GetDiff {
        run: run.settled(cx).await?,
        stat,
        current,
        cursor,
        env: files::environment()
    });
    loop {
        let reply = cx.daemon.call(&call).await?;
        let diff = &reply.value;
        out.reply(&reply.raw, || {
            out.warnings(&diff.warnings);
            if call.cursor.is_none() {
                show::review::summary(out, diff);
                (!diff.patch.is_empty()).then(|| out.line(""));
            }
            out.patch(&diff.patch);
        });
        call.cursor = reply.value.cursor;
        if call.cursor.is_none() || out.is_json || out.is_closed() {
            return Ok(());
        }
    }
}
