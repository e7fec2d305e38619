//! Runs on other machines, over a real `sshd` and under a real Slurm. `agents/machines.rs` has the real agents.

mod boards;
#[cfg(debug_assertions)]
mod crashes;
mod detached;
mod link;
mod privacy;
mod runs;
mod settings;
mod slurm;

use crate::support::*;

const TODO: &str = "- [ ] One\n  echo $MACHINE > one; finish\n- [ ] Two\n  cp one two; finish\n";

impl World {
    /// The states that a run has been in.
    fn states_of(&self, run: &Value) -> Vec<String> {
        let mut events = self.events("run.");
        events.retain(|event| event["subject"] == run["id"] && event["state"].is_string());
        events.iter().map(|event| event.str("/state").to_owned()).collect()
    }

    /// A command that notes each time that it is run, where both sides see it.
    fn counted(&self) -> String {
        format!("echo \"${{MACHINE-local}}\" >> {}", self.path("tmp/ran").display())
    }

    fn stdout_of(&self, run: &Value) -> String {
        self.on("logs --stream stdout", run).text()
    }

    fn count(&self) -> String {
        std::fs::read_to_string(self.path("tmp/ran")).unwrap_or_default()
    }
}
