//! `cwctl mcp`, from the official SDK's client and from the real agents.

use crate::support::{agents::*, pi::TOOLS, *};

/// Prints the tools, and then calls one for each line of its input.
const CLIENT: &str = r#"
import { createInterface } from "node:readline";
const [sdk, ...args] = process.argv.slice(1);
const { Client } = await import(`${sdk}/client/index.js`);
const { StdioClientTransport } = await import(`${sdk}/client/stdio.js`);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command: "cwctl", args, env: process.env }));
console.log(JSON.stringify(await client.listTools()));
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await client.callTool(JSON.parse(line))));
}
await client.close();
"#;

struct Host(Running);

impl Host {
    fn of(world: &World, command: &str, path: &str) -> (Self, Value) {
        let sdk = TOOLS.join("mcp/node_modules/@modelcontextprotocol/sdk/dist/esm");
        let node = world.program(TOOLS.join("node/bin/node")).args([
            "--input-type=module",
            "-e",
            CLIENT,
            "--",
        ]);
        let node = if path.is_empty() { node } else { node.env("PATH", path) };
        let mut client = node.args([sdk]).args(command.split(' ')).converse();
        let tools = serde_json::from_str(&client.line()).unwrap();
        (Self(client), tools)
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.0.ask(json!({"name": tool, "arguments": arguments}), "content");
        let reply: Value = serde_json::from_str(result.str("/content/0/text")).unwrap();
        assert_eq!(result["isError"] == true, reply["error"].is_object());
        reply
    }
}

#[test]
fn a_plan_goes_to_its_branch_through_the_tools_alone_and_in_the_sandbox() {
    let world = World::new();
    let (mut host, tools) = Host::of(&world, "mcp", "");
    assert_eq!(
        tools.each("tools", "name"),
        ["find", "checkpoint", "plan", "implement", "run", "wait", "show", "review"]
    );
    world.write("session.jsonl", Session::planned(&world.repo).text());
    world.write(
        "repo/todo.md",
        format!(
            "- [ ] A1 One\n  touch {}; echo 1 > one; finish\n",
            world.path("home/escaped").display()
        ),
    );
    let entry = host.call("find", json!({"session": "../session.jsonl"}))["turns"][0]["id"].take();
    let checkpoint = host.call(
        "checkpoint",
        json!({"source": "../session.jsonl", "entry": entry, "todo": "todo.md"}),
    );
    host.call(
        "plan",
        json!({"action": "start", "checkpoint": checkpoint.id(), "model": "mock/writer"}),
    );
    let run = host.call("wait", json!({"action": "plan", "timeoutSeconds": 3600}))["attention"][0]
        ["run"]
        .take();
    assert_eq!(host.call("show", json!({"plan": checkpoint.id()}))["attention"][0]["run"], run);
    let inbox = host.call("wait", json!({"consumer": "c"}));
    assert_eq!(inbox.each("items", "kind"), ["needs"]);
    host.call("wait", json!({"consumer": "c", "after": inbox["cursor"], "timeoutSeconds": 0}));
    assert_has(world.say("inbox c").text(), "Nothing new.");
    world.kill_daemon();
    let diff = host.call("show", json!({"action": "diff", "run": run}));
    assert_has(diff.str("/patch"), "+1");
    host.call("review", json!({"action": "accept", "run": run, "tree": diff["tree"]}));
    let check = format!("! touch {}", world.path("home/escaped").display());
    assert_eq!(host.call("plan", json!({"action": "finish", "check": check}))["state"], "finished");
    assert!(world.repo.join("one").exists() && !world.path("home/escaped").exists());

    let start = json!({"action": "start", "checkpoint": world.checkpoint(), "model": "mock/writer", "prompt": "finish"});
    world.settings_file(&format!("[projects.{}.mcp]\nsandbox = false", json!(world.repo)));
    assert_eq!(host.call("run", start)["sandbox"], "none");
    host.0.finish().exits(0);
}

#[test]
fn go_needs_an_entry_and_its_board_is_sandboxed_and_takes_task_ids() {
    let world = World::new();
    let (mut host, _) = Host::of(&world, "mcp", "");
    let plan = Session::new(&world.path("home"))
        .user("ask", "?")
        .answer("plan", "- [ ] One\n  touch one; finish");
    world.write("session.jsonl", plan.text());
    let mut go = json!({"action": "go", "source": "../session.jsonl"});
    assert_has(host.call("plan", go.clone()).str("/error/hint"), "this-turn");
    go["entry"] = json!("plan");
    assert_eq!(host.call("plan", go).path("/cwd"), world.repo);
    assert_eq!(host.call("wait", json!({"runs": ["T01"]}))["runs"][0]["sandbox"], "workspace");
    host.call("review", json!({"action": "accept", "run": "T01"}));
    assert_eq!(host.call("plan", json!({"action": "finish"}))["state"], "finished");
    host.0.finish().exits(0);
}

#[test]
fn bad_arguments_get_the_errors_and_hints_of_cwctl() {
    let world = World::new();
    let (mut host, _) = Host::of(&world, "mcp", "");
    for change in [
        json!({"modle": "x"}),
        json!({"model": "writer"}),
        json!({"mode": "readonly"}),
        json!({"checkpoint": "c-bbbbbbbb"}),
        json!({"timeoutSeconds": -1}),
        json!({"prompt": " "}),
    ] {
        let mut request =
            json!({"checkpoint": world.checkpoint(), "model": "mock/writer", "prompt": "finish"});
        request.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        let expected = world.say("start -").stdin(request.to_string()).json_exiting(2);
        request["action"] = json!("start");
        let refused = host.call("run", request);
        ["/error/kind", "/error/hint"]
            .iter()
            .for_each(|it| assert_eq!(refused.str(it), expected.str(it), "{change}"));
    }
    assert_eq!(
        host.call("show", json!({"run": "r9-bbb"})),
        world.say("status r9-bbb").json_exiting(2)
    );
    assert_eq!(
        host.call("review", json!({"action": "acept"})).str("/error/hint"),
        "Did you mean `accept`?"
    );
    assert_has(host.call("review", json!({"run": "r9-bbb"})), "no `action` was given");
    assert_has(host.call("find", json!({"env": {}})), "the server's to give");
    world.assert_nothing_started();
    host.0.finish().exits(0);
}

#[test]
fn a_slow_call_hands_back_its_runs_id_and_a_wait_expires_in_time() {
    let world = World::new();
    let (gate, checkpoint) = (world.gate(), world.checkpoint());
    let (mut host, _) =
        Host::of(&world, "mcp --reply-within 1", &world.git_that_first(" worktree add ", &gate));
    let start = json!({"action": "start", "checkpoint": checkpoint, "model": "mock/writer", "prompt": "finish", "isolation": "worktree", "idempotencyKey": "slow"});
    let run = std::iter::repeat_with(|| host.call("run", start.clone()))
        .find(|it| it["idempotencyKey"].is_null())
        .unwrap();
    assert_eq!(run["stillGoing"], true);
    assert_eq!(
        host.call("wait", json!({"runs": [run.id()], "timeoutSeconds": 600}))["waiting"],
        true
    );
    gate.open();
    assert_eq!(world.ended(&run).ending(), "finished-unreviewed");
    host.0.finish().exits(0);
}

/// The agent's shell is of no use here: Claude Code has none, and Codex's is in its sandbox.
fn plans_and_starts_a_worker(agent: Agent) {
    let world = AgentWorld::new(agent);
    let install = || world.say(&format!("integrations install {} --yes", agent.name())).text();
    assert_has(install(), "mcp add");
    install();
    let call = |tool: &str, arguments: Value| match agent {
        Agent::Claude => format!("@@ call mcp__cwctl__{tool} {arguments}"),
        _ => format!("@@ call exec text(await tools.mcp__cwctl__{tool}({arguments}))"),
    };
    let start = r#"{"action": "start", "checkpoint": "CHECKPOINT", "location": "worktree", "prompt": "@@ write made text"}"#;
    let script = [
        call("checkpoint", json!({"entry": "this-turn"})),
        call("implement", serde_json::from_str(start).unwrap()),
    ]
    .join("\n");
    let words = agent.pick(["", "--print --allowedTools mcp__cwctl", "exec -c mcp_servers.cwctl.default_tools_approval_mode=approve -c mcp_servers.cwctl.required=true --sandbox read-only -"]);
    world
        .cli(&format!("{words} --model {}", agent.planner()))
        .stdin(script + "\n@@ say The plan.")
        .text();
    assert_has(
        world.model.requests().remove(0),
        agent.pick(["", "forked from this very conversation", "cwctl/SKILL.md"]),
    );
    let handoff = world.say("goal wait").json();
    assert_eq!(
        (&handoff["owner"], handoff.str("/status/sandbox")),
        (&world.session()["id"], "workspace")
    );
    assert_eq!(handoff["status"]["changes"].each("files", "path"), ["made"]);
    assert_eq!(world.shown().last().unwrap().1, "The plan.");
}

#[test]
fn claude_code_pins_its_turn_and_hands_the_plan_off() {
    plans_and_starts_a_worker(Agent::Claude);
}

#[test]
fn the_server_acts_for_the_conversation_that_claude_code_has_open_now() {
    let world = AgentWorld::new(Agent::Claude);
    world.say("integrations install claude --yes").text();
    world.begin("An earlier conversation.\n@@ say Earlier.");
    let earlier = world.session();
    let streams = "--print --verbose --input-format stream-json --output-format stream-json";
    for flags in ["", "--continue", &format!("--resume {}", earlier.id())] {
        let mut claude =
            world.cli(&format!("{streams} --allowedTools mcp__cwctl {flags}")).converse();
        let mut tell = |text: &str| {
            let prompt = json!({"type": "user", "message": {"role": "user", "content": text}});
            claude.ask(prompt, r#""type":"result""#)["session_id"].take()
        };
        for _ in ["as it started", "after /clear"] {
            let session = tell(r#"@@ call mcp__cwctl__find {"action": "turns"}"#);
            let said = conversation(&world.model.last_request());
            let (_, found) = said.iter().rfind(|(role, _)| *role == "result").unwrap();
            assert_has(found, session.as_str().unwrap());
            assert_ne!(tell("/clear"), session);
        }
        claude.finish();
    }
}

#[test]
fn codex_does_so_from_within_its_sandbox() {
    plans_and_starts_a_worker(Agent::Codex);
}

#[test]
fn each_files_schema_takes_what_cwctl_takes_and_refuses_a_slip() {
    let world = World::new();
    let cases = json!({
        "checkpoint": [{"entry": "this-turn", "plan": "plan.md"}, {"entry": 1}],
        "request": [{"mode": "read-only", "budget": {"usd": 2.5}, "ownedFiles": ["src/**"]}, {"mode": "readonly"}],
        "pool": [{"candidates": [{"id": "a", "model": "m", "roles": ["review"]}]}, {"candidates": [{"id": "a"}]}],
        "settings": [{"hooks": {"RunEnd": "true"}, "projects": {"~/app": {"mcp": {"sandbox": false}}}}, {"hook": {}}],
        "role": [{"mode": "write", "tools": "read, grep"}, {"tools": 1}],
    });
    let validate = "const { default: Ajv } = require(process.argv[1]); const [schema, cases] = process.argv.slice(2).map(it => JSON.parse(it)); \
        console.log(JSON.stringify(cases.map(it => new Ajv({ strict: false, logger: false }).validate(schema, it))))";
    for (file, cases) in cases.as_object().unwrap() {
        let node = world
            .program(TOOLS.join("node/bin/node"))
            .args(["-e", validate])
            .args([TOOLS.join("mcp/node_modules/ajv/dist/2020.js")]);
        assert_eq!(
            node.args([world.cwctl(["schema", file]).text(), cases.to_string()]).text(),
            "[true,false]\n",
            "{file}"
        );
    }
}
