//! What travels to another machine, and what never does.

use crate::support::{
    far::{Far, files_with},
    *,
};
use std::path::PathBuf;

#[test]
fn a_variable_travels_only_by_name_and_by_no_disk_or_command_line() {
    let world = World::new();
    let (far, gate) = (Far::new(&world, "passEnv = ['TOKEN']"), world.gate());
    // The user's own ssh would send all of them, and its agent too.
    let settings = read(world.path("ssh_config")) + "SendEnv *\nForwardAgent yes\n";
    world.write("ssh_config", settings);
    let mut agent =
        world.program(on_path("ssh-agent")).args(["-D", "-a"]).args([world.path("agent")]).spawn();
    agent.await_line("SSH_AUTH_SOCK");
    let script = format!("echo ${{#TOKEN}} ${{OTHER-unset}} ${{SSH_AUTH_SOCK-unset}}; {gate}");
    let run = (world.exec("--on big", script).env("SSH_AUTH_SOCK", world.path("agent")))
        .env("TOKEN", "SECRET-TOKEN")
        .env("OTHER", "SECRET-OTHER")
        .json();
    let arrival = gate.arrival();
    for (pid, words) in process::started_in(&world.path("")) {
        assert_lacks(words, "SECRET-");
        let is_there = far.processes().iter().any(|(own, _)| *own == pid);
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let environment = String::from_utf8_lossy(&environment);
        assert!(
            !is_there
                || !(environment.contains("SECRET-OTHER")
                    || environment.contains("SSH_AUTH_SOCK=/tmp/ssh-"))
        );
    }
    assert_eq!(files_with(&world.path(""), "SECRET-"), [] as [PathBuf; 0]);
    arrival.release();
    world.ended(&run);
    assert_eq!(world.stdout_of(&run), "12 unset unset\n");
}

#[test]
fn a_host_key_that_is_unknown_or_changed_stops_the_start() {
    let world = World::new();
    let far = Far::new(&world, "");
    let other = format!("big {}", read(far.path("user.pub")));
    for known in ["", &other] {
        world.write(far.path("known"), known);
        assert_has(
            world.exec("--on big", "true").refused(3, "unreachable"),
            "Host key verification failed",
        );
        assert_eq!(read(far.path("known")), known);
    }
    world.assert_nothing_started();
}

#[test]
fn ignored_files_travel_only_to_a_machine_that_may_have_them() {
    let world = World::new();
    world.commit(&[(".gitignore", ".env\nother\n"), (".worktreeinclude", ".env\n")]);
    world.write("repo/.env", "SECRET-FILE\n");
    world.write("repo/other", "NEVER-LISTED\n");
    let (big, trusted) = (Far::new(&world, ""), Far::unlisted(&world, "trusted"));
    trusted.list("includeFiles = true");
    let run = world.exec("--on big --wait", "cat .env").json_exiting(1);
    assert_has(run.warning("not-included"), "machines.big.includeFiles");
    assert_eq!(big.files_with("SECRET-FILE"), [] as [PathBuf; 0]);
    let run = world.exec("--on trusted --wait", "cat .env").json();
    assert_eq!(world.stdout_of(&run), "SECRET-FILE\n");
    assert_eq!(trusted.files_with("NEVER-LISTED"), [] as [PathBuf; 0]);
}

#[test]
fn the_users_git_hooks_bind_a_worker_there_and_their_remotes_stay_here() {
    let world = World::new();
    world.git(["remote", "add", "origin", "https://me:SECRET-TOKEN@example.invalid/repo"]);
    world.script("repo/.git/hooks/pre-commit", "! git diff --cached | grep -q FORBIDDEN");
    let far = Far::new(&world, "");
    let script = "echo FORBIDDEN > file; git add file; git commit -qm No && exit 1; echo fine > file; git commit -qam Yes; finish";
    let run = world.start(script).args(["--on", "big", "--wait"]).json();
    assert_eq!(run["changes"]["commitCount"], 1);
    assert_eq!(far.files_with("SECRET-TOKEN"), [] as [PathBuf; 0]);
}

#[test]
fn a_worker_there_commands_neither_this_daemon_nor_that_machines_own() {
    let world = World::new();
    let far = Far::new(&world, "");
    let refusal = || {
        let run =
            world.start("cwctl exec -- true >&2 || finish").args(["--on", "big", "--wait"]).json();
        world.on("logs --stream stderr", &run).text()
    };
    assert_has(refusal(), "cannot be started from inside the run r1");
    far.shell("cwctl list").text();
    assert_has(refusal(), "called from inside the worker of run r2");
    assert_eq!(world.say("list").json().each("runs", "kind"), ["agent", "agent"]);
}

#[test]
fn a_project_with_a_git_filter_is_refused() {
    let world = World::new();
    world.git(["config", "filter.cipher.clean", "tr a-z n-za-m"]);
    world.commit(&[(".gitattributes", "keys filter=cipher\n"), ("keys", "plain\n")]);
    let _far = Far::new(&world, "");
    assert_has(world.board(super::TODO, "--on big").refused(3, "setting-not-kept"), "keys");
    let run = world.exec("--on big --wait", world.counted()).json_exiting(1);
    assert_eq!((&*run.ending(), &*world.count()), ("failed setting-not-kept", ""));
}
