//! One commit lands for each accepted task, with exactly the diff that was reviewed.

use super::*;

const LEAK: &str =
    "echo s3cret > key; git add key; git commit -qm 'Add the s3cret'; touch kept; finish";
const MEND: &str = "git rm -q key; git commit -qm Mend; finish";

fn subjects(world: &World, range: &str) -> String {
    world.git(["log", "--reverse", "--format=%s", range]).trim_end().replace('\n', " | ")
}

#[test]
fn nothing_of_a_rejected_attempt_lands() {
    for flags in [&[][..], &["--keep-commits"], &["--sandbox", "none"]] {
        let world = lived_in();
        let first = world.isolated(LEAK).args(flags).args(["--wait"]).json();
        world.on("reject", &first).json();
        let second = world.on("retry --wait", &first).flag("--prompt", MEND).json();
        world.on("accept", &second).flag("-m", "Keep it").json();
        world.on("integrate", &second).json();
        assert_eq!(subjects(&world, "v1..main"), "Keep it");
        assert_lacks(world.git(["log", "-p", "main"]), "s3cret");
        world.on("worktree remove", &second).json();
    }
}

#[test]
fn the_message_is_the_users_or_the_workers_proposal_or_its_one_commits() {
    let world = lived_in();
    let proposing = |name: &str| {
        let report = r"Result: ready\\nCommit message:\\n~~~\\nfeat: Add it\\n\\nWhy.\\n~~~";
        world.isolated(&format!("touch {name}; finish \"{report}\"")).args(["--wait"]).json()
    };
    let last = || world.git(["log", "-1", "--format=%B", "main"]);
    let run = proposing("a");
    assert_has(world.prompt_of(&run), "`Commit message:`");
    assert_has(world.on("diff", &run).text(), "message     feat: Add it");
    world.land(&run);
    assert_eq!(last(), "feat: Add it\n\nWhy.\n\n");

    let run = proposing("b");
    world.on("accept", &run).flag("-m", "-n $(Mine)").json();
    world.on("integrate", &run).json();
    assert_eq!(last(), "-n $(Mine)\n\n");

    world.land(&world.work("touch c d; git add c; git commit -m 'Its own'"));
    assert_eq!(last(), "Its own\n\n");
    assert_eq!(world.git(["rev-list", "--count", "v1..main"]), "3\n");
}

#[test]
fn a_resolved_conflict_lands_as_one_commit() {
    let world = World::new();
    world.commit(&[("file", "a\n")]);
    let run =
        world.isolated("echo worker > file; finish").args(["--keep-commits", "--wait"]).json();
    world.on("accept", &run).flag("-m", "The work").json();
    let before = world.commit(&[("file", "user\n")]);
    world.on("integrate", &run).refused(3, "conflict");
    let resolve = "echo both > file; git commit -qam Resolve; finish";
    let retry = world.on("retry --wait --onto main", &run).flag("--prompt", resolve).json();
    assert_eq!(subjects(&world, &format!("main..{}", run.str("/worktree/branch"))), "Resolve");
    world.land(&retry);
    assert_eq!(subjects(&world, &format!("{before}..main")), "The work");
    world.on("worktree remove", &retry).json();
}

#[test]
fn kept_commits_are_each_shown_and_land_with_their_authors() {
    for has_moved in [false, true] {
        let world = lived_in();
        let script = "echo DRAFT > a; git add a; git commit -qm One --author 'W <w@example.invalid>'; \
                      echo final > a; git commit -qam Two; echo REST > b; finish";
        let run = world.isolated(script).args(["--keep-commits", "--wait"]).json();
        let patch = world.on("diff", &run).json()["patch"].take();
        let places = ["    One", "+DRAFT", "    Two", "+final", "uncommitted", "+REST"]
            .map(|it| patch.str("").find(it).unwrap());
        assert!(places.is_sorted(), "{patch}");
        has_moved.then(|| world.git(["commit", "--allow-empty", "-m", "Moved"]));
        world.on("accept", &run).flag("-m", "Rest").json();
        world.on("integrate", &run).json();
        assert_eq!(world.git(["log", "-3", "--format=%an %s"]), "test Rest\ntest Two\nW One\n");
        assert_eq!(world.revision("main~") == run.str("/changes/head"), !has_moved);
    }
}

#[test]
fn a_board_lands_a_commit_for_each_task_and_shows_any_other_first() {
    let world = World::new();
    let todo = "\
- [ ] A1 First
  touch a; git add a; git commit -qm One; touch b; git add b; git commit -qm Two; finish
- [ ] A2 Second
  touch c; finish
- [ ] A3 Pushes
  touch rejected; git add -A; git commit -qm Pushed; git push -q . HEAD:refs/heads/board; finish
";
    world.board(todo, "--side-by-side --branch board").json();
    world.rested();
    for verdict in ["accept A1", "accept A2", "reject A3"] {
        world.say(verdict).json();
    }
    assert_eq!(subjects(&world, "main..board"), "A1: First | A2: Second");

    world.within(&world.repo, "git switch -q board; echo BY-HAND > fix; git add fix; git commit -qm Fix; git switch -q main");
    let refusal = world.say("plan finish --partial").json_exiting(3);
    assert_eq!(refusal.str("/error/kind"), "unreviewed-commits");
    assert_has(&refusal["error"]["output"], "+BY-HAND");
    assert_lacks(&refusal["error"]["output"], "A2: Second");
    world
        .say("plan finish --partial --reviewed")
        .args([world.revision("board~")])
        .refused(3, "unreviewed-commits");
    world.say("plan finish --partial --reviewed").args([&world.revision("board")[..12]]).json();
    assert_eq!(world.git(["ls-files"]), "a\nb\nc\nfix\n");
}

#[test]
fn work_lands_on_the_branch_that_was_named_and_the_branch_stays() {
    let world = lived_in();
    let first =
        world.implement("--location worktree --branch feature/x --wait", LEAK).json()["status"]
            .take();
    world.on("reject", &first).json();
    let run = world.on("retry --wait", &first).flag("--prompt", MEND).json();
    world.on("accept", &run).flag("-m", "The feature").json();
    let done = world.on("integrate --into feature/x", &run).json();
    assert_eq!(world.on("integrate --into feature/x", &run).json(), done);
    assert_eq!(world.within(run.path("/cwd"), "git status --porcelain"), "");
    world.on("worktree remove", &run).json();
    assert_eq!(subjects(&world, "main..feature/x"), "The feature");
    assert_eq!(world.git(["diff", "--name-only", "main", "feature/x"]), "kept\n");

    world
        .board(
            "- [ ] A1 Task\n  touch a; finish\n",
            "--branch feature/y --accept-on-check --check true --wait",
        )
        .json();
    assert_eq!(world.say("plan finish --into feature/y").json()["state"], "finished");
    assert_eq!(subjects(&world, "main..feature/y"), "A1: Task");
    assert_eq!(world.revision("main"), world.revision("v1"));
}

#[test]
fn commits_are_signed_and_a_failure_to_sign_waits_for_the_user() {
    let world = World::new();
    provide(&world, "ssh-keygen");
    let key = world.path("home/key").display().to_string();
    for (name, value) in
        [("commit.gpgSign", "true"), ("gpg.format", "ssh"), ("user.signingKey", &key)]
    {
        world.git(["config", name, value]);
    }
    let plan = world
        .board("- [ ] A1\n  touch a; finish\n", "--accept-on-check --check true --wait")
        .json_exiting(3);
    assert_eq!(
        (plan.str("/attention/0/kind"), &plan["tasks"][0]["attempts"]),
        ("signing-failed", &json!(1))
    );

    world.within(world.path("home"), "ssh-keygen -q -t ed25519 -N '' -f key");
    world.git(["commit", "--allow-empty", "-m", "Moved"]);
    world.say("plan resume").json();
    assert_eq!(world.say("plan wait").json()["tasks"][0]["attempts"], 1);
    world.say("plan finish").json();
    let unsigned = "touch b; git add b; git commit -q --no-gpg-sign -m Own; finish";
    world.land(&world.isolated(unsigned).args(["--keep-commits", "--wait"]).json());
    for commit in ["main", "main~", "main~^2"] {
        assert_has(world.git(["cat-file", "commit", commit]), "gpgsig ");
    }
}

#[test]
fn the_top_folder_of_a_bare_layout_is_no_checkout() {
    let world = lived_in();
    let top = world.path("layout");
    world.within(world.path(""), "git clone -q --bare repo layout/.bare; cd layout; echo 'gitdir: ./.bare' > .git; git worktree add -q main main");
    let run = world.exec("--write --wait", "touch new").cwd(&top).json();
    assert_eq!(run["checkout"], Value::Null);
    world.on("accept", &run).json();
    world.on("integrate", &run).refused(3, "wrong-state");
    world.land(
        &world
            .isolated("touch new; finish")
            .flag("--cwd", top.join("main"))
            .args(["--wait"])
            .json(),
    );
    assert_eq!(
        world.within(top.join("main"), "git status --porcelain; git diff --name-only v1"),
        "new\n"
    );
}

#[test]
fn prune_clears_a_stopped_boards_branch_unless_it_alone_has_work() {
    let world = World::new();
    let prune = || world.say("prune --older-than 0").json();
    world.board("- [ ] A1\n  exit 1\n", "").json();
    world.rested();
    world.say("plan stop").json();
    prune();
    world.assert_no_worktree();

    let branch = world
        .board("- [ ] A1\n  touch a; finish\n", "--accept-on-check --check true --wait")
        .json()["branch"]
        .take();
    world.say("plan stop").json();
    world.say("worktree remove A1 --discard").json();
    assert_has(prune().warning("branch-kept"), branch.str(""));
    world.git(["merge", "-q", branch.str("")]);
    prune();
    world.assert_no_worktree();
    assert_eq!(world.say("plan list").json()["plans"], json!([]));
}

#[test]
fn a_finish_whose_check_lost_its_keeper_leaves_no_worktree() {
    let world = World::new();
    world.board("- [ ] A1\n  touch a; finish\n", "--accept-on-check --check true --wait").json();
    let gate = world.gate();
    let finish = world.say("plan finish").flag("--check", format!("touch litter; {gate}")).spawn();
    let _checking = gate.arrival();
    let check = world.say("list --active").json()["runs"][0].take();
    world.lose_keeper(&check);
    finish.finish().exits(3);
    world.say("plan finish --check true").json();
    world.assert_no_worktree();
}
