//! A real terminal: tmux, which tells of each output, so that nothing has to be polled.

use super::{Cmd, Running, World, process};
use std::path::PathBuf;

pub struct Terminal<'a> {
    world: &'a World,
    socket: PathBuf,
    control: Running,
    server: String,
}

fn tmux(world: &World, socket: &PathBuf) -> Cmd {
    world
        .program(super::on_path("tmux"))
        .env("LANG", "C.UTF-8")
        .args(["-u", "-f", "/dev/null", "-S"])
        .args([socket])
}

impl World {
    /// The script's status is shown when it ends.
    pub fn terminal(&self, script: &str) -> Terminal<'_> {
        let socket = self.path(format!("tmux-{}", fastrand::u32(..)));
        let script = format!("{script}; echo \"[exit $?]\"; exec cat");
        let mut control = tmux(self, &socket)
            .args(["-C", "new-session", "-x", "120", "-y", "36", "bash", "-c", &script])
            .converse();
        control.await_line("%session-changed");
        let server = tmux(self, &socket).args(["display", "-p", "#{pid}"]).text();
        Terminal { world: self, socket, control, server }
    }
}

impl Terminal<'_> {
    pub fn tmux(&self, words: &[&str]) -> String {
        tmux(self.world, &self.socket).args(words).text()
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J"])
    }

    /// By tmux's names, such as `Enter`, or else as text.
    pub fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys", "--"], keys].concat());
    }

    /// Returns the screen once one line of it holds all these parts.
    #[track_caller]
    pub fn shows(&mut self, parts: &[&str]) -> String {
        loop {
            let screen = self.screen();
            if screen.lines().any(|line| parts.iter().all(|part| line.contains(part))) {
                return screen;
            }
            self.control.line();
        }
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.screen());
        }
        let pane = self.tmux(&["display", "-p", "#{pane_pid}"]);
        // The server would wait for this to be read to its end.
        let _ = self.control.child.kill();
        self.tmux(&["kill-server"]);
        [&self.server, &pane].iter().for_each(|pid| process::await_exit(pid.trim()));
    }
}
