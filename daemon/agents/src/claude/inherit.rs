//! What a worker takes over from the user's Claude Code.

use super::{Claude, command, events, hooks, login, settings, store, travel, trust};
use crate::{
    Fork, HookUse, Inherit, LoginState, Setup, json::whole_lines, json_lines, travel::Restrictions,
};
use cwctl_protocol::{Result, status::Login};
use std::{ffi::OsString, path::PathBuf};

const QUESTIONS: [&str; 3] = ["initialize", "get_settings", "get_hooks_listing"];
const INSTRUCTIONS: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];

impl Inherit for Claude {
    fn setup_query(&self, fork: &Fork) -> Option<(Vec<OsString>, Vec<u8>)> {
        Some((command::setup_query(fork), json_lines(&QUESTIONS.map(events::request))))
    }

    fn read_setup(&self, fork: &Fork, output: &[u8]) -> Option<Setup> {
        let answer = |question: &str| {
            let mut said =
                whole_lines(output).find(|line| line["response"]["request_id"] == question)?;
            Some(said["response"]["response"].take())
        };
        let [start, settings, listing] = QUESTIONS.map(answer);
        let account = &start?["account"];
        let login = match login::of_account(account) {
            Some(login) => LoginState::Has(login),
            None if account.is_object() => LoginState::Missing,
            None => LoginState::Unknown,
        };
        let hooks = match hooks::choose(account, &settings?, &listing?) {
            HookUse::None if travel::brought_guards(fork).next().is_some() => HookUse::All,
            chosen => chosen,
        };
        Some(Setup { login, hooks })
    }

    fn login_to_keep(&self, fork: &Fork, recorded: Option<Login>) -> Result<Option<Login>> {
        login::to_keep(fork, recorded)
    }

    fn login_hint(&self, fork: &Fork) -> String {
        login::hint(fork)
    }

    fn require_settings_kept(&self, fork: &Fork) -> Result<()> {
        settings::require_variables_kept(fork)
    }

    fn restrictions(&self, fork: &Fork) -> Restrictions {
        travel::restrictions(fork)
    }

    fn missing_guard(&self, fork: &Fork) -> Option<String> {
        travel::missing_guard(fork)
    }

    /// Claude Code is told to read those inside the checkout from there, so these are the ones above it.
    fn instruction_files(&self, fork: &Fork) -> Vec<PathBuf> {
        let Some(origin) = fork.origin.filter(|_| trust::is_given(fork)) else { return Vec::new() };
        let users_own = store::home(fork.env).map(|home| home.join("CLAUDE.md"));
        let mut folders: Vec<_> = origin.checkout.ancestors().skip(1).collect();
        folders.retain(|folder| !origin.worktree.starts_with(folder));
        let files = folders
            .iter()
            .rev()
            .flat_map(|folder| INSTRUCTIONS.map(|instruction| folder.join(instruction)));
        files.filter(|file| file.is_file() && Some(file) != users_own.as_ref()).collect()
    }
}
