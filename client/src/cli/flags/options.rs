use super::{one_of, overlay, seconds};
use crate::cli::files::{self, Base};
use cwctl_protocol::{
    run::Start,
    status::{Isolation, Sandbox},
};
use std::path::PathBuf;

// Where and how a worker or a command runs. A doc comment would become the verb's help.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Where and how it runs")]
pub struct Options {
    /// The task's name [default: unnamed, or the program's]
    #[arg(long, value_name = "ID")]
    task_id: Option<String>,
    /// Where it runs [default: the checkpoint's folder; for a command, yours]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// The group that it joins, to be awaited, stopped and paid for with the others
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Wait for the checkout's lease, in place of being refused
    #[arg(long)]
    queue: bool,
    /// Work in the checkout itself, or in a new Git worktree on a branch of its own [default: none]
    #[arg(long, value_parser = one_of::<Isolation>(&["none", "worktree"]))]
    isolation: Option<Isolation>,
    /// Where the worktree starts from [default: HEAD, now]
    #[arg(long, value_name = "REVISION")]
    base: Option<String>,
    /// Copy the checkout's uncommitted changes into the worktree
    #[arg(long)]
    carry: bool,
    /// A shell command that prepares the new worktree; '' for none [default: the settings']
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// A shell command that must succeed afterwards
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// A file, folder or glob that it may change, from its own folder; repeat for more
    #[arg(long, value_name = "GLOB")]
    owned_files: Option<Vec<String>>,
    /// Confine its writes to its checkout [default: none]
    #[arg(long, value_parser = one_of::<Sandbox>(&["none", "workspace"]))]
    sandbox: Option<Sandbox>,
    /// A further path that the sandbox lets it write to; repeat for more
    #[arg(long, value_name = "PATH")]
    writable: Option<Vec<PathBuf>>,
    /// End it, its setup or its check after this long [default: never]
    #[arg(long, visible_alias = "timeout", value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    timeout_seconds: Option<f64>,
    /// End it once its model, or the command, has been silent this long [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    idle_seconds: Option<f64>,
    /// The time from TERM to KILL [default: 5]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    grace_seconds: Option<f64>,
    /// The submitting conversation [default: the calling agent's session id]
    #[arg(long)]
    owner: Option<String>,
}

impl Options {
    /// `base` is the folder that the paths in `call` are relative to.
    pub fn over(self, mut call: Start, base: &Base) -> Start {
        base.overlay_path(&mut call.cwd, self.cwd);
        for (field, flag) in [
            (&mut call.task_id, self.task_id),
            (&mut call.group, self.group),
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
        overlay(&mut call.isolation, self.isolation);
        overlay(&mut call.sandbox, self.sandbox);
        overlay(&mut call.owned_files, self.owned_files);
        let resolve =
            |base: &Base, paths: Vec<PathBuf>| paths.iter().map(|it| base.resolve(it)).collect();
        call.writable = (self.writable.map(|it| resolve(&Base::here(), it)))
            .or(call.writable.map(|it| resolve(base, it)));
        call.carry |= self.carry;
        call.queue |= self.queue;
        call
    }
}

// What belongs to one run, and so not to a schedule.
#[derive(clap::Args)]
pub struct Identity {
    /// A repeated call with this key returns the same run
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// A new folder for the run's files [default: one in the control root]
    #[arg(long, value_name = "DIR")]
    pub run_dir: Option<PathBuf>,
}

impl Identity {
    /// Also adds this process's environment.
    pub fn over(self, mut call: Start, base: &Base) -> Start {
        base.overlay_path(&mut call.run_dir, self.run_dir);
        overlay(&mut call.idempotency_key, self.idempotency_key);
        // With a key, a call that the daemon's death cut off can be repeated and still run only once.
        call.idempotency_key.get_or_insert_with(|| {
            format!("cwctl-{}-{:x}", std::process::id(), fastrand::u128(..))
        });
        call.env = files::environment();
        call
    }
}
