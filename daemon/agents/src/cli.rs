//! Finds an agent's CLI, and learns once per build what it can do.

use super::{Driver, Fork, Setup};
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, build, session::Catalog, status::Warning, text::excerpt,
};
use cwctl_system::process::capture::{self, Answer};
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

impl Cli {
    pub fn has(&self, optional_flag: &str) -> bool {
        self.optional_flags.iter().any(|flag| flag == optional_flag)
    }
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
        agent: &dyn Driver,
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
            let lacking = |flags: Vec<&str>| format!("it lacks {}", flags.join(", "));
            read_help(agent, &text).map_err(|flags| unusable(&program, &lacking(flags)))
        });
        let optional_flags = flags.await?.clone();
        Ok(Cli { program, optional_flags })
    }
}

pub async fn catalog(
    agent: &dyn Driver,
    cli: Cli,
    env: &Environment,
    cwd: &Path,
) -> Result<Catalog> {
    let (arguments, input) = agent.catalog_query(&cli);
    let is_answered = |output: &[u8]| agent.read_catalog(output).is_some();
    let answer = ask(&cli.program, &arguments, &input, env, cwd, is_answered).await?;
    let mut models = (agent.read_catalog(&answer.stdout))
        .unwrap_or_else(|| Err(excerpt(&answer.stderr, 300)))
        .map_err(|cause| unusable(&cli.program, &format!("it did not list its models: {cause}")))?;
    for model in &mut models {
        model.agent.clone_from(&cli.program.agent);
    }
    let Program { path, warning, .. } = cli.program;
    Ok(build!(Catalog { cli: path, models, warnings: warning.into_iter().collect() }))
}

/// How a worker would be set up. An agent that does not answer says what is wrong when it is started.
pub async fn setup(agent: &dyn Driver, fork: &Fork<'_>) -> Setup {
    let Some((arguments, input)) = agent.setup_query(fork) else { return Setup::default() };
    let mut command = command(&fork.cli.program.path, fork.env, fork.cwd);
    command.args(arguments).envs(agent.variables(fork));
    let is_answered = |output: &[u8]| agent.read_setup(fork, output).is_some();
    let answer = capture::ask(&mut command, &input, is_answered).await;
    answer.ok().and_then(|answer| agent.read_setup(fork, &answer.stdout)).unwrap_or_default()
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

/// For an agent with one program, which has its name.
pub(super) fn on_path(env: &Environment, name: &str) -> Result<Program> {
    let path = cwctl_system::process::on_path(env, name).ok_or_else(|| {
        let problem = format!("no agent CLI was found: `{name}` is not on your PATH");
        Error::new(
            ErrorKind::AgentMissing,
            problem,
            "Install it, and log in with it. cwctl installs nothing.",
        )
    })?;
    Ok(Program { agent: name.to_owned(), path, warning: None })
}

/// The optional flags that this build has, or the required ones that it lacks.
fn read_help(agent: &dyn Driver, help: &str) -> Result<Vec<String>, Vec<&'static str>> {
    let is_word_part = |character: char| character == '-' || character.is_ascii_alphanumeric();
    let has =
        |flag: &&str| help.split(|character| !is_word_part(character)).any(|word| word == *flag);
    let (required, optional) = agent.flags();
    let lacking: Vec<_> = required.split(' ').filter(|flag| !has(flag)).collect();
    if !lacking.is_empty() {
        return Err(lacking);
    }
    Ok(optional.split_whitespace().filter(has).map(Into::into).collect())
}

pub(super) type Flag = (&'static str, Option<OsString>);

/// Those that have a value.
pub(super) fn given(options: impl IntoIterator<Item = Flag>) -> impl Iterator<Item = OsString> {
    options.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten()
}
