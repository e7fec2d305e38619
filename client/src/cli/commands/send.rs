use super::run::Run;
use crate::cli::{Context, Exit, connection::Reply, files, flags::seconds, show};
use cwctl_protocol::{
    Error, ErrorKind, Result, build,
    daemon::GetDaemon,
    message::{Message, MessageState, SendMessage},
    run::GetStatus,
};
use std::{path::PathBuf, time::Duration};
use tokio::time::timeout;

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
    /// Wait for that no longer than this [default: 1, or no limit with --wait]
    #[arg(long, visible_alias = "timeout", value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    timeout_seconds: Option<f64>,
}

pub async fn run(cx: &mut Context, flags: Arguments) -> Result<Exit> {
    let text = match flags.file {
        Some(path) => files::read_text("the message", &path)?,
        None => flags.text.map(|line| line + "\n").unwrap_or_default(),
    };
    let (run, out) = (flags.run.settled(cx).await?, cx.out);
    let timeout_seconds = flags.timeout_seconds.filter(|_| !flags.wait);
    let hint = format!(
        "It may be on its way: see `cwctl status {}` before you send it again.",
        show::quoted(&run)
    );
    cx.daemon.client().await?;
    // Never repeated here, since a second call would be a second message.
    let call = build!(SendMessage { run: run.clone(), text, eof: flags.eof, timeout_seconds });
    let Reply { value: mut message, .. } =
        cx.daemon.call(&call).await.map_err(|error: Error| match error.kind {
            ErrorKind::NoDaemon => error.with_hint(hint),
            _ => error,
        })?;
    if flags.wait {
        let patience = flags.timeout_seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
        let settling =
            timeout(patience.unwrap_or(Duration::MAX), await_settled(cx, &run, &mut message));
        settling.await.unwrap_or(Ok(()))?;
    }
    let status = match message.state {
        MessageState::Pending => cx.daemon.call(&build!(GetStatus { run })).await.ok(),
        _ => None,
    };
    out.own_reply(&message, || {
        show::run::message(out, &message);
        if message.state == MessageState::Pending {
            out.note("It is stored, and goes in as soon as the run can take it. `cwctl status` shows when.");
        }
        if let Some(Reply { value: status, .. }) = &status
            && let Some(question) = status.open_questions().next()
        {
            out.warn(&format!("a message is no answer, and the worker waits for one: {}", question.remedy(&status.id)));
        }
    });
    Ok(match message.state {
        MessageState::Pending if flags.wait => Exit::Expired,
        MessageState::Pending | MessageState::Delivered => Exit::Done,
        _ => Exit::NeedsAttention,
    })
}

/// Rides through a restart of the daemon.
async fn await_settled(cx: &mut Context, run: &str, message: &mut Message) -> Result<()> {
    while message.state == MessageState::Pending {
        let seq = cx.daemon.persist(None, GetDaemon::default).await?.value.seq;
        let status =
            cx.daemon.persist(None, || build!(GetStatus { run: run.to_owned() })).await?.value;
        // One that later ones have pushed out of the list was settled, but how is not known.
        match status.messages.into_iter().find(|it| it.id == message.id) {
            Some(now) => *message = now,
            None => message.state = MessageState::Unconfirmed,
        }
        if message.state == MessageState::Pending
            && let Ok(mut events) = cx.daemon.client().await?.subscribe(Some(seq)).await
        {
            while events.next().await.is_ok_and(|event| event.run.as_ref() != Some(&status.id)) {}
        }
    }
    Ok(())
}
