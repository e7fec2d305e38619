use super::{Bounds, one_of, overlay};
use crate::cli::files::{self, Base};
use cwctl_protocol::{run::Start, status::Isolation};
use std::path::PathBuf;

// Where and how a worker or a command runs. A doc comment would become the verb's help.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Where and how it runs")]
pub struct Options {
    /// The task's name [default: unnamed, or the program's]
    #[arg(long, value_name = "ID")]
    task_id: Option<String>,
    /// The group that the run joins, to be awaited, stopped and paid for with the others
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Wait for the checkout's lease, in place of being refused
    #[arg(long)]
    queue: bool,
    /// Work in the checkout itself, or in a new Git worktree on a branch of its own [default: none]
    #[arg(long, value_parser = one_of::<Isolation>(&["none", "worktree"]))]
    isolation: Option<Isolation>,
    /// Copy the checkout's uncommitted changes into the worktree
    #[arg(long)]
    carry: bool,
    /// A file, folder or glob that the run may change, from its own folder; repeat for more
    #[arg(long, value_name = "GLOB")]
    owned_files: Option<Vec<String>>,
    #[command(flatten)]
    bounds: Bounds,
}

impl Options {
    /// `base` is the folder that the paths in `call` are relative to.
    pub fn over(self, mut call: Start, base: &Base) -> Start {
        overlay(&mut call.task_id, self.task_id);
        overlay(&mut call.group, self.group);
        overlay(&mut call.isolation, self.isolation);
        overlay(&mut call.owned_files, self.owned_files);
        call.carry |= self.carry;
        call.queue |= self.queue;
        self.bounds.over(call, base)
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
        identify(call, self.idempotency_key)
    }
}

pub fn identify(mut call: Start, key: Option<String>) -> Start {
    overlay(&mut call.idempotency_key, key);
    // With a key, a call that the daemon's death cut off can be repeated and still run only once.
    call.idempotency_key
        .get_or_insert_with(|| format!("cwctl-{}-{:x}", std::process::id(), fastrand::u128(..)));
    call.env = files::environment();
    call
}
