//! The pinned Pi, set up in a world's scratch home to talk to the scripted model.

pub use super::model::text_of;
use super::{Cmd, Json, Value, World, json, model::Model, read};
use std::{
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

pub static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let installed = Command::new(project.join("scripts/install-agents")).status().unwrap();
    assert!(
        installed.success(),
        "the agents cannot be installed; scripts/test skips the tests that need them"
    );
    project.join(".tools")
});

pub const PLANNING: &str = "Plan it.\n@@ say The plan.";

/// A conversation that a real agent has had once, for all the tests that only need one to fork.
pub struct Recording {
    folder: String,
    file_name: PathBuf,
    text: String,
    last_turn: String,
}

impl Recording {
    /// Of the world's newest conversation.
    pub fn of(world: &World) -> Self {
        let session = world.say("sessions").json()["sessions"][0].take();
        Self {
            folder: world.path("").to_str().unwrap().to_owned(),
            file_name: session.path("/path").file_name().unwrap().into(),
            text: read(session.path("/path")),
            last_turn: session.str("/lastTurn/id").to_owned(),
        }
    }

    /// Returns the id of the checkpoint.
    pub fn pin_in(&self, world: &World) -> String {
        let text = self.text.replace(&self.folder, world.path("").to_str().unwrap());
        let source = world.write(&self.file_name, text);
        let pin = world.cwctl(["checkpoint", "--entry", &self.last_turn]);
        pin.flag("--source", source).json().id().to_owned()
    }
}

pub struct PiWorld {
    world: World,
    pub model: Model,
}

impl std::ops::Deref for PiWorld {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl PiWorld {
    pub fn new() -> Self {
        let (world, model) = (World::without_agent(), Model::serve());
        symlink(TOOLS.join("node/bin/node"), world.path("bin/node")).unwrap();
        symlink(TOOLS.join("pi"), world.path("pi")).unwrap();
        let launcher = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/real-pi.sh");
        symlink(launcher, world.path("bin/pi")).unwrap();
        let cost = json!({"input": 10, "output": 40, "cacheRead": 0, "cacheWrite": 0});
        let levels = json!({"off": null, "minimal": null, "xhigh": "xhigh"});
        let models = json!([
            {"id": "planner", "reasoning": true, "cost": cost},
            {"id": "writer", "reasoning": true, "cost": cost},
            {"id": "plain", "reasoning": false, "cost": cost},
            {"id": "lab/deep", "reasoning": true, "cost": cost, "thinkingLevelMap": levels},
        ]);
        let provider = json!({"baseUrl": model.url(), "api": "openai-completions", "apiKey": "none", "models": models});
        world.write(
            "home/.pi/agent/models.json",
            json!({"providers": {"mock": provider}}).to_string(),
        );
        let this = Self { world, model };
        this.settings(json!({"retry": {"enabled": false}}));
        this
    }

    pub fn settings(&self, settings: Value) {
        self.write("home/.pi/agent/settings.json", settings.to_string());
    }

    /// Pi as the person who plans would run it.
    pub fn parent(&self, prompt: &str) -> Cmd {
        let options = "--provider mock --model planner --thinking high --mode json --print";
        self.program(self.path("bin/pi")).args(options.split(' ')).stdin(prompt)
    }

    /// The checkpoint of a short conversation.
    pub fn plan(&self) -> String {
        static RECORDING: LazyLock<Recording> = LazyLock::new(|| {
            let world = PiWorld::new();
            world.parent(PLANNING).text();
            Recording::of(&world)
        });
        RECORDING.pin_in(self)
    }

    /// Runs a module with Pi's package as `pi`, and `input` as `input`. It prints JSON.
    pub fn sdk(&self, module: &str, input: &Value) -> Value {
        let package = TOOLS.join("pi/node_modules/@earendil-works/pi-coding-agent/dist/index.js");
        let preamble = format!(
            "const pi = await import({});\n\
             const input = await (await import('node:stream/consumers')).json(process.stdin);\n",
            json!(package)
        );
        let node = self.program(self.path("bin/node")).args([
            "--input-type=module",
            "-e",
            &(preamble + module),
        ]);
        node.stdin(input.to_string()).run().exits(0).json()
    }
}

/// The lines of a session or an event log.
pub fn entries(path: impl AsRef<Path>) -> Vec<Value> {
    read(path).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
