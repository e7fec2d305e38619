//! Shell completions. The shell's script calls `cwctl` at each Tab, so it can offer tasks and runs.

use super::{files::Base, help, output::Output};
use crate::Client;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell, env::Shells};
use cwctl_protocol::{Error, Result, build, endpoint, plan::GetPlan, run::List, text::excerpt};
use std::time::Duration;

/// The script sets this to the name of its shell.
const VARIABLE: &str = "CWCTL_COMPLETE";
/// A Tab waits no longer than this for the daemon.
const PATIENCE: Duration = Duration::from_secs(2);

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
    ArgValueCandidates::new(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok();
        let ask = async { tokio::time::timeout(PATIENCE, ask_daemon()).await.ok()?.ok() };
        runtime.and_then(|runtime| runtime.block_on(ask)).unwrap_or_default()
    })
}

/// The tasks of this checkout's board that have a run, and then the newest runs. It starts no daemon.
async fn ask_daemon() -> Result<Vec<CompletionCandidate>> {
    let daemon = Client::connect(&endpoint::control_root()?).await?;
    let board = daemon.call(&build!(GetPlan { caller_dir: Base::here().folder() })).await;
    let tasks = board.map(|board| board.tasks).unwrap_or_default().into_iter();
    let tasks = tasks.filter(|task| task.run.is_some());
    let tasks = tasks.map(|task| (task.id, format!("{}: {}", task.state, task.title)));
    let runs = daemon.call(&List::default()).await?.runs.into_iter();
    let runs = runs.map(|run| (run.id.to_string(), format!("{}: {}", run.state, run.task_id)));
    // Bash puts a word on the command line as it is, and a task's id is anyone's text.
    let is_inert = |id: &str| shlex::try_quote(id).is_ok_and(|quoted| quoted == id);
    let offered = tasks.chain(runs).filter(|(id, _)| is_inert(id));
    Ok(offered
        .map(|(id, about)| {
            let about = cwctl_protocol::text::printable_line(&excerpt(&about, 60)).into_owned();
            CompletionCandidate::new(id).help(Some(about.into()))
        })
        .collect())
}
