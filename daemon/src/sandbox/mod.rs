//! Confines a program's writes. It may still read anything, and use the network.
//!
//! `cwctld confine` applies a policy to itself and then becomes the program, so a policy that
//! cannot be applied leaves nothing running.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

pub use system::NAME;

use crate::{
    checkout::Repo,
    process::{self, exchange::exchange},
};
use cwctl_protocol::{Error, ErrorKind, Result, text::excerpt};
use std::{
    ffi::OsString,
    fs,
    ops::ControlFlow,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

/// What ordinary programs open for writing.
const DEVICES: [&str; 8] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
];

#[derive(Clone, Default, clap::Args)]
pub struct Policy {
    #[arg(long)]
    pub writable: Vec<PathBuf>,
    /// Below a writable path, and still not to be changed.
    #[arg(long)]
    protected: Vec<PathBuf>,
}

impl Policy {
    /// The checkout, and the Git data that a commit writes: never the config or the hooks.
    pub fn allow_checkout(&mut self, top: &Path, repo: Option<&Repo>) {
        self.writable.push(top.to_owned());
        let Some(repo) = repo else { return };
        let shared = |name| repo.common_dir.join(name);
        if repo.is_linked() {
            // Git makes this one when it first needs it, which a confined Git could not.
            let _ = fs::create_dir(shared("logs"));
            self.writable
                .extend(["objects", "refs", "logs", "reftable", "lfs", "rr-cache"].map(shared));
        } else {
            for git_dir in repo.git_dirs() {
                let _ = fs::create_dir(git_dir.join("hooks"));
                self.protected
                    .extend(["config", "config.worktree", "hooks"].map(|it| git_dir.join(it)));
            }
        }
        self.writable.push(repo.git_dir.clone());
    }

    /// The command line that runs `words` confined.
    pub fn around(&self, words: &[OsString]) -> Result<Vec<OsString>> {
        let own = process::own_executable().map_err(|cause| unavailable(&cause.to_string()))?;
        let mut line = vec![own.into(), "confine".into()];
        for (flag, paths) in [("--writable", &self.writable), ("--protected", &self.protected)] {
            line.extend(paths.iter().flat_map(|path| [flag.into(), path.into()]));
        }
        Ok([line, vec!["--".into()], words.to_vec()].concat())
    }

    /// Blocks. Applies the policy to a program that does nothing.
    pub fn probe(&self) -> Result<()> {
        let line = self.around(&["/bin/sh", "-c", ":"].map(Into::into))?;
        let mut command = Command::new(&line[0]);
        command.args(&line[1..]).env_clear().current_dir("/");
        command.envs(crate::store::faults::sandbox_variables());
        let ignore = &mut |_: &[u8]| Ok(ControlFlow::Continue(()));
        match exchange(&mut command, None, &<_>::default(), ignore) {
            Ok(finished) if finished.code == Some(0) => Ok(()),
            Ok(finished) => Err(unavailable(&excerpt(&finished.stderr, 300))),
            Err(cause) => Err(unavailable(&cause.to_string())),
        }
    }

    /// Returns only if it failed, with the reason.
    pub fn enter(mut self, words: Vec<OsString>) -> String {
        self.writable.extend(DEVICES.map(PathBuf::from));
        for paths in [&mut self.writable, &mut self.protected] {
            *paths = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        }
        if crate::store::faults::sandbox_variables().next().is_some() {
            return "this system has none".to_owned();
        }
        match system::confine(&self, words) {
            Ok(words) => {
                let cause = Command::new(&words[0]).args(&words[1..]).exec();
                Error::io("start", words[0].as_ref(), &cause).message
            }
            Err(cause) => cause,
        }
    }
}

fn unavailable(cause: &str) -> Error {
    Error::new(
        ErrorKind::SandboxUnavailable,
        format!("the sandbox cannot be built: {cause}"),
        "Nothing was started. Mend that, or leave `sandbox` out to run unconfined.",
    )
}
