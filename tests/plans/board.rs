//! A board under the parent's review.

use crate::support::{session::text_block, *};

const CHAIN: &str = "\
- [x] T00 Already done
- [ ] T01 First
  echo one > one.txt; finish 'Result: ready for review\\nREPORT-OF-FIRST'
- [ ] T02 Second
  - after: T00, T01
  cat one.txt > two.txt; finish
";

#[test]
fn a_dry_run_shows_how_the_todo_is_read_and_needs_no_model() {
    let world = World::new();
    let todo = "# Plan\n\n- [x] Set up\n- [ ] A1: Parse\n  - files: src/parse.rs\n  - check: `cargo test parse`\n- [ ] A2: Print\n- [ ] A3: Review both (after: A1, A2)\n  - role: review\n";
    let dry = world.say(&format!("plan start {} --dry-run", world.pin_todo(todo)));
    insta::assert_snapshot!(dry.text());
    world.assert_nothing_started();
    world.assert_no_worktree();
    assert_eq!(world.say("plan list").json()["plans"], json!([]));
}

#[test]
fn what_cannot_be_run_is_refused_with_its_line_and_leaves_nothing() {
    let world = World::new();
    let pool = world.write(
        "pool.json",
        r#"{"candidates": [{"id": "cheap", "model": "mock/writer", "roles": ["implementation"]}]}"#,
    );
    for (todo, flags, kind, said) in [
        (
            "- [ ] A1 a\n  - after: A2\n- [ ] A2 b\n  - after: A1\n",
            "",
            "invalid-input",
            "todo.md: line 1",
        ),
        ("- [ ] A1 a\n- [ ] A1 b\n", "", "invalid-input", "todo.md: line 2: the id `A1`"),
        ("- [ ] A1 a\n  - after: A9\n", "", "invalid-input", "todo.md: line 2"),
        ("- [ ] A1 a\n- [ ] A2 b\n  - files: ../../x\n", "", "invalid-input", "todo.md: line 2"),
        (
            "- [ ] A1 a\n- [ ] A2 b\n  - role: review\n",
            "POOL",
            "role-not-allowed",
            "todo.md: line 2",
        ),
        ("- [ ] A1 a\n  - candidate: chaep\n", "POOL", "not-found", "Did you mean `cheap`?"),
        (" \n", "", "invalid-input", "it has no task"),
        ("- [x] A1 a\n", "", "invalid-input", "ticked already"),
        ("- [ ] A1 a\n", "--branch main", "exists", "`main` exists"),
        ("- [ ] A1 a\n", "--branch main/x", "exists", "in the way"),
        ("- [ ] A1 a\n", "--branch=-x", "invalid-input", "cannot be a branch"),
        ("- [ ] A1 a\n", "--retries 1", "invalid-input", "--accept-on-check"),
        ("- [ ] A1 a\n", "--accept-on-check", "invalid-input", "none for A1"),
        ("- [ ] A1 a\n", "--parallel 0", "invalid-input", "`parallel` is 0"),
        ("- [ ] A1 a\n", "--writable /usr", "invalid-input", "--sandbox workspace"),
    ] {
        let start = match flags {
            "POOL" => {
                world.say(&format!("plan start {}", world.pin_todo(todo))).flag("--pool", &pool)
            }
            _ => world.board(todo, flags),
        };
        assert_has(start.refused(2, kind), said);
    }
    assert_has(
        world
            .say(&format!("plan start {} --model a/b", world.checkpoint()))
            .refused(2, "invalid-input"),
        "--todo",
    );
    assert_has(world.say("plan status").refused(2, "not-found"), "no board for");
    world.say("plan status p-../x").refused(2, "not-found");
    world.assert_nothing_started();
    world.assert_no_worktree();
}

#[test]
fn a_task_starts_from_its_prerequisites_accepted_work_and_is_told_their_reports() {
    let world = World::new();
    let plan = world.board(CHAIN, "--wait").json_exiting(3);
    let before =
        world.within(&world.repo, "git rev-parse main; git status --porcelain; cat todo.md");
    assert_eq!(world.task_states(&plan), "T00:done T01:review T02:waiting");
    assert_eq!([plan.str("/attention/0/kind"), plan.str("/attention/0/task")], ["review", "T01"]);
    let first = world.task("T01");
    assert_eq!([first.str("/partOf"), first.str("/group")], [plan.id(); 2]);

    let accepted = world.on("accept", &first).args(["--note", "NOTE-ON-FIRST"]).json();
    assert_eq!(accepted["integration"]["branch"], plan["branch"]);
    assert_has(
        world.on("integrate", &first).args(["--into", "main"]).refused(3, "wrong-state"),
        "plan finish",
    );
    assert_eq!(world.task_states(&world.rested()), "T00:done T01:integrated T02:review");
    let second = world.task("T02");
    assert_eq!(second["worktree"]["baseRevision"], accepted["integration"]["commit"]);
    assert_eq!(second["checkpoint"], first["checkpoint"]);
    assert_has(
        world.prompt_of(&second),
        "> REPORT-OF-FIRST\nIts reviewer's note:\n> NOTE-ON-FIRST",
    );

    world.on("accept", &second).json();
    let plan = world.say("plan wait").json();
    assert_eq!((plan.str("/state"), &plan["usage"]["costUsd"]), ("ready", &json!(0.5)));
    assert_has(&plan["nextAction"], "--into main");
    assert_eq!(world.git(["show", &format!("{}:two.txt", plan.str("/branch"))]), "one\n");
    assert_eq!(
        world.within(&world.repo, "git rev-parse main; git status --porcelain; cat todo.md"),
        before
    );
    assert_eq!(
        world.event_types("plan."),
        ["plan.started", "plan.changed", "plan.changed", "plan.ready"]
    );
}

#[test]
fn a_waiter_wakes_for_each_need_and_a_cursor_passes_over_the_old_ones() {
    let (world, todo) = (
        World::new(),
        "- [ ] A1 Quick\n  finish 'Result: blocked'\n- [ ] A2 Slow\n  GATE; exit 1\n",
    );
    let gate = world.gate();
    world.board(&todo.replace("GATE", &gate.to_string()), "--side-by-side").json();
    let (slow, plan) = (gate.arrival(), world.say("plan wait").json_exiting(3));
    assert_eq!(plan.each("attention", "kind"), ["blocked"]);
    let after = format!("--after {}", plan["cursor"]);
    world.say(&format!("plan wait 0 {after}")).json_exiting(124);
    let waiter = world.say(&format!("plan wait {} {after} --json", plan.id())).spawn();
    slow.release();
    assert_eq!(waiter.finish().exits(3).json().each("attention", "kind"), ["blocked", "failed"]);
    // With nothing going, no wait is left to hang.
    world.say(&format!("plan wait --after {}", world.seq())).json_exiting(3);
}

#[test]
fn a_conflict_is_the_parents_to_have_resolved_and_holds_up_no_other_task() {
    let world = World::new();
    let todo = "- [ ] A1 One\n  echo one > same.txt; finish\n- [ ] A2 Two\n  echo two > same.txt; git add -A; finish\n- [ ] A3 Three\n  - after: A1\n  - role: review\n  finish\n";
    let branch = world.board(todo, "").json().str("/branch").to_owned();
    world.rested();
    world.on("accept", &world.task("A1")).json();
    let refusal = world.on("accept", &world.task("A2")).refused(3, "conflict");
    assert_has(&refusal, "is accepted, but not integrated");
    assert_has(&refusal, &format!("--onto {branch}"));
    assert_eq!(world.task_states(&world.rested()), "A1:integrated A2:conflict A3:review");
    world.on("retry", &world.task("A2")).args(["--onto", &branch, "--wait"]).json();
    for task in ["A2", "A3"] {
        world.on("accept", &world.task(task)).json();
    }
    assert_eq!(world.say("plan wait").json().each("tasks", "attempts"), [1, 2, 1]);
}

#[test]
fn pause_holds_back_new_tasks_and_resume_retries_what_stop_cut_off() {
    let world = World::new();
    let gate = world.gate();
    let todo =
        format!("- [ ] A1 One\n  echo x >> one.txt; {gate}; finish\n- [ ] A2 Two\n  finish\n");
    let id = world.board(&todo, "--parallel 1").json().id().to_owned();
    let working = gate.arrival();
    assert_eq!(world.task_states(&world.say("plan stop").json()), "A1:stopped A2:waiting");
    drop(working);
    world.say("plan wait").json_exiting(1);
    world.await_event("plan.closed", &id);
    world.fill_journal();

    assert_eq!(world.say("plan resume").json().each("tasks", "attempts"), [2, 0]);
    let working = gate.arrival();
    assert_eq!(world.say("plan pause").json()["state"], "paused");
    working.release();
    world.rested();
    world.on("accept", &world.task("A1")).json();
    assert_eq!(
        world.task_states(&world.say("plan wait").json_exiting(3)),
        "A1:integrated A2:waiting"
    );
    assert_eq!(world.git(["show", &format!("cwctl/{id}:one.txt")]), "x\nx\n");
    world.say("plan resume").json();
    assert_eq!(world.task_states(&world.rested()), "A1:integrated A2:review");
}

#[test]
fn a_checkpoint_has_one_open_board_and_a_key_returns_it() {
    let world = World::new();
    let start = format!("plan start {} --model mock/writer", world.pin_todo(CHAIN));
    let plan = world.say(&start).args(["--idempotency-key", "k"]).json();
    assert_eq!(world.say(&start).args(["--idempotency-key", "k"]).json().id(), plan.id());
    assert_has(world.say(&start).refused(2, "exists"), plan.id());
    let other = world.board(CHAIN, "").json();
    assert_has(world.say("plan status").refused(2, "invalid-input"), other.id());
    for name in [plan.str("/checkpoint"), plan.str("/tasks/1/run")] {
        assert_eq!(world.cwctl(["plan", "status", name]).json().id(), plan.id());
    }
    assert_has(world.cwctl(["goal", "status", plan.id()]).refused(2, "not-found"), "plan status");
}

#[test]
fn tasks_take_their_candidates_from_the_pool_by_name_or_by_role() {
    let world = World::new();
    let pool = json!({"candidates": [
        {"id": "coder", "model": "mock/writer", "roles": ["implementation"]},
        {"id": "critic", "model": "mock/reader", "roles": ["review"]},
        {"id": "strong", "model": "mock/big"},
    ]});
    let todo = "- [ ] a\n  finish\n- [ ] b\n  - role: review\n  finish\n- [ ] c\n  - candidate: strong\n  finish\n";
    world
        .say(&format!("plan start {} --side-by-side", world.pin_todo(todo)))
        .flag("--pool", world.write("pool.json", pool.to_string()))
        .json();
    assert_eq!(world.rested().each("tasks", "candidate"), ["coder", "critic", "strong"]);
    let runs = ["T01", "T02", "T03"]
        .map(|it| world.task(it))
        .map(|it| format!("{} {}", it.str("/resolved/model"), it.str("/mode")));
    assert_eq!(runs, ["writer write", "reader read-only", "big write"]);
}

#[test]
fn a_board_never_goes_on_with_another_environment_unasked() {
    let world = World::new();
    let todo =
        "- [ ] A1 One\n  finish\n- [ ] A2 Two\n  - after: A1\n  echo $WHOSE > whose; finish\n";
    world.board(todo, "--wait").env("WHOSE", "first").json_exiting(3);
    world.lose_environments();
    assert_has(world.say("doctor").run().stdout, "has lost its environment");
    world.on("accept", &world.task("A1")).env("WHOSE", "second").json();
    let plan = world.say("plan wait").json_exiting(3);
    assert_eq!(
        (&*world.task_states(&plan), plan.str("/attention/0/kind")),
        ("A1:integrated A2:waiting", "environment-lost")
    );
    assert_eq!(world.say("resume --all").env("WHOSE", "third").json()["plans"], 1);
    world.rested();
    assert_eq!(read(world.task("A2").path("/cwd").join("whose")), "third\n");
}

#[test]
fn an_agent_starts_a_board_from_the_turn_that_it_is_in() {
    let world = World::new();
    world.write("repo/todo.md", "To be written.");
    let session = Session::planned(&world.repo).user("again", "Go.").call("call");
    let pending = world.pin(&session, "this-turn").args(["--todo", "todo.md"]).json();
    let start = format!("plan start {} --model mock/writer", pending.id());
    world.say(&start).args(["--dry-run"]).refused(2, "not-a-completed-turn");
    assert_eq!(world.say(&start).json()["state"], "pending");
    world.say("plan wait 0").json_exiting(124);
    world.write("repo/todo.md", CHAIN);
    world.go_on(&session.result("result", "call", "").reply("end", "stop", text_block("Started.")));
    assert_eq!(world.task_states(&world.rested()), "T00:done T01:review T02:waiting");
}

#[test]
fn prune_spares_an_open_board_and_takes_a_finished_one_whole() {
    let world = World::new();
    world.board("- [ ] A1 One\n  finish\n", "--wait").json_exiting(3);
    let prune = || world.say("prune --older-than 0s --unreviewed --checkpoints").json();
    assert_eq!([&prune()["runCount"], &prune()["checkpointCount"]], [0, 0]);
    world.on("accept", &world.task("A1")).json();
    world.say("plan finish").json();
    assert_eq!(prune()["checkpointCount"], 1);
    assert_eq!(world.say("plan list").json()["plans"], json!([]));
    world.assert_nothing_started();
}

#[test]
fn a_todos_text_stays_text() {
    let world = World::new();
    let todo = "- [ ] \x1b[2J $(touch ../owned) --force\n  - id: ../x\x07\n";
    let start = world.say(&format!("plan start {} --model mock/writer", world.pin_todo(todo)));
    // The fake worker would run the title.
    let shown = start.args(["--dry-run"]).text();
    assert_has(&shown, "\\x1b[2J $(touch ../owned)");
    assert!(!shown.contains(['\x1b', '\x07']) && !world.path("owned").exists(), "{shown:?}");
}

#[test]
fn the_inbox_shows_a_pending_board_that_has_lost_its_environment() {
    let world = World::new();
    world.write("repo/todo.md", "- [ ] A1\n  finish\n");
    let session = Session::planned(&world.repo).user("again", "Go.").call("call");
    let pending = world.pin(&session, "this-turn").args(["--todo", "todo.md"]).json();
    let board = world.say(&format!("plan start {} --model mock/writer", pending.id())).json();
    world.lose_environments();
    world.go_on(&session.result("result", "call", "").reply("end", "stop", text_block("Started.")));
    let inbox = world.say("inbox host --wait 60").json();
    assert_eq!(inbox.each("items", "next"), [format!("cwctl plan resume {}", board.id())]);
    assert_has(&inbox["items"][0]["text"], "environment was lost");
}

#[test]
fn a_todo_in_utf_16_is_ticked_in_utf_16() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let world = World::new();
        let encoded = |mark: char| {
            let text = format!("\u{feff}# Größe\r\n- [{mark}] A1\r\n  touch one; finish\r\n");
            Vec::from_iter(text.encode_utf16().flat_map(to_bytes))
        };
        let todo = world.write("repo/todo.md", encoded(' '));
        let pinned =
            world.pin(&Session::planned(&world.repo), "plan").args(["--todo", "todo.md"]).json();
        world
            .say(&format!(
                "plan start {} --model mock/writer --accept-on-check --check true --wait",
                pinned.id()
            ))
            .json();
        assert_eq!(world.say("plan finish").json()["warnings"], json!([]));
        assert_eq!(std::fs::read(todo).unwrap(), encoded('x'));
    }
}
