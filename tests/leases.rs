use crate::support::*;
use std::{fs, os::unix::fs::symlink};

#[test]
fn every_way_into_a_checkout_meets_the_same_lease() {
    let world = World::new();
    for folder in ["repo/a", "repo/b/deep", "library"] {
        fs::create_dir_all(world.path(folder)).unwrap();
    }
    symlink(&world.repo, world.path("link")).unwrap();
    world.git(["-C", "../library", "init"]);
    world.git(["-C", "../library", "commit", "--allow-empty", "-m", "Begin"]);
    world.git(["-c", "protocol.file.allow=always", "submodule", "add", "../library", "vendored"]);

    let holder = world.start("hang").args(["--cwd", "a", "--task-id", "T01"]).json();
    for cwd in [".", "b/deep", "../link", "../link/b", "a/../b", "vendored"] {
        let refusal = world.start("finish").args(["--cwd", cwd, "--run-dir", "../refused/run"]);
        let refusal = refusal.env("GIT_DIR", "/nowhere").refused(3, "lease-held");
        assert_has(
            refusal,
            &format!("{} is being written by run {} (task T01)", world.repo.display(), holder.id()),
        );
    }
    assert!(!world.path("refused").exists());
    let leases = world.leases();
    assert_eq!((leases.path("/0/path"), leases.str("/0/run")), (&*world.repo, holder.id()));
    assert_eq!((&leases[0]["stale"], &leases[1]), (&json!(false), &Value::Null));

    world.cwctl(["stop", holder.id()]).text();
    assert_eq!(world.run("finish").ending(), "finished-unreviewed");
}

#[test]
fn readers_and_other_worktrees_do_not_compete() {
    let world = World::new();
    world.git(["worktree", "add", ".worktrees/inner"]);
    world.start("hang").json();
    world.start("hang").flag("--cwd", ".worktrees/inner").json();
    assert_eq!(world.ended(&world.start_reader("finish")).ending(), "finished-unreviewed");
    assert_eq!(world.leases().as_array().unwrap().len(), 2);
}

#[test]
fn outside_git_a_lease_covers_the_folders_below() {
    let world = World::new();
    for folder in ["plain/inner/deep", "plain/other", "plain/inner-2", "plain/.git"] {
        fs::create_dir_all(world.path(folder)).unwrap();
    }
    let start_in = |cwd: &str| world.start("hang").flag("--cwd", world.path(cwd));
    start_in("plain/inner").json();
    start_in("plain").refused(3, "lease-held");
    start_in("plain/inner/deep").refused(3, "lease-held");
    start_in("plain/inner-2").json();
}

#[test]
fn of_many_writers_at_once_exactly_one_starts() {
    let world = World::new();
    let racers: Vec<_> = (0..12).map(|_| world.start("hang").args(["--json"]).spawn()).collect();
    let replies = racers.into_iter().map(|racer| racer.finish().json());
    let (won, lost): (Vec<_>, Vec<_>) = replies.partition(|reply| reply["error"].is_null());
    assert_eq!(won.len(), 1);
    for refusal in lost {
        assert_eq!(refusal["error"]["kind"], "lease-held");
        assert_has(refusal, won[0].id());
    }
    assert_eq!(fs::read_dir(world.root.join("runs")).unwrap().count(), 1);
}
