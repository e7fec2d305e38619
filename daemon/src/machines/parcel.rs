//! All that a run takes to another machine. Packing it blocks.
//!
//! Files travel by their digests, so that each goes there once. The far side keeps them in a cache.

use super::{
    project::{Project, Source},
    wire::Offer,
};
use cwctl_agents::{self as agent, travel};
use cwctl_checkpoint::{
    self as checkpoint, HISTORY, MANIFEST, PLAN, TODO, verify::verify_originals,
};
use cwctl_git::{Git, some_paths, store::Store};
use cwctl_keeper::spec::{Guest, Machine, RunSpec, Work, WorkerSpec};
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result, Sha256,
    status::{Warning, WarningKind},
};
use cwctl_system::{digest, files, input, process, root::Root};
use cwctl_worktree::{self as worktree, Stage, Worktree, include, transfer::Contents};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

/// The most files that one run takes along, besides its commit.
const MOST_FILES: usize = 50_000;

#[derive(Serialize, Deserialize)]
pub struct Parcel {
    /// With the near side's paths.
    pub spec: RunSpec,
    pub umask: Option<u16>,
    /// None for a run that has no worktree.
    pub site: Option<Site>,
    /// The files that the spec names. Each place is from the far side's folder.
    pub inputs: Vec<Shipped>,
    /// Where the spec's files and folders are there.
    pub moved: Vec<(PathBuf, PathBuf)>,
}

#[derive(Serialize, Deserialize)]
pub struct Site {
    pub project: Project,
    /// The near side's. If it is removed, so is any copy that the far side still has.
    pub record: worktree::Record,
    /// The commits among what the pack is for.
    pub commits: Vec<ObjectId>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Shipped {
    pub place: PathBuf,
    pub digest: Sha256,
    pub is_executable: bool,
}

pub enum Content {
    File(PathBuf),
    Bytes(Vec<u8>),
}

/// The content of each file that is on offer.
#[derive(Default)]
pub struct Luggage(pub BTreeMap<Sha256, Content>);

impl Luggage {
    pub fn add_file(&mut self, file: &Path, place: &Path) -> Result<Shipped> {
        let digest = digest_of(file)?;
        self.add_known(file, place, digest)
    }

    /// The far side verifies the digest.
    pub fn add_known(&mut self, file: &Path, place: &Path, digest: Sha256) -> Result<Shipped> {
        self.0.insert(digest.clone(), Content::File(file.to_owned()));
        if self.0.len() > MOST_FILES {
            let problem =
                format!("over {MOST_FILES} files would have to travel, such as {}", file.display());
            let hint =
                "Have the setup make such files there, and take them out of .worktreeinclude.";
            return Err(Error::new(ErrorKind::Limit, problem, hint));
        }
        Ok(Shipped { place: place.to_owned(), digest, is_executable: process::is_executable(file) })
    }

    pub fn add_bytes(&mut self, bytes: Vec<u8>, place: &str) -> Shipped {
        let digest = digest::of(&bytes);
        self.0.insert(digest.clone(), Content::Bytes(bytes));
        Shipped { place: place.into(), digest, is_executable: false }
    }

    /// A whole checkpoint. Returns its folder on the far side, and its files.
    pub fn add_checkpoint(&mut self, folder: &Path) -> Result<(PathBuf, Vec<Shipped>)> {
        let pinned = checkpoint::load(folder)?;
        let manifest = digest_of(&folder.join(MANIFEST))?;
        let place = Path::new(INPUTS).join(manifest.as_str());
        let digests = [
            (MANIFEST, Some(manifest)),
            (HISTORY, pinned.checkpoint_sha256),
            (PLAN, pinned.plan_sha256),
            (TODO, pinned.todo_sha256),
        ];
        let present = digests.into_iter().filter_map(|(name, digest)| Some((name, digest?)));
        let add = |(name, digest)| self.add_known(&folder.join(name), &place.join(name), digest);
        let files = present.map(add).collect::<Result<_>>()?;
        Ok((place, files))
    }

    /// Sets the folder of the restrictions to its place on the far side, and returns its files.
    pub fn add_guards(&mut self, restrictions: &mut travel::Restrictions) -> Result<Vec<Shipped>> {
        let add = |(file, name): &(PathBuf, PathBuf)| self.add_file(file, name);
        let mut files: Vec<_> = restrictions.files.iter().map(add).collect::<Result<_>>()?;
        let whole = digest::of(serde_json::json!(files).to_string());
        restrictions.folder = Path::new(INPUTS).join(whole.as_str());
        restrictions.files.clear();
        files.iter_mut().for_each(|file| file.place = restrictions.folder.join(&file.place));
        Ok(files)
    }

    pub fn offer(&self, project: Option<&Project>) -> Offer {
        Offer {
            project: project.map(|project| project.key.clone()),
            files: self.0.keys().cloned().collect(),
        }
    }
}

/// The far side's folder for the files that specs name.
pub const INPUTS: &str = "inputs";

fn digest_of(file: &Path) -> Result<Sha256> {
    digest::of_reader(input::open("the file", file)?)
        .map_err(|cause| Error::io("read", file, &cause))
}

/// A parcel, with what stays behind to be sent on demand.
pub struct Packed {
    pub parcel: Parcel,
    pub luggage: Luggage,
    /// With the run's store, and the objects that the far side needs.
    pub objects: Option<(Git, Vec<ObjectId>)>,
}

pub fn pack(root: &Root, spec: &RunSpec, machine: &Machine, env: &Environment) -> Result<Packed> {
    let checkout = spec.placement.as_ref().and_then(|placement| placement.checkout.clone());
    let mut guest = Guest { protected: vec![root.path().to_owned()], ..Guest::default() };
    let parcel = Parcel {
        spec: spec.clone(),
        umask: None,
        site: None,
        inputs: Vec::new(),
        moved: Vec::new(),
    };
    let mut packed = Packed { parcel, luggage: Luggage::default(), objects: None };
    if let Some(checkout) = checkout.filter(|_| spec.worktree.is_some()) {
        packed.add_site(root, &checkout, machine, env, &mut guest)?;
    }
    if let Some(fork) = spec.fork() {
        packed.add_inputs(root, spec, fork)?;
        let mut brought = restrictions_of(spec, fork, env)?;
        packed.parcel.inputs.extend(packed.luggage.add_guards(&mut brought)?);
        if let Work::Agent(fork) = &mut packed.parcel.spec.work {
            fork.inherited.brought = Some(brought);
        }
    }
    let spec = &mut packed.parcel.spec;
    // The hooks are the near side's to run, and so is their environment to keep.
    (spec.hooks, spec.placement) = Default::default();
    spec.guest = Some(guest);
    Ok(packed)
}

/// Makes a spec fit to be tried on another machine, with no file sent along.
pub fn as_trial(root: &Root, spec: &mut RunSpec, env: &Environment) -> Result<()> {
    if let Some(checkout) = spec.placement.take().and_then(|placement| placement.checkout) {
        let git = Git::discover(&checkout, env)?;
        let source = Source { root, git: &git, env, folder: "".as_ref(), includes: false };
        source.describe(&ObjectId::default(), &mut Luggage::default())?;
    }
    spec.hooks = Default::default();
    let brought = spec.fork().map(|fork| restrictions_of(spec, fork, env)).transpose()?;
    if let Work::Agent(fork) = &mut spec.work {
        fork.inherited.brought = brought;
    }
    Ok(())
}

/// What restricts the user's own agent, where it stands for this run.
pub fn restrictions_of(
    spec: &RunSpec,
    fork: &WorkerSpec,
    env: &Environment,
) -> Result<travel::Restrictions> {
    let (home, checkout) =
        (env.path("HOME"), fork.inherited.checkout.as_ref().unwrap_or(&spec.cwd));
    let folders = travel::Folders { checkout, home: home.as_deref() };
    let worker = spec.describe_worker(fork, env, PathBuf::new());
    Ok(travel::depart(agent::named(&fork.requested.agent)?, &worker, &folders))
}

impl Packed {
    fn add_site(
        &mut self,
        root: &Root,
        checkout: &Path,
        machine: &Machine,
        env: &Environment,
        guest: &mut Guest,
    ) -> Result<()> {
        let spec = &mut self.parcel.spec;
        let tree = Worktree::open(root, spec.first_attempt(), env)?;
        let record = &tree.record;
        record.require_usable(&spec.id)?;
        let users = Git::discover(checkout, env)?;
        let git = Store(root.snapshots(spec.first_attempt())).open(&users)?;
        let folder = record.origin.strip_prefix(&record.info.parent).unwrap_or("".as_ref());
        let includes = machine.settings.include_files;
        let source = Source { root, git: &users, env, folder, includes };
        let project = source.describe(&record.info.base_revision, &mut self.luggage)?;
        if !includes && spec.attached_to.is_none() {
            spec.warnings.extend(left_behind(&git, machine)?);
        }

        let onto = spec.retry.as_ref().and_then(|retry| Some(retry.onto.as_ref()?.tip.clone()));
        let commits = Vec::from_iter(
            [project.head.clone(), record.info.base_revision.clone()].into_iter().chain(onto),
        );
        let mut objects = [&commits, record.carried_tree.as_slice()].concat();
        if record.stage == Stage::Ready {
            let (contents, _) = Contents::of(&tree)?;
            objects.extend(contents.objects());
            guest.has_contents_already = record.elsewhere.as_ref().is_some_and(|copy| {
                copy.machine == machine.name && copy.shared.as_ref() == Some(&contents.state)
            });
            guest.contents = Some(Box::new(contents));
        }
        guest.protected.extend([checkout.to_owned(), users.repo.common_dir.clone()]);
        self.objects = Some((git, objects));
        self.parcel.site = Some(Site { project, record: tree.record, commits });
        Ok(())
    }

    fn add_inputs(&mut self, root: &Root, spec: &RunSpec, fork: &WorkerSpec) -> Result<()> {
        let mut named = Vec::from_iter(fork.continued.clone());
        match &fork.handed {
            Some(handed) => {
                named.extend(
                    [&handed.history, &handed.plan, &handed.todo].into_iter().flatten().cloned(),
                );
                named.extend(handed.digests.iter().map(|(file, _)| file.clone()));
            }
            None => {
                let warnings =
                    verify_originals(&checkpoint::load(&fork.checkpoint)?, spec.originals())?;
                self.parcel.spec.warnings.extend(warnings);
                let (place, files) = self.luggage.add_checkpoint(&fork.checkpoint)?;
                self.parcel.inputs.extend(files);
                self.parcel.moved.push((fork.checkpoint.clone(), place));
            }
        }
        // A reviewer's prompt may send it to a long diff.
        let of_job = spec.part.iter().flat_map(|part| files::files_below(&root.job(&part.job)));
        named.extend(of_job.filter(|file| fork.background.contains(&*file.to_string_lossy())));
        named.sort();
        named.dedup();
        for file in named {
            let pinned =
                fork.handed.iter().flat_map(|handed| &handed.digests).find(|(own, _)| *own == file);
            let digest =
                pinned.map_or_else(|| digest_of(&file), |(_, digest)| Ok(digest.clone()))?;
            let place =
                Path::new(INPUTS).join(digest.as_str()).join(file.file_name().unwrap_or_default());
            self.parcel.inputs.push(self.luggage.add_known(&file, &place, digest)?);
            self.parcel.moved.push((file, place));
        }
        Ok(())
    }
}

/// For the files of `.worktreeinclude`, on a machine that may not have them.
pub fn left_behind(git: &Git, machine: &Machine) -> Result<Option<Warning>> {
    let (listed, name) = (include::listed(git)?, &machine.name);
    let message = format!(
        "these files of .worktreeinclude stay here, unless you set `machines.{name}.includeFiles = true`: {}",
        some_paths(&listed)
    );
    Ok((!listed.is_empty()).then(|| Warning::new(WarningKind::NotIncluded, message)))
}
