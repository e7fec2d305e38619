//! The plan, as a checkpoint has it.

use super::{HISTORY, PLAN, TODO, verify::require_unchanged};
use cwctl_agents::{self as agent, Author, Driver, Observation, Reply};
use cwctl_protocol::{Error, ErrorKind, Result, build, checkpoint::Checkpoint, status::Selection};
use cwctl_system::input;
use std::path::{Path, PathBuf};

/// That of its `plan.md`, or else of its reply.
pub fn plan_text(checkpoint: &Checkpoint) -> Result<String> {
    match checkpoint.plan_sha256 {
        Some(_) => input::read_text("the plan", &checkpoint.dir.join(PLAN)),
        None if !checkpoint.has_conversation() => {
            input::read_text("the task list", &checkpoint.dir.join(TODO))
        }
        None => Ok(last_reply(checkpoint)?.text),
    }
}

pub fn history(checkpoint: &Checkpoint) -> Result<PathBuf> {
    let path = checkpoint.dir.join(HISTORY);
    checkpoint
        .checkpoint_sha256
        .iter()
        .try_for_each(|digest| require_unchanged(&path, digest))
        .map(|()| path)
}

/// The model that wrote its last reply, with its thinking level where that is recorded.
pub fn planner(checkpoint: &Checkpoint) -> Result<Option<Selection>> {
    if !checkpoint.has_conversation() {
        return Ok(None);
    }
    Ok(selection_of(&checkpoint.agent, last_reply(checkpoint)?.author))
}

pub fn selection_of(agent: &str, author: Author) -> Option<Selection> {
    let selection = build!(Selection {
        agent: agent.to_owned(),
        provider: author.provider.filter(|provider| !provider.is_empty()),
        model: author.model,
        thinking: author.thinking.filter(|_| !author.thinking_is_inferred),
    });
    Some(selection).filter(|selection| !selection.model.is_empty())
}

pub fn last_reply(checkpoint: &Checkpoint) -> Result<Reply> {
    last_reply_in(agent::named(&checkpoint.agent)?, &history(checkpoint)?)?.ok_or_else(|| {
        Error::new(
            ErrorKind::CheckpointChanged,
            "the checkpoint has no reply",
            "Pin the turn again.",
        )
    })
}

pub fn last_reply_in(agent: &dyn Driver, session: &Path) -> Result<Option<Reply>> {
    let mut last = None;
    agent.read_saved(session, None, &mut |observation| {
        if let Observation::Reply(reply) = observation {
            last = Some(reply);
        }
    })?;
    Ok(last)
}
