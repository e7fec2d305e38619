//! The user opens a live worker's conversation, and hands it back.

use super::questions::ask_before_touch;
use crate::support::{agents::*, *};

/// Stands in for the agent's own interface: it does `first`, and then has the real agent take one turn.
pub fn attach(world: &AgentWorld, run: &Value, first: &str, prompt: &str) -> Cmd {
    let (name, real) = (world.agent.name(), world.path("bin").join(world.agent.name()));
    let words = world.agent.pick(["\"$@\" --print", "\"$@\" --print", "exec \"${@:1:$#-1}\" -"]);
    world.script(
        &format!("interface/{name}"),
        &format!("{first}\nprintf '{prompt}' | {} {words}", real.display()),
    );
    let path = format!("{}:{}", world.path("interface").display(), world.path("bin").display());
    world.on("attach", run).env("PATH", path)
}

fn attach_takes_a_worker_over_after_its_tool_call_and_hands_it_back(world: AgentWorld) {
    let (in_tool, attached) = (world.gate(), world.gate());
    let script = format!("@@ bash {in_tool}; echo > whole\n@@ silence");
    let run = world.fork(&world.planned(), "--isolation worktree", &script).json();
    let (arrival, seq) = (in_tool.arrival(), world.seq());
    let first = format!("{attached}; echo > by-hand");
    let attaching = attach(&world, &run, &first, r"USE-TABS\n@@ say WILL-DO").spawn();
    world.await_event_after(seq, "run.updated", run.id());
    arrival.release();

    let arrival = attached.arrival();
    assert_eq!(world.status(&run)["pause"]["kind"], "attached");
    assert_has(world.on("attach", &run).run().exits(3).stderr, "is open in the hold");
    world.model.script("@@ say Result: ready for review");
    arrival.release();
    attaching.finish().exits(0);
    let run = world.ended(&run);
    assert_eq!((&*run.ending(), run.str("/claim")), ("finished-unreviewed", "ready"));
    assert_eq!(run["changes"].each("files", "path"), ["by-hand", "whole"]);
    assert_eq!(world.shown().last().unwrap().1, "WILL-DO");

    let retried = world.on("retry", &run).args(["--wait", "--prompt", "Again."]).json();
    assert_has(
        world.prompt_of(&retried),
        "> The user: USE-TABS\n> @@ say WILL-DO\n> The worker: WILL-DO\n",
    );
}

conformance!(attach_takes_a_worker_over_after_its_tool_call_and_hands_it_back);

#[test]
fn a_worker_that_asks_yields_at_once_and_a_stop_ends_its_hold_first() {
    let world = AgentWorld::new(Agent::Claude);
    ask_before_touch(&world);
    let attached = world.gate();
    let run = world.fork(&world.planned(), "--wait", "@@ bash touch made").json_exiting(3);
    assert_has(
        attach(&world, &run, &attached.to_string(), "").refused(3, "wrong-state"),
        "no terminal",
    );
    let mut terminal = world.terminal(&format!(
        "PATH={}:$PATH cwctl attach {}",
        world.path("interface").display(),
        run.id()
    ));
    let _arrival = attached.arrival();
    assert_eq!(world.status(&run).each("questions", "outcome"), ["its conversation was attached"]);
    assert_eq!(world.on("stop", &run).json().ending(), "stopped");
    assert_eq!(world.events("run.ended").last().unwrap()["subject"], run.id());
    terminal.shows(&["[exit "]);
    assert!(!world.repo.join("made").exists());
}

#[test]
fn an_attach_that_is_interrupted_leaves_the_worker_alone() {
    let world = AgentWorld::new(Agent::Claude);
    let in_tool = world.gate();
    let run = world.fork(&world.planned(), "", &format!("@@ bash {in_tool}")).json();
    let (arrival, seq) = (in_tool.arrival(), world.seq());
    let attaching = attach(&world, &run, "", "").spawn();
    let asked = world.await_event_after(seq, "run.updated", run.id());
    process::kill(attaching.child.id());
    world.await_event_after(asked["seq"].as_u64().unwrap(), "run.updated", run.id());
    arrival.release();
    assert_eq!(world.ended(&run).ending(), "finished-unreviewed");
    assert_eq!(world.event_types("run.paused").len(), 0);
}
