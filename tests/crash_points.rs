//! A crash at each durable write in the life of a run, one at a time. Only debug builds have the hook.

use crate::support::*;
use std::os::unix::process::ExitStatusExt;

const WORK: &str = "echo ran >> ../ran; finish";

/// The daemon writes without being called, so it may die under any command.
pub fn answer(world: &World, line: &str) -> Outcome {
    std::iter::repeat_with(|| world.say(line).run()).find(|it| it.code != Some(4)).unwrap().exits(0)
}

/// Runs `scenario` with a daemon that dies at one crash point after another, until one gets through.
pub fn at_each_point(prepare: impl Fn(&World), scenario: impl Fn(&World)) -> usize {
    let dies_at = |point: &usize| {
        let world = World::new();
        prepare(&world);
        world.cwctl(["daemon", "stop"]).text();
        let mut daemon = world.cwctld().env("CWCTL_TEST_CRASH_AT", point.to_string()).spawn();
        daemon.await_note_or_end("listening");
        eprintln!("crash point {point}");
        scenario(&world);
        let events = answer(&world, "events --json").json().each("events", "seq");
        assert_eq!(events, Vec::from_iter(1..=events.len() as u64));
        assert_eq!(tree(&world.root.join("staging")).len(), 0);
        // Whether it has died by now must not hang on the writes of its own stop.
        let died = daemon.child.try_wait().unwrap();
        died.is_some_and(|status| status.signal() == Some(9))
    };
    sweep(dies_at)
}

/// A daemon whose keepers die at one crash point.
pub struct DyingKeepers<'a> {
    world: &'a World,
    _daemon: Running,
}

impl<'a> DyingKeepers<'a> {
    pub fn at(point: usize, world: &'a World) -> Self {
        eprintln!("crash point {point}");
        world.cwctl(["daemon", "stop"]).text();
        let mut daemon = (world.cwctld())
            .env("CWCTL_TEST_KEEPER_CWCTL_TEST_CRASH_AT", point.to_string())
            .env("CWCTL_TEST_KEEPER_CWCTL_TEST_CRASH_MARK", world.path("keeper-died"))
            .spawn();
        daemon.await_note("listening");
        Self { world, _daemon: daemon }
    }

    /// Whether any died. The daemon's stop waits for those that are still syncing an outcome.
    pub fn end(self) -> bool {
        self.world.cwctl(["daemon", "stop"]).text();
        self.world.path("keeper-died").exists()
    }
}

#[test]
fn a_run_happens_exactly_once_wherever_the_daemon_dies() {
    let crashes = at_each_point(
        |world| assert_ne!(world.checkpoint(), ""),
        |world| {
            let run = world.start(WORK).args(["--run-dir", "../attempt", "--wait"]).json();
            assert_eq!(
                (&*run.ending(), &*read(world.path("ran"))),
                ("finished-unreviewed", "ran\n")
            );
            assert_eq!(world.cwctl(["list"]).json()["runs"], json!([run]));
            assert_eq!(
                (read_json(world.path("attempt/status.json")), world.leases()),
                (run.clone(), json!([]))
            );
            assert_eq!(read_json(world.path("attempt/request.json"))["id"], run["id"]);
            let mut states = world.cwctl(["events"]).json().each("events", "state");
            states.retain(|state| !state.is_null());
            assert_eq!(states, ["queued", "running", "finished-unreviewed"]);
        },
    );
    assert!(crashes >= 20, "only {crashes} crash points");
}

#[test]
fn a_checkpoint_is_whole_or_absent_wherever_the_daemon_dies() {
    let crashes = at_each_point(
        |world| drop(world.write("repo/plan.md", "Plan.")),
        |world| {
            let pin = || {
                world.pin(&Session::planned(&world.repo), "plan").args([
                    "--plan",
                    "plan.md",
                    "--dest",
                    "../pinned",
                ])
            };
            if pin().run().code != Some(0) && !world.path("pinned").exists() {
                pin().text();
            }
            let id = read_json(world.path("pinned/checkpoint.json")).id().to_owned();
            assert_eq!(
                world.cwctl(["checkpoint", "--show", &id]).json()["planSha256"],
                sha256(world.path("pinned/plan.md"))
            );
            assert_lacks(format!("{:?}", tree(&world.path(""))), "staging-");
        },
    );
    assert!(crashes >= 10, "only {crashes} crash points");
}

#[test]
fn a_prune_can_be_finished_wherever_the_daemon_dies() {
    let crashes = at_each_point(
        |world| drop(world.run("exit 1")),
        |world| {
            world.cwctl(["prune", "--older-than", "0s"]).run();
            assert!(
                world
                    .cwctl(["list"])
                    .json()
                    .each("runs", "state")
                    .iter()
                    .all(|state| state == "failed")
            );
            world.cwctl(["prune", "--older-than", "0s"]).text();
            world.assert_nothing_started();
        },
    );
    assert!(crashes >= 10, "only {crashes} crash points");
}

#[test]
fn a_keeper_that_dies_at_any_point_is_never_misreported() {
    let mut endings = Vec::new();
    for point in 1.. {
        let world = World::new();
        let keepers = DyingKeepers::at(point, &world);
        let run = world.ended(&world.start(WORK).args(["--json"]).run().json());
        let has_run = world.path("ran").exists();
        match &*run.ending() {
            "failed spawn" => assert!(!has_run, "at {point}"),
            "finished-unreviewed" => {
                assert_eq!(world.cwctl(["report", run.id()]).text(), "Result: ready for review\n")
            }
            "unknown" => {
                assert_eq!(world.leases()[0]["stale"], true, "at {point}");
                assert_eq!(
                    world.cwctl(["recover", run.id(), "--kill"]).json()["status"].ending(),
                    "failed lost"
                );
            }
            other => panic!("{other} at {point}"),
        }
        assert_eq!(world.leases(), json!([]), "at {point}");
        endings.push(run.ending());
        if !keepers.end() {
            break;
        }
    }
    assert!(endings.len() >= 15, "only {} crash points", endings.len());
    endings.dedup();
    assert_eq!(endings, ["failed spawn", "unknown", "finished-unreviewed"]);
}
