//! `wait`, `logs`, `report`, `list` and `events`.

use crate::support::*;

#[test]
fn a_wait_for_any_reports_each_run_once_by_its_cursor() {
    let world = World::new();
    let gates = [world.gate(), world.gate()];
    let slow = world.start_reader(&format!("{}; exit 3", gates[0]));
    let quick = world.start_reader(&format!("{}; finish", gates[1]));
    let wait = || world.cwctl(["wait", slow.id(), quick.str("/runDir")]);

    let waiter = wait().args(["--json"]).spawn();
    gates[1].open();
    let first = waiter.finish().exits(0).json();
    assert_eq!(
        (first.each("runs", "id"), first.each("pending", "id")),
        (vec![quick["id"].clone()], vec![slow["id"].clone()])
    );
    assert_eq!(first["waiting"], false);

    let waiter = wait().flag("--after", first["cursor"].to_string()).args(["--json"]).spawn();
    gates[0].open();
    let second = waiter.finish().exits(1).json();
    assert_eq!(second.each("runs", "id"), [slow.id()]);

    let third = wait().flag("--after", second["cursor"].to_string()).json();
    assert_eq!((&third["runs"], &third["waiting"]), (&json!([]), &json!(false)));
    assert_eq!(wait().args(["--all"]).json_exiting(1).each("runs", "id"), [quick.id(), slow.id()]);
}

#[test]
fn an_expired_wait_says_what_still_runs_and_how_to_go_on() {
    let world = World::new();
    let (done, going) = (world.run("finish"), world.start("hang").json());
    let wait = || world.cwctl(["wait", "0.05", done.id(), going.id(), "--all"]);
    let expired = wait().json_exiting(124);
    assert_eq!(
        (&expired["waiting"], expired.each("runs", "id")),
        (&json!(true), vec![done["id"].clone()])
    );
    let text = wait().run().exits(124).stdout;
    assert_has(&text, &format!("Still going after 0.05s:\n{}  running", going.id()));
    assert_has(&text, &format!("cwctl wait 0.05 {} {} --all\n", done.id(), going.id()));
    assert_eq!(world.status(&going)["state"], "running");
}

#[test]
fn a_wait_that_could_never_end_is_refused() {
    let world = World::new();
    let run = world.start("hang").json();
    world.cwctl(["wait", "3601", run.id()]).refused(2, "limit");
    world.cwctl(["wait", "-1", run.id()]).refused(2, "invalid-input");
    world.cwctl(["wait", "60"]).refused(2, "invalid-input");
    world.cwctl(["wait", run.id(), "--after", "999"]).refused(2, "invalid-input");
    world.cwctl(["wait", run.id(), "r2-bcd"]).refused(2, "not-found");
    assert_has(
        world.cwctl(["wait", "r1-zz"]).refused(2, "not-found"),
        &format!("Did you mean `{}`?", run.id()),
    );
}

#[test]
fn start_with_wait_prints_the_id_first_and_its_death_leaves_the_run_going() {
    let world = World::new();
    let gate = world.gate();
    let mut client = world.start(&format!("{gate}; finish")).args(["--wait"]).spawn();
    let run = json!({"id": client.line()});
    process::signal(client.child.id(), nix::sys::signal::SIGTERM);
    assert_eq!(client.finish().code, None);
    gate.open();
    assert_eq!(world.ended(&run).ending(), "finished-unreviewed");
}

#[test]
fn logs_follow_a_live_run_to_its_end() {
    let world = World::new();
    let gates = [world.gate(), world.gate()];
    let run = world
        .start(&format!(
            "{}; reply First toolUse; {}; echo noise >&2; finish Last",
            gates[0], gates[1]
        ))
        .json();
    let mut logs = world.cwctl(["logs", "-f", run.id()]).spawn();
    assert_eq!(logs.line(), "[assignment]");
    logs.await_line("finish Last");
    gates[0].open();
    assert_eq!([logs.line(), logs.line()], ["[assistant]", "  First"]);
    world.cwctl(["report", run.id()]).refused(3, "wrong-state");
    gates[1].open();
    assert_eq!(logs.finish().exits(0).stdout, "[assistant]\n  Last\n[finished-unreviewed]\n");
    assert_eq!(world.cwctl(["logs", run.id(), "--stream", "stderr"]).text(), "noise\n");
    assert_eq!(world.cwctl(["report", run.id()]).text(), "Last\n");
}

#[test]
fn a_run_with_no_reply_has_no_report_and_says_why() {
    let world = World::new();
    let run = world.run("echo 'no key' >&2; exit 1");
    assert_has(world.cwctl(["report", run.id()]).refused(2, "not-found"), "exit status 1: no key");
}

#[test]
fn list_pages_from_the_newest() {
    let world = World::new();
    let going = world.start_reader("hang");
    let runs = [world.run("finish"), world.run("finish")];
    let first = world.cwctl(["list", "--limit", "2"]).json();
    assert_eq!(first.each("runs", "id"), [runs[1].id(), runs[0].id()]);
    let second = world.cwctl(["list", "--limit", "2", "--before", first.str("/next")]).json();
    assert_eq!(
        (second.each("runs", "id"), &second["next"]),
        (vec![going["id"].clone()], &Value::Null)
    );
    assert_eq!(world.cwctl(["list", "--active"]).json().each("runs", "id"), [going.id()]);
}

#[test]
fn a_subscriber_hears_every_transition_after_it_is_on_disk() {
    let world = World::new();
    world.checkpoint();
    let mut socket = world.socket();
    let subscription = socket.call("events.subscribe", json!({}));
    let run = world.start("hang").json();
    let stop = world.cwctl(["stop", run.id()]).spawn();
    let mut heard = Vec::new();
    for (kind, state) in [
        ("queued", json!("queued")),
        ("started", json!("running")),
        ("stopping", Value::Null),
        ("ended", json!("stopped")),
    ] {
        let event = socket.event();
        assert_eq!(
            (event.str("/type"), &event["state"], event.str("/run")),
            (&*format!("run.{kind}"), &state, run.id())
        );
        assert!(
            read_json(run.path("/runDir").join("status.json"))["seq"].as_u64()
                >= event["seq"].as_u64()
        );
        heard.push(event);
    }
    stop.finish().exits(0);
    assert_eq!(world.cwctl(["events", "--after", "1"]).json()["events"], json!(heard));
    assert_eq!(socket.call("events.unsubscribe", json!({"subscription": subscription})), true);
}

#[test]
fn no_event_follows_the_reply_that_ends_its_subscription() {
    let world = World::new();
    (0..30).for_each(|_| drop(world.exec("--wait", "true").json()));
    let mut socket = Socket::connect(&world.root).unwrap();
    for _ in 0..50 {
        let subscription = socket.call("events.subscribe", json!({"after": 0}));
        socket.request(7, "events.unsubscribe", json!({"subscription": subscription}));
        while socket.receive()["id"] != 7 {}
        assert_eq!(socket.request(8, "lease.list", json!({})).receive()["id"], 8);
    }
}

#[test]
fn a_moved_run_folder_is_read_where_it_now_is() {
    let world = World::new();
    let run = world.start("finish Kept.").args(["--run-dir", "../before", "--wait"]).json();
    std::fs::rename(world.path("before"), world.path("after")).unwrap();
    assert_eq!(world.cwctl(["report", "../after"]).text(), "Kept.\n");
    assert_has(world.cwctl(["logs", "../after"]).text(), "  Kept.\n");
    for verb in ["report", "logs"] {
        assert_has(world.cwctl([verb, run.id()]).refused(2, "not-found"), "If it was moved");
    }
}
