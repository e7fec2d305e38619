use crate::support::{
    pi::{PiWorld, text_of},
    *,
};

/// What a planning agent runs in the middle of its turn.
const PIN_AND_START: &str = "@@ bash cwctl checkpoint --json --entry this-turn --dest ../pinned > ../pending.json; \
    cwctl start --json --checkpoint ../pinned --model mock/writer --prompt Go. > ../held.json";

fn held_run(world: &World) -> Value {
    let pending = read_json(world.path("pending.json"));
    assert_eq!([pending.str("/state"), pending.str("/chosenBy")], ["pending", "calling-agent"]);
    let held = read_json(world.path("held.json"));
    assert_eq!((held.str("/state"), &held["owner"]), ("queued", &pending["sessionId"]));
    assert_has(&held["held"], pending.id());
    held
}

#[test]
fn an_agent_pins_its_own_turn_and_the_worker_gets_the_reply_that_ends_it() {
    let world = PiWorld::new();
    world.settings(json!({"retry": {"enabled": true, "baseDelayMs": 1}}));
    world.parent(&format!("{PIN_AND_START}\n@@ flaky The plan, at the second try.")).text();
    assert_eq!(world.ended(&held_run(&world)).ending(), "finished-unreviewed");

    let request = world.model.requests().pop().unwrap();
    let messages = request["messages"].as_array().unwrap();
    let last_reply = messages.iter().rfind(|message| message["role"] == "assistant").unwrap();
    assert_eq!(
        (request.str("/model"), &*text_of(last_reply)),
        ("writer", "The plan, at the second try.")
    );
}

#[test]
fn a_turn_that_ends_in_a_provider_error_fails_its_runs_with_the_cause() {
    let world = PiWorld::new();
    world.parent(&format!("{PIN_AND_START}\n@@ http 401")).text();
    let run = world.ended(&held_run(&world));
    assert_eq!(run.ending(), "failed checkpoint-failed");
    assert_has(&run["failure"], "the script says 401");
}

#[test]
fn an_agent_that_dies_in_its_turn_fails_its_runs_at_once() {
    let world = PiWorld::new();
    assert_eq!(world.parent(&format!("{PIN_AND_START}; kill -9 $PPID")).run().code, None);
    let run = world.ended(&held_run(&world));
    assert_eq!(run.str("/failure/message"), "the turn never completed: the agent exited");
    assert!(!world.path("pinned").exists());
}
