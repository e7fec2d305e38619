//! What the readers of all agents' sessions share.

use super::{
    ReplyEnd,
    json::{Object, decode},
};
use crate::ProviderError;
use cwctl_protocol::{
    Error, ErrorKind, Result, limits,
    session::Turn,
    status::{Login, Warning, WarningKind},
    text::excerpt,
};
use cwctl_system::{
    input,
    lines::{Line, LineReader},
};
use serde::{Deserialize, Serialize};
use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

const PREVIEW_CHARACTERS: usize = 200;
const SEE_TURNS: &str = "`cwctl inspect` lists the turns, and marks those that can be pinned.";

#[derive(Default)]
pub struct Turns {
    pub header: SessionHeader,
    /// Oldest first.
    pub last: VecDeque<Turn>,
    pub total: usize,
    pub warnings: Vec<Warning>,
}

impl Turns {
    pub(super) fn new(header: SessionHeader, torn: &Torn) -> Self {
        Self { header, warnings: torn.warnings(), ..Self::default() }
    }

    pub(super) fn add(&mut self, turn: Turn, limit: usize) {
        self.total += 1;
        self.last.push_back(turn);
        if self.last.len() > limit {
            self.last.pop_front();
        }
    }
}

/// What a session says of itself.
#[derive(Clone, Default)]
pub struct SessionHeader {
    pub id: String,
    pub cwd: Option<PathBuf>,
    /// That of its latest request, where the agent records it.
    pub login: Option<Login>,
}

pub struct OpenTurn {
    pub header: SessionHeader,
    pub cursor: TurnCursor,
}

/// How far a turn under way has been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnCursor {
    pub(super) offset: u64,
    pub(super) entry: String,
    pub(super) open_calls: u16,
    /// The entry of a failed reply, and what it said.
    pub(super) setback: Option<(String, String)>,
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
    ReplaceAll(String, String),
    /// The hunks of a unified diff.
    Patch(String),
}

impl TurnCursor {
    /// Gives `judge` each line that has been added, until it says how the turn ended.
    pub(super) fn follow(
        &mut self,
        path: &Path,
        mut judge: impl FnMut(&mut Self, &str) -> Option<TurnProgress>,
    ) -> Result<TurnProgress> {
        let failed = |cause| unreadable(path, &cause);
        let (mut file, start) = (input::open("the session", path)?, self.offset);
        if file.metadata().map_err(failed)?.len() < start {
            return Ok(TurnProgress::Abandoned("the session file was rewritten".to_owned()));
        }
        file.seek(SeekFrom::Start(start)).map_err(failed)?;
        let mut lines = LineReader::new(file, limits::SESSION_LINE_BYTES);
        while let Some(line) = lines.next_line().map_err(failed)? {
            let text = decode(line.text);
            if !line.is_terminated && Object::parse(&text).is_none() {
                break;
            }
            if let Some(verdict) = judge(self, &text) {
                return Ok(verdict);
            }
            self.offset = start + lines.offset();
        }
        Ok(match &self.setback {
            Some((_, cause)) => TurnProgress::Faltered(cause.clone()),
            None => TurnProgress::UnderWay,
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct Span {
    pub offset: u64,
    pub length: u32,
    pub line: u32,
}

impl Span {
    pub fn of(line: &Line) -> Self {
        Self { offset: line.offset, length: line.text.len() as u32, line: line.number as u32 }
    }

    pub fn end(self) -> u64 {
        self.offset + u64::from(self.length)
    }

    pub fn read(self, file: &File) -> io::Result<String> {
        let mut line = vec![0; self.length as usize];
        file.read_exact_at(&mut line, self.offset)?;
        Ok(String::from_utf8(line).unwrap_or_else(|error| decode(error.as_bytes()).into_owned()))
    }
}

/// The lines that were not JSON.
#[derive(Default)]
pub struct Torn {
    /// The number of a last line that is only partly written.
    pub tail: Option<usize>,
    /// The numbers of earlier ones.
    pub lines: Vec<usize>,
}

impl Torn {
    /// When an agent reopens a session after a crash, it skips such a line from then on.
    pub fn skipped(&self) -> Option<Warning> {
        let first = self.lines.first()?;
        let others = match self.lines.len() - 1 {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        let message =
            format!("line {first}{others} breaks off and was skipped, as the agent skips it");
        Some(Warning::new(WarningKind::TornLine, message))
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let tail = self.tail.map(|line| {
            Warning::new(
                WarningKind::SessionIncomplete,
                format!("line {line} is only partly written"),
            )
        });
        self.skipped().into_iter().chain(tail).collect()
    }

    pub fn require_whole(&self, path: &Path) -> Result<()> {
        self.tail.map_or(Ok(()), |line| {
            Err(incomplete(format!("line {line} is only partly written")).at(path.display()))
        })
    }
}

/// Visits each line that is a JSON object, with its text. `bulk` names the nested fields that hold
/// most of a line, which are [opened](Object::parse_opening) in the same pass.
pub fn read_objects(
    file: impl Read,
    path: &Path,
    bulk: &'static [&'static str],
    mut visit: impl FnMut(&Line, &str, &Object) -> Result<()>,
) -> Result<Torn> {
    let (mut lines, mut torn) =
        (LineReader::new(file, limits::SESSION_LINE_BYTES), Torn::default());
    while let Some(line) = lines.next_line().map_err(|cause| unreadable(path, &cause))? {
        if line.number > limits::SESSION_ENTRIES {
            return Err(too_long().at(path.display()));
        }
        let text = decode(line.text);
        match Object::parse_opening(&text, bulk) {
            Some(object) => {
                visit(&line, &text, &object).map_err(|error| error.at(path.display()))?
            }
            None if line.is_terminated => torn.lines.push(line.number),
            None => torn.tail = Some(line.number),
        }
    }
    Ok(torn)
}

/// The first that `find` gives for one of a session's first lines.
pub fn find_at_start<T>(path: &Path, mut find: impl FnMut(&Object) -> Option<T>) -> Option<T> {
    let mut lines =
        LineReader::new(input::open("the session", path).ok()?, limits::SESSION_LINE_BYTES);
    for _ in 0..200 {
        let text = decode(lines.next_line().ok()??.text);
        if let Some(found) = Object::parse(&text).as_ref().and_then(&mut find) {
            return Some(found);
        }
    }
    None
}

/// A reply's first words, after what kept it from being an answer.
pub fn preview(text: &str, end: &ReplyEnd, tools: &[String]) -> String {
    let remark = match end {
        ReplyEnd::Error(ProviderError { said, .. }) => format!("[error: {}] ", excerpt(said, 80)),
        ReplyEnd::OutputLimit => "[cut short] ".to_owned(),
        ReplyEnd::Other(reason) if reason != ReplyEnd::TOOL_USE => format!("[{reason}] "),
        _ if !tools.is_empty() => format!("[calls {}] ", tools.join(", ")),
        _ => String::new(),
    };
    excerpt(&(remark + &excerpt(text, PREVIEW_CHARACTERS + 1)), PREVIEW_CHARACTERS)
}

pub fn damaged(line: impl std::fmt::Display, problem: &str) -> Error {
    Error::invalid(
        format!("line {line} {problem}"),
        "The session file is damaged. Fix a copy of it, and name that as the source.",
    )
}

pub fn incomplete(problem: String) -> Error {
    Error::new(
        ErrorKind::SessionIncomplete,
        format!("{problem}; retry"),
        "The agent may still be writing: retry in a moment. If it crashed there, reopen the \
         conversation and send a message first.",
    )
}

pub fn unreadable(path: &Path, cause: &io::Error) -> Error {
    let error = Error::io("read the session", path, cause);
    match cause.kind() {
        io::ErrorKind::FileTooLarge => {
            Error::new(ErrorKind::Limit, error.message, "Check that this is a session file.")
        }
        _ => error,
    }
}

pub fn too_long() -> Error {
    let problem = format!("the session has over {} entries", limits::SESSION_ENTRIES);
    Error::new(ErrorKind::Limit, problem, "Clone its active branch in the agent.")
}

pub fn no_such_entry<'a>(ids: impl Iterator<Item = &'a str>, entry: &str, path: &Path) -> Error {
    let mut longer = ids.filter(|id| id.starts_with(entry));
    let hint = match (longer.next(), longer.next()) {
        (Some(id), None) => format!("Only a full id is taken. Did you mean `{id}`?"),
        (None, _) => {
            format!("If it is in another conversation, name that with --source. {SEE_TURNS}")
        }
        _ => format!("Only a full id is taken. {SEE_TURNS}"),
    };
    Error::new(ErrorKind::NotFound, format!("{} has no entry `{entry}`", path.display()), hint)
}

pub fn not_completed(id: &str, line: u32, reason: &str) -> Error {
    Error::new(
        ErrorKind::NotACompletedTurn,
        format!("the entry `{id}` (line {line}) is not a completed turn: {reason}"),
        format!("{SEE_TURNS} From inside a turn, use `--entry this-turn`."),
    )
}

/// `last` is the turn that the session ends with, if that can be pinned.
pub fn no_open_turn(path: &Path, last: Option<&str>) -> Error {
    let hint = last.map_or("Choose a turn from `cwctl inspect`.".to_owned(), |id| {
        format!("To pin its last turn, use `--entry {id}`.")
    });
    Error::new(
        ErrorKind::NotACompletedTurn,
        format!("no turn is under way in {}", path.display()),
        hint,
    )
}

pub fn lacks_inherited(entry: &str, path: &Path) -> Error {
    Error::invalid(format!("it lacks the checkpoint's turn `{entry}`"), "").at(path.display())
}
