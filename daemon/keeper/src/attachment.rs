//! Keeps what is said while the user has a run's conversation open, for the run's later attempts.

use super::Keeper;
use crate::{
    folder::{RunDir, StateDir},
    spec::{Remark, RunSpec},
};
use cwctl_agents::{self as agent, AgentStoreFiles, Driver, Observation, ReplyEnd};
use cwctl_protocol::{Error, ErrorKind, Result, RunId, text::excerpt};
use cwctl_system::{
    files::{self, Durability},
    root::Root,
};
use jiff::Timestamp;
use std::path::PathBuf;

/// Of each of the agent's replies. The user's own words are kept whole.
const REPLY_CHARACTERS: usize = 2000;

pub struct Attachment {
    folder: StateDir,
    /// An error if the conversation could not be read before the user joined it.
    start: Result<Start>,
}

struct Start {
    agent: &'static dyn Driver,
    session: PathBuf,
    /// The last entry from before.
    last_entry: Option<String>,
}

impl Attachment {
    /// None for a hold that opens no conversation.
    pub fn begin(keeper: &Keeper) -> Option<Self> {
        let folder =
            StateDir::of(&Root::at(keeper.marker.root.clone()), keeper.spec.attached_to.as_ref()?);
        let read = || {
            let spec: RunSpec = files::read_json(&folder.request())?;
            let agent = agent::named(spec.fork().map_or("", |fork| &fork.requested.agent))?;
            let session = agent::find::saved(&RunDir(&spec.run_dir).sessions(), &spec.session_id());
            let session = session
                .ok_or_else(|| Error::new(ErrorKind::NotFound, "its saved session is gone", ""))?;
            Ok(Start { last_entry: agent.last_entry(&session)?, agent, session })
        };
        Some(Self { start: read(), folder })
    }

    pub fn save(self, hold: &RunId) -> Result<()> {
        AgentStoreFiles::fetch(&self.folder.agent_store_files())?;
        let (Start { agent, session, last_entry }, mut lines) = (self.start?, Vec::new());
        agent.read_saved(&session, last_entry.as_deref(), &mut |observation| {
            lines.extend(match observation {
                Observation::Prompted(text) => Some(format!("The user: {text}")),
                Observation::Reply(reply) if reply.end == ReplyEnd::Complete => {
                    Some(format!("The worker: {}", excerpt(&reply.text, REPLY_CHARACTERS)))
                }
                _ => None,
            });
        })?;
        // Codex tells of its last message twice.
        lines.dedup();
        if lines.is_empty() {
            return Ok(());
        }
        let heading = "What was said when the user joined the conversation".to_owned();
        let remark = Remark { time: Timestamp::now(), heading, text: lines.join("\n") };
        files::create_dirs(&self.folder.exchanges())?;
        files::replace_json(&self.folder.exchange(hold), &remark, Durability::Synced)
    }
}
