//! Runs the `git` program on one repository, and on no other.

use super::Repo;
use super::config::Config;
use cwctl_protocol::{Environment, Error, ErrorKind, ObjectId, Result, text::excerpt};
use cwctl_system::process::{
    self,
    exchange::{Finished, Sink, exchange},
};
use std::{
    ffi::{OsStr, OsString},
    io::{self, Read},
    ops::ControlFlow,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, OnceLock},
};
use tokio_util::sync::CancellationToken;

const OUTPUT_BYTES: usize = 64 << 20;
const IDENTITY: [&str; 4] =
    ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
/// Nothing of the repository's runs unasked, nothing stays behind, what is written is on the disk,
/// and a lock that another Git holds for a moment is waited for.
pub(super) const SETTINGS: [&str; 11] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "core.safecrlf=false",
    "core.quotePath=false",
    "core.fsync=committed",
    "core.fsyncMethod=batch",
    "core.filesRefLockTimeout=5000",
    "core.packedRefsTimeout=10000",
];

/// Whether a variable, as a Git hook inherits, would lead a command to another checkout.
pub fn redirects_git(variable: &str) -> bool {
    const NAMES: &str = "DIR WORK_TREE IMPLICIT_WORK_TREE COMMON_DIR INDEX_FILE OBJECT_DIRECTORY \
        ALTERNATE_OBJECT_DIRECTORIES QUARANTINE_PATH PREFIX NAMESPACE CONFIG GRAFT_FILE SHALLOW_FILE";
    variable.strip_prefix("GIT_").is_some_and(|name| NAMES.split(' ').any(|part| part == name))
}

#[derive(Clone)]
pub struct Git {
    pub repo: Repo,
    program: PathBuf,
    env: Environment,
    /// Set after `env`, and so in its place.
    overrides: Vec<(&'static str, OsString)>,
    /// Where new objects and temporary files go, in place of the repository.
    store: Option<PathBuf>,
    /// Where new objects go that nothing will need, in place of both.
    throwaway: Option<PathBuf>,
    cancel: CancellationToken,
    /// Where the configuration is kept once it has been read, if it is to be read only once.
    pub(super) kept_config: Option<Arc<OnceLock<Config>>>,
}

impl Git {
    /// For the checkout at `top`. Another user's is used only if `safe.directory` allows it.
    pub fn discover(top: &Path, env: &Environment) -> Result<Self> {
        let git = Self::new(Repo::at(top)?, env)?;
        if !git.repo.is_own() {
            git.unpinned("rev-parse").arg("--git-dir").run()?;
        }
        Ok(git)
    }

    pub fn new(repo: Repo, env: &Environment) -> Result<Self> {
        let program = process::on_path(env, "git").ok_or_else(|| {
            Error::new(ErrorKind::Git, "`git` is not on your PATH", "Install Git 2.38 or later.")
        })?;
        let env = env.clone();
        Ok(Self {
            repo,
            program,
            env,
            overrides: Vec::new(),
            store: None,
            throwaway: None,
            cancel: <_>::default(),
            kept_config: None,
        })
    }

    /// For another checkout of the same repository.
    pub fn at(&self, repo: Repo) -> Self {
        Self { repo, kept_config: None, ..self.clone() }
    }

    /// For a short piece of work: this and its clones read the configuration only once.
    pub fn keeping_config(self) -> Self {
        Self { kept_config: Some(Arc::default()), ..self }
    }

    pub fn until(self, cancel: CancellationToken) -> Self {
        Self { cancel, ..self }
    }

    pub fn with_variable(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.overrides.push((name, value.into()));
        self
    }

    /// Reads the repository's objects, and writes its own to `store`.
    pub fn with_store(&self, store: &Path) -> Self {
        Self { store: Some(store.to_owned()), ..self.clone() }
    }

    pub fn without_store(&self) -> Self {
        Self { store: None, ..self.clone() }
    }

    /// Needs no checkout, and reads no `.gitattributes` by which one could hide its changes.
    pub fn without_checkout(&self) -> Self {
        let (top, common_dir) = (self.scratch().to_owned(), self.repo.common_dir.clone());
        let index = top.join("no-index");
        let repo = Repo { top, git_dir: common_dir.clone(), common_dir };
        self.at(repo).with_variable("GIT_INDEX_FILE", index)
    }

    pub(super) fn store(&self) -> Option<&Path> {
        self.store.as_deref()
    }

    pub fn scratch(&self) -> &Path {
        self.store.as_deref().unwrap_or(&self.repo.git_dir)
    }

    /// Does `work` with an index of its own that holds `tree`, or nothing.
    pub fn in_own_index<T>(
        &self,
        tree: Option<&ObjectId>,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let folder = cwctl_system::files::scratch_dir(self.scratch())?;
        let mut git = self.clone().with_variable("GIT_INDEX_FILE", folder.path().join("index"));
        git = git.with_variable(
            "GIT_CONFIG_PARAMETERS",
            "'core.splitIndex=false' 'core.sparseCheckout=false'",
        );
        tree.map(|tree| git.call("read-tree").arg(tree).run()).transpose()?;
        work(&git)
    }

    /// Does `work` without keeping the objects that it makes, so none of them has to be synced.
    pub(super) fn keeping_no_objects<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let folder = cwctl_system::files::scratch_dir(self.scratch())?;
        work(&Self { throwaway: Some(folder.path().to_owned()), ..self.clone() })
    }

    /// `words` are fixed, and are split at spaces.
    pub fn call(&self, words: &'static str) -> Call<'_> {
        let mut call = self.unpinned(words);
        let Repo { top, git_dir, common_dir } = &self.repo;
        call.command.env("GIT_DIR", git_dir).env("GIT_COMMON_DIR", common_dir);
        call.command.env("GIT_WORK_TREE", top);
        let kept = self.store.iter().chain([common_dir]).map(|folder| folder.join("objects"));
        let folders = Vec::from_iter(self.throwaway.iter().cloned().chain(kept));
        if let [written, read @ ..] = &folders[..]
            && !read.is_empty()
        {
            let quoted = |folder: &PathBuf| {
                format!(
                    "\"{}\"",
                    folder.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"")
                )
            };
            let alternates = Vec::from_iter(read.iter().map(quoted)).join(":");
            call.command.env("GIT_OBJECT_DIRECTORY", written);
            call.command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", alternates);
        }
        call
    }

    /// Git finds the repository itself, as `git worktree add` must.
    pub fn unpinned(&self, words: &'static str) -> Call<'_> {
        let mut command = Command::new(&self.program);
        // `GIT_CONFIG_PARAMETERS` is the `-c` of some Git that started the submitter.
        let is_config =
            |name: &str| name.starts_with("GIT_CONFIG_") && !name.ends_with("PARAMETERS");
        let is_kept =
            |name: &str| !name.starts_with("GIT_") || IDENTITY.contains(&name) || is_config(name);
        command.env_clear().envs(self.env.iter().filter(|(name, _)| is_kept(name)));
        command.envs([("LC_ALL", "C"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0")]);
        command.envs(self.overrides.iter().cloned()).current_dir(&self.repo.top);
        let settings = SETTINGS.iter().chain(self.throwaway.as_ref().map(|_| &"core.fsync=none"));
        command.args(settings.flat_map(|setting| ["-c", setting])).args(words.split(' '));
        let name = words.split(' ').find(|word| !word.starts_with('-') && !word.contains('='));
        Call { git: self, command, input: None, name: name.unwrap_or(words) }
    }

    /// None if there is no such commit.
    pub fn commit_named(&self, revision: &str) -> Result<Option<ObjectId>> {
        let call = self.call("rev-parse --verify --quiet --end-of-options");
        let (is_found, id) = call.arg(format!("{revision}^{{commit}}")).answer()?;
        Ok(ObjectId::parse(String::from_utf8_lossy(&id).trim()).filter(|_| is_found))
    }

    /// None also for a name that no branch can have, such as `main~1`.
    pub fn branch_tip(&self, branch: &str) -> Result<Option<ObjectId>> {
        let name = format!("refs/heads/{branch}");
        if let Some(tip) = self.repo.loose_tip(&name) {
            return Ok(Some(tip));
        }
        let tips = self.call("for-each-ref --format=%(objectname)%(refname)").arg(&name).text()?;
        Ok(tips.lines().find_map(|line| ObjectId::parse(line.strip_suffix(&name)?)))
    }

    pub fn tree_of(&self, commit: Option<&ObjectId>) -> Result<ObjectId> {
        match commit {
            Some(commit) => {
                self.call("rev-parse").arg(format!("{commit}^{{tree}}")).id_in(Call::lasting_bytes)
            }
            None => self.call("hash-object -t tree /dev/null").id(),
        }
    }

    pub fn is_ancestor(&self, older: &ObjectId, newer: &ObjectId) -> Result<bool> {
        let ask = || self.call("merge-base --is-ancestor").arg(older).arg(newer).answer();
        Ok(older == newer || ask()?.0)
    }

    /// The top of the checkout that has `branch` checked out.
    pub fn checkout_of(&self, branch: &str) -> Result<Option<PathBuf>> {
        let _lock = self.repo.lock_worktrees()?;
        if self.repo.is_checked_out_nowhere(&format!("refs/heads/{branch}")) {
            return Ok(None);
        }
        let listing = self.call("worktree list --porcelain -z").bytes()?;
        let (wanted, mut top) = (format!("branch refs/heads/{branch}"), None);
        for record in super::records(&listing) {
            top = record.strip_prefix(b"worktree ").map(super::path_of).or(top);
            if record == wanted.as_bytes() {
                // For a submodule or a separate Git folder, Git lists that folder.
                let is_this = top == Some(&self.repo.git_dir);
                return Ok(Some(top.filter(|_| !is_this).unwrap_or(&self.repo.top).to_owned()));
            }
        }
        Ok(None)
    }
}

#[must_use]
pub struct Call<'a> {
    git: &'a Git,
    pub command: Command,
    input: Option<Box<dyn Read + Send + 'a>>,
    name: &'static str,
}

impl<'a> Call<'a> {
    pub fn arg(self, word: impl AsRef<OsStr>) -> Self {
        self.args([word])
    }

    pub fn args(mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(words);
        self
    }

    pub fn input(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input_from(io::Cursor::new(bytes.into()))
    }

    pub fn input_from(self, source: impl Read + Send + 'a) -> Self {
        Self { input: Some(Box::new(source)), ..self }
    }

    /// Any status above `worst` is an error.
    fn finish(mut self, worst: i32, sink: Sink) -> Result<Finished> {
        let repository = &self.git.repo.common_dir;
        if !repository.exists() {
            let hint = "If its folder was moved, move it back, or leave a symbolic link to it in the old place.";
            return Err(Error::new(
                ErrorKind::Git,
                format!("the repository {} is gone", repository.display()),
                hint,
            ));
        }
        let cause = match exchange(&mut self.command, self.input, &self.git.cancel, sink) {
            Ok(finished) if finished.code.is_some_and(|code| code <= worst) => return Ok(finished),
            Ok(Finished { code: None, .. }) => "it was killed".to_owned(),
            Ok(finished) => finished.stderr,
            Err(_) if !self.git.repo.top.exists() => "the folder is gone".to_owned(),
            Err(cause) => cause.to_string(),
        };
        Err(failure(self.name, &self.git.repo.top, &cause))
    }

    pub fn stream(self, sink: Sink) -> Result<()> {
        self.finish(0, sink).map(drop)
    }

    pub fn collect(self, worst: i32) -> Result<(Finished, Vec<u8>)> {
        let mut output = Vec::new();
        let finished = self.finish(worst, &mut |bytes| {
            output.extend_from_slice(bytes);
            match output.len() {
                ..OUTPUT_BYTES => Ok(ControlFlow::Continue(())),
                _ => Err(io::Error::other(format!("it printed over {} MiB", OUTPUT_BYTES >> 20))),
            }
        })?;
        Ok((finished, output))
    }

    /// For a command whose status 1 means "no".
    pub fn answer(self) -> Result<(bool, Vec<u8>)> {
        self.collect(1).map(|(finished, output)| (finished.code == Some(0), output))
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        Ok(self.collect(0)?.1)
    }

    /// For a call with no input that names only objects, and so always prints the same.
    pub fn lasting_bytes(self) -> Result<Vec<u8>> {
        let words = Vec::from_iter(self.command.get_args().map(OsStr::as_encoded_bytes)).join(&0);
        self.git.remembering(&words, || self.bytes())
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes()?.trim_ascii_end()).into_owned())
    }

    pub fn id(self) -> Result<ObjectId> {
        self.id_in(Self::bytes)
    }

    fn id_in(self, output: fn(Self) -> Result<Vec<u8>>) -> Result<ObjectId> {
        let (git, name) = (self.git, self.name);
        let said = String::from_utf8_lossy(output(self)?.trim_ascii_end()).into_owned();
        ObjectId::parse(&said).ok_or_else(|| failure(name, &git.repo.top, &said))
    }
}

pub fn failure(command: &str, top: &Path, cause: &str) -> Error {
    let hint = match cause.contains("usage: git") {
        true => "Install Git 2.38 or later.",
        false => "Fix what Git complains of, then try again.",
    };
    let problem = format!("`git {command}` failed in {}: {}", top.display(), excerpt(cause, 400));
    Error::new(ErrorKind::Git, problem, hint)
}
