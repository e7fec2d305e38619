//! The trial of the setup and the check.

use super::PLAN;
use crate::support::*;

#[test]
fn a_check_that_fails_in_a_fresh_worktree_starts_nothing_and_names_what_is_lacking() {
    let world = World::with_plan(PLAN);
    world.commit(&[(".gitignore", ".env\nnode_modules\n"), ("package-lock.json", "{}")]);
    world.within(&world.repo, "echo KEY=1 > .env; mkdir node_modules; touch node_modules/dep");
    let go = || {
        world
            .say("go --yes")
            .flag("--check", "echo first-line; touch litter; cat .env node_modules/dep")
    };
    let failed = go().run().exits(3);
    for part in [
        "│ first-line",
        ".env: No such file",
        "lacks your ignored .env, node_modules",
        ".worktreeinclude",
        "--setup 'npm ci'",
        "--no-preflight",
    ] {
        assert_has(&failed.stderr, part);
    }
    let error = go().flag("--setup", "echo broken; false").json_exiting(3)["error"].take();
    assert_eq!([error.str("/kind"), error.str("/output")], ["preflight-failed", "broken\n"]);
    assert_eq!((world.workers(), world.say("plan list").json()["plans"].take()), (0, json!([])));
    assert_eq!(world.say("inbox all").json()["items"], json!([]));
    world.assert_no_worktree();

    world.write("repo/.worktreeinclude", ".env\n");
    assert_lacks(go().refused(3, "preflight-failed"), "ignored .env");
    let board = go().flag("--setup", "mkdir node_modules; touch node_modules/dep").json();
    assert!(board["source"]["preflightRun"].is_string());
    assert_eq!(world.say("wait T01").json()["runs"][0]["check"]["passed"], true);
}

#[test]
fn a_daemon_that_dies_during_the_preflight_tries_once_and_starts_one_board() {
    let world = World::with_plan(PLAN);
    let (gate, count) = (world.gate(), world.path("count"));
    let setup = format!("test -e {0} || {{ echo >> {0}; {gate}; }}", count.display());
    let going = world.say("go --yes --json").flag("--setup", setup).spawn();
    let arrival = gate.arrival();
    world.kill_daemon();
    arrival.release();
    going.finish().exits(0);
    world.say("wait T01").json();
    assert_eq!(world.started_tasks(), "preflight T01");
}

#[test]
fn a_caller_that_leaves_during_the_preflight_starts_nothing() {
    let world = World::with_plan(PLAN);
    let gate = world.gate();
    let going = world.say("go --yes --json").flag("--check", gate.to_string()).spawn();
    let arrival = gate.arrival();
    drop(going);
    arrival.release();
    world.say("wait r1").json();
    // It would be refused if the first call had opened its board.
    let board = world.say("go --yes --setup true").json();
    assert_eq!(world.say("plan list").json().each("plans", "id"), [board.id()]);
}

#[test]
fn a_hook_that_needs_the_installed_packages_is_tried_too() {
    let world = World::with_plan(PLAN);
    world.commit(&[(".gitignore", "node_modules\n"), ("package-lock.json", "{}")]);
    world.write("repo/node_modules/linter", "");
    world.script("repo/.git/hooks/pre-commit", "cat node_modules/linter");
    let refusal = world.say("go --yes").refused(3, "preflight-failed");
    assert_has(&refusal, "the pre-commit hook fails in a fresh worktree");
    assert_has(&refusal, "--setup 'npm ci'");
    assert_eq!(world.workers(), 0);
    world.script("repo/.git/hooks/pre-commit", "true");
    assert!(world.say("go --yes").json()["source"]["preflightRun"].is_string());
}

#[test]
fn a_task_that_awaits_review_comes_with_what_is_wrong_with_it() {
    let world = World::with_plan("- [ ] One\n  finish");
    let board = world.say("go --yes --wait").json_exiting(3);
    assert_has(&board["attention"][0]["message"], "it changed nothing");
}
