//! What the verbs that set work going have in common.

use super::wait;
use crate::cli::{
    Context, Exit,
    connection::Reply,
    files::{self, Base},
    output::Output,
    show,
};
use cwctl_protocol::{
    Call, Result,
    status::{HeldFor, Status},
};
use std::{path::PathBuf, time::Duration};
use tokio::time::Instant;

/// How long a call that met a restart waits for the next daemon.
const RESTART: Duration = Duration::from_secs(10);

/// With a key, a start that the daemon's death cut off can be repeated and still run only once.
pub fn own_key() -> String {
    format!("cwctl-{}-{:x}", std::process::id(), fastrand::u128(..))
}

/// For a call that is safe to repeat.
pub async fn through_restart<C: Call + Clone>(
    cx: &mut Context,
    call: &C,
) -> Result<Reply<C::Reply>> {
    cx.daemon.persist(Some(Instant::now() + RESTART), || call.clone()).await
}

/// The two prompt flags, with a stream read here, where it is open.
pub fn prompt(
    out: Output,
    text: Option<String>,
    file: Option<PathBuf>,
) -> Result<(Option<String>, Option<PathBuf>)> {
    if let Some(name) = text.as_ref().filter(|it| Base::here().resolve(it).is_file()) {
        out.warn(&format!(
            "the prompt is the text `{name}`; for that file's content, use --prompt-file"
        ));
    }
    Ok(match file {
        Some(path) if files::is_stream(&path) => {
            (Some(files::read_text("the prompt", &path)?), None)
        }
        file => (text, file),
    })
}

/// Starts a run, and prints its id first.
pub async fn run<C: Call<Reply = Status> + Clone>(
    cx: &mut Context,
    call: &C,
    waits: bool,
) -> Result<Exit> {
    let (reply, out) = (through_restart(cx, call).await?, cx.out);
    let status = &reply.value;
    if !waits {
        out.reply(&reply.raw, || {
            out.line(&status.id);
            show::run::summary(out, status);
        });
        return Ok(Exit::after_launch(status));
    }
    if out.is_json {
        out.note(status.id.as_str())
    } else {
        out.line(&status.id)
    }
    if !out.is_json && !status.state.has_ended() {
        let standing =
            status.held.clone().unwrap_or_else(|| format!("running in {}", status.cwd.display()));
        out.note(&format!("{standing}; Ctrl-C leaves it going"));
    }
    if status.held_for == Some(HeldFor::Checkpoint) {
        out.warn("if this command is part of that turn, it keeps the turn from completing: leave out --wait");
    }
    wait::to_the_end(cx, &status.id).await
}
