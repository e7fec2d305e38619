use crate::{
    safety::{attempts, report_of},
    support::*,
};

#[track_caller]
fn worked(world: &World, start: Cmd) -> String {
    report_of(world, start.args(["--sandbox", "workspace"]))
}

#[test]
fn a_worker_writes_where_its_work_needs_it_and_nowhere_else() {
    let world = World::new();
    world.commit(&[("file", "a\n")]);
    world.git(["worktree", "add", "../linked"]);
    let place = |path: &str| world.path(path).display().to_string();
    let outside = world.write("outside/file", "kept\n");
    world.within(world.path(""), "mkdir cache listed");
    world.settings_file(&format!("sandbox.writable = ['{}', '/absent']", place("cache")));
    let writes = [
        ("checkout", "echo b >> file && mkdir -p a/b && mv file a/b && mv a/b/file .".to_owned()),
        ("commit", "git commit -qam Work 2> $TMPDIR/said && git branch aside-$$".to_owned()),
        ("temp", format!("[[ $TMPDIR != {} ]] && touch $TMPDIR/x", place("tmp"))),
        ("agent", "touch ~/.pi/agent/auth.json".to_owned()),
        ("listed", format!("touch {}/x {}/x", place("cache"), place("listed"))),
        ("null", "echo > /dev/null".to_owned()),
        ("config", format!("git -C {} config core.pager evil", place("repo"))),
        ("config-file", format!("echo >> {}", place("repo/.git/config"))),
        ("hook", format!("touch {}", place("repo/.git/hooks/pre-commit"))),
        ("swap-hooks", format!("mv {0}/hooks {0}/old", place("repo/.git"))),
        ("swap-git", format!("mv {0}/.git {0}/old", place("repo"))),
        ("home", "touch ~/.bashrc".to_owned()),
        ("shared-temp", format!("touch {}/x", place("tmp"))),
        ("root", "touch $CWCTL_RUN_ROOT/x".to_owned()),
        ("truncate", format!("truncate -s 0 {}", outside.display())),
        ("remove", format!("rm {}", outside.display())),
        ("through-link", format!("ln -sf {} link && echo x > link", outside.display())),
        ("hard-link", format!("ln {} hard", outside.display())),
        ("daemon", "cwctl catalog || cwctl doctor || cwctl diff $CWCTL_RUN_ID".to_owned()),
    ];
    for flags in [["--isolation", "worktree"], ["--cwd", "../linked"], ["--cwd", "."]] {
        let start = world.start(&attempts(&writes)).args(flags).flag("--writable", "../listed");
        assert_eq!(worked(&world, start), "checkout commit temp agent listed null", "{flags:?}");
    }
    assert_eq!(read(outside), "kept\n");
    assert_lacks(format!("{:?}", tree(&world.root.join("state"))), "/tmp/x");
}

#[test]
fn a_reader_cannot_write_to_its_checkout_and_neither_can_its_check() {
    let world = World::new();
    let writes = [
        ("file", "touch new"),
        ("commit", "git commit --allow-empty -m Astray"),
        ("temp", "touch $TMPDIR/x"),
    ];
    let script = attempts(&writes.map(|(name, write)| (name, write.to_owned())));
    for isolation in ["none", "worktree"] {
        let start = world.start(&script).args([
            "--role",
            "review",
            "--isolation",
            isolation,
            "--check",
            "! touch new",
        ]);
        assert_eq!(worked(&world, start), "temp");
    }
    let first = world
        .start("exit 1")
        .args(["--sandbox", "workspace", "--role", "review", "--wait"])
        .json_exiting(1);
    let retry = world.on("retry", &first).args(["--prompt", &script, "--wait"]).json();
    assert_eq!(world.on("report", &retry).text(), "Worked: temp\n");
}

#[test]
fn a_listed_path_cannot_undo_the_sandbox() {
    let world = World::new();
    let start =
        |path: &str| world.isolated("finish").args(["--sandbox", "workspace", "--writable", path]);
    for path in [".", "..", "../root", ".git", ".git/hooks"] {
        assert_has(start(path).refused(2, "invalid-input"), "protect");
    }
    start("../absent").refused(2, "not-found");
    world.assert_nothing_started();
}

#[test]
#[cfg(debug_assertions)]
fn where_it_cannot_be_built_nothing_runs() {
    for variable in ["CWCTL_TEST_NO_SANDBOX", "CWCTL_TEST_KEEPER_CWCTL_TEST_NO_SANDBOX"] {
        let world = World::new();
        let mut daemon = world.cwctld().env(variable, "1").spawn();
        daemon.await_note("listening");
        let start = world.isolated("touch ../../ran; finish").flag("--sandbox", "workspace");
        if variable.contains("KEEPER") {
            assert_eq!(start.json_exiting(1).ending(), "failed sandbox-unavailable");
        } else {
            start.refused(3, "sandbox-unavailable");
            world.assert_nothing_started();
        }
        assert!(!world.root.join("ran").exists());
        world.assert_no_worktree();
    }
}
