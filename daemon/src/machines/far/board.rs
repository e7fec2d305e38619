//! Gives a board to this machine's own daemon, and passes calls on to it.

use super::{Host, checkout, unpack};
use crate::machines::{
    detached::Handover,
    wire::{BoardCall, Cargo, Offer, Receiver, Sender, ToFar},
};
use cwctl_agents::travel::Restrictions;
use cwctl_checkpoint::{self as checkpoint, PLAN, TODO};
use cwctl_client::Client;
use cwctl_git::{
    Git, Repo,
    pack::{self, Trust},
};
use cwctl_protocol::{
    Error, ErrorKind, ObjectId, Result, VERSION, endpoint,
    plan::{Plan, StartPlan, TaskState},
};
use cwctl_system::{
    blocking,
    files::{self, Durability},
};
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

/// In a project's folder: a folder for each of its boards, by its key.
const BOARDS: &str = "boards";
/// In a board's folder, once it is finished or cleared.
const OVER: &str = "over";
/// In a stand-in's Git folder, which no worker can write to.
const RESTRICTIONS: &str = "restrictions.json";

/// Blocks. What the user of a detached board has brought for this agent. None in any other checkout.
pub fn brought_to(checkout: &Path, agent: &str) -> Option<Restrictions> {
    let is_stand_in =
        checkout.ancestors().nth(4).is_some_and(|folder| folder.ends_with(super::GUESTS));
    let file = is_stand_in.then(|| checkout.join(".git").join(RESTRICTIONS))?;
    files::read_json::<BTreeMap<String, Restrictions>>(&file).ok()?.remove(agent)
}

/// The folder of each detached board.
pub(super) fn folders(host_projects: &Path) -> Vec<PathBuf> {
    let inside = |folder: PathBuf| {
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    inside(host_projects.to_owned())
        .flat_map(|project| inside(project.with_extension(BOARDS)))
        .collect()
}

/// A board that is not over stays, even if the near side has no record of it.
pub(super) fn is_over(folder: &Path) -> bool {
    folder.join(OVER).exists()
}

fn folder_of(host: &Host, project: &str, key: &str) -> PathBuf {
    host.projects().join(project).with_extension(BOARDS).join(key)
}

async fn connect() -> Result<Client> {
    let client = Client::connect_or_start(&endpoint::control_root()?).await?;
    if client.daemon().version != VERSION {
        let problem = format!("its daemon is of version {}", client.daemon().version);
        return Err(Error::new(
            ErrorKind::WrongState,
            problem,
            "Run `cwctl daemon restart` there.",
        ));
    }
    Ok(client)
}

pub(super) async fn take_over(
    host: &Host,
    offer: Offer,
    receiver: &mut Receiver,
    sender: &mut Sender,
) -> io::Result<Result<Value>> {
    let scratch = files::scratch_dir(&host.root.staging()).map_err(io::Error::other)?;
    let ToFar::HandOver(handover) =
        unpack::receive(host, offer, scratch.path(), receiver, sender).await?
    else {
        return Err(io::Error::other("no board was sent"));
    };
    let (own, open_tasks) = (host.clone(), handover.open_tasks.clone());
    let start = async {
        let mut start = blocking(move || lay_out(&own, *handover, scratch.path())).await?;
        let client = connect().await?;
        let mut trial = start.clone();
        trial.dry_run = true;
        // A repeat finds its own board in the way, and is answered by its key.
        if let Ok(read) = client.call(&trial).await {
            let open = read.tasks.into_iter().filter(|task| task.state != TaskState::Done);
            if !open.map(|task| task.id).eq(open_tasks) {
                let problem = "it reads other open tasks from the list than were shown here";
                return Err(Error::invalid(
                    problem,
                    "Tick the tasks that have landed already, or leave --detach out.",
                ));
            }
        }
        start.dry_run = false;
        Ok(json!(client.call(&start).await?))
    };
    Ok(start.await)
}

fn lay_out(host: &Host, handover: Handover, received: &Path) -> Result<StartPlan> {
    let Handover {
        key,
        project,
        base,
        target,
        inputs,
        checkpoint,
        mut restrictions,
        mut start,
        ..
    } = handover;
    let (_turn, folder) = (host.lock()?, folder_of(host, &project.key, &key));
    unpack::take_into_cache(host, inputs.iter().chain(&project.files), received)?;
    let repo = checkout::update(host, &project, &[project.head.clone(), base.clone()], received)?;
    // The guard keeps workers out of the stand-in's Git folder, and the caches may be cleared meanwhile.
    for input in &inputs {
        let is_of_checkpoint = input.place.strip_prefix(&checkpoint).ok();
        let place = is_of_checkpoint
            .map_or(repo.git_dir.join(&input.place), |name| folder.join("checkpoint").join(name));
        if !place.exists() {
            unpack::put_copy(host, input, &place)?;
        }
    }
    for brought in restrictions.values_mut() {
        brought.folder = repo.git_dir.join(&brought.folder);
        unpack::settle_in(host, brought, &repo.top);
    }
    files::replace_json(&repo.git_dir.join(RESTRICTIONS), &restrictions, Durability::Synced)?;

    let cwd: PathBuf = repo.top.join(&project.folder).components().collect();
    files::replace_json(&folder.join("cwd.json"), &cwd, Durability::Synced)?;
    let mut pinned = checkpoint::load(&folder.join("checkpoint"))?;
    // The board ticks and verifies copies, and never looks for the user's own files.
    let (todo, is_one_file) = (pinned.todo.clone(), pinned.plan == pinned.todo);
    for (original, name) in [(&mut pinned.todo, TODO), (&mut pinned.plan, PLAN)] {
        let Some(path) = original.as_mut().filter(|path| !path.starts_with(&folder)) else {
            continue;
        };
        let kind = if is_one_file && todo.is_some() { TODO } else { name };
        *path = folder.join("originals").join(kind).join(path.file_name().unwrap_or_default());
        files::create_dirs(path.parent().unwrap_or(path))?;
        files::replace_with_copy(path, &folder.join("checkpoint").join(kind))?;
    }
    (pinned.cwd, pinned.branch) = (cwd.clone(), None);
    checkpoint::reseal(&mut pinned)?;

    let git = Git::new(repo, &host.env)?;
    target.iter().try_for_each(|branch| set_branch(&git, branch, &base))?;
    start.base = Some(target.map_or(base.to_string(), |branch| format!("refs/heads/{branch}")));
    start.checkpoint = Some(pinned.dir.to_string_lossy().into_owned());
    start.writable.iter_mut().for_each(|paths| paths.retain(|path| path.exists()));
    (start.cwd, start.idempotency_key, start.env) = (Some(cwd), Some(key), Some(host.env.clone()));
    Ok(start)
}

/// The stand-in's copy of one of the user's branches.
fn set_branch(git: &Git, branch: &str, tip: &ObjectId) -> Result<()> {
    git.call("update-ref").arg(format!("refs/heads/{branch}")).arg(tip).run()
}

pub(super) async fn call(
    host: &Host,
    call: BoardCall,
    receiver: &mut Receiver,
    sender: &mut Sender,
) -> io::Result<Result<Value>> {
    let cwd = match files::read_json::<PathBuf>(
        &folder_of(host, &call.project, &call.key).join("cwd.json"),
    ) {
        Ok(cwd) => cwd,
        Err(_) => {
            return Ok(Err(Error::new(ErrorKind::NotFound, "the board was pruned there", "")));
        }
    };
    // The daemon looks a task's id up on the board of its caller's folder.
    std::env::set_current_dir(&cwd)?;
    if !call.is_finish {
        return tokio::select! {
            reply = pass_on(host, &call, &cwd) => Ok(reply),
            gone = receiver.receive::<ToFar>() => gone.and(Err(io::ErrorKind::UnexpectedEof.into())),
        };
    }
    let scratch = files::scratch_dir(&host.root.staging()).map_err(io::Error::other)?;
    let offer = Offer { project: Some(call.project.clone()), files: Vec::new() };
    let ToFar::Target(target, base) =
        unpack::receive(host, offer, scratch.path(), receiver, sender).await?
    else {
        return Err(io::Error::other("no target was sent"));
    };
    let (incoming, outgoing) =
        (scratch.path().join(Cargo::Pack.name()), scratch.path().join("outgoing"));
    let finish = async {
        let git = Git::discover(Repo::top_of(&cwd).unwrap_or(&cwd), &host.env)?;
        pack::read(&git, &incoming, Trust::Users)?;
        target.iter().try_for_each(|(branch, tip)| set_branch(&git, branch, tip))?;
        let reply = pass_on(host, &call, &cwd).await?;
        let landed =
            serde_json::from_value::<Plan>(reply.clone()).ok().and_then(|plan| plan.landed);
        let known = Vec::from_iter([base].into_iter().chain(target.map(|(_, tip)| tip)));
        pack::write_if_lacking(
            &git,
            &Vec::from_iter(landed.map(|landed| landed.commit)),
            &known,
            &outgoing,
        )?;
        Ok(reply)
    };
    let reply = finish.await;
    super::work::send_if_there(sender, Cargo::Pack, &outgoing).await?;
    Ok(reply)
}

async fn pass_on(host: &Host, call: &BoardCall, cwd: &Path) -> Result<Value> {
    let mut params = call.params.clone();
    for (field, own) in [("env", json!(host.env)), ("callerDir", json!(cwd))] {
        if let Some(value) = params.get_mut(field) {
            *value = own;
        }
    }
    let reply = connect().await?.call_by_name(&call.method, &params.into()).await?;
    if call.is_finish || call.method == "plan.clear" {
        files::replace(
            &folder_of(host, &call.project, &call.key).join(OVER),
            b"",
            Durability::Atomic,
        )?;
    }
    Ok(reply)
}
