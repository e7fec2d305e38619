//! Sends a drafted board to another machine's daemon.

use super::Detached;
use crate::{
    daemon::Daemon,
    machines::{
        near::{send_luggage, unexpected},
        parcel::{Luggage, Shipped, left_behind, restrictions_of},
        pool,
        project::{Project, Source},
        wire::{FromFar, Request, ToFar},
    },
    role,
    settings::Settings,
    specs::{
        fork::draft_fork,
        inherit::users_checkout,
        task::{task_options, task_origin},
    },
    views::{View, checkpoints::pinned_checkpoint},
};
use cwctl_agents::{self as agent, travel::Restrictions};
use cwctl_core::{environment::Submitter, job::Job};
use cwctl_git::{Git, Repo, config::Config, pack, store::Store};
use cwctl_keeper::spec::Machine;
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result,
    checkpoint::{Checkpoint, CheckpointState},
    plan::{Plan, StartPlan},
    status::WarningKind,
    workflow::RunOptions,
};
use cwctl_system::{
    blocking, digest,
    files::{self, FORMAT_VERSION},
    root::Root,
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

#[derive(Serialize, Deserialize)]
pub struct Handover {
    /// The same for the same request, so that a repeat finds the first board.
    pub key: String,
    pub project: Project,
    pub base: ObjectId,
    /// The branch that `base` is the tip of.
    pub target: Option<String>,
    pub inputs: Vec<Shipped>,
    /// The place of the checkpoint's folder among the inputs.
    pub checkpoint: PathBuf,
    /// By the name of each agent.
    pub restrictions: BTreeMap<String, Restrictions>,
    pub start: StartPlan,
    /// The tasks that are to be done, as they were shown here.
    pub open_tasks: Vec<String>,
}

/// Blocks. Refuses a board that would need something of this machine's while it runs.
pub fn require_detachable(
    root: &Root,
    job: &Job,
    checkpoint: &Checkpoint,
    git: &Git,
    env: &Environment,
) -> Result<()> {
    let machine = the_machine(root, job, env)?;
    let roles = job
        .tasks
        .iter()
        .filter_map(|task| task.role.as_deref())
        .chain(["implementation", "reviewer"]);
    let has_role_file =
        |name: &&str| role::resolve(root, env, name).is_ok_and(|(role, _)| role.file.is_some());
    let needs = if machine.settings.slurm.is_some() {
        "a daemon that stays on a cluster's login node".to_owned()
    } else if job.the_board().ends_in == Some(cwctl_protocol::plan::EndsIn::PullRequest) {
        "your login at your remote, for --pr".to_owned()
    } else if checkpoint.state != CheckpointState::Pinned {
        "the end of this turn".to_owned()
    } else if job.options.pool.is_some() {
        "your pool file".to_owned()
    } else if let Some(name) = roles.into_iter().find(has_role_file) {
        format!("the file of your role `{name}`")
    } else if let Some(task) = job.tasks.iter().find(|task| !task.on.is_empty() && !task.is_ticked)
    {
        format!("the machines that the task {} names", task.id)
    } else if Config::read(git)?.is_true("commit.gpgsign") {
        "your key, since you sign your commits".to_owned()
    } else {
        return Ok(());
    };
    let hint = "Leave --detach out. The tasks then run there all the same, and those that have begun go on while this machine sleeps.";
    Err(Error::invalid(format!("this board cannot be detached, since it needs {needs}"), hint))
}

fn the_machine(root: &Root, job: &Job, env: &Environment) -> Result<Machine> {
    match job.options.on.as_deref() {
        Some([name]) if pool::leaves(&job.options.on) => {
            pool::named(&Settings::load(root, env, &job.cwd)?.machines, name)
        }
        _ => Err(Error::invalid(
            "a board is detached to one other machine",
            "Name exactly one with --on.",
        )),
    }
}

/// `job` is drafted from `call`, and all of it has been tried on the machine.
pub async fn hand_over(
    daemon: &Arc<Daemon>,
    mut job: Job,
    call: StartPlan,
    submitter: Submitter,
) -> Result<Plan> {
    let scratch = files::scratch_dir(&daemon.root.staging())?;
    let (env, store) = (submitter.env.clone(), Store(scratch.path().to_owned()));
    let prepare = move |daemon: &Daemon| -> Result<_> {
        let machine = the_machine(&daemon.root, &job, &submitter.env)?;
        let git = Git::new(job.the_board().repo.read()?, &submitter.env)?;
        if !machine.settings.include_files {
            job.warn(left_behind(&store.open(&git)?, &machine)?);
        }
        let packed = pack_board(&daemon.view(), &job, call, &machine, &submitter)?;
        Ok((daemon.machines.remember(&machine, &submitter.env)?, git, job, packed))
    };
    let (address, git, job, (handover, luggage)) = daemon.blocking(prepare).await?;
    let request = Request::HandOver {
        offer: luggage.offer(Some(&handover.project)),
        passed: pool::passed(&address.machine, &env),
    };
    let (FromFar::Unbegun { wants, .. }, mut session) =
        daemon.machines.ask(&address, request, None).await?
    else {
        return Err(unexpected(&address));
    };
    let (pack, wanted) =
        (scratch.path().join("pack"), [handover.project.head.clone(), handover.base.clone()]);
    let (file, known) = (pack.clone(), wants.has_commits.clone());
    blocking(move || pack::write_if_lacking(&git, &wanted, &known, &file)).await?;
    let (key, project) = (handover.key.clone(), handover.project.key.clone());
    let broken = |cause| {
        address.unreachable(cause).with_hint(
            "The board may have begun there. The same command finds it, and starts no second one.",
        )
    };
    send_luggage(&mut session.sender, &luggage, &wants, &pack).await.map_err(broken)??;
    session.sender.send(&ToFar::HandOver(Box::new(handover))).await.map_err(broken)?;
    let reply = match session.answer(None).await.map_err(broken)? {
        FromFar::Reply(reply) => reply,
        FromFar::Refused(error) => return Err(error.at(&address.machine.name)),
        _ => return Err(unexpected(&address)),
    };
    let mut plan: Plan = serde_json::from_value(reply).map_err(|_| unexpected(&address))?;
    let (id, machine) = (plan.id.clone(), address.machine.name);
    let board =
        Detached { format_version: FORMAT_VERSION, id, machine, project, key, job, is_over: false };
    board.show_from_here(&mut plan);
    daemon.blocking(move |daemon| board.save(&daemon.root)).await?;
    Ok(plan)
}

impl Detached {
    /// Gives the other daemon's description of the board what only this one knows.
    pub(super) fn show_from_here(&self, plan: &mut Plan) {
        plan.detached_to = Some(self.machine.clone());
        plan.on = vec![self.machine.clone()];
        plan.cwd.clone_from(&self.job.cwd);
        // What is uncommitted there is only the user's settings.
        plan.warnings.retain(|warning| warning.kind != WarningKind::NotCarried);
        let own = self
            .job
            .warnings
            .iter()
            .filter(|own| plan.warnings.iter().all(|theirs| theirs.kind != own.kind));
        plan.warnings.extend(Vec::from_iter(own.cloned()));
    }
}

fn pack_board(
    view: &View,
    job: &Job,
    call: StartPlan,
    machine: &Machine,
    submitter: &Submitter,
) -> Result<(Handover, Luggage)> {
    let (root, env, board) = (&view.root, &submitter.env, job.the_board());
    let top = Repo::top_of(&job.cwd).unwrap_or(&job.cwd);
    let git = Git::discover(&users_checkout(root, top), env)?;
    let (folder, includes) =
        (job.cwd.strip_prefix(top).unwrap_or("".as_ref()), machine.settings.include_files);
    let mut luggage = Luggage::default();
    let project = Source { root, git: &git, env, folder, includes }
        .describe(&board.base_revision, &mut luggage)?;
    let (checkpoint, mut inputs) = luggage.add_checkpoint(&job.checkpoint.dir)?;

    // A retry or an amendment there may choose any agent.
    let task = job.tasks.iter().find(|task| !task.is_ticked);
    let task =
        task.ok_or_else(|| Error::new(ErrorKind::WrongState, "the board has no open task", ""))?;
    let start = task_options(job, task, task.workers.first());
    let origin = task_origin(pinned_checkpoint(view, &job.checkpoint)?, &start, env)?;
    let spec = draft_fork(view, start, origin, None, submitter)?.spec;
    let mut restrictions = BTreeMap::new();
    for (name, mut fork) in
        agent::all_names().filter_map(|name| Some((name.to_owned(), spec.fork()?.clone())))
    {
        fork.requested.agent.clone_from(&name);
        fork.cli.program.agent.clone_from(&name);
        let mut brought = restrictions_of(&spec, &fork, env)?;
        inputs.extend(luggage.add_guards(&mut brought)?);
        restrictions.insert(name, brought);
    }

    let mut options = cwctl_protocol::run::Start::clone(&job.options);
    options.on = None;
    options.check.get_or_insert_default();
    if options.setup.is_none() {
        options.setup =
            Some(Settings::load(root, env, &job.cwd)?.worktree.setup.unwrap_or_default());
    }
    let mut start = call.with_options(options);
    (start.detach, start.parallel) = (false, job.policy.parallel);
    let request = serde_json::json!([
        &start,
        &job.checkpoint.id,
        &board.base_revision,
        super::boards(root).len()
    ]);
    let open_tasks =
        job.tasks.iter().filter(|task| !task.is_ticked).map(|task| task.id.clone()).collect();
    let handover = Handover {
        key: digest::of(request.to_string()).as_str()[..16].to_owned(),
        project,
        base: board.base_revision.clone(),
        target: board.target_branch.clone().filter(|_| board.began_on_target),
        inputs,
        checkpoint,
        restrictions,
        start,
        open_tasks,
    };
    Ok((handover, luggage))
}
