//! Takes a plan's guests along to the fork that it was handed to.

use super::{Rooms, event, room::Room};
use crate::{
    calls::inbox::{announce, deposit, deposited},
    views::{events::EventFeed, handoffs::list_handoffs},
};
use cwctl_core::job::HANDOFF_PREFIX;
use cwctl_protocol::{
    Result,
    event::{EventKind, Subscribe},
    handoff::Handoff,
};
use std::sync::Arc;

impl Rooms {
    /// It only ever reads of handoffs, so nothing here can hold one up.
    pub(super) async fn follow_handoffs(self: Arc<Self>) -> Result<()> {
        let mut events = EventFeed::subscribe(&self.daemon.reader, Subscribe::default()).await?;
        loop {
            // Apart, since closing the last room ends this task.
            let _ = tokio::spawn(self.clone().catch_up()).await;
            let is_of_handoff = |group: &String| group.starts_with(HANDOFF_PREFIX);
            while !events
                .next()
                .await?
                .iter()
                .any(|event| event.group.as_ref().is_some_and(is_of_handoff))
            {}
        }
    }

    async fn catch_up(self: Arc<Self>) {
        if !self.state().open_rooms().any(|room| room.subject.starts_with("c-")) {
            return;
        }
        for handoff in self
            .daemon
            .reader
            .blocking(list_handoffs)
            .await
            .handoffs
            .iter()
            .rev()
            .filter(|handoff| handoff.run.is_some())
        {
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
    async fn move_on(&self, plan: Room, handoff: &Handoff) -> Result<()> {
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
                onward.push((fork.add_link(link.tier)?, seats));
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
        let place = handoff
            .branch
            .as_ref()
            .map(|branch| format!(", on the branch {branch}"))
            .unwrap_or_default();
        self.end(plan, format!("The plan was accepted, and is being carried out in a fork of its conversation{place}.")).await.map(drop)
    }
}
