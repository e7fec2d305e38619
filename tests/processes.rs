use crate::support::{process::is_alive, *};

#[test]
fn the_lease_is_held_until_the_last_descendant_is_gone() {
    let world = World::new();
    let (termed, ready) = (world.gate(), world.gate());
    world.write(
        "stray.sh",
        format!("trap \"{termed}; exit\" TERM\necho $$ > stray.pid\necho > ready\n{ready}\n"),
    );
    let script =
        "mkfifo ready; env -i \"$(type -P setsid)\" \"$BASH\" ../stray.sh & cat ready >&2; finish";
    let run = world.start(script).flag("--grace-seconds", "600").json();

    let in_its_handler = termed.arrival();
    assert_eq!(world.status(&run)["state"], "running");
    assert_has(world.start("finish").refused(3, "lease-held"), run.id());
    in_its_handler.release();

    let run = world.ended(&run);
    assert_eq!((&*run.ending(), &run["strayProcesses"]), ("finished-unreviewed", &json!(1)));
    assert!(!is_alive(read(world.repo.join("stray.pid"))));
    assert_eq!(world.leases(), json!([]));
}

#[test]
fn a_worker_that_ignores_term_is_killed_after_the_grace() {
    let world = World::new();
    let gate = world.gate();
    let run = world
        .start(&format!("trap '' TERM; reply Partial toolUse; {gate}"))
        .flag("--grace-seconds", "0.1")
        .json();
    let _arrival = gate.arrival();
    let run = world.cwctl(["stop", run.id()]).json();
    assert_eq!((&*run.ending(), &run["exit"]["signal"]), ("stopped", &json!(9)));
    assert_eq!(read(run.path("/runDir").join("report.md")), "Partial\n");
    assert_eq!(world.cwctl(["stop", run.id()]).json(), run);
}

#[test]
fn a_timeout_sends_term_first() {
    let world = World::new();
    let run = world
        .start("hang")
        .args(["--timeout-seconds", "0.1", "--grace-seconds", "600", "--wait"])
        .json_exiting(1);
    assert_eq!((&*run.ending(), &run["exit"]["signal"]), ("timed-out", &json!(15)));
}

#[test]
fn a_keeper_that_hears_late_ends_nothing_that_had_finished_or_spoken() {
    use nix::sys::signal::{SIGCONT, SIGSTOP};
    let world = World::without_agent();
    let ended_unheard = |flags| {
        let gate = world.gate();
        let run = world.exec(flags, &gate).json();
        process::signal(&run["keeper"]["pid"], SIGSTOP);
        gate.open();
        process::await_exit(&run["worker"]["pid"]);
        run
    };
    let stopped = ["--group stopped"; 6].map(ended_unheard);
    let late = ["--timeout 3", "--idle-seconds 3"].repeat(3).into_iter().map(ended_unheard);
    let runs = Vec::from_iter(late.chain(stopped));
    let gate = world.gate();
    let unread = world.exec("--idle-seconds 3", format!("{gate}; echo Busy; exec cat")).json();
    process::signal(&unread["keeper"]["pid"], SIGSTOP);
    gate.open();
    let stop = world.say("stop --group stopped").spawn();
    // Once this has timed out, so have the earlier deadlines passed.
    world.exec("--timeout 3 --wait", "exec cat").json_exiting(1);
    for run in runs.iter().chain([&unread]) {
        process::signal(&run["keeper"]["pid"], SIGCONT);
    }
    world.cwctl(["send", unread.id(), "--eof"]).text();
    assert_eq!(world.ended(&unread).ending(), "finished-unreviewed");
    stop.finish().exits(0);
    assert_eq!(
        Vec::from_iter(runs.iter().map(|run| world.ended(run).ending())),
        ["finished-unreviewed"; 12]
    );
}

#[test]
fn descendants_that_keep_forking_are_all_ended() {
    let world = World::new();
    let gate = world.gate();
    let breeder = "trap '' TERM; for _ in {1..200}; do (setsid sleep 1000 &); done; sleep 1000";
    let run = world
        .start(&format!("setsid bash -c \"{breeder}\" & {gate}"))
        .flag("--grace-seconds", "0")
        .json();
    let _arrival = gate.arrival();
    assert_eq!(world.cwctl(["stop", run.id()]).json().ending(), "stopped");
    let left = process::started_in(&world.path(""));
    assert!(left.iter().all(|(_, command)| command.contains("cwctld")), "{left:?}");
}

#[test]
fn a_child_that_holds_the_workers_stdout_does_not_hold_the_run() {
    let run = World::new().run("setsid sleep 1000 & finish Kept.");
    assert_eq!((&*run.ending(), &run["strayProcesses"]), ("finished-unreviewed", &json!(1)));
}

#[test]
fn a_worker_that_settles_and_never_exits_has_still_finished() {
    let world = World::new();
    let run = world.run("finish Kept.; hang");
    assert_eq!(run.ending(), "finished-unreviewed");
    assert_eq!(run.each("warnings", "kind"), ["worker-lingered", "no-changes"]);
    assert_eq!(world.cwctl(["report", run.id()]).text(), "Kept.\n");
}

#[test]
fn a_worker_inherits_no_descriptor_and_no_ignored_signal() {
    let world = World::new();
    world.shell("trap '' INT HUP QUIT; exec 7>../held-open; cwctl list").text();
    let run = world.run("ls -l /proc/$$/fd > fds; grep SigIgn /proc/self/status > signals; finish");
    assert_eq!(run.ending(), "finished-unreviewed");
    for inherited in ["held-open", "lock", "socket:"] {
        assert_lacks(read(world.repo.join("fds")), inherited);
    }
    let ignored =
        u64::from_str_radix(read(world.repo.join("signals"))["SigIgn:".len()..].trim(), 16);
    assert_eq!(ignored.unwrap() & 0x7fff_ffff, 0);
}

#[test]
fn hundreds_of_runs_leave_no_zombie_and_no_descriptor() {
    let world = World::new();
    world.run("finish");
    let daemon = world.daemon_pid();
    let descriptors = || std::fs::read_dir(format!("/proc/{daemon}/fd")).unwrap().count();
    let before = descriptors();
    let mut runs = Vec::new();
    while runs.len() < 200 {
        runs.extend(world.fill_journal());
    }
    assert!(runs.iter().all(|run| run.ending() == "finished-unreviewed"));
    // The last few keepers and connections may not have been collected yet.
    assert!(descriptors() < before + 8, "{before} descriptors became {}", descriptors());
    let unreaped =
        |run: &&Value| std::path::Path::new(&format!("/proc/{}", run["keeper"]["pid"])).exists();
    assert!(runs.iter().filter(unreaped).count() <= 2);
}

#[test]
#[cfg(debug_assertions)]
fn neither_a_sleeping_laptop_nor_a_clock_change_fires_a_timeout() {
    let world = World::new();
    let (library, gate) = (world.clock_jump(), world.gate());
    let daemon = world.cwctld().env("CWCTL_TEST_KEEPER_LD_PRELOAD", library);
    let mut daemon = daemon.env("CWCTL_TEST_KEEPER_JUMP_IF_EXISTS", world.path("asleep")).spawn();
    daemon.await_note("listening");

    let run = world
        .start(&format!("touch ../asleep; reply Awake toolUse; {gate}; finish"))
        .flag("--timeout-seconds", "3600")
        .json();
    // The keeper has been awake since the jump, with the chance to act on it.
    world.cwctl(["logs", "-f", run.id()]).spawn().await_line("[assistant]");
    gate.open();
    let run = world.ended(&run);
    assert_eq!(run.ending(), "finished-unreviewed");
    assert!(
        run.str("/endedAt")[..4] > run.str("/createdAt")[..4],
        "the keeper saw no jump: {run:#}"
    );
}
