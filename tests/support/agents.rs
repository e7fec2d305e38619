//! All three pinned agents in one world, and what a person does in each to have a conversation.

pub use super::model::conversation;
use super::{
    Cmd, Json, Running, Value, json,
    pi::{PLANNING, PiWorld, Recording, TOOLS},
};
use std::{fs, os::unix::fs::symlink, path::PathBuf, sync::OnceLock};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agent {
    Pi,
    Claude,
    Codex,
}

impl Agent {
    /// Pi's, Claude Code's or Codex's.
    pub fn pick<T>(self, each: [T; 3]) -> T {
        each.into_iter().nth(self as usize).unwrap()
    }

    pub fn name(self) -> &'static str {
        self.pick(["pi", "claude", "codex"])
    }

    pub fn planner(self) -> &'static str {
        self.pick(["planner", "claude-opus-5-6", "gpt-6.2-sol"])
    }

    /// As `--model` takes it.
    pub fn writer(self) -> &'static str {
        self.pick(["mock/writer", "claude-sonnet-4-6", "gpt-6-luna"])
    }
}

const CODEX_SETTINGS: &str = r#"model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features.plugins = false
features.remote_plugin = false
features.apps = false
features.daemon_auto_start = false
features.daemon_updates = false
model_providers.mock.name = "mock"
model_providers.mock.wire_api = "responses"
model_providers.mock.request_max_retries = 0
model_providers.mock.stream_max_retries = 0
"#;

/// Codex itself, as Homebrew installs it. The launcher from npm would start Node.js before it.
fn codex_program() -> PathBuf {
    let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let packages = inside(TOOLS.join("codex/node_modules/@openai"));
    let build = packages.flat_map(|package| inside(package.path().join("vendor"))).next();
    build.unwrap().path().join("bin/codex")
}

pub struct AgentWorld {
    world: PiWorld,
    /// The one that plans.
    pub agent: Agent,
}

impl std::ops::Deref for AgentWorld {
    type Target = PiWorld;

    fn deref(&self) -> &PiWorld {
        &self.world
    }
}

impl AgentWorld {
    pub fn new(agent: Agent) -> Self {
        let this = Self { world: PiWorld::new(), agent };
        symlink(TOOLS.join("claude/node_modules/.bin/claude"), this.path("bin/claude")).unwrap();
        symlink(codex_program(), this.path("bin/codex")).unwrap();
        this.settings(json!({"retry": {"enabled": false}, "compaction": {"keepRecentTokens": 1}}));
        this.claude_settings(json!({}));
        this.codex_settings("");
        this
    }

    /// Takes the other two off the `PATH`, for a command that would start each one that it finds.
    pub fn uninstall_others(&self) {
        for other in ["pi", "claude", "codex"].into_iter().filter(|name| *name != self.agent.name())
        {
            fs::remove_file(self.path("bin").join(other)).unwrap();
        }
    }

    pub fn claude_settings(&self, mut more: Value) {
        let origin = self.model.origin();
        for (name, usual) in [
            ("ANTHROPIC_BASE_URL", &*origin),
            ("ANTHROPIC_API_KEY", "SECRET-KEY"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
        ] {
            if more["env"].get(name).is_none() {
                more["env"][name] = usual.into();
            }
        }
        // A null leaves a usual variable out.
        more["env"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
        self.write("home/.claude/settings.json", more.to_string());
    }

    pub fn codex_settings(&self, more: &str) {
        let provider = format!(
            "model_providers.mock.base_url = \"{}\"\nmodel_providers.mock.http_headers.Key = \"SECRET-KEY\"",
            self.model.url()
        );
        self.write("home/.codex/config.toml", format!("{CODEX_SETTINGS}{provider}\n{more}"));
    }

    /// Logs Claude Code in with a subscription of this kind, and takes its key away.
    pub fn subscribe(&self, plan: &str) {
        let login = json!({
            "accessToken": "SUBSCRIPTION", "refreshToken": "none", "expiresAt": 4e12,
            "scopes": ["user:inference", "user:profile"], "subscriptionType": plan,
        });
        self.write("home/.claude/.credentials.json", json!({"claudeAiOauth": login}).to_string());
        self.claude_settings(json!({"env": {"ANTHROPIC_API_KEY": null}}));
    }

    /// Records the user's trust in `folder` alone, as the agent would.
    pub fn trust(&self, folder: &std::path::Path) {
        let name = folder.to_str().unwrap();
        match self.agent {
            Agent::Pi => {
                drop(self.write("home/.pi/agent/trust.json", json!({name: true}).to_string()))
            }
            Agent::Claude => {
                let projects = json!({"projects": {name: {"hasTrustDialogAccepted": true}}});
                self.write("home/.claude.json", projects.to_string());
            }
            Agent::Codex => {
                self.codex_settings(&format!("projects.{}.trust_level = 'trusted'\n", json!(name)))
            }
        }
    }

    /// Has Codex's server answer one call.
    pub fn ask_codex(&self, method: &str, params: Value) -> Value {
        let mut server: Running = self.cli("app-server").converse();
        let hello = json!({"clientInfo": {"name": "test", "version": "1"}, "capabilities": {"experimentalApi": true}});
        server.ask(json!({"id": 1, "method": "initialize", "params": hello}), "\"id\":1");
        let mut answer = server
            .ask(json!({"id": "last", "method": method, "params": params}), "\"id\":\"last\"");
        server.finish();
        answer["result"].take()
    }

    pub fn cli(&self, words: &str) -> Cmd {
        self.program(self.path("bin").join(self.agent.name())).args(words.split_whitespace())
    }

    /// The first turn of a conversation.
    pub fn opening(&self, prompt: &str) -> Cmd {
        self.turn(self.agent.pick(["", "", "exec"]), prompt)
    }

    /// `session` are the words that choose it.
    pub fn turn(&self, session: &str, prompt: &str) -> Cmd {
        let options = self.agent.pick([
            "--provider mock --thinking high --print",
            "--effort high --permission-mode acceptEdits --allowedTools Bash --print",
            "-c model_reasoning_effort=high -c approval_policy=never -c sandbox_mode=danger-full-access -",
        ]);
        self.cli(&format!("{session} --model {} {options}", self.agent.planner())).stdin(prompt)
    }

    /// The newest conversation.
    pub fn session(&self) -> Value {
        self.say("sessions").json()["sessions"][0].take()
    }

    /// Returns the id of the turn.
    pub fn begin(&self, prompt: &str) -> String {
        self.opening(prompt).text();
        self.last_turn()
    }

    pub fn tell(&self, prompt: &str) -> String {
        self.turn(
            &format!(
                "{} {}",
                self.agent.pick(["--session", "--resume", "exec resume"]),
                self.session().id()
            ),
            prompt,
        )
        .text();
        self.last_turn()
    }

    pub fn last_turn(&self) -> String {
        self.session().str("/lastTurn/id").to_owned()
    }

    /// Goes back to `kept`, which `dropped` followed, and says something else.
    pub fn rewind(&self, kept: &str, dropped: &str, prompt: &str) -> String {
        let session = self.session();
        match self.agent {
            Agent::Pi => {
                let branch = "const it = pi.SessionManager.open(input.path); it.branch(input.kept); it.appendCustomEntry('rewound'); console.log(0)";
                self.sdk(branch, &json!({"path": session["path"], "kept": kept}));
            }
            Agent::Claude => {
                self.turn(&format!("--resume {} --resume-session-at {kept}", session.id()), prompt)
                    .text();
                return self.last_turn();
            }
            Agent::Codex => {
                self.in_thread("thread/revert", json!({"beforeTurnId": dropped}), "\"id\":\"last\"")
            }
        }
        self.tell(prompt)
    }

    pub fn compact(&self) {
        let id = self.session().id().to_owned();
        match self.agent {
            Agent::Pi => {
                let mut pi = self.cli(&format!("--mode rpc --session {id}")).converse();
                assert_eq!(
                    pi.ask(json!({"type": "compact"}), "\"command\":\"compact\"")["success"],
                    true
                );
                pi.finish();
            }
            Agent::Claude => drop(self.turn(&format!("--resume {id}"), "/compact").text()),
            Agent::Codex => self.in_thread("thread/compact/start", json!({}), "turn/completed"),
        }
    }

    /// Has Codex's server do something to the newest thread, until it prints `end`.
    pub fn in_thread(&self, method: &str, mut params: Value, end: &str) {
        params["threadId"] = self.session()["id"].take();
        let mut server: Running = self.cli("app-server").converse();
        let hello = json!({"clientInfo": {"name": "test", "version": "1"}, "capabilities": {"experimentalApi": true}});
        server.ask(json!({"id": 1, "method": "initialize", "params": hello}), "\"id\":1");
        server.ask(
            json!({"id": 2, "method": "thread/resume", "params": {"threadId": params["threadId"]}}),
            "\"id\":2",
        );
        let last = server.ask(json!({"id": "last", "method": method, "params": params}), end);
        assert!(last["error"].is_null(), "{last}");
        server.finish();
    }

    pub fn pin_turn(&self, entry: &str) -> String {
        self.cwctl(["checkpoint", "--entry", entry]).json().id().to_owned()
    }

    /// The checkpoint of a short conversation under the usual settings.
    pub fn planned(&self) -> String {
        static RECORDINGS: [OnceLock<Recording>; 3] = [const { OnceLock::new() }; 3];
        let record = || {
            let world = Self::new(self.agent);
            world.opening(PLANNING).text();
            Recording::of(&world)
        };
        RECORDINGS[self.agent as usize].get_or_init(record).pin_in(self)
    }

    /// The same, of a conversation that the agent has now, under this world's settings.
    pub fn planned_here(&self) -> String {
        self.pin_turn(&self.begin(PLANNING))
    }

    /// On the agent's writer, unless `flags` name a model.
    pub fn fork(&self, checkpoint: &str, flags: &str, script: &str) -> Cmd {
        let model = if flags.contains("--model") {
            ""
        } else {
            &format!("--model {}", self.agent.writer())
        };
        self.say(format!("start --checkpoint {checkpoint} {model} {flags}").trim())
            .flag("--prompt", script)
    }

    /// What the model was last shown before the newest prompt.
    pub fn shown(&self) -> Vec<(&'static str, String)> {
        let mut said = conversation(&self.model.last_request());
        said.truncate(said.iter().rposition(|(role, _)| *role == "user").unwrap());
        said
    }
}
