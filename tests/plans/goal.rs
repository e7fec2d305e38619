//! A goal's turns, and all that ends them.

use crate::support::*;

const STEP: &str = "printf x >> count; finish";

fn goal(world: &World, flags: &str, script: impl ToString) -> Cmd {
    world.implement(&format!("--execution goal {flags}"), script)
}

fn standing(handoff: &Value) -> String {
    format!("{} {}", handoff.str("/state"), handoff["turns"])
}

#[test]
fn it_goes_on_with_its_own_conversation_until_the_check_passes() {
    let world = World::new();
    let done = goal(&world, "--model mock/writer --thinking high --wait", STEP)
        .flag("--check", "grep -q xxx count || { echo NOT-YET; exit 1; }")
        .json();
    assert_eq!((&*standing(&done), done.str("/reason")), ("complete 3", "its check passed"));
    assert_eq!([&done["usage"]["turns"], &done["status"]["usage"]["turns"]], [3, 1]);
    assert_eq!(done["status"]["resolved"], done["requested"]);
    assert_eq!(read(done["status"].path("/sessionFile")).matches("Result: ready").count(), 3);
    assert_has(world.prompt_of(&done["status"]), "> NOT-YET");

    world.on("reject", &done["status"]).args(["--note", "ONE-MORE"]).json();
    assert_eq!(standing(&world.say("goal wait").json_exiting(3)), "blocked 3");
    world.say("goal resume").json();
    let done = world.say("goal wait").json();
    assert_has(world.prompt_of(&done["status"]), "> ONE-MORE");
    assert_eq!(world.land(&done["status"])["changes"].each("files", "path"), ["count"]);
    assert_has(world.say("goal pause").refused(3, "wrong-state"), "complete");
}

#[test]
fn with_no_check_a_verifier_that_has_none_of_the_conversation_must_agree() {
    let world = World::new();
    let verifier =
        "if grep -q xx count; then finish; else finish 'Result: blocked\\nHALF-DONE'; fi";
    let done = goal(&world, "--location worktree --verifier-model mock/judge --wait", STEP)
        .env("FAKE_VERIFIER", verifier)
        .json();
    assert_eq!(
        (&*standing(&done), &*world.started_tasks()),
        ("complete 2", "plan verifier plan verifier")
    );
    assert_has(world.prompt_of(&done["status"]), "> HALF-DONE");
    let judge = world.cwctl(["status", done.str("/verifierRun")]).json();
    assert_eq!(
        [judge.str("/mode"), judge.str("/resolved/model"), judge.str("/cwd")],
        ["read-only", "judge", done.str("/path")]
    );
    assert_lacks(read(judge.path("/sessionFile")), "Plan it.");
}

#[test]
fn a_verifier_that_fails_or_writes_has_not_agreed() {
    let world = World::new();
    let blocked = goal(&world, "--sandbox none --wait", STEP)
        .env("FAKE_VERIFIER", "touch mended; finish")
        .json_exiting(3);
    assert_has(&blocked["reason"], "read-only-violation");
    world.say("goal resume").env("FAKE_VERIFIER", "exit 1").json();
    assert_eq!(standing(&world.say("goal wait").json_exiting(3)), "blocked 1");
    world.say("goal resume").json();
    assert_eq!(standing(&world.say("goal wait").json()), "complete 1");
}

#[test]
fn each_limit_holds_it_up_until_the_parent_lifts_it() {
    let world = World::new();
    let rest = || standing(&world.say("goal wait").json_exiting(3));
    goal(
        &world,
        "--check false --max-turns 2 --budget-tokens 45",
        "[[ $IDLE ]] || printf x >> count; finish",
    )
    .json();
    assert_eq!(rest(), "out-of-turns 2");
    assert_has(world.say("goal resume").refused(3, "wrong-state"), "--max-turns");
    world.say("goal resume --max-turns 20").env("IDLE", "1").json();
    assert_eq!(rest(), "out-of-budget 3");
    world.say("daemon restart").text();
    assert_eq!(rest(), "out-of-budget 3");
    assert_eq!(
        world.say("goal budget --budget-usd 9 --budget-tokens 900").json()["budget"],
        json!({"tokens": 900, "usd": 9.0})
    );
    assert_eq!(rest(), "no-progress 4");
    let resumed = world.say("goal resume --note TRY-THIS").env("IDLE", "1").json();
    assert_eq!(rest(), "no-progress 5");
    assert_has(world.prompt_of(&resumed["status"]), "From the parent:\n> TRY-THIS");
    assert_eq!(world.say("goal stop").json()["state"], "stopped");
    world.say("goal resume").refused(3, "wrong-state");
    world.say("goal wait").json_exiting(1);
}

#[test]
fn a_worker_that_is_blocked_or_fails_is_not_driven_on_even_if_the_check_passes() {
    let world = World::new();
    let script = "eval \"${DO:-touch done; finish}\"";
    assert_eq!(
        standing(
            &goal(&world, "--check true --wait", script)
                .env("DO", "finish 'Result: blocked'")
                .json_exiting(3)
        ),
        "blocked 1"
    );
    world.say("goal resume").env("DO", "model=cheaper; finish").json();
    assert_has(&world.say("goal wait").json_exiting(3)["reason"], "model-mismatch");
    world.say("goal resume").json();
    assert_eq!(standing(&world.say("goal wait").json()), "complete 3");
}

#[test]
fn a_pause_lets_the_turn_end_and_outlasts_the_daemon() {
    let world = World::new();
    let gate = world.gate();
    goal(&world, "", format!("{gate}; {STEP}")).flag("--check", "grep -q xx count").json();
    let working = gate.arrival();
    assert_eq!(standing(&world.say("goal pause").json()), "paused 1");
    world.say("goal wait 0").json_exiting(124);
    world.kill_daemon();
    working.release();
    assert_eq!(standing(&world.say("goal wait").json_exiting(3)), "paused 1");
    world.say("goal resume").json();
    let working = gate.arrival();
    world.kill_daemon();
    working.release();
    assert_eq!(standing(&world.say("goal wait").json()), "complete 2");
}

#[test]
fn a_resume_while_the_handoff_prepares_is_kept() {
    let world = World::new();
    let gate = world.gate();
    // The handoff's folder is made by the first step that follows its opening.
    let (folder, bin) = (world.root.join("workflows"), world.path("bin"));
    let (folder, bin) = (folder.display(), bin.display());
    let waits_once = format!(
        "if [[ -d $(echo {folder}/h-*) ]] && mkdir $HOME/once 2>/dev/null; then {gate}; fi"
    );
    world.script("slow/git", &format!("{waits_once}\nexec {bin}/git \"$@\""));
    let path = format!("{}:{bin}", world.path("slow").display());
    let starting = goal(&world, "--location worktree --max-turns 1 --check false", STEP)
        .env("PATH", path)
        .spawn();
    let arrival = gate.arrival();
    let seq = world.seq();
    let resuming = world.say("goal resume --max-turns 2 --note NOTED").spawn();
    world.await_matching(seq, |event| event["type"] == "handoff.resumed");
    arrival.release();
    starting.finish();
    resuming.finish().exits(0);
    let rested = world.say("goal wait").json_exiting(3);
    assert_eq!(standing(&rested), "out-of-turns 2");
    assert_has(
        world.prompt_of(
            &json!({"runDir": world.status(&json!({"id": rested["status"]["retryOf"]}))["runDir"]}),
        ),
        "NOTED",
    );
}
