//! Takes a plan's guests along to the handoff or the board that has taken it up.

use super::{Rooms, event, room::Room};
use crate::{
    calls::inbox::{announce, deposit, deposited},
    views::{View, events::EventFeed, handoffs::list_handoffs},
};
use cwctl_core::job::{BOARD_PREFIX, HANDOFF_PREFIX};
use cwctl_protocol::{
    CheckpointId, Result,
    event::{EventKind, Subscribe},
};
use jiff::Timestamp;
use std::sync::Arc;

struct Successor {
    id: String,
    checkpoint: CheckpointId,
    created_at: Timestamp,
    /// How it carries the plan out.
    how: String,
}

/// Oldest first. Blocks.
fn successors(view: &View) -> Vec<Successor> {
    let handoffs = list_handoffs(view).handoffs.into_iter().filter(|handoff| handoff.run.is_some());
    let mut found = Vec::from_iter(handoffs.map(|handoff| {
        let place = handoff.branch.map(|branch| format!(", on the branch {branch}"));
        let how = format!("in a copy of its conversation{}", place.unwrap_or_default());
        Successor {
            id: handoff.id,
            checkpoint: handoff.checkpoint,
            created_at: handoff.created_at,
            how,
        }
    }));
    found.extend(view.all_jobs().iter().filter_map(|job| {
        let how = format!("by a board of tasks, on the branch {}", job.board()?.branch);
        Some(Successor {
            id: job.id.clone(),
            checkpoint: job.checkpoint.id.clone(),
            created_at: job.created_at,
            how,
        })
    }));
    found.sort_by_key(|successor| successor.created_at);
    found
}

impl Rooms {
    /// It only ever reads of jobs, so nothing here can hold one up.
    pub(super) async fn follow_handoffs(self: Arc<Self>) -> Result<()> {
        let mut events = EventFeed::subscribe(&self.daemon.reader, Subscribe::default()).await?;
        loop {
            // Apart, since closing the last room ends this task.
            let _ = tokio::spawn(self.clone().catch_up()).await;
            let is_of_job = |group: &String| {
                group.starts_with(HANDOFF_PREFIX) || group.starts_with(BOARD_PREFIX)
            };
            while !events
                .next()
                .await?
                .iter()
                .any(|event| event.group.as_ref().is_some_and(is_of_job))
            {}
        }
    }

    async fn catch_up(self: Arc<Self>) {
        if !self.state().open_rooms().any(|room| room.subject.starts_with("c-")) {
            return;
        }
        for handoff in &self.daemon.reader.blocking(successors).await {
            let _turn = self.turn.lock().await;
            let plan = self.open_room(handoff.checkpoint.as_str()).ok();
            let Some(mut plan) = plan.filter(|plan| plan.opened_at <= handoff.created_at) else {
                continue;
            };
            let Err(error) = self.move_on(plan.clone(), handoff).await else { continue };
            let problem = Some(format!(
                "The plan was handed off as {}, which could not be shared: {error}",
                handoff.id
            ));
            if plan.problem != problem {
                plan.problem.clone_from(&problem);
                let _ = announce(&self.daemon, event(EventKind::ShareFailed, &plan, problem)).await;
                self.state().rooms.insert(plan.subject.clone(), plan);
                self.changed.send_replace(());
            }
        }
    }

    /// The fork's room is there before the plan's closes, and has links of its own.
    async fn move_on(&self, plan: Room, handoff: &Successor) -> Result<()> {
        let mut fork =
            self.open_room(&handoff.id).or_else(|_| self.new_room(handoff.id.clone()))?;
        (fork.port, fork.owner, fork.env) = (plan.port, plan.owner.clone(), plan.env.clone());
        fork.feedback.splice(
            ..0,
            plan.feedback
                .iter()
                .filter(|other| fork.feedback.iter().all(|own| own.time != other.time))
                .cloned()
                .collect::<Vec<_>>(),
        );
        let mut onward = Vec::new();
        for link in &plan.links {
            let seats = Vec::from_iter(self.state().guests(link));
            if !seats.is_empty() {
                onward.push((fork.add_link(link.tier, link.holder)?, seats));
            }
        }
        self.save(fork.clone()).await?;
        deposit(
            &self.daemon,
            event(EventKind::ShareOpened, &fork, None),
            deposited(&self.daemon.view(), &plan.subject),
        )
        .await?;
        for (secret, seats) in onward {
            seats.iter().for_each(|seat| drop(seat.onward.set(secret.clone())));
        }
        let reason = format!("The plan was accepted, and is being carried out {}.", handoff.how);
        self.end(plan, reason).await.map(drop)
    }
}
