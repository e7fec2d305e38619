use super::{run::Run, submit};
use crate::cli::{Context, Exit, connection::Reply, files, show};
use cwctl_protocol::{Error, ErrorKind, Result, build, question::Answer};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: Run,
    /// The answer, or the number of a choice; with --allow or --deny, a message to go with that
    #[arg(allow_hyphen_values = true)]
    text: Option<String>,
    /// The same from a file; - reads stdin
    #[arg(long, conflicts_with = "text")]
    file: Option<PathBuf>,
    /// Grant the permission, for this one call
    #[arg(long, conflicts_with = "deny")]
    allow: bool,
    /// Refuse the permission, or decline to answer
    #[arg(long)]
    deny: bool,
    /// Answer only the question with this number [default: the one that is open]
    #[arg(long, value_name = "N")]
    question: Option<u64>,
    /// Wait until the run ends or needs you again; interrupting this leaves it going
    #[arg(long)]
    wait: bool,
}

pub async fn run(cx: &mut Context, flags: Arguments) -> Result<Exit> {
    let text =
        flags.file.map(|path| files::read_text("the answer", &path)).transpose()?.or(flags.text);
    // Text may begin with a hyphen, but a slip such as `--alow` is no answer.
    if let Some(slip) =
        text.as_ref().filter(|text| text.starts_with("--") && !text.contains(char::is_whitespace))
    {
        return Err(Error::invalid(
            format!("there is no flag `{slip}`"),
            "See `cwctl answer --help`.",
        ));
    }
    let run = flags.run.settled(cx).await?;
    let hint = format!(
        "It may have arrived: see `cwctl status {}` before you answer again.",
        show::quoted(&run)
    );
    let (allow, deny, question) = (flags.allow, flags.deny, flags.question);
    let call = build!(Answer { run, text, allow, deny, question, env: files::environment() });
    cx.daemon.client().await?;
    // Never repeated here, since a second call could meet the next question.
    let Reply { value: status, raw } =
        cx.daemon.call(&call).await.map_err(|error| match error.kind {
            ErrorKind::NoDaemon => error.with_hint(hint),
            _ => error,
        })?;
    if flags.wait {
        submit::announce_wait(cx.out, &status);
        let waited = super::wait::to_the_end(cx, &status.id).await?;
        return super::wait::conclude(cx.out, &waited);
    }
    cx.out.reply(&raw, || show::run::summary(cx.out, &status));
    Ok(if status.state.ended_badly() { Exit::EndedBadly } else { Exit::Done })
}
