//! One command takes a plan to a pull request, on all three agents, through all that can go wrong.

use crate::support::{agents::*, github::GitHub, *};
use std::sync::mpsc;

/// Each file in `uses` names files that must be there, and no file may say `broken`.
const CHECK: &str = "for name in $(cat uses/*); do test -f $name || exit; done; ! grep -q broken part-* 2>/dev/null\n";

const PLAN: &str = "\
# Ten tasks

- [ ] T01 Fail the check once
- [ ] T02 Be refused once
- [ ] T03 [P] Write the shared file
  - model: pi:mock/writer
- [ ] T04 [P] Write the shared file too
- [ ] T05 Meet a rate limit
  - model: pi:mock/plain
- [ ] T06 [P] Rename the library
- [ ] T07 [P] Use the library
  - agent: codex
  - model: gpt-6-luna
- [ ] T08 Write a failing test
- [ ] T09 Make it pass, and edit the notes
- [ ] T10 Run the tests
";

/// What the model does for a prompt.
fn script_for(prompt: &str) -> String {
    let task = prompt.lines().find_map(|line| line.strip_prefix("Task: ")).unwrap_or_default();
    if prompt.starts_with("Plan it.") {
        return format!("@@ say {}", PLAN.replace('\n', r"\n"));
    } else if prompt.contains("Role: summary") {
        return "@@ say THE-SUMMARY".to_owned();
    } else if prompt.starts_with("You are a reviewer.") {
        return match task == "T02" && !prompt.contains("An earlier review") {
            true => r"@@ say - [blocking] part-2:1: It is a draft.\n\nVerdict: changes".to_owned(),
            false => "@@ say Verdict: accept".to_owned(),
        };
    }
    let work = match (task, prompt.contains("<correction>")) {
        ("T01", false) => "echo broken > part-1",
        ("T01", true) => "echo mended > part-1",
        ("T02", false) => "echo draft > part-2",
        ("T02", true) => "echo final > part-2",
        ("T03", false) => "echo three > shared",
        ("T04", false) => "echo four > shared",
        ("T03" | "T04", true) => "echo both > shared; git add shared",
        ("T06", false) => "mv old-library library",
        ("T07", false) => "echo old-library > uses/seven",
        ("T06" | "T07", true) => "echo library > uses/seven",
        ("T08", _) => "echo feature > uses/feature",
        ("T09", _) => "touch feature; echo ours > notes",
        ("T10", _) => "sh check.sh",
        ("merge-1", _) => "echo ours and theirs > notes",
        // Its worker is started again after the rate limit, and told only to go on.
        _ => "touch part-5",
    };
    format!("@@ bash {work}\n@@ say Result: ready for review")
}

#[test]
fn ten_tasks_end_in_one_green_pull_request_with_no_command_after_go() {
    let world = AgentWorld::new(Agent::Claude);
    let files = [
        ("check.sh", CHECK),
        ("old-library", "1\n"),
        ("uses/base", "notes\n"),
        ("notes", "base\n"),
        (".gitignore", ".env\n"),
    ];
    world.commit(&files);
    let github = GitHub::of(&world);
    world.within(
        &world.repo,
        "echo stashed >> notes; git stash -q; echo dirty >> notes; echo KEY > .env",
    );
    let users = || {
        world.within(
            &world.repo,
            "git rev-parse HEAD; git stash list; git status --porcelain --ignored; git diff",
        )
    };
    let before = users();

    let (tell, asked) = mpsc::channel();
    world.model.direct(move |prompt| {
        let _ = tell.send(prompt.to_owned());
        script_for(prompt)
    });
    world.begin("Plan it.");
    world.model.queue(
        "mock/plain",
        &[r#"error 429 {"error": {"message": "Rate limit reached. Please try again in 1s."}}"#],
    );
    let flags = "go --yes --unattended --pr --budget-tokens 1000000 --review gpt-6.2-sol --review-agent codex --wait --json";
    let go = world.say(flags).flag("--check", "sh check.sh").spawn();
    let await_prompt = |parts: [&str; 2]| {
        let prompts = std::iter::repeat_with(|| asked.recv_timeout(PATIENCE).unwrap());
        prompts.take_while(|prompt| !parts.iter().all(|part| prompt.contains(part))).count();
    };
    await_prompt(["Task: T02\n", "You are a reviewer."]);
    world.kill_daemon();
    await_prompt(["Task: T07\n", "THE-SUMMARY"]);
    world.kill_daemon();
    await_prompt(["Task: T09\n", "It leaves a test failing"]);
    github.someone_pushes(&world, "main", "echo theirs > notes");
    await_prompt(["Task: merge-1\n", "Resolve the conflicts"]);
    world.kill_daemon();
    await_prompt(["Task: branch\n", "You are a reviewer."]);

    let plan = go.finish().exits(0).json();
    assert_eq!(
        (plan.str("/state"), plan.each("tasks", "state")),
        ("finished", vec![json!("integrated"); 11])
    );
    let runs =
        Vec::from_iter(plan.each("tasks", "attempts").iter().map(|runs| runs.as_u64().unwrap()));
    assert_eq!([runs[0], runs[1], runs[2] + runs[3], runs[4], runs[5] + runs[6]], [2, 2, 3, 1, 3]);
    assert_eq!((world.event_types("run.paused").len(), &runs[7..]), (1, &[1; 4][..]));
    let opened = github.site().pull_requests.clone();
    assert_eq!(
        (opened.len(), &opened[0]["url"], &opened[0]["draft"]),
        (1, &plan["pullRequest"], &json!(true))
    );
    let branch = opened[0].str("/headRefName");
    let each_commit = "for commit in $(git rev-list HEAD ^origin/main); do git checkout -q $commit; sh check.sh; done";
    let probe = format!(
        "git clone -q -b {branch} remote.git probe; cd probe; git merge-base --is-ancestor origin/main HEAD"
    );
    let content = world.within(
        world.path(""),
        &format!("{probe}; cat part-1 part-2 shared uses/seven notes; {each_commit}"),
    );
    assert_eq!(content, "mended\nfinal\nboth\nlibrary\nours and theirs\n");
    assert_eq!((users(), world.git(["worktree", "list"]).lines().count()), (before, 1));
}

fn work_is_reviewed_mended_and_accepted(world: AgentWorld) {
    world.model.direct(script_for);
    world.write("repo/todo.md", "- [ ] T02 Be refused once\n");
    world.begin("Plan it.");
    let in_dollars = world.say("go todo.md --unattended --check true --budget-usd 1");
    match world.agent {
        Agent::Codex => assert_has(in_dollars.refused(2, "invalid-input"), "reports no cost"),
        _ => assert_eq!(in_dollars.json()["state"], "dry-run"),
    }
    let plan = world
        .say("go todo.md --yes --unattended --check true --budget-tokens 100000 --wait")
        .json();
    assert_eq!((plan.str("/state"), &*world.on_branch(&plan, "part-2")), ("finished", "final\n"));
    assert!(
        world.reviews().iter().all(|review| review.str("/resolved/model") == world.agent.planner())
    );
    assert_eq!(world.shown(), [], "the reviewer has no conversation");
    let mended = world
        .model
        .requests()
        .into_iter()
        .find(|request| request.to_string().contains("A reviewer asked for"))
        .unwrap();
    assert_has(mended, "echo draft > part-2");
}

conformance!(work_is_reviewed_mended_and_accepted);
