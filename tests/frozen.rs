//! A daemon or a vault that is suspended, and a control root that is taken away.

use crate::support::*;
use nix::sys::signal::Signal;
use std::fs;

/// Wakes the process again, also when a test fails.
struct Suspended(String);

impl Suspended {
    fn new(pid: impl ToString) -> Self {
        process::signal(pid.to_string(), Signal::SIGSTOP);
        Self(pid.to_string())
    }
}

impl Drop for Suspended {
    fn drop(&mut self) {
        process::signal(&self.0, Signal::SIGCONT);
    }
}

#[test]
fn commands_on_a_suspended_daemon_end_and_name_the_cause() {
    let world = World::new();
    let (run, pid) = (world.start("hang").json(), world.daemon_pid());
    let suspended = Suspended::new(&pid);
    let commands = [format!("wait {} 2", run.id()), "daemon restart".into(), "list".into()];
    let doctor = world.say("doctor --json").spawn();
    std::thread::scope(|scope| {
        for command in commands.map(|words| world.say(&words)) {
            scope.spawn(|| {
                assert_has(command.refused(4, "daemon-silent"), &format!("kill -CONT {pid}"))
            });
        }
    });
    assert_has(doctor.finish().json(), "is suspended");
    drop(suspended);
    assert_eq!((world.daemon_pid(), world.status(&run).ending()), (pid, "running".into()));
}

#[test]
fn a_suspended_vault_holds_up_only_the_calls_that_store_an_environment() {
    let world = World::new();
    world.say("schedule add --at 2999-01-01T00:00:00Z -- true").text();
    let processes = process::started_in(&world.path(""));
    let (vault, _) = processes.iter().find(|(_, words)| words.contains("vault")).unwrap();
    let _suspended = Suspended::new(vault);
    let mut socket = world.socket();
    let call = json!({"at": "2999-01-01T00:00:00Z", "exec": {"command": ["true"], "cwd": "/"}, "env": {"PATH": "/bin"}});
    socket.request(1, "schedule.add", call);
    for (id, method) in [(2, "queue.set"), (3, "schedule.list"), (4, "run.list")] {
        let params = if id == 2 { json!({"agents": 3}) } else { json!({}) };
        let reply = socket.request(id, method, params).receive();
        assert_eq!((&reply["id"], &reply["error"]), (&json!(id), &Value::Null));
    }
}

#[test]
fn a_daemon_whose_control_root_is_deleted_stops_its_runs_and_leaves() {
    let world = World::new();
    let (run, daemon) = (world.exec("", "exec sleep 1000").json(), world.daemon_pid());
    // Its folder is outside the root, so that no call in the middle of the deletion finds that gone.
    let followed = world.exec("--run-dir ../followed", "echo ready; exec sleep 1000").json();
    let mut waiter = world.cwctl(["logs", "-f", followed.id()]).spawn();
    waiter.await_line("ready");
    fs::remove_dir_all(&world.root).unwrap();
    process::await_exit(&daemon);
    for run in [&run, &followed] {
        [&run["keeper"]["pid"], &run["worker"]["pid"]].into_iter().for_each(process::await_exit);
    }
    waiter.finish().exits(4);
    assert!(!world.root.exists());
}

#[test]
fn a_daemon_that_has_lost_only_its_lock_leaves_its_runs_to_the_next() {
    let world = World::new();
    let (run, daemon) = (world.start("hang").json(), world.daemon_pid());
    fs::remove_file(world.root.join("daemon.lock")).unwrap();
    process::await_exit(daemon);
    assert_eq!(world.status(&run).ending(), "running");
}
