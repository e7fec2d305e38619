//! A worktree goes only when that loses nothing.

use crate::support::*;
use std::fs;

fn world() -> World {
    let world = World::new();
    world.commit(&[
        ("file", "a\n"),
        (".gitignore", ".env\nbuilt/\nnode_modules/\n"),
        (".worktreeinclude", ".env\n"),
    ]);
    world
}

#[track_caller]
fn assert_kept(world: &World, run: &Value, cause: &str) {
    assert_eq!(run["worktree"]["removed"], false, "{run:#}");
    assert_has(world.on("worktree remove", run).refused(3, "would-lose-work"), cause);
    assert!(run.path("/worktree/path").exists());
}

#[test]
fn an_untouched_worktree_goes_however_the_run_ends() {
    let world = world();
    world.write("repo/.env", "key");
    world.write("repo/draft", "carried");
    let start = |prompt| {
        let setup = "mkdir built; touch built/lib generated; echo lock >> file";
        world.isolated(prompt).args(["--carry", "--setup", setup, "--check", "touch built/more"])
    };
    for (run, ending) in [
        (start("git status >&2; touch file; finish").json(), "finished-unreviewed"),
        (start("finish").flag("--mode", "read-only").json(), "finished-unreviewed"),
        (start("exit 1").json(), "failed exit-status"),
        (world.isolated("hang").flag("--timeout", "0.1").json(), "timed-out"),
        (world.on("stop", &start("hang").json()).json(), "stopped"),
    ] {
        let run = world.ended(&run);
        assert_eq!(
            (&*run.ending(), &run["worktree"]["removed"]),
            (ending, &json!(true)),
            "{run:#}"
        );
    }
    world.assert_no_worktree();
    assert_eq!(
        world.cwctl(["worktree", "list", "--all"]).json().each("worktrees", "state"),
        ["removed"; 5]
    );
}

#[test]
fn work_that_git_status_would_not_show_keeps_it() {
    let world = world();
    world.git(["config", "status.showUntrackedFiles", "no"]);
    let commit = "echo b > file; git commit -qam Work";
    for (work, cause) in [
        (commit, "1 commit that no other branch has"),
        ("echo key > .env", "Git does not hold: .env"),
        ("mkdir built; touch built/paid-for", "Git does not hold: built"),
        ("touch new", "uncommitted changes: new"),
        ("rm file", "uncommitted changes: file"),
        (
            "echo b > only-staged; git add only-staged; rm only-staged",
            "uncommitted changes: only-staged",
        ),
        (&format!("git checkout -q --detach; {commit}"), "1 commit"),
        (&format!("git checkout -q --detach; {commit}; git checkout -q -"), "1 commit"),
        (&format!("{commit}; git reset -q --hard HEAD~"), "1 commit"),
        ("git update-index --assume-unchanged file; echo b > file", "Git does not hold: file"),
        ("git update-index --skip-worktree file; echo b > file", "Git does not hold: file"),
        (
            "git init -q inner; git -C inner commit -q --allow-empty -m Work",
            "Git does not hold: inner",
        ),
        ("truncate -s 101M huge", "Git does not hold: huge"),
        ("echo broken > $(git rev-parse --git-path index)", "`git status` failed"),
    ] {
        eprintln!("{work}");
        assert_kept(&world, &world.work(work), cause);
    }
    let locks = world.isolated("git worktree lock .; finish").args(["--sandbox", "none", "--wait"]);
    assert_kept(&world, &locks.json(), "locked");
}

#[test]
fn a_change_to_what_the_bootstrap_made_keeps_it() {
    let world = world();
    world.write("repo/.env", "key\n");
    assert_kept(&world, &world.work("echo more >> .env"), ".env");
    let start =
        world.isolated("echo more >> .env; finish").args(["--check", "touch .env", "--wait"]);
    assert_kept(&world, &start.json(), ".env");
    world.write("repo/file", "carried\n");
    assert_kept(
        &world,
        &world.isolated("git checkout -q file; finish").args(["--carry", "--wait"]).json(),
        "file",
    );
}

#[test]
fn commits_in_a_submodule_keep_it() {
    let world = world();
    world.within(
        world.path(""),
        "git config --global protocol.file.allow always; git init -q library; \
        git -C library commit -q --allow-empty -m Begin; cd repo; git submodule add -q ../library; \
        git config -f .gitmodules submodule.library.ignore all; git add -A; git commit -qm Add",
    );
    let start = |work: &str| {
        let start = world.isolated(&format!("({work}) >&2; finish"));
        start.args(["--setup", "git submodule update --init", "--wait"]).json()
    };
    assert_eq!(start("git status; git -C library status")["worktree"]["removed"], true);
    let commit = "cd library; git commit --allow-empty -m Work";
    assert_kept(&world, &start(commit), "submodule");
    assert_kept(&world, &start(&format!("{commit}; git checkout HEAD~")), "submodule");
    assert_kept(&world, &world.work("touch library/in-an-empty-one"), "library");

    let run = start(commit);
    assert_has(run.warning("submodule-moved"), "library");
    world.on("worktree remove", &run).args(["--archive"]).text();
    world.on("worktree restore", &run).text();
    assert_eq!(world.within(run.path("/cwd"), "git -C library log -1 --format=%s"), "Work\n");
}

#[test]
fn it_goes_once_its_work_is_integrated_and_only_then() {
    let world = world();
    let run = world.work("echo b > file; git commit -qam Draft; git commit -q --amend -m Work; touch new; mkdir node_modules; touch node_modules/x");
    world.on("accept", &run).text();
    assert_kept(&world, &run, "uncommitted changes: new");
    let before = world.on("integrate", &run).json().str("/integration/before").to_owned();

    for (change, cause, undo) in [
        ("touch later", "changed since it was integrated: later", "rm later"),
        ("touch .env", ".env", "rm .env"),
    ] {
        world.within(run.path("/cwd"), change);
        assert_kept(&world, &run, cause);
        world.within(run.path("/cwd"), undo);
    }
    world.git(["reset", "--hard", &before]);
    assert_kept(&world, &run, "no other branch has");
    world.on("integrate", &run).text();
    let removed = world.cwctl(["worktree", "remove", run.str("/worktree/path")]).json();
    assert_eq!(
        (removed.str("/state"), &removed["worktree"]["removed"]),
        ("accepted", &json!(true))
    );
    assert_eq!(world.on("worktree remove", &run).json(), removed);
    world.assert_no_worktree();
    assert_has(world.on("diff", &run).text(), "\n+b\n");
}

#[test]
fn work_that_the_user_merged_by_hand_counts_as_integrated() {
    let world = world();
    let run = world.work("echo b > file; git commit -qam Work");
    let follower = world
        .isolated("touch more; finish")
        .args(["--wait", "--base", run.str("/worktree/branch")])
        .json();
    assert_kept(&world, &run, "no other branch has");
    world.git(["merge", run.str("/worktree/branch")]);
    world.on("worktree remove", &run).text();
    world.on("worktree remove", &follower).args(["--discard"]).text();
    world.assert_no_worktree();
}

#[test]
fn an_archive_brings_back_everything_even_after_git_has_collected_its_garbage() {
    let world = world();
    world.write("repo/.env", "key\n");
    let run = world.work(
        "git checkout -q --detach; git commit -q --allow-empty -m Aside; git checkout -q -; \
         echo b > file; git commit -qam Work; echo staged > file; git add file; echo c > file; \
         mkdir -p built/empty; echo out > built/x; chmod +x built/x; ln -s nowhere link; echo 1 > $'caf\\xe9'; chmod 555 built",
    );
    let look = "git status --porcelain --ignored -b; git diff; git diff --cached; git reflog --format=%s | head -3; ls -FR; ls -ld built | head -c 10; cat built/x .env";
    let before = world.within(run.path("/cwd"), look);
    let archived = world.on("worktree remove", &run).args(["--archive"]).json();
    assert_eq!((archived.str("/worktree/state"), run.path("/cwd").exists()), ("archived", false));
    assert_eq!(world.git(["branch", "--list", "cwctl/*"]), "");
    assert_has(world.on("retry", &run).refused(3, "wrong-state"), "worktree restore");
    assert_eq!(
        world.cwctl(["prune", "--older-than", "0", "--unreviewed"]).json()["keptForWorktree"],
        1
    );
    world.within(&world.repo, "git reflog expire --expire=now --all; git gc -q --prune=now");

    assert_eq!(world.on("worktree restore", &run).json().str("/worktree/state"), "kept");
    assert_eq!(world.within(run.path("/cwd"), look), before);
    world.within(run.path("/cwd"), "git fsck --no-dangling");
    assert_eq!(world.git(["for-each-ref", "refs/cwctl"]), "");
    assert_lacks(world.on("worktree remove", &run).refused(3, "would-lose-work"), ".env");

    world.on("worktree remove", &run).args(["--archive"]).text();
    world.on("worktree remove", &run).args(["--discard"]).text();
    assert_has(world.on("worktree restore", &run).refused(3, "wrong-state"), "has no archive");
    world.assert_no_worktree();
    world.cwctl(["prune", "--older-than", "0", "--unreviewed"]).text();
    world.assert_nothing_started();
}

#[test]
fn a_worktree_that_git_cannot_read_can_still_be_archived() {
    let world = world();
    let run =
        world.work("echo paid > new; echo broken > $(git rev-parse --git-path index); rm .git");
    run.warning("checkout-unknown");
    world.on("worktree remove", &run).args(["--archive"]).text();
    world.on("worktree restore", &run).text();
    assert_eq!(read(run.path("/cwd").join("new")), "paid\n");
}

#[test]
fn a_folder_that_was_deleted_or_moved_by_hand_takes_no_commit_with_it() {
    let world = world();
    let (deleted, moved) =
        (world.work("git commit -q --allow-empty -m Work"), world.work("touch new"));
    fs::remove_dir_all(deleted.path("/cwd")).unwrap();
    world.git(["worktree", "move", moved.str("/cwd"), "../mine"]);
    assert_eq!(world.cwctl(["worktree", "list"]).json().each("worktrees", "state"), ["missing"; 2]);
    assert_has(world.on("worktree remove", &deleted).refused(3, "would-lose-work"), "1 commit");
    world.on("worktree remove", &deleted).args(["--archive"]).text();
    world.on("worktree restore", &deleted).text();
    assert_eq!(
        world.within(deleted.path("/cwd"), "git status --porcelain; git log -1 --format=%s"),
        "Work\n"
    );

    world.on("worktree remove", &moved).text();
    assert_eq!(
        world.within(world.path("mine"), "git status --porcelain; git log -1 --format=%s"),
        "?? new\nChange\n"
    );
}

#[test]
fn it_stays_while_any_run_is_in_it() {
    let world = world();
    let running = world.isolated("hang").json();
    world.on("worktree remove", &running).args(["--discard"]).refused(3, "lease-held");
    world.lose_keeper(&running);
    assert_has(world.on("worktree remove", &running).refused(3, "lease-held"), "cwctl recover");
    world.on("recover", &running).args(["--kill"]).text();
    let reader =
        world.start("hang").args(["--role", "review", "--cwd", running.str("/cwd")]).json();
    assert_has(world.on("worktree remove", &running).refused(3, "wrong-state"), reader.id());
    world.on("stop", &reader).text();
    world.on("worktree remove", &running).text();
    world.assert_no_worktree();
    assert_has(world.on("worktree remove", &reader).refused(2, "not-found"), "has no worktree");
}

#[test]
fn the_last_copy_of_a_carried_change_keeps_it() {
    let world = world();
    world.within(&world.repo, "echo mine > file; echo mine > draft; echo mine > going-on");
    let run = world.isolated("touch new; finish").args(["--carry", "--wait"]).json();
    world.land(&run);
    world.within(&world.repo, "git checkout file; rm draft; echo more >> going-on");
    assert_kept(&world, &run, "no longer has: draft, file |");
}

#[test]
fn a_repository_or_a_worktree_that_was_moved_without_git_is_named_as_the_cause() {
    let world = world();
    let run = world.work("touch new");
    fs::rename(&world.repo, world.path("moved")).unwrap();
    assert_has(world.on("diff", &run).cwd(world.path("")).refused(3, "git"), "symbolic link");
    std::os::unix::fs::symlink(world.path("moved"), &world.repo).unwrap();
    fs::rename(run.path("/cwd"), world.path("mine")).unwrap();
    world.on("diff", &run).json().warning("worktree-missing");
    assert_has(
        world.on("worktree remove", &run).refused(3, "would-lose-work"),
        "git worktree repair",
    );
}
