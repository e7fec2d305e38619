//! `lease hold`.

use crate::support::*;
use nix::sys::signal::{SIGINT, SIGTERM};
use std::os::unix::process::CommandExt;

fn hold(world: &World, script: &str) -> Cmd {
    world.cwctl(["lease", "hold", ".", "--", "bash", "-c", script])
}

#[test]
fn the_command_has_the_callers_streams_and_status_and_the_lease_meanwhile() {
    let world = World::new();
    let gate = world.gate();
    let holder = hold(&world, &format!("cat; echo $WHO >&2; {gate}; exit 7"))
        .env("WHO", "me")
        .stdin("typed\n")
        .spawn();
    let arrival = gate.arrival();
    assert_has(world.leases().str("/0/holder"), "hold: bash -c 'cat; echo");
    assert_has(world.start("finish").refused(3, "lease-held"), "hold: bash");
    assert_has(hold(&world, "touch ran").run().exits(3).stderr, "is being written by");
    arrival.release();

    let Outcome { stdout, stderr, .. } = holder.finish().exits(7);
    assert_eq!((&*stdout, &*stderr, world.leases()), ("typed\n", "me\n", json!([])));
    assert!(!world.repo.join("ran").exists());
}

#[test]
fn the_holder_may_command_the_daemon() {
    let world = World::new();
    let start = format!(
        "cwctl start --checkpoint {} --model mock/writer --mode read-only --prompt finish --wait",
        world.checkpoint()
    );
    assert_has(hold(&world, &start).text(), "finished-unreviewed");
}

#[test]
fn what_the_command_leaves_running_is_ended_before_the_lease_is_free() {
    let world = World::new();
    let outcome = hold(&world, "setsid sleep 1000 & echo $!").run().exits(0);
    assert!(!process::is_alive(&outcome.stdout));
    assert_has(outcome.stderr, "ended 1 process");
}

#[test]
fn a_command_that_cannot_start_leaves_no_lease() {
    let world = World::new();
    let outcome = world.cwctl(["lease", "hold", ".", "--", "no-such-program"]).run().exits(2);
    assert_has(outcome.stderr, "cannot start no-such-program");
    assert_has(
        world.cwctl(["lease", "hold", "../nowhere", "--", "true"]).run().exits(2).stderr,
        "nowhere",
    );
    assert_eq!(world.leases(), json!([]));
}

#[test]
fn an_interrupt_is_the_commands_to_handle_and_term_ends_the_hold() {
    let world = World::new();
    let mut holder = hold(
        &world,
        "trap 'echo interrupted' INT; mkfifo idle; echo ready; while :; do read -t 0.05 <>idle; done",
    );
    holder.command.process_group(0);
    let mut holder = holder.spawn();
    assert_eq!(holder.line(), "ready");
    process::signal(format!("-{}", holder.child.id()), SIGINT);
    assert_eq!(holder.line(), "interrupted");
    assert_eq!(world.leases()[0]["stale"], false);
    process::signal(holder.child.id(), SIGTERM);
    holder.finish().exits(128 + 15);
    assert_eq!(world.leases(), json!([]));
}

#[test]
fn a_hold_outlives_the_daemon_and_its_client() {
    let world = World::new();
    let gate = world.gate();
    let holder = hold(&world, &gate.to_string()).spawn();
    let arrival = gate.arrival();
    process::kill(holder.child.id());
    world.kill_daemon();
    let lease = world.leases()[0].take();
    assert_eq!(lease["stale"], false);
    arrival.release();
    assert_eq!(world.ended(&json!({"id": lease["run"]}))["exit"]["code"], 0);
    assert_eq!(world.leases(), json!([]));
}

#[test]
fn a_hold_whose_keeper_is_lost_goes_stale_like_any_run() {
    let world = World::new();
    let mut holder = hold(&world, "echo $PPID; exec sleep 1000 >&- 2>&-").spawn();
    process::kill(holder.line());
    assert_has(holder.finish().exits(3).stderr, "cwctl recover");
    world.cwctl(["lease", "release", "."]).refused(3, "lease-held");
    let recovered = world.cwctl(["recover", world.leases().str("/0/run"), "--kill"]).json();
    assert_eq!((recovered.each("processes", "pid").len(), world.leases()), (1, json!([])));
}

#[test]
fn a_hold_whose_keeper_never_comes_can_be_stopped_and_does_not_survive_a_crash() {
    let world = World::new();
    let admit = || json!({"id": world.socket().call("lease.hold", json!({"path": world.repo, "command": ["true"]}))["run"]});
    assert_eq!(world.cwctl(["stop", admit().id()]).json().ending(), "stopped");
    let run = admit();
    world.kill_daemon();
    assert_eq!((&*world.status(&run).ending(), world.leases()), ("failed spawn", json!([])));
}

#[test]
fn the_first_answer_after_a_crash_has_every_ending_that_start_up_found() {
    let world = World::without_agent();
    let mut socket = world.socket();
    for number in 0..6 {
        let file = world.write(format!("folder{number}/file"), "");
        socket.call("lease.hold", json!({"path": file.parent(), "command": ["true"]}));
    }
    world.kill_daemon();
    assert_eq!(world.cwctl(["list"]).json().each("runs", "state"), ["failed"; 6]);
}

#[test]
fn the_commands_status_comes_through_with_the_daemon_stopped_and_a_restart_is_refused() {
    let world = World::new();
    let outcome = hold(&world, "cwctl daemon restart; cwctl daemon stop; exit 7").run().exits(7);
    assert_has(outcome.stderr, "never started from inside its own run");
    assert_eq!(
        (&*outcome.stdout, world.leases()),
        ("The daemon has stopped; 1 run goes on.\n", json!([]))
    );
}
