use crate::support::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

fn world() -> World {
    let world = World::new();
    world.commit(&[("file", LINES), ("other", "a\n"), (".gitignore", "ignored\n")]);
    world
}

#[track_caller]
fn assert_refused(world: &World, run: &Value, kind: &str, part: &str) {
    let before = world.repo_state();
    assert_has(world.on("integrate", run).refused(3, kind), part);
    assert_eq!(world.repo_state(), before);
    assert_eq!(world.leases(), json!([]));
}

#[test]
fn accepted_work_is_committed_and_the_users_own_changes_stay() {
    let world = world();
    let start = world.isolated("sed -i s/1/one/ file; git commit -qam Own; touch new; finish");
    let (first, second) =
        (start.args(["--task-id", "T01", "--wait"]).json(), world.work("sed -i s/9/nine/ file"));
    world.within(
        &world.repo,
        "echo staged > other; git add other; echo edited > other; touch notes",
    );
    let before = world.revision("main");

    let done = world.land(&first);
    assert_eq!(
        (done.str("/integration/before"), done.str("/integration/commit")),
        (&*before, &*world.revision("main"))
    );
    assert_eq!(world.revision("main~"), before);
    assert_eq!(world.revision("main^{tree}"), done.str("/verdict/tree"));
    assert_has(world.git(["log", "-1", "--format=%an %B"]), "test Own");
    assert_eq!(world.on("integrate", &first).json(), done);

    world.on("accept", &second).text();
    world.on("integrate", &second).flag("--message", "-n $(Nine)").text();
    assert_eq!(world.git(["log", "-1", "--format=%s", "main"]), "-n $(Nine)\n");
    assert_eq!(read(world.repo.join("file")), LINES.replace('1', "one").replace('9', "nine"));
    assert_eq!(
        world
            .within(&world.repo, "git status --porcelain; git show :other; git fsck --no-dangling"),
        "MM other\n?? notes\nstaged\n"
    );
    assert_eq!(world.cwctl(["list"]).json().each("runs", "kind"), ["agent"; 2]);
    assert_eq!(world.cwctl(["list", "--chores"]).json().each("runs", "kind")[..2], ["chore"; 2]);
}

#[test]
fn into_names_any_local_branch() {
    let world = world();
    world.git(["branch", "elsewhere"]);
    world.git(["worktree", "add", "-b", "linked", "../linked"]);
    let main = world.commit(&[("unreviewed", "")]);
    world.git(["checkout", "--detach"]);
    let run = world.work("touch new");
    world.on("accept", &run).text();
    assert_has(world.on("integrate", &run).refused(2, "invalid-input"), "--into");
    let into = |branch: &str| world.on("integrate", &run).args([format!("--into={branch}")]);
    assert_has(into("elsewere").refused(2, "not-found"), "Did you mean `elsewhere`?");
    for name in ["main~1", "--force", "*", "HEAD"] {
        into(name).refused(2, "not-found");
    }
    into(run.str("/worktree/branch")).refused(2, "invalid-input");

    into("elsewhere").json();
    assert_eq!(world.git(["ls-tree", "--name-only", "elsewhere", "new", "unreviewed"]), "new\n");
    into("linked").text();
    assert_eq!(world.within(world.path("linked"), "git status --porcelain; ls new"), "new\n");
    assert_eq!(world.revision("elsewhere^{tree}"), world.revision("linked^{tree}"));
    assert_eq!(world.revision("main"), main);
    assert!(!world.repo.join("new").exists());
}

#[test]
fn whatever_is_in_the_way_is_named_and_nothing_changes() {
    let world = world();
    let run = world.work("sed -i s/1/one/ file; echo mine > new; mkdir folder; touch folder/inner ignored; git add -f ignored");
    world.on("accept", &run).text();
    for (obstacle, kind, part) in [
        ("sed -i s/1/uno/ file", "conflict", "in the way: file"),
        ("echo theirs > new", "conflict", "in the way: new"),
        ("echo precious > ignored", "conflict", "in the way: ignored"),
        ("mkdir ignored; touch ignored/precious", "conflict", "in the way: ignored"),
        ("touch folder", "conflict", "in the way: folder"),
        (
            "sed -i s/9/staged/ file; git add file; sed -i s/staged/9/ file",
            "conflict",
            "in the way: file",
        ),
        ("git rev-parse HEAD > .git/MERGE_HEAD", "wrong-state", "in the middle of a merge"),
        ("touch .git/index.lock", "git", "index.lock"),
        ("sed -i s/9/nine/ file; touch .git/index.lock", "git", "index.lock"),
        ("git rebase --exec false HEAD~ || true", "wrong-state", "being rebased"),
    ] {
        eprintln!("{obstacle}");
        world.within(&world.repo, obstacle);
        assert_refused(&world, &run, kind, part);
        world.within(
            &world.repo,
            "rm -f .git/index.lock; git rebase --abort || true; git reset --hard; git clean -fdx",
        );
    }
    let writer = world.start("hang").json();
    assert_has(world.on("integrate", &run).refused(3, "lease-held"), writer.id());
    world.on("stop", &writer).text();
    world.commit(&[("new", "theirs\n")]);
    assert_refused(&world, &run, "conflict", "--onto main");
}

#[test]
fn a_commit_that_races_the_integration_is_never_overwritten() {
    let world = world();
    let run = world.work("touch new");
    world.on("accept", &run).text();
    let race = format!(
        "(cd {}; touch raced; env -i HOME=$HOME PATH=$PATH sh -c 'git add raced; git commit -qm Raced')",
        world.repo.display()
    );
    world.on("integrate", &run).env("PATH", world.git_that_first(" update-ref ", race)).text();
    assert_eq!(
        world.within(&world.repo, "git status --porcelain; git ls-files new raced"),
        "new\nraced\n"
    );
}

#[test]
fn integrations_at_once_take_their_turns() {
    let world = world();
    let runs: Vec<_> = (0..5).map(|number| world.work(&format!("touch new{number}"))).collect();
    runs.iter().for_each(|run| drop(world.on("accept", run).text()));
    let racers: Vec<_> =
        runs.iter().chain(&runs).map(|run| world.on("integrate", run).spawn()).collect();
    racers.into_iter().for_each(|racer| drop(racer.finish().exits(0)));
    assert_eq!(
        world.within(&world.repo, "git status --porcelain; git ls-files 'new*' | tr -d '\\n'"),
        "new0new1new2new3new4"
    );
    assert_eq!(world.git(["rev-list", "--count", "--no-merges", "main"]), "7\n");
}

#[test]
fn what_was_uncommitted_at_the_start_stays_uncommitted() {
    for (flags, commit) in [
        (&["--isolation", "worktree", "--carry"][..], ""),
        (
            &["--isolation", "worktree", "--carry"],
            "git add -A; git commit -qm All; git rm -q --cached secret; git commit -qm Oops;",
        ),
        (&[], ""),
        (&[], "git add new; git commit -qm New new;"),
    ] {
        let world = world();
        world
            .within(&world.repo, "sed -i s/1/users/ file; echo users > other; echo users > secret");
        let run = world
            .start(&format!("sed -i s/9/nine/ file; touch new; {commit} finish"))
            .args(flags)
            .args(["--wait"])
            .json();
        assert_eq!(run["changes"].each("files", "path"), ["file", "new"]);
        assert_eq!(world.land(&run)["integration"]["warnings"], json!([]));
        assert_lacks(world.git(["log", "-p", "main"]), "users");
        assert_eq!(world.git(["show", "main:file"]), LINES.replace('9', "nine"));
        assert_eq!(read(world.repo.join("file")), LINES.replace('1', "users").replace('9', "nine"));
        assert_eq!(
            world.within(&world.repo, "git status --porcelain; git fsck --no-dangling"),
            " M file\n M other\n?? secret\n"
        );
    }
}

#[test]
fn uncommitted_lines_that_the_worker_built_on_go_in_and_the_reviewer_is_told_first() {
    for flags in [&["--isolation", "worktree", "--carry"][..], &[]] {
        let world = world();
        world.within(
            &world.repo,
            "sed -i 's/1/draft/; s/9/private/' file; echo draft > new; echo users > other",
        );
        let run = world
            .start("sed -i s/draft/final/ file new; finish")
            .args(flags)
            .args(["--wait"])
            .json();
        for told in [run.clone(), world.on("diff", &run).json(), world.land(&run)["verdict"].take()]
        {
            assert_has(told.warning("carried-included"), "file, new");
        }
        assert_eq!(world.git(["show", "main:file"]), LINES.replace('1', "final"));
        assert_has(read(world.repo.join("file")), "private");
        assert_eq!(
            world.within(&world.repo, "git status --porcelain; cat new; head -1 file"),
            " M file\n M other\nfinal\nfinal\n"
        );
    }
}

#[test]
fn work_on_a_file_that_the_user_has_renamed_lands_under_the_new_name() {
    for flags in [&["--isolation", "worktree", "--carry"][..], &[]] {
        for edit in ["true", "echo users >> moved"] {
            let world = world();
            world.within(&world.repo, &format!("mv file moved; {edit}"));
            let expected = read(world.repo.join("moved")) + "workers\n";
            let run =
                world.start("echo workers >> moved; finish").args(flags).args(["--wait"]).json();
            assert!(run.warning("carried-included").ends_with(": moved"));
            world.land(&run);
            assert_eq!(world.git(["show", "--name-status", "--format=", "main"]), "A\tmoved\n");
            assert_eq!(world.git(["show", "main:moved"]), expected);
            assert_eq!(read(world.repo.join("moved")), expected);
            assert_eq!(world.git(["status", "--porcelain"]), " D file\n");
        }
    }
}

#[test]
fn a_staged_rename_that_was_edited_and_carried_is_not_in_the_way() {
    let world = world();
    world.within(&world.repo, "git mv file moved; sed -i s/1/users/ moved");
    let run =
        world.ended(&world.isolated("sed -i s/9/nine/ moved; finish").args(["--carry"]).json());
    world.land(&run);
    assert_eq!(read(world.repo.join("moved")), LINES.replace('1', "users").replace('9', "nine"));
}

#[test]
fn a_staged_rename_stays_staged_and_takes_the_work_on_the_old_name() {
    for (edit, status, staged) in [
        ("true", "R ", LINES.to_owned()),
        ("sed -i s/1/users/ moved", "RM", LINES.to_owned()),
        (
            "sed -i s/1/staged/ moved; git add moved; sed -i s/5/users/ moved",
            "RM",
            LINES.replace('1', "staged"),
        ),
    ] {
        let world = world();
        let run = world.work("sed -i s/9/nine/ file");
        world.within(&world.repo, &format!("git mv file moved; {edit}"));
        let saved = read(world.repo.join("moved"));
        world.land(&run);
        assert_eq!(read(world.repo.join("moved")), saved.replace('9', "nine"));
        assert_eq!(world.git(["show", ":moved"]), staged.replace('9', "nine"));
        assert_eq!(
            world.within(&world.repo, "git status --porcelain; git fsck --no-dangling"),
            format!("{status} file -> moved\n")
        );
    }
}

#[test]
fn a_staged_rename_whose_staged_version_conflicts_is_in_the_way() {
    let world = world();
    let run = world.work("sed -i s/9/nine/ file");
    let stage =
        "git mv file moved; sed -i s/9/staged/ moved; git add moved; sed -i s/staged/9/ moved";
    world.within(&world.repo, stage);
    world.on("accept", &run).text();
    assert_has(world.on("integrate", &run).refused(3, "conflict"), "in the way: moved");
    assert_eq!(world.git(["status", "--porcelain"]), "RM file -> moved\n");
}

#[test]
fn history_that_the_worker_rewrote_lands_as_the_diff_that_was_reviewed() {
    let world = world();
    world.commit(&[("other", "b\n")]);
    let run = world.work("git reset -q --hard HEAD~; touch new");
    assert_eq!(run["changes"].each("files", "path"), ["new", "other"]);
    assert_eq!(world.land(&run)["verdict"]["tree"], world.revision("main^{tree}"));
}

#[test]
fn a_user_with_no_identity_and_a_run_with_no_work_are_told_so() {
    let world = world();
    let (empty, run) = (world.work("true"), world.work("touch new"));
    let done = world.land(&empty);
    assert_eq!(done["integration"]["before"], done["integration"]["commit"]);
    world.write("home/.gitconfig", "[user]\nuseConfigOnly = true\n");
    world.land(&run)["integration"].warning("no-identity");
}

#[test]
fn a_commit_that_the_user_has_dropped_since_does_not_come_back() {
    let world = world();
    world.commit(&[("secret", "")]);
    let run = world.work("touch new; git add new; git commit -qm Work");
    world.git(["reset", "--hard", "HEAD~"]);
    world.land(&run);
    assert_eq!(
        world.within(&world.repo, "ls; git log --format=%h main -- secret"),
        "file\nnew\nother\n"
    );
    world.on("worktree remove", &run).text();
}

#[test]
fn lines_that_were_uncommitted_are_told_apart_in_the_same_way_by_an_older_git() {
    for is_older in [false, true] {
        let world = World::new();
        world.commit(&[("file", "1\n2\n3\n4\n5\n6\n7\n")]);
        if is_older {
            let refuse = "[[ $* == *--strategy-option* ]] && exit 129";
            std::fs::remove_file(world.path("bin/git")).unwrap();
            world.script(
                "bin/git",
                &format!("{refuse}; exec '{}' \"$@\"", on_path("git").display()),
            );
        }
        world.write("repo/file", "mine\n2\n3\n4\n5\n6\nalso mine\n");
        let run = world
            .ended(&world.isolated("sed -i s/also/now/ file; finish").args(["--carry"]).json());
        run.warning("carried-included");
        world.git(["checkout", "file"]);
        world.land(&run);
        assert_eq!(read(world.path("repo/file")), "1\n2\n3\n4\n5\n6\nnow mine\n");
    }
}
