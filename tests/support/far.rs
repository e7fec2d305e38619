//! Another machine: a real `sshd`, with a home and programs of its own.
//!
//! The server is its client's child, so it has no port. Where the tests may mount, it cannot see the
//! world's home, repository and control root, and the world finds its home empty.

use super::{CWCTLD, Cmd, Value, World, json, on_path, process, read, tree};
use nix::sys::signal::Signal;
use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

/// What an agent needs to reach the scripted model. The far side's copies have a key of their own.
const LOGINS: [&str; 4] = [
    ".pi/agent/models.json",
    ".pi/agent/settings.json",
    ".claude/settings.json",
    ".codex/config.toml",
];

static MAY_MOUNT: LazyLock<bool> = LazyLock::new(|| {
    let trial =
        Command::new("unshare").args("--mount mount -t tmpfs tmpfs /mnt".split(' ')).output();
    trial.is_ok_and(|trial| trial.status.success())
});

pub struct Far<'a> {
    pub world: &'a World,
    pub name: &'static str,
}

impl<'a> Far<'a> {
    /// The machine `big`, with these further settings.
    pub fn new(world: &'a World, settings: &str) -> Self {
        let far = Self::unlisted(world, "big");
        far.list(settings);
        far
    }

    /// The user's `ssh` knows it by its name, and cwctl does not.
    pub fn unlisted(world: &'a World, name: &'static str) -> Self {
        let far = Self { world, name };
        for folder in ["bin", "disk", "tmp"] {
            fs::create_dir_all(far.path(folder)).unwrap();
        }
        far.set_up_ssh();
        for program in tree(&world.path("bin")) {
            if let Ok(target) = fs::read_link(&program) {
                symlink(target, far.path("bin").join(program.file_name().unwrap())).unwrap();
            }
        }
        symlink(CWCTLD, far.path("bin/cwctld")).unwrap();
        symlink(on_path("uname"), far.path("bin/uname")).unwrap();
        symlink(world.path("pi"), far.path("pi")).unwrap();
        for login in LOGINS.into_iter().filter(|login| world.path("home").join(login).exists()) {
            let own = read(world.path("home").join(login));
            far.write(login, own.replace("SECRET-KEY", "FAR-KEY"));
        }
        far
    }

    fn set_up_ssh(&self) {
        let (world, name, own) = (self.world, self.name, self.path(""));
        let keygen = on_path("ssh-keygen");
        let keys = format!(
            "for key in host user; do {} -q -t ed25519 -N '' -f $key; done; echo {name} $(cat host.pub) > known",
            keygen.display()
        );
        world.within(&own, &keys);
        let (own, near) = (own.display(), world.path(""));
        let enter = match *MAY_MOUNT {
            true => {
                fs::create_dir(self.path("home")).unwrap();
                fs::create_dir_all(&world.root).unwrap();
                fs::set_permissions(
                    &world.root,
                    std::os::unix::fs::PermissionsExt::from_mode(0o700),
                )
                .unwrap();
                format!(
                    "cd /; PATH=/usr/bin:/bin exec unshare --mount sh -ec 'mount --bind {own}disk {own}home
                     for folder in home repo root; do mount -t tmpfs -o ro none {}$folder; done
                     exec \"$@\"' - \"$@\"",
                    near.display()
                )
            }
            false => symlink("disk", self.path("home")).map(|()| "exec \"$@\"".to_owned()).unwrap(),
        };
        world.script(&format!("far-{name}/enter"), &enter);
        let serve = format!(
            "[[ -e {own}down ]] && echo 'No route to host' >&2 && exit 1
             echo $$ >> {own}servers; exec setsid {own}enter /usr/sbin/sshd -i -f {own}sshd_config"
        );
        world.script(&format!("far-{name}/serve"), &serve);
        self.set_variables("");
        let host = format!(
            "Host {name}\nProxyCommand {own}serve\nIdentityFile {own}user\nIdentitiesOnly yes\n\
             UserKnownHostsFile {own}known\nGlobalKnownHostsFile /dev/null\n"
        );
        world.write(
            "ssh_config",
            fs::read_to_string(world.path("ssh_config")).unwrap_or_default() + &host,
        );
        if !world.path("bin/ssh").exists() {
            // `ssh` looks for its settings in the account's home, whatever `HOME` says.
            let ssh = on_path("ssh");
            world.script(
                "bin/ssh",
                &format!("exec {} -F {}ssh_config \"$@\"", ssh.display(), near.display()),
            );
        }
    }

    /// Each connection from now on has these too, as in `A=1 B=2`.
    pub fn set_variables(&self, more: &str) {
        // Without PAM, an account that has no password is locked, unless it is root's.
        let needs_pam = if nix::unistd::getuid().is_root() { "no" } else { "yes" };
        let own = self.path("");
        let (own, cache) = (own.display(), concat!(env!("CARGO_TARGET_TMPDIR"), "/node"));
        let settings = format!(
            "HostKey {own}host\nAuthorizedKeysFile {own}user.pub\nStrictModes no\nUsePAM {needs_pam}\nPermitUserRC no\n\
             KexAlgorithms curve25519-sha256\nAcceptEnv *\nPrintMotd no\nPrintLastLog no\n\
             SetEnv HOME={own}home PATH={own}bin TMPDIR={own}tmp MACHINE={} PI_OFFLINE=1 NODE_COMPILE_CACHE={cache} \
             CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 SLURM_CONF={own}slurm.conf {more}\n",
            self.name
        );
        fs::write(self.path("sshd_config"), settings).unwrap();
    }

    /// Its `cwctld` becomes this script, in which `$CWCTLD` is the real one.
    pub fn wrap_cwctld(&self, script: &str) {
        fs::remove_file(self.path("bin/cwctld")).unwrap();
        self.world.script(
            &format!("far-{}/bin/cwctld", self.name),
            &format!("CWCTLD={CWCTLD}\n{script}"),
        );
    }

    /// Adds it to the world's settings.
    pub fn list(&self, settings: &str) {
        let before = fs::read_to_string(self.world.root.join("config.toml")).unwrap_or_default();
        let name = self.name;
        self.world
            .settings_file(&format!("{before}\n[machines.{name}]\nssh = '{name}'\n{settings}\n"));
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.world.path(format!("far-{}/{relative}", self.name))
    }

    /// Where a test finds a file of the home there.
    pub fn in_home(&self, relative: &str) -> PathBuf {
        self.path("disk").join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.world.write(self.in_home(relative), content)
    }

    /// The folder in which it keeps the world's things.
    pub fn guest_folder(&self) -> PathBuf {
        let mut guests = fs::read_dir(self.in_home(".local/state/cwctl-guests")).unwrap();
        guests.next().unwrap().unwrap().path()
    }

    /// The names in a folder of those.
    pub fn holds(&self, folder: &str) -> Vec<String> {
        let entries =
            fs::read_dir(self.guest_folder().join(folder)).into_iter().flatten().flatten();
        let mut names = Vec::from_iter(entries.map(|it| it.file_name().into_string().unwrap()));
        names.sort();
        names
    }

    pub fn shell(&self, script: &str) -> Cmd {
        self.world.program(self.world.path("bin/ssh")).args([self.name, script])
    }

    /// The living servers, one for each connection.
    pub fn servers(&self) -> Vec<String> {
        let listed = fs::read_to_string(self.path("servers")).unwrap_or_default();
        let is_server = |pid: &&str| {
            let words = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            words.contains("sshd") || words.contains(self.path("").to_str().unwrap())
        };
        listed.lines().filter(is_server).map(str::to_owned).collect()
    }

    pub fn connections_made(&self) -> usize {
        read(self.path("servers")).lines().count()
    }

    /// No new connection can be made. Those that there are go on.
    pub fn refuse_connections(&self) {
        fs::write(self.path("down"), "").unwrap();
    }

    pub fn cut_link(&self) {
        self.refuse_connections();
        self.signal_servers(Signal::SIGKILL);
        self.servers().into_iter().for_each(process::await_exit);
    }

    /// An ordinary user's server does its work in a child.
    pub fn signal_servers(&self, signal: Signal) {
        let is_server = |pid: &&str| {
            fs::read_to_string(format!("/proc/{pid}/comm"))
                .is_ok_and(|name| name.starts_with("sshd"))
        };
        for pid in self.servers() {
            let children =
                fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
            for pid in children.split_whitespace().filter(is_server).chain([&*pid]) {
                let _ = nix::sys::signal::kill(
                    nix::unistd::Pid::from_raw(pid.parse().unwrap()),
                    signal,
                );
            }
        }
    }

    pub fn mend_link(&self) {
        fs::remove_file(self.path("down")).unwrap();
    }

    /// Those that it has started, with their command lines.
    pub fn processes(&self) -> Vec<(i32, String)> {
        process::started_in(&self.path(""))
    }

    /// Returns once a run's keeper there has exited.
    pub fn await_keeper(&self, run: &Value) {
        process::await_exit(&run["keeper"]["pid"]);
    }

    /// The files there that have this text.
    pub fn files_with(&self, text: &str) -> Vec<PathBuf> {
        files_with(&self.path(""), text)
    }

    /// A run's status once it is running.
    pub fn running(&self, run: &Value) -> Value {
        self.world.await_event("run.started", super::Json::id(run));
        let status = self.world.status(run);
        assert_eq!(status["machine"], json!(self.name));
        status
    }
}

pub fn files_with(folder: &Path, text: &str) -> Vec<PathBuf> {
    let has_it = |file: &PathBuf| {
        file.symlink_metadata().is_ok_and(|found| found.is_file())
            && fs::read(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    };
    tree(folder).into_iter().filter(has_it).collect()
}

/// A server and its sessions end a moment after their client.
impl Drop for Far<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.world.root.join("daemon.log")).unwrap_or_default();
            log.lines().rev().take(4).for_each(|line| eprintln!("{line}"));
            return self.signal_servers(Signal::SIGKILL);
        }
        if self.in_home(".local/state/cwctl").exists() {
            self.shell("cwctl daemon stop --runs").text();
        }
        self.world.say("daemon stop --runs").run();
        self.servers().into_iter().for_each(process::await_exit);
        let sessions =
            self.processes().into_iter().filter(|(_, words)| words.ends_with("cwctld far "));
        sessions.for_each(|(pid, _)| process::await_exit(pid));
    }
}
