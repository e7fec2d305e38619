//! Decides when a supervised process is to end, and ends it with all that it started.

use super::{
    Keeper,
    supervise::{Activity, Cause, Channel, Listener},
};
use cwctl_protocol::status::{Exit, Phase, Process};
use cwctl_system::process;
use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use std::{collections::HashSet, time::Duration};
use tokio::time::Instant;

/// Slurm kills a job soon after it has signalled it, and misses a process that has left its parent.
const GRACE_UNDER_SLURM: Duration = Duration::from_secs(1);
/// How long a worker whose work is done has to exit by itself.
const LINGER: Duration = Duration::from_secs(3);
/// Codex tells of a tool call only after it has begun, so a worker must show none for this long.
const CALM: Duration = Duration::from_secs(1);
/// While processes are being ended, the tree is looked at again at least this often. Not every
/// death there reaches the keeper as a signal.
const SWEEP_PAUSE: Duration = Duration::from_millis(200);

/// All times are monotonic, so neither a sleeping laptop nor a clock change fires a deadline.
pub struct Watch<'a> {
    keeper: &'a Keeper,
    phase: Phase,
    worker: u32,
    leads_group: bool,
    grace: Duration,
    pub listener: &'a mut dyn Listener,
    activity: Activity,
    /// How much of the timeout was used before `counting_since`.
    used_before: Duration,
    /// None while the worker waits for the user.
    counting_since: Option<Instant>,
    idle_limit: Option<Duration>,
    idle_at: Option<Instant>,
    /// Set while a process that was asked to end has not been signalled yet.
    term_at: Option<Instant>,
    /// Set while the worker is settled.
    linger_until: Option<Instant>,
    yield_at: Option<Instant>,
    /// Set once the processes are being ended.
    pub kill_at: Option<Instant>,
    sweep_at: Option<Instant>,
    pub cause: Option<Cause>,
    exit: Option<Exit>,
    /// The worker's whole group has been sent TERM.
    has_signalled_group: bool,
    /// The processes that have been sent TERM one by one.
    terminated: HashSet<Process>,
    /// Those that were left running.
    pub strays: HashSet<Process>,
}

impl<'a> Watch<'a> {
    pub fn new(
        keeper: &'a Keeper,
        phase: Phase,
        worker: u32,
        leads_group: bool,
        listener: &'a mut dyn Listener,
    ) -> Self {
        let idle_limit = keeper
            .spec
            .idle_seconds
            .filter(|_| phase == Phase::Worker)
            .map(Duration::from_secs_f64);
        Self {
            keeper,
            phase,
            worker,
            leads_group,
            grace: Duration::from_secs_f64(keeper.spec.grace_seconds),
            used_before: listener.time_used(),
            counting_since: Some(Instant::now()),
            linger_until: None,
            yield_at: None,
            listener,
            activity: Activity::Working,
            idle_limit,
            idle_at: idle_limit.map(|limit| Instant::now() + limit),
            term_at: None,
            kill_at: None,
            sweep_at: None,
            cause: None,
            exit: None,
            has_signalled_group: false,
            terminated: HashSet::new(),
            strays: HashSet::new(),
        }
    }

    pub fn time_used(&self) -> Duration {
        self.used_before + self.counting_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn deadline(&self) -> Option<Instant> {
        let timeout = Duration::from_secs_f64(self.keeper.spec.timeout_seconds?);
        Some(self.counting_since? + timeout.saturating_sub(self.used_before))
    }

    pub fn next_alarm(&self) -> Option<Instant> {
        self.sweep_at.or_else(|| {
            [self.deadline(), self.linger_until, self.idle_at, self.yield_at]
                .into_iter()
                .flatten()
                .min()
        })
    }

    /// The worker's exit, if it has ended by itself and only the keeper has not heard yet.
    fn unheard_exit(&mut self) -> Option<Exit> {
        self.kill_at.is_none().then(|| self.reap())?
    }

    pub fn on_stop(&mut self) -> Option<Exit> {
        // A signal to the keeper, as at a shutdown, may have ended the worker too.
        let exit = (!self.keeper.control.was_signalled()).then(|| self.unheard_exit()).flatten();
        if exit.is_none() {
            self.terminate(Cause::Stop);
        }
        exit
    }

    pub fn on_alarm(&mut self) -> Option<Exit> {
        if let Some(exit) = self.unheard_exit() {
            return Some(exit);
        }
        let now = Instant::now();
        let has_passed = |time: Option<Instant>| time.is_some_and(|time| time <= now);
        if self.term_at.take_if(|time| *time <= now).is_some() {
            self.signal_end();
        } else if has_passed(self.deadline()) || has_passed(self.linger_until) {
            self.terminate(Cause::Timeout);
        } else if has_passed(self.yield_at) {
            self.terminate(Cause::Yield);
        } else if self.kill_at.is_none() && self.idle_at.take_if(|time| *time <= now).is_some() {
            match self.activity {
                Activity::InTool => self.listener.note_slow_tool(),
                _ => self.terminate(Cause::Idle),
            }
        }
        self.reap()
    }

    pub fn on_output(&mut self, channel: Channel, bytes: &[u8]) {
        self.idle_at = self.idle_limit.map(|limit| Instant::now() + limit);
        let activity = self.listener.hear(channel, bytes);
        self.on_activity(activity);
    }

    pub fn on_activity(&mut self, activity: Activity) {
        if activity == Activity::Asking {
            self.used_before = self.time_used();
            (self.counting_since, self.idle_at) = (None, None);
        } else if self.counting_since.is_none() {
            self.counting_since = Some(Instant::now());
            self.idle_at = self.idle_limit.map(|limit| Instant::now() + limit);
        }
        self.activity = activity;
        self.yield_at.take_if(|_| activity != Activity::MayYield);
        if activity != Activity::Settled {
            self.linger_until = None;
        }
        match activity {
            Activity::Working | Activity::InTool | Activity::Asking => {}
            Activity::MayYield => drop(self.yield_at.get_or_insert(Instant::now() + CALM)),
            Activity::Yielding => self.terminate(Cause::Yield),
            Activity::OverBudget => self.terminate(Cause::Budget),
            Activity::Settled => drop(self.linger_until.get_or_insert(Instant::now() + LINGER)),
            Activity::Disqualified => self.terminate(Cause::Disqualified),
        }
    }

    /// Finished work is not called stopped or timed out because its process was slow to exit.
    fn terminate(&mut self, cause: Cause) {
        if self.kill_at.is_none() {
            let cause = if self.linger_until.is_some() { Cause::Lingered } else { cause };
            tracing::info!(?cause, "ending the {}", self.phase);
            self.cause = Some(cause);
            self.begin_ending();
            if cause != Cause::Lingered && self.listener.ask_to_end() {
                let patience = self.grace.min(LINGER);
                (self.term_at, self.kill_at) = (
                    Some(Instant::now() + patience),
                    self.kill_at.map(|deadline| deadline + patience),
                );
            } else {
                self.signal_end();
            }
        }
    }

    fn signal_end(&mut self) {
        if self.exit.is_none() {
            self.has_signalled_group = self.leads_group;
            tracing::info!("sending TERM to the {}'s group", self.phase);
        }
        self.signal_group(Signal::SIGTERM);
        // A stopped process acts on TERM only once it is continued.
        self.signal_group(Signal::SIGCONT);
    }

    fn begin_ending(&mut self) {
        if self.kill_at.is_none() {
            if self.keeper.spec.guest.is_some() && self.keeper.control.was_signalled() {
                self.grace = self.grace.min(GRACE_UNDER_SLURM);
            }
            self.kill_at = Some(Instant::now() + self.grace);
            self.sweep_at = Some(Instant::now() + self.grace.min(SWEEP_PAUSE));
            if self.cause != Some(Cause::Yield) {
                self.keeper.control.observe(|seen| seen.phase = Some(Phase::Stopping));
            }
        }
    }

    /// Until the worker is reaped, its id cannot be another group's.
    fn signal_group(&self, signal: Signal) {
        if self.exit.is_none() {
            let send = if self.leads_group { killpg } else { kill };
            let _ = send(Pid::from_raw(self.worker as i32), signal);
        }
    }

    /// The worker's exit, once no process is left.
    pub fn reap(&mut self) -> Option<Exit> {
        let reaped = self.keeper.tree.reap(self.worker);
        if let Some(exit) = reaped.exit.filter(|_| self.exit.is_none()) {
            tracing::info!("the {} has ended with {exit}", self.phase);
            self.exit = Some(exit);
        }
        if reaped.is_empty {
            return Some(self.exit.unwrap_or_default());
        }
        if self.exit.is_some() {
            self.begin_ending();
        }
        if let Some(kill_at) = self.kill_at {
            self.sweep(kill_at);
        }
        None
    }

    /// Tools run in groups and sessions of their own, which a signal to the worker's group misses.
    /// The worker gets the first chance to end them.
    fn sweep(&mut self, kill_at: Instant) {
        let now = Instant::now();
        let is_overdue = now >= kill_at;
        self.sweep_at =
            Some(if is_overdue { now + SWEEP_PAUSE } else { kill_at.min(now + SWEEP_PAUSE) });
        if self.exit.is_none() && !is_overdue {
            return;
        }
        let members = self.keeper.tree.members();
        if is_overdue {
            self.signal_group(Signal::SIGKILL);
        }
        for member in members {
            let identity = member.identity();
            let is_worker = member.pid as u32 == self.worker && self.exit.is_none();
            if !is_worker && (is_overdue || !self.is_ending_with_group(member.pid)) {
                self.strays.insert(identity.clone());
            }
            if is_overdue {
                process::signal(&identity, Signal::SIGKILL);
            } else if self.terminated.insert(identity.clone()) {
                process::terminate(&identity);
            }
        }
    }

    /// A process that got the same TERM as the worker, and takes a moment longer, was not left running.
    fn is_ending_with_group(&self, pid: i32) -> bool {
        let group = nix::unistd::getpgid(Some(Pid::from_raw(pid))).ok();
        self.has_signalled_group && group.is_none_or(|group| group.as_raw() as u32 == self.worker)
    }
}
