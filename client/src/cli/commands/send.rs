use super::run::Run;
use crate::cli::{Context, Exit, files, flags::seconds, show};
use cwctl_protocol::{
    Error, ErrorKind, Result, build, limits,
    message::{MessageState, SendMessage},
};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: Run,
    /// The message; a command gets it as one line
    #[arg(required_unless_present_any = ["file", "eof"], allow_hyphen_values = true)]
    text: Option<String>,
    /// The message from a file, with no line feed added; - reads stdin
    #[arg(long, conflicts_with = "text")]
    file: Option<PathBuf>,
    /// Then close the command's stdin
    #[arg(long)]
    eof: bool,
    /// Wait until it is delivered, which for a worker is after its current tool call
    #[arg(long)]
    wait: bool,
    /// Wait for that no longer than this [default: 1, or 3600 with --wait]
    #[arg(long, visible_alias = "timeout", value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    timeout_seconds: Option<f64>,
}

pub async fn run(cx: &mut Context, flags: Arguments) -> Result<Exit> {
    let text = match flags.file {
        Some(path) => files::read_text("the message", &path)?,
        None => flags.text.map(|line| line + "\n").unwrap_or_default(),
    };
    let timeout_seconds = flags.timeout_seconds.or(flags.wait.then_some(limits::WAIT_SECONDS));
    let (run, out) = (flags.run.reference(), cx.out);
    let hint = format!(
        "It may be on its way: see `cwctl status {}` before you send it again.",
        show::quoted(&run)
    );
    cx.daemon.client().await?;
    // Never repeated here, since a second call would be a second message.
    let sent =
        cx.daemon.call(&build!(SendMessage { run, text, eof: flags.eof, timeout_seconds })).await;
    let reply = sent.map_err(|error: Error| match error.kind {
        ErrorKind::NoDaemon => error.with_hint(hint),
        _ => error,
    })?;
    let is_pending = reply.value.state == MessageState::Pending;
    out.reply(&reply.raw, || {
        show::run::message(out, &reply.value);
        if is_pending {
            out.note("It is stored, and goes in as soon as the run can take it. `cwctl status` shows when.");
        }
    });
    Ok(if is_pending && flags.wait { Exit::Expired } else { Exit::Done })
}
