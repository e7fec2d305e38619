//! What a status and a diff say that a run did.

use crate::support::*;

#[test]
fn a_run_in_place_is_credited_with_its_own_changes_only() {
    let world = World::new();
    let base =
        world.commit(&[("edited", "a\n"), ("deleted", "a\n"), ("users", "a\n"), ("shared", "a\n")]);
    world.within(
        &world.repo,
        "echo b > users; echo b >> shared; echo b > notes; truncate -s 20M dataset",
    );
    let run = world.run("echo b > edited; git commit -qm 'First' edited; rm deleted; echo c >> shared; mkdir new; printf '\\0' > new/binary; finish");
    assert_eq!(
        (run.str("/checkout/revision"), &run["checkout"]["dirtyPaths"]),
        (&*base, &json!(4))
    );
    assert_eq!(
        run["changes"]["commits"],
        json!([{"id": world.revision("HEAD"), "subject": "First"}])
    );
    let file = |path, change, added: Value, deleted: Value| json!({"path": path, "change": change, "addedLines": added, "deletedLines": deleted});
    let files = json!([
        file("deleted", "deleted", json!(0), json!(1)),
        file("edited", "modified", json!(1), json!(1)),
        file("new/binary", "added", Value::Null, Value::Null),
        file("shared", "modified", json!(1), json!(0)),
    ]);
    assert_eq!(run["changes"]["files"], files);
    assert_eq!(run.each("warnings", "kind"), ["carried-included"]);

    world.write("repo/later", "by the user\n");
    let diff = world.on("diff", &run).json();
    assert_eq!(diff["files"], files);
    assert_has(diff.str("/patch"), "@@ -1,2 +1,3 @@\n a\n b\n+c\n");
    let current = world.on("diff", &run).args(["--current"]).json();
    assert_has(current.str("/patch"), "+by the user");
    assert_has(current.warning("changed-since-run"), "later");
}

#[test]
fn finding_the_lines_that_a_worker_built_on_stores_nothing() {
    let world = World::new();
    world.commit(&[("file", "committed\n")]);
    world.write("repo/file", "committed\nmine\n");
    world.run("echo more >> file; finish").warning("carried-included");
    let list = "shopt -s globstar; ls -d **/objects/??/*";
    // The file and the tree, before the run and after it.
    assert_eq!(world.within(&world.root, list).lines().count(), 4);
}

#[test]
fn a_git_gc_spares_an_old_object_that_a_run_has_recorded() {
    let world = World::new();
    world.commit(&[("file", "a\n")]);
    let notes = world.write("repo/notes", "mine\n");
    // An object that no commit has is pruned once it is two weeks old.
    let age = "id=$(git hash-object -w notes); touch -d 2020-01-01 .git/objects/${id:0:2}/${id:2}";
    world.within(&world.repo, age);
    let run = world.run("git clean -qf; finish");
    world.git(["gc", "--quiet"]);
    world.on("restore", &run).text();
    assert_eq!(read(notes), "mine\n");
}

#[test]
fn a_hold_leaves_evidence_and_a_run_outside_git_says_that_it_has_none() {
    let world = World::new();
    world.cwctl(["lease", "hold", ".", "--", "touch", "by-hand"]).text();
    assert_eq!(
        world.cwctl(["list"]).json()["runs"][0]["changes"].each("files", "path"),
        ["by-hand"]
    );
    let run = world.start("touch new; finish").args(["--cwd", "../tmp", "--wait"]).json();
    assert_eq!((&run["changes"], &run["warnings"]), (&Value::Null, &json!([])));
    assert_has(world.on("diff", &run).refused(2, "not-found"), "outside Git");
    assert_eq!(world.on("accept", &run).json()["verdict"]["tree"], Value::Null);
    world.on("integrate", &run).refused(3, "wrong-state");

    world.git(["init", "../unborn"]);
    let first = world.start("echo a > new; finish").args(["--cwd", "../unborn", "--wait"]).json();
    assert_has(world.on("diff", &first).text(), "+++ b/new");
}

#[test]
fn a_writer_that_changed_nothing_or_what_it_does_not_own_gets_a_warning() {
    let world = World::new();
    world.commit(&[("app/src/lib", ""), ("README", "")]);
    let idle = world.run("finish");
    assert_eq!(
        (idle.str("/claim"), idle.each("warnings", "kind")),
        ("ready", vec![json!("no-changes")])
    );

    let work = "mkdir -p src/deep docs; touch src/deep/a.rs src/b.md docs/c '[id].ts' top.rs ../other; rm ../README; finish";
    let owned = ["src/**/*.rs", "./docs/", "[id].ts", "../other"]
        .map(|glob| format!("--owned-files={glob}"));
    for isolation in ["worktree", "none"] {
        let run = world
            .start(work)
            .args(["--cwd", "app", "--isolation", isolation, "--wait"])
            .args(&owned)
            .json();
        assert_eq!(
            run.warning("outside-owned-files"),
            "files outside `ownedFiles` were changed: README, app/src/b.md, app/top.rs"
        );
    }
    for glob in ["../outside", "", "*.{a,b}", "!src"] {
        world.start("finish").flag("--owned-files", glob).refused(2, "invalid-input");
    }
}

#[test]
fn a_blocked_worker_whose_check_passes_is_still_only_finished() {
    let world = World::new();
    let run = world
        .start("touch new; finish 'Result: blocked'")
        .args(["--check", "true", "--wait"])
        .json();
    assert_eq!(
        (&*run.ending(), run.str("/claim"), &run["check"]["passed"]),
        ("finished-unreviewed", "blocked", &json!(true))
    );
    world.on("integrate", &run).refused(3, "wrong-state");
}

#[test]
fn a_file_of_the_parent_checkout_that_only_becomes_ignored_has_not_changed() {
    let world = World::new();
    world.commit(&[("file", "a\n")]);
    let [_, edited] =
        ["kept", "edited"].map(|name| world.write(format!("repo/{name}.local"), "a\n"));
    let script = format!(
        "mkdir -p ~/.config/git; echo '*.local' > ~/.config/git/ignore; echo b >> {}; finish",
        edited.display()
    );
    let run = world.isolated(&script).flag("--sandbox", "none").args(["--wait"]).json();
    assert!(run.warning("parent-changed").ends_with(": edited.local"), "{}", run["warnings"]);
}

#[test]
fn unguarded_writing_into_the_parent_checkout_gets_a_warning_and_an_integration_there_does_not() {
    let world = World::new();
    world.commit(&[("file", "a\n")]);
    world.write("repo/dirty", "a\n");
    let parent = world.repo.display();
    let unguarded =
        |script: String| world.isolated(&format!("{script}; finish")).flag("--sandbox", "none");
    let run = unguarded(format!("echo b >> {parent}/dirty; echo b > {parent}/file"))
        .args(["--wait"])
        .json();
    assert_has(run.warning("parent-changed"), ": dirty, file");
    world.git(["checkout", "file"]);
    let run = unguarded(format!("git -C {parent} commit -q --allow-empty -m Astray"))
        .args(["--wait"])
        .json();
    assert_has(run.warning("parent-changed"), "HEAD moved");

    let gate = world.gate();
    let bystander = unguarded(format!("{gate}; touch own")).json();
    world.land(&world.work("echo c > file"));
    gate.open();
    assert_eq!(world.ended(&bystander).each("warnings", "kind"), ["not-carried"]);
}

#[test]
fn a_reader_that_changes_its_checkout_fails() {
    let world = World::new();
    world.commit(&[("file", "a\n"), (".gitignore", "target/\n")]);
    world.write("repo/dirty", "a\n");
    let read = |work: &str, isolation| {
        let start = world.start(&format!("{work}; finish")).args([
            "--role",
            "review",
            "--isolation",
            isolation,
            "--sandbox",
            if isolation == "none" { "none" } else { "guard" },
        ]);
        world.ended(&start.flag("--run-dir", format!("runs/{}", fastrand::u64(..))).json())
    };
    for isolation in ["worktree", "none"] {
        let tested = read("mkdir -p target; touch target/built file; git status >&2", isolation);
        assert_eq!(tested.ending(), "finished-unreviewed", "{tested:#}");
        for (work, named) in
            [("echo b >> dirty", "dirty"), ("git commit -q --allow-empty -m Astray", "its HEAD")]
        {
            let run = read(work, isolation);
            assert_eq!(run.ending(), "failed read-only-violation");
            assert_has(run.str("/failure/message"), named);
        }
    }
}

#[test]
fn a_reader_is_not_blamed_for_a_writer_even_one_that_came_and_went_before_a_crash() {
    let world = World::new();
    let (early, late, writing) = (world.gate(), world.gate(), world.gate());
    let before_writer = world.start_reader(&format!("{early}; finish"));
    let writer = world.start(&format!("{writing}; touch new; finish")).json();
    let after_writer = world.start_reader(&format!("{late}; finish"));
    writing.open();
    world.ended(&writer);
    world.kill_daemon();
    for (gate, reader) in [(early, before_writer), (late, after_writer)] {
        gate.open();
        let reader = world.ended(&reader);
        assert_eq!(reader.ending(), "finished-unreviewed");
        assert_has(reader.warning("checkout-changed"), "a writer held it meanwhile: new");
    }
}

#[test]
fn the_parent_may_tick_its_todo_while_a_reader_runs() {
    let world = World::new();
    world.commit(&[("todo.md", "- [ ] T01 Read\n")]);
    let checkpoint =
        world.pin(&Session::planned(&world.repo), "plan").args(["--todo", "todo.md"]).json();
    let start = world.start_from(checkpoint.id(), "echo '- [x] T01 Read' > todo.md; finish");
    start.args(["--role", "review", "--wait"]).json();
}

#[test]
fn a_checks_log_has_its_two_streams_in_the_order_in_which_they_were_written() {
    let world = World::new();
    let check = "for line in 1 2 3 4 5 6 7 8 9; do echo out; echo err >&2; done";
    let run = world.start("finish").flag("--check", check).args(["--wait"]).json();
    assert_eq!(world.on("logs", &run).flag("--stream", "check").text(), "out\nerr\n".repeat(9));
}

#[test]
fn the_check_is_supervised_as_the_worker_is() {
    let world = World::new();
    let start = |work: &str, check: &str| world.isolated(work).flag("--check", check);
    let failed =
        start("echo a > new; finish", "cat new; echo 2 tests failed >&2; touch snapshot; exit 3")
            .args(["--wait"])
            .json_exiting(1);
    assert_eq!((&*failed.ending(), failed.str("/claim")), ("failed check", "ready"));
    assert_eq!(
        failed.str("/failure/message"),
        "the check ended with exit status 3: 2 tests failed"
    );
    assert_eq!((&failed["check"]["exit"]["code"], &failed["exit"]["code"]), (&json!(3), &json!(0)));
    assert_has(failed.warning("check-changed-files"), "snapshot");
    assert_eq!(world.on("logs", &failed).flag("--stream", "check").text(), "a\n2 tests failed\n");

    let unchecked = start("exit 1", "touch ../../checked").args(["--wait"]).json_exiting(1);
    assert_eq!(
        (&unchecked["check"]["passed"], world.root.join("checked").exists()),
        (&Value::Null, false)
    );
    let straying = start("finish", "setsid sleep 1000 &").args(["--wait"]).json();
    assert_eq!(straying["strayProcesses"], 1);

    let gate = world.gate();
    let checking = start("finish", &gate.to_string()).json();
    let _arrival = gate.arrival();
    world.kill_daemon();
    assert_eq!(world.status(&checking).str("/phase"), "check");
    let stopped = world.on("stop", &checking).json();
    assert_eq!((&*stopped.ending(), &stopped["check"]["passed"]), ("stopped", &Value::Null));
}

#[test]
fn a_diff_hides_nothing_and_runs_nothing() {
    let world = World::new();
    let run = world.work(
        "echo '* -diff' > .gitattributes; printf 'a\\033[2Jb\\r\\n' > $'evil\\e[31m'; \
         git add -A; git commit -qm $'Clear \\e[2J'; yes é | head -1500000 > long",
    );
    let shown = world.on("diff", &run).text();
    assert_has(&shown, "+a\\x1b[2Jb\\r\n");
    assert_eq!((shown.contains('\x1b'), shown.matches("\n+é").count()), (false, 1_500_000));
    assert_lacks(world.on("status", &run).text() + &world.on("accept", &run).text(), "\x1b");
    assert_lacks(world.on("diff", &run).args(["--stat"]).text(), "+++");
    world.on("diff", &run).flag("--cursor", "--output=x:y:0").refused(2, "invalid-input");
}

#[test]
fn a_diff_can_be_read_while_the_worker_runs_and_after_its_keeper_is_lost() {
    let world = World::new();
    let gate = world.gate();
    let run = world.start(&format!("echo partial > new; {gate}")).json();
    let _arrival = gate.arrival();
    assert_has(world.on("diff", &run).text(), "+partial");
    world.lose_keeper(&run);
    world.on("recover", &run).args(["--kill"]).text();
    assert_has(world.on("diff", &run).text(), "+partial");
}

#[test]
fn in_a_terminal_a_diff_goes_to_the_users_git_pager() {
    let world = World::new();
    let run = world.work("echo THE-LINE > a");
    world.git(["config", "core.pager", "sed s/^/PAGED-$LESS/"]);
    assert_lacks(world.on("diff", &run).text(), "PAGED");
    let script =
        format!("cwctl diff {0}; GIT_PAGER=not-installed cwctl diff {0}; echo THE-END", run.id());
    let screen = world.terminal(&script).shows(&["THE-END"]);
    ["PAGED-FRX+THE-LINE", "\n+THE-LINE"].iter().for_each(|part| assert_has(&screen, part));
}
