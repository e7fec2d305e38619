//! `benches/many-runs` times the same at its full size.

use crate::support::*;

#[test]
fn a_crowd_of_live_and_queued_commands_is_served_through_a_crash_and_stopped() {
    const LIVE: usize = 100;
    const QUEUED: usize = 1000;
    let world = World::new();
    let mut socket = world.socket();
    socket.call("queue.set", json!({"commands": LIVE}));
    let exec = json!({"command": ["cat"], "cwd": world.path("home"), "group": "crowd", "env": {"PATH": world.path("bin")}});
    let runs: Vec<_> = (0..LIVE + QUEUED).map(|_| socket.call("run.exec", exec.clone())).collect();
    world.kill_daemon();
    assert_eq!(
        world.say("queue").json()["commands"],
        json!({"running": LIVE, "queued": QUEUED, "paused": 0})
    );
    assert_eq!(world.status(&runs[LIVE - 1])["state"], "running");
    assert_eq!(world.status(&runs[LIVE + QUEUED - 1])["heldFor"], "slot");

    world.on("send --eof", &runs[0]).json();
    world.await_event("run.started", runs[LIVE].id());
    let states = world.say("stop --group crowd").json()["states"].take();
    assert_eq!(states, json!({"finished-unreviewed": 1, "stopped": LIVE + QUEUED - 1}));
    let waited = world.say("wait --all --group crowd").json_exiting(1);
    let rest = world.say("wait --group crowd").flag("--after", waited["cursor"].to_string());
    let reported = waited.each("runs", "id").len() + rest.json_exiting(1).each("runs", "id").len();
    assert_eq!(reported, LIVE + QUEUED);
}
