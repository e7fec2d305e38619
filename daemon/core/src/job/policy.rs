//! When a task is done, and when it gets another attempt.

use super::Attempt;
use cwctl_protocol::{
    reviewer::Reviewer,
    status::{FailureClass, FailureKind, State as RunState},
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// What finished work has to pass, in order. A person's verdict counts for all of them.
    pub gates: Vec<Gate>,
    /// How many attempts the job starts at one task before it asks.
    pub attempts: u32,
    /// Each attempt goes on in the conversation of the last one, and does not fork afresh.
    pub continues: bool,
    /// How many tasks may run at once. By default, as many as there are slots for agents.
    pub parallel: Option<usize>,
    /// Who stands at [`Gate::Reviewer`].
    #[serde(default)]
    pub reviewer: Option<Reviewer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gate {
    /// The worker's report claims that the work is ready.
    Claim,
    /// A second worker, which has none of the conversation, agrees.
    Verifier,
    /// A read-only run that has none of the writer's conversation accepts it.
    Reviewer,
    /// Nothing about the run casts doubt on its work.
    Evidence,
    /// That, and its check has passed.
    Check,
    /// A person accepts it.
    Person,
}

impl Policy {
    /// For a board whose every task waits for a verdict.
    pub fn attended(parallel: Option<usize>) -> Self {
        Self { gates: vec![Gate::Person], attempts: 1, parallel, ..Self::default() }
    }

    pub fn unattended(retries: u32, parallel: Option<usize>) -> Self {
        Self {
            gates: vec![Gate::Claim, Gate::Check],
            attempts: retries + 1,
            parallel,
            ..Self::default()
        }
    }

    pub fn direct() -> Self {
        Self { attempts: 1, ..Self::default() }
    }

    /// A goal that has no check always has a verifier.
    pub fn goal(turns: u32, has_check: bool, names_verifier: bool) -> Self {
        let gates = match (has_check, names_verifier) {
            (true, false) => vec![Gate::Check],
            (true, true) => vec![Gate::Verifier, Gate::Check],
            (false, _) => vec![Gate::Verifier, Gate::Evidence],
        };
        Self { gates, attempts: turns, continues: true, ..Self::default() }
    }

    /// The reviewer comes before the gates that weigh doubts, since its acceptance clears some.
    pub fn set_reviewer(&mut self, reviewer: Reviewer) {
        if self.reviewer.replace(reviewer).is_none() {
            let is_earlier = |gate: &&Gate| matches!(gate, Gate::Claim | Gate::Verifier);
            self.gates.insert(self.gates.iter().take_while(is_earlier).count(), Gate::Reviewer);
        }
    }

    /// How many reviews one piece of work may have.
    pub fn rounds(&self) -> u32 {
        self.reviewer.as_ref().map_or(Reviewer::USUAL_ROUNDS, |reviewer| reviewer.rounds)
    }

    pub fn waits_for_person(&self) -> bool {
        self.gates.contains(&Gate::Person)
    }

    /// Whether the job answers this failure with another attempt, without being asked.
    pub(super) fn retries_unasked(&self, attempt: &Attempt) -> bool {
        use FailureKind::*;
        let kind = attempt.failure_kind();
        if self.continues {
            // The work is merely unfinished. Whatever else broke this conversation would break it again.
            return matches!(kind, Some(Check | Truncated | Budget));
        }
        // A wrong model, a broken setup or a history that is too long would only fail again.
        let may_go_better = attempt.state == RunState::TimedOut
            || matches!(
                kind,
                Some(
                    Check
                        | ProviderError
                        | Truncated
                        | Unsettled
                        | EmptyAnswer
                        | ExitStatus
                        | Idle
                        | Budget
                )
            );
        may_go_better
            && attempt.tries() < self.attempts
            && !attempt.holds_queue()
            && attempt.failure_class() != Some(FailureClass::ContextTooLong)
    }

    /// Whether a resume answers this failure with another attempt. A task that is forked afresh
    /// gets one only if the failure was not the fault of its work.
    pub(super) fn retries_on_resume(&self, attempt: &Attempt) -> bool {
        use FailureKind::*;
        self.continues
            || attempt.state == RunState::Stopped
            || attempt.failure_class().is_some()
            || matches!(
                attempt.failure_kind(),
                Some(
                    Lost | Budget
                        | PlanChanged
                        | Spawn
                        | ProviderError
                        | ModelMismatch
                        | SettingNotKept
                )
            )
    }
}
