use super::{Options, overlay};
use crate::cli::files::Base;
use cwctl_protocol::exec::Exec;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "The command")]
pub struct Program {
    /// The program and its arguments
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<String>,
    /// Join the words with spaces, and give them to /bin/sh
    #[arg(long)]
    shell: bool,
    /// Take the checkout's lease, and record what it changes
    #[arg(long)]
    write: bool,
    /// Raise an event for each line of output that matches
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    notify_on: Option<String>,
}

impl Program {
    pub fn over(self, mut call: Exec, options: Options) -> Exec {
        if !self.command.is_empty() {
            (call.command, call.shell) = (self.command, false);
        }
        call.shell |= self.shell;
        call.write |= self.write;
        overlay(&mut call.notify_on, self.notify_on);
        let mut options = options.over(call.options(), &Base::here());
        options.cwd = options.cwd.or(Base::here().folder());
        call.with_options(options)
    }
}
