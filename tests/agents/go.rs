//! `cwctl go`, and the plan modes of Claude Code and Codex.

use crate::support::{agents::*, *};

/// No line of it begins with the script's marker until it is a task's own text.
const PLAN: &str =
    "# Count\n\n- [ ] One\n  @@ bash echo 1 > one\n- [ ] Two\n  @@ bash cp one two\n";

fn say(text: &str) -> String {
    format!("@@ say {}", text.replace('\n', r"\n"))
}

impl AgentWorld {
    /// In Claude Code's plan mode, with a host that is asked as the user is. With no `answer`, it is
    /// returned while the question is open.
    fn propose_in_claude(&self, plan: &str, answer: Option<Value>, then: &str) -> Running {
        let mode = format!("--permission-mode plan --model {} --effort high", self.agent.planner());
        if self.say("sessions").json()["sessions"] == json!([]) {
            self.cli(&format!("--print {mode}")).stdin("Plan it.").text();
        }
        let streams = "--verbose --input-format stream-json --output-format stream-json";
        let mut claude = self
            .cli(&format!("--print --continue {mode} {streams} --permission-prompt-tool stdio"))
            .converse();
        let write = json!({"file_path": self.plan_file(), "content": plan});
        let script = format!(
            "@@ call Read {0}\n@@ call Write {write}\n@@ call ExitPlanMode {{}}\n{then}",
            json!({"file_path": self.plan_file()})
        );
        let prompt = json!({"type": "user", "message": {"role": "user", "content": script}});
        let question = claude.ask(prompt, "can_use_tool");
        if let Some(response) = answer {
            let response = json!({"subtype": "success", "request_id": question["request_id"], "response": response});
            claude.ask(
                json!({"type": "control_response", "response": response}),
                r#""type":"result""#,
            );
        }
        claude
    }

    fn plan_file(&self) -> String {
        let entries = pi::entries(self.session().path("/path"));
        let file = entries.iter().find_map(|entry| entry["attachment"]["planFilePath"].as_str());
        file.unwrap().to_owned()
    }

    /// Claude Code writes an entry a moment after it has shown it.
    fn await_in_session(&self, part: &str) {
        let tail = self.program("tail").args(["-n", "+1", "-f", self.session().str("/path")]);
        tail.spawn().await_line(part);
    }

    fn propose_in_codex(&self, plan: &str) {
        let mode = json!({"mode": "plan", "settings": {"model": self.agent.planner()}});
        let input = json!([{"type": "text", "text": say(&format!("<proposed_plan>\n{plan}</proposed_plan>"))}]);
        self.in_thread(
            "turn/start",
            json!({"collaborationMode": mode, "input": input}),
            "turn/completed",
        );
    }

    fn take_to_main(&self) {
        for task in ["T01", "T02"] {
            self.say(&format!("wait {task}")).json();
            assert_has(self.say(&format!("diff {task}")).text(), "+1");
            self.say(&format!("accept {task}")).json();
        }
        assert_eq!(self.task("T02")["resolved"]["model"], self.agent.planner());
        self.say("plan finish").json();
        assert_eq!(read(self.repo.join("two")), "1\n");
        assert_eq!(self.git(["status", "--short"]), "");
    }
}

fn allow() -> Option<Value> {
    Some(json!({"behavior": "allow", "updatedInput": {}}))
}

fn the_latest_plan_goes_to_main_with_no_file_and_no_id(world: AgentWorld) {
    match world.agent {
        Agent::Pi => drop(world.begin(&say(PLAN))),
        Agent::Claude => {
            drop(world.propose_in_claude(PLAN, allow(), &say("OK, waiting.")).finish())
        }
        Agent::Codex => {
            world.begin("Hello.");
            world.propose_in_codex(PLAN);
        }
    }
    world.tell(&format!("Mind the-zebra.\n{}", say("OK, waiting.")));
    let board = world.say("go --yes --check true").json();
    assert_eq!(board["source"]["isProposal"], world.agent != Agent::Pi);
    world.take_to_main();
    assert_has(world.prompt_of(&world.task("T02")), "> Mind the-zebra.");
    assert!(!world.shown().contains(&("assistant", "OK, waiting.".to_owned())));
    assert_has(world.say("go --yes").refused(2, "not-found"), board.id());

    world.tell(&say("# Next\n- [ ] Three"));
    assert_eq!(world.say("go").json()["title"], "Next");
}

fn a_file_with_no_conversation_runs_on_the_agent_that_has_the_model(world: AgentWorld) {
    world.write("repo/tasks.md", "- [ ] One\n  @@ bash echo 1 > one\n");
    world
        .say(&format!("go tasks.md --yes --wait --model {}", world.agent.writer()))
        .json_exiting(3);
    assert_eq!(world.task("T01")["resolved"]["agent"], world.agent.name());
    assert_has(world.say("diff T01").text(), "+1");
    assert_eq!(world.shown(), []);
}

fn a_split_has_the_conversation_and_cannot_write(world: AgentWorld) {
    let script = format!(
        "@@split bash touch made\n@@split write made text\n{}",
        say(PLAN).replacen("@@", "@@split", 1)
    );
    world.begin(&format!("THE-QUESTION\n{script}\n@@ say Count to two."));
    world.say("go --split --yes --dry-run").json();
    assert_has(world.model.last_request(), "THE-QUESTION");
    assert_eq!(world.git(["status", "--short"]), "");
    world.say("go --split --yes").json();
    world.take_to_main();
    assert_eq!(world.started_tasks(), "split T01 T02");
}

fn an_agent_starts_the_plan_of_its_own_turn(world: AgentWorld) {
    world.say("lease list").json();
    let script =
        "@@ bash cwctl go --yes; echo unnamed=$?\n@@ bash cwctl go --entry this-turn --yes";
    world.begin(&format!("{script}\n{}", say(PLAN)));
    assert_has(json!(world.model.requests()), "unnamed=2");
    world.say("plan wait").json_exiting(3);
    world.take_to_main();
}

conformance!(
    the_latest_plan_goes_to_main_with_no_file_and_no_id,
    a_file_with_no_conversation_runs_on_the_agent_that_has_the_model,
    a_split_has_the_conversation_and_cannot_write,
    an_agent_starts_the_plan_of_its_own_turn,
);

#[test]
fn at_claudes_own_question_the_proposal_is_taken_with_the_users_edits_and_esc_only_offers_it() {
    let world = AgentWorld::new(Agent::Claude);
    world
        .cli(&format!("--print --permission-mode plan --model {}", world.agent.planner()))
        .stdin("Plan it.")
        .text();
    let trust = json!({world.repo.to_str().unwrap(): {"hasTrustDialogAccepted": true}});
    let keys = json!({"approved": ["SECRET-KEY"]});
    let state =
        json!({"hasCompletedOnboarding": true, "customApiKeyResponses": keys, "projects": trust});
    world.write("home/.claude.json", state.to_string());
    world.write(world.plan_file(), PLAN.replace("cp one", "echo 0 >"));
    let resume = format!("claude --resume {} --permission-mode plan", world.session().id());
    let mut claude = world.terminal(&format!("{resume} '@@ call ExitPlanMode {{}}'"));
    claude.shows(&["Would you like to proceed?"]);
    world.await_in_session(r#""input":{"plan":"#);
    world.write(world.plan_file(), PLAN);
    let shown = world.say("go").json();
    assert_eq!(shown.each("warnings", "kind"), ["proposal-edited"]);

    claude.press(&["Escape"]);
    world.await_in_session("[Request interrupted");
    assert_has(world.say("go --yes").refused(2, "not-found"), shown.str("/source/entry"));
    let mut terminal = world.terminal("cwctl go");
    assert_has(terminal.shows(&["Start? [y/N]"]), "you left this plan without approving it");
    terminal.press(&["y", "Enter"]);
    terminal.shows(&["T01 r"]);
    terminal.press(&["q"]);
    world.take_to_main();
    claude.press(&["/exit", "Enter"]);
    claude.shows(&["[exit 0]"]);
}

#[test]
fn a_proposal_that_was_turned_down_or_carried_out_is_passed_over() {
    let world = AgentWorld::new(Agent::Claude);
    let deny = || Some(json!({"behavior": "deny", "message": "Count otherwise."}));
    world.propose_in_claude("# First", deny(), &say("1. Up\n2. Down\n3. Both\n\nWhich?")).finish();
    assert_has(world.say("go --yes").refused(2, "not-found"), "you turned it down");

    world.propose_in_claude("# Second", allow(), "").finish();
    world.propose_in_claude("# Third", deny(), "").finish();
    let shown = world.say("go").json();
    assert_eq!(shown["title"], "Second");
    world.write("repo/other.md", "- [ ] Other");
    assert_eq!(world.say("go other.md").json()["title"], "other.md");
    assert_has(shown.warning("passed-over"), "Third");

    world.tell(&format!("@@ write code.rs done\n{}", say("# Report\n- a\n- b\n- c")));
    assert_has(world.say("go --yes").refused(2, "not-found"), "carry it out itself");
    assert_eq!(world.say("list").json()["runs"], json!([]));
}

#[test]
fn a_proposal_is_the_plan_of_its_own_entry_and_of_a_remark_on_it() {
    let world = AgentWorld::new(Agent::Claude);
    world.propose_in_claude("# THE-PLAN\n", allow(), "").finish();
    let turns = world.say("inspect").json()["turns"].take();
    let proposal = turns.as_array().unwrap().iter().find(|turn| turn["proposal"] == true).unwrap();
    for entry in [proposal.id().to_owned(), world.tell(&say("OK, waiting."))] {
        let checkpoint = world.pin_turn(&entry);
        let handoff = world.say(&format!("implement {checkpoint} --context fresh --wait")).json();
        assert_has(world.prompt_of(&handoff["status"]), "Implement \"THE-PLAN\"");
        assert_eq!(
            world.say(&format!("plan start {checkpoint} --dry-run")).json()["title"],
            "THE-PLAN"
        );
    }
    let other = world.pin_turn(&world.tell(&say("# Another plan")));
    assert_eq!(world.say(&format!("checkpoint --show {other}")).json()["proposal"], Value::Null);
}

#[test]
fn a_plan_file_that_print_mode_cannot_propose_is_the_plan() {
    let world = AgentWorld::new(Agent::Claude);
    let turn = |words: &str, prompt: &str| {
        world.cli(&format!("--print --permission-mode plan {words}")).stdin(prompt).text()
    };
    turn("", "Plan it.");
    let write = json!({"file_path": world.plan_file(), "content": PLAN});
    turn("--continue", &format!("@@ call Write {write}\n@@ say I have written the plan."));
    assert_eq!(world.say("go").json().each("tasks", "title"), ["One", "Two"]);
}
