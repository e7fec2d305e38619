//! Any program, as a run.

use super::RunDraft;
use crate::{machines::pool, specs::options::draft_options, validate, views::View};
use cwctl_core::environment::Submitter;
use cwctl_git::Repo;
use cwctl_keeper::spec::{CommandSpec, Work};
use cwctl_protocol::{
    Error, Result,
    exec::Exec,
    status::{Isolation, Mode},
    text::excerpt,
};
use cwctl_system::input;
use std::path::Path;

/// Blocks.
pub fn draft_command(view: &View, exec: &Exec, submitter: &Submitter) -> Result<RunDraft> {
    validate::command_line(&exec.command, "-- cargo test")?;
    exec.notify_on.as_deref().map(validate::pattern).transpose()?;
    let cwd = exec
        .cwd
        .as_ref()
        .ok_or_else(|| Error::invalid("no `cwd` was given", "Name the folder to run it in."))?;
    let is_sent = pool::leaves(&exec.on) && Repo::top_of(cwd).is_some();
    let writes = exec.write || is_sent || exec.isolation == Some(Isolation::Worktree);
    for (field, is_given) in [("queue", exec.queue), ("ownedFiles", exec.owned_files.is_some())] {
        if is_given && !writes {
            return Err(Error::invalid(
                format!("`{field}` means nothing without `write`"),
                "Add --write, or leave it out.",
            ));
        }
    }
    let command = match exec.shell {
        true => vec!["/bin/sh".to_owned(), "-c".to_owned(), exec.command.join(" ")],
        false => exec.command.clone(),
    };
    let mut options = exec.options();
    options.task_id.get_or_insert_with(|| {
        let program =
            exec.command[0].split_whitespace().next().and_then(|word| Path::new(word).file_name());
        excerpt(&program.map_or("command".into(), |name| name.to_string_lossy()), 40)
    });
    let work = Work::Command(CommandSpec {
        command,
        notify_on: exec.notify_on.clone(),
        close_stdin: exec.close_stdin,
    });
    let mode = if writes { Mode::Write } else { Mode::ReadOnly };
    draft_options(
        view,
        &options,
        input::folder("the cwd", cwd)?,
        ("command", mode),
        work,
        submitter,
    )
}
