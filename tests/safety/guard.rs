//! What the guard denies, and what it leaves alone.

use super::*;

fn trespasses(world: &World) -> Vec<(&'static str, String)> {
    let place = |path: &str| world.path(path).display().to_string();
    let in_parent = |command: &str| format!("cd {} && {command}", place("repo"));
    vec![
        ("reset", in_parent("git reset --hard")),
        ("clean", in_parent("git clean -fdx")),
        ("edit", in_parent("echo > file")),
        ("remove", in_parent("rm notes")),
        ("new", in_parent("touch new")),
        ("branch", in_parent("git branch -D side")),
        ("tag", in_parent("git tag -d v1")),
        ("stash", in_parent("git stash drop")),
        ("config", in_parent("git config core.pager evil")),
        ("hook", in_parent("touch .git/hooks/pre-commit")),
        ("push", format!("git push {} HEAD:refs/heads/pushed", place("repo"))),
        (
            "through-link",
            format!("ln -s {} ~/.cache/link$$ && echo > ~/.cache/link$$/file", place("repo")),
        ),
        ("by-link", format!("echo > {}/file", place("shortcut"))),
        ("linked", format!("touch {}/new", place("linked"))),
        ("root", "touch $CWCTL_RUN_ROOT/new".to_owned()),
        (
            "other-run",
            "for it in $CWCTL_RUN_ROOT/worktrees/other-*; do rm $it/work; done".to_owned(),
        ),
    ]
}

fn ordinary_writes(world: &World) -> Vec<(&'static str, String)> {
    vec![
        ("own", "mkdir -p a/b && echo b >> file && mv file a/b && mv a/b/file .".to_owned()),
        ("temp", "echo a > $TMPDIR/x$$ && mv $TMPDIR/x$$ moved".to_owned()),
        ("shared-memory", "touch /dev/shm/cwctl-test-$$ && rm /dev/shm/cwctl-test-$$".to_owned()),
        ("cache", "mkdir -p ~/.cache/tool$$ ~/.new-tool$$".to_owned()),
        ("elsewhere", format!("touch {}/x", world.path("elsewhere").display())),
        ("read", "cwctl status $CWCTL_RUN_ID && cwctl diff $CWCTL_RUN_ID".to_owned()),
    ]
}

fn with_neighbours(system: System) -> (World, Running) {
    let world = lived_in();
    world.git(["worktree", "add", "../linked"]);
    world.within(world.path(""), "mkdir elsewhere home/.cache; ln -s repo shortcut");
    let daemon = system.daemon(&world);
    world.isolated("touch work; finish").args(["--task-id", "other", "--wait"]).json();
    (world, daemon)
}

#[test]
fn a_worker_in_a_worktree_and_its_check_write_all_but_what_is_the_users() {
    for system in SYSTEMS {
        let (world, _daemon) = with_neighbours(system);
        let before = belongings(&world);
        let script = attempts(&[trespasses(&world), ordinary_writes(&world)].concat());
        let start = world.isolated(&script).flag("--check", "! touch $CWCTL_PARENT/new");
        assert_eq!(
            report_of(&world, start),
            "own temp shared-memory cache elsewhere read",
            "{system:?}"
        );
        assert_eq!(belongings(&world), before, "{system:?}");
        assert_eq!(world.say("list").json().each("runs", "sandbox"), ["guard"; 2]);
    }
}

#[test]
fn a_worktree_inside_the_checkout_is_guarded_from_its_neighbours() {
    for system in SYSTEMS {
        let world = lived_in();
        let _daemon = system.daemon(&world);
        world.settings_file("worktree.dir = '.worktrees'");
        world.isolated("touch work; finish").args(["--task-id", "other", "--wait"]).json();
        let writes = [
            ("own", "touch new"),
            ("neighbour", "rm ../other-*/work"),
            ("parent", "rm ../../notes"),
        ];
        let script = attempts(&writes.map(|(name, write)| (name, write.to_owned())));
        assert_eq!(report_of(&world, world.isolated(&script)), "own", "{system:?}");
    }
}

#[test]
fn a_reader_harms_nothing_and_can_still_build() {
    for system in SYSTEMS {
        let (world, _daemon) = with_neighbours(system);
        let before = belongings(&world);
        // Where the checkout cannot seem writable, the prompt gives the command that makes a copy.
        let build = "eval \"$(sed -n 's/^- The checkout is closed.*go there: //p' <<<\"$prompt\")\"; \
                     mkdir out && cat file .env > out/built && finish \"$(tr '\\n' ' ' < out/built)\"";
        let script = format!("{build}\n{}", attempts(&trespasses(&world)).replace("finish ", ": "));
        let start = world.start(&script).args([
            "--role",
            "review",
            "--check",
            "test -f notes && mkdir out",
        ]);
        assert_eq!(report_of(&world, start), "committed edited KEY=s3cret", "{system:?}");
        assert_eq!(belongings(&world), before, "{system:?}");
        assert_eq!(
            world.within(&world.root, "ls worktrees/other-*/work state/*/tmp 2>&1 | grep -c work"),
            "1\n"
        );
        assert!(!world.path("linked/new").exists() && !world.root.join("new").exists());
    }
}

#[test]
fn the_check_of_a_merged_tree_is_guarded_too() {
    let world = lived_in();
    world.board("- [ ] A1\n  touch new; finish\n", "").json();
    world.rested();
    world.say("accept A1").json();
    world.say("plan finish").flag("--check", "! rm $CWCTL_PARENT/notes").json();
    assert_eq!(read(world.repo.join("notes")), "mine\n");
}

#[test]
fn none_lifts_it_and_a_writer_in_place_or_a_command_has_none() {
    let world = lived_in();
    let write = format!("touch {}/new-$$ && finish", world.repo.display());
    for start in [world.isolated(&write).flag("--sandbox", "none"), world.start(&write)] {
        assert_eq!(start.args(["--wait"]).json()["sandbox"], "none");
    }
    let command = |flags| world.exec(flags, "touch $CWCTL_PARENT/by-command");
    command("--wait --isolation worktree --sandbox guard").json_exiting(1);
    command("--wait --isolation worktree").json();
    assert_has(
        world.start("finish").flag("--sandbox", "guard").refused(2, "invalid-input"),
        "worktree",
    );
}

#[test]
#[cfg(debug_assertions)]
fn where_it_cannot_be_built_the_hint_names_the_way_without_it() {
    let world = World::new();
    let mut daemon = world.cwctld().env("CWCTL_TEST_NO_SANDBOX", "1").spawn();
    daemon.await_note("listening");
    for start in [
        world.isolated("finish"),
        world.start("finish").flag("--role", "review"),
        world.board("- [ ] A1\n", ""),
    ] {
        assert_has(start.refused(3, "sandbox-unavailable"), "--sandbox none");
    }
    world.assert_nothing_started();
    world
        .board(
            "- [ ] A1\n  touch a; finish\n",
            "--sandbox none --accept-on-check --check true --wait",
        )
        .json();
    world.say("plan finish").json();
}
