//! Installs what an agent needs to use cwctl, after saying what that is.

use super::wake;
use crate::cli::{Context, Exit, files::Base, output::Output, show};
use cwctl_protocol::{Error, ErrorKind, Result, endpoint::ROOT_VARIABLE, text::excerpt};
use serde::Serialize;
use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process,
};

const SKILL: (&str, &str) =
    ("skills/cwctl/SKILL.md", include_str!("../../../../integrations/SKILL.md"));
const EXTENSION: [(&str, &str); 2] = [
    ("extensions/cwctl/index.ts", include_str!("../../../../integrations/pi/index.ts")),
    ("extensions/cwctl/daemon.ts", include_str!("../../../../integrations/pi/daemon.ts")),
];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install the skill, and what wakes the agent or lets it call cwctl. It says what it will write, and asks.
    Install {
        #[arg(value_parser = ["pi", "sai", "claude", "codex"])]
        agent: String,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// The hook by which Claude Code is woken
    #[command(hide = true)]
    WakeClaude,
}

#[derive(Default, Serialize)]
struct Installation {
    files: Vec<File>,
    /// The agent changes its own settings.
    command: Option<Vec<String>>,
    installed: bool,
}

#[derive(Serialize)]
struct File {
    path: PathBuf,
    /// `create`, `replace` or `keep`.
    action: &'static str,
    #[serde(skip)]
    content: String,
}

pub async fn run(cx: &mut Context, command: Command) -> Result<Exit> {
    match command {
        Command::Install { agent, yes } => install(cx.out, &agent, yes).map(|()| Exit::Done),
        Command::WakeClaude => Ok(wake::claude(cx).await),
    }
}

fn install(out: Output, agent: &str, yes: bool) -> Result<()> {
    let mut plan = plan(agent)?;
    if !out.is_json {
        for File { path, action, .. } in &plan.files {
            let note = if *action == "replace" { ", and keep the present one as .old" } else { "" };
            show::field(out, action, format!("{}{note}", path.display()));
        }
        plan.command.iter().for_each(|words| {
            show::field(out, "run", show::command(words) + ", unless it has a server of that name")
        });
    }
    plan.installed = yes || (!out.is_json && crate::cli::ask::confirm("Go ahead?"));
    if plan.installed {
        plan.command.iter().try_for_each(|words| register(words))?;
        for file in plan.files.iter().filter(|it| it.action != "keep") {
            write(file).map_err(|cause| Error::io("write", &file.path, &cause))?;
        }
    }
    out.own_reply(&plan, || match plan.installed {
        true => out.line(format!("Installed. Start {agent} again for it to take effect.")),
        false => out.line("Nothing was written. Add --yes to go ahead."),
    });
    Ok(())
}

fn plan(agent: &str) -> Result<Installation> {
    let (variable, usual, add) = match agent {
        "claude" => ("CLAUDE_CONFIG_DIR", "~/.claude", "claude mcp add --scope user cwctl"),
        "codex" => ("CODEX_HOME", "~/.codex", "codex mcp add cwctl"),
        "sai" => ("SELESAI_CODING_AGENT_DIR", "~/.selesai/agent", ""),
        _ => ("PI_CODING_AGENT_DIR", "~/.pi/agent", ""),
    };
    let set = |name: &str| env::var(name).ok().filter(|it| !it.is_empty());
    let folder = Base::here().resolve(set(variable).unwrap_or(usual.to_owned()));
    let mut plan = Installation::default();
    let own = env::current_exe().map_err(|cause| Error::io("find", Path::new("cwctl"), &cause))?;
    let fixed = [SKILL].into_iter().chain(EXTENSION.into_iter().filter(|_| add.is_empty()));
    let plugin = wake::claude_plugin(&own).into_iter().filter(|_| agent == "claude");
    for (name, content) in fixed.map(|(name, content)| (name, content.to_owned())).chain(plugin) {
        let path = folder.join(name);
        let action = fs::read(&path)
            .map_or("create", |it| if it == content.as_bytes() { "keep" } else { "replace" });
        plan.files.push(File { path, action, content });
    }
    if !add.is_empty() {
        let mut words = Vec::from_iter(add.split(' ').map(str::to_owned));
        // A host may pass its servers only a few of its variables.
        for name in [ROOT_VARIABLE, "XDG_STATE_HOME", "XDG_CONFIG_HOME", variable] {
            words.extend(
                set(name)
                    .into_iter()
                    .flat_map(|value| ["--env".to_owned(), format!("{name}={value}")]),
            );
        }
        words.extend(["--".to_owned(), own.to_string_lossy().into(), "mcp".to_owned()]);
        plan.command = Some(words);
    }
    Ok(plan)
}

/// A server of that name that is there already stays as the user has it.
fn register(words: &[String]) -> Result<()> {
    let run = |arguments: &[String]| {
        process::Command::new(&words[0])
            .args(arguments)
            .stdin(process::Stdio::null())
            .output()
            .map_err(|cause| {
                let problem = Error::io("run", words[0].as_ref(), &cause).message;
                Error::new(
                    ErrorKind::AgentMissing,
                    problem,
                    "Install that agent first, on your PATH.",
                )
            })
    };
    if run(&["mcp", "get", "cwctl"].map(str::to_owned))?.status.success() {
        return Ok(());
    }
    match run(&words[1..])? {
        added if added.status.success() => Ok(()),
        failed => Err(Error::new(
            ErrorKind::Io,
            format!(
                "{} did not add the server: {}",
                words[0],
                excerpt(&String::from_utf8_lossy(&failed.stderr), 300)
            ),
            "Fix that, and install again.",
        )),
    }
}

fn write(File { path, action, content }: &File) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    if *action == "replace" {
        fs::copy(path, path.with_added_extension("old"))?;
    }
    fs::write(path, content)
}
