use crate::support::{pi::PiWorld, process::is_alive, *};

/// Leaves a process in a session of its own that ignores TERM, and returns once it does.
const LEAVE_STUBBORN: &str = "mkfifo ready; \
    setsid sh -c 'trap \"\" TERM; echo $$ > ready; exec sleep 1000' >/dev/null 2>&1 & cat ready > stubborn.pid";

#[track_caller]
fn assert_gone_and_counted(world: &World, run: &Value, ending: &str) {
    assert_eq!(run.ending(), ending);
    assert!(!is_alive(read(world.repo.join("stubborn.pid"))));
    assert!(run["strayProcesses"].as_u64() >= Some(1), "{run:#}");
    assert_eq!(run.each("warnings", "kind"), ["stray-processes"]);
    assert_eq!(world.leases(), json!([]));
}

#[test]
fn a_detached_tool_that_ignores_term_is_gone_after_success() {
    let world = PiWorld::new();
    let run = world
        .start(&format!("@@ bash {LEAVE_STUBBORN}"))
        .args(["--grace-seconds", "0.2", "--wait"])
        .json();
    assert_gone_and_counted(&world, &run, "finished-unreviewed");
}

#[test]
fn a_detached_tool_that_ignores_term_is_gone_after_a_stop() {
    let world = PiWorld::new();
    let gate = world.gate();
    let run = world
        .start(&format!("@@ bash {LEAVE_STUBBORN}\n@@ bash {gate}"))
        .flag("--grace-seconds", "0.5")
        .json();
    let _arrival = gate.arrival();
    assert_gone_and_counted(&world, &world.cwctl(["stop", run.id()]).json(), "stopped");
}

#[test]
fn a_detached_tool_that_ignores_term_is_gone_after_a_timeout() {
    let world = PiWorld::new();
    // On a slow machine the timeout may come before Pi has run the tool, which shows nothing.
    let run = ["3", "12", "48"].into_iter().find_map(|timeout| {
        let start =
            world.start(&format!("@@ bash rm -f ready; {LEAVE_STUBBORN}\n@@ bash sleep 1000"));
        let run = start
            .args(["--grace-seconds", "0.5", "--timeout-seconds", timeout, "--wait"])
            .json_exiting(1);
        (run["usage"]["turns"].as_u64() >= Some(2)).then_some(run)
    });
    assert_gone_and_counted(&world, &run.unwrap(), "timed-out");
}
