//! A board that is handed to another machine's own daemon.

use super::TODO;
use crate::support::{far::Far, *};

fn detach(world: &World, todo: &str, flags: &str) -> Cmd {
    world.converse(
        &Session::new(&world.repo).user("ask", "Plan it.").answer("plan", "See todo.md."),
    );
    world.write("repo/todo.md", todo);
    world.say(&format!("go todo.md --yes --on big --detach {flags}"))
}

#[test]
fn a_board_goes_on_while_this_machine_is_off_and_its_finish_lands_here() {
    let world = World::new();
    let (far, first, last) = (Far::new(&world, ""), world.gate(), world.gate());
    let todo = TODO
        .replace("echo $", &format!("{first}; echo $"))
        .replace("cp one", &format!("{last}; cp one"));
    let plan = detach(&world, &todo, "--accept-on-check --review mock/writer")
        .flag("--check", "test $MACHINE = big")
        .json();
    assert_eq!(plan["detachedTo"], "big");
    assert_has(detach(&world, &todo, "").refused(2, "exists"), plan.id());
    world.say("daemon stop").text();
    far.cut_link();
    first.open();
    last.open();
    world.say("plan status").refused(3, "unreachable");
    let waiting = world.say("plan wait").spawn();
    assert_eq!(world.say("machine list").json()["machines"][0]["boards"], json!([plan.id()]));
    far.mend_link();
    assert_has(waiting.finish().stdout, "T02");
    let plan = world.rested();
    assert_eq!(world.task_states(&plan), "T01:integrated T02:integrated");
    assert_has(world.say("plan diff").text(), "+big");
    assert_has(world.say("plan list").text(), plan.id());
    assert_has(world.say("digest").text(), plan.id());
    world.within(
        &world.repo,
        "echo mine > meanwhile; git add meanwhile; git commit -qm Meanwhile; echo dirty > notes",
    );
    assert_eq!(world.say("plan finish").json()["state"], "finished");
    assert_eq!(
        world.within(&world.repo, "git show HEAD:two HEAD:meanwhile; cat two notes"),
        "big\nmine\nbig\ndirty\n"
    );
    assert_eq!(read(world.repo.join("todo.md")), todo.replace("[ ]", "[x]"));
    world.assert_no_worktree();
    world.say("machine remove big").text();
    assert_eq!(tree(&far.in_home(".local/state/cwctl-guests")).len(), 0);
}

#[test]
fn its_tasks_are_judged_from_here_and_a_finish_that_is_refused_here_can_be_repeated() {
    let world = World::new();
    let _far = Far::new(&world, "");
    detach(&world, TODO, "").json();
    for task in ["T01", "T02"] {
        world.say(&format!("wait {task}")).json();
        assert_has(world.say(&format!("diff {task}")).text(), "+big");
        world.say(&format!("accept {task}")).json();
    }
    world.rested();
    world.write("repo/two", "my own, uncommitted\n");
    let before = world.revision("HEAD");
    assert_has(world.say("plan finish").run().exits(3).stderr, "two");
    assert_eq!(
        (world.revision("HEAD"), &*read(world.repo.join("two"))),
        (before, "my own, uncommitted\n")
    );
    assert_eq!(world.say("plan status").json()["state"], "ready");
    std::fs::remove_file(world.repo.join("two")).unwrap();
    world.say("plan finish").json();
    assert_eq!(read(world.repo.join("two")), "big\n");
}

#[test]
fn a_board_that_needs_this_machine_is_not_detached() {
    let world = World::new();
    let far = Far::new(&world, "");
    assert_has(detach(&world, TODO, "--on local").refused(2, "invalid-input"), "exactly one");
    world.git(["config", "commit.gpgsign", "true"]);
    assert_has(detach(&world, TODO, "").refused(2, "invalid-input"), "you sign your commits");
    assert!(!far.in_home(".local/state/cwctl").exists());
}

#[test]
fn a_name_means_the_open_board_and_never_an_older_one_here() {
    let world = World::new();
    let _far = Far::new(&world, "");
    let older =
        world.board("- [ ] One\n  touch old; finish\n", "--accept-on-check --check true").json();
    world.rested();
    world.say("plan finish").json();
    let plan = detach(&world, TODO, "--accept-on-check --check true --budget-tokens 10").json();
    assert_has(&world.rested()["nextAction"], "cwctl group set");
    for command in ["attach T01", "restore T01", "share T01", "open", "plan amend"] {
        assert_has(
            world.say(command).refused(3, "wrong-state"),
            &format!("{} is on big", plan.id()),
        );
    }
    assert_has(world.say("status r1").refused(2, "invalid-input"), "whole id");
    assert_eq!(world.say(&format!("plan status {}", older.id())).json()["state"], "finished");
    assert_eq!(world.say("plan amend --check :").json()["check"], ":");
    assert_ne!(world.say(&format!("list --group {}", plan.id())).json()["runs"], json!([]));

    world.say(&format!("group set {} --budget-tokens 1000", plan.id())).json();
    world.say("retry T01").run();
    assert_eq!(world.task_states(&world.rested()), "T01:integrated T02:integrated");
    assert_eq!(world.say("group list").json().each("groups", "name"), [older.id()]);
}

#[test]
fn a_task_that_the_board_adds_for_a_conflict_is_reached_by_its_id() {
    let world = World::new();
    let far = Far::new(&world, "");
    far.set_variables("\"FAKE_ADDED=echo both > one; git add one; finish\"");
    detach(&world, TODO, "--accept-on-check --check true").json();
    world.rested();
    world.within(&world.repo, "echo mine > one; git add one; git commit -qm Mine");
    world.say("plan finish").run().exits(3);
    world.rested();
    assert_has(world.say("diff merge-1").text(), "both");
    world.say("accept merge-1").run();
    world.rested();
    world.say("plan finish").json();
    assert_eq!(read(world.repo.join("one")), "both\n");
}
