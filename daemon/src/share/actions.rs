//! What guests do. Each action is checked here, against the link as it is at that moment.

use super::{
    Rooms, event,
    reading::trees_of_branch,
    room::{Holder, Link, Room},
    scrub::{Scrubber, without_commands},
    subject::{Shown, takes_messages},
};
use crate::{
    calls::{
        answer::answer,
        handoff_start::start_handoff,
        inbox::{announce, deposited},
        plan_finish::finish_plan,
        send::send_message,
        start::retry_run,
        verdict::{accept, reject},
    },
    validate,
};
use cwctl_core::environment::Submitter;
use cwctl_protocol::{
    Error, ErrorKind, Result, Sha256, build,
    event::EventKind,
    handoff::{Implement, Location},
    message::SendMessage,
    plan::{FinishPlan, TaskState},
    question::Answer,
    review::{Accept, Reject, Retry},
    share::{Feedback, Tier},
    status::{State, Status},
    text::excerpt,
};
use cwctl_system::blocking;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use std::sync::Arc;

const FEEDBACK_ITEMS: usize = 200;
const FEEDBACK_BYTES: usize = 4 << 10;
/// Of a note or a message, in the inbox.
const TOLD_CHARACTERS: usize = 500;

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
    Accept(Judging),
    Reject(Judging),
    /// Rejects the run too.
    Retry(Judging),
    /// `tree` is that of the board's branch, as the page has it.
    Finish {
        tree: String,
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Judging {
    run: String,
    /// That of the diff on the page.
    tree: Option<String>,
    /// The time of the verdict that the guest has seen, if the run has one.
    verdict: Option<Timestamp>,
    text: Option<String>,
}

impl Action {
    fn least_tier(&self) -> Tier {
        match self {
            Self::Feedback { .. } | Self::FollowUp { .. } => Tier::Full,
            // Even an answer may start another attempt, at the host's expense.
            _ => Tier::Owner,
        }
    }

    fn run(&self) -> Option<&str> {
        match self {
            Self::FollowUp { run, .. }
            | Self::Answer(Answering { run, .. })
            | Self::Allow(Answering { run, .. })
            | Self::Deny(Answering { run, .. })
            | Self::Accept(Judging { run, .. })
            | Self::Reject(Judging { run, .. })
            | Self::Retry(Judging { run, .. }) => Some(run),
            Self::Feedback { .. } | Self::Finish { .. } | Self::AcceptPlan { .. } => None,
        }
    }
}

fn forbidden(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::Forbidden, problem, "Ask the host.")
}

/// One action of one guest.
struct Acting<'a> {
    rooms: &'a Rooms,
    room: Room,
    link: Link,
    shown: Arc<Shown>,
    /// Of the run that the action names, if it names one.
    status: Status,
}

impl Rooms {
    /// Returns what to tell the guest, and the time of the verdict that the run then has.
    pub(super) async fn act(&self, digest: &Sha256, action: Action) -> Result<Value> {
        let (room, link) = self.admit_to_open_room(digest)?;
        if link.holder == Holder::FirstPage {
            return Err(forbidden("this link has to be opened in a browser first"));
        } else if link.tier < action.least_tier() {
            return Err(forbidden(format!(
                "that takes a link of the tier {}, and this one is {}",
                action.least_tier(),
                link.tier
            )));
        }
        let shown = Arc::new(Shown::now(&self.daemon, &room.subject).await?);
        let (name, of) = (action.run().map(str::to_owned), shown.clone());
        let run = self
            .daemon
            .reader
            .blocking(move |view| name.map(|name| of.own_run(view, &name)).transpose())
            .await?;
        let status = run.as_ref().map(|run| run.status.clone());
        let mut scrubber = Scrubber::default();
        scrubber.update(&self.daemon, &room, &shown, status.as_ref());
        let acting = Acting { rooms: self, room, link, shown, status: status.unwrap_or_default() };
        let done = acting.act(action).await.map_err(|error| scrubber.error(error))?;
        let now = run.and_then(|run| self.daemon.view().run(run.id()).ok());
        let verdict = now.and_then(|run| Some(run.status.verdict.as_ref()?.time));
        Ok(json!({"done": scrubber.text(&done), "verdict": verdict}))
    }

    async fn add_feedback(&self, subject: &str, link: &Link, text: &str) -> Result<String> {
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
        let told =
            event(EventKind::ShareFeedback, &room, Some(format!("{} says: {text}", who(link))));
        room.feedback.push(build!(Feedback {
            link: link.id.clone(),
            tier: link.tier,
            text,
            time: Timestamp::now()
        }));
        self.save(room).await?;
        announce(&self.daemon, told).await.map(|()| "The host has your feedback.".to_owned())
    }
}

fn who(link: &Link) -> String {
    match link.holder {
        Holder::Guest => format!("a guest ({}, {})", link.tier, link.id),
        Holder::Host | Holder::FirstPage => "the user, in their browser,".to_owned(),
    }
}

impl Acting<'_> {
    async fn act(&self, action: Action) -> Result<String> {
        let (daemon, submitter) = (&self.rooms.daemon, self.rooms.submitter(&self.room));
        let (allow, deny) = (matches!(action, Action::Allow(_)), matches!(action, Action::Deny(_)));
        match action {
            Action::Answer(given) | Action::Allow(given) | Action::Deny(given) => {
                let Answering { run, question, text } = given;
                let call = build!(Answer {
                    run,
                    text: text.clone(),
                    allow,
                    deny,
                    question: Some(question)
                });
                let answered = answer(daemon, call, submitter).await?;
                let verb = if allow {
                    "allowed the request of"
                } else if deny {
                    "denied the request of"
                } else {
                    "answered"
                };
                self.tell_of_run(verb, text.as_deref()).await?;
                Ok(format!("Run {} has the answer.", answered.id))
            }
            Action::Feedback { text } | Action::FollowUp { text, .. } if text.trim().is_empty() => {
                Err(Error::invalid("the text is blank", "Write something first."))
            }
            Action::Feedback { text } => {
                self.rooms.add_feedback(&self.room.subject, &self.link, &text).await
            }
            Action::FollowUp { run, text } if takes_messages(&self.status) => {
                let sent =
                    send_message(daemon, build!(SendMessage { run, text: text.clone() })).await?;
                self.tell_of_run("sent a follow-up to", Some(&text)).await?;
                Ok(format!("The message is {}.", sent.state))
            }
            Action::FollowUp { .. } => Err(Error::new(
                ErrorKind::WrongState,
                "that run takes no follow-ups",
                "Only a worker does, while it runs.",
            )),
            Action::Accept(given) => self.accept(given, submitter).await,
            Action::Reject(given) => self.reject(given, submitter).await,
            Action::Retry(given) => {
                let (run, submitter) = (given.run.clone(), self.hosts_environment()?);
                let onto = self.branch_in_conflict();
                self.reject(given, submitter.clone()).await?;
                let retried =
                    retry_run(daemon, build!(Retry { run, onto, queue: true }), submitter).await;
                let next =
                    retried.map_err(|error| error.at("it is rejected, but was not retried"))?;
                self.tell_of_run("retried", Some(&format!("it goes on as run {}", next.id)))
                    .await?;
                Ok(format!(
                    "Run {} is rejected, and run {} goes on from it.",
                    self.status.id, next.id
                ))
            }
            Action::Finish { tree } => self.finish(&tree).await,
            Action::AcceptPlan { branch } => self.accept_plan(branch).await,
        }
    }

    /// The board's branch, if the run's work does not fit on it.
    fn branch_in_conflict(&self) -> Option<String> {
        let Shown::Board(plan, _) = &*self.shown else { return None };
        let task = plan.tasks.iter().find(|task| task.run.as_ref() == Some(&self.status.id))?;
        (task.state == TaskState::Conflict).then(|| plan.branch.clone())
    }

    /// The note, once it is sure that the guest overwrites no verdict unawares.
    fn note_of(&self, given: &Judging) -> Result<Option<String>> {
        match &self.status.verdict {
            Some(verdict) if Some(verdict.time) != given.verdict => Err(Error::new(
                ErrorKind::WrongState,
                format!("someone has {} this run meanwhile", verdict.decision),
                "Read their verdict first.",
            )),
            _ => Ok(given.text.clone().filter(|text| !text.trim().is_empty())),
        }
    }

    async fn accept(&self, given: Judging, submitter: Submitter) -> Result<String> {
        let (daemon, note) = (&self.rooms.daemon, self.note_of(&given)?);
        if self.status.changes.is_some() && given.tree.is_none() {
            return Err(Error::invalid("no `tree` was given", "Wait for the diff to be shown."));
        }
        let tree = given
            .tree
            .map(|tree| self.room.unseal(&tree).map(|tree| tree.to_string()))
            .transpose()?;
        let outcome =
            accept(daemon, build!(Accept { run: given.run, tree, note: note.clone() }), submitter)
                .await;
        // The verdict stands even if the board cannot integrate the work.
        let now = daemon.view().run(&self.status.id)?;
        if now.status.state == State::Accepted && now.status.verdict != self.status.verdict {
            self.tell_of_run("accepted", note.as_deref()).await?;
            if let Err(error) = &outcome {
                return Ok(format!(
                    "It is accepted, but has not landed: {}.",
                    without_commands(&error.message)
                ));
            }
        }
        outcome.map(|status| format!("Run {} is {}.", status.id, status.state))
    }

    async fn reject(&self, given: Judging, submitter: Submitter) -> Result<String> {
        let note = self.note_of(&given)?;
        if self.status.state != State::Rejected || note.is_some() {
            let call = build!(Reject { run: given.run, note: note.clone() });
            reject(&self.rooms.daemon, call, submitter.env).await?;
            self.tell_of_run("rejected", note.as_deref()).await?;
        }
        Ok(format!("Run {} is rejected.", self.status.id))
    }

    async fn finish(&self, tree: &str) -> Result<String> {
        let (plan, seen) = (self.shown.board()?.id.clone(), self.room.unseal(tree)?);
        let (shown, submitter) = (self.shown.clone(), self.hosts_environment()?);
        let env = submitter.env.clone();
        if blocking(move || trees_of_branch(&shown, &env)).await?[1] != seen {
            return Err(Error::new(
                ErrorKind::TreeChanged,
                "the board's branch has changed",
                "Read it again.",
            ));
        }
        let finished =
            finish_plan(&self.rooms.daemon, build!(FinishPlan { plan: Some(plan) }), submitter)
                .await;
        let branch = match finished {
            Ok(finished) => finished.landed.map(|landed| landed.branch).unwrap_or_default(),
            Err(error) => {
                return self
                    .tell(format!("tried to finish the board: {error}"))
                    .await
                    .and(Err(error));
            }
        };
        self.tell(format!("finished the board, into {branch}")).await?;
        Ok(format!("The board's work is on {branch}."))
    }

    async fn accept_plan(&self, branch: String) -> Result<String> {
        let (checkpoint, earlier) = match &*self.shown {
            Shown::Plan { id, is_taken: false, handoffs } => (id, handoffs),
            Shown::Plan { .. } => {
                let problem = "a board or a handoff has taken this plan up already";
                return Err(Error::new(ErrorKind::WrongState, problem, "Ask the host."));
            }
            _ => return Err(forbidden("this room is not a plan's")),
        };
        // Two owners at once, or one who clicks twice, make one fork.
        let call = build!(Implement {
            checkpoint: Some(checkpoint.to_string()),
            location: Some(Location::Worktree),
            branch: Some(branch),
            owner: self.room.owner.clone(),
            idempotency_key: Some(format!("room {checkpoint} {} {earlier}", self.room.opened_at)),
            again: true,
        });
        let handoff = start_handoff(&self.rooms.daemon, call, self.hosts_environment()?).await?;
        self.tell(format!("accepted the plan, as the handoff {}", handoff.id)).await?;
        let reason = handoff.reason.map(|reason| format!(" That is because {reason}."));
        Ok(format!(
            "The handoff {} is {}.{}",
            handoff.id,
            handoff.state,
            reason.unwrap_or_default()
        ))
    }

    /// All of it, which a worker and a check need.
    fn hosts_environment(&self) -> Result<Submitter> {
        deposited(&self.rooms.daemon.view(), &self.room.subject).ok_or_else(|| {
            let problem = "the host's environment was lost, as by a reboot";
            Error::new(ErrorKind::WrongState, problem, "Ask the host to share this again.")
        })
    }

    async fn tell_of_run(&self, verb: &str, text: Option<&str>) -> Result<()> {
        let words = text
            .filter(|text| !text.trim().is_empty())
            .map(|text| format!(": {}", excerpt(text, TOLD_CHARACTERS)));
        let Status { id, task_id, .. } = &self.status;
        self.tell(format!("{verb} run {id} ({task_id}){}", words.unwrap_or_default())).await
    }

    /// Puts what the guest has done in the host's inbox.
    async fn tell(&self, deed: String) -> Result<()> {
        let text = format!("{} {deed}", who(&self.link));
        announce(&self.rooms.daemon, event(EventKind::ShareFeedback, &self.room, Some(text))).await
    }
}
