//! Reads what a conversation did with Pi's `write` and `edit` tools.

use super::{
    entry::{Block, Entry},
    index::read_header,
};
use crate::{Edit, json::decode, session::unreadable};
use cwctl_protocol::{Environment, Result, input::expand_home, limits};
use cwctl_system::{input, lines::LineReader};
use serde_json::Value;
use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

pub fn read(path: &Path, env: &Environment, visit: &mut dyn FnMut(PathBuf, Edit)) -> Result<()> {
    let failed = |cause| unreadable(path, &cause);
    let mut lines = LineReader::new(input::open("the session", path)?, limits::SESSION_LINE_BYTES);
    let header = lines.next_line().map_err(failed)?.map_or(&[][..], |line| line.text);
    let (cwd, home) = (read_header(header, true)?.cwd.unwrap_or_default(), env.path("HOME"));
    let mut unanswered = HashMap::new();
    while let Some(line) = lines.next_line().map_err(failed)? {
        let text = decode(line.text);
        let Some(message) = Entry::parse(&text).ok().and_then(|entry| entry.message()) else {
            continue;
        };
        if message.is_reply() {
            unanswered = message
                .blocks()
                .iter()
                .filter_map(|block| block.id.string().zip(edit(block)))
                .collect();
        }
        let answered = message.tool_call_id.string().and_then(|id| unanswered.remove(&id));
        if let Some((name, edit)) = answered.filter(|_| !message.is_error.is_true()) {
            let name = name.strip_prefix('@').unwrap_or(&name);
            visit(cwd.join(expand_home(name.as_ref(), home.as_deref())), edit);
        }
    }
    Ok(())
}

fn edit(call: &Block) -> Option<(String, Edit)> {
    let tool = call
        .name
        .text()
        .filter(|tool| call.is_tool_call() && ["write", "edit"].contains(&&**tool))?;
    let arguments: Value = call.arguments.parse()?;
    let text = |field: &Value| field.as_str().map(str::to_owned);
    let path = text(&arguments["path"])?;
    if tool == "write" {
        return Some((path, Edit::Write(text(&arguments["content"])?)));
    }
    // Pi takes a list, one pair, either as JSON in a string, and a pair beside the path.
    let edits = match &arguments["edits"] {
        Value::String(json) => serde_json::from_str(json).unwrap_or_default(),
        other => other.clone(),
    };
    let pairs = edits.as_array().into_iter().flatten().chain([&edits, &arguments]);
    let pairs = pairs.filter_map(|pair| text(&pair["oldText"]).zip(text(&pair["newText"])));
    Some((path, Edit::Replace(pairs.collect())))
}
