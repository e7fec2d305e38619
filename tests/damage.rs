//! A full disk, zeroed records and deleted folders.

use crate::support::*;
use std::{fs, path::Path, process::Command};

fn zero(path: impl AsRef<Path>) {
    fs::write(&path, vec![0; read(&path).len()]).unwrap();
}

#[test]
fn a_run_folder_deleted_by_hand_loses_neither_the_state_nor_the_lease() {
    let world = World::new();
    let (ended, going) = (world.run("finish"), world.start("hang").json());
    fs::remove_dir_all(world.root.join("runs")).unwrap();
    world.kill_daemon();
    assert_eq!((world.status(&ended), &world.leases()[0]["run"]), (ended.clone(), &going["id"]));
    assert_has(world.cwctl(["report", ended.id()]).refused(2, "not-found"), "is gone");
    assert_eq!(world.cwctl(["stop", going.str("/runDir")]).json().ending(), "stopped");
}

#[test]
fn a_zeroed_outcome_makes_that_one_run_unknown_and_its_lease_stays() {
    let world = World::new();
    let gates = [world.gate(), world.gate()];
    let (damaged, sound) = (
        world.start(&format!("{}; finish", gates[0])).json(),
        world.start_reader(&format!("{}; finish", gates[1])),
    );
    world.kill_daemon();
    gates.iter().for_each(Gate::open);
    process::await_exit(&damaged["keeper"]["pid"]);
    zero(world.state_file(&damaged, "outcome.json"));

    let damaged = world.status(&damaged);
    assert_eq!(
        (&*damaged.ending(), &*world.ended(&sound).ending()),
        ("unknown", "finished-unreviewed")
    );
    assert_has(&damaged["warnings"], "outcome.json is damaged");
    assert_eq!(world.leases()[0]["stale"], true);
}

#[test]
fn runs_whose_journal_lines_are_zeroed_or_deleted_are_rebuilt_with_their_leases() {
    for is_deleted in [false, true] {
        let world = World::new();
        let runs = [
            world.run("exit 1"),
            world.start("hang").json(),
            world.ended(&world.start_reader("finish")),
        ];
        world.kill_daemon();
        let segment = &world.journal_segments()[0];
        let blank = |line: &str| {
            if line.contains(runs[2].id()) { line.to_owned() } else { "\0".repeat(line.len()) }
        };
        fs::write(segment, read(segment).split_inclusive('\n').map(blank).collect::<String>())
            .unwrap();
        if is_deleted {
            fs::remove_file(segment).unwrap();
        }

        let rebuilt = runs.each_ref().map(|run| world.status(run));
        assert_eq!(
            rebuilt.each_ref().map(Json::ending),
            ["failed exit-status", "running", "finished-unreviewed"]
        );
        assert_eq!(rebuilt[1].each("warnings", "kind"), ["record-damaged"]);
        assert_has(world.start("finish").refused(3, "lease-held"), runs[1].id());
        assert!(world.start_reader("finish").id().starts_with("r4-"));
    }
}

#[test]
fn a_damaged_line_that_nothing_makes_up_for_is_a_problem_until_the_user_dismisses_it() {
    for is_cut in [false, true] {
        let world = World::new();
        world.say("queue --agents 3").json();
        let schedule = world.say("schedule add --at 2999-01-01T00:00:00Z --wake Later").json();
        world.kill_daemon();
        let segment = &world.journal_segments()[0];
        let mut bytes = fs::read(segment).unwrap();
        let start = bytes[..bytes.len() - 1].iter().rposition(|&byte| byte == b'\n').unwrap() + 1;
        if is_cut {
            bytes.truncate(start.midpoint(bytes.len()));
        } else {
            bytes[start..].fill(0);
        }
        fs::write(segment, bytes).unwrap();

        let problem = || {
            let checks =
                world.say("doctor --json").run().json()["checks"].as_array().unwrap().clone();
            checks.into_iter().find(|check| check["name"] == "journal")
        };
        let found = problem().unwrap();
        assert_eq!(found["health"], "problem");
        assert_has(&found["message"], &format!("event 2 (schedule.added of {})", schedule.id()));
        world.kill_daemon();
        assert_eq!(problem().as_ref(), Some(&found));
        let (_, note) = found.str("/fix").rsplit_once("delete ").unwrap();
        fs::remove_file(note.trim_end_matches('.')).unwrap();
        assert_eq!(problem(), None);
        assert_eq!(world.say("queue").json()["limits"]["agents"], 3);
    }
}

#[test]
fn a_task_whose_rejection_was_lost_says_so_where_it_is_reviewed() {
    let world = World::new();
    world.board("- [ ] A1\n  touch one; finish\n", "--wait").json_exiting(3);
    world.on("reject", &world.task("A1")).json();
    world.kill_daemon();
    let segment = &world.journal_segments()[0];
    let text = read(segment);
    fs::write(segment, &text[..text.trim_end().rfind('\n').unwrap() + 50]).unwrap();
    assert_has(
        &world.rested()["attention"][0]["message"],
        "has lost this run's event `run.rejected`",
    );
}

#[test]
fn files_that_a_power_cut_may_leave_empty_cost_nothing_once_the_ending_is_committed() {
    let world = World::new();
    let run = world.run("finish");
    process::await_exit(&run["keeper"]["pid"]);
    world.kill_daemon();
    let status = run.path("/runDir").join("status.json");
    for file in [&status, &world.state_file(&run, "outcome.json")] {
        fs::write(file, "").unwrap();
    }
    assert_eq!((world.status(&run), read_json(&status)), (run.clone(), run));
    assert_eq!(world.leases(), json!([]));
}

#[test]
fn a_zeroed_archive_shows_that_one_run_as_damaged() {
    let world = World::new();
    let runs = world.fill_journal();
    world.kill_daemon();
    for (run, files) in runs.iter().zip(["record", "record outcome", "record outcome request"]) {
        files.split(' ').for_each(|file| zero(world.state_file(run, &format!("{file}.json"))));
    }
    let listed = world.cwctl(["list", "--before", runs[4].id()]).json();
    assert_eq!(listed["runs"][0], runs[3]);
    assert_eq!(listed.each("runs", "id")[1..], ["r3-damaged", runs[1].id(), runs[0].id()]);
    assert_eq!(listed.each("runs", "state")[1..], ["unknown", "unknown", "finished-unreviewed"]);
    assert!(
        listed.each("runs", "warnings")[1..].iter().all(|it| it[0]["kind"] == "record-damaged")
    );
}

struct SmallDisk(std::path::PathBuf);

impl SmallDisk {
    fn mount(path: std::path::PathBuf) -> Self {
        fs::create_dir(&path).unwrap();
        let mounted = Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=2m", "tmpfs"])
            .arg(&path)
            .output();
        assert!(mounted.unwrap().status.success(), "only root can mount a small disk");
        Self(path)
    }

    fn fill(&self) {
        assert_eq!(
            fs::write(self.0.join("filler"), vec![1; 4 << 20]).unwrap_err().kind(),
            std::io::ErrorKind::StorageFull
        );
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[test]
fn on_a_full_disk_nothing_is_lost_and_the_truth_is_recorded_once_there_is_room() {
    let mut world = World::new();
    let disk = SmallDisk::mount(world.path("disk"));
    world.root = disk.0.join("root");
    let (gate, earlier) = (world.gate(), world.run("exit 1"));
    let run =
        world.start(&format!("{gate}; finish")).flag("--run-dir", world.path("elsewhere")).json();
    disk.fill();

    assert_has(
        world.start("finish").flag("--mode", "read-only").refused(3, "io"),
        "Free some disk space",
    );
    world.pin(&Session::planned(&world.repo), "plan").refused(3, "io");
    gate.open();
    process::await_exit(&run["worker"]["pid"]);
    world.kill_daemon();
    let listed = world.cwctl(["list"]).json();
    assert_eq!(
        (listed.each("runs", "state"), &listed["runs"][1]),
        (vec!["running".into(), "failed".into()], &earlier)
    );
    assert_eq!(world.leases()[0]["run"], run["id"]);

    // Pruning is a way out that itself needs no room.
    assert_eq!(world.cwctl(["prune", "--older-than", "0s"]).json()["runCount"], 1);
    fs::remove_file(disk.0.join("filler")).unwrap();
    assert_eq!((&*world.ended(&run).ending(), world.leases()), ("finished-unreviewed", json!([])));
    world.cwctl(["daemon", "stop"]).text();
}

#[test]
fn on_a_full_disk_a_run_can_be_stopped_and_a_worktree_discarded() {
    let mut world = World::new();
    let disk = SmallDisk::mount(world.path("disk"));
    world.root = disk.0.join("root");
    let ended = world.work("echo 1 > one; finish");
    let going = world.start("hang").json();
    disk.fill();
    assert_eq!(world.on("stop", &going).json().ending(), "stopped");

    fs::remove_file(disk.0.join("filler")).unwrap();
    world.say("daemon restart").json();
    disk.fill();
    let removed = world.say(&format!("worktree remove {} --discard", ended.id())).json();
    assert_eq!(removed["worktree"]["removed"], true);
    world.cwctl(["daemon", "stop"]).text();
}
