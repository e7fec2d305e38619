//! A lost keeper: `recover` and `lease release`.

use crate::support::{process::is_alive, *};

/// A run whose worker has a detached child, which has a child with no marker. All ignore TERM.
fn start_family(world: &World) -> (Value, [u32; 2]) {
    let gate = world.gate();
    world.write("child.sh", format!("echo $$ > child.pid\nenv -i \"$(type -P sleep)\" 1000 &\necho $! > grandchild.pid\n{gate}\nwait"));
    let run = world
        .start("trap '' TERM; setsid bash ../child.sh & hang")
        .flag("--grace-seconds", "0.1")
        .json();
    gate.open();
    (
        run,
        ["child.pid", "grandchild.pid"]
            .map(|file| read(world.repo.join(file)).trim().parse().unwrap()),
    )
}

#[test]
fn a_lost_keeper_wakes_its_waiter_and_leaves_a_stale_lease_until_recovery() {
    let world = World::new();
    let bystander = world.start_reader("hang");
    let (run, [child, grandchild]) = start_family(&world);
    assert_has(
        world.cwctl(["recover", run.id(), "--kill"]).refused(3, "wrong-state"),
        "cwctl stop",
    );
    assert_has(world.cwctl(["lease", "release", "."]).refused(3, "lease-held"), "is being written");
    let waiter = world.cwctl(["wait", "--json", run.id()]).spawn();
    process::kill(&run["keeper"]["pid"]);
    assert_eq!(waiter.finish().exits(1).json()["runs"][0].ending(), "unknown");

    world.cwctl(["daemon", "restart"]).text();
    assert_eq!(world.leases()[0]["stale"], true);
    assert_has(
        world.start("finish").refused(3, "lease-held"),
        &format!("cwctl recover {}", run.id()),
    );
    assert_has(
        world.cwctl(["lease", "release", "."]).refused(3, "lease-held"),
        &format!("{child} (bash)"),
    );
    assert_eq!(world.cwctl(["stop", run.id()]).json_exiting(3).ending(), "unknown");

    let found = world.cwctl(["recover", run.id()]).json();
    let mut pids = found.each("processes", "pid");
    pids.sort_by_key(Value::as_u64);
    assert_eq!(pids, [run["worker"]["pid"].clone(), child.into(), grandchild.into()]);
    assert_eq!(
        (found.path("/checkout"), found.path("/command/0")),
        (&*world.repo, &*world.path("bin/pi"))
    );
    assert!(found.path("/sessionFile").is_file() && pids.iter().all(is_alive));

    let recovered = world.cwctl(["recover", run.id(), "--kill"]).json();
    assert_eq!(
        (&*recovered["status"].ending(), recovered.each("processes", "pid").len()),
        ("failed lost", 3)
    );
    assert!(!pids.iter().any(is_alive) && is_alive(&bystander["worker"]["pid"]));
    assert_eq!(world.cwctl(["lease", "release", "."]).json()["released"], false);
    assert_eq!(world.run("finish").ending(), "finished-unreviewed");
}

#[test]
fn a_stale_lease_is_released_only_when_asked_even_if_nothing_lives() {
    let world = World::new();
    let run = world.start("hang").json();
    world.lose_keeper(&run);
    process::kill(&run["worker"]["pid"]);
    assert_eq!(world.cwctl(["recover", run.id()]).json()["processes"], json!([]));
    world.start("finish").refused(3, "lease-held");
    world.cwctl(["lease", "release", "../nowhere"]).refused(2, "not-found");

    std::fs::remove_dir_all(world.repo.join(".git")).unwrap();
    let released = world.cwctl(["lease", "release", "."]).json();
    assert_eq!(released, json!({"path": world.repo, "released": true, "run": run.id()}));
    assert_eq!((&*world.status(&run).ending(), world.leases()), ("unknown", json!([])));
    assert_eq!(world.run("finish").ending(), "finished-unreviewed");
}

#[test]
fn after_a_reboot_a_run_is_unknown_and_whoever_has_its_ids_now_is_never_signalled() {
    let world = World::new();
    let run = world.start("hang").json();
    world.kill_daemon();
    let stranger = world.program("sleep").args(["1000"]).spawn();
    let boot = read("/proc/sys/kernel/random/boot_id");
    let stat = read(format!("/proc/{}/stat", stranger.child.id()));
    let same_start_time = stat.split(' ').nth(21).unwrap();
    for file in [world.journal_segments().remove(0), world.state_file(&run, "launcher.json")] {
        let mut text = read(&file)
            .replace(boot.trim(), "an-earlier-boot")
            .replace("\": ", "\":")
            .replace(",\n  ", ",");
        for was in [&run["keeper"], &run["worker"]] {
            let identity = |pid: &dyn ToString, time: &dyn ToString| {
                format!("\"pid\":{},\"startTime\":{}", pid.to_string(), time.to_string())
            };
            text = text.replace(
                &identity(&was["pid"], &was["startTime"]),
                &identity(&stranger.child.id(), &same_start_time),
            );
        }
        let is_journal = file.extension().unwrap() == "jsonl";
        world.write(
            file,
            if is_journal { text.lines().map(with_new_checksum).collect() } else { text },
        );
    }
    process::kill(&run["keeper"]["pid"]);
    process::kill(&run["worker"]["pid"]);

    let lost = world.status(&run);
    assert_eq!((&*lost.ending(), &lost["worker"]["pid"]), ("unknown", &json!(stranger.child.id())));
    assert_has(&lost["warnings"], "the machine restarted");
    assert_eq!(world.leases()[0]["stale"], true);
    world.cwctl(["stop", run.id()]).json_exiting(3);
    let recovered = world.cwctl(["recover", run.id(), "--kill"]).json();
    assert_eq!(
        (&recovered["processes"], &*recovered["status"].ending()),
        (&json!([]), "failed lost")
    );
    assert!(is_alive(stranger.child.id()));
}

#[test]
fn a_keeper_that_is_asked_to_end_stops_its_run_and_says_so() {
    let world = World::new();
    let run = world.start("hang").json();
    process::signal(&run["keeper"]["pid"], nix::sys::signal::SIGTERM);
    let run = world.ended(&run);
    assert_eq!(
        (&*run.ending(), run.each("warnings", "kind")),
        ("stopped", vec!["keeper-signalled".into()])
    );
}

#[test]
fn stopping_all_runs_names_the_unknown_one_that_lives_on() {
    let world = World::new();
    let run = world.start("hang").json();
    world.lose_keeper(&run);
    assert_eq!(
        world.cwctl(["daemon", "stop", "--runs"]).json_exiting(3)["surviving"],
        json!([run.id()])
    );
    assert!(is_alive(&run["worker"]["pid"]));
    world.cwctl(["recover", run.id(), "--kill"]).text();
}

#[test]
fn a_plain_command_whose_unsynced_files_a_power_cut_took_is_never_started_again() {
    for has_request in [true, false] {
        let world = World::new();
        let starts = world.path("starts");
        let run = world.exec("", format!("echo >> '{}'; exec sleep 1000", starts.display())).json();
        let (request, journal) =
            (world.state_file(&run, "request.json"), world.journal_segments().remove(0));
        world.await_event("run.started", run.id());
        world.kill_daemon();
        process::kill(&run["keeper"]["pid"]);
        process::kill(&run["worker"]["pid"]);

        // Only the admission was synced.
        let lines = read(&journal);
        let admitted = lines.split_inclusive('\n').take_while(|line| !line.contains("run.started"));
        world.write(&journal, String::from_iter(admitted));
        std::fs::remove_file(world.root.join("journal.head")).unwrap();
        std::fs::remove_file(world.state_file(&run, "launcher.json")).unwrap();
        let boot = read("/proc/sys/kernel/random/boot_id");
        let kept = read(&request).replace(boot.trim(), "an-earlier-boot");
        world.write(&request, if has_request { kept } else { String::new() });

        assert_eq!(world.status(&run)["state"], "unknown");
        world.on("recover --kill", &run).json();
        assert!(std::fs::read(&starts).unwrap_or_default().len() <= 1);
    }
}
