//! Ignored files are no part of the work, and a new one is named.

use super::*;

#[test]
fn a_file_that_was_ignored_is_never_work() {
    for mistake in [
        "echo node_modules > .gitignore",
        "echo node_modules > .gitignore; echo MORE=1 >> .env; git add -A",
        "git add -f .env",
        "echo node_modules > .gitignore; git add -A; git commit -qm All",
    ] {
        for flags in
            ["--isolation worktree", "--isolation worktree --keep-commits", "--isolation none"]
        {
            if flags.ends_with("none") && mistake.contains("commit") {
                continue;
            }
            let world = lived_in();
            world.commit(&[(".worktreeinclude", ".env\n")]);
            let start =
                world.start(&format!("touch new; {mistake}; finish")).args(flags.split(' '));
            let run = start.args(["--wait"]).json();
            assert_has(run.warning("ignored-left-out"), ".env");
            assert_lacks(world.on("diff", &run).text(), "s3cret");
            world.land(&run);
            assert_lacks(world.git(["log", "-p", "main"]), "s3cret");
            assert_eq!(
                world.git(["ls-tree", "--name-only", "main", "new", ".env"]),
                "new\n",
                "{mistake} {flags}"
            );
            assert_has(read(world.repo.join(".env")), "s3cret");
        }
    }
}

#[test]
fn nor_is_a_copy_that_the_worker_took_or_that_only_an_uncommitted_rule_ignores() {
    let world = lived_in();
    world.within(&world.repo, "echo local.json >> .gitignore; echo s3cret > local.json; echo local.json > .worktreeinclude");
    let run = world.work("cp $CWCTL_PARENT/.env .; echo more >> local.json; : > .gitignore");
    assert_eq!(run["changes"].each("files", "path"), [".gitignore"]);
    assert_has(run.warning("ignored-left-out"), ".env");
    assert_has(run.warning("copy-changed"), "local.json");
}

#[test]
fn an_untracked_file_that_a_new_rule_ignores_is_neither_deleted_nor_new() {
    for flags in ["--isolation none", "--isolation worktree --carry"] {
        let world = World::new();
        world.commit(&[("committed.local", "a\n")]);
        let small = world.write("repo/small.local", "mine\n");
        let huge = world.write("repo/huge.local", vec![b'a'; 9 << 20]);
        let script = "echo '*.local' > .gitignore; git rm -q --cached committed.local; finish";
        let run = world.start(script).args(flags.split(' ')).args(["--wait"]).json();
        assert_eq!(
            run["changes"].each("files", "path"),
            [".gitignore", "committed.local"],
            "{flags}"
        );
        for name in ["small.local", "huge.local"] {
            assert_lacks(&run["warnings"], name);
        }
        world.land(&run);
        assert_eq!(world.git(["ls-tree", "--name-only", "main"]), ".gitignore\n", "{flags}");
        assert!(read(small) == "mine\n" && huge.exists(), "{flags}");
    }
}

#[test]
fn a_new_rule_does_not_hide_that_an_untracked_file_was_overwritten() {
    let world = World::new();
    world.commit(&[("file", "a\n")]);
    world.write("repo/notes.local", "mine\n");
    let run = world.run("echo '*.local' > .gitignore; echo s3cret > notes.local; finish");
    assert_has(&run["warnings"], "discarded: notes.local");
    assert_lacks(world.on("diff", &run).text(), "+s3cret");
}

#[test]
fn a_rule_that_the_users_secret_needs_is_missed_though_the_worktree_lacks_the_file() {
    let world = lived_in();
    assert_has(world.work("echo node_modules > .gitignore").warning("no-longer-ignored"), ".env");
    let harmless = world.work("echo dist >> .gitignore");
    assert_lacks(&harmless["warnings"], "no-longer-ignored");
}

#[test]
fn an_integration_never_deletes_one_that_a_writer_in_place_has_committed() {
    let world = lived_in();
    let run = world.run("git add -f .env; git commit -qm Oops; touch new; finish");
    assert_has(run.warning("ignored-left-out"), ".env");
    world.land(&run);
    assert_has(read(world.repo.join(".env")), "s3cret");
}

#[test]
fn a_new_one_is_named_unless_a_tool_or_the_check_made_it() {
    for isolation in ["worktree", "none"] {
        let world = World::new();
        world.commit(&[(".gitignore", "lib/\nbuild/\nnode_modules/\n*.out\n__pycache__\n")]);
        world.write("repo/src/lib/old.sh", "");
        let script = "mkdir -p src/lib src/build build node_modules/a src/__pycache__; echo . ./src/lib/util.sh > main.sh; \
                      touch src/lib/util.sh src/build/step.sh build/app node_modules/a/b src/__pycache__/a.pyc early.out; finish";
        let start = world.start(script).args(["--isolation", isolation, "--wait"]);
        let run =
            start.flag("--check", "sh < main.sh && echo a > early.out && touch late.out").json();
        let diff = world.on("diff", &run).json();
        assert_eq!(diff["ignoredFiles"], json!(["src/build/step.sh", "src/lib/util.sh"]));
        for told in [&run, &diff] {
            assert!(
                told.warning("new-ignored-files").ends_with(": src/build/step.sh, src/lib/util.sh"),
                "{told:#}"
            );
        }
        assert_has(world.on("diff --stat", &run).text(), "ignored     src/lib/util.sh");

        let retry = world
            .on("retry --wait", &run)
            .flag("--prompt", "printf '!src/lib/\\n!src/build/\\n' >> .gitignore; finish")
            .json();
        assert_eq!(
            retry["changes"].each("files", "path"),
            [".gitignore", "main.sh", "src/build/step.sh", "src/lib/util.sh"]
        );
        assert_lacks(&retry["warnings"], "new-ignored-files");
    }
}
