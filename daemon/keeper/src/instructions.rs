//! The user's instructions to their agent, such as `AGENTS.md`, that a worktree does not have.

use super::assignment::quoted;
use cwctl_agents::{Driver, Fork};
use cwctl_git::Git;
use cwctl_protocol::{Result, text::printable_line};
use cwctl_system::input;
use std::{fs, path::Path};

/// A section of the worker's prompt. It has the files that lie above the checkout, and those in it that
/// are not committed. Of a committed file, the worktree's own version counts.
pub fn lacking(agent: &dyn Driver, worker: &Fork) -> Result<String> {
    let Some(origin) = worker.origin else { return Ok(String::new()) };
    let is_uncommitted = |file: &Path| {
        let git = Git::discover(origin.checkout, worker.env)?;
        let call =
            git.call("--literal-pathspecs status --porcelain --ignored --untracked-files --");
        call.arg(file).bytes().map(|status| !status.is_empty())
    };
    let mut section = String::new();
    for file in agent.instruction_files(worker) {
        let is_lacking = match origin.in_worktree(&file) {
            Some(own) => fs::read(own).ok() != fs::read(&file).ok() && is_uncommitted(&file)?,
            None => true,
        };
        if is_lacking {
            let text = input::read_text("the instructions", &file)?;
            let name = file.to_string_lossy();
            let standing = match origin.in_worktree(&file).is_some_and(|own| own.exists()) {
                true => {
                    "have been edited, and replace the older version in your worktree, of which nothing holds any more"
                }
                false => "hold for you too, though your worktree lacks them",
            };
            section += &format!(
                "\nThe user's instructions in {} {standing}:\n{}",
                printable_line(&name),
                quoted(&text)
            );
        }
    }
    Ok(section)
}
