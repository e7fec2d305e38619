//! Drives the core and the store from a seed, on a disk that loses what was not synced.
//!
//! Users, keepers and the moves of jobs all send commands, which arrive late and in any order. The
//! daemon dies at any write, with or without a power cut. `world.rs` has what must hold throughout.
//! `CWCTL_TEST_CRASHES` sets the number of crashes, and `CWCTL_TEST_SEED` repeats one seed.

#![allow(clippy::unwrap_used, clippy::print_stdout)]

mod damage;
mod disk;
mod facts;
mod keepers;
mod moves;
mod released;
mod runs;
mod users;
mod world;

use cwctl_protocol::event::EventKind;
use disk::Syncs;
use std::{collections::HashSet, env, panic, thread};
use world::World;

const CRASHES_FOR_A_SEED: u64 = 20;

/// Returns every kind of event that was committed.
fn simulate(seed: u64, syncs: Syncs) -> Vec<EventKind> {
    let mut world = World::new(seed, syncs);
    for _ in 0..CRASHES_FOR_A_SEED {
        world.live_and_crash();
    }
    world.come_to_rest();
    world.events
}

fn number_in(variable: &str) -> Option<u64> {
    Some(env::var(variable).ok()?.parse().unwrap())
}

#[test]
fn no_crash_loses_or_repeats_anything_and_all_work_comes_to_rest() {
    if let Some(seed) = number_in("CWCTL_TEST_SEED") {
        simulate(seed, Syncs::ALL);
        return;
    }
    let seeds = number_in("CWCTL_TEST_CRASHES").unwrap_or(10_000) / CRASHES_FOR_A_SEED;
    let threads = thread::available_parallelism().unwrap().get();
    let simulate_share = |first: u64| {
        let mut kinds = HashSet::new();
        for seed in (first..seeds).step_by(threads) {
            let events = panic::catch_unwind(|| simulate(seed, Syncs::ALL));
            kinds.extend(
                events.unwrap_or_else(|_| panic!("repeat this with CWCTL_TEST_SEED={seed}")),
            );
        }
        kinds
    };
    let kinds: HashSet<_> = thread::scope(|scope| {
        let shares = (0..threads as u64).map(|first| scope.spawn(move || simulate_share(first)));
        Vec::from_iter(shares).into_iter().flat_map(|share| share.join().unwrap()).collect()
    });

    // Progress and stand-ins are never committed. Rooms announce the rest as they do `share.feedback`.
    let is_exempt = |kind: &EventKind| {
        ["run.progress", "journal.damaged", "share.revoked", "share.failed"]
            .contains(&kind.as_str())
    };
    let unreached =
        EventKind::KNOWN.iter().filter(|kind| !kinds.contains(kind) && !is_exempt(kind));
    assert_eq!(
        Vec::from_iter(unreached),
        Vec::<&EventKind>::new(),
        "no command led to these events"
    );
}

#[test]
fn the_simulation_fails_without_either_kind_of_sync() {
    for syncs in [Syncs { files: false, folders: true }, Syncs { files: true, folders: false }] {
        let failure = (0..20).find_map(|seed| panic::catch_unwind(|| simulate(seed, syncs)).err());
        let failure = failure.expect("no seed failed");
        let message = failure
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(failure.downcast_ref().copied())
            .unwrap();
        assert!(message.contains("a crash lost"), "{message}");
    }
}
