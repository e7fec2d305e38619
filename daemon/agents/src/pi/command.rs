//! Pi's command line and environment.

use super::{THINKING_LEVELS, travel, trust};
use crate::{
    Fork,
    cli::{Cli, Flag, Program, given},
};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result,
    status::{Selection, Warning, WarningKind},
    text::printable_line,
};
use cwctl_system::process;
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

pub const OVERRIDE_VARIABLE: &str = "SELESAI_CLI";
/// Each program's name, and the `agent` that it is.
const PROGRAMS: [(&str, &str); 3] = [("sai", "sai"), ("selesai", "sai"), ("pi", "pi")];
pub const REQUIRED_FLAGS: &str =
    "--fork --session-id --session-dir --name --provider --model --thinking --tools --mode --print";
/// Builds from before Pi had MCP reject this flag.
const NO_MCP: &str = "--no-mcp";
/// The mode in which Pi takes messages.
pub const RPC: &str = "rpc";
pub const OPTIONAL_FLAGS: &str = "--no-mcp --approve --no-approve rpc";

pub fn find(env: &Environment, wanted: Option<&str>) -> Result<Program> {
    if let Some(path) = env.path(OVERRIDE_VARIABLE) {
        return overridden(path);
    }
    let mut programs = PROGRAMS;
    programs.sort_by_key(|&(_, agent)| Some(agent) != wanted);
    let found =
        programs.iter().find_map(|&(name, agent)| Some((process::on_path(env, name)?, agent)));
    let (path, agent) = found.ok_or_else(|| {
        Error::new(
            ErrorKind::AgentMissing,
            "no agent CLI was found: none of `sai`, `selesai` and `pi` is on your PATH",
            "Install Pi or Selesai, or set SELESAI_CLI to its absolute path. cwctl installs nothing.",
        )
    })?;
    let warning = wanted.filter(|&wanted| wanted != agent).map(|wanted| {
        let message = format!("`{wanted}` is not on your PATH, so {} is used", path.display());
        Warning::new(WarningKind::OtherCli, message)
    });
    Ok(Program { agent: agent.to_owned(), path, warning })
}

fn overridden(path: PathBuf) -> Result<Program> {
    if !path.is_absolute() || path.to_str().is_none() || !process::is_executable(&path) {
        return Err(Error::new(
            ErrorKind::AgentMissing,
            format!(
                "{OVERRIDE_VARIABLE} is {}, which is not the absolute path of a program",
                path.display()
            ),
            format!("Correct {OVERRIDE_VARIABLE}, or unset it to search your PATH."),
        ));
    }
    let agent = if path.ends_with("pi") { "pi" } else { "sai" };
    Ok(Program { agent: agent.to_owned(), path, warning: None })
}

pub fn check_selection(selection: &Selection) -> Result<()> {
    if selection.provider.is_none() {
        return Err(Error::invalid(
            format!("the model `{}` has no provider", selection.model),
            "Write it as provider/id, and add --agent if it is another agent's. `cwctl catalog` lists the models.",
        ));
    }
    crate::check_level(selection, &THINKING_LEVELS)
}

pub fn is_identity(variable: &str) -> bool {
    const NAMES: [&str; 7] = [
        "PI_SESSION_ID",
        "PI_SESSION_FILE",
        "PI_PROVIDER",
        "PI_MODEL",
        "PI_REASONING_LEVEL",
        "PI_CODING_AGENT",
        "AI_AGENT",
    ];
    const PREFIXES: [&str; 3] = ["PI_INTERCOM_", "PI_SUBAGENT_", "SELESAI_SUBAGENT_"];
    NAMES.contains(&variable) || PREFIXES.iter().any(|prefix| variable.starts_with(prefix))
}

/// For an invocation with no MCP server.
pub fn arguments(cli: &Cli, last: &[&str]) -> Vec<OsString> {
    cli.has(NO_MCP).then_some(&NO_MCP).into_iter().chain(last).map(Into::into).collect()
}

pub fn fork(fork: &Fork) -> Vec<OsString> {
    let session = match &fork.own_session {
        Some(saved) => Vec::from(opening(saved)),
        None => vec![
            ("--fork", fork.history.clone().map(Into::into)),
            ("--session-id", Some(fork.session_id.clone().into())),
            ("--session-dir", Some(fork.sessions.clone().into())),
            ("--name", Some(format!("implement-plan {}", printable_line(fork.task_id)).into())),
        ],
    };
    let (mut tools, servers) = (fork.tools.clone(), &fork.inherited.mcp_servers);
    // Pi starts all servers or none. Its model reaches their tools by a script, or by a search.
    tools.extend(servers.iter().map(|server| format!("mcp__{}__*", server.replace('-', "_"))));
    if !servers.is_empty() {
        tools.extend(["codemode", "tool_search"].map(str::to_owned));
    }
    let tools = [("--tools", Some(tools.join(",").into()))];
    let options = session
        .into_iter()
        .chain(choosing(fork.selection))
        .chain(tools)
        .chain(travel::brought_extensions(fork));
    let mode: &[&str] =
        if fork.steerable { &["--mode", RPC] } else { &["--mode", "json", "--print"] };
    let flags = [servers.is_empty().then_some(NO_MCP), trust::flag(fork)];
    let flags = flags.into_iter().flatten().filter(|flag| fork.cli.has(flag));
    given(options).chain(flags.chain(mode.iter().copied()).map(Into::into)).collect()
}

pub fn attach(saved: &Path, selection: &Selection) -> Vec<OsString> {
    given(opening(saved).into_iter().chain(choosing(selection))).collect()
}

fn opening(saved: &Path) -> [Flag; 2] {
    [("--session", Some(saved.into())), ("--session-dir", saved.parent().map(Into::into))]
}

fn choosing(Selection { provider, model, thinking, .. }: &Selection) -> [Flag; 3] {
    [
        ("--provider", provider.as_ref().map(Into::into)),
        ("--model", Some(model.into())),
        ("--thinking", thinking.as_ref().map(Into::into)),
    ]
}
