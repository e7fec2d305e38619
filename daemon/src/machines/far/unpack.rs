//! Makes a run of this machine's out of a parcel.

use super::{Host, checkout, examine};
use crate::{
    machines::{
        parcel::{Parcel, Shipped, Site},
        wire::{Cargo, FromFar, Offer, Receiver, Sender, ToFar, Wants},
    },
    specs::hold::attach_command,
};
use cwctl_agents::{self as agent, travel};
use cwctl_core::lease::Scope;
use cwctl_git::Repo;
use cwctl_keeper::{
    folder::{RunDir, StateDir},
    spec::{RunSpec, Work},
};
use cwctl_protocol::{Error, ErrorKind, Result, Sha256};
use cwctl_system::{
    blocking, digest,
    files::{self, Durability},
    process,
};
use cwctl_worktree::{Record, Stage, Worktree, remove::remove};
use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

/// Says what of an offer has to travel, and receives files into `folder`. Returns the message that follows them.
pub(super) async fn receive(
    host: &Host,
    offer: Offer,
    folder: &Path,
    receiver: &mut Receiver,
    sender: &mut Sender,
) -> io::Result<ToFar> {
    let own = host.clone();
    let look =
        move || Ok(FromFar::Unbegun { identity: own.identity()?, wants: wants(&own, &offer)? });
    sender.send(&blocking(look).await.unwrap_or_else(FromFar::Refused)).await?;
    loop {
        match receiver.receive().await? {
            (ToFar::File(cargo), bytes) => cargo.append(folder, &bytes).await?,
            (other, _) => return Ok(other),
        }
    }
}

/// Blocks.
fn wants(host: &Host, offer: &Offer) -> Result<Wants> {
    let _turn = host.lock()?;
    let lacking = offer.files.iter().filter(|digest| !cached(host, digest).exists());
    let has_commits = offer.project.as_ref().map(|key| checkout::commits(host, key));
    Ok(Wants { files: lacking.cloned().collect(), has_commits: has_commits.unwrap_or_default() })
}

pub(super) fn cached(host: &Host, digest: &Sha256) -> PathBuf {
    host.cache().join(digest.as_str())
}

/// Blocks. Moves the files that have just been received into the cache, each if it is what it should be.
pub(super) fn take_into_cache<'a>(
    host: &Host,
    files: impl Iterator<Item = &'a Shipped>,
    received: &Path,
) -> Result<()> {
    files::create_dirs(&host.cache())?;
    for Shipped { digest, place, .. } in files {
        let (file, kept) =
            (received.join(Cargo::Offered(digest.clone()).name()), cached(host, digest));
        let Ok(content) = fs::File::open(&file) else { continue };
        if digest::of_reader(&content).ok().as_ref() != Some(digest) {
            let problem = format!(
                "{} is not as it was pinned",
                place.file_name().unwrap_or_default().display()
            );
            return Err(Error::new(
                ErrorKind::CheckpointChanged,
                problem,
                "Try again, or pin the turn again.",
            ));
        }
        let moved = files::sync_file(&content).and_then(|()| fs::rename(&file, &kept));
        moved.map_err(|cause| Error::io("write", &kept, &cause))?;
    }
    Ok(())
}

/// Blocks. A history can be large and never changes, so it gets a second name and no copy.
pub(super) fn place_inputs(host: &Host, inputs: &[Shipped]) -> Result<()> {
    for input in inputs {
        let (original, place) = (cached(host, &input.digest), host.root.path().join(&input.place));
        if place.exists() {
            continue;
        }
        files::create_dirs(place.parent().unwrap_or(&place))?;
        if input.is_executable || fs::hard_link(&original, &place).is_err() {
            put_copy(host, input, &place)?;
        }
    }
    Ok(())
}

/// Blocks. Does nothing if the same is there.
pub(super) fn put_copy(host: &Host, file: &Shipped, place: &Path) -> Result<()> {
    let found = fs::File::open(place).and_then(digest::of_reader).ok();
    if found.as_ref() == Some(&file.digest) && process::is_executable(place) == file.is_executable {
        return Ok(());
    }
    files::create_dirs(place.parent().unwrap_or(place))?;
    let draft = place.with_added_extension("cwctl");
    let copy = || {
        fs::copy(cached(host, &file.digest), &draft)?;
        let mode = if file.is_executable { 0o700 } else { 0o600 };
        fs::set_permissions(&draft, fs::Permissions::from_mode(mode))?;
        fs::rename(&draft, place)
    };
    copy().map_err(|cause| Error::io("write", place, &cause))
}

/// Checks all that the run needs here, and stores its spec. An error means that nothing will start.
pub(super) async fn unpack(host: &Host, parcel: Parcel, received: &Path) -> Result<RunSpec> {
    let (own, received) = (host.clone(), received.to_owned());
    let mut spec = blocking(move || lay_out(&own, parcel, &received)).await?;
    examine::fit(host, &mut spec).await?;
    if let Some(fork) = spec.fork() {
        let worker = spec.describe_worker(fork, &host.env, PathBuf::new());
        travel::require_guards_run(
            agent::named(&fork.requested.agent)?,
            &worker,
            &host.machine.name,
        )?;
    }
    let folder = StateDir::of(&host.root, &spec.id);
    blocking(move || {
        files::create_dirs(&spec.run_dir)?;
        files::replace_json(&folder.request(), &spec, Durability::Synced)?;
        files::sync_parent(&folder.0).map_err(|cause| Error::io("write", &folder.0, &cause))?;
        Ok(spec)
    })
    .await
}

fn lay_out(host: &Host, parcel: Parcel, received: &Path) -> Result<RunSpec> {
    let _turn = host.lock()?;
    let Parcel { mut spec, site, inputs, moved, .. } = parcel;
    let of_project = site.iter().flat_map(|site| &site.project.files);
    take_into_cache(host, inputs.iter().chain(of_project), received)?;
    place_inputs(host, &inputs)?;
    spec.run_dir = host.root.runs().join(spec.id.as_str());
    let mut stand_in = None;
    match (site, &spec.attached_to) {
        (Some(site), _) => {
            let repo = checkout::update(host, &site.project, &site.commits, received)?;
            move_into_worktree(host, &mut spec, site, &repo)?;
            stand_in = Some(repo.top);
        }
        (None, Some(worker)) => {
            let worker = host.spec(worker)?;
            (spec.cwd, spec.scope) = (worker.cwd, worker.scope);
        }
        (None, None) => {
            spec.cwd = RunDir(&spec.run_dir).0.join("folder");
            spec.scope = Scope { path: spec.cwd.clone(), is_git: false };
            files::create_dirs(&spec.cwd)?;
        }
    }
    spec.sandbox.iter_mut().for_each(|sandbox| sandbox.writable.retain(|path| path.exists()));
    if let Some(worker) = &spec.attached_to {
        spec.work =
            Work::Hold { command: attach_command(&host.root, &host.spec(worker)?, &host.env)? };
    }
    if let Work::Agent(fork) = &mut spec.work {
        let moved = Vec::from_iter(
            moved.into_iter().map(|(old, place)| (old, host.root.path().join(place))),
        );
        let relocate = |path: &mut PathBuf| {
            *path = moved
                .iter()
                .find(|(old, _)| old == path)
                .map(|(_, new)| new.clone())
                .unwrap_or_default();
        };
        relocate(&mut fork.checkpoint);
        fork.continued.iter_mut().for_each(relocate);
        if let Some(handed) = &mut fork.handed {
            [&mut handed.history, &mut handed.plan, &mut handed.todo]
                .into_iter()
                .flatten()
                .for_each(relocate);
            handed.digests.iter_mut().for_each(|(file, _)| relocate(file));
        }
        for (old, new) in &moved {
            fork.background =
                fork.background.replace(&*old.to_string_lossy(), &new.to_string_lossy());
        }
        if let Some((brought, top)) = fork.inherited.brought.as_mut().zip(stand_in.as_ref()) {
            settle_in(host, brought, top);
        }
        fork.inherited.checkout = stand_in;
    }
    Ok(spec)
}

/// Gives restrictions that have arrived the paths of this machine.
pub(super) fn settle_in(host: &Host, brought: &mut travel::Restrictions, checkout: &Path) {
    brought.folder = host.root.path().join(&brought.folder);
    travel::Folders { checkout, home: Some(&host.home()) }
        .fill_in(&mut brought.settings, &brought.folder);
}

fn move_into_worktree(host: &Host, spec: &mut RunSpec, site: Site, stand_in: &Repo) -> Result<()> {
    let (theirs, root) = (site.record, &host.root);
    let id = &theirs.info.id;
    let mut own = match Worktree::open(root, id, &host.env) {
        Err(error) if error.kind == ErrorKind::NotFound => None,
        opened => Some(opened?),
    };
    let is_usable =
        |own: &Worktree| own.record.stage == Stage::Ready && own.record.info.path.exists();
    if let Some(mut stale) = own.take_if(|own| theirs.stage == Stage::Removed || !is_usable(own)) {
        remove(&mut stale)?;
    }
    let below = spec.cwd.strip_prefix(&theirs.info.path).unwrap_or("".as_ref()).to_owned();
    let mut record = own.map(|own| own.record).unwrap_or_else(|| {
        let mut info = theirs.info.clone();
        // Two repositories may each have a worktree with a handoff's name.
        info.path = root.worktrees().join(id.as_str());
        info.parent.clone_from(&stand_in.top);
        Record {
            format_version: theirs.format_version,
            info,
            parent: stand_in.clone(),
            origin: stand_in.top.join(&site.project.folder).components().collect(),
            carried_tree: theirs.carried_tree.clone(),
            parent_ignored: theirs.parent_ignored.clone(),
            is_guest: true,
            ..Record::default()
        }
    });
    if let Some(guest) = spec.guest.as_mut().filter(|guest| guest.contents.is_some()) {
        guest.has_contents_already &= record.holds_work_of.is_some();
        record.holds_work_of.take_if(|_| !guest.has_contents_already);
    }
    files::create_dirs(&root.worktree_state(id))?;
    record.save(root)?;
    spec.cwd = record.info.path.join(below).components().collect();
    spec.scope = Scope::checkout(&record.info.path);
    if let Some(isolated) = &mut spec.worktree {
        (isolated.info, isolated.parent_scope) = (record.describe(), stand_in.top.clone());
    }
    Ok(())
}
