//! Makes a [`RunSpec`] of each kind of request. It checks all that can be checked and reads the user's
//! files, but changes nothing. All of it blocks, except where it is `async`.

mod added;
pub mod aside;
pub mod check;
pub mod command;
pub mod correction;
pub mod fork;
pub mod hold;
pub mod inherit;
mod options;
pub mod pool;
mod record;
pub mod remarks;
mod restack;
pub mod retry;
pub mod reviewer;
mod routing;
pub mod scheduled;
pub mod task;
pub mod turn;
pub mod workplace;

pub use options::{configure, idempotency, rejoin_worktree};
pub use record::new_run;

use crate::{daemon::Daemon, effects::housekeeping::await_archiving, views::View};
use cwctl_agents as agent;
use cwctl_core::environment::Submitter;
use cwctl_keeper::spec::{RunSpec, Work};
use cwctl_protocol::Result;
use cwctl_worktree::reserve::Reservation;
use std::sync::Arc;

/// A run as it will be carried out, but for its id.
pub struct RunDraft {
    pub spec: RunSpec,
    /// The worktree that is to be made for it.
    pub reservation: Option<Reservation>,
}

impl From<RunSpec> for RunDraft {
    fn from(spec: RunSpec) -> Self {
        Self { spec, reservation: None }
    }
}

/// Drafts a run, probes its agent's CLI, and checks the login that its worker would have.
pub async fn prepare(
    daemon: &Arc<Daemon>,
    submitter: Arc<Submitter>,
    draft_run: impl FnOnce(&View, &Submitter) -> Result<RunDraft> + Send + 'static,
) -> Result<RunDraft> {
    let mut draft = prepare_but_login(daemon, submitter.clone(), draft_run).await?;
    let Some(fork) = draft.spec.fork().filter(|_| draft.spec.may_stay()) else { return Ok(draft) };
    let inherited = inherit::ask_agent(&draft.spec, fork, &submitter.env).await?;
    let unknown = pool::unknown_fallback(fork, &submitter.env).await;
    draft.spec.warnings.extend(unknown);
    if let Work::Agent(fork) = &mut draft.spec.work {
        fork.inherited = inherited;
    }
    Ok(draft)
}

/// For a run whose environment is yet to be supplied.
pub async fn prepare_but_login(
    daemon: &Arc<Daemon>,
    submitter: Arc<Submitter>,
    draft_run: impl FnOnce(&View, &Submitter) -> Result<RunDraft> + Send + 'static,
) -> Result<RunDraft> {
    await_archiving(daemon).await;
    let asking = submitter.clone();
    let mut draft = daemon.reader.blocking(move |view| draft_run(view, &asking)).await?;
    let spec = &mut draft.spec;
    // Another machine probes its own agent.
    let may_stay = spec.may_stay();
    if let (Work::Agent(fork), true) = (&mut spec.work, may_stay) {
        let agent = agent::named(&fork.requested.agent)?;
        let cwd = spec.cwd.ancestors().find(|folder| folder.exists()).unwrap_or(&spec.cwd);
        fork.cli =
            daemon.probes.check(agent, fork.cli.program.clone(), &submitter.env, cwd).await?;
        fork.steerable |= agent.takes_messages(&fork.cli);
    }
    Ok(draft)
}
