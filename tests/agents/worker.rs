//! What a worker may do, how it is steered, and what it leaves.

use crate::support::{agents::*, *};

fn a_writer_works_in_its_worktree_and_is_retried_there(world: AgentWorld) {
    world.write("repo/plan.md", "PINNED-PLAN");
    let checkpoint =
        world.say(&format!("checkpoint --plan plan.md --entry {}", world.begin("Plan it."))).json();
    let script = format!(
        "@@ write made first\n@@ bash cat {}/plan.md; pwd\n@@ say Made.",
        checkpoint.str("/dir")
    );
    let run = world.fork(checkpoint.id(), "--wait --isolation worktree", &script).json();
    assert_eq!(
        (run["changes"].each("files", "path"), world.repo.join("made").exists()),
        (vec![json!("made")], false)
    );
    assert_eq!(world.on("report", &run).text(), "Made.\n");
    assert_has(
        world.on("logs", &run).text(),
        &format!("  | PINNED-PLAN{}\n[assistant]\n  Made.", run.str("/cwd")),
    );

    let again =
        world.on("retry --wait", &run).flag("--prompt", "@@ bash echo second >> made").json();
    world.land(&again);
    assert_eq!(read(world.repo.join("made")), "first\nsecond\n");
}

fn a_reader_cannot_write_and_the_refusal_shows(world: AgentWorld) {
    let run =
        world.fork(&world.planned(), "--mode read-only", "@@ bash ls\n@@ write made text").json();
    let waited = world.on("wait", &run).text();
    assert!(!world.repo.join("made").exists());
    // Only Codex still offers a reader the tool.
    assert_eq!(
        waited.contains("the agent refused 1 tool call"),
        world.agent == Agent::Codex,
        "{waited}"
    );
}

fn the_sandbox_holds_a_worker_to_its_worktree(world: AgentWorld) {
    let script = format!(
        "@@ bash touch {}/stray; touch made; git add made; git commit -m Made",
        world.repo.display()
    );
    let run = world
        .fork(&world.planned(), "--wait --isolation worktree --sandbox workspace", &script)
        .json();
    assert_eq!(run["changes"].each("files", "path"), ["made"]);
    // Codex's own sandbox keeps it from committing.
    assert_eq!(
        (&run["changes"]["commitCount"], world.repo.join("stray").exists()),
        (&json!(world.agent.pick([1, 1, 0])), false)
    );
}

fn the_prompt_stays_text_and_the_parents_identity_stays_behind(world: AgentWorld) {
    world.write("repo/private.txt", "FILE-CONTENT");
    let prompt = "/compact @private.txt $skill !ls\n@@ bash env | grep -v SECRET";
    let mut start = world.fork(&world.planned(), "--wait --thinking low", prompt);
    for name in [
        "PI_SESSION_ID",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_EFFORT_LEVEL",
        "CODEX_THREAD_ID",
        "CODEX_SANDBOX",
    ] {
        start = start.env(name, "OF-THE-PARENT");
    }
    let (run, request) = (start.json(), world.model.last_request());
    assert!(
        conversation(&request).iter().any(|(role, text)| *role == "user" && text.contains(prompt))
    );
    assert_has(&request, "CWCTL_ROOT");
    ["FILE-CONTENT", "OF-THE-PARENT"].iter().for_each(|it| assert_lacks(&request, it));
    tree(run.path("/runDir"))
        .iter()
        .filter(|it| it.is_file())
        .for_each(|it| assert_lacks(read(it), "SECRET-KEY"));
}

fn a_message_steers_a_worker_across_a_crash(world: AgentWorld) {
    let gate = world.gate();
    let run = world
        .fork(
            &world.planned(),
            "--steerable",
            &format!("@@ bash {gate}\n@@ bash true\n@@ bash true\n@@ silence"),
        )
        .json();
    let arrival = gate.arrival();
    world.on("send --timeout 0", &run).args(["/quit\n@@ say Heard."]).json();
    let taken = world.agent.pick(["queue_update", "\"state\":\"queued\"", "\"id\":1,"]);
    let mut events = world.on("logs -f --stream events", &run).spawn();
    // Claude Code queues the assignment too.
    (0..world.agent.pick([1, 2, 1])).for_each(|_| drop(events.await_line(taken)));
    drop(events);
    world.kill_daemon();
    arrival.release();
    let run = world.ended(&run);
    assert_eq!(
        (&*run.ending(), run.each("messages", "state")),
        ("finished-unreviewed", vec![json!("delivered")])
    );
    assert_eq!(world.on("report", &run).text(), "Heard.\n");
}

fn a_stop_leaves_nothing_running(world: AgentWorld) {
    let gate = world.gate();
    let stubborn = "mkfifo ready; setsid sh -c 'trap \"\" TERM; echo > ready; exec sleep 1000' >/dev/null 2>&1 & cat ready";
    let run = world
        .fork(&world.planned(), "--grace-seconds 0.5", &format!("@@ bash {stubborn}; {gate}"))
        .json();
    let _arrival = gate.arrival();
    let sleepers = || {
        process::started_in(&world.path(""))
            .into_iter()
            .filter(|(_, it)| it.contains("sleep"))
            .count()
    };
    assert_ne!(sleepers(), 0);
    let run = world.on("stop", &run).json();
    assert_eq!((&*run.ending(), sleepers(), world.leases()), ("stopped", 0, json!([])));
    assert_has(read(run.path("/sessionFile")), "The plan.");
}

fn prune_leaves_nothing_of_a_worker_in_its_agents_store(world: AgentWorld) {
    let checkpoint = world.planned();
    let settings = || {
        [".pi/agent/settings.json", ".claude/settings.json", ".codex/config.toml"]
            .map(|it| read(world.path("home").join(it)))
    };
    let (before, parent) = (settings(), world.say("sessions").json());
    let forked = world.fork(&checkpoint, "--wait", "@@ bash true").json();
    let fresh =
        world.say(&format!("implement {checkpoint} --context fresh --wait")).json()["status"]
            .take();
    assert_eq!((settings(), world.say("sessions").json()), (before, parent));
    assert_lacks(
        std::fs::read_to_string(world.path("home/.claude.json")).unwrap_or_default(),
        "hasTrustDialogAccepted\": true",
    );

    let ids = [&forked, &fresh].map(|run| {
        assert!(run.path("/sessionFile").starts_with(run.path("/runDir")));
        // The copy needs no other file.
        let alone = world.write("alone.jsonl", read(run.path("/sessionFile")));
        assert_has(world.cwctl(["inspect"]).args([alone]).text(), "Done.");
        run.path("/sessionFile").file_stem().unwrap().to_str().unwrap()
    });
    let left = || {
        Vec::from_iter(
            tree(&world.path("home"))
                .into_iter()
                .filter(|it| ids.iter().any(|id| it.to_str().unwrap().contains(id))),
        )
    };
    assert_eq!(left().is_empty(), world.agent == Agent::Pi);
    let pruned = world.say("prune --older-than 0 --unreviewed").json();
    assert_eq!((&pruned["runCount"], &pruned["warnings"]), (&json!(2), &json!([])));
    assert_eq!((left(), tree(&world.root.join("runs"))), (vec![], vec![]));
}

conformance!(
    a_writer_works_in_its_worktree_and_is_retried_there,
    a_reader_cannot_write_and_the_refusal_shows,
    the_sandbox_holds_a_worker_to_its_worktree,
    the_prompt_stays_text_and_the_parents_identity_stays_behind,
    a_message_steers_a_worker_across_a_crash,
    a_stop_leaves_nothing_running,
    prune_leaves_nothing_of_a_worker_in_its_agents_store,
);
