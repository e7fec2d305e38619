//! Reads what a thread's turns were, and what its patches did.

use super::{
    Codex,
    history::{History, event},
    turn::{self, Said},
};
use crate::{Author, Edit, Observation, ReadSaved, json::Object, session::lacks_inherited};
use cwctl_protocol::{Environment, Result, text::excerpt};
use regex::Regex;
use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

fn each_line(path: &Path, mut visit: impl FnMut(&Object)) -> Result<()> {
    History::open(path)?
        .read(|_, _, line| {
            visit(line);
            Ok(())
        })
        .map(drop)
}

fn started_turn(line: &Object) -> Option<String> {
    event(line).filter(|event| event.kind() == "task_started")?.get("turn_id").string()
}

impl ReadSaved for Codex {
    fn last_entry(&self, path: &Path) -> Result<Option<String>> {
        let mut last = None;
        each_line(path, |line| last = started_turn(line).or(last.take())).map(|()| last)
    }

    fn read_saved(
        &self,
        path: &Path,
        mut inherited: Option<&str>,
        visit: &mut dyn FnMut(Observation),
    ) -> Result<()> {
        let (mut is_own, mut author, mut said) =
            (inherited.is_none(), Author::default(), Said::default());
        each_line(path, |line| {
            if let Some(turn) = started_turn(line) {
                (is_own, said) = (inherited.is_none(), Said::default());
                inherited.take_if(|id| *id == turn);
            }
            if !is_own {
                return;
            }
            let payload = line.get("payload").object();
            match (&*line.kind(), &*payload.kind()) {
                ("turn_context", _) => {
                    (author.model, author.thinking) =
                        (payload.get("model").words(), payload.get("effort").string());
                    visit(Observation::ReplyBegan(author.clone()));
                }
                ("token_usage_record", _) => visit(turn::spent(payload.get("usage"))),
                ("compacted", _) => visit(Observation::Compacted),
                ("response_item", "custom_tool_call_output" | "function_call_output") => {
                    refusal(&payload.get("output").prose())
                        .into_iter()
                        .for_each(|denial| visit(Observation::Denied(denial)));
                }
                ("event_msg", "thread_settings_applied") => {
                    author.provider =
                        payload.get("thread_settings").get("model_provider_id").string();
                }
                ("event_msg", _) => {
                    let item = payload.get("item").object();
                    if item.kind() == "UserMessage" {
                        visit(Observation::Prompted(item.get("content").prose()));
                    }
                    said.add(&item).into_iter().for_each(|text| {
                        visit(turn::reply(text, turn::end_of_message(&item), &author))
                    });
                    turn::ending(&payload)
                        .into_iter()
                        .for_each(|end| visit(said.conclude(end, &author)));
                }
                _ => {}
            }
        })?;
        inherited.map_or(Ok(()), |entry| Err(lacks_inherited(entry, path)))
    }

    fn read_edits(
        &self,
        path: &Path,
        _: &Environment,
        visit: &mut dyn FnMut(PathBuf, Edit),
    ) -> Result<()> {
        each_line(path, |line| {
            let item = event(line).unwrap_or_default().get("item").object();
            if item.kind() != "FileChange" || !item.get("status").is("completed") {
                return;
            }
            for (file, change) in item.get("changes").object().iter() {
                let change = change.object();
                let (patch, moved) = (
                    Edit::Patch(change.get("unified_diff").words()),
                    change.get("move_path").string(),
                );
                match (&*change.kind(), moved) {
                    ("add", _) => visit(file.into(), Edit::Write(change.get("content").words())),
                    ("update", None) => visit(file.into(), patch),
                    // A file that is gone is only reported.
                    (_, moved) => {
                        visit(file.into(), Edit::Write(String::new()));
                        moved
                            .into_iter()
                            .zip([patch])
                            .for_each(|(to, patch)| visit(to.into(), patch));
                    }
                }
            }
        })
    }
}

/// Codex has no event for what its sandbox refuses. Only a failed tool's own words show it.
fn refusal(output: &str) -> Option<String> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r#"^Script failed|^patch rejected|"exit_code":[1-9]|exited with code [1-9]|Exit code: [1-9]"#,
            r#"[^"\n]{0,120}(?:Read-only file system|Operation not permitted|rejected by user|blocked by PreToolUse hook|rejected: policy forbids|approval required by policy)"#,
        ]
        .map(|pattern| Regex::new(pattern).expect("the pattern is fixed"))
    });
    let [failed, refused] = &*PATTERNS;
    refused
        .find(output)
        .filter(|_| failed.is_match(output))
        .map(|found| excerpt(found.as_str(), 200))
}
