use crate::cli::{
    Context,
    files::{self, Base},
    output::{FAINT, GOOD, Span},
    show,
    table::{self, Fit},
};
use cwctl_protocol::{
    Result, build,
    session::{ChosenBy, Inspect},
};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A session's file or id [default: the calling agent's, else this folder's newest]
    session: Option<PathBuf>,
    /// How many of the last turns to list [default: 50]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only turns whose text holds this, in any case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    grep: Option<String>,
}

pub async fn run(cx: &mut Context, Arguments { session, limit, grep }: Arguments) -> Result<()> {
    let here = Base::here();
    let (session, session_id) = session.map(|it| here.session(it)).unwrap_or_default();
    let call = build!(Inspect {
        session,
        session_id,
        limit,
        grep,
        caller_dir: here.folder(),
        env: files::environment()
    });
    let (reply, out) = (cx.daemon.call(&call).await?, cx.out);
    let found = &reply.value;
    out.reply(&reply.raw, || {
        out.line(format!("Session {}", show::session(&found.session, found.chosen_by)));
        out.warnings(&found.warnings);
        if found.turns.is_empty() {
            return out.line(if call.grep.is_some() {
                "No turn holds that text."
            } else {
                "It has no turns yet."
            });
        }
        let columns = [
            ("ENTRY", Fit::Whole),
            ("TIME", Fit::Drop),
            ("COMPLETE", Fit::Whole),
            ("REPLY", Fit::Cut),
        ];
        let rows = found.turns.iter().map(|turn| {
            [
                Span::plain(&turn.id),
                Span::plain(turn.timestamp.map(show::time).unwrap_or_default()),
                if turn.complete { Span::styled("yes", GOOD) } else { Span::styled("no", FAINT) },
                Span::plain(&turn.preview),
            ]
        });
        table::print(out, columns, rows);
        if found.total > found.turns.len() {
            out.note(&format!(
                "The last {} of {}; see --limit and --grep.",
                found.turns.len(),
                found.total
            ));
        }
        let source = match found.chosen_by {
            ChosenBy::Request => {
                format!(
                    " --source {}",
                    show::quoted(
                        &call.session_id.clone().unwrap_or(found.session.to_string_lossy().into())
                    )
                )
            }
            _ => String::new(),
        };
        out.note(&format!("Pin a complete turn: cwctl checkpoint{source} --entry ENTRY"));
    });
    Ok(())
}
