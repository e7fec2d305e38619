//! Commands, the queue and the events that tell of them.

use super::{Cmd, Json, Value, World, json, process};
use std::fmt::Display;

impl World {
    /// `cwctl`, with words that hold no space.
    pub fn say(&self, line: &str) -> Cmd {
        self.cwctl(line.split_whitespace())
    }

    /// A Bash script as a command run.
    pub fn exec(&self, flags: &str, script: impl Display) -> Cmd {
        self.say(&format!("exec {flags}")).running(["bash", "-c", &script.to_string()])
    }

    /// The first such event in the journal, once it is there.
    #[track_caller]
    pub fn await_event(&self, kind: &str, subject: &str) -> Value {
        self.await_event_after(0, kind, subject)
    }

    #[track_caller]
    pub fn await_event_after(&self, seq: u64, kind: &str, subject: &str) -> Value {
        self.await_matching(seq, |event| event["type"] == kind && event["subject"] == subject)
    }

    /// Progress counts too.
    #[track_caller]
    pub fn await_matching(&self, after: u64, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut socket = self.socket();
        socket.call("events.subscribe", json!({"after": after, "progress": true}));
        std::iter::repeat_with(|| socket.event()).find(is_wanted).unwrap()
    }

    pub fn seq(&self) -> u64 {
        self.socket().call("daemon.status", json!({}))["seq"].as_u64().unwrap()
    }

    /// Those whose type begins with `prefix`.
    pub fn events(&self, prefix: &str) -> Vec<Value> {
        let mut events = self.say("events").json()["events"].as_array().unwrap().clone();
        events.retain(|event| event.str("/type").starts_with(prefix));
        events
    }

    pub fn event_types(&self, prefix: &str) -> Vec<String> {
        self.events(prefix).iter().map(|event| event.str("/type").to_owned()).collect()
    }

    /// Kills the daemon and its vault, as a reboot would.
    pub fn lose_environments(&self) {
        self.kill_daemon();
        let processes = process::started_in(&self.path(""));
        let vaults: Vec<_> =
            processes.iter().filter(|(_, words)| words == "cwctld vault ").collect();
        assert_eq!(vaults.len(), 1, "{processes:?}");
        process::kill(vaults[0].0);
    }
}
