//! The daemon with all that surrounds it, and the order in which things happen.

use crate::{
    disk::{SimulatedDisk, Syncs},
    facts::{self, Facts},
    keepers::{self, Keeper},
    moves, runs, users,
};
use cwctl_core::{
    Change, Command, Decision, Effect, Key, Record, Records, Reply, State, decide,
    environment::{EnvironmentRef, in_use},
    job::{JobCommand, MoveResult},
    lifecycle::{DaemonMode, Inheritance, LifecycleCommand},
    queue::QueueCommand,
    run::{self, Run, RunCommand},
};
use cwctl_protocol::{RunId, event::EventKind, status::State as RunState};
use cwctl_store::{Archive, Damage, Ledger, Rejection, read_events};
use cwctl_system::root::Root;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use std::{collections::BTreeMap, sync::Arc};

/// Something that has been set going in the daemon, and is lost if the daemon dies.
pub enum Step {
    /// Sent once, and its caller takes no for an answer.
    Call(Command),
    /// Sent until it is committed.
    Insist(Command),
    /// The command that makes the move of this job.
    ForMove(String, Command),
    AwaitChore {
        job: String,
        chore: RunId,
    },
    Effect(Effect),
    Follow(RunId),
    /// Write these to the archive.
    Store(Records),
    Rotate(Records),
}

pub struct World {
    pub rng: Rng,
    pub now: Timestamp,
    pub disk: SimulatedDisk,
    pub root: Root,
    pub archive: Archive,
    ledger: Ledger,
    pub steps: Vec<Step>,
    /// By the number of the run. They outlive daemons.
    pub keepers: BTreeMap<u64, Keeper>,
    /// The kind of each committed event.
    pub events: Vec<EventKind>,
    /// Nothing fails by chance any more.
    pub is_calm: bool,
    /// How many turns each job was last allowed by a resume that was acknowledged.
    allowed_turns: BTreeMap<String, u32>,
    archived: Facts,
    /// A decision whose commit failed, and could not be taken back. A crash may keep it or lose it.
    doubtful: Option<Decision>,
    is_traced: bool,
}

impl World {
    pub fn new(seed: u64, syncs: Syncs) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self::on(SimulatedDisk::new(rng.fork(), syncs), rng)
    }

    pub fn on(disk: SimulatedDisk, rng: Rng) -> Self {
        let root = Root::at("/root".into());
        for folder in
            [root.journal(), root.states(), root.groups(), root.jobs(), root.path().join("keys")]
        {
            disk.contents().create_durable_folder(&folder);
        }
        let rebuild = Arc::new(|number, cause| run::rebuild(number, None, None, cause));
        let archive = Archive::new(Arc::new(disk.clone()), root.clone(), rebuild);
        let (ledger, damage) =
            Ledger::open(Arc::new(disk.clone()), &root, archive.clone()).unwrap();
        assert!(damage.is_none());
        let mut world = Self {
            rng,
            now: Timestamp::UNIX_EPOCH,
            disk,
            root,
            archive,
            ledger,
            steps: Vec::new(),
            keepers: BTreeMap::new(),
            events: Vec::new(),
            is_calm: false,
            allowed_turns: BTreeMap::new(),
            archived: Facts::new(),
            doubtful: None,
            is_traced: std::env::var_os("CWCTL_TEST_SEED").is_some(),
        };
        world.events = world.events_on_disk();
        world.take_over(Inheritance::default());
        world
    }

    pub fn state(&self) -> &State {
        self.ledger.state()
    }

    pub fn facts(&self) -> Facts {
        facts::of_state(self.state(), &self.archived)
    }

    /// True once in so many times, and never when the world is calm.
    pub fn by_chance(&mut self, times: u32) -> bool {
        !self.is_calm && self.rng.u32(..times) == 0
    }

    pub fn live_and_crash(&mut self) {
        let mut disk = self.disk.contents();
        disk.changes_until_death = Some(self.rng.u32(1..90));
        disk.failure_odds = (self.rng.u8(..4) == 0).then_some(30);
        drop(disk);
        if self.by_chance(2) {
            self.steps.push(Step::Store(self.state().archivable()));
        }
        let has_closed =
            |world: &Self| world.state().mode == DaemonMode::Closing && world.steps.is_empty();
        while !self.disk.contents().is_dead() && !has_closed(self) {
            if self.steps.is_empty() || self.by_chance(5) {
                users::act(self);
            } else {
                self.take_step();
            }
        }
        let loses_power = self.by_chance(3);
        self.crash(loses_power);
    }

    pub fn crash(&mut self, mut loses_power: bool) {
        let mut inheritance = Inheritance::default();
        // The new daemon may die too, before it has opened the journal.
        let damage = loop {
            if loses_power {
                self.disk.contents().lose_power();
            }
            let fuse = self.by_chance(8).then(|| self.rng.u32(1..6));
            let mut disk = self.disk.contents();
            disk.changes_until_death = fuse;
            disk.failure_odds = None;
            drop(disk);
            match self.open_ledger().ok().filter(|_| !self.disk.contents().is_dead()) {
                Some((ledger, damage)) => {
                    if !loses_power && !self.by_chance(10) {
                        let kept = in_use(self.state()).filter_map(|(kept, _)| {
                            Some((kept.token().to_owned(), kept.content()?.clone()))
                        });
                        inheritance.environments = kept.collect();
                    }
                    self.require_nothing_lost(ledger.state(), loses_power);
                    self.ledger = ledger;
                    break damage;
                }
                None => loses_power |= self.by_chance(3),
            }
        };
        if self.is_traced {
            println!("CRASH; power lost: {loses_power}; {damage:?}");
        }
        if loses_power {
            self.keepers.values_mut().for_each(Keeper::lose_power);
        }
        self.disk.contents().changes_until_death = None;
        self.take_over(inheritance);
    }

    pub fn open_ledger(&self) -> cwctl_protocol::Result<(Ledger, Option<Damage>)> {
        Ledger::open(Arc::new(self.disk.clone()), &self.root, self.archive.clone())
    }

    /// A commit that was under way must be there whole, or not at all.
    fn require_nothing_lost(&mut self, reopened: &State, has_lost_power: bool) {
        let difference = |expected: Facts| {
            facts::difference(&expected, &facts::found(reopened, &self.archive, &expected))
        };
        let doubtful = self.doubtful.take();
        let is_kept = |decision: &&Decision| {
            let last = self.events_on_disk_from(self.state().seq, reopened.seq).pop();
            reopened.seq == decision.state.seq && last != Some(EventKind::JournalDamaged)
        };
        let kept = doubtful.as_ref().filter(is_kept);
        let expected = kept.map_or(self.state(), |decision| &decision.state);
        if let Some(difference) = difference(facts::of_state(expected, &self.archived)) {
            panic!("a crash lost or changed {difference}");
        }
        assert!(reopened.seq >= expected.seq, "a crash lost the events after {}", reopened.seq);
        // Only a line that a power cut has torn may look like one that was committed and then damaged.
        assert!(
            reopened.seq == expected.seq || (has_lost_power && doubtful.is_some()),
            "a crash lost or made up events"
        );
        if let Some(decision) = kept {
            self.note_events(decision);
        }
        self.events.resize(reopened.seq as usize, EventKind::JournalDamaged);
    }

    fn take_over(&mut self, inheritance: Inheritance) {
        self.steps.clear();
        self.execute(&Command::Lifecycle(LifecycleCommand::Start(Box::new(inheritance)))).unwrap();
        self.steps.push(Step::Insist(Command::Lifecycle(LifecycleCommand::CatchUp)));
    }

    pub fn execute(&mut self, command: &Command) -> Result<Reply, Rejection> {
        self.now += SignedDuration::from_secs(1);
        let command = &runs::numbered(command, self.state().last_run + 1);
        let failures = self.disk.contents().failures;
        let executed = self.ledger.execute(command, self.now);
        if self.is_traced {
            let events = executed.as_ref().map(|decision| {
                Vec::from_iter(decision.entries.iter().map(|entry| {
                    (entry.event.seq, entry.event.kind.as_str(), &entry.event.subject)
                }))
            });
            println!("{:.100} => {events:?}", format!("{command:?}"));
        }
        match executed {
            Ok(decision) => {
                if !decision.entries.is_empty() {
                    self.doubtful = None;
                }
                self.note_events(&decision);
                self.require_sound(&decision);
                for effect in decision.effects {
                    keepers::hear_order(self, &effect);
                    if !matches!(
                        effect,
                        Effect::Order(..)
                            | Effect::UpdateVault
                            | Effect::ResetClock
                            | Effect::WorktreeHook { .. }
                    ) {
                        self.steps.push(Step::Effect(effect));
                    }
                }
                Ok(decision.reply)
            }
            Err(Rejection::NotCommitted(error)) => {
                // With one failure, the store has either taken its write back or never begun it.
                if self.disk.contents().failures > failures + 1 {
                    let state = self.state();
                    self.doubtful = self
                        .archive
                        .consult(state, |recalled| decide(state, recalled, command, self.now))
                        .ok();
                }
                Err(Rejection::NotCommitted(error))
            }
            Err(rejection) => Err(rejection),
        }
    }

    fn note_events(&mut self, decision: &Decision) {
        for entry in &decision.entries {
            self.events.push(entry.event.kind.clone());
            assert_eq!(entry.event.seq, self.events.len() as u64);
            if let Change::Job(job) = &entry.change
                && entry.event.kind.ends_with(".resumed")
            {
                self.allowed_turns.insert(job.id.clone(), job.policy.attempts);
            }
            let (key, path) = match &entry.change {
                Change::RunPruned(number) => {
                    (Key::Run(*number), self.root.state(*number).join("record.json"))
                }
                Change::GroupPruned(name) => (Key::Group(name.clone()), self.root.group(name)),
                Change::JobPruned(id) => {
                    (Key::Job(id.clone()), self.root.job(id).join("record.json"))
                }
                _ => continue,
            };
            self.archived.remove(&Some(key));
            self.disk.contents().overwrite(&path, None);
        }
    }

    /// What must hold after every command.
    fn require_sound(&self, decision: &Decision) {
        let state = &decision.state;
        for entry in &decision.entries {
            if let Change::Job(job) = &entry.change {
                let allowed = self.allowed_turns.get(&job.id);
                assert!(
                    allowed.is_none_or(|turns| *turns == job.policy.attempts),
                    "a resume of {} was undone",
                    job.id
                );
            }
            let Change::Run(run) = &entry.change else { continue };
            keepers::require_truthful(self, run);
            if entry.event.kind == EventKind::RunDequeued {
                let is_command = |run: &Run| run.slot == Some(cwctl_core::queue::Slot::Command);
                let machine = run.status.other_machine();
                let is_rival = |other: &&Arc<Run>| {
                    other.taken_slot().is_some()
                        && other.status.other_machine() == machine
                        && (machine.is_some() || is_command(other) == is_command(run))
                };
                let running = state.active_runs().filter(is_rival).count();
                let limit = match (machine, is_command(run)) {
                    (Some(_), _) => runs::MACHINE_SLOTS,
                    (None, true) => state.limits.commands,
                    (None, false) => state.limits.agents,
                };
                assert!(running <= limit, "run {} was started over the limit", run.id());
            }
            if let Some(part) =
                run.part.as_ref().filter(|_| entry.event.kind == EventKind::RunQueued)
            {
                let rivals = state.going_runs(|other| other.part.as_ref() == Some(part));
                assert!(rivals.len() <= 1, "{rivals:?} are all attempts at {part:?}");
            }
        }
    }

    fn take_step(&mut self) {
        let step = self.steps.swap_remove(self.rng.usize(..self.steps.len()));
        match step {
            Step::Call(command) => drop(self.execute(&command)),
            Step::Insist(command) => match self.execute(&command) {
                Err(Rejection::NotCommitted(_)) => self.steps.push(Step::Insist(command)),
                executed => {
                    drop(executed.expect("the core takes every fact that an effect reports"))
                }
            },
            Step::ForMove(job, command) => moves::send(self, job, &command),
            Step::AwaitChore { job, chore } => moves::await_chore(self, job, chore),
            Step::Effect(Effect::Move(job, next)) => moves::make(self, &job, next),
            Step::Effect(effect) => keepers::carry_out(self, effect),
            Step::Follow(run) => keepers::follow(self, run),
            Step::Store(records) => {
                if self.store(&records.records) {
                    self.steps.push(Step::Rotate(records));
                }
            }
            Step::Rotate(records) => drop(self.ledger.rotate(&records)),
        }
    }

    /// Returns whether they are in the archive now.
    pub fn store(&mut self, records: &[Record]) -> bool {
        let is_stored = self.archive.store(records).is_ok();
        if is_stored {
            self.archived.extend(records.iter().map(facts::of_record));
        }
        is_stored
    }

    pub fn is_archiving(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Store(_) | Step::Rotate(_)))
    }

    pub fn end_move(&mut self, job: String, result: MoveResult) {
        self.steps.push(Step::Insist(Command::Job(job, JobCommand::MoveEnded(result))));
    }

    pub fn environment(&mut self) -> EnvironmentRef {
        EnvironmentRef::new(self.rng.u8(..3).to_string(), Arc::default())
    }

    /// With no more faults, and a user who only recovers and resumes, nothing may be left hanging.
    pub fn come_to_rest(&mut self) {
        self.is_calm = true;
        for round in 0.. {
            assert!(
                round < 20_000,
                "never at rest: {:?}",
                self.state().active_runs().collect::<Vec<_>>()
            );
            // A worker that has yielded keeps its keeper busy until the user acts.
            if !self.steps.is_empty() && round % 100 != 99 {
                self.take_step();
                continue;
            }
            let seq = self.state().seq;
            for claimed in self.state().going_runs(|run| run.takeover.is_some()) {
                self.execute(&Command::Run(RunCommand::CancelTakeover(claimed))).unwrap();
            }
            for lost in self
                .state()
                .clone()
                .runs
                .values()
                .filter(|run| run.status.state == RunState::Unknown)
            {
                keepers::end_survivors(self, lost.number());
                let recovery =
                    RunCommand::Recovered { run: lost.id().clone(), ended: 0, worktree: None };
                assert!(self.execute(&Command::Run(recovery)).is_ok() || lost.takeover.is_some());
            }
            let environment = self.environment();
            self.execute(&Command::Queue(QueueCommand::ResumeAll { group: None, environment }))
                .unwrap();
            if self.state().seq == seq && self.steps.is_empty() {
                break;
            }
        }
        let state = self.state();
        assert_eq!(state.going_runs(|_| true), [], "these runs hang");
        for job in state.open_jobs() {
            let survey = job.survey(state);
            assert!(!survey.is_busy, "{} hangs: {survey:?}", job.id);
            let waits_for_user =
                !survey.needs.is_empty() || ["ready", "paused"].contains(&survey.state.as_str());
            assert!(
                waits_for_user,
                "it rests, and does not say why: {survey:?} {}",
                serde_json::json!(job)
            );
        }
        assert!(self.events_on_disk() == self.events, "a crash lost or changed an event");
    }

    fn events_on_disk(&self) -> Vec<EventKind> {
        self.events_on_disk_from(0, self.state().seq)
    }

    fn events_on_disk_from(&self, after: u64, last: u64) -> Vec<EventKind> {
        let mut kinds = Vec::new();
        while after + (kinds.len() as u64) < last {
            let events = read_events(&self.disk, &self.root, after + kinds.len() as u64, last);
            kinds.extend(
                events.expect("a crash lost a segment").into_iter().map(|event| event.kind),
            );
        }
        kinds
    }
}
