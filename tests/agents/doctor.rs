//! `cwctl doctor`, on the real agents.

use crate::support::{agents::*, *};

const WORK: &str = "@@ bash echo cwctl works >> notes.txt; git commit -qam 'Add a line'\n@@ say Result: ready for review";

/// The name and the health of each step of the trial.
fn steps(report: &Value) -> Vec<String> {
    let checks = report["checks"].as_array().unwrap().iter().skip_while(|it| it["name"] != "plan");
    checks.map(|check| format!("{} {}", check.str("/name"), check.str("/health"))).collect()
}

fn a_live_trial_takes_one_line_from_its_plan_to_its_commit(world: AgentWorld) {
    world.uninstall_others();
    world.begin("A conversation of this folder.");
    world.model.script(WORK);
    world.settings_file("worktree.setup = 'false'");
    let (before, sessions) = (world.repo_state(), world.say("sessions").json());
    let report = world.say("doctor --live").json();
    let mut passed = steps(&report);
    passed.retain(|step| step != "audit warning" || world.agent != Agent::Codex);
    assert_eq!(passed, ["plan ok", "pin ok", "fork ok", "audit ok", "commit ok"], "{report:#}");
    assert_has(&report, world.agent.pick(["made 1 commit", "made 1 commit", "made 0 commits"]));
    assert_eq!(world.model.last_request()["model"], world.agent.planner());
    assert_eq!((world.repo_state(), world.say("sessions").json()), (before, sessions));
    assert!(!tree(&world.path("tmp")).iter().any(|file| file.ends_with("notes.txt")));
    world.assert_no_worktree();
}

fn a_live_trial_names_the_step_that_fails(world: AgentWorld) {
    world.uninstall_others();
    let command =
        format!("doctor --live --agent {} --model {}", world.agent.name(), world.agent.writer());
    for (script, expected, said) in [
        ("@@ served-by team-deployment", &["plan problem"][..], "models."),
        ("@@ http 401", &["plan problem"], "fix the login"),
        ("@@ say Done.", &["plan ok", "pin ok", "fork problem"], "changed no file"),
    ] {
        world.model.script(script);
        let report = world.say(&command).json_exiting(3);
        assert_eq!(steps(&report), expected);
        assert_has(report, said);
    }
}

conformance!(
    a_live_trial_takes_one_line_from_its_plan_to_its_commit,
    a_live_trial_names_the_step_that_fails
);

#[test]
fn a_release_that_is_newer_than_any_tested_is_named() {
    let world = AgentWorld::new(Agent::Claude);
    let real = std::fs::read_link(world.path("bin/claude")).unwrap();
    for (version, is_newer) in [("2.1.9", false), ("2.10.0", true)] {
        std::fs::remove_file(world.path("bin/claude")).unwrap();
        world.script(
            "bin/claude",
            &format!(
                r#"[ "$1" = --version ] && echo '{version} (Claude Code)' || exec {} "$@""#,
                real.display()
            ),
        );
        let report = world.say("doctor").text();
        let line = report.lines().find(|line| line.contains("agent claude")).unwrap();
        assert_eq!(line.contains("newer than any tested"), is_newer, "{line}");
    }
}
