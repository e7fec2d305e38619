//! What the verbs of boards and of handoffs take alike.

use super::{Bounds, Choice, options::identify, prompt, seconds};
use crate::cli::completions::boards_and_handoffs;
use crate::cli::{files::Base, output::Output};
use cwctl_protocol::{
    Error, Result,
    run::{Start, Wait},
    workflow::{Reviewing, RunOptions},
};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(next_help_heading = "For the workers")]
pub struct Runs {
    /// Text to add to the assignment
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// A file with text to add to the assignment; - reads stdin
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    bounds: Bounds,
    /// A model that reviews each piece of work, and sends it back to its writer if need be
    #[arg(long, value_name = "MODEL")]
    review: Option<String>,
    /// That model's agent, which may be another vendor's [default: the workers']
    #[arg(long, value_name = "AGENT")]
    review_agent: Option<String>,
    /// How many reviews one task may have before it waits for you [default: 3]
    #[arg(long, value_name = "N")]
    review_rounds: Option<u32>,
    /// The model that writes the last round
    #[arg(long, value_name = "MODEL")]
    escalate: Option<String>,
    /// A repeated call with this key returns the first one's result
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

impl Runs {
    pub fn add_to<C: RunOptions>(
        self,
        whole: C,
        checkpoint: Option<&str>,
        out: Output,
    ) -> Result<C> {
        let reviewing = Reviewing {
            model: self.review,
            agent: self.review_agent,
            rounds: self.review_rounds,
            escalate: self.escalate,
        };
        let (here, mut call) = (Base::here(), Start::default());
        let (text, file) = prompt(out, self.prompt, self.prompt_file)?;
        (call.checkpoint, call.prompt) = (checkpoint.map(|it| here.checkpoint(it)), text);
        here.overlay_path(&mut call.prompt_file, file);
        let options =
            identify(self.bounds.over(self.choice.over(call, &here)?, &here), self.idempotency_key);
        Ok(whole.with_options(options).with_reviewing(reviewing))
    }
}

#[derive(clap::Args, Default)]
pub struct Subject {
    /// The board or the handoff: its id, one of its runs or its checkpoint [default: the one of this folder]
    #[arg(value_name = "ID", add = boards_and_handoffs())]
    pub name: Option<String>,
}

impl Subject {
    /// The name, and the caller's folder.
    pub fn parts(&self) -> (Option<String>, Option<PathBuf>) {
        (self.name.as_ref().map(|it| Base::here().run(it)), Base::here().folder())
    }
}

#[derive(clap::Args)]
pub struct Awaited {
    /// The seconds to wait at most [default: 600; up to 3600], then the board or the handoff
    /// [default: the one of this folder]
    #[arg(value_name = "[SECONDS] [ID]", num_args = ..=2, allow_negative_numbers = true, add = boards_and_handoffs())]
    words: Vec<String>,
}

impl Awaited {
    pub fn parts(self) -> Result<(f64, Subject)> {
        let (numbers, mut names): (Vec<_>, Vec<_>) =
            self.words.into_iter().partition(|it| seconds(it).is_ok());
        if numbers.len() > 1 || names.len() > 1 {
            return Err(Error::invalid(
                "a wait takes one number of seconds and one id",
                "As in `wait 60 ID`.",
            ));
        }
        let patience = numbers.first().and_then(|it| seconds(it).ok());
        Ok((patience.unwrap_or(Wait::DEFAULT_SECONDS), Subject { name: names.pop() }))
    }
}
