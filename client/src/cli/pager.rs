//! The user's Git pager, for diffs.

use super::output;
use nix::sys::signal::{SigSet, Signal};
use std::{
    env,
    io::{self, IsTerminal},
    process::{Child, Command, Stdio},
};

/// While it lives, what would go to stdout goes to the pager. Dropping it waits for the user to leave that.
pub struct Pager(Child);

impl Pager {
    /// None unless `git diff` would use one here.
    pub fn start() -> Option<Self> {
        let command = io::stdout().is_terminal().then(chosen_command)??;
        // As Git does, it goes without a pager that is not installed.
        let program = shlex::split(&command)?.into_iter().find(|word| !word.contains('='))?;
        let mut find = Command::new("/bin/sh");
        find.args([
            "-c",
            r#"command -v "$1" || case $1 in *[~\$]*) ;; *) false ;; esac"#,
            "sh",
            &program,
        ]);
        find.output().ok().filter(|found| found.status.success())?;
        let defaults = [("LESS", "FRX"), ("LV", "-c")];
        let mut pager = Command::new("/bin/sh");
        pager.args(["-c", &command]).stdin(Stdio::piped());
        pager.envs(defaults.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
        let mut child = pager.spawn().ok()?;
        output::redirect(child.stdin.take());
        // Ctrl-C is the pager's, which still has the terminal.
        let _ = SigSet::from(Signal::SIGINT).thread_block();
        Some(Self(child))
    }
}

impl Drop for Pager {
    fn drop(&mut self) {
        output::redirect(None);
        let _ = self.0.wait();
    }
}

fn chosen_command() -> Option<String> {
    let git = |words: &[&str]| {
        let said =
            Command::new("git").args(words).output().ok().filter(|it| it.status.success())?;
        Some(String::from_utf8_lossy(&said.stdout).trim().to_owned())
    };
    let command = match git(&["config", "--type=bool-or-str", "pager.diff"]).as_deref() {
        Some("false") => return None,
        Some(own) if own != "true" && env::var_os("GIT_PAGER").is_none() => own.to_owned(),
        _ => git(&["var", "GIT_PAGER"])?,
    };
    Some(command).filter(|command| !["", "cat"].contains(&&**command))
}
