use crate::support::{
    pi::{PiWorld, text_of},
    *,
};

const PLANNING: &str = r##"Plan it, CONVERSATION-ONLY.
@@ call write {"path": "plan.md", "content": "# PLAN-TEXT\r\n"}
@@ call edit {"path": "notes.txt", "edits": [{"oldText": "old", "newText": "planned"}]}
@@ say See plan.md.
@@summary say SUMMARY-TEXT"##;
const WORK: &str = r"@@ bash cat notes.txt >> made
@@ say Result: ready for review
@@verifier bash test -f made
@@verifier say Result: ready for review";

/// A conversation that wrote the plan and edited a file, in a checkout with other uncommitted work.
fn planned() -> (PiWorld, Value) {
    let world = PiWorld::new();
    world.commit(&[("notes.txt", "old\n")]);
    world.parent(PLANNING).text();
    world.write("repo/unrelated.txt", "mine");
    let turns = world.say("inspect").json().each("turns", "id");
    let entry = turns.last().unwrap().as_str().unwrap();
    let checkpoint = world.say(&format!("checkpoint --entry {entry} --plan plan.md")).json();
    (world, checkpoint)
}

fn said(request: &Value) -> String {
    request["messages"].as_array().unwrap().iter().map(text_of).collect()
}

/// The six combinations of a location.
fn every_context_and_execution(location: &str) {
    let (world, checkpoint) = planned();
    let parents =
        || [checkpoint.path("/source"), &world.path("home/.pi/agent/settings.json")].map(sha256);
    let before = parents();
    for context in ["current", "fresh", "summary"] {
        for execution in ["direct", "goal"] {
            let (seen, flags) = (
                world.model.requests().len(),
                format!("--location {location} --context {context} --execution {execution}"),
            );
            let handoff = world
                .say(&format!(
                    "implement {} {flags} --model mock/writer --thinking low --wait",
                    checkpoint.id()
                ))
                .flag("--prompt", WORK)
                .json();
            let run = &handoff["status"];
            assert_eq!(
                (&*run.ending(), &run["warnings"], &handoff["turns"]),
                ("finished-unreviewed", &json!([]), &json!(1)),
                "{flags}"
            );
            assert_eq!(
                [run.str("/resolved/model"), run.str("/resolved/thinking")],
                ["writer", "low"]
            );
            assert_eq!(sha256(handoff.path("/plan")), sha256(world.path("repo/plan.md")));
            assert_eq!(run["changes"].each("files", "path"), ["made"], "{flags}");
            assert_eq!(read(run.path("/cwd").join("made")), "planned\n");
            assert_eq!(run.path("/cwd").join("unrelated.txt").exists(), location == "here");
            assert_eq!(handoff["verifierRun"].is_string(), execution == "goal");

            let requests = world.model.requests();
            let first = said(requests[seen..].iter().find(|it| it["model"] == "writer").unwrap());
            let knows = ["CONVERSATION-ONLY", "> SUMMARY-TEXT", "> # PLAN-TEXT"]
                .map(|it| first.contains(it));
            assert_eq!(
                knows,
                [context == "current", context == "summary", context != "current"],
                "{flags}"
            );
            assert_eq!(
                said(requests.last().unwrap()).contains("CONVERSATION-ONLY"),
                (context, execution) == ("current", "direct")
            );
            std::fs::remove_file(run.path("/cwd").join("made")).unwrap();
        }
    }
    let summaries: Vec<_> = world
        .model
        .requests()
        .into_iter()
        .filter(|it| said(it).contains("Role: summary"))
        .collect();
    assert_eq!(summaries.iter().map(|it| it.str("/model")).collect::<Vec<_>>(), ["planner"]);
    assert_eq!(parents(), before);
}

#[test]
fn every_context_and_execution_works_here() {
    every_context_and_execution("here");
}

#[test]
fn every_context_and_execution_works_in_a_worktree() {
    every_context_and_execution("worktree");
}

#[test]
fn an_agent_hands_off_its_own_turn_and_a_person_goes_on_with_the_fork() {
    let world = PiWorld::new();
    world.write(
        "work.md",
        "@@ bash printf x >> made\n@@ say Result: ready for review\\nTURN-REPORT",
    );
    let implement = "cwctl checkpoint --entry this-turn --dest ../pinned && cwctl implement ../pinned --location worktree --branch feature/x --execution goal --check 'grep -q xx made' --prompt-file ../work.md";
    world.parent(&format!("@@ bash {implement}\n@@ say The plan, in full.")).text();
    let done = world.say("goal wait").json();
    assert_eq!(
        (done.str("/branch"), &done["turns"], &*read(done.path("/plan"))),
        ("feature/x", &json!(2), "The plan, in full.")
    );
    assert_eq!(
        [done.str("/status/resolved/model"), done.str("/status/resolved/thinking")],
        ["planner", "high"]
    );
    assert_eq!([&done["usage"]["turns"], &done["status"]["usage"]["turns"]], [4, 2]);

    let (run, settings) = (&done["status"], sha256(world.path("home/.pi/agent/settings.json")));
    assert_has(
        world.on("attach", run).stdin("@@ bash touch discussed\n@@ say Anything else?").text(),
        "Anything else?",
    );
    let heard = said(&world.model.requests().pop().unwrap());
    assert_eq!(
        (heard.contains("The plan, in full."), heard.matches("review\nTURN-REPORT").count()),
        (true, 2)
    );
    assert_has(read(run.path("/sessionFile")), "Anything else?");
    assert_eq!(world.on("diff", run).json().each("files", "path"), ["discussed", "made"]);
    assert_eq!(sha256(world.path("home/.pi/agent/settings.json")), settings);
}

#[cfg(debug_assertions)]
#[test]
fn a_crash_after_each_step_gives_one_fork_and_one_worktree() {
    for step in sample(2, ["started", "reserved", "fork-saved", "plan-installed", "active"]) {
        let (world, checkpoint) = planned();
        world.say("daemon stop").text();
        let mut daemon =
            world.cwctld().env("CWCTL_TEST_CRASH_AFTER", format!("handoff.{step}")).spawn();
        daemon.await_note("listening");
        let (base, mut socket) = (world.revision("HEAD"), world.socket());
        let env = json!({"PATH": world.path("bin"), "HOME": world.path("home"), "PI_OFFLINE": "1"});
        socket.request(1, "handoff.start", json!({"checkpoint": checkpoint.id(), "location": "worktree", "branch": "work", "prompt": WORK, "env": env}));
        assert_eq!((socket.line(), daemon.finish().code), (String::new(), None), "{step}");
        world.git(["commit", "--allow-empty", "-m", "Moved"]);

        let handoff = world
            .say(&format!("implement {} --location worktree --branch work --wait", checkpoint.id()))
            .flag("--prompt", WORK)
            .json();
        assert_eq!((&*world.started_tasks(), world.revision("work")), ("plan", base), "{step}");
        assert_eq!(world.git(["worktree", "list"]).lines().count(), 2);
        assert_eq!(
            (&*read(handoff.path("/path").join("made")), world.model.requests().len()),
            ("planned\n", 3 + 2)
        );
    }
}
