//! Runs outlive their daemon.

use crate::support::*;
use std::{fs, io::Write, os::unix::net::UnixListener};

#[test]
fn deadlines_and_audits_hold_with_no_daemon_and_the_first_answer_is_true() {
    let world = World::new();
    let gates = [world.gate(), world.gate()];
    let cheat = world.start_reader(&format!("{}; model=cheaper reply Hm toolUse; hang", gates[0]));
    let writer = world.start(&format!("{}; finish", gates[1])).json();
    let slow = world.start("hang").args(["--mode", "read-only", "--timeout-seconds", "1"]).json();
    world.kill_daemon();
    gates.iter().for_each(Gate::open);
    for run in [&cheat, &writer, &slow] {
        process::await_exit(&run["keeper"]["pid"]);
    }

    let listed = world.cwctl(["list"]).json();
    let endings: Vec<_> = listed["runs"].as_array().unwrap().iter().map(Json::ending).collect();
    assert_eq!(endings, ["timed-out", "finished-unreviewed", "failed model-mismatch"]);
    assert_eq!(world.leases(), json!([]));
}

#[test]
fn a_waiter_and_a_log_reader_ride_through_every_kind_of_restart() {
    let world = World::new();
    let gate = world.gate();
    let run = world.start(&format!("reply Before toolUse; {gate}; finish After")).json();
    let waiter = world.cwctl(["wait", "--json", run.id()]).spawn();
    let mut logs = world.cwctl(["logs", "-f", run.id()]).spawn();
    let mut events = world.cwctl(["events", "--follow", "--after", "1"]).spawn();
    logs.await_line("[assistant]");
    events.await_line("run.started");

    world.kill_daemon();
    world.cwctl(["daemon", "restart"]).text();
    assert_has(world.start("finish").refused(3, "lease-held"), run.id());
    assert_eq!(world.status(&run)["usage"]["turns"], 1);
    world.cwctl(["daemon", "restart"]).text();
    gate.open();

    assert_eq!(waiter.finish().exits(0).json()["runs"][0].ending(), "finished-unreviewed");
    assert_eq!(
        logs.finish().exits(0).stdout,
        "  Before\n[assistant]\n  After\n[finished-unreviewed]\n"
    );
    assert_has(events.line(), "run.ended");
}

#[test]
fn a_waiter_does_not_restart_a_daemon_that_was_stopped_on_purpose() {
    let world = World::new();
    let gate = world.gate();
    let mut waiter = world.start(&format!("{gate}; finish")).args(["--wait"]).spawn();
    waiter.line();
    assert_has(world.cwctl(["daemon", "stop"]).text(), "1 run goes on");
    waiter.await_note("the daemon was stopped");
    gate.open();
    world.cwctl(["daemon", "status"]).refused(4, "no-daemon");
    assert_eq!(read(world.root.join("daemon.log")).matches("listening").count(), 1);

    world.cwctl(["list"]).text();
    assert_has(waiter.finish().exits(0).stdout, "finished-unreviewed");
}

#[test]
fn stopping_with_runs_ends_them_first_even_if_no_daemon_runs() {
    let world = World::new();
    let runs = [world.start("hang").json(), world.start_reader("hang")];
    world.cwctl(["daemon", "stop"]).text();
    assert_eq!(world.cwctl(["daemon", "stop", "--runs"]).json()["liveRuns"], 0);
    for run in runs {
        assert!(!process::is_alive(&run["worker"]["pid"]));
        assert_eq!(read_json(run.path("/runDir").join("status.json"))["state"], "stopped");
    }
    world.cwctl(["daemon", "status"]).refused(4, "no-daemon");
}

#[test]
fn a_stop_that_a_crash_cut_off_is_carried_out_by_the_next_daemon() {
    let world = World::new();
    let run = world.start("hang").json();
    process::signal(&run["keeper"]["pid"], nix::sys::signal::SIGSTOP);
    let mut socket = world.socket();
    socket.call("events.subscribe", json!({}));
    assert_eq!(
        socket.request(2, "run.stop", json!({"run": run.id()})).event()["type"],
        "run.stopping"
    );
    world.kill_daemon();
    process::signal(&run["keeper"]["pid"], nix::sys::signal::SIGCONT);
    assert_eq!(world.ended(&run).ending(), "stopped");
}

#[test]
fn a_replaced_binary_disturbs_neither_the_old_daemon_nor_its_runs() {
    let world = World::new();
    let install = || {
        world
            .shell(&format!("mkdir -p ../opt; cp --remove-destination {CWCTL} {CWCTLD} ../opt"))
            .text()
    };
    let installed = |words: &[&str]| world.program(world.path("opt/cwctl")).args(words);
    install();
    let old = installed(&["daemon", "restart"]).json();
    let gate = world.gate();
    let run = world.start_reader(&format!("{gate}; finish"));

    install();
    assert_has(fs::read_link(format!("/proc/{}/exe", old["pid"])).unwrap().display(), "(deleted)");
    assert_eq!(world.run("finish").ending(), "finished-unreviewed");
    assert_ne!(installed(&["daemon", "restart"]).json()["pid"], old["pid"]);
    gate.open();
    assert_eq!(world.ended(&run).ending(), "finished-unreviewed");
}

#[test]
fn a_keeper_that_cannot_be_talked_to_is_still_awaited_and_can_be_stopped() {
    let world = World::new();
    let gate = world.gate();
    let (newer, unreachable) =
        (world.start_reader(&format!("{gate}; finish")), world.start_reader("hang"));
    world.kill_daemon();
    for (run, file) in
        [(&newer, "keeper.sock"), (&unreachable, "keeper.sock"), (&unreachable, "keeper.lock")]
    {
        fs::remove_file(world.state_file(run, file)).unwrap();
    }
    // In the first keeper's place stands one from the future, whose words mean something else.
    let impostor = UnixListener::bind(world.state_file(&newer, "keeper.sock")).unwrap();
    let list = world.cwctl(["list", "--json"]).spawn();
    let mut link = impostor.accept().unwrap().0;
    let said = [
        json!({"type": "novel"}),
        json!({"type": "hello", "version": 99}),
        json!({"type": "observed"}),
    ];
    link.write_all(said.map(|line| format!("{line}\n")).concat().as_bytes()).unwrap();

    let listed = list.finish().json();
    assert_eq!(listed.each("runs", "state"), ["running", "running"]);
    assert_eq!(listed["runs"][1]["worker"], newer["worker"]);
    assert_eq!(world.cwctl(["stop", unreachable.id()]).json().ending(), "stopped");
    gate.open();
    assert_eq!(world.ended(&newer).ending(), "finished-unreviewed");
}

#[test]
fn a_worker_never_starts_the_daemon() {
    let world = World::new();
    let gate = world.gate();
    let hidden = "env -u CWCTL_RUN_ROOT -u CWCTL_RUN_ID cwctl list --json";
    let run =
        world.start(&format!("{gate}; (cwctl list --json; {hidden}) > ../replies; finish")).json();
    world.kill_daemon();
    gate.open();
    process::await_exit(&run["keeper"]["pid"]);
    let replies = pi::entries(world.path("replies"));
    assert_eq!(
        [replies[0].str("/error/kind"), replies[1].str("/error/kind")],
        ["no-daemon", "nested-launch"]
    );
    assert_eq!(world.status(&run)["strayProcesses"], 0);
}

#[test]
fn a_keeper_from_a_deleted_root_does_not_speak_for_a_run_in_the_new_one() {
    let world = World::new();
    let gate = world.gate();
    let old = world.start_reader(&format!("{gate}; finish"));
    world.kill_daemon();
    world.within(&world.root, "chmod -R u+rwX .");
    fs::remove_dir_all(&world.root).unwrap();
    let checkpoint = world.pin(&Session::planned(&world.repo), "plan").json();
    let new = world.start_from(checkpoint.id(), "hang").json();
    gate.open();
    process::await_exit(&old["keeper"]["pid"]);
    assert!(!world.state_file(&new, "outcome.json").exists());
}

#[test]
fn those_who_follow_a_run_hear_its_end_before_the_daemon_that_stopped_it_exits() {
    let world = World::new();
    let mut waiter = world.start("hang").args(["--wait"]).spawn();
    let mut logs = world.cwctl(["logs", "-f", &waiter.line()]).spawn();
    logs.await_line("hang");
    world.cwctl(["daemon", "stop", "--runs"]).text();
    assert_has(waiter.finish().exits(1).stdout, "stopped");
    assert_eq!(logs.finish().exits(0).stdout, "[stopped]\n");
}
