use crate::cli::{
    Context, files,
    output::{Output, Span},
    show::count,
    table::{self, Fit},
};
use cwctl_protocol::{
    Result, build, input,
    prune::{Prune, Pruned},
    text::size,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only what ended at least this long ago, such as 12h or 7d [default: 30d]
    #[arg(long, value_name = "AGE", value_parser = age, allow_hyphen_values = true)]
    older_than: Option<f64>,
    /// Show what would go, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Also runs that finished and were never reviewed, or whose discarded work was not restored
    #[arg(long)]
    unreviewed: bool,
    /// Also unknown runs that have no lease and no process
    #[arg(long)]
    unknown: bool,
    /// Also checkpoints in the control root that no remaining run used
    #[arg(long)]
    checkpoints: bool,
}

/// A bare `7` is refused: taken for seconds, it would remove what was meant to stay for days.
pub fn age(text: &str) -> Result<f64, &'static str> {
    (text == "0")
        .then_some(0.0)
        .or(input::duration(text).map(|age| age.as_secs_f64()))
        .ok_or("expected an age with its unit, such as 90m, 12h, 7d or 2w")
}

pub async fn run(cx: &mut Context, arguments: Arguments) -> Result<()> {
    let Arguments { older_than, dry_run, unreviewed, unknown, checkpoints } = arguments;
    let call = build!(Prune {
        older_than_seconds: older_than,
        dry_run,
        unreviewed,
        unknown,
        checkpoints,
        env: files::environment()
    });
    let reply = cx.daemon.call(&call).await?;
    cx.out.reply(&reply.raw, || print(cx.out, &reply.value));
    Ok(())
}

fn print(out: Output, pruned: &Pruned) {
    out.warnings(&pruned.warnings);
    if pruned.run_count + pruned.checkpoint_count == 0 {
        out.line(if pruned.bytes_elsewhere > 0 {
            "Nothing to remove here."
        } else {
            "Nothing to remove."
        });
    } else {
        let rows = pruned.runs.iter().chain(&pruned.checkpoints).map(|item| {
            let what = item
                .state
                .filter(|_| item.kind == "agent")
                .map_or(&*item.kind, |state| state.as_str());
            [
                Span::plain(&item.id),
                Span::plain(what),
                Span::plain(size(item.bytes)),
                Span::plain(item.path.display()),
            ]
        });
        table::print(
            out,
            [("ID", Fit::Whole), ("WHAT", Fit::Whole), ("SIZE", Fit::Whole), ("FOLDER", Fit::Drop)],
            rows,
        );
        out.line(format!(
            "{} {} and {}: {}.",
            if pruned.dry_run { "Would remove" } else { "Removed" },
            count(pruned.run_count as u64, "run", "runs"),
            count(pruned.checkpoint_count as u64, "checkpoint", "checkpoints"),
            size(pruned.bytes),
        ));
    }
    if pruned.bytes_elsewhere > 0 {
        out.line(format!("Freed {} on other machines.", size(pruned.bytes_elsewhere)));
    }
    for (kept, what, how) in [
        (pruned.kept_unreviewed, "unreviewed", "--unreviewed takes those too"),
        (pruned.kept_unknown, "unknown", "see `cwctl list --active` and `cwctl recover`"),
        (pruned.kept_for_worktree, "worktree", "`cwctl worktree remove` comes first"),
    ] {
        if kept > 0 {
            out.line(format!(
                "Kept {}; {how}.",
                count(kept as u64, &format!("{what} run"), &format!("{what} runs"))
            ));
        }
    }
}
