//! Runs a program and checks how it ended.

use super::{Json, Value, patiently};
use std::{
    ffi::OsStr,
    io::{BufRead, BufReader, Read, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

pub struct Cmd {
    pub command: Command,
    stdin: Vec<u8>,
    last_words: Vec<String>,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Cmd {
    pub fn new(command: Command) -> Self {
        Self { command, stdin: Vec::new(), last_words: Vec::new() }
    }

    pub fn args(mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(words);
        self
    }

    pub fn flag(mut self, flag: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.arg(flag).arg(value);
        self
    }

    /// Words for after a `--`, whatever flags are added later.
    pub fn running(mut self, words: impl IntoIterator<Item: ToString>) -> Self {
        self.last_words = std::iter::once("--".to_owned())
            .chain(words.into_iter().map(|it| it.to_string()))
            .collect();
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn cwd(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { stdin: input.into(), ..self }
    }

    pub fn spawn(mut self) -> Running {
        let input = std::mem::take(&mut self.stdin);
        let mut running = self.converse();
        let mut stdin = running.child.stdin.take().unwrap();
        std::thread::spawn(move || stdin.write_all(&input));
        running
    }

    /// Its stdin stays open until it is finished.
    pub fn converse(mut self) -> Running {
        self.command.args(&self.last_words);
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.command.spawn().unwrap();

        Running { stdout: child.stdout.take().map(BufReader::new), child }
    }

    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().finish()
    }

    /// The stdout of a command that succeeds.
    #[track_caller]
    pub fn text(self) -> String {
        self.run().exits(0).stdout
    }

    /// The reply of a `cwctl` that exits with `code`.
    #[track_caller]
    pub fn json_exiting(self, code: i32) -> Value {
        self.args(["--json"]).run().exits(code).json()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        self.json_exiting(0)
    }

    /// The message and the hint of a refusal.
    #[track_caller]
    pub fn refused(self, code: i32, kind: &str) -> String {
        let reply = self.json_exiting(code);
        assert_eq!(reply.str("/error/kind"), kind, "{reply:#}");
        assert_ne!(reply.str("/error/hint"), "", "{reply:#}");
        format!("{} | {}", reply.str("/error/message"), reply.str("/error/hint"))
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {self:?}"))
    }
}

/// Killed when dropped.
pub struct Running {
    pub child: Child,
    stdout: Option<BufReader<ChildStdout>>,
}

impl Running {
    /// The next line of stdout, without its ending.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let (mut stdout, mut line) = (self.stdout.take().unwrap(), Vec::new());
        let (length, stdout, line) = patiently("a line of output", move || {
            (stdout.read_until(b'\n', &mut line).unwrap(), stdout, line)
        });
        assert_ne!(length, 0, "the output has ended");
        self.stdout = Some(stdout);
        // tmux may end a line within a character.
        String::from_utf8_lossy(&line).trim_end_matches('\n').to_owned()
    }

    #[track_caller]
    pub fn await_line(&mut self, part: &str) -> String {
        loop {
            let line = self.line();
            if line.contains(part) {
                return line;
            }
        }
    }

    /// Reads stderr up to a line that holds `part`.
    #[track_caller]
    pub fn await_note(&mut self, part: &'static str) {
        assert!(self.await_note_or_end(part), "stderr ended without `{part}`");
    }

    #[track_caller]
    pub fn await_note_or_end(&mut self, part: &'static str) -> bool {
        let mut stderr = self.child.stderr.take().unwrap();
        let (is_found, stderr) = patiently(part, move || {
            let mut lines = BufReader::with_capacity(1, &mut stderr).lines();
            (lines.any(|line| line.unwrap().contains(part)), stderr)
        });
        self.child.stderr = Some(stderr);
        is_found
    }

    /// Sends a line, and returns the first that then holds `part`.
    #[track_caller]
    pub fn ask(&mut self, line: Value, part: &str) -> Value {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
        serde_json::from_str(&self.await_line(part)).unwrap()
    }

    pub fn close_stdout(&mut self) {
        self.stdout = None;
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        fn drain(pipe: Option<impl Read>) -> String {
            let mut bytes = Vec::new();
            pipe.map(|mut pipe| pipe.read_to_end(&mut bytes));
            String::from_utf8_lossy(&bytes).into_owned()
        }
        self.child.stdin = None;
        let (stdout, stderr) = (self.stdout.take(), self.child.stderr.take());
        let stderr = std::thread::spawn(|| drain(stderr));
        let (stdout, stderr) =
            patiently("a command's end", || (drain(stdout), stderr.join().unwrap()));
        Outcome { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
