//! `--pr` and `--from-pr`, with a real remote and the real `gh`.

use crate::support::{github::GitHub, *};

const TODO: &str = "# Two files\n- [ ] A1 One\n  touch one; finish 'THE-REPORT\\nResult: ready'\n- [ ] A2 Two\n  touch two; finish\n";

fn ready_board(world: &World) -> Value {
    let board = world.board(TODO, "--accept-on-check --review mock/judge --wait");
    let review = r"finish '- [minor] one:1: A-FINDING\n\nVerdict: accept'";
    board
        .flag("--check", "KEY=SECRET true; echo THE-$((1+1))-LOG")
        .env("FAKE_REVIEW", review)
        .json()
}

#[test]
fn a_finish_pushes_the_branch_alone_and_opens_one_draft_that_has_no_conversation_or_log() {
    let world = World::new();
    let github = GitHub::of(&world);
    world.within(&world.repo, "git config push.followTags true; git tag -am Private private");
    world.script("repo/.git/hooks/pre-push", "echo >> $HOME/pre-push");
    let plan = ready_board(&world);
    let (branch, main) = (plan.str("/branch"), world.revision("main"));
    assert_eq!(github.git(&world, "for-each-ref '--format=%(refname)'"), "refs/heads/main\n");

    for _ in 0..2 {
        let finished = world.say("plan finish --pr").json();
        assert_eq!(
            (finished.str("/state"), finished.str("/pullRequest")),
            ("finished", "https://github.com/owner/app/pull/1")
        );
    }
    let expected = format!("{} {branch}\n{main} main\n", world.revision(branch));
    assert_eq!(
        github.git(&world, "for-each-ref '--format=%(objectname) %(refname:short)'"),
        expected
    );
    assert_eq!((world.revision("main"), read(world.path("repo/todo.md"))), (main, TODO.to_owned()));
    assert!(world.path("home/pre-push").exists());
    let opened = github.site().pull_requests.clone();
    let [opened] = &opened[..] else { panic!("{opened:?}") };
    assert_eq!(
        [opened.str("/title"), opened.str("/baseRefName"), opened.str("/headRefName")],
        ["Two files", "main", branch]
    );
    assert_eq!(opened["draft"], true);
    assert_has(&opened["body"], "| A1 | One | passed | accepted by the reviewer mock/judge |");
    assert_has(&opened["body"], "KEY=… true");
    for private in [
        "THE-REPORT",
        "THE-2-LOG",
        "A-FINDING",
        "SECRET",
        "touch one",
        world.root.to_str().unwrap(),
    ] {
        assert_lacks(&opened["body"], private);
    }
    assert_eq!(world.say("plan clear").json()["deletedBranch"], branch);
}

#[test]
fn a_push_is_never_forced_and_a_finish_that_failed_goes_on_when_it_is_repeated() {
    let world = World::new();
    let github = GitHub::of(&world);
    let plan = ready_board(&world);
    let branch = plan.str("/branch");
    github.site().is_down = true;
    assert_has(
        world.say("plan finish --pr").refused(3, "forge"),
        "is pushed, and has no pull request",
    );
    github.site().is_down = false;
    world.say("plan finish --pr").json();

    github.site().pull_requests[0]["state"] = "CLOSED".into();
    assert_has(&world.say("plan finish --pr").json()["pullRequest"], "/pull/2");

    github.someone_pushes(&world, branch, "touch theirs");
    let theirs = github.git(&world, &format!("rev-parse {branch}"));
    assert_has(world.say("plan finish --pr").refused(3, "forge"), "never pushes by force");
    assert_eq!(github.git(&world, &format!("rev-parse {branch}")), theirs);
}

#[test]
fn what_would_stop_the_pull_request_is_said_before_any_work() {
    let world = World::new();
    let flags = "--unattended --pr --check true --budget-usd 5 --dry-run";
    assert_has(world.board(TODO, flags).refused(2, "invalid-input"), "no remote `origin`");
    let _github = GitHub::of(&world);
    world.commit(&[("unpushed", "1")]);
    assert_has(
        world.board(TODO, flags).json().warning("pull-request"),
        "1 commit of yours that no remote has",
    );
    std::fs::remove_file(world.path("bin/gh")).unwrap();
    assert_has(world.board(TODO, flags).refused(2, "invalid-input"), "`gh` is not on your PATH");
}

#[test]
fn a_board_follows_the_remotes_branch_and_publishes_nothing_that_the_user_commits_meanwhile() {
    let world = World::new();
    let (github, gate) = (GitHub::of(&world), world.gate());
    world
        .board(
            &format!("- [ ] A1\n  {gate}; touch one; finish\n"),
            "--unattended --pr --check true --budget-usd 5",
        )
        .json();
    let working = gate.arrival();
    world.commit(&[("private", "1")]);
    github.someone_pushes(&world, "main", "touch theirs");
    let tracked = world.revision("origin/main");
    working.release();
    let plan = world.say("plan wait").json();
    assert_eq!(
        github.git(&world, &format!("ls-tree --name-only {}", plan.str("/branch"))),
        "one\ntheirs\n"
    );
    assert_eq!(world.say("plan diff").json().each("files", "path"), ["one"]);
    assert_eq!(world.revision("origin/main"), tracked);
}

#[test]
fn a_commit_that_the_user_has_dropped_is_not_published() {
    let world = World::new();
    let github = GitHub::of(&world);
    world.commit(&[("key", "SECRET")]);
    ready_board(&world);
    world.git(["reset", "--hard", "HEAD~"]);
    assert_has(world.say("plan finish --pr").refused(3, "tree-changed"), "taken off `main`");
    assert_eq!(github.git(&world, "branch --list"), "* main\n");
}

#[test]
fn failed_checks_and_open_comments_become_tasks_only_after_the_user_has_seen_them() {
    let world = World::new();
    let github = GitHub::of(&world);
    let plan = world.board(TODO, "--unattended --pr --check true --budget-usd 5 --wait").json();
    let amend = |flags: &str| {
        world
            .say(format!("plan amend --from-pr {flags}").trim())
            .env("FAKE_ADDED", "touch mended-$$; finish")
    };
    assert_has(amend("").text(), "no failed check and no open comment");
    let thread = |id, is_resolved, body| json!({"isResolved": is_resolved, "path": "one", "line": 3, "comments": {"nodes": [{"id": id, "author": {"login": "guest"}, "body": body}]}});
    github.site().threads = vec![
        thread("1", false, "Rename it. <!-- HIDDEN -->\u{1b}[2J"),
        thread("2", true, "SETTLED"),
    ];
    github.site().checks = vec![
        json!({"id": "3", "databaseId": 3, "name": "lint", "conclusion": "FAILURE"}),
        json!({"id": "4", "name": "build", "conclusion": "SUCCESS"}),
    ];

    let shown = amend("").run().exits(3).stdout;
    for part in [
        "Failed check: lint",
        "THE-CI-LOG",
        "Comment: one:3",
        r"guest: Rename it. <!-- HIDDEN -->^[[2J",
    ] {
        assert_has(&shown, part);
    }
    ["SETTLED", "build", "Cleaning up"].iter().for_each(|part| assert_lacks(&shown, part));
    let seen = amend("").json_exiting(3)["feedback"]["digest"].take();
    github.site().threads[0] = thread("1", false, "EDITED since");
    let again = amend(&format!("--seen {}", seen.str(""))).json_exiting(3);
    assert_eq!(world.say("plan status").json()["tasks"].as_array().unwrap().len(), 2);

    github.someone_pushes(&world, plan.str("/branch"), "touch suggestion");
    amend(&format!("--seen {}", again.str("/feedback/digest"))).json();
    let mended = world.say("plan wait").json();
    assert_eq!(
        (mended.str("/state"), mended.each("tasks", "id")),
        ("finished", ["A1", "A2", "pr-1", "pr-2"].map(Value::from).into())
    );
    assert_has(world.prompt_of(&world.task("pr-2")), "> guest: EDITED since");
    assert_eq!(
        github
            .git(&world, &format!("ls-tree --name-only {}", plan.str("/branch")))
            .matches("mended")
            .count(),
        2
    );
    let changed = world.say("plan diff").json().each("files", "path");
    assert!(
        changed.contains(&json!("suggestion")) && changed.contains(&json!("one")),
        "{changed:?}"
    );
    assert_has(world.say("plan status").text(), "before the tasks pr-1, pr-2 landed");
    assert_eq!(github.site().pull_requests.len(), 1);
    assert_has(amend("").text(), "that is not a task already");
}

#[cfg(debug_assertions)]
#[test]
fn a_daemon_that_dies_at_any_point_of_an_unattended_board_opens_one_pull_request() {
    let (github, checkpoint) =
        (std::cell::RefCell::new(None), std::cell::RefCell::new(String::new()));
    crate::crash_points::at_each_point(
        |world| {
            github.replace(Some(GitHub::of(world)));
            checkpoint.replace(world.pin_todo("- [ ] A1\n  touch one; finish\n"));
        },
        |world| {
            let start = format!(
                "plan start {} --model mock/writer --unattended --pr --check true --budget-usd 5 --wait",
                checkpoint.borrow()
            );
            assert_eq!(world.say(&start).json()["state"], "finished");
            let roles =
                crate::crash_points::answer(world, "list --json").json().each("runs", "role");
            assert_eq!(
                (
                    github.borrow().as_ref().unwrap().site().pull_requests.len(),
                    roles.iter().filter(|role| *role == "reviewer").count()
                ),
                (1, 2)
            );
        },
    );
}

#[test]
fn a_gitlab_remote_gets_a_merge_request_through_glab() {
    let world = World::new();
    let _remote = GitHub::of(&world);
    world.git(["remote", "set-url", "origin", "git@gitlab.example.invalid:owner/app.git"]);
    let thread = json!([{"notes": [{"id": 1, "resolvable": true, "resolved": false, "body": "RENAME", "author": {"username": "guest"}}]}]);
    let address = "https://gitlab.example.invalid/owner/app/-/merge_requests/1";
    let glab = format!(
        "case $* in 'mr create'*) echo \"$*\" > $HOME/opened; echo {address};; \
         *owner%2Fapp/merge_requests/1/discussions) echo '{thread}';; *) echo {{}};; esac"
    );
    world.script("bin/glab", &glab);
    ready_board(&world);
    assert_eq!(world.say("plan finish --pr").json()["pullRequest"], address);
    ["--draft", "--target-branch main"]
        .iter()
        .for_each(|part| assert_has(read(world.path("home/opened")), part));
    assert_has(world.say("plan amend --from-pr").run().exits(3).stdout, "guest: RENAME");
}
