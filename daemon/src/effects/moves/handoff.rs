//! The moves that prepare a handoff.

use super::Mover;
use crate::{jobs::steps::take_step, specs::turn::HandoffRuns};
use cwctl_agents::{self as agent, cli};
use cwctl_core::job::MoveResult;
use cwctl_protocol::{Result, handoff::Step, session::Model, status::Selection};

pub(super) async fn prepare(mover: &Mover, step: Step) -> Result<MoveResult> {
    if let Some(job) = mover
        .blocking(move |view, job, submitter| take_step(view, job.clone(), step, submitter))
        .await?
    {
        return Ok(MoveResult::Prepared(Box::new(job)));
    }
    let mut usual = summariser(mover).await?;
    usual.thinking = None;
    mover
        .start(move |view, job, submitter| HandoffRuns { view, job, submitter }.summary(&usual))
        .await
}

/// The planner's model if it can be had, and else the worker's.
async fn summariser(mover: &Mover) -> Result<Selection> {
    let handoff = mover.job.the_handoff();
    let mut worker = handoff.requested.clone().unwrap_or_default();
    let agent = agent::named(&worker.agent)?;
    // Only the agent that had the conversation can read it.
    if !agent.names().contains(&handoff.agent.as_str()) {
        return Ok(handoff.planner.clone().unwrap_or_default());
    }
    let is_other = |planner: &&Selection| {
        handoff.summary_model.is_none() && planner.qualified_model() != worker.qualified_model()
    };
    let Some(planner) = handoff.planner.as_ref().filter(is_other) else { return Ok(worker) };
    let (env, cwd) = (&mover.submitter().env, &mover.job.cwd);
    let found = mover
        .daemon
        .probes
        .check(agent, agent.find_cli(env, Some(&worker.agent))?, env, cwd)
        .await?;
    let is_planners = |model: &Model| {
        planner.provider.as_ref().is_none_or(|provider| *provider == model.provider)
            && model.model == planner.model
    };
    if cli::catalog(agent, found, env, cwd).await?.models.iter().any(is_planners) {
        worker.provider.clone_from(&planner.provider);
        worker.model.clone_from(&planner.model);
    }
    Ok(worker)
}
