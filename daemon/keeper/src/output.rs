//! The logs of a run.

use super::{
    control::Control,
    splitter::Line,
    supervise::{Activity, Channel, Listener},
};
use crate::folder::RunDir;
use cwctl_protocol::{
    Error, Result,
    run::Stream,
    status::{Warning, WarningKind},
    text::{excerpt, printable},
};
use cwctl_system::capped_log::{CappedLog, Caps};
use serde_json::json;

pub const CAPS: Caps = Caps { head: 8 << 20, tail_part: 4 << 20 };
/// A longer event is logged by its two ends.
const EVENT_BYTES: usize = 256 << 10;
const TRANSCRIPT_ENTRY_BYTES: usize = 256 << 10;
const LAST_WORDS_BYTES: usize = 600;

pub struct Log {
    file: CappedLog,
    /// Written once per chunk of output, not once per line.
    unwritten: Vec<u8>,
}

impl Log {
    pub fn create(run_dir: RunDir, stream: Stream) -> Result<Self> {
        let path = run_dir.log(stream);
        let file = CappedLog::create(path.clone(), CAPS)
            .map_err(|error| Error::io("write", &path, &error))?;
        Ok(Self { file, unwritten: Vec::new() })
    }

    pub fn write(&mut self, bytes: &[u8], control: &Control) {
        self.unwritten.extend_from_slice(bytes);
        self.flush(control);
    }

    /// A log that cannot be written is a warning: the work and its audit go on.
    fn flush(&mut self, control: &Control) {
        if self.unwritten.is_empty() {
            return;
        }
        if let Err(cause) = self.file.append(&std::mem::take(&mut self.unwritten)) {
            control.warn(Warning::new(
                WarningKind::LogIncomplete,
                format!("output was not logged: {cause}"),
            ));
        }
        control.logged();
    }
}

#[derive(Default)]
pub struct LastWords(Vec<u8>);

impl LastWords {
    /// To follow a message: nothing, or a colon and all of it on one line.
    pub fn after_colon(&self) -> String {
        let words = excerpt(&String::from_utf8_lossy(&self.0), LAST_WORDS_BYTES);
        if words.is_empty() { words } else { format!(": {words}") }
    }

    /// A progress bar's redrawing counts as a line.
    pub fn last_line(&self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.0);
        text.rsplit(['\n', '\r']).map(|line| excerpt(line, 200)).find(|line| !line.is_empty())
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(&bytes[bytes.len().saturating_sub(LAST_WORDS_BYTES)..]);
        self.0.drain(..self.0.len().saturating_sub(LAST_WORDS_BYTES));
    }
}

/// Both streams of a setup or a check.
pub struct ScriptLog<'a> {
    log: Log,
    last_words: LastWords,
    control: &'a Control,
}

impl<'a> ScriptLog<'a> {
    pub fn create(run_dir: RunDir, stream: Stream, control: &'a Control) -> Result<Self> {
        Ok(Self { log: Log::create(run_dir, stream)?, last_words: LastWords::default(), control })
    }

    pub fn last_words(&self) -> String {
        self.last_words.after_colon()
    }
}

impl Listener for ScriptLog<'_> {
    fn hear(&mut self, _: Channel, bytes: &[u8]) -> Activity {
        self.last_words.add(bytes);
        self.log.write(bytes, self.control);
        Activity::Working
    }

    fn joins_channels(&self) -> bool {
        true
    }
}

/// A worker's.
pub struct Logs {
    events: Log,
    transcript: Log,
    stderr: Log,
    last_words: LastWords,
}

impl Logs {
    pub fn create(run_dir: RunDir) -> Result<Self> {
        let create = |stream| Log::create(run_dir, stream);
        Ok(Self {
            events: create(Stream::Events)?,
            transcript: create(Stream::Transcript)?,
            stderr: create(Stream::Stderr)?,
            last_words: LastWords::default(),
        })
    }

    /// Logs one of the agent's events.
    pub fn event(&mut self, json: &str) {
        if json.len() > EVENT_BYTES {
            return self.other(Line::abridged(json.as_bytes(), json.len() as u64));
        }
        self.events.unwritten.extend_from_slice(json.as_bytes());
        self.events.unwritten.push(b'\n');
    }

    /// Logs anything else from stdout, wrapped so that the log stays valid JSON lines.
    pub fn other(&mut self, line: Line) {
        let text = String::from_utf8_lossy;
        let wrapped = match line {
            Line::Whole(line) if line.len() > EVENT_BYTES / 8 => {
                return self.other(Line::abridged(line, line.len() as u64));
            }
            Line::Whole(line) => json!({"type": "cwctl_text", "text": text(line)}),
            Line::Overlong { head, tail, bytes } => {
                json!({"type": "cwctl_long_line", "bytes": bytes, "head": text(head), "tail": text(tail)})
            }
        };
        self.event(&wrapped.to_string());
    }

    /// The file is safe to `cat`.
    pub fn transcribe(&mut self, lines: &str) {
        let kept = &lines[..lines.floor_char_boundary(TRANSCRIPT_ENTRY_BYTES)];
        self.transcript.unwritten.extend_from_slice(printable(kept).as_bytes());
        if kept.len() < lines.len() {
            let note = format!("… [{} more bytes]\n", lines.len() - kept.len());
            self.transcript.unwritten.extend_from_slice(note.as_bytes());
        }
    }

    pub fn stderr(&mut self, bytes: &[u8]) {
        self.stderr.unwritten.extend_from_slice(bytes);
        self.last_words.add(bytes);
    }

    pub fn stderr_tail(&self) -> String {
        String::from_utf8_lossy(&self.last_words.0).into_owned()
    }

    /// The end of stderr, on one line.
    pub fn last_words(&self) -> String {
        excerpt(&self.stderr_tail(), LAST_WORDS_BYTES)
    }

    pub fn flush(&mut self, control: &Control) {
        for log in [&mut self.events, &mut self.transcript, &mut self.stderr] {
            log.flush(control);
        }
    }
}
