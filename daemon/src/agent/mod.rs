//! The seam behind which lies all that is particular to one agent.

pub mod cli;
mod pi;

use crate::process::Entry;
use cwctl_protocol::{
    Environment, Error, Result, Sha256,
    input::suggest,
    session::{ChosenBy, Model, Turn},
    status::{Mode, Selection, Usage, Warning},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{
    ffi::OsString,
    io::Write,
    path::{Path, PathBuf},
};

pub const ALL: &[&dyn Agent] = &[&pi::Pi];

pub trait Agent: Sync {
    /// The values of `agent` that mean this one. The first is recorded in its checkpoints.
    fn names(&self) -> &'static [&'static str];

    /// The conversation from whose tool `env` comes.
    fn calling_session(&self, env: &Environment) -> Option<PathBuf>;
    fn calling_session_id(&self, env: &Environment) -> Option<String>;
    fn newest_session(&self, env: &Environment, folder: &Path) -> Option<PathBuf>;
    /// Whether this ancestor of a caller is the agent whose tool made the call.
    fn is_calling_process(&self, ancestor: &Entry, session: &Path) -> bool;

    /// The last `limit` turns whose text is `wanted`.
    fn turns(&self, session: &Path, limit: usize, wanted: &dyn Fn(&str) -> bool) -> Result<Turns>;
    /// Writes the history through the completed turn `entry`, and nothing else, to `out`.
    fn cut(&self, session: &Path, entry: &str, out: &mut dyn Write) -> Result<Cut>;
    /// Finds the turn under way.
    fn open_turn(&self, session: &Path) -> Result<OpenTurn>;
    /// Reads on from where `turn` stands.
    fn follow_turn(&self, session: &Path, turn: &mut TurnCursor) -> Result<TurnProgress>;

    /// Finds the CLI, preferring the one called `name`.
    fn find_cli(&self, env: &Environment, name: Option<&str>) -> Result<cli::Program>;
    /// From `--help`: the optional flags that this build has, or the required ones that it lacks.
    fn read_help(&self, help: &str) -> Result<Vec<String>, Vec<String>>;
    fn catalog_query(&self, cli: &cli::Cli) -> (Vec<OsString>, &'static [u8]);
    /// None until the output holds the answer.
    fn read_catalog(&self, output: &[u8]) -> Option<Result<Vec<Model>, String>>;

    fn check_selection(&self, selection: &Selection) -> Result<()>;
    /// Whether a variable would pass the parent's identity on to a worker.
    fn is_identity(&self, variable: &str) -> bool;
    /// The tools that need no grant.
    fn base_tools(&self, mode: Mode) -> &'static [&'static str];
    /// For the stdin of a steerable worker.
    fn say(&self, utterance: Utterance) -> Vec<u8>;
    fn fork_arguments(&self, cli: &cli::Cli, fork: &Fork) -> Vec<OsString>;
    /// Where the agent writes on its own account, as to refresh a login.
    fn state_dir(&self, env: &Environment, cli: &cli::Cli, cwd: &Path) -> Option<PathBuf>;
    /// If the agent would skip the project's settings in `cwd`, in the worktree at `top`.
    fn trust_warning(
        &self,
        env: &Environment,
        cli: &cli::Cli,
        cwd: &Path,
        top: &Path,
    ) -> Option<Warning>;
    /// Reads one line of a worker's output. None if it is not one of the agent's events.
    fn read_event(&self, line: &str) -> Option<Reading>;
    /// Whether a line that begins like this is not worth keeping.
    fn is_chatter(&self, line_start: &[u8]) -> bool;
    /// A warning of the agent's own in its stderr, as of a model that it does not know.
    fn warning_in<'a>(&self, stderr: &'a str) -> Option<&'a str>;
    fn saved_session(&self, sessions: &Path, session_id: &str) -> Option<PathBuf>;
    /// Visits what a session holds after the entry `inherited`, or all of it.
    fn read_saved(
        &self,
        saved: &Path,
        inherited: Option<&str>,
        visit: &mut dyn FnMut(Observation),
    ) -> Result<()>;
    /// The last entry that a fork of this session inherits.
    fn last_entry(&self, session: &Path) -> Result<Option<String>>;
    /// Visits, in order, each change that a history's own file tools made.
    fn read_edits(
        &self,
        history: &Path,
        env: &Environment,
        visit: &mut dyn FnMut(PathBuf, Edit),
    ) -> Result<()>;
    /// Opens a saved session in the agent's own interface.
    fn attach_arguments(&self, saved: &Path, selection: &Selection) -> Vec<OsString>;
}

pub fn named(name: &str) -> Result<&'static dyn Agent> {
    ALL.iter().copied().find(|agent| agent.names().contains(&name)).ok_or_else(|| {
        let names = || ALL.iter().flat_map(|agent| agent.names()).copied();
        let hint = suggest(name, names())
            .unwrap_or_else(|| format!("Use one of: {}.", names().collect::<Vec<_>>().join(", ")));
        Error::invalid(format!("the agent `{name}` is not supported"), hint)
    })
}

pub fn default() -> &'static dyn Agent {
    ALL[0]
}

pub fn is_identity(variable: &str) -> bool {
    ALL.iter().any(|agent| agent.is_identity(variable))
}

pub fn calling_session_id(env: &Environment) -> Option<String> {
    ALL.iter().find_map(|agent| agent.calling_session_id(env))
}

pub struct Session {
    pub agent: &'static dyn Agent,
    pub path: PathBuf,
    pub chosen_by: ChosenBy,
}

/// The named session, else the calling agent's, else the newest of the first of `folders` with one.
pub fn choose_session(
    named: Option<PathBuf>,
    env: &Environment,
    folders: &[&Path],
) -> Result<Session> {
    let agent = default();
    let newest = || folders.iter().find_map(|folder| agent.newest_session(env, folder));
    let chosen = (named.map(|path| (path, ChosenBy::Request)))
        .or_else(|| Some((agent.calling_session(env)?, ChosenBy::CallingAgent)))
        .or_else(|| Some((newest()?, ChosenBy::NewestInFolder)));
    let (path, chosen_by) = chosen.ok_or_else(|| {
        let place = folders.first().map(|folder| format!(" for {}", folder.display()));
        Error::new(
            cwctl_protocol::ErrorKind::NotFound,
            format!("no session was named, and none was found{}", place.unwrap_or_default()),
            "Run this in the folder where the conversation took place, or name its session file.",
        )
    })?;
    Ok(Session { agent, path: crate::store::input::settle("the session", &path)?, chosen_by })
}

pub struct Turns {
    pub last: Vec<Turn>,
    pub total: usize,
    pub warnings: Vec<Warning>,
}

/// What a session says of itself.
pub struct SessionHeader {
    pub id: String,
    pub cwd: Option<PathBuf>,
}

pub struct Cut {
    pub header: SessionHeader,
    pub turn: Turn,
    pub entries: usize,
    pub source_bytes: u64,
    pub source_sha256: Sha256,
    pub warnings: Vec<Warning>,
}

pub struct OpenTurn {
    pub header: SessionHeader,
    pub cursor: TurnCursor,
}

/// How far a turn under way has been read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnCursor {
    offset: u64,
    entry: String,
    open_calls: u16,
    /// The entry of a failed reply, and what it said.
    setback: Option<(String, String)>,
}

#[derive(Debug, PartialEq)]
pub enum TurnProgress {
    UnderWay,
    /// A reply failed. The turn is over unless the agent retries at once.
    Faltered(String),
    Completed {
        entry: String,
    },
    Abandoned(String),
}

pub enum Edit {
    Write(String),
    /// Each old text stands once in the file as it was before.
    Replace(Vec<(String, String)>),
}

pub struct Fork<'a> {
    /// None for a new conversation.
    pub history: Option<&'a Path>,
    pub sessions: &'a Path,
    pub session_id: &'a str,
    pub task_id: &'a str,
    pub selection: &'a Selection,
    pub tools: &'a [String],
    /// It is driven by [`Utterance`]s, in place of reading one prompt.
    pub steerable: bool,
}

pub enum Utterance<'a> {
    /// Which model and level would answer.
    AskSettings,
    /// The assignment, or a message for its next step.
    Prompt {
        id: u64,
        text: &'a str,
    },
    Abort,
    /// Nobody is there to answer this question.
    Dismiss(&'a str),
}

/// What the agent is doing, where that is no matter for the audit.
pub enum Signal {
    ToolBegan {
        id: String,
        what: String,
    },
    ToolEnded(String),
    Receipt(u64, Receipt),
    /// A prompt that begins like this has entered the conversation.
    Read(String),
    Question(String),
}

/// What the agent does with a prompt.
#[derive(PartialEq)]
pub enum Receipt {
    Started,
    Queued,
    /// The model will never see it.
    Consumed,
    Rejected(String),
}

/// Whether an error says that the provider will turn every other run away too.
pub fn is_login_failure(said: &str) -> bool {
    const PHRASES: [&str; 14] = [
        "unauthorized",
        "unauthenticated",
        "authentication",
        "api key",
        "api_key",
        "x-api-key",
        "oauth",
        "/login",
        "not logged in",
        "token expired",
        "token has expired",
        "insufficient_quota",
        "credit balance",
        "usage limit",
    ];
    let said = said.to_lowercase();
    let status = said
        .split(|it: char| !it.is_ascii_alphanumeric())
        .take(6)
        .find(|it| it.len() == 3 && it.parse::<u16>().is_ok());
    matches!(status, Some("401" | "402" | "403"))
        || PHRASES.iter().any(|phrase| said.contains(phrase))
}

/// What one line of a worker's output means.
#[derive(Default)]
pub struct Reading {
    pub observation: Option<Observation>,
    pub signal: Option<Signal>,
    /// It may hold a credential, and stays out of the log.
    pub is_private: bool,
    /// For people; empty or whole lines.
    pub transcript: String,
}

#[derive(Debug)]
pub enum Observation {
    /// The agent has work in hand.
    Working,
    /// Who would answer, before anything is spent.
    Settings(Author),
    ReplyBegan(Author),
    Reply(Reply),
    /// Spending outside a reply, as on a summary.
    Spent(Usage),
    /// The agent replaced part of its history with a summary.
    Compacted,
    /// The agent will do nothing more by itself.
    Settled {
        aborted: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Author {
    pub provider: Option<String>,
    pub model: String,
    /// None where the agent does not say.
    pub thinking: Option<String>,
    /// The level is the session's setting, which a model that cannot think ignores.
    pub thinking_is_inferred: bool,
    pub response_model: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub author: Author,
    pub end: ReplyEnd,
    pub text: String,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ReplyEnd {
    Complete,
    OutputLimit,
    Error(String),
    /// Aborted, waiting for a tool, or anything else, in the agent's own word.
    Other(String),
}

/// A message to a worker begins with a fixed line, because an agent may take a leading `/` for a
/// command.
pub fn frame_message(id: u64, text: &str) -> String {
    format!(
        "Message {id} from the parent, about your assignment:\n<message>\n{}\n</message>\n\
         Your authority and the form of your final report stay as they were.",
        text.trim_end()
    )
}

pub fn message_id(framed: &str) -> Option<u64> {
    framed.strip_prefix("Message ")?.split_once(" from the parent")?.0.parse().ok()
}

fn message_in(framed: &str) -> Option<&str> {
    message_id(framed).and(Some(framed.split_once("<message>")?.1.rsplit_once("</message>")?.0))
}

/// In a transcript only a heading starts in the first column, so no text can pass for one.
pub fn indented(text: &str) -> String {
    text.trim().lines().map(|line| format!("  {line}\n")).collect()
}

fn parse_time(text: Option<&str>) -> Option<Timestamp> {
    text?.parse().ok()
}
