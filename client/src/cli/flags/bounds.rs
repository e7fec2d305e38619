use super::{one_of, overlay, seconds};
use crate::cli::files::Base;
use cwctl_protocol::{run::Start, status::Sandbox};
use std::path::PathBuf;

// The options that may also hold for all the runs of a board or a handoff.
#[derive(clap::Args, Default, PartialEq)]
pub struct Bounds {
    /// The folder to work in [default: the checkpoint's folder; for a command, yours]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// A machine of the settings to run on, with its own agent login; repeat for a pool, which may include `local`
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    on: Option<Vec<String>>,
    /// Where the worktree starts from [default: HEAD, now]
    #[arg(long, value_name = "REVISION")]
    base: Option<String>,
    /// A shell command that prepares the new worktree; '' for none [default: the settings']
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// A shell command that must succeed afterwards
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// Land the worker's own commits, in place of one commit of the whole
    #[arg(long)]
    keep_commits: bool,
    /// Deny writes to your checkout and Git data (guard), or to all but its own (workspace) [default: guard for a
    /// worker in a worktree and for a reader, else none]
    #[arg(long, value_parser = one_of::<Sandbox>(&["guard", "workspace", "none"]))]
    sandbox: Option<Sandbox>,
    /// A further path that the sandbox `workspace` lets a run write to; repeat for more
    #[arg(long, value_name = "PATH")]
    writable: Option<Vec<PathBuf>>,
    /// End a run, its setup or its check after this long [default: never]
    #[arg(long, visible_alias = "timeout", value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    timeout_seconds: Option<f64>,
    /// End a run once its model, or the command, has been silent this long [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    idle_seconds: Option<f64>,
    /// The time from TERM to KILL [default: 5]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    grace_seconds: Option<f64>,
    /// The submitting conversation [default: the calling agent's session id]
    #[arg(long)]
    owner: Option<String>,
}

impl Bounds {
    pub fn over(self, mut call: Start, base: &Base) -> Start {
        base.overlay_path(&mut call.cwd, self.cwd);
        for (field, flag) in [
            (&mut call.base, self.base),
            (&mut call.setup, self.setup),
            (&mut call.check, self.check),
            (&mut call.owner, self.owner),
        ] {
            overlay(field, flag);
        }
        overlay(&mut call.timeout_seconds, self.timeout_seconds);
        overlay(&mut call.idle_seconds, self.idle_seconds);
        overlay(&mut call.grace_seconds, self.grace_seconds);
        overlay(&mut call.on, self.on);
        overlay(&mut call.sandbox, self.sandbox);
        call.keep_commits |= self.keep_commits;
        let resolve =
            |base: &Base, paths: Vec<PathBuf>| paths.iter().map(|it| base.resolve(it)).collect();
        call.writable = (self.writable.map(|it| resolve(&Base::here(), it)))
            .or(call.writable.map(|it| resolve(base, it)));
        call
    }
}
