//! What the verbs that set work going have in common.

use super::wait;
use crate::cli::{Context, Exit, connection::Reply, output::Output, show};
use cwctl_protocol::{
    Call, Result,
    status::{HeldFor, Kind, Status},
};
use serde_json::value::RawValue;
use std::time::Duration;
use tokio::time::Instant;

/// How long a call that met a restart waits for the next daemon.
const RESTART: Duration = Duration::from_secs(10);

/// For a call that is safe to repeat.
pub async fn through_restart<C: Call + Clone>(
    cx: &mut Context,
    call: &C,
) -> Result<Reply<C::Reply>> {
    cx.daemon.persist(Some(Instant::now() + RESTART), || call.clone()).await
}

/// Starts a run, and prints its id first.
pub async fn run<C: Call<Reply = Status> + Clone>(
    cx: &mut Context,
    call: &C,
    waits: bool,
) -> Result<Exit> {
    let Reply { value: status, raw } = through_restart(cx, call).await?;
    if !waits {
        return Ok(announce(cx.out, &status, &raw));
    }
    announce_wait(cx.out, &status);
    let waited = wait::to_the_end(cx, &status.id).await?;
    wait::conclude(cx.out, &waited)
}

/// For a run that nobody waits for.
pub fn announce(out: Output, status: &Status, raw: &RawValue) -> Exit {
    out.reply(raw, || {
        out.line(&status.id);
        show::run::summary(out, status);
    });
    Exit::after_launch(status)
}

/// Under `--json`, only ahead of a wait, and on stderr.
pub fn announce_id(out: Output, id: &str, waits: bool) {
    match out.is_json {
        true if waits => out.note(id),
        true => {}
        false => out.line(id),
    }
}

pub fn announce_wait(out: Output, status: &Status) {
    announce_id(out, status.id.as_str(), true);
    // A running command shows by its output.
    let is_silent = status.held.is_some() || status.kind != Kind::Command;
    if !out.is_json && !status.state.has_ended() && is_silent {
        let standing =
            status.held.clone().unwrap_or_else(|| format!("running in {}", status.cwd.display()));
        out.note(&format!("{standing}; Ctrl-C leaves it going"));
    }
    if status.held_for == Some(HeldFor::Checkpoint) {
        warn_of_own_turn(out);
    }
}

pub fn warn_of_own_turn(out: Output) {
    out.warn(
        "if this command is part of that turn, it keeps the turn from completing: leave out --wait",
    );
}
