//! The systemd units and the launchd agent. Tests named `systemd_*` need systemd's own tools.

use crate::support::*;
use std::{
    os::unix::net::UnixDatagram,
    path::{Path, PathBuf},
};

const AWKWARD: &str = "a \"100%\" $HOME <é> & \\ @CWCTLD@";

fn systemd_tool(world: &World, name: &str) -> Cmd {
    let path = std::env::var_os("PATH").unwrap();
    let found =
        std::env::split_paths(&path).map(|folder| folder.join(name)).find(|it| it.is_file());
    world
        .program(found.unwrap_or_else(|| panic!("{name} is not installed")))
        .env("XDG_RUNTIME_DIR", world.path("tmp"))
}

/// Stands in for `systemctl`, and records its calls. `start` runs the daemon as systemd would.
fn fake_systemctl(world: &World) -> PathBuf {
    let start = format!(
        "mkfifo ../up; setsid {CWCTLD} --detached > ../up 2>&1 </dev/null & read -r _ < ../up; rm ../up"
    );
    world.script(
        "bin/systemctl",
        &format!("echo \"$*\" >> ../systemctl.log\nif [[ $2 == *start ]]; then {start}; fi"),
    );
    world.path("systemctl.log")
}

#[test]
fn systemd_accepts_the_installed_units_and_reads_their_paths_back() {
    for root in ["root".to_owned(), AWKWARD.to_owned(), "long".repeat(40)] {
        let mut world = World::new();
        world.root = world.path(&root);
        let installed = world.cwctl(["service", "install"]).json();
        assert_eq!(installed["started"], false, "this world has no systemctl");
        let units: Vec<_> = installed["written"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it.as_str().unwrap())
            .collect();
        assert_eq!(units.len(), if root.len() < 100 { 2 } else { 1 });

        let verify =
            || systemd_tool(&world, "systemd-analyze").args(["--user", "verify"]).args(&units);
        let Outcome { stdout, stderr, .. } = verify().run().exits(0);
        assert_lacks(stdout + &stderr, "cwctld");
        let dump = verify().env("SYSTEMD_LOG_LEVEL", "debug").run().stdout;
        assert_has(&dump, &format!("Environment: CWCTL_ROOT={}\n", world.root.display()));
        assert_has(&dump, &format!("Command Line: {CWCTLD}\n"));
        assert_has(&dump, "KillMode: process");
        assert_has(&dump, "Type: notify");
        if units.len() == 2 {
            assert_has(&dump, &format!("RequiresMountsFor: {}/cwctld.sock ", world.root.display()));
        }
    }
}

#[test]
fn systemd_accepts_the_units_as_they_are_shipped() {
    let world = World::new();
    world.shell(&format!("mkdir -p ~/.cargo/bin; cp {CWCTLD} ~/.cargo/bin")).text();
    let units = tree(&Path::new(env!("CARGO_MANIFEST_DIR")).join("systemd"));
    let Outcome { stdout, stderr, .. } = systemd_tool(&world, "systemd-analyze")
        .args(["--user", "verify"])
        .args(units)
        .run()
        .exits(0);
    assert_lacks(stdout + &stderr, "cwctld");
}

#[test]
fn systemd_socket_activation_serves_the_first_call_and_workers_outlive_the_service() {
    let world = World::new();
    world.shell("mkdir -m 700 $CWCTL_ROOT").text();
    let socket = world.root.join("cwctld.sock");
    let manager = UnixDatagram::bind(world.path("notify")).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let notification = || {
        let mut message = [0; 64];
        let length = manager.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).trim().to_owned()
    };
    let activate = systemd_tool(&world, "systemd-socket-activate")
        .flag("--listen", &socket)
        .args(["-E", "CWCTL_ROOT"]);
    let mut service = activate
        .flag("-E", format!("NOTIFY_SOCKET={}", world.path("notify").display()))
        .args([CWCTLD])
        .spawn();
    service.await_note("Listening on");

    let gate = world.gate();
    let run =
        world.start(&format!("{gate}; env > ../env; ls -l /proc/$$/fd >> ../env; finish")).json();
    assert_eq!((world.daemon_pid(), &*notification()), (service.child.id().into(), "READY=1"));
    process::signal(service.child.id(), nix::sys::signal::SIGTERM);
    assert_eq!(notification(), "STOPPING=1");
    service.finish().exits(0);
    assert!(socket.exists(), "the socket is the manager's");

    gate.open();
    assert_eq!(world.ended(&run).ending(), "finished-unreviewed");
    for inherited in ["LISTEN_", "NOTIFY_", "socket:"] {
        assert_lacks(read(world.path("env")), inherited);
    }
}

#[test]
fn an_installed_service_starts_the_daemon_for_its_own_root_only() {
    let world = World::new();
    let calls = fake_systemctl(&world);
    let run = world.start("hang").json();
    assert_eq!(world.cwctl(["service", "install"]).json()["started"], true);
    assert_eq!(world.status(&run)["state"], "running");
    world.cwctl(["daemon", "restart"]).text();

    let elsewhere = |words: &[&str]| world.cwctl(words).env("CWCTL_ROOT", world.path("other"));
    elsewhere(&["list"]).text();
    assert_has(
        elsewhere(&["service", "install"]).refused(2, "exists"),
        &format!("root {} |", world.root.display()),
    );
    elsewhere(&["daemon", "stop"]).text();

    assert_eq!(
        world.cwctl(["service", "uninstall"]).json()["removed"].as_array().unwrap().len(),
        2
    );
    assert_eq!(tree(&world.path("home/.config/systemd/user")).len(), 0);
    assert_eq!(world.cwctl(["service", "uninstall"]).text(), "No service is installed.\n");
    assert_eq!(
        read(calls).replace("--user ", ""),
        "daemon-reload\nenable cwctld.socket cwctld.service\nrestart cwctld.socket cwctld.service\n\
         start cwctld.service\ndisable --now cwctld.socket cwctld.service\ndaemon-reload\n"
    );
}

#[test]
fn where_the_manager_is_out_of_reach_the_daemon_is_started_directly() {
    let world = World::new();
    world.script("bin/systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    let installed = world.cwctl(["service", "install"]).run().exits(0);
    assert_has(
        installed.stderr,
        "the service is not started: `systemctl --user daemon-reload` failed: Failed to connect",
    );
    assert_eq!(world.run("finish").ending(), "finished-unreviewed");
    assert_has(
        world.cwctl(["doctor"]).run().stdout,
        "warning  service    installed, but not running",
    );
}

#[test]
fn the_launch_agent_is_a_plist_with_the_real_paths() {
    let mut world = World::new();
    world.root = world.path(AWKWARD);
    let printed = world.cwctl(["service", "print", "--manager", "launchd"]).text();
    let agent =
        plist::Value::from_reader_xml(printed.as_bytes()).unwrap().into_dictionary().unwrap();
    let nested = |outer: &str, inner: &str| agent[outer].as_dictionary().unwrap()[inner].clone();
    let words: Vec<_> = agent["ProgramArguments"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_string().unwrap())
        .collect();
    assert_eq!(words[0], CWCTLD);
    assert_eq!(nested("EnvironmentVariables", "CWCTL_ROOT").as_string(), world.root.to_str());
    assert_eq!(nested("KeepAlive", "SuccessfulExit"), false.into());
    assert_eq!(agent["AbandonProcessGroup"], true.into());
    assert_has(world.program(words[0]).args(&words[1..]).args(["--version"]).text(), "cwctld");
    assert!(!world.path("home/Library").exists());

    let injected =
        world.cwctl(["service", "print"]).env("CWCTL_ROOT", "/tmp/a\nExecStartPre=/bin/false");
    injected.refused(2, "invalid-input");
}

#[test]
fn under_launchd_a_daemon_that_refuses_to_start_exits_as_one_that_is_to_stay_stopped() {
    let world = World::new();
    std::fs::create_dir_all(&world.root).unwrap();
    world.shell(&format!("chmod 755 {}", world.root.display())).text();
    world.cwctld().run().exits(3);
    world.cwctld().env("XPC_SERVICE_NAME", "cwctl.cwctld").run().exits(0);
}
