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
use cwctl_protocol::{
    CheckpointId, Environment, Error, ErrorKind, Result, RunId, limits, plan::Plan,
};
use cwctl_system::process;
use serde_json::{Map, Value, json};
use std::{path::PathBuf, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};

/// Those whose reply is the board.
const OF_BOARD: [&str; 6] =
    ["plan.status", "plan.wait", "plan.pause", "plan.resume", "plan.stop", "plan.amend"];
/// The other methods that are passed on. Any further one that is meant for the board is refused.
const OTHERS: &str = "plan.finish plan.clear plan.diff plan.report plan.compare \
    run.status run.list run.wait run.logs run.report run.diff run.answer run.send run.stop run.resume \
    run.accept run.reject run.retry run.check run.recover worktree.remove \
    group.status group.set group.stop queue.resume";
/// These are about the board of the caller's checkout unless they name another.
const ON_CALLERS_BOARD: &str = "plan.status plan.wait plan.pause plan.resume plan.stop plan.amend \
    plan.finish plan.clear plan.diff plan.report share.visit";
/// Of an amendment, all that needs none of this machine's files.
const AMENDABLE: [&str; 6] = ["setup", "check", "model", "thinking", "review", "reviewAgent"];
const PAUSE: Duration = Duration::from_secs(2);

fn is_among(methods: &str, method: &str) -> bool {
    methods.split_whitespace().any(|listed| listed == method)
}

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
) -> Result<Option<Forwarded>> {
    if !folder(&daemon.root).exists() {
        return Ok(None);
    }
    let Ok(params) = serde_json::from_str::<Map<String, Value>>(params) else { return Ok(None) };
    let text = |field: &str| params.get(field).and_then(Value::as_str);
    let name = (["plan", "run", "task", "subject"].into_iter().find_map(text))
        .or(params.get("runs").and_then(|runs| runs[0].as_str()))
        .or(text("group").filter(|group| is_job_id(group)))
        .or(text("name").filter(|_| method == "share.visit"))
        .map(str::to_owned);
    if name.is_none() && !is_among(ON_CALLERS_BOARD, method) {
        return Ok(None);
    }
    let folder = text("callerDir").map(PathBuf::from);
    let find = move |view: &View| {
        meant(view, name.as_deref(), folder.or_else(|| process::working_directory(caller?)))
    };
    let board = daemon.reader.blocking(find).await?;
    Ok(board.map(|board| Forwarded { board, method, params }))
}

/// An id that this daemon knows is always its own.
fn meant(view: &View, name: Option<&str>, folder: Option<PathBuf>) -> Result<Option<Detached>> {
    let run = name.and_then(RunId::parse);
    if run.as_ref().is_some_and(|run| view.run(run).is_ok()) {
        return Ok(None);
    }
    let mut boards = boards(&view.root);
    let is_here = |top: &PathBuf| folder.as_ref().is_some_and(|folder| folder.starts_with(top));
    // Stable, so that of this checkout's the newest open one comes first.
    boards.sort_by_key(|board| (!is_here(&board.job.top), board.is_over));
    let mut boards = boards.into_iter();
    match name {
        Some(id) if is_job_id(id) => return Ok(boards.find(|board| board.id == id)),
        Some(_) if run.is_some() => return Ok(boards.find(|board| !board.is_over)),
        Some(other) if other.contains('/') || CheckpointId::parse(other).is_some() => {
            return Ok(None);
        }
        _ => {}
    }
    let Some(board) = boards.next().filter(|board| is_here(&board.job.top)) else {
        return Ok(None);
    };
    let number = name.and_then(|name| name.strip_prefix('r')?.parse().ok());
    if let Some(own) = number.and_then(|number| view.numbered_run(number)) {
        if board.is_over || own.status.created_at > board.job.created_at {
            return Ok(None);
        }
        let (id, machine) = (own.id(), &board.machine);
        let problem = format!("that may be the run {id} here, or a run of the board on {machine}");
        return Err(Error::invalid(problem, "Give the run's whole id, or its task's."));
    }
    let rank = (!board.is_over, board.job.created_at);
    let mut own = view.all_jobs().into_iter().filter(|job| job.board().is_some());
    let is_outranked =
        own.any(|job| job.top == board.job.top && (!job.is_closed, job.created_at) > rank);
    Ok((!is_outranked).then_some(board))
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

    fn require_passable(&self) -> Result<()> {
        let (Detached { id, machine, .. }, method) = (&self.board, self.method);
        let is_given = |field: &&str| {
            self.params
                .get(*field)
                .is_some_and(|value| !value.is_null() && value != "" && value != false)
        };
        let changes_tasks = method == "plan.amend"
            && (["checkpoint", "fromPr"].iter().any(is_given) || !AMENDABLE.iter().any(is_given));
        let (limit, hint) = if changes_tasks {
            (
                "keeps the tasks that it was started with".to_owned(),
                "Finish it with --partial, and start the rest anew.".to_owned(),
            )
        } else if !OF_BOARD.contains(&method) && !is_among(OTHERS, method) {
            (
                format!("`{method}` does not reach it from here"),
                format!("Log in to {machine}, and give the command there with a run's whole id."),
            )
        } else {
            return Ok(());
        };
        Err(Error::new(
            ErrorKind::WrongState,
            format!("the board {id} is on {machine}, and {limit}"),
            hint,
        ))
    }

    /// A wait rides through a lost link for as long as it would have waited.
    async fn ask(&self, daemon: &Arc<Daemon>, env: &Environment) -> Result<Value> {
        let (address, mut params) = (self.board.address(daemon, env)?, self.params.clone());
        let is_wait = ["plan.wait", "run.wait", "run.logs"].contains(&self.method);
        let seconds = params.get("timeoutSeconds").and_then(Value::as_f64).filter(|_| is_wait);
        let patience = seconds.and_then(|seconds| {
            Duration::try_from_secs_f64(seconds.min(limits::WAIT_SECONDS)).ok()
        });
        let deadline = Instant::now() + patience.unwrap_or_default();
        loop {
            let request = self.board.request(&address, self.method, params.clone(), env);
            match daemon.machines.ask(&address, Request::Board(request), None).await {
                Ok((FromFar::Reply(reply), _)) => return Ok(reply),
                Ok(_) => return Err(unexpected(&address)),
                Err(error)
                    if error.kind != ErrorKind::Unreachable
                        || Instant::now() + PAUSE > deadline =>
                {
                    return Err(error);
                }
                Err(_) => sleep(PAUSE).await,
            }
            params.insert(
                "timeoutSeconds".to_owned(),
                json!((deadline - Instant::now()).as_secs_f64()),
            );
        }
    }

    pub async fn send(self, daemon: &Arc<Daemon>, submitter: Submitter) -> Result<Value> {
        self.require_passable()?;
        if self.method == "plan.finish" {
            return Ok(json!(finish(daemon, self.board, self.params, submitter).await?));
        }
        let reply = self.ask(daemon, &submitter.env).await;
        let Self { mut board, method, .. } = self;
        // A board that its machine has lost is cleared too.
        if method == "plan.clear"
            && reply.as_ref().err().is_none_or(|error| error.kind == ErrorKind::NotFound)
        {
            board.is_over = true;
            return daemon.blocking(move |daemon| board.save(&daemon.root)).await.and(reply);
        }
        let reply = reply?;
        if OF_BOARD.contains(&method) {
            let mut plan: Plan = serde_json::from_value(reply).map_err(|cause| {
                Error::new(
                    ErrorKind::Unreachable,
                    format!("{} gave no board: {cause}", board.machine),
                    "",
                )
            })?;
            board.show_from_here(&mut plan);
            board.show_what_is_here(&mut plan);
            return Ok(json!(plan));
        }
        Ok(reply)
    }
}
