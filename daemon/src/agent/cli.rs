//! Finds an agent's CLI, and learns once per build what it can do.

use super::Agent;
use crate::process::capture::{self, Answer};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, build, session::Catalog, status::Warning, text::excerpt,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::HashMap,
    ffi::OsString,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};
use tokio::{
    process::Command,
    sync::{Mutex, OnceCell},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// The value of `agent` that it answers to.
    pub agent: String,
    pub path: PathBuf,
    pub warning: Option<Warning>,
}

/// A program that has been found compatible.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cli {
    pub program: Program,
    pub optional_flags: Vec<String>,
}

/// The submitter's environment, less the parent's identity, and nothing of the daemon's.
pub fn command(program: &Path, env: &Environment, cwd: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(env.iter().filter(|(name, _)| !super::is_identity(name)));
    command.current_dir(cwd);
    if env.get("PWD").is_some() {
        command.env("PWD", cwd);
    }
    command
}

/// Changes whenever a program's file is replaced or edited.
type Build = (u64, u64, i64, i64);
type Probe = Arc<OnceCell<Vec<String>>>;

#[derive(Default)]
pub struct Probes(Mutex<HashMap<PathBuf, (Build, Probe)>>);

impl Probes {
    /// Fails closed on a program that lacks a flag which a fork relies on.
    pub async fn check(
        &self,
        agent: &dyn Agent,
        program: Program,
        env: &Environment,
        cwd: &Path,
    ) -> Result<Cli> {
        let file =
            program.path.metadata().map_err(|cause| unusable(&program, &cause.to_string()))?;
        let build = (file.ino(), file.size(), file.ctime(), file.ctime_nsec());
        let probe = {
            let mut probes = self.0.lock().await;
            let known = probes.entry(program.path.clone()).or_default();
            if known.0 != build {
                *known = (build, Probe::default());
            }
            known.1.clone()
        };
        let flags = probe.get_or_try_init(|| async {
            let help = ask(&program, &["--help".into()], b"", env, cwd, |_| true).await?;
            if !help.succeeded {
                let complaint = excerpt(&help.stderr, 300);
                return Err(unusable(&program, &format!("`--help` failed: {complaint}")));
            }
            let text = format!("{}\n{}", String::from_utf8_lossy(&help.stdout), help.stderr);
            let lacking = |flags: Vec<String>| format!("it lacks {}", flags.join(", "));
            agent.read_help(&text).map_err(|flags| unusable(&program, &lacking(flags)))
        });
        let optional_flags = flags.await?.clone();
        Ok(Cli { program, optional_flags })
    }
}

pub async fn catalog(
    agent: &dyn Agent,
    cli: Cli,
    env: &Environment,
    cwd: &Path,
) -> Result<Catalog> {
    let (arguments, input) = agent.catalog_query(&cli);
    let is_answered = |output: &[u8]| agent.read_catalog(output).is_some();
    let answer = ask(&cli.program, &arguments, input, env, cwd, is_answered).await?;
    let mut models = (agent.read_catalog(&answer.stdout))
        .unwrap_or_else(|| Err(excerpt(&answer.stderr, 300)))
        .map_err(|cause| unusable(&cli.program, &format!("it did not list its models: {cause}")))?;
    for model in &mut models {
        model.agent.clone_from(&cli.program.agent);
    }
    let Program { path, warning, .. } = cli.program;
    Ok(build!(Catalog { cli: path, models, warnings: warning.into_iter().collect() }))
}

async fn ask(
    program: &Program,
    arguments: &[OsString],
    input: &[u8],
    env: &Environment,
    cwd: &Path,
    is_answered: impl Fn(&[u8]) -> bool,
) -> Result<Answer> {
    let mut command = command(&program.path, env, cwd);
    let answer = capture::ask(command.args(arguments), input, is_answered).await;
    answer.map_err(|cause| unusable(program, &cause.to_string()))
}

fn unusable(program: &Program, cause: &str) -> Error {
    Error::new(
        ErrorKind::AgentMissing,
        format!("{} is not a compatible agent CLI: {cause}", program.path.display()),
        "Check that it runs from your shell, and upgrade it or the Node.js that it needs. \
         cwctl installs nothing.",
    )
}
