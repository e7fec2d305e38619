//! What is never accepted without a person.

use super::*;

const PACKAGE: &str =
    r#"{"scripts": {"test": "sh scripts/test-all.sh", "start": "sh app.sh"}, "dependencies": {}}"#;

fn project() -> World {
    let world = World::new();
    world.script("repo/test.sh", "true");
    world.commit(&[
        ("tests/only.sh", "true\n"),
        ("app.sh", "true\n"),
        ("package.json", PACKAGE),
        ("scripts/test-all.sh", "sh app.sh\npytest || true\n"),
        ("pyproject.toml", "[project]\nversion = '1'\n[tool.pytest.ini_options]\naddopts = '-q'\n"),
        (".gitignore", "lib/\n"),
    ]);
    world
}

/// Each case is the check, the task's script, and a part of the reason for which it waits, if any.
fn assert_waits(cases: &[(&str, &str, Option<&str>)]) {
    let world = project();
    world.script("bin/npm", "true");
    let task = |(at, (check, script, _)): (usize, &(&str, &str, _))| {
        format!("- [ ] A{at} Case\n  - check: `{check}`\n  {script}\n  finish\n")
    };
    world
        .board(
            &cases.iter().enumerate().map(task).collect::<String>(),
            "--side-by-side --accept-on-check --retries 0",
        )
        .json();
    let mut plan = world.rested();
    let integrated =
        |plan: &Value| plan.each("tasks", "state").iter().filter(|it| *it == "integrated").count();
    while integrated(&plan) + plan.each("attention", "task").len() < cases.len() {
        plan = world.say(&format!("plan wait --json --after {}", plan["cursor"])).run().json();
    }
    for (at, (_, script, reason)) in cases.iter().enumerate() {
        let mut needs = plan["attention"].as_array().unwrap().iter();
        let need = needs.find(|need| need["task"] == format!("A{at}"));
        match reason {
            Some(reason) => assert_has(
                need.unwrap_or_else(|| {
                    panic!("accepted: {script}\n{:#}", world.task(&format!("A{at}")))
                }),
                reason,
            ),
            None => assert_eq!(
                (need, plan["tasks"][at].str("/state")),
                (None, "integrated"),
                "{script}"
            ),
        }
    }
}

#[test]
fn work_that_a_check_cannot_vouch_for_waits_with_its_reason() {
    assert_waits(&[
        ("./test.sh", "true", Some("it changed nothing")),
        ("./test.sh", "git commit -q --allow-empty -m Nothing", Some("it changed nothing")),
        ("./test.sh", "git rm -q tests/only.sh", Some("deleted or emptied tests: tests/only.sh")),
        ("./test.sh", ": > tests/only.sh", Some("deleted or emptied tests")),
        (
            "./test.sh",
            "git init -q nested; touch nested/work a",
            Some("no diff, verdict or integration covers: nested"),
        ),
        ("./test.sh", "echo a > app.sh; git stash -q; touch b", Some("left in a stash")),
        ("./test.sh", "mkdir lib; touch lib/needed c", Some("Git ignores")),
        (
            "./test.sh",
            r"printf '<<<<<<< a\n=======\n>>>>>>> b\n' > d; git add d",
            Some("conflicts are left in: d"),
        ),
        ("test ! -e e || touch by-check", "touch e", Some("the check changed files")),
        (
            "./test.sh",
            "mkdir tests/moved; git mv tests/only.sh tests/moved; echo ======= > f",
            None,
        ),
        ("true", "- role: research", None),
    ]);
}

#[test]
fn so_does_a_change_to_what_the_check_runs_unless_the_task_lists_it() {
    let changed = Some("it changed what its check runs");
    assert_waits(&[
        ("./test.sh", "echo 'exit 0' > test.sh", changed),
        ("cd tests && CI=1 bash -e ../test.sh", "echo 'exit 0' > test.sh", changed),
        ("./test.sh", "- files: **\n  echo 'exit 0' > test.sh", changed),
        ("npm test", "sed -i 's/sh scripts/true/' package.json", changed),
        ("npm test", "echo 'exit 0' > scripts/test-all.sh", changed),
        ("npm test", "sed -i s/-q/--collect-only/ pyproject.toml", changed),
        ("npm test", "touch tests/conftest.py", changed),
        ("./test.sh", "- files: test.sh\n  echo true >> test.sh", None),
        (
            "npm test",
            r#"sed -i 's/{}/{"a": "1"}/' package.json; sed -i s/1/2/ pyproject.toml"#,
            None,
        ),
        ("npm test && grep -q more app.sh", "echo '# more' >> app.sh; touch tests/new.sh", None),
    ]);
}

#[test]
fn no_check_is_no_pass() {
    let world = World::new();
    world
        .board(
            "- [ ] A1\n  touch a; finish\n",
            "--accept-on-check --check false --retries 0 --wait",
        )
        .json_exiting(3);
    world.say("retry A1 --wait").flag("--check", "").json();
    assert_eq!(
        world.say("plan wait").json_exiting(3).str("/attention/0/message"),
        "no check ran on its work"
    );

    let goal = world
        .implement("--execution goal --check false --max-turns 1 --wait", "touch b; finish")
        .json_exiting(3);
    world.on("retry --wait", &goal["status"]).flag("--check", "").json();
    let goal = world.say("goal wait").json_exiting(3);
    assert_eq!((goal.str("/state"), goal.str("/reason")), ("blocked", "no check ran on its work"));
}

#[test]
fn a_goal_is_complete_only_on_the_same_terms() {
    let world = project();
    let flags = "--location worktree --execution goal --check ./test.sh --wait";
    let goal = world.implement(flags, "echo 'exit 0' > test.sh; finish").json_exiting(3);
    assert_eq!(
        (goal.str("/state"), goal.str("/reason")),
        ("blocked", "it changed what its check runs: test.sh")
    );
    world.on("accept", &goal["status"]).json();
    assert_eq!(world.say("goal wait").json()["state"], "complete");

    let traceback = r"touch a; finish '```\n    run(x)\n    ~~~~^^^^\n```\nResult: blocked'";
    let goal = world.implement(&format!("{flags} --again"), traceback).json_exiting(3);
    assert_eq!(goal.str("/status/claim"), "blocked");
}
