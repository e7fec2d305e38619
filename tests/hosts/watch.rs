//! `cwctl watch` and the progress of a wait, in tmux.

use crate::support::*;

#[test]
fn a_board_is_reviewed_to_its_end_with_keys() {
    let world = World::new();
    let mut terminal = world.terminal("cwctl watch");
    terminal.shows(&["Nothing has been started yet."]);
    world.board("- [ ] A1 One\n  echo attempt >> one; finish\n- [ ] A2 Two (after A1)\n  touch two; finish\n", "").json();
    terminal.shows(&["A1 r1-", "  review  "]);
    terminal.press(&["Down", "3"]);
    terminal.shows(&["+attempt"]);
    terminal.press(&["r", "Twice, qé", "BSpace", "BSpace", "please.", "Enter"]);
    terminal.shows(&["A1 r1-", "rejected"]);
    assert_eq!(world.task("A1")["verdict"]["note"], "Twice, please.");

    terminal.press(&["t", "n", "t", "y"]);
    terminal.shows(&["A1 r2-", "  review  "]);
    terminal.shows(&["one (+2 -0)"]);
    // What was not on the screen is not accepted.
    world.within(world.task("A1").path("/cwd"), "echo unseen >> one");
    terminal.press(&["a", "y"]);
    terminal.shows(&["the tree of run r2-"]);
    terminal.press(&["1", "3"]);
    terminal.shows(&["+unseen"]);
    terminal.press(&["a", "y"]);
    terminal.shows(&["A2 r", "  review  "]);
    terminal.press(&["j", "a", "y"]);
    terminal.shows(&["board", "ready", "2 of 2 tasks"]);
    world.exec("--wait", "true").json();
    world.exec("--wait", "true").json();
    terminal.shows(&["bash -c true"]);
    world.say("plan finish --check true").json();
    terminal.shows(&["> board", "finished"]);
    terminal.press(&["q"]);
    assert_lacks(terminal.shows(&["[exit 0]"]), "Background work");
}

#[test]
fn a_live_run_is_followed_steered_and_stopped_across_a_restart() {
    let world = World::new();
    let run = world
        .exec("--group servers", r"printf '\033]0;owned\007\033[2J\n'; exec sed -u 's/^/heard /'")
        .json();
    let mut terminal = world.terminal("cwctl watch");
    terminal.shows(&["group servers", "1 running"]);
    terminal.press(&["Down", "Tab"]);
    terminal.shows(&["[Transcript]"]);
    terminal.press(&["m", "first", "Enter"]);
    terminal.shows(&["is delivered"]);
    assert_has(terminal.shows(&["heard first"]), "]0;owned");
    assert_lacks(terminal.tmux(&["display", "-p", "#{pane_title}"]), "owned");

    world.say("daemon stop").json();
    terminal.shows(&["the daemon is away"]);
    world.on("send", &run).args(["second"]).json();
    terminal.shows(&["heard second"]);
    // A paste is no keys.
    terminal.tmux(&["set-buffer", "syq", ";", "paste-buffer", "-p"]);
    for (columns, lines) in [("1", "1"), ("30", "5"), ("120", "36")] {
        terminal.tmux(&["resize-window", "-x", columns, "-y", lines]);
    }
    terminal.press(&["s"]);
    terminal.shows(&["Stop r1-", "y/n"]);
    assert_eq!(world.status(&run)["state"], "running");
    terminal.press(&["y"]);
    terminal.shows(&["group servers", "1 stopped"]);
    world.say("watch").refused(2, "invalid-input");
}

#[test]
fn a_long_wait_shows_its_progress_and_then_takes_it_away() {
    let world = World::new();
    let gate = world.gate();
    let run = world.exec("", format!("echo compiling; {gate}")).json();
    let mut terminal = world.terminal(&format!("cwctl wait {}", run.id()));
    terminal.shows(&["waiting", run.id(), "compiling"]);
    let unseen = world.on("wait", &run).spawn();
    gate.open();
    assert_lacks(terminal.shows(&["[exit 0]"]), "waiting");
    assert_eq!(unseen.finish().stderr, "");
}
