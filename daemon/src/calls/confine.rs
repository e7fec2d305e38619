//! What a confined connection may ask for. Its caller is an agent that may itself be in a sandbox,
//! and must not gain a child that is not.

use super::answer::meant;
use crate::{
    settings::Settings,
    views::{Reader, View, checkpoints::usable_checkpoint, jobs::JobQuery, runs::find_run},
};
use cwctl_core::run::Run;
use cwctl_protocol::{
    Environment, Error, ErrorKind, Result, question::QuestionKind, status::Sandbox,
};
use cwctl_system::input;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

/// Each runs a command, or writes, outside the sandbox. `env` could choose the programs, and
/// `noVerify` passes over the user's hooks. `pr` and `fromPr` use the user's login at their remote,
/// and `on` and `detach` their login on another machine.
const UNCONFINED_FIELDS: [&str; 10] =
    ["setup", "writable", "runDir", "dest", "env", "noVerify", "pr", "fromPr", "on", "detach"];

/// What a method that changes something does.
#[derive(PartialEq)]
enum Impact {
    Harmless,
    Launches,
    /// It has a worker or a check do what the caller says. A verdict does: its note is in the next
    /// prompt, and a board goes on from it.
    Directs,
    Halts,
}

fn impact_of(method: &str) -> Option<Impact> {
    Some(match method {
        "checkpoint.create" | "inbox.acknowledge" => Impact::Harmless,
        "run.start" | "plan.go" | "plan.start" | "handoff.start" => Impact::Launches,
        "run.retry" | "run.send" | "run.answer" | "plan.amend" | "plan.resume" | "plan.finish"
        | "handoff.resume" | "run.accept" | "run.reject" | "run.integrate" | "run.check" => {
            Impact::Directs
        }
        "run.stop" | "plan.pause" | "plan.stop" | "handoff.pause" | "handoff.stop" => Impact::Halts,
        _ => return None,
    })
}

fn refusal(problem: String) -> Error {
    let hint =
        "Ask the user to do it with `cwctl`, or to set `mcp.sandbox = false` in cwctl's settings.";
    Error::new(ErrorKind::Confined, problem, hint)
}

/// A permission is asked for because the user wants to be asked, and this caller is not the user.
fn require_no_grant(view: &View, run: &Run, params: &mut Map<String, Value>) -> Result<()> {
    let question = meant(view, run, params.get("question").and_then(Value::as_u64))?;
    let is_set = |name: &str| params.get(name).is_some_and(|value| value == true);
    if is_set("allow") || (question.kind == QuestionKind::Permission && !is_set("deny")) {
        let hint = format!("Deny it, or ask the user to give: {}", question.remedy(run.id()));
        return Err(Error::new(ErrorKind::Confined, "only the user can grant a permission", hint));
    }
    // So that the call acts on the one that was checked.
    params.insert("question".to_owned(), question.id.into());
    Ok(())
}

/// Refuses a call that changes something, or puts its work in the sandbox. `env` is that of
/// the calling process, and `top` the checkout that it is confined to.
pub async fn confine(
    reader: &Reader,
    method: &str,
    params: &mut Map<String, Value>,
    top: &Path,
    env: &Environment,
) -> Result<()> {
    if Settings::load(&reader.root, env, top)?.mcp.sandbox == Some(false) {
        return Ok(());
    }
    let impact = impact_of(method)
        .ok_or_else(|| refusal(format!("`{method}` is not for a confined caller")))?;
    if let Some(field) = UNCONFINED_FIELDS
        .iter()
        .find(|field| params.get(**field).is_some_and(|value| !value.is_null() && value != false))
    {
        return Err(refusal(format!("`{field}` would reach outside the sandbox")));
    }
    let text = |name: &str| params.get(name).and_then(Value::as_str).map(str::to_owned);
    let (place, is_sandboxed) = match (&impact, text("run")) {
        (Impact::Harmless, _) => return Ok(()),
        (Impact::Launches, _) => {
            let place = match text("cwd") {
                Some(cwd) => cwd.into(),
                None if method == "plan.go" => text("callerDir").map_or(top.into(), Into::into),
                None => usable_checkpoint(&reader.view(), text("checkpoint").as_deref())?.cwd,
            };
            (
                input::folder("the cwd", &place)?,
                text("sandbox").is_none_or(|sandbox| sandbox == "workspace"),
            )
        }
        (_, Some(run)) => {
            let run = find_run(reader, run).await?;
            if method == "run.answer" {
                require_no_grant(&reader.view(), &run, params)?;
            }
            let status = &run.status;
            (
                status.worktree.as_ref().map_or(&status.cwd, |worktree| &worktree.parent).clone(),
                status.sandbox == Sandbox::Workspace,
            )
        }
        _ => {
            let (noun, here) = (
                method.split('.').next().unwrap_or_default(),
                text("callerDir").map(PathBuf::from),
            );
            let query = if noun == "plan" { JobQuery::plan } else { JobQuery::handoff };
            let job = query(text(noun), here).find(reader).await?;
            // So that the call acts on the one that was checked.
            params.insert(noun.to_owned(), job.id.clone().into());
            (job.cwd.clone(), job.options.sandbox == Some(Sandbox::Workspace))
        }
    };
    if !place.starts_with(top) {
        return Err(refusal(format!(
            "that work is in {}, outside {}",
            place.display(),
            top.display()
        )));
    } else if !is_sandboxed && impact != Impact::Halts {
        return Err(refusal("that work is not sandboxed".to_owned()));
    } else if impact == Impact::Launches {
        params.insert("sandbox".to_owned(), "workspace".into());
        if method == "plan.go" {
            // Else the workers would run wherever the conversation took place.
            params.insert("cwd".to_owned(), place.to_string_lossy().into());
        }
    }
    Ok(())
}
