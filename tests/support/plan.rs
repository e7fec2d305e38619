//! Boards and handoffs.

use super::{Cmd, Json, Session, Value, World};

impl World {
    /// The id of a new checkpoint with this as its uncommitted `todo.md`.
    pub fn pin_todo(&self, todo: &str) -> String {
        self.write("repo/todo.md", todo);
        self.pin(&Session::planned(&self.repo), "plan")
            .args(["--todo", "todo.md"])
            .json()
            .id()
            .to_owned()
    }

    /// The fake worker runs the lines under a task as its script.
    pub fn board(&self, todo: &str, flags: &str) -> Cmd {
        self.say(&format!("plan start {} --model mock/writer {flags}", self.pin_todo(todo)))
    }

    /// The board once nothing of it is going.
    #[track_caller]
    pub fn rested(&self) -> Value {
        let mut after = 0;
        loop {
            let plan = self.say(&format!("plan wait --json --after {after}")).run().json();
            if !plan
                .each("tasks", "state")
                .iter()
                .any(|state| ["queued", "running", "unreachable"].contains(&state.str("")))
                && plan["activity"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|line| !line.str("").contains(", as run "))
            {
                return plan;
            }
            after = plan["cursor"].as_u64().unwrap();
        }
    }

    /// As in `T01:review T02:waiting`.
    #[track_caller]
    pub fn task_states(&self, plan: &Value) -> String {
        let tasks = plan["tasks"].as_array().unwrap_or_else(|| panic!("{plan:#}"));
        tasks
            .iter()
            .map(|it| format!("{}:{}", it.id(), it.str("/state")))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// The status of a task's latest attempt.
    #[track_caller]
    pub fn task(&self, id: &str) -> Value {
        let plan = self.say("plan status").json();
        let task = plan["tasks"].as_array().unwrap().iter().find(|it| it.id() == id).unwrap();
        self.cwctl(["status", task.str("/run")]).json()
    }

    /// The fake worker runs `script` in each turn.
    pub fn implement(&self, flags: &str, script: impl ToString) -> Cmd {
        self.say(&format!("implement {} {flags}", self.checkpoint()))
            .flag("--prompt", script.to_string())
    }

    /// What a run's worker was told.
    #[track_caller]
    pub fn prompt_of(&self, run: &Value) -> String {
        super::read(run.path("/runDir").join("prompt.md"))
    }

    /// The statuses of a job's reviews, oldest first.
    pub fn reviews(&self) -> Vec<Value> {
        let mut runs = self.say("list --limit 200").json()["runs"].as_array().unwrap().clone();
        runs.retain(|run| run["role"] == "reviewer");
        runs.reverse();
        runs
    }

    /// A file as the board's branch has it.
    #[track_caller]
    pub fn on_branch(&self, plan: &Value, file: &str) -> String {
        self.git(["show", &format!("{}:{file}", plan.str("/branch"))])
    }

    /// Their task ids, oldest first.
    pub fn started_tasks(&self) -> String {
        let tasks = self.say("list").json().each("runs", "taskId");
        tasks.iter().rev().map(|it| it.as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }
}
