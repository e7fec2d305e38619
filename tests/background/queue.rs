use crate::support::*;

fn wait_for_all(world: &World, runs: &[Value]) -> Cmd {
    world.say("wait --all").args(runs.iter().map(Json::id))
}

#[test]
fn four_agents_run_and_the_rest_follow_in_order() {
    let world = World::new();
    let gate = world.gate();
    let first = world.start_reader(&format!("{gate}; finish"));
    let rest: Vec<_> = (0..3).map(|_| world.start_reader("hang")).collect();
    assert!(rest.iter().all(|run| run["state"] == "running"));
    let queued: Vec<_> =
        (1..=4).map(|n| world.start_reader(&format!("echo {n} >> ../order; finish"))).collect();
    assert_eq!((queued[0].str("/state"), queued[0].str("/heldFor")), ("queued", "slot"));
    assert_has(
        world.on("status", &queued[0]).text(),
        "waiting for a slot under the limit on agents",
    );
    assert_eq!(
        world.say("queue").json()["agents"],
        json!({"running": 4, "queued": 4, "paused": 0})
    );
    // Commands have a limit of their own.
    world.exec("--wait", "true").json();

    let stopped = world.on("stop", &queued[1]).json();
    assert_eq!((stopped.str("/state"), &stopped["keeper"]), ("stopped", &Value::Null));
    gate.open();
    wait_for_all(&world, &[&[first], &queued[..]].concat()).json_exiting(1);
    assert_eq!(read(world.path("order")), "1\n3\n4\n");
}

#[test]
fn limits_change_live_stop_nothing_and_outlast_the_daemon() {
    let world = World::new();
    world.say("queue --commands 1").json();
    let runs: Vec<_> = (0..3).map(|_| world.exec("", "cat").json()).collect();
    world.say("queue --commands 2").json();
    world.await_event("run.started", runs[1].id());
    world.say("limits --commands 1").json();
    world.kill_daemon();
    let queue = world.say("queue").json();
    assert_eq!(queue["commands"], json!({"running": 2, "queued": 1, "paused": 0}));
    assert_eq!(queue["limits"], json!({"agents": 4, "commands": 1, "providers": {}}));
    world.on("stop", &runs[0]).json();
    assert_eq!(world.status(&runs[2])["heldFor"], "slot");
    world.on("stop", &runs[1]).json();
    world.await_event("run.started", runs[2].id());
}

#[test]
fn a_provider_at_its_limit_holds_up_no_other() {
    let world = World::new();
    world.say("queue --provider mock=1").json();
    world.start_reader("hang");
    let second = world.start_reader("finish");
    assert_has(second.str("/held"), "agents of the provider mock");
    let other = "start --model other/writer --mode read-only --prompt hang";
    let other = world.say(other).env("FAKE_MORE_MODELS", r#",{"provider":"other","id":"writer"}"#);
    assert_eq!(other.flag("--checkpoint", world.checkpoint()).json()["state"], "running");
    world.say("queue --provider mock=none").json();
    assert_eq!(world.ended(&second).ending(), "finished-unreviewed");
}

#[test]
fn writers_that_queue_for_a_lease_take_turns() {
    let world = World::new();
    let gate = world.gate();
    let holder = world.start(&format!("{gate}; echo 0 >> log; finish")).json();
    assert_has(world.exec("--write", "true").refused(3, "lease-held"), "--queue");
    let runs = [
        holder,
        world.exec("--write --queue", "echo 1 >> log").json(),
        world.start("echo 2 >> log; finish").args(["--queue"]).json(),
        world.exec("--write --queue", "echo 3 >> log").json(),
    ];
    assert_eq!((runs[2].str("/heldFor"), &runs[2]["lease"]), ("lease", &Value::Null));
    gate.open();
    wait_for_all(&world, &runs).json();
    assert_eq!((read(world.repo.join("log")), world.leases()), ("0\n1\n2\n3\n".into(), json!([])));
}

#[test]
fn a_queued_worktree_starts_from_the_commit_of_its_submission() {
    let world = World::new();
    world.say("queue --agents 1").json();
    let (ahead, pinned) = (world.start_reader("hang"), world.revision("HEAD"));
    let run = world.isolated("git rev-parse HEAD > ../../../base; finish").json();
    world.commit(&[("later", "")]);
    world.on("stop", &ahead).json();
    assert_eq!(world.ended(&run)["worktree"]["baseRevision"], *pinned);
    assert_eq!(read(world.path("base")).trim(), pinned);
}

#[test]
fn queued_work_keeps_its_own_environment_through_a_crash_and_off_the_disk() {
    let world = World::new();
    world.say("queue --commands 1").json();
    let ahead = world.exec("", "cat").json();
    let submit = |secret| world.exec("", "echo $SECRET >> ../seen").env("SECRET", secret).json();
    let runs = [submit("hush-one"), submit("hush-two")];
    world.kill_daemon();
    world.shell("grep -rq hush- \"$CWCTL_ROOT\"").run().exits(1);
    world.on("stop", &ahead).env("SECRET", "of-the-restarter").json();
    wait_for_all(&world, &runs).json();
    assert_eq!(read(world.path("seen")), "hush-one\nhush-two\n");
}

#[test]
fn without_its_environment_a_run_is_held_and_its_waiter_told() {
    let world = World::new();
    world.say("queue --commands 1").json();
    let ahead = world.exec("", "cat").json();
    let submit = || world.exec("", "echo $SECRET >> ../seen").env("SECRET", "lost").json();
    let runs = [submit(), submit(), submit()];
    world.lose_environments();
    world.on("stop", &ahead).json();
    let waited = wait_for_all(&world, &runs).json_exiting(3);
    assert_eq!(waited.each("attention", "kind"), ["environment-lost"; 3]);
    assert_has(wait_for_all(&world, &runs).run().stdout, "cwctl resume --all");
    // Newer work does not wait behind it.
    world.exec("--wait", "true").json();
    assert!(!world.path("seen").exists());

    world.on("resume", &runs[0]).env("SECRET", "one").json();
    assert_eq!(world.say("resume --all").env("SECRET", "all").json()["runs"], 2);
    wait_for_all(&world, &runs).json();
    assert_eq!(read(world.path("seen")), "one\nall\nall\n");
}

#[test]
fn a_waiter_hears_when_a_lost_run_blocks_the_queue() {
    let world = World::new();
    world.say("queue --commands 1").json();
    let (ahead, run) = (world.exec("", "exec sleep 1000").json(), world.exec("", "true").json());
    world.lose_keeper(&ahead);
    let waited = world.on("wait", &run).json_exiting(3);
    assert_eq!(waited.str("/attention/0/remedy"), format!("cwctl recover {}", ahead.id()));
    world.on("recover --kill", &ahead).json();
    assert_eq!(world.ended(&run).ending(), "finished-unreviewed");
}

#[test]
fn bad_limits_are_refused_with_an_example() {
    let world = World::new();
    for (flags, example) in [
        ("--agents 0", "--agents 8"),
        ("--commands 10001", "1 to 10000"),
        ("--agents -1", "such as 8"),
        ("--agents many", "such as 8"),
        ("--provider mock", "anthropic=2"),
        ("--agents 2 --provider mock=0", "--agents 8"),
    ] {
        assert_has(world.say(&format!("queue {flags}")).refused(2, "invalid-input"), example);
    }
    assert_eq!(world.say("queue").json()["limits"]["agents"], 4);
}

#[test]
fn a_slot_that_came_free_in_a_reboot_goes_to_no_run_that_lacks_its_environment() {
    let world = World::without_agent();
    world.say("queue --commands 4").text();
    let runs = [(); 8].map(|()| world.exec("", "exec cat").json());
    world.lose_environments();
    for run in &runs[..4] {
        process::kill(&run["worker"]["pid"]);
        process::await_exit(&run["keeper"]["pid"]);
    }
    assert_eq!(world.say("list --active").json().each("runs", "heldFor"), ["environment"; 4]);
    assert_eq!(world.event_types("run.dequeued"), [""; 0]);
}

#[test]
fn the_first_answer_after_a_crash_has_given_away_the_slots_that_came_free() {
    let world = World::without_agent();
    world.say("queue --commands 1").text();
    let mut last = world.exec("", "exec cat").json();
    for _ in 0..5 {
        let next = world.exec("", "exec cat").json();
        world.kill_daemon();
        process::kill(&last["worker"]["pid"]);
        process::await_exit(&last["keeper"]["pid"]);
        assert_eq!(world.status(&next)["heldFor"], Value::Null);
        world.await_event("run.started", next.id());
        last = world.status(&next);
    }
}

#[test]
fn a_queued_command_whose_folder_is_gone_names_the_folder() {
    let world = World::new();
    world.say("queue --commands 1").json();
    let ahead = world.exec("", "exec cat").json();
    let folder = world.write("gone/file", "").parent().unwrap().to_owned();
    let run = world.exec("", "pwd").cwd(&folder).json();
    std::fs::remove_dir_all(&folder).unwrap();
    world.on("stop", &ahead).json();
    let run = world.ended(&run);
    assert_eq!(run.ending(), "failed spawn");
    assert_has(run.str("/failure/message"), &format!("its folder {} is gone", folder.display()));
}
