//! A worker's doings, as text for people. Only a heading starts in the first column, so no text
//! can pass for one.

use super::{Reading, ReplyEnd, Signal, dialogue::message_in, json::Field};
use crate::ProviderError;
use cwctl_protocol::text::excerpt;

const LINE_CHARACTERS: usize = 300;
const RESULT_LINES: usize = 12;
const COMPACTION: &str = "summarising the history to make room";

pub fn indented(text: &str) -> String {
    text.trim().lines().map(|line| format!("  {line}\n")).collect()
}

/// A tool call, in a line.
pub(super) struct Call {
    name: String,
    subject: String,
}

impl Call {
    pub fn new(name: &str, subject: &str) -> Self {
        Self { name: excerpt(name, 40), subject: excerpt(subject, LINE_CHARACTERS) }
    }

    pub fn of(name: Field, arguments: Field) -> Self {
        let named = arguments.object();
        let subjects =
            ["command", "pattern", "path", "file_path"].map(|name| named.get(name).text());
        match &Vec::from_iter(subjects.into_iter().flatten())[..] {
            [] => Self::new(&name.words(), arguments.json().unwrap_or_default()),
            subjects => Self::new(&name.words(), &subjects.join(" ")),
        }
    }
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}: {}", self.name, self.subject)
    }
}

impl Reading {
    /// A prompt has entered the conversation. The keeper has shown the assignment already.
    pub(super) fn prompted(&mut self, text: &str) {
        self.transcript
            .extend(message_in(text).map(|message| format!("[message]\n{}", indented(message))));
        self.signals.push(Signal::Read(excerpt(text, 80)));
    }

    pub(super) fn said(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.transcript += &format!("[assistant]\n{}", indented(text));
        }
    }

    pub(super) fn called(&mut self, Call { name, subject }: &Call) {
        self.transcript += &format!("[{name}] {subject}\n");
    }

    pub(super) fn tool_began(&mut self, id: Field, call: &Call) {
        self.signals
            .push(Signal::ToolBegan { id: excerpt(&id.words(), 200), what: call.to_string() });
    }

    pub(super) fn tool_ended(&mut self, id: Field) {
        self.signals.push(Signal::ToolEnded(excerpt(&id.words(), 200)));
    }

    pub(super) fn tool_said(&mut self, text: &str, has_failed: bool) {
        let mut lines = text.trim_end().lines();
        for line in lines.by_ref().take(RESULT_LINES) {
            self.transcript +=
                &format!("  | {}\n", line.chars().take(LINE_CHARACTERS).collect::<String>());
        }
        match lines.count() {
            0 => {}
            more => self.transcript += &format!("  | … {more} more lines\n"),
        }
        if has_failed {
            self.transcript += "[the tool failed]\n";
        }
    }

    pub(super) fn ended(&mut self, end: &ReplyEnd) {
        match end {
            ReplyEnd::Error(ProviderError { said, .. }) => {
                self.transcript += &format!("[provider error] {}\n", excerpt(said, 1000))
            }
            ReplyEnd::OutputLimit => self.transcript += "[cut short at the output limit]\n",
            _ => {}
        }
    }

    pub(super) fn retried(&mut self, attempt: Field, most: Field) {
        self.transcript += &format!("[retry {} of {}]\n", attempt.count(), most.count());
    }

    /// It takes long and shows nothing meanwhile, as a tool may.
    pub(super) fn compaction_began(&mut self) {
        self.transcript += &format!("[{COMPACTION}]\n");
        self.signals.push(Signal::ToolBegan { id: COMPACTION.into(), what: COMPACTION.into() });
    }

    pub(super) fn compaction_ended(&mut self) {
        self.signals.push(Signal::ToolEnded(COMPACTION.into()));
    }
}
