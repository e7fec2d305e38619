use crate::support::{pi::PiWorld, *};

#[test]
fn a_worker_finishes_with_no_daemon_and_the_next_one_reports_the_truth() {
    let world = PiWorld::new();
    let gate = world.gate();
    let good = world.start_reader(&format!("@@ bash {gate}\n@@ say Result: ready for review"));
    let good_arrival = gate.arrival();
    let gate = world.gate();
    let bad = world.start_reader(&format!("@@ bash {gate}\n@@ http 500"));
    let bad_arrival = gate.arrival();

    world.kill_daemon();
    good_arrival.release();
    bad_arrival.release();
    process::await_exit(&good["keeper"]["pid"]);
    process::await_exit(&bad["keeper"]["pid"]);

    let good = world.status(&good);
    assert_eq!((&*good.ending(), good.str("/claim")), ("finished-unreviewed", "ready"));
    assert_eq!(good["usage"]["turns"], 2);
    assert_eq!(world.status(&bad).ending(), "failed provider-error");
}

#[test]
fn a_lost_worker_and_its_detached_tool_are_found_and_ended() {
    let world = PiWorld::new();
    let gate = world.gate();
    let run = world
        .start(&format!("@@ bash setsid bash -c \"echo \\$\\$ > tool.pid; {gate}\" & wait"))
        .json();
    let _arrival = gate.arrival();
    assert_eq!(world.lose_keeper(&run).ending(), "unknown");

    let found = world.cwctl(["recover", run.id()]).json();
    let tool: u32 = read(world.repo.join("tool.pid")).trim().parse().unwrap();
    assert!(found.each("processes", "pid").contains(&tool.into()), "{found:#}");
    assert_has(read(found.path("/sessionFile")), "tool.pid");
    assert_eq!(
        world.cwctl(["recover", run.id(), "--kill"]).json()["status"].ending(),
        "failed lost"
    );
    assert!(!process::is_alive(tool) && !process::is_alive(&run["worker"]["pid"]));
}

#[test]
fn doctor_names_the_installed_pi() {
    let report = PiWorld::new().cwctl(["doctor"]).text();
    assert_has(&report, "ok       agent pi   version 1.10.0");
    assert_has(&report, "usable models: 4");
}
