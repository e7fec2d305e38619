use crate::support::*;

#[test]
fn a_verdict_is_bound_to_the_tree_and_lists_the_new_files() {
    let world = World::new();
    world.commit(&[("file", "a\n")]);
    let run = world.work(
        "echo b > file; touch committed; git add committed; git commit -qm Add; touch debug.log",
    );
    let reviewed = world.on("diff", &run).json();
    world.write(run.path("/cwd").join("slipped-in"), "");
    world
        .on("accept", &run)
        .flag("--tree", &reviewed.str("/tree")[..12])
        .refused(3, "tree-changed");
    world.on("accept", &run).flag("--tree", "").refused(2, "invalid-input");
    world.within(run.path("/cwd"), "rm slipped-in");

    assert_has(
        world.on("accept", &run).flag("--tree", reviewed.str("/tree")).text(),
        "new file    debug.log",
    );
    world.kill_daemon();
    let accepted = world.status(&run);
    assert_eq!(
        (accepted.str("/state"), accepted.str("/verdict/tree")),
        ("accepted", reviewed.str("/tree"))
    );
    assert_eq!(accepted["verdict"]["newFiles"], json!(["committed", "debug.log"]));
    assert_eq!(read_json(run.path("/runDir").join("status.json")), accepted);
    world.on("wait", &run).text();

    for change in ["echo c > file", "git commit -q --allow-empty -m Later"] {
        world.within(run.path("/cwd"), change);
        world.on("integrate", &run).refused(3, "tree-changed");
        world.on("accept", &run).text();
    }
    world.on("integrate", &run).text();
    assert_eq!(read(world.repo.join("file")), "c\n");
    for verb in ["accept", "reject", "retry"] {
        assert_has(world.on(verb, &run).refused(3, "wrong-state"), "already integrated");
    }
}

#[test]
fn a_failed_run_that_the_user_mended_can_be_accepted() {
    for isolation in ["worktree", "none"] {
        let world = World::new();
        let start = world.start("echo wrong > new; finish").args([
            "--isolation",
            isolation,
            "--check",
            "grep right new",
        ]);
        let run = start.args(["--wait"]).json_exiting(1);
        world.write(run.path("/cwd").join("new"), "right\n");
        world.write("repo/private", "");
        let accepted = world.on("accept", &run).json();
        assert_eq!(accepted["verdict"]["newFiles"], json!(["new"]));
        assert_eq!(
            (accepted.str("/verdict/endedAs"), &*accepted.ending()),
            ("failed", "accepted check")
        );
        assert_has(accepted["verdict"].warning("changed-since-run"), "new");
        world.on("integrate", &run).text();
        assert_eq!(world.git(["show", "main:new"]), "right\n");
    }
}

#[test]
fn a_rejection_keeps_the_work_and_can_be_overturned() {
    let world = World::new();
    let run = world.work("touch new");
    let rejected = world.on("reject", &run).flag("--note", "-- no \x1b[2J tests").json();
    assert_eq!(
        (rejected.str("/state"), rejected.str("/verdict/note")),
        ("rejected", "-- no \x1b[2J tests")
    );
    assert_eq!(rejected["verdict"]["tree"], run["changes"]["tree"]);
    assert_lacks(world.on("status", &run).text(), "\x1b");
    world.on("wait", &run).run().exits(1);
    world.on("integrate", &run).refused(3, "wrong-state");
    world.on("reject", &run).flag("--note", "n".repeat(17_000)).refused(2, "limit");
    world.land(&run);
    let mut states = world.cwctl(["events"]).json();
    states["events"].as_array_mut().unwrap().retain(|it| it["run"] == run["id"]);
    let kinds = ["run.ended", "run.rejected", "run.accepted", "run.integrated"];
    assert!(states.each("events", "type").ends_with(&kinds.map(Value::from)), "{states:#}");
}

#[test]
fn only_a_worker_that_has_provably_ended_is_judged_and_never_by_a_worker() {
    let world = World::new();
    let (run, done) = (world.isolated("hang").json(), world.work("touch new"));
    for hint in ["cwctl wait", "cwctl recover"] {
        for verb in ["accept", "reject", "retry", "integrate"] {
            assert_has(world.on(verb, &run).refused(3, "wrong-state"), hint);
        }
        (hint == "cwctl wait").then(|| world.lose_keeper(&run));
    }
    world.on("recover", &run).args(["--kill"]).text();
    let meddler = world.run(&format!(
        "cwctl --json accept {0} > ../said; cwctl diff {0} > ../seen; finish",
        done.id()
    ));
    assert_eq!(read_json(world.path("said")).str("/error/kind"), "nested-launch");
    assert_has(read(world.path("seen")), "new file mode");
    assert_eq!(meddler.ending(), "finished-unreviewed");
}

#[test]
fn a_run_that_has_left_the_journal_can_still_be_judged_and_retried() {
    let world = World::new();
    let run = world.work("touch new");
    world.fill_journal();
    world.on("reject", &run).text();
    let retry = world.on("retry", &run).args(["--wait"]).json();
    world.kill_daemon();
    let first = world.status(&run);
    assert_eq!((first.str("/state"), first.str("/retriedBy")), ("rejected", retry.id()));
}

#[test]
fn in_place_later_edits_are_covered_only_when_asked_for() {
    let world = World::new();
    let run = world.run("echo workers > new; finish");
    world.write("repo/new", "edited\n");
    let accepted = world.on("accept", &run).json();
    assert_eq!(accepted["verdict"]["tree"], run["changes"]["tree"]);
    assert_has(accepted["verdict"].warning("edits-not-covered"), "new");
    world.on("accept", &run).args(["--current"]).text();
    world.on("integrate", &run).text();
    assert_eq!(world.within(&world.repo, "git status --porcelain; git show main:new"), "edited\n");
}
