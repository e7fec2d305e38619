use crate::support::*;
use std::fs;

fn prune(world: &World, options: &str) -> Value {
    world.cwctl(["prune"]).args(options.split_whitespace()).json()
}

#[test]
fn only_what_is_old_and_asked_for_goes() {
    let world = World::new();
    let keyed =
        || world.start("exit 1").args(["--idempotency-key", "key", "--wait"]).json_exiting(1);
    let (failed, unreviewed, going) = (keyed(), world.run("finish"), world.start_reader("hang"));
    let lost = world.start("hang").json();
    world.lose_keeper(&lost);
    // The daemon tells of the lost run in its own time.
    let files = || {
        Vec::from_iter(
            tree(&world.root)
                .into_iter()
                .filter(|path| !path.to_string_lossy().contains("told.json")),
        )
    };
    let everything = files();

    for options in ["", "--older-than 1h --unreviewed --unknown --checkpoints"] {
        assert_eq!(prune(&world, options)["bytes"], 0);
    }
    let planned = prune(&world, "--older-than 0s --dry-run");
    assert_eq!((planned.each("runs", "id"), files()), (vec![failed["id"].clone()], everything));
    assert_eq!([&planned["keptUnreviewed"], &planned["keptUnknown"]], [1, 1]);

    assert_eq!(prune(&world, "--older-than 0s")["runs"], planned["runs"]);
    assert!(!failed.path("/runDir").exists() && !world.state_file(&failed, "").exists());
    world.kill_daemon();
    world.cwctl(["status", failed.id()]).refused(2, "not-found");
    assert_eq!(tree(&world.root.join("keys")).len(), 0);

    // An unknown run stays, even when asked for, while it has a process or a lease.
    let all = "--older-than 0s --unreviewed --unknown --checkpoints";
    assert_eq!(prune(&world, all).each("runs", "id"), [unreviewed.id()]);
    process::kill(&lost["worker"]["pid"]);
    assert_eq!(prune(&world, all)["runCount"], 0);
    world.cwctl(["lease", "release", "."]).text();
    assert_eq!(prune(&world, "--older-than 0s")["runCount"], 0);
    assert_eq!(prune(&world, all).each("runs", "id"), [lost.id()]);

    world.kill_daemon();
    assert_eq!(world.cwctl(["list"]).json().each("runs", "id"), [going.id()]);
    assert!(keyed().id().starts_with("r5-"));
}

#[test]
fn a_folder_that_the_user_chose_loses_only_the_runs_own_files() {
    let world = World::new();
    for dir in ["plain", "annotated", "reused"] {
        world
            .start("exit 1")
            .args(["--wait", "--run-dir", &format!("../mine/{dir}")])
            .json_exiting(1);
    }
    let notes = world.write("mine/annotated/notes.md", "Mine.");
    let session = world.write("mine/annotated/sessions/mine.jsonl", "Mine.");
    fs::remove_dir_all(world.path("mine/reused")).unwrap();
    let report = world.write("mine/reused/report.md", "Mine too.");

    let pruned = prune(&world, "--older-than 0s");
    assert_eq!((&pruned["runCount"], pruned.each("warnings", "kind").len()), (&json!(3), 2));
    assert_eq!(
        tree(&world.path("mine")),
        [
            world.path("mine/annotated"),
            notes,
            world.path("mine/annotated/sessions"),
            session,
            world.path("mine/reused"),
            report
        ]
    );
}

#[test]
fn checkpoints_go_only_when_asked_for_unused_and_in_the_control_root() {
    let world = World::new();
    let pin = || world.pin(&Session::planned(&world.repo), "plan");
    let (unused, placed) = (pin().json(), pin().flag("--dest", "../placed").json());
    world.run("finish");
    assert_eq!(prune(&world, "--older-than 0s")["checkpointCount"], 0);
    assert_eq!(
        prune(&world, "--older-than 0s --checkpoints").each("checkpoints", "id"),
        [unused.id()]
    );
    assert!(!unused.path("/dir").exists());
    for kept in [placed.id(), world.checkpoint()] {
        assert_eq!(world.cwctl(["checkpoint", "--show", kept]).json()["state"], "pinned");
    }
}

#[test]
fn archived_runs_are_pruned_and_the_list_crosses_the_gap() {
    let world = World::new();
    let old = world.start_reader("hang");
    let archived = world.fill_journal().len();
    assert_eq!(prune(&world, "--older-than 0s --unreviewed")["runCount"], archived);
    assert_eq!(world.cwctl(["list", "--limit", "1"]).json().each("runs", "id"), [old.id()]);
    assert_eq!(fs::read_dir(world.root.join("state")).unwrap().count(), 1);
}
