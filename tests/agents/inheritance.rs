//! The user's instructions and MCP servers, in a worker.

use crate::support::{agents::*, *};

/// Notes its start, and has the one tool `ping`.
const SERVER: &str = r#"
const [name, folder] = process.argv.slice(2);
require("node:fs").writeFileSync(`${folder}/started-${name}`, "");
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name, version: "1" } },
    "tools/list": { tools: [{ name: "ping", description: "Answers", inputSchema: { type: "object", properties: {} } }] },
    "tools/call": { content: [{ type: "text", text: `PONG-${name}` }] },
  }[method];
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: result ?? {} }));
});
"#;

fn instructions_reach_a_worktree_as_they_reach_the_parent(world: AgentWorld) {
    let checkpoint = world.planned_here();
    let name = world.agent.pick(["AGENTS.md", "CLAUDE.md", "AGENTS.md"]);
    let private = world.agent.pick(["AGENTS.override.md", "CLAUDE.local.md", "AGENTS.override.md"]);
    world.within(world.path(""), "mkdir above; git clone -q repo above/app");
    let (top, folder) = (world.path("above/app"), world.path("above/app/web"));
    world.within(&top, &format!(
        "mkdir web; echo {private} > .gitignore; echo MARK-COMMITTED > {name}; touch web/a; git add .; git commit -qm Notes
         echo MARK-EDITED >> {name}; echo MARK-IGNORED > web/{private}; echo MARK-ABOVE > ../{name}"
    ));
    world.trust(&top);
    let marks = || {
        let request = world.model.last_request().to_string();
        ["MARK-COMMITTED", "MARK-EDITED", "MARK-IGNORED", "MARK-ABOVE"]
            .map(|mark| request.contains(mark))
    };
    world.opening("Hello.").cwd(&folder).text();
    let expected = marks();
    assert_eq!(expected, [true, true, true, world.agent != Agent::Codex]);
    let writer = world
        .fork(&checkpoint, "--wait --isolation worktree", "@@ bash touch made")
        .flag("--cwd", &folder)
        .json();
    assert_eq!(marks(), expected);
    let is_told_which_holds = world.prompt_of(&writer).contains("replace the older version");
    assert_eq!(is_told_which_holds, world.agent != Agent::Claude);
    assert_eq!(writer["changes"].each("files", "path"), ["web/made"]);
    world
        .fork(&checkpoint, "--wait --mode read-only", "Review.")
        .flag("--cwd", writer.path("/cwd"))
        .json();
    assert_eq!(marks(), expected);
}

fn an_mcp_server_is_granted_by_name(world: AgentWorld) {
    let (checkpoint, script) = (world.planned_here(), world.write("server.cjs", SERVER));
    for name in ["my-docs", "mail"] {
        let add = format!(
            "mcp add {name} -- node {} {name} {}",
            script.display(),
            world.path("home").display()
        );
        world.cli(&add).text();
    }
    let call = |server: &str| match world.agent {
        Agent::Claude => format!("@@ call mcp__{server}__ping {{}}"),
        Agent::Codex => {
            format!("@@ call exec text(await tools.mcp__{}__ping({{}}))", server.replace('-', "_"))
        }
        Agent::Pi => format!(
            "@@ call codemode {}",
            json!({"code": format!("return await tools.mcp__{}__ping({{}})", server.replace('-', "_"))})
        ),
    };
    let answered = |flags: &str| {
        let script = [call("my-docs"), call("mail")].join("\n");
        let run = world
            .fork(&checkpoint, &format!("--wait --isolation worktree {flags}"), &script)
            .json();
        let request = world.model.last_request().to_string();
        (["PONG-my-docs", "PONG-mail"].map(|answer| request.contains(answer)), run)
    };
    assert_eq!(answered("").0, [false, false]);
    assert!(!world.path("home/started-my-docs").exists());

    world.settings_file("workers.mcpServers = ['my-docs', 'missing']");
    let (answers, run) = answered("");
    assert_eq!(answers, [true, false], "{}", world.on("logs", &run).text());
    assert_has(run.warning("mcp-server-unknown"), "missing");
    // Pi starts all of its servers or none.
    assert_eq!(world.path("home/started-mail").exists(), world.agent == Agent::Pi);

    world.write(world.root.join("roles/scout.md"), "---\nmode: read-only\nmcpServers: mail\n---\n");
    assert_eq!(answered("--role scout").0, [true, true]);
}

conformance!(
    instructions_reach_a_worktree_as_they_reach_the_parent,
    an_mcp_server_is_granted_by_name
);
