//! Holds what a worker put out against the session that it saved, once its process is gone.

use super::{
    Conclusion,
    audit::{self, Account, Evidence},
    questions, report, review,
    supervise::{Cause, Supervised},
    worker::Worker,
};
use crate::folder::RunDir;
use cwctl_agents::{self as agent, AgentStoreFiles, ProviderError, ReplyEnd};
use cwctl_core::run::Ending;
use cwctl_protocol::{
    reviewer::Decision,
    status::{Claim, FailureKind, Mode, Warning, WarningKind},
    text::excerpt,
};
use std::{fs, os::unix::fs::PermissionsExt};

impl Worker<'_> {
    /// The saved session's account, and why it is not whole.
    fn read_saved(&self, inherited: Option<&str>) -> (Account, Option<String>) {
        let (spec, fork) = (&self.keeper.spec, self.fork);
        let (mut saved, sessions) =
            (Account::after(&self.earlier.usage), RunDir(&spec.run_dir).sessions());
        if let Err(error) = AgentStoreFiles::fetch(&self.keeper.state().agent_store_files()) {
            return (saved, Some(error.message));
        }
        // Not every agent's session names the provider.
        saved.resolved = self.account.resolved.clone().filter(|_| self.account.mismatch.is_none());
        let Some(file) = agent::find::saved(&sessions, &spec.session_id()) else {
            return (saved, Some(format!("the worker saved no session in {}", sessions.display())));
        };
        let _ = fs::set_permissions(&file, fs::Permissions::from_mode(0o600));
        let read = self.agent.read_saved(&file, inherited, &mut |observation| {
            saved.add(observation, fork.into());
        });
        (saved, read.err().map(|error| error.message))
    }

    /// `inherited` is the last entry from before this start. Also returns the provider's error, if
    /// that is why the worker failed.
    pub fn conclude(
        mut self,
        process: &Supervised,
        inherited: Option<&str>,
    ) -> (Conclusion, Option<ProviderError>) {
        let control = &self.keeper.control;
        let (mut saved, saved_problem) = self.read_saved(inherited);
        let (overspending, idle) =
            (self.overspending(), self.keeper.spec.idle_seconds.unwrap_or_default());
        let limit = match process.cause {
            Some(Cause::Idle) => {
                format!("the model was silent for {idle}s, with no tool call under way")
            }
            _ => overspending.clone().unwrap_or("its budget was spent".to_owned()),
        };
        let rejection = self.steering.take().and_then(|steering| steering.rejection);
        let output = std::mem::take(&mut self.account);
        // One that was killed may not have saved what it had cost.
        saved.usage.cost_usd = saved.usage.cost_usd.max(output.usage.cost_usd);
        [&output, &saved]
            .into_iter()
            .flat_map(Account::final_warnings)
            .for_each(|warning| control.warn(warning));
        let ending = audit::judge(&Evidence {
            process,
            output: &output,
            saved: &saved,
            saved_problem,
            output_has_gap: self.has_gap,
            folder_is_gone: !RunDir(&self.keeper.spec.run_dir).sessions().exists(),
            last_words: rejection.unwrap_or_else(|| self.logs.last_words()),
            limit,
        });
        if let Some(overspending) = overspending.filter(|_| ending == Ending::Finished) {
            control.warn(Warning::new(
                WarningKind::BudgetExceeded,
                format!("it finished, and {overspending}"),
            ));
        }
        // The session also knows of spending outside replies, but a killed worker's may lag.
        let is_saved_whole = saved.usage.turns >= output.usage.turns.max(1)
            && saved.usage.total_tokens >= output.usage.total_tokens;
        let fuller = if is_saved_whole { &saved } else { &output };
        self.publish(fuller);
        if let Some(account) =
            [&output, &saved].into_iter().find(|account| account.mismatch.is_some())
        {
            control.observe(|seen| seen.resolved.clone_from(&account.resolved));
        }
        if let Some(said) = self.agent.warning_in(&self.logs.stderr_tail()) {
            control.warn(Warning::new(WarningKind::AgentWarning, excerpt(said, 300)));
        }
        if process.cause == Some(Cause::Lingered) {
            let message = "the worker had finished but did not exit, and was ended";
            control.warn(Warning::new(WarningKind::WorkerLingered, message));
        }
        let replies = if self.has_gap || output.report.is_empty() { fuller } else { &output };
        let spec = &self.keeper.spec;
        let is_whole =
            matches!(replies.last_end, Some(ReplyEnd::Complete)) && replies.last_has_text;
        let claim =
            if is_whole { report::claim(&replies.report, &spec.task_id) } else { Claim::None };
        if spec.mode == Mode::ReadOnly && ending == Ending::Finished {
            let mut review = review::read(if is_whole { &replies.report } else { "" });
            review.run = spec.id.clone();
            review.model = self.fork.requested.qualified_model();
            let counts = self.fork.gives_verdict || review.decision != Decision::None;
            control.observe(|seen| seen.review = counts.then_some(review));
        }
        self.save_report(replies.report.clone());
        self.logs.flush(control);
        let commit_message = report::commit_message(&replies.report);
        let blocked_report = (claim == Claim::Blocked).then(|| questions::bounded(&replies.report));
        let refusal = match (&ending, &output.last_end) {
            (Ending::Failed(failure), Some(ReplyEnd::Error(error)))
                if failure.kind == FailureKind::ProviderError =>
            {
                Some(error.clone())
            }
            _ => None,
        };
        (Conclusion { claim, commit_message, blocked_report, ..process.conclude(ending) }, refusal)
    }
}
