//! The real agents on another machine. `tests/machines` has the rest, on the fake worker.

use super::{
    questions::ask_before_touch,
    restrictions::{add_guard, trust_codexs_hooks},
};
use crate::support::{agents::*, cluster::Cluster, far::Far, *};
use std::{fs, path::PathBuf};

/// What Codex reads only from its own folder, the user has to put there.
fn give_codex_the_same(world: &AgentWorld, far: &Far, file: &str) {
    if world.agent == Agent::Codex {
        far.write(file, read(world.path("home").join(file)));
    }
}

fn a_worker_there_starts_from_the_plan_is_steered_and_answered(world: AgentWorld) {
    let checkpoint = world.planned();
    let (far, gate) = (Far::new(&world, ""), world.gate());
    ask_before_touch(&world);
    give_codex_the_same(&world, &far, ".codex/rules/mine.rules");
    let script = format!("@@ bash echo $MACHINE > where; {gate}\n@@ say Result: blocked");
    let run = world.fork(&checkpoint, "--on big", &script).json();
    let arrival = gate.arrival();
    assert_eq!(world.shown().last().unwrap().1, "The plan.");
    let text = "@@ bash touch steered\n@@ say Result: ready for review";
    world.on("send --timeout 0", &run).args([text]).json();
    world.await_matching(0, |event| {
        event["progress"]["tool"].as_str().is_some_and(|it| it.contains("gate-"))
    });
    world.on("logs -f --stream events", &run).spawn().await_line(world.agent.pick([
        "queue_update",
        "gate-",
        "gate-",
    ]));
    arrival.release();
    let asking = world.on("wait", &run).json_exiting(3);
    assert_has(&asking["attention"][0], "question");
    let run = world.on("answer --allow --wait", &run).json();
    assert_eq!((&*run.ending(), run.str("/claim")), ("finished-unreviewed", "ready"));
    assert_eq!(run["changes"].each("files", "path"), ["steered", "where"]);
    assert_eq!(read(run.path("/cwd").join("where")), "big\n");
    assert!(run["usage"]["totalTokens"].as_u64() > Some(0) && run.path("/sessionFile").is_file());
    assert_eq!(far.files_with("SECRET-KEY"), [] as [PathBuf; 0]);
    assert_has(world.on("logs", &run).text(), "touch steered");
}

fn the_users_guards_bind_a_worker_there_or_it_is_refused(world: AgentWorld) {
    let checkpoint = world.planned_here();
    let far = Far::new(&world, "");
    world.trust(&world.repo);
    add_guard(&world, "home", "by-user");
    add_guard(&world, "repo", "by-project");
    trust_codexs_hooks(&world);
    let script = "@@ bash touch by-user\n@@ bash touch by-project\n@@ bash touch allowed";
    let start = || world.fork(&checkpoint, "--wait --on big", script);
    if world.agent == Agent::Codex {
        let asked = world.model.requests().len();
        let refused = start().json_exiting(1);
        assert_eq!(
            (&*refused.ending(), world.model.requests().len()),
            ("failed setting-not-kept", asked)
        );
        assert_has(&refused["failure"]["message"], "hooks.json");
    }
    give_codex_the_same(&world, &far, ".codex/hooks.json");
    let mut changed = start().json()["changes"].each("files", "path");
    changed.retain(|path| !path.str("").starts_with('.'));
    assert_eq!(changed, ["allowed"]);
}

fn a_conversation_there_is_attached_and_handed_back(world: AgentWorld) {
    let checkpoint = world.planned();
    let far = Far::new(&world, "path = ['~/interface']");
    let run = world.fork(&checkpoint, "--on big --wait", "@@ bash echo first > file").json();
    // This stands in for the agent's own interface, and has the real agent take one turn.
    let (name, real) = (world.agent.name(), far.path("bin").join(world.agent.name()));
    let words = world.agent.pick(["\"$@\" --print", "\"$@\" --print", "exec \"${@:1:$#-1}\" -"]);
    let interface = format!(
        "test -t 0 || exec {0} \"$@\"\necho On $MACHINE; read -r said; echo $said > by-hand\nprintf 'USE-TABS\\n@@ say WILL-DO' | {0} {words}",
        real.display()
    );
    world.script(&format!("far-big/disk/interface/{name}"), &interface);
    let mut terminal = world.terminal(&format!("cwctl attach {}", run.id()));
    terminal.shows(&["On big"]);
    terminal.press(&["typed", "Enter"]);
    terminal.shows(&["[exit 0]"]);
    assert_eq!(read(run.path("/cwd").join("by-hand")), "typed\n");
    let retried = world.on("retry", &run).args(["--wait", "--prompt", "Again."]).json();
    assert_has(
        world.prompt_of(&retried),
        "> The user: USE-TABS\n> @@ say WILL-DO\n> The worker: WILL-DO\n",
    );
}

conformance!(
    a_worker_there_starts_from_the_plan_is_steered_and_answered,
    the_users_guards_bind_a_worker_there_or_it_is_refused,
    a_conversation_there_is_attached_and_handed_back,
);

#[test]
fn claudes_deny_rules_and_guard_scripts_travel_and_a_guard_that_cannot_run_refuses() {
    let world = AgentWorld::new(Agent::Claude);
    let checkpoint = world.planned();
    let _far = Far::new(&world, "");
    let guarded_by = |command: &str| {
        let guard = json!([{"hooks": [{"type": "command", "command": command}]}]);
        world.claude_settings(
            json!({"permissions": {"deny": ["Bash(mkdir:*)"]}, "hooks": {"PreToolUse": guard}}),
        );
        world.fork(
            &checkpoint,
            "--on big --wait",
            "@@ bash mkdir a; touch a/denied\n@@ bash touch hooked\n@@ bash touch allowed",
        )
    };
    world.script("home/.claude/hooks/guard.sh", "if grep -q hooked; then exit 2; fi");
    assert_eq!(
        guarded_by("~/.claude/hooks/guard.sh").json()["changes"].each("files", "path"),
        ["allowed"]
    );
    world.script("bin/only-here", "exit 2");
    let refused = guarded_by("only-here --strict").json_exiting(1);
    assert_eq!(refused.ending(), "failed setting-not-kept");
    assert_has(&refused["failure"]["message"], "only-here");
}

#[test]
fn a_worker_there_uses_that_machines_login_and_its_status_says_so() {
    let world = AgentWorld::new(Agent::Claude);
    let checkpoint = world.planned();
    let far = Far::new(&world, "");
    world.subscribe("max");
    let run = world.fork(&checkpoint, "--on big --wait", "Go.").json();
    assert_eq!(run["login"], "api-key");
    let shown = world.on("status", &run).text();
    assert!(shown.lines().any(|line| line.contains("login") && line.contains("big")), "{shown}");
    assert_eq!(far.files_with("SUBSCRIPTION"), [] as [PathBuf; 0]);
    fs::remove_file(far.in_home(".claude/settings.json")).unwrap();
    let refused = world.fork(&checkpoint, "--on big --wait", "Go.").json_exiting(1);
    assert_eq!(refused.ending(), "failed login-unavailable");
}

#[test]
fn a_live_worker_there_is_taken_over_and_goes_on() {
    let world = AgentWorld::new(Agent::Pi);
    let checkpoint = world.planned();
    let far = Far::new(&world, "path = ['~/interface']");
    ask_before_touch(&world);
    let real = far.path("bin/pi");
    world.script(
        "far-big/disk/interface/pi",
        &format!(
            "test -t 0 || exec {} \"$@\"\necho On $MACHINE; read -r said; echo $said > by-hand",
            real.display()
        ),
    );
    let run = world.fork(&checkpoint, "--on big --wait", "@@ bash touch made").json_exiting(3);
    let mut terminal = world.terminal(&format!("cwctl attach {}", run.id()));
    terminal.shows(&["On big"]);
    assert_eq!(world.status(&run)["pause"]["kind"], "attached");
    world.model.script("@@ say Result: ready for review");
    terminal.press(&["typed", "Enter"]);
    terminal.shows(&["[exit 0]"]);
    let run = world.ended(&run);
    assert_eq!(
        (&*run.ending(), run["changes"].each("files", "path")),
        ("finished-unreviewed", vec![json!("by-hand")])
    );
}

#[test]
fn pi_works_as_a_slurm_job_within_its_budget() {
    let world = AgentWorld::new(Agent::Pi);
    let checkpoint = world.planned();
    let far = Far::new(&world, "slurm = []\npassEnv = ['PI_OFFLINE']");
    let _cluster = Cluster::behind(&far);
    let run =
        world.fork(&checkpoint, "--on big --wait", "@@ bash echo $SLURMD_NODENAME > node").json();
    assert_eq!(read(run.path("/cwd").join("node")), "n1\n");
    let spendthrift = world.fork(
        &checkpoint,
        "--on big --wait --budget-tokens 1250",
        &"@@ bash true\n".repeat(20),
    );
    assert_eq!(spendthrift.json_exiting(1).ending(), "failed budget");
}

#[test]
fn a_detached_boards_question_is_answered_from_here_and_the_users_guard_holds() {
    let world = AgentWorld::new(Agent::Pi);
    world.begin("Plan it.\n@@ say See todo.md.");
    let _far = Far::new(&world, "");
    ask_before_touch(&world);
    world.write("repo/todo.md", "- [ ] One\n@@ bash touch one\n@@ say Result: ready for review\n");
    world.say("go todo.md --yes --on big --detach").json();
    world.say("wait T01").json_exiting(3);
    assert_has(world.say("plan status").text(), "Really?");
    world.say("answer T01 --allow --wait").json();
    world.say("accept T01").json();
    world.rested();
    world.say("plan finish").json();
    assert!(world.repo.join("one").exists());
}
