use crate::{autostart, cli::flags::seconds};
use cwctl_protocol::{Error, Result, limits};
use std::{os::unix::process::CommandExt, process::Command};

#[derive(clap::Args)]
pub struct Arguments {
    /// Answer each call within this time, with an id if its work goes on. Hosts often give up at 60.
    #[arg(long, value_name = "SECONDS", default_value = "50", value_parser = seconds, allow_negative_numbers = true)]
    reply_within: f64,
}

pub fn run(Arguments { reply_within }: Arguments) -> Result<()> {
    if !(reply_within > 0.0 && reply_within <= limits::WAIT_SECONDS) {
        return Err(Error::invalid(
            format!("--reply-within is {reply_within}"),
            format!("Give more than 0 seconds, and up to {}.", limits::WAIT_SECONDS),
        ));
    }
    let program = autostart::sibling("cwctl-mcp")?;
    Err(Error::io("start", &program, &Command::new(&program).arg(reply_within.to_string()).exec()))
}
