//! `--unattended`, `digest` and `plan clear`.

use crate::support::*;

const TODO: &str =
    "# Two files\n- [ ] A1 One\n  touch one; finish\n- [ ] A2 Two\n  touch two; finish\n";

fn unattended(world: &World, todo: &str, flags: &str) -> Cmd {
    world.board(todo, &format!("--unattended {flags}"))
}

#[test]
fn an_unattended_board_ends_on_its_own_branch_and_touches_nothing_of_the_users() {
    let world = World::new();
    assert_has(
        unattended(&world, TODO, "--check true").refused(2, "invalid-input"),
        "needs a budget",
    );
    assert_has(unattended(&world, TODO, "--budget-usd 5").refused(2, "invalid-input"), "--check");
    let main = world.revision("main");
    let plan = unattended(&world, TODO, "--check true --budget-usd 5 --wait").json();
    assert_eq!((plan.str("/state"), &plan["landed"]["branch"]), ("finished", &plan["branch"]));
    assert_eq!((world.revision("main"), read(world.path("repo/todo.md"))), (main, TODO.to_owned()));
    assert_eq!(world.git(["ls-tree", "--name-only", plan.str("/branch")]), "one\ntwo\n");
    assert_eq!(world.git(["worktree", "list"]).lines().count(), 1);
    assert_eq!(
        Vec::from_iter(world.reviews().iter().map(|it| it.str("/requested/model"))),
        ["planner"; 3]
    );
    assert_eq!(world.say("inbox").json().each("items", "text").len(), 1);
    assert_has(world.say("inbox").text(), "2 of 2 tasks on its branch");

    assert_eq!(world.say("plan finish").json()["landed"], plan["landed"]);
    assert_has(
        world.say("plan clear").json().warning("branch-kept"),
        "accepted work that no other branch has",
    );
    world.say("plan finish --into main").json();
    assert_eq!(read(world.path("repo/todo.md")).matches("[x]").count(), 2);
    assert!(world.repo.join("two").exists());
    world.assert_no_worktree();
}

#[test]
fn a_whole_branch_that_fails_its_checks_gets_a_task() {
    let world = World::new();
    let todo = "- [ ] A1 Task\n  - check: `test -f one`\n  touch one; finish\n- [ ] A2 Task\n  - check: `true`\n  mv one two; finish\n";
    let plan = unattended(&world, todo, "--budget-usd 5 --wait")
        .env("FAKE_ADDED", "touch one; finish")
        .json();
    assert_eq!(
        (plan.str("/state"), &*world.task_states(&plan)),
        ("finished", "A1:integrated A2:integrated fix-1:integrated")
    );
    assert_has(world.prompt_of(&world.task("fix-1")), "> $ test -f one");
}

#[test]
fn the_digest_tells_what_happened_what_it_cost_and_what_needs_the_user() {
    let world = World::new();
    assert_has(world.say("digest").text(), "Nothing has run since");
    let done = unattended(&world, TODO, "--check true --budget-usd 5 --wait").json();
    let waiting =
        world.board("# Another\n- [ ] B1\n  finish 'Result: blocked'\n", "--wait").json_exiting(3);
    let run = world.work("touch loose");
    let digest = world.say("digest --since 1h").json();
    assert_eq!(digest.each("jobs", "id"), [waiting.id(), done.id()]);
    assert_eq!(
        (&digest["usage"]["costUsd"], &digest["reviewUsage"]["costUsd"]),
        (&json!(1.75), &json!(0.75))
    );
    assert_eq!(
        (digest.str("/jobs/0/attention/0/kind"), digest.str("/attention/0/run")),
        ("blocked", run.id())
    );
    let shown = world.say("digest").text();
    for part in
        ["Two files", "2 of 2 tasks on its branch", "$1.75", "cwctl answer", "needs you   2 things"]
    {
        assert_has(&shown, part);
    }
    assert_lacks(&shown, "\nfailed");
    let failed = world.exec("--wait", "false").json_exiting(1);
    (0..20).for_each(|_| drop(world.exec("--wait", "true").json()));
    assert_eq!(world.say("digest").json()["failed"], json!([failed.id()]));
    assert_has(world.say("digest").text(), &format!("\nfailed      {}; see", failed.id()));
    let only_failed = World::new();
    only_failed.exec("--wait", "false").json_exiting(1);
    assert_has(only_failed.say("digest").text(), "needs you   nothing but what failed");
    let later = world.say("digest --since 0").json();
    assert_eq!(
        (later.each("jobs", "id"), &later["usage"]["turns"]),
        (vec![waiting["id"].clone()], &json!(0))
    );
    assert_has(world.say("digest --since 7").run().exits(2).stderr, "with its unit");
}

#[test]
fn clearing_a_stopped_board_loses_no_work_unless_it_is_told_to() {
    let world = World::new();
    let plan = world.board(TODO, "--side-by-side").json();
    world.rested();
    world.say("accept A1").json();
    assert_has(world.say("plan clear").refused(3, "wrong-state"), "plan stop");
    world.say("plan stop").json();
    let (one, two) = (world.task("A1"), world.task("A2"));
    let cleared = world.say("plan clear").json();
    assert_eq!(
        (&cleared["removed"], &cleared["archived"]),
        (&json!([one.id()]), &json!([two.id()]))
    );
    cleared.warning("branch-kept");
    assert_eq!(world.git(["worktree", "list"]).lines().count(), 1);
    world.on("worktree restore", &two).json();
    assert!(two.path("/cwd").join("two").exists());
    assert_eq!(world.say("plan clear --discard").json()["deletedBranch"], plan["branch"]);
    world.assert_no_worktree();
    assert_has(world.say("plan clear").text(), "nothing to clear");
}

#[test]
fn the_report_keeps_users_and_workers_words_as_text() {
    let world = World::new();
    let todo = "# A <b>plan</b>\n- [ ] A1 a | b \"<img src=x>\"\n  [[ $prompt == *BL[U]E* ]] || { finish 'Which colour?\\nResult: blocked'; exit; }; touch a; finish\n";
    world.board(todo, "--wait").env("FAKE_GO_ON", "touch a; finish").json_exiting(3);
    world.say("answer A1 BLUE").json();
    world.rested();
    let report = world.say("plan report").text();
    for part in [
        r#"| A1 | a \| b "\<img src=x\>" | review |"#,
        "Which colour?",
        "BLUE",
        "## What needs you",
    ] {
        assert_has(&report, part);
    }
}
