//! A world's repository and its worktrees.

use super::{Cmd, Json, Value, World, tree};
use std::path::Path;

impl World {
    /// Writes the files into the repository, and commits everything.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (name, content) in files {
            self.write(self.repo.join(name), content);
        }
        self.git(["add", "-A"]);
        self.git(["commit", "-m", "Change"]);
        self.revision("HEAD")
    }

    pub fn revision(&self, name: &str) -> String {
        self.git(["rev-parse", name]).trim().to_owned()
    }

    /// Runs a script in a folder, and returns what it printed.
    #[track_caller]
    pub fn within(&self, folder: impl AsRef<Path>, script: &str) -> String {
        self.shell(&format!("set -e; {script}")).cwd(folder).text()
    }

    pub fn isolated(&self, prompt: &str) -> Cmd {
        self.start(prompt).flag("--isolation", "worktree")
    }

    /// The last status of a run in a worktree that does `script` and finishes.
    #[track_caller]
    pub fn work(&self, script: &str) -> Value {
        self.isolated(&format!("({script}) >&2 && finish")).args(["--wait"]).json()
    }

    /// `cwctl VERB RUN`, where the verb may be of two words.
    pub fn on(&self, verb: &str, run: &Value) -> Cmd {
        self.cwctl(verb.split(' ')).args([run.id()])
    }

    #[track_caller]
    pub fn land(&self, run: &Value) -> Value {
        self.on("accept", run).json();
        self.on("integrate", run).json()
    }

    pub fn settings_file(&self, toml: &str) {
        self.checkpoint();
        self.write("root/config.toml", toml);
    }

    /// A `PATH` whose Git runs `script` before the first call that has `words`.
    pub fn git_that_first(&self, words: &str, script: impl std::fmt::Display) -> String {
        let folder = format!("git-{}", fastrand::u64(..));
        let (own, bin) = (self.path(&folder), self.path("bin"));
        let (own, bin) = (own.display(), bin.display());
        self.script(
            &format!("{folder}/git"),
            &format!(
                "if [[ $* == *'{words}'* ]] && mkdir '{own}/done' 2>/dev/null; then\n{script}\nfi\n\
                 exec '{bin}/git' \"$@\""
            ),
        );
        format!("{own}:{bin}")
    }

    /// All that a refusal must leave as it was: refs, staged entries and files.
    pub fn repo_state(&self) -> String {
        self.within(
            &self.repo,
            "git for-each-ref; git ls-files --stage; git status --porcelain --ignored; git diff",
        )
    }

    #[track_caller]
    pub fn assert_no_worktree(&self) {
        assert_eq!(
            self.git(["for-each-ref", "refs/heads/cwctl*", "refs/heads/cwctl", "refs/cwctl"]),
            ""
        );
        assert_eq!(self.git(["worktree", "list"]).lines().count(), 1);
        assert_eq!(tree(&self.root.join("worktrees")).len(), 0);
        assert_eq!(self.cwctl(["worktree", "list"]).json().each("worktrees", "id").len(), 0);
        self.git(["fsck", "--no-dangling"]);
    }
}
