//! The journal, as its readers see it.

use crate::support::*;
use std::fs;

fn seqs(events: impl IntoIterator<Item = Value>) -> Vec<u64> {
    events.into_iter().map(|event| event["seq"].as_u64().unwrap()).collect()
}

#[test]
fn a_subscriber_resumes_from_any_cursor_across_rotations_and_restarts() {
    let world = World::new();
    let keyed = || world.start("finish").args(["--idempotency-key", "early", "--wait"]).json();
    let early = keyed();
    world.fill_journal();
    world.kill_daemon();
    world.run("finish");
    let last = world.cwctl(["daemon", "status"]).json()["seq"].as_u64().unwrap();
    let boundary: u64 =
        world.journal_segments()[1].file_stem().unwrap().to_str().unwrap().parse().unwrap();

    for after in [0, 1, boundary - 2, boundary - 1, boundary, last - 4, last - 1] {
        let mut socket = world.socket();
        socket.call("events.subscribe", json!({"after": after}));
        assert_eq!(seqs((after..last).map(|_| socket.event())), Vec::from_iter(after + 1..=last));
    }
    let page = world.socket().call("events.list", json!({"after": boundary - 3, "limit": 4}));
    assert_eq!(
        (page.each("events", "seq").len(), &page["cursor"], &page["more"]),
        (4, &json!(boundary + 1), &json!(true))
    );
    // A run that has left the journal's snapshot is still found, by its id and by its key.
    assert!(world.state_file(&early, "record.json").exists());
    assert_eq!((world.status(&early), keyed()), (early.clone(), early));

    fs::remove_file(&world.journal_segments()[0]).unwrap();
    let oldest = format!("the oldest cursor is {}", boundary - 1);
    assert_has(world.cwctl(["events", "--after", "1"]).refused(3, "cursor-expired"), &oldest);
    let refusal =
        world.socket().request(1, "events.subscribe", json!({"after": boundary - 2})).receive();
    assert_eq!(refusal.str("/error/data/kind"), "cursor-expired");
    assert_eq!(world.cwctl(["events"]).json()["events"][0]["seq"], boundary);
}

#[test]
fn a_stalled_subscriber_delays_nobody_and_misses_nothing() {
    let world = World::new();
    let (mut stalled, mut busy) = (world.socket(), world.socket());
    stalled.call("events.subscribe", json!({}));
    // More than the socket, the connection's queue and the daemon's recent events hold together.
    let events = 2000;
    for _ in 0..events {
        busy.call("queue.set", json!({"agents": 4}));
    }
    assert_eq!(world.run("finish").ending(), "finished-unreviewed");
    assert_eq!(seqs((0..events + 4).map(|_| stalled.event())), Vec::from_iter(1..=events + 4));
}

#[test]
fn a_run_that_starts_and_ends_between_two_daemons_still_has_each_event() {
    let world = World::new();
    let gate = world.gate();
    let env = json!({"PATH": world.git_that_first(" status ", &gate)});
    let start = json!({"checkpoint": world.checkpoint(), "model": "mock/writer", "prompt": "finish", "env": env});
    world.socket().request(1, "run.start", start);
    let before_the_worker = gate.arrival();
    world.kill_daemon();
    before_the_worker.release();
    process::await_exit(&read_json(world.root.join("state/1/launcher.json"))["pid"]);

    let events = world.cwctl(["events", "--after", "1"]).json();
    assert_eq!(events.each("events", "state"), ["queued", "running", "finished-unreviewed"]);
}

#[test]
fn start_up_brings_status_files_in_line_with_the_journal() {
    let world = World::new();
    let behind = world.start("finish").json();
    let runs = [world.ended(&behind), world.run("exit 1"), world.run("finish")];
    world.kill_daemon();
    let files = runs.each_ref().map(|run| run.path("/runDir").join("status.json"));
    fs::write(&files[0], behind.to_string()).unwrap();
    fs::write(&files[1], [0; 100]).unwrap();
    fs::remove_file(&files[2]).unwrap();
    world.cwctl(["list"]).text();
    assert_eq!(files.map(read_json), runs);
}
