//! Finishes a detached board: its own daemon merges and checks, and the result lands here.

use super::Detached;
use crate::{
    admission::admit_for_caller,
    daemon::Daemon,
    jobs::todo::PinnedTodo,
    machines::{
        near::{send_luggage, unexpected},
        parcel::Luggage,
        wire::{BoardCall, Cargo, FromFar, Request, ToFar},
    },
    review::{
        chores::require_done,
        work::{existing_branch, place_of},
    },
    views::{View, checkpoints::pinned_checkpoint, runs::ending_of},
};
use cwctl_core::{environment::Submitter, lease::require_unleased};
use cwctl_git::{
    Git, branch,
    pack::{self, Trust},
    snapshot::Snapshot,
    store::Span,
};
use cwctl_keeper::spec::{Chore, ChoreTask, RunSpec, Work};
use cwctl_protocol::{
    Error, ErrorKind, Result, RunId,
    plan::{Landed, Plan, PlanState, TaskState},
    status::{Warning, WarningKind},
};
use cwctl_system::{blocking, files};
use cwctl_worktree::transfer::require_ids;
use serde_json::{Map, Value, json};
use std::sync::Arc;

pub(super) async fn finish(
    daemon: &Arc<Daemon>,
    mut board: Detached,
    mut params: Map<String, Value>,
    submitter: Submitter,
) -> Result<Plan> {
    if params.get("pr").is_some_and(|pr| pr == true) {
        let problem =
            "a detached board opens no pull request, since its machine has no login at your remote";
        return Err(Error::invalid(problem, "Finish it without --pr, and push the result."));
    }
    let own = board.job.the_board();
    let asked = params.get("into").and_then(Value::as_str).map(str::to_owned);
    let into = asked.or(own.target_branch.clone().filter(|_| own.ends_in.is_none()));
    let (git, base) = (Git::new(own.repo.read()?, &submitter.env)?, own.base_revision.clone());
    let own_git = git.clone();
    let look = move |view: &View| {
        let target = into.map(|name| existing_branch(&own_git, &name, None)).transpose()?;
        // Whatever can be refused is refused before the board is finished there.
        target
            .iter()
            .try_for_each(|(name, _)| require_unleased(view, &place_of(&own_git, name)?.1, None))?;
        Ok::<_, Error>(target)
    };
    let target = daemon.reader.blocking(look).await?;
    params.insert("into".to_owned(), json!(target.as_ref().map(|(name, _)| name)));

    let (address, scratch) =
        (board.address(daemon, &submitter.env)?, files::scratch_dir(&daemon.root.staging())?);
    let call = BoardCall {
        is_finish: true,
        ..board.request(&address, "plan.finish", params, &submitter.env)
    };
    let (FromFar::Unbegun { wants, .. }, mut session) =
        daemon.machines.ask(&address, Request::Board(call), None).await?
    else {
        return Err(unexpected(&address));
    };
    let (outgoing, tip) = (
        scratch.path().join("outgoing"),
        Vec::from_iter(target.iter().map(|(_, tip)| tip.clone())),
    );
    let (own_git, file, known) = (git.clone(), outgoing.clone(), wants.has_commits.clone());
    blocking(move || pack::write_if_lacking(&own_git, &tip, &known, &file)).await?;
    let broken = |cause| {
        address
            .unreachable(cause)
            .with_hint("Nothing has landed here. Finish again once it answers.")
    };
    send_luggage(&mut session.sender, &Luggage::default(), &wants, &outgoing)
        .await
        .map_err(broken)??;
    session.sender.send(&ToFar::Target(target.clone(), base)).await.map_err(broken)?;
    let mut plan: Plan = match session.answer(Some(scratch.path())).await.map_err(broken)? {
        FromFar::Reply(reply) => serde_json::from_value(reply).map_err(|_| unexpected(&address))?,
        FromFar::Refused(error) => return Err(error.at(&address.machine.name)),
        _ => return Err(unexpected(&address)),
    };
    let landed = plan.landed.clone().ok_or_else(|| unexpected(&address))?;
    require_ids(&[landed.before.clone(), landed.commit.clone()])?;
    let (own_git, received) = (git.clone(), scratch.path().join(Cargo::Pack.name()));
    blocking(move || pack::read(&own_git, &received, Trust::Workers)).await?;

    board.show_from_here(&mut plan);
    // Its name there is the far side's to choose, and the branches here are not.
    plan.branch = board.branch_here();
    let (own_git, name, commit) = (git.clone(), plan.branch.clone(), landed.commit.clone());
    blocking(move || keep_on_branch(&own_git, &name, &commit)).await?;
    let Some((into, _)) = target else {
        plan.landed.iter_mut().for_each(|landed| landed.branch.clone_from(&plan.branch));
        board.is_over = true;
        return daemon.blocking(move |daemon| board.save(&daemon.root)).await.map(|()| plan);
    };
    land(daemon, &board, &git, &into, &landed, submitter).await?;
    let clear_up = move |daemon: &Daemon| {
        tick(&daemon.view(), &board, &mut plan);
        if !board.job.the_board().is_branch_named {
            branch::delete(&git, &plan.branch, &landed.commit)?;
        }
        board.is_over = true;
        board.save(&daemon.root).map(|()| plan)
    };
    daemon.blocking(clear_up).await
}

impl Detached {
    /// The branch that keeps its finished work here.
    fn branch_here(&self) -> String {
        let own = self.job.the_board();
        let letters = String::from_iter(
            self.id.chars().filter(|letter| letter.is_ascii_lowercase() || *letter == '-'),
        );
        if own.is_branch_named {
            own.branch.clone()
        } else {
            own.branch.replace(&self.job.id, &letters)
        }
    }

    /// A board that is finished there is not finished until its work is here.
    pub(super) fn show_what_is_here(&self, plan: &mut Plan) {
        plan.warnings.retain(|warning| warning.kind != WarningKind::NotTicked);
        plan.landed.iter_mut().for_each(|landed| landed.ticked = None);
        if plan.state == PlanState::Finished && !self.is_over {
            (plan.state, plan.landed) = (PlanState::Ready, None);
            plan.next_action =
                Some(format!("cwctl plan finish {}, which brings its work here", self.id));
        }
    }
}

/// Makes the branch, or moves it forward.
fn keep_on_branch(git: &Git, name: &str, commit: &cwctl_protocol::ObjectId) -> Result<()> {
    match git.branch_tip(name)? {
        None => branch::create(git, name, commit),
        Some(tip) if git.is_ancestor(commit, &tip)? => Ok(()),
        Some(tip) if git.is_ancestor(&tip, commit)? && git.checkout_of(name)?.is_none() => {
            git.call("update-ref").arg(format!("refs/heads/{name}")).args([commit, &tip]).run()
        }
        Some(_) => Err(Error::new(
            ErrorKind::Exists,
            format!("the branch `{name}` here has other commits, or is checked out"),
            "Rename it, and finish again.",
        )),
    }
}

async fn land(
    daemon: &Arc<Daemon>,
    board: &Detached,
    git: &Git,
    into: &str,
    landed: &Landed,
    submitter: Submitter,
) -> Result<()> {
    let (git, branch, landed) = (git.clone(), into.to_owned(), landed.clone());
    let (base, kept_on, id) =
        (board.job.the_board().base_revision.clone(), board.branch_here(), board.id.clone());
    let draft = move || {
        let (Landed { before, commit, .. }, (_, tip)) =
            (landed, existing_branch(&git, &branch, None)?);
        if git.is_ancestor(&commit, &tip)? {
            return Ok(None);
        }
        if tip != before || !git.is_ancestor(&tip, &commit)? {
            return Err(Error::new(
                ErrorKind::TreeChanged,
                format!("`{branch}` has moved since the merged tree was checked"),
                format!(
                    "Nothing was landed. The work is on your branch `{kept_on}`: merge that with Git, and finish again."
                ),
            ));
        }
        let span = Span::new(
            &git.repo,
            &Snapshot::of_commit(&git, &base)?,
            Some(&Snapshot::of_commit(&git, &commit)?),
        );
        let (checkout, scope) = place_of(&git, &branch)?;
        let task =
            ChoreTask::Land { span: Box::new(span), branch, checkout, from: tip, to: commit };
        let work = Work::Chore(Box::new(Chore { of: RunId::default(), task }));
        Ok(Some(RunSpec { task_id: id, ..RunSpec::plain("chore", scope, work) }))
    };
    let Some(spec) = blocking(draft).await? else { return Ok(()) };
    let chore = admit_for_caller(daemon, spec.into(), daemon.vault.reference(submitter)).await?;
    require_done(daemon, &ending_of(&daemon.reader, &chore).await?)
}

/// The work has landed, so whatever fails here is only a warning.
fn tick(view: &View, board: &Detached, plan: &mut Plan) {
    let has_landed = |id: &str| {
        plan.tasks.iter().any(|task| task.id == id && task.state == TaskState::Integrated)
    };
    let parts = Vec::from_iter(
        board.job.tasks.iter().filter(|task| has_landed(&task.id)).map(|task| task.part.clone()),
    );
    let tick = || {
        PinnedTodo::of(&board.job, &pinned_checkpoint(view, &board.job.checkpoint)?)?.tick(&parts)
    };
    let (ticked, warning) = tick().unwrap_or_else(|error| {
        (None, Some(Warning::new(WarningKind::NotTicked, format!("no box was ticked: {error}"))))
    });
    plan.warnings.retain(|warning| warning.kind != WarningKind::NotTicked);
    plan.warnings.extend(warning);
    plan.landed.iter_mut().for_each(|landed| landed.ticked.clone_from(&ticked));
}
