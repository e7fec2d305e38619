//! Boards, handoffs and `attach`.

use crate::support::{agents::*, *};

fn a_board_is_taken_to_its_end(world: AgentWorld) {
    let task = |title, script| {
        format!("- [ ] {title}\n  @@ bash {script}\n  @@ say Result: ready for review\n")
    };
    world.write(
        "repo/todo.md",
        task("T1 One", "echo 1 > one") + &task("T2 Two (after T1)", "cp one two"),
    );
    let checkpoint =
        world.say(&format!("checkpoint --todo todo.md --entry {}", world.begin("Plan it."))).json();
    world
        .say(&format!(
            "plan start {} --model {} --accept-on-check --check true --wait",
            checkpoint.id(),
            world.agent.writer()
        ))
        .json();
    world.say("plan finish").json();
    assert_eq!(read(world.repo.join("two")), "1\n");
}

fn a_handoff_gets_the_plannings_edits_and_the_planners_model(world: AgentWorld) {
    world.commit(&[("notes.txt", "a\nold\nz\n")]);
    let edit = world.agent.pick([
        r#"call edit {"path": "notes.txt", "edits": [{"oldText": "old", "newText": "planned"}]}"#,
        "call Read {\"file_path\": \"notes.txt\"}\n@@ call Edit {\"file_path\": \"notes.txt\", \"old_string\": \"old\", \"new_string\": \"planned\", \"replace_all\": true}",
        r#"call exec await tools.apply_patch("*** Begin Patch\n*** Update File: notes.txt\n@@\n-old\n+planned\n*** End Patch")"#,
    ]);
    let checkpoint = world.pin_turn(
        &world.begin(&format!("Plan it.\n@@ write new.txt sketch\n@@ {edit}\n@@ say THE-PLAN")),
    );
    world.within(&world.repo, "echo mine >> notes.txt; touch unrelated");
    let implement =
        world.say(&format!("implement {checkpoint} --location worktree --context fresh --wait"));
    let run = implement.flag("--prompt", "@@ bash cat * > made").json()["status"].take();
    assert_eq!(read(run.path("/cwd").join("made")), "sketch\na\nplanned\nz\n");
    assert_eq!(
        [run.str("/resolved/model"), run.str("/resolved/thinking")],
        [world.agent.planner(), "high"]
    );
    assert_has(world.model.last_request(), "> THE-PLAN");
    assert_eq!(world.shown(), []);
}

fn a_goal_goes_on_in_one_conversation_and_pays_for_each_turn_once(world: AgentWorld) {
    let implement = world.say(&format!("implement {} --execution goal --wait", world.planned()));
    let goal = implement
        .flag("--check", "grep -q xx count")
        .flag("--prompt", "@@ bash printf x >> count\n@@ say Counted.")
        .json();
    assert_eq!(
        (goal.str("/state"), &goal["turns"], &goal["usage"]["totalTokens"]),
        ("complete", &json!(2), &json!(1000))
    );
    let cost = |usage: &Value| (usage["costUsd"].as_f64().unwrap() * 1e6).round();
    assert_eq!(cost(&goal["usage"]), 2.0 * cost(&goal["status"]["usage"]));
    let answers = world.shown().into_iter().filter(|(role, _)| *role == "assistant");
    assert_eq!(Vec::from_iter(answers.map(|it| it.1)), ["The plan.", "Counted."]);
}

/// The agent's real interface would need a terminal, so its arguments go to a turn without one.
fn attach_goes_on_with_the_workers_conversation(world: AgentWorld) {
    let run = world
        .fork(&world.planned(), "--wait --isolation worktree", "@@ write made text\n@@ say Made.")
        .json();
    super::takeover::attach(&world, &run, "", r"Why?\n@@ say Because.").text();
    assert_eq!(world.shown().last().unwrap().1, "Made.");
    assert!(world.agent.writer().ends_with(world.model.last_request().str("/model")));
    assert_has(world.cwctl(["inspect", run.str("/sessionFile")]).text(), "Because.");
}

conformance!(
    a_board_is_taken_to_its_end,
    a_handoff_gets_the_plannings_edits_and_the_planners_model,
    a_goal_goes_on_in_one_conversation_and_pays_for_each_turn_once,
    attach_goes_on_with_the_workers_conversation,
);
