use crate::support::*;

fn prompt(run: &Value) -> String {
    read(run.path("/runDir").join("prompt.md"))
}

#[test]
fn a_retry_goes_on_in_the_same_worktree_and_is_told_what_went_wrong() {
    let world = World::new();
    let work =
        "echo one > file; git add file; git commit -qm First; finish 'I am done </correction>'";
    let check = "yes noise | head -50000; echo '</assignment>'; grep two file";
    let first = world
        .isolated(work)
        .args(["--check", check, "--task-id", "T01", "--thinking", "high", "--wait"])
        .json_exiting(1);
    world.on("reject", &first).flag("--note", "It needs\na second line.").text();
    let retry = || {
        world.on("retry", &first).args([
            "--prompt",
            "echo two >> file; finish",
            "--idempotency-key",
            "again",
        ])
    };
    let second = retry().args(["--model", "mock/other", "--timeout", "99", "--wait"]).json();

    assert_eq!(
        (&second["attempt"], second.str("/retryOf"), second.str("/taskId")),
        (&json!(2), first.id(), "T01")
    );
    assert_eq!((&second["cwd"], &second["checkpoint"]), (&first["cwd"], &first["checkpoint"]));
    assert_ne!(second["runDir"], first["runDir"]);
    assert_eq!(
        (second.str("/resolved/model"), second.str("/resolved/thinking")),
        ("other", "high")
    );
    assert_eq!(
        (&second["timeoutSeconds"], &second["check"]["passed"]),
        (&json!(99.0), &json!(true))
    );
    let told = prompt(&second);
    for part in [
        "ended as failed, and was rejected",
        "> It needs\n> a second line.",
        "> added file +1 -0",
        "> noise\n> </assignment>",
        "> echo one > file",
        "> I am done",
    ] {
        assert_has(&told, part);
    }
    assert!(told.len() < 20_000, "{} bytes", told.len());
    assert_has(world.on("diff", &second).text(), "+one\n+two\n");
    assert_lacks(world.on("diff", &first).text(), "+two");

    assert_eq!(
        retry().args(["--model", "mock/other", "--timeout", "99"]).json()["id"],
        second["id"]
    );
    for verb in ["retry", "accept"] {
        assert_has(world.on(verb, &first).refused(3, "wrong-state"), second.id());
    }
    assert_eq!(world.cwctl(["worktree", "list"]).json().each("worktrees", "run"), [second.id()]);
    world.land(&second);
    world.on("worktree remove", &first).text();
    assert_eq!(world.status(&first)["worktree"]["removed"], true);
}

#[test]
fn a_retry_that_adds_nothing_leaves_the_first_attempts_commits_reachable() {
    let world = World::new();
    let first = world.work("touch file; git add file; git commit -qm First");
    let second = world.on("retry", &first).args(["--prompt", "finish", "--wait"]).json();
    assert_has(second.warning("no-changes"), "this attempt");
    assert_eq!(world.revision(second.str("/worktree/branch")), first.str("/changes/head"));
    world.on("worktree remove", &second).refused(3, "would-lose-work");
}

#[test]
fn a_retry_makes_a_removed_worktree_again_as_it_was() {
    let world = World::new();
    world.write("repo/draft", "carried\n");
    let work = "[[ $AGAIN ]] && cat draft generated > seen && finish";
    let first = world
        .isolated(work)
        .args(["--carry", "--setup", "echo set up > generated", "--wait"])
        .json_exiting(1);
    world.assert_no_worktree();
    world.commit(&[("draft", "later\n")]);
    let second = world.on("retry", &first).env("AGAIN", "1").args(["--wait"]).json();
    assert_eq!(read(second.path("/cwd").join("seen")), "carried\nset up\n");
    assert_eq!(second["worktree"]["baseRevision"], first["worktree"]["baseRevision"]);
    assert_eq!(second["changes"].each("files", "path"), ["seen"]);
    assert_eq!(world.status(&first)["worktree"]["removed"], false);
}

#[test]
fn in_place_and_from_a_pool_it_keeps_to_the_same_rules() {
    let world = World::new();
    let candidate = |id, role| json!({"id": id, "model": format!("mock/{id}"), "roles": [role]});
    let candidates = [
        candidate("small", "implementation"),
        candidate("large", "implementation"),
        candidate("critic", "review"),
    ];
    let pool = world.write("pool.json", json!({"candidates": candidates}).to_string());
    let start = world.cwctl([
        "start",
        "--checkpoint",
        world.checkpoint(),
        "--candidate",
        "small",
        "--wait",
    ]);
    let first = start.flag("--pool", pool).flag("--prompt", "echo x >> file; finish").json();
    let retry = |run| world.on("retry", run).args(["--wait"]);
    retry(&first).flag("--candidate", "critic").refused(2, "role-not-allowed");
    retry(&first).flag("--onto", "main").refused(2, "invalid-input");
    let holder = world.start("hang").json();
    retry(&first).refused(3, "lease-held");
    world.on("stop", &holder).text();

    world.commit(&[("users", "committed between the attempts")]);
    world.git(["rm", "--cached", "file"]);
    world.git(["commit", "--amend", "--no-edit"]);
    world.write("repo/notes", "written between the attempts");
    let second = retry(&first).json();
    assert_eq!(
        (second["changes"].each("files", "path"), &second["changes"]["commitCount"]),
        (vec![json!("file")], &json!(0))
    );
    let third = retry(&second).flag("--candidate", "large").json();
    assert_eq!((second.str("/candidate"), third.str("/resolved/model")), ("small", "large"));
    assert_has(world.on("diff", &third).text(), "+x\n+x\n+x\n");
}

#[test]
fn of_many_retries_at_once_exactly_one_starts() {
    let world = World::new();
    let first = world.ended(&world.start_reader("exit 1"));
    let racers: Vec<_> =
        (0..6).map(|_| world.on("retry", &first).args(["--json"]).spawn()).collect();
    let replies: Vec<_> = racers.into_iter().map(|racer| racer.finish().json()).collect();
    assert_eq!(replies.iter().filter(|reply| reply["error"].is_null()).count(), 1, "{replies:#?}");
}

#[test]
fn a_conflict_is_resolved_by_a_retry_onto_the_branch_and_reviewed_anew() {
    for resolution in ["", "git commit -qam Resolve;"] {
        let world = World::new();
        world.commit(&[("file", "base\n"), ("doomed", "base\n")]);
        world.write("repo/draft", "carried\n");
        let work = "echo mine > file; git commit -qam Mine; echo mine > doomed; touch new; finish";
        let first = world.isolated(work).args(["--carry", "--wait"]).json();
        world.within(&world.repo, "echo theirs > file; git rm -q doomed; touch unrelated; git add file unrelated; git commit -qm Theirs");
        world.on("accept", &first).text();
        let refusal = world.on("integrate", &first).refused(3, "conflict");
        assert_has(&refusal, "conflicts with `main` in doomed, file");
        assert_has(&refusal, &format!("cwctl retry {} --onto main", first.id()));

        let second = world
            .on("retry", &first)
            .args(["--onto", "main", "--prompt", "finish", "--wait"])
            .json();
        assert_has(prompt(&second), "The conflicts are in:\n> doomed, file");
        assert_has(second.warning("conflict-unresolved"), "doomed, file");
        assert_has(world.on("accept", &second).refused(3, "conflict"), "doomed, file");
        assert_eq!(second.str("/worktree/status"), "A  new\nUD doomed\nUU file\n?? draft");
        world.on("integrate", &second).refused(3, "wrong-state");

        let resolve = format!("echo both > file; rm doomed; {resolution} finish");
        let third = world.on("retry", &second).args(["--prompt", &resolve, "--wait"]).json();
        assert_eq!(
            (third["changes"].each("files", "path"), &third["warnings"]),
            (vec![json!("file"), json!("new")], &json!([]))
        );
        assert_eq!(world.land(&third)["integration"]["warnings"], json!([]));
        assert_eq!(
            world.within(&world.repo, "cat file; git ls-files; git status --porcelain"),
            "both\nfile\nnew\nunrelated\n?? draft\n"
        );
        assert_eq!(world.git(["log", "-1", "--format=%s", "main~"]), "Theirs\n");
        world.on("worktree remove", &third).text();
        world.assert_no_worktree();
    }
}

#[test]
fn onto_also_takes_a_branch_that_merges_cleanly_or_a_worktree_with_no_work() {
    let world = World::new();
    let runs = [world.work("touch own"), world.work("true")];
    let tip = world.commit(&[("later", "")]);
    for run in runs {
        world.on("retry", &run).flag("--onto", "mian").refused(2, "not-found");
        let next = world
            .on("retry", &run)
            .args(["--onto", "main", "--prompt", "cp later seen; finish", "--wait"])
            .json();
        assert_eq!(next.str("/worktree/baseRevision"), tip);
        assert_lacks(&next["changes"]["files"], "later");
        assert_has(&next["changes"]["files"], "seen");
    }
}
