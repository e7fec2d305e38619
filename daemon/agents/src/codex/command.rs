//! Codex's command line, and the questions that need no thread.

use super::config::provider;
use crate::{
    cli::{Cli, given},
    json::whole_lines,
};
use cwctl_protocol::{build, session::Model, status::Selection};
use serde_json::{Value, json};
use std::{ffi::OsString, path::Path};

pub const LEVELS: [&str; 9] =
    ["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent"];
/// Else its interface may hand the thread to a server outside the run.
pub const NO_DAEMON: &str = "--no-daemon";
/// The ids of the questions.
pub const MODELS: &str = "models";
pub const CONFIG: &str = "config";
pub const ACCOUNT: &str = "account";
pub const HOOKS: &str = "hooks";

/// `--disable` would fail on a feature that this build does not know.
const OVERRIDES: [&str; 9] = [
    "agents.enabled=false",
    "notify=[]",
    "features.multi_agent=false",
    "features.multi_agent_v2=false",
    "features.apps=false",
    "features.memories=false",
    // A message would leave the command under way behind.
    "features.instant_interrupt=false",
    // A goal would go on after the report.
    "features.goals=false",
    "features.unbounded_connection_retries=false",
];

/// A worker's server has plugins only to learn whether one of them has a guard hook.
pub fn server(has_plugins: bool) -> Vec<OsString> {
    let settings = OVERRIDES.into_iter().chain((!has_plugins).then_some("features.plugins=false"));
    let options = settings.map(|setting| ("--config", Some(setting.into())));
    ["app-server".into()].into_iter().chain(given(options)).collect()
}

pub fn attach(cli: &Cli, saved: &Path, selection: &Selection, sandbox: &str) -> Vec<OsString> {
    let options = [
        ("--config", Some(sandbox.into())),
        ("--model", Some(selection.model.clone().into())),
        (
            "--config",
            selection
                .thinking
                .as_ref()
                .map(|thinking| format!("model_reasoning_effort={thinking}").into()),
        ),
    ];
    let first = ["resume".into(), saved.file_stem().unwrap_or_default().to_owned()];
    first
        .into_iter()
        .chain(given(options))
        .chain(cli.optional_flags.iter().map(Into::into))
        .collect()
}

pub fn call(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"id": id.into(), "method": method, "params": params})
}

/// Asks for the models, the login, and the settings that hold in `cwd`.
pub fn greeting(cwd: Option<&Path>) -> Vec<Value> {
    let client = json!({"name": "cwctl", "version": env!("CARGO_PKG_VERSION")});
    // Leaving Plan mode counts as experimental.
    let hello = json!({"clientInfo": client, "capabilities": {"experimentalApi": true}});
    vec![
        call("hello", "initialize", hello),
        json!({"method": "initialized"}),
        call(MODELS, "model/list", json!({"limit": 1000})),
        call(ACCOUNT, "account/read", json!({})),
        call(CONFIG, "config/read", json!({"cwd": cwd})),
    ]
}

pub fn models(answer: &Value) -> Vec<Model> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let model = |entry: &Value| {
        let levels = entry["supportedReasoningEfforts"].as_array().into_iter().flatten();
        build!(Model {
            model: text(&entry["model"]),
            thinking_levels: levels.map(|level| text(&level["reasoningEffort"])).collect()
        })
    };
    answer["data"].as_array().into_iter().flatten().map(model).collect()
}

pub fn read_catalog(output: &[u8]) -> Option<Result<Vec<Model>, String>> {
    let answer = |id: &str| whole_lines(output).find(|line| line["id"] == id);
    let (listed, config) = (answer(MODELS)?, answer(CONFIG)?);
    if let Some(error) = listed.get("error").or(config.get("error")) {
        return Some(Err(error["message"].to_string()));
    }
    let mut models = models(&listed["result"]);
    models
        .iter_mut()
        .for_each(|model| model.provider = provider(&config["result"]["config"]).to_owned());
    Some(Ok(models))
}
