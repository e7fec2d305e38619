//! Drives the core with a pool of machines whose links come and go, and 25 tasks for each machine.
//!
//! `CWCTL_TEST_MACHINES` sets their number. The benchmark `fleet` runs this with 200.

#![allow(clippy::unwrap_used, clippy::print_stdout)]
// The core may not read the clock or the environment. Its test may.
#![allow(clippy::disallowed_types, clippy::disallowed_methods)]

use cwctl_core::{
    Command, Effect, Recalled, State, decide,
    environment::EnvironmentRef,
    lease::Scope,
    lifecycle::DaemonMode,
    queue::{Place, Slot},
    run::{Ending, MachineWait, NewRun, Observed, Outcome, Report, Run, RunCommand, Sponsor},
};
use cwctl_protocol::{
    RunId, build,
    status::{Claim, Kind, Mode, State as RunState, Status},
};
use jiff::Timestamp;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

const SLOTS: usize = 8;
const TASKS_FOR_A_MACHINE: usize = 25;

/// A run that the core has launched, and whose end it has not heard of.
struct Trip {
    run: RunId,
    machine: String,
    has_begun: bool,
}

#[derive(Default)]
struct Fleet {
    state: State,
    trips: Vec<Trip>,
    /// The machines whose link is lost.
    cut_off: BTreeSet<String>,
    /// Where each run has begun.
    begun: BTreeMap<RunId, String>,
    moved: usize,
    times: Vec<Duration>,
    journal_bytes: usize,
}

impl Fleet {
    fn send(&mut self, command: RunCommand) {
        let began = Instant::now();
        let decided = decide(
            &self.state,
            &Recalled::default(),
            &Command::Run(command),
            Timestamp::UNIX_EPOCH,
        );
        self.times.push(began.elapsed());
        let decision = decided.unwrap();
        self.state = decision.state;
        for entry in &decision.entries {
            self.journal_bytes += serde_json::to_string(&entry.change).unwrap().len();
        }
        for effect in decision.effects {
            if let Effect::Launch(run) = effect {
                let machine = run.status.machine.clone().unwrap();
                let there = self.trips.iter().filter(|trip| trip.machine == machine).count();
                assert!(there < SLOTS, "{machine} has more runs than slots");
                self.trips.push(Trip { run: run.id().clone(), machine, has_begun: false });
            }
        }
    }

    /// Lets the executor of one run find out its next thing.
    fn advance(&mut self, place: usize) {
        let Trip { run, machine, has_begun } = self.trips.swap_remove(place);
        let record = self.state.runs[&run.number()].clone();
        assert_eq!(record.status.machine.as_ref(), Some(&machine));
        assert!(!record.has_ended(), "run {run} is called over while it may run");
        let (report, has_begun) = match (self.cut_off.contains(&machine), has_begun) {
            (true, false) => {
                self.moved += 1;
                return self.send(RunCommand::Report(run, Report::Undelivered));
            }
            (true, true) => {
                (Report::Awaits(Some(MachineWait::Unreachable("no route".into()))), true)
            }
            (false, false) => {
                let earlier = self.begun.insert(run.clone(), machine.clone());
                assert_eq!(earlier, None, "run {run} has begun twice");
                (Report::Observed(Box::new(started())), true)
            }
            (false, true) if record.status.state == RunState::Unreachable => {
                (Report::Awaits(None), true)
            }
            (false, true) => {
                return self.send(RunCommand::Report(run, Report::Ended(Box::new(finished()))));
            }
        };
        self.trips.push(Trip { run: run.clone(), machine, has_begun });
        self.send(RunCommand::Report(run, report));
    }
}

fn task(number: usize, pool: &[Place]) -> RunCommand {
    let id = RunId::new(number as u64, "bcd");
    let run = Run {
        lease: Some(Scope::checkout(format!("/worktrees/{id}").as_ref())),
        status: build!(Status {
            id,
            state: RunState::Queued,
            kind: Kind::Agent,
            mode: Mode::Write
        }),
        slot: Some(Slot::Agent { provider: "mock".to_owned() }),
        environment: Some(EnvironmentRef::new("token".to_owned(), Arc::default())),
        pool: pool.to_vec(),
        ..Run::default()
    };
    let new = NewRun { run, waits_for_lease: false, wake_text: None, answer: None };
    RunCommand::Admit(Box::new(new), Sponsor::Caller)
}

fn started() -> Observed {
    Observed { started_at: Some(Timestamp::UNIX_EPOCH), ..Observed::default() }
}

fn finished() -> Outcome {
    Outcome {
        format_version: 1,
        ending: Ending::Finished,
        ended_at: Timestamp::UNIX_EPOCH,
        claim: Claim::Ready,
        blocked_report: None,
        exit: None,
        stray_processes: 0,
        observed: started(),
        violation: None,
        parent_change: None,
        integration: None,
        refusal: None,
    }
}

#[test]
fn every_task_runs_once_and_no_machine_is_overfilled() {
    let machines = std::env::var("CWCTL_TEST_MACHINES").map_or(20, |count| count.parse().unwrap());
    let place = |number| Place { machine: format!("machine-{number}"), slots: Some(SLOTS) };
    let (pool, tasks) = (Vec::from_iter((0..machines).map(place)), machines * TASKS_FOR_A_MACHINE);
    let (mut fleet, mut random) = (Fleet::default(), fastrand::Rng::with_seed(1));
    fleet.state.mode = DaemonMode::Serving;
    (1..=tasks).for_each(|number| fleet.send(task(number, &pool)));
    assert_eq!(fleet.trips.len(), machines * SLOTS);
    while !fleet.trips.is_empty() {
        // About a tenth of the links is lost at any time.
        let machine = &pool[random.usize(..machines)].machine;
        match random.u8(..100) {
            0 => drop(fleet.cut_off.insert(machine.clone())),
            1..10 => drop(fleet.cut_off.remove(machine)),
            _ => fleet.advance(random.usize(..fleet.trips.len())),
        }
    }
    for run in fleet.state.runs.values() {
        assert_eq!(run.status.state, RunState::FinishedUnreviewed, "run {}", run.id());
        assert_eq!(run.status.machine.as_ref(), fleet.begun.get(run.id()));
    }
    assert!(fleet.begun.len() == tasks && fleet.moved > 0);

    fleet.times.sort();
    let milliseconds =
        |share: f64| fleet.times[(fleet.times.len() as f64 * share) as usize].as_secs_f64() * 1e3;
    let figures = serde_json::json!({
        "median": milliseconds(0.5),
        "slow": milliseconds(0.99),
        "seconds": fleet.times.iter().sum::<Duration>().as_secs_f64(),
        "journalMegabytes": fleet.journal_bytes as f64 / 1e6,
    });
    println!("{figures}");
}
