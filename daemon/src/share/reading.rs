//! What a page asks for when its reader gets to it: the changed files, one file's patch, a check's
//! output, a worker's report and a task's text.

use super::{
    Rooms,
    room::Room,
    scrub::{Scrubber, without_commands},
    subject::Shown,
};
use crate::{
    jobs::{
        branch::{board_git, span_of_branch},
        todo::PinnedTodo,
    },
    review::work::{
        kept_commits, no_evidence, notable, objects, recorded_span, work_of, work_to_accept,
    },
    views::{View, checkpoints::pinned_checkpoint},
};
use cwctl_core::{job::Cause, run::Run};
use cwctl_git::{Git, by_file, path_of};
use cwctl_keeper::{check_log, folder::RunDir};
use cwctl_protocol::{
    Environment, Error, ErrorKind, ObjectId, Result, Sha256, evidence::Change, status::State,
};
use cwctl_system::capped_log;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{os::unix::ffi::OsStrExt, path::Path, sync::Arc};

/// A patch up to this long has its whole file as context.
const WHOLE_BYTES: usize = 1 << 20;
const REPORT_BYTES: u64 = 256 << 10;
const PATCH_BYTES: usize = 16 << 20;

/// With no `run`, it is about a board's whole branch. Trees are [sealed](Room::seal).
#[derive(Deserialize)]
#[serde(tag = "read", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Reading {
    /// The work as an acceptance would take it now.
    Work {
        run: Option<String>,
    },
    Files {
        run: Option<String>,
        trees: [String; 2],
    },
    Patch {
        run: Option<String>,
        trees: [String; 2],
        key: [String; 2],
    },
    Check {
        run: String,
    },
    Report {
        run: String,
    },
    Task {
        task: String,
    },
}

struct Source<'a> {
    view: &'a View,
    room: Room,
    shown: Shown,
    env: Environment,
    scrubber: &'a Scrubber,
}

impl Rooms {
    pub(super) async fn read(&self, digest: &Sha256, reading: Reading) -> Result<Value> {
        let _place = self.readings.acquire().await;
        let (room, _) = self.admit_to_open_room(digest)?;
        let shown = Shown::now(&self.daemon, &room.subject).await?;
        let (daemon, env) = (self.daemon.clone(), self.submitter(&room).env);
        if let Reading::Work { run: Some(run) } = &reading {
            // While its machine is unreachable, the page shows the work as it was last seen.
            let _ = daemon.machines.peek(&*shown.own_run(&daemon.view(), run)?).await;
        }
        let read = move |view: &View| {
            let run = match &reading {
                Reading::Work { run } | Reading::Files { run, .. } | Reading::Patch { run, .. } => {
                    run.as_ref()
                }
                Reading::Check { run } | Reading::Report { run } => Some(run),
                Reading::Task { .. } => None,
            };
            let run = run.map(|run| shown.own_run(view, run)).transpose()?;
            let mut scrubber = Scrubber::default();
            scrubber.update(&daemon, &room, &shown, run.as_ref().map(|run| &run.status));
            let source = Source { view, room, shown, env, scrubber: &scrubber };
            source.read(reading, run).map_err(|error| scrubber.error(error))
        };
        self.daemon.reader.blocking(read).await
    }
}

impl Source<'_> {
    fn read(&self, reading: Reading, run: Option<Arc<Run>>) -> Result<Value> {
        let run = run.as_deref();
        match (reading, run) {
            (Reading::Files { trees, .. }, _) => self.files(run, &trees),
            (Reading::Patch { trees, key, .. }, _) => self.patch(run, &trees, &key),
            (Reading::Task { task }, _) => self.task(&task),
            (Reading::Work { .. }, Some(run)) => self.work(run),
            (Reading::Check { .. }, Some(run)) => {
                let text = self.scrubber.text(&check_log::read(RunDir(&run.status.run_dir)));
                Ok(json!({"firstFailure": check_log::first_failure(&text), "text": text}))
            }
            (Reading::Report { .. }, Some(run)) => {
                let text = capped_log::tail(&RunDir(&run.status.run_dir).report(), REPORT_BYTES);
                Ok(json!({"text": self.scrubber.text(&text.unwrap_or_default())}))
            }
            (_, None) => {
                let trees = trees_of_branch(&self.shown, &self.env)?;
                Ok(
                    json!({"base": self.room.seal(&trees[0]), "tree": self.room.seal(&trees[1]), "warnings": []}),
                )
            }
        }
    }

    fn work(&self, run: &Run) -> Result<Value> {
        let (Self { view, room, env, .. }, status) = (self, &run.status);
        let is_open = status.state.has_ended()
            && status.state != State::Accepted
            && status.retried_by.is_none();
        let work =
            if is_open { work_to_accept(view, run, env)? } else { work_of(view, run, false, env)? };
        let work = work.ok_or_else(|| no_evidence(run))?;
        let changes = work.changes()?;
        let mut warnings =
            Vec::from_iter(notable(view, run, &work, &changes)?.into_iter().map(|it| it.message));
        if kept_commits(view, run, &work.git, work.work())?.0.is_some() {
            warnings.push(
                "the worker's own commits are to land, and this shows only their sum".to_owned(),
            );
        }
        let opaque = changes.files.iter().filter(|file| file.change == Change::Opaque);
        warnings.extend(
            opaque.map(|file| format!("{} has changed too, and cannot be shown", file.path)),
        );
        let shown = |message: &String| self.scrubber.text(&without_commands(message));
        let judged_message = status.verdict.as_ref().and_then(|verdict| verdict.message.as_ref());
        Ok(json!({
            "base": room.seal(&changes.base_tree),
            "tree": room.seal(&changes.tree),
            "warnings": Vec::from_iter(warnings.iter().map(shown)),
            "commitMessage": judged_message.or(status.commit_message.as_ref()),
        }))
    }

    fn open(&self, run: Option<&Run>, [from, to]: &[String; 2]) -> Result<(Git, [ObjectId; 2])> {
        let git = match run {
            Some(run) => {
                let span = recorded_span(self.view, run)?.ok_or_else(|| no_evidence(run))?;
                objects(self.view, run, &span, &self.env)?
            }
            None => board_git(self.shown.board()?, &self.env)?.without_checkout(),
        };
        Ok((git, [self.room.unseal(from)?, self.room.unseal(to)?]))
    }

    fn files(&self, run: Option<&Run>, trees: &[String; 2]) -> Result<Value> {
        let (git, trees) = self.open(run, trees)?;
        // A name need not be UTF-8, so its key has one character for each of its bytes.
        let key = |path: &Path| {
            String::from_iter(path.as_os_str().as_bytes().iter().map(|&byte| char::from(byte)))
        };
        let files = by_file::list(&git, trees.each_ref())?.into_iter().map(|file| {
            json!({
                "path": file.paths[1].to_string_lossy(),
                "oldPath": file.paths[0].to_string_lossy(),
                "key": [key(&file.paths[0]), key(&file.paths[1])],
                "isSubmodule": file.is_submodule(),
                "modes": file.modes,
                "objects": file.objects,
                "lines": file.lines,
            })
        });
        Ok(json!({"files": Vec::from_iter(files)}))
    }

    fn patch(&self, run: Option<&Run>, trees: &[String; 2], key: &[String; 2]) -> Result<Value> {
        let (git, trees) = self.open(run, trees)?;
        let paths = key
            .each_ref()
            .map(|key| path_of(&Vec::from_iter(key.chars().map(|it| it as u8))).to_owned());
        for (context, limit) in [(WHOLE_BYTES, WHOLE_BYTES), (3, PATCH_BYTES)] {
            if let Some(patch) = by_file::patch(&git, trees.each_ref(), &paths, context, limit)? {
                return Ok(json!({"patch": String::from_utf8_lossy(&patch)}));
            }
        }
        let problem = format!(
            "this file's changes are over {} MiB, which is more than a page shows",
            PATCH_BYTES >> 20
        );
        Err(Error::new(ErrorKind::Limit, problem, "The host can read them in a terminal."))
    }

    fn task(&self, id: &str) -> Result<Value> {
        let job = self.shown.board()?;
        let task = job.tasks.iter().find(|task| task.id == id);
        let task =
            task.ok_or_else(|| Error::new(ErrorKind::NotFound, "the board has no such task", ""))?;
        let text = match &task.cause {
            Some(Cause::Feedback(item)) => format!("{}\n\n{}", item.subject, item.text),
            Some(_) => format!("The board added this task by itself: {}.", task.title),
            None if task.line == 0 => task.title.clone(),
            None => {
                let checkpoint = pinned_checkpoint(self.view, &job.checkpoint)?;
                PinnedTodo::of(job, &checkpoint)?.assignment(task)?.join("\n\n")
            }
        };
        Ok(json!({"text": self.scrubber.text(&text)}))
    }
}

/// Those whose difference is a board's own work. Blocks.
pub fn trees_of_branch(shown: &Shown, env: &Environment) -> Result<[ObjectId; 2]> {
    let job = shown.board()?;
    let git = board_git(job, env)?.without_checkout();
    let [base, tip] = span_of_branch(&git, job)?;
    Ok([git.tree_of(Some(&base))?, git.tree_of(Some(&tip))?])
}
