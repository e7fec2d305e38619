//! What guests do. Each action is checked here, against the link as it is at that moment.

use super::{
    Rooms, event,
    room::Link,
    subject::{Shown, takes_messages},
};
use crate::{
    calls::{
        answer::answer,
        implement::implement,
        inbox::{announce, deposited},
        send::send_message,
        verdict::{accept, reject},
    },
    validate,
    views::runs::run_status,
};
use cwctl_protocol::{
    Error, ErrorKind, Result, Sha256, build,
    event::EventKind,
    handoff::{Implement, Location},
    message::SendMessage,
    question::Answer,
    review::{Accept, Reject},
    share::{Feedback, Tier},
    status::Status,
};
use jiff::Timestamp;
use serde::Deserialize;

const FEEDBACK_ITEMS: usize = 200;
const FEEDBACK_BYTES: usize = 4 << 10;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Action {
    Feedback {
        text: String,
    },
    FollowUp {
        run: String,
        text: String,
    },
    Answer(Answering),
    Allow(Answering),
    Deny(Answering),
    /// `tree` is that of the diff on the page.
    Accept {
        run: String,
        tree: Option<String>,
        text: Option<String>,
    },
    Reject {
        run: String,
        text: Option<String>,
    },
    AcceptPlan {
        branch: String,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Answering {
    run: String,
    /// The one on the page.
    question: u64,
    text: Option<String>,
}

impl Action {
    fn least_tier(&self) -> Tier {
        match self {
            Self::Feedback { .. } | Self::FollowUp { .. } => Tier::Full,
            // An answer may start another attempt, at the host's expense.
            Self::Answer(_) | Self::Allow(_) | Self::Deny(_) => Tier::Owner,
            Self::Accept { .. } | Self::Reject { .. } | Self::AcceptPlan { .. } => Tier::Owner,
        }
    }
}

fn forbidden(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::Forbidden, problem, "Ask the host.")
}

impl Rooms {
    /// Returns what to tell the guest.
    pub(super) async fn act(&self, digest: &Sha256, action: Action) -> Result<String> {
        let (room, link) = self.admit(digest)?;
        if room.ended.is_some() {
            return Err(forbidden("this room has ended"));
        } else if link.tier < action.least_tier() {
            return Err(forbidden(format!(
                "that takes a link of the tier {}, and this one is {}",
                action.least_tier(),
                link.tier
            )));
        }
        let (daemon, shown, submitter) =
            (&self.daemon, Shown::now(&self.daemon, &room.subject).await?, self.submitter(&room));
        let own = async |run: String| match shown.runs().iter().any(|id| id.as_str() == run) {
            true => run_status(&daemon.reader, run).await,
            false => Err(forbidden("that run is not this room's")),
        };
        let note = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        let judged = |status: Status| format!("Run {} is {}.", status.id, status.state);
        let (allow, deny) = (matches!(action, Action::Allow(_)), matches!(action, Action::Deny(_)));
        match action {
            Action::Answer(given) | Action::Allow(given) | Action::Deny(given) => {
                let Answering { run, question, text } = given;
                own(run.clone()).await?;
                let call = build!(Answer { run, text, allow, deny, question: Some(question) });
                Ok(format!("Run {} has the answer.", answer(daemon, call, submitter).await?.id))
            }
            Action::Feedback { text } | Action::FollowUp { text, .. } if text.trim().is_empty() => {
                Err(Error::invalid("the text is blank", "Write something first."))
            }
            Action::Feedback { text } => self.add_feedback(&room.subject, link, &text).await,
            Action::FollowUp { run, text } if takes_messages(&own(run.clone()).await?) => {
                Ok(format!(
                    "The message is {}.",
                    send_message(daemon, build!(SendMessage { run, text })).await?.state
                ))
            }
            Action::FollowUp { .. } => Err(Error::new(
                ErrorKind::WrongState,
                "that run takes no follow-ups",
                "Only a worker does, while it runs.",
            )),
            Action::Accept { run, tree, text } => {
                if own(run.clone()).await?.changes.is_some() && tree.is_none() {
                    return Err(Error::invalid(
                        "no `tree` was given",
                        "Wait for the diff to be shown.",
                    ));
                }
                accept(daemon, build!(Accept { run, tree, note: note(text) }), submitter)
                    .await
                    .map(judged)
            }
            Action::Reject { run, text } => {
                own(run.clone()).await?;
                reject(daemon, build!(Reject { run, note: note(text) }), submitter.env)
                    .await
                    .map(judged)
            }
            Action::AcceptPlan { branch } => {
                let (checkpoint, earlier) = match &shown {
                    Shown::Plan { id, is_taken: false, handoffs } => (id, handoffs),
                    Shown::Plan { .. } => {
                        return Err(Error::new(
                            ErrorKind::WrongState,
                            "a board or a fork has taken this plan up already",
                            "Ask the host.",
                        ));
                    }
                    _ => return Err(forbidden("this room is not a plan's")),
                };
                let submitter = deposited(&daemon.view(), &room.subject).ok_or_else(|| {
                    Error::new(
                        ErrorKind::WrongState,
                        "the host's environment was lost, as by a reboot",
                        format!("Ask the host to run `cwctl share {checkpoint}` again."),
                    )
                })?;
                // Two owners at once, or one who clicks twice, make one fork.
                let call = build!(Implement {
                    checkpoint: Some(checkpoint.to_string()),
                    location: Some(Location::Worktree),
                    branch: Some(branch),
                    owner: room.owner.clone(),
                    idempotency_key: Some(format!(
                        "room {checkpoint} {} {earlier}",
                        room.opened_at
                    )),
                    again: true,
                });
                let handoff = implement(daemon, call, submitter).await?;
                Ok(format!(
                    "The handoff {} is {}.{}",
                    handoff.id,
                    handoff.state,
                    handoff
                        .reason
                        .map(|reason| format!(" That is because {reason}."))
                        .unwrap_or_default()
                ))
            }
        }
    }

    async fn add_feedback(&self, subject: &str, link: Link, text: &str) -> Result<String> {
        let text = validate::text("text", text)?;
        let _turn = self.turn.lock().await;
        let mut room = self.open_room(subject)?;
        if text.len() > FEEDBACK_BYTES || room.feedback.len() >= FEEDBACK_ITEMS {
            let problem = format!(
                "a room takes {FEEDBACK_ITEMS} pieces of feedback, of {} KiB each",
                FEEDBACK_BYTES >> 10
            );
            return Err(Error::new(
                ErrorKind::Limit,
                problem,
                "Say less, or tell the host yourself.",
            ));
        }
        let told = event(
            EventKind::ShareFeedback,
            &room,
            Some(format!("a guest ({}, {}) says: {text}", link.tier, link.id)),
        );
        room.feedback.push(build!(Feedback {
            link: link.id,
            tier: link.tier,
            text,
            time: Timestamp::now()
        }));
        self.save(room).await?;
        announce(&self.daemon, told).await.map(|()| "The host has your feedback.".to_owned())
    }
}
