use crate::support::*;

const EVERY_SECOND: &str = "* * * * * *";

fn every_second(world: &World, flags: &str, script: &str) -> Value {
    let add = world.say(&format!("schedule add {flags}")).flag("--cron", EVERY_SECOND);
    add.running(["bash", "-c", script]).env("SECRET", "of-the-submitter").json()
}

/// The run of the schedule's next fire.
fn next_run(world: &World, schedule: &Value) -> Value {
    json!({"id": world.await_event_after(world.seq(), "schedule.fired", schedule.id())["run"]})
}

fn printed(world: &World, run: &Value) -> String {
    world.on("logs -f --stream stdout", run).text()
}

#[test]
fn a_command_a_worker_and_a_wake_up_each_fire_once_as_a_run() {
    let world = World::new();
    world.write("task/prompt.md", "finish");
    let request = json!({"checkpoint": world.checkpoint(), "model": "mock/writer", "promptFile": "prompt.md"});
    let add = || world.say("schedule add --in 100ms");
    for (schedule, kind) in [
        (add().running(["cat"]).json(), "command"),
        (
            add().flag("--request", world.write("task/request.json", request.to_string())).json(),
            "agent",
        ),
        (add().flag("--wake", "Look at CI").json(), "wake"),
    ] {
        let fire = world.await_event("schedule.fired", schedule.id());
        let run = world.ended(&json!({"id": fire["run"]}));
        assert_eq!((run.str("/kind"), &*run.ending()), (kind, "finished-unreviewed"));
        assert_eq!(run["schedule"], schedule["id"]);
        assert_eq!(fire["text"].as_str(), (kind == "wake").then_some("Look at CI"));
        let now = world.on("schedule show", &schedule).json();
        assert_eq!(now["lastRunState"], "finished-unreviewed");
        assert_eq!(
            (now.str("/state"), &now["fired"], &now["nextFire"]),
            ("done", &json!(1), &Value::Null)
        );
    }
}

#[test]
fn a_fire_is_skipped_and_noted_while_the_last_one_runs_unless_overlap_was_asked_for() {
    let world = World::new();
    let schedule = every_second(&world, "--name nightly", "exec sleep 1000");
    let skipped = world.await_event("schedule.skipped", schedule.id());
    let runs = world.say("list").json().each("runs", "id");
    assert_eq!(runs.len(), 1);
    assert_has(skipped.str("/text"), runs[0].as_str().unwrap());
    assert_has(world.say("schedule show nightly").text(), "skipped: run ");

    world.say("schedule edit nightly --overlap").json();
    world.await_event("run.started", next_run(&world, &schedule).id());
    assert_eq!(world.status(&json!({"id": runs[0]}))["state"], "running");
    assert_eq!(world.say("schedule edit nightly --overlap=false").json()["overlap"], false);
    world.await_event_after(world.seq(), "schedule.skipped", schedule.id());
}

#[test]
fn a_schedule_is_paused_edited_resumed_and_removed() {
    let world = World::new();
    let add = world
        .say("schedule add --name job --tz Asia/Tokyo --timeout 50")
        .flag("--cron", "30 9 29 2 *");
    let schedule = add.running(["bash", "-c", "echo old"]).json();
    assert_has(schedule.str("/nextFire"), "-02-29T00:30:00Z");
    assert_has(world.say("schedule list").text(), "-02-29 09:30:00 JST");
    assert_eq!(world.say("schedule pause job").json()["nextFire"], Value::Null);
    world.say("schedule edit job --group g").flag("--cron", EVERY_SECOND).json();
    let edited = world.say("schedule edit job --shell").running(["echo new"]).cwd("/").json();
    assert_eq!((edited.str("/state"), edited.path("/exec/cwd")), ("paused", &*world.repo));

    world.say("schedule resume job").json();
    let run = world.ended(&next_run(&world, &schedule));
    assert_eq!(
        (run.str("/taskId"), run.str("/group"), &run["timeoutSeconds"]),
        ("job", "g", &json!(50.0))
    );
    assert_eq!(printed(&world, &run), "new\n");
    world.say("schedule remove job").json();
    assert_eq!(world.say("schedule list").json()["schedules"], json!([]));
    assert_eq!(world.event_types("schedule.").pop().unwrap(), "schedule.removed");
}

#[test]
fn the_submitters_environment_outlasts_a_crash_and_after_a_reboot_fires_are_held() {
    let world = World::new();
    let schedule = every_second(&world, "", "echo $SECRET");
    world.kill_daemon();
    world.say("list").env("SECRET", "of-the-restarter").json();
    assert_eq!(printed(&world, &next_run(&world, &schedule)), "of-the-submitter\n");

    world.lose_environments();
    // They do not pile up.
    world.await_matching(world.seq(), |event| {
        event["type"] == "schedule.skipped" && world.say("queue").json()["awaitingResume"] == 1
    });
    let now = world.on("schedule show", &schedule).json();
    let held = json!({"id": now["lastRun"]});
    assert_eq!(
        (&now["lacksEnvironment"], &world.status(&held)["heldFor"]),
        (&json!(true), &json!("environment"))
    );
    assert_has(world.say("doctor").run().stdout, "resume");
    world.on("schedule resume", &schedule).env("SECRET", "supplied").json();
    assert_eq!(printed(&world, &held), "supplied\n");
    assert_eq!(printed(&world, &next_run(&world, &schedule)), "supplied\n");
}

#[test]
fn a_minimal_environment_needs_no_resume_and_its_file_is_read_at_each_fire() {
    let world = World::new();
    world.write("keys.env", "export KEY='hush $one'\n");
    let schedule =
        every_second(&world, "--env-file ../keys.env", "echo \"$SECRET${KEY#hush } $HOME\"");
    // That takes the vault along.
    world.say("daemon stop --runs").json();
    let home = world.path("home");
    assert_eq!(printed(&world, &next_run(&world, &schedule)), format!("$one {}\n", home.display()));
    world.shell("grep -rq 'hush .one' \"$CWCTL_ROOT\"").run().exits(1);

    world.write("keys.env", "hush two\n");
    let failed = world.await_event("schedule.refused", schedule.id());
    assert_has(failed.str("/text"), "keys.env");
    assert_lacks(failed, "hush");
    world.write("keys.env", "KEY=mended");
    next_run(&world, &schedule);
    assert!(printed(&world, &next_run(&world, &schedule)).starts_with("mended "));
}

#[test]
fn a_fire_that_was_queued_at_a_reboot_gets_its_minimal_environment_again() {
    let world = World::new();
    world.say("queue --commands 1").json();
    let ahead = world.exec("", "cat").json();
    world.write("keys.env", "KEY=hush");
    let schedule = world
        .say("schedule add --in 1ms --env-file ../keys.env --shell")
        .running(["echo $KEY"])
        .json();
    let run = json!({"id": world.await_event("schedule.fired", schedule.id())["run"]});
    world.lose_environments();
    world.on("stop", &ahead).json();
    assert_eq!(world.ended(&run).ending(), "finished-unreviewed");
    assert_eq!(printed(&world, &run), "hush\n");
}

#[test]
fn fires_that_fell_into_an_absence_are_noted_once_and_not_replayed() {
    let world = World::new();
    let once = world.say("schedule add --in 1h --wake").json();
    let daily = world.say("schedule add --wake").flag("--cron", "0 0 1 1 *").json();
    world.say("daemon stop").json();
    let daemon = world.cwctld().env("LD_PRELOAD", world.clock_jump());
    let mut daemon = daemon.env("JUMP_IF_EXISTS", world.write("two-years-on", "")).spawn();
    daemon.await_note("listening");
    for (schedule, state, least) in [(once, "done", 1), (daily, "active", 2)] {
        world.await_event("schedule.missed", schedule.id());
        let now = world.on("schedule show", &schedule).json();
        assert_eq!((now.str("/state"), now.str("/lastFire/outcome")), (state, "missed"));
        assert!(now["missed"].as_u64() >= Some(least), "{now:#}");
    }
    assert_eq!(world.event_types("schedule.m").len(), 2);
    assert_eq!(world.say("list").json()["runs"], json!([]));
    world.say("daemon stop").json();
}

#[test]
fn bad_schedules_are_refused_with_an_example() {
    let world = World::new();
    for (flag, value, example) in [
        ("--cron", "every day", "30 9 * * MON-FRI"),
        ("--cron", "61 * * * *", "30 9 * * MON-FRI"),
        ("--cron", "0 0 30 2 *", "30 9 * * MON-FRI"),
        ("--cron", "*/90 * * * *", "a step of 90"),
        ("--cron", "", "30 9 * * MON-FRI"),
        ("--at", "2001-01-01 09:00", "in the past"),
        ("--at", "noonish", "18:30"),
        ("--in", "10", "10m"),
        ("--in", "-5m", "10m"),
        ("--name", "no-time", "--in 10m"),
    ] {
        let add = world.say("schedule add").flag(flag, value).running(["true"]);
        assert_has(add.refused(2, "invalid-input"), example);
    }
    for (flags, said) in [
        ("--tz Mars/Olympus --wake", "Europe/Berlin"),
        ("--at 9:00 --wake", "one of"),
        ("", "--wake"),
        ("--wake --timeout 5", "one thing"),
        ("--write --model a/b", "one thing"),
        ("--model mock/writer", "checkpoint"),
    ] {
        assert_has(
            world.say(&format!("schedule add --in 1h {flags}")).refused(2, "invalid-input"),
            said,
        );
    }
    assert_has(
        world.say("schedule add --in 1h").running(["make test"]).refused(2, "not-found"),
        "--shell",
    );
    assert_eq!(world.say("schedule list").json()["schedules"], json!([]));
    world.say("schedule add --in 1h --name nightly --wake").json();
    world.say("schedule add --in 2h --name nightly --wake").refused(2, "exists");
    assert_has(world.say("schedule pause nightyl").refused(2, "not-found"), "`nightly`");
}
