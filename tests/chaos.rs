//! Clients start, stop and await runs while the daemon is killed again and again.
//!
//! `CHAOS_KILLS` and `CHAOS_SEED` change how often, and the choices made.

use crate::support::*;
use fastrand::Rng;
use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

const CLIENTS: u64 = 3;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct Submitted {
    name: String,
    run: Value,
    ending: &'static str,
}

/// Asks again for as long as the daemon dies under the call.
fn insist(command: impl Fn() -> Cmd) -> Value {
    loop {
        let reply = command().args(["--json"]).run().json();
        if reply["error"]["kind"] != "no-daemon" {
            return reply;
        }
    }
}

/// One run from start to end. None if another writer had the lease.
fn submit(world: &World, name: String, rng: &mut Rng) -> Option<Submitted> {
    let (finale, ending) = match rng.u8(..6) {
        0 => ("reply '' error; settle", "failed provider-error"),
        1 => ("model=other reply Hm toolUse; hang", "failed model-mismatch"),
        2 => ("hang", "stopped"),
        3 => ("setsid sleep 1000 & finish", "finished-unreviewed"),
        _ => ("finish", "finished-unreviewed"),
    };
    let writes = rng.bool();
    // A writer names itself in the checkout. Finding the one before it still alive is an overlap.
    let write = "kill -0 $(cat writer) && echo overlap >> ../overlaps; echo $$ > writer";
    let script = format!("{}; echo {name} >> ../ran; {finale}", if writes { write } else { ":" });
    let mode = if writes { "write" } else { "read-only" };
    let start =
        || insist(|| world.start(&script).args(["--mode", mode, "--idempotency-key", &name]));
    let run = start();
    if run["error"]["kind"] == "lease-held" {
        return None;
    }
    assert_eq!(start().id(), run.id());
    if ending == "stopped" {
        insist(|| world.cwctl(["stop", run.id()]));
    }
    let run = insist(|| world.cwctl(["wait", run.id()]))["runs"][0].take();
    Some(Submitted { name, run, ending })
}

/// Kills each daemon after a few of its events and a moment more, so as to land anywhere in a run.
fn kill_daemons(world: &World, kills: u64, rng: &mut Rng) {
    for _ in 0..kills {
        let mut socket = world.socket();
        let pid = socket.call("daemon.status", json!({}))["pid"].take();
        socket.call("events.subscribe", json!({}));
        (0..rng.u8(1..6)).for_each(|_| drop(socket.event()));
        let moment = Instant::now() + Duration::from_micros(rng.u64(..8000));
        while Instant::now() < moment {
            thread::yield_now();
        }
        process::kill(pid);
    }
}

/// Ends the clients' loops however the killer's thread ends.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn no_run_is_lost_run_twice_or_misreported() {
    let (kills, seed) = (setting("CHAOS_KILLS", 40), setting("CHAOS_SEED", 1));
    let world = World::new();
    world.checkpoint();
    let follow = format!("exec cwctl events --follow --json > {}", world.path("heard").display());
    let subscriber = world.shell(&follow).spawn();
    let is_over = AtomicBool::new(false);
    let submitted: Vec<Submitted> = thread::scope(|scope| {
        let client = |number| {
            let (world, is_over) = (&world, &is_over);
            scope.spawn(move || {
                let mut rng = Rng::with_seed(seed * 100 + number);
                let names = (0..)
                    .map(|turn| format!("{number}-{turn}"))
                    .take_while(|_| !is_over.load(Ordering::Relaxed));
                names.filter_map(|name| submit(world, name, &mut rng)).collect::<Vec<_>>()
            })
        };
        let clients: Vec<_> = (1..=CLIENTS).map(client).collect();
        let finish = Finish(&is_over);
        kill_daemons(&world, kills, &mut Rng::with_seed(seed));
        drop(finish);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });

    let (ran, mut socket) = (read(world.path("ran")), world.socket());
    for Submitted { name, run, ending } in &submitted {
        assert_eq!(&run.ending(), ending, "{run:#}");
        // A stop may come before the worker's first line.
        let times = ran.lines().filter(|line| line == name).count();
        assert!(times == 1 || (times == 0 && *ending == "stopped"), "{name} ran {times} times");
        assert_eq!(&socket.call("run.status", json!({"run": run.id()})), run);
        assert_eq!(&read_json(run.path("/runDir").join("status.json")), run);
    }
    assert_eq!(std::fs::read_dir(world.root.join("runs")).unwrap().count(), submitted.len());
    assert!(!world.path("overlaps").exists());
    assert_eq!(world.leases(), json!([]));

    let last = socket.call("daemon.status", json!({}))["seq"].as_u64().unwrap();
    let mut tail = world.shell("exec tail -n +1 -f ../heard").spawn();
    let mut states: HashMap<String, Vec<Value>> = HashMap::new();
    for seq in 1..=last {
        let event: Value = serde_json::from_str(&tail.line()).unwrap();
        assert_eq!(event["seq"], seq);
        if event["state"].is_string() {
            states.entry(event.str("/run").to_owned()).or_default().push(event["state"].clone());
        }
    }
    drop(subscriber);
    for Submitted { run, .. } in &submitted {
        let running = run["startedAt"].is_string().then(|| json!("running"));
        let expected: Vec<_> = [Some(json!("queued")), running, Some(run["state"].clone())]
            .into_iter()
            .flatten()
            .collect();
        assert_eq!(states[run.id()], expected, "{}", run.id());
    }
    println!(
        "{kills} kills, {} runs, {last} events, {} journal segments",
        submitted.len(),
        world.journal_segments().len()
    );
}
