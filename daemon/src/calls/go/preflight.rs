//! Tries a board's setup and check once, before any worker is paid to fail on them.

use crate::{
    admission::submit,
    calls::worktree::remove_worktree,
    daemon::Daemon,
    specs::check::draft_check,
    views::{View, runs::ending_of},
};
use cwctl_core::{environment::Submitter, job::Job, run::Idempotency};
use cwctl_git::{
    Git, Repo,
    hooks::{Hooks, PRE_COMMIT},
    listing::Listing,
    some_paths,
    store::Store,
};
use cwctl_keeper::folder::RunDir;
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, RunId, build,
    run::Stream,
    status::{FailureKind, State as RunState, Status, WarningKind},
    worktree::Remove,
};
use cwctl_system::{
    capped_log, digest, files,
    root::{Root, settings_file},
};
use cwctl_worktree::include;
use futures_util::future::join_all;
use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

const OUTPUT_BYTES: u64 = 4 << 10;

/// Ignored folders that a package manager fills, with a file that says which one, and its command.
const INSTALLED: [(&str, &str, &str); 8] = [
    ("node_modules", "pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
    ("node_modules", "yarn.lock", "yarn install"),
    ("node_modules", "bun.lock", "bun install"),
    ("node_modules", "package-lock.json", "npm ci"),
    ("node_modules", "package.json", "npm install --no-package-lock"),
    (".venv", "uv.lock", "uv sync"),
    (".venv", "poetry.lock", "poetry install"),
    ("vendor", "composer.json", "composer install"),
];

/// One on each machine of the board's pool. Returns the first run, once all have passed.
pub(super) async fn run_preflights(
    daemon: &Arc<Daemon>,
    job: &Job,
    tries_hooks: bool,
    of_call: Option<&Idempotency>,
    submitter: &Submitter,
) -> Result<Option<RunId>> {
    let pool = BTreeSet::from_iter(job.options.on.iter().flatten());
    let machines = if pool.is_empty() { vec![None] } else { pool.into_iter().map(Some).collect() };
    let on_each = machines
        .into_iter()
        .map(|machine| run_preflight(daemon, job, machine, tries_hooks, of_call, submitter));
    let mut results = join_all(on_each).await;
    // The board has been warned of a machine that does not answer, and starts without it.
    let is_unreachable = |result: &Result<RunId>| {
        result.as_ref().is_err_and(|error| error.kind == ErrorKind::Unreachable)
    };
    if !results.iter().all(is_unreachable) {
        results.retain(|result| !is_unreachable(result));
    }
    Ok(results.into_iter().collect::<Result<Vec<_>>>()?.into_iter().next())
}

async fn run_preflight(
    daemon: &Arc<Daemon>,
    job: &Job,
    machine: Option<&String>,
    tries_hooks: bool,
    of_call: Option<&Idempotency>,
    submitter: &Submitter,
) -> Result<RunId> {
    // A call that is repeated on the next daemon waits for the same run.
    let idempotency = of_call.map(|Idempotency { key, request }| Idempotency {
        key: digest::of(format!("preflight {key}{}", machine.map_or("", |name| name))),
        request: request.clone(),
    });
    let mut board = job.clone();
    Arc::make_mut(&mut board.options).on = machine.map(|name| vec![name.clone()]);
    let draft_run = move |view: &View, submitter: &Submitter| {
        let commit = &board.the_board().base_revision;
        let mut draft =
            draft_check(view, &board, "preflight", commit, board.options.check.clone(), submitter)?;
        draft.spec.tries_hooks = tries_hooks;
        draft.spec.part = Some(board.part("preflight", true));
        Ok(draft)
    };
    let run = submit(daemon, idempotency, submitter.clone(), draft_run).await?;
    let status = ending_of(&daemon.reader, &run).await?;
    if status.worktree.as_ref().is_some_and(|worktree| !worktree.removed) {
        // Nothing in it is anybody's work. If it cannot go, `worktree list` shows it.
        let _ = remove_worktree(
            daemon,
            build!(Remove { run: run.to_string(), discard: true }),
            submitter.clone(),
        )
        .await;
    }
    if status.state == RunState::FinishedUnreviewed {
        return Ok(run);
    }
    let (repo, env) = (job.the_board().repo.read()?, submitter.env.clone());
    Err(daemon.reader.blocking(move |view| explain_preflight(view, &status, repo, &env)).await)
}

fn explain_preflight(view: &View, status: &Status, repo: Repo, env: &Environment) -> Error {
    let (run, failure) = (&status.id, status.failure.as_ref());
    let is_of_hook =
        failure.is_some_and(|failure| failure.message.starts_with("the pre-commit hook"));
    let (step, stream) = match failure.map(|failure| failure.kind) {
        Some(FailureKind::Setup) => ("setup", Stream::Setup),
        Some(FailureKind::Check) if is_of_hook => ("pre-commit hook", Stream::Check),
        Some(FailureKind::Check) => ("check", Stream::Check),
        _ => {
            let cause = failure
                .map_or(format!("it is {}", status.state), |failure| failure.message.clone());
            let problem =
                format!("nothing was started, since the preflight did not end well: {cause}");
            let hint = format!("See `cwctl status {run}`, or skip it with --no-preflight.");
            return Error::new(ErrorKind::PreflightFailed, problem, hint);
        }
    };
    let lacking = lacking_files(&view.root, &repo, env).unwrap_or_default();
    // The rest of the message is the end of the output, which goes with the error.
    let ending = failure.and_then(|failure| failure.message.split(": ").next());
    let there = status.other_machine().map(|name| format!(" on {name}")).unwrap_or_default();
    let mut problem = format!(
        "nothing was started, since the {step} fails in a fresh worktree{there} before any work is done: {}",
        ending.unwrap_or_default()
    );
    if !lacking.is_empty() {
        problem += &format!("; a worktree lacks your ignored {}", some_paths(&lacking));
    }
    let left_here =
        status.warnings.iter().filter(|warning| warning.kind == WarningKind::NotIncluded);
    problem.extend(left_here.map(|warning| format!("; {}", warning.message)));
    let settings = settings_file(&view.root, env);
    let mut hint = fixes(&repo, &lacking, &settings.to_string_lossy(), stream == Stream::Setup);
    hint += &format!(
        "`cwctl logs {run} --stream {}` has all of the output. To go on anyway, add --no-preflight.",
        if stream == Stream::Setup { "setup" } else { "check" }
    );
    let output = capped_log::tail(&RunDir(&status.run_dir).log(stream), OUTPUT_BYTES).ok();
    Error::new(ErrorKind::PreflightFailed, problem, hint).with_output(output)
}

/// Blocks. Whether the user has commit hooks, and installed packages that those may need.
pub fn may_hooks_lack_packages(root: &Root, repo: &Repo, env: &Environment) -> Result<bool> {
    let is_there = |name: &str| repo.top.join(name).exists();
    if !INSTALLED.iter().any(|(folder, mark, _)| is_there(folder) && is_there(mark)) {
        return Ok(false);
    }
    let scratch = files::scratch_dir(&root.staging())?;
    let hooks = Hooks::of(&Git::new(repo.clone(), env)?, env, &Store(scratch.path().to_owned()))?;
    Ok(!hooks.scripts(PRE_COMMIT).is_empty())
}

/// The checkout's ignored files and folders that `.worktreeinclude` does not copy.
fn lacking_files(root: &Root, repo: &Repo, env: &Environment) -> Result<Vec<PathBuf>> {
    let git = Git::new(repo.clone(), env)?;
    let scratch = files::scratch_dir(&root.staging())?;
    let copied = include::listed(&Store(scratch.path().to_owned()).open(&git)?)?;
    let mut ignored = Listing::with_ignored(&git)?.others;
    ignored.retain(|path| {
        let whole = repo.top.join(path);
        let is_cache = whole.join("CACHEDIR.TAG").exists() && !path.ends_with(".venv")
            || path.ends_with("__pycache__")
            || path.ends_with(".DS_Store");
        !is_cache
            && !whole.join(".git").exists()
            && !copied.iter().any(|copy| copy.starts_with(path))
    });
    // Those at the top are the likeliest cause, and only the first few are named.
    ignored.sort_by_key(|path| path.components().count());
    Ok(ignored)
}

/// Whole sentences, each followed by a space.
fn fixes(repo: &Repo, lacking: &[PathBuf], settings: &str, has_setup_failed: bool) -> String {
    let lacks = |folder: &str| lacking.iter().any(|path| path.ends_with(folder));
    let install =
        INSTALLED.iter().find(|(folder, mark, _)| lacks(folder) && repo.top.join(mark).exists());
    let is_installed = |path: &&PathBuf| install.is_some_and(|(folder, ..)| path.ends_with(folder));
    let to_copy: Vec<_> = lacking.iter().filter(|path| !is_installed(path)).collect();
    let mut fixes = String::new();
    if !to_copy.is_empty() {
        fixes += &format!(
            "To have ignored files copied, list those that it needs in {}, one on each line: {}. ",
            repo.top.join(".worktreeinclude").display(),
            some_paths(to_copy)
        );
    }
    if has_setup_failed {
        fixes += "Fix what the setup's output names, or give another --setup. ";
    } else if let Some((folder, _, command)) = install {
        fixes += &format!(
            "To have {folder} made, add --setup '{command}', or set `worktree.setup` in {settings}. "
        );
    }
    if lacking.is_empty() {
        fixes += "A worktree has only what is committed, so commit what it needs, install that with --setup, or fix the command. ";
    }
    fixes
}
