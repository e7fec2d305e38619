//! Settles, from Codex's own answers, the settings with which a worker's thread is resumed.

use super::{
    command::{self, ACCOUNT, CONFIG, HOOKS, MODELS, call},
    config, hooks, inherit, requests,
    sandbox::Bounds,
};
use crate::{Fork, Inherited, LoginState, Observation};
use cwctl_protocol::Environment;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub const QUESTIONS: [&str; 4] = [MODELS, ACCOUNT, CONFIG, HOOKS];

pub struct Resumption {
    pub requests: Vec<Value>,
    answers: BTreeMap<String, Value>,
    /// Those of `thread/resume`, until the answers complete them.
    parameters: Value,
    is_new: bool,
    may_ask: bool,
    is_the_guard: bool,
    provider: String,
    bounds: Bounds,
    inherited: Inherited,
    env: Environment,
}

impl Resumption {
    pub fn new(fork: &Fork) -> Self {
        let root = fork.origin.map_or(fork.cwd, |origin| origin.worktree);
        let mut parameters = json!({
            "threadId": fork.session_id, "cwd": fork.cwd, "runtimeWorkspaceRoots": [root],
            "model": fork.selection.model, "modelProvider": fork.selection.provider,
            "approvalPolicy": "never", "excludeTurns": true, "config": {},
        });
        if let Some(level) = &fork.selection.thinking {
            parameters["config"]["model_reasoning_effort"] = json!(level);
        }
        let mut requests = command::greeting(Some(fork.cwd));
        requests.push(call(HOOKS, "hooks/list", json!({"cwds": [&fork.users_cwd(), fork.cwd]})));
        Self {
            requests,
            answers: BTreeMap::new(),
            parameters,
            is_new: fork.history.is_none(),
            may_ask: fork.may_ask,
            is_the_guard: fork.confinement.is_delegated(),
            provider: inherit::provider_of(fork),
            bounds: Bounds::of(fork),
            inherited: fork.inherited.clone(),
            env: fork.env.clone(),
        }
    }

    pub fn note_answer(&mut self, question: &str, result: Value) {
        self.answers.insert(question.to_owned(), result);
    }

    pub fn has_all_answers(&self) -> bool {
        QUESTIONS.iter().all(|question| self.answers.contains_key(*question))
    }

    /// The parameters of `thread/resume`, and what the answers say of the worker.
    pub fn finish(self) -> (Value, Vec<Observation>) {
        let Self { answers, mut parameters, inherited, .. } = self;
        let (config, granted) = (&answers[CONFIG]["config"], &inherited.mcp_servers);
        let mut observations = Vec::new();
        match inherit::login(&answers[ACCOUNT], config, &self.provider, &self.env) {
            LoginState::Has(login) => observations.push(Observation::LoggedIn(Some(login))),
            LoginState::Missing => observations.push(Observation::LoggedIn(None)),
            LoginState::Unknown => {}
        }
        // MCP servers can only be turned off one by one.
        for (name, server) in config["mcp_servers"].as_object().into_iter().flatten() {
            let own = &mut parameters["config"]["mcp_servers"][name];
            *own = match granted.contains(name) {
                false => json!({"enabled": false}),
                true if server["default_tools_approval_mode"].is_string() => json!({}),
                true => json!({"default_tools_approval_mode": "approve"}),
            };
        }
        let unknown = inherited.unknown_servers(|name| config["mcp_servers"].get(name).is_some());
        observations.extend(unknown.map(Observation::Caveat));
        let kept =
            hooks::keep_guards(&mut parameters["config"], &answers[HOOKS], config, &inherited);
        observations.extend(kept.err().map(Observation::Unfit));
        if self.may_ask {
            parameters["approvalPolicy"] = requests::approval_policy(config, self.is_the_guard);
            // No model may approve in the user's place.
            parameters["approvalsReviewer"] = "user".into();
            parameters["config"]["features.default_mode_request_user_input"] = true.into();
        }
        self.bounds.apply(&mut parameters, config);
        if self.is_new && parameters["modelProvider"].is_null() {
            parameters["modelProvider"] = config::provider(config).into();
        }
        (parameters, observations)
    }
}
