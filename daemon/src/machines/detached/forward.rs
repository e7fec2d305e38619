//! Passes a call about a detached board, or about one of its runs, on to the daemon that has it.

use super::{Detached, boards, finish::finish, folder};
use crate::{
    daemon::Daemon,
    machines::{
        near::unexpected,
        pool,
        ssh::Address,
        wire::{BoardCall, FromFar, Request},
    },
    views::View,
};
use cwctl_core::{environment::Submitter, job::is_job_id};
use cwctl_protocol::{Environment, Error, ErrorKind, Result, RunId, plan::Plan};
use cwctl_system::process;
use serde_json::{Map, Value, json};
use std::{path::PathBuf, sync::Arc};

/// Those whose reply is the board.
const OF_BOARD: [&str; 5] = ["plan.status", "plan.wait", "plan.pause", "plan.resume", "plan.stop"];
const OTHERS: [&str; 17] = [
    "plan.finish",
    "plan.clear",
    "plan.diff",
    "plan.report",
    "plan.compare",
    "run.status",
    "run.wait",
    "run.logs",
    "run.report",
    "run.diff",
    "run.answer",
    "run.send",
    "run.stop",
    "run.accept",
    "run.reject",
    "run.retry",
    "run.check",
];

/// A call that is meant for a detached board.
pub struct Forwarded {
    board: Detached,
    method: &'static str,
    params: Map<String, Value>,
}

/// None if the call is this daemon's own. `caller` is the calling process.
pub async fn forward(
    daemon: &Arc<Daemon>,
    method: &'static str,
    params: &str,
    caller: Option<i32>,
) -> Option<Forwarded> {
    if !(OF_BOARD.contains(&method) || OTHERS.contains(&method)) || !folder(&daemon.root).exists() {
        return None;
    }
    let params: Map<String, Value> = serde_json::from_str(params).ok()?;
    let find = move |view: &View| {
        let first_of_runs = params.get("runs").map(|runs| &runs[0]);
        let mut named = ["plan", "run", "task"]
            .iter()
            .filter_map(|field| params.get(*field))
            .chain(first_of_runs);
        let name = named.find_map(Value::as_str).or(params.get("group").and_then(Value::as_str));
        if name.is_none() && method.starts_with("run.") {
            return None;
        }
        let folder = params.get("callerDir").and_then(Value::as_str).map(PathBuf::from);
        let board = meant(view, name, folder.or_else(|| process::working_directory(caller?)))?;
        Some(Forwarded { board, method, params })
    };
    daemon.reader.blocking(find).await
}

/// A name that this daemon knows is always its own.
fn meant(view: &View, name: Option<&str>, folder: Option<PathBuf>) -> Option<Detached> {
    let mut boards = boards(&view.root);
    if let Some(id) = name.filter(|name| is_job_id(name)) {
        return boards.into_iter().find(|board| board.id == id);
    }
    let is_here = |top: &PathBuf| folder.as_ref().is_some_and(|folder| folder.starts_with(top));
    // Stable, so that the newest of this checkout's comes first.
    boards.sort_by_key(|board| !is_here(&board.job.top));
    match name.and_then(RunId::parse) {
        Some(run) if view.run(&run).is_ok() => None,
        Some(_) => boards.into_iter().find(|board| !board.is_over),
        None if name.is_some_and(|name| name.contains('/')) => None,
        None => {
            let board = boards.into_iter().next().filter(|board| is_here(&board.job.top))?;
            let is_task =
                |name: &str| board.job.tasks.iter().any(|task| task.id.eq_ignore_ascii_case(name));
            let jobs = view.all_jobs().into_iter();
            let has_newer =
                jobs.filter(|job| job.board().is_some() && job.top == board.job.top).any(|job| {
                    job.created_at > board.job.created_at || (board.is_over && !job.is_closed)
                });
            (!has_newer && name.is_none_or(is_task)).then_some(board)
        }
    }
}

impl Detached {
    pub(super) fn address(&self, daemon: &Daemon, env: &Environment) -> Result<Address> {
        let used = daemon.machines.address(&self.machine).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("the machine {} was removed", self.machine), "")
        })?;
        Ok(Address { env: pool::ssh_environment(env), ..used })
    }

    pub(super) fn request(
        &self,
        address: &Address,
        method: &str,
        mut params: Map<String, Value>,
        env: &Environment,
    ) -> BoardCall {
        if method.starts_with("plan.") && method != "plan.compare" {
            params.insert("plan".to_owned(), json!(self.id));
        }
        BoardCall {
            project: self.project.clone(),
            key: self.key.clone(),
            method: method.to_owned(),
            params,
            passed: pool::passed(&address.machine, env),
            is_finish: false,
        }
    }
}

impl Forwarded {
    /// Takes out the caller's environment, of which only `passEnv` may travel.
    pub fn take_environment(&mut self) -> Option<Environment> {
        serde_json::from_value(self.params.get_mut("env")?.take()).ok()
    }

    pub async fn send(self, daemon: &Arc<Daemon>, submitter: Submitter) -> Result<Value> {
        let Self { mut board, method, params } = self;
        if method == "plan.finish" {
            return Ok(json!(finish(daemon, board, params, submitter).await?));
        }
        let address = board.address(daemon, &submitter.env)?;
        let request = Request::Board(board.request(&address, method, params, &submitter.env));
        let FromFar::Reply(reply) = daemon.machines.ask(&address, request, None).await?.0 else {
            return Err(unexpected(&address));
        };
        if OF_BOARD.contains(&method) {
            let mut plan: Plan = serde_json::from_value(reply).map_err(|_| unexpected(&address))?;
            board.show_from_here(&mut plan);
            board.show_what_is_here(&mut plan);
            return Ok(json!(plan));
        }
        if method == "plan.clear" {
            board.is_over = true;
            daemon.blocking(move |daemon| board.save(&daemon.root)).await?;
        }
        Ok(reply)
    }
}
