//! What a room shows of its subject. That is chosen field by field, so nothing else gets out.

use crate::{
    daemon::Daemon,
    views::{
        checkpoints::find_checkpoint,
        handoffs::handoff_status,
        jobs::{JobQuery, uptake},
        plans::plan_status,
        runs::run_status,
    },
};
use cwctl_checkpoint::{MANIFEST, TODO, proposal::plan_text};
use cwctl_core::job::{BOARD_PREFIX, HANDOFF_PREFIX};
use cwctl_protocol::{
    CheckpointId, Error, ErrorKind, Result, RunId,
    checkpoint::CheckpointState,
    handoff::Handoff,
    message::MessageState,
    plan::Plan,
    status::{State, Status},
    workflow::Need,
};
use cwctl_system::{blocking, input};
use serde_json::{Value, json};
use std::{path::Path, sync::Arc};

pub enum Shown {
    Plan {
        id: CheckpointId,
        /// By a board or a handoff.
        is_taken: bool,
        /// How many it has had.
        handoffs: usize,
    },
    /// Its latest attempt.
    Run(Box<Status>),
    Board(Box<Plan>),
    Handoff(Box<Handoff>),
}

/// The id of what `reference` names. All attempts of a run share the first one's room.
pub async fn settle(daemon: &Arc<Daemon>, reference: String) -> Result<String> {
    let is_checkpoint =
        CheckpointId::parse(&reference).is_some() || Path::new(&reference).join(MANIFEST).exists();
    if is_checkpoint {
        let daemon = daemon.clone();
        let checkpoint = blocking(move || find_checkpoint(&daemon.view(), &reference)).await?;
        let problem = format!(
            "the checkpoint {} is {}, and has no plan to show",
            checkpoint.id, checkpoint.state
        );
        let refusal = Error::new(
            ErrorKind::NotACompletedTurn,
            problem,
            "Share it once its turn has completed.",
        );
        return (checkpoint.state == CheckpointState::Pinned)
            .then(|| checkpoint.id.to_string())
            .ok_or(refusal);
    }
    match reference.get(..2) {
        Some(BOARD_PREFIX | HANDOFF_PREFIX) => {
            Shown::now(daemon, &reference).await.map(|_| reference)
        }
        _ if Path::new(&reference).is_file() => Err(Error::invalid(
            format!("{reference} is a file"),
            "Pin a plan with `cwctl checkpoint --plan`, and share the checkpoint.",
        )),
        _ => {
            let mut status = run_status(&daemon.reader, reference).await?;
            while let Some(earlier) = &status.retry_of {
                match run_status(&daemon.reader, earlier.to_string()).await {
                    Ok(earlier) => status = earlier,
                    Err(_) => break,
                }
            }
            Ok(status.id.to_string())
        }
    }
}

impl Shown {
    pub async fn now(daemon: &Arc<Daemon>, subject: &str) -> Result<Self> {
        let name = Some(subject.to_owned());
        Ok(match (CheckpointId::parse(subject), subject.get(..2)) {
            (Some(id), _) => {
                let (daemon, plan) = (daemon.clone(), id.clone());
                let (is_taken, handoffs) = blocking(move || uptake(&daemon.view(), &plan)).await;
                Self::Plan { id, is_taken, handoffs }
            }
            (_, Some(BOARD_PREFIX)) => Self::Board(Box::new(
                plan_status(&daemon.reader, JobQuery::plan(name, None)).await?,
            )),
            (_, Some(HANDOFF_PREFIX)) => Self::Handoff(Box::new(
                handoff_status(&daemon.reader, JobQuery::handoff(name, None)).await?,
            )),
            _ => {
                let mut status = run_status(&daemon.reader, subject.to_owned()).await?;
                while let Some(next) = &status.retried_by {
                    status = run_status(&daemon.reader, next.to_string()).await?;
                }
                Self::Run(Box::new(status))
            }
        })
    }

    /// The only ones that its guests may see or touch.
    pub fn runs(&self) -> Vec<&RunId> {
        match self {
            Self::Plan { .. } => Vec::new(),
            Self::Run(status) => vec![&status.id],
            Self::Board(plan) => plan.tasks.iter().filter_map(|task| task.run.as_ref()).collect(),
            Self::Handoff(handoff) => handoff.run.iter().collect(),
        }
    }

    /// The run of a board's `task`, or else the subject's one.
    pub fn run_of(&self, task: Option<&str>) -> Option<RunId> {
        match self {
            Self::Board(plan) => {
                plan.tasks.iter().find(|listed| Some(&*listed.id) == task)?.run.clone()
            }
            _ => self.runs().pop().cloned(),
        }
    }

    pub fn checkpoint(&self) -> Option<CheckpointId> {
        match self {
            Self::Plan { id, .. } => Some(id.clone()),
            Self::Run(status) => status.checkpoint.clone(),
            Self::Board(plan) => Some(plan.checkpoint.clone()),
            Self::Handoff(handoff) => Some(handoff.checkpoint.clone()),
        }
    }

    pub async fn plan(&self, daemon: &Arc<Daemon>) -> Option<String> {
        let (daemon, id) = (daemon.clone(), self.checkpoint()?);
        // A handoff's own copy outlasts its checkpoint.
        let own = if let Self::Handoff(handoff) = self { handoff.plan.clone() } else { None };
        let is_board = matches!(self, Self::Board(_));
        let read = move || -> Result<String> {
            if let Some(own) = own {
                return input::read_text("the plan", &own);
            }
            let checkpoint = find_checkpoint(&daemon.view(), id.as_str())?;
            let mut text = plan_text(&checkpoint)?;
            if checkpoint.todo.is_some() && checkpoint.has_conversation() && !is_board {
                text +=
                    &format!("\n\n{}", input::read_text("the todo", &checkpoint.dir.join(TODO))?);
            }
            Ok(text)
        };
        blocking(read).await.ok()
    }

    pub fn outline(&self) -> Value {
        let needs = |needs: &[Need]| {
            Vec::from_iter(needs.iter().map(|need| {
                need.task
                    .as_ref()
                    .map_or(need.message.clone(), |task| format!("{task}: {}", need.message))
            }))
        };
        match self {
            Self::Plan { is_taken, .. } => {
                json!({"kind": "plan", "state": if *is_taken { "taken up" } else { "proposed" }})
            }
            Self::Run(it) => json!({"kind": "run", "state": it.state, "usage": it.usage}),
            Self::Handoff(it) => {
                json!({"kind": "handoff", "state": it.state, "usage": it.usage, "branch": it.branch, "needs": needs(&it.attention)})
            }
            Self::Board(it) => {
                let tasks = it.tasks.iter().map(|task| json!({"id": task.id, "title": task.title, "state": task.state, "after": task.after, "usage": task.usage}));
                json!({"kind": "board", "state": it.state, "usage": it.usage, "branch": it.branch, "needs": needs(&it.attention), "tasks": Vec::from_iter(tasks)})
            }
        }
    }
}

pub fn run(status: &Status) -> Value {
    let undelivered = status
        .messages
        .iter()
        .filter(|message| status.command.is_none() && message.state != MessageState::Delivered);
    json!({
        "id": status.id,
        "state": status.state,
        "claim": status.claim,
        "failure": status.failure.as_ref().map(|failure| &failure.message),
        "model": status.resolved.as_ref().or(status.requested.as_ref()).map(|selection| selection.qualified_model()),
        "usage": status.usage,
        "tool": status.progress.tool,
        "check": status.check,
        "tree": status.changes.as_ref().map(|change| &change.tree),
        "messages": Vec::from_iter(undelivered.map(|message| json!({"state": message.state, "preview": message.preview}))),
        "note": status.verdict.as_ref().map(|verdict| &verdict.note),
        "warnings": Vec::from_iter(status.warnings.iter().map(|warning| &warning.message)),
        "question": status.open_questions().next(),
        "pause": status.pause,
        "takesMessages": takes_messages(status),
        "takesVerdict": status.state.has_ended() && status.state != State::Unknown && status.integration.is_none(),
    })
}

/// A command's stdin is not for guests: it may be a shell's.
pub fn takes_messages(status: &Status) -> bool {
    status.steerable && status.command.is_none() && !status.state.has_ended()
}
