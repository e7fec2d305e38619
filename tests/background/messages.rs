use crate::support::*;

#[test]
fn messages_reach_a_commands_stdin_in_order_and_across_a_crash() {
    let world = World::new();
    world.say("queue --commands 1").json();
    let (ahead, run) = (world.exec("", "cat").json(), world.exec("", "cat").json());
    let early = world.on("send --timeout 0", &run).args(["-early $HOME"]).json();
    assert_eq!(early["state"], "pending");
    world.kill_daemon();
    world.on("send --eof --wait", &ahead).json();
    world.on("send --wait --file -", &run).stdin("two\nlines, ").json();
    assert_eq!(world.on("send --wait --eof", &run).args(["last"]).json()["state"], "delivered");

    assert_eq!(world.ended(&run).each("messages", "state"), ["delivered"; 3]);
    assert_eq!(world.on("logs --stream stdout", &run).text(), "-early $HOME\ntwo\nlines, last\n");
}

#[test]
fn a_message_that_cannot_arrive_is_refused_and_kept() {
    let world = World::new();
    let runs = [
        (world.start_reader("hang"), "--steerable"),
        (world.exec("--close-stdin", "exec sleep 1000").json(), "takes no messages"),
        (world.run("finish"), "cwctl retry"),
    ];
    for (run, said) in &runs {
        assert_has(world.on("send", run).args(["Mind this."]).refused(3, "wrong-state"), said);
        let status = world.status(run);
        assert_eq!(status.each("messages", "state"), ["refused"]);
        assert_has(read(status.path("/messages/0/path")), "Mind this.");
    }
    assert_eq!(world.event_types("message."), ["message.refused"; 3]);
    world.on("send --eof", &runs[0].0).refused(2, "invalid-input");
    world.on("send", &runs[0].0).args([" "]).refused(2, "invalid-input");
    world.on("send --file -", &runs[1].0).stdin("x".repeat(300_000)).refused(2, "limit");
}

#[test]
fn a_message_on_its_way_is_refused_by_a_stop_and_unconfirmed_after_a_lost_keeper() {
    let world = World::new();
    // It is larger than a pipe, and nobody reads it.
    let stuck = || {
        let run = world.exec("", "exec sleep 1000").json();
        let send = world.on("send --wait --timeout 0 --file -", &run).stdin("x".repeat(200_000));
        assert_eq!(send.json_exiting(124)["state"], "pending");
        run
    };
    assert_eq!(world.on("stop", &stuck()).json().each("messages", "state"), ["refused"]);
    let run = world.lose_keeper(&stuck());
    assert_eq!(run.each("messages", "state"), ["unconfirmed"]);
    assert_has(world.on("status", &run).text(), "1 unconfirmed");
    world.on("recover --kill", &run).json();
}

#[test]
fn calls_that_wait_neither_hold_up_a_restart_nor_fail_by_it() {
    let world = World::new();
    world.say("queue --commands 1").json();
    let slow = world.exec("--detach-after 3000", "cat").spawn();
    let ahead = json!({"id": world.await_matching(0, |it| it["type"] == "run.started")["run"]});
    let run = world.exec("", "cat").json();
    let mut socket = world.socket();
    socket.request(
        1,
        "run.send",
        json!({"run": run.id(), "text": "one\n", "timeoutSeconds": 3000}),
    );
    world.await_event("message.pending", run.id());
    let send = world.on("send --wait", &run).args(["two"]).spawn();
    world.await_matching(0, |event| event["text"] == "2: two");
    world.say("daemon restart").json();
    assert_eq!(socket.receive()["result"]["state"], "pending");
    assert_has(slow.finish().exits(0).stdout, "running");
    world.on("stop", &ahead).json();
    assert_has(send.finish().exits(0).stdout, "2 delivered");
}
