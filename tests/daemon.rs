use crate::support::*;
use std::{
    fs::{self, Permissions},
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
};

const NOBODY: u32 = 65534;

#[test]
fn all_in_the_control_root_is_private_whatever_the_umask() {
    let world = World::new();
    world.shell("umask 0; cwctl list").text();
    world.run("finish");
    for path in tree(&world.root).iter().chain([&world.root]) {
        let mode = path.metadata().unwrap().mode() & 0o777;
        let allowed: &[u32] = if path.is_dir() { &[0o700] } else { &[0o600, 0o400] };
        assert!(allowed.contains(&mode), "{} has mode {mode:o}", path.display());
    }
}

#[test]
fn a_daemon_that_stops_ends_the_agent_that_it_was_asking_for_a_board() {
    let world = World::new();
    let (working, asked) = (world.gate(), world.gate());
    let todo = format!("- [ ] T1 One\n  {working}; touch a; finish\n- [ ] T2 Two\n  finish\n");
    world.board(&todo, "--accept-on-check --check true").json();
    let worker = working.arrival();
    // The daemon asks an agent that was replaced for its flags again.
    let pid = world.path("pid");
    fs::remove_file(world.path("bin/pi")).unwrap();
    world.script("bin/pi", &format!("echo $$ > {}; {asked}", pid.display()));
    worker.release();
    let _agent = asked.arrival();
    world.say("daemon stop").json();
    process::await_exit(read(pid));
}

#[test]
fn a_root_that_others_could_enter_is_refused_with_the_fix() {
    let world = World::new();
    fs::create_dir(&world.root).unwrap();
    fs::set_permissions(&world.root, Permissions::from_mode(0o750)).unwrap();
    let fix = format!("chmod 700 '{}'", world.root.display());
    assert_has(world.cwctl(["list"]).refused(3, "unsafe-root"), &fix);
    assert_has(world.cwctld().run().exits(3).stderr, &fix);
    assert_eq!(tree(&world.root).len(), 0);

    // Only root can give a folder away; anyone else finds one that is root's.
    let foreign = match std::os::unix::fs::chown(&world.root, Some(NOBODY), None) {
        Ok(()) => world.root.clone(),
        Err(_) => "/usr".into(),
    };
    assert_has(
        world.cwctl(["list"]).env("CWCTL_ROOT", &foreign).refused(3, "unsafe-root"),
        "chown",
    );
    assert_has(world.cwctld().env("CWCTL_ROOT", &foreign).run().exits(3).stderr, "chown");
}

#[test]
fn a_peer_of_another_user_is_turned_away() {
    assert!(nix::unistd::geteuid().is_root(), "only root can be two users");
    let world = World::new();
    fs::set_permissions(world.path(""), Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(world.path("tmp"), Permissions::from_mode(0o777)).unwrap();
    let program = world.path("cwctld");
    world.program("cp").args([env!("CARGO_BIN_EXE_cwctld").as_ref(), program.as_path()]).text();
    let mut daemon = world.program(program).env("CWCTL_ROOT", world.path("tmp/theirs")).cwd("/");
    daemon.command.uid(NOBODY);
    let mut daemon = daemon.spawn();
    daemon.await_note("listening");
    // File modes do not stop root, so this reaches the check of the peer's uid.
    assert_eq!(Socket::connect(&world.path("tmp/theirs")).unwrap().line(), "");
    daemon.await_note("refused a connection from another user");
}

#[test]
fn a_second_daemon_on_the_same_root_names_the_first() {
    let world = World::new();
    let mut first = world.cwctld().spawn();
    first.await_note("listening");
    assert_has(world.cwctld().run().exits(3).stderr, &format!("as process {}", first.child.id()));
    assert_eq!(world.daemon_pid(), first.child.id());
    process::signal(first.child.id(), nix::sys::signal::SIGTERM);
    assert_has(first.finish().exits(0).stderr, "stopping");
}

#[test]
fn twenty_clients_at_once_are_served_by_one_daemon() {
    let world = World::new();
    let clients: Vec<_> = (0..20).map(|_| world.cwctl(["list"]).spawn()).collect();
    for client in clients {
        assert_eq!(client.finish().exits(0).stdout, "No runs.\n");
    }
    assert_eq!(read(world.root.join("daemon.log")).matches("listening").count(), 1);
}

#[test]
fn a_daemon_started_on_demand_keeps_nothing_of_its_shell() {
    let world = World::new();
    world.cwctl(["daemon", "status"]).refused(4, "no-daemon");
    assert!(!world.root.exists());
    world.shell("exec 7>held-open; TOKEN=secret cwctl list").text();
    let daemon = world.cwctl(["daemon", "status"]).json();
    assert_eq!(
        (daemon.path("/root"), daemon.path("/socket")),
        (&*world.root, &*world.root.join("cwctld.sock"))
    );
    let pid = &daemon["pid"];
    assert_eq!(
        read(format!("/proc/{pid}/environ")),
        format!("CWCTL_ROOT={}\0", world.root.display())
    );
    assert_eq!(&process::figure(pid, "NSsid"), pid);
    assert_lacks(world.shell(&format!("ls -l /proc/{pid}/fd /proc/{pid}/cwd")).text(), "/repo");
}

#[test]
fn the_root_defaults_to_the_users_state_folder() {
    let mut world = World::new();
    world.root = world.path("home/.local/state/cwctl");
    world.cwctl(["list"]).env("CWCTL_ROOT", "").text();
    assert_eq!(world.cwctl(["daemon", "status"]).json().path("/root"), world.root);
}

#[test]
fn a_root_too_long_for_a_socket_path_works() {
    let mut world = World::new();
    world.root = world.path("long é ".repeat(28));
    let run = world.start("hang").json();
    world.cwctl(["daemon", "restart"]).text();
    assert_eq!(world.cwctl(["stop", run.id()]).json().ending(), "stopped");
}

#[test]
fn emptied_temp_folders_and_a_deleted_socket_lose_nothing() {
    let world = World::new();
    let run = world.start("hang").env("XDG_RUNTIME_DIR", world.path("tmp")).json();
    let daemon = world.daemon_pid();
    fs::remove_dir_all(world.path("tmp")).unwrap();
    for command in [["lease", "list"], ["daemon", "status"]] {
        fs::remove_file(world.root.join("cwctld.sock")).unwrap();
        world.cwctl(command).text();
    }
    assert_eq!((&world.leases()[0]["run"], world.daemon_pid()), (&run["id"], daemon));
    assert_eq!(world.cwctl(["stop", run.id()]).json().ending(), "stopped");
}

#[test]
fn the_log_is_rotated() {
    let world = World::new();
    world.cwctl(["list"]).text();
    let log = world.root.join("daemon.log");
    fs::File::options().write(true).open(&log).unwrap().set_len(4 << 20).unwrap();
    world.run("finish");
    assert!(log.metadata().unwrap().len() < 4096);
    assert_has(read(&log), "run.started");
    assert_eq!(world.root.join("daemon.log.1").metadata().unwrap().len(), 4 << 20);
}

#[test]
fn a_client_says_when_the_daemon_is_of_another_version() {
    use std::io::{BufRead, BufReader, Write};
    let world = World::new();
    world.shell("mkdir -m 700 $CWCTL_ROOT").text();
    let listener = std::os::unix::net::UnixListener::bind(world.root.join("cwctld.sock")).unwrap();
    let client = world.cwctl(["list", "--json"]).spawn();
    let connection = listener.accept().unwrap().0;
    let page = json!({"runs": [{"id": "r1-bcd", "state": "dreaming", "novel": 1}]});
    for (request, result) in
        BufReader::new(&connection).lines().zip([json!({"version": "9.0.0"}), page.clone()])
    {
        let id = serde_json::from_str::<Value>(&request.unwrap()).unwrap()["id"].take();
        writeln!(&connection, "{}", json!({"jsonrpc": "2.0", "id": id, "result": result})).unwrap();
    }
    let outcome = client.finish().exits(0);
    assert_eq!(outcome.json(), page);
    assert_has(outcome.stderr, "the daemon is 9.0.0; `cwctl daemon restart`");
}
