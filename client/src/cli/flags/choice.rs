use super::{Spending, overlay};
use crate::cli::files::Base;
use cwctl_protocol::{Result, run::Start};
use std::path::PathBuf;

// Who does the work, and what it may spend.
#[derive(clap::Args, Default, PartialEq)]
pub struct Choice {
    /// The model, as `cwctl catalog` lists it
    #[arg(long, value_name = "PROVIDER/ID")]
    model: Option<String>,
    /// The thinking level to hold the worker to [default: the agent's choice, recorded]
    #[arg(long, value_name = "LEVEL")]
    thinking: Option<String>,
    #[command(flatten)]
    limits: AtLimits,
    /// Try to steer the worker even if its CLI does not say that it takes messages
    #[arg(long)]
    steerable: bool,
    #[command(flatten)]
    spending: Spending,
    /// A JSON file of approved candidates, in place of --model
    #[arg(long, value_name = "FILE")]
    pool: Option<PathBuf>,
    /// The id of a candidate in the pool
    #[arg(long, value_name = "ID")]
    candidate: Option<String>,
    /// The provider, if --model is the id alone
    #[arg(long)]
    provider: Option<String>,
    /// The agent that does the work: pi, sai, claude or codex [default: the checkpoint's]
    #[arg(long)]
    agent: Option<String>,
}

// What a worker does when its provider turns it away.
#[derive(clap::Args, Default, PartialEq)]
pub struct AtLimits {
    /// A model of the same agent that may take over while the provider turns this one away
    #[arg(long, value_name = "MODEL")]
    pub fallback: Option<String>,
    /// At a usage limit, wait for the reset and go on; that spends the next window's quota
    #[arg(long)]
    pub resume_at_reset: bool,
}

impl Choice {
    pub fn over(self, mut call: Start, base: &Base) -> Result<Start> {
        if self.model.as_ref().is_some_and(|model| model.contains('/')) {
            call.provider = None;
        }
        base.overlay_path(&mut call.pool, self.pool);
        for (field, flag) in [
            (&mut call.candidate, self.candidate),
            (&mut call.agent, self.agent),
            (&mut call.provider, self.provider),
            (&mut call.model, self.model),
            (&mut call.thinking, self.thinking),
            (&mut call.fallback, self.limits.fallback),
        ] {
            overlay(field, flag);
        }
        call.resume_at_reset |= self.limits.resume_at_reset;
        call.steerable |= self.steerable;
        call.budget = self.spending.over(call.budget)?;
        Ok(call)
    }
}
