//! `cwctl go`, on the fake worker. `agents/go.rs` has it on the real ones.

mod board;
mod choice;
mod preflight;
mod split;
mod terminal;

use crate::support::*;

const PLAN: &str = "# Count to two\n\nMind the-context.\n\n- [ ] One\n  echo 1 > one; finish\n- [ ] Two\n  cp one two; finish\n";

impl World {
    /// Makes this the folder's newest conversation.
    pub fn converse(&self, session: &Session) {
        self.write("home/.pi/agent/settings.json", r#"{"sessionDir": "~/sessions"}"#);
        self.write("home/sessions/planning.jsonl", session.text());
    }

    /// A world whose latest reply is this plan.
    fn with_plan(plan: &str) -> Self {
        let world = Self::new();
        world.converse(&Session::new(&world.repo).user("ask", "Plan it.").answer("plan", plan));
        world
    }

    fn review(&self, task: &str) {
        self.say(&format!("wait {task}")).json();
        self.say(&format!("accept {task}")).json();
    }

    fn workers(&self) -> usize {
        self.say("list").json().each("runs", "kind").iter().filter(|kind| *kind == "agent").count()
    }
}
