//! The one step of a chore: a change in Git that a user asked the daemon for.

use super::{Conclusion, Keeper, control::Control, steps::WINDING_UP};
use crate::{
    checkout::{
        Git,
        integrate::Work,
        store::{Span, Store},
    },
    run::state::{
        outcome::{Ending, News},
        request::{Chore, Request, Task},
    },
    store::root::Root,
    worktree::{Proof, Stage, Worktree},
};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, RunId,
    review::Integration,
    status::{Failure, FailureKind},
};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

pub async fn run(keeper: &Keeper, chore: &Chore) -> Conclusion {
    if keeper.control.stop.is_cancelled() {
        return Ending::Stopped.into();
    }
    keeper.control.observe(|seen| (seen.phase, seen.started_at) = (None, Some(Timestamp::now())));
    let (request, chore, control) = (keeper.request.clone(), chore.clone(), keeper.control.clone());
    let (root, env) = (Root::at(keeper.marker.root.clone()), keeper.own_env());
    let work = move |cancel| {
        Doing { request: &request, of: &chore.of, root, env, control, cancel }.task(&chore.task)
    };
    match keeper.offload(WINDING_UP, work).await {
        Ok(integration) => Conclusion { integration, ..Ending::Finished.into() },
        Err(refusal) => {
            let ending = Ending::Failed(Failure::new(FailureKind::Refused, &refusal.message));
            Conclusion { refusal: Some(refusal), ..ending.into() }
        }
    }
}

struct Doing<'a> {
    request: &'a Request,
    of: &'a RunId,
    root: Root,
    env: Environment,
    control: Control,
    cancel: CancellationToken,
}

impl Doing<'_> {
    fn task(&self, task: &Task) -> Result<Option<Integration>> {
        let run = self.of;
        match task {
            Task::Integrate { span, branch, checkout, message, time, began_on_target, remedy } => {
                let (git, end) = (self.git(span)?, span.end.as_ref().unwrap_or(&span.start));
                let work = Work { start: &span.start, end, message, time: *time, began_on_target: *began_on_target };
                work.integrate(&git, branch, checkout.as_deref()).map(Some).map_err(|error| {
                    match error.hint.is_empty() {
                        true => error.with_hint(format!("Nothing was changed. {remedy}")),
                        false => error,
                    }
                })
            }
            Task::Land { span, branch, checkout, from, to } => {
                let end = span.end.as_ref().unwrap_or(&span.start);
                let work = Work { start: &span.start, end, message: "", time: Timestamp::now(), began_on_target: false };
                let has_landed = work.land(&self.git(span)?, branch, checkout.as_deref(), [from, to])?;
                let problem = format!("`{branch}` moved while the merged tree was checked");
                has_landed.then_some(None).ok_or_else(|| Error::new(ErrorKind::TreeChanged, problem, "Nothing was landed. Finish again."))
            }
            Task::Restore => self.change_worktree(Worktree::restore),
            Task::Archive => self.change_worktree(Worktree::archive),
            Task::Discard => {
                self.change_worktree(|it| it.remove().and_then(|()| it.drop_archive()))
            }
            Task::Remove { integrated } => self.change_worktree(|worktree| {
                let Some(cause) = worktree.loss(Proof::Saved(integrated.as_ref())) else {
                    return worktree.remove();
                };
                worktree.record.info.kept_because = Some(cause.clone());
                worktree.save()?;
                let first = match integrated {
                    Some(_) => "Take from it what you need".to_owned(),
                    None => format!("`cwctl diff {run}` shows what can be accepted and integrated. Do that"),
                };
                Err(Error::new(
                    ErrorKind::WouldLoseWork,
                    format!("removing {} would lose work: {cause}", worktree.record.info.path.display()),
                    format!("{first}, or save all of it with `cwctl worktree remove {run} --archive`. `--discard` throws it away."),
                ))
            }),
        }
    }

    fn git(&self, span: &Span) -> Result<Git> {
        let git = Git::new(span.repo.clone(), &self.env)?.until(self.cancel.clone());
        Store(self.root.snapshots(self.request.first_attempt())).open(&git)
    }

    fn change_worktree(
        &self,
        change: impl FnOnce(&mut Worktree) -> Result<()>,
    ) -> Result<Option<Integration>> {
        let mut worktree = Worktree::open(&self.root, self.request.first_attempt(), &self.env)?;
        worktree.stop_git_on(self.cancel.clone());
        let exists = |it: &Worktree| {
            !matches!(it.record.stage, Stage::Reserved | Stage::Removed | Stage::Restoring)
        };
        let existed = exists(&worktree);
        let changed = change(&mut worktree);
        self.control.observe(|seen| {
            seen.worktree = Some(worktree.record.describe());
            seen.news.extend(match (existed, exists(&worktree)) {
                (false, true) if changed.is_ok() => Some(News::Created),
                (true, false) => Some(News::Removed),
                _ => None,
            });
        });
        changed.map(|()| None)
    }
}
