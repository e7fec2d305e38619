//! A keeper or a daemon dies at each durable write in the life of a worktree. No work is lost,
//! and nothing is left that is not on record. Only debug builds have the hook.

use crate::{
    crash_points::{DyingKeepers, at_each_point},
    support::*,
};

const WORK: &str =
    "echo paid > committed; git add committed; git commit -qm Work; echo paid > new; finish";

/// Does `act` with keepers that die at their first crash point, then their second, and so on,
/// until none dies. `finish` has sound keepers again.
fn with_dying_keepers<T>(
    prepare: impl Fn(&World) -> T,
    act: impl Fn(&World, &T) -> bool,
    finish: impl Fn(&World, &T),
) -> usize {
    let dies_at = |point: &usize| {
        let world = World::new();
        let prepared = prepare(&world);
        let keepers = DyingKeepers::at(*point, &world);
        let got_through = act(&world, &prepared);
        let died = keepers.end();
        assert!(died || got_through, "it failed with sound keepers");
        for lost in world.cwctl(["list", "--active"]).json()["runs"].as_array().unwrap() {
            world.on("recover", lost).args(["--kill"]).text();
        }
        finish(&world, &prepared);
        world.assert_no_worktree();
        died
    };
    sweep(dies_at)
}

#[track_caller]
fn assert_landed_once(world: &World) {
    let look = "git status --porcelain; cat committed new; git rev-list --count main";
    assert_eq!(world.within(&world.repo, look), "paid\npaid\n2\n");
}

#[test]
fn a_retry_takes_over_wherever_a_keeper_dies() {
    let crashes = with_dying_keepers(
        |world| assert_ne!(world.checkpoint(), ""),
        |world, ()| {
            world.isolated("finish").args(["--setup", "touch generated", "--wait"]).run().code
                == Some(0)
        },
        |world, ()| {
            let first = &world.cwctl(["list"]).json()["runs"][0];
            let run = world
                .on("retry", first)
                .args(["--prompt", &format!("[[ -e generated ]] && {WORK}"), "--wait"])
                .json();
            world.land(&run);
            assert_landed_once(world);
            world.on("worktree remove", &run).text();
        },
    );
    assert!(crashes >= 40, "only {crashes} crash points");
}

#[test]
fn an_integration_can_be_repeated_wherever_its_keeper_dies() {
    let crashes = with_dying_keepers(
        |world| world.on("accept", &world.isolated(WORK).args(["--wait"]).json()).json(),
        |world, run| world.on("integrate", run).run().code == Some(0),
        |world, run| {
            world.on("integrate", run).text();
            assert_landed_once(world);
            world.on("worktree remove", run).text();
        },
    );
    assert!(crashes >= 10, "only {crashes} crash points");
}

#[test]
fn an_archive_loses_nothing_wherever_its_keeper_dies() {
    for verb in ["worktree remove --archive", "worktree restore"] {
        let prepare = |world: &World| {
            let run = world.isolated(WORK).args(["--wait"]).json();
            verb.ends_with("restore").then(|| world.on("worktree remove --archive", &run).text());
            run
        };
        let crashes = with_dying_keepers(
            prepare,
            |world, run| world.on(verb, run).run().code == Some(0),
            |world, run| {
                world.on("worktree restore", run).text();
                world.land(run);
                assert_landed_once(world);
                world.on("worktree remove", run).text();
            },
        );
        assert!(crashes >= 15, "only {crashes} crash points");
    }
}

#[test]
fn a_reservation_is_on_record_or_gone_wherever_the_daemon_dies() {
    let crashes = at_each_point(
        |world| assert_ne!(world.checkpoint(), ""),
        |world| {
            world.write("repo/draft", "carried");
            let run = world.isolated("finish").args(["--carry", "--wait"]).json();
            world.assert_no_worktree();
            for folder in ["worktree-state", "snapshots"] {
                assert_eq!(world.within(&world.root, &format!("ls {folder}")).trim(), run.id());
            }
            let mut kinds = world.cwctl(["events"]).json().each("events", "type");
            kinds.retain(|kind| kind.str("").starts_with("worktree."));
            assert_eq!(kinds, ["worktree.created", "worktree.removed"]);
        },
    );
    assert!(crashes >= 30, "only {crashes} crash points");
}

#[test]
fn an_integration_is_finished_and_recorded_though_the_daemon_dies_in_it() {
    let world = World::new();
    let (run, gate) = (world.isolated(WORK).args(["--wait"]).json(), world.gate());
    world.on("accept", &run).text();
    let integrate =
        world.on("integrate", &run).env("PATH", world.git_that_first(" checkout-index ", &gate));
    let integrate = integrate.args(["--json"]).spawn();
    let arrival = gate.arrival();
    world.kill_daemon();
    assert_eq!(world.leases().path("/0/path"), world.repo);
    assert_has(world.on("reject", &run).refused(3, "wrong-state"), "integrate");
    arrival.release();
    assert_eq!(
        integrate.finish().exits(0).json().str("/integration/commit"),
        world.revision("main")
    );
    assert_landed_once(&world);
}
