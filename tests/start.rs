use crate::support::*;
use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::symlink},
};

const POOL: &str = r#"{"candidates": [
    {"id": "writer-medium", "agent": "pi", "provider": "mock", "model": "writer", "thinking": "medium", "roles": ["implementation"]},
    {"id": "anything", "model": "mock/plain"}
]}"#;

/// A request file with these fields in place of the usual ones.
fn request(world: &World, fields: Value) -> Cmd {
    world.write("control/pool.json", POOL);
    world.write("control/T01.md", "printf '%s\\n' \"${arguments[@]}\" > ../arguments; finish");
    let mut request = json!({
        "checkpoint": world.checkpoint(), "pool": "pool.json", "candidate": "writer-medium",
        "taskId": "T01", "role": "implementation", "mode": "write", "cwd": "../repo",
        "promptFile": "T01.md", "timeoutSeconds": 1800,
        "routing": {"source": "ask_sai", "candidate": "writer-medium", "confidence": 0.84, "evidenceTimestamp": "", "why": [1]},
    });
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    world.write("control/request.json", request.to_string());
    world.cwctl(["start", "../control/request.json", "../control/attempt"])
}

#[test]
fn a_request_file_gives_the_exact_command_line_and_keeps_its_receipt() {
    let world = World::new();
    world.write("repo/dirty", "");
    let run = request(&world, json!({})).args(["--wait"]).json();
    let dir = world.path("control/attempt");
    let history = world.root.join("checkpoints").join(world.checkpoint()).join("checkpoint.jsonl");
    assert_eq!(
        read(world.path("arguments")).replace('\n', "|"),
        format!(
            "--fork|{}|--session-id|implement-{}|--session-dir|{}/sessions|--name|implement-plan T01|\
             --provider|mock|--model|writer|--thinking|medium|--tools|read,bash,edit,write,grep,find,ls|\
             --no-mcp|--mode|json|--print|",
            history.display(),
            run.id(),
            dir.display()
        )
    );
    assert_eq!(
        read_json(dir.join("request.json"))["routing"],
        read_json(world.path("control/request.json"))["routing"]
    );
    let revision = world.git(["rev-parse", "HEAD"]);
    assert_eq!(
        run["checkout"],
        json!({"path": world.repo, "branch": "main", "revision": revision.trim(), "dirtyPaths": 1, "status": "?? dirty"})
    );
    assert_eq!(world.cwctl(["status", "../control/attempt/"]).json(), run);
    request(&world, json!({})).refused(2, "exists");
}

#[test]
fn the_prompt_is_framed_by_the_fixed_assignment() {
    let world = World::new();
    let (plan, todo) = (world.write("plan.md", "Plan."), world.write("todo.md", "- [ ] T01 Do it"));
    let pin =
        world.pin(&Session::planned(&world.repo), "plan").flag("--plan", plan).flag("--todo", todo);
    pin.flag("--dest", "../pinned").json();
    let run = world
        .start_from("../pinned", "finish")
        .args(["--task-id", "T01", "--role", "review", "--wait"])
        .json();
    assert_eq!((run.str("/mode"), &run["lease"]), ("read-only", &Value::Null));
    let prompt = read(run.path("/runDir").join("prompt.md"));
    insta::assert_snapshot!(prompt.replace(world.path("").to_str().unwrap(), "/"));
}

#[test]
fn a_bad_request_says_what_to_change_and_leaves_nothing() {
    let world = World::new();
    world.write("control/blank.md", "\u{feff} \n");
    world.write("control/twice.json", POOL.replace("anything", "writer-medium"));
    world.write("control/misspelt.json", POOL.replace("roles", "role"));
    let direct = |model: &str| json!({"pool": null, "candidate": null, "model": model});
    for (fields, kind, detail) in [
        (
            json!({"timeoutSecond": 1}),
            "invalid-input",
            "unknown field `timeoutSecond` at line 1 | Did you mean `timeoutSeconds`?",
        ),
        (
            json!({"timeoutSeconds": "60"}),
            "invalid-input",
            "field `timeoutSeconds`: invalid type: string \"60\", expected a number",
        ),
        (json!({"timeoutSeconds": 0}), "invalid-input", "`timeoutSeconds` is 0"),
        (json!({"timeoutSeconds": 1e30}), "limit", "`timeoutSeconds`"),
        (json!({"graceSeconds": -1}), "invalid-input", "`graceSeconds` is -1"),
        (json!({"mode": "readonly"}), "invalid-input", "`read-only`"),
        (
            json!({"role": "review"}),
            "role-not-allowed",
            "only [implementation] | Choose one of its roles, or a candidate with this one: anything.",
        ),
        (json!({"candidate": "writer-medum"}), "not-found", "Did you mean `writer-medium`?"),
        (json!({"candidate": null}), "invalid-input", "writer-medium, anything"),
        (json!({"candidate": "anything"}), "invalid-input", "the two must agree"),
        (json!({"routing": {"candidat": "x"}}), "invalid-input", "`routing.candidat`"),
        (json!({"routing": {"confidence": 84}}), "invalid-input", "from 0 to 1"),
        (json!({"thinking": "high"}), "invalid-input", "approved as a whole"),
        (json!({"pool": null}), "invalid-input", "without a `pool`"),
        (json!({"pool": "gone.json"}), "not-found", "control/gone.json"),
        (json!({"pool": "twice.json"}), "invalid-input", "two candidates have the id"),
        (
            json!({"pool": "misspelt.json"}),
            "invalid-input",
            "misspelt.json: unknown field `candidates[0].role` at line 2 | Did you mean `roles`?",
        ),
        (direct("writer"), "invalid-input", "has no provider"),
        (direct("mock/--approve"), "invalid-input", "`model`"),
        (direct("mock/"), "invalid-input", "`model` is empty"),
        (
            json!({"pool": null, "candidate": null, "model": "a/b", "thinking": "hard"}),
            "invalid-input",
            "not a thinking level",
        ),
        (
            json!({"pool": null, "candidate": null, "model": "a/b", "agent": "other"}),
            "invalid-input",
            "not supported",
        ),
        (json!({"promptFile": "blank.md"}), "invalid-input", "blank.md is empty"),
        (json!({"promptFile": "."}), "invalid-input", "not a regular file"),
        (json!({"promptFile": null}), "invalid-input", "no prompt"),
        (json!({"prompt": "x"}), "invalid-input", "two prompts"),
        (json!({"cwd": "nowhere"}), "not-found", "control/nowhere"),
        (json!({"cwd": "pool.json"}), "invalid-input", "not a folder"),
        (json!({"cwd": ""}), "invalid-input", "not an absolute path"),
        (json!({"taskId": "a\0b"}), "invalid-input", "`taskId`"),
        (json!({"taskId": "x".repeat(257)}), "limit", "`taskId`"),
        (json!({"checkpoint": "c-gone"}), "not-found", "no checkpoint"),
        (json!({"env": {"A": "b"}}), "invalid-input", "`env`"),
    ] {
        assert_has(request(&world, fields).refused(2, kind), detail);
        assert!(!world.path("control/attempt").exists());
    }
    world.start("finish").flag("--run-dir", "../control/pool.json/run").refused(2, "invalid-input");
    world.assert_nothing_started();
}

#[test]
fn the_worker_gets_the_submitters_environment_less_the_parents_identity() {
    let world = World::new();
    world.cwctl(["list"]).env("DAEMONS_TOKEN", "first-shell").text();
    let identity = "PI_SESSION_ID PI_SESSION_FILE PI_PROVIDER PI_MODEL PI_REASONING_LEVEL PI_CODING_AGENT AI_AGENT \
                    PI_INTERCOM_X PI_SUBAGENT_X SELESAI_SUBAGENT_X";
    let start = identity
        .split(' ')
        .fold(world.start("env > ../env; finish"), |start, name| start.env(name, "parent"));
    let start = start
        .env("API_KEY", "s3cret")
        .env("PI_CODING_AGENT_DIR", "/kept")
        .env("RAW", OsStr::from_bytes(b"\xff"));
    let run = start.args(["--wait"]).json();

    let env = fs::read(world.path("env")).unwrap();
    let lines: Vec<_> = env.split(|&byte| byte == b'\n').collect();
    for kept in [&b"API_KEY=s3cret"[..], b"PI_CODING_AGENT_DIR=/kept", b"RAW=\xff"] {
        assert!(lines.contains(&kept), "{}", kept.escape_ascii());
    }
    assert_lacks(read(world.path("env")), "=parent");
    assert_lacks(read(world.path("env")), "first-shell");
    assert_eq!(run["owner"], "parent");
    for file in tree(&world.root).iter().filter(|path| path.is_file()) {
        assert_lacks(read(file), "s3cret");
    }
}

#[test]
fn the_worker_gets_the_submitters_umask() {
    let world = World::new();
    let start = format!(
        "cwctl start --wait --checkpoint {} --model mock/writer --prompt 'umask > mask; finish'",
        world.checkpoint()
    );
    world.shell(&format!("umask 027; {start}")).text();
    assert_eq!(read(world.repo.join("mask")), "0027\n");
}

#[test]
fn the_cli_is_looked_for_in_order_on_the_clients_path() {
    let world = World::without_agent();
    assert_has(world.start("finish").refused(2, "agent-missing"), "installs nothing");
    let used = |start: Cmd| {
        let run = start.args(["--wait"]).json();
        (
            read_json(run.path("/runDir").join("launcher.json")).path("/command/0").to_owned(),
            run["requested"]["agent"].clone(),
        )
    };
    for (name, agent) in [("pi", "pi"), ("selesai", "sai"), ("sai", "sai")] {
        symlink(World::fake_pi(), world.path("bin").join(name)).unwrap();
        assert_eq!(used(world.start("finish")), (world.path("bin").join(name), agent.into()));
    }
    assert_eq!(used(world.start("finish").flag("--agent", "pi")).0, world.path("bin/pi"));
    assert_eq!(
        used(world.start("finish").env("SELESAI_CLI", World::fake_pi())).0,
        World::fake_pi()
    );
    for broken in ["sai", "/nowhere/sai"] {
        assert_has(
            world.start("finish").env("SELESAI_CLI", broken).refused(2, "agent-missing"),
            "SELESAI_CLI",
        );
    }
}

#[test]
fn a_cli_is_probed_once_for_each_build() {
    let world = World::without_agent();
    let install = |help_filter: &str| {
        let fake = World::fake_pi();
        let help =
            format!("echo >> ../probes; '{}' --help | sed '{help_filter}'; exit", fake.display());
        world.script(
            "bin/sai",
            &format!("if [[ $1 == --help ]]; then {help}; fi\nexec '{}' \"$@\"", fake.display()),
        );
    };
    install("s/--session-dir/--session-directory/");
    assert_has(world.start("finish").refused(2, "agent-missing"), "it lacks --session-dir");
    world.assert_nothing_started();

    install("s/--no-mcp//");
    for _ in 0..2 {
        assert_eq!(
            world.run("[[ ${arguments[*]} != *--no-mcp* ]] && finish").ending(),
            "finished-unreviewed"
        );
    }
    assert_eq!(read(world.path("probes")), "\n\n");
}

#[test]
fn a_repeated_start_returns_the_same_run() {
    let world = World::new();
    let keyed = |prompt: &str| world.start(prompt).args(["--idempotency-key", "T01/1"]);
    let racers: Vec<_> =
        (0..6).map(|_| keyed("echo >> ran; finish").args(["--json"]).spawn()).collect();
    let runs: Vec<_> = racers.into_iter().map(|racer| racer.finish().exits(0).json()).collect();
    let ended = world.ended(&runs[0]);
    assert!(runs.iter().all(|run| run.id() == ended.id()));

    world.kill_daemon();
    fs::remove_dir_all(world.root.join("checkpoints").join(world.checkpoint())).unwrap();
    assert_eq!(keyed("echo >> ran; finish").json(), ended);
    assert_has(keyed("something else").refused(2, "exists"), ended.id());
    assert_eq!(read(world.repo.join("ran")), "\n");
}

#[test]
fn a_worker_may_read_but_not_command_even_when_it_hides() {
    let world = World::new();
    let (checkpoint, gate) = (world.checkpoint(), world.gate());
    world.write("hidden.sh", format!(
        "cwctl --json start --checkpoint {checkpoint} --model mock/writer --mode read-only --prompt finish
         cwctl --json checkpoint --source ../session.jsonl --entry plan
         cwctl --json stop $1
         cwctl --json daemon stop
         cwctl --json status $1
         {gate}"
    ));
    let hide = "(setsid env -u CWCTL_RUN_ID -u CWCTL_RUN_ROOT bash ../hidden.sh $CWCTL_RUN_ID > ../replies &); hang";
    let run = world.start(hide).json();
    gate.open();
    let replies = pi::entries(world.path("replies"));
    assert_eq!(
        replies[..4].iter().map(|it| it.str("/error/kind")).collect::<Vec<_>>(),
        ["nested-launch"; 4]
    );
    assert_has(&replies[0], run.id());
    assert_eq!(replies[4].id(), run.id());
}

#[test]
fn a_shell_that_has_called_from_outside_any_run_hides_no_worker_later() {
    let world = World::new();
    let marked = r#"env CWCTL_RUN_ID=r999-abc CWCTL_RUN_ROOT="$CWCTL_ROOT""#;
    // The last command keeps each shell from becoming its caller.
    let call = "env -u CWCTL_RUN_ID cwctl exec --wait -- true >&2; echo $?";
    let script =
        format!("{call}; {marked} bash -c '{call}'; {call}; exec {marked} bash -c '{call}'");
    assert_eq!(world.shell(&script).text(), "0\n3\n0\n3\n");
}
