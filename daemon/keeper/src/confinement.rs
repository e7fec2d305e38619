//! What a run's guard or sandbox lets its programs write. All of it blocks.

use super::pnpm;
use crate::{
    sandbox::{Means, Policy},
    spec::{RunSpec, Sandboxed, scope_of},
};
use cwctl_git::Repo;
use cwctl_protocol::{Environment, Result, status::Mode};
use cwctl_system::{
    files,
    root::{Root, settings_file},
};
use cwctl_worktree::{Worktree, create, lend};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// Under Landlock nothing new can be made directly in a home that holds the checkout or the control
/// root. So these, where most tools keep their caches, are made first.
const HOME_FOLDERS: [&str; 5] = [".cache", ".config", ".local/share", ".npm", ".cargo"];

#[derive(Clone)]
pub struct Confinement {
    pub policy: Policy,
    /// For an agent's own sandbox that stands in for `--sandbox workspace`: the control root, and the
    /// checkout and the Git data that the run is not to write.
    pub outside_workspace: Vec<PathBuf>,
    /// The run's own folder for temporary files.
    pub temp: PathBuf,
    /// Git works in a private repository while a confined program runs.
    pub lends_worktree: bool,
    /// A reader's checkout, where it cannot even seem to write. It builds in a copy.
    pub read_only_checkout: Option<PathBuf>,
}

pub struct Surroundings<'a> {
    pub spec: &'a RunSpec,
    pub root: &'a Root,
    pub env: &'a Environment,
    pub worktree: Option<&'a Worktree>,
    /// Where the user keeps their Git hooks.
    pub hooks: Option<&'a Path>,
    pub temp: PathBuf,
    /// Where the agent writes on its own account.
    pub agent_folders: Vec<PathBuf>,
}

impl Surroundings<'_> {
    /// None for a run that is not to be confined.
    pub fn confinement(self) -> Result<Option<Confinement>> {
        let Some(sandboxed) = &self.spec.sandbox else { return Ok(None) };
        let mut policy = Policy::default();
        for folder in self.agent_folders.iter().chain([&self.temp]) {
            files::create_dirs(folder)?;
            policy.writable.push(folder.clone());
        }
        let may_write = sandboxed.is_guard || self.spec.mode == Mode::Write;
        let worktree = self.worktree.filter(|_| may_write);
        if let Some(worktree) = worktree {
            policy.writable.push(worktree.record.info.path.clone());
            policy.writable.extend(lend::private_folders(worktree));
        }
        let policy = match sandboxed.is_guard {
            true => self.guard(policy)?,
            false => self.workspace(policy, sandboxed)?,
        };
        let reads_in_place = sandboxed.is_guard && self.worktree.is_none();
        let read_only_checkout =
            (reads_in_place && policy.overlaid.is_none()).then(|| scope_of(&self.spec.cwd));
        let mut outside_workspace = vec![self.root.path().to_owned()];
        if let Some(parent) = self.worktree.map(|worktree| &worktree.record.parent) {
            outside_workspace.extend([parent.top.clone(), parent.common_dir.clone()]);
        }
        outside_workspace.extend((!may_write).then(|| self.spec.top().to_owned()));
        Ok(Some(Confinement {
            policy,
            outside_workspace,
            temp: self.temp,
            lends_worktree: worktree.is_some(),
            read_only_checkout: read_only_checkout
                .filter(|checkout| checkout.is_git)
                .map(|checkout| checkout.path),
        }))
    }

    fn workspace(&self, mut policy: Policy, sandboxed: &Sandboxed) -> Result<Policy> {
        policy.writable.extend_from_slice(&sandboxed.writable);
        if self.spec.mode == Mode::Write {
            // GnuPG locks its keyring to sign a commit.
            let keyring = self.env.path("GNUPGHOME").or_else(|| self.in_home(".gnupg"));
            let sockets = self.env.path("XDG_RUNTIME_DIR").map(|folder| folder.join("gnupg"));
            policy.writable.extend(keyring.into_iter().chain(sockets));
            if self.worktree.is_none() {
                let top = self.spec.top();
                policy.allow_checkout(top, Repo::at(top).ok().as_ref());
            }
        }
        policy.probe().map(|()| policy)
    }

    fn guard(&self, mut policy: Policy) -> Result<Policy> {
        let origin = self.worktree.map_or(&self.spec.cwd, |worktree| &worktree.record.parent.top);
        let checkout = scope_of(origin).path;
        policy.protected = vec![self.root.path().to_owned(), checkout.clone()];
        let tops = [Some(checkout.as_path()), Repo::top_of(origin)].into_iter().flatten();
        for repo in tops
            .filter_map(|top| Repo::at(top).ok())
            .chain(self.worktree.map(|worktree| worktree.record.parent.clone()))
        {
            policy.protected.extend(repo.checkouts());
            policy.protected.push(repo.common_dir);
        }
        policy.protected.extend(self.hooks.filter(|folder| folder.is_dir()).map(Path::to_owned));
        let owners = self.spec.guest.iter().flat_map(|guest| &guest.protected);
        policy.protected.extend(owners.filter(|path| path.exists()).cloned());
        match self.worktree {
            Some(worktree) => policy.protected.extend(create::folder_of_worktrees(worktree)),
            None => (policy.overlaid, policy.layers) = (Some(checkout), Some(self.temp.clone())),
        }
        policy.keep_outermost_protected();

        let mut policy = policy.into_guard()?;
        if policy.means == Means::Mounts || cfg!(target_os = "macos") {
            // Landlock would have to close the folders that hold these, where any tool keeps its own.
            policy.protected.extend(self.users_settings());
        } else if let Some(home) =
            self.env.path("HOME").filter(|home| !policy.allows_new_files_in(home))
        {
            for folder in HOME_FOLDERS.map(|name| home.join(name)) {
                if !policy.protected.iter().any(|protected| folder.starts_with(protected)) {
                    let _ = fs::create_dir_all(folder);
                }
            }
        }
        Ok(policy)
    }

    /// cwctl's own and Git's. Both say how work is checked and committed.
    fn users_settings(&self) -> Vec<PathBuf> {
        let config_home = self.env.path("XDG_CONFIG_HOME").or_else(|| self.in_home(".config"));
        let cwctls = settings_file(self.root, self.env).parent().map(Path::to_owned);
        let paths = [cwctls, self.in_home(".gitconfig"), config_home.map(|home| home.join("git"))];
        paths.into_iter().flatten().filter(|path| path.exists()).collect()
    }

    fn in_home(&self, name: &str) -> Option<PathBuf> {
        self.env.path("HOME").map(|home| home.join(name))
    }
}

impl Confinement {
    /// The variables with which tools work as they do unconfined.
    pub fn variables(&self, env: &Environment, cwd: &Path) -> Vec<(&'static str, PathBuf)> {
        let mut variables = Vec::new();
        let usual = env.path("TMPDIR").unwrap_or("/tmp".into());
        if !self.policy.allows_new_files_in(&usual.canonicalize().unwrap_or(usual)) {
            variables.extend(["TMPDIR", "TMP", "TEMP"].map(|name| (name, self.temp.clone())));
        }
        // zsh puts its here-documents in /tmp, whatever TMPDIR says.
        if !self.policy.allows_new_files_in("/tmp".as_ref()) {
            variables.push(("TMPPREFIX", self.temp.join("zsh")));
        }
        if self.policy.means == Means::Mounts {
            variables.extend(pnpm::variables(env, cwd).into_iter().flatten());
        }
        variables
    }

    /// For a reader that cannot write to its checkout: a shell command that copies the checkout, and
    /// goes to the copy of `cwd`.
    pub fn command_to_copy(&self, cwd: &Path) -> Option<String> {
        let checkout = self.read_only_checkout.as_ref()?;
        let copy = self.temp.join("copy");
        let quoted = |path: &Path| Some(shlex::try_quote(path.to_str()?).ok()?.into_owned());
        let inside = quoted(&copy.join(cwd.strip_prefix(checkout).ok()?))?;
        let (checkout, copy) = (quoted(checkout)?, quoted(&copy)?);
        Some(format!("rm -rf {copy} && cp -RPp {checkout} {copy} && cd {inside}"))
    }
}
