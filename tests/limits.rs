//! What the queue and the user see while a provider turns workers away.

use crate::support::*;

#[test]
fn a_storm_of_refusals_spends_no_attempt_and_lowers_the_providers_limit() {
    let world = World::new();
    let task = |id| {
        let mark = world.path(format!("refused-{id}"));
        let script = format!(
            "mkdir {} && refuse '429 Try again in 50ms'; touch {id}; finish",
            mark.display()
        );
        format!("- [ ] T{id} Task\n  {script}\n")
    };
    let todo = String::from_iter((1..=6).map(task));
    world.board(&todo, "--side-by-side --accept-on-check --check true").json();
    let board = world.say("plan wait").json();
    assert_eq!(
        (board.str("/state"), board.each("tasks", "attempts")),
        ("ready", vec![json!(1); 6])
    );
    assert_eq!(world.say("queue").json()["limits"]["lowered"]["mock"]["limit"], 1);
}

#[test]
fn a_pause_shows_its_end_holds_back_its_provider_alone_and_becomes_a_need() {
    let world = World::new();
    world.settings_file("workers.patienceSeconds = 0");
    world.say("queue --agents 1").json();
    let refused = world.start_reader("refuse '429 Please try again in 2h'");
    let waited = world.on("wait", &refused).json_exiting(3);
    assert_eq!(waited["attention"][0]["kind"], "stalled");
    let pause = &waited["pending"][0]["pause"];
    assert!(pause["kind"] == "rate-limit" && pause.str("/until") > pause.str("/since"), "{pause}");
    assert_has(world.on("status", &refused).text(), "paused      until 20");
    assert_eq!(world.say("inbox").json().each("items", "kind"), ["needs"]);

    let behind = world.start_reader("finish");
    assert_has(&behind["held"], "turned away");
    let with_fallback = world.start("finish").args(["--fallback", "other", "--wait"]);
    assert_has(with_fallback.json().warning("fallback-unknown"), "`other`");
    assert_eq!(world.on("stop", &refused).json().ending(), "stopped");
    assert_eq!(world.ended(&behind).ending(), "finished-unreviewed");
}

#[test]
fn a_wait_for_a_reset_spends_no_other_runs_quota_and_names_only_a_time_that_was_given() {
    for (reset, told) in
        [("resets_at: 1893456000", "resets at 2030-01-01 00:00 UTC, then"), ("", "resets, then")]
    {
        let world = World::new();
        world.say("queue --agents 1").json();
        let gate = world.gate();
        let script = format!("{gate}; refuse '429 usage_limit_reached {reset}'");
        let waiting = world.start(&script).args(["--resume-at-reset"]).json();
        let unasked = world.start_reader("finish");
        gate.open();
        assert_has(&world.on("wait", &unasked).json_exiting(3)["attention"][0]["message"], told);
        let pause = world.status(&waiting)["pause"].take();
        assert_eq!(pause.str("/until").starts_with("2030-01-01T00:00:0"), !reset.is_empty());
    }
}

#[test]
fn a_substitute_for_the_fallback_fails_like_any_other() {
    let world = World::new();
    let script = "[[ $model == writer ]] && refuse '529 Overloaded'; model=third; finish";
    let run = world.start(script).args(["--fallback", "mock/second", "--wait"]).json_exiting(1);
    assert_eq!(
        (&*run.ending(), run.str("/switches/0/to")),
        ("failed model-mismatch", "mock/second")
    );
}

#[test]
fn a_board_at_a_usage_limit_is_told_to_wait_and_later_to_try_at_once() {
    let world = World::new();
    let limit = world.write("limit", "");
    let script = format!(
        "[ -e {} ] && refuse '429 usage_limit_reached resets_at: 1893456000'; finish",
        limit.display()
    );
    world.say("queue --agents 1").json();
    let todo = format!("- [ ] T1 One\n  {script}\n- [ ] T2 Two\n  {script}\n");
    let started = world.board(&todo, "--side-by-side --parallel 2 --fallback wirter").json();
    assert_has(started.warning("fallback-unknown"), "Did you mean `writer`?");
    let board = world.say("plan wait").json_exiting(3);
    assert_has(&board["attention"][0]["remedy"], "--resume-at-reset");

    let seq = world.seq();
    world.say("plan resume --resume-at-reset").json();
    let paused = world.await_matching(seq, |event| event["type"] == "run.paused");
    assert_has(world.say("plan status").text(), "until 2030-01-01");
    assert_eq!(world.say("plan status").json()["attention"], json!([]));
    std::fs::remove_file(limit).unwrap();
    world.cwctl(["resume", paused.str("/run")]).json();
    assert_eq!(world.task_states(&world.rested()), "T1:review T2:review");
}
