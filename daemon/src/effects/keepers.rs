//! Follows the keeper of each run, and brings what it reports to the engine.

use super::executor::Channel;
use crate::{daemon::Daemon, machines::near::clear_after};
use cwctl_core::{
    Command, Order,
    environment::EnvironmentRef,
    run::{MachineWait, Observed, Report, Run, RunCommand},
};
use cwctl_protocol::RunId;
use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};
use tokio::sync::watch;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

/// The keepers that are being followed.
#[derive(Default)]
pub struct Keepers {
    channels: Mutex<HashMap<RunId, Channel>>,
    /// Those of an earlier daemon that have not been heard yet.
    unheard: TaskTracker,
}

/// Waits for one run's logs to grow.
pub struct OutputWatch {
    grown: watch::Receiver<()>,
    wanted: watch::Sender<()>,
}

impl OutputWatch {
    /// None once the keeper is no longer followed.
    pub async fn grown(mut self) -> Option<()> {
        self.wanted.send_replace(());
        self.grown.changed().await.ok()
    }
}

impl Keepers {
    fn channels(&self) -> MutexGuard<'_, HashMap<RunId, Channel>> {
        self.channels.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn order(&self, run: &RunId, order: Order) {
        let channels = self.channels();
        let Some(channel) = channels.get(run) else { return };
        channel.orders.send_if_modified(|orders| {
            let before = *orders;
            match order {
                Order::Stop => channel.stop.cancel(),
                Order::ReadMessages(stored) => orders.messages = stored,
                Order::Allow(allowance) => orders.allowance = allowance,
                Order::EndPause(number) => orders.released_pause = number,
                Order::Yield(takeover) => orders.takeover = takeover,
            }
            *orders != before
        });
    }

    /// None if the run has no keeper now.
    pub fn watch_output(&self, run: &RunId) -> Option<OutputWatch> {
        let channels = self.channels();
        let channel = channels.get(run)?;
        Some(OutputWatch {
            grown: channel.output.subscribe(),
            wanted: channel.output_wanted.clone(),
        })
    }

    /// Returns once all that happened while no daemon ran is on record.
    pub async fn all_heard(&self) {
        self.unheard.close();
        self.unheard.wait().await;
    }

    fn open_channel(&self, run: &Run) -> Channel {
        let channel = self.channels().entry(run.id().clone()).or_default().clone();
        self.order(run.id(), Order::ReadMessages(run.posted_messages()));
        self.order(run.id(), Order::EndPause(run.released_pause));
        self.order(run.id(), Order::Yield(run.takeover_seq()));
        channel.awaits.send_replace(run.awaits_machine.clone());
        if run.stop_requested {
            channel.stop.cancel();
        }
        channel
    }
}

pub(super) fn launch(daemon: &Arc<Daemon>, run: Arc<Run>) {
    let (daemon, channel) = (daemon.clone(), daemon.keepers.open_channel(&run));
    tokio::spawn(async move {
        let news = News::of(&channel);
        let stream = async {
            match run.environment.as_ref().and_then(EnvironmentRef::content) {
                Some(submitter) => daemon.executor.launch(&run, submitter.clone(), &channel).await,
                None => Report::NeverLaunched,
            }
        };
        follow(&daemon, run.id(), stream, news, None).await;
    });
}

pub(super) fn reattach(daemon: &Arc<Daemon>, run: Arc<Run>) {
    let (daemon, channel) = (daemon.clone(), daemon.keepers.open_channel(&run));
    let unheard = daemon.keepers.unheard.token();
    tokio::spawn(async move {
        let news = News::of(&channel);
        follow(&daemon, run.id(), daemon.executor.reattach(&run, &channel), news, Some(unheard))
            .await;
    });
}

/// What an executor tells of a run before its last report.
struct News {
    observations: watch::Receiver<Option<Box<Observed>>>,
    waits: watch::Receiver<Option<MachineWait>>,
}

impl News {
    fn of(channel: &Channel) -> Self {
        Self { observations: channel.observed.subscribe(), waits: channel.awaits.subscribe() }
    }
}

/// `stream` gives the last report. `unheard` is dropped once the first one is committed.
async fn follow(
    daemon: &Arc<Daemon>,
    id: &RunId,
    stream: impl Future<Output = Report>,
    News { mut observations, mut waits }: News,
    mut unheard: Option<TaskTrackerToken>,
) {
    let tell = |report| daemon.engine.insist(Command::Run(RunCommand::Report(id.clone(), report)));
    let relay = async {
        loop {
            let latest = tokio::select! {
                biased;
                Ok(()) = waits.changed() => Some(Report::Awaits(waits.borrow_and_update().clone())),
                Ok(()) = observations.changed() => observations.borrow_and_update().clone().map(Report::Observed),
                else => return std::future::pending().await,
            };
            if let Some(report) = latest {
                tell(report).await;
                unheard = None;
            }
        }
    };
    let last = tokio::select! {
        biased;
        last = stream => last,
        never = relay => never,
    };
    if waits.has_changed().is_ok_and(|has_changed| has_changed) && matches!(last, Report::Ended(_))
    {
        tell(Report::Awaits(None)).await;
    }
    // What a keeper said last before it was lost may be all that is known of its worker.
    let said_last = match &last {
        Report::Ended(outcome) if outcome.observed.worktree_changes.is_empty() => None,
        Report::Ended(outcome) => Some(Box::new(outcome.observed.clone())),
        _ => observations.borrow().clone(),
    };
    if let Some(observed) = said_last {
        tell(Report::Observed(observed)).await;
    }
    daemon.hooks.await_worktree_hooks(id).await;
    tell(last).await;
    clear_after(daemon, id);

    // The core may have launched the run anew, with this same channel.
    let mut channels = daemon.keepers.channels();
    if daemon.view().runs.get(&id.number()).is_none_or(|run| run.has_ended() || run.is_held()) {
        channels.remove(id);
    }
    drop(unheard);
}
