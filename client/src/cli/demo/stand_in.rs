//! The demo's worker and reviewer: a script that takes Pi's command line and speaks its event stream.

use crate::cli::output::Output;
use cwctl_protocol::{Error, Result};
use serde_json::{Value, json};
use std::{fs, io, path::Path};

const HELP: &str = "A scripted stand-in for an agent, used by `cwctl demo`. It calls no model.\n\
    --fork --session-id --session-dir --name --provider --model --thinking --tools --mode --print\n";

pub fn run(out: Output, arguments: &[String]) -> Result<()> {
    let option =
        |flag: &str| Some(arguments.get(arguments.iter().position(|it| it == flag)? + 1)?.as_str());
    let (Some(id), Some(sessions)) = (option("--session-id"), option("--session-dir")) else {
        out.text(HELP);
        return Ok(());
    };
    let failed = |cause| Error::io("write a session in", sessions.as_ref(), &cause);
    let mut session = match option("--fork") {
        Some(history) => fs::read_to_string(history).map_err(failed)?,
        None => format!("{}\n", json!({"type": "session", "version": 3, "id": id})),
    };
    let last_entry =
        session.lines().skip(1).last().and_then(|it| serde_json::from_str::<Value>(it).ok());
    let prompt = io::read_to_string(io::stdin()).map_err(failed)?;
    let task = option("--name").and_then(|name| name.rsplit(' ').next()).unwrap_or_default();

    let text = match prompt.starts_with("You are a reviewer.") {
        true => review(task).to_owned(),
        false => work(task, prompt.contains("<correction>")).map_err(failed)?,
    };
    let mut reply = json!({"content": [{"type": "text", "text": text}], "stopReason": "stop"});
    reply["role"] = "assistant".into();
    reply["provider"] = option("--provider").into();
    reply["model"] = option("--model").into();
    reply["thinkingLevel"] = option("--thinking").unwrap_or("off").into();

    let mut parent = last_entry.map_or(Value::Null, |entry| entry["id"].clone());
    let mut events = vec![json!({"type": "agent_start"})];
    for (entry, message) in [
        (format!("{id}-prompt"), json!({"role": "user", "content": prompt})),
        (format!("{id}-reply"), reply),
    ] {
        session += &format!(
            "{}\n",
            json!({"type": "message", "id": entry, "parentId": parent, "message": message})
        );
        events.push(json!({"type": "message_end", "message": message}));
        parent = entry.into();
    }
    events.push(json!({"type": "agent_settled", "aborted": false}));
    fs::write(Path::new(sessions).join(format!("{id}.jsonl")), session).map_err(failed)?;
    events.iter().for_each(|event| out.line(event));
    Ok(())
}

fn work(task: &str, is_corrected: bool) -> io::Result<String> {
    let (file, content, message) = match (task, is_corrected) {
        ("T01", false) => ("greet.sh", "echo \"Hello, ${1:-world}!\n", "Greet by name"),
        ("T01", true) => ("greet.sh", "echo \"Hello, ${1:-world}!\"\n", "Greet by name"),
        ("T02", false) => ("USAGE.md", "Run `sh greet.sh`.\n", "Describe the usage"),
        ("T02", true) => ("USAGE.md", "Run `sh greet.sh NAME`.\n", "Describe the usage"),
        ("T03", _) => ("test.sh", "sh greet.sh reader | grep -q reader\n", "Test the greeting"),
        _ => ("greet.sh", "echo \"Hi, ${1:-world}!\"\n", "Merge main, which says hi"),
    };
    fs::write(file, content)?;
    Ok(format!(
        "Task: {task} (written by the scripted stand-in)\nResult: ready for review\nCommit message: {message}\n"
    ))
}

fn review(task: &str) -> &'static str {
    match task {
        "T02" if !fs::read_to_string("USAGE.md").is_ok_and(|usage| usage.contains("NAME")) => {
            "- [blocking] USAGE.md:1: It does not say how to give a name.\n\nVerdict: changes"
        }
        "T03" => "- [minor] test.sh:1: The greeting with no name is not tested.\n\nVerdict: accept",
        _ => "Verdict: accept",
    }
}
