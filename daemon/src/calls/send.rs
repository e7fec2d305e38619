//! `run.send`. A message is stored and committed before its keeper hears of it, and the keeper takes
//! each by its number, so none is lost or given twice when the daemon dies.

use crate::{
    daemon::Daemon,
    validate,
    views::runs::{find_run, status_when},
};
use cwctl_core::{
    Command,
    run::{LISTED_MESSAGES, Run, RunCommand},
};
use cwctl_keeper::mailbox::StoredMessage;
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build, limits,
    message::{Message, MessageState, SendMessage},
    status::{Kind, Status},
    text::excerpt,
};
use cwctl_system::files;
use jiff::Timestamp;
use std::sync::Arc;
use tokio::time::timeout;

pub(super) const PREVIEW_CHARACTERS: usize = 200;

pub async fn send_message(daemon: &Arc<Daemon>, call: SendMessage) -> Result<Message> {
    let patience = validate::wait_seconds(call.timeout_seconds.unwrap_or(1.0))?;
    let run = find_run(&daemon.reader, call.run.clone()).await?.id().clone();
    require_sendable(&daemon.view().run(&run)?.status, &call)?;
    let (preview, to) = (excerpt(&call.text, PREVIEW_CHARACTERS), run.clone());
    let stored = stored_message(call.text, call.eof);
    let (sent, _) =
        post(daemon, &run, stored, preview, |message| RunCommand::Send(to, message)).await?;
    let find =
        |status: &Status| status.messages.iter().find(|message| message.id == sent.id).cloned();
    let is_settled =
        |run: &Run| find(&run.status).is_none_or(|message| message.state != MessageState::Pending);
    daemon
        .reader
        .leaving
        .run_until_cancelled(timeout(patience, status_when(&daemon.reader, &run, is_settled)))
        .await;
    let now = daemon.view().run(&run)?;
    let message = find(&now.status).unwrap_or(sent);
    if matches!(message.state, MessageState::Pending | MessageState::Delivered) {
        return Ok(message);
    }
    let hint = match now.status.kind {
        _ if now.status.integration.is_some() => {
            "Its work is integrated. Add a task, or start another run, for what more it needs.".to_owned()
        }
        Kind::Agent if now.is_settled() => {
            format!("The next attempt will get it: `cwctl retry {run} --continue`.")
        }
        Kind::Agent if !now.status.steerable => {
            "Its agent's CLI has no way to take one. Upgrade that, or give --steerable to try anyway.".to_owned()
        }
        _ => format!("See `cwctl status {run}`."),
    };
    let reason = message.reason.unwrap_or_default();
    Err(Error::new(
        ErrorKind::WrongState,
        format!("message {} to run {run} is {}: {reason}", message.id, message.state),
        hint,
    ))
}

pub(super) fn stored_message(text: String, eof: bool) -> StoredMessage {
    StoredMessage {
        format_version: files::FORMAT_VERSION,
        text,
        eof,
        time: Timestamp::now(),
        answer: None,
    }
}

/// Stores a message, and sends the command that makes it count. Also returns whether that was current.
pub(super) async fn post(
    daemon: &Arc<Daemon>,
    run: &RunId,
    stored: StoredMessage,
    preview: String,
    command: impl FnOnce(Box<Message>) -> RunCommand,
) -> Result<(Message, bool)> {
    let _submissions = daemon.submissions.lock().await;
    let status = &daemon.view().run(run)?.status;
    if status.messages.len() == LISTED_MESSAGES && status.messages[0].state == MessageState::Pending
    {
        let problem = format!("run {run} has {LISTED_MESSAGES} messages that it has not read yet");
        return Err(Error::new(ErrorKind::Limit, problem, "Send with --wait."));
    }
    let (id, to, time) =
        (status.messages.last().map_or(1, |last| last.id + 1), run.clone(), stored.time);
    let path =
        daemon.blocking(move |daemon| daemon.executor.store_message(&to, id, &stored)).await?;
    let message = build!(Message { id, state: MessageState::Pending, preview, path, time });
    let reply =
        daemon.engine.send_if_current(Command::Run(command(Box::new(message.clone())))).await?;
    Ok((message, reply.is_some()))
}

fn require_sendable(status: &Status, call: &SendMessage) -> Result<()> {
    let is_command = status.kind == Kind::Command;
    if call.eof && !is_command {
        return Err(Error::invalid(
            "`eof` is only for a command",
            "A worker ends when its work does.",
        ));
    }
    let is_empty =
        if is_command { call.text.is_empty() && !call.eof } else { call.text.trim().is_empty() };
    if is_empty {
        return Err(Error::invalid(
            "the message is empty",
            "Give its text, or --eof for a command.",
        ));
    }
    require_within_limit(&call.text)
}

pub(super) fn require_within_limit(text: &str) -> Result<()> {
    if text.len() > limits::MESSAGE_BYTES {
        let problem = format!("the message is over {} KiB", limits::MESSAGE_BYTES >> 10);
        return Err(Error::new(
            ErrorKind::Limit,
            problem,
            "Send it in parts, or have the run read it from a file.",
        ));
    }
    Ok(())
}
