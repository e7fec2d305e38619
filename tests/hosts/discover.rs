//! The help, the completions and the man pages, which are made from the commands.

use crate::support::*;

/// What Bash offers for the last of these words.
fn offered(world: &World, words: &str) -> String {
    let ask =
        "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _clap_complete_cwctl cwctl \"${COMP_WORDS[-1]}\"";
    let script = format!("source <(cwctl completions bash); COMP_WORDS=(cwctl {words}); {ask}");
    world.shell(&format!("{script}; echo ${{COMPREPLY[*]}}")).text().trim().to_owned()
}

#[test]
fn the_help_begins_with_the_six_everyday_commands_and_old_names_still_work() {
    let world = World::new();
    let help = world.say("--help").text();
    let first_group = help.split("\n\n").nth(2).unwrap();
    let names = first_group.lines().skip(1).map(|line| line.split_whitespace().next().unwrap());
    assert_eq!(Vec::from_iter(names), ["go", "plan", "diff", "accept", "retry", "digest"]);
    assert!(help.lines().all(|line| line.len() <= 80), "{help}");
    assert_lacks(&help, "implement");
    let (short, long) = (world.say("go -h").text(), world.say("go --help").text());
    assert!(short.contains("--unattended") && !short.contains("--grace-seconds"), "{short}");
    assert_has(long, "--grace-seconds");
    assert_eq!(world.say("goal list").json(), world.say("handoff list").json());
    let start = |verb: &str| {
        world
            .say(&format!("{verb} {} --prompt finish", world.checkpoint()))
            .args(["--model", "mock/writer", "--wait"])
            .json()
    };
    assert_eq!(start("handoff start").id(), start("implement").id());
}

#[test]
fn completions_offer_the_tasks_and_the_runs_and_start_no_daemon() {
    let world = World::new();
    assert_eq!(offered(&world, "accept T"), "");
    assert!(!world.root.exists());
    world.board("- [ ] T01 One\n  touch one; finish\n- [ ] T02 Two\n  finish\n", "").json();
    world.rested();
    for verb in ["accept", "diff", "retry", "logs", "status", "answer", "stop", "open", "wait"] {
        assert_eq!(offered(&world, &format!("{verb} T")), "T01", "{verb}");
    }
    assert_eq!(offered(&world, "diff r"), world.task("T01").id());
    assert_eq!(offered(&world, "plan finish p"), world.say("plan status").json().id());
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let world = World::new();
    assert_eq!(offered(&world, "plan fin"), "finish");
    assert_eq!(offered(&world, "go --accept"), "--accept-on-check");
    assert_eq!(offered(&world, "stand"), "");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert_has(world.cwctl(["completions", shell]).text(), "CWCTL_COMPLETE");
    }
    world.say("man ../man").text();
    assert_has(read(world.path("man/cwctl-start.1")), "OPTIONS]");
    assert_has(read(world.path("man/cwctl-plan-start.1")), r"\-\-accept\-on\-check");
    assert!(!world.root.exists() && !world.path("man/cwctl-stand-in.1").exists());
}
