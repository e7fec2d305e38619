//! Turns a tool's call into the daemon's, and answers before the host gives up.

use crate::tools::{self, Action, SUPPLIED};
use cwctl_client::Client;
use cwctl_protocol::{
    Call, Error, ErrorKind, Result, build,
    go::Go,
    host::{Confine, FindSubmission},
    inbox::{Acknowledge, ReadInbox},
    input::expand_home,
};
use serde_json::{Map, Value, json};
use std::{env, path::PathBuf, time::Duration};
use tokio::time::{Instant, timeout_at};

const PATHS: [&str; 7] = ["file", "source", "session", "todo", "cwd", "promptFile", "pool"];
/// Of the time that a call may take, so that a wait expires by itself.
const WAIT_SHARE: f64 = 0.9;

pub struct Relay {
    pub root: PathBuf,
    pub here: PathBuf,
    pub patience: Duration,
}

impl Relay {
    pub async fn answer(
        &self,
        tool: &str,
        mut arguments: Map<String, Value>,
        meta: Value,
    ) -> Result<Value> {
        let deadline = Instant::now() + self.patience;
        let action = tools::find(tool, arguments.remove("action"), &arguments)?;
        let params = self.complete(action, arguments, &meta)?;
        let mut may_repeat = !action.changes_state || params.get("idempotencyKey").is_some();
        loop {
            // One for each call, so that a daemon's restart between two is of no account.
            let client = Client::connect_or_start(&self.root).await?;
            client.call(&build!(Confine { caller_dir: self.here.clone() })).await?;
            return match timeout_at(deadline, client.call_by_name(action.method, &params)).await {
                Ok(Err(error))
                    if error.kind == ErrorKind::NoDaemon && std::mem::take(&mut may_repeat) =>
                {
                    continue;
                }
                Ok(Ok(reply)) if action.method == ReadInbox::METHOD => {
                    acknowledged(&client, reply, &params).await
                }
                Ok(reply) => reply.map(trimmed),
                Err(_) => pending(&client, action, &params).await,
            };
        }
    }

    fn complete(
        &self,
        action: &Action,
        mut params: Map<String, Value>,
        meta: &Value,
    ) -> Result<Value> {
        if let Some(name) = SUPPLIED.iter().find(|it| params.contains_key(**it)) {
            return Err(Error::invalid(
                format!("`{name}` is the server's to give"),
                "Leave it out.",
            ));
        }
        params.retain(|_, value| !value.is_null());
        let names_plan = ["entry", "checkpoint", "fresh"].iter().any(|it| params.contains_key(*it));
        if action.method == Go::METHOD && !names_plan {
            return Err(Error::invalid(
                "an agent must name the turn that has its plan",
                "Give entry \"this-turn\", and end the turn with the plan; or an entry from `find`.",
            ));
        }
        // Elsewhere `plan` names a board.
        for name in
            PATHS.into_iter().chain((action.method == "checkpoint.create").then_some("plan"))
        {
            if let Some(Value::String(path)) = params.get_mut(name).filter(|it| **it != "") {
                *path = self
                    .here
                    .join(expand_home(path.as_ref(), env::home_dir().as_deref()))
                    .to_string_lossy()
                    .into();
            }
        }
        let fields = (action.fields)();
        let is_wait = !action.changes_state
            && fields.contains_key("timeoutSeconds")
            && action.method != "run.logs";
        let (most, names_session) = (
            self.patience.as_secs_f64() * WAIT_SHARE,
            ["source", "session", "checkpoint"].iter().any(|it| params.contains_key(*it)),
        );
        params.retain(|name, value| {
            action.changes_state
                || name != "timeoutSeconds"
                || value.as_f64().is_none_or(|it| it < most)
        });
        // Codex names its conversation with each call, and not in the server's environment.
        let thread = meta.get("threadId").cloned();
        for (name, value) in [
            ("callerDir", Some(json!(self.here))),
            ("timeoutSeconds", is_wait.then(|| json!(most))),
            ("idempotencyKey", Some(json!(format!("mcp-{:032x}", fastrand::u128(..))))),
            ("sessionId", thread.clone().filter(|_| !names_session)),
            ("owner", thread),
        ] {
            if let Some(value) = value.filter(|_| fields.contains_key(name)) {
                params.entry(name).or_insert(value);
            }
        }
        Ok(params.into())
    }
}

/// A model that passes a cursor has had what came before it.
async fn acknowledged(client: &Client, inbox: Value, params: &Value) -> Result<Value> {
    if let Some(cursor) = params.get("after") {
        let call =
            json!({"consumer": inbox["consumer"], "owner": inbox["owner"], "cursor": cursor});
        client.call_by_name(Acknowledge::METHOD, &call).await?;
    }
    Ok(trimmed(inbox))
}

/// The daemon finishes what changes anything, whoever hangs up.
async fn pending(client: &Client, action: &Action, params: &Value) -> Result<Value> {
    if !action.changes_state {
        return Ok(json!({"waiting": true, "next": "Call it again."}));
    }
    let Some(key) = params["idempotencyKey"].as_str() else {
        let id = ["run", "plan", "handoff"]
            .iter()
            .find_map(|name| params.get(name).filter(|_| action.method.starts_with(name)));
        return Ok(trimmed(
            json!({"stillGoing": true, "id": id, "next": "Do not repeat it. Use `wait` or `show` to see how it ends."}),
        ));
    };
    Ok(match client.call(&build!(FindSubmission { idempotency_key: key.to_owned() })).await?.id {
        Some(id) => json!({"stillGoing": true, "id": id, "next": "It is starting. Use `wait`."}),
        None => {
            json!({"stillGoing": true, "idempotencyKey": key, "next": "Repeat the call with this idempotencyKey to learn its id."})
        }
    })
}

/// A model pays for every field, so those that are null go.
fn trimmed(mut value: Value) -> Value {
    match &mut value {
        Value::Object(fields) => {
            fields.retain(|_, it| !it.is_null());
            fields.values_mut().for_each(|it| *it = trimmed(it.take()));
        }
        Value::Array(items) => items.iter_mut().for_each(|it| *it = trimmed(it.take())),
        _ => {}
    }
    value
}
