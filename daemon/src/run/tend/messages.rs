//! `run.send`. A message is stored and committed before its keeper hears of it, and the keeper takes
//! each by its number, so none is lost or given twice when the daemon dies.

use crate::run::{
    Supervisor,
    keeper::mailbox::Letter,
    state::{
        folder::StateDir,
        ledger::Writer,
        machine::{Input, LISTED_MESSAGES},
        record::Record,
    },
    validate,
};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId, build, limits,
    message::{Message, MessageState, SendMessage},
    status::Kind,
    text::excerpt,
};
use cwctl_system::files::{self, Durability, FORMAT_VERSION};
use std::sync::Arc;

impl Supervisor {
    pub async fn send(self: &Arc<Self>, call: SendMessage) -> Result<Message> {
        let patience = validate::seconds(
            "timeoutSeconds",
            call.timeout_seconds.unwrap_or(1.0),
            limits::WAIT_SECONDS,
        )?;
        let run = self.find(call.run.clone()).await?.id().clone();
        let id = run.clone();
        let sent = self.write(move |this, writer| this.post(writer, &id, call)).await?;
        let find = |messages: &[Message]| messages.iter().find(|it| it.id == sent.id).cloned();
        let is_settled = |it: &Record| {
            find(&it.status.messages).is_none_or(|it| it.state != MessageState::Pending)
        };
        let settling = tokio::time::timeout(patience, self.status_when(&run, is_settled));
        self.leaving.run_until_cancelled(settling).await;
        let record = self.record(&run)?;
        let message = find(&record.status.messages).unwrap_or(sent);
        if matches!(message.state, MessageState::Pending | MessageState::Delivered) {
            return Ok(message);
        }
        let hint = match record.status.kind {
            Kind::Agent if record.is_settled() => {
                format!("Pass it to another attempt: `cwctl retry {run} --prompt …`.")
            }
            Kind::Agent if !record.status.steerable => {
                "Start a worker with --steerable to be able to steer it.".to_owned()
            }
            _ => format!("See `cwctl status {run}`."),
        };
        let problem = format!(
            "message {} to run {run} is {}: {}",
            message.id,
            message.state,
            message.reason.unwrap_or_default()
        );
        Err(Error::new(ErrorKind::WrongState, problem, hint))
    }

    fn post(
        self: &Arc<Self>,
        writer: &mut Writer,
        run: &RunId,
        call: SendMessage,
    ) -> Result<Message> {
        let status = &self.record(run)?.status;
        let is_command = status.kind == Kind::Command;
        if call.eof && !is_command {
            return Err(Error::invalid(
                "`eof` is only for a command",
                "A worker ends when its work does.",
            ));
        }
        if if is_command { call.text.is_empty() && !call.eof } else { call.text.trim().is_empty() }
        {
            return Err(Error::invalid(
                "the message is empty",
                "Give its text, or --eof for a command.",
            ));
        }
        if call.text.len() > limits::MESSAGE_BYTES {
            let problem = format!("the message is over {} KiB", limits::MESSAGE_BYTES >> 10);
            return Err(Error::new(
                ErrorKind::Limit,
                problem,
                "Send it in parts, or have the run read it from a file.",
            ));
        }
        if status.messages.len() == LISTED_MESSAGES
            && status.messages[0].state == MessageState::Pending
        {
            let problem =
                format!("run {run} has {LISTED_MESSAGES} messages that it has not read yet");
            return Err(Error::new(ErrorKind::Limit, problem, "Send with --wait."));
        }
        let id = status.messages.last().map_or(1, |last| last.id + 1);
        let (path, preview) = (StateDir::of(&self.root, run).message(id), excerpt(&call.text, 200));
        let letter = Letter { format_version: FORMAT_VERSION, text: call.text, eof: call.eof };
        files::replace_json(&path, &letter, Durability::Synced)?;
        let message = build!(Message {
            id,
            state: MessageState::Pending,
            preview,
            path,
            time: writer.moment().time
        });
        self.apply(writer, run, Input::MessageSent(Box::new(message.clone()))).map(|()| message)
    }
}
