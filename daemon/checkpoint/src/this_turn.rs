//! A checkpoint of the turn that its caller is still in.

use super::create::{Draft, PlanText};
use cwctl_agents::{self as agent, TurnCursor, TurnProgress};
use cwctl_protocol::{Error, ErrorKind, Result, checkpoint::Checkpoint, status::Process};
use cwctl_system::{blocking, process, root::Root};
use notify::{EventKindMask, RecursiveMode, Watcher};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};

/// How long a turn may take by default.
pub const TURN_SECONDS: f64 = 3600.0;
/// How long after a failed reply the agent has to show that it is retrying.
const RETRY_NOTICE: Duration = Duration::from_secs(3);
/// How often a last line that is being written is read again before it counts as torn.
const TORN_LINE_TRIES: u32 = 5;

pub struct Pending {
    pub checkpoint: Checkpoint,
    pub turn: TurnWatch,
}

/// How the turn of a pending checkpoint is followed, and then pinned.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnWatch {
    cursor: TurnCursor,
    /// The agent whose turn it is, where it could be told.
    agent_process: Option<Process>,
    timeout_seconds: f64,
    #[serde(default)]
    plan_text: PlanText,
}

impl Pending {
    pub fn open(mut draft: Draft, caller: Option<i32>, timeout: Duration) -> Result<Self> {
        let agent = agent::history_of(&draft.checkpoint.agent)?;
        let turn = agent.open_turn(&draft.checkpoint.source)?;
        draft.adopt(turn.header)?;
        let checkpoint = draft.checkpoint;
        let agent_process = caller.and_then(|pid| {
            let env = agent::with_current_identity(process::environment(pid)?, pid);
            agent
                .calling_session(&env)?
                .canonicalize()
                .ok()
                .filter(|path| *path == checkpoint.source)?;
            process::lineage(pid).find(|ancestor| agent.is_calling_process(ancestor, &env))
        });
        let turn = TurnWatch {
            agent_process: agent_process.map(|entry| entry.identity()),
            plan_text: draft.plan_text,
            cursor: turn.cursor,
            timeout_seconds: timeout.as_secs_f64(),
        };
        Ok(Self { checkpoint, turn })
    }

    /// Pins the turn once it completes. The error says why it never will.
    pub async fn resolve(self, root: Root) -> Result<Checkpoint, String> {
        // A daemon may have died between making the folder and recording it.
        let dir = self.checkpoint.dir.clone();
        let made = blocking(move || super::load(&dir)).await;
        if let Some(checkpoint) = made.ok().filter(|made| made.id == self.checkpoint.id) {
            return Ok(checkpoint);
        }
        let entry = self.completed_entry().await.map_err(|error| error.message)?;
        let mut tries = 0;
        loop {
            let draft = Draft { plan_text: self.turn.plan_text, ..self.checkpoint.clone().into() };
            let (root, entry) = (root.clone(), entry.clone());
            match blocking(move || draft.pin(&root, &entry)).await {
                Err(error)
                    if error.kind == ErrorKind::SessionIncomplete && tries < TORN_LINE_TRIES =>
                {
                    tries += 1;
                    sleep(Duration::from_millis(200) * tries).await;
                }
                pinned => return pinned.map_err(|error| error.message),
            }
        }
    }

    async fn completed_entry(&self) -> Result<String> {
        let never = |cause: &str| Error::invalid(format!("the turn never completed: {cause}"), "");
        let agent = agent::history_of(&self.checkpoint.agent)?;
        let changed = Arc::new(Notify::new());
        let _watcher = self.watch(changed.clone()).map_err(|cause| {
            never(&format!("cannot watch {}: {cause}", self.checkpoint.source.display()))
        })?;
        let deadline = Instant::now() + Duration::from_secs_f64(self.turn.timeout_seconds);
        let mut cursor = self.turn.cursor.clone();
        // Once set, the session is read one last time, in case the turn completed just before.
        let mut last_chance: Option<String> = None;
        loop {
            let source = self.checkpoint.source.clone();
            let progress;
            (progress, cursor) =
                blocking(move || (agent.follow_turn(&source, &mut cursor), cursor)).await;
            let setback = match progress.map_err(|error| never(&error.message))? {
                TurnProgress::Completed { entry } => return Ok(entry),
                TurnProgress::Abandoned(cause) => return Err(never(&cause)),
                TurnProgress::Faltered(cause) => Some(cause),
                TurnProgress::UnderWay => None,
            };
            if let Some(cause) = last_chance {
                return Err(never(&setback.unwrap_or(cause)));
            }
            tokio::select! {
                biased;
                () = sleep_until(deadline) => {
                    last_chance = Some(format!("it took over {} seconds", self.turn.timeout_seconds));
                }
                () = changed.notified() => {}
                () = self.agent_exited() => last_chance = Some("the agent exited".to_owned()),
                () = sleep(RETRY_NOTICE), if setback.is_some() => last_chance = setback,
            }
        }
    }

    fn watch(&self, changed: Arc<Notify>) -> notify::Result<impl Watcher + use<>> {
        // Reading the session is an event too, and must not cause another reading.
        let writes = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let mut watcher = notify::RecommendedWatcher::new(move |_| changed.notify_one(), writes)?;
        watcher.watch(&self.checkpoint.source, RecursiveMode::NonRecursive)?;
        Ok(watcher)
    }

    async fn agent_exited(&self) {
        match &self.turn.agent_process {
            Some(agent) if process::exited(agent).await.is_ok() => {}
            _ => std::future::pending().await,
        }
    }
}
