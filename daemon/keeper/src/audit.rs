//! Judges a worker by what it did, not by its exit status.

use super::supervise::{Cause, Supervised};
use crate::spec::WorkerSpec;
use cwctl_agents::{self as agent, Author, Inherited, Observation, ReplyEnd, model_name};
use cwctl_core::run::Ending;
use cwctl_protocol::{
    build,
    status::{Failure, FailureClass, FailureKind, Login, Selection, Usage, Warning, WarningKind},
    text::{count, excerpt},
};

const NAME_CHARACTERS: usize = 256;

/// What a worker is held to.
#[derive(Clone, Copy)]
pub struct Expected<'a> {
    pub requested: &'a Selection,
    /// The CLI that runs.
    pub agent: &'a str,
    pub inherited: &'a Inherited,
}

impl<'a> From<&'a WorkerSpec> for Expected<'a> {
    fn from(fork: &'a WorkerSpec) -> Self {
        Self {
            requested: &fork.requested,
            agent: &fork.cli.program.agent,
            inherited: &fork.inherited,
        }
    }
}

/// One source's account of a run: the worker's output, or its saved session.
#[derive(Debug, Default)]
pub struct Account {
    /// Who replied last, or at the first mismatch.
    pub resolved: Option<Selection>,
    pub mismatch: Option<Failure>,
    pub response_model: Option<String>,
    pub login: Option<Login>,
    pub usage: Usage,
    pub last_end: Option<ReplyEnd>,
    /// The last reply that had any text.
    pub report: String,
    pub last_has_text: bool,
    /// Whether the agent is settled, and if so whether it was aborted.
    pub settled: Option<bool>,
    thinking_is_inferred: bool,
    /// If it replaced its history with a summary: whether it did so before its first reply.
    compacted: Option<bool>,
    /// The first tool call that was refused, and how many were.
    denied: Option<(String, usize)>,
}

impl Account {
    /// For a worker that is started again, and has spent this already.
    pub fn after(usage: &Usage) -> Self {
        Self { usage: usage.clone(), ..Self::default() }
    }

    pub fn add(&mut self, observation: Observation, expected: Expected) {
        match observation {
            Observation::Working => self.settled = None,
            Observation::Settled { aborted } => self.settled = Some(aborted),
            Observation::Compacted => {
                self.compacted =
                    self.compacted.or(Some(self.last_end.is_none() && self.usage.turns <= 1))
            }
            Observation::Caveat(_) | Observation::Prompted(_) => {}
            Observation::LoggedIn(login) => {
                self.login = login;
                // A queued run may have been given another environment since it was admitted.
                let hint = "Start or resume the work from a shell that has the parent's login.";
                if let Err(error) = expected.inherited.require_login(login, hint) {
                    let message = format!("{}. {}", error.message, error.hint);
                    let mut failure = Failure::new(FailureKind::LoginUnavailable, message);
                    failure.class = Some(FailureClass::Login);
                    self.mismatch.get_or_insert(failure);
                }
            }
            Observation::Denied(call) => self.denied.get_or_insert((call, 0)).1 += 1,
            Observation::Ended(end) => (self.last_end, self.last_has_text) = (Some(end), false),
            Observation::Unfit(failure) => self.mismatch = self.mismatch.take().or(Some(failure)),
            Observation::Spent(usage) => self.usage += &usage,
            Observation::Settings(author) => self.check(author, expected),
            Observation::ReplyBegan(author) => {
                self.settled = None;
                self.check(author, expected);
            }
            Observation::Reply(mut reply) => {
                // The agent makes up a failed reply itself, and may leave out the level.
                if reply.author.thinking_is_inferred && matches!(reply.end, ReplyEnd::Error(_)) {
                    reply.author.thinking = None;
                }
                self.check(reply.author, expected);
                self.usage += &reply.usage;
                self.last_end = Some(reply.end);
                self.last_has_text = !reply.text.trim().is_empty();
                if self.last_has_text {
                    self.report = reply.text;
                }
            }
        }
    }

    fn check(&mut self, mut author: Author, expected: Expected) {
        if self.mismatch.is_some() {
            return;
        }
        let Expected { requested, agent, inherited } = expected;
        let is_substitute = |served: &&String| {
            let mut own_names = inherited.served_as.iter().chain([&author.model]);
            author.model == requested.model
                && !own_names.any(|own| model_name::is_same(own, served))
        };
        let substitute = author.response_model.as_ref().filter(is_substitute).cloned();
        if let Some(served) = &substitute {
            author.model.clone_from(served);
        }
        let is_other_provider = author
            .provider
            .as_ref()
            .zip(requested.provider.as_ref())
            .is_some_and(|(got, asked)| got != asked);
        let is_other_model = is_other_provider || author.model != requested.model;
        let bounded = |name: &str| excerpt(name, NAME_CHARACTERS);
        let earlier = self.resolved.take().filter(|_| !is_other_model).unwrap_or_default();
        let resolved = build!(Selection {
            agent: agent.to_owned(),
            provider: author.provider.as_deref().map(bounded).or(earlier.provider),
            model: bounded(&author.model),
            thinking: author.thinking.as_deref().map(bounded).or(earlier.thinking),
        });
        self.mismatch = match (&requested.thinking, &resolved.thinking) {
            _ if substitute.is_some() && !is_other_provider => {
                let quoted = |name: &str| serde_json::Value::from(name).to_string();
                let message = format!(
                    "asked for {}, but the provider answered as {}. If that is the same model, put this line at the top of {}: \
                     models.{} = {}",
                    requested.model,
                    resolved.model,
                    inherited.settings_file.display(),
                    quoted(&requested.model),
                    quoted(&resolved.model),
                );
                Some(Failure::new(FailureKind::ModelMismatch, message))
            }
            _ if is_other_model => {
                let (asked, got) = (requested.qualified_model(), resolved.qualified_model());
                let message = format!(
                    "asked for {asked}, but the agent chose {got}, as it does for an alias, a part of a name or a virtual model; `cwctl catalog` has the exact names"
                );
                Some(Failure::new(FailureKind::ModelMismatch, message))
            }
            (Some(asked), Some(got)) if asked != got => {
                let message = format!(
                    "asked for the thinking level {asked}, but the model ran at {got}; `cwctl catalog` has its levels"
                );
                Some(Failure::new(FailureKind::ThinkingMismatch, message))
            }
            _ => None,
        };
        self.thinking_is_inferred |= author.thinking_is_inferred
            && author.thinking.is_some()
            && requested.thinking.is_some();
        if let Some(served) = author.response_model.filter(|served| *served != author.model) {
            self.response_model = Some(bounded(&served));
        }
        self.resolved = Some(resolved);
    }

    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let served = self.response_model.as_ref().map(|served| {
            let message = format!("the provider says that it answered as `{served}`");
            Warning::new(WarningKind::ResponseModel, message)
        });
        let inferred = self.thinking_is_inferred.then(|| {
            let message = "this build of the agent records no thinking level on its replies; \
                           only the session's setting could be checked";
            Warning::new(WarningKind::ThinkingUnverified, message)
        });
        let compacted = self.compacted.map(|is_at_start| {
            let message = if is_at_start {
                "the agent replaced the checkpoint's history with a summary before the worker began, \
                 so it did not start from the exact turn"
            } else {
                "the worker replaced part of its history with a summary"
            };
            Warning::new(WarningKind::Compacted, message)
        });
        [served, inferred, compacted].into_iter().flatten()
    }

    /// With those that count up to the end.
    pub fn final_warnings(&self) -> impl Iterator<Item = Warning> {
        let denied = self.denied.as_ref().map(|(first, all)| {
            let calls = count(*all, "tool call", "tool calls");
            Warning::new(
                WarningKind::ToolsDenied,
                format!("the agent refused {calls}, first {}", excerpt(first, NAME_CHARACTERS)),
            )
        });
        self.warnings().chain(denied)
    }
}

pub struct Evidence<'a> {
    pub process: &'a Supervised,
    pub output: &'a Account,
    pub saved: &'a Account,
    /// Why the saved session could not be read to its end.
    pub saved_problem: Option<String>,
    /// A line of output was too long to read, and may have been the last reply.
    pub output_has_gap: bool,
    pub folder_is_gone: bool,
    pub last_words: String,
    /// Why the keeper ended the worker, if for its silence or its spending.
    pub limit: String,
}

pub fn judge(evidence: &Evidence) -> Ending {
    let Evidence { process, output, saved, .. } = evidence;
    if let Some(mismatch) = output.mismatch.as_ref().or(saved.mismatch.as_ref()) {
        return Ending::Failed(mismatch.clone());
    }
    match (process.cause, find_fault(evidence)) {
        (Some(Cause::Stop | Cause::Yield), _) => Ending::Stopped,
        (Some(Cause::Timeout), _) => Ending::TimedOut,
        (Some(Cause::Idle), _) => Ending::Failed(Failure::new(FailureKind::Idle, &evidence.limit)),
        (Some(Cause::Budget), _) => {
            Ending::Failed(Failure::new(FailureKind::Budget, &evidence.limit))
        }
        // The agent reports a session that it cannot write as if its provider had failed.
        (_, Some(_)) if evidence.folder_is_gone => Ending::Failed(Failure::new(
            FailureKind::FolderRemoved,
            "the run's folder was removed or moved while the worker ran, and its session with it",
        )),
        (_, Some(failure)) => Ending::Failed(failure),
        (_, None) => Ending::Finished,
    }
}

/// The most telling reason first.
fn find_fault(evidence: &Evidence) -> Option<Failure> {
    use FailureKind::*;
    let Evidence { process, output, saved, last_words, .. } = evidence;
    let replies = if evidence.output_has_gap { saved } else { output };
    let exited_badly = process.cause.is_none() && process.exit.code != Some(0);
    let with_last_words = |problem: String| match &**last_words {
        "" => problem,
        _ => format!("{problem}: {last_words}"),
    };
    let ends = saved.last_end.as_ref().zip(replies.last_end.as_ref());
    let is_end_saved = ends.is_some_and(|(saved, heard)| saved.bears_out(heard));
    let bad_exit =
        || (ExitStatus, with_last_words(format!("the worker ended with {}", process.exit)));
    let (kind, message) = match (&replies.last_end, output.settled) {
        (_, None) if process.exit.signal.is_some() && exited_badly => bad_exit(),
        (Some(ReplyEnd::Error(error)), _) => return Some(error.failure()),
        (Some(ReplyEnd::OutputLimit), _) => {
            (Truncated, "the last reply was cut short at the model's output limit".to_owned())
        }
        _ if exited_badly => bad_exit(),
        (_, None) => {
            (Unsettled, with_last_words("the worker exited before its work had settled".into()))
        }
        (_, Some(true)) => (Unsettled, "the worker's turn was aborted".to_owned()),
        (None, _) => (Unsettled, with_last_words("the model never replied".into())),
        (Some(ReplyEnd::Other(reason)), _) => {
            (Unsettled, format!("the last reply has the stop reason `{}`", excerpt(reason, 40)))
        }
        _ if !replies.last_has_text => (EmptyAnswer, "the last reply has no text".to_owned()),
        _ => match &evidence.saved_problem {
            Some(problem) => (SessionMismatch, problem.clone()),
            None if !is_end_saved || saved.report != replies.report => (
                SessionMismatch,
                "the saved session does not end with the worker's last reply".into(),
            ),
            None => return None,
        },
    };
    let mut failure = Failure::new(kind, message);
    // A worker that has got nowhere may have said why on stderr.
    if output.usage.total_tokens == 0 && matches!(kind, ExitStatus | Unsettled) {
        failure.class = agent::ProviderError::from_words(last_words.clone()).class;
    }
    Some(failure)
}
