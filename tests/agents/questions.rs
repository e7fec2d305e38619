//! A worker asks, and is answered in its own conversation.

use crate::support::{agents::*, *};

/// Pi has no tool for asking and no permissions of its own. Users add them like this.
const PI_EXTENSION: &str = r#"export default function (pi) {
  pi.on("session_start", (_event, ctx) => void ctx.ui.confirm("Welcome", "Show the tips?"));
  pi.on("tool_call", async (call, ctx) => {
    if (!call.input.command?.includes("touch")) return;
    if ((await ctx.ui.select("Really?", ["Yes", "No"])) === "No") return { block: true, reason: "The user said no" };
  });
  pi.registerTool({
    name: "ask", label: "Ask", description: "Asks the user", parameters: { type: "object", properties: {} },
    async execute(_id, _input, _signal, _update, ctx) {
      return { content: [{ type: "text", text: String(await ctx.ui.select("Which database?", ["Postgres", "SQLite"])) }] };
    },
  });
}"#;

/// Sets the agent to ask before `touch`.
pub fn ask_before_touch(world: &AgentWorld) {
    match world.agent {
        Agent::Pi => drop(world.write("home/.pi/agent/extensions/ask.ts", PI_EXTENSION)),
        Agent::Claude => world.claude_settings(json!({"permissions": {"ask": ["Bash(touch:*)"]}})),
        Agent::Codex => {
            world.write(
                "home/.codex/rules/mine.rules",
                "prefix_rule(pattern=['touch'], decision='prompt')",
            );
        }
    }
}

fn said_to_model(world: &AgentWorld) -> String {
    conversation(&world.model.last_request()).into_iter().map(|(_, text)| text + "\n").collect()
}

fn a_permission_waits_for_the_user_across_a_crash_and_holds_for_one_call(world: AgentWorld) {
    ask_before_touch(&world);
    let script = "@@ bash touch first\n@@ bash touch second\n@@ say Result: ready for review";
    let run = world.fork(&world.planned(), "--wait --isolation worktree", script).json_exiting(3);
    let question = &run["questions"][0];
    assert_eq!(
        [run.str("/state"), run.str("/pause/kind"), question.str("/kind")],
        ["running", "question", "permission"]
    );
    assert_has(&question["text"], "touch first");
    assert_has(&world.say("inbox").json()["items"][0]["text"], "touch first");
    assert_has(
        world.on("status", &run).text(),
        &format!("cwctl answer {} --question 1 --allow", run.id()),
    );
    assert_eq!(
        world.say("queue").json()["agents"],
        json!({"running": 0, "queued": 0, "paused": 1})
    );
    world.on("answer", &run).args(["yes"]).refused(2, "invalid-input");

    world.kill_daemon();
    assert!(!run.path("/cwd").join("first").exists());
    let run = world.on("answer", &run).args(["--allow", "--wait"]).json_exiting(3);
    assert_has(&run["questions"][1]["text"], "touch second");
    let again = world.on("answer", &run).args(["--allow", "--question", "1"]);
    assert_has(again.refused(3, "wrong-state"), "answered already");

    world.model.script("@@ say Result: ready for review");
    let run = world.on("answer", &run).args(["--deny", "NOT-THAT-ONE", "--wait"]).json();
    assert_eq!(run["changes"].each("files", "path"), ["first"]);
    assert_eq!(run.each("messages", "state"), ["delivered"; 2]);
    assert_eq!(said_to_model(&world).matches("NOT-THAT-ONE").count(), 1);
}

fn its_own_tool_asks_with_choices(world: AgentWorld) {
    let options =
        ["Postgres", "SQLite"].map(|label| json!({"label": label, "description": "A database"}));
    let mut question =
        json!({"header": "Store", "question": "Which database?", "options": options});
    let checkpoint = world.planned();
    let (mut flags, mut call) = ("--wait".to_owned(), "@@ call ask {}".to_owned());
    match world.agent {
        Agent::Pi => {
            ask_before_touch(&world);
            world.write("root/roles/asker.md", "---\nmode: read-only\ntools: read, ask\n---\nAsk.");
            let pool =
                json!({"candidates": [{"id": "one", "model": "mock/writer", "tools": ["ask"]}]});
            flags += &format!(
                " --role asker --candidate one --pool {}",
                world.write("pool.json", pool.to_string()).display()
            );
        }
        Agent::Claude => {
            question["multiSelect"] = false.into();
            call = format!("@@ call AskUserQuestion {}", json!({"questions": [question]}));
        }
        Agent::Codex => {
            question["id"] = "store".into();
            call = format!("@@ function request_user_input {}", json!({"questions": [question]}));
        }
    }
    if world.agent != Agent::Pi {
        flags += &format!(" --model {}", world.agent.writer());
    }
    let start = world.say(&format!("start --checkpoint {checkpoint} {flags}"));
    let run = start.flag("--prompt", call).json_exiting(3);
    let asked = &run["questions"][0];
    assert_eq!(
        (asked.str("/kind"), &asked["choices"]),
        ("question", &json!(["Postgres", "SQLite"]))
    );
    assert_has(
        &world.on("wait", &run).json_exiting(3)["attention"][0]["message"],
        "Which database?",
    );
    for unfit in ["--allow", "3"] {
        world.on("answer", &run).args([unfit]).refused(2, "invalid-input");
    }

    let run = world.on("answer", &run).args(["2", "--wait"]).json();
    assert_eq!(
        (&*run.ending(), run.str("/questions/0/outcome")),
        ("finished-unreviewed", "SQLite")
    );
    let result = conversation(&world.model.last_request()).pop().unwrap();
    assert!(result.0 == "result" && result.1.contains("SQLite"), "{result:?}");
}

fn a_blocked_worker_is_answered_in_its_conversation_and_a_retry_forks_afresh(world: AgentWorld) {
    let script = r"@@ bash echo LEARNT-$((6 * 7))
@@ say Result: blocked\nWhich port?";
    let blocked = world.fork(&world.planned(), "--wait --isolation worktree", script).json();
    assert_has(&blocked["questions"][0]["text"], "Which port?");

    world.model.script("@@ write port 8080\n@@ say Result: ready for review");
    let answered = world.on("answer", &blocked).args(["PORT-8080", "--wait"]).json();
    assert_eq!((answered.str("/claim"), &answered["usage"]["turns"]), ("ready", &json!(2)));
    assert_eq!(answered["changes"].each("files", "path"), ["port"]);
    ["The plan.", "LEARNT-42", "PORT-8080"]
        .iter()
        .for_each(|part| assert_has(said_to_model(&world), part));
    assert_has(
        world.on("answer", &blocked).args(["Again"]).refused(3, "wrong-state"),
        "answered already",
    );

    world.on("retry", &answered).args(["--wait", "--prompt", "@@ say Done."]).json();
    assert_has(said_to_model(&world), "PORT-8080");
    assert_lacks(said_to_model(&world), "LEARNT-42");
}

conformance!(
    a_permission_waits_for_the_user_across_a_crash_and_holds_for_one_call,
    its_own_tool_asks_with_choices,
    a_blocked_worker_is_answered_in_its_conversation_and_a_retry_forks_afresh,
);

#[test]
fn a_wait_for_an_answer_counts_against_no_limit_and_other_tasks_go_on() {
    let world = AgentWorld::new(Agent::Claude);
    ask_before_touch(&world);
    world.planned_here();
    world.say("queue --agents 1").json();
    world.write("repo/todo.md", "- [ ] A1 One\n- [ ] A2 Two\n");
    world.model.queue(world.agent.planner(), &["bash touch one"]);
    let flags = "--side-by-side --parallel 1 --timeout 6 --idle-seconds 6";
    let board = world.say(&format!("go todo.md --yes --wait {flags}")).json_exiting(3);
    let need = &board["attention"][0];
    assert_eq!((need.str("/kind"), need.str("/task")), ("permission", "A1"));
    assert_has(&need["message"], "touch one");

    // This command's own timeout shows that A1's would have passed.
    world.exec("--wait --timeout 6", "sleep 1000").json_exiting(1);
    let board = world.say(&format!("plan wait --after {}", need["seq"])).json_exiting(3);
    assert_eq!(world.task_states(&board), "A1:blocked A2:review");
    assert_eq!(world.say("answer A1 --allow --wait").json().ending(), "finished-unreviewed");
}

#[test]
fn a_stop_withdraws_a_question_and_a_lost_keeper_does_not() {
    let world = AgentWorld::new(Agent::Pi);
    ask_before_touch(&world);
    let start = || {
        world
            .fork(&world.planned(), "--wait --isolation worktree", "@@ bash touch made")
            .json_exiting(3)
    };
    let stopped = start();
    assert_eq!(world.on("stop", &stopped).json().ending(), "stopped");
    assert_has(
        world.on("answer", &stopped).args(["--allow"]).refused(3, "wrong-state"),
        "its run was stopped",
    );
    assert!(!stopped.path("/cwd").join("made").exists());

    let lost = start();
    world.lose_keeper(&lost);
    process::await_exit(&lost["worker"]["pid"]);
    let answered = world.on("answer", &lost).args(["--deny", "LEAVE-IT", "--wait"]).json();
    assert_eq!((&*answered.ending(), answered.str("/retryOf")), ("finished-unreviewed", lost.id()));
    assert_has(said_to_model(&world), "LEAVE-IT");
}

#[test]
fn a_confined_caller_may_deny_a_permission_and_never_grant_it() {
    let world = AgentWorld::new(Agent::Claude);
    ask_before_touch(&world);
    let run = world
        .fork(&world.planned(), "--wait --sandbox workspace", "@@ bash touch made")
        .json_exiting(3);
    let mut socket = world.socket();
    socket.call("connection.confine", json!({"callerDir": world.repo}));
    for granting in
        [json!({"run": run.id(), "allow": true}), json!({"run": run.id(), "text": "Yes"})]
    {
        assert_eq!(
            socket.request(1, "run.answer", granting).receive()["error"]["data"]["kind"],
            "confined"
        );
    }
    socket.call("run.answer", json!({"run": run.id(), "deny": true}));
    assert_has(world.ended(&run).warning("tools-denied"), "touch made");
    assert!(!world.repo.join("made").exists());
}

#[test]
fn a_question_that_codex_does_not_wait_for_is_answered_beside_its_work_or_after_it() {
    let world = AgentWorld::new(Agent::Codex);
    let asking =
        json!({"questions": [{"title": "Which database?", "options": ["Postgres", "SQLite"]}]});
    let (ask, gate) = (format!("@@ function request_user_input_async {asking}"), world.gate());
    let live =
        world.fork(&world.planned(), "--wait", &format!("{ask}\n@@ bash {gate}")).json_exiting(3);
    assert_eq!(
        (&live["pause"], &live["questions"][0]["choices"][1]),
        (&Value::Null, &json!("SQLite"))
    );
    let arrival = gate.arrival();
    world.on("answer", &live).args(["2"]).json();
    arrival.release();
    assert_eq!(world.ended(&live).each("messages", "state"), ["delivered"]);
    assert_has(said_to_model(&world), "Answer: SQLite");

    let ended = world.fork(&world.planned(), "", &format!("{ask}\n@@ say Result: blocked")).json();
    world.await_event("run.ended", ended.id());
    assert_has(&world.status(&ended)["questions"][1]["text"], "Which database?");
    assert_eq!(
        world.on("answer", &ended).args(["Postgres", "--wait"]).json()["retryOf"],
        ended.id()
    );
}
