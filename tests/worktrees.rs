//! How a worktree is made and made ready.

use crate::support::*;
use std::{fs, os::unix::fs::MetadataExt};

#[test]
fn a_worker_gets_a_branch_and_a_folder_of_its_own_and_is_told_so() {
    let world = World::new();
    let base = world.commit(&[("app/web/page", "old\n")]);
    world.write("repo/app/web/page", "the user's\n");
    let before = world.within(&world.repo, "git status --porcelain; git diff");
    let start = world.isolated("git add -A; echo new > page; finish").args([
        "--cwd",
        "app/web",
        "--task-id",
        "T01",
    ]);
    let run = start
        .env("GIT_DIR", "/nowhere")
        .env("GIT_INDEX_FILE", world.repo.join(".git/index"))
        .args(["--wait"])
        .json();

    let (worktree, name) = (&run["worktree"], format!("T01-{}", run.id()));
    let path = world.root.join("worktrees").join(&name);
    assert_eq!((worktree.path("/path"), run.path("/cwd")), (&*path, &*path.join("app/web")));
    assert_eq!(
        (worktree.str("/branch"), worktree.str("/baseRevision")),
        (&*format!("cwctl/{name}"), &*base)
    );
    assert_eq!(
        (worktree.str("/status"), worktree.str("/parentStatus")),
        (" M app/web/page", " M app/web/page")
    );
    assert_eq!((&worktree["removed"], worktree.str("/state")), (&json!(false), "kept"));
    assert_has(worktree.str("/nextAction"), &format!("cwctl diff {}", run.id()));
    assert_eq!(run.each("warnings", "kind"), ["not-carried"]);
    assert_eq!(world.within(&world.repo, "git status --porcelain; git diff"), before);
    assert_eq!(read(run.path("/runDir").join("stderr.log")), "");
    let prompt = read(run.path("/runDir").join("prompt.md"));
    assert_has(&prompt, &format!("The project's root is now {}", path.display()));
    assert_has(&prompt, &format!("another checkout, {}.", world.repo.display()));

    let listed = &world.cwctl(["worktree", "list"]).json()["worktrees"][0];
    assert_eq!(
        (listed.str("/run"), listed.str("/state"), listed.path("/path")),
        (run.id(), "kept", &*path)
    );
    assert!(listed["bytes"].as_u64() > Some(0));
}

#[test]
fn it_works_from_a_linked_worktree_a_detached_head_and_a_named_base() {
    let world = World::new();
    let (old, new) = (world.commit(&[("file", "old\n")]), world.commit(&[("file", "new\n")]));
    world.git(["worktree", "add", "--detach", "../linked", &old]);
    world.git(["branch", "release", &old]);
    let start = || world.isolated("cp file seen; finish").args(["--wait"]);
    for (run, base, target) in [
        (start().flag("--cwd", "../linked").json(), &old, Value::Null),
        (start().flag("--base", "HEAD~1").json(), &old, json!("main")),
        (start().flag("--base", "release").json(), &old, json!("release")),
        (start().json(), &new, json!("main")),
    ] {
        assert_eq!(
            (run.str("/worktree/baseRevision"), &run["worktree"]["targetBranch"]),
            (&**base, &target)
        );
        assert_eq!(
            read(run.path("/cwd").join("seen")),
            if *base == old { "old\n" } else { "new\n" }
        );
    }
}

#[test]
fn what_cannot_be_isolated_is_refused_with_a_hint() {
    let world = World::new();
    world.commit(&[("file", "")]);
    fs::create_dir(world.path("plain")).unwrap();
    world.git(["init", "../unborn"]);
    let start = || world.isolated("finish");
    for cwd in ["../plain", "../unborn"] {
        assert_has(start().flag("--cwd", cwd).refused(2, "invalid-input"), "isolation `none`");
    }
    for base in ["nothing", "--output=x", "HEAD:file"] {
        start().args([format!("--base={base}")]).refused(2, "not-found");
    }
    start().args(["--base", "HEAD~1", "--carry"]).refused(2, "invalid-input");
    for flags in [&["--carry"][..], &["--base", "main"], &["--setup", "true"], &["--writable", "/"]]
    {
        assert_has(
            world.start("finish").args(flags).refused(2, "invalid-input"),
            "means nothing without",
        );
    }
    world.write("repo/.worktreeinclude", b"caf\xe9");
    assert_has(start().refused(2, "invalid-input"), ".worktreeinclude: line 1");
    world.settings_file("[worktree]\nsetpu = 'x'");
    assert_has(
        start().refused(2, "invalid-input"),
        "line 2: unknown setting `setpu` | Did you mean `setup`?",
    );
    world.assert_nothing_started();
}

#[test]
fn a_name_that_is_taken_is_passed_over_and_left_alone() {
    let world = World::new();
    world.say("queue --agents 1").json();
    for is_packed in [false, true] {
        let first = world.start("hang").json();
        let waiting = world.isolated("finish").json();
        let wanted = waiting.str("/worktree/branch");
        world.git(["branch", wanted]);
        if is_packed {
            world.git(["pack-refs", "--all"]);
        }
        world.on("stop", &first).json();
        assert_eq!(world.ended(&waiting).str("/worktree/branch"), format!("{wanted}-2"));
        world.git(["branch", "-d", wanted]);
    }

    world.git(["branch", "cwctl"]);
    let run = world.work("touch file");
    assert_eq!(run.str("/worktree/branch"), format!("cwctl-unnamed-{}", run.id()));
}

#[test]
fn sixteen_are_made_at_once_from_a_remote_branch_while_the_config_is_locked() {
    let world = World::new();
    world.commit(&[("file", "")]);
    world.git(["remote", "add", "origin", "."]);
    world.git(["fetch", "origin"]);
    world.git(["config", "branch.autoSetupMerge", "always"]);
    let config = read(world.write("repo/.git/config.lock", "").with_extension(""));
    let start = |number| {
        let prompt = if number % 2 == 0 { "touch new; finish" } else { "finish" };
        world.isolated(prompt).args(["--base", "origin/main", "--wait", "--json"]).spawn()
    };
    let starts: Vec<_> = (0..16).map(start).collect();
    let runs: Vec<_> = starts.into_iter().map(|it| it.finish().exits(0).json()).collect();
    let mut kept: Vec<_> = runs.iter().step_by(2).map(|run| run.str("/worktree/branch")).collect();
    kept.sort_unstable();
    let branches = world.git(["for-each-ref", "--format=%(refname:short)", "refs/heads/cwctl"]);
    assert_eq!(branches.lines().collect::<Vec<_>>(), kept);
    assert_eq!(world.git(["worktree", "list"]).lines().count(), 9);
    assert_eq!(read(world.repo.join(".git/config")), config);
}

#[test]
fn the_commit_and_the_carried_files_are_those_of_the_submission() {
    let world = World::new();
    let pinned = world.commit(&[("file", "pinned\n")]);
    world.write("repo/draft", "pinned\n");
    world.say("queue --agents 1").json();
    let first = world.start("hang").json();
    let waiting = world.isolated("cat file draft > seen; finish").args(["--carry"]).json();
    let queued = world.cwctl(["worktree", "list"]).json();
    assert_eq!(queued.each("worktrees", "state"), ["reserved"]);
    world.commit(&[("file", "later\n"), ("draft", "later\n")]);
    world.on("stop", &first).json();
    let run = world.ended(&waiting);
    assert_eq!(run.str("/worktree/baseRevision"), pinned);
    assert_eq!(read(run.path("/cwd").join("seen")), "pinned\npinned\n");
}

#[test]
fn carry_copies_every_kind_of_change_and_keeps_it_out_of_the_diff() {
    let world = World::new();
    world.commit(&[("edited", "a\n"), ("deleted", "a\n"), ("staged", "a\n"), ("folder/inner", "")]);
    world.within(
        &world.repo,
        "echo b > edited; rm -r deleted folder; echo b > staged; git add staged; \
        echo b > folder; ln -s edited link; echo b > 'odd \" name'; chmod +x edited",
    );
    let look = "ls -F; cat edited staged folder link odd*";
    let (files, before) = (world.within(&world.repo, look), world.git(["status", "--porcelain"]));
    let run = world
        .isolated(&format!("({look}) > ~/seen; echo c > own; finish"))
        .args(["--carry", "--wait"])
        .json();
    assert_eq!(read(world.path("home/seen")), files);
    assert_eq!(
        (run["changes"].each("files", "path"), &run["warnings"]),
        (vec![json!("own")], &json!([]))
    );
    assert_eq!(world.git(["status", "--porcelain"]), before);
    world.within(run.path("/cwd"), "git fsck --no-dangling");
}

#[test]
fn the_users_index_is_never_locked_or_rewritten() {
    let world = World::new();
    world.commit(&[("stale", "same\n")]);
    world.within(
        &world.repo,
        "touch -d 2001-01-01 stale; echo new > untracked; touch .git/index.lock",
    );
    let index = || {
        world
            .repo
            .join(".git/index")
            .metadata()
            .map(|it| (it.ino(), it.ctime(), it.ctime_nsec()))
            .unwrap()
    };
    let (before, objects) = (index(), tree(&world.repo.join(".git/objects")));
    for run in [
        world.isolated("echo 1 > own; finish").args(["--carry", "--wait"]).json(),
        world.run("echo 2 > own; finish"),
    ] {
        assert_eq!(
            (run["changes"].each("files", "path"), &run["warnings"]),
            (vec![json!("own")], &json!([]))
        );
        world.on("diff", &run).text();
        world.on("accept", &run).text();
    }
    assert_eq!((index(), tree(&world.repo.join(".git/objects"))), (before, objects));
}

#[test]
fn listed_ignored_files_are_copied_and_the_setup_runs_before_the_worker() {
    let world = World::new();
    world.commit(&[
        (".gitignore", ".env*\nlocal/\nbuilt\n:odd\n"),
        (".worktreeinclude", "\u{feff}# Secrets\r\n .env\r\nlocal/\r\nnotes\r\n:odd"),
    ]);
    world.within(&world.repo, "mkdir -p local/deep; echo key > .env; chmod 600 .env; touch .env.other notes :odd; ln -s ../../.env local/deep/link");
    world.settings_file("[worktree]\ndir = '.trees'\nsetup = 'cat local/deep/link > built; echo $CWCTL_PARENT >> built; echo set up'");
    let run = world.isolated("ls -A > seen; finish").args(["--wait"]).json();
    let path = run.path("/worktree/path");
    assert_eq!(path.parent().unwrap(), world.repo.join(".trees"));
    assert_eq!(
        read(path.join("seen")),
        ".env\n.git\n.gitignore\n.worktreeinclude\n:odd\nbuilt\nlocal\nseen\n"
    );
    assert_eq!(read(path.join("built")), format!("key\n{}\n", world.repo.display()));
    assert_eq!(path.join(".env").metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(world.on("logs", &run).flag("--stream", "setup").text(), "set up\n");
    assert_eq!(world.git(["status", "--porcelain"]), "?? notes\n");
    assert_eq!(run.each("warnings", "kind"), ["not-carried"]);
}

#[test]
fn of_a_listed_folder_only_the_files_that_git_ignores_are_copied() {
    let world = World::new();
    world.commit(&[
        (".gitignore", "whole/\nsome/*\n!some/mine\n*.key\n"),
        (".worktreeinclude", "whole\nsome\nplain\nmixed\n"),
        ("mixed/tracked", ""),
    ]);
    world.within(&world.repo, "echo mixed/ >> .git/info/exclude; mkdir -p whole/deep some plain; touch whole/deep/a some/b some/mine plain/c.key plain/mine mixed/d");
    let run = world.work("printf '%s\\n' mixed/* plain/* some/* whole/*/* > seen");
    assert_eq!(
        read(run.path("/worktree/path").join("seen")),
        "mixed/d\nmixed/tracked\nplain/c.key\nsome/b\nwhole/deep/a\n"
    );
}

#[test]
fn a_setup_that_fails_or_is_stopped_ends_the_run_and_leaves_nothing() {
    let world = World::new();
    let start = |setup: &str| world.isolated("touch ../../ran; finish").flag("--setup", setup);
    let run =
        start("touch half; echo no such package >&2; exit 7").args(["--wait"]).json_exiting(1);
    assert_eq!((&*run.ending(), &run["worker"]), ("failed setup", &Value::Null));
    assert_eq!(run.str("/failure/message"), "the setup ended with exit status 7: no such package");
    let slow = start("sleep 1000").args(["--timeout", "0.1", "--wait"]).json_exiting(1);
    assert_has(slow.str("/failure/message"), "did not end within 0.1s");
    let running = start("sleep 1000").json();
    assert_eq!((running.str("/state"), running.str("/phase")), ("running", "setup"));
    assert_eq!(world.on("stop", &running).json().ending(), "stopped");
    assert!(!world.root.join("ran").exists());
    world.assert_no_worktree();
}

#[test]
fn a_stop_cuts_a_checkout_short() {
    let world = World::new();
    let gate = world.gate();
    let start = world
        .isolated("finish")
        .env("PATH", world.git_that_first(" read-tree ", &gate))
        .args(["--json"])
        .spawn();
    let _arrival = gate.arrival();
    assert_eq!(
        world.on("stop", &world.cwctl(["list"]).json()["runs"][0]).json().ending(),
        "stopped"
    );
    start.finish().exits(1);
    world.assert_no_worktree();
}

#[test]
fn nothing_of_the_repositorys_runs_unasked() {
    let world = World::new();
    world.commit(&[
        ("file", "a\n"),
        (".gitattributes", "* diff=shown\n"),
        ("config.toml", "worktree.setup = 'false'"),
    ]);
    let trap = world.script("trap", &format!("touch '{}'", world.path("sprung").display()));
    for hook in
        "post-checkout post-index-change reference-transaction post-commit post-merge".split(' ')
    {
        fs::copy(&trap, world.write(format!("repo/.git/hooks/{hook}"), "")).unwrap();
    }
    for setting in ["core.fsmonitor", "diff.external", "diff.shown.textconv"] {
        world.git(["config", setting, trap.to_str().unwrap()]);
    }
    let run = world.work("echo b > file");
    assert_has(world.on("diff", &run).text(), "\n+b\n");
    world.land(&run);
    world.on("worktree remove", &run).text();
    assert!(!world.path("sprung").exists());
}

#[test]
fn without_a_named_root_the_settings_are_in_the_config_directory() {
    let world = World::new();
    let checkpoint = world.cwctl(["checkpoint", "--show", world.checkpoint()]).json();
    world.write(
        "home/.config/cwctl/config.toml",
        "[projects.'~/../repo'.worktree]\nsetup = 'exit 9'",
    );
    let start = world.start_from(checkpoint.str("/dir"), "finish").args([
        "--isolation",
        "worktree",
        "--wait",
    ]);
    let run = start.env("CWCTL_ROOT", "").args(["--json"]).run();
    world.cwctl(["daemon", "stop"]).env("CWCTL_ROOT", "").text();
    assert_eq!(run.json().ending(), "failed setup");
}

#[test]
fn in_a_submodule_the_submodule_is_the_repository() {
    let world = World::new();
    world.within(
        world.path(""),
        "git init -q -b main library; git -C library commit -q --allow-empty -m Begin; cd repo; \
        git -c protocol.file.allow=always submodule add -q ../library; git commit -qm Add",
    );
    for isolation in ["worktree", "none"] {
        let start =
            world.start(&format!("touch {isolation}; finish")).args(["--cwd", "library", "--wait"]);
        let run = start.args(["--isolation", isolation, "--sandbox", "workspace"]).json();
        assert_eq!(run["changes"].each("files", "path"), [isolation]);
        world.land(&run);
    }
    assert_eq!(
        world.within(world.repo.join("library"), "git status --porcelain; ls"),
        "none\nworktree\n"
    );
    let write = "touch .git/modules/library/hooks/new || git -C library config a.b c || finish";
    world.start(write).args(["--sandbox", "workspace", "--wait"]).json();
}
