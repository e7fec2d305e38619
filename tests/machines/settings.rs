//! `cwctl machine`.

use crate::support::{far::Far, *};
use std::fs;

fn health(checks: &Value, name: &str) -> (String, String) {
    let found = checks["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    let check = found.unwrap_or_else(|| panic!("no {name} in {checks:#}"));
    (check.str("/health").to_owned(), format!("{} {}", check["message"], check["fix"]))
}

#[test]
fn a_machine_is_added_and_removed_and_the_rest_of_the_file_stays() {
    let world = World::new();
    let far = Far::unlisted(&world, "big");
    let own = "\u{feff}# Mine.\r\n[worktree]\r\nsetup = 'true' # Quick.\r\n";
    world.settings_file(own);
    let add = || {
        world
            .say("machine add big --ssh big --slots 8 --pass-env A,B")
            .flag("--ssh-options", "-o Compression=yes")
    };
    add().text();
    add().text();
    world.say("machine add big --ssh other").refused(2, "exists");
    let listed = world.say("machine list").json();
    assert_eq!(
        (&listed["machines"][0]["slots"], &listed["machines"][0]["settings"]["passEnv"]),
        (&json!(8), &json!(["A", "B"]))
    );
    assert_has(world.say("machine list").text(), "0 of 8");
    world.exec("--on big --wait", "true").json();
    assert!(far.guest_folder().exists());

    world.say("machine remove big").text();
    assert_eq!(read(world.root.join("config.toml")), own);
    assert_eq!(tree(&far.in_home(".local/state/cwctl-guests")).len(), 0);
    world.say("machine remove big").refused(2, "not-found");
}

#[test]
fn a_slip_in_a_machines_settings_is_named() {
    let world = World::new();
    for (settings, named) in [
        ("[machines.big]\nslots = 2", "neither `ssh` nor `slurm`"),
        ("[machines.big]\nssh = '-oProxyCommand=evil'", "sshOptions"),
        ("[machines.big]\nssh = 'me@big -p 22'", "sshOptions"),
        ("[machines.big]\nssh = 'big'\nslots = 0", "slots"),
        ("[machines.big]\nssh = 'big'\nslot = 2", "slots"),
        ("[machines.big]\nssh = 'big'\npassEnv = ['KEY=SECRET']", "more than a name at `KEY`"),
        ("[machines.big]\nssh = 'big'\npath = ['bin']", "Begin each folder"),
        ("[machines.local]\nssh = 'big'", "any name but `local`"),
        ("[machines.'../up']\nssh = 'big'", "cannot be a machine's name"),
    ] {
        world.settings_file(settings);
        let refusal = world.say("machine list").refused(2, "invalid-input");
        assert_has(&refusal, named);
        assert_lacks(&refusal, "SECRET");
    }
}

#[test]
fn a_check_names_what_is_missing_there_and_copies_cwctl() {
    let world = World::new();
    let far = Far::new(&world, "");
    let check = |flags: &str| world.say(&format!("machine check big --json {flags}")).run().json();
    far.cut_link();
    assert_has(health(&check(""), "ssh").1, "ssh big true");
    far.mend_link();

    far.wrap_cwctld("echo; echo cwctld-far 0.0.1+1; cat");
    assert_has(health(&check(""), "cwctl").1, "has cwctld 0.0.1+1");
    for program in ["cwctld", "cwctl", "git"] {
        fs::remove_file(far.path("bin").join(program)).unwrap();
    }
    assert_has(health(&check(""), "cwctl").1, "cwctl machine check big --install");
    assert_has(world.exec("--on big", "true").refused(2, "not-found"), "--install");

    // The agent is only on the PATH of a login shell, whose start-up file also talks.
    fs::create_dir(far.in_home("tools")).unwrap();
    fs::rename(far.path("bin/pi"), far.in_home("tools/pi")).unwrap();
    far.write(".bashrc", "printf 'Welcome'");
    far.write(".profile", "PATH=$HOME/tools:$PATH");
    let checks = check("--install");
    assert_eq!([health(&checks, "cwctl").0, health(&checks, "git").0], ["ok", "problem"]);
    assert_has(health(&checks, "path").1, "home/tools");

    std::os::unix::fs::symlink(on_path("git"), far.path("bin/git")).unwrap();
    world.settings_file("");
    world.shell("cwctl machine add big --ssh big --path ~/tools").text();
    let checks = world.say("machine check big").json();
    assert_eq!([health(&checks, "agent pi").0, health(&checks, "sandbox").0], ["ok", "ok"]);
    assert_eq!(world.start("finish").args(["--on", "big", "--wait"]).json()["machine"], "big");
}

#[test]
fn a_prune_leaves_there_what_is_still_needed_and_says_what_it_could_not_reach() {
    let world = World::new();
    let far = Far::new(&world, "");
    let kept = world.start("touch made; finish").args(["--on", "big", "--wait"]).json();
    let going = far.running(&world.exec("--on big", "cat").json());
    world.on("accept", &world.exec("--on big --wait", "true").json()).json();
    world.say("prune --older-than 0s").json();
    assert_eq!(far.holds("worktrees"), [kept.id(), going.id()]);
    assert_eq!(far.holds("state"), ["1", "2"]);
    world.on("stop", &going).json();
    far.cut_link();
    assert_has(world.say("prune --older-than 0s").json().warning("machine-unreachable"), "big");
    far.mend_link();
    assert_eq!(
        world.on("retry --wait --prompt finish", &kept).json()["changes"].each("files", "path"),
        ["made"]
    );
}
