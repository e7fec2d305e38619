//! `cwctl implement`: what it refuses, what it repeats, and what a worktree gets.

use crate::support::{session::text_block, *};

#[test]
fn the_fork_gets_the_plan_byte_for_byte_and_the_planners_model() {
    let world = World::new();
    let plan = world.write("repo/plan.md", "\u{feff}# The title\r\n\r\nDo it.  ");
    let checkpoint =
        world.pin(&Session::planned(&world.repo), "plan").args(["--plan", "plan.md"]).json();
    let handoff =
        world.say(&format!("implement {} --prompt finish --wait", checkpoint.id())).json();
    assert_eq!(
        [handoff.str("/state"), handoff.str("/step"), handoff.str("/status/resolved/model")],
        ["complete", "owned", "planner"]
    );
    assert_eq!(
        [sha256(handoff.path("/plan")), handoff.str("/planSha256").into()],
        [sha256(&plan), sha256(&plan)]
    );
    assert_has(
        world.prompt_of(&handoff["status"]),
        &format!("Pinned plan: {}", handoff.str("/plan")),
    );

    // The plan is the fork's from here on.
    world.write("repo/plan.md", "Another.");
    std::fs::remove_dir_all(checkpoint.path("/dir")).unwrap();
    assert_eq!(
        world.on("retry", &handoff["status"]).args(["--wait"]).json().ending(),
        "finished-unreviewed"
    );
    world.write(handoff.path("/plan"), "Forged.");
    let latest = world.say("goal status").json();
    assert_eq!(
        world.on("retry", &latest["status"]).args(["--wait"]).json_exiting(1).ending(),
        "failed checkpoint-changed"
    );
    world.say("goal wait").json_exiting(1);
}

#[test]
fn with_no_plan_file_the_plan_is_the_reply() {
    let world = World::new();
    let handoff = world.implement("--context fresh --wait", "finish").json();
    assert_eq!(read(handoff.path("/plan")), "The plan.");
    assert_has(world.prompt_of(&handoff["status"]), "The plan:\n> The plan.");
    assert_lacks(read(handoff["status"].path("/sessionFile")), "Plan it.");
}

#[test]
fn what_cannot_be_forked_is_refused_before_anything_is_made() {
    let world = World::new();
    world.git(["branch", "taken/one"]);
    for (flags, kind, said) in [
        ("--branch new", "invalid-input", "--location worktree"),
        ("--location worktree --branch taken/one", "exists", "exists already"),
        ("--location worktree --branch TAKEN", "exists", "in the way"),
        ("--location worktree --branch a..b", "invalid-input", "cannot be a branch"),
        ("--location worktree --branch @{-1}", "invalid-input", "cannot be a branch"),
        ("--location worktree --branch HEAD", "invalid-input", "cannot be a branch"),
        ("--location worktree --base nowhere", "not-found", "names no commit"),
        ("--max-turns 3", "invalid-input", "--execution goal"),
        ("--execution goal --max-turns 0", "invalid-input", "`maxTurns` is 0"),
        ("--execution goal --verifier-model nameless", "invalid-input", "verifierModel"),
        ("--summary-model a/b", "invalid-input", "--context summary"),
        ("--thinking hard", "invalid-input", "not a thinking level"),
    ] {
        assert_has(world.implement(flags, "finish").refused(2, kind), said);
    }
    world.assert_nothing_started();

    let writer = world.start("hang").json();
    for location in ["here", "worktree"] {
        assert_has(
            world.implement(&format!("--location {location}"), "finish").refused(3, "lease-held"),
            writer.id(),
        );
    }
    assert_eq!(world.say("goal list").json()["handoffs"], json!([]));
}

#[test]
fn a_plan_has_one_fork_unless_another_is_asked_for() {
    let world = World::new();
    let gate = world.gate();
    let implement = |flags: &str| {
        world.implement(&format!("--location worktree {flags}"), format!("{gate}; finish"))
    };
    let first = implement("").json();
    let working = gate.arrival();
    world.commit(&[("moved", "")]);
    let repeat = implement("").json();
    assert_eq!([&repeat["id"], &repeat["run"]], [&first["id"], &first["run"]]);
    assert_has(repeat.warning("repeated"), "--again");
    assert_has(implement("--model mock/other").refused(2, "exists"), first.id());
    working.release();
    // It is kept though untouched, since its branch is what was asked for.
    assert!(world.say("goal wait").json().path("/path").exists());

    let second = implement("--again --execution goal --check true").json();
    let working = gate.arrival();
    assert_ne!(second["path"], first["path"]);
    assert_has(implement("--again").refused(3, "wrong-state"), "active handoff");
    assert_eq!(world.say("goal stop").json()["state"], "stopped");
    drop(working);
    world.on("worktree remove", &first["status"]).json();
}

#[test]
fn a_summary_is_paid_for_once_and_is_not_the_forks_to_pay() {
    let world = World::new();
    let implement =
        |flags: &str| world.implement(&format!("--context summary --wait {flags}"), "finish");
    let failed = implement("--budget-tokens 10").env("FAKE_SUMMARY", "exit 1").json_exiting(3);
    assert_eq!([failed.str("/state"), failed.str("/step")], ["blocked", "reserved"]);
    assert_has(implement("--model mock/other").refused(2, "exists"), "on other terms");

    // A retry need not repeat the terms.
    let first = world.say(&format!("implement {} --wait", world.checkpoint())).json();
    assert_eq!((first.id(), &first["status"]["budget"]["tokens"]), (failed.id(), &json!(10)));
    assert_has(world.prompt_of(&first["status"]), "> THE-SUMMARY");
    let summary = world.cwctl(["status", first.str("/summaryRun")]).json();
    assert_eq!((&summary["budget"], summary.str("/mode")), (&Value::Null, "read-only"));
    world.on("accept", &summary).refused(3, "wrong-state");
    assert_eq!(implement("--location worktree").json()["summaryRun"], first["summaryRun"]);
    assert_eq!(world.started_tasks(), "summary summary plan plan");
}

#[test]
fn a_handoff_that_was_cut_off_keeps_its_commit_though_head_has_moved() {
    let world = World::new();
    let (gate, base) = (world.gate(), world.revision("HEAD"));
    let first = world
        .implement("--location worktree --branch work --context summary", "finish")
        .env("FAKE_SUMMARY", format!("{gate}; finish Summary"))
        .json();
    let summarising = gate.arrival();
    assert_eq!(
        (first.str("/step"), world.git(["branch", "--list", "work"])),
        ("reserved", String::new())
    );
    world.lose_environments();
    world.within(&world.repo, "git switch -c elsewhere; git commit --allow-empty -m Moved");
    summarising.release();
    assert_eq!(world.say("goal wait").json_exiting(3).str("/attention/0/kind"), "environment-lost");

    let again = world.say(&format!("implement {} --wait", world.checkpoint())).json();
    assert_eq!(
        [
            again.id(),
            again.str("/status/worktree/baseRevision"),
            again.str("/status/worktree/targetBranch")
        ],
        [first.id(), &base, "main"]
    );
    assert_eq!([&again["path"], &again["status"]["cwd"]], [&first["path"]; 2]);
}

#[test]
fn a_branch_that_is_taken_meanwhile_is_left_alone() {
    let world = World::new();
    let gate = world.gate();
    world
        .implement("--location worktree --branch work --context summary", "finish")
        .env("FAKE_SUMMARY", format!("{gate}; finish Summary"))
        .json();
    let summarising = gate.arrival();
    world.git(["branch", "work"]);
    summarising.release();
    let failed = world.say("goal wait").json_exiting(1);
    assert_has(&failed["reason"], "`work` exists already");
    world.git(["branch", "-d", "work"]);
    assert_eq!(
        world.on("retry", &failed["status"]).args(["--wait"]).json()["worktree"]["branch"],
        "work"
    );
}

#[test]
fn a_worktree_gets_the_conversations_own_edits_and_says_what_it_lacks() {
    let world = World::new();
    world.commit(&[("shared.txt", "a\nb\n"), ("tangled.txt", "old\n"), ("unrelated.txt", "u\n")]);
    let edit = |path: &str, old: &str, new: &str| {
        ("edit", json!({"path": path, "edits": [{"oldText": old, "newText": new}]}), false)
    };
    let write =
        |path: &str, is_error| ("write", json!({"path": path, "content": "written\n"}), is_error);
    let calls = [
        write("@docs/new.sh", false),
        write("refused.txt", true),
        write("scratch.txt", false),
        write("../outside.txt", false),
        edit("shared.txt", "a", "A"),
        edit("tangled.txt", "mine", "ours"),
    ];
    let mut session = Session::new(&world.repo).user("ask", "Plan it.");
    for (at, (name, arguments, is_error)) in calls.into_iter().enumerate() {
        let call = json!([{"type": "toolCall", "id": format!("c{at}"), "name": name, "arguments": arguments}]);
        let result = json!({"role": "toolResult", "toolCallId": format!("c{at}"), "content": text_block(""), "isError": is_error});
        session = session
            .reply(&format!("call{at}"), "toolUse", call)
            .message(&format!("result{at}"), result);
    }
    world.within(&world.repo, r"mkdir docs; echo written > docs/new.sh; chmod +x docs/new.sh; printf 'A\nb\nmine\n' > shared.txt; echo ours > tangled.txt; echo mine >> unrelated.txt; touch refused.txt");
    let (before, checkpoint) = (
        world.git(["status", "--porcelain"]),
        world.pin(&session.answer("plan", "The plan."), "plan").json(),
    );
    let handoff = world
        .say(&format!("implement {} --location worktree --wait", checkpoint.id()))
        .flag("--prompt", "touch made; finish")
        .json();

    let files = handoff["files"].as_array().unwrap().iter().map(|it| {
        (
            it.str("/path").rsplit('/').next().unwrap(),
            it["restored"] == true,
            it["note"].is_string(),
        )
    });
    assert_eq!(
        Vec::from_iter(files),
        [
            ("outside.txt", false, true),
            ("new.sh", true, false),
            ("scratch.txt", false, true),
            ("shared.txt", true, true),
            ("tangled.txt", false, true)
        ]
    );
    assert_eq!(
        world.within(
            handoff.path("/path"),
            "test -x docs/new.sh; cat docs/new.sh shared.txt tangled.txt unrelated.txt; ls"
        ),
        "written\nA\nb\nold\nu\ndocs\nmade\nshared.txt\ntangled.txt\nunrelated.txt\n"
    );
    assert_has(handoff.warning("not-carried"), "refused.txt, unrelated.txt");
    assert_has(handoff.warning("not-restored"), "tangled.txt");
    // As it is in place, what the planning left is not the fork's work.
    assert_eq!(handoff["status"]["changes"].each("files", "path"), ["made"]);
    world.land(&handoff["status"]);
    assert_eq!(world.git(["status", "--porcelain"]), before);
}

#[test]
fn a_turn_that_never_completes_is_never_forked() {
    let world = World::new();
    let session = Session::planned(&world.repo).user("again", "Go.").call("call");
    let implement =
        format!("implement {} --prompt finish", world.pin(&session, "this-turn").json().id());
    assert_eq!(world.say(&implement).json()["step"], "requested");
    world.go_on(&session.result("result", "call", "").reply("end", "aborted", json!([])));
    assert_eq!(
        world.say("goal wait").json_exiting(3).str("/attention/0/kind"),
        "not-a-completed-turn"
    );
    world.say(&implement).refused(2, "not-a-completed-turn");
    world.assert_nothing_started();
}
