//! A board's order, its own copy of the list, its options and the names of its runs.

use super::PLAN;
use crate::support::*;

#[test]
fn side_by_side_starts_all_that_states_no_prerequisite() {
    let world = World::new();
    let waves = |flags: &str| {
        world.board(PLAN, format!("--dry-run {flags}").trim()).json().each("tasks", "wave")
    };
    assert_eq!([waves(""), waves("--side-by-side")], [[1, 2], [1, 1]]);
}

#[test]
fn a_misspelt_model_is_named_once_before_any_work_and_until_a_run_has_ended() {
    let warnings = |plan: &str, flags: &str| {
        World::with_plan(plan).say(format!("go --dry-run {flags}").trim()).json()["warnings"].take()
    };
    let advice = "Did you mean `writer`?";
    assert_has(warnings(PLAN, "--model mock/wirter"), advice);
    assert_has(warnings("- [ ] One\n  model: mock/wirter\n  finish\n", ""), advice);
    for flags in ["", "--model mock/writer", "--model mock/of-a-gateway", "--model mock/writer2"] {
        assert_lacks(warnings(PLAN, flags), "model-unknown");
    }
    let world = World::with_plan(PLAN);
    assert_eq!(world.say("go --yes --model mock/wirter").text().matches(advice).count(), 1);
    assert_lacks(&world.rested()["warnings"], "model-unknown");
}

#[test]
fn a_tasks_id_and_a_runs_number_name_a_run() {
    let world = World::with_plan(
        "- [ ] 1. One\n  echo 1 >> one; finish\n- [ ] 2. Two\n  touch two; finish\n",
    );
    world.commit(&[("1/file", "")]);
    world.say("go --yes").json();
    let first = world.say("wait 1").json()["runs"][0].take();
    assert_has(world.say("diff 2").refused(3, "wrong-state"), "the task 2 is waiting");
    assert_has(world.say("status 3").refused(2, "not-found"), "are 1, 2. ");
    world.say("status 1").cwd(world.path("home")).refused(2, "not-found");

    let second = world.say("retry 1 --wait").flag("--note", "Once-more.").json();
    assert_has(world.prompt_of(&second), "> Once-more.");
    assert_has(world.prompt_of(&second), "<assignment>\nOne\n\necho 1 >> one");
    assert_eq!(world.say("status r1").json()["id"], first["id"]);
    for folder in [&*world.repo.join("1"), second.path("/cwd")] {
        assert_eq!(world.say("status 1").cwd(folder).json()["id"], second["id"]);
    }
    assert_eq!(world.say("plan status r2").json()["tasks"][0]["attempts"], 2);
    assert_eq!(world.socket().call("run.status", json!({"run": "r2"}))["id"], second["id"]);
    world.say("accept 1").json();
    world.say("wait 60 2").json();

    world.board("- [ ] 2. Another\n  finish", "").json();
    assert_has(world.say("accept 2").refused(2, "invalid-input"), "more than one open board");
}

#[test]
fn a_board_goes_on_from_its_own_copy_when_the_user_switches_branch() {
    let world = World::with_plan("The plan.");
    world.commit(&[("other.md", "")]);
    world.git(["branch", "without"]);
    world.commit(&[("tasks.md", "- [x] Three\n  touch three; finish\n- [ ] An older list")]);
    world.git(["branch", "older"]);
    let list = format!("{PLAN}- [ ] Three\n  touch three; finish\n");
    world.commit(&[("tasks.md", &list)]);
    world.say("go tasks.md --yes").json();
    for (branch, task) in [("without", "T01"), ("older", "T02"), ("main", "T03")] {
        world.say(&format!("wait {task}")).json();
        world.git(["switch", branch]);
        world.say(&format!("accept {task}")).json();
        assert_eq!(world.task(task)["warnings"], json!([]));
    }
    world.say("plan finish").json();
    assert_eq!(read(world.repo.join("tasks.md")), list.replace("[ ]", "[x]"));
}

#[test]
fn an_open_boards_list_setup_check_and_model_can_be_changed() {
    let world = World::with_plan("The plan.");
    world.commit(&[(".gitignore", ".env\n")]);
    world.write("repo/tasks.md", PLAN);
    world.settings_file(&format!("[projects.{}]\ncheck = 'cat .env'", json!(world.repo)));
    assert_eq!(world.say("go tasks.md --check= --dry-run").json()["check"], Value::Null);
    world.say("go tasks.md --yes --no-preflight --wait").json_exiting(3);
    assert_eq!(world.task("T01").ending(), "failed check");

    world.say("plan amend --thinking much").refused(2, "invalid-input");
    let amend = world.say("plan amend --model mock/writer").flag("--setup", "echo KEY > .env");
    amend.flag("--check", "grep KEY .env").json();
    let retried = world.say("retry T01 --wait").json();
    assert_eq!(
        [retried.str("/check/command"), retried.str("/resolved/model")],
        ["grep KEY .env", "writer"]
    );
    // What a retry is given stays with its task.
    world.say("retry T01 --wait --check true").json();
    assert_eq!(world.say("retry T01 --wait").json()["check"]["command"], "true");

    world.write("repo/tasks.md", PLAN.replace("cp one two", "cp one second"));
    let board = world.say("plan amend").json();
    assert_eq!(world.task_states(&board), "T01:review T02:waiting");
    world.say("accept T01").json();
    world.review("T02");
    assert_eq!(world.task("T02")["check"]["command"], "grep KEY .env");
    world.say("plan finish").json();
    assert_eq!(world.git(["ls-files"]), ".gitignore\none\nsecond\n");
}

#[test]
fn tasks_with_no_box_are_not_run_again_once_they_have_landed() {
    let world = World::with_plan("The plan.");
    let list = "# Plan\n### Task 1: One\ntouch one; finish\n### Task 2: Two\ntouch two; finish\n";
    world.write("repo/plan.md", list);
    world.say("go plan.md --yes").json();
    world.review("1");
    world.say("wait 2").json();
    world.say("plan finish --partial").json();
    assert_eq!(read(world.repo.join("plan.md")), list);
    assert_eq!(world.task_states(&world.say("go plan.md").json()), "1:done 2:waiting");
}

#[test]
fn task_masters_current_tag_is_run_and_marked_done() {
    let world = World::with_plan("The plan.");
    let tag = |script: &str, status: &str| json!({"tasks": [{"id": 1, "title": "One", "status": status, "details": script}]});
    let file = |first: &str, second: &str| {
        format!(
            "{:#}",
            json!({"master": tag("hang", first), "next": tag("touch one; finish", second)})
        )
    };
    world.write("repo/.taskmaster/state.json", r#"{"currentTag": "next"}"#);
    let path = world.write("repo/.taskmaster/tasks/tasks.json", file("pending", "pending"));
    world.say("go .taskmaster/tasks/tasks.json --yes").json();
    world.say("wait 1").json();
    // A status is no part of a task's text.
    world.write(&path, file("in-progress", "review"));
    world.say("retry 1 --wait").json();
    world.say("accept 1").json();
    world.say("plan finish").json();
    assert_eq!(read(path), file("in-progress", "done"));
}

#[test]
fn tasks_that_landed_while_their_list_was_on_another_branch_are_not_run_again() {
    let world = World::with_plan("The plan.");
    world.commit(&[("other.md", "")]);
    world.git(["branch", "without"]);
    world.commit(&[("tasks.md", PLAN)]);
    let board = world.say("go tasks.md --yes").json();
    world.git(["switch", "without"]);
    world.review("T01");
    world.review("T02");
    assert_has(world.say("plan finish").json().warning("not-ticked"), "leave these tasks out");
    world.git(["switch", "main"]);
    assert_has(world.say("go tasks.md --yes").refused(2, "invalid-input"), board.id());
}
