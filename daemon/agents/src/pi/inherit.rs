//! What a worker takes over from the user's Pi. Its guards are extensions, which a worker loads as they are.

use super::{Pi, catalog, command, travel, trust};
use crate::{
    Fork, Inherit, LoginState, Setup,
    inherit::{first_in_each, read_json},
    travel::Restrictions,
};
use cwctl_protocol::{
    Error, ErrorKind, Result,
    status::{Login, Warning},
};
use std::{ffi::OsString, path::PathBuf};

const INSTRUCTIONS: [&str; 5] =
    ["AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD"];

fn provider<'a>(fork: &Fork<'a>) -> &'a str {
    fork.selection.provider.as_deref().unwrap_or_default()
}

impl Inherit for Pi {
    /// Pi takes long to start, so it is asked only where no login is in plain sight. It
    /// lists just the models that it has a login for.
    fn setup_query(&self, fork: &Fork) -> Option<(Vec<OsString>, Vec<u8>)> {
        let own = trust::users_file(fork, "models.json")["providers"][provider(fork)].clone();
        let usual_variable = format!("{}_API_KEY", provider(fork).to_uppercase());
        let has_login = fork.env.get(&usual_variable).is_some()
            || trust::users_file(fork, "auth.json").get(provider(fork)).is_some()
            || own["apiKey"].as_str().is_some_and(|key| !key.contains('$'));
        let arguments = command::arguments(fork.cli, &catalog::ARGUMENTS);
        (!has_login).then(|| (arguments, catalog::QUESTION.into()))
    }

    fn read_setup(&self, fork: &Fork, output: &[u8]) -> Option<Setup> {
        let is_missing = catalog::providers(output)?
            .is_ok_and(|names| !names.iter().any(|name| name.eq_ignore_ascii_case(provider(fork))));
        let login = match self.assumed_login(fork) {
            _ if is_missing => LoginState::Missing,
            login => login.map_or(LoginState::Unknown, LoginState::Has),
        };
        Some(Setup { login, ..Setup::default() })
    }

    /// A login that Pi has saved wins over any key in the environment.
    fn assumed_login(&self, fork: &Fork) -> Option<Login> {
        Some(match provider(fork) {
            name if trust::users_file(fork, "auth.json")[name]["type"] == "oauth" => {
                Login::Subscription
            }
            "amazon-bedrock" | "google-vertex" => Login::Cloud,
            _ => Login::ApiKey,
        })
    }

    fn login_hint(&self, fork: &Fork) -> String {
        format!(
            "{} has no login for a provider `{}`. Start the work from a shell that has its key, or use /login there. \
             `cwctl catalog` lists the models that can be used.",
            fork.cli.program.agent,
            provider(fork)
        )
    }

    fn require_settings_kept(&self, fork: &Fork) -> Result<()> {
        match trust::flag(fork) {
            Some(flag) if !fork.cli.has(flag) && trust::has_project_settings(fork) => {
                Err(Error::new(
                    ErrorKind::SettingNotKept,
                    format!(
                        "this build of {} lacks {flag}, so a worktree cannot have your checkout's trust in {}",
                        fork.cli.program.agent,
                        trust::project_folder(fork).display()
                    ),
                    "Upgrade it, or set `worktree.dir` to a folder inside the project.",
                ))
            }
            _ => Ok(()),
        }
    }

    fn restricting_files(&self, fork: &Fork) -> Vec<PathBuf> {
        let names = ["settings.json", "extensions"].into_iter().filter(|_| trust::is_given(fork));
        names.map(|name| trust::project_folder(fork).join(name)).collect()
    }

    fn restrictions(&self, fork: &Fork) -> Restrictions {
        travel::restrictions(fork)
    }

    fn instruction_files(&self, fork: &Fork) -> Vec<PathBuf> {
        let cwd = fork.users_cwd();
        first_in_each(cwd.ancestors().filter(|folder| !fork.cwd.starts_with(folder)), &INSTRUCTIONS)
    }
}

pub fn unknown_servers(fork: &Fork) -> Option<Warning> {
    fork.inherited.unknown_servers(|name| {
        let projects = read_json(&trust::project_folder(fork).join("mcp.json"));
        [trust::users_file(fork, "mcp.json"), projects]
            .iter()
            .any(|settings| settings["mcpServers"].get(name).is_some())
    })
}
