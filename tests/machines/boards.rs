//! Boards and handoffs whose tasks run on other machines.

use super::TODO;
use crate::support::{far::Far, *};

#[test]
fn a_board_is_worked_checked_and_reviewed_there_and_lands_here() {
    let world = World::new();
    let far = Far::new(&world, "");
    far.set_variables("\"FAKE_REVIEW=test -e one && finish 'Verdict: accept'\"");
    let flags = "--on big --accept-on-check --review mock/writer";
    let plan = world.board(TODO, flags).flag("--check", "test $MACHINE = big").json();
    assert_eq!(plan["on"], json!(["big"]));
    let plan = world.rested();
    assert_eq!(world.task_states(&plan), "T01:integrated T02:integrated");
    assert_eq!(
        Vec::from_iter(world.reviews().iter().map(|run| run["machine"].clone())),
        ["big"; 3]
    );
    world.say("plan finish").json();
    assert_eq!(read(world.repo.join("two")), "big\n");
    assert_eq!(read(world.repo.join("todo.md")), TODO.replace("[ ]", "[x]"));
    world.assert_no_worktree();
    world.say("daemon stop").text();
    assert_eq!(far.holds("worktrees"), [""; 0]);
}

#[test]
fn a_task_that_fails_its_check_there_with_no_change_has_a_worktree_here_to_fix_it_in() {
    let world = World::new();
    let far = Far::new(&world, "");
    world.board("- [ ] T1 One\n  finish\n", "--on big").flag("--check", "test -f two").json();
    world.rested();
    let run = world.task("T1");
    assert_eq!(run["worktree"]["keptBecause"], "its check fails");
    world.write(format!("{}/two", run.str("/worktree/path")), "by hand\n");
    world.on("accept", &run).json();
    world.say("plan finish").json();
    assert_eq!(read(world.repo.join("two")), "by hand\n");
    world.assert_no_worktree();
    world.say("daemon stop").text();
    assert_eq!(far.holds("worktrees"), [""; 0]);
}

#[test]
fn a_pool_is_filled_by_its_slots_and_a_task_may_name_its_machine() {
    let world = World::new();
    let (_big, small) = (Far::new(&world, "slots = 2"), Far::unlisted(&world, "small"));
    small.list("slots = 1");
    let gates = [(); 4].map(|()| world.gate());
    let mut todo =
        String::from_iter(gates.iter().map(|gate| format!("- [ ] Wait\n  {gate}; finish\n")));
    todo += "- [ ] Here\n  on: local\n  echo ${MACHINE-local} > where; finish\n";
    assert_has(
        world.board(&todo.replace("local\n", "bog\n"), "--on big").refused(2, "not-found"),
        "bog",
    );
    world.board(&todo, "--on big --on small --side-by-side --parallel 5").json();
    let arrivals = Vec::from_iter(gates[..3].iter().map(Gate::arrival));
    let mut machines =
        ["T01", "T02", "T03"].map(|task| world.task(task).str("/machine").to_owned());
    machines.sort();
    assert_eq!(machines, ["big", "big", "small"]);
    assert_eq!(world.task("T04")["state"], "queued");
    let here = world.say("wait T05").json()["runs"][0].take();
    assert_eq!(read(here.path("/cwd").join("where")), "local\n");
    arrivals.into_iter().for_each(|arrival| arrival.release());
    gates[3].open();
    world.rested();
}

#[test]
fn a_board_waits_out_a_lost_link_and_starts_nothing_twice() {
    let world = World::new();
    let (far, gate) = (Far::new(&world, ""), world.gate());
    let todo = format!(
        "- [ ] One\n  {0}; {gate}; touch one; finish\n- [ ] Two\n  {0}; touch two; finish\n",
        world.counted()
    );
    world.board(&todo, "--on big --accept-on-check --check true --review mock/writer").json();
    let arrival = gate.arrival();
    let run = far.running(&world.task("T01"));
    far.cut_link();
    world.await_event("run.unreachable", run.id());
    arrival.release();
    assert_eq!(world.task_states(&world.say("plan status").json()), "T01:unreachable T02:waiting");
    assert_has(world.say("plan status").text(), "big is unreachable");
    far.mend_link();
    assert_eq!(world.task_states(&world.rested()), "T01:integrated T02:integrated");
    assert_eq!(world.count(), "big\nbig\n");
}

#[test]
fn the_preflight_runs_there_and_a_machine_without_the_agent_refuses_the_board() {
    let world = World::new();
    world.commit(&[(".gitignore", ".env\n"), (".worktreeinclude", ".env\n")]);
    world.write("repo/.env", "KEY=1\n");
    let far = Far::new(&world, "");
    world.converse(&Session::new(&world.repo).user("ask", "Plan it.").answer("plan", TODO));
    let go = || world.say("go --yes --on big").flag("--check", "cat .env");
    let refusal = go().refused(3, "preflight-failed");
    assert_has(&refusal, "big");
    assert_has(&refusal, "includeFiles");
    std::fs::remove_file(far.path("bin/pi")).unwrap();
    assert_has(
        go().args(["--no-preflight"]).refused(2, "agent-missing"),
        "cwctl machine check big",
    );
    assert_eq!(world.say("plan list").json()["plans"], json!([]));
}

#[test]
fn a_handoff_is_implemented_and_verified_there() {
    let world = World::new();
    let far = Far::new(&world, "");
    far.set_variables("\"FAKE_VERIFIER=test -e made && finish\"");
    world
        .implement(
            "--on big --model mock/writer --execution goal --wait",
            "echo $MACHINE > made; finish",
        )
        .json();
    let runs = world.say("list").json();
    assert!(runs.each("runs", "machine").iter().all(|machine| machine == "big"), "{runs:#}");
    assert_has(world.say(&format!("diff {}", runs["runs"][1].id())).text(), "+big");
}
