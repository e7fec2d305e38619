//! Finds jobs, and waits for them.

use super::{Reader, View, checkpoints::find_checkpoint};
use crate::validate;
use cwctl_core::{
    job::{Job, JobState, Survey, is_job_id},
    need::Need,
};
use cwctl_protocol::{
    CheckpointId, Error, ErrorKind, Result, RunId, budget::Budget, build, handoff::HandoffState,
    input::suggest, plan::PlanState, run::Wait, text::some_of, workflow,
};
use std::{path::PathBuf, sync::Arc};
use tokio::time::{Instant, timeout_at};

/// A list of jobs has at most this many.
pub(super) const LISTED: usize = 100;

/// How a call names its job: by its id, by one of its runs, by its checkpoint, or by the caller's folder.
pub struct JobQuery {
    noun: &'static str,
    name: Option<String>,
    caller_dir: Option<PathBuf>,
}

impl JobQuery {
    pub fn plan(name: Option<String>, caller_dir: Option<PathBuf>) -> Self {
        Self { noun: "plan", name, caller_dir }
    }

    pub fn handoff(name: Option<String>, caller_dir: Option<PathBuf>) -> Self {
        Self { noun: "handoff", name, caller_dir }
    }

    pub async fn find(self, reader: &Reader) -> Result<Arc<Job>> {
        reader.blocking(move |view| self.look_up(view)).await
    }

    fn what(&self) -> &'static str {
        if self.noun == "plan" { "board" } else { "handoff" }
    }

    fn see_list(&self) -> String {
        format!("`cwctl {} list` shows them.", self.noun)
    }

    fn missing(&self, problem: String) -> Error {
        Error::new(ErrorKind::NotFound, problem, self.see_list())
    }

    fn look_up(&self, view: &View) -> Result<Arc<Job>> {
        let what = self.what();
        let Some(name) = &self.name else {
            let dir = self.caller_dir.as_ref().and_then(|dir| dir.canonicalize().ok());
            let dir =
                dir.ok_or_else(|| Error::invalid(format!("no {what} was named"), self.see_list()))?;
            return self
                .only_one(view, &dir.display().to_string(), |job| dir.starts_with(&job.top));
        };
        if let Some(run) = RunId::parse(name) {
            let id = view.run(&run)?.status.part_of.clone();
            return self.by_id(
                view,
                &id.ok_or_else(|| self.missing(format!("run {run} belongs to no {what}")))?,
            );
        }
        let checkpoint = match CheckpointId::parse(name) {
            Some(id) => id,
            None if name.starts_with('/') => find_checkpoint(view, name)?.id,
            None => return self.by_id(view, name),
        };
        self.only_one(view, &format!("the checkpoint {checkpoint}"), |job| {
            job.checkpoint.id == checkpoint
        })
    }

    fn by_id(&self, view: &View, id: &str) -> Result<Arc<Job>> {
        match is_job_id(id).then(|| view.job(id)) {
            Some(Ok(job)) if job.noun() == self.noun => Ok(job),
            Some(Ok(other)) => {
                let hint = format!("See `{}`.", other.command("status"));
                Err(self.missing(format!("{id} is not a {}", self.what())).with_hint(hint))
            }
            Some(Err(error)) if error.kind == ErrorKind::Io => Err(error),
            Some(Err(_)) | None => {
                let jobs = view.all_jobs();
                let ids =
                    jobs.iter().filter(|job| job.noun() == self.noun).map(|job| job.id.as_str());
                let hint = suggest(id, ids).unwrap_or(self.see_list());
                Err(self.missing(format!("there is no {} `{id}`", self.what())).with_hint(hint))
            }
        }
    }

    /// The one open job for a place, or else its newest job.
    fn only_one(
        &self,
        view: &View,
        place: &str,
        is_there: impl Fn(&Job) -> bool,
    ) -> Result<Arc<Job>> {
        let is_wanted = |job: &Job| job.noun() == self.noun && is_there(job);
        let open = Vec::from_iter(view.open_jobs().filter(|job| is_wanted(job)));
        match open[..] {
            [] => match view.all_jobs().iter().find(|job| is_wanted(job)) {
                Some(newest) => view.job(&newest.id),
                None => Err(self.missing(format!("there is no {} for {place}", self.what()))),
            },
            [only] => Ok(only.clone()),
            _ => Err(Error::invalid(
                format!("more than one {} is open for {place}", self.what()),
                format!("Name one: {}.", some_of(open.iter().map(|job| &job.id), 5)),
            )),
        }
    }
}

/// A job and its survey, in one snapshot.
pub struct JobView {
    pub view: View,
    pub job: Arc<Job>,
    pub survey: Survey,
}

impl JobView {
    /// `known` stands in for a job that is not on record, as in a dry run.
    pub fn of(view: &View, known: &Arc<Job>) -> Self {
        Self::exactly(view, view.job(&known.id).unwrap_or(known.clone()))
    }

    pub fn exactly(view: &View, job: Arc<Job>) -> Self {
        Self { survey: job.survey(view), view: view.clone(), job }
    }

    /// The group's budget, once the job has a group.
    pub(super) fn budget(&self) -> Option<Budget> {
        match self.view.find_group(&self.job.id) {
            Ok(Some(group)) if self.job.shares_budget() => group.terms.budget,
            _ => self.job.options.budget,
        }
    }

    pub(super) fn attention(&self) -> Vec<workflow::Need> {
        self.survey.needs.iter().map(describe_need).collect()
    }
}

pub(super) fn describe_need(need: &Need) -> workflow::Need {
    build!(workflow::Need {
        kind: need.kind.as_str().to_owned(),
        message: need.message.clone(),
        remedy: need.action.to_string(),
        task: need.task.clone(),
        run: need.run.clone(),
        seq: need.seq,
    })
}

/// If the daemon stops first, a client repeats its call on the next.
pub async fn job_when(
    reader: &Reader,
    job: &Arc<Job>,
    is_reached: impl Fn(&JobView) -> bool,
) -> Result<JobView> {
    let reached = reader.when(|view| Ok(Some(JobView::of(view, job)).filter(&is_reached)));
    reader.leaving.run_until_cancelled(reached).await.unwrap_or_else(|| {
        let hint = format!("It goes on with the next daemon: see `{}`.", job.command("status"));
        Err(Error::new(ErrorKind::NoDaemon, "the daemon is stopping", hint))
    })
}

/// The job once it has made all the moves that follow at once.
pub async fn settled(reader: &Reader, job: &Arc<Job>) -> Result<JobView> {
    job_when(reader, job, |now| now.survey.next.is_none()).await
}

/// Waits until the job rests, or has a need that is newer than `after`. Also returns whether the wait expired.
pub async fn await_job(
    reader: &Reader,
    query: JobQuery,
    seconds: Option<f64>,
    after: Option<u64>,
) -> Result<(JobView, bool)> {
    let seconds = seconds.unwrap_or(Wait::DEFAULT_SECONDS);
    let deadline = Instant::now() + validate::wait_seconds(seconds)?;
    reader.view().check_cursor(after.unwrap_or(0))?;
    let job = query.find(reader).await?;
    let is_over = |JobView { survey, .. }: &JobView| {
        !survey.is_busy
            || (survey.next.is_none() && survey.needs.iter().any(|need| Some(need.seq) > after))
    };
    match timeout_at(deadline, job_when(reader, &job, is_over)).await {
        Ok(now) => Ok((now?, false)),
        Err(_) => Ok((JobView::of(&reader.view(), &job), true)),
    }
}

/// Blocks. Whether a job has taken this plan up, and how many handoffs it has had.
pub fn uptake(view: &View, plan: &CheckpointId) -> (bool, usize) {
    let mut jobs = view.all_jobs();
    jobs.retain(|job| job.checkpoint.id == *plan);
    let is_given_up = |job| {
        matches!(
            JobView::of(view, job).survey.state,
            JobState::Board(PlanState::Stopped)
                | JobState::Handoff(HandoffState::Stopped | HandoffState::Failed)
        )
    };
    (!jobs.iter().all(is_given_up), jobs.iter().filter(|job| job.handoff().is_some()).count())
}
