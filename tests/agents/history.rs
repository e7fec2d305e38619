//! What reaches the model is held against what the agent itself sent on the parent's next turn.

use crate::support::{agents::*, *};

/// Has the parent go on, and returns what its model was shown.
fn go_on(world: &AgentWorld, answer: &str) -> (String, Vec<(&'static str, String)>) {
    (world.tell(&format!("More.\n@@ say {answer}")), world.shown())
}

#[track_caller]
fn assert_forks_with(world: &AgentWorld, entry: &str, expected: &[(&str, String)]) {
    let run = world.fork(&world.pin_turn(entry), "--wait", "@@ say Mine.").json();
    assert_eq!(world.shown(), expected);
    assert_eq!((&run["usage"]["turns"], &run["usage"]["totalTokens"]), (&json!(1), &json!(250)));
    assert!(!run.each("warnings", "kind").contains(&json!("compacted")));
}

fn texts<'a>(said: &'a [(&str, String)], wanted: &str) -> Vec<&'a str> {
    said.iter().filter(|(role, _)| *role == wanted).map(|(_, text)| &**text).collect()
}

fn calls_made_at_once_keep_all_their_results(world: AgentWorld) {
    let plan = world.begin("Look.\n@@ bash echo FIRST ;; echo SECOND ;; echo THIRD\n@@ bash echo FOURTH\n@@ say The plan.");
    let (_, expected) = go_on(&world, "Later.");
    let results = texts(&expected, "result").concat();
    ["FIRST", "SECOND", "THIRD", "FOURTH"].iter().for_each(|it| assert_has(&results, it));
    let (source, before) = (world.session(), sha256(world.session().path("/path")));
    assert_forks_with(&world, &plan, &expected);
    assert_eq!((world.session(), sha256(source.path("/path"))), (source, before));
}

fn a_rewind_leaves_the_other_branch_out(world: AgentWorld) {
    let first = world.begin("Plan it.\n@@ say First.");
    let (dropped, _) = go_on(&world, "Dropped.");
    let second = world.rewind(&first, &dropped, "Otherwise.\n@@ say Second.");
    let (_, expected) = go_on(&world, "Later.");
    assert_eq!(texts(&expected, "assistant"), ["First.", "Second."]);
    assert_forks_with(&world, &second, &expected);
}

fn a_compaction_before_the_turn_holds_and_one_after_it_does_not(world: AgentWorld) {
    world.begin("Plan it.\n@@ say Forgotten.");
    let (early, _) = go_on(&world, "Early.");
    let (_, whole) = go_on(&world, "Third.");
    world.compact();
    let (plan, _) = go_on(&world, "The plan.");
    let (_, compacted) = go_on(&world, "Later.");
    world.compact();
    assert_eq!(texts(&whole, "assistant"), ["Forgotten.", "Early."]);
    assert!(!texts(&compacted, "assistant").contains(&"Forgotten."));
    assert_forks_with(&world, &early, &whole);
    assert_forks_with(&world, &plan, &compacted);
}

fn a_session_is_found_in_every_way_and_known_by_its_content(world: AgentWorld) {
    let entry = world.begin("Plan it.\n@@ bash true\n@@ say The plan.");
    let session = world.session();
    assert_eq!(
        [session.str("/agent"), session.str("/lastTurn/preview")],
        [world.agent.name(), "The plan."]
    );
    let copy = world.write("copy.txt", read(session.path("/path")));
    for named in [session.id(), session.str("/path"), copy.to_str().unwrap()] {
        let found = world.cwctl(["inspect", named, "--grep", "PLAN"]).cwd(world.path("tmp")).json();
        assert_eq!(
            (&found["agent"], found.each("turns", "id")),
            (&session["agent"], vec![json!(entry)])
        );
        let pinned = world
            .cwctl(["checkpoint", "--source", named, "--entry", &entry])
            .cwd(world.path("tmp"))
            .json();
        assert_eq!((&pinned["sessionId"], pinned.path("/cwd")), (&session["id"], &*world.repo));
    }
    assert_eq!(world.say("sessions").cwd(world.path("tmp")).json()["sessions"], json!([]));
    world.cwctl(["inspect", &session.id()[1..]]).refused(2, "not-found");
    world.say("checkpoint --entry this-turn").refused(2, "not-a-completed-turn");

    let (known, unknown) = world.agent.pick([
        ("\"version\":3", "\"version\":4"),
        ("\"version\":\"2.", "\"version\":\"3."),
        ("\"paginated\"", "\"folded\""),
    ]);
    world.write("copy.txt", read(&copy).replace(known, unknown));
    let pin = world.cwctl(["checkpoint", "--entry", &entry]).flag("--source", &copy);
    let refusal = pin.refused(2, "session-version");
    assert_eq!(refusal.contains("`codex migrate-rollouts --apply`"), world.agent == Agent::Codex);
}

fn a_turn_that_failed_cannot_be_pinned(world: AgentWorld) {
    world.opening("@@ http 400").run();
    let turn = world.say("inspect").json()["turns"][0].take();
    assert_eq!(turn["complete"], false);
    assert_has(
        world.cwctl(["checkpoint", "--entry", turn.id()]).refused(2, "not-a-completed-turn"),
        "ended in an error",
    );
}

fn an_agent_pins_the_turn_that_it_is_in(world: AgentWorld) {
    world.say("list").text();
    for (at, (last, ending)) in
        [("say The plan.", "finished-unreviewed"), ("http 400", "failed checkpoint-failed")]
            .iter()
            .enumerate()
    {
        let start = format!(
            "{CWCTL} start --json --checkpoint ../pin{at} --model {} --prompt Go. > ../held.json",
            world.agent.writer()
        );
        world.opening(&format!("@@ bash {CWCTL} checkpoint --json --entry this-turn --dest ../pin{at} > ../pending.json; {start}\n@@ {last}")).run();
        let (pending, held) =
            (read_json(world.path("pending.json")), read_json(world.path("held.json")));
        assert_eq!(
            (pending.str("/chosenBy"), &held["owner"]),
            ("calling-agent", &world.session()["id"])
        );
        assert_eq!(world.ended(&held).ending(), *ending);
        assert_eq!(world.shown().last().is_some_and(|it| it.1 == "The plan."), at == 0);
    }
}

conformance!(
    calls_made_at_once_keep_all_their_results,
    a_rewind_leaves_the_other_branch_out,
    a_compaction_before_the_turn_holds_and_one_after_it_does_not,
    a_session_is_found_in_every_way_and_known_by_its_content,
    a_turn_that_failed_cannot_be_pinned,
    an_agent_pins_the_turn_that_it_is_in,
);
