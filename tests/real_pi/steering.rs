use crate::support::{
    pi::{PiWorld, entries, text_of},
    *,
};

#[test]
fn a_worker_is_steered_in_the_middle_of_its_run_and_across_a_crash() {
    let world = PiWorld::new();
    let gate = world.gate();
    let script = format!("@@ bash {gate}\n@@ bash touch unsteered\n@@ say Result: blocked");
    let run =
        world.start_from(&world.plan(), &script).args(["--steerable", "--thinking", "low"]).json();
    let arrival = gate.arrival();
    world.await_matching(0, |event| {
        event["progress"]["tool"].as_str().is_some_and(|it| it.contains("gate-"))
    });
    let text = "/quit Do this instead.\n@@ bash touch steered\n@@ say Result: ready for review";
    assert_eq!(world.on("send --timeout 0", &run).args([text]).json()["state"], "pending");
    // Pi has taken it for its next turn.
    world.on("logs -f --stream events", &run).spawn().await_line("queue_update");
    world.kill_daemon();
    arrival.release();

    let run = world.ended(&run);
    assert_eq!((&*run.ending(), run.str("/claim")), ("finished-unreviewed", "ready"));
    assert_eq!(run.each("messages", "state"), ["delivered"]);
    assert_eq!(world.git(["status", "--porcelain"]), "?? steered\n");
    assert_eq!(world.event_types("message."), ["message.pending", "message.delivered"]);
    let last = world.model.requests().pop().unwrap();
    let said: Vec<_> = last["messages"].as_array().unwrap().iter().map(text_of).collect();
    assert_eq!(said[2], "The plan.");
    assert_eq!(said.iter().filter(|it| it.contains(text)).count(), 1);
    assert_has(world.on("logs", &run).text(), "Do this instead.");
}

#[test]
fn a_message_to_a_queued_worker_follows_its_assignment() {
    let world = PiWorld::new();
    let ahead = world.exec("--write", "cat").json();
    let run = world.start("@@ bash true").args(["--steerable", "--queue"]).json();
    world.on("send --timeout 0", &run).args(["@@ say Heard."]).json();
    world.on("stop", &ahead).json();
    assert_eq!(world.ended(&run).each("messages", "state"), ["delivered"]);
    assert_eq!(world.on("report", &run).text(), "Heard.\n");
}

#[test]
fn a_wrong_model_or_level_is_caught_before_any_token_is_spent() {
    let world = PiWorld::new();
    for (choice, ending) in [
        ("--model mock/writ", "failed model-mismatch"),
        ("--model mock/plain --thinking high", "failed thinking-mismatch"),
    ] {
        let start = world.say(&format!("start --steerable --wait --prompt Go {choice}"));
        assert_eq!(start.flag("--checkpoint", world.checkpoint()).json_exiting(1).ending(), ending);
    }
    assert_eq!(world.model.requests().len(), 0);
}

#[test]
fn a_stop_asks_the_worker_to_abort_before_it_signals() {
    let world = PiWorld::new();
    let gate = world.gate();
    let run = world.start(&format!("@@ bash {gate}")).args(["--steerable"]).json();
    let _arrival = gate.arrival();
    world.on("send --timeout 0", &run).args(["@@ bash touch late"]).json();
    let run = world.on("stop", &run).json();
    assert_eq!(
        (&*run.ending(), run.each("messages", "state")),
        ("stopped", vec![json!("refused")])
    );
    // Only an abort lets Pi record how its tool ended.
    let saved = entries(run.path("/sessionFile"));
    let result = saved.iter().find(|it| it["message"]["role"] == "toolResult").unwrap();
    assert_has(text_of(&result["message"]), "aborted");
    assert!(!world.repo.join("late").exists());
}

#[test]
fn a_steerable_worker_is_audited_like_any_other() {
    let world = PiWorld::new();
    for (script, ending) in
        [("@@ http 500", "failed provider-error"), ("@@ cut-short", "failed truncated")]
    {
        assert_eq!(
            world.start(script).args(["--steerable", "--wait"]).json_exiting(1).ending(),
            ending
        );
    }
    world.settings(json!({"retry": {"baseDelayMs": 1}}));
    let run = world.start("@@ flaky Result: ready").args(["--steerable", "--wait"]).json();
    assert_eq!((run.str("/claim"), &run["exit"]["code"]), ("ready", &json!(0)));
}
