use super::{run::Run, submit};
use crate::cli::{
    Context, files,
    output::{BAD, Span},
    show,
    table::{self, Fit},
};
use cwctl_protocol::{
    Result, build,
    text::size,
    worktree::{ListWorktrees, Remove, Restore, WorktreeState},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the worktrees that runs have, with their state and size
    List {
        /// Also those that were removed
        #[arg(long)]
        all: bool,
        /// How many to list [default: 1000]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        /// Only those older than this one
        #[arg(long, value_name = "ID")]
        before: Option<String>,
    },
    /// Remove a run's worktree and its branch, unless that would lose work
    #[command(after_long_help = details!("worktree-remove"))]
    Remove {
        #[command(flatten)]
        run: Run,
        /// First save it, so that `worktree restore` can bring it back
        #[arg(long)]
        archive: bool,
        /// Throw its work away for good, and its archive if it has one
        #[arg(long, conflicts_with = "archive")]
        discard: bool,
    },
    /// Bring an archived worktree back
    Restore(Run),
}

pub async fn run(cx: &mut Context, command: Command) -> Result<()> {
    let env = files::environment();
    let reply = match command {
        Command::List { all, limit, before } => {
            return list(cx, build!(ListWorktrees { all, limit, before })).await;
        }
        Command::Remove { run, archive, discard } => {
            submit::through_restart(
                cx,
                &build!(Remove { run: run.reference(), archive, discard, env }),
            )
            .await?
        }
        Command::Restore(run) => {
            submit::through_restart(cx, &build!(Restore { run: run.reference(), env })).await?
        }
    };
    cx.out.reply(&reply.raw, || {
        show::run::heading(cx.out, &reply.value);
        show::review::worktree(cx.out, &reply.value);
        show::next::next_step(cx.out, &reply.value);
    });
    Ok(())
}

async fn list(cx: &mut Context, call: ListWorktrees) -> Result<()> {
    let (reply, out) = (cx.daemon.call(&call).await?, cx.out);
    let page = &reply.value;
    out.reply(&reply.raw, || {
        if page.worktrees.is_empty() {
            return out.line("No worktrees.");
        }
        let columns = [
            ("RUN", Fit::Whole),
            ("STATE", Fit::Whole),
            ("WORK", Fit::Whole),
            ("SIZE", Fit::Whole),
            ("BRANCH", Fit::Cut),
            ("FOLDER", Fit::Drop),
        ];
        let rows = page.worktrees.iter().map(|it| {
            let state = it.worktree.state;
            [
                Span::plain(&it.run),
                if state == WorktreeState::Missing {
                    Span::styled(state, BAD)
                } else {
                    Span::plain(state)
                },
                Span::plain(if it.integrated { "integrated" } else { it.run_state.as_str() }),
                Span::plain(if it.bytes > 0 { size(it.bytes) } else { String::new() }),
                Span::plain(&it.worktree.branch),
                Span::plain(it.worktree.path.display()),
            ]
        });
        table::print(out, columns, rows);
        if let Some(next) = &page.next {
            let all = if call.all { " --all" } else { "" };
            out.note(&format!("Older ones: cwctl worktree list{all} --before {next}"));
        }
    });
    Ok(())
}
