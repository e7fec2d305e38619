//! A scratch home, repository and control root, with nothing of this machine's user in reach.

use super::{Cmd, Gate, Json, Session, Socket, Value, json, process};
use nix::sys::signal::Signal;
use std::{
    ffi::OsStr,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

pub const CWCTL: &str = env!("CARGO_BIN_EXE_cwctl");
pub const CWCTLD: &str = env!("CARGO_BIN_EXE_cwctld");
/// The only programs on a world's `PATH`, so that no agent of this machine can be found.
const PROGRAMS: &str = "bash cat chmod cp env git grep head ln ls mkdir mkfifo mv nice prlimit renice rm rmdir sed setsid sh sleep tail touch tr true truncate yes";

pub struct World {
    folder: PathBuf,
    pub root: PathBuf,
    pub repo: PathBuf,
    checkpoint: OnceLock<String>,
    _scratch: tempfile::TempDir,
}

impl World {
    /// With the fake Pi.
    pub fn new() -> Self {
        Self::without_agent().with_fake_pi()
    }

    /// The same, in this very folder. What is there goes.
    pub fn at(folder: &Path) -> Self {
        let _ = fs::remove_dir_all(folder);
        let scratch = tempfile::Builder::new()
            .prefix(folder.file_name().unwrap())
            .rand_bytes(0)
            .tempdir_in(folder.parent().unwrap());
        Self::made_in(scratch.unwrap()).with_fake_pi()
    }

    fn with_fake_pi(self) -> Self {
        symlink(Self::fake_pi(), self.path("bin/pi")).unwrap();
        self
    }

    pub fn fake_pi() -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/support/fake-pi.sh")
    }

    pub fn without_agent() -> Self {
        Self::made_in(tempfile::Builder::new().prefix("cwctl-test-").tempdir().unwrap())
    }

    fn made_in(scratch: tempfile::TempDir) -> Self {
        let folder = scratch.path().canonicalize().unwrap();
        let (root, repo) = (folder.join("root"), folder.join("repo"));
        let world = Self { folder, root, repo, checkpoint: OnceLock::new(), _scratch: scratch };
        for folder in ["home", "bin", "repo", "tmp"] {
            fs::create_dir(world.path(folder)).unwrap();
        }

        for name in PROGRAMS.split(' ') {
            symlink(super::on_path(name), world.path("bin").join(name)).unwrap();
        }
        symlink(CWCTL, world.path("bin/cwctl")).unwrap();
        world.write("home/.gitconfig", "[user]\nname = test\nemail = test@example.invalid\n");
        world.git(["init", "-b", "main"]);
        world.git(["commit", "--allow-empty", "-m", "Begin"]);
        world
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.join(relative)
    }

    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A checkpoint's files are read-only.
        if path.metadata().is_ok_and(|file| file.permissions().readonly()) {
            fs::remove_file(&path).unwrap();
        }
        fs::write(&path, content).unwrap();
        path
    }

    pub fn script(&self, relative: &str, body: &str) -> PathBuf {
        self.executable(relative, &format!("#!/usr/bin/env bash\n{body}\n"))
    }

    /// Written by a child: while this process held it open, another thread's child could not run it.
    pub fn executable(&self, relative: &str, content: &str) -> PathBuf {
        let text = self.write(format!("{relative}.txt"), content);
        let installed = Command::new("install").arg(text).arg(self.path(relative)).status();
        assert!(installed.unwrap().success());
        self.path(relative)
    }

    pub fn program(&self, program: impl AsRef<OsStr>) -> Cmd {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.repo);
        command
            .env("HOME", self.path("home"))
            .env("PATH", self.path("bin"))
            .env("TMPDIR", self.path("tmp"));
        command.env("CWCTL_ROOT", &self.root).env("PI_OFFLINE", "1").env("TZ", "UTC");
        // Else Node.js would compile Pi anew in each world.
        command.env("NODE_COMPILE_CACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/node"));
        command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        Cmd::new(command)
    }

    pub fn git(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
        self.program("git").args(words).text()
    }

    pub fn cwctl(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Cmd {
        self.program(CWCTL).args(words)
    }

    pub fn cwctld(&self) -> Cmd {
        self.program(CWCTLD)
    }

    /// A version manager's shim would not work under the scratch home.
    pub fn python(&self) -> Cmd {
        let found =
            Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output();
        self.program(String::from_utf8(found.unwrap().stdout).unwrap().trim())
    }

    pub fn shell(&self, script: &str) -> Cmd {
        self.program("bash").args(["-c", script])
    }

    /// Builds the library that shifts a process's clocks.
    pub fn clock_jump(&self) -> PathBuf {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/clock_jump.rs");
        let (mut rustc, library) = (Command::new("rustc"), self.path("clock_jump.so"));
        rustc.args(["--edition=2024", "--crate-type=cdylib", source, "-o"]).arg(&library);
        assert!(rustc.status().unwrap().success());
        library
    }

    pub fn gate(&self) -> Gate {
        Gate::new(&self.folder)
    }

    pub fn socket(&self) -> Socket {
        self.cwctl(["lease", "list"]).text();
        Socket::connect(&self.root).unwrap()
    }

    pub fn pin(&self, session: &Session, entry: &str) -> Cmd {
        self.cwctl(["checkpoint", "--entry", entry])
            .flag("--source", self.write("session.jsonl", session.text()))
    }

    /// Appends to the session that was pinned, as an agent does. To write it anew would empty it first.
    pub fn go_on(&self, longer: &Session) {
        let (path, text) = (self.path("session.jsonl"), longer.text());
        let more = text.strip_prefix(&super::read(&path)).unwrap();
        let mut file = fs::File::options().append(true).open(path).unwrap();
        std::io::Write::write_all(&mut file, more.as_bytes()).unwrap();
    }

    /// The id of a checkpoint with no plan or todo.
    pub fn checkpoint(&self) -> &str {
        self.checkpoint
            .get_or_init(|| self.pin(&Session::planned(&self.repo), "plan").json().id().to_owned())
    }

    pub fn start_from(&self, checkpoint: &str, prompt: &str) -> Cmd {
        self.cwctl([
            "start",
            "--checkpoint",
            checkpoint,
            "--model",
            "mock/writer",
            "--prompt",
            prompt,
        ])
    }

    pub fn start(&self, prompt: &str) -> Cmd {
        self.start_from(self.checkpoint(), prompt)
    }

    /// Any number of these run side by side.
    pub fn start_reader(&self, prompt: &str) -> Value {
        self.start(prompt).flag("--mode", "read-only").json()
    }

    /// The status of a run once it has ended.
    #[track_caller]
    pub fn ended(&self, run: &Value) -> Value {
        let waited = self.cwctl(["wait", "--json", run.id()]).run().json();
        assert!(waited["runs"][0].is_object(), "{waited:#}");
        waited["runs"][0].clone()
    }

    #[track_caller]
    pub fn run(&self, prompt: &str) -> Value {
        self.ended(&self.start(prompt).json())
    }

    pub fn status(&self, run: &Value) -> Value {
        self.cwctl(["status", run.id()]).json()
    }

    pub fn leases(&self) -> Value {
        self.cwctl(["lease", "list"]).json()["leases"].take()
    }

    pub fn daemon_pid(&self) -> Value {
        self.socket().call("daemon.status", json!({}))["pid"].take()
    }

    /// Returns once it is dead.
    pub fn kill_daemon(&self) {
        process::kill(
            &Socket::connect(&self.root).unwrap().call("daemon.status", json!({}))["pid"],
        );
    }

    /// Kills a run's keeper, and returns the status that its waiter is woken with.
    pub fn lose_keeper(&self, run: &Value) -> Value {
        process::kill(&run["keeper"]["pid"]);
        // Until the daemon has noticed, an open question ends each wait at once.
        while self.cwctl(["wait", "--json", run.id()]).run().json()["attention"][0]["run"]
            == run["id"]
            && self.status(run)["state"] == "running"
        {}
        self.ended(run)
    }

    /// A file in the run's folder of the control root.
    pub fn state_file(&self, run: &Value, name: &str) -> PathBuf {
        self.root.join("state").join(run.id()[1..].split('-').next().unwrap()).join(name)
    }

    pub fn journal_segments(&self) -> Vec<PathBuf> {
        let mut files = super::tree(&self.root.join("journal"));
        files.retain(|file| file.extension().unwrap() == "jsonl");
        files
    }

    /// Short runs, until the journal has rotated and they are archived.
    pub fn fill_journal(&self) -> Vec<Value> {
        let (mut socket, segments, mut runs) =
            (self.socket(), self.journal_segments().len(), Vec::new());
        let name = "n".repeat(250);
        let start = json!({
            "checkpoint": self.checkpoint(), "model": "mock/writer", "prompt": "finish", "mode": "read-only",
            "taskId": name, "role": name, "owner": name, "env": {"PATH": self.path("bin")},
        });
        while self.journal_segments().len() == segments {
            let run = socket.call("run.start", start.clone());
            runs.push(socket.call("run.wait", json!({"runs": [run.id()]}))["runs"][0].take());
        }
        runs
    }

    /// For a refusal, which must leave no run, lease or folder.
    #[track_caller]
    pub fn assert_nothing_started(&self) {
        assert_eq!(self.cwctl(["list"]).json()["runs"], json!([]));
        assert_eq!(self.leases(), json!([]));
        for folder in ["runs", "state", "staging", "snapshots", "worktrees", "worktree-state"] {
            assert_eq!(super::tree(&self.root.join(folder)), [] as [PathBuf; 0]);
        }
    }

    fn stop_everything(&self) {
        self.cwctl(["daemon", "stop", "--runs"]).run();
    }
}

/// Every test also shows that stopping its runs and its daemon leaves no process behind.
impl Drop for World {
    fn drop(&mut self) {
        if !std::thread::panicking() && self.root.exists() {
            self.stop_everything();
        }
        let left = process::started_in(&self.folder);
        for (pid, _) in &left {
            let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(*pid), Signal::SIGKILL);
        }
        assert!(std::thread::panicking() || left.is_empty(), "left running: {left:#?}");
    }
}
