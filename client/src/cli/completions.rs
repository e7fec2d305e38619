//! Shell completions. The shell's script calls `cwctl` at each Tab, so it can offer tasks and runs.

use super::{files::Base, help, output::Output};
use crate::Client;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell, env::Shells};
use cwctl_protocol::{
    Error, Result, build, endpoint,
    handoff::ListHandoffs,
    plan::{GetPlan, ListPlans},
    run::List,
    status::Kind,
    text::{excerpt, printable_line},
};
use std::time::Duration;

/// The script sets this to the name of its shell.
const VARIABLE: &str = "CWCTL_COMPLETE";
/// A Tab waits no longer than this for the daemon.
const PATIENCE: Duration = Duration::from_secs(2);

/// So many runs, boards and handoffs are offered.
const NEWEST: usize = 20;

/// If the shell's script has called, prints the completions and exits.
pub fn answer_shell() {
    CompleteEnv::with_factory(help::command).var(VARIABLE).complete();
}

pub fn print_script(out: Output, shell: Shell) -> Result<()> {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let unknown = || Error::invalid(format!("there are no completions for {shell}"), "");
    let completer = shells.completer(&shell.to_string()).ok_or_else(unknown)?;
    completer
        .write_registration(VARIABLE, "cwctl", "cwctl", "cwctl", &mut script)
        .map_err(|cause| Error::io("write", "the completions".as_ref(), &cause))?;
    out.text(&String::from_utf8_lossy(&script));
    Ok(())
}

/// For an argument that takes a task or a run.
pub fn tasks_and_runs() -> ArgValueCandidates {
    offer(async |daemon| {
        let board = daemon.call(&build!(GetPlan { caller_dir: Base::here().folder() })).await;
        let tasks = board.map(|board| board.tasks).unwrap_or_default().into_iter();
        let tasks = tasks.filter(|task| task.run.is_some());
        let tasks = tasks.map(|task| (task.id, format!("{}: {}", task.state, task.title)));
        let runs = daemon.call(&List::default()).await?.runs.into_iter();
        // A board's own commands are only its checks.
        let runs = runs.filter(|run| run.kind == Kind::Agent || run.part_of.is_none()).take(NEWEST);
        let runs = runs.map(|run| (run.id.to_string(), format!("{}: {}", run.state, run.task_id)));
        Ok(tasks.chain(runs).collect())
    })
}

/// For an argument that takes a board or a handoff.
pub fn boards_and_handoffs() -> ArgValueCandidates {
    offer(async |daemon| {
        let boards = daemon.call(&ListPlans::default()).await?.plans.into_iter().take(NEWEST);
        let boards = boards.map(|board| (board.id, board.state.to_string()));
        let handoffs =
            daemon.call(&ListHandoffs::default()).await?.handoffs.into_iter().take(NEWEST);
        Ok(boards.chain(handoffs.map(|handoff| (handoff.id, handoff.state.to_string()))).collect())
    })
}

/// `ask` gives ids, each with a description. No daemon is started for it.
fn offer(
    ask: impl AsyncFn(Client) -> Result<Vec<(String, String)>> + Send + Sync + 'static,
) -> ArgValueCandidates {
    ArgValueCandidates::new(move || {
        let asking = async { ask(Client::connect(&endpoint::control_root()?).await?).await };
        let answer = async { tokio::time::timeout(PATIENCE, asking).await.ok()?.ok() };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok();
        let mut offered = runtime.and_then(|runtime| runtime.block_on(answer)).unwrap_or_default();
        // Bash puts a word on the command line as it is, and a task's id is anyone's text.
        offered.retain(|(id, _)| shlex::try_quote(id).is_ok_and(|quoted| quoted == *id));
        Vec::from_iter(offered.into_iter().map(|(id, about)| {
            let about = printable_line(&excerpt(&about, 60)).into_owned();
            CompletionCandidate::new(id).help(Some(about.into()))
        }))
    })
}
