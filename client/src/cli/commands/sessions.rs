use crate::cli::{
    Context,
    files::{self, Base},
    output::{BAD, FAINT, Span},
    show,
    table::{self, Fit},
};
use cwctl_protocol::{Result, build, session::ListSessions};

#[derive(clap::Args)]
pub struct Arguments {
    /// How many to list [default: 20]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

pub async fn run(cx: &mut Context, Arguments { limit }: Arguments) -> Result<()> {
    let call = build!(ListSessions {
        limit,
        caller_dir: Base::here().resolve("."),
        env: files::environment()
    });
    let (reply, out) = (cx.daemon.call(&call).await?, cx.out);
    out.reply(&reply.raw, || {
        if reply.value.sessions.is_empty() {
            return out.line("No agent has had a conversation in this folder.");
        }
        let columns = [
            ("SESSION", Fit::Whole),
            ("AGENT", Fit::Whole),
            ("CHANGED", Fit::Drop),
            ("LAST REPLY", Fit::Cut),
        ];
        let rows = reply.value.sessions.iter().map(|it| {
            let last = match (&it.problem, &it.last_turn) {
                (Some(problem), _) => Span::styled(problem, BAD),
                (_, Some(turn)) => Span::plain(&turn.preview),
                _ => Span::styled("none yet", FAINT),
            };
            [
                Span::plain(&it.id),
                Span::plain(&it.agent),
                Span::plain(it.modified_at.map(show::time).unwrap_or_default()),
                last,
            ]
        });
        table::print(out, columns, rows);
        out.note("List one's turns: cwctl inspect SESSION");
    });
    Ok(())
}
