//! The Pi extension, in the real Pi.

use crate::support::{agents::*, *};

fn installed() -> AgentWorld {
    let world = AgentWorld::new(Agent::Pi);
    world.say("integrations install pi --yes").text();
    world
}

/// How often the planner's conversation has been told of each run, and in how many turns.
fn told(world: &AgentWorld, runs: &[Value]) -> (Vec<usize>, usize) {
    let asked: Vec<_> =
        world.model.requests().into_iter().filter(|it| it["model"] == "planner").collect();
    let is_news = |(_, text): &(&str, String)| text.starts_with("News from cwctl");
    let news: String =
        conversation(asked.last().unwrap()).into_iter().filter(is_news).map(|it| it.1).collect();
    let counts = runs.iter().map(|run| news.matches(&format!("run {} (", run.id())).count());
    (
        counts.collect(),
        asked.iter().filter(|it| conversation(it).last().is_some_and(is_news)).count(),
    )
}

#[test]
fn a_parent_is_woken_once_for_each_worker_across_a_restart_and_when_it_is_reopened() {
    let world = installed();
    let gates = [world.gate(), world.gate(), world.gate()];
    let start = |at: usize| {
        world.write(format!("task{at}"), format!("@@ bash {}", gates[at]));
        format!(
            "cwctl start --json --checkpoint ../pinned --model mock/writer --mode read-only --prompt-file ../task{at} > ../run{at}"
        )
    };
    let script = format!(
        "@@ bash cwctl exec --wait -- echo seen; cwctl checkpoint --entry this-turn --dest ../pinned; {}\n@@ say The plan.",
        [0, 1, 2].map(start).join("; ")
    );
    let open = |session: &str| {
        world.cli(&format!("--mode rpc --provider mock --model planner {session}")).converse()
    };
    let mut parent = open("");
    parent.ask(json!({"type": "prompt", "message": script}), "agent_settled");
    assert_has(world.model.requests().remove(0), "skills/cwctl/SKILL.md");
    let runs = [0, 1, 2].map(|at| read_json(world.path(format!("run{at}"))));
    let [first, second, third] = gates.each_ref().map(Gate::arrival);
    world.exec("--wait", "echo not the parents").json();

    first.release();
    parent.await_line("agent_settled");
    assert_eq!(told(&world, &runs), (vec![1, 0, 0], 1));
    // Nobody but the extension starts the next daemon.
    world.kill_daemon();
    second.release();
    parent.await_line("agent_settled");
    assert_eq!(told(&world, &runs), (vec![1, 1, 0], 2));

    parent.finish();
    third.release();
    world.ended(&runs[2]);
    let (seq, mut parent) = (world.seq(), open("--continue"));
    parent.await_line("agent_settled");
    world.await_event_after(seq, "inbox.acknowledged", runs[0].str("/owner"));
    parent.finish();
    assert_eq!(told(&world, &runs), (vec![1, 1, 1], 3));
    assert_has(
        world.say("inbox").env("PI_SESSION_ID", runs[0].str("/owner")).text(),
        "Nothing new.",
    );
}

#[test]
fn after_a_handoff_the_user_is_in_the_fork_and_comes_back() {
    let world = installed();
    world.write("task", "@@ write made text\n@@ say FORKS-REPORT");
    let implement = "cwctl checkpoint --entry this-turn --dest ../pinned; cwctl implement ../pinned --location worktree --prompt-file ../task";
    world.write("prompt", format!("Plan it.\n@@ bash {implement}\n@@ say The plan."));
    let mut terminal = world.terminal("pi --provider mock --model planner \"$(cat ../prompt)\"");
    terminal.shows(&["worktrees/h-"]);
    terminal.shows(&["FORKS-REPORT"]);
    let run = world.say("goal status").json()["status"].take();
    assert_eq!(world.leases()[0]["path"], run["cwd"]);
    let seq = world.seq();
    terminal.press(&["C-d"]);
    terminal.shows(&["is complete, as run"]);
    world.await_event_after(seq, "inbox.acknowledged", run.str("/owner"));
    assert_eq!((world.leases(), told(&world, &[]).1), (json!([]), 0));
    terminal.press(&["C-d"]);
    terminal.shows(&["[exit 0]"]);
}

#[test]
fn installing_says_what_it_will_write_and_keeps_what_was_there() {
    let world = World::new();
    let skill = world.write("home/.selesai/agent/skills/cwctl/SKILL.md", "Mine.");
    let before = tree(&world.path("home"));
    let said = world.say("integrations install sai").text();
    assert_has(&said, &format!("replace     {}", skill.display()));
    assert_has(&said, "Nothing was written.");
    assert_eq!(tree(&world.path("home")), before);
    assert_eq!(
        world.say("integrations install sai --yes").json().each("files", "action"),
        ["replace", "create", "create"]
    );
    assert_eq!(
        world.say("integrations install sai --yes").json().each("files", "action"),
        ["keep"; 3]
    );
    assert_eq!(read(skill.with_added_extension("old")), "Mine.");
    world.say("integrations install claude --yes").refused(2, "agent-missing");
    assert!(!world.path("home/.claude").exists());
}
