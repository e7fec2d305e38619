//! Competing attempts.

use crate::support::*;

const BY_MODEL: &str = "- [ ] A1 Write it\n  case $model in short) echo 1;; long) printf '%s\\n' 1 2 3 4 5;; *) echo bad;; esac > a; finish\n";
const MODELS: &str = "--attempts mock/long,mock/short,mock/broken";

fn start(world: &World, flags: &str) -> Cmd {
    world.board(BY_MODEL, &format!("{MODELS} {flags}")).flag("--check", "grep -q 1 a")
}

#[test]
fn the_user_compares_the_attempts_and_accepting_one_archives_the_others() {
    let world = World::new();
    let plan = start(&world, "--parallel 1 --wait").json_exiting(3);
    assert_eq!(world.task_states(&plan), "A1:review");
    assert_eq!(plan["attention"].as_array().unwrap().len(), 1);
    assert_has(&plan["nextAction"], "cwctl compare A1");
    let runs = world.say("compare A1").json()["runs"].take();
    assert_eq!(
        [0, 1, 2].map(|at| runs[at].ending()),
        ["finished-unreviewed", "finished-unreviewed", "failed check"]
    );
    let shown = world.say("compare A1").text();
    for part in ["passed", "failed", "1 file, +5 -0", "$0.25", "mock/short"] {
        assert_has(&shown, part);
    }
    assert_has(world.say("accept A1").refused(2, "invalid-input"), runs[1].id());

    world.on("accept", &runs[0]).json();
    assert_eq!(world.on_branch(&plan, "a"), "1\n2\n3\n4\n5\n");
    assert_eq!(
        [1, 2].map(|at| world.status(&runs[at])["worktree"]["state"].take()),
        ["archived", "archived"]
    );
    assert_has(
        world.on("accept", &runs[1]).refused(3, "wrong-state"),
        "is accepted for A1 already",
    );
    assert_eq!(world.say("status A1").json().id(), runs[0].id());
    assert_eq!(world.say("plan finish").json()["usage"]["costUsd"], 0.75);
}

#[test]
fn the_attempts_run_side_by_side_and_an_early_verdict_stops_the_rest() {
    let world = World::new();
    let gate = world.gate();
    let todo = format!(
        "- [ ] A1 Twice\n  - attempts: 2\n  touch a; mkdir $HOME/first && {gate}; finish\n- [ ] A2\n  touch b; finish\n"
    );
    world.board(&todo, "--parallel 1").json();
    let _working = gate.arrival();
    let ended = world.await_matching(0, |event| event["type"] == "run.ended");
    let plan = world.say("plan status").json();
    assert_eq!(
        (&*world.task_states(&plan), &plan["attention"]),
        ("A1:running A2:waiting", &json!([]))
    );
    world.cwctl(["accept", ended.str("/run")]).json();
    let mut states = world.say("compare A1").json().each("runs", "state");
    states.sort_by_key(ToString::to_string);
    assert_eq!(states, ["accepted", "stopped"]);
    assert_eq!(world.rested().each("tasks", "attempts"), [2, 1]);
}

#[test]
fn a_reviewer_chooses_among_those_that_passed() {
    let world = World::new();
    let review = r#"first=$(sed -n '/^The attempt of run /{s///;s/,.*//p;q}' <<<"$prompt"); [[ $first ]] && last=$(sed -n '/^The attempt of run /{s///;s/,.*//p}' <<<"$prompt" | tail -1); finish "Verdict: accept\nChoice: $last""#;
    let plan = start(&world, "--accept-on-check --review mock/judge --wait")
        .env("FAKE_REVIEW", review)
        .json();
    assert_eq!(
        (&*world.on_branch(&plan, "a"), plan.each("tasks", "attempts")),
        ("1\n2\n3\n4\n5\n", vec![json!(3)])
    );
    assert_eq!(world.say("compare A1").json()["choice"], world.task("A1")["id"]);
    assert_eq!(world.reviews().len(), 4, "two attempts, the choice and the branch");
}

#[test]
fn with_no_choice_the_smallest_that_passed_is_taken_and_a_refused_one_never() {
    for (flags, review, landed) in [
        ("", "", "1\n"),
        ("--review mock/judge", "finish 'Verdict: accept'", "1\n"),
        (
            "--review mock/judge",
            "grep -q 5 a && finish 'Verdict: accept' || finish 'Verdict: changes'",
            "1\n2\n3\n4\n5\n",
        ),
    ] {
        let world = World::new();
        let plan = start(&world, format!("--accept-on-check --wait {flags}").trim())
            .env("FAKE_REVIEW", review)
            .json();
        assert_eq!(
            (&*world.on_branch(&plan, "a"), plan.each("tasks", "attempts")),
            (landed, vec![json!(3)])
        );
    }
}

#[test]
fn a_winner_that_meets_a_conflict_stays_the_winner() {
    let world = World::new();
    let todo = "- [ ] A1 Twice\n  - attempts: mock/one, mock/two\n  echo $model > a; git add -A; finish\n- [ ] A2\n  echo other > a; finish\n";
    let branch = world.board(todo, "--side-by-side").json()["branch"].take();
    world.rested();
    world.say("accept A2").json();
    world.on("accept", &world.say("compare A1").json()["runs"][1]).refused(3, "conflict");
    let retried = world.say(&format!("retry A1 --onto {} --wait", branch.str(""))).json();
    assert_eq!(
        world.rested().str("/nextAction"),
        format!("cwctl diff {}, then accept or reject it", retried.id())
    );
    world.say("accept A1").json();
    assert_eq!(world.on_branch(&world.say("plan wait").json(), "a"), "two\n");
}

#[test]
fn when_none_passes_each_has_its_tries_and_then_the_user_is_asked_once() {
    let world = World::new();
    let plan = world
        .board(BY_MODEL, "--attempts 2 --accept-on-check --check false --retries 1 --wait")
        .json_exiting(3);
    assert_has(&plan["attention"][0]["message"], "none of its 2 attempts has passed");
    assert_eq!(
        (plan.each("attention", "task"), plan.each("tasks", "attempts")),
        (vec![json!("A1")], vec![json!(4)])
    );
}

#[test]
fn a_wrong_number_or_agent_is_refused_with_its_line() {
    let world = World::new();
    for (todo, flags, cause) in [
        ("- [ ] A1\n", "--attempts 0", "Give from 1 to 8"),
        ("- [ ] A0\n- [ ] A1\n  - attempts: 99\n", "--dry-run", "line 2"),
        ("- [ ] A1\n  - agent: codex\n", "--dry-run", "and no model"),
    ] {
        assert_has(world.board(todo, flags).run().exits(2).stderr, cause);
    }
    let plan = world.board("- [ ] A1\n  - Model: User\n  - model: app/user.rb\n  - attempts: at most three\n  - agent: the crawler\n", "--dry-run").json();
    assert_eq!(plan["tasks"][0]["models"], json!([]));
}
