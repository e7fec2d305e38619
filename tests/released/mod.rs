//! What a release stored opens whole. Each JSON file here is a world that one left: its files, and
//! what it answered about them. Add two for each release, with the tests named `record`, and change none.

use crate::support::*;
use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
const PLACE: &str = "/tmp/cwctl-released";
const EARLIER_BOOT: &str = "00000000-0000-0000-0000-000000000000";
const TODO: &str = "- [ ] A1 One\n  echo 1 > one; finish\n- [ ] A2 Two (after A1)\n  echo 2 > two; finish\n- [ ] A3 Three (after A2)\n  echo 3 > three; finish\n";

/// Later versions may add fields.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, at: &str) {
    match then {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(name, it)| assert_keeps(&now[name], it, &format!("{at}/{name}"))),
        Value::Array(items) if now.as_array().is_some_and(|it| it.len() == items.len()) => {
            items
                .iter()
                .enumerate()
                .for_each(|(n, it)| assert_keeps(&now[n], it, &format!("{at}/{n}")));
        }
        _ => assert_eq!(now, then, "{at}"),
    }
}

/// Hashes bind a checkpoint's paths, so the world has one place, and test runs take turns at it.
fn my_turn() -> fs::File {
    let file = fs::File::open(HERE).unwrap();
    file.lock().unwrap();
    file
}

fn unpack(world: &World, stored: &Value) {
    fs::remove_dir_all(&world.repo).unwrap();
    for (name, file) in stored["files"].as_object().unwrap() {
        let path = world.path(name);
        match (file["text"].as_str(), file["hex"].as_str()) {
            (Some(text), _) => fs::write(&path, text),
            (_, Some(hex)) => {
                let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
                fs::write(&path, Vec::from_iter((0..hex.len()).step_by(2).map(byte)))
            }
            _ => fs::create_dir(&path),
        }
        .unwrap();
        let mode = u32::from_str_radix(file.str("/mode"), 8).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }
}

/// The worlds of daemons that were killed at work, or else those of daemons that were stopped.
fn stored_worlds(was_killed: bool) -> Vec<PathBuf> {
    let mut files = tree(HERE.as_ref());
    files.retain(|file| {
        file.extension().unwrap() == "json"
            && file.to_string_lossy().ends_with("-killed.json") == was_killed
    });
    assert!(!files.is_empty());
    files
}

#[test]
fn each_releases_control_root_answers_as_it_did_and_its_work_goes_on() {
    for release in stored_worlds(false) {
        let (_turn, world, stored) = (my_turn(), World::at(PLACE.as_ref()), read_json(release));
        unpack(&world, &stored);
        for (question, answer) in stored["answers"].as_object().unwrap() {
            assert_keeps(&world.say(question).json(), answer, question);
        }
        world.say("plan resume").json();
        world.on("accept", &world.task("A2")).json();
        assert_eq!(world.rested().each("attention", "message"), ["it awaits your review"]);
        world.on("accept", &world.task("A3")).json();
        world.say("plan finish --check true").json();
        assert_eq!(
            world.say("share list").json()["rooms"][0].each("links", "tier"),
            ["view", "full", "owner"]
        );
        assert_eq!(world.within(&world.repo, "cat landed one two three"), "0\n1\n2\n3\n");
    }
}

#[test]
#[ignore = "it writes this version's file"]
fn record_a_stopped_daemon() {
    let (_turn, world) = (my_turn(), World::at(PLACE.as_ref()));
    let (landed, rejected) =
        (world.work("echo 0 > landed; finish"), world.work("touch bad; finish"));
    world.land(&landed);
    world.on("reject --note No", &rejected).json();
    world.ended(&world.on("retry", &rejected).json());
    world
        .exec("--wait --group checks --idempotency-key once", "echo out; echo err >&2; exit 3")
        .json_exiting(1);
    world.implement("--location worktree --context summary --wait", "touch made; finish").json();
    world.say("schedule add --at 2999-01-01T00:00:00Z --wake Later").json();
    let board = world.board(TODO, "").json();
    world.rested();
    world.on("accept", &world.task("A1")).json();
    world.rested();
    world.say("plan pause").json();
    world.say("queue --agents 3").json();
    world.say("inbox host --limit 2 --ack").json();
    world.say(&format!("share {} --port 28419", board.id())).json();
    world.say("daemon stop --runs").json();

    let mut questions = Vec::from(
        ["list", "events", "queue", "plan status", "goal status", "schedule list", "inbox host"]
            .map(String::from),
    );
    for run in world.say("list").json()["runs"].as_array().unwrap() {
        questions.extend(["status", "logs"].map(|verb| format!("{verb} {}", run.id())));
    }
    let answers = Value::from_iter(questions.iter().map(|it| (it.clone(), world.say(it).json())));
    world.say("daemon stop").json();
    store(&world, answers, "");
}

#[test]
fn the_work_that_a_killed_daemon_of_each_release_left_goes_on() {
    for release in stored_worlds(true) {
        let (_turn, world) = (my_turn(), World::at(PLACE.as_ref()));
        unpack(&world, &read_json(release));
        let state_of = |run: &str| world.say(&format!("status {run} --json")).run().json().ending();
        assert_eq!(["r2", "r3", "r4"].map(state_of), ["finished-unreviewed", "unknown", "queued"]);
        assert_eq!(world.say("goal status").json()["state"], "out-of-turns");

        world.say("recover r3 --kill").json();
        world.say("resume --all").json();
        assert_eq!(world.say("wait r4").json().each("runs", "state"), ["finished-unreviewed"]);
        assert_eq!(world.say("plan wait").json()["state"], "ready");
        world.say("plan finish").json();
        assert_eq!(world.within(&world.repo, "cat one two"), "1\n2\n");
        world.say("goal resume --max-turns 2").json();
        let goal = world.say("goal wait").json();
        assert_eq!((goal.str("/state"), &goal["turns"]), ("complete", &json!(2)));
    }
}

#[test]
#[ignore = "it writes this version's file"]
fn record_a_killed_daemon() {
    let (_turn, world) = (my_turn(), World::at(PLACE.as_ref()));
    let goal = world.implement(
        "--execution goal --location worktree --max-turns 1 --wait",
        "printf x >> count; finish",
    );
    goal.flag("--check", "grep -q xx count").json_exiting(3);
    world.say("schedule add --at 2999-01-01T00:00:00Z --wake Later").json();
    world.say("queue --commands 1").json();
    let gate = world.gate();
    let todo = format!(
        "- [ ] A1 One\n  {gate}; echo 1 > one; finish\n- [ ] A2 Two (after A1)\n  echo 2 > two; finish\n"
    );
    world.board(&todo, "--accept-on-check --check true").json();
    let arrival = gate.arrival();
    let (unheard, lost) = (world.task("A1"), world.exec("", "exec sleep 1000").json());
    world.exec("", "echo queued").json();
    world.lose_environments();
    process::kill(&lost["keeper"]["pid"]);
    process::kill(&lost["worker"]["pid"]);
    arrival.release();
    process::await_exit(&unheard["keeper"]["pid"]);
    store(&world, json!({}), "-killed");
}

fn store(world: &World, answers: Value, suffix: &str) {
    let paths =
        [&world.root, &world.repo].into_iter().flat_map(|it| [vec![it.clone()], tree(it)].concat());
    let is_kept = |it: &Path| {
        !it.extension().is_some_and(|it| it == "sample" || it == "sock")
            && !it.ends_with("daemon.log")
            && !it.to_string_lossy().contains("/reserve-")
    };
    // It is always opened as after a reboot.
    let boot = read("/proc/sys/kernel/random/boot_id");
    let of_another_boot = |path: &Path, text: String| {
        let text = text.replace(boot.trim(), EARLIER_BOOT);
        let is_journal = path.starts_with(world.root.join("journal"));
        if is_journal { text.lines().map(with_new_checksum).collect() } else { text }
    };
    let files = paths.filter(|it| is_kept(it)).map(|path| {
        let mut file =
            json!({"mode": format!("{:o}", path.metadata().unwrap().permissions().mode() & 0o777)});
        match fs::read(&path).map(String::from_utf8) {
            Ok(Ok(text)) => file["text"] = of_another_boot(&path, text).into(),
            Ok(Err(other)) => {
                file["hex"] =
                    String::from_iter(other.as_bytes().iter().map(|it| format!("{it:02x}"))).into()
            }
            Err(_) => assert!(path.is_dir(), "{path:?}"),
        }
        (path.strip_prefix(PLACE).unwrap().display().to_string(), file)
    });
    let stored = json!({ "answers": answers, "files": Value::from_iter(files)});
    let stored = format!("{stored:#}\n").replace(boot.trim(), EARLIER_BOOT);
    fs::write(format!("{HERE}/{}{suffix}.json", env!("CARGO_PKG_VERSION")), stored).unwrap();
}
