//! Asks the `git` program about a checkout.

use crate::process::capture;
use cwctl_protocol::{Environment, build, status::Checkout, text::excerpt};
use std::{io, path::Path};
use tokio::process::Command;

/// Inherited `GIT_*` variables, as in a hook, would point Git at another repository.
fn git(checkout: &Path, env: &Environment) -> Command {
    let mut command = Command::new("git");
    command.env_clear().envs(env.iter().filter(|(name, _)| !name.starts_with("GIT_")));
    command.current_dir(checkout).args(["--no-optional-locks", "-c", "core.fsmonitor=false"]);
    command
}

/// The branch, revision and dirty state, read without touching the index.
pub async fn describe(checkout: &Path, env: &Environment) -> io::Result<Checkout> {
    let mut status = git(checkout, env);
    status.args(["status", "--porcelain=v2", "--branch", "--untracked-files=normal"]);
    let answer = capture::ask(&mut status, b"", |_| true).await?;
    if !answer.succeeded {
        return Err(io::Error::other(excerpt(&answer.stderr, 300)));
    }
    let listing = String::from_utf8_lossy(&answer.stdout);
    let header = |name: &str, absent: &str| {
        let value = listing.lines().find_map(|line| line.strip_prefix(name));
        value.filter(|value| *value != absent).map(str::to_owned)
    };
    Ok(build!(Checkout {
        path: checkout.to_owned(),
        branch: header("# branch.head ", "(detached)"),
        revision: header("# branch.oid ", "(initial)"),
        dirty_paths: listing.lines().filter(|line| !line.starts_with('#')).count(),
    }))
}
