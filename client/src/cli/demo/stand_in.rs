//! The demo's worker: a script that takes Pi's command line and speaks its event stream.

use crate::cli::output::Output;
use cwctl_protocol::{Error, Result};
use serde_json::{Value, json};
use std::{fs, io, path::Path};

const HELP: &str = "A scripted stand-in for an agent, used by `cwctl demo`. It calls no model.\n\
    --fork --session-id --session-dir --name --provider --model --thinking --tools --mode --print\n";

pub fn run(out: Output, arguments: &[String]) -> Result<()> {
    let option =
        |flag: &str| Some(arguments.get(arguments.iter().position(|it| it == flag)? + 1)?.as_str());
    let (Some(history), Some(id), Some(sessions)) =
        (option("--fork"), option("--session-id"), option("--session-dir"))
    else {
        out.text(HELP);
        return Ok(());
    };
    let failed = |cause| Error::io("fork", history.as_ref(), &cause);
    let mut session = fs::read_to_string(history).map_err(failed)?;
    let inherited: Vec<Value> =
        session.lines().skip(1).filter_map(|it| serde_json::from_str(it).ok()).collect();
    let prompt = io::read_to_string(io::stdin()).map_err(failed)?;
    let task = option("--name").and_then(|name| name.rsplit(' ').next()).unwrap_or_default();

    let mut reply = match task {
        "T02" if !prompt.contains("<correction>") => {
            json!({"content": [], "stopReason": "error", "errorMessage": "500 internal error"})
        }
        _ => {
            json!({"content": [{"type": "text", "text": work(task, &inherited).map_err(failed)?}], "stopReason": "stop"})
        }
    };
    reply["role"] = "assistant".into();
    reply["provider"] = option("--provider").into();
    reply["model"] = option("--model").into();
    reply["thinkingLevel"] = option("--thinking").unwrap_or("off").into();

    let mut parent = inherited.last().map_or(Value::Null, |entry| entry["id"].clone());
    let mut events = vec![json!({"type": "agent_start"})];
    for (entry, message) in
        [("prompt", json!({"role": "user", "content": prompt})), ("reply", reply)]
    {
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

fn work(task: &str, inherited: &[Value]) -> io::Result<String> {
    let (file, content, message) = match task {
        "T01" => ("greet.sh", "echo \"Hello, ${1:-world}!\"\n", "Greet by name"),
        "T03" => (
            "test.sh",
            "test -f USAGE.md && test \"$(sh greet.sh)\" = 'Hello, world!'\n",
            "Test the greeting",
        ),
        _ => ("USAGE.md", "Run `sh greet.sh NAME`.\n", "Describe the usage"),
    };
    fs::write(file, content)?;
    let last_reply =
        inherited.last().map_or(&Value::Null, |it| &it["message"]["content"][0]["text"]);
    let heading = last_reply.as_str().and_then(|text| text.lines().next()).unwrap_or_default();
    Ok(format!(
        "Task: {task} (written by the scripted stand-in)\n\
         Result: ready for review\n\
         Forked from {} entries, the last of which begins {heading:?}\n\
         Changed: {file}\n\
         Commit message: {message}\n",
        inherited.len(),
    ))
}
