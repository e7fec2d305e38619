//! A link that is lost, and comes back.

use crate::support::{far::Far, *};
use nix::sys::signal::Signal;

#[test]
fn a_run_goes_on_without_its_link_and_its_news_arrives_once_and_in_order() {
    let world = World::new();
    let (far, gate) = (Far::new(&world, ""), world.gate());
    let script = format!(
        "{}; echo one; {gate}; echo two; read -r line; echo $line; touch made",
        world.counted()
    );
    let run = far.running(&world.exec("--on big --on local --write", script).json());
    let mut log = world.on("logs -f --stream stdout", &run).spawn();
    assert_eq!(log.line(), "one");
    far.cut_link();
    assert_has(&world.await_event("run.unreachable", run.id())["text"], "The run goes on there");
    gate.open();
    assert_eq!(world.on("send --timeout 0", &run).args(["three"]).json()["state"], "pending");
    world.kill_daemon();
    let status = world.status(&run);
    assert_eq!((&*status.ending(), &status["failure"]), ("unreachable", &json!(null)));
    assert_has(world.on("status", &run).text(), "big is unreachable");
    assert_has(world.on("retry", &run).refused(3, "wrong-state"), "unreachable");
    world.on("recover --kill", &run).refused(3, "wrong-state");
    assert_has(world.say("machine remove big").refused(3, "would-lose-work"), run.id());

    far.mend_link();
    world.say("machine check big").run();
    let run = world.ended(&run);
    assert_eq!(run["changes"].each("files", "path"), ["made"]);
    assert_eq!(world.stdout_of(&run), "one\ntwo\nthree\n");
    assert_eq!(log.finish().stdout, "two\nthree\n");
    assert_eq!(
        world.states_of(&run),
        ["queued", "running", "unreachable", "running", "finished-unreviewed"]
    );
    assert_eq!((world.count(), world.event_types("message.").len()), ("big\n".to_owned(), 2));
}

#[test]
fn a_run_that_ends_without_its_link_is_fetched_afterwards() {
    let world = World::new();
    let (far, gate) = (Far::new(&world, ""), world.gate());
    let run = far
        .running(&world.start(&format!("{gate}; touch made; finish")).args(["--on", "big"]).json());
    far.cut_link();
    world.kill_daemon();
    gate.open();
    far.await_keeper(&run);
    world.await_event("run.unreachable", run.id());
    far.mend_link();
    let run = world.ended(&run);
    assert_eq!((&*run.ending(), run.str("/claim")), ("finished-unreviewed", "ready"));
    assert_eq!(run["changes"].each("files", "path"), ["made"]);
}

#[test]
fn a_stop_without_a_link_is_carried_out_once_that_is_back() {
    let world = World::new();
    let far = Far::new(&world, "");
    let run = far.running(&world.exec("--on big", "sleep 1000").json());
    far.cut_link();
    world.await_event("run.unreachable", run.id());
    let owed = world.on("stop", &run).run().exits(3);
    assert_has(owed.stdout + &owed.stderr, "is stopped once the link is back");
    assert!(process::is_alive(&run["worker"]["pid"]));
    world.kill_daemon();
    far.mend_link();
    assert_eq!(world.await_event("run.ended", run.id())["state"], "stopped");
    assert!(!process::is_alive(&run["worker"]["pid"]));
}

#[test]
fn a_link_that_goes_silent_is_noticed_and_its_session_there_gives_way() {
    let world = World::new();
    let far = Far::new(
        &world,
        "sshOptions = ['-o', 'ServerAliveInterval=1', '-o', 'ServerAliveCountMax=3']",
    );
    let run = far.running(&world.exec("--on big", "cat").json());
    let frozen = far.servers();
    far.refuse_connections();
    far.signal_servers(Signal::SIGSTOP);
    world.await_event("run.unreachable", run.id());
    far.mend_link();
    world.on("send --eof", &run).args(["heard"]).json();
    assert_eq!(world.ended(&run).ending(), "finished-unreviewed");
    assert_eq!(world.stdout_of(&run), "heard\n");
    assert!(frozen.iter().all(process::is_alive));
    far.cut_link();
}

#[test]
fn work_that_has_not_begun_moves_to_a_machine_that_answers() {
    let world = World::new();
    let (big, small) = (Far::new(&world, "slots = 8"), Far::unlisted(&world, "small"));
    small.list("slots = 1");
    big.cut_link();
    assert_has(world.exec("--on big", "true").refused(3, "unreachable"), "No route to host");
    world.assert_nothing_started();
    let run = world.exec("--on big --on small --wait", world.counted()).json();
    assert_eq!((run.str("/machine"), &*world.count()), ("small", "small\n"));

    // The second is turned back from the first machine, and waits for the one slot.
    let ahead = small.running(&world.exec("--on small", "cat").json());
    let behind = world.exec("--on big --on small", world.counted()).json();
    world.await_event("run.updated", behind.id());
    world.on("stop", &ahead).json();
    assert_eq!(world.ended(&behind)["machine"], "small");
    assert_eq!(world.count(), "small\nsmall\n");
}

#[test]
fn a_machine_that_has_lost_a_run_never_runs_it_again() {
    let world = World::new();
    let far = Far::new(&world, "");
    let gate = world.gate();
    let run = far.running(&world.exec("--on big", format!("{}; {gate}", world.counted())).json());
    far.cut_link();
    gate.open();
    far.await_keeper(&run);
    std::fs::remove_dir_all(far.guest_folder()).unwrap();
    far.mend_link();
    let run = world.ended(&run);
    assert_eq!((&*run.ending(), &*world.count()), ("unknown", "big\n"));
    assert_has(world.on("status", &run).text(), "big no longer has this run");
}

#[test]
fn only_a_silent_machine_is_abandoned_and_its_runs_are_ended_if_it_comes_back() {
    let world = World::new();
    let far = Far::new(&world, "");
    let run = far.running(&world.exec("--on big", "sleep 1000").json());
    assert_has(
        world.say("machine remove big --abandon").refused(3, "would-lose-work"),
        "It answers",
    );
    far.cut_link();
    world.await_event("run.unreachable", run.id());
    world.say("machine remove big --abandon").json();
    assert_has(world.ended(&run).warning("keeper-lost"), "may still be going there");
    assert_has(world.on("recover", &run).text(), "not known");
    assert_eq!(world.on("recover --kill", &run).json()["status"].ending(), "failed lost");

    far.mend_link();
    world.say("machine add big --ssh big").text();
    world.say("machine remove big").text();
    assert!(!process::is_alive(&run["worker"]["pid"]));
    assert_eq!(tree(&far.in_home(".local/state/cwctl-guests")).len(), 0);
    far.await_keeper(&run);
}

#[test]
fn an_answer_to_a_worker_that_has_ended_waits_for_the_link() {
    let world = World::new();
    let far = Far::new(&world, "");
    let run = world.start("finish 'Which port? \\nResult: blocked'").args(["--on", "big"]).json();
    world.await_event("run.ended", run.id());
    far.cut_link();
    let answered = world.on("answer", &run).args(["PORT-80"]).json();
    world.await_event("run.unreachable", answered.id());
    far.mend_link();
    world.await_event("run.ended", answered.id());
    assert_has(world.prompt_of(&answered), "PORT-80");
}

#[test]
fn more_runs_than_a_connection_takes_open_a_second_and_wait_for_their_slots() {
    let world = World::new();
    let far = Far::new(&world, "slots = 11");
    let runs = Vec::from_iter(
        (0..12).map(|_| world.exec("--on big", "cat").cwd(world.path("tmp")).json()),
    );
    runs[..11].iter().for_each(|run| drop(far.running(run)));
    assert_eq!(
        (world.status(&runs[11])["held"].take(), far.connections_made()),
        (json!("waiting for a slot on big; see `cwctl machine list`"), 2)
    );
    world.on("stop", &runs[0]).json();
    far.running(&runs[11]);
}

#[test]
fn a_link_that_stays_lost_is_a_need_and_keeps_no_daemon_from_stopping() {
    let world = World::new();
    world.settings_file("workers.patienceSeconds = 1");
    let far = Far::new(&world, "");
    let run = far.running(&world.start("hang").args(["--on", "big"]).json());
    far.cut_link();
    let need = world.on("wait", &run).json_exiting(3)["attention"][0].take();
    assert_eq!(
        [need.str("/kind"), need.str("/remedy")],
        ["stalled", "wait, or cwctl machine check big"]
    );
    let stopped = world.say("daemon stop --runs").run();
    assert_has(stopped.stdout + &stopped.stderr, run.id());
    far.mend_link();
    assert_eq!(world.await_event("run.ended", run.id())["state"], "stopped");
}

#[test]
fn the_users_own_shared_connection_is_used() {
    let world = World::new();
    let far = Far::new(&world, "");
    let shared = format!("ControlPath {}\n", world.path("shared").display());
    world.write("ssh_config", read(world.path("ssh_config")) + &shared);
    let mut users =
        world.program(world.path("bin/ssh")).args(["-M", "big", "echo open; cat"]).converse();
    users.await_line("open");
    far.refuse_connections();
    assert_eq!(world.exec("--on big --wait", "true").json()["machine"], "big");
    world.say("daemon stop").text();
    users.finish();
}
