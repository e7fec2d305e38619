//! A run on another machine is handled as one here.

use crate::support::{far::Far, *};

#[test]
fn a_command_runs_there_on_what_the_checkout_has() {
    let world = World::new();
    world.commit(&[("kept", "committed\n"), (".gitignore", ".env\n")]);
    world.write("repo/kept", "uncommitted\n");
    world.write("repo/.env", "SECRET-FILE");
    let far = Far::new(&world, "");
    let before = world.repo_state();
    let script = "echo $MACHINE ${PRIVATE-unset} $(cat kept); echo complaint >&2; exit 3";
    let run = world.exec("--on big --wait", script).env("PRIVATE", "SECRET-VALUE").json_exiting(1);
    assert_eq!(
        (&*run.ending(), run.str("/machine"), &run["exit"]["code"]),
        ("failed exit-status", "big", &json!(3))
    );
    assert_eq!(world.stdout_of(&run), "big unset uncommitted\n");
    assert_eq!(world.on("logs --stream stderr", &run).text(), "complaint\n");
    assert_has(world.on("status", &run).text(), "big");
    assert_eq!(far.files_with("SECRET-"), [] as [std::path::PathBuf; 0]);
    assert_eq!(world.repo_state(), before);
}

#[test]
fn a_workers_commits_and_files_come_back_and_land() {
    let world = World::new();
    world.commit(&[("old", "old\n"), ("gone", "gone\n")]);
    let far = Far::new(&world, "");
    let script =
        "echo $MACHINE > made; git add made; git commit -qm 'Made there'; echo new > old; rm gone
        printf '\\0\\377' > 'bin äry'; chmod +x old; ln -s old link; finish";
    let run = world.start(script).args(["--on", "big", "--wait"]).json();
    assert_eq!((&*run.ending(), run.str("/machine")), ("finished-unreviewed", "big"));
    assert_has(world.on("report", &run).text(), "ready for review");

    // Nothing from here on needs the machine.
    far.cut_link();
    assert_has(world.on("diff", &run).text(), "+big");
    assert_eq!(
        world.within(run.path("/worktree/path"), "git log -1 --format='%s by %an'"),
        "Made there by test\n"
    );
    world.land(&run);
    let files = world.within(&world.repo, "cat made old link; test -x old; test ! -e gone");
    assert_eq!(files, "big\nnew\nnew\n");
    assert_eq!(std::fs::read(world.repo.join("bin äry")).unwrap(), b"\0\xff");

    far.mend_link();
    world.on("worktree remove", &run).json();
    world.say("prune --older-than 0s").json();
    world.assert_no_worktree();
    for folder in ["worktrees", "state", "runs", "projects", "files", "inputs"] {
        assert_eq!(far.holds(folder), [""; 0], "{folder}");
    }
}

#[test]
fn a_run_that_is_going_is_followed_diffed_written_to_and_stopped() {
    let world = World::new();
    let far = Far::new(&world, "");
    let script = "echo first; while read -r line; do echo $line > told; echo got $line; done";
    let run = far.running(&world.exec("--on big --write", script).json());
    let mut log = world.on("logs -f --stream stdout", &run).spawn();
    assert_eq!(log.line(), "first");
    assert_eq!(world.on("send", &run).args(["hello"]).json()["state"], "delivered");
    assert_eq!(log.line(), "got hello");
    assert_has(world.on("diff", &run).text(), "+hello");
    assert_eq!(world.say("machine list").json()["machines"][0]["runs"], 1);

    let stopped = world.on("stop", &run).json();
    assert_eq!(stopped.ending(), "stopped");
    assert!(!process::is_alive(&run["worker"]["pid"]));
    assert_eq!(read(stopped.path("/worktree/path").join("told")), "hello\n");
    log.finish();
    assert_eq!(far.connections_made(), 1);
}

#[test]
fn the_check_the_deadline_the_audit_and_the_guard_hold_there() {
    let world = World::new();
    let _far = Far::new(&world, "");
    let ended = |flags: &[&str], script: &str| {
        world.ended(&world.start(script).args(["--on", "big"]).args(flags).json())
    };
    let checked = ended(
        &["--setup", "echo set-up > ready", "--check", "cat ready; echo $MACHINE; false"],
        "touch made; finish",
    );
    assert_eq!(checked["check"]["passed"], false);
    assert_has(world.on("logs --stream check", &checked).text(), "set-up\nbig\n");
    assert_eq!(ended(&["--timeout", "0.2"], "hang").ending(), "timed-out");
    assert_eq!(ended(&[], "model=other; finish").ending(), "failed model-mismatch");
    assert_eq!(
        ended(&["--mode", "read-only"], "touch made; finish").ending(),
        "failed read-only-violation"
    );
    let intruder = "git branch stolen; git config core.pager evil; touch $(git rev-parse --git-common-dir)/../planted || finish";
    assert_eq!(ended(&[], intruder)["sandbox"], "guard");
    assert_eq!(world.git(["branch", "--list", "stolen"]), "");
}

#[test]
fn a_retry_goes_on_where_the_work_is_or_takes_it_along() {
    let world = World::new();
    world.commit(&[(".gitignore", "built\n")]);
    let _far = Far::new(&world, "");
    let first =
        world.start("echo big > trail; touch built; finish").args(["--on", "big", "--wait"]).json();
    let retry = |run: &Value, flags: &str| {
        let script = "echo ${MACHINE-local} $(ls built) >> trail; finish";
        world.on(format!("retry --wait {flags}").trim_end(), run).flag("--prompt", script).json()
    };
    world.within(first.path("/worktree/path"), "echo by-hand >> trail");
    let second = retry(&first, "");
    let third = retry(&second, "--on local");
    let fourth = retry(&third, "--on big");
    assert_eq!(
        read(fourth.path("/worktree/path").join("trail")),
        "big\nby-hand\nbig built\nlocal\nbig built\n"
    );
    assert_eq!(world.land(&fourth)["integration"]["warnings"], json!([]));
}

#[test]
fn what_is_edited_here_while_a_run_is_there_is_kept() {
    let world = World::new();
    let _far = Far::new(&world, "");
    let (first, gate) = (world.work("echo first > file"), world.gate());
    let script = format!("{gate}; echo there > there; finish");
    let second = world.on("retry --on big", &first).flag("--prompt", script).json();
    let arrival = gate.arrival();
    world.within(first.path("/cwd"), "echo edited >> file");
    arrival.release();
    let second = world.ended(&second);
    assert_has(second.warning("changed-since-run"), "file");
    assert_eq!(world.within(second.path("/cwd"), "cat file there"), "first\nedited\nthere\n");
}

#[test]
fn a_conflict_is_resolved_there_by_a_retry_onto_the_branch() {
    let world = World::new();
    world.commit(&[("file", "base\n")]);
    let _far = Far::new(&world, "");
    let first = world
        .start("echo mine > file; git commit -qam Mine; finish")
        .args(["--on", "big", "--wait"])
        .json();
    world.commit(&[("file", "theirs\n")]);
    world.on("accept", &first).text();
    world.on("integrate", &first).refused(3, "conflict");
    let second = world.on("retry --onto main --prompt finish --wait", &first).json();
    assert_has(second.warning("conflict-unresolved"), "file");
    assert_eq!(second.str("/worktree/status"), "UU file");
    let resolve = "grep -q '^<<<<' file && echo both > file && finish";
    let third = world.on("retry --wait", &second).flag("--prompt", resolve).json();
    assert_eq!(third["machine"], "big");
    world.land(&third);
    assert_eq!(read(world.repo.join("file")), "both\n");
}

#[test]
fn a_checkpoint_and_a_commit_travel_once() {
    let world = World::new();
    let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(400_000));
    world.commit(&[("large", &noise)]);
    let session = Session::new(&world.repo).user("ask", &noise).answer("plan", "The plan.");
    let far = Far::new(&world, "");
    let checkpoint = world.pin(&session, "plan").json();
    let received = far.path("received");
    far.wrap_cwctld(&format!(
        "{} -a {} | $CWCTLD \"$@\"",
        on_path("tee").display(),
        received.display()
    ));
    let bytes_for_a_run = || {
        std::fs::write(&received, "").unwrap();
        let run = world
            .start_from(checkpoint.id(), "grep -q . large && finish")
            .args(["--on", "big", "--wait"])
            .json();
        assert_eq!(run.ending(), "finished-unreviewed");
        received.metadata().unwrap().len()
    };
    assert!(bytes_for_a_run() > 600_000);
    world.commit(&[("small", "more")]);
    assert!(bytes_for_a_run() < 20_000);
}

#[test]
fn a_keeper_that_is_lost_there_is_recovered_with_its_work() {
    let world = World::new();
    let (far, gate) = (Far::new(&world, ""), world.gate());
    let run = far.running(
        &world.start(&format!("echo half > done; {gate}; hang")).args(["--on", "big"]).json(),
    );
    gate.open();
    assert_eq!(world.lose_keeper(&run).ending(), "unknown");
    assert_eq!(
        world.on("recover", &run).json().each("processes", "pid"),
        [run["worker"]["pid"].clone()]
    );
    let recovered = world.on("recover --kill", &run).json();
    assert_eq!(recovered["status"].ending(), "failed lost");
    assert!(!process::is_alive(&run["worker"]["pid"]));
    let again = world.on("retry --wait", &run).flag("--prompt", "cp done whole; finish").json();
    assert_eq!(again["changes"].each("files", "path"), ["done", "whole"]);
}

#[test]
fn a_folder_outside_git_or_a_run_in_place_cannot_go() {
    let world = World::new();
    let _far = Far::new(&world, "");
    assert_has(
        world
            .start("finish")
            .args(["--on", "big", "--isolation", "none"])
            .refused(2, "invalid-input"),
        "worktree",
    );
    assert_has(world.exec("--on bog", "true").refused(2, "not-found"), "big");
    world.exec("--on big --write", "true").cwd(world.path("tmp")).run().exits(2);
    world.assert_nothing_started();
    let run = world.exec("--on big --wait", "echo $MACHINE; ls").cwd(world.path("tmp")).json();
    assert_eq!(world.stdout_of(&run), "big\n");
}

#[test]
fn work_that_arrives_damaged_fails_the_run_and_stays_there_for_a_retry() {
    let world = World::new();
    let far = Far::new(&world, "");
    let (git, mark) = (on_path("git"), far.path("damaged"));
    std::fs::remove_file(far.path("bin/git")).unwrap();
    let damaging = format!(
        "[[ $* == *pack-objects* ]] && mkdir {1} 2>/dev/null && {{ {0} \"$@\" | sed 's/PACK/KCAP/'; exit; }}\nexec {0} \"$@\"",
        git.display(),
        mark.display()
    );
    world.script("far-big/bin/git", &damaging);
    let run =
        world.start("echo paid-for > made; finish").args(["--on", "big", "--wait"]).json_exiting(1);
    assert_eq!(run.ending(), "failed worktree");
    assert_has(&run["failure"]["message"], "did not come back whole from big");
    world.on("worktree remove", &run).refused(3, "would-lose-work");
    world.say("prune --older-than 0s --unreviewed").json();
    world.say("machine remove big").refused(3, "would-lose-work");
    let again = world.on("retry --wait --prompt finish", &run).json();
    assert_eq!(read(again.path("/cwd").join("made")), "paid-for\n");
}

#[test]
fn a_commands_changes_can_land_and_its_ignored_files_are_named_where_they_stay() {
    let world = World::new();
    world.commit(&[(".gitignore", "built\n")]);
    let far = Far::new(&world, "");
    let run = world.exec("--on big --wait", "touch made").json();
    world.land(&run);
    assert!(world.repo.join("made").exists());
    let run = world.exec("--on big --wait", "touch built").json();
    let refusal = world.on("worktree remove", &run).refused(3, "would-lose-work");
    assert_has(&refusal, "built");
    assert_has(&refusal, far.path("home").canonicalize().unwrap().to_str().unwrap());
}
