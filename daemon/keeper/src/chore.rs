//! The one step of a chore: a change in Git that a user asked the daemon for.

use super::{Conclusion, Keeper, control::Control, integration, steps::WINDING_UP};
use crate::{
    folder::discarded_file,
    spec::{Chore, ChoreTask, RunSpec},
};
use cwctl_core::run::{Ending, WorktreeChange};
use cwctl_git::{
    Git, Repo,
    discarded::{Discarded, EditedSince},
    land::{self, Landing},
    some_paths,
    store::Store,
    work::Work,
};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, RunId,
    status::{Failure, FailureKind},
};
use cwctl_system::{
    files::{self, Durability},
    root::Root,
};
use cwctl_worktree::{Proof, Stage, Worktree, archive, lend, loss, remove};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

pub async fn run(keeper: &Keeper, chore: &Chore) -> Conclusion {
    if keeper.control.stop.is_cancelled() {
        return Ending::Stopped.into();
    }
    keeper.control.observe(|seen| (seen.phase, seen.started_at) = (None, Some(Timestamp::now())));
    let done = match &chore.task {
        ChoreTask::Integrate(task) => integration::run(keeper, &chore.of, task).await.map(Some),
        _ => {
            let (spec, chore, control) =
                (keeper.spec.clone(), chore.clone(), keeper.control.clone());
            let (root, env) = (Root::at(keeper.marker.root.clone()), keeper.own_env());
            let work = move |cancel| {
                Doing { spec: &spec, of: &chore.of, root, env, control, cancel }.task(&chore.task)
            };
            keeper.offload(WINDING_UP, work).await.map(|()| None)
        }
    };
    match done {
        Ok(integration) => Conclusion { integration, ..Ending::Finished.into() },
        Err(refusal) => {
            let ending = Ending::Failed(Failure::new(FailureKind::Refused, &refusal.message));
            Conclusion { refusal: Some(refusal), ..ending.into() }
        }
    }
}

struct Doing<'a> {
    spec: &'a RunSpec,
    of: &'a RunId,
    root: Root,
    env: Environment,
    control: Control,
    cancel: CancellationToken,
}

impl Doing<'_> {
    fn task(&self, task: &ChoreTask) -> Result<()> {
        let run = self.of;
        match task {
            ChoreTask::Integrate(_) => unreachable!("an integration has steps of its own"),
            ChoreTask::Land { span, branch, checkout, from, to } => {
                let (git, end) = (self.git(&span.repo)?, span.end.as_ref().unwrap_or(&span.start));
                let work = Work { start: &span.start, end };
                land::require_no_rebase(&git.repo, branch)?;
                let reviewed = &work.reviewed(&git, Some(from))?;
                let landing = Landing { branch, from, to, work, reviewed, discarded_file: None };
                let problem = format!("`{branch}` moved while the merged tree was checked");
                let moved = || Error::new(ErrorKind::TreeChanged, problem, "Nothing was landed. Finish again.");
                land::land(&git, &landing, checkout.as_deref())?.then_some(()).ok_or_else(moved)
            }
            ChoreTask::BringBack => self.bring_back(),
            ChoreTask::Restore => self.change_worktree(archive::restore),
            ChoreTask::Archive => self.change_worktree(archive::archive),
            ChoreTask::Discard => {
                self.change_worktree(|worktree| remove::remove(worktree, ).and_then(|()| archive::drop_archive(worktree, )))
            }
            ChoreTask::Remove { integrated } => self.change_worktree(|worktree| {
                let Some(cause) = loss::loss(worktree, Proof::Saved(integrated.as_ref())) else {
                    return remove::remove(worktree, );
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

    fn bring_back(&self) -> Result<()> {
        let file = discarded_file(&self.store(), self.of);
        let mut discarded: Discarded = files::read_json(&file)?;
        let edited = discarded.bring_back(&self.git(&discarded.repo)?)?;
        discarded.is_restored = true;
        files::replace_json(&file, &discarded, Durability::Synced)?;
        self.control.warn(discarded.restored_warning());
        let (problem, paths, hint) = match edited {
            None => return Ok(()),
            Some(EditedSince::Marked(paths)) => (
                "the work is back, but conflicts with later edits in",
                paths,
                "Choose between the two versions there. Your later edit is the upper one.",
            ),
            Some(EditedSince::Left(paths)) => (
                "the work is back, except in files that were restored before and have been edited since:",
                paths,
                "They stay as they are. To have one back as the run found it, move yours away and restore again.",
            ),
        };
        Err(Error::new(ErrorKind::Conflict, format!("{problem} {}", some_paths(paths)), hint))
    }

    fn store(&self) -> Store {
        Store(self.root.snapshots(self.spec.first_attempt()))
    }

    fn git(&self, repo: &Repo) -> Result<Git> {
        self.store().open(&Git::new(repo.clone(), &self.env)?.until(self.cancel.clone()))
    }

    fn change_worktree(&self, change: impl FnOnce(&mut Worktree) -> Result<()>) -> Result<()> {
        let mut worktree = Worktree::open(&self.root, self.spec.first_attempt(), &self.env)?;
        worktree.stop_git_on(self.cancel.clone());
        let exists = |worktree: &Worktree| {
            !matches!(worktree.record.stage, Stage::Reserved | Stage::Removed | Stage::Restoring)
        };
        let existed = exists(&worktree);
        let changed = lend::take_back(&mut worktree).and_then(|()| change(&mut worktree));
        self.control.observe(|seen| {
            seen.worktree = Some(worktree.record.describe());
            seen.worktree_changes.extend(match (existed, exists(&worktree)) {
                (false, true) if changed.is_ok() => Some(WorktreeChange::Created),
                (true, false) => Some(WorktreeChange::Removed),
                _ => None,
            });
        });
        changed
    }
}
