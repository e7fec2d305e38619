//! Pins a turn.

use super::{
    HISTORY, MANIFEST, PLAN, TODO,
    choice::{caveats, standing_proposal},
    verify::{branch_of_originals, require_unchanged},
};
use cwctl_agents::{
    self as agent, Planning, SessionHeader,
    find::{self, Session},
};
use cwctl_protocol::{
    CheckpointId, Environment, Error, Result, Sha256, build,
    checkpoint::{Checkpoint, CheckpointState, Create},
    input::decode,
    status::{Warning, WarningKind},
};
use cwctl_system::{
    digest, eager,
    files::{self, FORMAT_VERSION},
    input,
    names::random_letters,
    root::Root,
    staging::Staging,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

/// Which of the conversation's own text becomes `plan.md`, where no plan file is named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlanText {
    /// The proposal that the turn makes, or only remarks on.
    #[default]
    Proposal,
    /// That, or else the reply.
    ProposalOrReply,
    /// None of it, since the tasks come from a file.
    Nothing,
}

/// A checkpoint that has been asked for and has no folder yet.
pub struct Draft {
    pub checkpoint: Checkpoint,
    /// Where workers run if neither the request nor the session names a folder that exists.
    pub fallback_cwd: Option<PathBuf>,
    pub plan_text: PlanText,
    /// Its id follows from its content, so that to pin the same again gives the same checkpoint.
    pub is_shared: bool,
}

impl Draft {
    /// Checks all of the request that can be checked without reading the session.
    pub fn new(root: &Root, request: &Create, env: &Environment) -> Result<Self> {
        let cwd = request.cwd.as_deref().map(|cwd| input::folder("the cwd", cwd)).transpose()?;
        let folders: Vec<&Path> =
            cwd.iter().chain(&request.caller_dir).map(|folder| &**folder).collect();
        let session =
            find::choose(request.source.clone(), request.session_id.as_deref(), env, &folders)?;
        Self::of_session(root, request, session)
    }

    pub fn of_session(root: &Root, request: &Create, session: Session) -> Result<Self> {
        let mut draft = Self::without_session(root, request, session.agent.names()[0])?;
        draft.checkpoint.source = session.path;
        draft.checkpoint.chosen_by = session.chosen_by;
        Ok(draft)
    }

    pub fn without_session(root: &Root, request: &Create, agent: &str) -> Result<Self> {
        let cwd = request.cwd.as_deref().map(|cwd| input::folder("the cwd", cwd)).transpose()?;
        for (what, path) in [("the plan", &request.plan), ("the task list", &request.todo)] {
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
            agent: agent.to_owned(),
            cwd: cwd.unwrap_or_default(),
            plan: request.plan.clone(),
            todo: request.todo.clone(),
        });
        Ok(Self { fallback_cwd: request.caller_dir.clone(), ..checkpoint.into() })
    }

    /// Fills in what the session says of itself.
    pub fn adopt(&mut self, header: SessionHeader) -> Result<()> {
        let checkpoint = &mut self.checkpoint;
        checkpoint.session_id = header.id;
        checkpoint.login = header.login;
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
                    checkpoint
                        .warnings
                        .push(Warning::new(WarningKind::SessionFolderMissing, message));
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
        let (agent, source) = (agent::history_of(&self.checkpoint.agent)?, &self.checkpoint.source);
        let (cut, digest) =
            eager::write(&file, |out| agent.cut(source, entry, out)).map_err(failed)?;
        let cut = cut?;
        files::sync_file(&file).map_err(failed)?;

        self.adopt(cut.header)?;
        let checkpoint = &mut self.checkpoint;
        checkpoint.source_bytes = Some(cut.source_bytes);
        checkpoint.source_sha256 = Some(cut.source_sha256);
        checkpoint.entry = Some(cut.turn.id);
        checkpoint.entry_timestamp = cut.turn.timestamp;
        checkpoint.preview = Some(cut.turn.preview);
        checkpoint.entries = Some(cut.entries);
        checkpoint.checkpoint_sha256 = Some(digest);
        checkpoint.warnings.extend(cut.warnings);
        if let Some(plan) = &checkpoint.plan {
            checkpoint.warnings.extend(modified_since(plan, cut.turn.timestamp));
        } else if let Some(text) = self.take_plan(&cut.planning) {
            write_read_only(&staging.path().join(PLAN), text.as_bytes())?;
            self.checkpoint.plan_sha256 = Some(digest::of(text));
        }
        self.seal(root, staging)
    }

    /// For workers that start with no conversation.
    pub fn pin_files(mut self, root: &Root) -> Result<Checkpoint> {
        self.adopt(SessionHeader::default())?;
        let staging = Staging::for_dest(root, &self.checkpoint.dir)?;
        self.seal(root, staging)
    }

    fn take_plan<'a>(&mut self, planning: &'a Planning) -> Option<&'a str> {
        let proposal = standing_proposal(planning).filter(|_| self.plan_text != PlanText::Nothing);
        let Some(proposal) = proposal else {
            let reply = planning.reply.as_ref().map(|reply| &*reply.text);
            return reply.filter(|_| self.plan_text == PlanText::ProposalOrReply);
        };
        self.checkpoint.proposal = Some(proposal.turn.id.clone());
        self.checkpoint.warnings.extend(caveats(proposal));
        Some(&proposal.text)
    }

    /// Copies the originals, writes the manifest and moves the folder into place.
    fn seal(self, root: &Root, mut staging: Staging) -> Result<Checkpoint> {
        let mut checkpoint = self.checkpoint;
        checkpoint.state = CheckpointState::Pinned;
        if let Some(plan) = &checkpoint.plan {
            checkpoint.plan_sha256 = Some(snapshot("the plan", plan, &staging.path().join(PLAN))?);
        }
        if let Some(todo) = &checkpoint.todo {
            checkpoint.todo_sha256 =
                Some(snapshot("the task list", todo, &staging.path().join(TODO))?);
        }
        checkpoint.branch = branch_of_originals(&checkpoint);
        if self.is_shared {
            checkpoint.id = id_of_content(&checkpoint);
            checkpoint.dir = root.checkpoint(&checkpoint.id);
            staging.redirect(&checkpoint.dir);
        }
        let manifest = staging.path().join(MANIFEST);
        checkpoint.digest = Some(super::seal(serde_json::json!(checkpoint)));
        write_read_only(&manifest, &files::pretty_json(&checkpoint, &manifest)?)?;
        match publish(root, staging, &checkpoint) {
            Err(_) if self.is_shared && checkpoint.dir.exists() => super::load(&checkpoint.dir),
            published => published.map(|()| checkpoint),
        }
    }
}

impl From<Checkpoint> for Draft {
    fn from(checkpoint: Checkpoint) -> Self {
        Self { checkpoint, fallback_cwd: None, plan_text: PlanText::default(), is_shared: false }
    }
}

/// The same turn, with the plan and the task list as these files are now. A plan that came from the
/// conversation stays, unless `plan` takes its place.
pub fn pin_again(
    root: &Root,
    pinned: &Checkpoint,
    plan: Option<PathBuf>,
    todo: Option<PathBuf>,
) -> Result<Checkpoint> {
    let staging =
        Staging::for_dest(root, &root.checkpoint(&CheckpointId::new(&random_letters(8))))?;
    let plan_sha256 = pinned.plan_sha256.clone().filter(|_| plan.is_none());
    for (name, digest) in [(HISTORY, &pinned.checkpoint_sha256), (PLAN, &plan_sha256)] {
        let (Some(digest), from, to) = (digest, pinned.dir.join(name), staging.path().join(name))
        else {
            continue;
        };
        require_unchanged(&from, digest)?;
        let copy = fs::copy(&from, &to).and_then(|_| files::sync_file(&File::open(&to)?));
        copy.map_err(|cause| Error::io("copy", &from, &cause))?;
    }
    let mut checkpoint = pinned.clone();
    checkpoint.created_at = Timestamp::now();
    checkpoint.plan = plan;
    checkpoint.todo = todo;
    checkpoint.todo_sha256 = None;
    Draft { is_shared: true, ..checkpoint.into() }.seal(root, staging)
}

fn id_of_content(checkpoint: &Checkpoint) -> CheckpointId {
    let Checkpoint { agent, cwd, plan, todo, branch, source, warnings, said_after, login, .. } =
        checkpoint;
    let digests = (&checkpoint.checkpoint_sha256, &checkpoint.plan_sha256, &checkpoint.todo_sha256);
    let content = serde_json::json!([
        agent, cwd, plan, todo, branch, source, warnings, said_after, digests, login
    ]);
    let letter = |digit: char| Some(char::from(b"bcdfghjkmnpqrstv"[digit.to_digit(16)? as usize]));
    let digest = digest::of(content.to_string());
    CheckpointId::new(&digest.as_str().chars().filter_map(letter).take(12).collect::<String>())
}

/// The link comes first, so that a folder is never without its id.
fn publish(root: &Root, staging: Staging, checkpoint: &Checkpoint) -> Result<()> {
    let link = root.checkpoint(&checkpoint.id);
    if link == checkpoint.dir {
        return staging.publish();
    }
    let _ = fs::remove_file(&link);
    (std::os::unix::fs::symlink(&checkpoint.dir, &link).and_then(|()| files::sync_parent(&link)))
        .map_err(|cause| Error::io("write", &link, &cause))?;
    staging.publish().inspect_err(|_| drop(fs::remove_file(&link)))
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
        Warning::new(WarningKind::PlanModifiedAfterTurn, message)
    })
}

fn create_read_only(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o400).open(path)
}

fn write_read_only(path: &Path, content: &[u8]) -> Result<()> {
    let write = |mut file: File| file.write_all(content).and_then(|()| files::sync_file(&file));
    create_read_only(path).and_then(write).map_err(|cause| Error::io("write", path, &cause))
}
