use crate::support::{
    pi::{PiWorld, entries, text_of},
    *,
};

/// The roles and texts of a request, less its system messages.
fn conversation(request: &Value) -> Vec<String> {
    let messages = request["messages"].as_array().unwrap().iter();
    let spoken = messages.filter(|it| it["role"] != "system" && it["role"] != "developer");
    spoken.map(|it| format!("{}: {}", it.str("/role"), text_of(it))).collect()
}

fn tools(request: &Value) -> Vec<&str> {
    let mut names: Vec<_> =
        request["tools"].as_array().unwrap().iter().map(|it| it.str("/function/name")).collect();
    names.sort_unstable();
    names
}

#[test]
fn the_model_gets_the_ancestry_and_the_prompt_and_nothing_else() {
    let world = PiWorld::new();
    world.parent("Look.\n@@ bash echo seen\n@@ say I looked.").text();
    let source = world.cwctl(["inspect"]).json().path("/session").to_owned();
    let fork_point = entries(&source).last().unwrap().id().to_owned();
    world.parent("SIBLING question\n@@ say SIBLING answer").args(["--continue"]).text();
    world.sdk(
        "const session = pi.SessionManager.open(input.source);
         session.branch(input.forkPoint);
         session.appendLabelChange(input.forkPoint, 'went back');
         console.log(null);",
        &json!({"source": source, "forkPoint": fork_point}),
    );
    world.parent("Plan.\n@@ say The plan.").args(["--continue"]).text();
    world.parent("LATER question\n@@ say LATER answer").args(["--continue"]).text();
    let before = sha256(&source);

    let turns = world.cwctl(["inspect", "--grep", "the PLAN"]).json();
    let checkpoint = world.cwctl(["checkpoint", "--entry", turns.str("/turns/0/id")]).json();
    let prompt = "/quit @plan.md $(touch injected) `id` é\u{2028}\"";
    let run = world.start_from(checkpoint.id(), prompt).args(["--wait"]).json();

    assert_eq!(run.ending(), "finished-unreviewed");
    let request = world.model.requests().pop().unwrap();
    let framed = read(run.path("/runDir").join("prompt.md"));
    assert_eq!(
        conversation(&request),
        [
            "user: Look.\n@@ bash echo seen\n@@ say I looked.",
            "assistant: ",
            "tool: seen\n",
            "assistant: I looked.",
            "user: Plan.\n@@ say The plan.",
            "assistant: The plan.",
            &format!("user: {framed}"),
        ]
    );
    assert_has(framed, &format!("\n<assignment>\n{prompt}\n</assignment>\n"));
    assert_lacks(&request, "SIBLING");
    assert_lacks(&request, "LATER");
    assert_eq!((sha256(&source), checkpoint.str("/sourceSha256")), (before.clone(), &*before));
    assert!(!world.repo.join("injected").exists());
}

#[test]
fn a_compaction_and_an_edit_on_the_ancestry_hold_and_later_ones_do_not() {
    let world = PiWorld::new();
    let compaction = |summary: &str, kept: &str| json!({"type": "compaction", "summary": summary, "firstKeptEntryId": kept, "tokensBefore": 9});
    let edit = |target: &str, text: &str| json!({"type": "context_edit", "targetId": target, "replacement": {"content": text}});
    let session = Session::new(&world.repo)
        .user("u1", "SUMMARISED question")
        .answer("a1", "SUMMARISED answer")
        .entry("label", json!({"type": "label", "targetId": "u1", "label": "start"}))
        .user("u2", "UNEDITED question")
        .entry("c1", compaction("The early summary.", "label"))
        .entry("e1", edit("u2", "The edited question."))
        .answer("plan", "The plan.")
        .entry("e2", edit("plan", "LATER edit"))
        .entry("c2", compaction("LATER summary", "c2"));
    let checkpoint = world.pin(&session, "plan").json();
    world.start_from(checkpoint.id(), "Go.").args(["--wait"]).text();

    let seen = conversation(&world.model.requests()[0]);
    assert_has(&seen[0], "The early summary.");
    assert_eq!(seen[1..3], ["user: The edited question.", "assistant: The plan."]);
    assert_eq!(seen.len(), 4);
}

#[test]
fn a_worker_does_its_task_and_leaves_every_artifact() {
    let world = PiWorld::new();
    let checkpoint = world.plan();
    let prompt =
        "@@ bash echo made > made.txt; echo wrote it\n@@ say Task: T01\\nResult: ready for review";
    let run = world
        .start_from(&checkpoint, prompt)
        .args(["--task-id", "T01", "--thinking", "low", "--wait"])
        .json();

    assert_eq!((&*run.ending(), run.str("/claim")), ("finished-unreviewed", "ready"));
    assert_eq!(read(world.repo.join("made.txt")), "made\n");
    let wanted = json!({"agent": "pi", "provider": "mock", "model": "writer", "thinking": "low"});
    assert_eq!(
        (&run["requested"], &run["resolved"], &run["warnings"]),
        (&wanted, &wanted, &json!([]))
    );
    // Two replies of 200 and 50 tokens each, and nothing of the parent's.
    let usage = &run["usage"];
    assert_eq!([&usage["turns"], &usage["inputTokens"], &usage["outputTokens"]], [2, 400, 100]);
    assert!((usage["costUsd"].as_f64().unwrap() - 0.008).abs() < 1e-9, "{usage}");

    let dir = run.path("/runDir");
    assert_eq!(read_json(dir.join("status.json")), run);
    assert_eq!(read_json(dir.join("request.json"))["prompt"], prompt);
    assert_eq!(read_json(dir.join("launcher.json"))["pid"], run["keeper"]["pid"]);
    assert_eq!(read(dir.join("report.md")), "Task: T01\nResult: ready for review\n");
    assert_eq!(read(dir.join("stderr.log")), "");
    assert_has(read(dir.join("supervisor.log")), "the worker has ended with exit status 0");
    let kinds: Vec<_> =
        entries(dir.join("events.jsonl")).iter().map(|it| it["type"].clone()).collect();
    assert_eq!(kinds.last().unwrap(), "agent_settled");
    assert!(!kinds.contains(&"message_update".into()));
    assert!(run.path("/sessionFile").starts_with(dir.join("sessions")));
    assert_eq!(entries(run.path("/sessionFile"))[0]["id"], format!("implement-{}", run.id()));
    assert_has(
        world.cwctl(["logs", run.id()]).text(),
        "[bash] echo made > made.txt; echo wrote it\n  | wrote it\n\
         [assistant]\n  Task: T01\n  Result: ready for review\n[finished-unreviewed]\n",
    );
}

#[test]
fn a_reader_gets_no_tool_that_writes() {
    let world = PiWorld::new();
    for mode in ["write", "read-only"] {
        world.start("Go.").args(["--mode", mode, "--wait"]).text();
    }
    let requests = world.model.requests();
    assert_eq!(tools(&requests[0]), ["bash", "edit", "find", "grep", "ls", "read", "write"]);
    assert_eq!(tools(&requests[1]), ["bash", "find", "grep", "ls", "read"]);
}

#[test]
fn a_worker_cannot_start_another() {
    let world = PiWorld::new();
    let nested = format!(
        "cwctl start --json --checkpoint {} --model mock/writer --mode read-only --prompt x",
        world.checkpoint()
    );
    let run = world.run(&format!("@@ bash {nested} > nested.json"));
    assert_eq!(read_json(world.repo.join("nested.json"))["error"]["kind"], "nested-launch");
    assert_eq!(world.cwctl(["list"]).json().each("runs", "id"), [run.id()]);
}
