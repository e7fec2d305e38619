//! Confines a program's writes. It may still read anything, and use the network.
//!
//! `cwctld confine` applies a policy to itself and then becomes the program, so a policy that
//! cannot be applied leaves nothing running.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

use clap::ValueEnum;
use cwctl_git::Repo;
use cwctl_protocol::{Error, ErrorKind, Result, text::excerpt};
use cwctl_system::{
    faults,
    process::{self, exchange::exchange},
};
use std::{
    ffi::OsString,
    fs,
    ops::ControlFlow,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

/// What ordinary programs open for writing, wherever they work.
const DEVICES: [&str; 9] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/shm",
];

/// How a policy is enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Means {
    /// Only the writable paths can be written.
    #[default]
    AllowList,
    /// All but the protected paths can be written. Linux enforces this with Landlock.
    DenyList,
    /// The same by read-only mounts, inside which a program can start a sandbox of its own.
    Mounts,
}

/// Of the paths that hold a file, the longest decides whether the file can be written.
#[derive(Clone, Default, clap::Args)]
pub struct Policy {
    #[arg(long)]
    pub means: Means,
    #[arg(long)]
    pub writable: Vec<PathBuf>,
    #[arg(long)]
    pub protected: Vec<PathBuf>,
    /// A protected folder that seems writable. What is written there goes to `layers`.
    #[arg(long, requires = "layers")]
    pub overlaid: Option<PathBuf>,
    #[arg(long)]
    pub layers: Option<PathBuf>,
}

impl Policy {
    /// For a writer in one of the user's own checkouts: its files, and the Git data that a commit
    /// writes. That is never the config or the hooks.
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
                    .extend(["config", "config.worktree", "hooks"].map(|name| git_dir.join(name)));
            }
        }
        self.writable.push(repo.git_dir.clone());
    }

    /// Blocks. A guard that protects nothing, to learn whether this system can build one.
    pub fn empty_guard() -> Result<Self> {
        Self::default().into_guard()
    }

    /// Blocks. Takes the best means by which this system can deny the protected paths.
    pub fn into_guard(mut self) -> Result<Self> {
        let mut failure = None;
        for means in system::GUARDS {
            self.means = means;
            if means == Means::Mounts && self.overlaid.is_some() && self.probe().is_ok() {
                return Ok(self);
            }
            self.overlaid = None;
            match self.probe() {
                Ok(()) => return Ok(self),
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.unwrap_or_else(|| unavailable("this system has none")))
    }

    /// Leaves out each protected path that is gone, writable, or held by another.
    pub fn keep_outermost_protected(&mut self) {
        let found = self.protected.iter().filter_map(|path| path.canonicalize().ok());
        self.protected = found.filter(|path| !self.writable.contains(path)).collect();
        self.protected.sort_unstable();
        self.protected.dedup_by(|inner, outer| inner.starts_with(outer));
    }

    /// For `cwctl doctor`.
    pub fn describe(&self) -> &'static str {
        system::name(self.means)
    }

    /// Whether a program could make a new file directly in `folder`.
    pub fn allows_new_files_in(&self, folder: &Path) -> bool {
        let holds_protected = self.protected.iter().any(|path| path.starts_with(folder));
        match self.means {
            Means::AllowList => false,
            Means::DenyList if holds_protected && cfg!(target_os = "linux") => false,
            _ => !self.protected.iter().any(|path| folder.starts_with(path)),
        }
    }

    /// The command line that runs `words` confined.
    pub fn around(&self, words: &[OsString]) -> Result<Vec<OsString>> {
        let own = process::own_executable().map_err(|cause| unavailable(&cause.to_string()))?;
        let means = self.means.to_possible_value().map(|means| means.get_name().to_owned());
        let mut line = vec![own.into(), "confine".into(), "--means".into()];
        line.extend(means.map(OsString::from));
        for (flag, paths) in [
            ("--writable", self.writable.as_slice()),
            ("--protected", self.protected.as_slice()),
            ("--overlaid", self.overlaid.as_slice()),
            ("--layers", self.layers.as_slice()),
        ] {
            line.extend(paths.iter().flat_map(|path| [flag.into(), path.into()]));
        }
        Ok([line, vec!["--".into()], words.to_vec()].concat())
    }

    /// Blocks. Applies the policy to a program that does nothing.
    pub fn probe(&self) -> Result<()> {
        let line = self.around(&["/bin/sh", "-c", ":"].map(Into::into))?;
        let mut command = Command::new(&line[0]);
        command.args(&line[1..]).env_clear().current_dir("/").envs(faults::sandbox_variables());
        let ignore = &mut |_: &[u8]| Ok(ControlFlow::Continue(()));
        match exchange(&mut command, None, &<_>::default(), ignore) {
            Ok(finished) if finished.code == Some(0) => Ok(()),
            Ok(finished) => Err(unavailable(&excerpt(&finished.stderr, 300))),
            Err(cause) => Err(unavailable(&cause.to_string())),
        }
    }

    /// Returns only if it failed, with the reason.
    pub fn enter(mut self, words: Vec<OsString>) -> String {
        if self.means == Means::AllowList {
            self.writable.extend(DEVICES.map(PathBuf::from));
        }
        for paths in [&mut self.writable, &mut self.protected] {
            *paths = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        }
        if faults::lacks_sandbox(self.means == Means::Mounts) {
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

    /// Each path after those that hold it, and whether it is writable. One that changes nothing is
    /// left out. A path that is listed both ways is writable.
    fn rules(&self) -> Vec<(&Path, bool)> {
        let writable = self.writable.iter().map(|path| (path.as_path(), true));
        let protected = self.protected.iter().filter(|path| !self.writable.contains(path));
        let mut all: Vec<_> =
            writable.chain(protected.map(|path| (path.as_path(), false))).collect();
        all.sort_unstable();
        let mut rules: Vec<(&Path, bool)> = Vec::new();
        for (path, is_writable) in all {
            let outer = rules.iter().rev().find(|(outer, _)| path.starts_with(outer));
            if is_writable != outer.map_or(self.means != Means::AllowList, |outer| outer.1) {
                rules.push((path, is_writable));
            }
        }
        rules
    }
}

fn unavailable(cause: &str) -> Error {
    Error::new(
        ErrorKind::SandboxUnavailable,
        format!("the sandbox cannot be built: {cause}"),
        "Nothing was started. Fix that, or pass `--sandbox none` to run unconfined.",
    )
}
