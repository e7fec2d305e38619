//! Pins a turn.

use super::{HISTORY, MANIFEST, PLAN, TODO};
use crate::{
    agent::{
        self, SessionHeader,
        find::{self, Session},
    },
    store::{
        FORMAT_VERSION, digest, eager, files, input, names::random_letters, root::Root,
        staging::Staging,
    },
};
use cwctl_protocol::{
    CheckpointId, Environment, Error, Result, Sha256, build,
    checkpoint::{Checkpoint, CheckpointState, Create},
    input::decode,
    status::Warning,
};
use jiff::Timestamp;
use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

/// A checkpoint that has been asked for and has no folder yet.
pub struct Draft {
    pub checkpoint: Checkpoint,
    /// Where workers run if neither the request nor the session names a folder that exists.
    pub fallback_cwd: Option<PathBuf>,
}

impl Draft {
    /// Checks all of the request that can be checked without reading the session.
    pub fn new(root: &Root, request: &Create, env: &Environment) -> Result<Self> {
        let cwd = request.cwd.as_deref().map(|cwd| input::folder("the cwd", cwd)).transpose()?;
        let folders: Vec<&Path> = cwd.iter().chain(&request.caller_dir).map(|it| &**it).collect();
        let Session { agent, path, chosen_by } =
            find::choose(request.source.clone(), request.session_id.as_deref(), env, &folders)?;
        for (what, path) in [("the plan", &request.plan), ("the todo", &request.todo)] {
            path.as_deref().map(|path| input::read_text(what, path)).transpose()?;
        }
        let id = CheckpointId::new(&random_letters(8));
        let dir = request.dest.clone().unwrap_or_else(|| root.checkpoint(&id));
        files::require_absent("the destination", &dir)?;
        let checkpoint = build!(Checkpoint {
            format_version: FORMAT_VERSION,
            id,
            state: CheckpointState::Pending,
            dir: input::settle("the destination", &dir)?,
            created_at: Timestamp::now(),
            agent: agent.names()[0].to_owned(),
            source: path,
            chosen_by,
            cwd: cwd.unwrap_or_default(),
            plan: request.plan.clone(),
            todo: request.todo.clone(),
        });
        Ok(Self { checkpoint, fallback_cwd: request.caller_dir.clone() })
    }

    /// Fills in what the session says of itself.
    pub fn adopt(&mut self, header: SessionHeader) -> Result<()> {
        let checkpoint = &mut self.checkpoint;
        checkpoint.session_id = header.id;
        if checkpoint.cwd.is_absolute() {
            return Ok(());
        }
        let recorded = header.cwd.or(self.fallback_cwd.clone()).unwrap_or_default();
        checkpoint.cwd =
            match (input::folder("the session's folder", &recorded), &self.fallback_cwd) {
                (Ok(cwd), _) => cwd,
                (Err(error), None) => return Err(error.with_hint("Name the checkout with `cwd`.")),
                (Err(error), Some(fallback)) => {
                    let message = format!("{error}; workers will run in {}", fallback.display());
                    checkpoint.warnings.push(Warning::new("session-folder-missing", message));
                    input::folder("the cwd", fallback)?
                }
            };
        Ok(())
    }

    pub fn pin(mut self, root: &Root, entry: &str) -> Result<Checkpoint> {
        let staging = Staging::for_dest(root, &self.checkpoint.dir)?;
        let history = staging.path().join(HISTORY);
        let failed = |cause| Error::io("write", &history, &cause);
        let file = create_read_only(&history).map_err(failed)?;
        let (agent, source) = (agent::named(&self.checkpoint.agent)?, &self.checkpoint.source);
        let (cut, digest) =
            eager::write(&file, |out| agent.cut(source, entry, out)).map_err(failed)?;
        let cut = cut?;
        files::sync_file(&file).map_err(failed)?;

        self.adopt(cut.header)?;
        let mut checkpoint = self.checkpoint;
        checkpoint.state = CheckpointState::Pinned;
        checkpoint.source_bytes = Some(cut.source_bytes);
        checkpoint.source_sha256 = Some(cut.source_sha256);
        checkpoint.entry = Some(cut.turn.id);
        checkpoint.entry_timestamp = cut.turn.timestamp;
        checkpoint.preview = Some(cut.turn.preview);
        checkpoint.entries = Some(cut.entries);
        checkpoint.checkpoint_sha256 = Some(digest);
        checkpoint.warnings.extend(cut.warnings);
        if let Some(plan) = &checkpoint.plan {
            checkpoint.plan_sha256 = Some(snapshot("the plan", plan, &staging.path().join(PLAN))?);
            checkpoint.warnings.extend(modified_since(plan, cut.turn.timestamp));
        }
        if let Some(todo) = &checkpoint.todo {
            checkpoint.todo_sha256 = Some(snapshot("the todo", todo, &staging.path().join(TODO))?);
        }

        let manifest = staging.path().join(MANIFEST);
        let fields = serde_json::to_value(&checkpoint);
        checkpoint.digest = Some(super::seal(fields.map_err(|cause| failed(cause.into()))?));
        write_read_only(&manifest, &files::pretty_json(&checkpoint, &manifest)?)?;
        publish(root, staging, &checkpoint)?;
        Ok(checkpoint)
    }
}

/// The link comes first, so that a folder is never without its id.
fn publish(root: &Root, staging: Staging, checkpoint: &Checkpoint) -> Result<()> {
    let link = root.checkpoint(&checkpoint.id);
    if link == checkpoint.dir {
        return staging.publish();
    }
    let _ = std::fs::remove_file(&link);
    (std::os::unix::fs::symlink(&checkpoint.dir, &link).and_then(|()| files::sync_parent(&link)))
        .map_err(|cause| Error::io("write", &link, &cause))?;
    staging.publish().inspect_err(|_| drop(std::fs::remove_file(&link)))
}

fn snapshot(what: &str, original: &Path, copy: &Path) -> Result<Sha256> {
    let bytes = input::read(what, original)?;
    decode(&bytes).map_err(|error| error.at(original.display()))?;
    write_read_only(copy, &bytes)?;
    Ok(digest::of(&bytes))
}

fn modified_since(plan: &Path, turn: Option<Timestamp>) -> Option<Warning> {
    let modified = Timestamp::try_from(plan.metadata().ok()?.modified().ok()?).ok()?;
    let turn = turn?;
    // A turn's time is in whole milliseconds.
    (modified.as_millisecond() > turn.as_millisecond()).then(|| {
        let message = format!(
            "{} was modified at {modified:.0}, after the chosen turn of {turn:.0}; \
             check that the two belong together",
            plan.display()
        );
        Warning::new("plan-modified-after-turn", message)
    })
}

fn create_read_only(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o400).open(path)
}

fn write_read_only(path: &Path, content: &[u8]) -> Result<()> {
    let write = |mut file: File| file.write_all(content).and_then(|()| files::sync_file(&file));
    create_read_only(path).and_then(write).map_err(|cause| Error::io("write", path, &cause))
}
