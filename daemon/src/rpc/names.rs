//! Puts a run's id in place of a short name such as `T01` or `r10`, in any call that names a run.

use super::api::Context;
use crate::views::task_names::{no_such_task, run_called};
use cwctl_core::job::is_job_id;
use cwctl_protocol::{Result, RunId};
use cwctl_system::{blocking, process};
use serde::Deserialize;
use serde_json::Value;
use std::path::PathBuf;

/// The parameters that may name a run.
const FIELDS: [&str; 6] = ["run", "runs", "before", "plan", "handoff", "subject"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Named {
    run: Option<String>,
    runs: Option<Vec<String>>,
    before: Option<String>,
    plan: Option<String>,
    handoff: Option<String>,
    subject: Option<String>,
    caller_dir: Option<PathBuf>,
}

/// No id or path is looked up.
fn may_be_short(name: &str) -> bool {
    !name.starts_with('/') && RunId::parse(name).is_none()
}

/// None if `params` stay as they are. What is wrong with them is for the method to say.
pub async fn spell_out(cx: &Context, params: &str) -> Result<Option<String>> {
    let Ok(Named { run, runs, before, plan, handoff, subject, caller_dir }) =
        serde_json::from_str(params)
    else {
        return Ok(None);
    };
    let mut names = [run, before, plan, handoff, subject]
        .into_iter()
        .flatten()
        .chain(runs.into_iter().flatten());
    if !names.any(|name| may_be_short(&name) && !is_job_id(&name)) {
        return Ok(None);
    }
    let Ok(mut fields) = serde_json::from_str::<Value>(params) else { return Ok(None) };
    let (view, caller, confined_to) = (cx.daemon.view(), cx.caller, cx.confined_to.get().cloned());
    blocking(move || {
        let folder = caller_dir.or(confined_to).or_else(|| process::working_directory(caller?));
        let mut has_changed = false;
        for field in FIELDS {
            let values = match fields.get_mut(field) {
                Some(Value::Array(values)) => &mut values[..],
                Some(value) => std::slice::from_mut(value),
                None => continue,
            };
            for value in values {
                let Some(name) = value.as_str().filter(|name| may_be_short(name)) else { continue };
                match run_called(&view, name, folder.as_deref(), field == "plan")? {
                    Some(run) => *value = run.as_str().into(),
                    None => {
                        let folder = folder.as_deref().filter(|_| field.starts_with("run"));
                        if let Some(error) = folder.and_then(|it| no_such_task(&view, name, it)) {
                            return Err(error);
                        }
                        // The method refuses it, so the rest need no looking up.
                        break;
                    }
                }
                has_changed = true;
            }
        }
        Ok(has_changed.then(|| fields.to_string()))
    })
    .await
}
