//! What only the user can do. Every "needs you" of a wait, a status or an inbox is a [`Need`].

use cwctl_protocol::{
    ErrorKind, RunId,
    question::{Question, QuestionKind},
    status::{Failure, State as RunState},
};
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    pub kind: NeedKind,
    pub message: String,
    pub action: Action,
    pub task: Option<String>,
    pub run: Option<RunId>,
    /// The event since which it stands.
    pub seq: u64,
}

impl Need {
    pub fn new(kind: NeedKind, message: impl Into<String>, action: Action, seq: u64) -> Self {
        Self { kind, message: message.into(), action, task: None, run: None, seq }
    }

    pub fn to_answer(run: &RunId, question: &Question) -> Self {
        let kind = match question.kind {
            QuestionKind::Permission => NeedKind::Permission,
            QuestionKind::Blocked => NeedKind::Blocked,
            _ => NeedKind::Question,
        };
        let action = Action::Answer(run.clone(), Box::new(question.clone()));
        Self {
            run: Some(run.clone()),
            ..Self::new(kind, question.describe(), action, question.seq)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NeedKind {
    /// Finished work awaits a verdict.
    Review,
    Rejected,
    /// A worker says that it cannot go on.
    Blocked,
    Question,
    Permission,
    /// A provider has turned a worker away for a long time, or a machine has not answered.
    Stalled,
    /// A run waits behind another one that needs the user.
    WaitsBehind,
    Failed,
    Stopped,
    /// A run's keeper was lost.
    Unknown,
    /// A provider turns all workers away.
    LoginFailed,
    EnvironmentLost,
    BudgetSpent,
    OutOfTurns,
    NoProgress,
    /// A move of a job failed with this kind of error.
    MoveFailed(ErrorKind),
}

impl NeedKind {
    /// The word that the API has for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Review => "review",
            Self::Rejected => "rejected",
            Self::Blocked | Self::WaitsBehind => "blocked",
            Self::Question => "question",
            Self::Permission => "permission",
            Self::Stalled => "stalled",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Unknown => "unknown",
            Self::LoginFailed => "login-failed",
            Self::EnvironmentLost => "environment-lost",
            Self::BudgetSpent => "budget-spent",
            Self::OutOfTurns => "out-of-turns",
            Self::NoProgress => "no-progress",
            Self::MoveFailed(kind) => kind.as_str(),
        }
    }
}

/// What meets a need. Its `Display` gives the commands that the API has as `remedy` and `nextAction`.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Answer(RunId, Box<Question>),
    /// The run goes on trying, unless the user gives it another model.
    WaitOrSwitch(RunId),
    /// The run goes on waiting for this machine to answer.
    CheckMachine(String),
    Recover(RunId),
    ResumeRun(RunId),
    Review(RunId),
    /// Choose among the competing attempts at this task.
    Compare(String),
    /// Read why the last review did not accept the branch, and fix that or overrule it.
    AmendOrOverrule(JobName),
    Retry(RunId),
    RetryOnto {
        run: RunId,
        branch: String,
    },
    /// Take the step that fits this failure of the run.
    AfterFailedRun(RunId, Failure),
    RetryWithMoreTime(RunId),
    /// Give the whole board another setup, since each task would fail as this run has.
    AmendSetup(RunId, JobName),
    /// Give the whole board a model with a larger context.
    AmendModel(JobName),
    /// Read what blocks the worker, and answer it in a retry.
    ReadAndRetry(RunId),
    Resume(JobName),
    /// At once, with leave to wait for the reset or with a fallback; or else the other action.
    ResumeAtReset(JobName, Box<Action>),
    RetryOrResume(RunId, JobName),
    AcceptOrResume(RunId, JobName),
    /// Read the worker's report, and answer it in a note.
    ReadAndResume(RunId, JobName),
    AmendOrResume(JobName),
    AllowMoreTurns(JobName),
    RaiseGoalBudget(JobName),
    RaiseGroupBudget(String),
    /// The budget of this group has stopped the run.
    RaiseBudgetAndRetry(String, RunId),
    /// Do what the failure calls for, such as to add credit, and then the other action.
    AfterFailure(Failure, Box<Action>),
    /// Follow an error's hint, and then take the other action, if there is one.
    Hint(String, Option<Box<Action>>),
}

impl Action {
    /// For a run that has failed, timed out or been stopped.
    pub fn after_bad_ending(run: RunId, state: RunState, failure: Option<&Failure>) -> Self {
        match (state, failure) {
            (RunState::TimedOut, _) => Self::RetryWithMoreTime(run),
            (_, Some(failure)) => Self::AfterFailedRun(run, failure.clone()),
            (_, None) => Self::Retry(run),
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const AMOUNT: &str = "--budget-usd USD, or --budget-tokens N";
        match self {
            Self::Answer(run, question) => f.write_str(&question.remedy(run)),
            Self::WaitOrSwitch(run) => {
                write!(
                    f,
                    "wait, or cwctl stop {run}, then cwctl retry {run} --continue --model MODEL"
                )
            }
            Self::CheckMachine(name) => write!(f, "wait, or cwctl machine check {name}"),
            Self::Recover(run) => write!(f, "cwctl recover {run}"),
            Self::ResumeRun(run) => write!(f, "cwctl resume {run}"),
            Self::Review(run) => write!(f, "cwctl diff {run}, then accept or reject it"),
            Self::Compare(task) => {
                let task = shlex::try_quote(task).unwrap_or_default();
                write!(f, "cwctl compare {task}, then accept one of its runs")
            }
            Self::AmendOrOverrule(job) => write!(
                f,
                "{}, then add a task and {}, or {}, which says how to overrule it",
                job.command("report"),
                job.command("amend"),
                job.command("finish")
            ),
            Self::Retry(run) => write!(f, "cwctl retry {run}"),
            Self::RetryOnto { run, branch } => {
                write!(
                    f,
                    "cwctl retry {run} --onto {}",
                    shlex::try_quote(branch).unwrap_or_default()
                )
            }
            Self::AfterFailedRun(run, failure) => f.write_str(&failure.next_step(run)),
            Self::AmendSetup(run, job) => write!(
                f,
                "cwctl logs {run} --stream setup, then {} --setup COMMAND, then cwctl retry {run}",
                job.command("amend")
            ),
            Self::AmendModel(job) => write!(
                f,
                "{} --model MODEL, with a model that has a larger context, then {}",
                job.command("amend"),
                job.command("resume")
            ),
            Self::RetryWithMoreTime(run) => write!(f, "cwctl retry {run} --timeout SECONDS"),
            Self::ReadAndRetry(run) => {
                write!(f, "cwctl report {run}, then retry it with --prompt, or attach")
            }
            Self::Resume(job) => f.write_str(&job.command("resume")),
            Self::ResumeAtReset(job, later) => {
                write!(
                    f,
                    "{later}; or now: {0} --resume-at-reset, or {0} --fallback MODEL",
                    job.command("resume")
                )
            }
            Self::RetryOrResume(run, job) => {
                write!(f, "cwctl retry {run}, or {}", job.command("resume"))
            }
            Self::AcceptOrResume(run, job) => {
                write!(
                    f,
                    "cwctl diff {run}, then accept it, or {} --note TEXT",
                    job.command("resume")
                )
            }
            Self::ReadAndResume(run, job) => {
                write!(f, "cwctl report {run}, then {} --note TEXT", job.command("resume"))
            }
            Self::AmendOrResume(job) => {
                write!(
                    f,
                    "{} takes the change; or undo it, then {}",
                    job.command("amend"),
                    job.command("resume")
                )
            }
            Self::AllowMoreTurns(job) => write!(f, "{} --max-turns N", job.command("resume")),
            Self::RaiseGoalBudget(job) => write!(f, "{} {AMOUNT}", job.command("budget")),
            Self::RaiseGroupBudget(name) => write!(f, "cwctl group set {name} {AMOUNT}"),
            Self::RaiseBudgetAndRetry(name, run) => {
                write!(f, "cwctl group set {name} {AMOUNT}, then cwctl retry {run}")
            }
            Self::AfterFailure(failure, then) => f.write_str(&failure.remedy(&then.to_string())),
            Self::Hint(hint, None) => f.write_str(hint),
            Self::Hint(hint, Some(then)) if hint.is_empty() => then.fmt(f),
            Self::Hint(hint, Some(then)) => write!(f, "{hint} Then: {then}"),
        }
    }
}

/// How the command line refers to a job.
#[derive(Clone, Debug, PartialEq)]
pub struct JobName {
    /// `plan` or `handoff`.
    pub noun: &'static str,
    pub id: String,
}

impl JobName {
    /// As in `cwctl plan resume p-bcdfgh`.
    pub fn command(&self, verb: &str) -> String {
        format!("cwctl {} {verb} {}", self.noun, self.id)
    }
}
