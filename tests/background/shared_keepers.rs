//! A keeper that has finished a plain command takes the next one.

use crate::support::*;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

fn keeper_of(run: &Value) -> &Value {
    &run["keeper"]["pid"]
}

/// The keeper of an ended run may have exited already.
fn signal_keeper(run: &Value, signal: Signal) {
    let _ = kill(Pid::from_raw(keeper_of(run).as_i64().unwrap() as i32), signal);
}

/// Repeats a pair of commands until the second had the first one's keeper. A busy machine may let
/// that keeper's time run out between them.
fn on_one_keeper(pair: impl FnMut() -> [Value; 2]) -> [Value; 2] {
    let mut pairs = std::iter::repeat_with(pair).take(30);
    pairs
        .find(|[first, second]| keeper_of(first) == keeper_of(second))
        .expect("no keeper is shared")
}

#[test]
fn a_command_gets_nothing_from_the_one_before_it() {
    let world = World::new();
    let look = "echo $CWCTL_RUN_ID ${SECRET-none} $(umask) $(ls /proc/self/fd)";
    let [first, second] = on_one_keeper(|| {
        let submit = |mask: &str, rest: &str| {
            world
                .shell(&format!("umask {mask}; cwctl --json exec --wait --shell -- '{look}{rest}'"))
        };
        let first = submit("077", "; sleep 1000 & exit 3").env("SECRET", "hush").run().json();
        // It is late for the first command, and was never meant for the second.
        signal_keeper(&first, Signal::SIGTERM);
        [first, submit("022", "").run().json()]
    });
    let log = |run: &Value, stream: &str| world.on(&format!("logs --stream {stream}"), run).text();
    assert_eq!((&*first.ending(), &first["strayProcesses"]), ("failed exit-status", &json!(1)));
    assert_eq!(log(&first, "stdout"), format!("{} hush 0077 0 1 2 3\n", first.id()));
    assert_eq!((&*second.ending(), &second["warnings"]), ("finished-unreviewed", &json!([])));
    assert_eq!(log(&second, "stdout"), format!("{} none 0022 0 1 2 3\n", second.id()));
    for (run, other) in [(&first, &second), (&second, &first)] {
        assert_has(log(run, "supervisor"), &format!("pid={}\n", run["worker"]["pid"]));
        assert_lacks(log(run, "supervisor"), &format!("pid={}\n", other["worker"]["pid"]));
    }
}

#[test]
fn a_keeper_keeps_no_descriptor_of_its_earlier_commands() {
    let world = World::new();
    let gate = world.gate();
    let mut counts = Vec::new();
    on_one_keeper(|| {
        counts.clear();
        [(); 2].map(|()| {
            let run = world.exec("", &gate).json();
            let arrival = gate.arrival();
            let open = std::fs::read_dir(format!("/proc/{}/fd", keeper_of(&run))).unwrap();
            counts.push(open.count());
            arrival.release();
            world.ended(&run)
        })
    });
    assert_eq!(counts[0], counts[1]);
}

#[test]
fn the_loss_of_a_keeper_touches_only_the_command_that_it_had() {
    let world = World::new();
    let [done, going] =
        on_one_keeper(|| [world.exec("--wait", "true").json(), world.exec("", "exec cat").json()]);
    assert_eq!(world.lose_keeper(&going).ending(), "unknown");
    assert_eq!(world.status(&done).ending(), "finished-unreviewed");
    world.on("recover --kill", &going).json();
    assert!(!process::is_alive(&going["worker"]["pid"]));

    let last = world.exec("--wait", "true").json();
    signal_keeper(&last, Signal::SIGKILL);
    process::await_exit(keeper_of(&last));
    assert_eq!(world.exec("--wait", "true").json().ending(), "finished-unreviewed");
}

#[test]
fn what_was_done_to_a_keeper_does_not_reach_the_next_command() {
    let world = World::new();
    let tuning = || {
        let run = world.exec("--wait", "nice; ulimit -Hn; ulimit -t").json();
        world.on("logs --stream stdout", &run).text()
    };
    let usual = tuning();
    for change in ["renice -n 19 -p", "prlimit --nofile=100:100 --pid", "prlimit --cpu=999: --pid"]
    {
        world.exec("--wait", format!("{change} $PPID")).json();
        assert_eq!(tuning(), usual, "{change}");
    }
    let suspended = || {
        let run = world.exec("--wait", "true").json();
        signal_keeper(&run, Signal::SIGSTOP);
        run
    };
    suspended();
    assert_eq!(tuning(), usual);
    let last = suspended();
    world.say("daemon stop").text();
    assert!(!process::is_alive(keeper_of(&last)));
}

#[test]
fn a_later_command_outlives_the_daemon_like_the_first() {
    let world = World::new();
    let [_, going] = on_one_keeper(|| {
        [world.exec("--wait", "true").json(), world.exec("", "read -r code; exit $code").json()]
    });
    world.kill_daemon();
    world.cwctl(["send", going.id(), "7", "--eof"]).json();
    assert_eq!(world.ended(&going)["exit"]["code"], 7);
    process::await_exit(keeper_of(&going));
}

#[test]
fn a_keeper_with_no_command_exits_by_itself_and_with_its_daemon() {
    let world = World::new();
    process::await_exit(keeper_of(&world.exec("--wait", "true").json()));
    let last = world.exec("--wait", "true").json();
    world.say("daemon stop").text();
    assert!(!process::is_alive(keeper_of(&last)));
}

#[test]
fn a_command_that_clears_its_environment_keeps_just_the_rights_that_it_had() {
    let world = World::new();
    let nested = r#"exec env -i PATH="$PATH" CWCTL_ROOT="$CWCTL_ROOT" cwctl exec --wait -- true"#;
    let [_, second] = on_one_keeper(|| {
        let first = world.exec("--wait", "true").json();
        [first, world.exec("", format!("read -r _; {nested}")).json()]
    });
    // The daemon takes a process of a run that it does not know for a worker.
    world.say("prune --older-than 0").json();
    world.cwctl(["send", second.id(), "go", "--eof"]).json();
    assert_eq!(world.ended(&second).ending(), "finished-unreviewed");

    let guarded = world.exec("--wait --sandbox guard", nested).json_exiting(1);
    assert_ne!(keeper_of(&guarded), keeper_of(&second));
    assert_has(guarded.str("/failure/message"), "A command under a guard");
    assert_has(guarded.str("/failure/message"), &format!("worker of run {}", guarded.id()));
}
