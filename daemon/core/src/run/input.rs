//! All that can happen to a run.

use super::{KeeperPause, MachineWait, Notice, Observed, Outcome, Receipt, WorktreeChange};
use crate::{environment::EnvironmentRef, queue::Limit};
use cwctl_protocol::{
    RunId,
    event::EventKind,
    evidence::Changes,
    message::Message,
    pause::Switch,
    question::Question,
    review::{Integration, Verdict},
    reviewer::Review,
    status::{Failure, Status, Warning},
    worktree::Worktree,
};

#[derive(Clone, Debug)]
pub enum Input {
    CheckpointPinned,
    CheckpointFailed(String),
    /// Nothing was ever started, and the daemon that knew the environment is gone.
    EnvironmentLost,
    EnvironmentSupplied(EnvironmentRef),
    /// Its provider has turned this other run away.
    TurnedAway(RunId, Failure),
    LeaseGranted,
    /// With the machine of its pool that has the slot.
    SlotGranted(Option<String>),
    SlotRefused(Limit),
    /// The budget of its group is spent.
    BudgetSpent(String),
    /// It is certain that nothing was started.
    LaunchFailed(String),
    MachineWaitChanged(Option<MachineWait>),
    /// It has not begun on its machine, and goes back to the queue for another.
    Displaced,
    StopRequested,
    Observed(Box<Observed>),
    /// The next of its keeper's changes to the worktree.
    WorktreeChanged(WorktreeChange, Box<Worktree>),
    Noticed(Notice),
    MessageSent(Box<Message>),
    MessageSettled(Receipt),
    Asked(Box<Question>),
    /// The worker no longer waits for the answer to this question.
    Withdrawn(u64),
    /// `answer` is the start of it. A live worker gets all of it as the `message` with this number.
    Answered {
        question: u64,
        answer: String,
        message: Option<u64>,
    },
    PauseChanged(Option<Box<KeeperPause>>),
    /// The user wants it to try its provider now.
    PauseCutShort,
    /// Its pause is due, and a slot is free.
    PauseReleased,
    StallChanged(Option<String>),
    Switched(Box<Switch>),
    TakeoverAsked,
    TakenOver(RunId),
    HandedBack,
    Ended(Box<Outcome>),
    /// The keeper may have started something, and is gone without an outcome.
    KeeperLost(String),
    /// The user has freed an unknown run's lease, and no process of it is known to live.
    LeaseReleased,
    /// The user has had the processes of an unknown run ended, and none is left.
    Recovered {
        ended: usize,
    },
    EndHookStarted,
    /// A later attempt or a chore has changed the worktree.
    WorktreeUpdated(Box<Worktree>),
    Judged(Box<Verdict>, Option<Box<Changes>>),
    Reviewed(Box<Review>),
    /// Its check was repeated by the run that has the status `repeat`. If a verdict is to follow, that
    /// changes only its `check`, so that its board does not act on it first.
    Rechecked {
        repeat: Box<Status>,
        is_for_verdict: bool,
    },
    Retried(RunId),
    Integrated(Box<Integration>),
    /// What the run discarded has been brought back, and this warning now says so.
    WorkRestored(Warning),
    /// The journal has lost this kind of event of the run, and so perhaps a verdict.
    EventLost(EventKind),
}
