//! `--review`: a reviewer that can refuse.

use crate::support::*;

const UNATTENDED: &str = "--accept-on-check --check true --review mock/judge";
/// It refuses until the file `a` says `good`.
const WANTS_GOOD: &str = r"if grep -q good a; then finish '- [minor] a:1: A-NIT\n\nVerdict: accept'; \
    else finish '- [blocking] a:1: IT-IS-BAD\n- [minor] a:2: A-TYPO\n\nVerdict: changes'; fi";
const MENDS: &str = "- [ ] A1 Write it\n  if [[ $prompt == *IT-IS-B[A]D* ]]; then echo good; else echo bad; fi > a; finish 'THE-REPORT\\nResult: ready'\n";
const NEVER_MENDS: &str = "- [ ] A1 Write it\n  echo bad >> a; finish\n";

#[test]
fn blocking_findings_go_back_to_the_writer_and_the_next_review_sees_what_changed() {
    let world = World::new();
    let board = world.board(MENDS, "--accept-on-check --review mock/judge --retries 0 --wait");
    let plan =
        board.flag("--check", "echo THE-$((1+1))-OUTPUT").env("FAKE_REVIEW", WANTS_GOOD).json();
    assert_eq!((plan.str("/state"), &*world.on_branch(&plan, "a")), ("ready", "good\n"));

    let (run, reviews) = (world.task("A1"), world.reviews());
    assert_eq!(Vec::from_iter(reviews.iter().map(|it| it.str("/taskId"))), ["A1", "A1", "branch"]);
    for part in ["Write it", "> +bad", "> THE-2-OUTPUT", "> THE-REPORT", "The plan:"] {
        assert_has(world.prompt_of(&reviews[0]), part);
    }
    assert_eq!(read(reviews[0].path("/sessionFile")).lines().count(), 2, "it has no conversation");
    assert_has(world.prompt_of(&run), "> - a:1: IT-IS-BAD");
    assert_lacks(world.prompt_of(&run), "A-TYPO");
    assert_has(read(run.path("/sessionFile")), run.str("/retryOf"));
    assert_has(world.prompt_of(&reviews[1]), "> - a:1: IT-IS-BAD");
    assert_has(world.prompt_of(&reviews[1]), "> -bad\n> +good");

    assert_eq!(
        (run.str("/verdict/by"), run.str("/review/model"), run.str("/review/run")),
        ("reviewer", "mock/judge", reviews[1].id())
    );
    assert_eq!(
        run["review"]["findings"],
        json!([{"severity": "minor", "file": "a", "line": 1, "text": "A-NIT"}])
    );
    assert_eq!(
        (&plan["usage"]["costUsd"], &plan["reviewUsage"]["costUsd"]),
        (&json!(1.25), &json!(0.75))
    );
    let report = world.say("plan report").text();
    for part in [
        "Minor: a:2: A-TYPO",
        "Minor: a:1: A-NIT",
        "Blocking: a:1: IT-IS-BAD",
        "accepted by the reviewer mock/judge",
        "mock/writer",
        "0.75",
    ] {
        assert_has(&report, part);
    }
    world.say("plan finish").json();
    world.assert_no_worktree();
}

#[test]
fn the_rounds_are_bounded_and_another_model_takes_the_last() {
    let world = World::new();
    let flags = format!("{UNATTENDED} --escalate mock/strong --wait");
    let plan = world.board(NEVER_MENDS, &flags).env("FAKE_REVIEW", WANTS_GOOD).json_exiting(3);
    assert_eq!((&*world.task_states(&plan), world.reviews().len()), ("A1:review", 3));
    assert_has(
        &plan["attention"][0]["message"],
        "after 3 rounds, its reviewer asks for changes: a:1: IT-IS-BAD",
    );
    let last = world.task("A1");
    let before = world.cwctl(["status", last.str("/retryOf")]).json();
    assert_eq!(
        [before.str("/requested/model"), last.str("/requested/model")],
        ["writer", "strong"]
    );
    assert_eq!(world.revision(plan.str("/branch")), world.revision("main"));
    assert_has(world.say("inbox").text(), "IT-IS-BAD");
    assert_eq!(world.say("accept A1").json()["verdict"]["by"], "user");
    world.say("plan wait").run();
    let of_branch = world.prompt_of(&world.reviews()[3]);
    assert_has(of_branch, "none of them is blocking:\n> - a:1: IT-IS-BAD");
}

#[test]
fn a_round_that_changes_nothing_is_not_reviewed_again() {
    let world = World::new();
    let board = world.board("- [ ] A1\n  echo bad > a; finish\n", &format!("{UNATTENDED} --wait"));
    let plan = board.env("FAKE_REVIEW", WANTS_GOOD).json_exiting(3);
    assert_has(&plan["attention"][0]["message"], "its writer then changed nothing");
    assert_eq!((world.reviews().len(), plan.each("tasks", "attempts")), (1, vec![json!(2)]));
}

#[test]
fn a_reply_with_no_verdict_is_no_acceptance_and_another_reviewer_can_be_named() {
    let world = World::new();
    let review = "[[ $model == better ]] && finish 'Verdict: accept' || finish 'Looks good to me!'";
    let plan = world
        .board(NEVER_MENDS, &format!("{UNATTENDED} --wait"))
        .env("FAKE_REVIEW", review)
        .json_exiting(3);
    assert_has(&plan["attention"][0]["message"], "gave no verdict that can be read");
    assert_eq!((&*world.task_states(&plan), world.reviews().len()), ("A1:review", 2));
    world.say("plan amend --review mock/better").json();
    world.say("plan resume").env("FAKE_REVIEW", review).json();
    assert_eq!(world.say("plan wait").json()["state"], "ready");
}

#[test]
fn the_reviewer_clears_some_doubts_and_not_others() {
    let world = World::new();
    world.commit(&[("tests/old.sh", "true\n"), ("check.sh", "true\n")]);
    let todo = "\
- [ ] A1 Run the tests
  finish
- [ ] A2 Drop a test
  rm tests/old.sh; finish
- [ ] A3 Change the check
  echo : > check.sh; finish
- [ ] A4 Strays
  - files: mine
  touch other; finish
";
    world
        .board(todo, "--side-by-side --accept-on-check --review mock/judge")
        .flag("--check", "sh check.sh")
        .json();
    assert_eq!(
        world.task_states(&world.rested()),
        "A1:integrated A2:integrated A3:integrated A4:review"
    );
    for (task, reason) in [
        ("A1", "it changed nothing"),
        ("A2", "it deleted or emptied tests"),
        ("A3", "what its check runs"),
    ] {
        let review = world.reviews().into_iter().find(|review| review["taskId"] == task).unwrap();
        assert_has(world.prompt_of(&review), reason);
    }
}

#[test]
fn without_accept_on_check_the_user_decides_with_the_findings_beside_the_diff() {
    let world = World::new();
    let plan = world
        .board(MENDS, "--review mock/judge --wait")
        .env("FAKE_REVIEW", WANTS_GOOD)
        .json_exiting(3);
    assert_has(&plan["attention"][0]["message"], "its reviewer accepts it, with 1 minor finding");
    assert_has(world.say("diff A1").text(), "a:1: A-NIT");
    assert_eq!(world.say("diff A1").json()["review"]["decision"], "accept");
    assert_eq!(world.say("accept A1").json()["verdict"]["by"], "user");
    assert_eq!(world.say("plan wait").json()["review"]["decision"], "accept");
}

#[test]
fn a_verdict_of_the_users_stops_the_review_of_that_work() {
    let world = World::new();
    let gate = world.gate();
    let review = format!("[[ $task == branch ]] || {gate}; finish 'Verdict: accept'");
    world.board(NEVER_MENDS, "--review mock/judge").env("FAKE_REVIEW", review).json();
    let _reading = gate.arrival();
    assert_eq!(world.task_states(&world.say("plan status").json()), "A1:reviewing");
    world.say("accept A1").json();
    world.say("plan wait").json();
    assert_eq!(world.reviews()[0]["state"], "stopped");
}

#[test]
fn a_reviewer_cannot_change_what_lands() {
    let world = World::new();
    let review = "echo mine > a; touch extra; finish 'Verdict: accept'";
    world.board(NEVER_MENDS, UNATTENDED).env("FAKE_REVIEW", review).json();
    let plan = world.say("plan wait").json();
    assert_eq!(world.git(["ls-tree", "--name-only", plan.str("/branch")]), "a\n");
    assert_eq!(world.on_branch(&plan, "a"), "bad\n");
}

#[test]
fn reviews_count_in_the_budget() {
    let world = World::new();
    let flags = format!("{UNATTENDED} --budget-tokens 30 --wait");
    let plan = world.board(NEVER_MENDS, &flags).env("FAKE_REVIEW", WANTS_GOOD).json_exiting(3);
    assert_eq!((plan.str("/attention/0/kind"), &*world.started_tasks()), ("budget-spent", "A1 A1"));
}

#[test]
fn a_task_that_reviews_can_refuse_and_reads_the_work_again_once_it_is_mended() {
    let world = World::new();
    let todo = format!(
        "- [ ] A1\n  echo bad > a; finish\n- [ ] A2 Review\n  - role: review\n  {}\n",
        WANTS_GOOD.replace("\\\n", "").replace("IT-IS-BAD", r"mend it")
    );
    let mend = "echo good > a; finish; exit";
    let flags = "--accept-on-check --check true --wait";
    let plan = world
        .board(&todo.replace("finish '- [b", "finish 'Result: ready\\n- [b"), flags)
        .env("FAKE_ADDED", mend)
        .json();
    assert_eq!(world.task_states(&plan), "A1:integrated A2:integrated fix-1:integrated");
    assert_has(world.prompt_of(&world.task("fix-1")), "> - a:1: mend it");
    assert_eq!(
        (&*world.on_branch(&plan, "a"), &*world.started_tasks()),
        ("good\n", "A1 A2 fix-1 A2")
    );
}

#[test]
fn a_task_that_reviews_and_gives_no_verdict_is_not_integrated() {
    let world = World::new();
    let todo = "- [ ] A1 Review\n  - role: review\n  finish 'Result: ready for review\\nCRITICAL: do not merge'\n";
    let plan = world.board(todo, "--accept-on-check --wait").json_exiting(3);
    assert_eq!(world.task_states(&plan), "A1:review");
    assert_has(world.prompt_of(&world.task("A1")), "exactly `Verdict: accept`");
}

const WANTS_DOCS: &str = r"[[ $task != branch ]] || [[ -f docs ]] && finish 'Verdict: accept' || finish '- NO-DOCS\nVerdict: changes'";

#[test]
fn the_findings_of_the_last_review_become_a_task() {
    let world = World::new();
    let board =
        world.board(NEVER_MENDS, &format!("{UNATTENDED} --wait")).env("FAKE_REVIEW", WANTS_DOCS);
    let plan = board.env("FAKE_ADDED", "touch docs; finish").json();
    assert_eq!(world.task_states(&plan), "A1:integrated fix-1:integrated");
    let reviews = world.reviews();
    assert_eq!(
        Vec::from_iter(reviews.iter().map(|it| it.str("/taskId"))),
        ["A1", "branch", "fix-1", "branch"]
    );
    assert_has(world.prompt_of(&reviews[1]), "> +bad");
    assert_has(world.prompt_of(&reviews[3]), "> - NO-DOCS");
    assert_eq!(
        world.task_states(&world.say("plan amend").json()),
        "A1:integrated fix-1:integrated"
    );
    world.say("plan finish").json();
    assert_has(read(world.path("repo/todo.md")), "[x] A1");
    world.assert_no_worktree();
}

#[test]
fn a_branch_that_the_last_review_refuses_lands_only_if_the_user_overrules_it() {
    let world = World::new();
    let flags = format!("{UNATTENDED} --review-rounds 1 --wait");
    let plan = world.board(NEVER_MENDS, &flags).env("FAKE_REVIEW", WANTS_DOCS).json_exiting(3);
    assert_has(
        &plan["attention"][0]["message"],
        "the review of the whole branch asks for changes: NO-DOCS",
    );
    let tip = world.revision(plan.str("/branch"));
    assert_has(
        world.say("plan finish").refused(3, "unreviewed-commits"),
        &format!("--reviewed {}", &tip[..12]),
    );
    world.say(&format!("plan finish --reviewed {tip}")).json();
    assert_eq!(world.revision("main"), tip);
}

#[test]
fn a_handoff_has_the_same_gate() {
    let script =
        "if [[ $prompt == *IT-IS-B[A]D* ]]; then echo good; else echo bad; fi > a; finish; exit";
    for flags in ["", "--location worktree", "--execution goal --check true"] {
        let world = World::new();
        let implement = world.implement(
            format!("--model mock/writer --review mock/judge --wait {flags}").trim(),
            script,
        );
        let done = implement.env("FAKE_REVIEW", WANTS_GOOD).json();
        assert_eq!(
            (done.str("/state"), &done["turns"], done.str("/reason")),
            ("complete", &json!(2), "its reviewer accepts it"),
            "{flags}"
        );
        assert_eq!(read(done.path("/status/cwd").join("a")), "good\n");
        assert_eq!(
            (&done["reviewUsage"]["costUsd"], done.str("/status/state")),
            (&json!(0.5), "finished-unreviewed")
        );
    }
}

#[test]
fn a_wrong_reviewer_is_refused_before_any_work() {
    let world = World::new();
    for (flags, kind, cause) in [
        ("--review gpt-6 --review-agent codex", "agent-missing", "the reviewer"),
        ("--review-rounds 2", "invalid-input", "--review MODEL"),
        ("--review mock/judge --review-rounds 0", "invalid-input", "reviewRounds"),
        (
            "--review mock/judge --review-rounds 1 --escalate mock/strong",
            "invalid-input",
            "no round to take",
        ),
    ] {
        assert_has(world.board(MENDS, flags).refused(2, kind), cause);
    }
    world.assert_nothing_started();
}

#[test]
fn a_misspelt_reviewer_is_named_before_any_work_and_until_a_review_has_ended() {
    let world = World::new();
    let todo = "- [ ] T1 One\n  echo one > one; finish\n";
    let warned = |flags: &str| {
        let board =
            world.board(todo, &format!("--dry-run --accept-on-check --check true {flags}")).json();
        board.each("warnings", "kind").contains(&json!("reviewer-unknown"))
    };
    let reviewers = ["mock/wirter", "mock/writer", "mock/of-a-gateway", "mock/writer2"];
    assert_eq!(
        reviewers.map(|model| warned(&format!("--review {model}"))),
        [true, false, false, false]
    );
    let started = world.board(todo, "--accept-on-check --check true --review mock/wirter").json();
    assert_has(started.warning("reviewer-unknown"), "Did you mean `writer`?");
    assert!(!world.rested().each("warnings", "kind").contains(&json!("reviewer-unknown")));
}
